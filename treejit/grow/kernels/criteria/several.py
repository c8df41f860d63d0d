"""The mean of several targets' impurities: squared error or Poisson for numbers, Gini or entropy for labels.

A node's value has a *field* for each numeric target, or for each class of each target. A class's field is the mean of
a column of 0 and 1. On such columns Gini is the squared error, and entropy the Poisson divergence, so there are only
two gains. A cell holds the weight, the rows, and the weighted sum of each field.
"""

import math

from treejit.grow.kernels.criteria.base import SLIVER, TIE, balance
from treejit.grow.kernels.criteria.cells import CellCriterion, is_cut_after
from treejit.grow.kernels.criteria.classes import MOST_ORDERINGS
from treejit.grow.kernels.criteria.mean import BITS_PER_NAT, surprise
from treejit.primitives.cells import clear
from treejit.primitives.entries import payload_of, slot_of
from treejit.runtime import Buffer, Floats, Ints, Records, Struct, inline, kernel
from treejit.runtime.intrinsics import greater, lesser

WEIGHT, ROWS, SUMS = range(3)  # Where each part of a cell starts.


class Trend(Struct):
    """A field that varies in the node. Of a target's only two classes, one stands for both."""

    target: int
    field: int
    offset: float  # The mean of what the cells sum.
    extent: float  # The greatest value less the least.
    scale: float  # No gain exceeds the sum of the squared-error gains, each times its scale.


