"""C5.0's boosting, costs, winnowing and rule sets, against hand calculation, pandas and real engines."""

import itertools
import math
import pickle
from functools import cache
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_wine
from sklearn.utils.estimator_checks import check_estimator

import treejit
from tests.databases import Database
from tests.deployment import KINDS, classes_of, customers, draw, quietly
from tests.export.test_onnx import run
from tests.tables import mixed_table
from treejit import C45Classifier, C50Classifier
from treejit.data.features import encode_features
from treejit.data.tables import read_table
from treejit.data.targets import Target
from treejit.grow.growth import Limits
from treejit.learners.quinlan.c50 import induction
from treejit.learners.quinlan.multiway import C45Learner

COSTS = [[0, 1, 6], [2, 0, 1], [1, 3, 0]]
FORMS = {
    "trees": {"trials": 6},
    "rules": {"as_rules": True},
    "boosted rules": {"trials": 3, "as_rules": True},
    "costly trees": {"trials": 2, "costs": COSTS},
    "costly winnowed rules": {"as_rules": True, "costs": COSTS, "winnow": True},
}
every_form = pytest.mark.parametrize("form", FORMS)
NEW_ROWS = customers(200, 1, gaps=0.2)[0]


@cache
def fitted(form):
    X, signal = customers(400, 0)
    return C50Classifier(**FORMS[form]).fit(X, classes_of(signal, 3))


def noisy(n_rows, seed=0, n_columns=4):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, n_columns)).round(2)).add_prefix("x")
    return X, (X["x0"] + X["x1"] + rng.normal(size=n_rows) > 0.5).to_numpy(int)


def met(table, X):
    """(rows, rules), by pandas."""
    return np.array([X.index.isin(X.query(query, engine="python").index) for query in table["query"]]).T


def test_one_trial_is_c45():
    X, y, _ = mixed_table()
    ours, theirs = C50Classifier().fit(X, y), C45Classifier().fit(X, y)
    np.testing.assert_array_equal(ours.predict_proba(X), theirs.predict_proba(X))
    np.testing.assert_array_equal(ours.feature_importances_, theirs.feature_importances_)
    assert [member.to_text() for member in ours.estimators_] == [theirs.to_text()]
    pd.testing.assert_frame_equal(ours.rules(X, y).loc[0], theirs.rules(X, y))


def test_boosting_follows_the_weights_worked_out_by_hand():
    X, y = load_digits(return_X_y=True)
    X, y, weights = X[:300], y[:300], np.ones(300)
    model = C50Classifier(trials=4, min_samples_leaf=4).fit(X, y)
    assert model.trials_ == 4
    features = encode_features(read_table(X), None, 1)
    for member in model.estimators_:
        learner = C45Learner(features, Target(y.astype(np.int32), weights, model.classes_), 4, 0.25)
        expected = learner.grow(Limits(), 1)
        np.testing.assert_array_equal(member.tree_.cut, expected.cut)
        np.testing.assert_allclose(member.tree_.value, expected.value)
        wrong = member.predict(X) != y
        errors = weights[wrong].sum()
        goal = (errors + 150) / 2
        weights = np.where(wrong, weights + (goal - errors) / wrong.sum(), weights * (300 - goal) / (300 - errors))
    np.testing.assert_allclose(model.predict_proba(X), np.mean([m.predict_proba(X) for m in model.estimators_], axis=0))


@pytest.mark.parametrize("as_rules", [False, True])
def test_boosting_helps_on_new_rows(as_rules):
    X, y = load_digits(return_X_y=True)
    one, ten = (C50Classifier(trials=n, as_rules=as_rules).fit(X[::2], y[::2]).score(X[1::2], y[1::2]) for n in (1, 10))
    assert 0.78 < one < ten - 0.06


