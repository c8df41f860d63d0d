"""Short words for a card. These round; what is shown on hover comes from `views/text.py`, and does not."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from treejit.data.columns import BooleanColumn, CategoryColumn, Column, NumberColumn
from treejit.tree.conditions import Condition, Interval
from treejit.views.picture.marks import told_apart, width_of
from treejit.views.text import levels_to_name, value_text

SIGNS = {"<=": "≤", ">=": "≥", "!=": "≠"}
FEWEST_DIGITS = 4
MOST_LEVELS = 100  # In a list. Browsers cut a tooltip short at about a thousand characters.
LONGEST_NAME = 600  # Pixels of a heading, or about four lines. Only a longer name or level is shortened.
SURELY_SHORT = 40  # Characters.


def rounded(number: float, digits: int = 3, commas_from: float = 1e4) -> str:
    """To so many significant digits, but with all of its whole part. By default, a year gets no comma."""
    size = abs(number)
    if not 1e-4 <= size < 1e15:
        return f"{number + 0.0:.{digits}g}"
    places = max(0, digits - 1 - math.floor(math.log10(size)))
    words = f"{number:{',' if size >= commas_from else ''}.{places}f}"
    return words.rstrip("0").removesuffix(".") if places else words


def compact(number: float, digits: int = 3, commas_from: float = 1e4) -> str:
    for size, suffix in ((1e12, "T"), (1e9, "B"), (1e6, "M")):
        if size <= abs(number) < 1000 * size:
            return rounded(number / size, digits) + suffix
    return rounded(number, digits, commas_from)


def percent(share: float) -> str:
    """0% and 100% mean none and all."""
    if 0.995 <= share < 1 - 1e-12:
        return f"{share:.1%}" if share < 0.9995 else ">99.9%"
    if 0 < share < 0.0995:
        return rounded(100 * share, 2) + "%" if share >= 1e-4 else "<0.01%"
    return f"{share:.0%}"


def count(number: float, one: str = "", many: str = "") -> str:
    """C4.5 has fractions of rows."""
    words = f"{number:,.0f}" if number >= 100 else f"{number:.1f}".removesuffix(".0")
    return f"{words} {one if words == '1' else many or one + 's'}" if one else words


@dataclass(frozen=True)
class Terms:
    """How one column's values are written."""

    column: Column
    whole: bool = False
    digits: int = FEWEST_DIGITS

    @classmethod
    def of(cls, column: Column, cuts: np.ndarray, values: np.ndarray | None) -> "Terms":
        """With enough digits to tell the `cuts` apart. `values` are numbers from the column, if any were given."""
        if not isinstance(column, NumberColumn):
            return cls(column)
        cuts, digits = np.unique(cuts[np.isfinite(cuts)]), FEWEST_DIGITS
        known = np.empty(0) if values is None else values[np.isfinite(values)]
        is_countable = (abs(np.concatenate([known, cuts])) < 1e15).all()
        whole = bool(column.whole and is_countable and not (known % 1).any() and not (cuts % 0.5).any())
        while digits < 17 and len({rounded(cut, digits) for cut in cuts.tolist()}) < len(cuts):
            digits += 1
        return cls(column, whole, digits)

    @cached_property
    def _short_levels(self) -> dict[str, str]:
        levels = self.column.levels if isinstance(self.column, CategoryColumn) else ()
        long = [value_text(level) for level in levels if len(str(level)) > SURELY_SHORT]
        return told_apart(long, LONGEST_NAME, 12, bold=True)

    def _short(self, words: str) -> str:
        return self._short_levels.get(words, words)

    def value(self, value: Any) -> str:
        if isinstance(value, float):
            return rounded(value, self.digits)
        if isinstance(value, pd.Timestamp):
            return value_text(value.tz_localize(None).floor("s")).removesuffix(":00")
        if isinstance(value, pd.Timedelta) and abs(value) >= pd.Timedelta(1, "s"):
            return str(value.floor("s")).removesuffix(" 00:00:00").removeprefix("0 days ")
        return self._short(value_text(value))

    def label(self, condition: Condition, words: str, room: float) -> str:
        """`words`, which follow the column's name, in brief. A list of levels is cut to about `room` pixels."""
        if (
            isinstance(condition, Interval)
            and not isinstance(self.column, BooleanColumn)
            and not condition.only_missing
        ):
            lower, upper = condition.lower, condition.upper
            if (lower is None) != (upper is None):
                if self.whole and math.isfinite(upper if lower is None else lower):
                    return f"≤ {self.whole_text(upper, 0)}" if lower is None else f"≥ {self.whole_text(lower, 1)}"
                return f"≤ {self.value(upper)}" if lower is None else f"> {self.value(lower)}"
        words = words.removesuffix(" or missing") if condition.missing and condition.missing_seen else words
        sign, _, rest = words.lstrip().partition(" ")
        if isinstance(condition, Interval) or sign not in ("in", "not"):
            return f"{SIGNS.get(sign, sign)} {self._short(rest)}"
        codes, negated = levels_to_name(condition)
        return ("≠ " if negated else "= ") + self._listed(condition.column.levels, codes, room)

    def whole_text(self, cut: float, step: int) -> str:
        return rounded(math.floor(cut) + step)

    def _listed(self, levels: tuple[Any, ...], codes: np.ndarray, room: float) -> str:
        names: list[str] = []
        for code in codes:
            name = self._short(value_text(levels[code]))
            room -= width_of(name + ", ", 12, bold=True)
            if names and room < (0 if code == codes[-1] else 50):
                return f"{', '.join(names)} +{len(codes) - len(names)}\u00a0more"
            names.append(name)
        return ", ".join(names)
