"""A hash of each row's keys, by which equal rows are found."""

import numpy as np

from treejit.primitives.keys import BLOCK, Columns
from treejit.primitives.random import scramble
from treejit.runtime import Ints, entry
from treejit.runtime.intrinsics import lesser
from treejit.runtime.threads import run_ranges


@entry
def _mix_in(columns: Columns, start: int, stop: int, block: Ints, hashes: Ints) -> None:
    for first in range(start, stop, len(block)):
        keys = block[: lesser(len(block), stop - first)]
        mixed = hashes[first:]
        for column in range(columns.n_columns):
            columns.load(column, first, keys)
            for i in range(len(keys)):
                mixed[i] = scramble(mixed[i] ^ keys[i])


def hash_rows(columns: Columns, n_threads: int, earlier: np.ndarray | None = None) -> np.ndarray:
    """62 bits for each row. `earlier` holds the hashes of other columns of the same rows."""
    hashes = np.zeros(columns.n_rows, np.int64) if earlier is None else earlier.copy()

    def mix(start: int, stop: int) -> None:
        _mix_in(columns, start, stop, np.empty(BLOCK, np.int64), hashes)

    run_ranges(mix, columns.n_rows, columns.n_columns, n_threads)
    return hashes
