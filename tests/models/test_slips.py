"""What a first-time user gets slightly wrong gives the right answer, or a message that names the cause."""

import io

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, KFold

import treejit
from tests.estimators import ESTIMATORS, answers, grown
from treejit import CARTClassifier, GradientBoostingRegressor
from treejit.data.spelling import plain

X, y = pd.DataFrame({"x": np.arange(120) % 12}), np.arange(120) % 12 // 4 % 2


def with_rare_levels(kind):
    """Eighty common codes, and an "other" group."""
    codes = np.append(np.arange(80).repeat(20), [80, 81])
    table = pd.DataFrame({"port": [f"P{code}" for code in codes]})
    return kind.fit(table, codes % 2), table


@pytest.mark.parametrize("model", [*map(grown, ESTIMATORS), treejit.Scorecard()], ids=lambda m: type(m).__name__)
def test_look_alikes_do_not_join_the_rare_levels_silently(model):
    model, table = with_rare_levels(model)
    model.predict(table)
    model.predict_one({"port": "new"})
    for spell in (str.lower, "{} ".format):
        with pytest.warns(UserWarning, match=r"count as rare levels: column 'port' has .* \(training had 'P"):
            model.predict(table.map(spell))
        with pytest.warns(UserWarning, match="training had 'P7'"):
            model.predict_one({"port": spell("P7")})


def test_one_common_look_alike_is_found_among_many_new_levels():
    model, _ = with_rare_levels(grown(CARTClassifier))
    new = [f"new{number}" for number in range(20_000)]
    model.predict(pd.DataFrame({"port": pd.Categorical(new, [*new, "p7"])}))
    with pytest.warns(UserWarning, match=r"has 'p7' \(training had 'P7'\)\."):
        model.predict(pd.DataFrame({"port": new + ["p7"] * 200}))


def test_spellings_of_numbers():
    assert plain(2**53) != plain(2**53 + 1) == plain(f" 0{2**53 + 1}.0")
    assert plain(7) == plain("007") == plain(7.0) == plain("7e0") != plain("7.5") == plain(7.50)


@pytest.mark.parametrize("bins", [3, [0, 3, 7, 11]], ids=["floats", "integers and a gap"])
def test_intervals_come_back_from_a_file_as_text(bins):
    table = pd.DataFrame({"band": pd.cut(X.x, bins), "n": 0})
    texts = [pd.read_csv(io.StringIO(table.to_csv(index=False))), table.map(str, na_action="ignore").astype(object)]
    model = grown(CARTClassifier).fit(table, y)
    for text in texts:
        np.testing.assert_array_equal(answers(model, text), answers(model, table))
        assert model.predict_one(text.iloc[5]) == 1
        for leaf, query in model.rules(text)["query"].items():
            assert text.query(query).index.tolist() == np.flatnonzero(model.apply(table) == leaf).tolist()
    np.testing.assert_array_equal(grown(CARTClassifier).fit(texts[0], y).predict(table), y)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["09:30:00", "17:05:00"], "times of day"),
        (["9:30 AM", "5:05 PM"], "times of day"),
        (["0 days 02:30:00", "1 days 00:00:00"], "durations.*to_timedelta"),
        (["26:30:00", "100:00:00"], "durations"),
        (["2020-01", "2020-12"], "months"),
        (["Dec-15", "January 2016"], "months"),
        (["2020Q1", "2021Q4"], "quarters"),
        (["2020-01-02 09:30:00", "2020-01-03 09:30:00"], "dates"),
        (["1", "2.5"], "numbers written as text, such as '1'"),
    ],
)
def test_text_that_is_something_else(values, message):
    with pytest.warns(UserWarning, match=message):
        CARTClassifier().fit(pd.DataFrame({"x": values}), [0, 1])


