import numpy as np
import pytest
from scipy import stats

import treejit
from treejit.data.tables import read_table
from treejit.data.training import read_known_target
from treejit.tree.figures import node_figures


def figures_and_members(model, X, y, weights):
    tree, leaves = model.tree_, model.apply(X)
    members = np.arange(tree.node_count)[:, None] == leaves
    for node in range(tree.node_count - 1, 0, -1):
        members[tree.parent[node]] |= members[node]
    target = read_known_target(read_table(X), y, weights, getattr(model, "classes_", None))
    return node_figures(tree, leaves, target), members


@pytest.mark.parametrize("weighted", [False, True])
def test_means_and_variances_are_those_of_each_nodes_rows(weighted):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    y, weights = 1e9 + X[:, 0] + rng.normal(size=400), rng.integers(1, 4, 400) if weighted else np.ones(400)
    model = treejit.CARTRegressor(max_depth=3, min_samples_leaf=5).fit(X, y)
    figures, members = figures_and_members(model, X, y, weights)
    for node, rows in enumerate(members):
        assert figures.n_samples[node] == rows.sum()
        assert figures.n_effective[node] == pytest.approx(weights[rows].sum() ** 2 / (weights[rows] ** 2).sum())
        assert figures.value[node, 0] - 1e9 == pytest.approx(np.average(y[rows] - 1e9, weights=weights[rows]), abs=1e-5)
        assert figures.variance[node] == pytest.approx(np.cov(y[rows], aweights=weights[rows], ddof=0), rel=1e-4)
        if not weighted:
            expected = stats.ttest_1samp(y[rows] - 1e9, 0).confidence_interval(0.9)
            assert [end[node, 0] - 1e9 for end in figures.intervals(0.9)] == pytest.approx(expected, abs=1e-4)


def test_shares_have_wilson_intervals_and_empty_nodes_have_none():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300, 2))
    y = np.digitize(X[:, 0] + rng.normal(size=300), [-1, 1])
    model = treejit.CARTClassifier(max_depth=4).fit(X, y)
    figures, members = figures_and_members(model, X[:20], y[:20], None)
    low, high = figures.intervals()
    assert not members.any(axis=1).all()
    for node, rows in enumerate(members):
        if rows.any():
            expected = stats.binomtest(int((y[:20][rows] == 1).sum()), int(rows.sum())).proportion_ci(method="wilson")
            assert (low[node, 1], high[node, 1]) == pytest.approx(expected)
        else:
            assert np.isnan([figures.value[node], low[node], high[node]]).all()
