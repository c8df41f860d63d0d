"""Rare events, wild targets, codes among amounts, and groups with no events."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from treejit import CARTClassifier, CARTRegressor, GradientBoostingRegressor, RandomForestRegressor

in_memory_and_on_dask = pytest.mark.parametrize("on_dask", [False, True])


def fitted(model, X, y, on_dask):
    if not on_dask:
        return model.fit(X, y)
    table = dd.from_pandas(X.assign(y=y), npartitions=3)
    return model.fit(table[list(X)], table.y)


def normal_table(rng, n_rows):
    return pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=list("abc"))


@in_memory_and_on_dask
def test_one_event_in_a_thousand_is_learnt(on_dask):
    rng = np.random.default_rng(0)
    X, new = normal_table(rng, 60_000), normal_table(rng, 100_000)
    y, y_new = (rng.random(len(table)) < expit(1.5 * table.a - 8) for table in (X, new))
    model = fitted(CARTClassifier(), X, y, on_dask)
    assert roc_auc_score(y_new, model.predict_proba(new)[:, 1]) > 0.65  # The root has 0.5.


def test_rare_events_at_random_give_the_root():
    rng = np.random.default_rng(0)
    assert CARTClassifier().fit(normal_table(rng, 30_000), rng.random(30_000) < 0.002).get_n_leaves() == 1


@in_memory_and_on_dask
@pytest.mark.parametrize("wild", [[999_999], [-1e12, 5_000, 5_000]])
def test_wild_targets_leave_the_other_rows_their_tree(wild, on_dask):
    rng = np.random.default_rng(1)
    X = normal_table(rng, 2_000)
    y = 4 * X.a.to_numpy() + rng.normal(size=len(X))
    y[: len(wild)] = wild
    assert np.median(abs(fitted(CARTRegressor(cv=3), X, y, on_dask).predict(X) - 4 * X.a)) < 0.5


def test_a_wild_target_that_is_only_held_out():
    rng = np.random.default_rng(2)
    X = normal_table(rng, 2_000)
    y = np.append(1e7, 4 * X.a[1:])
    model = CARTRegressor(cv=[(np.arange(500, 2_000), np.arange(500))]).fit(X, y)
    assert np.median(abs(model.predict(X) - y)) < 0.1


def test_skewed_noise_gives_the_root():
    rng = np.random.default_rng(3)
    assert CARTRegressor().fit(normal_table(rng, 3_000), rng.lognormal(0, 2, 3_000)).get_n_leaves() == 1


@in_memory_and_on_dask
@pytest.mark.parametrize(("code", "n_rows"), [(-999, 3), (999_999, 1), (0, 15)])
def test_a_code_is_cut_from_its_neighbours(code, n_rows, on_dask):
    X = pd.DataFrame({"x": np.append(np.random.default_rng(4).normal(size=20_000), [code] * n_rows)})
    forest = RandomForestRegressor(n_estimators=1, bootstrap=False, min_samples_leaf=1)
    y = 1.0 * (X.x == code)
    assert fitted(forest, X, y, on_dask).predict(X) == pytest.approx(y)


@in_memory_and_on_dask
@pytest.mark.parametrize(
    "model",
    [
        CARTRegressor(criterion="poisson"),
        CARTRegressor(criterion="poisson", max_depth=2, monotonic_cst={"x": 1}),
        RandomForestRegressor(criterion="poisson", n_estimators=5),
        GradientBoostingRegressor(loss="poisson", n_estimators=40, learning_rate=0.3, early_stopping=False),
    ],
)
def test_a_group_with_no_events_gets_a_small_rate(model, on_dask):
    X = pd.DataFrame({"x": np.arange(600) % 3})
    rates = fitted(model, X, np.random.default_rng(5).poisson(2 * X.x), on_dask).predict(X[:3])
    assert 0 < rates[0] < 0.05
    assert rates[1:] == pytest.approx([2, 4], rel=0.15)


def rare_claims():
    rng = np.random.default_rng(7)
    X = pd.DataFrame(rng.normal(size=(4000, 2)), columns=["x", "z"])
    years = rng.uniform(0.5, 1, len(X))
    return X, rng.poisson(0.05 * years * np.exp(X.x / 2)), years


@pytest.mark.parametrize(
    "model",
    [
        CARTRegressor(criterion="poisson", prune=None),
        RandomForestRegressor(criterion="poisson", n_estimators=3, bootstrap=False, max_features=1),
    ],
)
def test_rates_for_groups_with_no_events_add_nothing_to_the_total(model):
    X, claims, years = rare_claims()
    rates = model.fit(X, claims / years, years).predict(X)
    assert rates.min() > 0
    assert rates @ years == pytest.approx(claims.sum())


def test_rates_for_groups_with_no_events_keep_a_constraint():
    X, claims, years = rare_claims()
    model = CARTRegressor(criterion="poisson", prune=None, monotonic_cst={"x": 1}).fit(X, claims / years, years)
    for z in np.linspace(-2, 2, 21):
        assert (np.diff(model.predict(X.sort_values("x").assign(z=z))) >= 0).all()


def test_an_edit_can_set_apart_rows_with_no_events():
    X = pd.DataFrame({"x": np.arange(400.0)})
    y = np.random.default_rng(6).poisson(3.0 * (X.x >= 200))
    model = CARTRegressor(criterion="poisson", max_depth=2).fit(X, y)
    for node in (0, 1):
        rates = model.with_split(X, y, node, feature="x", threshold=50).predict(X[:190])
        assert 0 < rates.min() <= rates.max() < 0.05
