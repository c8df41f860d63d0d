"""A column that is added to the raw score."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics

from tests.mixed import mixed_table
from treejit import GradientBoostingClassifier, GradientBoostingRegressor

PLAIN, SIGNAL = mixed_table(2000)
RNG = np.random.default_rng(0)
BASE = RNG.normal(size=len(PLAIN))
X = PLAIN.assign(base=BASE)
Y = np.asarray(SIGNAL, float)
COUNTS = RNG.poisson(np.exp(Y / 3 + BASE))
WEIGHTS = RNG.uniform(0.5, 2, len(Y))


def regressor(**parameters):
    return GradientBoostingRegressor(**{"n_estimators": 10, "offset": "base"} | parameters)


@pytest.mark.parametrize("loss", ["squared_error", "huber", "absolute_error"])
def test_it_is_a_fit_to_what_the_offset_leaves(loss):
    model = regressor(loss=loss, max_features=0.5).fit(X, Y + BASE)
    expected = regressor(loss=loss, max_features=0.5, offset=None).fit(PLAIN, Y).predict(PLAIN) + BASE
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-6)
    np.testing.assert_allclose(list(model.staged_predict(X))[-1], expected, atol=1e-6)
    assert model.predict_one(X.iloc[3]) == pytest.approx(expected[3], abs=1e-6)
    np.testing.assert_array_equal(model.shap_values(X)[:, -1], BASE)
    assert model.feature_importances_[-1] == 0


@pytest.mark.parametrize(("power", "y"), [(1, COUNTS), (1.3, COUNTS), (2, COUNTS + 0.5)])
def test_the_start_is_the_best_constant(power, y):
    model = regressor(loss="tweedie", power=power, n_estimators=1).fit(X, y, WEIGHTS)
    best = WEIGHTS @ (y * np.exp((1 - power) * BASE)) / (WEIGHTS @ np.exp((2 - power) * BASE))
    assert np.exp(model.ensemble_.base[0]) == pytest.approx(best, rel=1e-9)


def test_two_classes_start_calibrated_and_validate_with_their_offsets():
    y = RNG.random(len(Y)) < expit(Y + 2 * BASE - 2)
    model = GradientBoostingClassifier(n_estimators=10, offset="base")
    model.fit(X[:1500], y[:1500], X_val=X[1500:], y_val=y[1500:])
    assert expit(model.ensemble_.base + BASE[:1500]).mean() == pytest.approx(y[:1500].mean(), rel=1e-9)
    found = model.loss_curve_["validation"][model.n_estimators_]
    assert found == pytest.approx(metrics.log_loss(y[1500:], model.predict_proba(X[1500:])))


def test_a_function_sees_the_offset_in_the_raw_score():
    own = regressor(loss=lambda y, raw: (raw - y, np.ones_like(y))).fit(X, Y + BASE)
    np.testing.assert_allclose(own.predict(X), regressor().fit(X, Y + BASE).predict(X), atol=1e-6)


def test_twice_the_exposure_is_twice_the_count_in_any_order_of_rows():
    model = regressor(loss="poisson", subsample=0.7).fit(X, COUNTS)
    many = pd.concat([X] * 20)
    np.testing.assert_allclose(model.predict(many.assign(base=many.base + np.log(2))), 2 * model.predict(many))
    reversed_fit = regressor(loss="poisson", subsample=0.7).fit(X[::-1], COUNTS[::-1])
    np.testing.assert_allclose(reversed_fit.predict(X), model.predict(X), rtol=1e-9)


def test_the_offset_may_be_the_only_column_of_an_array():
    model = regressor(offset=0).fit(BASE[:, None], BASE + 3)
    np.testing.assert_allclose(model.predict([[1], [5]]), [4, 8])


@pytest.mark.parametrize(
    ("parameters", "table", "message"),
    [
        ({"offset": "Base"}, X, "offset names columns that X lacks: 'Base'.*'base'"),
        ({"offset": BASE}, X, "must name a column of X"),
        ({}, X.assign(base=np.where(BASE > 0, "high", "low")), "must hold plain numbers"),
        ({}, X.assign(base=np.append(np.nan, BASE[1:])), "'base' has 1 missing"),
        ({}, X.assign(base=np.append(-np.inf, BASE[1:])), "1 infinite.*exposure of 0"),
        ({"loss": "poisson"}, X.assign(base=365 * expit(BASE)), "Pass np.log"),
    ],
)
def test_a_fit_refuses_what_is_no_offset(parameters, table, message):
    with pytest.raises(ValueError, match=message):
        regressor(**parameters).fit(table, COUNTS)


def test_many_classes_are_refused():
    with pytest.raises(ValueError, match="two classes, but y has 3"):
        GradientBoostingClassifier(offset="base").fit(X, COUNTS.clip(0, 2))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (PLAIN, "missing columns.*'base'"),
        (X.assign(base=np.nan), "missing value"),
        (X.assign(base="a"), "held numbers"),
    ],
)
def test_new_rows_need_their_offsets(table, message):
    model = regressor().fit(X, Y)
    for call in (model.predict, model.shap_values, lambda rows: model.predict_one(rows.iloc[0])):
        with pytest.raises(ValueError, match=message):
            call(table)
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y, X_val=table, y_val=Y)


def test_the_automatic_fit_adds_the_offset_wherever_it_measures():
    model = regressor(loss="poisson", n_estimators="auto", effort=0.3)
    model.fit(X[:1500], COUNTS[:1500], X_val=X[1500:], y_val=COUNTS[1500:])
    found = metrics.mean_poisson_deviance(COUNTS[1500:], model.predict(X[1500:])) / 2
    assert model.loss_curve_["validation"].iloc[-1] == pytest.approx(found)
    assert found < 0.9 * model.loss_curve_["validation"][0]
    assert model.feature_importances_[-1] == 0


def test_a_scorer_sees_the_offset():
    scores = []
    model = regressor(scoring="neg_mean_squared_error")
    model.fit(X[:1500], Y[:1500], X_val=X[1500:], y_val=Y[1500:], callback=lambda _, now: scores.append(now["score"]))
    np.testing.assert_allclose(scores, -model.loss_curve_["validation"][1:])
