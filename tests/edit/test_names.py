"""Segments' names and profiles."""

import pickle
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import treejit
from tests.databases import Database
from tests.tables import plain_table

X, Y = plain_table("squared_error", gaps=0)
ODD = "O'Neil's <b>& 東京"


@pytest.fixture(scope="module")
def named():
    """Node 1 is count <= 2, node 3 is 2 < count <= 6, and node 4 has no name."""
    model = treejit.CARTRegressor(max_depth=3).fit(X, Y)
    return model.with_split(X, Y, feature="count", threshold=[2, 6], regrow=False).with_names({1: "few", 3: ODD})


def segments(model, X=X):
    return model.rules()["segment"].fillna("")[model.apply(X)].tolist()


def expected(X=X):
    return np.select([X["count"] <= 2, X["count"] <= 6], ["few", ODD], "").tolist()


def test_names_reach_rules_the_picture_and_files(named, tmp_path):
    assert segments(named) == expected()
    assert {"few", ODD} <= set(ElementTree.fromstring(named.to_svg()).itertext())
    named.save(tmp_path / "model")
    for copy in (treejit.load(tmp_path / "model"), pickle.loads(pickle.dumps(named))):
        assert copy.segment_names_ == {1: "few", 3: ODD}


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_names_reach_sql(named, dialect):
    database = Database(dialect)
    database.load(X[["count"]])
    assert database.run(named.to_sql(dialect, "segment")) == [name or None for name in expected()]


def test_sql_leaves_out_splits_that_change_no_answer():
    table = pd.DataFrame({"plan": np.arange(400) // 200, "age": np.arange(400) % 200 // 100})
    left = np.arange(400) % 100 < 10 + 60 * table["plan"] + 20 * table["age"]
    model = treejit.CARTClassifier(max_depth=2).fit(table, left).with_names({1: "loyal", 2: "at risk"})
    assert "age" in model.to_sql(output="leaf")
    assert "age" not in model.to_sql(output="segment")
    assert "age" not in model.to_sql()


def test_sql_without_names_refuses_unless_a_class_is_called_segment():
    with pytest.raises(ValueError, match="with_names"):
        treejit.CARTRegressor(max_depth=1).fit(X, Y).to_sql(output="segment")
    model = treejit.CARTClassifier(max_depth=1).fit(X, np.where(Y > 3, "segment", "other"))
    assert model.to_sql(output="segment") == model.to_sql(output=("probability", "segment"))
    with pytest.raises(ValueError, match="ambiguous"):
        model.with_names({1: "one"}).to_sql(output="segment")


def test_names_follow_their_rows_through_edits(named):
    larger = named.grown(X, Y).with_split(X, Y, 1, feature="city", categories=[["Oslo"], ["Lima"]])
    assert larger.segment_names_ != named.segment_names_
    assert segments(larger) == expected()
    assert segments(larger.pruned(nodes=1)) == expected()
    few = X["count"] > 2
    with pytest.warns(UserWarning, match="No row of X reaches"):
        moved = named.grown(X[few], Y[few], 4, levels=1)
    assert segments(moved, X[few]) == expected(X[few])


def test_a_name_goes_with_its_segment(named):
    assert named.pruned(nodes=2).segment_names_ == {1: "few"}
    assert named.with_split(X, Y, 2, feature="size").segment_names_ == {1: "few"}
    assert "segment" not in named.with_names({1: None, 3: None}).rules()
    assert named.with_names({}).fit(X, Y).segment_names_ == {}
    assert named.segment_names_ == {1: "few", 3: ODD}


@pytest.mark.parametrize(
    ("names", "message"), [({9: "a"}, "no node 9"), ({1: " "}, "blank"), ({1: 5}, "must be text"), (["a"], "a dict")]
)
def test_bad_names_are_refused(named, names, message):
    with pytest.raises((TypeError, ValueError), match=message):
        named.with_names(names)


def test_a_profile_is_a_weighted_mean_by_leaf(named):
    rng = np.random.default_rng(0)
    wider = X.assign(revenue=pd.Series(rng.integers(99, size=len(X)), dtype="Int64").mask(X["size"] > 1))
    weights = pd.Series(rng.random(len(X)))
    rules, leaves = named.rules(wider, sample_weight=weights, profile=["revenue", "flag"]), named.apply(X)
    for name in ("revenue", "flag"):
        values = wider[name].astype(float)
        means = (values * weights).groupby(leaves).sum() / (values.notna() * weights).groupby(leaves).sum()
        np.testing.assert_allclose(rules[f"mean_{name}"], means[rules.index])
    assert named.rules(X[X["count"] > 2], profile="size")["mean_size"].isna().tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("table", "profile", "message"), [(None, "size", "Pass X"), (X, "Size", "it has 'size'"), (X, "city", "numbers")]
)
def test_a_profile_that_cannot_be_taken_is_refused(named, table, profile, message):
    with pytest.raises((TypeError, ValueError), match=message):
        named.rules(table, profile=profile)
