"""Columns of numbers that keep only their values other than zero, and still find any row's in constant time.

A column's *directory* has a word for every 32 rows. Its low half has a bit for each row, set if the row has a value of
its own. Its high half is the place of the first such value. Place 0 holds the *blank* that all other rows
share: zero, or NaN if that is most of the column.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from treejit.primitives.entries import payload_of
from treejit.primitives.keys import ADDRESS, KEY, PLACE_FIELDS, STORAGE, STRIDE, Columns, Stored, read_key
from treejit.runtime import Ints, inline, kernel
from treejit.runtime.intrinsics import read_int64, trailing_zeros

WORD_ROWS = 32
ROW_BITS = 2**WORD_ROWS - 1
WORD_BYTES = 8


def packed(stored: Stored) -> Stored:
    """Levels and keys stay as they are."""
    array, storage = stored
    if storage >= KEY:
        return stored
    return PackedArray(array), storage  # type: ignore[return-value]


class PackedArray:
    """Stands in for a one-dimensional array, as far as stored columns are used outside of kernels."""

    def __init__(self, array: np.ndarray) -> None:
        self.length = len(array)
        self.dtype = array.dtype
        n_words = -(-len(array) // WORD_ROWS)
        has_value = np.zeros(WORD_ROWS * n_words, bool)
        is_known = array == array
        blank = 0 if 2 * np.count_nonzero(is_known) >= len(array) else np.nan
        has_value[: len(array)] = array != 0 if blank == 0 else is_known
        rows = has_value.nonzero()[0]
        self.rows = rows.astype(np.int32)
        self.values = np.full(1 + len(rows), blank, array.dtype)
        self.values[1:] = array[rows]
        bits = np.packbits(has_value, bitorder="little").view("<u4")
        counts = np.bincount(rows // WORD_ROWS, minlength=n_words)
        self.directory = (1 + counts.cumsum() - counts) << WORD_ROWS | bits

    def __len__(self) -> int:
        return self.length

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        array = np.full(self.length, self.values[0], dtype or self.dtype)
        array[self.rows] = self.values[1:]
        return array

    def __getitem__(self, rows: Any) -> "PackedArray":
        return PackedArray(np.asarray(self)[rows])

    @staticmethod
    def columns_of(stored: Sequence[tuple[Any, int]], n_rows: int) -> Columns:
        """What `Columns.of` gives if any of the arrays is packed."""
        directories = np.zeros(len(stored), np.int64)
        plain = list(stored)
        for column, (array, storage) in enumerate(stored):
            if isinstance(array, PackedArray):
                directories[column] = array.directory.ctypes.data
                plain[column] = array.values, storage
        columns = PackedColumns.of(plain, n_rows)
        columns.directories = directories
        vars(columns)["stored"] = stored
        return columns


class PackedColumns(Columns):
    """A variant of its own, so that no other table pays for it. `places` describes the packed values."""

    directories: Ints  # By column: its directory's address, or 0 if it is not packed.

    @inline
    def key(self, column: int, row: int) -> int:
        place = self.places[PLACE_FIELDS * column :]
        offset = value_place(self.directories[column], row) * place[STRIDE]
        return read_key(place[ADDRESS], offset, place[STORAGE])

    @inline
    def fetch(self, column: int, row: int) -> None:
        pass

    @inline
    def fetch_run(self, column: int, first_row: int, n_rows: int) -> None:
        pass

    @kernel
    def gather(self, column: int, members: Ints, keys: Ints) -> None:
        for i in range(len(members)):
            keys[i] = self.key(column, payload_of(members[i]))

    @kernel
    def load(self, column: int, first_row: int, keys: Ints) -> None:
        directory = self.directories[column]
        if directory == 0:
            for i in range(len(keys)):
                keys[i] = self.key(column, first_row + i)
            return
        place = self.places[PLACE_FIELDS * column :]
        blank = read_key(place[ADDRESS], 0, place[STORAGE])
        for i in range(len(keys)):
            keys[i] = blank
        for word_row in range(first_row - first_row % WORD_ROWS, first_row + len(keys), WORD_ROWS):
            word = word_of(directory, word_row)
            bits = word & ROW_BITS
            value = word >> WORD_ROWS
            while bits:
                i = word_row + trailing_zeros(bits) - first_row
                if 0 <= i < len(keys):
                    keys[i] = read_key(place[ADDRESS], value * place[STRIDE], place[STORAGE])
                value += 1
                bits &= bits - 1


@inline
def word_of(directory: int, row: int) -> int:
    return read_int64(directory, row // WORD_ROWS * WORD_BYTES)


@inline
def value_place(directory: int, row: int) -> int:
    """Where among its column's values a row's is."""
    if directory == 0:
        return row
    word = word_of(directory, row)
    bit = 1 << (row % WORD_ROWS)
    if word & bit == 0:
        return 0
    return (word >> WORD_ROWS) + count_bits(word & (bit - 1))


@inline
def count_bits(bits: int) -> int:
    """The compiler makes one instruction of this loop."""
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count
