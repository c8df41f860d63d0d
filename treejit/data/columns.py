"""The kinds of column that a model remembers.

Each turns values into the keys that the kernels compare, and a cut's key back into a value.
"""

import datetime
import math
import struct
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import repeat
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from treejit.data import values as forms
from treejit.data.holding import SINGLE, USUAL, Holding, level_holding, number_holding, time_holding
from treejit.data.spelling import first_non_number, interval_ends, plain, shown_value
from treejit.data.values import DURATION, NAIVE, Levels, Numbers, Times, Values, is_blank, read_values
from treejit.primitives import keys
from treejit.primitives.keys import LARGEST, MISSING, MISSING_CODE, UNSEEN_CODE, Columns, Stored

NUMBER_STORAGE = {
    np.dtype(np.float32): keys.FLOAT32,
    np.dtype(np.float64): keys.FLOAT64,
    np.dtype(np.int64): keys.INTEGER,
    np.dtype(np.uint8): keys.BYTE,
    np.dtype(np.bool_): keys.BYTE,
}
NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
ROUND_TIMES = (86_400 * 10**9, 3_600 * 10**9, 60 * 10**9, 10**9, 10**6, 10**3, 1)
FIRST_ZONED, LAST_ZONED = -6.2e10, 2.5e11  # Seconds. Time zones fail near the years 1 and 9999.
MOST_STRANGERS, ROWS_SAMPLED = 64, 2_048  # Of those in the "other" group whose spelling is compared with known levels.
MIDPOINTS_AT_ONCE = 8_192  # Their many intermediate arrays stay in cache.
AS_KEY, AS_FLOAT = struct.Struct("q"), struct.Struct("d")

Unseen = dict["Column", list[Any]]  # Collects the levels that a prediction met and training did not.


