"""Splits with a branch for each level, and ID3's policy: the split with the highest information gain.

A frame that holds several branches is halved until each has its own, which takes log(branches) passes.
"""

import math

from treejit.grow.kernels.cart import CartGrower
from treejit.grow.kernels.criteria.classes import Entropy
from treejit.grow.kernels.grower import LEFT, RIGHT
from treejit.grow.kernels.records import NONE, Frame, Node
from treejit.primitives.entries import pack, payload_of, slot_of
from treejit.runtime import Buffer, Floats, Ints, inline, kernel
from treejit.runtime.intrinsics import as_floats, greater

SMALL = 1e-6  # Weka's tolerance, in bits or rows.
EVERY_BRANCH = 2**32 - 1  # In the list of branches, for a row that is shared out.


class MultiwayGrower(CartGrower):
    criterion: Entropy
    level_branches: Buffer[Ints]
    left_share: float  # Of a row that goes both ways.

    @inline
    def weigh(self, frame: Frame) -> None:
        members = self.row_list(frame, self.member_list)
        self.criterion.load_weights(members, frame.n_slots)
        if self.member_list:
            weights, fractions = self.criterion.weights.span(), as_floats(self.row_list(frame, 0))
            for i in range(len(members)):
                weights[slot_of(members[i])] *= fractions[i]

    @kernel
    def branch_by_level(self, frame: Frame, node: Node, share_missing: bool) -> None:
        """Give each level that is present a branch, in order, and the missing rows one after them or all."""
        self.read_levels(frame, node.column)
        present, branch_of = self.levels.present.span(), self.level_branches.resize(self.job.n_levels[node.column] + 1)
        node.n_levels, node.missing = 0, NONE
        for i in range(len(present)):
            if present[i]:
                branch_of[present[i]] = node.n_levels
                self.routes.extend(1)[0] = pack(present[i] - 1, node.n_levels)
                node.n_levels += 1
        node.n_children, branch_of[0] = node.n_levels, EVERY_BRANCH
        if present[0] == 0 and not share_missing:
            node.missing = branch_of[0] = node.n_levels
            node.n_children += 1
        members, branches = self.row_list(frame, self.member_list), self.row_list(frame, self.member_list + 1)
        self.job.columns.gather(node.column, members, branches)
        for i in range(len(members)):
            branches[i] = pack(slot_of(members[i]), branch_of[greater(branches[i], -1) + 1])

    @inline
    def branch_by_side(self, frame: Frame) -> None:
        members, branches = self.row_list(frame, self.member_list), self.row_list(frame, self.member_list + 1)
        for i in range(len(members)):
            side = self.sides.span()[slot_of(members[i])]
            branches[i] = pack(slot_of(members[i]), EVERY_BRANCH if side == LEFT | RIGHT else side - LEFT)

    @kernel
    def divide(self, frame: Frame) -> None:
        branches, sides = self.row_list(frame, self.member_list + 1), self.sides.resize(frame.n_slots)
        left_branches, n_left, n_right = frame.n_branches >> 1, 0, 0
        for i in range(len(branches)):
            branch = payload_of(branches[i])
            side = LEFT | RIGHT if branch == EVERY_BRANCH else LEFT + (branch >= frame.branch + left_branches)
            sides[slot_of(branches[i])] = side
            n_left, n_right = n_left + (side & LEFT), n_right + (side >> 1)
        if n_left + n_right > frame.size:
            self.weigh(frame)
            weights, left, known = self.criterion.weights.span(), 0.0, 0.0
            for i in range(len(branches)):
                slot = slot_of(branches[i])
                left += weights[slot] if sides[slot] == LEFT else 0.0
                known += weights[slot] if sides[slot] != LEFT | RIGHT else 0.0
            self.left_share = left / known
        self.part(frame, n_left, n_right, left_branches)

    @inline
    def part_fractions(self, large: Ints, small: Ints, size: int, small_is_left: bool) -> None:
        fractions, sides = as_floats(large), self.sides.span()
        left, right = (as_floats(small), fractions) if small_is_left else (fractions, as_floats(small))
        n_left, n_right, share = 0, 0, self.left_share
        for i in range(size if self.member_list else 0):
            fraction, side = fractions[i], sides[slot_of(large[size + i])]
            if side & LEFT:
                left[n_left] = greater(fraction * share, 1e-200) if side & RIGHT else fraction
                n_left += 1
            if side & RIGHT:
                right[n_right] = greater(fraction * (1 - share), 1e-200) if side & LEFT else fraction
                n_right += 1


class Id3Grower(MultiwayGrower):
    """Ordered columns get CART's cut. Missing values are a level, or learn their side of a cut."""

    bits: float  # The best multiway gain, for each unit of weight.

    @inline
    def split(self, frame: Frame, node: Node) -> bool:
        self.start_search(frame)
        self.score, self.bits = greater(self.score, SMALL * self.criterion.weight), 0.0
        self.search_lists(frame, node)
        if not self.finish_search(frame, node):
            return False
        if not self.job.n_levels[node.column]:
            self.branch_by_side(frame)
        return True

    @inline
    def is_unbeatable(self) -> bool:
        return False  # A later column may win by rounding.

    @kernel
    def offer_subset(self, column: int) -> None:
        """Weka's Id3 leaves ties between levelled columns to rounding, so this rounds as it does."""
        criterion, levels, n_present = self.criterion, self.levels, len(self.levels.present)
        bits, has_missing = self.entropy(criterion.total.span()), int(levels.present.span()[0] == 0)
        for i in range(n_present):
            cell = levels.cell((i + has_missing) % n_present, criterion.width)
            if criterion.rows_in(cell) < criterion.min_leaf:
                return
            bits -= criterion.weight_in(cell) / criterion.weight * self.entropy(cell)
        gain = bits * criterion.weight
        beats_levels = self.bits > 0 and self.job.n_levels[self.column] > 0 and bits > self.bits
        if n_present > 1 and (gain > self.need(column) or (beats_levels and not criterion.weighted)):
            self.score, self.bits, self.column = gain, bits, column

    @inline
    def entropy(self, cell: Floats) -> float:
        entropy, weight = 0.0, self.criterion.weight_in(cell)
        for label in range(self.criterion.n_values):
            if cell[label] > 0:
                entropy -= cell[label] * (math.log(cell[label]) / math.log(2.0))
        return entropy / weight + math.log(weight) / math.log(2.0)

    @inline
    def mark_subset(self, frame: Frame, node: Node) -> None:
        self.branch_by_level(frame, node, False)
