"""criterion="absolute_error", against a trial of every split and against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeRegressor

from tests.oracles import rows_by_node
from treejit import CARTRegressor, ExtraTreesRegressor, RandomForestRegressor


def grown(X, y, weights=None, **limits):
    return CARTRegressor(criterion="absolute_error", observations="rows", **limits).fit(X, y, weights)


def least_error(y, weights):
    return (np.abs(y[:, None] - y) @ weights).min()


def best_error(X, y, weights, min_leaf):
    sides = [side for x in X.T for cut in np.unique(x) for side in (x <= cut, ~(x > cut))]
    return min(
        least_error(y[left], weights[left]) + least_error(y[~left], weights[~left])
        for left in sides
        if min_leaf <= left.sum() <= len(y) - min_leaf
    )


def assert_holds_medians(model, X, y, weights):
    tree = model.tree_
    for node, rows in enumerate(rows_by_node(model, X)):
        least = least_error(y[rows], weights[rows])
        assert np.abs(y[rows] - tree.value[node, 0]) @ weights[rows] == pytest.approx(least)
        assert tree.impurity[node] * tree.weight[node] == pytest.approx(least)


@pytest.mark.parametrize("min_leaf", [1, 4])
@pytest.mark.parametrize("spread", [0, 1, 5])
def test_every_split_is_the_best(spread, min_leaf):
    rng = np.random.default_rng(spread)
    X = np.c_[rng.normal(size=60), np.where(rng.random(60) < 0.3, np.nan, rng.integers(0, 6, 60))]
    y = 1e6 + rng.standard_cauchy(60).round(1)
    weights = rng.lognormal(0, spread, 60)
    model = grown(X, y, weights, max_depth=4, min_samples_leaf=min_leaf)
    assert_holds_medians(model, X, y, weights)
    errors = model.tree_.over_children(model.tree_.impurity * model.tree_.weight)
    for node, rows in enumerate(rows_by_node(model, X)):
        if model.tree_.n_children[node]:
            assert errors[node] == pytest.approx(best_error(X[rows], y[rows], weights[rows], min_leaf))


def test_weights_that_swing_the_median_from_end_to_end():
    x = np.arange(300.0)
    is_heavy = x % 3 > 0
    y = np.random.default_rng(0).random(300) + np.select([x % 3 == 1, x % 3 == 2], [-2, 2])
    weights = np.where(is_heavy, 1000.0, 1.0)
    tree = grown(x[:, None], y, weights, max_depth=1, min_samples_leaf=20).tree_
    assert tree.impurity[1:] @ tree.weight[1:] == pytest.approx(best_error(x[:, None], y, weights, 20), rel=1e-12)


@pytest.mark.parametrize("weighted", [False, True])
def test_it_is_scikit_learns_tree(weighted):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(400, 3)).astype(np.float32)
    y = 3 * X[:, 0] + X[:, 1] ** 2 + rng.normal(size=400)
    weights = rng.uniform(1, 3, 400) if weighted else None
    theirs = DecisionTreeRegressor(criterion="absolute_error", max_depth=2).fit(X, y, weights)
    np.testing.assert_allclose(grown(X, y, weights, max_depth=2).predict(X), theirs.predict(X))


def test_an_even_node_takes_the_middle_of_its_two_medians():
    assert grown(np.zeros((4, 1)), [1.0, 2.0, 5.0, 100.0]).predict([[0]]) == 3.5


@pytest.mark.parametrize("kind", [CARTRegressor, RandomForestRegressor, ExtraTreesRegressor])
def test_wild_values_hide_neither_a_cut_nor_a_set_of_levels(kind):
    rng = np.random.default_rng(2)
    X = pd.DataFrame({"x": rng.integers(0, 2, 900), "noise": rng.random(900), "text": rng.choice(list("abcde"), 900)})
    truth = 4.0 * X["x"] + 2 * X["text"].isin(["b", "e"])
    y = truth + rng.normal(0, 0.2, 900) + 1e5 * (rng.random(900) < 0.05)
    limits = {} if kind is CARTRegressor else {"n_estimators": 10, "min_samples_leaf": 15}
    model = kind(criterion="absolute_error", **limits).fit(X, y)
    assert np.abs(model.predict(X) - truth).mean() < 0.2


def test_edits_and_views_keep_to_medians():
    rng = np.random.default_rng(3)
    X = pd.DataFrame(rng.normal(size=(80, 2)), columns=["a", "b"])
    y = np.exp(X["a"].to_numpy() + rng.normal(size=80))
    weights = rng.uniform(1, 2, 80)
    model = grown(X, y, weights, max_depth=3)
    edited = model.with_split(X, y, 1, feature="b", threshold=0.0, sample_weight=weights)
    assert_holds_medians(edited, X, y, weights)
    best = model.splits(X, y, sample_weight=weights).iloc[0]
    assert best["gain"] == pytest.approx(model.tree_.gain[0] / weights.sum())
    assert {"median", "holdout_mean"} <= set(model.rules(X, y))
    assert "Weighted median" in model.to_svg()


@pytest.mark.parametrize("kind", [CARTRegressor, RandomForestRegressor])
def test_constraints_and_dask_are_refused_by_name(kind):
    X = np.arange(40.0)[:, None]
    with pytest.raises(ValueError, match="'absolute_error' cannot go with monotonic_cst"):
        kind(criterion="absolute_error", monotonic_cst=[1]).fit(X, X[:, 0])
    dask_array = pytest.importorskip("dask.array")
    with pytest.raises(ValueError, match="'absolute_error' cannot go with a Dask table"):
        kind(criterion="absolute_error").fit(dask_array.from_array(X), dask_array.from_array(X[:, 0]))
