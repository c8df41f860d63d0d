"""A regression forest's quantiles."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import treejit
from treejit import ExtraTreesRegressor, RandomForestRegressor
from treejit.predict.marginal import SCORES


def table(n_rows, seed):
    """The mean and the noise grow with the first column. Trees split only where the mean changes."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 4))
    return X, 10 + 3 * X[:, 0] + (0.2 + X[:, 0]) * rng.normal(size=n_rows)


@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(),
        ExtraTreesRegressor(),
        RandomForestRegressor(n_estimators=10, min_samples_leaf=50),
        RandomForestRegressor(n_estimators=10, min_samples_leaf=50, criterion="poisson"),
        RandomForestRegressor(n_estimators=10, min_samples_leaf=50, criterion="absolute_error"),
    ],
    ids=repr,
)
def test_an_interval_covers_new_rows_and_follows_the_noise(model):
    X, y = table(2000, 1)
    low, high = model.fit(*table(1500, 0)).predict_quantiles(X, [0.05, 0.95]).T
    assert 0.85 < np.mean((low <= y) & (y <= high)) < 0.94
    width = high - low
    assert width[X[:, 0] > 0.8].mean() > 1.3 * width[X[:, 0] < 0.2].mean()


def test_the_columns_of_a_training_row_get_an_interval_as_wide_as_others():
    X, y = table(1000, 0)
    model = ExtraTreesRegressor().fit(X, y)
    known, new = (np.diff(model.predict_quantiles(rows, [0.05, 0.95])).mean() for rows in (X, table(1000, 1)[0]))
    assert known > 0.8 * new
    assert np.isin(model.predict_quantiles(X, [0, 1]), y).all()


def test_without_stand_ins_deep_trees_give_the_quantiles_of_their_predictions(monkeypatch):
    monkeypatch.setattr("treejit.predict.quantiles.FEWEST_ROWS", 1)
    X = table(2500, 1)[0]
    model = RandomForestRegressor().fit(*table(200, 0))
    shares = [0, 0.95, 0.05, 0.5, 1]
    expected = np.quantile([tree.predict(X) for tree in model.estimators_], shares, axis=0, method="weibull").T
    np.testing.assert_allclose(model.predict_quantiles(X, shares), expected)
    np.testing.assert_allclose(model.predict_quantiles(X, 0.5), expected[:, 3])
    assert model.predict_quantiles(X[:0], shares).shape == (0, 5)


def test_one_wide_leaf_has_the_shape_of_the_targets_even_from_a_file(tmp_path):
    y = np.random.default_rng(0).exponential(size=1000)
    RandomForestRegressor(n_estimators=1, bootstrap=False).fit(np.zeros((1000, 1)), y).save(tmp_path / "forest")
    shares = [0.1, 0.3, 0.9]
    found = treejit.load(tmp_path / "forest").predict_quantiles([[0]], shares)[0]
    np.testing.assert_allclose(found, np.quantile(y, shares), rtol=0.05)


def test_a_narrow_leaf_is_normal_whatever_the_others_hold():
    X = np.arange(3000)[:, None] % 3
    y = 100 * X[:, 0] + np.random.default_rng(0).normal(size=3000)
    found = RandomForestRegressor(n_estimators=1, bootstrap=False).fit(X, y).predict_quantiles([[1]], [0.05, 0.7])[0]
    np.testing.assert_allclose(found, norm.ppf([0.05, 0.7], y[1::3].mean(), y[1::3].std()), atol=0.01)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("first", [0, -200], ids=["plain", "one refund"])
def test_costs_that_are_mostly_zero(sign, first):
    """With a chance of 0.2, a cost is exponential with a mean of 100."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10_000, 3))
    y = (rng.random(len(X)) < 0.2) * rng.exponential(100, len(X))
    y[0] = first
    shares = 0.5 + sign * np.array([-0.4, 0, 0.4, 0.45])
    found = sign * RandomForestRegressor(30).fit(X, sign * y).predict_quantiles(X[:1_000] / 2, shares)
    assert not found[:, :2].any()
    np.testing.assert_allclose(found[:, 2:].mean(axis=0), 100 * np.log([2, 4]), rtol=0.15)


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
def test_costs_with_a_long_tail(criterion):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 3))
    y = rng.lognormal(X[:, 0] / 2, 1.2)
    model = RandomForestRegressor(30, criterion=criterion).fit(X[:10_000], y[:10_000])
    assert model.min_samples_leaf_ > 1
    shares = [0.05, 0.25, 0.5, 0.75, 0.95]
    covered = y[10_000:, None] <= model.predict_quantiles(X[10_000:], shares)
    np.testing.assert_allclose(covered.mean(axis=0), shares, atol=0.06)


def test_on_dask():
    dd = pytest.importorskip("dask.dataframe")
    X, y = table(300, 0)
    frame = pd.DataFrame(X).add_prefix("x")
    lazy = dd.from_pandas(frame.assign(y=y), 2)
    model = RandomForestRegressor(n_estimators=2, ccp_alpha=0.05).fit(lazy[list(frame)], lazy["y"])
    assert 1 < model.estimators_[0].get_n_leaves() < 20
    assert model._y_range_ == (y.min(), y.max())
    np.testing.assert_allclose(np.mean(y[:, None] <= model._marginal_, axis=0), norm.cdf(SCORES), atol=0.03)
    expected = pd.DataFrame(model.predict_quantiles(frame, [0.1, 0.9]), columns=["0.1", "0.9"])
    pd.testing.assert_frame_equal(model.predict_quantiles(lazy, [0.1, 0.9]).compute(), expected)


def test_what_is_refused():
    X, y = table(50, 0)
    for quantiles in (95, [0.5, np.nan], "median"):
        with pytest.raises(ValueError, match="quantiles must be a number from 0 to 1"):
            RandomForestRegressor(n_estimators=2).fit(X, y).predict_quantiles(X, quantiles)
    with pytest.raises(ValueError, match="one target"):
        RandomForestRegressor(n_estimators=2).fit(X, np.column_stack([y, y])).predict_quantiles(X, 0.5)


def test_a_constraint_leaves_no_quantiles():
    X, y = table(100, 0)
    for directions in ([1, 0, 0, 0], {0: 1}):
        with pytest.raises(ValueError, match="monotonic_cst"):
            RandomForestRegressor(n_estimators=2, monotonic_cst=directions).fit(X, y).predict_quantiles(X, 0.5)
    free, plain = (RandomForestRegressor(n_estimators=2, monotonic_cst=own).fit(X, y) for own in ([0] * 4, None))
    np.testing.assert_array_equal(free.predict_quantiles(X, 0.5), plain.predict_quantiles(X, 0.5))
