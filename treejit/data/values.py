"""Reduces every dtype to one of three forms: numbers, times or levels."""

import datetime
from collections.abc import Hashable
from dataclasses import dataclass
from decimal import Decimal
from numbers import Complex, Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_hashable

from treejit.data.distinct import distinct_objects

EXACT_IN_FLOAT = 2**53
FLOAT_CELLS = frozenset({float, np.float64, np.float32, type(None)})
NAIVE, DURATION = "naive", "duration"  # In place of a time zone's name.
DAY = 86_400 * 10**6  # In microseconds.
DAYS_IN = {"years": 360, "months": 30, "weeks": 7, "days": 1}  # As DuckDB and PostgreSQL compare intervals.
CLOCK_UNITS = ("hours", "minutes", "seconds", "milliseconds", "microseconds", "nanoseconds")
ARROW_INTERVAL = np.dtype([("months", np.int32), ("days", np.int32), ("nanoseconds", np.int64)])


@dataclass
class Numbers:
    array: np.ndarray  # Floats with NaN, booleans or integers.
    missing: np.ndarray | None = None  # For the last two.

    def floats(self) -> np.ndarray:
        floats = self.array.astype(np.float64, copy=False)
        return floats if self.missing is None else np.where(self.missing, np.nan, floats)

    def take(self, codes: np.ndarray) -> "Numbers":
        """Code -1 is missing."""
        array = np.append(self.array, np.array(np.nan if self.array.dtype.kind == "f" else 0, self.array.dtype))[codes]
        return Numbers(array, codes < 0 if self.array.dtype.kind != "f" and (codes < 0).any() else None)


@dataclass
class Times:
    ticks: np.ndarray  # int64; in UTC if there is a zone.
    unit: str
    zone: str

    def take(self, codes: np.ndarray) -> "Times":
        return Times(np.append(self.ticks, np.iinfo(np.int64).min)[codes], self.unit, self.zone)


@dataclass
class Levels:
    codes: np.ndarray  # -1 where missing.
    values: Any  # An array with `take`.
    declared: bool = False  # The dtype says that these are categories.
    ordered: bool = False

    def named(self, codes: np.ndarray) -> list[Any]:
        values = np.asarray(self.values.take(codes), dtype=object).tolist()
        return values if {str}.issuperset(map(type, values)) else list(map(as_level, values))

    def used(self) -> np.ndarray:
        """Rows for each code."""
        return np.bincount(self.codes + np.intp(1), minlength=len(self.values) + 1)[1:]


Values = Numbers | Times | Levels


def read_values(array: Any, name: Hashable) -> Values:
    if isinstance(array, np.ndarray):
        return _read_numpy(array, name)
    if isinstance(array, pd.Categorical):
        return Levels(array.codes, array.categories, declared=True, ordered=bool(array.ordered))
    if isinstance(array, pd.arrays.IntegerArray | pd.arrays.BooleanArray):
        missing = array.isna()
        return Numbers(array.to_numpy(array.dtype.numpy_dtype, na_value=0), missing if missing.any() else None)
    if isinstance(array, pd.arrays.FloatingArray):
        return Numbers(array.to_numpy(array.dtype.numpy_dtype, na_value=np.nan))
    if isinstance(array, pd.arrays.PeriodArray):
        array = array.to_timestamp()
    if isinstance(array, pd.arrays.DatetimeArray):
        return Times(array.asi8, array.unit, NAIVE if array.tz is None else _zone_name(array.tz))
    if isinstance(array, pd.arrays.TimedeltaArray):
        return Times(array.asi8, array.unit, DURATION)
    if isinstance(array, pd.arrays.ArrowExtensionArray):
        return _read_arrow(array.__arrow_array__(), name)
    if hasattr(array, "chunks"):
        return _read_arrow(array, name)
    return _read_numpy(np.asarray(array), name)


def _zone_name(zone: datetime.tzinfo) -> str:
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or "UTC"


def _read_numpy(array: np.ndarray, name: Hashable) -> Values:
    kind = array.dtype.kind
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if kind in "fiub":
        return Numbers(array)
    if kind in "mM":
        times = pd.Series(array).to_numpy()  # pandas brings days, months and the like to seconds.
        return Times(times.view(np.int64), np.datetime_data(times.dtype)[0], NAIVE if kind == "M" else DURATION)
    if kind == "c":
        raise ValueError(f"Complex data not supported: column {name!r}. Use its real and imaginary parts.")
    array = array.astype(object, copy=False)
    if len(array) and isinstance(array[0], float) and FLOAT_CELLS.issuperset(map(type, array)):
        return Numbers(array.astype(np.float64))
    try:
        levels = Levels(*distinct_objects(array))
    except TypeError:
        raise _not_a_cell(next(cell for cell in array if not is_hashable(cell)), name) from None
    return measured(levels, name) or levels


