"""Interaction constraints."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor

from treejit import GradientBoostingRegressor

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.integers(0, 8, (9000, 5)), columns=list("abcde"))
Y = (X.a - 3) * (X.b - 2) + (X.b - 4) * (X.c - 3) + (X.a - 3) * (X.c - 2) + X.d * X.e / 2 + X.c
Y += RNG.normal(size=len(X))


def columns_on_paths(model):
    found = set()
    for tree in model.ensemble_:
        above = [frozenset()]
        for parent in tree.parent[1:]:
            above.append(above[parent] | {X.columns[tree.feature[parent]]})
        found |= {"".join(sorted(names)) for names in above}
    return found


@pytest.mark.parametrize("policy", ["depthwise", "leafwise", "symmetric"])
@pytest.mark.parametrize(
    ("constraints", "largest"),
    [
        ([["a", "b"], {"b", "c"}], "ab bc de"),
        ([[0, 1, 2]], "abc de"),
        ("no_interactions", "a b c d e"),
        ("pairwise", "ab ac ad ae bc bd be cd ce de"),
    ],
)
def test_paths_keep_to_one_group(policy, constraints, largest):
    model = GradientBoostingRegressor(n_estimators=30, grow_policy=policy, interaction_cst=constraints, max_features=2)
    found = columns_on_paths(model.set_params(n_jobs=2).fit(X, Y))
    assert all(any(set(path) <= set(group) for group in largest.split()) for path in found)
    assert constraints == "pairwise" or found >= set(largest.split())


@pytest.mark.parametrize("constraints", [[[0, 1], [1, 2]], "pairwise", "no_interactions"])
def test_the_fit_is_scikit_learns(constraints):
    common = {"interaction_cst": constraints, "max_depth": 4, "min_samples_leaf": 20, "l2_regularization": 1}
    expected = HistGradientBoostingRegressor(max_iter=8, **common).fit(X, Y).predict(X)
    found = GradientBoostingRegressor(n_estimators=8, **common).fit(X, Y).predict(X)
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [(["a", "b"], "list of groups"), ("pairs", "'pairwise'"), ([["a", "B"]], "lacks: 'B'"), ([[0, 5]], "lacks: 5")],
)
def test_mistakes_are_named(constraints, message):
    with pytest.raises(ValueError, match=message):
        GradientBoostingRegressor(interaction_cst=constraints).fit(X, Y)


def test_the_automatic_fit_keeps_to_the_groups():
    model = GradientBoostingRegressor(interaction_cst=[["a", "b"]], effort=0.3).fit(X[:600], Y[:600])
    assert all(set(path) <= set("ab") or set(path) <= set("cde") for path in columns_on_paths(model))
