import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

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
from treejit.converters.xgboost import LINKS
from treejit.data import tables

xgboost = pytest.importorskip("xgboost")

FLOAT32 = 2e-5  # XGBoost sums in it.


def fitted(X, y, task="number", **options):
    kind = xgboost.XGBRegressor if isinstance(task, str) else xgboost.XGBClassifier
    options = {"n_estimators": 6, "max_depth": 4, "enable_categorical": True, "n_jobs": 1} | options
    return kind(**options).fit(X, target(y, task))


def matrix(X, **options):
    return xgboost.DMatrix(X, enable_categorical=True, nthread=1, **options)


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("number", {}),
        ("number", {"max_cat_to_onehot": 20, "grow_policy": "lossguide", "max_leaves": 9, "max_depth": 0}),
        ("number", {"booster": "dart", "rate_drop": 0.5}),
        ("number", {"gamma": 1e9}),
        ("positive", {"objective": "count:poisson"}),
        (2, {}),
        (2, {"base_score": 0.2}),
        (4, {}),
        (3, {"num_parallel_tree": 2, "subsample": 0.7, "n_estimators": 2}),
    ],
)
def test_answers_leaves_and_shap(task, options):
    X, y = table(len(str(options)), levels=True)
    original = fitted(X, y, task, **options)
    model = treejit.convert(original)
    rows = edge_rows(model, X)
    assert_same_answers(model, original, rows, FLOAT32)
    if "num_parallel_tree" not in options:  # Those trees are in another order.
        assert_same_leaves(model.apply(rows), original.apply(rows))
    assert_same_shap(model, rows[::20], original.get_booster().predict(matrix(rows[::20]), pred_contribs=True), FLOAT32)


@pytest.mark.parametrize("objective", [name for name in LINKS if name != "reg:linear"])
def test_every_objective(objective):
    X, y = table()
    link = LINKS[objective]
    is_binary = link == "logistic" or objective.startswith(("rank", "binary"))
    labels = target(y, 3 if link == "softmax" else 2 if is_binary else "positive")
    data = matrix(X, label=labels, label_lower_bound=labels, label_upper_bound=labels)
    extras = {"multi": {"num_class": 3}, "reg:quantile": {"quantile_alpha": 0.2}}
    settings = next((extra for start, extra in extras.items() if objective.startswith(start)), {})
    booster = xgboost.train({"objective": objective, "nthread": 1} | settings, data, 3)
    model = treejit.convert(booster)
    if objective == "multi:softmax":
        np.testing.assert_array_equal(model.predict(X), booster.predict(data))
        return
    ours = model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X)
    np.testing.assert_allclose(ours[:, 1] if link == "logistic" else ours, booster.predict(data), FLOAT32, FLOAT32)


def test_pruned_trees_and_leaves_for_all_classes():
    X, y = table()
    pruned = fitted(X, y, tree_method="exact", gamma=8, enable_categorical=False)
    for original in (pruned, fitted(X, y, 3, multi_strategy="multi_output_tree")):
        model = treejit.convert(original)
        assert_same_answers(model, original, edge_rows(model, X), FLOAT32)


@pytest.mark.parametrize("missing", [0, 1, -3])
def test_a_number_that_stands_for_missing(missing):
    X, y = table(levels=True)
    original = fitted(X, y, missing=missing)
    model = treejit.convert(original)
    rows = edge_rows(model, X)
    assert_same_answers(model, original, rows, FLOAT32)
    contributions = original.get_booster().predict(matrix(rows[::20], missing=missing), pred_contribs=True)
    assert_same_shap(model, rows[::20], contributions, FLOAT32)


@pytest.mark.parametrize("suffix", ["json", "ubj"])
def test_a_file_predicts_as_the_object_that_saved_it(suffix, tmp_path):
    X, y = table(levels=True)
    original = xgboost.XGBRegressor(learning_rate=1, early_stopping_rounds=3, enable_categorical=True, n_jobs=1)
    original.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], verbose=False)
    booster, path = original.get_booster(), tmp_path / f"model.{suffix}"
    assert original.best_iteration + 1 < booster.num_boosted_rounds()
    original.save_model(path)
    for source in (original, path):
        assert_same_answers(treejit.convert(source), original, X, FLOAT32)
    booster.save_model(path)
    for source in (booster, path):
        np.testing.assert_allclose(treejit.convert(source).predict(X), booster.predict(matrix(X)), atol=FLOAT32)


