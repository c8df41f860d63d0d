"""A fitted single tree: its state, its predictions and its views."""

import copy
from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from sklearn import get_config

from treejit.data.schema import Schema
from treejit.data.tables import refuse_dask
from treejit.distributed.lazy import by_partition
from treejit.export.checks import check_tree, require
from treejit.export.portable import Portable
from treejit.models import questions
from treejit.models.hints import (
    ColumnLike,
    TableLike,
)
from treejit.models.parameters import check_integer
from treejit.models.tree_model import TreeModel, categorical_positions
from treejit.predict.paths import paths_to
from treejit.predict.single import Predictor
from treejit.tree.figures import training_rows
from treejit.tree.flat import Tree
from treejit.tree.segments import Names, carried_over, segments_by_node
from treejit.views.picture.page import Picture
from treejit.views.text import tree_text


class FittedTree(TreeModel[Predictor]):
    """All that needs the tree alone. `SingleTree` adds what needs the learner too.

    Attributes
    ----------
    tree_ : Tree
        The nodes, as one NumPy array for each field.
    ccp_alpha_ : float
        The price of a leaf that the tree was pruned by, whether given or chosen.
    min_samples_leaf_ : int
        The least size of a leaf, whether given or chosen.
    shrinkage_ : float
        The strength of shrinkage, whether given or chosen.
    """

    tree_: Tree
    ccp_alpha_: float
    min_samples_leaf_: int
    shrinkage_: float
    _cv_table_: dict[str, np.ndarray]
    _most_leaves_: int  # The size that `pruned` gave, which edits keep.
    _segment_names_: dict[int, str]

    @by_partition
    def apply(self, X: TableLike) -> np.ndarray:
        """Find each row's leaf.

        Returns
        -------
        ndarray of shape (n_rows,)
            The leaves' node ids.
        """
        return self._predictor().leaves(X, self._threads())

    def decision_path(self, X: TableLike) -> csr_matrix:
        """Find the nodes that each row passes, from the root to the leaf that `apply` gives.

        Returns
        -------
        sparse matrix of shape (n_rows, n_nodes)
            1 where the row passes the node.
        """
        refuse_dask(X, "X")
        leaves = self.apply(X)
        return paths_to(self.tree_, leaves)

    def get_n_leaves(self) -> int:
        """Count the leaves.

        Returns
        -------
        int
            1 for a tree without a split.
        """
        self._require_fit()
        return self.tree_.n_leaves

    def get_depth(self) -> int:
        """The most splits between the root and a leaf.

        Returns
        -------
        int
            0 for a tree without a split.
        """
        self._require_fit()
        return self.tree_.max_depth

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the fall in impurity. All zero for a tree that gains nothing."""
        self._require_fit()
        return self.tree_.importances(self.n_features_in_)

    @property
    def segment_names_(self) -> dict[int, str]:
        """The names that `with_names` or the editor gave, by node id."""
        self._require_fit()
        return dict(vars(self).get("_segment_names_", {}))

    def to_text(self, max_depth: int | None = None) -> str:
        """The tree as indented text, with thresholds in full.

        Parameters
        ----------
        max_depth : int or None
            How many levels of the tree are written. None writes all.

        Returns
        -------
        str
            The text, to print.
        """
        model, max_depth = self._predictor(), check_integer("max_depth", max_depth, 0, optional=True)
        weights = self.tree_.weight[: 1 if model.blends else None]
        counts_rows = not self._weighs_classes() and np.allclose(weights, np.rint(weights), 1e-12, 1e-6)
        return tree_text(model, max_depth, is_weighted=not counts_rows)  # A whole weight reads as copies of its row.

    def rules(
        self,
        X: TableLike | None = None,
        y: ColumnLike | None = None,
        sample_weight: ColumnLike | None = None,
        *,
        event: Any = None,
        confidence: float = 0.95,
        profile: Hashable | Sequence[Hashable] = None,
    ) -> pd.DataFrame:
        """The leaves as a table of segments.

        With `class_weight`, shares and rates are weighted, and `holdout_unweighted_rate` is the real one.

        Parameters
        ----------
        X : table or None
            Other rows, such as a hold-out set. The queries then suit its dtypes, and `holdout_` columns count its rows.
        y : array-like or None
            Their target. The `holdout_` columns then give the rate or mean on those rows too.
        event : label or None
            The class whose share is the `rate`. By default it is 1, True, "yes", "bad" or the rarer of two, and among
            more, the one that the leaf predicts.
        confidence : float
            The level of the interval around each hold-out rate or mean.
        profile : list of column names or None
            Columns of X, which the model need not know. Each adds its mean in every segment, as `mean_revenue`.

        Returns
        -------
        DataFrame
            A row for each leaf: its `rule`, a `query` for `DataFrame.query`, and its training figures. If
            segments have names, the first column is `segment`.
        """
        rules = questions.leaf_rules(self, X, y, sample_weight, event, confidence)
        if self.segment_names_:
            rules.insert(0, "segment", segments_by_node(self.tree_, self.segment_names_)[rules.index])
        if profile is not None:
            for name, means in questions.profile_means(self, X, sample_weight, profile).items():
                rules[f"mean_{name}"] = means[rules.index]
        return rules

    def explain(self, row: Any, *, event: Any = None) -> pd.DataFrame:
        """The conditions that one row met, and how each changed its prediction.

        Parameters
        ----------
        row : dict, Series or table of one row
            The row to explain.
        event : label or None
            The class whose `probability` is followed. By default, the predicted one.

        Returns
        -------
        DataFrame
            A line for each step from the root. The last one is `predict`'s answer.
        """
        return questions.explain_row(self, row, event)

    def show(
        self,
        X: TableLike | None = None,
        y: ColumnLike | None = None,
        sample_weight: ColumnLike | None = None,
        *,
        row: Any = None,
        event: Any = None,
        node: int = 0,
        max_depth: int | None = None,
        max_nodes: int | None = None,
        theme: Literal["auto", "light", "dark"] = "auto",
        title: str | None = None,
    ) -> Picture:
        """Draw the tree.

        Parameters
        ----------
        X : table or None
            Data, such as a hold-out set. Its figures go beside those of training, and each split charts its column.
        y : array-like or None
            The target of X.
        row : dict, Series, table of one row or None
            Its path is highlighted.
        event : label or None
            Colour by the share of this class. With two classes, the default is 1, True, "yes", "bad" or the rarer.
        node : int
            The id of the node to start from.
        max_depth : int or None
            How many levels are unfolded at first. By default, as many as are easy to read.
        max_nodes : int or None
            Folded nodes are included until the picture holds this many, by default 1,000: first the ways to the
            highest and lowest leaves, and then the heaviest nodes.
        theme : {"auto", "light", "dark"}
            The colours. "auto" follows the page.
        title : str or None
            The heading. By default, the name of the estimator.

        Returns
        -------
        Picture
            A notebook displays it. Elsewhere, call its `save` with a name that ends in .html, .svg, .png or .pdf.
        """
        return questions.picture(
            self,
            X,
            y,
            sample_weight,
            row=row,
            event=event,
            node=node,
            max_depth=max_depth,
            max_nodes=max_nodes,
            theme=theme,
            title=title,
        )

    def to_svg(
        self,
        X: TableLike | None = None,
        y: ColumnLike | None = None,
        sample_weight: ColumnLike | None = None,
        **options: Any,
    ) -> str:
        """The picture of `show`, as a still image.

        Parameters
        ----------
        **options
            Those of `show`.

        Returns
        -------
        str
            The text of an SVG file.
        """
        return self.show(X, y, sample_weight, **options).to_svg()

    def to_html(
        self,
        X: TableLike | None = None,
        y: ColumnLike | None = None,
        sample_weight: ColumnLike | None = None,
        **options: Any,
    ) -> str:
        """The picture of `show`, as a page that needs no other file and no network.

        Parameters
        ----------
        **options
            Those of `show`.

        Returns
        -------
        str
            The text of an HTML file.
        """
        return self.show(X, y, sample_weight, **options).to_html()

    def _repr_html_inner(self) -> str:
        """scikit-learn's `_repr_html_` calls this, unless `set_config(display="text")`."""
        return self.show()._repr_html_() if self._has_picture() else super()._repr_html_inner()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if self._has_picture() and get_config()["display"] == "diagram":
            return {"text/plain": repr(self), "text/html": self._repr_html_inner()}
        return super()._repr_mimebundle_(**options)

    def _has_picture(self) -> bool:
        return self.__sklearn_is_fitted__() and not self._several()

    def _loss(self) -> str:
        """How a regression tree's errors are measured."""
        return "squared_error"

    def _is_weighted(self) -> bool:
        """Balanced weights add up to the number of rows, so the total alone does not tell."""
        self._require_fit()
        return self._weighs_classes() or not np.allclose(self.tree_.weight, training_rows(self.tree_), 1e-9, 1e-6)

    def _check_node(self, node: Any) -> int:
        if not isinstance(node, Integral) or isinstance(node, bool) or not 0 <= int(node) < self.tree_.node_count:
            raise ValueError(f"There is no node {node!r}: this tree's ids run from 0 to {self.tree_.node_count - 1}.")
        return int(node)

    def _with_tree(self, tree: Tree, names: Names | None = None, **changes: Any) -> Self:
        """Without `names`, the tree must be this one or a pruned one, and its nodes keep theirs."""
        if names is None:
            names = carried_over(self.segment_names_, self.tree_, tree)
        changes["_segment_names_"] = dict(sorted(names.items())) or None
        model, schema = copy.copy(self), changes.pop("schema_", self.schema_).keeping(tree.features_used.tolist())
        model._set_fit(**self._fit_state() | {"tree_": tree, "schema_": schema} | changes)
        return model

    def _as_member(
        self,
        tree: Tree,
        schema: Schema,
        classes: np.ndarray | None,
        min_samples_leaf: int = 1,
        event: int | None = None,
        target_names: list[Hashable] | None = None,
    ) -> Self:
        """Take one of an ensemble's trees as the fit."""
        self._set_fit(
            tree_=tree,
            schema_=schema.keeping(tree.features_used.tolist()),
            classes_=classes,
            ccp_alpha_=0.0,
            min_samples_leaf_=min_samples_leaf,
            shrinkage_=0.0,
            _event_=event,
            _categorical_=categorical_positions(schema),
            _target_names_=target_names,
        )
        return self

    def _check_fit(self) -> None:
        super()._check_fit()
        classes = vars(self).get("classes_")
        check_tree(self.tree_, self.schema_, 1 if classes is None else len(classes))
        require([figure >= 0 for figure in (self.ccp_alpha_, self.min_samples_leaf_, self.shrinkage_)], "attributes")
        require([isinstance(part, np.ndarray) for part in vars(self).get("_cv_table_", {}).values()], "attributes")
        most_leaves = vars(self).get("_most_leaves_", 1)
        require(isinstance(most_leaves, int) and most_leaves >= 1, "attributes")
        for node, name in vars(self).get("_segment_names_", {}).items():
            require(type(node) is int and 0 <= node < self.tree_.node_count and type(name) is str, "segment names")

    def _make_predictor(self) -> Predictor:
        predictor = Predictor(self.tree_, self.schema_, vars(self).get("classes_"), type(self).__name__)
        if self._loss() == "absolute_error":
            predictor.statistic = "median"
        return predictor

    def _portable(self) -> Portable:
        predictor = self._predictor()
        return Portable(
            self.tree_,
            self.schema_,
            predictor.classes,
            predictor.ends_early,
            predictor.blends,
            segment_names=self.segment_names_,
        )
