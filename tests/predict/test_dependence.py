"""Partial dependence, against predicting every row at every value and against scikit-learn."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from sklearn.exceptions import NotFittedError
from sklearn.inspection import partial_dependence

import treejit
from tests.estimators import ESTIMATORS, answers, make


def shop(n=300, seed=0):
    """X, with gaps in most columns, and a signal that uses all but `spare`."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "price": rng.normal(size=n),
            "items": rng.integers(0, 400, n),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 700, n), "D"),
            "town": rng.choice(["Oslo", "Bergen", "$a$ b$", "Alta"], n),
            "size": pd.Categorical(rng.choice(list("SML"), n), list("SML"), ordered=True),
            "member": rng.random(n) < 0.4,
            "spare": 1.5,
        },
        index=np.arange(n) * 3,
    )
    signal = (
        X.price * (1 + X.member) + X["items"] / 200 + (X.day > "2025") + 2 * (X.town == "Oslo") + X["size"].cat.codes
    )
    for name in ("price", "day", "town"):
        X[name] = X[name].mask(rng.random(n) < 0.1)
    return X, signal - signal.median() + rng.normal(0, 0.3, n)


def by_prediction(model, X, points):
    """(points, rows, outputs), where `points` has a column for each one that is varied."""
    rows = X.iloc[np.tile(np.arange(len(X)), len(points))]
    rows = rows.assign(**{name: points[name].repeat(len(X)).set_axis(rows.index) for name in points})
    return answers(model, rows).reshape(len(points), len(X), -1)


@pytest.fixture(scope="module")
def boosted():
    return treejit.GradientBoostingRegressor(n_estimators=10).fit(*shop())


CASES = [(kind, {}, 3) for kind in ESTIMATORS] + [
    (treejit.GradientBoostingClassifier, {}, 2),
    (treejit.GradientBoostingRegressor, {"loss": "poisson"}, 3),
    (treejit.GradientBoostingRegressor, {"loss": "quantile", "quantile": [0.2, 0.5, 0.8]}, 3),
    (treejit.GradientBoostingRegressor, {"offset": "spare"}, 3),
    (treejit.GradientBoostingRegressor, {"offset": "member", "loss": "poisson"}, 3),
    (treejit.C45Classifier, {"prune": None}, 2),
    (treejit.C50Classifier, {"trials": 3}, 3),
    (treejit.C50Classifier, {"trials": 2, "as_rules": True}, 3),
    (treejit.Scorecard, {}, 2),
]


@pytest.mark.parametrize(("kind", "parameters", "n_classes"), CASES)
def test_curves_are_the_predictions_at_each_value(kind, parameters, n_classes):
    (X, signal), new = shop(), shop(25, 1)[0]
    X, new = (rows.astype({parameters.get("offset", "price"): float}) for rows in (X, new))
    model = make(kind, **parameters).fit(X, pd.qcut(signal, n_classes, labels=False))
    weights = np.arange(len(new)) % 3
    for column in [*X, ["town", "price"], ["items", "spare"]]:
        curves = model.partial_dependence(new, column, kind="individual", grid_resolution=6)
        expected = by_prediction(model, new, curves.index.to_frame(index=False))
        shown = expected if expected.shape[2] != 2 else expected[:, :, [model._event_]]
        np.testing.assert_allclose(curves, shown.transpose(0, 2, 1).reshape(len(curves), -1), atol=1e-12)
        assert curves.columns.get_level_values(-1)[: len(new)].equals(new.index)
        average = model.partial_dependence(new, column, sample_weight=weights, grid_resolution=6)
        if isinstance(column, list):
            means = np.average(shown, 1, weights).reshape(len(average), -1, shown.shape[2])
            np.testing.assert_allclose(average, means.transpose(0, 2, 1).reshape(len(average), -1), atol=1e-12)
        else:
            np.testing.assert_allclose(average, np.average(expected, 1, weights), atol=1e-12)


@pytest.mark.filterwarnings("ignore:Levels unseen")
@pytest.mark.parametrize("kind", [treejit.CARTClassifier, treejit.ID3Classifier, treejit.C45Classifier])
def test_unseen_levels_and_values_of_ones_own(kind):
    X, signal = shop()
    model = kind(max_depth=4).fit(X, signal > 0)
    new = X.assign(town=X.town.replace("Alta", "Moss"))
    for name, values in {"town": ["Oslo", "Voss", None], "price": [3, None, -np.inf, 0.5]}.items():
        found = model.partial_dependence(new, name, custom_values={name: values})
        np.testing.assert_allclose(found, by_prediction(model, new, pd.DataFrame({name: values})).mean(1), atol=1e-12)
        assert found.columns.tolist() == [False, True]


def test_it_agrees_with_scikit_learn_over_many_blocks_and_threads():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 3))
    y = X[:, 0] * X[:, 1] + X[:, 0] > 0
    for kind in (treejit.GradientBoostingClassifier, treejit.RandomForestClassifier):
        model = kind(n_estimators=3, n_jobs=1).fit(X[:500], y[:500])
        theirs = partial_dependence(model, X, [0], method="brute", grid_resolution=15)
        (grid,) = theirs["grid_values"]
        on_their_grid = model.partial_dependence(X, 0, event=True, custom_values={0: grid})
        np.testing.assert_allclose(on_their_grid.T, theirs["average"], atol=1e-12)
        ours = model.partial_dependence(X, 0, event=True, grid_resolution=15)
        np.testing.assert_allclose(ours.index, grid, atol=0.005)  # Its releases interpolate percentiles differently.
        assert ours.equals(model.set_params(n_jobs=3).partial_dependence(X, 0, event=True, grid_resolution=15))
        curves = model.partial_dependence(X, 0, kind="individual", event=True, grid_resolution=15)
        at_the_end = np.c_[np.full(len(X), ours.index[-1]), X[:, 1:]]
        np.testing.assert_allclose(curves.iloc[-1], model.predict_proba(at_the_end)[:, 1], atol=1e-12)


