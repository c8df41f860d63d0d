import gc
import math
import pickle
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import treejit
from tests.deployment import ENSEMBLES, KINDS, LEARNERS, customers, ensemble_case, on_customers, one_kind, quietly
from treejit.export.portable import Portable
from treejit.predict import shap
from treejit.primitives.keys import MISSING, UNSEEN, column_keys
from treejit.tree.flat import Tree


def row_shares(model, tree, node, key, shares):
    """How a known value divides between a split's branches. None if it stops there."""
    if key == MISSING:
        if model.blends and tree.missing[node] < 0:
            return shares
        branch = tree.missing_branch[node]
    elif tree.n_levels[node]:
        listed = slice(tree.level_start[node], tree.level_start[node + 1])
        branch = dict(zip(tree.level_code[listed], tree.level_branch[listed], strict=True)).get(key)
    else:
        branch = None if key == UNSEEN else int(key > tree.cut[node])
    if branch is None and model.stops:
        return None
    return np.eye(len(shares))[tree.default[node] if branch is None else branch]


def worth(model, tree, keys, known):
    """The tree's expected value for each coalition. `known` is (coalitions, features)."""
    below = {}
    for node in reversed(range(tree.node_count)):
        below[node] = np.tile(tree.value[node], (len(known), 1))
        if children := tree.children_of(node):
            weights = tree.weight[children] if tree.weight[children].any() else np.ones(len(children))
            shares, values = weights / weights.sum(), np.stack([below.pop(child) for child in children], axis=-1)
            taken = row_shares(model, tree, node, keys[tree.feature[node]], shares)
            if_known = below[node] if taken is None else values @ taken
            below[node] = np.where(known[:, [tree.feature[node]]], if_known, values @ shares)
    return below[0]


def encoded(model, X):
    features = model.ensemble.nodes.features_used.tolist()
    return features, quietly(lambda X: model.schema.encode(X, features, 1, ""), X)


def brute_force(model, X):
    """Shapley's definition, over every coalition of columns; and the worth of the empty one."""
    ensemble, n, (features, columns) = model.ensemble, len(model.schema.columns), encoded(model, X)
    coalitions = np.arange(2**n)
    known = (coalitions[:, None] >> np.arange(n) & 1).astype(bool)
    values = np.zeros((len(X), n, len(ensemble.base)))
    for row, keys in enumerate(zip(*(column_keys(columns, i) for i in range(len(features))), strict=True)):
        raw = np.tile(ensemble.base, (2**n, 1))
        for i, tree in enumerate(ensemble):
            outputs = slice(None) if tree.value.shape[1] > 1 else [i % len(ensemble.base)]
            raw[:, outputs] += ensemble.scale * worth(model, tree, dict(zip(features, keys, strict=True)), known)
        for feature in range(n):
            without = coalitions[~known[:, feature]]
            odds = [1 / (n * math.comb(n - 1, size)) for size in known[without].sum(axis=1)]
            values[row, feature] = odds @ (raw[without | 1 << feature] - raw[without])
    return values, raw[0]


def explained(model, X, n_threads=1):
    explainer = shap.Explainer(model.ensemble, model.schema, model.stops, model.blends)
    return explainer.values(encoded(model, X)[1], n_threads), explainer.expected


def raw_prediction(model, X):
    method = next(name for name in ("decision_function", "predict_proba", "predict") if hasattr(model, name))
    raw = quietly(getattr(model, method), X)
    return np.log(raw) if getattr(model, "loss", None) == "poisson" else raw


def assert_close(actual, expected, tolerance=1e-12):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


def assert_sums(model, X):
    assert_close(quietly(model.shap_values, X).sum(axis=1) + model.expected_value_, raw_prediction(model, X))


def test_an_and_gate_by_hand():
    X = pd.DataFrame({"fever": [0, 0, 1, 1], "unused": 5, "cough": [0, 1, 0, 1]})
    model = treejit.CARTRegressor().fit(X, [0, 0, 0, 80.0])
    assert isinstance(model.expected_value_, float)
    assert model.expected_value_ == 20
    expected = [[-10, 0, -10], [-30, 0, 10], [10, 0, -30], [30, 0, 30]]
    assert_close(model.shap_values(X), expected)
    assert_close(model.shap_values(X[["cough", "fever", "unused"]]), expected)


@pytest.mark.parametrize(
    ("learner", "n_classes"), [("regressor", 1), *((name, n) for name in LEARNERS for n in (2, 3))]
)
def test_single_trees_agree_with_brute_force(learner, n_classes):
    """Deep enough to repeat columns, with categories, gaps and unseen levels; shrunk, but for three classes."""
    model, X = on_customers(learner, n_classes), customers(300, 1, gaps=0.2)[0]
    values, expected = brute_force(model._portable(), X[:8])
    assert_close(quietly(model.shap_values, X[:8]), values[:, :, 0] if n_classes == 1 else values)
    assert_close(model.expected_value_, expected)
    assert_sums(model, X)


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("learner", LEARNERS)
def test_every_kind_of_column_sums_to_the_prediction(learner, gaps):
    for kind in KINDS:
        assert_sums(*one_kind(kind, learner, gaps))


