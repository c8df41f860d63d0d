"""Criteria that depend on one mean: squared error, Poisson, and Gini and entropy for two classes (0 and 1).

All four gains are at most `scale` times the squared-error gain, because a divergence is at most its
chi-square. The hot loops test that cheap figure, and take logarithms only for the cuts that pass.
"""

import math

from treejit.grow.kernels.criteria.base import COUNT, HIGHEST, LOGS, LOWEST, SLIVER, TIE, TOTAL, balance
from treejit.grow.kernels.criteria.cells import CellCriterion
from treejit.primitives.cells import add_to_bins, group_cells
from treejit.primitives.entries import payload_of, read_ahead, slot_of
from treejit.runtime import Buffer, Bytes, Floats, Ints, Ints32, inline, kernel
from treejit.runtime.intrinsics import add_vector, greater, lesser

SQUARED_ERROR, POISSON, GINI, ENTROPY = range(4)

# The fields of a cell. Two classes without weights need only the first two.
WEIGHT, SUM, ROWS, SQUARES = range(4)

BITS_PER_NAT = 1 / math.log(2)
LEAST_T_SQUARED = 9.0  # A side with no events must lie three standard errors below the other.
FEWEST_WITH_EVENTS = 3
OFF_CENTRE = 1e-4  # Centre anew once the variance is less than this share of the mean square.


