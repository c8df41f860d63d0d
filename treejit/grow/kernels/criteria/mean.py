"""Criteria that depend on one mean: squared error, Poisson, and Gini and entropy for two classes (0 and 1).

All four gains are at most `scale` times the squared-error gain, because a divergence is at most its
chi-square. The hot loops test that cheap figure, and take logarithms only for the cuts that pass.
"""

import math

from treejit.grow.kernels.criteria.base import COUNT, HIGHEST, LOGS, LOWEST, SLIVER, TIE, TOTAL, balance
from treejit.grow.kernels.criteria.cells import CellCriterion, is_cut_after
from treejit.grow.kernels.grower import LEFT
from treejit.primitives.cells import add_to_bins, group_cells
from treejit.primitives.entries import payload_of, read_ahead, slot_of
from treejit.runtime import Buffer, Bytes, Floats, Ints, inline, kernel
from treejit.runtime.intrinsics import add_vector, greater, lesser

SQUARED_ERROR, POISSON, GINI, ENTROPY = range(4)

# The fields of a cell. Two classes without weights need only the first two.
WEIGHT, SUM, ROWS, SQUARES = range(4)
SHORT_WIDTH = 2
FULL_WIDTH = 4

BITS_PER_NAT = 1 / math.log(2)
LEAST_T_SQUARED = 9.0  # A side with no events must lie three standard errors below the other.
FEWEST_WITH_EVENTS = 3
OFF_CENTRE = 1e-4  # Centre anew once the variance is less than this share of the mean square.
MOST_CENTRINGS = 4