DAYS = pd.date_range("2024-03-01", periods=101, tz="Europe/Oslo")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([3, 1, 3, 1], [1, 3]),
        (np.arange(101), [5, 35, 65, 95]),
        (pd.array([*range(101), None]), [5, 35, 65, 95, None]),
        (2**62 + np.arange(101), [2**62 + step for step in (5, 35, 65, 95)]),
        ([0.0] * 200 + [1, 2, 3, np.inf], [0, 1, 2, 3]),
        (pd.array([True, None, False]), [False, True, None]),
        (DAYS.tz_localize(None), DAYS.tz_localize(None)[5::30]),
        (DAYS[:31].append(pd.DatetimeIndex([None], tz=DAYS.tz)), [*DAYS[[2, 10, 19, 28]], None]),
        (pd.to_timedelta(np.arange(101), "h"), pd.to_timedelta([5, 35, 65, 95], "h")),
        ([*"eeddbbaac", None], [*"abde", None]),
        (pd.Categorical(list("LSM"), list("SMLX"), ordered=True), list("SML")),
        ([np.nan, np.nan], [None]),
    ],
)
def test_the_grid_is_in_the_columns_own_terms(values, expected):
    X = pd.DataFrame({"x": values})
    model = treejit.CARTRegressor(prune=None).fit(X, np.arange(len(X)))
    found = model.partial_dependence(X, "x", grid_resolution=4)
    assert [None if pd.isna(value) else value for value in found.index] == list(expected)
    np.testing.assert_allclose(found["prediction"], model.predict(found.index.to_frame()))
    ax = model.plot_dependence(X, "x", Figure().subplots())
    assert "x" in (ax.get_xlabel().removesuffix(" (days)"), ax.get_ylabel())


def test_other_tables_give_the_same(boosted):
    X = shop()[0]
    for column in ("day", "town", "items"):
        expected = boosted.partial_dependence(X, column)
        for table in (X[X.columns[::-1]].assign(more=1), pl.from_pandas(X)):
            pd.testing.assert_frame_equal(boosted.partial_dependence(table, column), expected)


def test_plots_draw_the_tables(boosted):
    X = shop()[0]
    table = boosted.partial_dependence(X, "price")["prediction"]
    ax = boosted.plot_dependence(X, "price", Figure().subplots(), subsample=7)
    assert len(ax.lines) == 8
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), table[:-1].reset_index())
    assert ax.child_axes[0].lines[-1].get_ydata() == [table.iloc[-1]]

    ax = boosted.plot_dependence(X, "town", Figure().subplots(), kind="average", centered=True)
    table = boosted.partial_dependence(X, "town")["prediction"]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["$a$ b$", "Alta", "Bergen", "Oslo", "missing"]
    np.testing.assert_allclose(ax.lines[0].get_xdata(), table - table.iloc[0])

    ax = boosted.plot_dependence(X, ["day", "town"], Figure().subplots())
    np.testing.assert_array_equal(ax.collections[0].get_array().T, boosted.partial_dependence(X, ["day", "town"]))
    ax.figure.draw_without_rendering()


def test_refusals(boosted):
    X = shop()[0]
    with pytest.raises(NotFittedError):
        treejit.CARTRegressor().partial_dependence(X, "price")
    for options, message in [
        ({"column": "Price"}, "no column 'Price'.*'price'"),
        ({"column": ["price", "price"]}, "two different"),
        ({"column": ["price", "day", "town"]}, "two different"),
        ({"X": X[:0]}, "has none"),
        ({"X": X[["price"]]}, "missing columns"),
        ({"kind": "both"}, "kind"),
        ({"event": 1}, "regression"),
        ({"grid_resolution": 1}, "grid_resolution"),
        ({"percentiles": (5, 95)}, "percentiles"),
        ({"percentiles": (0.9, 0.1)}, "percentiles"),
        ({"custom_values": [1, 2]}, "a dict from 'price'"),
        ({"custom_values": {"price": []}}, "at least one"),
        ({"custom_values": {"price": ["low"]}}, "held numbers"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            boosted.partial_dependence(**{"X": X, "column": "price"} | options)
    with pytest.raises(ValueError, match="one average"):
        boosted.plot_dependence(X, ["price", "day"], kind="individual")
    with pytest.raises(ValueError, match=r"3 outputs\. Name a class"):
        treejit.CARTClassifier(max_depth=1).fit(X, X["size"]).plot_dependence(X, ["price", "day"])


@pytest.mark.parametrize("kind", [treejit.CARTClassifier, treejit.RandomForestClassifier])
def test_several_targets_are_taken_one_at_a_time(kind):
    X, signal = shop()
    model = make(kind, max_depth=3).fit(X, pd.DataFrame({"high": signal > 0, "size": X["size"]}))
    for call in (lambda: model.partial_dependence(X, "price"), lambda: model.explanation(X)):
        with pytest.raises(ValueError, match="for_target"):
            call()
    one = model.for_target("high")
    found = one.partial_dependence(X, "town")
    np.testing.assert_allclose(found, by_prediction(one, X, found.index.to_frame(index=False)).mean(1), atol=1e-12)
    assert one.explanation(X).shape == X.shape
