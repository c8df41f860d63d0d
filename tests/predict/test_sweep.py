"""An ensemble's prediction against its members', which walk their trees by keys, for each way through the sweep."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from treejit import GradientBoostingRegressor, RandomForestClassifier, RandomForestRegressor
from treejit.data.columns import NumberColumn
from treejit.data.schema import Schema
from treejit.predict import ensemble as ensemble_prediction
from treejit.predict import planning
from treejit.predict.kernels import plan as plans
from treejit.primitives.keys import LARGEST, MISSING
from treejit.tree.ensemble import Ensemble

pytestmark = pytest.mark.filterwarnings("ignore:Levels unseen")

N_TRAINING, N_NEW = 3000, 2200
SIZES = (1, 31, 32, 33, 63, 64, 65, 255, 256, 257, 1023, 1024, 1025, N_NEW)


def table(n_levels, ordered=False):
    """Training rows, their target, and new rows. Only the new ones past the first block have gaps in `b`."""
    rng, n_rows = np.random.default_rng(n_levels), N_TRAINING + N_NEW
    X = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["a", "b"])
    y = np.sin(3 * X["a"]) + X["b"] + rng.normal(size=n_rows) / 4
    X.loc[N_TRAINING + 1100 :: 7, "b"] = np.nan
    if n_levels:
        codes = rng.permutation(n_rows) % n_levels
        codes[:n_levels] = np.arange(n_levels)
        y += 2 * (np.linspace(-1, 1, n_levels) if ordered else rng.choice([-1, 1], n_levels))[codes]
        codes[N_TRAINING::11], codes[n_levels::13] = n_levels, -1  # Unseen, and missing.
        X["level"] = pd.Categorical.from_codes(codes, [f"v{code}" for code in range(n_levels + 1)], ordered)
    return X[:N_TRAINING], y[:N_TRAINING], X[N_TRAINING:]


def check(model, rows):
    """Returns the plan and its members, so that a test can see which way was taken."""
    ensemble, is_classifier = model.ensemble_, hasattr(model, "classes_")
    leaves = np.column_stack([tree.apply(rows) for tree in model.estimators_])
    np.testing.assert_array_equal(model.apply(rows), leaves)
    expected = ensemble.base + ensemble.scale * ensemble.nodes.value[ensemble.starts[:-1] + leaves].sum(axis=1)
    for size in SIZES:
        found = model.predict_proba(rows[-size:]) if is_classifier else model.predict(rows[-size:])[:, None]
        np.testing.assert_allclose(found, expected[-size:], atol=1e-12)
    plan = planning.make_plan(ensemble, model.schema_)
    return plan, plan.members.span()


@pytest.mark.parametrize("depth", [1, 8])
def test_symmetric_trees(depth):
    X, y, rows = table(0)
    model = GradientBoostingRegressor(n_estimators=7, grow_policy="symmetric", max_depth=depth).fit(X, y)
    _, members = check(model, rows)
    assert members["is_symmetric"].all()
    assert members["depth"].max() == depth


@pytest.mark.parametrize("n_levels", [3, 200, 300])
def test_symmetric_trees_on_levels(n_levels):
    X, y, rows = table(n_levels)
    model = GradientBoostingRegressor(n_estimators=7, grow_policy="symmetric", max_depth=4).fit(X, y)
    nodes = model.ensemble_.nodes
    by_level = nodes.n_levels > 0
    nodes.weight[:] = 1  # So that at every split of a depth, the levels that are not listed go one way.
    _, members = check(model, rows)
    assert (members["is_symmetric"] & np.logical_or.reduceat(by_level, nodes.roots)).any()


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("n_levels", [0, 3, 6, 7, 8, 63, 64, 253, 254, 255, 256, 600])
@pytest.mark.parametrize("depth", [3, None])
def test_swept_and_stepped_trees(depth, n_levels, ordered):
    X, y, rows = table(n_levels, ordered)
    plan, members = check(RandomForestRegressor(n_estimators=6, max_depth=depth).fit(X, y), rows)
    assert members["swept_depth"].any()
    assert (members["swept_depth"] == members["depth"]).any() == (depth is not None)
    assert members["hops"].all() == (n_levels == 0)
    assert (plan.way == plans.BY_LONG_CODES) == (plan.n_levels.max() > 254)


@pytest.mark.parametrize("n_levels", [6, 300])
@pytest.mark.parametrize("way", ["pages", "heads"])
@pytest.mark.parametrize("long_runs", [False, True])
def test_a_column_with_more_cuts_than_a_byte_has_codes(monkeypatch, n_levels, way, long_runs):
    monkeypatch.setattr(planning, "MOST_PAGES", 99 if way == "pages" else 0)
    monkeypatch.setattr(planning, "CACHED_NODES", 0 if long_runs else 10**9)
    X, y, rows = table(n_levels)
    model = RandomForestRegressor(n_estimators=5, min_samples_leaf=2).fit(X, y)
    nodes = model.ensemble_.nodes
    moved = nodes.feature == 0
    nodes.cut[moved] += np.arange(moved.sum())  # No fit gives so many, but a converted model does.
    at_cuts = model.schema_.columns[0].as_floats(np.resize(nodes.cut[moved], N_NEW) + np.arange(N_NEW) % 2)
    plan, members = check(model, rows.assign(a=np.where(np.arange(N_NEW) % 9, at_cuts, np.nan)))
    assert (plan.way == plans.BY_HEADS) == (way == "heads")
    assert np.count_nonzero(plan.sources == 0) > 1 or way == "heads"
    assert members["swept_depth"].all() or (way == "heads" and n_levels > 254)


@pytest.mark.parametrize("cut", [MISSING, LARGEST])
def test_cuts_beyond_every_number(cut):
    X, y, rows = table(0)
    model = RandomForestRegressor(n_estimators=4, max_depth=9).fit(X, y)
    nodes = model.ensemble_.nodes
    moved = np.flatnonzero(nodes.feature == 1)[5::7]
    nodes.cut[moved] = cut
    nodes.missing[moved] = np.arange(len(moved)) % 2
    plan, _ = check(model, rows)
    assert plan.sources.tolist() == [0, 1]


def test_trees_whose_sets_do_not_fit(monkeypatch):
    monkeypatch.setattr(planning, "MOST_WORDS", 6000)
    X, y, rows = table(300)
    _, members = check(RandomForestRegressor(n_estimators=6).fit(X, y), rows)
    assert members["needs_keys"].tolist() == sorted(members["needs_keys"])
    assert 0 < members["needs_keys"].sum() < len(members)


def test_a_wide_table_is_read_in_place():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(N_NEW, 200))).mask(rng.random((N_NEW, 200)) < 0.1)
    X[0] = rng.choice(["a", "b", "c"], N_NEW)
    plan, _ = check(RandomForestRegressor(n_estimators=2, max_features=5).fit(X[:500], rng.random(500)), X)
    assert not len(plan.sources)


def test_groups_of_trees_share_masks(monkeypatch):
    monkeypatch.setattr(planning, "TESTS_PER_GROUP", 40)
    X, y, rows = table(7)
    _, members = check(RandomForestRegressor(n_estimators=19, max_depth=4).fit(X, y), rows)
    assert 1 < np.count_nonzero(members["n_masks"]) < len(members)


def test_columns_past_those_that_a_step_can_name():
    X = np.zeros((40, plans.MOST_COLUMNS + 2))
    X[::2, -1] = 1
    model = RandomForestRegressor(n_estimators=1, bootstrap=False, max_features=None).fit(X[:, -1:], X[:, -1])
    stump = model.ensemble_.tree(0)
    stumps = [replace(stump, feature=np.int32([column, -1, -1])) for column in range(X.shape[1])]
    schema = Schema(tuple(map(NumberColumn, range(X.shape[1]))), named=False)
    predictor = ensemble_prediction.EnsemblePredictor(Ensemble.of(stumps, np.zeros(1)), schema, None, "")
    np.testing.assert_array_equal(predictor.predictions(X, 1), X[:, -1])


@pytest.mark.parametrize("n_classes", [2, 3, 8, 40])
@pytest.mark.parametrize("long_runs", [False, True])
def test_classes_and_long_runs(monkeypatch, n_classes, long_runs):
    if long_runs:
        monkeypatch.setattr(planning, "CACHED_NODES", 0)
        monkeypatch.setattr(planning, "SMALL_TREE", 0)
    X, y, rows = table(300)
    for depth in (4, None):
        model = RandomForestClassifier(n_estimators=5, max_depth=depth).fit(X, pd.qcut(y, n_classes, labels=False))
        plan, _ = check(model, rows)
        assert (plan.block > N_NEW) == long_runs