@pytest.mark.parametrize("learner", LEARNERS)
def test_splits_on_hundreds_of_levels(learner):
    """One row searches for its level, and many rows look theirs up."""
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 150, (6000, 2))
    X = pd.DataFrame(codes).map("level {}".format).mask(rng.random(codes.shape) < 0.02)
    model = LEARNERS[learner](max_depth=3).fit(X, (codes % 3).sum(axis=1) % 4)
    assert model.tree_.n_levels.max() > 100
    X.iloc[::7, 0] = X.iloc[::5, 1] = "new"
    values = brute_force(model._portable(), X[:12])[0]
    assert_close(quietly(model.shap_values, X)[:12], values)
    assert_close([quietly(model.shap_values, X[row : row + 1])[0] for row in range(12)], values)
    assert_sums(model, X)


def test_a_blended_column_gets_nothing():
    X = customers(50, 1)[0].assign(income=np.nan)
    assert_close(quietly(on_customers("c45").shap_values, X)[:, 0], 0)
    assert quietly(on_customers("cart").shap_values, X)[:, 0].any()


def test_a_path_that_blends_at_some_splits_of_a_column_and_not_at_others():
    model, X = on_customers("c45")._portable(), customers(6, 1, gaps=0.5)[0]
    tree = model.trees
    learnt = (tree.n_children > 0) & (tree.depth % 2 == 1)
    model = replace(model, trees=replace(tree, missing=np.where(learnt, 1, tree.missing)))
    assert_close(explained(model, X)[0], brute_force(model, X)[0])


@pytest.mark.parametrize("form", [form for form in ENSEMBLES if not form.startswith("steep")])
@pytest.mark.parametrize("plan_values", [shap.PLAN_VALUES, 40])
def test_ensembles_agree_with_brute_force(form, plan_values, monkeypatch):
    monkeypatch.setattr(shap, "PLAN_VALUES", plan_values)
    model, X, results, _ = ensemble_case(form)
    (values, expected), (slow_values, slow_expected) = explained(model, X), brute_force(model, X[:4])
    assert_close(values[:4], slow_values)
    assert_close(expected, slow_expected)
    assert_close(model.ensemble.result(values.sum(axis=1) + expected), results)


@pytest.mark.parametrize(
    ("kind", "n_classes", "options"),
    [
        (treejit.RandomForestRegressor, None, {"max_depth": 7}),
        *((treejit.RandomForestClassifier, n, {"max_depth": 7}) for n in (2, 3)),
        *((treejit.GradientBoostingRegressor, None, {"loss": loss}) for loss in ("quantile", "poisson")),
        (treejit.GradientBoostingRegressor, None, {"grow_policy": "leafwise", "subsample": 0.5}),
        *((treejit.GradientBoostingClassifier, n, {}) for n in (2, 3)),
        (treejit.GradientBoostingClassifier, 2, {"grow_policy": "symmetric"}),
    ],
)
def test_forests_and_boosting_agree_with_brute_force(kind, n_classes, options):
    (X, signal), new = customers(300, 0), customers(100, 1)[0]
    y = np.abs(signal) if n_classes is None else pd.qcut(signal, n_classes, labels=False)
    model = kind(n_estimators=4, **options).fit(X, y)
    values, raw = quietly(model.shap_values, new), raw_prediction(model, new)
    assert values.shape == (*new.shape, *raw.shape[1:])
    assert np.shape(model.expected_value_) == raw.shape[1:]
    assert_close(values[:3], brute_force(model._portable(), new[:3])[0].reshape(values[:3].shape))
    assert_sums(model, new)


@pytest.mark.parametrize("policy", ["depthwise", "leafwise", "symmetric"])
def test_boostings_expected_value_is_the_mean_of_its_training_margins(policy):
    X, signal = customers(300, 0)
    model = treejit.GradientBoostingClassifier(n_estimators=20, grow_policy=policy).fit(X, signal > 5)
    assert_close(model.expected_value_, model.decision_function(X).mean())


def test_nodes_without_weight():
    model, X = on_customers("regressor")._portable(), customers(8, 1)[0]
    weight, empty = model.trees.weight.copy(), np.isin(np.arange(model.trees.node_count), [1, 13])
    for node in range(1, len(weight)):
        empty[node] |= empty[model.trees.parent[node]]
    model = replace(model, trees=replace(model.trees, weight=np.where(empty, 0.0, weight)))
    for fast, slow in zip(explained(model, X), brute_force(model, X), strict=True):
        assert_close(fast, slow)


