"""Columns, read in place as int64 keys that sort as their values do.

One code path then serves floats, 64-bit integers, times and category codes, and rounds none of them.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, Self

import numpy as np

from treejit.primitives.entries import LOOK_AHEAD, payload_of
from treejit.runtime import Ints, Struct, entry, entry_address, inline, kernel
from treejit.runtime.intrinsics import (
    bits_float,
    call_entry,
    float_bits,
    greater,
    lesser,
    prefetch_address,
    read_float32,
    read_int32,
    read_int64,
    read_uint8,
    wrapping_sum,
)
from treejit.runtime.memory import CACHE_LINE_BYTES

MISSING = -(2**63)  # Also NumPy's NaT.
LARGEST = 2**63 - 1
UNSEEN = MISSING + 1  # A level that training did not have.

# How a column is stored. The first four hold numbers and give the key of the value as a float64.
FLOAT32, FLOAT64, INTEGER, BYTE = range(4)
KEY = 4  # int64 that are keys already
CODE = 5  # int32 level codes
MISSING_CODE = -1
UNSEEN_CODE = -2

ADDRESS, STRIDE, STORAGE, PLACE_FIELDS = range(4)  # A column's words in `Columns.places`.

Stored = tuple[np.ndarray, int]  # A one-dimensional array of any stride, and its storage.

BLOCK = 1024  # Rows converted at a time: their keys stay in the first-level cache.


class Columns(Struct):
    n_rows: int
    n_columns: int
    places: Ints  # For each column: address, stride in bytes, storage.
    run_reader: int  # The address of `read_run`, which most entries would otherwise each compile.

    @classmethod
    def of(cls, stored: Sequence[tuple[Any, int]], n_rows: int) -> Self:
        for array, _ in stored:
            if not isinstance(array, np.ndarray):  # One of `packed.py`, which needs a subclass.
                return array.columns_of(stored, n_rows)
        places = [(array.ctypes.data, array.strides[0], storage) for array, storage in stored]
        columns = cls(n_rows=n_rows, n_columns=len(stored), places=np.array(places, np.int64))
        columns.run_reader = _run_reader()
        vars(columns)["stored"] = stored  # For Python alone. It keeps the arrays alive.
        return columns

    @inline
    def key(self, column: int, row: int) -> int:
        place = self.places[PLACE_FIELDS * column :]
        return read_key(place[ADDRESS], row * place[STRIDE], place[STORAGE])

    @inline
    def fetch(self, column: int, row: int) -> None:
        """Start loading what `key` will read."""
        place = self.places[PLACE_FIELDS * column :]
        prefetch_address(place[ADDRESS] + row * place[STRIDE])

    @inline
    def fetch_run(self, column: int, first_row: int, n_rows: int) -> None:
        """Start loading what `load` will read, if the column's values lie side by side."""
        place = self.places[PLACE_FIELDS * column :]
        if 0 < place[STRIDE] <= 8:
            start = place[ADDRESS] + first_row * place[STRIDE]
            for address in range(start, start + n_rows * place[STRIDE], CACHE_LINE_BYTES):
                prefetch_address(address)

    @kernel
    def gather(self, column: int, members: Ints, keys: Ints) -> None:
        """Fill `keys` from the rows of a member list. `keys` may be that list."""
        place = self.places[PLACE_FIELDS * column :]
        address = place[ADDRESS]
        stride = place[STRIDE]
        storage = place[STORAGE]
        for i in range(len(members)):
            later = members[lesser(i + LOOK_AHEAD, len(members) - 1)]
            prefetch_address(address + payload_of(later) * stride)
            keys[i] = read_key(address, payload_of(members[i]) * stride, storage)

    @inline
    def load(self, column: int, first_row: int, keys: Ints) -> None:
        """Fill `keys` from consecutive rows."""
        place = self.places[PLACE_FIELDS * column :]
        call_entry(self.run_reader, (place[ADDRESS] + first_row * place[STRIDE], place[STRIDE], place[STORAGE], keys))


@inline
def mirror(bits: int) -> int:
    """Turns a float's bits into its key, and back. Works on arrays too."""
    return bits ^ ((bits >> 63) & LARGEST)


