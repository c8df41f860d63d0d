"""What the searches ask of a criterion.

A *cell* is `width` floats that summarise some rows; cells add and subtract. A *gain* is the fall in
impurity times weight. Methods that take `need` may skip work and return anything below it once it is out of reach.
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
    sample_weight: Floats  # Empty when all rows weigh 1.
    weighted: bool
    counts_rows: bool  # A weight is a number of copies, so `noise` goes by weight.
    min_leaf: int
    width: int
    n_values: int

    # The node in hand, set by `describe`.
    weights: Buffer[Floats]  # By slot; unused unless `weighted`.
    total: Buffer[Floats]
    n_rows: int
    weight: float
    impurity: float  # Times the weight.
    pure: bool
    tolerance: float
    noise: float  # The gain expected of one split that has nothing to do with the target.
    centre: float  # Subtracted from numeric targets in cells.
    magnitude: float  # The size of the sums in cells, which sets their rounding error.
    scatter: float  # The part of `magnitude` that splits act on.

    # Monotonic constraints, on a mean or on the share of the second class.
    direction: int  # Of the column in hand: 1 if the right side may not be lower, -1 if not higher, or 0.
    lower: float  # What the node's value must lie between.
    upper: float

    def describe(self, members: Ints, n_slots: int, centre: float) -> None:
        """Load a node's targets and total them. `centre` is kept if it is near enough to their mean."""
        raise NotImplementedError

    def summarise(self, members: Ints, centre: float, summary: Floats) -> None:
        """Load the targets of some of a node's rows, less exactly `centre`, and write their summary."""
        raise NotImplementedError

    def restore(self, summary: Floats, centre: float) -> bool:
        """Describe a node from its summary. Returns False if `centre` was too far from its mean."""
        raise NotImplementedError

    def write_value(self, out: Floats) -> None:
        raise NotImplementedError

    def add_row(self, cell: Floats, slot: int) -> None:
        raise NotImplementedError

    def fill(self, histogram: Floats, offsets: Ints, words: Ints, members: Ints) -> None:
        """Add the members to the histograms of one group of columns."""
        raise NotImplementedError

    def rows_in(self, cell: Floats) -> float:
        raise NotImplementedError

    def gain(self, left: Floats, need: float) -> float:
        raise NotImplementedError

    def bound(self, left: Floats, cell: Floats, need: float) -> float:
        """At least the gain of `left` together with any part of `cell`."""
        raise NotImplementedError

    def scan_rows(self, entries: Ints, start: int, stop: int, left: Floats, need: float) -> tuple[float, int]:
        """Move a sorted list into `left`. Returns the best gain above `need` of a cut that follows one of the
        positions in range(start, stop), and the first position to reach it, or -1."""
        raise NotImplementedError

    def count_orderings(self) -> int:
        """How many orderings of a column's levels to scan. If there is one, it holds the best subset."""
        raise NotImplementedError

    def level_position(self, cell: Floats, ordering: int) -> float:
        """Between -1 and 1."""
        raise NotImplementedError

    def count_residuals(self) -> int:
        """A row has this many residuals, and one more that makes their sum 0. No gain exceeds the sum of their
        squared-error gains, each times its `residual_scale`."""
        raise NotImplementedError

    def residual(self, which: int, slot: int) -> float:
        raise NotImplementedError

    def residual_scale(self, which: int) -> float:
        raise NotImplementedError

    def is_quadratic(self) -> bool:
        """Whether every gain equals that bound."""
        raise NotImplementedError

    def squared_residual(self, slot: int) -> float:
        """A row's part in `noise`, for each unit of its weight, on any scale."""
        raise NotImplementedError

    def squared_residuals(self, cell: Floats) -> float:
        """The weighted sum of `squared_residual` over a cell's rows."""
        raise NotImplementedError

    @kernel
    def weigh_noise(self, members: Ints) -> None:
        """Unequal weights make chance gains larger: a row's part grows with the square of its weight.
        A few heavy rows also put the levels' means in two clumps, so that a two-way split takes all of their
        chance variance, and not the 2/π that it takes of a normal one."""
        if self.weighted and not self.counts_rows:
            weights, plain, squared = self.weights.span(), 0.0, 0.0
            for i in range(len(members)):
                share = weights[slot_of(members[i])] / self.weight
                part = share * self.squared_residual(slot_of(members[i]))
                plain, squared = plain + part, squared + share * part
            self.raise_noise(plain, squared)

    @inline
    def raise_noise(self, plain: float, squared: float) -> None:
        if plain > 0:
            excess = self.n_rows * squared / plain
            self.noise *= excess * lesser(greater(excess, 1.0), math.pi / 2)

    @inline
    def n_observations(self) -> float:
        return self.weight if self.counts_rows else 1.0 * self.n_rows

    @inline
    def allows(self, left: Floats) -> bool:
        return self.min_leaf <= self.rows_in(left) <= self.n_rows - self.min_leaf

    @inline
    def between_sides(self, members: Ints, sides: Bytes) -> float:
        """Halfway between the values of the two sides."""
        return 0.0

    @kernel
    def load_weights(self, members: Ints, n_slots: int) -> None:
        if self.weighted:
            weights, source = self.weights.resize(n_slots), self.sample_weight
            for i in range(len(members)):
                weights[slot_of(members[i])] = read_ahead(source, members, i) if len(source) else 1.0


@inline
def balance(left_weight: float, weight: float) -> float:
    """A split's squared-error gain is its left side's squared deviation over this."""
    sliver = SLIVER * weight
    return greater(left_weight, sliver) * greater(weight - left_weight, sliver) / weight
