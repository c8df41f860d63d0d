"""What the views say of levels and of whole numbers."""

import html
import re

import numpy as np
import pandas as pd
import pytest

import treejit
from treejit.data import summaries
from treejit.data.values import Numbers
from treejit.tree.conditions import Branches
from treejit.views.text import condition_text

LEVEL = re.compile(r"\b[pqg]\d\b")


def shops(n_rows=900):
    """Each region sells only some of the products."""
    rng = np.random.default_rng(0)
    region = rng.integers(4, size=n_rows)
    product, grade = 2 * region + rng.integers(3, size=n_rows), rng.integers(6, size=n_rows)
    X = pd.DataFrame({"region": [f"q{i}" for i in region], "product": [f"p{i}" for i in product]})
    X["grade"] = pd.Categorical.from_codes(grade, [f"g{i}" for i in range(6)], ordered=True)
    return X, 2 * (region % 2) + rng.normal(size=9)[product] + np.sin(grade) + rng.normal(size=n_rows) > 1


def depth_first(tree):
    stack = [0]
    while stack:
        yield (node := stack.pop())
        stack += reversed(tree.children_of(node))


def rows_by_node(model, X):
    tree = model.tree_
    rows = np.arange(tree.node_count)[:, None] == model.apply(X)
    for node in range(tree.node_count - 1, 0, -1):
        rows[tree.parent[node]] |= rows[node]
    return rows


@pytest.mark.parametrize("kind", [treejit.CARTClassifier, treejit.ID3Classifier, treejit.C45Classifier])
def test_a_branch_names_only_levels_that_came_to_it(kind):
    X, y = shops()
    X = X[["region", "product"]]
    model = kind(max_depth=5).fit(X, y)
    tree, rows = model.tree_, rows_by_node(model, X)
    lines = dict(zip(depth_first(tree), model.to_text().splitlines(), strict=True))
    hovers = html.unescape(model.to_svg(max_depth=5))
    for node, line in list(lines.items())[1:]:
        parent, condition = tree.parent[node], line.split("-- ")[1].split(":")[0]
        column = X.iloc[:, tree.feature[parent]]
        expected = set(column[rows[node]])
        if " not in " in line or " != " in line:
            expected = set(column[rows[parent]]) - expected
        assert set(LEVEL.findall(condition)) == expected
        assert f"<title>{condition}\n" in hovers
        assert model.explain(X[rows[node]].iloc[0]).loc[node, "condition"] == condition


def test_ordered_forced_and_symmetric_splits_name_no_level_that_their_path_excludes():
    X, y = shops()
    forced = (
        treejit.CARTClassifier(max_depth=6).fit(X, y).with_split(X, y, feature="product", categories=["p1", "p2", "p3"])
    )
    forced = forced.with_split(X, y, 1, feature="product", categories=["p1", "p7"])
    assert forced.explain(X[X["product"] == "p1"].iloc[0])["condition"].iloc[2] == "product = p1"
    boosted = treejit.GradientBoostingClassifier(n_estimators=3, grow_policy="symmetric").fit(X, y)
    for model in (forced, *boosted.estimators_):
        tree, allowed = model.tree_, {0: {name: set(X[name]) for name in X}}
        branches = Branches(tree, model.schema_)
        for node in np.flatnonzero(tree.n_children):
            name = X.columns[tree.feature[node]]
            for child, condition in zip(tree.children_of(node), branches.of(node), strict=True):
                assert set(LEVEL.findall(condition_text(condition, name))) <= allowed[node][name]
                own = {level for level in allowed[node][name] if (level in condition.levels) != condition.negated}
                allowed[child] = allowed[node] | {name: own}


@pytest.mark.parametrize("dtype", ["int64", "Int16", "float64", "float32", "object"])
def test_whole_numbers_have_whole_cuts_in_every_view(dtype):
    X = pd.DataFrame({"age": np.repeat([-4, -3, 29, 30], 8)}).astype(dtype)
    y = np.repeat([0, 1, 1, 0], 8)
    model = treejit.CARTClassifier(prune=None).fit(X, y)
    assert model.rules()["rule"].tolist() == ["age <= -4", "-4 < age <= 29", "age > 29"]
    texts = [model.to_text(), *model.splits(X, y)["condition"], *model.explain({"age": 29})["condition"]]
    texts += re.findall("<title>(age.*)", model.to_svg())
    texts += treejit.C50Classifier(as_rules=True).fit(X, y).rules()["rule"].tolist()
    texts.append(treejit.RandomForestClassifier(n_estimators=1).fit(X, y).estimators_[0].to_text())
    cuts = re.findall(r"age (?:<=|>|&lt;=|&gt;) ([-\d.]+)", " ".join(texts))
    assert len(cuts) > 12
    assert not [cut for cut in cuts if "." in cut]


def test_fractions_still_meet_exact_conditions():
    model = treejit.CARTRegressor().fit(pd.DataFrame({"age": [29, 30]}), [0, 1])
    X = pd.DataFrame({"age": [29.25, 29.75]})
    assert [X.query(query).index.tolist() for query in model.rules()["query"]] == [[0], [1]]
    assert model.explain(X.iloc[0])["condition"].iloc[-1] == "age <= 29.5"


def test_one_late_fraction_keeps_the_cuts_in_full():
    values = np.append(np.arange(1000) % 4, [2.25, np.nan])
    model = treejit.CARTRegressor(max_depth=1).fit(pd.DataFrame({"x": values}), values < 1)
    assert model.rules()["rule"].iloc[0] == "x <= 0.5"
    parts = [summaries.summarise("x", Numbers(part), False) for part in (values[:500], values[500:])]
    assert summaries.learn_column("x", parts[0]).whole
    assert not summaries.learn_column("x", summaries.merge("x", *parts)).whole


def test_a_rare_fraction_in_a_large_table_keeps_the_cuts_beside_it():
    values = np.arange(50_000.0) % 4
    values[20_001] = 2.25
    model = treejit.CARTRegressor(max_depth=1).fit(pd.DataFrame({"x": values}), values > 2)
    assert model.rules()["rule"].tolist() == ["x <= 2.125", "x > 2.125"]
    assert "x ≤ 2.125" in model.to_svg()


def test_a_rule_set_counts_the_callers_rows():
    X, y = shops(300)
    X["size"] = np.random.default_rng(1).normal(size=300)
    X, y = pd.concat([X, X]), np.tile(y, 2)
    rules = treejit.C50Classifier(as_rules=True).fit(X, y).rules()
    assert rules["n"].tolist() == [len(X.query(query)) for query in rules["query"]]
    assert rules.columns.name is None


def test_float_labels_read_as_numbers():
    X, y = pd.DataFrame({"x": range(40)}), np.repeat([0.0, 1.0], 20)
    model = treejit.CARTClassifier(max_depth=1).fit(X, y)
    assert "x > 19: 1 (" in model.to_text()
    assert "float64" not in model.to_svg(X, y)
    assert "“1”" in treejit.Scorecard().fit(X, y).report(X, y).to_html()
