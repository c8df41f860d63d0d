"""CART on tables that can be worked by hand."""

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.tree import DecisionTreeClassifier

from tests.mixed import mixed_table
from tests.textbook import HOUSES, PLAY, PRICES, WEATHER
from treejit import CARTClassifier, CARTRegressor


def test_six_houses():
    tree = CARTRegressor(max_depth=1).fit(HOUSES, PRICES).tree_
    assert tree.value[:, 0] == pytest.approx([191.67, 170, 235], abs=0.005)
    assert 75 <= tree.threshold[0] < 90
    assert tree.gain[0] == pytest.approx(4 * 2 / 6 * (235 - 170) ** 2)
    assert tree.children[0].tolist() == [1, 2]
    tree = CARTRegressor(min_samples_leaf=3).fit(HOUSES, PRICES).tree_
    assert tree.value[:, 0] == pytest.approx([191.67, 163.33, 220], abs=0.005)
    assert 70 <= tree.threshold[0] < 75


def test_text():
    model = CARTRegressor(max_leaf_nodes=3).fit(HOUSES, PRICES)
    assert model.to_text().splitlines() == [
        "all rows: 191.667 (n=6)",
        "|-- area <= 82: 170 (n=4)",
        "|   |-- area <= 62: 155 (n=2)",
        "|   `-- area > 62: 185 (n=2)",
        "`-- area > 82: 235 (n=2)",
    ]
    assert model.to_text(max_depth=0) == "all rows: 191.667 (n=6) ..."
    assert (model.get_n_leaves(), model.get_depth(), model.apply(HOUSES).tolist()) == (3, 2, [3, 3, 4, 4, 2, 2])


def test_levels_split_into_subsets():
    text = CARTClassifier(max_depth=1, level_penalty=0).fit(WEATHER, PLAY).to_text()
    assert "outlook in {rainy, sunny}: no (50.0%, n=10)" in text
    assert "outlook = overcast: yes (100.0%, n=4)" in text


def test_importances_are_shares_of_the_fall_in_impurity():
    X = pd.DataFrame({"small": [0, 1, 0, 1], "unused": 7, "large": [0, 0, 1, 1]})
    assert CARTRegressor().fit(X, X["small"] + 3 * X["large"]).feature_importances_ == pytest.approx([0.1, 0, 0.9])
    assert CARTRegressor().fit(X, [1, 1, 1, 1]).feature_importances_.tolist() == [0, 0, 0]


@pytest.mark.parametrize("class_weight", ["balanced", {0: 1, 1: 7.5, 2: 0.3}], ids=str)
def test_class_weights_equal_scikit_learns(class_weight):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(500, 3)).astype(np.float32), rng.uniform(0.5, 2, 500)
    y = np.digitize(X[:, 0] + rng.normal(size=500), [0.5, 1.5])
    weights = None if class_weight == "balanced" else weights  # scikit-learn's trees balance rows, not weights.
    settings = {"class_weight": class_weight, "max_depth": 3, "min_samples_leaf": 10}
    ours, theirs = CARTClassifier(**settings).fit(X, y, weights), DecisionTreeClassifier(**settings).fit(X, y, weights)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)


def test_balanced_classes_weigh_the_same():
    model = CARTClassifier(class_weight="balanced").fit(WEATHER, PLAY, np.arange(1, 15))
    assert model.tree_.value[0] == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize("copies", [1, 1000])  # Sorted, and through histograms.