def _read_arrow(array: Any, name: Hashable) -> Values:
    import pyarrow as pa

    kind, declared = array.type, pa.types.is_dictionary(array.type)
    if pa.types.is_string_view(kind):
        return _read_arrow(array.cast(pa.large_string()), name)
    if declared or pa.types.is_string(kind) or pa.types.is_large_string(kind):
        if not len(array):  # Older versions of pyarrow cannot combine no chunks.
            return Levels(np.empty(0, np.int32), np.empty(0, object), declared)
        coded = (array if declared else array.dictionary_encode()).combine_chunks()
        codes = coded.indices.cast(pa.int32()).fill_null(-1) if coded.null_count or declared else coded.indices
        if declared:  # Arrow's dictionaries may hold nulls and repeats.
            listed = Levels(*distinct_objects(np.asarray(coded.dictionary.to_pandas(), dtype=object)))
            return Levels(np.append(listed.codes, -1)[codes], listed.values, declared=True, ordered=kind.ordered)
        return Levels(codes.to_numpy(), pd.arrays.ArrowExtensionArray(coded.dictionary))
    if array.null_count and (pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        return Numbers(array.fill_null(pa.scalar(0).cast(kind)).to_numpy(), array.is_null().to_numpy())
    if pa.types.is_timestamp(kind) or isinstance(kind, pa.ExtensionType):
        return read_values(array.to_pandas().array, name)
    if pa.types.is_time(kind):
        ticks = array.cast(pa.int32() if kind.bit_width == 32 else pa.int64()).cast(pa.int64())
        return _read_numpy(ticks.cast(pa.duration(kind.unit)).to_numpy(), name)
    if pa.types.is_interval(kind) and len(array):
        return _read_arrow_intervals(array.combine_chunks(), name)
    return _read_numpy(array.to_numpy(), name)


def _read_arrow_intervals(array: Any, name: Hashable) -> Times:
    """pyarrow has no cast from them to durations, and would build an object for each."""
    present = array.is_valid().to_numpy(zero_copy_only=False)
    parts = np.frombuffer(array.buffers()[1], ARROW_INTERVAL, array.offset + len(array))[array.offset :][present]
    days = parts["months"].astype(np.int64) * DAYS_IN["months"] + parts["days"]
    unit, tick = ("ns", 1) if (parts["nanoseconds"] % 1_000).any() else ("us", 1_000)
    ticks_in_day = DAY * 1_000 // tick
    if (np.abs(days * float(ticks_in_day) + parts["nanoseconds"] / tick) >= 2.0**63).any():
        raise ValueError(f"Column {name!r} holds an interval too long to count in {unit}. Make it a number of days.")
    ticks = np.full(len(array), np.iinfo(np.int64).min)
    ticks[present] = days * ticks_in_day + parts["nanoseconds"] // tick
    return Times(ticks, unit, DURATION)


def _interval_parts(value: Any) -> dict[str, int] | None:
    """The count of each unit, if this is one of the objects that pyarrow makes of an interval."""
    if type(value).__name__ == "MonthDayNano":
        return {"months": value.months, "days": value.days, "nanoseconds": value.nanoseconds}
    if type(value) is pd.DateOffset and value.kwds and value.kwds.keys() <= {*DAYS_IN, *CLOCK_UNITS}:
        return {unit: value.n * count for unit, count in value.kwds.items()}
    return None


def _interval_length(value: Any) -> pd.Timedelta:
    parts = _interval_parts(value) or {}
    days = sum(parts.pop(unit, 0) * length for unit, length in DAYS_IN.items())
    return pd.Timedelta(days=days, **parts)


def measured(levels: Levels, name: Hashable) -> Numbers | Times | None:
    """The same column as numbers or times, if all of its values are."""
    values = levels.values
    if isinstance(values, pd.arrays.ArrowExtensionArray) and len(values):
        return None
    values = np.asarray(values, dtype=object)
    if infer_dtype(values, skipna=False) == "string":
        return None
    examples = {type(value): value for value in values}.values()
    if len(values) and all(map(_interval_parts, values)):
        return _read_times(np.array(list(map(_interval_length, values)), object), name).take(levels.codes)
    for value in examples:
        if isinstance(value, tuple | frozenset) or (isinstance(value, Complex) and not isinstance(value, Real)):
            raise _not_a_cell(value, name)
    if all(isinstance(value, TIME_TYPES) for value in examples) and len(values):
        return _read_times(values, name).take(levels.codes)
    if all(is_number(value) for value in examples):
        return _read_numbers(values, name).take(levels.codes)
    return None


TIME_TYPES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64, pd.Period)


