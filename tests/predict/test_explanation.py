"""`explanation`, and the shap package's plots of it."""

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import treejit
from tests.estimators import make
from tests.predict.test_dependence import shop


@pytest.mark.parametrize(
    "kind", [treejit.RandomForestClassifier, treejit.GradientBoostingClassifier, treejit.Scorecard]
)
def test_two_classes_explain_the_event(kind):
    X, signal = shop()
    model = make(kind).fit(X, np.where(signal > 0, "good", "bad"))
    for event, code in ((None, 0), ("good", 1)):
        explanation = model.explanation(X[X.columns[::-1]], event=event)
        total = explanation.values.sum(axis=1) + explanation.base_values
        probability = total if kind is treejit.RandomForestClassifier else 1 / (1 + np.exp(-total))
        np.testing.assert_allclose(probability, model.predict_proba(X)[:, code], atol=1e-9)
        assert explanation.feature_names == list(X)


def test_more_classes_keep_their_axis():
    X, signal = shop()
    model = treejit.CARTClassifier(max_depth=3).fit(X, pd.qcut(signal, 3, list("abc")))
    explanation = model.explanation(X)
    assert list(explanation.output_names) == list("abc")
    np.testing.assert_allclose(
        explanation.values.sum(axis=1) + explanation.base_values, model.predict_proba(X), atol=1e-12
    )
    np.testing.assert_array_equal(explanation[:, :, 2].values, model.explanation(X, event="c").values)


def test_data_keeps_each_columns_order():
    X = pd.DataFrame(
        {
            "day": pd.to_datetime(["2024-07-02", "2020-01-01", None]),
            "wait": pd.to_timedelta([36, None, 12], "h"),
            "size": pd.Categorical(["L", "S", None], list("SL"), ordered=True),
            "count": pd.array([2, None, 1]),
        }
    )
    explanation = treejit.CARTRegressor().fit(X, [1, 2, 3]).explanation(X)
    np.testing.assert_array_equal(
        explanation.data, [[2024.5, 1.5, 1, 2], [2020, np.nan, 0, np.nan], [np.nan, 0.5, 2, 1]]
    )
    assert [str(cell) for cell in explanation.display_data[0]] == ["2024-07-02", "1 days 12:00:00", "L", "2.0"]


def test_shaps_plots_take_it():
    import shap

    matplotlib.use("agg")
    X, signal = shop(60)
    explanation = treejit.CARTRegressor(max_depth=4).fit(X, signal).explanation(X)
    labels = {}
    for name, draw in {
        "beeswarm": lambda: shap.plots.beeswarm(explanation, show=False),
        "bar": lambda: shap.plots.bar(explanation[0], show=False),
        "waterfall": lambda: shap.plots.waterfall(explanation[0], show=False),
        "town": lambda: shap.plots.scatter(explanation[:, "town"], show=False),
        "day": lambda: shap.plots.scatter(explanation[:, "day"], color=explanation[:, "town"], show=False),
    }.items():
        draw()
        ax = pyplot.gcf().axes[0]
        labels[name] = " ".join(label.get_text() for label in ax.get_xticklabels() + ax.get_yticklabels())
        pyplot.close("all")
    assert "Oslo" in labels["town"]
    assert "2025" in labels["day"]
    assert str(X.day[0].date()) in labels["waterfall"]
