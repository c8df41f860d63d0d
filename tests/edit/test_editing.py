"""`splits` and `with_split`."""

import numpy as np
import pandas as pd
import pytest

import treejit
from tests.databases import Database
from tests.estimators import TREES
from tests.tables import plain_table
from treejit.tree.conditions import branch_conditions
from treejit.views.text import condition_text

HOUSES = pd.DataFrame({"area": [50, 55, 70, 75, 90, 100]}), [150, 160, 180, 190, 220, 250]


def branch_texts(model, node):
    return [condition_text(c, c.column.name) for c in branch_conditions(model.tree_, model.schema_, node)]


def outputs(model, X):
    return model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)


def assert_figures_are_those_of(model, X, y, tmp_path):
    model.save(tmp_path / "model")
    model = treejit.load(tmp_path / "model")
    rules = model.rules(X, y)
    assert rules["n"].tolist() == rules["holdout_n"].tolist()
    figure = "rate" if "rate" in rules else "mean"
    np.testing.assert_allclose(rules[figure], rules[f"holdout_{figure}"])


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("n_rows", [600, 5000])
@pytest.mark.parametrize("kind", TREES)
def test_the_first_split_is_the_one_taken(kind, n_rows, weighted):
    X, y = plain_table(kind, n_rows)
    weights = np.random.default_rng(1).integers(4, size=n_rows) / 3 if weighted else None
    model = TREES[kind](max_depth=3, min_samples_leaf=4).fit(X, y, weights)
    tree = model.tree_
    for node in np.flatnonzero(tree.n_children)[:8]:
        table, texts = model.splits(X[X.columns[::-1]], y, node, sample_weight=weights), branch_texts(model, node)
        assert sorted(table["feature"]) == sorted(X.columns)
        assert table["condition"][0] == (texts[0] if len(texts) == 2 else " | ".join(texts))
        if kind != "c45":
            assert table["gain"][0] == pytest.approx(tree.gain[node] / tree.weight[node])
            assert table["sizes"][0] == tuple(tree.n_samples[tree.children_of(node)])
            assert table.loc[table["feature"] != "city", "gain"].round(12).is_monotonic_decreasing


