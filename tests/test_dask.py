"""Fits and predictions on Dask against those in memory, on a cluster of two processes and on the local scheduler."""

import logging
import os
import signal
import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone

import treejit
from tests.spread import FEATURES, assert_same_nodes, cut_at, fit_on, from_parts, make_table
from treejit import (
    CARTClassifier,
    CARTRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    WOEBinner,
)
from treejit.distributed import boosting, cart, cells, growth, tasks
from treejit.distributed.blocks import Block

TABLE = make_table(8_000)
UNEVEN = (0, 10, 3_000, 3_000, 6_500)


@pytest.fixture(autouse=True)
def _small_budgets(monkeypatch):
    """So that a small table takes every way that a large one does: histograms, finer cells, listed keys and buds."""
    monkeypatch.setattr(growth, "BYTES_GATHERED", 50_000)
    monkeypatch.setattr(cells, "KEYS_PER_PASS", 500)
    monkeypatch.setattr(boosting, "BYTES_GATHERED", 0)
    with dask.config.set({"scheduler": "sync", "dataframe.convert-string": False}):
        yield


@pytest.fixture(scope="module")
def workers():
    options = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", silence_logs=logging.CRITICAL, **options
        ) as own,
        Client(own) as client,
    ):
        yield client


@pytest.fixture
def client(workers, _small_budgets):
    with dask.config.set(scheduler="distributed"):
        yield workers


def assert_same_fit(model, spread, target, weight=None, table=TABLE):
    found, expected = fit_on(clone(model), spread, target, weight), fit_on(clone(model), table, target, weight)
    assert found.schema_ == expected.schema_
    np.testing.assert_array_equal(getattr(found, "classes_", 0), getattr(expected, "classes_", 0))
    if isinstance(model, WOEBinner):
        for name in FEATURES:
            pd.testing.assert_frame_equal(found.table(name), expected.table(name))
    elif hasattr(found, "tree_"):
        assert_same_nodes(found.tree_, expected.tree_)
    else:
        assert_same_nodes(found.ensemble_.nodes, expected.ensemble_.nodes)
    if hasattr(found, "loss_curve_"):
        pd.testing.assert_frame_equal(found.loss_curve_, expected.loss_curve_)


def awkward():
    """Partitions that are empty, have one class, lack a column's values, or list other categories."""
    table = TABLE.sort_values("label", kind="stable").reset_index(drop=True)
    table.loc[:999, ["gaps", "colour", "day"]] = None
    parts = [
        table.iloc[start:stop] for start, stop in [(0, 0), (0, 1_000), (1_000, 1_001), (1_001, 5_000), (5_000, None)]
    ]
    parts = [part.astype({"colour": "category", "shop": "category"}) for part in parts]
    parts[1] = parts[1].assign(gaps=None)
    return table, from_parts(parts)


@pytest.mark.parametrize(
    ("model", "target", "weight"),
    [
        (CARTClassifier(prune=None), "label", "weight"),
        (CARTClassifier(criterion="entropy", max_depth=7, class_weight="balanced"), "label", None),
        (
            CARTClassifier(min_impurity_decrease=1e-3, class_weight={0: 0, 1: 2.5}, categorical_features="count"),
            "label",
            None,
        ),
        (CARTRegressor(min_samples_leaf=7, ccp_alpha=1e-3), "number", None),
        (CARTRegressor(criterion="poisson", max_leaf_nodes=40), "events", "copies"),
        (CARTRegressor(max_depth=7, monotonic_cst={"normal": 1, "single": -1}), "number", "weight"),
        (GradientBoostingClassifier(n_estimators=2, grow_policy="leafwise"), "label", "weight"),
        (GradientBoostingRegressor(n_estimators=3, grow_policy="symmetric"), "number", "copies"),
        (GradientBoostingRegressor(n_estimators=3, loss="poisson", max_features=0.5, max_bins=20), "events", None),
        (RandomForestRegressor(n_estimators=2, bootstrap=False, max_features=3), "number", "copies"),
        (WOEBinner(), "binary", None),
        (
            WOEBinner(event=False, special_values={"count": [0], "colour": ["pink"]}, cuts={"gaps": [0]}),
            "binary",
            "weight",
        ),
    ],
)
def test_parameters_mean_what_they_do_in_memory(model, target, weight):
    assert_same_fit(model, cut_at(TABLE, *UNEVEN), target, weight)


