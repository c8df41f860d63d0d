import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble as peers
from sklearn.datasets import load_digits
from sklearn.metrics import r2_score

from tests import oracles
from tests.mixed import mixed_table
from treejit import CARTRegressor, RandomForestClassifier, RandomForestRegressor
from treejit.grow.edges import quantile_bins
from treejit.grow.growth import Layout
from treejit.learners.forest.growth import ForestLearner
from treejit.learners.forest.importances import empty_sums, held_out_gains
from treejit.primitives.binning import fill_words, tile_for

X, Y = mixed_table(4000)
NEW, NEW_Y = mixed_table(3000, seed=1)


def binned(layout):
    bins = quantile_bins(layout, 255, 1)
    fill_words(bins, layout.columns, tile_for(len(layout.order)), 1)
    return bins


@pytest.mark.parametrize("columns", [["a", "b", "noise"], list(X)])
@pytest.mark.parametrize("max_depth", [3, None])
def test_prediction_is_the_mean_of_the_members(columns, max_depth):
    model = RandomForestClassifier(n_estimators=25, max_depth=max_depth).fit(X[columns], np.digitize(Y, [0, 2]))
    rows = NEW[columns].assign(a=NEW["a"].where(NEW["noise"] > 100))
    mean = np.mean([tree.predict_proba(rows) for tree in model.estimators_], axis=0)
    np.testing.assert_allclose(model.predict_proba(rows), mean, atol=1e-12)
    assert [model.predict_one(row) for row in rows[:50].to_dict("records")] == list(model.predict(rows[:50]))
    np.testing.assert_array_equal(model.apply(rows)[:, -1], model.estimators_[-1].apply(rows))
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_without_sampling_a_member_is_cart():
    rows = X[["a", "b", "grade"]].round(1)
    limits = {"max_depth": 6, "min_samples_leaf": 15}
    member = RandomForestRegressor(n_estimators=1, bootstrap=False, **limits).fit(rows, Y).estimators_[0]
    assert oracles.same_partition(member.apply(rows), CARTRegressor(**limits).fit(rows, Y).apply(rows))


def test_each_node_draws_its_own_columns():
    model = RandomForestRegressor(n_estimators=300, max_features=1, max_depth=2).fit(X, Y)
    roots = np.bincount([tree.feature[0] for tree in model.ensemble_])
    assert roots.min() > 30
    assert len(roots) == X.shape[1]
    assert np.mean([len(tree.features_used) for tree in model.ensemble_]) > 2


def test_bootstrap_draws():
    tree = RandomForestRegressor(n_estimators=1, max_depth=1).fit(X, Y).estimators_[0].tree_
    assert tree.weight[0] == len(X)
    assert tree.n_samples[0] / len(X) == pytest.approx(1 - 1 / np.e, abs=0.02)
    for max_samples in (0.25, 1000):
        assert (
            RandomForestRegressor(n_estimators=1, max_samples=max_samples).fit(X, Y).ensemble_.nodes.weight[0] == 1000
        )


def test_out_of_bag_uses_just_the_trees_that_missed_a_row():
    rows = np.random.default_rng(0).permutation(200)[:, None]
    y = rows[:, 0] ** 2.0  # A full tree predicts a row's own target exactly when it drew the row.
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        model = RandomForestRegressor(n_estimators=3, oob_score=True).fit(rows, y)
    each = np.ma.array([tree.predict(rows) for tree in model.estimators_])
    expected = np.ma.masked_where(each == y, each).mean(axis=0).filled(np.nan)
    np.testing.assert_allclose(model.oob_prediction_, expected)
    scored = ~np.isnan(expected)
    assert 20 < (~scored).sum() < 90
    assert model.oob_score_ == pytest.approx(r2_score(y[scored], expected[scored]))


def test_out_of_bag_score_estimates_the_hold_out_score():
    model = RandomForestClassifier(oob_score=True).fit(X, Y > 1)
    assert model.oob_score_ == pytest.approx(model.score(NEW, NEW_Y > 1), abs=0.03)
    np.testing.assert_allclose(model.oob_decision_function_.sum(axis=1), 1)


def test_a_rare_class_of_heavy_rows_gets_out_of_bag_predictions():
    y = np.quantile(Y, 0.98) < Y
    model = RandomForestClassifier(class_weight="balanced", oob_score=True).fit(X, y)
    assert np.isfinite(model.oob_decision_function_).all()
    assert np.mean([tree.tree_.value[0, 1] for tree in model.estimators_]) == pytest.approx(0.5, abs=0.01)
    assert model.oob_decision_function_[y, 1].mean() < model.predict_proba(X)[y, 1].mean() - 0.2


@pytest.mark.parametrize("bootstrap", [True, False])
@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_noise_earns_next_to_no_importance(kind, bootstrap):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(4000, 3))).assign(shop=pd.Categorical(rng.integers(300, size=4000)))
    rows["member"] = rng.random(4000) < 0.5
    y = rng.random(4000) < 0.38 + 0.24 * rows["member"]
    assert kind(n_estimators=40, bootstrap=bootstrap).fit(rows, y).feature_importances_[-1] > 0.5


