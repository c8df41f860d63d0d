"""A fitted tree's picture, and its display in a notebook."""

from typing import Any

from sklearn import get_config

from treejit.data.tables import read_table
from treejit.models.parameters import check_choice, check_integer
from treejit.models.segments import Segments
from treejit.views.picture.drawing import Drawing
from treejit.views.picture.page import Picture
from treejit.views.picture.scene import Data, Scene


class Pictures(Segments):
    def show(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        row: Any = None,
        event: Any = None,
        node: int = 0,
        max_depth: int | None = None,
        max_nodes: int | None = None,
        theme: str = "auto",
    ) -> Picture:
        """The tree's picture. A notebook displays it; elsewhere, call its `save("tree.html")`.

        Parameters
        ----------
        X, y, sample_weight
            Data, such as a hold-out set. Its figures go beside those of training, and each split charts its column.
        row : a dict, a Series or a table of one row
            Its path is highlighted.
        event : a class
            Colour by the share of this class. With two classes, the default is 1, True, "yes", "bad" or the rarer.
        node
            Start from this node.
        max_depth
            How many levels are unfolded at first. By default, as many as are easy to read.
        max_nodes
            Folded nodes are included, heaviest first, until the picture holds this many: by default 1,000, or 400
            with data.
        theme : "auto", "light" or "dark"
        """
        model = self._predictor()
        check_choice("theme", theme, ("auto", "light", "dark"))
        root, max_depth = self._check_node(node), check_integer("max_depth", max_depth, 0, optional=True)
        max_nodes = check_integer("max_nodes", max_nodes, 1, optional=True) or (1_000 if X is None else 400)
        if (X is None and y is not None) or (y is None and sample_weight is not None):
            raise TypeError("A picture takes X alone, X and y, or X, y and sample_weight.")
        data = None
        if X is not None:
            table, target = (read_table(X), None) if y is None else self._read_known(X, y, sample_weight)
            data = Data.of(model, table, target, self._without_class_weight(table, y, sample_weight), self._threads())
        code = self._event_code(event)
        scene = Scene(model, data, None if row is None else self.explain(row), code, self._is_weighted())
        return Picture(Drawing(scene, root, max_depth, max_nodes, theme))

    def to_svg(self, X: Any = None, y: Any = None, sample_weight: Any = None, **options: Any) -> str:
        """The picture as a still SVG. The arguments are those of `show`."""
        return self.show(X, y, sample_weight, **options).to_svg()

    def to_html(self, X: Any = None, y: Any = None, sample_weight: Any = None, **options: Any) -> str:
        """The picture as a page that needs no other file and no network. The arguments are those of `show`."""
        return self.show(X, y, sample_weight, **options).to_html()

    def _repr_html_inner(self) -> str:
        """scikit-learn's `_repr_html_` calls this, unless `set_config(display="text")`."""
        return self.show()._repr_html_() if self.__sklearn_is_fitted__() else super()._repr_html_inner()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if self.__sklearn_is_fitted__() and get_config()["display"] == "diagram":
            return {"text/plain": repr(self), "text/html": self._repr_html_inner()}
        return super()._repr_mimebundle_(**options)
