import json

import numpy as np
import pytest

import treejit
from tests.convert.cases import (
    assert_same_answers,
    assert_same_leaves,
    assert_same_shap,
    edge_rows,
    table,
    target,
    with_unseen,
)
from treejit.converters.catboost import LINKS

catboost = pytest.importorskip("catboost")

QUIET = {"iterations": 8, "depth": 4, "verbose": 0, "allow_writing_files": False, "thread_count": 1}


def fitted(X, y, task="number", labels=None, **options):
    kind = catboost.CatBoostRegressor if isinstance(task, str) else catboost.CatBoostClassifier
    options = QUIET | {"max_ctr_complexity": 1, "cat_features": list(X.select_dtypes("category"))} | options
    return kind(**options).fit(X, target(y, task) if labels is None else np.array(labels)[target(y, task)])


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("number", {}),
        ("number", {"nan_mode": "Max"}),
        ("number", {"grow_policy": "Lossguide"}),
        (2, {"grow_policy": "Depthwise"}),
        (3, {"grow_policy": "Depthwise"}),
        (4, {}),
    ],
)
@pytest.mark.parametrize("levels", [None, "one by one", "statistics"])
def test_answers_leaves_and_shap(task, options, levels):
    X, y = table(len(str(options)), levels=bool(levels), gaps=not levels)
    original = fitted(X, y, task, one_hot_max_size=10 if levels == "one by one" else 2, **options)
    model = treejit.convert(original, X if levels else None)
    rows = with_unseen(edge_rows(model, X)) if levels else edge_rows(model, X)
    assert_same_answers(model, original, rows)
    assert model._predictor().plan.members.span()["is_symmetric"].all() or "grow_policy" in options
    leaves = original.calc_leaf_indexes(rows, thread_count=1)
    assert_same_leaves(model.apply(rows), leaves.repeat(task if task in (3, 4) else 1, axis=1))
    rows = rows[::21]
    pool = catboost.Pool(rows, cat_features=original.get_cat_feature_indices())
    contributions = original.get_feature_importance(pool, type="ShapValues", thread_count=1)
    if np.allclose(contributions.sum(axis=-1), original.predict(pool, "RawFormulaVal")):
        assert_same_shap(model, rows, contributions)
    else:  # On uneven trees, CatBoost's own values may not add up to its prediction.
        assert "grow_policy" in options
        mean = original.get_leaf_weights() @ original.get_leaf_values() / len(X)
        assert model.expected_value_ == pytest.approx(mean + original.get_scale_and_bias()[1])


@pytest.mark.parametrize("kind", ["Borders:TargetBorderCount=3", "Buckets", "BinarizedTargetMeanValue", "Counter"])
def test_each_target_statistic(kind):
    X, y = table(levels=True, gaps=False)
    X = X[["town", "shop"]].assign(flag=(y > 3).astype(bool)).astype("category")
    original = fitted(X, y, simple_ctr=[f"{kind}:Prior=0.3:Prior=1"], iterations=20)
    assert_same_answers(treejit.convert(original, X), original, with_unseen(X))


@pytest.mark.parametrize("loss", LINKS)
def test_every_loss(loss):
    X, y = table(n_rows=60)
    link = LINKS[loss]
    labels = target(y, {"softmax": 3, "exp": "positive"}.get(link, 2))
    options = {"Huber": ":delta=1", "Lq": ":q=3", "Tweedie": ":variance_power=1.5", "Expectile": ":alpha=0.3"}
    original = catboost.CatBoost(QUIET | {"loss_function": loss + options.get(loss, ""), "iterations": 2})
    original.fit(catboost.Pool(X, labels, group_id=np.arange(len(X)) // 10))
    model = treejit.convert(original)
    ours = model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)
    form = {"identity": "RawFormulaVal", "exp": "Exponent"}.get(link, "Probability")
    np.testing.assert_allclose(ours, original.predict(X, form), rtol=1e-6)


@pytest.mark.parametrize("labels", [["z", "y", "x"], [9, 2], [True, False], [0.5, 7.0, 3.0]])
def test_a_file_keeps_labels_scale_and_bias(labels, tmp_path):
    X, y = table()
    original = fitted(X, y, len(labels), labels)
    original.set_scale_and_bias(0.5, [0.1, 0.2, 0.3] if len(labels) == 3 else 0.3)
    original.save_model(tmp_path / "model.json", format="json")
    model = treejit.convert(tmp_path / "model.json")
    assert_same_answers(model, original, X)
    np.testing.assert_array_equal(model.predict(X), original.predict(X).ravel())


def test_X_supplies_the_counts(tmp_path):
    X, y = table()
    original, path = fitted(X, y), tmp_path / "model.json"
    original.save_model(path, format="json")
    document = json.loads(path.read_text())
    for tree in document["oblivious_trees"]:
        del tree["leaf_weights"]
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="how many rows each leaf had"):
        treejit.convert(path)
    contributions = original.get_feature_importance(catboost.Pool(X), type="ShapValues", thread_count=1)
    assert_same_shap(treejit.convert(path, X), X, contributions)


def test_refusals(tmp_path):
    X, y = table(levels=True, gaps=False)
    original = fitted(X, y)
    original.save_model(tmp_path / "model.cbm")
    shifted = fitted(X, y, 2)
    shifted.set_probability_threshold(0.3)
    cases = {
        "only hashes of the levels of 'town'": (original, None),
        "X lacks 1 of the levels of 'town'": (original, X[X["town"] != "Oslo"].astype({"town": object})),
        "combined columns.*max_ctr_complexity=1": (fitted(X, y, max_ctr_complexity=3, iterations=30), X),
        "MultiClassOneVsAll": (fitted(X, y, 3, loss_function="MultiClassOneVsAll"), X),
        "probability threshold": (shifted, X),
        "format='json'": (tmp_path / "model.cbm", X),
        "not fitted": (catboost.CatBoostRegressor(), X),
    }
    for reason, arguments in cases.items():
        with pytest.raises(ValueError, match=reason):
            treejit.convert(*arguments)
