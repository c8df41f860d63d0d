"""Finds the best split of one column's histogram: a serial prefix sum, then all gains in vector lanes."""

import math

from treejit.learners.boosting.kernels.records import UNLISTED, UNSEEN_BIN, Leaf, Problem
from treejit.primitives.sorting import Sorter
from treejit.runtime import Buffer, Bytes, Floats, Ints, Struct, inline, kernel
from treejit.runtime.intrinsics import bits_float, float_bits, greater, lesser

TIE_RATIO = 1 + 1e-9  # Figures within this ratio are equal, so that rounding decides nothing.
LEAST_HESSIAN = 1e-3  # Added to the L2 term, so that a step stays finite.
SMOOTHING = 10.0  # Rows' worth of hessian that pull a level's mean toward the node's when levels are ordered.


class Scanner(Struct):
    problem: Problem
    sorter: Sorter
    gradient_unit: float
    hessian_unit: float
    noise: float  # The gain expected of one split that has nothing to do with the target.

    order: Buffer[Ints]  # The bins, in the order of the scan.
    gradients: Buffer[Ints]  # Their running sums.
    hessians: Buffer[Ints]
    gains: Buffer[Floats]  # With the missing rows on the right, and then on the left.

    @inline
    def rows_in(self, hessian: int) -> int:
        return hessian & ((1 << self.problem.count_bits) - 1)

    @inline
    def curvature(self, hessian: int) -> float:
        return (hessian >> self.problem.count_bits) * self.hessian_unit + self.problem.l2 + LEAST_HESSIAN

    @inline
    def step(self, gradient: int, hessian: int, lower: float, upper: float) -> float:
        return lesser(greater(-gradient * self.gradient_unit / self.curvature(hessian), lower), upper)

    @inline
    def saving(self, leaf: Leaf) -> float:
        """Twice what the leaf's own step takes off the loss."""
        step = self.step(leaf.gradient, leaf.hessian, leaf.lower, leaf.upper)
        return -step * (2 * leaf.gradient * self.gradient_unit + self.curvature(leaf.hessian) * step)

    @kernel
    def sum_bins(self, cells: Ints, skip_empty: bool) -> None:
        """Sum an ordered column's known values."""
        n_bins = len(cells) >> 1
        order = self.order.resize(n_bins)
        gradients = self.gradients.resize(n_bins)
        hessians = self.hessians.resize(n_bins)
        gradient, hessian, n_listed = 0, 0, 0
        for b in range(1, n_bins):
            gradient, hessian = gradient + cells[2 * b], hessian + cells[2 * b + 1]
            order[n_listed], gradients[n_listed], hessians[n_listed] = b, gradient, hessian
            n_listed += (cells[2 * b + 1] != 0) | (not skip_empty)
        self.order.resize(n_listed)

    @kernel
    def list_levels(self, cells: Ints, leaf: Leaf) -> float:
        """List the levels that are present, missing among them. Returns the gain of giving each its own leaf."""
        order, n_listed = self.order.resize(len(cells) >> 1), 0
        for b in range(len(order)):
            order[n_listed] = b
            n_listed += cells[2 * b + 1] != 0
        order, gain, unit, bits = self.order.resize(n_listed), 0.0, self.hessian_unit, self.problem.count_bits
        for i in range(n_listed):
            gradient = 1.0 * cells[2 * order[i]]
            gain += gradient * gradient / ((cells[2 * order[i] + 1] >> bits) * unit + 1e-300)
        return gain * self.gradient_unit * self.gradient_unit - self.saving(leaf)

    @kernel
    def sort_levels(self, cells: Ints, leaf: Leaf) -> None:
        order, bits, total = self.order.span(), self.problem.count_bits, 1.0 + (leaf.hessian >> self.problem.count_bits)
        keys, items = self.sorter.keys.resize(len(order)), self.sorter.items.resize(len(order))
        mean, smoothing, peak = leaf.gradient / total, SMOOTHING * total / self.rows_in(leaf.hessian), 1e-300
        means = self.gains.resize(len(order))
        for i in range(len(order)):
            hessian = cells[2 * order[i] + 1] >> bits
            means[i] = (mean * hessian - cells[2 * order[i]]) / (hessian + smoothing)
            peak = greater(peak, abs(means[i]))
        for i in range(len(order)):  # Coarsely, so that equal means stay in the order of their codes.
            keys[i], items[i] = int((means[i] / peak + 1) * 1e7 + 0.5), order[i]
        self.sorter.sort(len(order))
        for i in range(len(order)):
            order[i] = items[i]

    @kernel
    def sum_levels(self, cells: Ints) -> None:
        order, gradient, hessian = self.order.span(), 0, 0
        gradients, hessians = self.gradients.resize(len(order)), self.hessians.resize(len(order))
        for i in range(len(order)):
            gradient, hessian = gradient + cells[2 * order[i]], hessian + cells[2 * order[i] + 1]
            gradients[i], hessians[i] = gradient, hessian

    @inline
    def clear_gains(self, both_ways: bool) -> None:
        gains = self.gains.resize(len(self.order) * (1 + both_ways))
        for i in range(len(gains)):
            gains[i] = 0.0

    @kernel
    def add_gains(self, leaf: Leaf, missing_gradient: int, missing_hessian: int, direction: int) -> None:
        """Add the gain of each cut to `gains`, where the cut is allowed."""
        problem, n_cuts = self.problem, len(self.order)
        gradients, hessians = self.gradients.span(), self.hessians.span()
        bits, gradient_unit, hessian_unit = problem.count_bits, self.gradient_unit, self.hessian_unit
        mask, l2, least = (1 << bits) - 1, problem.l2 + LEAST_HESSIAN, problem.min_leaf
        total_gradient, total_hessian, lower, upper = leaf.gradient, leaf.hessian, leaf.lower, leaf.upper
        base, bounded = self.saving(leaf) * TIE_RATIO, direction != 0 or lower > -math.inf or upper < math.inf
        for way in range(len(self.gains) // greater(n_cuts, 1)):
            gains = self.gains.span()[way * n_cuts :]
            more_gradient = way * missing_gradient
            more_hessian = way * missing_hessian
            for i in range(n_cuts):
                left, right = hessians[i] + more_hessian, total_hessian - hessians[i] - more_hessian
                g_left = (gradients[i] + more_gradient) * gradient_unit
                g_right = (total_gradient - gradients[i] - more_gradient) * gradient_unit
                h_left, h_right = (left >> bits) * hessian_unit + l2, (right >> bits) * hessian_unit + l2
                allowed = lesser(left & mask, right & mask) >= least
                if bounded:
                    v_left = lesser(greater(-g_left / h_left, lower), upper)
                    v_right = lesser(greater(-g_right / h_right, lower), upper)
                    gain = -v_left * (2 * g_left + h_left * v_left) - v_right * (2 * g_right + h_right * v_right)
                    allowed &= (v_right - v_left) * direction >= 0
                else:
                    gain = (g_left * g_left * h_right + g_right * g_right * h_left) / (h_left * h_right)
                gains[i] += greater(gain - base, 0.0) if allowed else 0.0

    @inline
    def best_gain(self) -> float:
        gains, top = self.gains.span(), 0
        for i in range(len(gains)):  # As integers, since a maximum of floats is not vectorised.
            top = greater(top, float_bits(gains[i]))
        return bits_float(top)

    @kernel
    def take(self, split: Leaf, gain: float, column: int, has_missing: bool, sides: Bytes) -> None:
        """Make the first cut that reaches `gain` the split, with its table of `sides` by bin."""
        order, place = self.order.span(), 0
        while self.gains.span()[place] * TIE_RATIO < gain:
            place += 1
        way, place = place // len(order), place % len(order)
        split.column, split.missing = column, 1 - way if has_missing else -1
        if self.problem.n_levels[column]:
            for b in range(len(sides)):
                sides[b] = UNLISTED
            for i in range(len(order)):
                sides[order[i]] = i > place
            split.missing = -1 if sides[0] == UNLISTED else sides[0]
            return
        # Of the edges that divide these rows alike, the middle one.
        split.cut = (order[place] + order[place + 1] - 1) >> 1 if place + 1 < len(order) else -1
        for b in range(len(sides)):
            sides[b] = 0 <= split.cut < b
        sides[0] = split.missing if has_missing else UNLISTED
        if self.problem.sizes[column] <= UNSEEN_BIN:
            sides[UNSEEN_BIN] = UNLISTED
