"""The report's HTML elements. Text passes through `escaped` here; an argument called `html` is already markup."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import pandas as pd

from treejit.views.picture.marks import escaped

# Formats of figures. These three have rules of their own, and any other is one for `format`.
WORDS, AMOUNT, P_VALUE = "words", "amount", "p-value"
LONGEST_UNBROKEN = 26  # Characters. Only a longer text may wrap.


class Field(NamedTuple):
    """A column of a table."""

    heading: str
    values: Iterable[Any]
    form: str = WORDS


def figure_text(value: Any, form: str) -> str:
    if pd.isna(value) is True:
        return ""
    if form == WORDS:
        return str(value)
    if form == P_VALUE:
        return "<0.001" if value < 0.001 else f"{value:.3f}"
    if form == AMOUNT:  # Sums of weights may be in any unit.
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return format(value, form)


def table(fields: list[Field], opens_group: Iterable[bool] | None = None) -> str:
    """`opens_group` marks the rows that get a line above them."""
    styles = [' class="words"' if field.form == WORDS else "" for field in fields]
    head = "".join(f"<th{style}>{escaped(field.heading)}</th>" for field, style in zip(fields, styles, strict=True))
    columns = [[_cell(value, field.form) for value in field.values] for field in fields]
    marks = [False] * len(columns[0]) if opens_group is None else opens_group
    starts = ['<tr class="opens">' if mark else "<tr>" for mark in marks]
    body = "\n".join("".join(row) + "</tr>" for row in zip(starts, *columns, strict=True))
    return division("table", f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>")


def _cell(value: Any, form: str) -> str:
    words = figure_text(value, form)
    if form != WORDS:
        return f"<td>{escaped(words)}</td>"
    kind = "words long" if len(words) > LONGEST_UNBROKEN else "words"
    return f'<td class="{kind}">{escaped(words)}</td>'


def division(kind: str, *html: str) -> str:
    return f'<div class="{kind}">{"".join(html)}</div>'


def section(title: str, note: str, *html: str) -> str:
    return f"<section><h2>{escaped(title)}</h2>{paragraph(note)}{''.join(html)}</section>"


def part(title: str, *html: str) -> str:
    """It is kept on one printed page."""
    return division("whole", f"<h3>{escaped(title)}</h3>", *html)


def paragraph(words: str) -> str:
    return f"<p>{escaped(words)}</p>"


def bullets(items: list[str]) -> str:
    return f"<ul>{''.join(f'<li>{escaped(item)}</li>' for item in items)}</ul>"
