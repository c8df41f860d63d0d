"""The levels of a nominal column at one node, and their best division in two.

A level's *index* is its code plus one. Missing rows count as a level, with index 0.
"""

import math

from treejit.grow.kernels.criteria.cells import CellCriterion
from treejit.primitives.cells import accumulate, clear
from treejit.primitives.entries import slot_of
from treejit.primitives.keys import Columns
from treejit.primitives.sorting import Sorter
from treejit.runtime import Buffer, Bytes, Floats, Ints, Struct, inline, kernel
from treejit.runtime.intrinsics import bit_length, greater

EXHAUSTIVE = 12  # Up to this many levels, every subset can be tried.
CLIMBS = 4
RESOLUTION = 2.0**40  # Of an ordering. Coarser than rounding, so that equal means stay in the order of their codes.


@inline
def index_of(code: int) -> int:
    """A level's index, from its code or the key of a missing value."""
    return greater(code, -1) + 1


class NodeLevels(Struct):
    present: Buffer[Ints]  # Indexes, ascending.
    cells: Floats  # By index: `table`, or part of a histogram.
    goes_right: Buffer[Bytes]  # The best division, in the order of `present`.

    table: Buffer[Floats]
    seen: Buffer[Bytes]  # All zero between calls, so that a node pays for its own levels only.
    left: Buffer[Floats]

    @inline
    def cell(self, position: int, width: int) -> Floats:
        start = self.present.span()[position] * width
        return self.cells[start : start + width]

    @kernel
    def read_rows(
        self, criterion: CellCriterion, sorter: Sorter, columns: Columns, column: int, n_levels: int, members: Ints
    ) -> None:
        width, n_present = criterion.width, 0
        while len(self.seen) <= n_levels:
            self.seen.extend(1)[0] = 0
        seen, table = self.seen.span(), self.table.resize((n_levels + 1) * width)
        indexes = sorter.keys.resize(len(members))
        columns.gather(column, members, indexes)
        for i in range(len(members)):
            index = greater(indexes[i], -1) + 1
            cell = table[index * width : (index + 1) * width]
            if not seen[index]:
                seen[index], indexes[n_present] = 1, index
                n_present += 1
                clear(cell)
            criterion.add_row(cell, slot_of(members[i]))
        sorter.items.resize(n_present)
        sorter.sort(n_present)
        present, self.cells = self.present.resize(n_present), table
        for i in range(n_present):
            present[i], seen[indexes[i]] = indexes[i], 0

    @inline
    def read_histogram(self, criterion: CellCriterion, cells: Floats, n_bins: int) -> None:
        present, n_present, self.cells = self.present.resize(n_bins), 0, cells
        for index in range(n_bins):
            present[n_present] = index
            n_present += criterion.rows_in(cells[index * criterion.width :]) > 0
        self.present.resize(n_present)

    @inline
    def most_gain(self, criterion: CellCriterion) -> float:
        """No division gains more than setting each level apart from the rest does, in sum. It takes no sort."""
        total = 0.0
        for i in range(len(self.present)):
            total += criterion.gain(self.cell(i, criterion.width), math.inf)
        return total

    @kernel
    def best_subset(self, criterion: CellCriterion, sorter: Sorter, need: float) -> float:
        """Returns the best gain and sets `goes_right`, or returns at most `need`."""
        n_present, width, n_orderings = len(self.present), criterion.width, criterion.count_orderings()
        goes_right, left = self.goes_right.resize(n_present), self.left.resize(width)
        keys, order = sorter.keys.resize(n_present), sorter.items.resize(n_present)
        best, blocked = -math.inf, -math.inf  # `blocked` is the best gain of a cut that the limits forbid.
        for ordering in range(n_orderings if n_orderings == 1 or n_present > EXHAUSTIVE else 0):
            for i in range(n_present):
                position = criterion.level_position(self.cell(i, width), ordering)
                keys[i], order[i] = int((position + 1) * RESOLUTION + 0.5), i
            sorter.sort(n_present)
            clear(left)
            cut = 0
            for i in range(n_present - 1):
                accumulate(left, self.cell(order[i], width), 1.0)
                gain = criterion.gain(left, best)
                if gain > best + criterion.tolerance:
                    if criterion.allows(left):
                        best, cut = gain, i + 1
                    else:
                        blocked = greater(blocked, gain)
            for i in range(n_present if cut else 0):
                goes_right[order[i]] = i >= cut
        if n_orderings == 1 and blocked <= greater(best + criterion.tolerance, need):
            return best
        return self.try_moves(criterion, best)

    @inline
    def try_moves(self, criterion: CellCriterion, best: float) -> float:
        """Move one level across at a time: through every subset if they are few, else uphill from the best."""
        n_present, width, goes_right = len(self.present), criterion.width, self.goes_right.span()
        exhaustive, left, best_step = n_present <= EXHAUSTIVE, clear(self.left.span()), 0
        if not exhaustive:
            if best == -math.inf:
                return best
            for i in range(n_present):
                accumulate(left, self.cell(i, width), 1.0 - goes_right[i])
        for step in range(1, 1 << (n_present - 1) if exhaustive else CLIMBS * n_present):
            if exhaustive:  # The Gray code of `step` lists the levels on the left.
                level = bit_length(step & -step) - 1
                enters = ((step ^ (step >> 1)) >> level) & 1
            elif step - best_step > n_present:
                break
            else:
                level = (step - 1) % n_present
                enters = goes_right[level]
            accumulate(left, self.cell(level, width), 2.0 * enters - 1)
            gain = criterion.gain(left, best)
            if gain > best + criterion.tolerance and criterion.allows(left):
                best, best_step, goes_right[level] = gain, step, 1 - enters
            elif not exhaustive:
                accumulate(left, self.cell(level, width), 1 - 2.0 * enters)
        for i in range(n_present if exhaustive and best_step else 0):
            goes_right[i] = 1 - (((best_step ^ (best_step >> 1)) >> i) & 1)
        return best
