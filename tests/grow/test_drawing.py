"""Random columns and random cuts, in single trees and extra trees, and the least weight of a leaf."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kstest
from sklearn import ensemble
from sklearn.datasets import make_friedman1
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.estimators import assert_same_model
from tests.oracles import best_gain, node_cost, rows_by_node
from treejit import (
    CARTClassifier,
    CARTRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestRegressor,
)


def table(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "plain": rng.normal(size=n_rows),
            "gappy": np.where(rng.random(n_rows) < 0.3, np.nan, rng.integers(0, 6, n_rows)),
            "flag": np.where(rng.random(n_rows) < 0.5, np.nan, 1.0),
            "text": pd.Series(rng.choice(["a", "b", "c", "d", None], n_rows), dtype=object),
        }
    )
    return X, X["plain"].to_numpy() + X["flag"].isna().to_numpy() + rng.normal(size=n_rows)


def assert_figures_are_those_of_the_rows(model, X, y, criterion):
    tree = model.tree_
    by_node = rows_by_node(model, X)
    costs = np.array([node_cost(y[rows], np.ones(len(rows)), criterion) for rows in by_node])
    np.testing.assert_array_equal(tree.n_samples, list(map(len, by_node)))
    np.testing.assert_allclose(tree.gain, tree.falls(costs), atol=1e-8)


def test_a_drawn_column_is_split_at_its_best():
    X, y = table(150)
    model = CARTRegressor(max_features=1, max_depth=5, level_penalty=0).fit(X, y)
    assert_figures_are_those_of_the_rows(model, X, y, "squared_error")
    tree = model.tree_
    assert len(tree.features_used) == 4
    for node, rows in enumerate(rows_by_node(model, X)):
        if tree.n_children[node]:
            column = X.iloc[rows, [tree.feature[node]]]
            assert tree.gain[node] == pytest.approx(best_gain(column, y[rows], np.ones(len(rows)), "squared_error"))


@pytest.mark.parametrize("criterion", ["squared_error", "entropy"])
def test_random_splits_send_the_rows_where_they_were_counted(criterion):
    X, y = table(120)
    if criterion == "entropy":
        y = 1 * (y > 0)
    tree_kind, forest_kind = (
        (CARTClassifier, ExtraTreesClassifier) if criterion == "entropy" else (CARTRegressor, ExtraTreesRegressor)
    )
    single = tree_kind(criterion=criterion, splitter="random", prune=None).fit(X, y)
    forest = forest_kind(criterion=criterion, n_estimators=2).fit(X, y)
    for model in (single, *forest.estimators_):
        assert_figures_are_those_of_the_rows(model, X, y, criterion)
        np.testing.assert_allclose(model.predict(X), y)


@pytest.mark.parametrize("dtype", ["float64", "datetime64[s]"])
def test_a_random_cut_is_uniform_over_the_values_and_not_their_ranks(dtype):
    x = np.arange(200) ** 2
    X = pd.DataFrame({"x": x.astype(dtype)})
    stumps = [CARTRegressor(splitter="random", max_depth=1, random_state=seed).fit(X, x) for seed in range(80)]
    assert kstest([x[stump.tree_.n_samples[1]] / x[-1] for stump in stumps], "uniform").pvalue > 0.01


def test_random_cuts_part_infinite_and_adjacent_values():
    x = np.array([-np.inf, -1e308, 1.0, np.nextafter(1, 2), 1e308, np.inf, np.nan])[:, None]
    np.testing.assert_array_equal(CARTRegressor(splitter="random").fit(x, np.arange(7)).predict(x), np.arange(7))


def test_the_seed_decides_a_random_tree_and_the_threads_do_not():
    X, y = table(12_000)
    first, second, other = (
        CARTRegressor(splitter="random", max_features=2, max_depth=9, n_jobs=n_jobs, random_state=seed).fit(X, y)
        for n_jobs, seed in ((1, 0), (2, 0), (1, 1))
    )
    assert_same_model(first, second)
    assert not np.array_equal(first.predict(X), other.predict(X))


def test_extra_trees_are_the_same_with_weights_that_lanes_cannot_sum():
    X, y = table(300)
    models = [ExtraTreesRegressor(n_estimators=3, min_samples_leaf=3, observations="rows") for _ in range(2)]
    np.testing.assert_allclose(models[0].fit(X, y).predict(X), models[1].fit(X, y, np.full(300, 0.5)).predict(X))


def test_extra_trees_are_as_accurate_as_scikit_learns():
    X, y = make_friedman1(1600, noise=1, random_state=0)
    ours, theirs = (
        kind(n_estimators=20, random_state=0).fit(X[:600], y[:600]).score(X[600:], y[600:])
        for kind in (ExtraTreesRegressor, ensemble.ExtraTreesRegressor)
    )
    assert ours > theirs - 0.02


@pytest.mark.parametrize("model", [CARTRegressor(splitter="random", prune=None), ExtraTreesRegressor(n_estimators=3)])
def test_random_cuts_keep_a_monotonic_constraint(model):
    X, y = table(300)
    model.set_params(monotonic_cst={"plain": 1}).fit(X, y)
    grid = X.iloc[np.arange(10).repeat(50)].assign(plain=np.tile(np.linspace(-3, 3, 50), 10))
    steps = np.diff(model.predict(grid).reshape(10, 50))
    assert steps.min() >= -1e-12
    assert steps.max() > 0


@pytest.mark.parametrize("n_rows", [300, 3000])
@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "gini", "entropy"])
def test_the_least_weight_of_a_leaf_gives_scikit_learns_tree(criterion, n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3)).astype(np.float32)
    y = X[:, 0] ** 3 + rng.normal(size=n_rows)
    kinds = (CARTRegressor, DecisionTreeRegressor)
    if criterion in ("gini", "entropy"):
        y = np.digitize(y, [-1, 1])
        kinds = (CARTClassifier, DecisionTreeClassifier)
    weights = rng.lognormal(size=n_rows)
    ours, theirs = (kind(criterion=criterion, min_weight_fraction_leaf=0.12).fit(X, y, weights) for kind in kinds)
    assert ours.get_n_leaves() == theirs.get_n_leaves()
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor])
def test_a_forests_leaves_have_the_least_weight(kind):
    nodes = kind(n_estimators=5, min_weight_fraction_leaf=0.05).fit(*table(400)).ensemble_.nodes
    assert 20 <= nodes.weight.min() < 25


def test_on_dask_the_least_weight_holds_and_random_cuts_are_refused():
    dask_array = pytest.importorskip("dask.array")
    X, y = make_friedman1(300, random_state=0)
    spread = dask_array.from_array(X, (100, -1)), dask_array.from_array(y, 100)
    model = CARTRegressor(min_weight_fraction_leaf=0.1)
    np.testing.assert_allclose(model.fit(*spread).predict(X), model.fit(X, y).predict(X))
    for refused, name in (
        (CARTRegressor(splitter="random"), "splitter='random'"),
        (CARTRegressor(max_features=2), "max_features"),
        (ExtraTreesRegressor(), "ExtraTreesRegressor"),
    ):
        with pytest.raises(ValueError, match=f"{name} cannot go with a Dask table"):
            refused.fit(*spread)
