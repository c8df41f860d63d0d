"""Every split is the best that a search of all splits would find."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests import oracles
from treejit import CARTClassifier, CARTRegressor

TASKS = [("gini", 2), ("entropy", 2), ("gini", 5), ("entropy", 4), ("squared_error", 0), ("poisson", 0)]


def awkward_table(rng, n):
    X = pd.DataFrame(
        {
            "smooth": rng.normal(size=n).astype(np.float32),
            "repeats": rng.integers(-150, 150, n),
            "few": rng.integers(0, 4, n).astype(np.int8),
            "skewed": rng.lognormal(0, 6, n) * (rng.random(n) < 0.6),
            "gappy": np.where(rng.random(n) < 0.3, np.nan, rng.normal(size=n).round(2)),
            "narrow": np.where(rng.random(n) < 0.01, -999, 1e6 + rng.random(n)),
            "wide": 2**60 + rng.integers(0, 5000, n),
            "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 10**7, n), "s"),
            "text": pd.Series(rng.choice([*"abcdef", None], n), dtype=object),
            "infinite": rng.choice([-np.inf, -0.0, 0.0, 1.0, np.inf, np.nan], n),
        }
    )
    parts = [X[name].rank(pct=True).fillna(rng.random()).to_numpy(float) for name in X]
    return X, sum(rng.normal() * np.sin(rng.uniform(2, 9) * part) for part in parts)


def make_target(rng, signal, criterion, n_classes):
    noisy = signal + rng.standard_t(3, len(signal))
    if n_classes:
        return np.digitize(noisy, np.quantile(noisy, np.sort(rng.uniform(0.05, 0.95, n_classes - 1))))
    return rng.poisson(np.exp(signal / 2)).astype(float) if criterion == "poisson" else noisy


def assert_exact(X, y, weights, criterion, max_depth, min_leaf=1):
    estimator = CARTClassifier if criterion in ("gini", "entropy") else CARTRegressor
    model = estimator(criterion=criterion, max_depth=max_depth, min_samples_leaf=min_leaf, level_penalty=0)
    model.fit(X, y, weights)
    tree, rows = model.tree_, oracles.rows_by_node(model, X)
    weights = np.ones(len(y)) if weights is None else weights
    costs = [oracles.node_cost(y[r], weights[r], criterion) for r in rows]
    for node, here in enumerate(rows):
        assert tree.n_samples[node] == len(here) >= min_leaf
        assert tree.impurity[node] * tree.weight[node] == pytest.approx(costs[node], rel=1e-7, abs=1e-7)
        if tree.depth[node] == max_depth or len(set(y[here])) == 1:
            assert tree.n_children[node] == 0
            continue
        best = oracles.best_gain(X.iloc[here], y[here], weights[here], criterion, min_leaf)
        assert (best is None) == (tree.n_children[node] == 0)
        if best is not None:
            achieved = costs[node] - sum(costs[child] for child in tree.children_of(node))
            assert [achieved, tree.gain[node]] == pytest.approx([best, best], abs=1e-9 * costs[node] + 1e-10)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("n_rows", "max_depth", "min_leaf"), [(120, 30, 1), (600, 5, 9), (6000, 5, 1), (30_000, 3, 900)]
)
@pytest.mark.parametrize(("criterion", "n_classes"), TASKS)
def test_every_node_matches_brute_force(criterion, n_classes, n_rows, max_depth, min_leaf, weighted):
    rng = np.random.default_rng([n_rows, n_classes, weighted, len(criterion)])
    X, signal = awkward_table(rng, n_rows)
    weights = rng.lognormal(0, 1.5, n_rows) if weighted else None
    assert_exact(X, make_target(rng, signal, criterion, n_classes), weights, criterion, max_depth, min_leaf)


@pytest.mark.parametrize(("criterion", "n_classes"), TASKS)
def test_pure_noise_where_the_bounds_rule_out_least(criterion, n_classes):
    rng = np.random.default_rng(n_classes)
    X = awkward_table(rng, 40_000)[0][["smooth", "skewed", "gappy", "narrow", "time"]]
    assert_exact(X, make_target(rng, np.zeros(len(X)), criterion, n_classes), None, criterion, 3)


def test_faint_signal_beside_a_huge_one():
    rng = np.random.default_rng(0)
    X, signal = awkward_table(rng, 8000)
    y = signal + 1e9 * (X["smooth"] > -0.5).to_numpy()
    model = CARTRegressor(max_depth=4).fit(X, y)
    for node, here in enumerate(oracles.rows_by_node(model, X)[:15]):
        best = oracles.best_gain(X.iloc[here], y[here], np.ones(len(here)), "squared_error")
        assert model.tree_.gain[node] == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("n_levels", [40, 700])
def test_many_levels_are_divided_by_their_means(n_levels):
    rng = np.random.default_rng(n_levels)
    codes = np.arange(30 * n_levels).repeat(3) % n_levels
    y = rng.normal(size=n_levels)[codes] + rng.normal(size=len(codes))
    means = pd.DataFrame({"mean": pd.Series(y).groupby(codes).transform("mean")})
    model = CARTRegressor(max_depth=1).fit(pd.DataFrame({"x": [f"level{code}" for code in codes]}), y)
    assert model.tree_.gain[0] == pytest.approx(oracles.best_gain(means, y, np.ones(len(y)), "squared_error"))


@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 5, "min_samples_leaf": 20},
        {"min_samples_split": 0.05, "min_samples_leaf": 0.004},
        {"max_leaf_nodes": 23},
        {"min_impurity_decrease": 0.002},
        {"ccp_alpha": 0.002},
    ],
    ids=str,
)
@pytest.mark.parametrize(("criterion", "n_classes"), TASKS)
def test_partition_equals_scikit_learn(criterion, n_classes, limits):
    rng = np.random.default_rng(n_classes)
    X = rng.normal(size=(5000, 6)).astype(np.float32)
    y = make_target(rng, X[:, 0] * X[:, 1] + np.sin(3 * X[:, 2]), criterion, n_classes)
    weights = rng.uniform(0.5, 2, len(y))  # Unequal weights leave no ties.
    ours, theirs = (CARTClassifier, DecisionTreeClassifier) if n_classes else (CARTRegressor, DecisionTreeRegressor)
    limits = {"min_samples_leaf": 10, "criterion": criterion} | limits
    ours, theirs = ours(**limits).fit(X, y, weights), theirs(**limits, random_state=0).fit(X, y, weights)
    assert oracles.same_partition(ours.apply(X), theirs.apply(X))
    assert ours.get_depth() == theirs.get_depth()
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))
