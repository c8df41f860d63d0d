"""`rules`, `explain` and the plots."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from scipy import stats
from sklearn.exceptions import NotFittedError

import treejit
from tests.estimators import TREES
from tests.tables import plain_table


def poisson_interval(events, exposure, confidence=0.95):
    low = stats.chi2.ppf((1 - confidence) / 2, 2 * events) if events else 0
    return low / 2 / exposure, stats.chi2.ppf((1 + confidence) / 2, 2 * events + 2) / 2 / exposure


def test_rules_have_one_condition_for_each_column():
    X = pd.DataFrame({"x": [1, 2, 3, 4, 5, 6, None]})
    rules = treejit.CARTRegressor().fit(X, [0, 10, 10, 100, 200, 200, 0]).rules()
    assert rules["rule"].tolist() == ["x <= 1 or missing", "1 < x <= 3", "3 < x <= 4", "x > 4"]
    assert rules["n"].tolist() == [2, 2, 1, 2]
    assert rules["lift"].tolist() == pytest.approx(np.array([0, 10, 100, 200]) / (520 / 7))


@pytest.mark.parametrize("kind", TREES)
def test_figures_are_those_of_each_leafs_rows(kind):
    (X, y), (X_new, y_new) = plain_table(kind, gaps=0), plain_table(kind, seed=1)
    model = TREES[kind](max_depth=2).fit(X, y)
    event = "mid" if hasattr(model, "classes_") else None
    rules, figure = model.rules(X_new, y_new, event=event, confidence=0.9), "rate" if event else "mean"
    for prefix, rows, target in (("", X, y), ("holdout_", X_new, y_new)):
        groups = pd.Series(target == event if event else target).groupby(model.apply(rows))
        expected = pd.DataFrame({"n": groups.size(), "share": groups.size() / len(rows), figure: groups.mean()})
        expected["lift"] = groups.mean() / groups.obj.mean()
        np.testing.assert_allclose(rules[prefix + expected.columns], expected.loc[rules.index])
    for leaf, values in groups:
        if event:
            interval = stats.binomtest(int(values.sum()), len(values)).proportion_ci(0.9, "wilson")
        elif kind == "poisson":
            interval = poisson_interval(values.sum(), len(values), 0.9)
        else:
            interval = stats.ttest_1samp(values, 0).confidence_interval(0.9)
        assert rules.loc[leaf, ["holdout_low", "holdout_high"]].tolist() == pytest.approx(interval)
    assert rules["prediction"][model.apply(X)].tolist() == model.predict(X).tolist()


@pytest.mark.parametrize("unit", [1, 365, 1e-3])
def test_a_rate_with_exposures_has_the_interval_of_its_events(unit):
    rng = np.random.default_rng(0)
    X, years = pd.DataFrame({"x": rng.normal(size=600)}), rng.uniform(0.05, 1, 600)
    claims = rng.poisson(years * np.where(X["x"] > 0, 2, 0.3))
    model = treejit.CARTRegressor(criterion="poisson", max_depth=1).fit(X, claims / years, years)
    leaves = model.apply(X)
    claims[leaves == 1] = 0
    rules = model.rules(X, claims / years, years * unit)
    for leaf in (1, 2):
        expected = poisson_interval(claims[leaves == leaf].sum(), years[leaves == leaf].sum())
        assert rules.loc[leaf, ["holdout_low", "holdout_high"]].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["gini", "squared_error", "poisson"])
def test_copies_and_the_unit_of_amounts_change_no_interval(kind):
    X, y = plain_table(kind)
    model, ends = TREES[kind](max_depth=2).fit(X, y), ["holdout_low", "holdout_high"]
    thrice = np.arange(len(X)).repeat(3)
    once, copied = model.rules(X, y), model.rules(X.iloc[thrice], np.asarray(y)[thrice])
    np.testing.assert_allclose(copied[ends], once[ends])
    assert copied["holdout_n"].equals(3 * once["holdout_n"])
    amounts = np.random.default_rng(0).integers(100, 5000, len(X))
    np.testing.assert_allclose(model.rules(X, y, amounts)[ends], model.rules(X, y, amounts / 1e6)[ends])


@pytest.mark.parametrize("scale", [1, 100_000])
def test_a_table_of_counts_has_the_intervals_of_its_rows(scale):
    X, y, counts = pd.DataFrame({"shop": list("aabb")}), [0, 1, 0, 1], scale * np.array([90, 10, 30, 45])
    rules = treejit.CARTClassifier(max_depth=1).fit(X, y, counts).rules(X, y, counts).sort_values("rule")
    assert rules["holdout_n"].tolist() == [2, 2]
    for ends, (others, events) in zip(rules[["holdout_low", "holdout_high"]].values, counts.reshape(2, 2), strict=True):
        assert ends == pytest.approx(stats.binomtest(events, events + others).proportion_ci(method="wilson"))


def test_the_rate_is_the_later_class_or_among_more_the_predicted_one():
    X = pd.DataFrame({"x": [0] * 4 + [1] * 4})
    for y, rates in ((list("aaababbb"), [0.25, 0.75]), (list("aaabbbcc"), [0.75, 0.5])):
        assert treejit.CARTClassifier().fit(X, y).rules()["rate"].tolist() == rates


def test_shared_rows_are_counted_once():
    X, y = plain_table("c45")
    assert treejit.C45Classifier().fit(X, y).rules()["n"].sum() == pytest.approx(len(X))


def test_rows_without_a_target_or_a_leaf_without_rows():
    X, y = plain_table("gini")
    model = treejit.CARTClassifier(max_depth=3).fit(X, y)
    assert model.rules(X).columns[-2:].tolist() == ["holdout_n", "holdout_share"]
    assert model.rules(X[:0])["holdout_n"].sum() == 0
    rules = model.rules(X[:2], y[:2])
    assert rules["holdout_rate"].isna().equals(rules["holdout_n"] == 0)
    with pytest.raises(TypeError, match="needs X"):
        model.rules(y=y)
    with pytest.raises(ValueError, match="it has 'mid'"):
        model.rules(event="Mid")


@pytest.mark.filterwarnings("ignore:Levels unseen")
@pytest.mark.parametrize("kind", TREES)
def test_an_explanation_adds_up_to_the_prediction(kind):
    model = TREES[kind](max_depth=5, shrinkage=3).fit(*plain_table(kind, gaps=0.02))
    X = plain_table(kind, 40, seed=1, gaps=0.3)[0]
    X.loc[::4, "city"] = "Accra"
    classify = hasattr(model, "classes_")
    predictions, figures = model.predict(X), model.predict_proba(X).max(axis=1) if classify else model.predict(X)
    for i, leaf in enumerate(model.apply(X)):
        steps = model.explain([X.iloc[i], X.iloc[[i]], X.iloc[i].to_dict(), pa.table(X.iloc[[i]])][i % 4])
        running = steps["probability" if classify else "prediction"]
        assert steps["prediction"].iloc[-1] == predictions[i]
        assert running.iloc[-1] == pytest.approx(figures[i])
        np.testing.assert_allclose(running.iloc[0] + steps["change"].cumsum(), running, atol=1e-12)
        assert kind in ("id3", "c45") or steps.index[-1] == leaf


def test_explanations_say_what_happened():
    X, y = pd.DataFrame({"sky": ["sun"] * 6 + ["rain"] * 2}), ["go"] * 6 + ["stay"] * 2
    blend = treejit.C45Classifier().fit(X, y).explain({"sky": None}, event="stay")
    assert blend["condition"].tolist()[1:] == [f"sky is missing: partly as sky = {sky}" for sky in ("rain", "sun")]
    assert blend["fraction"].tolist() == [1, 0.25, 0.75]
    assert blend["change"].tolist() == [0, 0.1875, -0.1875]
    for kind, end in ((treejit.ID3Classifier, "stops here"), (treejit.CARTClassifier, "as sky = sun")):
        with pytest.warns(UserWarning, match="unseen"):
            assert kind().fit(X, y).explain({"sky": "fog"})["condition"].iloc[-1] == f"sky = fog has no branch: {end}"
    with pytest.raises(ValueError, match="one row, not 8"):
        treejit.CARTClassifier().fit(X, y).explain(X)
    array = np.arange(8.0).reshape(4, 2)
    assert treejit.CARTRegressor().fit(array, [0, 0, 1, 1]).explain(array[3])["condition"].iloc[-1] == "x0 > 3"


def test_plots_show_the_models_figures(tmp_path):
    X, y = plain_table("gini")
    model = treejit.CARTClassifier().fit(X.rename(columns={"size": r"$\oops$"}), y)
    figure = Figure()
    curve, bars = figure.subplots(2)
    training, validated, chosen = model.plot_pruning(curve).lines
    np.testing.assert_array_equal(training.get_xydata(), model.pruning_table_[["leaves", "train_error"]])
    np.testing.assert_array_equal(validated.get_ydata(), model.pruning_table_["cv_error"])
    assert chosen.get_xdata()[0] == model.get_n_leaves()
    model.plot_importances(bars, max_features=3)
    shown = {label.get_text(): bar.get_width() for label, bar in zip(bars.get_yticklabels(), bars.patches, strict=True)}
    assert shown == pd.Series(model.feature_importances_, model.feature_names_in_).nlargest(3).to_dict()
    figure.savefig(tmp_path / "plots.svg")


def test_a_single_leaf_can_be_questioned():
    model = treejit.CARTRegressor().fit([[1], [2]], [5, 5])
    assert model.rules()["rule"].tolist() == model.explain([1])["condition"].tolist() == ["all rows"]
    assert not model.plot_importances(Figure().subplots()).patches
    assert len(model.plot_pruning(Figure().subplots()).lines) == 2


@pytest.mark.parametrize("method", ["rules", "plot_pruning", "plot_importances"])
def test_a_fit_comes_first(method):
    with pytest.raises(NotFittedError):
        getattr(treejit.ID3Classifier(), method)()
