"""Conditions as text for `DataFrame.query`, which selects exactly the rows that prediction does."""

import math
import unicodedata
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cached_property
from keyword import iskeyword
from tokenize import TokenError
from typing import Any

import numpy as np
import pandas as pd
from pandas.core.computation.parsing import clean_column_name

from treejit.data import holding as forms
from treejit.data.columns import BooleanColumn, CategoryColumn, Column, TimeColumn, WideIntegerColumn
from treejit.data.schema import Schema
from treejit.data.tables import Table
from treejit.data.values import DURATION, EXACT_IN_FLOAT, NAIVE
from treejit.tree.conditions import Condition, Interval, LevelSet
from treejit.views.text import value_text

OLD_PARSER = pd.__version__.startswith("2.")  # It hides integer names, and misreads quotes and backticks in names.
CONSTANTS = ("inf", "Inf")  # In a query, these are never columns.
MOST_TERMS = 30  # numexpr refuses an expression with many more.
TO_FLOAT, TO_OBJECT, TO_TEXT = ".astype('float64')", ".astype('object')", ".astype('object').astype('str')"

Clause = list[str]  # Terms that must all hold.


def references(names: Sequence[Hashable]) -> list[str]:
    """How a query refers to each of a frame's columns. One that pandas gives no name is taken from `@X`."""
    keys = [_key(name) for name in names]
    uses = Counter(keys)
    return [
        _quoted(name, key) if key and uses[key] == 1 and _reachable(name, key) else _from_frame(name, position)
        for position, (name, key) in enumerate(zip(names, keys, strict=True))
    ]


def _key(name: Hashable) -> str | None:
    """The identifier under which pandas files a column."""
    try:
        key = clean_column_name(name)
    except TokenError:
        return None
    return key if isinstance(key, str) and key.isidentifier() else None


def _reachable(name: Hashable, key: str) -> bool:
    if OLD_PARSER and isinstance(name, int):
        return False
    return key == unicodedata.normalize("NFKC", key) and key not in CONSTANTS and not key.startswith("__")


def _quoted(name: Hashable, key: str) -> str:
    text = str(name)
    misread = "'\"`" if OLD_PARSER else "" if isinstance(name, str) else "`"
    if (text == key and not iskeyword(text)) or not text.isprintable() or any(mark in text for mark in misread):
        return key
    return "`" + text.replace("`", "``") + "`"


def _from_frame(name: Hashable, position: int) -> str:
    return f"@X.get({literal(name) if isinstance(name, str | int) else f'@X.columns[{position}]'})"


def literal(value: Any) -> str:
    if isinstance(value, str):
        return repr(str(value)).replace("\\\\", "\\x5c")  # pandas takes a quote after any backslash for an escaped one.
    if isinstance(value, pd.Timestamp) and value.tz is not None and value.utcoffset().total_seconds() % 60:
        value = value.tz_convert("UTC")  # pandas cannot read back an offset with seconds.
    if isinstance(value, pd.Timestamp | pd.Timedelta):
        return repr(value_text(value))
    if isinstance(value, float) and abs(value) < EXACT_IN_FLOAT:
        return value_text(value)
    return repr(value)


def conversion(column: Column, holding: forms.Holding) -> str:
    """The method calls after which pandas compares the column as prediction does."""
    if isinstance(column, WideIntegerColumn):
        return TO_OBJECT  # Only Python compares any integer with any float exactly.
    if isinstance(column, CategoryColumn) and not forms.has_literals(column.levels):
        return TO_TEXT
    match holding.form:
        case forms.NATIVE:
            return ""
        case forms.TEXTS:
            return TO_TEXT
        case forms.PERIODS:
            return f"{TO_OBJECT}.astype('period[{holding.unit}]').dt.to_timestamp()"
        case forms.OBJECTS if isinstance(column, TimeColumn) and column.zone == DURATION:
            return f"{TO_OBJECT}.astype('string').astype('timedelta64[{holding.unit}]')"  # Text serves clocks too.
        case forms.OBJECTS if isinstance(column, TimeColumn):
            return f"{TO_OBJECT}.astype('datetime64[{holding.unit}{'' if column.zone == NAIVE else ', UTC'}]')"
        case forms.OBJECTS:
            return ".astype('category')" + TO_FLOAT  # A float cannot be made of pd.NA directly.
        case forms.ARROW_INTEGERS if pd.__version__ == "2.2.0":
            return ".astype('double[pyarrow]')" + TO_FLOAT  # That release fails on their nulls.
    return TO_FLOAT