@dataclass(frozen=True)
class Column:
    """A column that the model does not use: only its name is kept."""

    name: Hashable
    holding: Holding = field(default=USUAL, kw_only=True, compare=False, repr=False)  # In training. Only for queries.
    kind: ClassVar[str] = "unused"

    @property
    def n_levels(self) -> int:
        """0 unless the column splits into subsets."""
        return 0

    def encode(self, values: Values, unseen: Unseen) -> Stored:
        raise NotImplementedError

    def cell(self, value: Any, unseen: Unseen) -> float | int:
        """The key of one value; for a `NumberColumn`, the float."""
        if is_blank(value):
            return MISSING
        cells = np.empty(1, object)
        cells[0] = value
        return int(keys.column_keys(Columns.of([self.encode(read_values(cells, self.name), unseen)], 1), 0)[0])

    def cut_between(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Keys with low <= cut < high."""
        return (low >> 1) + (high >> 1) + (low & high & 1)

    def as_floats(self, cuts: np.ndarray) -> np.ndarray:
        return cuts.astype(np.float64)

    def value_of(self, key: int) -> Any:
        raise NotImplementedError

    def key_of(self, value: Any) -> int:
        return int(self.cell(value, {}))

    def holding_of(self, array: Any, values: Values | None = None) -> Holding:
        """`values` is the array as it was read, if that is at hand."""
        return number_holding(array)

    def held_as(self, array: Any, values: Values) -> Self:
        holding = self.holding_of(array, values)
        holding = USUAL if holding is SINGLE else holding  # A query for an unknown frame allows for float32 anyway.
        return self if holding is self.holding else replace(self, holding=holding)

    def _expect(self, form: type, values: Values, held: str, remedy: str) -> Any:
        """`values` in the given form, or None if they are all missing."""
        if isinstance(values, Levels) and values.declared:
            values = forms.measured(values, self.name) or values
        if isinstance(values, form):
            return values
        if (example := forms.first_present(values)) is None:
            return None
        if isinstance(values, Levels) and form is Numbers:
            example = first_non_number(values.named(np.flatnonzero(values.used())))
        raise ValueError(
            f"Column {self.name!r} held {held} in training, but now holds {shown_value(example)}. {remedy}"
        )

    def _numbers(self, values: Values) -> Numbers:
        numbers = self._expect(Numbers, values, "numbers", "Convert it, for example with pandas.to_numeric.")
        return numbers or Numbers(np.full(_length(values), np.nan))


def _length(values: Values) -> int:
    return len(
        values.codes if isinstance(values, Levels) else values.ticks if isinstance(values, Times) else values.array
    )


@dataclass(frozen=True)
class NumberColumn(Column):
    """Compared as float64, which holds every float32 and every integer up to 2**53."""

    whole: bool = False  # Training showed only whole numbers. It changes only how a cut is worded.
    kind: ClassVar[str] = "number"

    def encode(self, values: Values, unseen: Unseen) -> Stored:
        numbers = values if isinstance(values, Numbers) else self._numbers(values)
        if numbers.missing is None and numbers.array.dtype in NUMBER_STORAGE:
            return numbers.array, NUMBER_STORAGE[numbers.array.dtype]
        if numbers.missing is None and numbers.array.itemsize <= 2:
            return numbers.array.astype(np.float32), keys.FLOAT32
        return numbers.floats(), keys.FLOAT64

    def cell(self, value: Any, unseen: Unseen) -> float:
        if type(value) in PLAIN_NUMBERS:
            return float(value)
        return math.nan if is_blank(value) else self.value_of(int(super().cell(value, unseen)))

    def cut_between(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return keys.floats_to_keys(short_midpoints(keys.keys_to_floats(low), keys.keys_to_floats(high)))

    def as_floats(self, cuts: np.ndarray) -> np.ndarray:
        return keys.keys_to_floats(cuts)

    def value_of(self, key: int) -> float:
        return AS_FLOAT.unpack(AS_KEY.pack(keys.mirror(int(key))))[0]

    def key_of(self, value: Any) -> int:
        return int(keys.floats_to_keys(np.array([self.cell(value, {})]))[0])


PLAIN_NUMBERS = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_})


@dataclass(frozen=True)
class BooleanColumn(NumberColumn):
    kind: ClassVar[str] = "boolean"


def short_midpoints(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Midpoints, rounded by no more than float32 noise so that 1.9 and 3.0 give 2.45 in any dtype."""
    if len(low) > MIDPOINTS_AT_ONCE:
        parts = (slice(start, start + MIDPOINTS_AT_ONCE) for start in range(0, len(low), MIDPOINTS_AT_ONCE))
        return np.concatenate([short_midpoints(low[part], high[part]) for part in parts])
    with np.errstate(all="ignore"):
        middle = low / 2 + high / 2
        slack = np.minimum((high / 2 - low / 2) / 8, np.maximum(-low, high) * 2.0**-23)
        places = -np.floor(np.log10(2 * slack))
        cuts = middle
        for digits in (places, places - 1):  # At most one number with a digit less is within the slack.
            power = 10.0 ** np.abs(digits)
            rounded = np.where(digits > 0, np.rint(middle * power) / power, np.rint(middle / power) * power)
            for i in np.flatnonzero((np.abs(digits) > 22) & (np.abs(digits) < 400)):  # The power is not exact.
                rounded[i] = round(float(middle[i]), int(digits[i]))
            cuts = np.where(np.abs(rounded - middle) <= slack, rounded, cuts)
        return np.where((low <= cuts) & (cuts < high), cuts, low)


@dataclass(frozen=True)
class WideIntegerColumn(Column):
    """Integers that a float64 would round. The key is the value less `offset`."""

    offset: int = 0
    kind: ClassVar[str] = "integer"

    def encode(self, values: Values, unseen: Unseen) -> Stored:
        numbers = self._numbers(values)
        array, missing = numbers.array, numbers.missing
        if array.dtype.kind == "f":  # x <= cut exactly when ceil(x) <= cut.
            missing = np.isnan(array)
            whole = np.ceil(np.clip(np.where(missing, 0, numbers.floats()), -(2.0**63), np.nextafter(2.0**64, 0)))
            below, above = np.minimum(whole, 0).astype(np.int64), np.maximum(whole, 0).astype(np.uint64)
            shifted = np.where(whole < 0, self._shifted(below), self._shifted(above))
            shifted[numbers.floats() >= 2.0**64] = LARGEST
        else:
            shifted = self._shifted(array if array.dtype == np.uint64 else array.astype(np.int64, copy=False))
        return shifted if missing is None else np.where(missing, MISSING, shifted), keys.KEY

    def _shifted(self, array: np.ndarray) -> np.ndarray:
        limits = np.iinfo(array.dtype)
        clipped = np.clip(array, max(MISSING + 1 + self.offset, limits.min), min(LARGEST + self.offset, limits.max))
        return (clipped.view(np.uint64) - np.uint64(self.offset % 2**64)).view(np.int64)

    def cell(self, value: Any, unseen: Unseen) -> float | int:
        if isinstance(value, int | np.int64 | np.uint64):
            return _in_range(int(value) - self.offset)
        return super().cell(value, unseen)

    def as_floats(self, cuts: np.ndarray) -> np.ndarray:
        return cuts + float(self.offset)

    def value_of(self, key: int) -> int:
        return key + self.offset


def _in_range(key: int) -> int:
    return min(max(key, MISSING + 1), LARGEST)


@dataclass(frozen=True)
class TimeColumn(Column):
    unit: str = "ns"
    zone: str = NAIVE  # A zone's name, NAIVE or DURATION.
    kind: ClassVar[str] = "time"

    def encode(self, values: Values, unseen: Unseen) -> Stored:
        convert = "to_timedelta" if self.zone == DURATION else "to_datetime"
        times = self._expect(Times, values, _kind_of_time(self.zone), f"Convert it with pandas.{convert}.")
        if times is None:
            return np.full(_length(values), MISSING), keys.KEY
        ticks = times.ticks
        if _kind_of_time(times.zone) != _kind_of_time(self.zone) and (ticks != MISSING).any():
            raise ValueError(
                f"Column {self.name!r} held {_kind_of_time(self.zone)} in training, but now holds "
                f"{_kind_of_time(times.zone)}. Make them alike, for example with Series.dt.tz_localize."
            )
        given, own = NANOSECONDS[times.unit], NANOSECONDS[self.unit]
        if given > own:
            limit = LARGEST // (given // own)
            ticks = np.where(ticks == MISSING, MISSING, np.clip(ticks, -limit, limit) * (given // own))
        elif given < own:  # Rounding up keeps "<= cut" exact.
            ticks = np.where(ticks == MISSING, MISSING, -(-ticks // (own // given)))
        return ticks, keys.KEY

    def cell(self, value: Any, unseen: Unseen) -> float | int:
        if isinstance(value, datetime.date | datetime.timedelta) and value is not pd.NaT:
            time = forms.as_time(value)
            if _kind_of_time(forms.zone_of(time)) == _kind_of_time(self.zone):
                return _in_range(-(-int(time.asm8.view(np.int64)) * NANOSECONDS[time.unit] // NANOSECONDS[self.unit]))
        return super().cell(value, unseen)

    def holding_of(self, array: Any, values: Values | None = None) -> Holding:
        return time_holding(array, values)

    def cut_between(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The midpoint, rounded down to days, hours or whatever both neighbours are given in."""
        middle = cuts = super().cut_between(low, high)
        tick = NANOSECONDS[self.unit]
        for step in [step // tick for step in reversed(ROUND_TIMES) if step >= tick]:
            cuts = np.where((low % step == 0) & (high % step == 0), middle - middle % step, cuts)
        return cuts

    def as_floats(self, cuts: np.ndarray) -> np.ndarray:
        """Seconds, since 1970 for a date."""
        return cuts / (10**9 // NANOSECONDS[self.unit])

    def value_of(self, key: int) -> pd.Timestamp | pd.Timedelta:
        unit: Any = self.unit
        if self.zone == DURATION:
            return pd.Timedelta(np.timedelta64(key, unit))
        time = pd.Timestamp(np.datetime64(key, unit))
        if self.zone == NAIVE:
            return time
        return time.tz_localize("UTC").tz_convert(
            self.zone if FIRST_ZONED < self.as_floats(np.array(key)) < LAST_ZONED else "UTC"
        )


def _kind_of_time(zone: str) -> str:
    return {NAIVE: "naive times, without a time zone", DURATION: "durations"}.get(zone, "times aware of a time zone")


@dataclass(frozen=True)
class CategoryColumn(Column):
    """A level's key is its place in `levels`. The "other" group, if there is one, follows them."""

    levels: tuple[Any, ...] = field(default=(), hash=False)
    ordered: bool = False
    has_other: bool = False
    kind: ClassVar[str] = "category"

    @property
    def n_codes(self) -> int:
        return len(self.levels) + self.has_other

    @property
    def n_levels(self) -> int:
        return 0 if self.ordered else self.n_codes

    @cached_property
    def codes(self) -> dict[Any, int]:
        return {level: code for code, level in enumerate(self.levels)}

    def encode(self, values: Values, unseen: Unseen) -> Stored:
        levels = forms.as_levels(values)
        if len(levels.codes) < len(levels.values):  # A few rows of a column with many categories.
            used = np.unique(levels.codes[levels.codes >= 0])
        else:
            used = np.arange(len(levels.values))
        named, recode = levels.named(used), np.full(len(levels.values) + 1, MISSING_CODE, np.int32)
        recode[used] = found = list(map(self.codes.get, named, repeat(UNSEEN_CODE)))
        if UNSEEN_CODE in found:
            self._place_strangers(levels, recode, unseen)
        return recode.take(levels.codes), keys.CODE

    def _place_strangers(self, levels: Levels, recode: np.ndarray, unseen: Unseen) -> None:
        strangers = np.flatnonzero(recode == UNSEEN_CODE)
        if self._intervals:
            recode[strangers] = [self._intervals.get(interval_ends(s), UNSEEN_CODE) for s in levels.named(strangers)]
            strangers = strangers[recode[strangers] == UNSEEN_CODE]
        if self.has_other:
            strangers = self._misspelt(levels, recode, strangers)
            recode[recode == UNSEEN_CODE] = len(self.levels)
        if len(strangers) and (new := levels.named(strangers[levels.used()[strangers] > 0])):
            unseen[self] = new

    def _misspelt(self, levels: Levels, recode: np.ndarray, strangers: np.ndarray) -> np.ndarray:
        """Known levels in another case, spacing or type, which the "other" group would take without a word. Of many
        strangers, only the commonest in a sample of the rows are compared."""
        if len(strangers) > MOST_STRANGERS:
            sample = levels.codes[:: len(levels.codes) // ROWS_SAMPLED + 1]
            strangers, counts = np.unique(sample[recode[sample] == UNSEEN_CODE], return_counts=True)
            strangers = strangers[np.argsort(-counts, kind="stable")[:MOST_STRANGERS]]
        return strangers[np.array([plain(level) in self._spellings for level in levels.named(strangers)], bool)]

    def holding_of(self, array: Any, values: Values | None = None) -> Holding:
        return level_holding(array, self.levels, values)

    @cached_property
    def _spellings(self) -> set[str]:
        return set(map(plain, self.levels))

    @cached_property
    def _intervals(self) -> dict[Any, int]:
        """Codes by `interval_ends`: the levels of `pandas.cut` come back from a file as text."""
        return {ends: code for code, level in enumerate(self.levels) if (ends := interval_ends(level))}

    def cell(self, value: Any, unseen: Unseen) -> float | int:
        if type(value) is str or type(value) in PLAIN_NUMBERS:
            if (code := self.codes.get(value)) is not None:
                return code
            if self.has_other and type(value) is str and not self._intervals and plain(value) not in self._spellings:
                return len(self.levels)
        return super().cell(value, unseen)

    def value_of(self, key: int) -> Any:
        return self.levels[key]
