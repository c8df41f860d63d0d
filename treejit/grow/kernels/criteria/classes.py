"""Gini and entropy for any number of classes. A cell holds each class's weight, and then, if weighted, its rows.

With D the left side's class weights less those that the node's shares would give it, the Gini gain is
Σ D² / balance. The entropy gain is at most the same sum with each class scaled by 1 / share.
"""

import math

from treejit.grow.kernels.criteria.base import COUNT, SLIVER, TIE, TOTAL, balance
from treejit.grow.kernels.criteria.cells import CellCriterion
from treejit.grow.kernels.criteria.mean import BITS_PER_NAT
from treejit.primitives.cells import accumulate, add_to_bins, clear, group_cells
from treejit.primitives.entries import payload_of, read_ahead, slot_of
from treejit.runtime import Buffer, Floats, Ints, Ints32, inline, kernel
from treejit.runtime.intrinsics import greater, lesser

MOST_ORDERINGS = 8


class ClassCriterion(CellCriterion):
    target: Ints32

    labels: Buffer[Ints32]  # By slot.
    present: Buffer[Ints]  # The node's classes. Loops skip the others.
    shares: Buffer[Floats]
    scales: Buffer[Floats]

    def measure(self) -> None:
        """Set `impurity`, `noise` and `scales` from the shares."""
        raise NotImplementedError

    @kernel
    def describe(self, members: Ints, n_slots: int, centre: float) -> None:
        target, weights, weighted = self.target, self.weights.span(), self.weighted
        labels, total = self.labels.resize(n_slots), clear(self.total.resize(self.width))
        for i in range(len(members)):
            slot, label = slot_of(members[i]), read_ahead(target, members, i)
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
        total, present, n_present, weight = self.total.span(), self.present.resize(self.n_values), 0, 0.0
        shares = self.shares.resize(self.n_values)
        self.scales.resize(self.n_values)
        for label in range(self.n_values):
            present[n_present] = label
            n_present += total[label] > 0
            weight += total[label]
        for label in range(self.n_values):
            shares[label] = total[label] / weight
        self.present.resize(n_present)
        self.n_rows, self.weight, self.pure, self.tolerance = n_rows, weight, n_present == 1, TIE * weight
        self.measure()

    @inline
    def squared_residuals(self, cell: Floats) -> float:
        present, total = self.present.span(), 0.0
        for i in range(len(present)):
            total += cell[present[i]] * self.scales.span()[present[i]] * (1 - self.shares.span()[present[i]])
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
        cell[self.labels.span()[slot]] += self.weights.span()[slot] if self.weighted else 1.0
        if self.weighted:
            cell[self.n_values] += 1.0

    @kernel
    def fill(self, histogram: Floats, offsets: Ints, words: Ints, members: Ints) -> None:
        labels, weights, weighted, width = self.labels.span(), self.weights.span(), self.weighted, self.width
        group = group_cells(histogram, offsets, width)
        for i in range(len(members)):
            word = read_ahead(words, members, i)
            add_to_bins(group, word, width, labels[i], (weights[i] if weighted else 1.0,))
            if weighted:
                add_to_bins(group, word, width, width - 1, (1.0,))

    @inline
    def weight_in(self, cell: Floats) -> float:
        weight, present = 0.0, self.present.span()
        for i in range(len(present)):
            weight += cell[present[i]]
        return weight

    @inline
    def rows_in(self, cell: Floats) -> float:
        return cell[self.n_values] if self.weighted else self.weight_in(cell)

    @kernel
    def quadratic_gain(self, left: Floats) -> float:
        present, shares, scales = self.present.span(), self.shares.span(), self.scales.span()
        weight, squares = self.weight_in(left), 0.0
        for i in range(len(present)):
            deviation = left[present[i]] - weight * shares[present[i]]
            squares += scales[present[i]] * deviation * deviation
        return squares / balance(weight, self.weight)

    @kernel
    def quadratic_bound(self, left: Floats, cell: Floats, need: float) -> float:
        """Expands Σ (D + what part of the cell adds)², and takes each term at its largest."""
        present, shares, scales = self.present.span(), self.shares.span(), self.scales.span()
        w, h = self.weight_in(left), self.weight_in(cell)
        before, drift, linear, quadratic = 0.0, 0.0, 0.0, 0.0
        for i in range(len(present)):
            k = present[i]
            deviation, reach = left[k] - w * shares[k], greater((1 - shares[k]) * cell[k], shares[k] * (h - cell[k]))
            before += scales[k] * deviation * deviation
            drift += scales[k] * deviation * shares[k]
            quadratic += scales[k] * reach * reach
        for i in range(len(present)):
            k = present[i]
            linear += cell[k] * greater(scales[k] * (left[k] - w * shares[k]) - drift, 0.0)
        bound = (before + 2 * linear + quadratic) / lesser(balance(w, self.weight), balance(w + h, self.weight))
        if bound < need:
            return bound
        # Near either end it is tighter to give each of the cell's classes a group of its own.
        after, inside, sliver = 0.0, 0.0, SLIVER * self.weight
        for i in range(len(present)):
            k = present[i]
            deviation = left[k] + cell[k] - (w + h) * shares[k]
            after += scales[k] * deviation * deviation
            inside += scales[k] * (cell[k] * (1 - 2 * shares[k]) + h * shares[k] * shares[k])
        return lesser(bound, before / greater(w, sliver) + after / greater(self.weight - w - h, sliver) + inside)

    @kernel
    def count_orderings(self) -> int:
        """Levels are ordered by each of the heaviest classes in turn, which this moves to the front."""
        present, shares = self.present.span(), self.shares.span()
        if len(present) <= MOST_ORDERINGS:
            return 1 if len(present) <= 2 else len(present)
        for place in range(MOST_ORDERINGS):
            for i in range(place + 1, len(present)):
                lead = shares[present[i]] - shares[present[place]]
                if lead > TIE or (lead >= -TIE and present[i] < present[place]):
                    present[i], present[place] = present[place], present[i]
        return MOST_ORDERINGS

    @inline
    def level_position(self, cell: Floats, ordering: int) -> float:
        return -lesser(cell[self.present.span()[ordering]] / greater(self.weight_in(cell), SLIVER * self.weight), 1.0)