class MeanCriterion(CellCriterion):
    kind: int
    target: Floats
    labels: Ints32  # In its place for two classes, which saves a copy and half the cache misses.
    target_logs: Floats  # y·log(y), for Poisson.

    responses: Buffer[Floats]  # By slot: the target less `centre`.
    offset: float  # The mean response.
    mean: float
    extent: float  # The largest target less the smallest.
    scale: float

    @kernel
    def describe(self, members: Ints, n_slots: int, centre: float) -> None:
        for _ in range(4):
            weight, total, squares, low, high = self.sum_rows(members, n_slots, centre)
            if self.settle(len(members), centre, weight, total, squares, low, high):
                break
            centre = self.mean
        if not self.pure:
            self.measure(self.sum_logs(members))

    @inline
    def summarise(self, members: Ints, centre: float, summary: Floats) -> None:
        weight, total, squares, low, high = self.sum_rows(members, len(members), centre)
        summary[LOWEST], summary[HIGHEST] = low, high
        summary[COUNT], summary[LOGS] = len(members), self.sum_logs(members)
        summary[TOTAL + WEIGHT], summary[TOTAL + SUM], summary[TOTAL + SQUARES] = weight, total, squares

    @inline
    def restore(self, summary: Floats, centre: float) -> bool:
        cell, low, high = summary[TOTAL:], summary[LOWEST], summary[HIGHEST]
        is_centred = self.settle(int(summary[COUNT]), centre, cell[WEIGHT], cell[SUM], cell[SQUARES], low, high)
        if not self.pure:
            self.measure(summary[LOGS])
        return is_centred

    @inline
    def sum_rows(self, members: Ints, n_slots: int, centre: float) -> tuple[float, float, float, float, float]:
        target, labels, weights, weighted = self.target, self.labels, self.weights.span(), self.weighted
        responses = self.responses.resize(n_slots)
        weight, total, squares, low, high = 0.0, 0.0, 0.0, math.inf, -math.inf
        for i in range(len(members)):
            y = 1.0 * read_ahead(labels, members, i) if len(labels) else read_ahead(target, members, i)
            slot = slot_of(members[i])
            w, response = weights[slot] if weighted else 1.0, y - centre
            responses[slot] = response
            weight, total, squares = weight + w, total + w * response, squares + w * response * response
            low, high = lesser(low, y), greater(high, y)
        return weight, total, squares, low, high

    @inline
    def sum_logs(self, members: Ints) -> float:
        logs, weights = 0.0, self.weights.span()
        for i in range(len(members) if self.kind == POISSON else 0):
            w = weights[slot_of(members[i])] if self.weighted else 1.0
            logs += w * self.target_logs[payload_of(members[i])]
        return logs

    @inline
    def settle(
        self, n_rows: int, centre: float, weight: float, total: float, squares: float, low: float, high: float
    ) -> bool:
        self.offset = total / weight
        self.mean = lesser(greater(centre + self.offset, low), high)
        cell, scatter = self.total.resize(4), greater(squares - total * self.offset, 0.0)
        cell[WEIGHT], cell[SUM], cell[ROWS], cell[SQUARES] = weight, total, n_rows, squares
        self.n_rows, self.weight, self.centre, self.extent = n_rows, weight, centre, high - low
        self.magnitude, self.scatter, self.pure, self.impurity = squares, scatter, low == high, 0.0
        return self.kind >= GINI or low == high or scatter >= OFF_CENTRE * squares

    @inline
    def measure(self, logs: float) -> None:
        mean, weight, scatter = self.mean, self.weight, self.scatter
        self.scale = 2.0 if self.kind == GINI else 1.0
        self.impurity = self.scale * scatter
        if self.kind == ENTROPY:
            p = lesser(greater(mean, SLIVER), 1 - SLIVER)
            self.scale = BITS_PER_NAT / (p * (1 - p))
            self.impurity = -weight * BITS_PER_NAT * (p * math.log(p) + (1 - p) * math.log(1 - p))
        elif self.kind == POISSON:
            self.scale = 1 / mean
            self.impurity = greater(logs - weight * mean * math.log(mean), 0.0)
        self.noise = self.scale * scatter / (self.n_observations() - 1) * (1.0 if self.is_quadratic() else 0.5)
        # Targets far from zero were rounded before they came here, which must not decide a tie.
        rounding = lesser(1e-15 * abs(mean) * math.sqrt(scatter * weight / self.n_rows), 1e-6 * scatter)
        self.tolerance = self.scale * (TIE * scatter + rounding)

    @inline
    def squared_residuals(self, cell: Floats) -> float:
        return cell[SQUARES] - self.offset * (2 * cell[SUM] - self.offset * cell[WEIGHT])

    @inline
    def write_value(self, out: Floats) -> None:
        out[0] = value = lesser(greater(self.mean, self.lower), self.upper)
        if self.kind >= GINI:
            zeros = (self.weight - self.total.span()[SUM]) / self.weight
            out[0], out[1] = zeros if value == self.mean else 1 - value, value

    @inline
    def add_row(self, cell: Floats, slot: int) -> None:
        w, response = self.weights.span()[slot] if self.weighted else 1.0, self.responses.span()[slot]
        add_vector(cell, WEIGHT, (w, w * response))
        if self.width == 4:
            add_vector(cell, ROWS, (1.0, w * response * response))

    @kernel
    def fill(self, histogram: Floats, offsets: Ints, words: Ints, members: Ints) -> None:
        responses, weights, weighted = self.responses.span(), self.weights.span(), self.weighted
        group = group_cells(histogram, offsets, self.width)
        if self.width == 2:
            for i in range(len(members)):
                add_to_bins(group, read_ahead(words, members, i), 2, 0, (1.0, responses[i]))
            return
        for i in range(len(members)):
            w, response = weights[i] if weighted else 1.0, responses[i]
            values = (w, w * response, 1.0, w * response * response)
            add_to_bins(group, read_ahead(words, members, i), 4, 0, values)

    @inline
    def rows_in(self, cell: Floats) -> float:
        return cell[self.width - 2]  # ROWS, or WEIGHT where the two are the same.

    @inline
    def allows(self, left: Floats) -> bool:
        enough = self.min_leaf <= self.rows_in(left) <= self.n_rows - self.min_leaf
        return enough and self.admits(left[WEIGHT], left[SUM] - left[WEIGHT] * self.offset)

    @inline
    def admits(self, weight: float, deviation: float) -> bool:
        """A Poisson side with no events must be no fluke, and a constrained split must keep its order and bounds."""
        events, all_events = weight * self.mean + deviation, self.weight * self.mean
        if self.kind == POISSON and lesser(events, all_events - events) <= TIE * all_events:
            with_events = self.weight - weight if 2 * events < all_events else weight
            between = deviation * deviation / balance(weight, self.weight)
            # Only the side with events has any scatter, and a few rows may agree by chance.
            degrees = self.n_rows * with_events / self.weight - FEWEST_WITH_EVENTS
            if between * degrees <= LEAST_T_SQUARED * (self.scatter - between) + 1e-7 * self.scatter:
                return False
        if self.direction == 0:
            return True
        left, right = self.mean + deviation / weight, self.mean - deviation / (self.weight - weight)
        slack = TIE * self.extent
        inside = self.lower - slack <= lesser(left, right) and greater(left, right) <= self.upper + slack
        return inside and (right - left) * self.direction >= -slack

    @kernel
    def side_values(self, members: Ints, sides: Bytes) -> tuple[float, float]:
        weight, total = 0.0, 0.0
        for i in range(len(members)):
            slot = slot_of(members[i])
            w = (self.weights.span()[slot] if self.weighted else 1.0) * (sides[slot] & 1)
            weight, total = weight + w, total + w * self.responses.span()[slot]
        deviation = total - weight * self.offset
        right_weight = greater(self.weight - weight, SLIVER * self.weight)
        return self.mean + deviation / weight, self.mean - deviation / right_weight

    @inline
    def gain(self, left: Floats, need: float) -> float:
        return self.score(left[WEIGHT], left[SUM] - left[WEIGHT] * self.offset, need)

    @inline
    def score(self, weight: float, deviation: float, need: float) -> float:
        """The gain for a left side whose sum is `deviation` above what the node's mean would give it."""
        gain = self.scale * deviation * deviation / balance(weight, self.weight)
        if gain < need or self.is_quadratic():
            return gain
        return self.divergence(weight, deviation)

    @kernel
    def divergence(self, weight: float, deviation: float) -> float:
        rest, p = self.weight - weight, self.mean
        gain = surprise(weight * p, deviation) + surprise(rest * p, -deviation)
        if self.kind == POISSON:
            return gain
        return BITS_PER_NAT * (gain + surprise(weight * (1 - p), -deviation) + surprise(rest * (1 - p), deviation))

    @inline
    def bound(self, left: Floats, cell: Floats, need: float) -> float:
        """The gain is convex in (weight, deviation), so the corners of a parallelogram round the cell bound it."""
        w, h = left[WEIGHT], cell[WEIGHT]
        before = left[SUM] - w * self.offset
        inside = cell[SUM] - h * self.offset
        after = before + inside
        if self.kind >= GINI:  # The corners are all of the cell's zeros, and all of its ones.
            ones, zeros = cell[SUM], h - cell[SUM]
            down, up = before - zeros * self.mean, before + ones * (1 - self.mean)
            reach = greater(-down, up)
            rough = self.scale * reach * reach / lesser(balance(w, self.weight), balance(w + h, self.weight))
            if rough < need:
                return rough
            return self.corners(w + zeros, down, w + ones, up, w, before, w + h, after, need)
        # A partial sum strays at most sqrt(h·SS)/2 from the straight line.
        scatter = greater(h * cell[SQUARES] - cell[SUM] * cell[SUM], 0.0) + 1e-14 * h * self.magnitude
        stray = 0.5 * math.sqrt(scatter)
        reach = greater(abs(before), abs(after)) + stray
        rough = self.scale * reach * reach / lesser(balance(w, self.weight), balance(w + h, self.weight))
        if rough < need:
            return rough
        sliver = SLIVER * self.weight
        # Nor can a cut gain more than setting the cell apart and then removing all of its scatter.
        apart = before * before / greater(w, sliver) + after * after / greater(self.weight - w - h, sliver)
        bound = self.scale * (apart + (inside * inside + scatter) / greater(h, sliver))
        events, rest = w * self.mean + before, (self.weight - w - h) * self.mean - after
        if self.kind == POISSON and lesser(events, rest) <= stray:  # A corner would have a negative count.
            return lesser(bound, rough)
        corners = self.corners(w, before - stray, w, before + stray, w + h, after - stray, w + h, after + stray, need)
        return lesser(bound, corners)

    @kernel
    def corners(
        self, w1: float, d1: float, w2: float, d2: float, w3: float, d3: float, w4: float, d4: float, need: float
    ) -> float:
        first = greater(self.score(w1, d1, need), self.score(w2, d2, need))
        return greater(first, greater(self.score(w3, d3, need), self.score(w4, d4, need)))

    @inline
    def scan_rows(self, entries: Ints, start: int, stop: int, left: Floats, need: float) -> tuple[float, int]:
        responses, weights, weighted = self.responses.span(), self.weights.span(), self.weighted
        offset, node_weight, per_gain = self.offset, self.weight, 1 / (self.scale * self.weight)
        weight, total, best, position, bar = left[WEIGHT], left[SUM], need, -1, need * per_gain
        for i in range(stop):
            slot = slot_of(entries[i])
            w = weights[slot] if weighted else 1.0
            weight, total = weight + w, total + w * responses[slot]
            deviation = total - weight * offset
            passes = deviation * deviation >= bar * weight * (node_weight - weight)
            if passes & (payload_of(entries[i] ^ entries[i + 1]) != 0) and i >= start:
                gain = self.score(weight, deviation, need)
                if gain > need and self.admits(weight, deviation):
                    best, position, need = gain, i, gain + self.tolerance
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
    """observed · log(observed / expected)"""
    return (expected + excess) * math.log1p(excess / expected) if expected > 0 and excess > -expected else 0.0