def test_targets_far_from_their_parents_mean_are_centred_again():
    table = TABLE.assign(number=TABLE.number + 1e7 * TABLE.flag)
    assert_same_fit(CARTRegressor(max_depth=5), cut_at(table, 3_000), "number", table=table)


def test_boosting_with_a_crowded_value_and_one_very_heavy_row(monkeypatch):
    monkeypatch.setattr("treejit.tree.boosting.BoostingFit._rules", with_count_bits(27))
    table = TABLE.assign(normal=TABLE.normal.clip(0), weight=np.append(10_000.5, np.ones(len(TABLE) - 1)))
    assert_same_fit(GradientBoostingClassifier(n_estimators=2), cut_at(table, 3_000), "binary", "weight", table)


def with_count_bits(bits, rules=treejit.tree.boosting.BoostingFit._rules):
    """As on a table so large that the hessians are quantised a second time."""
    return lambda *args: rules(*args) | {"count_bits": bits}


def test_joined_partitions_may_differ_in_dtype():
    table = TABLE.assign(normal=TABLE.normal.astype(np.float32).astype(float))
    parts = [table.iloc[start : start + 200] for start in range(0, len(table), 200)]
    parts[::3] = [part.astype({"normal": np.float32, "count": float}) for part in parts[::3]]
    found = fit_on(CARTRegressor(max_depth=5), from_parts(parts), "number", "weight")
    assert_same_nodes(found.tree_, fit_on(CARTRegressor(max_depth=5), table, "number", "weight").tree_)


def test_the_largest_tables_try_larger_leaves(monkeypatch):
    monkeypatch.setattr(cart, "MOST_LEAVES", 3_000)
    found = fit_on(CARTRegressor(cv=2), cut_at(TABLE, 3_000), "number")
    assert found.min_samples_leaf_ in (3, 15, 60)
    assert found.tree_.n_samples.min() >= found.min_samples_leaf_


def test_parquet_is_read_out_of_core(tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "BYTES_KEPT", 300_000)
    monkeypatch.setattr(cells, "BYTES_PER_PASS", 100_000)
    monkeypatch.setattr(dask, "persist", None)  # Nothing may be kept.
    cut_at(TABLE, 2_000, 4_000, 6_000).to_parquet(tmp_path)
    with dask.config.set(scheduler="threads"):
        assert_same_fit(CARTRegressor(min_samples_leaf=20), dd.read_parquet(tmp_path), "number")


@pytest.mark.parametrize(("target", "weight"), [("binary", None), ("binary", "single"), ("label", "single")])
def test_default_pruning_is_that_of_memory_on_the_same_share(monkeypatch, target, weight):
    monkeypatch.setattr("treejit.tree.folds.ONE_FOLD_FROM", 1_000)
    found = fit_on(CARTClassifier(shrinkage="cv"), cut_at(TABLE, *UNEVEN), target, weight)
    [(_, held)] = cart.spread_folds(len(TABLE), None, treejit.models.parameters.draw_seed(0))
    is_held = held(Block([], treejit.data.targets.Target(TABLE.binary), 0))[0] > 0
    assert is_held.mean() == 0.2
    split = np.flatnonzero(~is_held), np.flatnonzero(is_held)
    expected = fit_on(CARTClassifier(shrinkage="cv", cv=[split]), TABLE, target, weight)
    assert_same_nodes(found.tree_, expected.tree_)
    pd.testing.assert_frame_equal(found.pruning_table_, expected.pruning_table_)


@pytest.mark.parametrize(
    "model",
    [
        RandomForestRegressor(n_estimators=4, min_samples_leaf=5, max_samples=0.8),
        GradientBoostingRegressor(
            n_estimators=99, max_depth=3, learning_rate=0.5, subsample=0.7, early_stopping=True, n_iter_no_change=2
        ),
    ],
)
def test_random_draws_ignore_the_partitioning_and_score_as_in_memory(model):
    first, second = (fit_on(clone(model), cut_at(TABLE, *places), "number") for places in ([], [777, 5_001]))
    assert_same_nodes(first.ensemble_.nodes, second.ensemble_.nodes)
    new, expected = make_table(4_000, seed=1), fit_on(clone(model), TABLE, "number")
    assert first.score(new, new.number) == pytest.approx(expected.score(new, new.number), abs=0.03)
    assert first.ensemble_.nodes.weight[0] == pytest.approx(expected.ensemble_.nodes.weight[0], rel=0.04)
    assert len(first.ensemble_) < 99