def is_number(value: Any) -> bool:
    return isinstance(value, Real | Decimal | np.bool_) and not isinstance(value, np.timedelta64)


def is_blank(value: Any) -> bool:
    """The usual ways to write a missing value."""
    return value is None or value is pd.NA or value is pd.NaT or (isinstance(value, float) and value != value)


def _read_numbers(values: np.ndarray, name: Hashable) -> Numbers:
    content = infer_dtype(values, skipna=False)
    if content == "boolean":
        return Numbers(values.astype(bool))
    try:
        floats = values.astype(np.float64)
    except OverflowError:
        raise ValueError(f"Column {name!r} holds a number beyond 1e308. Rescale it, or make it text.") from None
    would_round = content != "floating" and (np.abs(floats) >= EXACT_IN_FLOAT).any() and np.isfinite(floats).all()
    if content == "integer" or (would_round and all(value == int(value) for value in values)):
        whole = [int(value) for value in values]
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= min(whole) and max(whole) <= np.iinfo(dtype).max:
                return Numbers(np.array(whole, dtype))
    return Numbers(floats)


def zone_of(time: pd.Timestamp | pd.Timedelta) -> str:
    return DURATION if isinstance(time, pd.Timedelta) else NAIVE if time.tz is None else _zone_name(time.tz)


def _read_times(values: np.ndarray, name: Hashable) -> Times:
    if all(type(value) is datetime.date or (type(value) is datetime.datetime and not value.tzinfo) for value in values):
        return Times(pd.DatetimeIndex(values, dtype="M8[us]").asi8, "us", NAIVE)
    times = [as_time(value) for value in values]
    zones = set(map(zone_of, times))
    if len(zones) > 1 and zones & {NAIVE, DURATION}:
        raise ValueError(
            f"Column {name!r} mixes kinds of time ({', '.join(sorted(zones))}). "
            "Make them all naive, all aware of a time zone, or all durations."
        )
    unit = "ns" if any(time.nanoseconds if DURATION in zones else time.nanosecond for time in times) else "us"
    try:
        ticks = np.array([time.as_unit(unit).asm8 for time in times])
    except ValueError as error:
        raise ValueError(f"Column {name!r} holds times too far apart for one unit: {error} Round them.") from None
    return Times(ticks.view(np.int64), unit, zones.pop() if len(zones) == 1 else "UTC")


def as_time(value: Any) -> pd.Timestamp | pd.Timedelta:
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value.replace(tzinfo=None)) - datetime.datetime.min
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return pd.Timedelta(value)
    return value.to_timestamp() if isinstance(value, pd.Period) else pd.Timestamp(value)


def as_level(value: Any) -> Any:
    """One spelling for equal values, in a type that can be sorted and saved."""
    if isinstance(value, str | bool | np.bool_):
        return str.__str__(value) if isinstance(value, str) else bool(value)
    if is_number(value):
        return (
            int(value) if isinstance(value, Integral) or (abs(value) < np.inf and value == int(value)) else float(value)
        )
    if isinstance(value, TIME_TYPES):
        return as_time(value)
    return value if isinstance(value, pd.Interval) else str(value)


def level_order(level: Any) -> tuple[Any, ...]:
    """A sort key that works across types."""
    if isinstance(level, pd.Interval):
        return 2, level_order(level.left), level_order(level.right), level.closed
    if isinstance(level, pd.Timestamp | pd.Timedelta):
        return 1, isinstance(level, pd.Timestamp), level.asm8
    return (0, level) if is_number(level) else (3, str(level))


def as_levels(values: Values) -> Levels:
    """Numbers or times as categories."""
    if isinstance(values, Levels):
        return values
    if isinstance(values, Times):
        times = pd.Series(values.ticks.view(f"{'m' if values.zone == DURATION else 'M'}8[{values.unit}]"))
        if values.zone not in (NAIVE, DURATION):
            times = times.dt.tz_localize("UTC").dt.tz_convert(values.zone)
        codes, distinct = pd.factorize(times)
        return Levels(codes, distinct, declared=True)
    codes, distinct = pd.factorize(values.floats() if values.array.dtype.kind == "f" else values.array)
    return Levels(codes if values.missing is None else np.where(values.missing, -1, codes), distinct, declared=True)


def first_present(values: Values) -> Any:
    """A value to show in a message, or None if the column is blank."""
    levels = as_levels(values)
    return next(iter(levels.named(levels.codes[levels.codes >= 0][:1])), None)


def _not_a_cell(value: Any, name: Hashable) -> TypeError:
    return TypeError(
        f"Column {name!r} holds a {type(value).__name__} ({value!r:.60}). Each cell of the argument must be a "
        "string, a number, a boolean or a time. Expand it into columns, or drop the column."
    )