@pytest.mark.parametrize("kind", ["gini", "entropy", "squared_error", "poisson"])
@pytest.mark.parametrize(("n_rows", "weighted"), [(300, True), (6000, True), (6000, False)])
def test_each_columns_split_is_that_of_a_stump_on_it_alone(kind, n_rows, weighted):
    X, y = plain_table(kind, n_rows)
    X["constant"], X["code"] = 1, pd.Categorical(np.arange(n_rows) % (n_rows // 20))
    weights = np.random.default_rng(2).uniform(0.5, 2, n_rows) if weighted else np.ones(n_rows)
    X["only gaps tell"] = np.where(y == y.max() if kind in ("squared_error", "poisson") else y == "low", np.nan, 1)
    textbook = {"level_penalty": 0, "observations": "rows"}
    table = TREES[kind](max_depth=2, **textbook).fit(X, y, weights).splits(X, y, sample_weight=weights)
    assert table["gain"].round(12).is_monotonic_decreasing
    table = table.set_index("feature")
    assert table.loc["constant"].tolist() == ["no split", 0, 0, ()]
    for name in X.columns.drop("constant"):
        alone = TREES[kind](max_depth=1, **textbook).fit(X[[name]], y, weights)
        gain, shares = alone.tree_.gain[0] / weights.sum(), alone.tree_.weight[1:] / weights.sum()
        assert table.loc[name, "condition"] == branch_texts(alone, 0)[0]
        assert table.loc[name, "sizes"] == tuple(alone.tree_.n_samples[1:])
        assert table.loc[name, "gain"] == pytest.approx(gain)
        assert table.loc[name, "gain_ratio"] == pytest.approx(gain / -(shares @ np.log2(shares)))


def test_multiway_gains_are_the_textbook_measures():
    X, y = plain_table("id3")
    for model, missing in ((treejit.ID3Classifier(), "branch"), (treejit.C45Classifier(), "discount")):
        row = model.fit(X, y).splits(X, y).set_index("feature").loc["city"]
        assert row["gain"] == pytest.approx(treejit.information_gain(X["city"], y, missing=missing))
        assert row["gain_ratio"] == pytest.approx(treejit.gain_ratio(X["city"], y, missing=missing))
        assert sum(row["sizes"]) == pytest.approx(len(X), abs=0.05)


def test_a_cross_validated_tree_is_questioned_under_the_limits_that_it_chose():
    X, y = plain_table("gini", 400)
    X["noise"] = pd.Categorical(np.random.default_rng(3).integers(40, size=400))
    model = treejit.CARTClassifier().fit(X, y)
    for node in np.flatnonzero(model.tree_.n_children):
        assert model.splits(X, y, node)["condition"][0] == branch_texts(model, node)[0]
    assert model.with_split(X, y, feature=X.columns[model.tree_.feature[0]]).to_text() == model.to_text()


def test_levels_that_do_not_pay_their_price_rank_last_and_are_not_regrown_on():
    rng = np.random.default_rng(6)
    X = pd.DataFrame({"a": rng.normal(size=600), "b": rng.normal(size=600), "id": pd.Categorical(np.arange(600) % 60)})
    y = X["a"] + 0.2 * X["b"] + rng.normal(size=600)
    for penalty, order in (("auto", ["a", "b", "id"]), (0, ["a", "id", "b"])):
        model = treejit.CARTRegressor(max_depth=3, level_penalty=penalty).fit(X, y)
        assert model.splits(X, y)["feature"].tolist() == order
        assert (model.with_split(X, y, feature="b", threshold=0).feature_importances_[2] > 0) == (penalty == 0)


def test_the_six_houses():
    model = treejit.CARTRegressor(max_depth=1).fit(*HOUSES)
    forced = model.with_split(*HOUSES, node=0, feature="area", threshold=70)
    assert forced.predict(pd.DataFrame({"area": [70, 70.000001]})) == pytest.approx([163.3333, 220])
    assert forced.rules()["rule"].tolist() == ["area <= 70", "area > 70"]
    assert model.predict(HOUSES[0]).tolist() == [170] * 4 + [235] * 2
    deeper = forced.with_split(*HOUSES, node=2, feature="area", threshold=95)
    assert deeper.predict(HOUSES[0])[3:].tolist() == [205, 205, 250]


LIMITS = [
    {"max_depth": 4},
    {"max_leaf_nodes": 14},
    {"ccp_alpha": 0.01, "shrinkage": 5},
    {"min_impurity_decrease": 0.01},
]


# C4.5 prunes after it has spent its leaves, so regrowth can find some to spare.
@pytest.mark.parametrize(
    ("kind", "limits"),
    [(kind, limits) for kind in TREES for limits in LIMITS if kind != "c45" or "max_leaf_nodes" not in limits],
    ids=str,
)
def test_forcing_the_split_that_was_taken_changes_nothing(kind, limits):
    X, y = plain_table(kind)
    weights = np.random.default_rng(4).uniform(0.2, 1, len(X))
    model = TREES[kind](**limits).fit(X, y, weights)
    for node in np.flatnonzero(model.tree_.n_children)[:3]:
        same = model.with_split(X, y, node, feature=X.columns[model.tree_.feature[node]], sample_weight=weights)
        for name, array in model.tree_.arrays().items():
            np.testing.assert_allclose(getattr(same.tree_, name), array, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("kind", ["gini", "squared_error", "id3"])
def test_each_side_is_regrown_as_a_fit_on_its_rows(kind):
    X, y = plain_table(kind)
    forced = TREES[kind](max_depth=3, min_samples_leaf=9).fit(X, y).with_split(X, y, feature="count", threshold=2)
    for side in (X["count"] <= 2, X["count"] > 2):
        alone = TREES[kind](max_depth=2, min_samples_leaf=9).fit(X[side], y[side])
        np.testing.assert_allclose(outputs(forced, X[side]), outputs(alone, X[side]))


@pytest.mark.parametrize(
    ("split", "text"),
    [
        ({"feature": "size", "threshold": 0.1, "missing": "right"}, "size <= 0.1"),
        ({"feature": "size", "threshold": -1 / 3, "missing": "left"}, "size <= -0.3333333333333333 or missing"),
        ({"feature": "size", "threshold": np.inf}, "size is not missing"),
        ({"feature": "day", "threshold": "2024-02-01 12:00", "missing": "right"}, "day <= 2024-02-01 12:00:00"),
        ({"feature": "flag", "threshold": False}, "flag = False"),
        ({"feature": "grade", "threshold": "C", "missing": "right"}, "grade <= C"),
        ({"feature": "grade", "categories": ["D"], "missing": "right"}, "grade = D"),
        ({"feature": "city", "categories": {"Oslo", "Kiev"}, "missing": "right"}, "city in {Kiev, Oslo}"),
    ],
)
@pytest.mark.parametrize("kind", ["poisson", "id3", "c45"])
def test_a_split_is_kept_as_given(kind, split, text, tmp_path):
    X, y = plain_table(kind)
    forced = TREES[kind](max_leaf_nodes=9, ccp_alpha=0.005).fit(X, y).with_split(X, y, **split)
    assert branch_texts(forced, 0)[0] == text
    assert 2 < forced.get_n_leaves() <= 9
    if kind != "c45":
        assert_figures_are_those_of(forced, X, y, tmp_path)


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("kind", ["squared_error", "poisson", "gini", "forest"])
def test_edits_keep_a_monotonic_constraint(kind, direction, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(800, 3)), columns=["u", "v", "dose"])
    y = direction * (np.sin(3 * X["dose"]) + X["dose"] * (0.5 + X["u"])) + X["v"] + rng.normal(size=800)
    y = y > 0 if kind == "gini" else y - y.min()
    settings = {"max_depth": 5, "monotonic_cst": {"dose": direction}}
    if kind == "forest":
        model = treejit.RandomForestRegressor(n_estimators=1, **settings).fit(X, y).estimators_[0]
    else:
        model = TREES[kind](**settings).fit(X, y)
    model.save(tmp_path / "model")
    model = treejit.load(tmp_path / "model")
    grid = X[["u", "v"]][:80].merge(pd.Series(np.linspace(-3, 3, 50), name="dose"), how="cross")
    for node, feature in [(5, "u"), (4, "dose"), (2, "v"), (1, "dose"), (2, "u"), (0, "u")]:
        above = model.tree_.collapsed(model.tree_.depth >= model.tree_.depth[node])
        rows = model._with_tree(above).apply(X) == node
        model = model.with_split(X, y, node, feature=feature, threshold=X.loc[rows, feature].quantile(0.3))
        result = outputs(model, grid).reshape(80, 50, -1)[..., -1]
        assert (direction * np.diff(result) >= -1e-12).all()
    assert np.diff(result).any()


@pytest.mark.parametrize("n_rows", [500, 3000])
def test_a_constrained_tree_is_questioned_and_regrown_as_it_grew(n_rows):
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["up", "free", "down"])
    y = np.sin(3 * X["up"]) + X["up"] * (1 + X["free"]) + np.cos(2 * X["down"]) + X["free"] + rng.normal(size=n_rows)
    model = treejit.CARTRegressor(max_depth=5, monotonic_cst={"up": 1, "down": -1}).fit(X, y)
    for node in np.flatnonzero(model.tree_.n_children)[:12]:
        best = model.splits(X, y, node).iloc[0]
        assert best["condition"] == branch_texts(model, node)[0]
        np.testing.assert_allclose(model.with_split(X, y, node, feature=best["feature"]).predict(X), model.predict(X))


def test_a_split_against_the_constraint_gives_both_sides_the_same_value():
    model = treejit.CARTRegressor(max_depth=1, monotonic_cst={"area": -1}).fit(*HOUSES)
    forced = model.with_split(*HOUSES, feature="area", threshold=55)
    assert forced.predict(HOUSES[0]) == pytest.approx([np.mean(HOUSES[1])] * 6)


@pytest.mark.parametrize("kind", TREES)
def test_edits_keep_the_size_that_pruning_gave(kind, tmp_path):
    X, y = plain_table(kind)
    large = TREES[kind](max_depth=9).fit(X, y)
    for way in ({"n_leaves": 7}, {"nodes": [1]}, {"alpha": 0.01}, {"validation": plain_table(kind, seed=1)}):
        small = large.pruned(**way)
        small.save(tmp_path / "model")
        edited = treejit.load(tmp_path / "model").with_split(X, y, feature="count", threshold=2)
        edited = edited.with_split(X, y, feature="size", threshold=0.3)
        assert 2 <= edited.get_n_leaves() <= max(way.get("n_leaves", small.get_n_leaves()), 2)
    assert small.fit(X, y).with_split(X, y, feature="count", threshold=2).get_n_leaves() > 7


def test_forcing_the_split_that_a_pruned_tree_has_changes_nothing():
    X, y = plain_table("squared_error")
    small = treejit.CARTRegressor(prune=None).fit(X, y).pruned(n_leaves=9)
    for node in np.flatnonzero(small.tree_.n_children):
        assert small.with_split(X, y, node, feature=X.columns[small.tree_.feature[node]]).to_text() == small.to_text()


@pytest.mark.parametrize("kind", ["gini", "squared_error", "id3", "c45"])
def test_copies_are_judged_as_the_fit_judged_them_and_counted_as_rows(kind):
    X, y = plain_table(kind, gaps=0)
    X["noise"] = pd.Categorical(np.random.default_rng(5).integers(60, size=len(X)))
    twice = np.arange(len(X)).repeat(2)
    X_twice, y_twice = X.iloc[twice], np.asarray(y)[twice]
    plain, copied = TREES[kind](max_depth=4).fit(X, y), TREES[kind](max_depth=4).fit(X_twice, y_twice)
    expected, found = plain.splits(X, y, 1), copied.splits(X_twice, y_twice, 1)
    assert found["condition"].equals(expected["condition"])
    assert found["sizes"].tolist() == [tuple(2 * size for size in sizes) for sizes in expected["sizes"]]
    expected = plain.with_split(X, y, feature="count", threshold=2).rules()
    found = copied.with_split(X_twice, y_twice, feature="count", threshold=2).rules()
    assert found["rule"].equals(expected["rule"])
    assert found["n"].equals(2 * expected["n"])


def test_missing_values_take_the_better_side_or_both():
    X = pd.DataFrame({"x": [1, 2, 3, 4, 5, 6, None, None]})
    for label in (0, 1):
        y = [0, 0, 1, 1, 1, 1, label, label]
        forced = treejit.CARTClassifier(max_depth=1).fit(X, y).with_split(X, y, feature="x", threshold=2)
        assert forced.predict(X).tolist() == y
    shared = treejit.C45Classifier(max_depth=1).fit(X, y).with_split(X, y, feature="x", threshold=2)
    assert shared.tree_.weight == pytest.approx([8, 2 + 2 / 3, 4 + 4 / 3])
    assert shared.tree_.value[1] == pytest.approx([0.75, 0.25])


@pytest.mark.filterwarnings("ignore:Levels unseen")
@pytest.mark.parametrize("kind", ["gini", "squared_error", "id3"])
def test_other_rows_with_other_levels_keep_the_other_splits(kind, tmp_path):
    model = TREES[kind](max_depth=3, min_samples_leaf=20).fit(*plain_table(kind, gaps=0))
    X, y = plain_table(kind, 2500, seed=5)
    X.loc[::3, "city"], X.loc[::50, "city"] = "Accra", [f"village {i}" for i in range(50)]
    X["grade"] = X["grade"].cat.set_categories(list("EDCxBA"))
    before, node = model.rules(), model.apply(X)[3]
    forced = model.with_split(X, y, node, feature="city", categories=["Accra"], missing="right")
    assert_figures_are_those_of(forced, X, y, tmp_path)
    pairs = pd.DataFrame({"old": model.apply(X), "new": forced.apply(X)}).drop_duplicates()
    assert pairs["new"].is_unique
    assert pairs.loc[pairs["old"] != node, "old"].value_counts().tolist() == [1] * (len(before) - 1)


@pytest.mark.filterwarnings("ignore:Levels unseen")
@pytest.mark.parametrize("kind", ["entropy", "id3", "c45"])
def test_an_edited_tree_agrees_with_its_queries_and_its_sql(kind):
    X, y = plain_table(kind)
    model = TREES[kind](max_depth=3).fit(X, y).with_split(X, y, feature="size", threshold=0.1, missing="left")
    model = model.with_split(X, y, 2, feature="city", categories=["Oslo", "Kiev"])
    new = plain_table(kind, 200, seed=1, gaps=0.3)[0]
    new.loc[::9, "city"], new.loc[::7, "size"] = "Accra", 0.1
    leaves, database = model.apply(new), Database("duckdb")
    for leaf, query in model.rules()["query"].items():
        assert new.query(query).index.tolist() == np.flatnonzero(leaves == leaf).tolist()
    database.load(new)
    assert database.run(model.to_sql(dialect="duckdb", output="leaf")) == leaves.tolist()
    assert database.run(model.to_sql(dialect="duckdb")) == model.predict(new).tolist()


def test_rows_that_took_the_heaviest_branch_stay_on_it():
    X = pd.DataFrame({"x": [0] * 10 + [1] * 20, "z": 0})
    model = treejit.CARTRegressor(max_depth=1).fit(X, X["x"])
    new, y = pd.DataFrame({"x": [0, 0, 0, 1, None], "z": [0, 0, 0, 0, 1]}), [1, 1, 1, 2, 3]
    assert model.with_split(new, y, 2, feature="z", threshold=0).predict(new).tolist() == y


def test_a_level_can_leave_the_other_group(tmp_path):
    X = pd.DataFrame({"id": ["a"] * 150 + [f"rare {i}" for i in range(100)]})
    model = treejit.CARTRegressor(max_depth=1).fit(X, X["id"].eq("a") * 1.0)
    new = pd.DataFrame({"id": ["a"] * 5 + ["A0"] * 5 + ["z"] * 5})
    y = [1.0] * 5 + [2.0] * 5 + [3.0] * 5
    forced = model.with_split(new, y, model.apply(X)[-1], feature="id", categories="A0")
    assert forced.predict(new).tolist() == y
    assert_figures_are_those_of(forced, new, y, tmp_path)


@pytest.mark.parametrize("kind", TREES)
def test_leaves_that_no_row_reaches_are_dropped_with_a_warning(kind, tmp_path):
    X, y = plain_table(kind, gaps=0)
    model = TREES[kind](max_depth=4).fit(X, y)
    few = (X["city"] != "Lima") & (X.index < 30)
    with pytest.warns(UserWarning, match="No row of X reaches"):
        forced = model.with_split(X[few], y[few], 1, feature="size")
    assert_figures_are_those_of(forced, X[few], y[few], tmp_path)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"feature": "Size", "threshold": 0}, ValueError, "it has 'size'"),
        ({"feature": "size", "threshold": 0, "node": 99}, ValueError, "no node 99"),
        ({"feature": "count", "threshold": 50}, ValueError, "none of node 0's rows right"),
        ({"feature": "size", "threshold": np.nan}, ValueError, "threshold is missing"),
        ({"feature": "size", "threshold": "0"}, TypeError, "holds numbers"),
        ({"feature": "size", "threshold": 2**53 + 1}, ValueError, "exactly"),
        ({"feature": "size", "categories": [0]}, TypeError, "Give threshold"),
        ({"feature": "size", "threshold": 0, "categories": [0]}, TypeError, "not both"),
        ({"feature": "day", "threshold": 3}, TypeError, "holds times"),
        ({"feature": "city", "threshold": "Oslo"}, TypeError, "Give categories"),
        ({"feature": "city", "categories": ["oslo"]}, ValueError, "it has 'Oslo'"),
        ({"feature": "city", "categories": [None]}, ValueError, "missing='left'"),
        ({"feature": "grade", "categories": ["D", "B"]}, ValueError, "is ordered"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(arguments, error, message):
    X, y = plain_table("gini", 100)
    with pytest.raises(error, match=message):
        treejit.CARTClassifier(max_depth=1).fit(X, y).with_split(X, y, **arguments)


def test_a_node_that_no_row_reaches_is_refused():
    model = treejit.CARTRegressor(max_depth=1).fit(*HOUSES)
    with pytest.raises(ValueError, match="No row of X reaches node 2"):
        model.splits(HOUSES[0][:3], HOUSES[1][:3], node=2)
