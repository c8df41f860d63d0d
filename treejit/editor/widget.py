"""The editor as a Jupyter widget."""

import base64
import copy
from importlib.resources import files
from typing import Any

import anywidget
import traitlets
from IPython.display import display

from treejit.editor.session import Session
from treejit.views.picture.drawing import resource, theme_rules

FOLDER = files("treejit.editor")


class Editor(anywidget.AnyWidget):
    """What `explore` returns. A notebook displays it.

    Attributes
    ----------
    model
        The tree as it now stands: an ordinary fitted model, which later edits leave as it is.
    code : str
        Python that rebuilds `model`, as `tree`, from `X` and `y`.
    """

    _esm = FOLDER.joinpath("editor.js").read_text(encoding="utf-8")
    _css = resource("picture.css") + theme_rules() + FOLDER.joinpath("editor.css").read_text(encoding="utf-8")

    # One for each of the session's views, so that only those that change are sent.
    _picture = traitlets.Dict().tag(sync=True)
    _summary = traitlets.Dict().tag(sync=True)
    _node = traitlets.Dict().tag(sync=True)
    _draft = traitlets.Dict().tag(sync=True)
    _preview = traitlets.Dict().tag(sync=True)
    _source = traitlets.Dict().tag(sync=True)
    _status = traitlets.Dict().tag(sync=True)
    _still_class = traitlets.Unicode().tag(sync=True)

    def __init__(self, session: Session) -> None:
        self._session = session
        self._stills: list[Any] = []
        super().__init__(**{f"_{name}": view for name, view in session.views.items()})
        self._still_class = f"treejit-still-{self.model_id}"
        self.on_msg(self._on_request)

    @property
    def model(self) -> Any:
        return copy.copy(self._session.model)

    @property
    def code(self) -> str:
        return self._session.script

    def __repr__(self) -> str:
        return f"<Editor of a {type(self._session.model).__name__}>"

    def _ipython_display_(self) -> None:
        """A notebook does not keep a widget, so a still picture goes with it. The live widget hides that one."""
        bundle: Any = self._repr_mimebundle_()
        data, metadata = bundle
        display(data, metadata=metadata, raw=True)
        if handle := display(self._still(), raw=True, display_id=True):
            self._stills.append(handle)

    def _still(self) -> dict[str, str]:
        assert self._session.focus is not None
        image = base64.b64encode(self._session.focus.drawing.file().encode()).decode()
        html = (
            f'<div class="{self._still_class}"><p>The tree as it was last edited. Editing needs a running kernel.</p>'
            f'<img alt="The edited tree" src="data:image/svg+xml;base64,{image}"/></div>'
        )
        return {"text/html": html, "text/plain": self._session.model.to_text(max_depth=4)}

    def _on_request(self, widget: Any, request: dict[str, Any], buffers: Any) -> None:
        picture = self._picture
        try:
            self._session.answer(**request)
            with self.hold_sync():
                for name, view in self._session.views.items():
                    setattr(self, f"_{name}", view)
        except Exception as error:  # A notebook would only log it, and the user would see nothing happen.
            self._status = {"text": f"{type(error).__name__}: {error}", "isRefusal": True}
            raise
        finally:
            self.send("answered")
        if self._picture != picture:
            for handle in self._stills:
                handle.update(self._still(), raw=True)
