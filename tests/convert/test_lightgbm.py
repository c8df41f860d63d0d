import json

import numpy as np
import pandas as pd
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
from treejit.converters import layout
from treejit.converters.lightgbm import LINKS

lightgbm = pytest.importorskip("lightgbm")

QUIET = {"verbose": -1, "n_jobs": 1, "min_child_samples": 5, "min_data_per_group": 5, "num_leaves": 12}


def fitted(X, y, task="number", fit=None, **options):
    kind = lightgbm.LGBMRegressor if isinstance(task, str) else lightgbm.LGBMClassifier
    labels = target(y, task) if isinstance(task, str) else np.array(list("dcba"))[target(y, task)]
    return kind(**QUIET | {"n_estimators": 6} | options).fit(X, labels, **fit or {})


def all_forms(original, folder):
    original.booster_.save_model(folder / "model.txt")
    (folder / "model.json").write_text(json.dumps(original.booster_.dump_model()))
    return original, folder / "model.txt", folder / "model.json"


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("number", {}),
        ("number", {"use_missing": False}),
        ("number", {"zero_as_missing": True}),
        ("number", {"boosting_type": "dart", "drop_rate": 0.5, "skip_drop": 0}),
        ("number", {"min_split_gain": 1e9}),
        (2, {"max_cat_to_onehot": 20}),
        (4, {}),
    ],
)
def test_answers_leaves_and_shap(task, options, tmp_path):
    X, y = table(len(str(options)), levels=True)
    original = fitted(X, y, task, **options)
    rows = with_unseen(edge_rows(treejit.convert(original), X))
    for source in all_forms(original, tmp_path):
        model = treejit.convert(source)
        ours = model.predict(rows) if task == "number" else model.decision_function(rows)
        np.testing.assert_allclose(ours, original.predict(rows, raw_score=True), atol=1e-12)
        if "zero_as_missing" not in options:  # There, a leaf has copies.
            assert_same_leaves(model.apply(rows), original.predict(rows, pred_leaf=True))
        assert_same_shap(model, rows[::21], original.predict(rows[::21], pred_contrib=True))
    assert_same_answers(treejit.convert(original), original, rows)


@pytest.mark.parametrize("objective", LINKS)
def test_every_objective(objective):
    X, y = table()
    link = LINKS[objective]
    labels = target(y, 3 if link == "softmax" else 2 if link == "logistic" or "rank" in objective else "positive")
    settings = QUIET | {"objective": objective, "num_class": 3 if link == "softmax" else 1, "sigmoid": 0.7}
    booster = lightgbm.train(settings, lightgbm.Dataset(X, labels, group=[len(X)]), 3)
    model = treejit.convert(booster)
    ours = model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)
    np.testing.assert_allclose(ours[:, 1] if link == "logistic" else ours, booster.predict(X), atol=1e-12)


@pytest.mark.parametrize("task", ["number", 3])
def test_a_random_forest_is_averaged(task):
    X, y = table()
    original = fitted(X, y, task, boosting_type="rf", subsample=0.5, subsample_freq=1)
    assert_same_answers(treejit.convert(original), original, X)


def test_the_best_iteration():
    X, y = table()
    data = lightgbm.Dataset(X[:200], y[:200])
    booster = lightgbm.train(
        QUIET | {"learning_rate": 1},
        data,
        valid_sets=[data.create_valid(X[200:], y[200:])],
        callbacks=[lightgbm.early_stopping(3, verbose=False)],
        keep_training_booster=True,
    )
    assert booster.best_iteration < booster.num_trees()
    assert_same_answers(treejit.convert(booster), booster, X)


def test_ordered_categories_and_integer_codes_need_X():
    X, y = table(levels=True)
    X["town"] = X["town"].cat.as_ordered()
    X["whole"] += 3
    original = fitted(X, y, fit={"categorical_feature": ["shop"]})
    with pytest.raises(ValueError, match="which columns its lists of levels belong to"):
        treejit.convert(original)
    assert_same_answers(treejit.convert(original, X), original, with_unseen(X))

    X["town"] = X["town"].cat.as_unordered()
    original = fitted(X, y, fit={"categorical_feature": ["town", "shop", "whole"]})
    assert_same_answers(treejit.convert(original, X), original, X.assign(whole=X["whole"] + 1))


def test_an_ordered_category_is_not_taken_for_a_column_of_codes():
    X, y = table(levels=True)
    X = X[["shop", "whole"]].assign(shop=X["shop"].cat.as_ordered(), whole=X["whole"] + 3)
    original = fitted(X, y, fit={"categorical_feature": ["whole"]})
    with pytest.raises(ValueError, match="which columns its lists of levels belong to"):
        treejit.convert(original)
    assert_same_answers(treejit.convert(original, X), original, X)


def test_many_levels():
    rng = np.random.default_rng(0)
    codes = rng.integers(600, size=4000)
    X = pd.DataFrame({"town": pd.Categorical([f"town {code}" for code in codes])})
    original = fitted(X, np.sin(codes), cat_smooth=1, n_estimators=10)
    model = treejit.convert(original)
    assert_same_answers(model, original, with_unseen(X))


def test_X_restores_the_names():
    X, y = table()
    X = X.rename(columns={"wide": "a wide one"})
    original = fitted(X, y)
    assert treejit.convert(original).feature_names_in_[0] == "a_wide_one"
    model = treejit.convert(original, X.iloc[:, ::-1].assign(spare=0))
    np.testing.assert_allclose(model.predict(X), original.predict(X))
    with pytest.raises(ValueError, match="X lacks the model's columns 'full'"):
        treejit.convert(original, X.drop(columns="full"))


def test_refusals(tmp_path, monkeypatch):
    X, y = table()
    monkeypatch.setattr(layout, "MOST_COPIED_NODES", 10)
    cases = {
        "linear leaves": fitted(X, y, linear_tree=True),
        "multiclassova": fitted(X, y, 3, objective="multiclassova"),
        "reg_sqrt": fitted(X, y, reg_sqrt=True),
        "custom": fitted(X, y, objective=lambda y, raw: (raw - y, np.ones(len(y)))),
        "zero_as_missing": fitted(X, y, zero_as_missing=True),
    }
    for reason, original in cases.items():
        for source in all_forms(original, tmp_path):
            with pytest.raises(ValueError, match=reason):
                treejit.convert(source)


def test_an_unfitted_estimator_is_named_as_such():
    with pytest.raises(ValueError, match="call fit"):
        treejit.convert(lightgbm.LGBMRegressor())
