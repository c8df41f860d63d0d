"""Gini and entropy for any number of classes. A cell holds each class's weight, and then, if weighted, its rows.

With D the left side's class weights less those that the node's shares would give it, the Gini gain is
Σ D² / balance. The entropy gain is at most the same sum with each class scaled by 1 / share.
"""

import math

from treejit.grow.kernels.criteria.base import COUNT, SLIVER, TIE, TOTAL, balance
from treejit.grow.kernels.criteria.cells import CellCriterion, is_cut_after
from treejit.grow.kernels.criteria.mean import BITS_PER_NAT
from treejit.primitives.cells import accumulate, add_to_bins, clear, group_cells
from treejit.primitives.entries import read_ahead, slot_of
from treejit.runtime import Buffer, Floats, Ints, Ints32, inline, kernel
from treejit.runtime.intrinsics import greater, lesser

MOST_ORDERINGS = 8


class ClassCriterion(CellCriterion):
    target: Ints32

    labels: Buffer[Ints32]  # By slot.
    present: Buffer[Ints]  # The node's classes. Loops skip the others.
    shares: Buffer[Floats]  # By class: its share of the node's weight.
    scales: Buffer[Floats]  # By class: what its D² is multiplied by.

    def measure(self) -> None:
        """Set `impurity`, `noise` and `scales` from the shares."""
        raise NotImplementedError

    @kernel
    def describe(self, members: Ints, n_slots: int, centre: float) -> None:
        target = self.target
        weights = self.weights.span()
        weighted = self.weighted
        labels = self.labels.resize(n_slots)
        total = clear(self.total.resize(self.width))
        for i in range(len(members)):
            slot = slot_of(members[i])
            label = read_ahead(target, members, i)
            labels[slot] = label
            total[label] += weights[slot] if weighted else 1.0
        self.settle(len(members))

    @inline
    def summarise(self, members: Ints, centre: float, summary: Floats) -> None:
        self.describe(members, len(members), centre)
        summary[COUNT] = len(members)
        accumulate(summary[TOTAL : TOTAL + self.width], self.total.span(), 1.0)

    @inline
    def restore(self, summary: Floats, centre: float) -> bool:
        accumulate(clear(self.total.resize(self.width)), summary[TOTAL:], 1.0)
        self.settle(int(summary[COUNT]))
        return True

    @inline
    def settle(self, n_rows: int) -> None:
        """Describe the node from its `total`."""
        total = self.total.span()
        present = self.present.resize(self.n_values)
        shares = self.shares.resize(self.n_values)
        self.scales.resize(self.n_values)
        n_present = 0
        weight = 0.0
        for label in range(self.n_values):
            present[n_present] = label
            n_present += total[label] > 0
            weight += total[label]
        for label in range(self.n_values):
            shares[label] = total[label] / weight
        self.present.resize(n_present)
        self.n_rows = n_rows
        self.weight = weight
        self.pure = n_present == 1
        self.tolerance = TIE * weight
        self.measure()

    @inline
    def squared_residuals(self, cell: Floats) -> float:
        present = self.present.span()
        total = 0.0
        for i in range(len(present)):
            label = present[i]
            total += cell[label] * self.scales.span()[label] * (1 - self.shares.span()[label])
        return total

    @inline
    def squared_residual(self, slot: int) -> float:
        label = self.labels.span()[slot]
        return self.scales.span()[label] * (1 - self.shares.span()[label])

    @inline
    def count_residuals(self) -> int:
        return len(self.present) - 1

    @inline
    def residual(self, which: int, slot: int) -> float:
        label = self.present.span()[which]
        return (self.labels.span()[slot] == label) - self.shares.span()[label]

    @inline
    def residual_scale(self, which: int) -> float:
        return self.scales.span()[self.present.span()[which]]

    @inline
    def write_value(self, out: Floats) -> None:
        for label in range(self.n_values):
            out[label] = self.shares.span()[label]

    @inline
    def add_row(self, cell: Floats, slot: int) -> None:
        cell[self.labels.span()[slot]] += self.weight_of(slot)
        if self.weighted:
            cell[self.n_values] += 1.0

    @kernel
    def fill(self, histogram: Floats, offsets: Ints, words: Ints, members: Ints) -> None:
        labels = self.labels.span()
        weights = self.weights.span()
        weighted = self.weighted
        width = self.width
        group = group_cells(histogram, offsets, width)
        for i in range(len(members)):
            word = read_ahead(words, members, i)
            weight = weights[i] if weighted else 1.0
            add_to_bins(group, word, width, labels[i], (weight,))
            if weighted:
                add_to_bins(group, word, width, width - 1, (1.0,))

    @inline
    def weight_in(self, cell: Floats) -> float:
        weight = 0.0
        present = self.present.span()
        for i in range(len(present)):
            weight += cell[present[i]]
        return weight

    @inline
    def rows_in(self, cell: Floats) -> float:
        if self.weighted:
            return cell[self.n_values]
        return self.weight_in(cell)

    @inline
    def allows(self, left: Floats) -> bool:
        has_enough_rows = self.min_leaf <= self.rows_in(left) <= self.n_rows - self.min_leaf
        return has_enough_rows and (self.min_weight == 0 or self.is_heavy_enough(self.weight_in(left)))

    @kernel
    def quadratic_gain(self, left: Floats) -> float:
        present = self.present.span()
        shares = self.shares.span()
        scales = self.scales.span()
        weight = self.weight_in(left)
        squares = 0.0
        for i in range(len(present)):
            label = present[i]
            deviation = left[label] - weight * shares[label]
            squares += scales[label] * deviation * deviation
        return squares / balance(weight, self.weight)

    @kernel
    def quadratic_bound(self, left: Floats, cell: Floats, need: float) -> float:
        """Expands Σ (D + what part of the cell adds)², and takes each term at its largest."""
        present = self.present.span()
        shares = self.shares.span()
        scales = self.scales.span()
        start = self.weight_in(left)
        size = self.weight_in(cell)
        end = start + size
        before = 0.0
        drift = 0.0
        quadratic = 0.0
        for i in range(len(present)):
            label = present[i]
            deviation = left[label] - start * shares[label]
            reach = greater((1 - shares[label]) * cell[label], shares[label] * (size - cell[label]))
            before += scales[label] * deviation * deviation
            drift += scales[label] * deviation * shares[label]
            quadratic += scales[label] * reach * reach
        linear = 0.0
        for i in range(len(present)):
            label = present[i]
            deviation = left[label] - start * shares[label]
            linear += cell[label] * greater(scales[label] * deviation - drift, 0.0)
        bound = (before + 2 * linear + quadratic) / lesser(balance(start, self.weight), balance(end, self.weight))
        if bound < need:
            return bound
        # Near either end it is tighter to give each of the cell's classes a group of its own.
        after = 0.0
        inside = 0.0
        for i in range(len(present)):
            label = present[i]
            deviation = left[label] + cell[label] - end * shares[label]
            after += scales[label] * deviation * deviation
            inside += scales[label] * (cell[label] * (1 - 2 * shares[label]) + size * shares[label] * shares[label])
        sliver = SLIVER * self.weight
        rest = self.weight - start - size
        return lesser(bound, before / greater(start, sliver) + after / greater(rest, sliver) + inside)

    @kernel
    def count_orderings(self) -> int:
        """Levels are ordered by each of the heaviest classes in turn, which this moves to the front."""
        present = self.present.span()
        shares = self.shares.span()
        if len(present) <= 2:
            return 1
        if len(present) <= MOST_ORDERINGS:
            return len(present)
        for place in range(MOST_ORDERINGS):
            for i in range(place + 1, len(present)):
                lead = shares[present[i]] - shares[present[place]]
                if lead > TIE or (lead >= -TIE and present[i] < present[place]):
                    present[i], present[place] = present[place], present[i]
        return MOST_ORDERINGS

    @inline
    def level_position(self, cell: Floats, ordering: int) -> float:
        label = self.present.span()[ordering]
        share = cell[label] / greater(self.weight_in(cell), SLIVER * self.weight)
        return -lesser(share, 1.0)