class MeanCriterion(CellCriterion):
    kind: int
    target: Floats
    labels: Bytes  # In its place for two classes, which saves most of the cache misses.
    target_logs: Floats  # y·log(y), for Poisson.

    responses: Buffer[Floats]  # By slot: the target less `centre`.
    offset: float  # The mean response.
    mean: float
    extent: float  # The largest target less the smallest.
    scale: float  # No gain exceeds this many times the squared-error gain.

    @kernel
    def describe(self, members: Ints, n_slots: int, centre: float) -> None:
        for _ in range(MOST_CENTRINGS):
            weight, total, squares, low, high = self.sum_rows(members, n_slots, centre)
            if self.settle(len(members), centre, weight, total, squares, low, high):
                break
            centre = self.mean
        if not self.pure:
            self.measure(self.sum_logs(members))

    @inline
    def summarise(self, members: Ints, centre: float, summary: Floats) -> None:
        weight, total, squares, low, high = self.sum_rows(members, len(members), centre)
        summary[LOWEST] = low
        summary[HIGHEST] = high
        summary[COUNT] = len(members)
        summary[LOGS] = self.sum_logs(members)
        summary[TOTAL + WEIGHT] = weight
        summary[TOTAL + SUM] = total
        summary[TOTAL + SQUARES] = squares

    @inline
    def restore(self, summary: Floats, centre: float) -> bool:
        cell = summary[TOTAL:]
        low = summary[LOWEST]
        high = summary[HIGHEST]
        is_centred = self.settle(int(summary[COUNT]), centre, cell[WEIGHT], cell[SUM], cell[SQUARES], low, high)
        if not self.pure:
            self.measure(summary[LOGS])
        return is_centred

    @inline
    def has_classes(self) -> bool:
        return (self.kind == GINI) | (self.kind == ENTROPY)

    @inline
    def sum_rows(self, members: Ints, n_slots: int, centre: float) -> tuple[float, float, float, float, float]:
        """Load `responses`. Returns their weight, sum and sum of squares, and the least and the greatest target."""
        target = self.target
        labels = self.labels
        weights = self.weights.span()
        weighted = self.weighted
        responses = self.responses.resize(n_slots)
        weight = 0.0
        total = 0.0
        squares = 0.0
        low = math.inf
        high = -math.inf
        for i in range(len(members)):
            y = 1.0 * read_ahead(labels, members, i) if len(labels) else read_ahead(target, members, i)
            slot = slot_of(members[i])
            row_weight = weights[slot] if weighted else 1.0
            response = y - centre
            responses[slot] = response
            weight += row_weight
            total += row_weight * response
            squares += row_weight * response * response
            low = lesser(low, y)
            high = greater(high, y)
        return weight, total, squares, low, high

    @inline
    def sum_logs(self, members: Ints) -> float:
        if self.kind != POISSON:
            return 0.0
        logs = 0.0
        for i in range(len(members)):
            logs += self.weight_of(slot_of(members[i])) * self.target_logs[payload_of(members[i])]
        return logs

    @inline
    def settle(
        self, n_rows: int, centre: float, weight: float, total: float, squares: float, low: float, high: float
    ) -> bool:
        """Take up what `sum_rows` found. Returns False if `centre` is too far from the mean for precise sums."""
        self.offset = total / weight
        self.mean = lesser(greater(centre + self.offset, low), high)
        cell = self.total.resize(FULL_WIDTH)
        cell[WEIGHT] = weight
        cell[SUM] = total
        cell[ROWS] = n_rows
        cell[SQUARES] = squares
        self.n_rows = n_rows
        self.weight = weight
        self.centre = centre
        self.extent = high - low
        self.magnitude = squares
        self.scatter = greater(squares - total * self.offset, 0.0)
        self.pure = low == high
        self.impurity = 0.0
        return self.has_classes() or self.pure or self.scatter >= OFF_CENTRE * squares

    @inline
    def measure(self, logs: float) -> None:
        """Set `scale`, `impurity`, `noise` and `tolerance` for a node that is not pure."""
        mean = self.mean
        weight = self.weight
        scatter = self.scatter
        if self.kind == ENTROPY:
            share = lesser(greater(mean, SLIVER), 1 - SLIVER)
            self.scale = BITS_PER_NAT / (share * (1 - share))
            self.impurity = -weight * BITS_PER_NAT * (share * math.log(share) + (1 - share) * math.log(1 - share))
        elif self.kind == POISSON:
            self.scale = 1 / mean
            self.impurity = greater(logs - weight * mean * math.log(mean), 0.0)
        else:
            self.scale = 2.0 if self.kind == GINI else 1.0
            self.impurity = self.scale * scatter
        self.noise = self.scale * scatter / (self.n_observations() - 1)
        if not self.is_quadratic():  # A small divergence is half its chi-square.
            self.noise *= 0.5
        # Targets far from zero were rounded before they came here, which must not decide a tie.
        rounding = lesser(1e-15 * abs(mean) * math.sqrt(scatter * weight / self.n_rows), 1e-6 * scatter)
        self.tolerance = self.scale * (TIE * scatter + rounding)

    @inline
    def squared_residuals(self, cell: Floats) -> float:
        return cell[SQUARES] - self.offset * (2 * cell[SUM] - self.offset * cell[WEIGHT])

    @inline
    def write_value(self, out: Floats) -> None:
        value = lesser(greater(self.mean, self.lower), self.upper)
        if not self.has_classes():
            out[0] = value
            return
        out[1] = value
        if value == self.mean:  # From its own sum, so that two equal classes tie exactly.
            out[0] = (self.weight - self.total.span()[SUM]) / self.weight
        else:
            out[0] = 1 - value

    @inline
    def add_row(self, cell: Floats, slot: int) -> None:
        weight = self.weight_of(slot)
        response = self.responses.span()[slot]
        add_vector(cell, WEIGHT, (weight, weight * response))
        if self.width == FULL_WIDTH:
            add_vector(cell, ROWS, (1.0, weight * response * response))

    @kernel
    def fill(self, histogram: Floats, offsets: Ints, words: Ints, members: Ints) -> None:
        responses = self.responses.span()
        weights = self.weights.span()
        weighted = self.weighted
        group = group_cells(histogram, offsets, self.width)
        if self.width == SHORT_WIDTH:
            for i in range(len(members)):
                add_to_bins(group, read_ahead(words, members, i), SHORT_WIDTH, 0, (1.0, responses[i]))
            return
        for i in range(len(members)):
            weight = weights[i] if weighted else 1.0
            response = responses[i]
            sums = (weight, weight * response, 1.0, weight * response * response)
            add_to_bins(group, read_ahead(words, members, i), FULL_WIDTH, 0, sums)

    @inline
    def rows_in(self, cell: Floats) -> float:
        return cell[self.width - 2]  # ROWS, or WEIGHT where the two are the same.

    @inline
    def deviation_of(self, cell: Floats) -> float:
        """How far the cell's sum is above what the node's mean would give it."""
        return cell[SUM] - cell[WEIGHT] * self.offset

    @inline
    def allows(self, left: Floats) -> bool:
        has_enough_rows = self.min_leaf <= self.rows_in(left) <= self.n_rows - self.min_leaf
        return has_enough_rows and self.admits(left[WEIGHT], self.deviation_of(left))

    @inline
    def admits(self, weight: float, deviation: float) -> bool:
        """Whether a left side of this weight and deviation may be split off, whatever its number of rows."""
        if not self.is_heavy_enough(weight):
            return False
        if self.kind == POISSON and self.is_fluke(weight, deviation):
            return False
        return self.direction == 0 or self.keeps_constraint(weight, deviation)

    @inline
    def is_fluke(self, weight: float, deviation: float) -> bool:
        """Whether one side has no events, and that may be chance."""
        events = weight * self.mean + deviation
        all_events = self.weight * self.mean
        if lesser(events, all_events - events) > TIE * all_events:
            return False
        with_events = weight
        if 2 * events < all_events:
            with_events = self.weight - weight
        between = deviation * deviation / balance(weight, self.weight)
        # Only the side with events has any scatter, and a few rows may agree by chance.
        degrees = self.n_rows * with_events / self.weight - FEWEST_WITH_EVENTS
        return between * degrees <= LEAST_T_SQUARED * (self.scatter - between) + 1e-7 * self.scatter

    @inline
    def keeps_constraint(self, weight: float, deviation: float) -> bool:
        """Whether the sides' means are in the right order, and within the node's bounds."""
        left = self.mean + deviation / weight
        right = self.mean - deviation / (self.weight - weight)
        slack = TIE * self.extent
        is_inside = self.lower - slack <= lesser(left, right) and greater(left, right) <= self.upper + slack
        return is_inside and (right - left) * self.direction >= -slack

    @kernel
    def side_values(self, members: Ints, sides: Bytes) -> tuple[float, float]:
        weight = 0.0
        total = 0.0
        for i in range(len(members)):
            slot = slot_of(members[i])
            on_left = self.weight_of(slot) * (sides[slot] & LEFT)
            weight += on_left
            total += on_left * self.responses.span()[slot]
        deviation = total - weight * self.offset
        right_weight = greater(self.weight - weight, SLIVER * self.weight)
        return self.mean + deviation / weight, self.mean - deviation / right_weight

    @inline
    def gain(self, left: Floats, need: float) -> float:
        return self.score(left[WEIGHT], self.deviation_of(left), need)

    @inline
    def score(self, weight: float, deviation: float, need: float) -> float:
        """The gain for a left side of this weight and deviation."""
        gain = self.scale * deviation * deviation / balance(weight, self.weight)
        if gain < need or self.is_quadratic():
            return gain
        return self.divergence(weight, deviation)

    @kernel
    def divergence(self, weight: float, deviation: float) -> float:
        """The exact gain for Poisson and entropy."""
        rest = self.weight - weight
        gain = surprise(weight * self.mean, deviation) + surprise(rest * self.mean, -deviation)
        if self.kind == POISSON:
            return gain
        zeros = 1 - self.mean
        return BITS_PER_NAT * (gain + surprise(weight * zeros, -deviation) + surprise(rest * zeros, deviation))

    @inline
    def bound(self, left: Floats, cell: Floats, need: float) -> float:
        """The gain is convex in (weight, deviation), so the corners of a parallelogram round the cell bound it."""
        if self.has_classes():
            return self.bound_classes(left, cell, need)
        return self.bound_numbers(left, cell, need)

    @inline
    def rough_bound(self, start: float, end: float, reach: float) -> float:
        """For a left side that weighs from `start` to `end`, and whose deviation is at most `reach` in size."""
        return self.scale * reach * reach / lesser(balance(start, self.weight), balance(end, self.weight))

    @inline
    def bound_classes(self, left: Floats, cell: Floats, need: float) -> float:
        """The corners are none of the cell, all its zeros, all its ones, and the whole."""
        start = left[WEIGHT]
        end = start + cell[WEIGHT]
        before = self.deviation_of(left)
        ones = cell[SUM]
        zeros = cell[WEIGHT] - ones
        lowest = before - zeros * self.mean
        highest = before + ones * (1 - self.mean)
        rough = self.rough_bound(start, end, greater(-lowest, highest))
        if rough < need:
            return rough
        after = before + self.deviation_of(cell)
        return self.best_corner(((start + zeros, lowest), (start + ones, highest), (start, before), (end, after)), need)

    @inline
    def bound_numbers(self, left: Floats, cell: Floats, need: float) -> float:
        """A partial sum strays from the straight line by at most half the root of the cell's weight times scatter."""
        start = left[WEIGHT]
        size = cell[WEIGHT]
        end = start + size
        before = self.deviation_of(left)
        inside = self.deviation_of(cell)
        after = before + inside
        sized_scatter = greater(size * cell[SQUARES] - cell[SUM] * cell[SUM], 0.0) + 1e-14 * size * self.magnitude
        stray = 0.5 * math.sqrt(sized_scatter)
        rough = self.rough_bound(start, end, greater(abs(before), abs(after)) + stray)
        if rough < need:
            return rough
        # Nor can a cut gain more than setting the cell apart and then removing all of its scatter.
        sliver = SLIVER * self.weight
        rest = self.weight - start - size
        apart = before * before / greater(start, sliver) + after * after / greater(rest, sliver)
        bound = self.scale * (apart + (inside * inside + sized_scatter) / greater(size, sliver))
        fewest_events = lesser(start * self.mean + before, rest * self.mean - after)
        if self.kind == POISSON and fewest_events <= stray:  # A corner would have a negative count.
            return lesser(bound, rough)
        corners = ((start, before - stray), (start, before + stray), (end, after - stray), (end, after + stray))
        return lesser(bound, self.best_corner(corners, need))

    @kernel
    def best_corner(self, corners: tuple[tuple[float, float], ...], need: float) -> float:
        """The highest gain of some left sides, each given as its weight and deviation."""
        best = -math.inf
        for weight, deviation in corners:
            best = greater(best, self.score(weight, deviation, need))
        return best

    @inline
    def scan_rows(self, entries: Ints, start: int, stop: int, left: Floats, need: float) -> tuple[float, int]:
        responses = self.responses.span()
        weights = self.weights.span()
        weighted = self.weighted
        offset = self.offset
        node_weight = self.weight
        per_gain = 1 / (self.scale * node_weight)
        bar = need * per_gain  # So that the test of each row takes no division.
        weight = left[WEIGHT]
        total = left[SUM]
        best = need
        position = -1
        for i in range(stop):
            slot = slot_of(entries[i])
            row_weight = weights[slot] if weighted else 1.0
            weight += row_weight
            total += row_weight * responses[slot]
            deviation = total - weight * offset
            passes = deviation * deviation >= bar * weight * (node_weight - weight)
            if passes & is_cut_after(entries, i) and i >= start:  # One rare branch, not two that are hard to predict.
                gain = self.score(weight, deviation, need)
                if gain > need and self.admits(weight, deviation):
                    best = gain
                    position = i
                    need = gain + self.tolerance
                    bar = need * per_gain
        return best, position

    @inline
    def count_residuals(self) -> int:
        return 1

    @inline
    def residual(self, which: int, slot: int) -> float:
        return self.responses.span()[slot] - self.offset

    @inline
    def residual_scale(self, which: int) -> float:
        return self.scale / 2

    @inline
    def is_quadratic(self) -> bool:
        return (self.kind == SQUARED_ERROR) | (self.kind == GINI)

    @inline
    def level_position(self, cell: Floats, ordering: int) -> float:
        position = (cell[SUM] / greater(cell[WEIGHT], SLIVER * self.weight) - self.offset) / self.extent
        return lesser(greater(position, -1.0), 1.0)


@inline
def surprise(expected: float, excess: float) -> float:
    """observed · log(observed / expected), where observed is expected + excess."""
    if expected > 0 and excess > -expected:
        return (expected + excess) * math.log1p(excess / expected)
    return 0.0
