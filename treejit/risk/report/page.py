"""The report as HTML, for a notebook or a file."""

import os
from importlib.resources import files
from pathlib import Path

from treejit.views.picture.marks import escaped


class Report:
    """What `Scorecard.report` returns. A notebook displays it; elsewhere, `save` it."""

    def __init__(self, title: str, sections: list[str]) -> None:
        self._title = title
        self._body = "\n".join(sections)

    def __repr__(self) -> str:
        return f"<Report: {self._title}>"

    def to_html(self) -> str:
        """The whole page."""
        return (
            '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
            f'<meta name="viewport" content="width=device-width"><title>{escaped(self._title)}</title>'
            f"<style>@page {{ margin: 14mm; }}</style></head><body>{self._repr_html_()}</body></html>\n"
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page to a file whose name ends in .html. For a PDF, print it from a browser."""
        if Path(path).suffix.lower() != ".html":
            raise ValueError(
                f"A report is saved as HTML. End {os.fspath(path)!r} with .html. For a PDF, print it from a browser."
            )
        Path(path).write_text(self.to_html(), encoding="utf-8")

    def _repr_html_(self) -> str:
        style = files(__package__).joinpath("report.css").read_text(encoding="utf-8")
        # The classes keep MathJax from reading dollar signs in names.
        return (
            f'<div class="treejit-report tex2jax_ignore mathjax_ignore"><style>{style}</style>'
            f"<h1>{escaped(self._title)}</h1>{self._body}</div>"
        )