def test_codes_in_an_array_and_unseen_levels():
    X, y = table(levels=True)
    codes = np.column_stack([X["town"].cat.codes.replace(-1, np.nan), X["full"]])
    original = fitted(codes, y, feature_types=["c", "q"])
    rows = np.vstack([codes, [[99, 0.5]]])
    assert_same_answers(treejit.convert(original), original, rows, FLOAT32)

    named = treejit.convert(original, X[["town", "full"]])
    strangers = with_unseen(X)
    codes[strangers["town"] == "Atlantis", 0] = 99
    np.testing.assert_allclose(named.predict(strangers), original.predict(codes), atol=FLOAT32)


def test_levels_that_are_not_ascii_come_from_X():
    X, y = table(levels=True)
    X["town"] = X["town"].cat.rename_categories({"Oslo": "Tromsø", "Bern": "Zürich"})
    original = fitted(X, y)
    with pytest.raises(ValueError, match=r"'town'.*not ASCII.*convert\(model, X\)"):
        treejit.convert(original)
    with pytest.raises(ValueError, match="not those of training"):
        treejit.convert(original, with_unseen(X))
    assert_same_answers(treejit.convert(original, X), original, X, FLOAT32)


def test_a_file_from_before_levels_were_kept(tmp_path):
    X, y = table(levels=True)
    original = fitted(X, y)
    document = json.loads(original.get_booster().save_raw("json")) | {"version": [2, 1, 0]}
    del document["learner"]["gradient_booster"]["model"]["cats"]
    path = tmp_path / "model.json"
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="does not keep the levels of 'town'"):
        treejit.convert(path)
    with pytest.raises(ValueError, match="category dtype"):
        treejit.convert(path, X.astype({"town": object}))
    assert_same_answers(treejit.convert(path, X), original, X, FLOAT32)


def test_X_supplies_the_counts():
    X, y = table()
    original = fitted(X, y, 2)
    tree = treejit.convert(original, X).estimators_[3].tree_
    assert sorted(tree.n_samples[tree.n_children == 0]) == sorted(pd.Series(original.apply(X)[:, 3]).value_counts())


def test_refusals():
    X, y = table()
    cases = {
        "gblinear": xgboost.XGBRegressor(booster="gblinear", n_estimators=1, n_jobs=1).fit(X, y),
        "binary:hinge": fitted(X, y, 2, objective="binary:hinge"),
        "several targets": fitted(X, np.column_stack([y, y])),
        "regressor with the objective of a classifier": fitted(X, y > 0, objective="reg:logistic"),
    }
    for reason, original in cases.items():
        with pytest.raises(ValueError, match=reason):
            treejit.convert(original)


@pytest.mark.parametrize("packed_from", [1, tables.PACKED_FROM_CELLS])
@pytest.mark.parametrize("missing", [np.nan, 0, -3])
def test_absent_cells_of_a_sparse_matrix_are_missing(missing, packed_from, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "PACKED_FROM_CELLS", packed_from)
    X, y = table(gaps=False)
    X = sparse.csr_matrix(np.column_stack([X["whole"], X["full"] > 1, X["wide"] > 0]).astype(float))
    X.data[::5] = 0  # A zero that is stored is a value.
    original = fitted(X, y, missing=missing)
    treejit.convert(original).save(tmp_path / "model")
    for model in (treejit.convert(original, X), treejit.load(tmp_path / "model")):
        assert_same_answers(model, original, X, FLOAT32)
        assert_same_answers(model, original, X.toarray(), FLOAT32)
        with_gaps = np.full(X.shape, np.nan)
        cells = X.tocoo()
        with_gaps[cells.row, cells.col] = cells.data
        pd.testing.assert_frame_equal(model.partial_dependence(X, 0), model.partial_dependence(with_gaps, 0))