class TestTiesAndMissingValues:
    def stump(self, copies, y, **columns):
        X = pd.DataFrame({name: values * copies for name, values in columns.items()})
        return CARTClassifier(max_depth=1).fit(X, y * copies)

    def test_the_lower_cut_wins(self, copies):
        assert self.stump(copies, [0, 1, 1, 0], x=[1.0, 2, 3, 4]).tree_.threshold[0] == 1.5

    @pytest.mark.parametrize(
        ("loser", "winner"), [([0, 0, 1, 1], [0, 0, 9, 9]), (list("aabb"), [0, 0, 1, 1]), (list("abcc"), list("aabb"))]
    )
    def test_the_wider_range_wins_and_then_fewer_levels(self, copies, loser, winner):
        assert self.stump(copies, [0, 0, 1, 1], a=loser, b=winner).tree_.feature[0] == 1

    def test_then_the_earlier_name_wins(self, copies):
        assert self.stump(copies, [0, 0, 1, 1], x10=[0, 0, 1, 1], x9=[0, 0, 1, 1]).tree_.feature[0] == 1

    def test_missing_values_go_right_on_a_tie(self, copies):
        assert self.stump(copies, [0, 1, 0, 1], x=[1, 2, None, None]).tree_.missing[0] == 1

    def test_the_first_class_wins(self, copies):
        assert self.stump(copies, ["b", "a"], x=[0, 0]).predict_one({"x": 0}) == "a"

    @pytest.mark.parametrize("x", [[1, 2, 3, 4, None], [*"abcd", None]])
    @pytest.mark.parametrize("y", [[0, 1, 1, 1, 0], [0, 0, 0, 1, 1], [0, 0, 0, 0, 1]])
    def test_missing_values_learn_their_side(self, copies, x, y):
        assert self.stump(copies, y, x=x).predict(pd.DataFrame({"x": x})).tolist() == y

    @pytest.mark.parametrize("y", [[0, 1, 1], [0, 0, 1]])
    def test_a_new_missing_value_takes_the_heavier_side(self, copies, y):
        assert self.stump(copies, y, x=[1, 2, 3]).predict_one({"x": None}) == y[1]


@pytest.mark.parametrize("estimator", [CARTClassifier, CARTRegressor])
def test_predict_one_equals_predict(estimator):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.choice([0.5, 1, np.inf, np.nan], 90), "c": rng.choice([*"abc", None], 90)})
    X["time"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 9, 90), "D")
    model = estimator(prune=None).fit(X, rng.integers(0, 3, 90))
    assert [model.predict_one(row) for row in X.to_dict("records")] == model.predict(X).tolist()


def test_a_split_that_gains_nothing_opens_the_way_to_one_that_does():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    assert CARTClassifier().fit(X, [0, 1, 1, 0]).predict(X).tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize(
    ("name", "values"),
    {
        "criterion": ["squared_error", None],
        "max_depth": [0, 2.5, True, "3"],
        "min_samples_split": [1, 1.5],
        "min_samples_leaf": [0, 1.0, 2.0, np.nan],
        "max_leaf_nodes": [1, 4.0],
        "min_impurity_decrease": [-1, np.nan, ""],
        "ccp_alpha": [-0.1, "cv", [], np.array([0.1, 0.2])],
        "prune": ["pessimistic", True],
        "cv_rule": ["2se"],
        "shrinkage": [-1, "auto", True],
        "cv": [1, 0.2, "five"],
        "class_weight": ["even", {"yes": -1}],
        "n_jobs": [0, 1.5],
        "random_state": ["seed", -1],
    }.items(),
)
def test_bad_parameters_are_named(name, values):
    for value in values:
        with pytest.raises((ValueError, TypeError), match=name):
            CARTClassifier(**{"prune": "cv", name: value}).fit(WEATHER, PLAY)


def test_poisson_refuses_negative_counts():
    with pytest.raises(ValueError, match="1 negative"):
        CARTRegressor(criterion="poisson").fit(HOUSES, PRICES - 155)


def test_unfitted():
    for use in (CARTClassifier().to_text, CARTClassifier().get_n_leaves, lambda: CARTRegressor().predict(HOUSES)):
        with pytest.raises(NotFittedError):
            use()


def test_tables_of_levels_route_as_their_lists_do(monkeypatch):
    X, y = mixed_table(3000)
    rows = mixed_table(2000, seed=1)[0].astype({"grade": object})
    rows.loc[::7, ["few", "many", "grade"]], rows.loc[::11, ["many", "grade"]] = "unseen", None
    with pytest.warns(UserWarning, match="unseen"):
        by_table = CARTRegressor(prune=None).fit(X, y).apply(rows)
    monkeypatch.setattr("treejit.predict.single.MOST_ROUTES", 0)
    with pytest.warns(UserWarning, match="unseen"):
        np.testing.assert_array_equal(CARTRegressor(prune=None).fit(X, y).apply(rows), by_table)