@pytest.mark.parametrize("kind", [RandomForestClassifier, RandomForestRegressor])
def test_scored_on_its_own_rows_a_split_earns_its_gain(kind):
    y, weights = np.digitize(Y, [0, 2]), np.random.default_rng(0).uniform(1, 3, len(Y))
    model = kind(n_estimators=1, bootstrap=False, max_depth=6).fit(X, y, weights)
    data = model._read(X, y, weights)
    layout = Layout(data.features, data.target, data.features.tie_order(1))
    gains = held_out_gains(model.ensemble_.nodes, [np.arange(len(y))], layout, binned(layout))[0]
    np.testing.assert_allclose(gains / gains.sum(), model.estimators_[0].feature_importances_, atol=1e-9)


@pytest.mark.parametrize("n_levels", [50, 400])
def test_a_noise_column_of_many_levels_counts_about_as_a_numeric_one(n_levels):
    rng = np.random.default_rng(0)
    rows = X.assign(zip=rng.integers(0, n_levels, len(X)).astype(str)).astype({"zip": "category"})
    model = RandomForestClassifier(n_estimators=20).fit(rows, Y + rng.normal(0, 2, len(Y)) > 1)
    importances = dict(zip(rows, model.feature_importances_, strict=True))
    assert importances["zip"] < 1.5 * importances["noise"]


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("n_classes", [2, 3, 6, 12])
@pytest.mark.parametrize("min_samples_leaf", [1, 7])
def test_lanes_split_as_the_criterion_does_one_by_one(criterion, n_classes, min_samples_leaf):
    """Weights, even equal ones, keep a forest without a bootstrap out of the lanes."""
    y = np.digitize(Y, np.quantile(Y, np.arange(1, n_classes) / n_classes))
    rows = X.select_dtypes("number").round(1).clip(-9, 9)
    options = {"criterion": criterion, "min_samples_leaf": min_samples_leaf, "max_features": 2, "bootstrap": False}
    options["observations"] = "rows"
    found, expected = (
        RandomForestClassifier(n_estimators=2, **options).fit(rows, y, weights).ensemble_.nodes
        for weights in (None, np.full(len(Y), 0.25))
    )
    for field in ("feature", "cut", "missing", "n_samples"):
        np.testing.assert_array_equal(getattr(found, field), getattr(expected, field))


def test_as_accurate_as_scikit_learn():
    rows, y = load_digits(return_X_y=True)
    ours, theirs = RandomForestClassifier(), peers.RandomForestClassifier(random_state=0)
    scores = [model.fit(rows[::2], y[::2]).score(rows[1::2], y[1::2]) for model in (ours, theirs)]
    assert scores[0] > scores[1] - 0.012


def test_leaf_limit_and_seeds():
    first, second = (RandomForestRegressor(n_estimators=4, max_leaf_nodes=9, random_state=s).fit(X, Y) for s in (0, 1))
    assert [tree.get_n_leaves() for tree in first.estimators_] == [9] * 4
    assert not np.allclose(first.predict(X), second.predict(X))


def test_an_endless_number_of_draws_is_refused():
    with pytest.raises(ValueError, match="max_samples must be at most 128,000"):
        RandomForestRegressor(max_samples=10**12).fit(X, Y)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("n_classes", [2, 4, 12])
def test_rows_that_share_slots_by_stratum_grow_the_same_trees(monkeypatch, criterion, n_classes):
    y = np.digitize(Y, np.quantile(Y, np.arange(1, n_classes) / n_classes))
    model = RandomForestClassifier(n_estimators=2, criterion=criterion, max_features=2)
    found = model.fit(X, y).ensemble_.nodes
    make_grower = ForestLearner.make_grower

    def without_strata(learner, **shared):
        grower = make_grower(learner, **shared)
        assert len(grower.strata.labels)
        grower.strata.labels = np.empty(0, np.int32)
        return grower

    monkeypatch.setattr(ForestLearner, "make_grower", without_strata)
    for name, expected in model.fit(X, y).ensemble_.nodes.arrays().items():
        np.testing.assert_allclose(getattr(found, name), expected, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("n_levels", [64, 130, 400])
def test_scored_rows_follow_levels_as_prediction_does(n_levels):
    rng = np.random.default_rng(0)
    codes = rng.permutation(4000) % n_levels
    rows = pd.DataFrame({"x": rng.normal(size=4000), "zip": pd.Categorical(codes)}).mask(rng.random((4000, 2)) < 0.05)
    y = rng.normal(size=n_levels)[codes] + rows["x"].fillna(2)
    model = RandomForestRegressor(n_estimators=1, max_samples=1000, observations="rows").fit(rows, y)
    data, nodes = model._read(rows, y, None), model.ensemble_.nodes
    layout, sums = Layout(data.features, data.target, data.features.tie_order(1)), empty_sums(nodes)
    held_out_gains(nodes, [np.arange(len(y))], layout, binned(layout), sums)
    is_leaf = nodes.n_children == 0
    expected = np.bincount(model.apply(rows)[:, 0], minlength=nodes.node_count)
    np.testing.assert_array_equal(sums[::2][is_leaf], expected[is_leaf])
