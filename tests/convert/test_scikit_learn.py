import numpy as np
import pytest
from sklearn import ensemble, tree
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression

import treejit
from tests.convert.cases import assert_same_answers, assert_same_leaves, edge_rows, table, target, with_unseen
from treejit.converters.foreign import float32_at_most, float32_below
from treejit.predict.kernels.plan import BY_HEADS

FEW = {"n_estimators": 4, "random_state": 0}


@pytest.mark.parametrize(
    ("original", "task"),
    [
        (tree.DecisionTreeClassifier(class_weight="balanced", random_state=0), 3),
        (tree.DecisionTreeRegressor(max_leaf_nodes=20, random_state=0), "number"),
        (tree.ExtraTreeRegressor(max_depth=6, random_state=0), "number"),
        (ensemble.RandomForestClassifier(**FEW), 2),
        (ensemble.RandomForestRegressor(criterion="poisson", **FEW), "positive"),
        (ensemble.ExtraTreesClassifier(**FEW), 4),
        (ensemble.ExtraTreesRegressor(**FEW), "number"),
        (ensemble.GradientBoostingClassifier(**FEW), 2),
        (ensemble.GradientBoostingClassifier(**FEW), 3),
        (ensemble.GradientBoostingClassifier(loss="exponential", **FEW), 2),
        (ensemble.GradientBoostingRegressor(loss="huber", **FEW), "number"),
        (ensemble.GradientBoostingRegressor(init="zero", subsample=0.5, **FEW), "number"),
    ],
    ids=str,
)
def test_answers_and_leaves(original, task):
    gaps = "Boosting" not in type(original).__name__
    X, y = table(gaps=gaps)
    labels = np.array(list("dcba"))[target(y, task)] if is_classifier(original) else target(y, task)
    model = treejit.convert(original.fit(X, labels))
    rows = edge_rows(model, X, gaps)
    assert_same_answers(model, original, rows)
    assert_same_leaves(model.apply(rows), original.apply(rows if gaps else rows.to_numpy()))
    if is_classifier(original):
        np.testing.assert_array_equal(model.predict(rows), original.predict(rows))


@pytest.mark.parametrize(("task", "loss"), [("number", "squared_error"), ("positive", "gamma"), (2, None), (3, None)])
@pytest.mark.parametrize("levels", [False, True])
def test_histogram_boosting(task, loss, levels):
    X, y = table(levels=levels)
    kind = ensemble.HistGradientBoostingRegressor if loss else ensemble.HistGradientBoostingClassifier
    original = kind(loss=loss or "log_loss", max_iter=4, min_samples_leaf=5).fit(X, target(y, task))
    model = treejit.convert(original)
    rows = edge_rows(model, X)
    assert_same_answers(model, original, with_unseen(rows) if levels else rows)


@pytest.mark.parametrize(
    "original",
    [
        ensemble.RandomForestRegressor(max_depth=5, **FEW),
        ensemble.GradientBoostingRegressor(**FEW),
        ensemble.HistGradientBoostingRegressor(max_iter=4),
    ],
    ids=str,
)
def test_shap_values_are_those_of_the_shap_package(original):
    shap = pytest.importorskip("shap")
    X, y = table(gaps=False)
    X = X.drop(columns="narrow")
    expected = shap.TreeExplainer(original.fit(X, y)).shap_values(X[:30])
    np.testing.assert_allclose(treejit.convert(original).shap_values(X[:30]), expected, atol=1e-9)


def test_a_deep_forest_with_thousands_of_cuts_in_a_column():
    X, y = table(n_rows=2000)
    original = ensemble.ExtraTreesRegressor(**FEW).fit(X, y)
    model = treejit.convert(original)
    assert_same_answers(model, original, edge_rows(model, X))
    assert model._predictor().plan.way == BY_HEADS


def test_a_single_tree_keeps_its_figures():
    X, y = table()
    original = tree.DecisionTreeRegressor(max_depth=4, random_state=0).fit(X, y)
    model = treejit.convert(original)
    assert isinstance(model, treejit.CARTRegressor)
    np.testing.assert_allclose(model.feature_importances_, original.feature_importances_)
    np.testing.assert_allclose(np.sort(model.tree_.value[:, 0]), np.sort(original.tree_.value.ravel()))
    np.testing.assert_array_equal(np.sort(model.tree_.n_samples), np.sort(original.tree_.n_node_samples))


def test_thresholds_stand_for_rounding_to_float32():
    bits = np.random.default_rng(0).integers(2**32, size=2000).astype(np.uint32).view(np.float32)
    most = np.finfo(np.float32).max
    singles = np.append(bits[np.isfinite(bits)], np.float32([0, 1, -1, 1e-45, most, -most]))
    with np.errstate(over="ignore"):
        for cuts, test in ((float32_at_most(singles), np.less_equal), (float32_below(singles), np.less)):
            assert test(cuts.astype(np.float32), singles).all()
            assert not test(np.nextafter(cuts, np.inf).astype(np.float32), singles).any()


def test_refusals():
    X, y = table(gaps=False)
    with pytest.raises(ValueError, match="several targets"):
        treejit.convert(tree.DecisionTreeRegressor().fit(X, np.column_stack([y, y])))
    with pytest.raises(ValueError, match=r"LinearRegression.*without init"):
        treejit.convert(ensemble.GradientBoostingRegressor(init=LinearRegression(), **FEW).fit(X, y))
    with pytest.raises(NotFittedError):
        treejit.convert(ensemble.RandomForestRegressor())
    with pytest.raises(TypeError, match="Cannot convert a LinearRegression"):
        treejit.convert(LinearRegression().fit(X, y))


def test_a_tree_of_medians_keeps_them():
    X, y = table(gaps=False)
    model = treejit.convert(tree.DecisionTreeRegressor(criterion="absolute_error", max_depth=2).fit(X, y**3))
    assert "median" in model.rules()
    assert model.pruned(n_leaves=1).predict(X[:1])[0] == pytest.approx(np.median(y**3))


def test_a_boolean_column_stays_one_in_rules_and_sql(database):
    X, y = table(gaps=False)
    X = X[["whole"]].assign(flag=y > 1)
    original = tree.DecisionTreeRegressor(max_depth=2).fit(X, y)
    model = treejit.convert(original, X)
    assert "flag = False" in model.rules()["rule"].iloc[0]
    database.load(X)
    np.testing.assert_allclose(database.run(model.to_sql(database.dialect)), original.predict(X))


def test_rounds_that_are_added_to_a_converted_booster_keep_their_numbers():
    X, y = table(gaps=False)
    original = ensemble.GradientBoostingRegressor(**FEW).fit(X, y)
    model = treejit.convert(original).set_params(warm_start=True, n_estimators=6).fit(X, y)
    errors = [np.mean((predicted - y) ** 2) for predicted in (original.predict(X), model.predict(X))]
    np.testing.assert_allclose(model.loss_curve_["train"][[4, 6]], errors, rtol=1e-6)
