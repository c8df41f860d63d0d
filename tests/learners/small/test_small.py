"""Small trees on known structures, and what they show of the real rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold

import treejit
from tests.estimators import assert_same_model
from tests.tables import table_for
from treejit import SmallTreeClassifier, SmallTreeRegressor
from treejit.learners.small import fit

KINDS = [SmallTreeClassifier, SmallTreeRegressor]


def normal(n_rows, n_columns, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(n_rows, n_columns))).add_prefix("x")


def exclusive_or(X):
    return (X["x7"] > 0) ^ (X["x15"] > 0)


@pytest.mark.parametrize("teacher", ["auto", None])
@pytest.mark.parametrize("n_rows", [500, 3000])
def test_an_exclusive_or_among_noise_takes_four_leaves(n_rows, teacher):
    X = normal(n_rows, 22, seed=n_rows)
    model = SmallTreeClassifier(teacher=teacher).fit(X, exclusive_or(X))
    assert model.get_n_leaves() == 4
    assert model.score(X, exclusive_or(X)) == 1
    fresh = normal(2000, 22, seed=1)
    assert model.score(fresh, exclusive_or(fresh)) > 0.98


@pytest.mark.parametrize("teacher", ["auto", None])
@pytest.mark.parametrize("kind", KINDS)
def test_noise_gives_the_root(kind, teacher):
    for seed in range(2):
        X = normal(500, 6, seed)
        assert kind(teacher=teacher).fit(X, X.pop("x0") > 0).get_n_leaves() == 1


def test_leaves_that_only_fit_noise_are_not_spent():
    X = normal(1500, 6)
    y = 2.0 * (X["x1"] > 0.5) + X.pop("x0")
    assert SmallTreeRegressor().fit(X, y).get_n_leaves() == 2
    assert SmallTreeRegressor(prune=None).fit(X, y).get_n_leaves() == 16


def test_a_weak_signal_in_a_long_table_is_judged_on_all_rows():
    X = normal(25_000, 3)
    y = 0.1 * (X["x1"] > 0) + X.pop("x0")
    assert SmallTreeRegressor(max_leaf_nodes=2).fit(X, y).rules()["rule"].str.startswith("x1").tolist() == [True, True]


def test_a_segment_of_rare_events_is_found():
    X = normal(30_000, 3)
    y = np.random.default_rng(1).random(len(X)) < np.where(X["x0"] > 2, 0.06, 0.001)
    risks = SmallTreeClassifier().fit(X, y).predict_proba(X)[:, 1]
    assert risks[X["x0"] > 2].mean() > 20 * risks[X["x0"] < 2].mean()


def test_new_rows_are_predicted_better_than_by_a_greedy_tree():
    X = normal(6000, 5)
    y = X["x0"] * X["x1"] + 0.4 * X["x2"] + 0.5 * X.pop("x4")
    small, greedy = (kind(max_leaf_nodes=8).fit(X[:1000], y[:1000]) for kind in (KINDS[1], treejit.CARTRegressor))
    assert small.score(X[1000:], y[1000:]) > greedy.score(X[1000:], y[1000:]) + 0.05


@pytest.mark.parametrize("kind", KINDS)
def test_the_figures_are_those_of_the_real_rows(kind):
    X, y = table_for(kind)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    model = kind(max_leaf_nodes=7, max_depth=3, min_samples_leaf=25, prune=None).fit(X, y, weights)
    tree, leaves = model.tree_, model.apply(X)
    assert 4 < tree.n_leaves <= 7
    assert tree.max_depth <= 3
    truth = np.asarray(y)[:, None] == model.classes_ if kind is SmallTreeClassifier else np.asarray(y)[:, None]
    for leaf in np.flatnonzero(tree.n_children == 0):
        own = leaves == leaf
        assert tree.n_samples[leaf] == own.sum() >= 25
        assert tree.weight[leaf] == pytest.approx(weights[own].sum())
        np.testing.assert_allclose(tree.observed[leaf], np.average(truth[own], 0, weights[own]), atol=1e-12)


@pytest.mark.parametrize("n_levels", [12, 90])
def test_levels_and_missing_values_are_split_natively(n_levels):
    random = np.random.default_rng(0)
    X = normal(3000, 2).assign(shop=random.integers(n_levels, size=3000).astype(str))
    X["shop"] = "shop " + X["shop"]
    X.loc[random.random(3000) < 0.2, "x0"] = np.nan
    y = np.where(X["x0"].isna(), 5.0, X["shop"].str[-1].isin(list("1479")))
    model = SmallTreeRegressor(max_leaf_nodes=3).fit(X, y)
    np.testing.assert_allclose(model.tree_.observed[model.apply(X), 0], y)


def test_a_sample_chooses_the_splits_and_all_rows_the_cuts(monkeypatch):
    monkeypatch.setattr(fit, "SAMPLE_ROWS", 1000)
    X = normal(20_000, 3)
    y = (X["x0"] > 0.3137) & (X["x1"] > -0.777)
    model = SmallTreeClassifier().fit(X, y)
    assert model.get_n_leaves() == 3
    assert model.tree_.n_samples[0] == len(X)
    assert model.score(X, y) == 1


def test_a_constraint_holds_for_every_row():
    X = normal(800, 3)
    y = np.sin(2 * X["x0"]) + X["x0"] * X["x1"] + X["x0"]
    model = SmallTreeRegressor(monotonic_cst={"x0": 1}).fit(X, y)
    curves = np.array([model.predict(X.assign(x0=value)) for value in np.linspace(-3, 3, 40)])
    assert (np.diff(curves, axis=0) >= 0).all()
    assert model.score(X, y) > 0.6


def test_the_commonest_of_many_classes_get_the_leaves():
    x = np.append(np.arange(4).repeat(100), np.arange(4, 24).repeat(2))
    model = SmallTreeClassifier(max_leaf_nodes=5).fit(x[:, None], x)
    assert model.predict(np.arange(4)[:, None]).tolist() == [0, 1, 2, 3]
    assert model.predict_proba(x[:, None]).shape == (440, 24)
    assert model.fidelity(x[:, None]) > 0.8


def test_groups_that_are_held_out_whole_earn_no_leaves_of_their_own():
    random = np.random.default_rng(0)
    groups = np.arange(40).repeat(10)
    X = pd.DataFrame({"tag": random.normal(size=40)[groups]})
    y = random.normal(size=40)[groups] + random.normal(0, 0.1, 400)
    assert SmallTreeRegressor().fit(X, y).get_n_leaves() > 8
    assert SmallTreeRegressor(cv=GroupKFold()).fit(X, y, groups=groups).get_n_leaves() < 4
    assert SmallTreeRegressor().fit(X, y, groups=groups).get_n_leaves() < 4


def test_threads_order_and_the_targets_unit_change_no_split():
    X, y = table_for(SmallTreeRegressor)
    model = SmallTreeRegressor(n_jobs=1).fit(X, y)
    assert_same_model(SmallTreeRegressor(n_jobs=3).fit(X.iloc[::-1, ::-1], y[::-1]), model)
    np.testing.assert_array_equal(SmallTreeRegressor().fit(X, 1e6 * y + 1e9).apply(X), model.apply(X))


def test_an_edit_keeps_the_size():
    X, y = table_for(SmallTreeRegressor)
    model = SmallTreeRegressor(max_leaf_nodes=6).fit(X, y)
    edited = model.with_split(X, y, feature="count")
    assert X.columns[edited.tree_.feature[0]] == "count"
    assert 2 <= edited.get_n_leaves() <= model.get_n_leaves()


@pytest.mark.parametrize(
    "parameters",
    [{"max_leaf_nodes": None}, {"max_leaf_nodes": 5000}, {"prune": "cv"}, {"teacher": "forest"}, {"shrinkage": "yes"}],
)
def test_a_wrong_parameter_is_named(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        SmallTreeRegressor(**parameters).fit(normal(40, 2), np.arange(40))


def test_a_few_wild_targets_spoil_neither_the_fit_nor_an_edit():
    X = normal(1000, 4)
    truth = 2.0 * (X["x1"] > 0) + 4.0 * (X["x2"] > 0)
    y = (truth + X.pop("x0")).mask(X.index < 3, 999_999)
    model = SmallTreeRegressor(max_leaf_nodes=4).fit(X, y)
    for tree in (model, model.with_split(X, y, 1, feature="x1", threshold=0, regrow=False)):
        assert np.abs(tree.predict(X) - truth).mean() < 0.2
    plain = SmallTreeRegressor(max_leaf_nodes=4, shrinkage=None).fit(X, y)
    assert plain.predict(X).mean() == pytest.approx(y.mean())


def test_an_exclusive_or_is_found_within_a_segment():
    X = normal(3000, 16)
    y = np.where(X["x1"] > 0.5, 3.0 + exclusive_or(X), 0.0)
    model = SmallTreeRegressor().fit(X, y)
    assert model.get_n_leaves() == 5
    assert model.score(X, y) > 0.999