class Gini(ClassCriterion):
    @inline
    def is_quadratic(self) -> bool:
        return True

    @inline
    def measure(self) -> None:
        shares = self.shares.span()
        scales = self.scales.span()
        impurity = 0.0
        for label in range(self.n_values):
            impurity += shares[label] * (1 - shares[label])
            scales[label] = 1.0
        self.impurity = impurity * self.weight
        self.noise = self.impurity / greater(self.n_observations() - 1, 1)

    @inline
    def gain(self, left: Floats, need: float) -> float:
        return self.quadratic_gain(left)

    @inline
    def bound(self, left: Floats, cell: Floats, need: float) -> float:
        return self.quadratic_bound(left, cell, need)

    @inline
    def scan_rows(self, entries: Ints, start: int, stop: int, left: Floats, need: float) -> tuple[float, int]:
        """Keeps Σ D² up to date in constant time a row, and checks the cuts that it picks without its rounding."""
        labels = self.labels.span()
        weights = self.weights.span()
        weighted = self.weighted
        shares = self.shares.span()
        present = self.present.span()
        node_weight = self.weight
        purity = 1 - self.impurity / node_weight  # Σ share²
        weight = 0.0
        squares = 0.0  # Σ left²
        overlap = 0.0  # Σ left · share
        for i in range(len(present)):
            held = left[present[i]]
            weight += held
            squares += held * held
            overlap += held * shares[present[i]]
        bar = need / node_weight  # So that the test of each row takes no division.
        best = need
        position = -1
        for i in range(stop):
            slot = slot_of(entries[i])
            label = labels[slot]
            row_weight = weights[slot] if weighted else 1.0
            squares += row_weight * (2 * left[label] + row_weight)
            overlap += row_weight * shares[label]
            weight += row_weight
            left[label] += row_weight
            deviations = squares + weight * (weight * (purity + 1e-13) - 2 * overlap)
            passes = deviations >= bar * weight * (node_weight - weight)
            if passes & is_cut_after(entries, i) and i >= start:  # One rare branch, not two that are hard to predict.
                gain = self.quadratic_gain(left)
                if gain > need and self.is_heavy_enough(weight):
                    best = gain
                    position = i
                    need = gain + self.tolerance
                    bar = need / node_weight
        return best, position


