"""The core of a criterion: four methods, which are enough to grow a tree from sorted rows.

For each node the grower calls `load_weights`, `describe` and `write_value`, and then searches for a split.
A *gain* is the fall in impurity times weight. If it follows from sums over rows, see `cells.py` for faster searches.
"""

import math

from treejit.primitives.entries import read_ahead, slot_of
from treejit.runtime import Buffer, Bytes, Floats, Ints, Struct, inline, kernel
from treejit.runtime.intrinsics import greater, lesser

TIE = 1e-11  # Gains closer than this share of the node's impurity are equal; rounding stays well below it.
SLIVER = 1e-14  # The least share of a node's weight that survives being found by subtraction.

# A *summary* is what `describe` needs of some rows, in a form that combines across partitions of a table:
# the least and the greatest target, and then fields that add up.
LOWEST, HIGHEST, COUNT, LOGS, TOTAL = range(5)


class Criterion(Struct):
    sample_weight: Floats  # By row. Empty when all rows weigh 1.
    weighted: bool
    counts_rows: bool  # A weight is a number of copies, so `noise` goes by weight.
    min_leaf: int
    min_weight: float  # Of a leaf.
    width: int  # The floats in a cell, or 0 if the criterion has no cells.
    n_values: int  # The floats in a node's prediction.

    # The node in hand.
    weights: Buffer[Floats]  # By slot; unused unless `weighted`.
    n_rows: int
    weight: float
    impurity: float  # Times the weight.
    pure: bool
    tolerance: float  # Gains closer than this are equal.
    noise: float  # The gain expected of one split that has nothing to do with the target.
    centre: float  # Subtracted from numeric targets, so that their sums keep their precision.

    # Monotonic constraints, on a mean or on the share of the second class.
    direction: int  # Of the column in hand: 1 if the right side may not be lower, -1 if not higher, or 0.
    lower: float  # What the node's value must lie between.
    upper: float

    # Required.

    def describe(self, members: Ints, n_slots: int, centre: float) -> None:
        """Load the targets of a node's members by slot, and set the fields of the node in hand, as `set_node` does.
        `centre` is the parent's, and may be kept if it is near enough to the targets."""
        raise NotImplementedError

    def write_value(self, out: Floats) -> None:
        """Write the node's prediction, which is `n_values` floats."""
        raise NotImplementedError

    def score_cuts(self, entries: Ints, gains: Floats) -> None:
        """`entries` has all the node's rows in some order; only their slots count. For each position but the last,
        write the gain of sending the rows up to and including it left, or -inf to forbid that."""
        raise NotImplementedError

    def residual(self, which: int, slot: int) -> float:
        """How far a row pulls away from the node's value, in the direction numbered `which`."""
        raise NotImplementedError

    # Optional.

    @inline
    def count_orderings(self) -> int:
        """How many orderings of a column's levels to scan. Without cells, each is by the mean of one residual."""
        return 1

    @inline
    def squared_residual(self, slot: int) -> float:
        """A row's part in `noise`, for each unit of its weight, on any scale."""
        residual = self.residual(0, slot)
        return residual * residual

    @inline
    def side_values(self, members: Ints, sides: Bytes) -> tuple[float, float]:
        """The left and the right side's values, for monotonic constraints. `sides` has LEFT or RIGHT by slot."""
        return 0.0, 0.0

    # Shared by all criteria.

    @inline
    def weight_of(self, slot: int) -> float:
        if self.weighted:
            return self.weights.span()[slot]
        return 1.0

    @inline
    def is_heavy_enough(self, left_weight: float) -> bool:
        """Whether both sides of a split reach `min_weight`."""
        return self.min_weight == 0 or self.min_weight <= left_weight <= self.weight - self.min_weight

    @inline
    def set_node(self, n_rows: int, weight: float, impurity: float) -> None:
        """A plain way to end `describe`. `impurity` is times the weight, and exactly 0 if the node is pure."""
        self.n_rows = n_rows
        self.weight = weight
        self.impurity = impurity
        self.pure = impurity <= 0
        self.tolerance = TIE * impurity
        self.noise = impurity / greater(self.n_observations() - 1, 1)

    @inline
    def n_observations(self) -> float:
        if self.counts_rows:
            return self.weight
        return 1.0 * self.n_rows

    @kernel
    def load_weights(self, members: Ints, n_slots: int) -> None:
        if not self.weighted:
            return
        weights = self.weights.resize(n_slots)
        by_row = self.sample_weight
        for i in range(len(members)):
            if len(by_row):
                weights[slot_of(members[i])] = read_ahead(by_row, members, i)
            else:
                weights[slot_of(members[i])] = 1.0

    @kernel
    def weigh_noise(self, members: Ints) -> None:
        """Unequal weights make chance gains larger: a row's part grows with the square of its weight.
        A few heavy rows also put the levels' means in two clumps, so that a two-way split takes all of their
        chance variance, and not the 2/π that it takes of a normal one."""
        if self.counts_rows or not self.weighted:
            return
        weights = self.weights.span()
        plain = 0.0
        squared = 0.0
        for i in range(len(members)):
            slot = slot_of(members[i])
            share = weights[slot] / self.weight
            part = share * self.squared_residual(slot)
            plain += part
            squared += share * part
        self.raise_noise(plain, squared)

    @inline
    def raise_noise(self, plain: float, squared: float) -> None:
        """Takes the squared residuals, summed by each row's share of the weight and by the square of that."""
        if plain > 0:
            excess = self.n_rows * squared / plain
            self.noise *= excess * lesser(greater(excess, 1.0), math.pi / 2)


@inline
def balance(left_weight: float, weight: float) -> float:
    """A split's squared-error gain is its left side's squared deviation over this."""
    sliver = SLIVER * weight
    return greater(left_weight, sliver) * greater(weight - left_weight, sliver) / weight
