"""The gamma, Tweedie and Huber losses, several quantiles, and the user's own loss."""

import numpy as np
import pytest
from scipy.special import expit, huber
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingRegressor

from tests.mixed import mixed_table
from treejit import GradientBoostingClassifier, GradientBoostingRegressor, load

X, SIGNAL = mixed_table(3000)
Y = np.asarray(SIGNAL, float)
RNG = np.random.default_rng(0)
AMOUNTS = RNG.gamma(2, np.exp(Y / 3))
CLAIMS = AMOUNTS * RNG.poisson(0.7, len(Y))
WEIGHTS = RNG.uniform(0.5, 2, len(Y))


def regressor(**parameters):
    return GradientBoostingRegressor(**{"n_estimators": 15} | parameters)


def deviance(power):
    return lambda y, predicted: metrics.mean_tweedie_deviance(y, predicted, sample_weight=WEIGHTS, power=power) / 2


@pytest.mark.parametrize(
    ("parameters", "y", "measure"),
    [
        ({"loss": "gamma"}, AMOUNTS, deviance(2)),
        ({"loss": "tweedie"}, CLAIMS, deviance(1.5)),
        ({"loss": "tweedie", "power": 1.2}, CLAIMS, deviance(1.2)),
        ({"loss": "tweedie", "power": 1}, CLAIMS, deviance(1)),
        ({"loss": "tweedie", "power": 2}, AMOUNTS, deviance(2)),
        ({"loss": "huber", "delta": 0.7}, Y, lambda y, p: np.average(huber(0.7, y - p), weights=WEIGHTS)),
    ],
)
def test_the_loss_curve_is_the_named_loss_and_falls(parameters, y, measure):
    model = regressor(**parameters).fit(X, y, WEIGHTS)
    curve = model.loss_curve_["train"]
    np.testing.assert_allclose(curve[1:], [measure(y, stage) for stage in model.staged_predict(X)], rtol=1e-9)
    assert (np.diff(curve) < 0).all()


@pytest.mark.parametrize(("loss", "y"), [("gamma", AMOUNTS), ("tweedie", CLAIMS), ("huber", Y)])
@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_the_targets_unit_changes_nothing(loss, y, unit):
    scaled = regressor(loss=loss).fit(X, y * unit).predict(X)
    np.testing.assert_allclose(scaled / unit, regressor(loss=loss).fit(X, y).predict(X), rtol=1e-6, atol=1e-9)


def test_gamma_takes_scikit_learns_steps():
    cells = RNG.integers(0, 6, (len(Y), 2))
    y = RNG.gamma(3, np.exp(cells @ [0.2, -0.1]))
    common = {"loss": "gamma", "max_depth": 2, "min_samples_leaf": 20, "l2_regularization": 1}
    expected = HistGradientBoostingRegressor(max_iter=15, **common).fit(cells, y).predict(cells)
    np.testing.assert_allclose(regressor(**common).fit(cells, y).predict(cells), expected, rtol=1e-4)


def test_huber_resists_outliers():
    spoilt = np.where(np.arange(len(Y)) % 20 == 0, 1e6, Y)
    errors = [np.abs(regressor(loss="huber", n_estimators=60).fit(X, y).predict(X) - Y).mean() for y in (Y, spoilt)]
    assert errors[1] < 1.25 * errors[0]


@pytest.mark.parametrize(
    ("parameters", "y", "message"),
    [
        ({"loss": "gamma"}, CLAIMS, "always above 0, but its least value is 0.*tweedie"),
        ({"loss": "tweedie"}, Y, "'tweedie' needs a y that is never negative"),
        ({"loss": "tweedie"}, 0 * Y, "'tweedie' needs a y with a positive sum"),
        ({"loss": "tweedie", "power": 2.5}, CLAIMS, "power must be a number from 1 to 2"),
        ({"loss": "huber", "delta": 0}, Y, "delta must be a number"),
        ({"loss": "quantile", "quantile": [0.9, 0.1]}, Y, "rising order"),
        ({"loss": "quantile", "quantile": []}, Y, "rising order"),
        ({"loss": "quantile", "quantile": [10, 90]}, Y, "quantile must be a number from"),
        ({"loss": lambda y, raw: (raw - y) ** 2}, Y, r"pair of arrays, \(gradient, hessian\)"),
        ({"loss": lambda y, raw: (raw - y, 1.0)}, Y, r"hessian with a number for each row.*shape \(\)"),
        ({"loss": lambda y, raw: ((raw - y)[:, None], y)}, Y, r"gradient .*\(3000,\).*\(3000, 1\)"),
        ({"loss": lambda y, raw: (np.where(y > 2, np.nan, raw - y), y * y)}, Y, "gradient that is NaN.*such as y="),
        ({"loss": lambda y, raw: (raw - y, y)}, Y, "negative hessian"),
        ({"loss": lambda y, raw: (raw - y, 0 * y)}, Y, "hessian of 0 for every row"),
    ],
)
def test_what_a_loss_cannot_take_is_refused(parameters, y, message):
    with pytest.raises(ValueError, match=message):
        regressor(**parameters).fit(X, y)


