"""The picture as HTML, for a notebook or a file."""

import base64
import json
import math
import os
import zlib
from pathlib import Path
from typing import Any

from treejit.extras import import_extra
from treejit.views.picture.colours import IN_THE_DARK, INK
from treejit.views.picture.drawing import MARGIN, Drawing, resource, theme_rules
from treejit.views.picture.leaves import segment_list
from treejit.views.picture.marks import escaped
from treejit.views.picture.outline import ACROSS, BETWEEN, TAG_ROOM, WIDTH

SMALLEST = 0.7  # A wide picture shrinks this far to fit, and then scrolls.
SHARPNESS, MOST_PIXELS = 3, 50_000_000  # A PNG has so many pixels across for each of the SVG's, within this limit.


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
            f"<title>{escaped(self._drawing.title)}</title></head>"
            f'<body class="treejit-page">{self._fragment("")}</body></html>\n'
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture to a file.

        Parameters
        ----------
        path : str or path-like
            Its name ends in .html, .svg, .png or .pdf. The last two need the `image` extra, but no browser, and are
            light unless the theme is "dark".
        """
        writers = {
            ".html": lambda: self.to_html().encode(),
            ".svg": lambda: self.to_svg().encode(),
            ".png": self._png,
            ".pdf": lambda: _renderer().svg_to_pdf(self._still()),
        }
        if (suffix := Path(path).suffix.lower()) not in writers:
            raise ValueError(
                f"A picture's format goes by its name. End {os.fspath(path)!r} with .html, .svg, .png or .pdf."
            )
        Path(path).write_bytes(writers[suffix]())

    def _png(self) -> bytes:
        area = self._drawing.width * self._drawing.height
        return _renderer().svg_to_png(self._still(), scale=min(SHARPNESS, math.sqrt(MOST_PIXELS / area)))

    def _still(self) -> str:
        return self._drawing.file("dark" if self._drawing.theme == "dark" else "light")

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
        is_leaf = drawing.scene.tree.n_children == 0
        listed = [card for card in drawing.cards if not card.is_bundle and is_leaf[card.node]]
        state["segments"] = segment_list(drawing.scene, [card.node for card in listed])
        state["segments"] |= {
            "cards": [numbers[card] for card in listed],
            "nLeaves": len(drawing.leaves.below([drawing.root])),
        }
        state["inTheDark"] = IN_THE_DARK
        return base64.b64encode(zlib.compress(json.dumps(state).encode(), 1)).decode()


def _renderer() -> Any:
    return import_extra("vl_convert", "image", "Saving a picture as PNG or PDF")