class Gini(ClassCriterion):
    @inline
    def is_quadratic(self) -> bool:
        return True

    @inline
    def measure(self) -> None:
        shares, scales, impurity = self.shares.span(), self.scales.span(), 0.0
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
        labels, weights, weighted, shares = self.labels.span(), self.weights.span(), self.weighted, self.shares.span()
        present, node_weight = self.present.span(), self.weight
        weight, squares, overlap, purity = 0.0, 0.0, 0.0, 1 - self.impurity / node_weight
        for i in range(len(present)):
            held = left[present[i]]
            weight, squares, overlap = weight + held, squares + held * held, overlap + held * shares[present[i]]
        best, position, bar = need, -1, need / node_weight
        for i in range(stop):
            slot = slot_of(entries[i])
            label, w = labels[slot], weights[slot] if weighted else 1.0
            squares, overlap, weight = squares + w * (2 * left[label] + w), overlap + w * shares[label], weight + w
            left[label] += w
            deviations = squares + weight * (weight * (purity + 1e-13) - 2 * overlap)
            passes = deviations >= bar * weight * (node_weight - weight)
            if passes & (payload_of(entries[i] ^ entries[i + 1]) != 0) and i >= start:
                gain = self.quadratic_gain(left)
                if gain > need:
                    best, position, need = gain, i, gain + self.tolerance
                    bar = need / node_weight
        return best, position


class Entropy(ClassCriterion):
    whole_logs: Floats  # x·log2(x) for the first whole numbers.
    terms: Buffer[Floats]

    @inline
    def is_quadratic(self) -> bool:
        return False

    @inline
    def xlogx(self, x: float) -> float:
        if 0 <= x < len(self.whole_logs) and int(x) == x:
            return self.whole_logs[int(x)]
        return x * math.log2(x) if x > 0 else 0.0

    @kernel
    def both_sides(self, part: float, whole: float) -> float:
        return self.xlogx(part) + self.xlogx(whole - part)

    @kernel
    def impurity_in(self, cell: Floats) -> float:
        present, impurity = self.present.span(), self.xlogx(self.weight_in(cell))
        for i in range(len(present)):
            impurity -= self.xlogx(cell[present[i]])
        return greater(impurity, 0.0)

    @inline
    def measure(self) -> None:
        present, shares, scales = self.present.span(), self.shares.span(), self.scales.span()
        for i in range(len(present)):
            scales[present[i]] = BITS_PER_NAT / shares[present[i]]
        self.impurity = self.impurity_in(self.total.span())
        self.noise = 0.5 * BITS_PER_NAT * (len(present) - 1) * self.weight / self.n_observations()

    @kernel
    def gain(self, left: Floats, need: float) -> float:
        gain = self.quadratic_gain(left)
        if gain < need:
            return gain
        present, total = self.present.span(), self.total.span()
        gain = self.impurity - self.both_sides(self.weight_in(left), self.weight)
        for i in range(len(present)):
            gain += self.both_sides(left[present[i]], total[present[i]])
        return gain

    @kernel
    def bound(self, left: Floats, cell: Floats, need: float) -> float:
        """Each class's convex term lies below its chord, and the concave term of the sizes below its tangent."""
        rough = self.quadratic_bound(left, cell, need)
        w, h = self.weight_in(left), self.weight_in(cell)
        middle = w + h / 2
        if rough < need or not 0 < middle < self.weight:
            return rough
        present, total, slope = self.present.span(), self.total.span(), math.log2(middle / (self.weight - middle))
        bound = self.impurity - self.both_sides(middle, self.weight) + slope * h / 2
        for i in range(len(present)):
            k = present[i]
            bound += greater(
                self.both_sides(left[k], total[k]), self.both_sides(left[k] + cell[k], total[k]) - slope * cell[k]
            )
        return lesser(bound, rough)

    @kernel
    def scan_rows(self, entries: Ints, start: int, stop: int, left: Floats, need: float) -> tuple[float, int]:
        labels, weights, weighted = self.labels.span(), self.weights.span(), self.weighted
        present, total, terms = self.present.span(), self.total.span(), self.terms.resize(self.n_values)
        weight, summed, best, position = self.weight_in(left), self.impurity, need, -1
        for i in range(len(present)):
            terms[present[i]] = self.both_sides(left[present[i]], total[present[i]])
            summed += terms[present[i]]
        for i in range(stop):
            slot = slot_of(entries[i])
            label, w = labels[slot], weights[slot] if weighted else 1.0
            left[label] += w
            term = self.both_sides(left[label], total[label])
            weight, summed, terms[label] = weight + w, summed + (term - terms[label]), term
            if payload_of(entries[i] ^ entries[i + 1]) != 0 and i >= start:
                gain = summed - self.both_sides(weight, self.weight)
                if gain > need:
                    best, position, need = gain, i, gain + self.tolerance
        return best, position
