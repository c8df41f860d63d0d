"""The editor without a browser: requests go in as the script sends them, and views come out as it gets them."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.model_selection import KFold

import treejit
from tests.estimators import SINGLE_TREES, TREES, assert_same_model
from tests.tables import mixed_table, plain_table, table_for

X, Y = plain_table("gini")
X_TEST, Y_TEST = plain_table("gini", 300, seed=1)
SIZE, COUNT, CITY, GRADE, DAY, FLAG = range(6)


class User:
    def __init__(self, model, *rows, **options):
        self.editor = model.explore(*rows, **options)

    def __call__(self, action, **arguments):
        """Returns the status line."""
        self.editor._on_request(self.editor, json.loads(json.dumps({"action": action, **arguments})), [])
        return self["status"]["text"]

    def __getitem__(self, view):
        return json.loads(json.dumps(getattr(self.editor, f"_{view}"), allow_nan=False))

    @property
    def model(self):
        return self.editor.model

    def rules(self):
        return self.model.rules()["rule"].tolist()

    def scores(self, view="summary"):
        return {score["name"]: float(score["text"]) for score in self[view]["scores"]}

    def assert_code_rebuilds(self, **names):
        exec(self.editor.code, names)
        assert_same_model(names["tree"], self.model, ignore=())
        assert names["tree"].segment_names_ == self.model.segment_names_


@pytest.fixture
def user():
    return User(treejit.CARTClassifier(max_depth=3), X, Y, X_TEST, Y_TEST)


@pytest.mark.filterwarnings("ignore:Levels unseen")
@pytest.mark.parametrize("kind", SINGLE_TREES)
def test_every_kind_of_column_is_shaped_and_written_as_code(kind, tmp_path):
    X, y = table_for(kind, 300)
    model = kind()
    user = User(model, X, y, *table_for(kind, 100, seed=1))
    assert user.model.get_n_leaves() == 1
    assert not hasattr(model, "tree_")
    for feature, name in enumerate(X.columns.drop("constant")):
        user("open", feature=feature)
        shape = user["draft"]["shape"]
        if "cuts" in shape:
            shape["cuts"] = [stop["cut"] for stop in user["draft"]["stops"][::25]]
        else:
            shape["branches"] = [place % 3 for place in range(len(shape["branches"]))]
        user("preview", shape=shape)
        promised = [branch["rule"] for branch in user["preview"]["branches"]]
        user("accept", shape=shape)
        assert not user["status"]["isRefusal"], name
        assert user.rules() == promised
    user("move", to="child")
    user("grow", levels=1)
    user("name", text="O'Neil")
    user.assert_code_rebuilds(X=X, y=y)
    assert type(user.model) is kind
    user.model.save(tmp_path / "model")
    assert treejit.load(tmp_path / "model").segment_names_ == {1: "O'Neil"}
    assert len(pickle.dumps(user.model)) < 20_000


@pytest.mark.parametrize("kind", TREES)
def test_a_random_walk_of_edits_is_rebuilt_and_undone(kind):
    X, y = plain_table(kind, 300)
    rng = np.random.default_rng(0)
    weights = rng.uniform(0.5, 2, len(X))
    model = TREES[kind](max_depth=3, shrinkage=5).fit(X, y, weights)
    user = User(model, X, y, sample_weight=weights)
    requests = [("take", {"feature": CITY}), ("grow", {}), ("prune", {}), ("slide", {"n_leaves": 4})]
    requests += [("grow", {"levels": 1}), ("name", {"text": "a"}), ("take", {"feature": DAY}), ("undo", {})]
    for place in rng.permutation(len(requests)):
        user("select", node=int(rng.integers(min(5, user.model.tree_.node_count))))
        user(requests[place][0], **requests[place][1])
    user.assert_code_rebuilds(X=X, y=y, sample_weight=weights)
    last, n_edits = user.model, 0
    while user["summary"]["canUndo"]:
        user("undo")
        n_edits += 1
    assert_same_model(user.model, model)
    for _ in range(n_edits):
        user("redo")
    assert n_edits >= 3
    assert_same_model(user.model, last)


def test_a_click_shows_the_rule_the_figures_and_the_ranked_splits():
    model = treejit.CARTClassifier(max_depth=3).fit(X, Y)
    user = User(model, X, Y, X_TEST, Y_TEST, event="low")
    for leaf, row in model.rules(X_TEST, Y_TEST, event="low").iloc[::3].iterrows():
        user("select", node=leaf)
        node, splits = user["node"], model.splits(X, Y, leaf)
        assert node["rule"] == row["rule"]
        assert [int(line["rows"]) for line in node["figures"]] == [row["n"], row["holdout_n"]]
        shown = [float(line["figure"].removesuffix("%")) / 100 for line in node["figures"]]
        assert shown == pytest.approx([row["rate"], row["holdout_rate"]], abs=0.005)
        assert [own["name"] for own in node["candidates"]] == splits["feature"].tolist()
        assert [own["chart"].startswith("<svg") for own in node["candidates"]] == (splits["gain"] > 0).tolist()


def test_scores_are_those_of_scikit_learn_with_their_change(user):
    before = user.scores()
    user("open", feature=CITY)
    promised = user.scores("preview")
    user("accept", shape=user["draft"]["shape"])
    auc = roc_auc_score(Y_TEST, user.model.predict_proba(X_TEST)[:, 1])
    assert user.scores() == promised
    assert promised == pytest.approx({"AUC": auc, "accuracy": user.model.score(X_TEST, Y_TEST)}, abs=1e-4)
    assert user["summary"]["scores"][0]["change"] == f"+{auc - before['AUC']:.4f}"
    user("prune")
    assert user["summary"]["scores"][0]["verdict"] == "worse"


@pytest.mark.parametrize("kind", ["squared_error", "c45"])
def test_other_targets_are_scored_with_their_weights(kind):
    model = TREES[kind](max_depth=3).fit(*plain_table(kind))
    X_test, y_test = plain_table(kind, 200, seed=1)
    weights = np.random.default_rng(0).random(200)
    scores = User(model, *plain_table(kind), X_test, y_test, sample_weight_test=weights).scores()
    expected = [model.score(X_test, y_test, weights)]
    if kind == "squared_error":
        expected.append(root_mean_squared_error(y_test, model.predict(X_test), sample_weight=weights))
    assert list(scores.values()) == pytest.approx(expected, abs=1e-3)


def test_a_preview_changes_nothing_and_has_the_childrens_figures(user):
    user("open", feature=COUNT)
    assert [stop["cut"] for stop in user["draft"]["stops"]] == list("012345678")
    user("preview", shape={"cuts": ["6", " 2"], "missing": None})
    assert user.model.get_n_leaves() == 1
    assert user["preview"]["positions"] == pytest.approx([(X["count"] <= cut).mean() for cut in (6, 2)])
    for place, rows in enumerate((X, X_TEST)):
        sizes = pd.cut(rows["count"], [-1, 2, 6, 9]).value_counts(sort=False)
        assert [int(branch["figures"][place]["rows"]) for branch in user["preview"]["branches"]] == sizes.tolist()


def test_a_split_can_be_taken_up_again_as_it_is(user):
    for missing in (1, "own"):
        shape = {"cuts": ["-0.5", "1"], "missing": missing}
        user("open", feature=SIZE)
        user("accept", shape=shape)
        user("open", feature=SIZE, as_it_is=True)
        assert user["draft"]["shape"] == shape
    assert user.rules() == ["size <= -0.5", "-0.5 < size <= 1", "size > 1", "size is missing"]
    user.assert_code_rebuilds(X=X, y=Y)


def test_rare_levels_go_with_the_branch_that_they_are_given():
    X, _, y = mixed_table()
    user = User(treejit.CARTRegressor(max_depth=1), X[["many"]], y)
    user("open", feature=0)
    names = [level["name"] for level in user["draft"]["levels"]]
    user("accept", shape={"branches": [int(name not in ("id1", "(rare levels)")) for name in names], "missing": None})
    is_apart = X["many"].isin(["id0", "id2", "id3"])
    assert (user.model.apply(X[["many"]]) == 1).tolist() == is_apart.tolist()


@pytest.mark.parametrize(
    ("feature", "shape", "message"),
    [
        (COUNT, {"cuts": ["99"]}, "sends none of node 0's rows right"),
        (COUNT, {"cuts": ["1,5"]}, "is not a number"),
        (COUNT, {"cuts": ["nan"]}, "threshold is missing"),
        (COUNT, {"cuts": [""]}, "is blank"),
        (COUNT, {"cuts": []}, "needs a cut"),
        (DAY, {"cuts": ["soon"]}, "soon"),
        (GRADE, {"cuts": ["b"]}, "it has 'B'"),
        (CITY, {"branches": [0, 0, 0, 0], "missing": 0}, "sends none"),
    ],
)
def test_a_refused_edit_says_why_and_changes_nothing(user, feature, shape, message):
    shape = {"missing": None} | shape
    user("take", feature=FLAG)
    user("open", feature=feature)
    user("preview", shape=shape)
    assert message in user["preview"]["refusal"]
    before = user.editor.code, user["picture"], user["summary"], user["draft"]
    assert message in user("accept", shape=shape)
    assert (user.editor.code, user["picture"], user["summary"], user["draft"]) == before


def test_an_edit_that_the_holdout_cannot_follow_is_refused():
    user = User(treejit.CARTClassifier(max_depth=1), X, Y, X_TEST.assign(count="many"), Y_TEST)
    assert "held numbers in training" in user("take", feature=COUNT)
    assert "is a leaf already" in user("prune")
    assert not user["summary"]["canUndo"]
    user("grow")
    assert "Nothing grows" in user("grow")
    user("undo")
    assert not user["summary"]["canUndo"]


def test_the_slider_goes_down_the_pruning_path_and_back_as_one_edit():
    model = treejit.CARTClassifier(max_depth=4).fit(X, Y)
    user = User(model, X, Y)
    sizes = user["summary"]["sizes"]
    assert sizes == model.pruning_table_["leaves"].tolist()
    for size in (sizes[-2], 1, sizes[3]):
        user("slide", n_leaves=size)
        assert user.model.to_text() == model.pruned(n_leaves=size).to_text()
        assert user["summary"]["sizes"] == sizes
    assert user.editor.code.count("pruned") == 1
    user("undo")
    assert not user["summary"]["canUndo"]
    user("redo")
    user("slide", n_leaves=sizes[-1])
    assert user.model.to_text() == model.to_text()
    assert not user["summary"]["canUndo"]


def test_every_node_of_a_deep_or_wide_tree_can_be_brought_into_view():
    wide = pd.DataFrame({"shop": [f"s{i % 40}" for i in range(400)]})
    for model, rows in (
        (treejit.CARTClassifier(prune=None), (X, Y)),
        (treejit.ID3Classifier(), (wide, np.arange(400) % 40 < 9)),
    ):
        user = User(model.fit(*rows), *rows)
        last = model.tree_.node_count - 1
        assert [last] not in user["picture"]["nodes"]
        user("select", node=last)
        assert f'data-card="{user["picture"]["nodes"].index([last])}"' in user["picture"]["svg"]
        user("move", to="next")
        user("move", to="previous")
        assert user["node"]["id"] == last - 1


def test_code_starts_from_the_given_model_only_if_it_must():
    fitted = treejit.CARTClassifier(max_depth=2, class_weight={"low": 2}).fit(X, Y)
    assert User(fitted, X, Y).editor.code == (
        "import treejit\n\ntree = treejit.CARTClassifier(class_weight={'low': 2}, max_depth=2).fit(X, y)\n"
    )
    others = treejit.CARTClassifier(max_depth=2).fit(X_TEST, Y_TEST)
    for model in (fitted.pruned(n_leaves=3), others, treejit.CARTClassifier(cv=KFold(2))):
        user = User(model, X, Y)
        user("take", feature=SIZE)
        assert re.search(r"\bmodel\b", user.editor.code)
        user.assert_code_rebuilds(X=X, y=Y, model=model)


def test_changing_the_table_or_the_model_afterwards_does_not_reach_the_editor():
    table, y = X[["size", "count"]].to_numpy(copy=True), Y.copy()
    user = User(treejit.CARTClassifier(max_depth=1), table, y)
    expected = treejit.CARTClassifier(max_depth=1).fit(table, y).to_text()
    table[:], y[:] = 0, "low"
    user.model.fit(table, y)
    user("grow")
    assert user.model.to_text() == expected


def test_rows_do_not_go_to_the_browser():
    sizes = []
    for n_rows in (3_000, 30_000):
        X, y = plain_table("gini", n_rows)
        user = User(treejit.CARTClassifier(max_depth=2).fit(X, y), X, y)
        user("open", feature=SIZE)
        state = json.dumps(user.editor.get_state())
        assert not set(re.findall(r"-?\d\.\d{8,}", state)) & set(map(repr, X["size"]))
        sizes.append(len(state))
    assert sizes[1] < 1.1 * sizes[0]


def test_half_a_holdout_set_is_refused():
    with pytest.raises(TypeError, match="both X_test and y_test"):
        treejit.CARTClassifier().explore(X, Y, X_TEST)