@inline
def float_key(value: float) -> int:
    if value == value:
        return mirror(float_bits(value + 0.0))  # Adding zero makes -0.0 into 0.0.
    return MISSING


@inline
def read_key(address: int, offset: int, storage: int) -> int:
    if storage == FLOAT32:
        value = read_float32(address, offset)
    elif storage == FLOAT64:
        value = bits_float(read_int64(address, offset))
    elif storage == CODE:
        code = read_int32(address, offset)
        if code >= 0:
            return code
        return UNSEEN if code == UNSEEN_CODE else MISSING
    elif storage == KEY:
        return read_int64(address, offset)
    elif storage == INTEGER:
        value = 1.0 * read_int64(address, offset)
    else:
        value = 1.0 * read_uint8(address, offset)
    return float_key(value)


@inline
def read_keys(address: int, stride: int, storage: int, keys: Ints) -> None:
    for i in range(len(keys)):
        keys[i] = read_key(address, i * stride, storage)


@entry
def read_run(address: int, stride: int, storage: int, keys: Ints) -> float:
    """With a constant stride and storage, the loop is vectorised."""
    if storage == FLOAT32 and stride == 4:
        read_keys(address, 4, FLOAT32, keys)
    elif storage == FLOAT64 and stride == 8:
        read_keys(address, 8, FLOAT64, keys)
    elif storage == INTEGER and stride == 8:
        read_keys(address, 8, INTEGER, keys)
    elif storage == CODE and stride == 4:
        read_keys(address, 4, CODE, keys)
    else:
        read_keys(address, stride, storage, keys)
    return 0.0


@cache
def _run_reader() -> int:
    return entry_address(read_run)


@entry
def widen_ranges(columns: Columns, start: int, stop: int, block: Ints, low: Ints, high: Ints) -> None:
    """Extend each column's `low` and `high` to the keys of these rows, missing ones aside."""
    for first in range(start, stop, len(block)):
        keys = block[: lesser(len(block), stop - first)]
        for column in range(columns.n_columns):
            columns.load(column, first, keys)
            least = LARGEST
            most = high[column]
            for i in range(len(keys)):
                # The compiler would vectorise no test for MISSING. Less 1, it wraps round to the greatest key.
                least = lesser(least, wrapping_sum(keys[i], -1))
                most = greater(most, keys[i])
            if least < low[column]:
                low[column] = least + 1
            high[column] = most


@entry
def find_runs(columns: Columns, block: Ints, starts: Ints) -> tuple[int, int, int]:
    """Of one sorted column, with its missing rows at either end. Lists the rank of each distinct key but the first
    among the known ones. Returns the first known row, and the numbers of known rows and of ranks."""
    n_before = 0
    n_known = 0
    n_starts = 0
    previous = MISSING
    for first in range(0, columns.n_rows, len(block)):
        keys = block[: lesser(len(block), columns.n_rows - first)]
        columns.load(0, first, keys)
        for i in range(len(keys)):
            key = keys[i]
            is_known = key != MISSING
            # Written for every row, and kept only where a run starts, so that the loop has no branch.
            starts[n_starts] = n_known
            n_starts += is_known & (key != previous) & (n_known > 0)
            n_known += is_known
            n_before += n_known == 0
            previous = key
    return n_before, n_known, n_starts


def keys_to_floats(keys: Ints) -> np.ndarray:
    return np.asarray(mirror(keys)).view(np.float64)  # type: ignore[arg-type]


def floats_to_keys(values: np.ndarray) -> Ints:
    return np.where(np.isnan(values), MISSING, mirror((values + 0.0).view(np.int64)))


@entry
def _load_column(columns: Columns, column: int, keys: Ints) -> None:
    columns.load(column, 0, keys)


def column_keys(columns: Columns, column: int) -> Ints:
    keys = np.empty(columns.n_rows, np.int64)
    _load_column(columns, column, keys)
    return keys


@entry
def _gather(columns: Columns, column: int, rows: Ints, keys: Ints) -> None:
    columns.gather(column, rows, keys)


def keys_at(columns: Columns, column: int, rows: Ints) -> Ints:
    keys = np.empty(len(rows), np.int64)
    _gather(columns, column, rows, keys)
    return keys
