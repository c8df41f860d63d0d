"""Several targets in one tree or forest, against a trial of every split and against scikit-learn."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, r2_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import treejit
from tests.estimators import assert_same_model
from tests.oracles import cost, left_sides, row_statistics, rows_by_node
from treejit import CARTClassifier, CARTRegressor, ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor


def numbers(n_rows=300):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)).astype(np.float32), columns=["a", "b", "c", "noise"])
    y = pd.DataFrame({"first": X["a"], "second": X["b"] + X["a"], "third": X["c"].abs()}, dtype=float)
    return X, y + rng.normal(0, 0.3, y.shape)


def labels(n_rows=300):
    X, y = numbers(n_rows)
    return X, pd.DataFrame({"sign": np.where(y["first"] > 0, "up", "down"), "band": np.digitize(y["second"], [-1, 1])})


def codes(n_rows=300):
    X, y = labels(n_rows)
    return X, y.assign(sign=1 * (y["sign"] == "up"))


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson"])
def test_numbers_give_scikit_learns_tree(criterion):
    X, y = numbers(3000)
    y = np.exp(y / 2)
    weights = np.random.default_rng(1).uniform(1, 2, len(X))
    ours, theirs = (
        kind(criterion=criterion, max_depth=3, min_samples_leaf=10).fit(X, y, weights)
        for kind in (CARTRegressor, DecisionTreeRegressor)
    )
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))
    assert ours.tree_.impurity[0] == pytest.approx(theirs.tree_.impurity[0])
    assert ours.score(X, y[y.columns[::-1]], weights) == pytest.approx(theirs.score(X, y, weights))
    assert ours.n_outputs_ == 3


@pytest.mark.parametrize("class_weight", [None, "balanced", [{0: 1, 1: 3}, {0: 2, 1: 1, 2: 1}]])
@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_labels_give_scikit_learns_tree(criterion, class_weight):
    X, y = codes()
    ours, theirs = (
        kind(criterion=criterion, class_weight=class_weight, max_depth=3, min_samples_leaf=15).fit(X, y)
        for kind in (CARTClassifier, DecisionTreeClassifier)
    )
    for own, expected in zip(ours.predict_proba(X), theirs.predict_proba(X), strict=True):
        np.testing.assert_allclose(own, expected, atol=1e-12)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))
    assert ours.tree_.impurity[0] == pytest.approx(theirs.tree_.impurity[0])


@pytest.mark.parametrize("is_forest", [False, True])
@pytest.mark.parametrize("criterion", ["squared_error", "gini", "entropy"])
def test_every_split_of_text_and_missing_values_is_the_best(criterion, is_forest):
    rng = np.random.default_rng(2)
    X = pd.DataFrame({"gappy": rng.choice([0, 1, 2, 3, np.nan], 90), "count": rng.integers(0, 9, 90)})
    if not is_forest:  # A forest always puts a price on levels.
        X["text"] = rng.choice(list("abcde"), 90)
    y = np.c_[rng.integers(0, 2, 90), rng.integers(0, 4, 90)]
    settings = {"criterion": criterion, "max_depth": 4, "observations": "rows"}
    if is_forest:
        kind = RandomForestRegressor if criterion == "squared_error" else RandomForestClassifier
        model = kind(n_estimators=1, bootstrap=False, max_features=None, **settings).fit(X, y).estimators_[0]
    else:
        kind = CARTRegressor if criterion == "squared_error" else CARTClassifier
        model = kind(level_penalty=0, **settings).fit(X, y)
    for node, rows in enumerate(rows_by_node(model, X)):
        if not model.tree_.n_children[node]:
            continue
        gains = 0
        for target in y[rows].T:
            statistics = row_statistics(criterion, target, np.ones(len(rows)))
            total = statistics.sum(axis=0, keepdims=True)
            left = np.concatenate([left_sides(X[name].iloc[rows], statistics) for name in X])
            gains += cost(criterion, total) - cost(criterion, left) - cost(criterion, total - left)
        assert model.tree_.gain[node] == pytest.approx(gains.max() / 2, abs=1e-9)


@pytest.mark.parametrize(("kind", "table"), [(CARTRegressor, numbers), (CARTClassifier, codes)])
def test_copies_of_a_target_are_cross_validated_as_it_is(kind, table):
    X, y = table()
    folds = [(np.arange(200), np.arange(200, 300))]
    alone = kind(cv=folds).fit(X, y.iloc[:, 1])
    twice = kind(cv=folds).fit(X, y.iloc[:, [1, 1]].to_numpy())
    assert_same_model(twice.for_target(1), alone)
    pd.testing.assert_frame_equal(twice.pruning_table_, alone.pruning_table_)


@pytest.mark.parametrize("model", [CARTClassifier(shrinkage=5), ExtraTreesClassifier(n_estimators=3)])
def test_each_target_keeps_its_labels_through_every_way_out(model, tmp_path):
    X, y = labels()
    predicted = model.fit(X, y).predict(X)
    assert [own.tolist() for own in model.classes_] == [["down", "up"], [0, 1, 2]]
    assert model.score(X, y) == pytest.approx((predicted == y.to_numpy()).all(axis=1).mean())
    assert model.predict_one(X.iloc[5].to_dict()).tolist() == predicted[5].tolist()
    for which, name in enumerate(y):
        own = model.for_target(name)
        assert own.predict(X).tolist() == predicted[:, which].tolist()
        np.testing.assert_allclose(np.exp(model.predict_log_proba(X)[which]), own.predict_proba(X))
        np.testing.assert_allclose(
            own.shap_values(X).sum(axis=1) + own.expected_value_, own.predict_proba(X), atol=1e-9
        )
    model.save(tmp_path / "model")
    for restored in (treejit.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(restored.predict(X), predicted)
    assert model.fit(X, y["band"]).n_outputs_ == 1


def test_a_forest_scores_all_targets_out_of_bag():
    X, y = numbers()
    forest = RandomForestRegressor(n_estimators=30, oob_score=True).fit(X, y)
    assert forest.oob_score_ == pytest.approx(r2_score(y, forest.oob_prediction_))
    assert forest.oob_score_ > 0.6
    assert forest.feature_importances_[3] < 0.02 < forest.feature_importances_[:3].min()
    np.testing.assert_allclose(np.mean([tree.predict(X) for tree in forest.estimators_], axis=0), forest.predict(X))
    assert_same_model(forest, RandomForestRegressor(n_estimators=30).fit(X[::-1], y[::-1]))
    y = 1 * (y > 0.5)
    forest = RandomForestClassifier(n_estimators=30, oob_score=True).fit(X, y)
    assert forest.oob_score_ == pytest.approx(accuracy_score(y, forest.oob_decision_function_.argmax(axis=1)))
    assert forest.feature_importances_.argmin() == 3


def test_what_takes_one_target_says_how_to_get_one():
    X, y = numbers()
    tree = CARTRegressor(max_depth=2).fit(X, y)
    forest = RandomForestRegressor(n_estimators=2).fit(X, y)
    calls = [tree.to_text, tree.rules, tree.show, lambda: tree.splits(X, y), lambda: tree.explain(X.iloc[0])]
    calls += [lambda: tree.pruned(validation=(X, y)), lambda: tree.shap_values(X), lambda: forest.shap_values(X)]
    for call in calls:
        with pytest.raises(ValueError, match=r"for_target\('first'\)"):
            call()
    assert "CARTRegressor" in tree._repr_html_()
    assert tree.pruned(n_leaves=2).predict(X).shape == y.shape
    np.testing.assert_allclose(tree.for_target("third").rules(X, y["third"]).eval("mean - holdout_mean"), 0, atol=1e-12)


def test_slips_are_named():
    X, y = numbers()
    with pytest.raises(ValueError, match="In the target 'second': Input y contains 1 missing"):
        CARTRegressor().fit(X, y.assign(second=y["second"].shift()))
    with pytest.raises(ValueError, match="another order"):
        CARTRegressor().fit(X, y[::-1])
    with pytest.raises(ValueError, match="monotonic_cst needs one target"):
        CARTRegressor(monotonic_cst={"a": 1}).fit(X, y)
    with pytest.raises(ValueError, match="a list of 2 dicts"):
        CARTClassifier(class_weight={0: 2}).fit(*codes())
    with pytest.raises(ValueError, match="Several targets"):
        treejit.GradientBoostingRegressor().fit(X, y)
    model = CARTRegressor(max_depth=1).fit(X, y)
    with pytest.raises(ValueError, match="target must be a column of y"):
        model.for_target("fourth")
    with pytest.raises(ValueError, match="y has 2 columns"):
        model.score(X, y[["first", "third"]])
    model.tree_ = replace(model.tree_, value=model.tree_.value[:, :2])
    with pytest.raises(ValueError, match="arrays are not valid"):
        model._check_fit()


def test_dask_refuses_several_targets():
    dask_array = pytest.importorskip("dask.array")
    X, y = (part.to_numpy() for part in numbers())
    with pytest.raises(ValueError, match="Several targets"):
        CARTRegressor().fit(dask_array.from_array(X), dask_array.from_array(y))
    with pytest.raises(ValueError, match="for_target"):
        CARTRegressor(max_depth=1).fit(X, y).predict(dask_array.from_array(X))


def test_a_wild_value_in_one_target_does_not_prune_the_tree_to_its_root():
    X, y = numbers(600)
    y.loc[0, "first"] = 999_999
    predicted = CARTRegressor().fit(X[:400], y[:400]).predict(X[400:])
    assert np.median(np.abs(predicted - y[400:]), axis=0).max() < 0.5
