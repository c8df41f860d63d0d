"""How a frame holds a column's values. Prediction reads them all alike, but a pandas query must convert some first."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from treejit.data.spelling import interval_ends
from treejit.data.values import DURATION, TIME_TYPES, Levels, Times, Values, as_level, is_number, read_values

NATIVE = "native"  # pandas compares it as prediction does.
FLOAT32 = "float32"
NUMBERS = "numbers"  # Any other numeric dtype, such as float16 or a nullable one.
ARROW_INTEGERS = "arrow integers"
OBJECTS = "objects"
PERIODS = "periods"
TEXTS = "texts"  # Levels that only their text can name, such as the members of an Enum.
FORMS = (NATIVE, FLOAT32, NUMBERS, ARROW_INTEGERS, OBJECTS, PERIODS, TEXTS)

NATIVE_NUMBERS = frozenset(map(np.dtype, (np.float64, np.int64, np.int32, np.int16, np.int8, np.bool_)))


@dataclass(frozen=True)
class Holding:
    form: str = NATIVE
    unit: str = ""  # Of times, or the frequency of periods.
    spellings: tuple[tuple[Any, str], ...] = ()  # A level, and a cell's text for it that is not the level's own.


USUAL, SINGLE = Holding(), Holding(FLOAT32)


def number_holding(array: Any) -> Holding:
    dtype = getattr(array, "dtype", None)
    if isinstance(dtype, pd.ArrowDtype) and dtype.kind == "O":  # Decimals: pandas 2.2.0 makes no float of their nulls.
        return Holding(OBJECTS)
    if not isinstance(dtype, np.dtype):
        return Holding(ARROW_INTEGERS if isinstance(dtype, pd.ArrowDtype) and dtype.kind in "iub" else NUMBERS)
    if dtype in NATIVE_NUMBERS:
        return USUAL
    return SINGLE if dtype == np.float32 else Holding(OBJECTS if dtype.kind == "O" else NUMBERS)


def time_holding(array: Any, values: Values | None = None) -> Holding:
    """`values` is the array as it was read, if that is at hand."""
    if isinstance(array, pd.arrays.DatetimeArray | pd.arrays.TimedeltaArray):
        return USUAL
    if isinstance(array, np.ndarray) and array.dtype.kind in "mM":
        return USUAL
    values = values or read_values(array, None)
    if not isinstance(values, Times) or not len(values.ticks):
        return Holding(OBJECTS, "us")
    if values.zone == DURATION:
        return Holding(OBJECTS, values.unit)
    present = int(values.ticks.argmax())  # Missing is the least.
    cell = _series(array[present : present + 1]).iloc[0]
    return Holding(PERIODS, cell.freqstr) if isinstance(cell, pd.Period) else Holding(OBJECTS, values.unit)


def level_holding(array: Any, levels: tuple[Any, ...], values: Values | None = None) -> Holding:
    """For a column of categories, in which the model knows these levels."""
    if isinstance(array, pd.Categorical):
        listed, values = array.categories, None
        array = listed.to_numpy() if isinstance(listed.dtype, np.dtype) else listed.array
    literal, kind = has_literals(levels), getattr(getattr(array, "dtype", None), "kind", "O")
    if literal and kind == "f" and array.dtype != np.float64:
        return Holding(NUMBERS)
    if literal and (kind in "iubf" or _is_text(values.values if isinstance(values, Levels) else array)):
        return USUAL
    cells = _series(array).dropna()
    distinct = cells.drop_duplicates().astype(object).tolist()
    if literal and all(map(_equals_its_level, distinct)):
        return USUAL
    if cells.dtype == object and any(is_number(cell) or isinstance(cell, TIME_TYPES) for cell in distinct):
        distinct = cells[~cells.map(str).duplicated()].tolist()  # Equal cells may differ in text: 0.1 and 0.10.
    own = {level: str(level) for level in levels}
    intervals = {interval_ends(level): level for level in levels if interval_ends(level)}
    pairs = [(as_level(cell), str(cell)) for cell in distinct]
    pairs = [(level if level in own else intervals.get(interval_ends(text), level), text) for level, text in pairs]
    return Holding(TEXTS, spellings=tuple((level, text) for level, text in pairs if own.get(level, text) != text))


def has_literals(levels: tuple[Any, ...]) -> bool:
    """Whether a query can write these levels as they are."""
    return {str, int, float, bool}.issuperset(map(type, levels))


def _is_text(array: Any) -> bool:
    """False if that is not quickly seen."""
    return isinstance(array, np.ndarray | pd.api.extensions.ExtensionArray) and infer_dtype(array) == "string"


def _equals_its_level(cell: Any) -> bool:
    """Decimal("0.1") does not equal 0.1, nor an Enum's member its text."""
    return (isinstance(cell, str) or is_number(cell)) and cell == as_level(cell)


def _series(array: Any) -> pd.Series:
    if hasattr(array, "chunks"):
        return array.to_pandas()
    return pd.Series(array, dtype=object if array.dtype == object else None)