def test_information_value():
    spread = cut_at(TABLE, *UNEVEN)
    found = treejit.information_value(spread[FEATURES], spread.binary).loc[FEATURES]
    expected = treejit.information_value(TABLE[FEATURES], TABLE.binary).loc[FEATURES]
    pd.testing.assert_frame_equal(found.drop(columns="cv_iv"), expected.drop(columns="cv_iv"))
    np.testing.assert_allclose(found.cv_iv, expected.cv_iv, rtol=0.1, atol=0.02)


def test_arrays():
    X, y = TABLE[["normal", "single", "gaps"]].to_numpy(), TABLE.label.to_numpy()
    spread = da.from_array(X, chunks=(3_000, 2))
    found, expected = (
        CARTClassifier(max_depth=4).fit(spread, da.from_array(y, 3_000)),
        CARTClassifier(max_depth=4).fit(X, y),
    )
    assert_same_nodes(found.tree_, expected.tree_)
    for method in ("predict", "predict_proba"):
        lazy, values = getattr(found, method)(spread), getattr(expected, method)(X)
        assert lazy.shape == values.shape
        np.testing.assert_array_equal(lazy.compute(), values)


@pytest.mark.parametrize("kind", treejit.models.base.Estimator.saved_as.values())
def test_every_model_answers_lazily(kind):
    model = kind(**{"n_estimators": 3} if "n_estimators" in kind().get_params() else {})
    table = TABLE[:600].assign(text=np.where(TABLE.binary[:600], "no", "yes")).set_index(np.arange(600) * 3)
    fit_on(model, table, "text" if hasattr(model, "class_weight") else "number")
    for name in ("predict", "predict_proba", "apply", "transform", "decision_function", "points", "votes"):
        if hasattr(model, name):
            lazy = getattr(model, name)(cut_at(table, 0, 250))
            found = lazy.compute()
            np.testing.assert_array_equal(found, getattr(model, name)(table))
            assert found.index.equals(table.index)
            assert np.all(lazy.dtypes == found.dtypes)
            if name in ("predict_proba", "transform"):
                assert list(found.columns) == (FEATURES if name == "transform" else ["no", "yes"])


def test_a_lazy_result_stays_lazy_and_keeps_its_fit():
    spread, binner = cut_at(TABLE, 100)[FEATURES], fit_on(WOEBinner().set_output(transform="pandas"), TABLE, "binary")
    lazy, expected = binner.transform(spread), binner.transform(TABLE[FEATURES])
    fit_on(binner, TABLE, "flag")
    pd.testing.assert_frame_equal(lazy.compute(), expected)
    with pytest.raises(ValueError, match="missing columns"):
        binner.transform(spread[["normal"]])


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (treejit.ID3Classifier(), TypeError, "ID3Classifier cannot"),
        (treejit.C45Classifier(), TypeError, "C45Classifier cannot"),
        (treejit.C50Classifier(), TypeError, "C50Classifier cannot"),
        (treejit.Scorecard(), TypeError, "Scorecard cannot"),
        (GradientBoostingRegressor(loss="quantile"), ValueError, "cannot fit on a Dask table"),
        (RandomForestClassifier(oob_score=True), ValueError, "oob_score"),
        (CARTClassifier(cv=[([0], [1])]), ValueError, "number of folds"),
    ],
)
def test_what_cannot_fit_says_so(model, error, message):
    with pytest.raises(error, match=message):
        fit_on(model, cut_at(TABLE, 100), "binary")


def test_bad_input_is_named():
    spread, model = cut_at(TABLE, 100), CARTRegressor(max_depth=2)
    for y in (TABLE.number, cut_at(TABLE, 1, 2).number):
        with pytest.raises(ValueError, match="same 2 partition"):
            model.fit(spread[FEATURES], y)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        model.fit(spread[FEATURES], cut_at(TABLE, 101).number)
    with pytest.raises(ValueError, match="missing"):
        fit_on(model, spread, "gaps")
    with pytest.raises(ValueError, match="no rows"):
        fit_on(model, cut_at(TABLE[:0], 0), "number")
    with pytest.raises(ValueError, match="different kinds"):
        fit_on(model, from_parts([TABLE, TABLE.assign(normal="text")]), "number")
    with pytest.raises(ValueError, match="different ordered"):
        fit_on(
            model,
            from_parts([TABLE, TABLE.assign(size=TABLE["size"].cat.reorder_categories(["L", "M", "S"]))]),
            "number",
        )
    with pytest.raises(TypeError, match="needs its rows in memory"):
        fit_on(model, TABLE, "number").score(spread[FEATURES], spread.number)


