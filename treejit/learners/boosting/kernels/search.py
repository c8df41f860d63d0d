"""Finds the best split of one column's histogram: a serial prefix sum, then all gains in vector lanes.

A histogram holds a pair for each bin: `cells[2 * b]` is the gradient of bin b, and `cells[2 * b + 1]` its mass.
"""

import math

from treejit.grow.kernels.records import NONE
from treejit.learners.boosting.kernels.records import ALL_KNOWN, UNLISTED, UNSEEN_BIN, Leaf, Problem
from treejit.primitives.sorting import Sorter
from treejit.runtime import Buffer, Bytes, Floats, Ints, Struct, inline, kernel
from treejit.runtime.intrinsics import bits_float, float_bits, greater, lesser

TIE_RATIO = 1 + 1e-9  # Figures within this ratio are equal, so that rounding decides nothing.
LEAST_HESSIAN = 1e-3  # Added to the L2 term, so that a step stays finite.
SMOOTHING = 10.0  # When levels are sorted, each is mixed with this many rows at the node's mean.


class Scanner(Struct):
    problem: Problem
    sorter: Sorter
    gradient_unit: float  # What 1 stands for in a pair of the tree in hand.
    hessian_unit: float
    noise: float  # The gain expected of one split that has nothing to do with the target.

    order: Buffer[Ints]  # The bins, in the order of the scan.
    gradients: Buffer[Ints]  # Their running sums.
    masses: Buffer[Ints]
    gains: Buffer[Floats]  # Of a cut after each: with the missing rows on the right, and then on the left.

    @inline
    def rows_in(self, mass: int) -> int:
        return mass & ((1 << self.problem.count_bits) - 1)

    @inline
    def curvature(self, mass: int) -> float:
        return (mass >> self.problem.count_bits) * self.hessian_unit + self.problem.l2 + LEAST_HESSIAN

    @inline
    def step(self, gradient: int, mass: int, lower: float, upper: float) -> float:
        return lesser(greater(-gradient * self.gradient_unit / self.curvature(mass), lower), upper)

    @inline
    def saving(self, leaf: Leaf) -> float:
        """Twice what the leaf's own step takes off the loss."""
        step = self.step(leaf.gradient, leaf.mass, leaf.lower, leaf.upper)
        return -step * (2 * leaf.gradient * self.gradient_unit + self.curvature(leaf.mass) * step)

    @kernel
    def sum_bins(self, cells: Ints, skip_empty: bool) -> None:
        """Sum an ordered column's known values."""
        n_bins = len(cells) // 2
        order = self.order.resize(n_bins)
        gradients = self.gradients.resize(n_bins)
        masses = self.masses.resize(n_bins)
        gradient = 0
        mass = 0
        n_listed = 0
        for b in range(1, n_bins):
            gradient += cells[2 * b]
            mass += cells[2 * b + 1]
            # Always written and sometimes kept, since a branch here could not be predicted.
            order[n_listed] = b
            gradients[n_listed] = gradient
            masses[n_listed] = mass
            n_listed += (cells[2 * b + 1] != 0) | (not skip_empty)
        self.order.resize(n_listed)

    @kernel
    def list_levels(self, cells: Ints, leaf: Leaf) -> float:
        """List the levels that are present, missing among them. Returns the gain of giving each its own leaf."""
        order = self.order.resize(len(cells) // 2)
        n_listed = 0
        for b in range(len(order)):
            order[n_listed] = b
            n_listed += cells[2 * b + 1] != 0
        self.order.resize(n_listed)
        unit = self.hessian_unit
        bits = self.problem.count_bits
        gain = 0.0
        for i in range(n_listed):
            gradient = 1.0 * cells[2 * order[i]]
            gain += gradient * gradient / ((cells[2 * order[i] + 1] >> bits) * unit + 1e-300)
        return gain * self.gradient_unit * self.gradient_unit - self.saving(leaf)

    @kernel
    def sort_levels(self, cells: Ints, leaf: Leaf) -> None:
        """Put the listed levels in the order of their smoothed steps."""
        order = self.order.span()
        bits = self.problem.count_bits
        total = 1.0 + (leaf.mass >> bits)
        mean = leaf.gradient / total
        smoothing = SMOOTHING * total / self.rows_in(leaf.mass)
        steps = self.gains.resize(len(order))
        peak = 1e-300
        for i in range(len(order)):
            hessian = cells[2 * order[i] + 1] >> bits
            steps[i] = (mean * hessian - cells[2 * order[i]]) / (hessian + smoothing)
            peak = greater(peak, abs(steps[i]))
        keys = self.sorter.keys.resize(len(order))
        items = self.sorter.items.resize(len(order))
        for i in range(len(order)):
            keys[i] = int((steps[i] / peak + 1) * 1e7 + 0.5)  # Coarse, so that equal steps keep their codes' order.
            items[i] = order[i]
        self.sorter.sort(len(order))
        for i in range(len(order)):
            order[i] = items[i]

    @kernel
    def sum_levels(self, cells: Ints) -> None:
        order = self.order.span()
        gradients = self.gradients.resize(len(order))
        masses = self.masses.resize(len(order))
        gradient = 0
        mass = 0
        for i in range(len(order)):
            gradient += cells[2 * order[i]]
            mass += cells[2 * order[i] + 1]
            gradients[i] = gradient
            masses[i] = mass

    @inline
    def clear_gains(self, both_ways: bool) -> None:
        gains = self.gains.resize(len(self.order) * (1 + both_ways))
        for i in range(len(gains)):
            gains[i] = 0.0

    @kernel
    def add_gains(self, leaf: Leaf, missing_gradient: int, missing_mass: int, direction: int) -> None:
        """Add the gain of each cut to `gains`, where the cut is allowed."""
        # The loop is vectorised only if it reads no field.
        n_cuts = len(self.order)
        gradients = self.gradients.span()
        masses = self.masses.span()
        bits = self.problem.count_bits
        row_mask = (1 << bits) - 1
        gradient_unit = self.gradient_unit
        hessian_unit = self.hessian_unit
        l2 = self.problem.l2 + LEAST_HESSIAN
        min_leaf = self.problem.min_leaf
        total_gradient = leaf.gradient
        total_mass = leaf.mass
        lower = leaf.lower
        upper = leaf.upper
        unsplit = self.saving(leaf) * TIE_RATIO
        is_bounded = direction != 0 or lower > -math.inf or upper < math.inf
        for missing_left in range(len(self.gains) // greater(n_cuts, 1)):
            gains = self.gains.span()[missing_left * n_cuts :]
            more_gradient = missing_left * missing_gradient
            more_mass = missing_left * missing_mass
            for i in range(n_cuts):
                left = masses[i] + more_mass
                right = total_mass - left
                g_left = (gradients[i] + more_gradient) * gradient_unit
                g_right = (total_gradient - gradients[i] - more_gradient) * gradient_unit
                h_left = (left >> bits) * hessian_unit + l2
                h_right = (right >> bits) * hessian_unit + l2
                allowed = lesser(left & row_mask, right & row_mask) >= min_leaf
                if is_bounded:
                    v_left = lesser(greater(-g_left / h_left, lower), upper)
                    v_right = lesser(greater(-g_right / h_right, lower), upper)
                    gain = -v_left * (2 * g_left + h_left * v_left) - v_right * (2 * g_right + h_right * v_right)
                    allowed &= (v_right - v_left) * direction >= 0
                else:
                    gain = (g_left * g_left * h_right + g_right * g_right * h_left) / (h_left * h_right)
                gains[i] += greater(gain - unsplit, 0.0) if allowed else 0.0

    @inline
    def best_gain(self) -> float:
        gains = self.gains.span()
        top = 0
        for i in range(len(gains)):  # As integers, since a maximum of floats is not vectorised.
            top = greater(top, float_bits(gains[i]))
        return bits_float(top)

    @kernel
    def take(self, split: Leaf, gain: float, column: int, has_missing: bool, sides: Bytes) -> None:
        """Make the first cut that reaches `gain` the split, and write its table of sides."""
        order = self.order.span()
        found = 0
        while self.gains.span()[found] * TIE_RATIO < gain:
            found += 1
        place = found % len(order)
        split.column = column
        if self.problem.n_levels[column]:
            for b in range(len(sides)):
                sides[b] = UNLISTED
            for i in range(len(order)):
                sides[order[i]] = i > place
        else:
            split.cut = ALL_KNOWN
            if place + 1 < len(order):  # Of the edges that divide these rows alike, the middle one.
                split.cut = (order[place] + order[place + 1] - 1) // 2
            for b in range(len(sides)):
                sides[b] = 0 <= split.cut < b
            missing_goes_right = found < len(order)
            sides[0] = missing_goes_right if has_missing else UNLISTED
            if self.problem.sizes[column] <= UNSEEN_BIN:
                sides[UNSEEN_BIN] = UNLISTED
        split.missing = NONE if sides[0] == UNLISTED else sides[0]