def test_labels_that_look_alike():
    with pytest.warns(UserWarning, match="both 'Bad ' and 'bad'"):
        CARTClassifier().fit(X[:3], ["bad", "Bad ", "good"])
    model = CARTClassifier().fit(X[:3], pd.Categorical(["a", "A", "b"]))
    with pytest.warns(UserWarning, match=r"count as errors: y has 'B' \(it has 'b'\)"):
        assert model.score(X[:3], pd.Categorical(["a", "A", "B"])) == 2 / 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.fit(X, "Status"), r"pass table\['Status'\]"),
        (lambda model: model.fit(X, y, "w"), r"sample_weight must .* table\['w'\]"),
        (lambda model: model.fit("loans.csv", y), "read_csv"),
        (lambda model: model.predict(X.to_dict("records")), r"list of dicts.*DataFrame\(X\)"),
        (lambda model: model.predict(X.to_dict("list")), r"is a dict.*DataFrame\(X\)"),
        (lambda model: model.predict(pytest.importorskip("polars").LazyFrame({"x": [1]})), r"X.collect\(\)"),
        (lambda model: model.predict(X.astype(str)), "'0', a number written as text"),
        (lambda model: model.set_params(cv=GroupKFold(3)).fit(X, y), r"fit\(X, y, groups=groups\)"),
        (lambda _: treejit.information_value(X, y, cv=GroupKFold(3)), "needs groups"),
    ],
)
def test_errors_name_the_remedy(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(CARTClassifier().fit(X, y))


@pytest.mark.parametrize(
    ("model", "remedy", "message"),
    [
        (GradientBoostingRegressor(quantile=0.9), {"loss": "quantile"}, "quantile has no effect without loss="),
        (
            GradientBoostingRegressor(n_estimators=9, n_iter_no_change=5, tol=0),
            {"early_stopping": True},
            "change and tol have no",
        ),
        (
            GradientBoostingRegressor(n_estimators=9, validation_fraction=0.2),
            {"early_stopping": True},
            "early_stopping=True",
        ),
        (GradientBoostingRegressor(grow_policy="symmetric", min_samples_leaf=5), {"grow_policy": "leafwise"}, "symm"),
        (CARTClassifier(max_depth=3, cv=KFold(3), cv_rule="1se"), {"prune": "cv"}, "cv and cv_rule .* prune='cv'"),
        (CARTClassifier(max_depth=3, cv=3, shrinkage="cv", cv_rule="1se"), {"prune": "cv"}, "^cv_rule has"),
        (treejit.ID3Classifier(cv=3), {"shrinkage": "cv"}, "without shrinkage='cv'"),
        (treejit.C45Classifier(prune=None, confidence=0.1), {"prune": "pessimistic"}, "confidence has no"),
        (treejit.C50Classifier(prune=None, confidence=0.1), {"as_rules": True}, "confidence has no"),
    ],
)
def test_a_parameter_without_effect_is_reported(model, remedy, message):
    with pytest.warns(UserWarning, match=message):
        model.fit(X, y)
    model.set_params(**remedy).fit(X, y)


def test_a_validation_set_replaces_the_fraction():
    GradientBoostingRegressor(n_iter_no_change=2).fit(X, y, X_val=X, y_val=y)
    with pytest.warns(UserWarning, match="validation_fraction has no effect when X_val"):
        GradientBoostingRegressor(validation_fraction=0.2).fit(X, y, X_val=X, y_val=y)


def test_pruning_adds_no_leaves():
    with pytest.warns(UserWarning, match="only 3 leaves.*max_leaf_nodes=9"):
        assert CARTClassifier().fit(X, y).pruned(n_leaves=9).get_n_leaves() == 3


@pytest.mark.parametrize("kind", [CARTClassifier, treejit.C45Classifier])
def test_weighted_rates_say_so_and_real_ones_are_given(kind):
    table, bad = pd.DataFrame({"x": [0] * 60 + [1] * 40}), np.repeat([0, 1, 0, 1], [57, 3, 23, 17])
    model = kind(max_depth=1, class_weight="balanced").fit(table, bad)
    rules = model.rules(table, bad)
    assert rules.columns.name == "weighted"
    assert rules["holdout_unweighted_rate"].tolist() == pytest.approx([3 / 60, 17 / 40])
    assert rules["rate"].iloc[1] == pytest.approx(17 * 2.5 / (17 * 2.5 + 23 * 0.625))
    assert model.to_text().endswith("1 (74.7% weighted, n=40, weight=56.875)")
    assert "Weighted share of 1" in model.to_svg()
    assert "raw: 40 rows, 0 57.50%, 1 42.50%" in model.to_svg(table, bad)
    model.set_params(class_weight=None).fit(table, bad)
    assert "weighted" not in f"{model.rules(table, bad).to_string()}{model.to_text()}{model.to_svg(table, bad)}".lower()


@pytest.mark.parametrize("as_rules", [False, True])
def test_c50_gives_real_rates_too(as_rules):
    labels = y ^ (np.arange(120) % 7 == 0)
    rules = treejit.C50Classifier(as_rules=as_rules, class_weight={1: 2}).fit(X, labels).rules(X, labels)
    assert rules.columns.name == "weighted"
    for _, rule in rules.iterrows():
        met = labels[X.query(rule["query"]).index]
        assert rule["holdout_unweighted_rate"] == pytest.approx(np.mean(met == (rule["prediction"] if as_rules else 1)))
