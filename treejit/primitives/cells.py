"""Sums on *cells*: the few numbers that summarise the rows of one bin of a histogram."""

from typing import Any

from treejit.primitives.binning import GROUP, bin_of
from treejit.runtime import Floats, Ints, inline
from treejit.runtime.intrinsics import add_vector


@inline
def group_cells(histogram: Any, offsets: Ints, width: int) -> Any:
    """The cells of each of a group's eight columns, as a tuple, so that their addresses stay in registers, and how many
    of the columns to fill. The last ones have a single bin if they only pad the group."""
    n_columns = GROUP
    while n_columns and offsets[n_columns] == offsets[n_columns - 1] + 1:
        n_columns -= 1
    cells = (
        histogram[offsets[0] * width :], histogram[offsets[1] * width :],
        histogram[offsets[2] * width :], histogram[offsets[3] * width :],
        histogram[offsets[4] * width :], histogram[offsets[5] * width :],
        histogram[offsets[6] * width :], histogram[offsets[7] * width :],
    )  # fmt: skip
    return cells, n_columns


@inline
def add_to_bins(group: Any, word: int, width: int, field: int, values: Any) -> None:
    """For each column of `group`, add the tuple `values` to the cell of the row's bin, from `field` on.
    `word` holds the row's bins, and a cell has `width` numbers."""
    cells, n_columns = group
    for column in range(GROUP):  # A fixed length, so that the loop is unrolled.
        if column == n_columns:
            break
        add_vector(cells[column], bin_of(word, column) * width + field, values)


@inline
def clear(cell: Floats) -> Floats:
    for i in range(len(cell)):
        cell[i] = 0.0
    return cell


@inline
def accumulate(cell: Floats, other: Floats, sign: float) -> None:
    """Add `sign` times the first numbers of `other` to `cell`."""
    for i in range(len(cell)):
        cell[i] += sign * other[i]
