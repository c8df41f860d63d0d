"""Where events are rare, a default forest chooses its leaf size, and so predicts the right number of them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import treejit
from tests.estimators import answers

N_TREES = 30


def claims(n_rows=6_000, seed=0):
    """The columns, the counts and the true rates."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(np.rint(3 * rng.normal(size=(n_rows, 8))))
    rates = 0.05 * np.exp(X[0].to_numpy() / 6)
    return X, rng.poisson(rates), rates


@pytest.mark.parametrize("kind", [treejit.RandomForestRegressor, treejit.ExtraTreesRegressor])
def test_rare_counts_get_the_right_total(kind):
    X, y, _ = claims()
    new, _, rates = claims(20_000, seed=1)
    chosen = kind(N_TREES).fit(X, y).predict(new)
    smallest = kind(N_TREES, min_samples_leaf=1).fit(X, y).predict(new)
    assert smallest.mean() > 1.2 * y.mean()
    assert chosen.mean() == pytest.approx(y.mean(), rel=0.04)
    assert np.mean((chosen - rates) ** 2) < np.mean((smallest - rates) ** 2) / 4


@pytest.mark.parametrize(("sign", "shift"), [(1, 0), (-1, 1_000)])
def test_a_long_tail_gets_the_right_total(sign, shift):
    X = claims()[0]
    costs = np.random.default_rng(0).lognormal(X[0] / 10, 1.5)
    model = treejit.RandomForestRegressor(N_TREES).fit(X, shift + sign * costs)
    assert sign * (model.predict(claims(20_000, seed=1)[0]).mean() - shift) == pytest.approx(costs.mean(), rel=0.04)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_rare_classes_get_the_right_total(n_classes):
    X, counts, _ = claims()
    y = np.where(counts > 0, 1 + np.arange(len(X)) % (n_classes - 1), 0)
    model = treejit.RandomForestClassifier(N_TREES).fit(X, y)
    assert 1 - model.predict_proba(claims(20_000, seed=1)[0])[:, 0].mean() == pytest.approx(np.mean(y > 0), rel=0.04)


def test_events_that_the_columns_decide_keep_small_leaves():
    X = np.random.default_rng(0).normal(size=(6_000, 4))
    y = (X[:, 0] > 0.8) & (X[:, 1] + X[:, 2] > 1.2)
    assert treejit.RandomForestClassifier(N_TREES).fit(X, y).min_samples_leaf_ == 1


@pytest.mark.parametrize("options", [{"max_depth": 20}, {"min_samples_split": 3}, {"criterion": "absolute_error"}])
def test_other_limits_turn_it_off(options):
    X, y, _ = claims(2_000)
    assert treejit.RandomForestRegressor(1, **options).fit(X, y).min_samples_leaf_ == 1


def test_usual_targets_keep_leaves_of_one_row():
    X, y, _ = claims(2_000)
    assert treejit.RandomForestRegressor(1).fit(X, y + X[1]).min_samples_leaf_ == 1
    assert treejit.RandomForestClassifier(1, class_weight="balanced").fit(X, y > 0).min_samples_leaf_ == 1


def test_it_is_the_forest_of_that_size_however_it_is_fitted(tmp_path):
    X, y, _ = claims()
    model = treejit.RandomForestRegressor(8).fit(X, y)
    assert model.min_samples_leaf_ == model.estimators_[0].min_samples_leaf > 1
    order = np.random.default_rng(0).permutation(len(X))
    clone(model).set_params(n_estimators=3, warm_start=True).fit(X, y).save(tmp_path / "forest.treejit")
    others = [
        clone(model).set_params(min_samples_leaf=model.min_samples_leaf_).fit(X, y),
        clone(model).set_params(n_jobs=1).fit(X.iloc[order], y[order]),
        treejit.load(tmp_path / "forest.treejit").set_params(n_estimators=8).fit(X, y),
    ]
    for other in others:
        np.testing.assert_allclose(answers(other, X), answers(model, X), rtol=1e-12)


def test_a_dask_table_gets_the_size_of_memory():
    dd = pytest.importorskip("dask.dataframe")
    X, y, _ = claims()
    table = dd.from_pandas(X.add_prefix("x").assign(y=y), npartitions=3)
    spread = treejit.RandomForestRegressor(2).fit(table.drop(columns="y"), table["y"])
    assert spread.min_samples_leaf_ == treejit.RandomForestRegressor(2).fit(X, y).min_samples_leaf_ > 1


def test_quantiles_of_costs_that_are_mostly_zero():
    """With a chance of 0.2, a cost is exponential with a mean of 100."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, 3))
    y = (rng.random(len(X)) < 0.2) * rng.exponential(100, len(X))
    found = treejit.RandomForestRegressor(N_TREES).fit(X, y).predict_quantiles(X[:1_000] / 2, [0.5, 0.9, 0.95])
    assert not found[:, 0].any()
    np.testing.assert_allclose(found[:, 1:].mean(axis=0), 100 * np.log([2, 4]), rtol=0.15)
