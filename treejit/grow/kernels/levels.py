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
from treejit.runtime.intrinsics import greater, trailing_zeros

EXHAUSTIVE = 12  # Up to this many levels, every subset can be tried.
CLIMBS = 4  # Of more levels, each is tried on the other side up to this many times.
MISSING_INDEX = 0
RESOLUTION = 2.0**40  # Of an ordering. Coarser than rounding, so that equal means stay in the order of their codes.


@inline
def index_of(code: int) -> int:
    """A level's index, from its code or the key of a missing value."""
    return greater(code, -1) + 1


class NodeLevels(Struct):
    present: Buffer[Ints]  # Indexes, ascending.
    cells: Floats  # By index: `table`, or part of a histogram.
    goes_right: Buffer[Bytes]  # The best division, in the order of `present`.

    table: Buffer[Floats]  # A cell for each index; only those present are valid.
    seen: Buffer[Bytes]  # All zero between calls, so that a node pays for its own levels only.
    left: Buffer[Floats]  # The cell of a left side.

    @inline
    def cell(self, position: int, width: int) -> Floats:
        start = self.present.span()[position] * width
        return self.cells[start : start + width]

    @kernel
    def sum_rows(
        self, criterion: CellCriterion, sorter: Sorter, columns: Columns, column: int, n_levels: int, members: Ints
    ) -> None:
        """Sum the members by level, and list the levels that they have, in any order."""
        width = criterion.width
        while len(self.seen) <= n_levels:
            self.seen.extend(1)[0] = 0
        seen = self.seen.span()
        table = self.table.resize((n_levels + 1) * width)
        indexes = sorter.keys.resize(len(members))
        columns.gather(column, members, indexes)
        present = self.present.resize(len(members))
        n_present = 0
        for i in range(len(members)):  # No branch: each level is written, and the next overwrites it unless it is new.
            index = index_of(indexes[i])
            present[n_present] = index
            n_present += 1 - seen[index]
            seen[index] = 1
        self.present.resize(n_present)
        self.cells = table
        for i in range(n_present):
            seen[present[i]] = 0
            clear(self.cell(i, width))
        for i in range(len(members)):
            criterion.add_row(table[index_of(indexes[i]) * width :], slot_of(members[i]))

    @inline
    def sort_present(self, sorter: Sorter) -> None:
        present = self.present.span()
        indexes = sorter.keys.resize(len(present))
        sorter.items.resize(len(present))
        for i in range(len(present)):
            indexes[i] = present[i]
        sorter.sort(len(present))
        for i in range(len(present)):
            present[i] = indexes[i]

    @inline
    def read_histogram(self, criterion: CellCriterion, cells: Floats, n_bins: int) -> None:
        """Take the sums from a histogram with a bin for each index."""
        self.cells = cells
        present = self.present.resize(n_bins)
        n_present = 0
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
        n_present = len(self.present)
        n_orderings = criterion.count_orderings()
        self.goes_right.resize(n_present)
        self.left.resize(criterion.width)
        is_few = n_present <= EXHAUSTIVE
        best = -math.inf
        if n_orderings == 1 or not is_few:
            best, blocked = self.scan_orderings(criterion, sorter, n_orderings)
            if n_orderings == 1 and blocked <= greater(best + criterion.tolerance, need):
                return best
        if is_few:
            return self.try_all(criterion, best)
        if best == -math.inf:
            return best
        return self.climb(criterion, best)

    @inline
    def scan_orderings(self, criterion: CellCriterion, sorter: Sorter, n_orderings: int) -> tuple[float, float]:
        """The best gain of a cut in any ordering, and the best of one that the limits forbid."""
        n_present = len(self.present)
        width = criterion.width
        goes_right = self.goes_right.span()
        keys = sorter.keys.resize(n_present)
        order = sorter.items.resize(n_present)
        best = -math.inf
        blocked = -math.inf
        for ordering in range(n_orderings):
            for i in range(n_present):
                position = criterion.level_position(self.cell(i, width), ordering)
                keys[i] = int((position + 1) * RESOLUTION + 0.5)
                order[i] = i
            sorter.sort(n_present)
            left = clear(self.left.span())
            n_left = 0
            for i in range(n_present - 1):
                accumulate(left, self.cell(order[i], width), 1.0)
                gain = criterion.gain(left, best)
                if gain > best + criterion.tolerance:
                    if criterion.allows(left):
                        best = gain
                        n_left = i + 1
                    else:
                        blocked = greater(blocked, gain)
            if n_left:
                for i in range(n_present):
                    goes_right[order[i]] = i >= n_left
        return best, blocked

    @inline
    def try_all(self, criterion: CellCriterion, best: float) -> float:
        """Go through every subset in the order of a Gray code, so that each step moves one level across."""
        n_present = len(self.present)
        left = clear(self.left.span())
        on_left = 0  # A bit for each level. The last level stays right.
        best_left = 0
        for step in range(1, 1 << (n_present - 1)):
            level = trailing_zeros(step)
            on_left ^= 1 << level
            sign = 1.0 if has_bit(on_left, level) else -1.0
            accumulate(left, self.cell(level, criterion.width), sign)
            gain = criterion.gain(left, best)
            if gain > best + criterion.tolerance and criterion.allows(left):
                best = gain
                best_left = on_left
        if best_left:
            for level in range(n_present):
                self.goes_right.span()[level] = not has_bit(best_left, level)
        return best

    @inline
    def climb(self, criterion: CellCriterion, best: float) -> float:
        """From the best division so far, move each level across in turn, and keep the moves that gain."""
        n_present = len(self.present)
        width = criterion.width
        goes_right = self.goes_right.span()
        left = clear(self.left.span())
        for level in range(n_present):
            if not goes_right[level]:
                accumulate(left, self.cell(level, width), 1.0)
        best_step = 0
        for step in range(1, CLIMBS * n_present):
            if step - best_step > n_present:  # A whole round has gained nothing.
                break
            level = (step - 1) % n_present
            sign = 1.0 if goes_right[level] else -1.0
            accumulate(left, self.cell(level, width), sign)
            gain = criterion.gain(left, best)
            if gain > best + criterion.tolerance and criterion.allows(left):
                best = gain
                best_step = step
                goes_right[level] = not goes_right[level]
            else:
                accumulate(left, self.cell(level, width), -sign)
        return best


@inline
def has_bit(bits: int, position: int) -> bool:
    return (bits >> position) & 1 == 1
