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
BOTH = LEFT | RIGHT  # The side of a row that is shared out.
LEAST_FRACTION = 1e-200  # So that a row's weight never underflows to 0.
EVERY_BRANCH = 2**32 - 1  # In the list of branches, for a row that is shared out.


class MultiwayGrower(CartGrower):
    criterion: Entropy
    level_branches: Buffer[Ints]  # By bin: the missing rows' branch, and then each level's.
    left_share: float  # Of a row that goes both ways.

    @inline
    def weigh(self, frame: Frame) -> None:
        """Load the rows' weights, times their fractions if a list of those comes before the members."""
        members = self.row_list(frame, self.member_list)
        self.criterion.load_weights(members, frame.n_slots)
        if self.member_list:
            weights = self.criterion.weights.span()
            fractions = as_floats(self.row_list(frame, 0))
            for i in range(len(members)):
                weights[slot_of(members[i])] *= fractions[i]

    @kernel
    def branch_by_level(self, frame: Frame, node: Node, share_missing: bool) -> None:
        """Give each level that is present a branch, in order, and the missing rows one after them or all."""
        self.read_levels(frame, node.column)
        present = self.levels.present.span()
        branch_of = self.level_branches.resize(self.job.n_levels[node.column] + 1)
        node.n_levels = 0
        node.missing = NONE
        for i in range(len(present)):
            if present[i]:
                branch_of[present[i]] = node.n_levels
                self.routes.extend(1)[0] = pack(present[i] - 1, node.n_levels)
                node.n_levels += 1
        node.n_children = node.n_levels
        branch_of[0] = EVERY_BRANCH
        if present[0] == 0 and not share_missing:
            node.missing = node.n_levels
            branch_of[0] = node.n_levels
            node.n_children += 1
        members = self.row_list(frame, self.member_list)
        branches = self.row_list(frame, self.member_list + 1)
        self.job.columns.gather(node.column, members, branches)
        for i in range(len(members)):
            row_bin = greater(branches[i], -1) + 1  # A missing key is negative, and lands in bin 0.
            branches[i] = pack(slot_of(members[i]), branch_of[row_bin])

    @inline
    def branch_by_side(self, frame: Frame) -> None:
        """Turn `sides` into the branches of a two-way split."""
        members = self.row_list(frame, self.member_list)
        branches = self.row_list(frame, self.member_list + 1)
        for i in range(len(members)):
            side = self.sides.span()[slot_of(members[i])]
            branch = EVERY_BRANCH if side == BOTH else side - LEFT
            branches[i] = pack(slot_of(members[i]), branch)

    @kernel
    def divide(self, frame: Frame) -> None:
        """Send the first half of the frame's branches left, and the others right."""
        branches = self.row_list(frame, self.member_list + 1)
        sides = self.sides.resize(frame.n_slots)
        left_branches = frame.n_branches // 2
        first_right = frame.branch + left_branches
        n_left = 0
        n_right = 0
        for i in range(len(branches)):
            branch = payload_of(branches[i])
            side = RIGHT if branch >= first_right else LEFT
            if branch == EVERY_BRANCH:
                side = BOTH
            sides[slot_of(branches[i])] = side
            n_left += side != RIGHT
            n_right += side != LEFT
        if n_left + n_right > frame.size:
            self.weigh(frame)
            self.left_share = self.known_left_share(branches)
        self.part(frame, n_left, n_right, left_branches)

    @inline
    def known_left_share(self, entries: Ints) -> float:
        """The share that goes left, of the weight of the rows that go one way only."""
        weights = self.criterion.weights.span()
        sides = self.sides.span()
        left = 0.0
        known = 0.0
        for i in range(len(entries)):
            slot = slot_of(entries[i])
            left += weights[slot] if sides[slot] == LEFT else 0.0
            known += weights[slot] if sides[slot] != BOTH else 0.0
        return left / known

    @inline
    def part_fractions(self, large: Ints, small: Ints, size: int, small_is_left: bool) -> None:
        """Divide the list of fractions. `large` starts with the parent's `size` fractions, and then its members."""
        if not self.member_list:
            return
        fractions = as_floats(large)
        left = as_floats(small if small_is_left else large)
        right = as_floats(large if small_is_left else small)
        sides = self.sides.span()
        share = self.left_share
        n_left = 0
        n_right = 0
        for i in range(size):
            fraction = fractions[i]
            side = sides[slot_of(large[size + i])]
            if side == BOTH:
                left[n_left] = greater(fraction * share, LEAST_FRACTION)
                right[n_right] = greater(fraction * (1 - share), LEAST_FRACTION)
                n_left += 1
                n_right += 1
            elif side == LEFT:
                left[n_left] = fraction
                n_left += 1
            else:
                right[n_right] = fraction
                n_right += 1


class Id3Grower(MultiwayGrower):
    """Ordered columns get CART's cut. Missing values are a level, or learn their side of a cut."""

    bits: float  # The best multiway gain, for each unit of weight.

    @inline
    def split(self, frame: Frame, node: Node) -> bool:
        self.start_search(frame)
        self.score = greater(self.score, SMALL * self.criterion.weight)
        self.bits = 0.0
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
        criterion = self.criterion
        levels = self.levels
        n_present = len(self.levels.present)
        bits = self.entropy(criterion.total.span())
        has_missing = int(levels.present.span()[0] == 0)
        for i in range(n_present):
            cell = levels.cell((i + has_missing) % n_present, criterion.width)  # The missing rows come last.
            if criterion.rows_in(cell) < criterion.min_leaf:
                return
            bits -= criterion.weight_in(cell) / criterion.weight * self.entropy(cell)
        gain = bits * criterion.weight
        beats_levels = self.bits > 0 and self.job.n_levels[self.column] > 0 and bits > self.bits
        if n_present > 1 and (gain > self.need(column) or (beats_levels and not criterion.weighted)):
            self.score = gain
            self.bits = bits
            self.column = column

    @inline
    def entropy(self, cell: Floats) -> float:
        entropy = 0.0
        weight = self.criterion.weight_in(cell)
        for label in range(self.criterion.n_values):
            if cell[label] > 0:
                entropy -= cell[label] * (math.log(cell[label]) / math.log(2.0))
        return entropy / weight + math.log(weight) / math.log(2.0)

    @inline
    def mark_subset(self, frame: Frame, node: Node) -> None:
        self.branch_by_level(frame, node, False)
