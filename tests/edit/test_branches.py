"""Splits with several branches, and growing further."""

import math

import numpy as np
import pandas as pd
import pytest

import treejit
from tests.databases import Database
from tests.edit.test_editing import assert_figures_are_those_of, outputs
from tests.estimators import TREES
from tests.tables import plain_table


def branch_of_each_row(model, X):
    return model.rules().index.get_indexer(model.apply(X))


@pytest.mark.parametrize("kind", TREES)
def test_thresholds_give_the_bands_of_pandas_cut(kind, tmp_path):
    X, y = plain_table(kind)
    model = TREES[kind](max_depth=3).fit(X, y).with_split(X, y, feature="count", threshold=[6, 2, 4], regrow=False)
    assert model.rules()["rule"].tolist() == ["count <= 2", "2 < count <= 4", "4 < count <= 6", "count > 6"]
    assert branch_of_each_row(model, X).tolist() == pd.cut(X["count"], [-1, 2, 4, 6, 9], labels=False).tolist()
    assert_figures_are_those_of(model, X, y, tmp_path)


@pytest.mark.parametrize("split", [{"feature": "x", "threshold": [1, 2]}, {"feature": "c", "categories": [[1], [2]]}])
@pytest.mark.parametrize("branch", [0, 1, 2])
def test_missing_values_take_the_best_branch_or_the_given_one(split, branch):
    X = pd.DataFrame({"x": [1, 2, 3, None] * 3}).assign(c=lambda X: X["x"].astype("category"))
    y = [0, 10, 20, 10 * branch] * 3
    model = treejit.CARTRegressor(max_depth=1).fit(X, y)
    assert model.with_split(X, y, **split, regrow=False).predict(X).tolist() == y
    forced = model.with_split(X, y, **split, missing=2 - branch, regrow=False)
    assert branch_of_each_row(forced, X)[:4].tolist() == [0, 1, 2, 2 - branch]