@pytest.mark.parametrize("as_rules", [False, True])
def test_boosting_stops_early(as_rules):
    X, model = np.arange(60)[:, None], C50Classifier(trials=20, as_rules=as_rules)
    assert model.fit(X, X[:, 0] > 20).trials_ == 1  # Flawless.
    assert model.fit(0 * X, X[:, 0] % 3).trials_ == 1  # No better than a coin, but the first is kept.
    model.set_params(max_depth=1).fit(X, X[:, 0] // 15 % 3)
    assert model.trials_ == len(model.sizes_) == len(model.estimators_) < 20


def test_hopeless_rows_are_left_out_of_the_second_half():
    X, y = noisy(1000)
    n_rows = [member.tree_.n_samples[0] for member in C50Classifier(trials=8).fit(X, y).estimators_]
    assert n_rows[:4] == [1000] * 4
    assert 800 < n_rows[4] == n_rows[-1] < 1000


@pytest.mark.parametrize("form", ["trees", "rules", "boosted rules", "costly trees"])
def test_whole_weights_are_repeated_rows(form):
    X, y = load_wine(return_X_y=True)
    y, weights = np.where(np.arange(len(y)) % 9, y, 0), np.random.default_rng(0).integers(0, 4, len(y))
    weighted = C50Classifier(**FORMS[form]).fit(X, y, weights)
    repeated = C50Classifier(**FORMS[form]).fit(X.repeat(weights, axis=0), y.repeat(weights))
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-9)


def test_costs_choose_the_least_expected_cost():
    counts = np.array([[50, 30, 20], [20, 30, 50], [10, 80, 10], [90, 5, 5]])
    group, y = np.divmod(np.arange(12).repeat(counts.ravel()), 3)
    X, groups = pd.DataFrame({"group": group.astype(str).astype(object) + "g"}), ["0g", "1g", "2g", "3g"]
    model = C50Classifier(costs=COSTS, prune=None).fit(X, y)
    expected = (counts @ COSTS).argmin(axis=1).tolist()
    assert model.predict(pd.DataFrame({"group": groups})).tolist() == expected != counts.argmax(axis=1).tolist()


@pytest.mark.parametrize("options", [{}, {"trials": 6}, {"as_rules": True}, {"trials": 6, "as_rules": True}])
def test_costs_lower_the_cost_on_new_rows(options):
    (X, y), (X_new, y_new), costs = noisy(800), noisy(4000, 1), np.array([[0, 1], [8, 0]])
    plain, aware = (C50Classifier(costs=c, **options).fit(X, y).predict(X_new) for c in (None, costs))
    assert costs[y_new, aware].sum() < 0.75 * costs[y_new, plain].sum()


