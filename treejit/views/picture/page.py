"""The picture as HTML, for a notebook or a file."""

import base64
import json
import os
import zlib
from pathlib import Path
from typing import Any

from treejit.views.picture.colours import INK
from treejit.views.picture.drawing import MARGIN, Drawing, resource, theme_rules
from treejit.views.picture.marks import escaped
from treejit.views.picture.outline import ACROSS, BETWEEN, TAG_ROOM, WIDTH

SMALLEST = 0.7  # A wide picture shrinks this far to fit, and then scrolls.


class Picture:
    """What `show` returns. A notebook displays it; elsewhere, `save` it."""

    def __init__(self, drawing: Drawing) -> None:
        self._drawing = drawing

    def __repr__(self) -> str:
        return f"<Picture of a {self._drawing.scene.model.owner}: {self._drawing.summary}>"

    def to_svg(self) -> str:
        """The text of an SVG file."""
        return self._drawing.file()

    def to_html(self) -> str:
        """A whole page."""
        scheme = self._drawing.theme.replace("auto", "light dark")
        return (
            '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
            f'<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="{scheme}">'
            f"<title>{escaped(self._drawing.scene.model.owner)}</title></head>"
            f'<body class="treejit-page">{self._fragment("")}</body></html>\n'
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file whose name ends in .html or .svg."""
        suffix = Path(path).suffix.lower()
        if suffix not in (".html", ".svg"):
            raise ValueError(f"A picture is saved as HTML or SVG. End {os.fspath(path)!r} with .html or .svg.")
        Path(path).write_text(self.to_svg() if suffix == ".svg" else self.to_html(), encoding="utf-8")

    def _repr_html_(self) -> str:
        # A browser hides <desc>. Viewers that remove SVG elements from a notebook are left with the image in it.
        image = base64.b64encode(self.to_svg().encode()).decode()
        return self._fragment(f'<desc><img alt="The tree" src="data:image/svg+xml;base64,{image}"/></desc>')

    def _fragment(self, inside: str) -> str:
        drawing = self._drawing
        fit = f' style="max-width:100%;min-width:{SMALLEST * drawing.width:.0f}px;height:auto"'
        # The classes keep MathJax from reading dollar signs in names. The font size hides the loose words that
        # are left where SVG elements are removed.
        return (
            f'<div class="treejit-picture tex2jax_ignore mathjax_ignore" data-theme="{drawing.theme}" '
            f'data-cards="{self._packed()}"><style>{resource("picture.css")}{theme_rules()}</style>'
            f'<div class="treejit-view" style="overflow:auto;font-size:0">{drawing.svg(fit, inside)}</div>'
            f"<script>{resource('picture.js')}</script></div>"
        )

    def _packed(self) -> str:
        """Every card, for the script."""
        drawing = self._drawing
        numbers = {card: number for number, card in enumerate(drawing.cards)}
        state: dict[str, Any] = {"width": WIDTH, "across": ACROSS, "between": BETWEEN, "tagRoom": TAG_ROOM, "ink": INK}
        state |= {"margin": MARGIN, "top": drawing.top, "legendWidth": drawing.legend_width, "smallest": SMALLEST}
        state["cards"] = [
            vars(drawing.faces[card])
            | {"children": [numbers[child] for child in card.children], "open": card.is_open, "heights": card.heights}
            for card in drawing.cards
        ]
        return base64.b64encode(zlib.compress(json.dumps(state).encode(), 1)).decode()
