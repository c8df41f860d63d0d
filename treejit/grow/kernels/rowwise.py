"""CART's search for a criterion that has only the core: it puts rows in order, and asks for the gain of every cut.

Cuts of ordered columns are exact. A split on levels is the best cut along the levels' mean residuals.
"""

import math

from treejit.grow.kernels.cart import CartGrower, missing_branches
from treejit.grow.kernels.criteria.cells import is_cut_after
from treejit.grow.kernels.levels import index_of
from treejit.grow.kernels.records import LEFT_BRANCH, NONE, Frame
from treejit.primitives.entries import MISSING_RANK, pack, payload_of, slot_of
from treejit.primitives.keys import float_key
from treejit.runtime import Buffer, Floats, Ints, inline, kernel


class RowwiseGrower(CartGrower):
    arranged: Buffer[Ints]  # The node's rows, in the order to be scored.
    gains: Buffer[Floats]  # Of the cut after each of them.
    by_level: Buffer[Ints]  # The node's rows as pack(slot, level index), by ascending index.
    level_starts: Buffer[Ints]  # Where each level starts in `by_level`, and then its end.

    @kernel
    def best_cut(self, start: int, need: float) -> tuple[float, int]:
        """The best gain above `need` of a cut in `arranged` from `start` on, and its position or NONE.
        Rows with the same payload stay together."""
        criterion = self.criterion
        arranged = self.arranged.span()
        gains = self.gains.resize(len(arranged))
        criterion.score_cuts(arranged, gains)
        if criterion.min_weight:
            left_weight = 0.0
            for i in range(len(arranged)):
                left_weight += criterion.weight_of(slot_of(arranged[i]))
                if not criterion.is_heavy_enough(left_weight):
                    gains[i] = -math.inf
        best = need
        position = NONE
        for i in range(criterion.min_leaf - 1, len(arranged) - criterion.min_leaf):
            if i >= start and gains[i] > need and is_cut_after(arranged, i):
                best = gains[i]
                position = i
                need = best + criterion.tolerance
        return best, position

    @inline
    def offer_list(self, column: int, entries: Ints) -> bool:
        size = len(entries)
        n_missing = 0
        for i in range(size):
            n_missing += payload_of(entries[i]) == MISSING_RANK
        self.criterion.direction = self.job.directions[column]
        arranged = self.arranged.resize(size)
        is_best = False
        for missing in missing_branches(n_missing > 0):
            n_moved = 0  # From the end of the list to its front.
            if missing == LEFT_BRANCH:
                n_moved = n_missing
            for i in range(n_moved):
                arranged[i] = entries[size - n_moved + i]
            for i in range(n_moved, size):
                arranged[i] = entries[i - n_moved]
            gain, position = self.best_cut(n_moved, self.need(column))
            if position != NONE:
                is_best |= self.offer(gain, column, missing if n_missing else NONE, position - n_moved)
        return is_best

    @kernel
    def read_levels(self, frame: Frame, column: int) -> None:
        members = self.row_list(frame, self.member_list)
        indexes = self.sorter.keys.resize(frame.size)
        slots = self.sorter.items.resize(frame.size)
        self.job.columns.gather(column, members, indexes)
        for i in range(frame.size):
            indexes[i] = index_of(indexes[i])
            slots[i] = slot_of(members[i])
        self.sorter.sort(frame.size)
        by_level = self.by_level.resize(frame.size)
        self.level_starts.resize(0)
        for i in range(frame.size):
            by_level[i] = pack(slots[i], indexes[i])
            if i == 0 or indexes[i] != indexes[i - 1]:
                self.level_starts.extend(1)[0] = i
        self.level_starts.extend(1)[0] = frame.size

    @kernel
    def offer_subset(self, column: int) -> None:
        n_present = len(self.level_starts) - 1
        if n_present < 2:
            return
        self.criterion.direction = 0
        penalty = self.price_of(n_present)
        for ordering in range(self.criterion.count_orderings()):
            self.arrange_levels(ordering)
            gain, position = self.best_cut(0, self.need(column) + penalty)
            if position != NONE and self.offer(gain - penalty, column, NONE, 0):
                self.penalty = penalty
                self.keep_subset(position, n_present)

    @inline
    def arrange_levels(self, ordering: int) -> None:
        """List the rows in `arranged` level by level, by rising mean residual."""
        by_level = self.by_level.span()
        starts = self.level_starts.span()
        n_present = len(starts) - 1
        means = self.sorter.keys.resize(n_present)
        order = self.sorter.items.resize(n_present)
        for level in range(n_present):
            weight = 0.0
            total = 0.0
            for i in range(starts[level], starts[level + 1]):
                slot = slot_of(by_level[i])
                weight += self.criterion.weight_of(slot)
                total += self.criterion.weight_of(slot) * self.criterion.residual(ordering, slot)
            means[level] = float_key(total / weight)
            order[level] = level
        self.sorter.sort(n_present)
        self.arranged.resize(0)
        for place in range(n_present):
            for i in range(starts[order[place]], starts[order[place] + 1]):
                self.arranged.extend(1)[0] = by_level[i]

    @inline
    def keep_subset(self, position: int, n_present: int) -> None:
        """Set `subset`, by ascending index, to the cut after this position of `arranged`."""
        by_level = self.by_level.span()
        arranged = self.arranged.span()
        branches = self.level_sides.resize(payload_of(by_level[len(by_level) - 1]) + 1)
        for i in range(len(arranged)):
            branches[payload_of(arranged[i])] = i > position
        subset = self.subset.resize(n_present)
        for level in range(n_present):
            index = payload_of(by_level[self.level_starts.span()[level]])
            subset[level] = pack(index, branches[index])