class Entropy(ClassCriterion):
    whole_logs: Floats  # x·log2(x) for the first whole numbers.
    terms: Buffer[Floats]  # By class: its `both_sides` during a scan.

    @inline
    def is_quadratic(self) -> bool:
        return False

    @inline
    def xlogx(self, x: float) -> float:
        if 0 <= x < len(self.whole_logs) and int(x) == x:
            return self.whole_logs[int(x)]
        if x > 0:
            return x * math.log2(x)
        return 0.0

    @kernel
    def both_sides(self, part: float, whole: float) -> float:
        return self.xlogx(part) + self.xlogx(whole - part)

    @kernel
    def impurity_in(self, cell: Floats) -> float:
        present = self.present.span()
        impurity = self.xlogx(self.weight_in(cell))
        for i in range(len(present)):
            impurity -= self.xlogx(cell[present[i]])
        return greater(impurity, 0.0)

    @inline
    def measure(self) -> None:
        present = self.present.span()
        shares = self.shares.span()
        scales = self.scales.span()
        for i in range(len(present)):
            scales[present[i]] = BITS_PER_NAT / shares[present[i]]
        self.impurity = self.impurity_in(self.total.span())
        self.noise = 0.5 * BITS_PER_NAT * (len(present) - 1) * self.weight / self.n_observations()

    @kernel
    def gain(self, left: Floats, need: float) -> float:
        gain = self.quadratic_gain(left)
        if gain < need:
            return gain
        present = self.present.span()
        total = self.total.span()
        gain = self.impurity - self.both_sides(self.weight_in(left), self.weight)
        for i in range(len(present)):
            gain += self.both_sides(left[present[i]], total[present[i]])
        return gain

    @kernel
    def bound(self, left: Floats, cell: Floats, need: float) -> float:
        """Each class's convex term lies below its chord, and the concave term of the sizes below its tangent."""
        rough = self.quadratic_bound(left, cell, need)
        size = self.weight_in(cell)
        middle = self.weight_in(left) + size / 2
        if rough < need or not 0 < middle < self.weight:
            return rough
        present = self.present.span()
        total = self.total.span()
        slope = math.log2(middle / (self.weight - middle))
        bound = self.impurity - self.both_sides(middle, self.weight) + slope * size / 2
        for i in range(len(present)):
            label = present[i]
            with_none = self.both_sides(left[label], total[label])
            with_all = self.both_sides(left[label] + cell[label], total[label]) - slope * cell[label]
            bound += greater(with_none, with_all)
        return lesser(bound, rough)

    @kernel
    def scan_rows(self, entries: Ints, start: int, stop: int, left: Floats, need: float) -> tuple[float, int]:
        """A row changes only the term of its own class."""
        labels = self.labels.span()
        weights = self.weights.span()
        weighted = self.weighted
        present = self.present.span()
        total = self.total.span()
        terms = self.terms.resize(self.n_values)
        weight = self.weight_in(left)
        summed = self.impurity
        for i in range(len(present)):
            label = present[i]
            terms[label] = self.both_sides(left[label], total[label])
            summed += terms[label]
        best = need
        position = -1
        for i in range(stop):
            slot = slot_of(entries[i])
            label = labels[slot]
            row_weight = weights[slot] if weighted else 1.0
            left[label] += row_weight
            weight += row_weight
            term = self.both_sides(left[label], total[label])
            summed += term - terms[label]
            terms[label] = term
            if is_cut_after(entries, i) and i >= start:
                gain = summed - self.both_sides(weight, self.weight)
                if gain > need and self.is_heavy_enough(weight):
                    best = gain
                    position = i
                    need = gain + self.tolerance
        return best, position