def chain(features, share):
    """A tree in which each split on x > 0 leads to the next, with this share of its weight. The last leaf is 1."""
    n_nodes, splits = 2 * len(features) + 1, 2 * np.arange(len(features))
    schema = treejit.CARTRegressor()._read(np.eye(2, max(features) + 1), [0, 1], None).features.schema
    whole, real = np.zeros(n_nodes, np.int32), np.zeros(n_nodes)
    feature, weight, value = whole - 1, real + 1, real[:, None].copy()
    feature[splits], value[-1] = features, 1
    weight[1::2], weight[2::2] = 1 - share, share
    tree = Tree(
        feature=feature,
        n_children=(2 * (feature >= 0)).astype(np.int32),
        cut=whole.astype(np.int64),
        missing=whole - 1,
        n_levels=whole,
        value=value,
        weight=weight,
        **dict.fromkeys(["level_code", "level_branch"], whole[:0]),
        **dict.fromkeys(["threshold", "n_samples", "impurity", "gain", "unshrunk"], real),
    )
    return Portable(tree, schema, None)


@pytest.mark.parametrize("share", [1e-9, 0.5, 0.999])
@pytest.mark.parametrize(("n_columns", "repeats"), [(61, 1), (82, 2), (1500, 1), (5, 1000)])
def test_very_deep_trees_stay_accurate(n_columns, repeats, share):
    """The columns are alike, so they share alike. A row that fails on one column has a closed form too."""
    X = np.ones((2, n_columns))
    X[1, 3] = -1
    values, expected = explained(chain(np.tile(np.arange(n_columns), repeats), share), X)
    cover = share**repeats
    assert_close(expected, cover**n_columns)
    assert_close(values[0], (1 - cover**n_columns) / n_columns, 1e-11)
    assert_close(values[1, 3], -np.mean(cover ** np.arange(1, n_columns + 1)), 1e-11)
    assert_close(values[1].sum(), -expected[0], 1e-11)


def test_agrees_with_the_shap_package_on_a_full_grown_tree():
    peer = pytest.importorskip("shap")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 20))
    model = treejit.CARTRegressor(prune=None).fit(X, X.sum(axis=1), rng.random(3000))
    tree, left = model.tree_, np.where(model.tree_.n_children > 0, model.tree_.first_child, -1)
    arrays = {"children_left": left, "children_right": left + (left > 0), "children_default": left}
    arrays |= {"features": tree.feature, "thresholds": tree.threshold, "values": tree.value}
    explainer = peer.TreeExplainer({"trees": [arrays | {"node_sample_weight": tree.weight}]})
    assert_close(model.shap_values(X[:20]), explainer.shap_values(X[:20]), 1e-9)


def test_threads_and_blocks_change_no_bit():
    model, X = on_customers("cart"), customers(3000, 0)[0]
    models = [pickle.loads(pickle.dumps(model)).set_params(n_jobs=n) for n in (1, 2, 8)]
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda model: model.shap_values(X), models + models[:1] * 2)
    assert all(np.array_equal(first, other) for other in others)
    assert np.array_equal(first[1234:1235], model.shap_values(X[1234:1235]))


def test_memory_is_that_of_the_result():
    X = np.random.default_rng(0).normal(size=(100_000, 4))
    model = treejit.CARTClassifier(max_depth=4).fit(X[:500], X[:500].sum(axis=1) > 0)
    model.shap_values(X[:1])
    tracemalloc.start()
    values = model.shap_values(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * values.nbytes


@pytest.mark.parametrize("n_classes", [1, 2, 3])
def test_shapes_with_no_rows_and_with_no_splits(n_classes):
    X, y = np.zeros((6, 2)), np.arange(6) % n_classes
    model = treejit.CARTClassifier().fit(X, y)
    assert_close(model.expected_value_, np.full(n_classes, 1 / n_classes))
    assert np.array_equal(model.shap_values(X), np.zeros((6, 2, n_classes)))
    assert model.fit(X + y[:, None], y).shap_values(X[:0]).shape == (0, 2, n_classes)


def test_explaining_leaves_the_model_as_it_was_and_follows_a_new_fit(tmp_path):
    X, y = customers(200, 0)
    model = treejit.CARTRegressor(max_depth=4)
    assert not hasattr(model, "expected_value_")
    with pytest.raises(NotFittedError):
        model.shap_values(X)
    model.fit(X, y).predict(X)
    before = pickle.dumps(model)
    values, tree = model.shap_values(X), weakref.ref(model.tree_)
    assert pickle.dumps(model) == before
    model.save(tmp_path / "model")
    assert np.array_equal(treejit.load(tmp_path / "model").shap_values(X), values)
    assert_sums(model.pruned(n_leaves=3), X)
    assert_sums(model.fit(X, -y), X)
    gc.collect()
    assert tree() is None
    with pytest.raises(ValueError, match=r"missing columns.*income"):
        model.shap_values(X.drop(columns="income"))
