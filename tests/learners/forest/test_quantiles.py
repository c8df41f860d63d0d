"""A regression forest's quantiles."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import treejit
from treejit import ExtraTreesRegressor, RandomForestRegressor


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


def test_one_leaf_is_normal_within_the_range_of_training_even_from_a_file(tmp_path):
    y = np.random.default_rng(0).exponential(size=500)
    RandomForestRegressor(n_estimators=1, bootstrap=False).fit(np.zeros((500, 1)), y).save(tmp_path / "forest")
    found = treejit.load(tmp_path / "forest").predict_quantiles([[0]], [0.02, 0.3, 0.9])[0]
    np.testing.assert_allclose(found, [y.min(), *norm.ppf([0.3, 0.9], y.mean(), y.std())], rtol=1e-3)


def test_on_dask():
    dd = pytest.importorskip("dask.dataframe")
    X, y = table(300, 0)
    frame = pd.DataFrame(X).add_prefix("x")
    lazy = dd.from_pandas(frame.assign(y=y), 2)
    model = RandomForestRegressor(n_estimators=2, ccp_alpha=0.05).fit(lazy[list(frame)], lazy["y"])
    assert 1 < model.estimators_[0].get_n_leaves() < 20
    assert model._y_range_ == (y.min(), y.max())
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