@pytest.mark.parametrize(
    ("split", "rules"),
    [
        ({"feature": "size", "threshold": [0, math.inf]}, ["size <= 0", "size > 0", "size is missing"]),
        ({"feature": "grade", "threshold": ["C", math.inf]}, ["grade <= C", "grade >= B", "grade is missing"]),
        (
            {"feature": "city", "categories": [["Oslo"], ["Lima", "Pune"]], "missing": "left"},
            ["city = Oslo or missing", "city in {Lima, Pune}", "city = Kiev"],
        ),
        (
            {"feature": "city", "categories": [["Oslo", "Kiev"], ["Lima", "Pune"], []]},
            ["city in {Kiev, Oslo}", "city in {Lima, Pune}", "city is missing"],
        ),
        (
            {"feature": "grade", "categories": [["D"], ["C", "B"], ["A"]], "missing": "right"},
            ["grade = D", "C <= grade <= B", "grade = A or missing"],
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:Levels unseen")
def test_several_branches_agree_with_queries_sql_onnx_and_shap(split, rules, tmp_path):
    import onnxruntime

    X, y = plain_table("squared_error")
    model = treejit.CARTRegressor(max_depth=3).fit(X, y)
    assert model.with_split(X, y, **split, regrow=False).rules()["rule"].tolist() == rules
    model = model.with_split(X, y, **split)
    assert_figures_are_those_of(model, X, y, tmp_path)
    X.loc[::9, "city"] = "Accra"
    leaves, database = model.apply(X), Database("duckdb")
    for leaf, query in model.rules()["query"].items():
        assert X.query(query).index.tolist() == np.flatnonzero(leaves == leaf).tolist()
    database.load(X)
    assert database.run(model.to_sql(output="leaf")) == leaves.tolist()
    session = onnxruntime.InferenceSession(model.to_onnx().SerializeToString())
    assert session.run(["leaf"], model.onnx_inputs(X))[0].tolist() == leaves.tolist()
    np.testing.assert_allclose(model.shap_values(X).sum(axis=1) + model.expected_value_, model.predict(X))


def test_each_of_several_branches_is_regrown_as_a_fit_on_its_rows():
    X, y = plain_table("squared_error")
    model = treejit.CARTRegressor(max_depth=3, min_samples_leaf=9).fit(X, y)
    forced = model.with_split(X, y, feature="count", threshold=[2, 6])
    for rows, depth_left in ((X["count"] <= 2, 2), (X["count"].between(3, 6), 1), (X["count"] > 6, 1)):
        alone = treejit.CARTRegressor(max_depth=depth_left, min_samples_leaf=9).fit(X[rows], y[rows])
        np.testing.assert_allclose(forced.predict(X[rows]), alone.predict(X[rows]))


@pytest.mark.parametrize("limits", [{"max_leaf_nodes": 6}, {"ccp_alpha": 100}])
def test_no_limit_removes_a_forced_cut(limits):
    X, y = plain_table("squared_error")
    model = treejit.CARTRegressor(**limits).fit(X, y).with_split(X, y, feature="count", threshold=[1, 2, 3])
    assert {1, 2, 3} <= set(model.tree_.threshold)
    assert model.get_n_leaves() == limits.get("max_leaf_nodes", 4)
    assert np.isfinite(model.tree_.gain).all()


def test_a_constraint_holds_below_a_split_with_three_branches():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.random(900), "site": rng.choice(list("abc"), 900)})
    y = X["dose"] + 3 * ((X["site"] == "c") & (X["dose"] <= 0.5))
    model = treejit.CARTRegressor(max_depth=4, monotonic_cst={"dose": 1}).fit(X, y)
    model = model.with_split(X, y, feature="dose", threshold=0.5, regrow=False)
    model = model.with_split(X, y, 1, feature="site", categories=[["a"], ["b"], ["c"]]).grown(X, y, levels=2)
    for site in "abc":
        assert (np.diff(model.predict(X.sort_values("dose").assign(site=site))) >= -1e-12).all()


@pytest.mark.parametrize("kind", TREES)
def test_growing_a_pruned_tree_gives_the_fit_again(kind):
    X, y = plain_table(kind)
    model = TREES[kind](max_depth=3).fit(X, y)
    for node in (0, 1):
        np.testing.assert_allclose(outputs(model.pruned(nodes=node).grown(X, y, node), X), outputs(model, X))
    np.testing.assert_allclose(outputs(model.pruned(n_leaves=5).grown(X, y), X), outputs(model, X))


@pytest.mark.parametrize("kind", ["gini", "squared_error", "id3"])
def test_growing_by_levels_passes_the_limits(kind):
    X, y = plain_table(kind)
    model = TREES[kind](max_depth=1, min_samples_leaf=5).fit(X, y)
    with pytest.warns(UserWarning, match="Nothing grows below node 0"):
        assert model.grown(X, y).to_text() == model.to_text()
    assert model.grown(X, y, levels=2).to_text() == TREES[kind](max_depth=3, min_samples_leaf=5).fit(X, y).to_text()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"feature": "count", "threshold": []}, ValueError, "is empty"),
        ({"feature": "count", "threshold": [3, 3.5]}, ValueError, "to branch 2 of 3"),
        ({"feature": "count", "threshold": [3, 5], "missing": 3}, ValueError, "from 0 to 2"),
        ({"feature": "count", "threshold": 3, "regrow": "no"}, ValueError, "regrow"),
        ({"feature": "city", "categories": [["Oslo"], ["Oslo", "Lima"]]}, ValueError, "'Oslo' in two branches"),
        ({"feature": "city", "categories": [["Oslo"], "Lima"]}, TypeError, "a list for each"),
        ({"feature": "grade", "categories": [["D"], ["B"]]}, ValueError, "is ordered"),
    ],
)
def test_branches_that_cannot_be_made_are_refused(arguments, error, message):
    X, y = plain_table("gini", 100)
    with pytest.raises(error, match=message):
        treejit.CARTClassifier(max_depth=1).fit(X, y).with_split(X, y, **arguments)