def test_every_way_to_write_costs():
    X, y = noisy(300)
    y = np.array(["no", "yes"])[y]
    frame = pd.DataFrame([[0, 4, 9], [1, 0, 9]], ["yes", "no"], ["yes", "no", "maybe"])
    expected = C45Classifier(class_weight={"no": 1e-3, "yes": 4e-3}).fit(X, y).predict_proba(X)
    for costs in ({("yes", "no"): 4}, [[0, 1], [4, 0]], np.array([[0, 1e9], [4e9, 0]]), frame):
        np.testing.assert_allclose(C50Classifier(costs=costs).fit(X, y).predict_proba(X), expected)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"costs": {(0, 2): 3}}, "labels that y lacks"),
        ({"costs": {0: 3}}, "must be a dict such as"),
        ({"costs": {(0, 1): "dear"}}, "must hold numbers"),
        ({"costs": COSTS}, "2 classes, but costs has shape"),
        ({"costs": [[0, -1], [1, 0]]}, "negative"),
        ({"costs": [[0, np.nan], [1, 0]]}, "missing"),
        ({"costs": [[1, 2], [2, 0]]}, "where the prediction is right"),
        ({"costs": [[0, 0], [2, 0]]}, "class 0 free"),
        ({"costs": pd.DataFrame([[0, 1], [1, 0]], ["a", "b"])}, "needs a row and a column"),
        ({"trials": 0}, "trials must be"),
        ({"as_rules": "yes"}, "True or False"),
        ({"winnow": None}, "True or False"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        C50Classifier(**parameters).fit(*noisy(30))


@pytest.mark.parametrize("as_rules", [False, True])
def test_winnowing_drops_noise_and_is_a_fit_without_it(as_rules):
    X, y = noisy(600, n_columns=40)
    X = X.iloc[:, ::-1]
    model = C50Classifier(winnow=True, trials=3, as_rules=as_rules).fit(X, y)
    kept = X.columns[model.support_]
    assert {"x0", "x1"} <= set(kept)
    assert len(kept) < 20
    assert not model.feature_importances_[~model.support_].any()
    without = C50Classifier(trials=3, as_rules=as_rules).fit(X[kept], y)
    np.testing.assert_array_equal(model.predict_proba(X), without.predict_proba(X))


def test_winnowing_keeps_everything_if_it_learns_nothing():
    for n_rows in (1, 3):
        assert C50Classifier(winnow=True).fit(*noisy(n_rows)).support_.all()


def test_rules_undo_a_trees_repetition():
    X = pd.DataFrame(list(itertools.product([False, True], repeat=4)) * 20, columns=list("abcd"))
    y = X.a & X.b | X.c & X.d
    model = C50Classifier(as_rules=True).fit(X, y)
    table = model.rules()
    found = {frozenset(rule.split(" and ")) for rule in table.loc[table["prediction"], "rule"]}
    assert found == {frozenset({"a = True", "b = True"}), frozenset({"c = True", "d = True"})}
    assert model.estimators_[0].get_depth() == 4
    assert model.score(X, y) == 1


def test_no_rule_has_a_condition_to_spare():
    def pessimistic(rows, label):
        n, errors, z = len(rows), (y[rows.index] != label).sum(), NormalDist().inv_cdf(0.75)
        if errors == 0:
            return 1 - 0.25 ** (1 / n)
        rate = (errors + 0.5) / n
        return (rate + z * z / 2 / n + z * math.sqrt(rate * (1 - rate) / n + z * z / 4 / n / n)) / (1 + z * z / n)

    X, y = load_digits(return_X_y=True, as_frame=True)
    X, y = X[:333] > 7, y[:333]
    table = C50Classifier(as_rules=True).fit(X, y).rules()
    assert table["rule"].str.count(" and ").max() > 2
    for rule, label in zip(table["rule"], table["prediction"], strict=True):
        tests = [X[name] == (value == "True") for name, value in (test.split(" = ") for test in rule.split(" and "))]
        for fewer in itertools.combinations(tests, len(tests) - 1) if len(tests) > 1 else ():
            assert pessimistic(X[np.all(fewer, axis=0)], label) > pessimistic(X[np.all(tests, axis=0)], label)


def test_the_table_tells_how_rules_vote():
    (X, y, _), (X_new, y_new, _) = mixed_table(1200), mixed_table(700, seed=1)
    model = C50Classifier(as_rules=True).fit(X, y)
    table = model.rules(X_new, y_new)
    trained, new, own = met(table, X), met(table, X_new), table["prediction"].to_numpy()
    counts = trained.T @ np.eye(3)[y]
    right, n = counts[np.arange(len(own)), own], trained.sum(axis=0)
    expected = {"n": n, "share": n / 1200, "rate": right / n, "confidence": (right + 1) / (n + 2)}
    expected |= {"lift": right / n / np.bincount(y)[own] * 1200, "holdout_n": new.sum(axis=0)}
    expected["holdout_rate"] = [
        (y_new[rows] == k).mean() if rows.any() else np.nan for rows, k in zip(new.T, own, strict=True)
    ]
    for name, values in expected.items():
        np.testing.assert_allclose(table[name], values, err_msg=name)
    shares = (counts + 0.5 + 0.5 * np.eye(3)[own]) / (n[:, None] + 2)
    np.testing.assert_allclose(model.votes(X_new), new @ shares, atol=1e-4)
    assert table["confidence"].round(9).is_monotonic_decreasing
    pd.testing.assert_frame_equal(model.rules(X_new), table.drop(columns=["holdout_rate", "holdout_lift"]))


def test_boosted_rules_vote_their_confidence():
    X, y, _ = mixed_table()
    model = C50Classifier(as_rules=True, trials=4).fit(X, y)
    table = model.rules(X)
    assert table.groupby("trial").size().tolist() == model.sizes_.tolist()
    votes = np.eye(3)[table["prediction"]] * table[["confidence"]].to_numpy()
    np.testing.assert_allclose(model.votes(X), met(table, X) @ votes, atol=1e-4)


def test_a_row_that_meets_no_rule_gets_the_default():
    X = pd.DataFrame({"x": np.arange(100.0)})
    model = C50Classifier(as_rules=True).fit(X, X["x"] >= 30)
    np.testing.assert_allclose(model.predict_proba(pd.DataFrame({"x": [np.nan]})), [[0.3, 0.7]])
    assert model.fit(X * 0, X["x"] >= 30).rules()[["rule", "prediction"]].to_numpy().tolist() == [["all rows", True]]


def test_rules_refuse_a_job_past_their_limit(monkeypatch):
    monkeypatch.setattr(induction, "MOST_PAIRS", 500)
    with pytest.raises(ValueError, match="Raise min_samples_leaf"):
        C50Classifier(as_rules=True).fit(*noisy(300))


@every_form
def test_every_way_to_predict_agrees(form, tmp_path):
    model, X = fitted(form), NEW_ROWS
    expected = quietly(model.predict_proba, X)
    np.testing.assert_allclose([*expected.sum(axis=1), model.feature_importances_.sum()], 1)
    assert [quietly(model.predict_one, row) for row in X.to_dict("records")] == quietly(model.predict, X).tolist()
    model.save(tmp_path / "model")
    for copy in (treejit.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(quietly(copy.predict_proba, X), expected)
        np.testing.assert_array_equal(quietly(copy.predict, X), quietly(model.predict, X))
        pd.testing.assert_frame_equal(copy.rules(), model.rules())
    assert model.predict_proba(X[:0]).shape == (0, 3)
    with pytest.warns(UserWarning, match="unseen") as caught:
        model.predict(X)
    assert len(caught) == 1


def test_threads_change_no_bit():
    X, y = noisy(12_000)
    one, many = (C50Classifier(trials=2, as_rules=True, winnow=True, n_jobs=n).fit(X, y) for n in (1, 4))
    np.testing.assert_array_equal(one.votes(X), many.votes(X))


def assert_exports_agree(model, X, dialect="duckdb"):
    labels, probabilities = quietly(model.predict, X).tolist(), quietly(model.predict_proba, X)
    database = Database(dialect)
    database.load(X)
    assert database.run(model.to_sql(dialect)) == labels
    np.testing.assert_allclose(database.run(model.to_sql(dialect, model.classes_[1])), probabilities[:, 1], atol=1e-12)
    database.connection.close()
    outputs = run(model.to_onnx(), quietly(model.onnx_inputs, X))
    assert outputs["prediction"].tolist() == labels
    np.testing.assert_allclose(outputs["probabilities"], probabilities, atol=1e-12)
    sums = quietly(model.shap_values, X).sum(axis=1) + model.expected_value_
    np.testing.assert_allclose(sums, quietly(model.votes, X), atol=1e-11)


@every_form
def test_sql_onnx_and_shap(form):
    assert_exports_agree(fitted(form), NEW_ROWS, "sqlite" if "costly" in form else "duckdb")


@pytest.mark.parametrize("kind", ["float64", "wide", "boolean", "text", "ordered", "zoned"])
@pytest.mark.parametrize("by_missing", [False, True])
def test_rules_on_every_kind_of_column(kind, by_missing):
    values = KINDS[kind]
    codes = np.repeat([*range(0, len(values), 2), -1], 12)
    X, y = pd.DataFrame({"x": draw(values, codes)}), codes < 0 if by_missing else np.maximum(codes, 0) // 2 % 3
    model = C50Classifier(as_rules=True).fit(X, y)
    assert model.score(X[by_missing | (codes >= 0)], y[by_missing | (codes >= 0)]) == 1
    X = pd.DataFrame({"x": draw(values, range(-1, len(values)))})
    assert_exports_agree(model, X)
    table = quietly(model.rules, X)
    assert met(table, X).sum(axis=0).tolist() == table["holdout_n"].tolist()


def test_shap_values_of_rules_on_independent_columns():
    X = pd.DataFrame(list(itertools.product([0, 0, 1], repeat=3)) * 20, columns=list("abc"))
    model, expected = C50Classifier(as_rules=True).fit(X, X.a & X.b | X.c), np.zeros((3, 2))
    for order in itertools.permutations(range(3)):
        worths = [model.votes(X.assign(**dict.fromkeys(X.columns[list(order[:n])], 1))).mean(axis=0) for n in range(4)]
        expected[list(order)] += np.diff(worths, axis=0) / 6
    np.testing.assert_allclose(model.shap_values(X[-1:])[0], expected, atol=1e-12)


@pytest.mark.parametrize(("name", "value"), [("feature", 99), ("n_tests", 50), ("votes", np.nan), ("label", -1)])
def test_a_file_with_invalid_rules_is_refused(name, value, tmp_path, monkeypatch):
    model = pickle.loads(pickle.dumps(fitted("rules")))
    model._rules_[name][0] = value
    with monkeypatch.context() as patch:
        patch.setattr(C50Classifier, "_check_fit", lambda self: None)
        model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="not valid"):
        treejit.load(tmp_path / "model")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("as_rules", [False, True])
def test_check_estimator_when_boosted(as_rules):
    check_estimator(C50Classifier(trials=3, as_rules=as_rules))
