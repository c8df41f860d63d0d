"""Histograms read a table's bins by row, and partitions by column. This makes the second layout from the first."""

from treejit.primitives.binning import Bins
from treejit.primitives.keys import BLOCK
from treejit.runtime import Bytes, entry
from treejit.runtime.intrinsics import lesser


@entry
def copy_by_column(bins: Bins, n_columns: int, start: int, stop: int, out: Bytes) -> None:
    """Copy the bins of these rows to `out`, which holds one whole column after another."""
    n_rows = len(out) // n_columns
    for first in range(start, stop, BLOCK):
        for column in range(n_columns):
            codes, stride = bins.column_bytes(column)
            own = out[column * n_rows :]
            for row in range(first, lesser(first + BLOCK, stop)):
                own[row] = codes[row * stride]