class SeveralCriterion(CellCriterion):
    target: Floats  # By row and target: a number, or a class's code.
    n_targets: int
    starts: Ints  # By target: its first field. Then the number of fields.
    has_labels: bool
    has_logs: bool  # Poisson or entropy.

    # The node in hand.
    responses: Buffer[Floats]  # By slot and target: the number less the node's mean, or the field of the class.
    means: Buffer[Floats]  # By field.
    trends: Buffer[Records[Trend]]

    @kernel
    def describe(self, members: Ints, n_slots: int, centre: float) -> None:
        n_targets = self.n_targets
        responses = self.responses.resize(n_slots * n_targets)
        weight = 0.0
        for i in range(len(members)):
            slot = slot_of(members[i])
            weight += self.weight_of(slot)
            for which in range(n_targets):
                responses[slot * n_targets + which] = self.target[payload_of(members[i]) * n_targets + which]
        self.n_rows = len(members)
        self.weight = weight
        self.impurity = 0.0
        self.scatter = 0.0
        self.trends.resize(0)
        clear(self.means.resize(self.n_values))
        for which in range(n_targets):
            if self.has_labels:
                self.describe_labels(which, members)
            else:
                self.describe_numbers(which, members)
        self.pure = len(self.trends) == 0
        self.tolerance = TIE * self.scatter
        self.noise = self.scatter / greater(self.n_observations() - 1, 1)
        if self.has_logs:  # A small divergence is half its chi-square.
            self.noise *= 0.5
        else:
            self.impurity = self.scatter

    @inline
    def describe_numbers(self, which: int, members: Ints) -> None:
        responses = self.responses.span()[which:]
        n_targets = self.n_targets
        total = 0.0
        low = math.inf
        high = -math.inf
        for i in range(len(members)):
            y = responses[slot_of(members[i]) * n_targets]
            total += self.weight_of(slot_of(members[i])) * y
            low = lesser(low, y)
            high = greater(high, y)
        mean = lesser(greater(total / self.weight, low), high)
        self.means.span()[which] = mean
        excess = 0.0  # What rounding has left of the mean.
        squares = 0.0
        for i in range(len(members)):
            slot = slot_of(members[i])
            y = responses[slot * n_targets]
            responses[slot * n_targets] = y - mean
            excess += self.weight_of(slot) * (y - mean)
            squares += self.weight_of(slot) * (y - mean) * (y - mean)
            if self.has_logs:
                self.impurity += self.weight_of(slot) * surprise(mean, y - mean) * self.log_unit()
        self.impurity = greater(self.impurity, 0.0)
        if low < high:
            self.scatter += squares * self.scale_of(mean)
            self.add_trend(which, which, excess / self.weight, high - low, self.scale_of(mean))

    @inline
    def describe_labels(self, which: int, members: Ints) -> None:
        responses = self.responses.span()[which:]
        means = self.means.span()
        first = self.starts[which]
        for i in range(len(members)):
            slot = slot_of(members[i])
            responses[slot * self.n_targets] += first
            means[int(responses[slot * self.n_targets])] += self.weight_of(slot)
        n_before = len(self.trends)
        for field in range(first, self.starts[which + 1]):
            if means[field] > 0:
                share = means[field] / self.weight
                means[field] = share
                self.scatter += self.weight * share * (1 - share) * self.scale_of(share)
                if self.has_logs:
                    self.impurity -= self.weight * share * math.log(share) * self.log_unit()
                self.add_trend(which, field, share, 1.0, self.scale_of(share))
        n_present = len(self.trends) - n_before
        if n_present == 2:  # Their deviations are equal and opposite.
            self.trends.span()[n_before].scale += self.trends.span()[n_before + 1].scale
        if n_present <= 2:
            self.trends.resize(len(self.trends) - 1)

    @inline
    def add_trend(self, which: int, field: int, offset: float, extent: float, scale: float) -> None:
        trend = self.trends.extend(1)[0]
        trend.target = which
        trend.field = field
        trend.offset = offset
        trend.extent = extent
        trend.scale = scale

    @inline
    def log_unit(self) -> float:
        """What one target's divergence in nats adds to the impurity."""
        return (BITS_PER_NAT if self.has_labels else 1.0) / self.n_targets

    @inline
    def scale_of(self, mean: float) -> float:
        return self.log_unit() / mean if self.has_logs else 1 / self.n_targets

    @inline
    def write_value(self, out: Floats) -> None:
        for field in range(self.n_values):
            out[field] = self.means.span()[field]

    @inline
    def add_row(self, cell: Floats, slot: int) -> None:
        weight = self.weight_of(slot)
        responses = self.responses.span()[slot * self.n_targets :]
        cell[WEIGHT] += weight
        cell[ROWS] += 1.0
        for which in range(self.n_targets):
            if self.has_labels:
                cell[SUMS + int(responses[which])] += weight
            else:
                cell[SUMS + which] += weight * responses[which]

    @inline
    def rows_in(self, cell: Floats) -> float:
        return cell[ROWS]

    @inline
    def squares_of(self, left: Floats) -> float:
        trends = self.trends.span()
        squares = 0.0
        for i in range(len(trends)):
            deviation = deviation_of(trends[i], left)
            squares += trends[i].scale * deviation * deviation
        return squares

    @inline
    def gain(self, left: Floats, need: float) -> float:
        gain = self.squares_of(left) / balance(left[WEIGHT], self.weight)
        if gain < need or not self.has_logs:
            return gain
        return self.divergence(left)

    @kernel
    def divergence(self, left: Floats) -> float:
        means = self.means.span()
        weight = left[WEIGHT]
        total = 0.0
        for field in range(self.n_values):
            deviation = left[SUMS + field]
            if self.has_labels:  # Numbers are centred already.
                deviation -= weight * means[field]
            total += surprise(weight * means[field], deviation)
            total += surprise((self.weight - weight) * means[field], -deviation)
        return total * self.log_unit()

    @kernel
    def allows(self, left: Floats) -> bool:
        """A Poisson split must leave both sides some events of every target, so that no rate is 0."""
        if not (self.min_leaf <= left[ROWS] <= self.n_rows - self.min_leaf and self.is_heavy_enough(left[WEIGHT])):
            return False
        if self.has_labels or not self.has_logs:
            return True
        trends = self.trends.span()
        for i in range(len(trends)):
            mean = self.means.span()[trends[i].field]
            events = left[WEIGHT] * mean + deviation_of(trends[i], left)
            if lesser(events, self.weight * mean - events) <= TIE * self.weight * mean:
                return False
        return True

    @kernel
    def scan_rows(self, entries: Ints, start: int, stop: int, left: Floats, need: float) -> tuple[float, int]:
        node_weight = self.weight
        bar = need / node_weight  # So that the test of each row takes no division.
        best = need
        position = -1
        for i in range(stop):
            self.add_row(left, slot_of(entries[i]))
            if i < start or not is_cut_after(entries, i):
                continue
            if self.squares_of(left) >= bar * left[WEIGHT] * (node_weight - left[WEIGHT]):
                gain = self.gain(left, need)
                if gain > need and self.allows(left):
                    best = gain
                    position = i
                    need = gain + self.tolerance
                    bar = need / node_weight
        return best, position

    @inline
    def count_residuals(self) -> int:
        return len(self.trends)

    @inline
    def residual(self, which: int, slot: int) -> float:
        trend = self.trends.span()[which]
        response = self.responses.span()[slot * self.n_targets + trend.target]
        if self.has_labels:
            return (response == trend.field) - trend.offset
        return response - trend.offset

    @inline
    def residual_scale(self, which: int) -> float:
        if which == len(self.trends):  # The residual that makes their sum 0 belongs to no target.
            return 0.0
        return self.trends.span()[which].scale

    @inline
    def squared_residual(self, slot: int) -> float:
        squares = 0.0
        for which in range(len(self.trends)):
            residual = self.residual(which, slot)
            squares += self.residual_scale(which) * residual * residual
        return squares

    @inline
    def is_quadratic(self) -> bool:
        return not self.has_logs

    @inline
    def count_orderings(self) -> int:
        return lesser(len(self.trends), MOST_ORDERINGS)

    @inline
    def level_position(self, cell: Floats, ordering: int) -> float:
        trend = self.trends.span()[ordering]
        position = deviation_of(trend, cell) / greater(cell[WEIGHT], SLIVER * self.weight) / trend.extent
        return lesser(greater(position, -1.0), 1.0)


@inline
def deviation_of(trend: Trend, cell: Floats) -> float:
    """How far the cell's sum is above what the node's mean would give it."""
    return cell[SUMS + trend.field] - cell[WEIGHT] * trend.offset
