"""Criteria whose gain follows from sums over rows, which opens the way to histograms, forests and Dask.

A *cell* is `width` floats that hold the sums of some rows; cells add and subtract. A method that takes `need` may
skip work, and return anything below it, once it is out of reach.
"""

import math

from treejit.grow.kernels.criteria.base import Criterion
from treejit.primitives.binning import GROUP, bin_of
from treejit.primitives.entries import payload_of, read_ahead, slot_of
from treejit.runtime import Buffer, Floats, Ints, inline, kernel

NO_RESIDUAL_BOUND = 2**20  # More residuals than a forest would score in vector lanes.


class CellCriterion(Criterion):
    """Needs no `score_cuts`."""

    # The node in hand. `describe` may leave these alone, unless its sums can lose their precision.
    total: Buffer[Floats]  # The cell of all its rows.
    magnitude: float  # The size of the sums in cells, which sets their rounding error.
    scatter: float  # The part of `magnitude` that splits act on.

    # Required.

    def add_row(self, cell: Floats, slot: int) -> None:
        raise NotImplementedError

    def rows_in(self, cell: Floats) -> float:
        raise NotImplementedError

    def gain(self, left: Floats, need: float) -> float:
        """Of sending the cell's rows left. It must be convex in the cell, as the gain of any concave impurity is."""
        raise NotImplementedError

    def level_position(self, cell: Floats, ordering: int) -> float:
        """A level's place in an ordering, between -1 and 1. A sole ordering must hold the best subset."""
        raise NotImplementedError

    # Optional: which splits are allowed.

    @inline
    def allows(self, left: Floats) -> bool:
        """To honour `min_weight`, also ask `is_heavy_enough`."""
        return self.min_leaf <= self.rows_in(left) <= self.n_rows - self.min_leaf

    # Optional: faster ways to the same tree.

    @kernel
    def scan_rows(self, entries: Ints, start: int, stop: int, left: Floats, need: float) -> tuple[float, int]:
        """Move the rows of a sorted list to the side that `left` sums, which may be overwritten. Returns the best gain
        above `need` of a cut after a position in range(start, stop), and the first position to reach it, or -1."""
        best = need
        position = -1
        for i in range(stop):
            self.add_row(left, slot_of(entries[i]))
            if i >= start and is_cut_after(entries, i):
                gain = self.gain(left, need)
                if gain > need and self.allows(left):
                    best = gain
                    position = i
                    need = gain + self.tolerance
        return best, position

    @kernel
    def fill(self, histogram: Floats, offsets: Ints, words: Ints, members: Ints) -> None:
        """Add the members, whose slots are their positions, to the histograms of one group of columns.
        `offsets` has each column's first cell, and `words` each row's bins, a byte for each column."""
        for slot in range(len(members)):
            word = read_ahead(words, members, slot)
            for column in range(GROUP):
                self.add_row(histogram[(offsets[column] + bin_of(word, column)) * self.width :], slot)

    @inline
    def bound(self, left: Floats, cell: Floats, need: float) -> float:
        """At least the gain of `left` together with any part of `cell`. The tighter, the fewer rows are sorted."""
        return math.inf

    # Optional: lets a forest score cuts in vector lanes.

    @inline
    def count_residuals(self) -> int:
        """A row has this many residuals, and one more that makes their sum 0. No gain exceeds the sum of their
        squared-error gains, each times its `residual_scale`."""
        return NO_RESIDUAL_BOUND

    @inline
    def residual_scale(self, which: int) -> float:
        return math.inf

    @inline
    def is_quadratic(self) -> bool:
        """Whether every gain equals the bound that the residuals give."""
        return False

    # Required on Dask only.

    def summarise(self, members: Ints, centre: float, summary: Floats) -> None:
        """Load the targets of some of a node's rows, less exactly `centre`, and write their summary."""
        raise NotImplementedError

    def restore(self, summary: Floats, centre: float) -> bool:
        """Describe a node from its summary. Returns False if `centre` was too far from its mean."""
        raise NotImplementedError

    def squared_residuals(self, cell: Floats) -> float:
        """The weighted sum of `squared_residual` over a cell's rows."""
        raise NotImplementedError


@inline
def is_cut_after(entries: Ints, position: int) -> bool:
    """Whether the next row of a sorted list has another value."""
    return payload_of(entries[position] ^ entries[position + 1]) != 0
