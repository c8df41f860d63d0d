"""Where events are rare, a default forest chooses its leaf size, and so predicts the right number of them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import treejit
from tests.estimators import answers
from treejit.data.targets import Target
from treejit.learners.forest.leaf_size import count_rare_events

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
    assert model.min_samples_leaf_ == model[0].min_samples_leaf == model[0].min_samples_leaf_ > 1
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
    with pytest.raises(ValueError, match="y runs from -1"):
        treejit.RandomForestRegressor(2, criterion="poisson").fit(table.drop(columns="y"), table["y"] - 1)


def test_events_are_counted_as_rows_when_the_others_are_sampled_and_weighted():
    rng = np.random.default_rng(0)
    y = np.arange(2_000) < 400
    weights = np.where(y, 1, 30.5)  # By weight, under 20 of the rows are events.
    model = treejit.RandomForestClassifier(N_TREES).fit(rng.normal(size=(2_000, 8)), y, weights)
    found = model.predict_proba(rng.normal(size=(20_000, 8)))[:, 1].mean()
    assert found == pytest.approx(np.average(y, weights=weights), rel=0.1)


@pytest.mark.parametrize(("n_events", "expected"), [(20, 20), (149, 149), (150, 0)])
@pytest.mark.parametrize("unit", [0.1, 0.7, 1 / 3, 1e6])
def test_the_weights_unit_does_not_decide_what_is_rare(n_events, expected, unit):
    codes = (np.arange(1_000) < n_events).astype(np.int32)
    assert count_rare_events(Target(codes, np.full(1_000, unit), np.arange(2))) == expected


def test_one_unlucky_pilot_does_not_end_the_search():
    for seed in (13, 15):
        rng = np.random.default_rng(seed)
        model = treejit.RandomForestRegressor(1).fit(rng.normal(size=(3_000, 8)), rng.poisson(0.05, 3_000))
        assert model.min_samples_leaf_ >= 16
