"""A criterion that has only the required methods grows correct trees."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from treejit import CARTRegressor
from treejit.grow import cart
from treejit.grow.kernels.criteria.base import Criterion, balance
from treejit.grow.kernels.criteria.cells import CellCriterion
from treejit.primitives.entries import payload_of, slot_of
from treejit.runtime import Buffer, Floats, inline, kernel

WEIGHT, SUM, ROWS = range(3)


class AbsoluteError(Criterion):
    """By trial of every target as the median, which no sums over rows could give."""

    target: Floats
    by_slot: Buffer[Floats]
    median: float

    @kernel
    def least_error(self, entries):
        y = self.by_slot.span()
        least = np.inf
        median = 0.0
        for i in range(len(entries)):
            error = 0.0
            for j in range(len(entries)):
                error += self.weight_of(slot_of(entries[j])) * abs(y[slot_of(entries[j])] - y[slot_of(entries[i])])
            if error < least:
                least = error
                median = y[slot_of(entries[i])]
        return least, median

    @kernel
    def describe(self, members, n_slots, centre):
        y = self.by_slot.resize(n_slots)
        weight = 0.0
        for i in range(len(members)):
            y[slot_of(members[i])] = self.target[payload_of(members[i])]
            weight += self.weight_of(slot_of(members[i]))
        error, self.median = self.least_error(members)
        self.set_node(len(members), weight, error)

    @inline
    def write_value(self, out):
        out[0] = self.median

    @kernel
    def score_cuts(self, entries, gains):
        for i in range(len(entries) - 1):
            gains[i] = self.impurity - self.least_error(entries[: i + 1])[0] - self.least_error(entries[i + 1 :])[0]

    @inline
    def residual(self, which, slot):
        return self.by_slot.span()[slot] - self.median


class SquaredError(CellCriterion):
    """For targets between 0 and 1."""

    target: Floats
    by_slot: Buffer[Floats]
    mean: float

    @kernel
    def describe(self, members, n_slots, centre):
        y = self.by_slot.resize(n_slots)
        weight = total = squares = 0.0
        for i in range(len(members)):
            slot = slot_of(members[i])
            y[slot] = self.target[payload_of(members[i])]
            weight += self.weight_of(slot)
            total += self.weight_of(slot) * y[slot]
            squares += self.weight_of(slot) * y[slot] * y[slot]
        self.mean = total / weight
        self.set_node(len(members), weight, squares - total * self.mean)

    @inline
    def write_value(self, out):
        out[0] = self.mean

    @inline
    def residual(self, which, slot):
        return self.by_slot.span()[slot] - self.mean

    @inline
    def add_row(self, cell, slot):
        cell[WEIGHT] += self.weight_of(slot)
        cell[SUM] += self.weight_of(slot) * self.by_slot.span()[slot]
        cell[ROWS] += 1

    @inline
    def rows_in(self, cell):
        return cell[ROWS]

    @inline
    def gain(self, left, need):
        deviation = left[SUM] - left[WEIGHT] * self.mean
        return deviation * deviation / balance(left[WEIGHT], self.weight)

    @inline
    def level_position(self, cell, ordering):
        return cell[SUM] / cell[WEIGHT]


def use(monkeypatch, criterion, **fields):
    def maker(name, target):
        return partial(criterion, target=target.values, sample_weight=target.weights, **fields)

    fields |= {"weighted": True, "n_values": 1}
    monkeypatch.setattr(cart, "criterion_maker", maker)


def table(seed, n_rows):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "plain": rng.normal(size=n_rows),
            "gappy": np.where(rng.random(n_rows) < 0.3, np.nan, rng.integers(0, 6, n_rows)),
            "text": pd.Series(rng.choice(["a", "b", "c", "d", None], n_rows), dtype=object),
        }
    )
    return X, rng.random(n_rows), rng.uniform(0.5, 1.5, n_rows)


def grown(X, y, weights, **limits):
    return CARTRegressor(ccp_alpha=0.0, shrinkage=0.0, level_penalty=0.0, **limits).fit(X, y, sample_weight=weights)


def absolute_error(y, weights):
    return (np.abs(y[:, None] - y) @ weights).min()


def left_sides(X, y, weights):
    """Every cut, with missing rows on either side, and every cut along the levels' means."""
    for name in ("plain", "gappy"):
        for value in X[name].dropna().unique():
            yield (X[name] <= value).to_numpy()
            yield ~(X[name] > value).to_numpy()
    text = X["text"].fillna("missing").to_numpy()
    means = np.array([np.average(y[text == level], weights=weights[text == level]) for level in text])
    for mean in np.unique(means):
        yield means <= mean


@pytest.mark.parametrize("min_leaf", [1, 4])
@pytest.mark.parametrize("seed", range(4))
def test_the_core_alone_finds_the_best_split_at_every_node(monkeypatch, seed, min_leaf):
    use(monkeypatch, AbsoluteError)
    X, y, weights = table(seed, 40)
    model = grown(X, y, weights, max_depth=3, min_samples_leaf=min_leaf)
    tree = model.tree_
    passes = model.apply(X)[:, None] == np.arange(tree.node_count)
    for node in range(tree.node_count - 1, 0, -1):
        passes[:, tree.parent[node]] |= passes[:, node]
    assert tree.node_count > 3
    for node in range(tree.node_count):
        own, w = y[passes[:, node]], weights[passes[:, node]]
        assert np.abs(own - tree.value[node, 0]) @ w == pytest.approx(absolute_error(own, w))
        if tree.n_children[node]:
            least = min(
                absolute_error(own[left], w[left]) + absolute_error(own[~left], w[~left])
                for left in left_sides(X[passes[:, node]], own, w)
                if min_leaf <= left.sum() <= len(own) - min_leaf
            )
            sides = [passes[:, child] for child in tree.children_of(node)]
            assert sum(absolute_error(y[side], weights[side]) for side in sides) == pytest.approx(least)


def test_cells_without_fast_paths_grow_the_same_tree_from_histograms(monkeypatch):
    X, y, weights = table(0, 2 * cart.ROWS_UNBINNED)
    expected = grown(X, y, weights, max_depth=7, min_samples_leaf=5).predict(X)
    use(monkeypatch, SquaredError, width=3)
    np.testing.assert_allclose(grown(X, y, weights, max_depth=7, min_samples_leaf=5).predict(X), expected)