class ColumnQuery:
    """Writes the conditions on one column. `array` is what they will run on; without it, they suit training's."""

    def __init__(self, column: Column, reference: str, array: Any) -> None:
        self.column, self.reference, self.is_known = column, reference, array is not None
        self.holding = column.holding if array is None else column.holding_of(array)
        self.conversion = conversion(column, self.holding)

    def clause(self, condition: Condition) -> Clause:
        # NaN is missing too, which a nullable or Arrow column admits only once it is converted.
        blanks = self.reference + (self.conversion if self.conversion.endswith(TO_FLOAT) else "")
        absent, present = f"{blanks}.isna()", f"{blanks}.notna()"
        if condition.only_missing:
            return [absent] if condition.missing else [absent, present]
        terms = self._bounds(condition) if isinstance(condition, Interval) else self._membership(condition)
        if not terms or (isinstance(condition, LevelSet) and condition.negated):  # Missing values pass these.
            return terms if condition.missing else [*terms, present]
        return [f"({' and '.join(terms)} or {absent})"] if condition.missing else terms

    def _bounds(self, interval: Interval) -> Clause:
        lower, upper = interval.lower, interval.upper
        if isinstance(self.column, BooleanColumn) and not self.conversion and (lower is None) != (upper is None):
            return [f"{self.reference} == {upper is None}"]
        return [self._comparison(*side) for side in ((">", "gt", lower), ("<=", "le", upper)) if side[2] is not None]

    def _comparison(self, sign: str, method: str, bound: Any) -> str:
        converted = self.conversion
        if not (self.is_known or converted) and isinstance(bound, float) and _misleads_float32(bound):
            converted = TO_FLOAT
        if converted == TO_OBJECT or isinstance(bound, pd.Timedelta):  # As operators, numexpr gets these wrong.
            return f"{self.reference}{converted}.{method}({literal(bound)})"
        return f"{self.reference}{converted} {sign} {literal(bound)}"

    def _membership(self, levels: LevelSet) -> Clause:
        subject, listed = self.reference + self.conversion, ", ".join(self._literals[levels.codes].tolist())
        is_one_text = len(levels.codes) == 1 and not self.holding.spellings and listed.endswith(("'", '"'))
        if is_one_text:  # On text, pandas reads == as `in`.
            return [f"{subject} {'!=' if levels.negated else '=='} {listed}"]
        return [f"{subject} {'not in' if levels.negated else 'in'} [{listed}]"] if listed else []

    @cached_property
    def _literals(self) -> np.ndarray:
        """By code. As text, one level may need several: the intervals (0, 1] and (0.0, 1.0] are one."""
        assert isinstance(self.column, CategoryColumn)
        levels, codes = self.column.levels, self.column.codes
        literals = np.array([literal(str(level) if self.conversion == TO_TEXT else level) for level in levels], object)
        for level, text in self.holding.spellings:
            if level in codes:
                literals[codes[level]] += f", {literal(text)}"
        return literals


def _misleads_float32(bound: float) -> bool:
    """pandas rounds a number to a float32 column's precision. If that is upward, a value above it passes for it."""
    return math.isfinite(bound) and (abs(bound) > 1e38 or float(np.float32(bound)) > bound)


def conjunction(terms: Sequence[str], any_column: str) -> str:
    if not terms:
        return f"{any_column}.isna() or {any_column}.notna()"
    query = " and ".join(terms)
    if len(terms) + query.count(".isna()") > MOST_TERMS:
        return f"{any_column}.isin([]).__or__({query})"  # A call's argument never reaches numexpr.
    return query


def column_queries(
    schema: Schema, features: list[int], table: Table | None, owner: str
) -> tuple[dict[int, ColumnQuery], list[str]]:
    """A writer for each of these features, and how a query refers to every feature. Both suit the table, if any."""
    positions = range(len(schema.columns)) if table is None else schema.locate(table, owner)
    in_table = references(table.names if table is not None and table.named else schema.names)
    names = [in_table[position] for position in positions]
    arrays = {feature: None if table is None else table.column(positions[feature]) for feature in features}
    return {f: ColumnQuery(schema.columns[f], names[f], array) for f, array in arrays.items()}, names
