"""Finds the best split of one column's histogram, with the gains of all its cuts in vector lanes.

`cells[2 * b]` is the gradient of bin b, and `cells[2 * b + 1]` its mass. An ordered column's cells are *running sums*
from bin 0, that of the missing values. A column of levels has plain sums, which are run up once they are sorted.
"""

import math
from typing import Any

from treejit.learners.boosting.kernels.records import ALL_KNOWN, UNLISTED, UNSEEN_BIN, Leaf, Problem
from treejit.primitives.random import scramble
from treejit.primitives.sorting import Sorter
from treejit.runtime import Buffer, Bytes, Floats, Ints, Struct, inline, kernel
from treejit.runtime.intrinsics import greater, lesser
from treejit.runtime.spans import copy_items, set_bytes
from treejit.runtime.vectors import LANES, even_lanes, highest, load, odd_lanes, splat, store, to_floats, where

TIE_RATIO = 1 + 1e-9  # Figures within this ratio are equal, so that rounding decides nothing.
LEAST_HESSIAN = 1e-3  # Added to the L2 term, so that a step stays finite.
SMOOTHING = 10.0  # When levels are sorted, each is mixed with this many rows at the node's mean.


class Scanner(Struct):
    problem: Problem
    sorter: Sorter
    gradient_unit: float  # What 1 stands for in a pair of the tree in hand.
    hessian_unit: float
    noise: float  # The gain expected of one split that has nothing to do with the target.

    order: Buffer[Ints]  # The levels' bins, in the order of the scan.
    running: Buffer[Ints]  # The running sums of their pairs.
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
        copy_items(order, items)

    @kernel
    def sum_levels(self, cells: Ints) -> Ints:
        order = self.order.span()
        running = self.running.resize(2 * padded(len(order)))
        gradient = 0
        mass = 0
        for i in range(len(running) // 2):
            if i < len(order):
                gradient += cells[2 * order[i]]
                mass += cells[2 * order[i] + 1]
            running[2 * i] = gradient
            running[2 * i + 1] = mass
        return running

    @kernel
    def add_gains(
        self, gains: Floats, running: Ints, less_gradient: int, less_mass: int, leaf: Leaf, sign: int
    ) -> None:
        """Add the gain of each cut that is allowed. Its left side is a running sum less the given pair.

        `sign` is the column's monotonic direction."""
        bits = self.problem.count_bits
        row_mask = (1 << bits) - 1
        gradient_unit = self.gradient_unit
        hessian_unit = self.hessian_unit
        l2 = self.problem.l2 + LEAST_HESSIAN
        min_leaf = self.problem.min_leaf
        total_gradient = leaf.gradient
        total_mass = leaf.mass
        unsplit = self.saving(leaf) * TIE_RATIO
        is_bounded = sign != 0 or leaf.lower > -math.inf or leaf.upper < math.inf
        for i in range(0, len(running) // 2, LANES):
            if (running[2 * (i + LANES) - 1] - less_mass) & row_mask < min_leaf:  # Even its last cut is too early.
                continue
            if (total_mass - running[2 * i + 1] + less_mass) & row_mask < min_leaf:
                break
            first = load(running, 2 * i)
            second = load(running, 2 * i + LANES)
            gradient = even_lanes(first, second) - less_gradient
            left = odd_lanes(first, second) - less_mass
            right = total_mass - left
            g_left = to_floats(gradient) * gradient_unit
            g_right = to_floats(total_gradient - gradient) * gradient_unit
            h_left = to_floats(left >> bits) * hessian_unit + l2
            h_right = to_floats(right >> bits) * hessian_unit + l2
            if is_bounded:
                v_left = bounded_steps(g_left, h_left, leaf)
                v_right = bounded_steps(g_right, h_right, leaf)
                gain = 0.0 - v_left * (2 * g_left + h_left * v_left) - v_right * (2 * g_right + h_right * v_right)
                gain = where((v_right - v_left) * sign >= 0, gain, -math.inf)
            else:
                gain = (g_left * g_left * h_right + g_right * g_right * h_left) / (h_left * h_right)
            # Masks are slow to combine before AVX-512, so one sign tells whether either side has too few rows.
            spare_rows = ((left & row_mask) - min_leaf) | ((right & row_mask) - min_leaf)
            gain = where(spare_rows >= 0, gain, -math.inf) - unsplit
            store(gains, i, load(gains, i) + where(gain > 0, gain, 0.0))

    @inline
    def jitter_gains(self, seed: int) -> None:
        """Add noise to the gains' square roots, with a deviation of `jitter` standard errors. The trees then vary
        their cuts among those that the rows cannot tell apart, and their sum is smoother."""
        gains = self.gains.span()
        deviation = self.problem.jitter * math.sqrt(self.noise)
        for i in range(len(gains)):
            root = greater(math.sqrt(gains[i]) + deviation * bell_shaped(seed + i), 0.0)
            gains[i] = root * root if gains[i] > 0 else 0.0

    @inline
    def best_gain(self) -> float:
        gains = self.gains.span()
        tops = splat(0.0)
        for i in range(0, len(gains), LANES):
            tops = where(load(gains, i) > tops, load(gains, i), tops)
        return highest(tops)

    @inline
    def first_with(self, gain: float) -> int:
        gains = self.gains.span()
        found = 0
        while gains[found] * TIE_RATIO < gain:
            found += 1
        return found

    @inline
    def take_levels(self, found: int, sides: Bytes) -> None:
        """Write the table of sides of the cut at this place in `gains`."""
        order = self.order.span()
        set_bytes(sides, UNLISTED)
        for i in range(len(order)):
            sides[order[i]] = i > found

    @inline
    def take_cut(self, found: int, split: Leaf, running: Ints, is_alone: bool, sides: Bytes) -> None:
        """The same for an ordered column. Of the edges that divide a lone leaf alike, it takes the middle one."""
        n_bins = self.problem.sizes[split.column]
        last_left = found % padded(n_bins)
        first_right = last_left + 1
        while is_alone and first_right < n_bins and running[2 * first_right + 1] == running[2 * last_left + 1]:
            first_right += 1
        set_bytes(sides, 0)
        split.cut = ALL_KNOWN
        if first_right < n_bins:
            split.cut = (last_left + first_right - 1) // 2
            set_bytes(sides[split.cut + 1 :], 1)
        missing_goes_right = found == last_left
        sides[0] = missing_goes_right if running[1] else UNLISTED
        if n_bins <= UNSEEN_BIN:
            sides[UNSEEN_BIN] = UNLISTED


@inline
def bell_shaped(counter: int) -> float:
    """A random number with mean 0 and variance 1: the sum of three uniform ones from -1 to 1, of 16 bits each."""
    bits = scramble(counter)
    return ((bits & 0xFFFF) + ((bits >> 16) & 0xFFFF) + ((bits >> 32) & 0xFFFF)) / 0x8000 - 3


@inline
def padded(n_bins: Any) -> Any:
    """Rounded up to whole vectors. Python may also pass an array."""
    return (n_bins + LANES - 1) & -LANES


@inline
def bounded_steps(gradients: Any, curvatures: Any, leaf: Leaf) -> Any:
    steps = (0.0 - gradients) / curvatures
    steps = where(steps > leaf.lower, steps, leaf.lower)
    return where(leaf.upper > steps, steps, leaf.upper)
