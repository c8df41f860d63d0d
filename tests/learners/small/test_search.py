"""The search's kernels, against brute force on the rows."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from treejit.data.features import encode_features
from treejit.data.tables import read_table
from treejit.grow.growth import Limits
from treejit.learners.small.fit import THOROUGH
from treejit.learners.small.kernels.refit import refit_splits
from treejit.learners.small.kernels.rollout import finish, take_rows
from treejit.learners.small.kernels.sketches import LEAF
from treejit.learners.small.lesson import BinnedLesson, Lesson
from treejit.learners.small.sampling import thinned
from treejit.learners.small.search import SketchSearch
from treejit.learners.small.sketch import ROOT_ALONE, Prunings, count_leaves, subtrees
from treejit.primitives.keys import keys_to_floats

N_ROWS = 200
N_VALUES = 4


class Case:
    """Two columns of small integers, one of them with gaps, and one of levels."""

    def __init__(self, seed, width=1, max_leaves=8, max_depth=None):
        random = np.random.default_rng(seed)
        self.bins = random.integers(1, N_VALUES + 1, (N_ROWS, 3))
        self.bins[random.random(N_ROWS) < 0.2, 1] = 0
        X = pd.DataFrame({"a": self.bins[:, 0], "b": np.where(self.bins[:, 1], self.bins[:, 1], np.nan)})
        X["c"] = np.array(list("-pqrs"))[self.bins[:, 2]]
        labels = random.normal(size=(5, 5, 5, width))[tuple(self.bins.T)]
        self.weights = random.uniform(0.5, 2, N_ROWS)
        self.weights /= self.weights.mean()
        self.labels = labels / np.sqrt(self.error(np.zeros(N_ROWS, int), labels) / N_ROWS)
        lesson = Lesson(encode_features(read_table(X), None, 1), labels, self.weights, np.ones(N_ROWS))
        binned = BinnedLesson(lesson, np.arange(3), Limits(max_leaf_nodes=max_leaves))
        for column, edges in binned.edges.items():
            values = X.iloc[:, column].to_numpy(float)
            self.bins[:, column] = np.where(np.isnan(values), 0, 1 + keys_to_floats(edges).searchsorted(values))
        self.search = SketchSearch(binned.scanner, max_leaves, max_depth, THOROUGH.effort)

    def error(self, leaves, labels=None):
        labels = self.labels if labels is None else labels
        total = 0.0
        for leaf in np.unique(leaves):
            own, weights = labels[leaves == leaf], self.weights[leaves == leaf]
            total += weights @ np.square(own - np.average(own, 0, weights)).sum(axis=1)
        return total

    def leaves(self, sketch):
        if sketch[0]["column"] == LEAF:
            return np.zeros(N_ROWS, int)
        left, right = subtrees(sketch)
        goes_right = (sketch[0]["mask"] >> self.bins[:, sketch[0]["column"]]) & 1
        return np.where(goes_right, count_leaves(left) + self.leaves(right), self.leaves(left))

    def gain(self, sketch):
        return N_ROWS - self.error(self.leaves(sketch))

    def greedy(self, depth):
        search = self.search
        take_rows(search.rollout, search.rows)
        finish(search.rollout, search.rows, ROOT_ALONE, depth, 1e-6)
        return search.rollout.sketch.span().copy()


def cuts():
    """Every split of the two ordered columns."""
    for column, first, missing in product(range(2), range(2, 2 * N_VALUES), range(2)):
        yield column, (2 ** (2 * N_VALUES) - 2**first) | missing
    yield 1, 1


def with_root(sketch, column, mask):
    changed = sketch.copy()
    changed[0] = column, mask, 0.0
    return changed


@pytest.mark.parametrize("width", [1, 2, 6])
@pytest.mark.parametrize("seed", range(3))
def test_a_rollouts_gains_add_up_to_the_fall_in_error(seed, width):
    case = Case(seed, width)
    sketch = case.greedy(4)
    assert count_leaves(sketch) > 8
    assert sketch["gain"].sum() == pytest.approx(case.gain(sketch), rel=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_the_greedy_split_is_the_best_of_all(seed):
    case = Case(seed)
    stump = case.greedy(1)
    every = [*cuts(), *((2, mask) for mask in range(2, 2**N_VALUES, 2))]
    assert case.gain(stump) == pytest.approx(max(case.gain(with_root(stump, *split)) for split in every))


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("seed", range(4))
def test_a_refit_is_at_least_as_good_as_any_cut_above_the_same_subtrees(seed, width):
    case = Case(seed, width)
    sketch = with_root(case.greedy(2), 0, 0b11100)
    rivals = [with_root(sketch, *split) for split in cuts()]
    best = max(case.gain(rival) for rival in rivals if len(set(case.leaves(rival))) == 4)
    refitted = sketch.copy()
    refit_splits(case.search.refitter, case.search.rows, refitted)
    assert case.gain(np.concatenate([refitted[:1], sketch[1:]])) >= best - 1e-4


def every_pruning(sketch):
    yield ROOT_ALONE
    if len(sketch) > 1:
        for left, right in product(*(list(every_pruning(side)) for side in subtrees(sketch))):
            yield np.concatenate([sketch[:1], left, right])


@pytest.mark.parametrize("seed", range(3))
def test_prunings_are_the_best_of_their_size(seed):
    sketch = Case(seed).greedy(4)
    every = list(every_pruning(sketch))
    for size in (1, 2, 5, 9):
        best = Prunings(sketch, size).best(0.0)
        assert count_leaves(best) == size
        assert best["gain"].sum() == pytest.approx(max(own["gain"].sum() for own in every if count_leaves(own) == size))


def test_the_search_beats_greedy_growth_and_never_loses_to_it():
    rises = []
    for seed in range(6):
        case = Case(seed, max_leaves=8, max_depth=3)
        sketch = case.search.run()
        assert count_leaves(sketch) <= 8
        rises.append(case.gain(sketch) / case.gain(case.greedy(3)))
    assert min(rises) >= 1 - 1e-9
    assert np.mean(rises) > 1.1


def test_a_sample_keeps_a_rare_stratum_whole():
    strata = np.zeros(1000, np.int32)
    strata[::100] = 1
    kept, factors = thinned(strata, 100)
    assert np.bincount(strata[kept]).tolist() == [90, 10]
    assert np.bincount(strata[kept], factors) == pytest.approx([990, 10])