@pytest.mark.parametrize("parameter", [{"power": 1.2}, {"delta": 1}, {"quantile": np.array([0.1, 0.9])}])
def test_another_losses_parameter_is_warned_of(parameter):
    with pytest.warns(UserWarning, match="no effect without loss="):
        regressor(n_estimators=1, **parameter).fit(X, Y)


def test_quantiles_are_those_of_separate_fits_sorted():
    quantiles = [0.1, 0.45, 0.5, 0.9]
    model = regressor(loss="quantile", quantile=quantiles).fit(X, Y)
    apart = np.transpose([regressor(loss="quantile", quantile=q).fit(X, Y).predict(X) for q in quantiles])
    assert (np.diff(apart) < 0).any()
    predicted = model.predict(X)
    np.testing.assert_allclose(predicted, np.sort(apart), atol=1e-6)
    np.testing.assert_allclose(list(model.staged_predict(X))[-1], predicted, atol=1e-12)
    np.testing.assert_allclose(model.predict_one(X.iloc[7]), predicted[7], atol=1e-12)
    scores = [metrics.d2_pinball_score(Y, own, alpha=q) for own, q in zip(predicted.T, quantiles, strict=True)]
    assert model.score(X, Y) == pytest.approx(np.mean(scores))


def test_a_list_of_one_quantile_keeps_its_column():
    assert regressor(loss="quantile", quantile=[0.3], n_estimators=1).fit(X, Y).predict(X).shape == (len(X), 1)


def squared(y, raw):
    raw -= y  # A function may change its arguments.
    return raw, np.ones_like(y)


def logistic(y, raw):
    return expit(raw) - y, expit(raw) * expit(-raw)


@pytest.mark.parametrize(
    ("kind", "function", "y", "factor"),
    [(GradientBoostingRegressor, squared, 1e6 + 1e3 * Y, 0.5), (GradientBoostingClassifier, logistic, Y > 1, 1.0)],
)
def test_a_function_gives_the_built_in_fit(kind, function, y, factor):
    common = {"n_estimators": 200, "learning_rate": 0.3, "early_stopping": True, "subsample": 0.8}
    own = kind(loss=function, n_jobs=2, **common).fit(X, y, WEIGHTS)
    built_in = kind(**common).fit(X, y, WEIGHTS)
    assert own.n_estimators_ == built_in.n_estimators_ < 100
    method = "predict_proba" if function is logistic else "predict"
    np.testing.assert_allclose(getattr(own, method)(X), getattr(built_in, method)(X), rtol=1e-6)
    curve = built_in.loss_curve_
    np.testing.assert_allclose(own.loss_curve_, factor * (curve - curve.iloc[0]), rtol=1e-4)


def test_a_function_without_a_best_constant_starts_at_zero():
    model = regressor(loss=lambda y, raw: (-np.ones_like(y), np.ones_like(y))).fit(X, Y)
    assert model.ensemble_.base == 0


def test_a_function_needs_two_classes():
    with pytest.raises(ValueError, match="needs two classes, but y has 3"):
        GradientBoostingClassifier(loss=logistic).fit(X, np.digitize(Y, [0, 1]))


def test_the_file_predicts_without_the_function(tmp_path):
    model = regressor(loss=squared).fit(X, Y)
    with pytest.warns(UserWarning, match="cannot hold loss="):
        model.save(tmp_path / "own.treejit")
    np.testing.assert_array_equal(load(tmp_path / "own.treejit").predict(X), model.predict(X))


def test_the_automatic_fit_is_the_same_with_a_function():
    own = GradientBoostingRegressor(loss=squared, effort=0.3).fit(X[:600], Y[:600])
    built_in = GradientBoostingRegressor(effort=0.3).fit(X[:600], Y[:600])
    np.testing.assert_allclose(own.predict(X[:600]), built_in.predict(X[:600]), atol=1e-6)
    np.testing.assert_allclose(own.loss_curve_, (built_in.loss_curve_ - built_in.loss_curve_.iloc[0]) / 2, atol=1e-6)


def test_automatic_quantiles_cover_their_shares():
    x = np.random.default_rng(1).uniform(1, 3, (4000, 1))
    y = np.random.default_rng(2).normal(10 * x[:, 0], x[:, 0])
    model = GradientBoostingRegressor(loss="quantile", quantile=[0.1, 0.5, 0.9], effort=0.2).fit(x[:2000], y[:2000])
    np.testing.assert_allclose((y[2000:, None] < model.predict(x[2000:])).mean(axis=0), [0.1, 0.5, 0.9], atol=0.05)


@pytest.mark.parametrize("parameters", [{"loss": squared}, {"loss": "quantile", "quantile": [0.1, 0.9]}])
def test_a_warm_start_goes_on_with_the_same_loss(parameters):
    whole = regressor(n_estimators=6, **parameters).fit(X, Y)
    model = regressor(n_estimators=3, warm_start=True, **parameters).fit(X, Y).set_params(n_estimators=6).fit(X, Y)
    np.testing.assert_allclose(model.loss_curve_, whole.loss_curve_)
    with pytest.raises(ValueError, match="those of the earlier fit"):
        model.set_params(loss="quantile", quantile=[0.3, 0.4]).fit(X, Y)