def test_a_table_that_changes_between_passes_is_refused(monkeypatch):
    monkeypatch.setattr(tasks, "BYTES_KEPT", 1)
    seeds = iter(range(1_000))
    spread = cut_at(TABLE).map_partitions(lambda part: part.sample(frac=0.5, random_state=next(seeds)))
    with pytest.raises(ValueError, match="different rows"):
        fit_on(CARTRegressor(max_depth=4), spread, "number")


def test_importing_treejit_does_not_import_dask():
    subprocess.run([sys.executable, "-c", "import sys, treejit; assert 'dask' not in sys.modules"], check=True)


# The cluster comes last, so that its workers load the kernels that the tests above have compiled.
@pytest.mark.parametrize("places", [(), (4_000,), UNEVEN, range(700, 8_000, 700)], ids=len)
def test_a_cluster_grows_the_same_tree_for_any_partitioning(client, places):
    assert_same_fit(CARTClassifier(max_depth=6), cut_at(TABLE, *places), "binary")


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (CARTClassifier(max_depth=5), "label"),
        (GradientBoostingClassifier(n_estimators=2, max_depth=3), "binary"),
        (RandomForestClassifier(n_estimators=2, max_depth=4, bootstrap=False), "binary"),
        (WOEBinner(max_prebins=20), "binary"),
    ],
)
def test_awkward_partitions_give_the_same_model(client, model, target):
    table, spread = awkward()
    assert_same_fit(model, spread, target, table=table)


@pytest.mark.parametrize(("target", "weight"), [("label", "weight"), ("binary", "copies")])
def test_one_worker_boosts_a_small_table_to_the_same_trees(client, monkeypatch, target, weight):
    model = GradientBoostingClassifier(n_estimators=2, max_depth=3, subsample=0.6, early_stopping=True)
    with dask.config.set(scheduler="sync"):
        expected = fit_on(clone(model), cut_at(TABLE, 999), target, weight)
    monkeypatch.setattr(boosting, "BYTES_GATHERED", 2**30)
    monkeypatch.setattr(boosting, "SpreadBoosting", None)
    found = fit_on(model, cut_at(TABLE, *UNEVEN), target, weight)
    assert_same_nodes(found.ensemble_.nodes, expected.ensemble_.nodes)
    pd.testing.assert_frame_equal(found.loss_curve_, expected.loss_curve_)


def test_a_cluster_predicts_with_one_copy_of_the_model(client):
    model = fit_on(CARTClassifier(max_depth=5), TABLE, "label")
    lazy = model.predict_proba(cut_at(TABLE, *UNEVEN)[FEATURES])
    assert sum("treejit-" in str(key) for key in lazy.optimize().dask) == 1
    np.testing.assert_array_equal(lazy.compute(), model.predict_proba(TABLE))


@pytest.mark.parametrize(
    ("model", "module"),
    [(CARTClassifier(max_depth=6), cells), (GradientBoostingClassifier(n_estimators=3, max_depth=2), boosting)],
    ids=["cart", "boosting"],
)
def test_a_killed_worker_changes_nothing(client, monkeypatch, model, module):
    client.wait_for_workers(2, timeout=60)
    passes, killed = [], []

    def total(parts):
        passes.append(None)
        if len(passes) == 6:  # The worker that holds the most, with this pass under way.
            parts, held = client.persist(parts), client.has_what()
            killed.append(max(held, key=lambda worker: len(held[worker])))
            os.kill(client.run(os.getpid, workers=killed)[killed[0]], signal.SIGTERM)
        return tasks.total(parts)

    monkeypatch.setattr(module, "total", total)
    assert_same_fit(model, cut_at(TABLE, *UNEVEN), "binary")
    assert len(passes) > 6
    assert killed[0] not in client.nthreads()
