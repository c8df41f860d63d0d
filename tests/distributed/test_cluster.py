"""Fits and predictions on a cluster of two processes."""

import gc
import logging
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import numpy as np
import pandas as pd
import pytest
from distributed import Client, Event, LocalCluster, wait
from distributed.system import MEMORY_LIMIT
from sklearn.base import clone

from tests.spread import (
    FEATURES,
    TABLE,
    UNEVEN,
    assert_same_fit,
    assert_same_nodes,
    cut_at,
    fit_on,
    from_parts,
    small_budgets,  # noqa: F401
)
from treejit import (
    CARTClassifier,
    CARTRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    WOEBinner,
)
from treejit.distributed import boosting, calls, cells, tasks

pytestmark = pytest.mark.slow
BOOSTER = GradientBoostingClassifier(n_estimators=3, max_depth=2)


@pytest.fixture(scope="module")
def workers():
    options = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=2, host="127.0.0.1", silence_logs=logging.CRITICAL, **options
        ) as own,
        Client(own) as client,
    ):
        yield client


@pytest.fixture
def client(workers):
    with dask.config.set(scheduler="distributed"):
        yield workers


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
    monkeypatch.setattr("treejit.distributed.table.BYTES_ON_ONE_WORKER", 2**30)
    monkeypatch.setattr(boosting, "SpreadBoosting", None)
    found = fit_on(model, cut_at(TABLE, *UNEVEN), target, weight)
    assert_same_nodes(found.ensemble_.nodes, expected.ensemble_.nodes)
    pd.testing.assert_frame_equal(found.loss_curve_, expected.loss_curve_)
    with pytest.raises(ValueError, match="none to validate on"):
        fit_on(model.set_params(validation_fraction=1e-9), cut_at(TABLE, 999), target, weight)


def test_fits_at_once_do_not_meet_and_leave_nothing_behind(client):
    spread = cut_at(TABLE, *UNEVEN)
    models = [
        CARTRegressor(max_depth=4),
        CARTRegressor(max_depth=4, min_samples_leaf=500),
        GradientBoostingRegressor(n_estimators=1, max_depth=3),
    ]
    gc.collect()
    with ThreadPoolExecutor(len(models)) as pool:
        list(pool.map(lambda model: assert_same_fit(model, spread, "number"), models))
    for _ in range(600):  # Dask releases keys in the background.
        if not any(client.has_what().values()):
            break
        time.sleep(0.05)
    assert not any(client.has_what().values())


def test_spilled_blocks_change_nothing(client, monkeypatch):
    def spill(dask_worker):
        while dask_worker.data.fast:
            dask_worker.data.evict()

    def total(parts):
        client.run(spill)
        return tasks.total(parts)

    monkeypatch.setattr(cells, "total", total)
    assert_same_fit(CARTClassifier(max_depth=4), cut_at(TABLE, *UNEVEN), "label")


@pytest.mark.parametrize(
    "model", [CARTRegressor(max_depth=6), CARTRegressor(ccp_alpha=1e-3), CARTRegressor(cv=2, shrinkage="cv")], ids=repr
)
def test_one_worker_grows_the_same_tree_on_a_small_table(client, monkeypatch, model):
    table, spread = awkward()
    with dask.config.set(scheduler="sync"):
        expected = fit_on(clone(model), cut_at(table, 999), "number", "weight")
    monkeypatch.setattr("treejit.distributed.table.BYTES_ON_ONE_WORKER", 2**30)
    monkeypatch.setattr("treejit.distributed.cart.CartGrowth", None)
    assert_same_nodes(fit_on(clone(model), spread, "number", "weight").tree_, expected.tree_)


def test_workers_with_no_limit_share_their_machines_memory(client, monkeypatch):
    info = client.scheduler_info(n_workers=-1)
    workers = {address: own | {"memory_limit": 0} for address, own in info["workers"].items()}
    monkeypatch.setattr(client, "scheduler_info", lambda n_workers: {"workers": workers})
    assert tasks.memory_for_rows(tasks.cluster_workers()) == pytest.approx(tasks.SHARE_KEPT * MEMORY_LIMIT)


def test_a_cluster_predicts_with_one_copy_of_the_model(client):
    model = fit_on(CARTClassifier(max_depth=5), TABLE, "label")
    lazy = model.predict_proba(cut_at(TABLE, *UNEVEN)[FEATURES])
    assert sum("treejit-" in str(key) for key in lazy.optimize().dask) == 1
    np.testing.assert_array_equal(lazy.compute(), model.predict_proba(TABLE))


def test_workers_answer_calls_while_all_their_threads_are_busy(client):
    blocks = tasks.persist(tasks.each(np.arange, [1, 10, 100], [500] * 3))
    wait(blocks)
    done = Event()
    started = [Event() for _ in range(sum(client.nthreads().values()))]

    def occupy(own):
        own.set()
        return done.wait(60)

    workers = [address for address, n_threads in client.nthreads().items() for _ in range(n_threads)]
    busy = [client.submit(occupy, own, workers=[worker]) for own, worker in zip(started, workers, strict=True)]
    assert all(own.wait(60) for own in started)
    assert calls.Holders(blocks).total(lambda block: tasks.Sums([block[0]])).added == [111]
    done.set()
    assert all(client.gather(busy))


def test_an_error_in_a_call_reaches_the_caller(client):
    blocks = tasks.persist(tasks.each(np.arange, [1, 2]))
    wait(blocks)
    with pytest.raises(IndexError):
        calls.Holders(blocks).total(lambda block: tasks.Sums([block[1]]))


def test_boosting_reads_again_what_the_workers_have_no_room_for(client, monkeypatch):
    monkeypatch.setattr(tasks, "SHARE_KEPT", 1e-9)
    assert_same_fit(clone(BOOSTER).set_params(n_estimators=2), cut_at(TABLE, 3_000), "label", "weight")


def kill_the_fullest_worker(client):
    held = client.has_what()
    worker = max(held, key=lambda address: len(held[address]))
    os.kill(client.run(os.getpid, workers=[worker])[worker], signal.SIGTERM)
    return worker


def test_killing_the_worker_that_holds_a_small_table_changes_nothing(client, monkeypatch):
    client.wait_for_workers(2, timeout=60)
    killed = []

    def compute(parts):
        parts = client.persist(parts)
        killed.append(kill_the_fullest_worker(client))
        return tasks.compute(parts)

    monkeypatch.setattr("treejit.distributed.table.BYTES_ON_ONE_WORKER", 2**30)
    monkeypatch.setattr("treejit.distributed.table.compute", compute)
    assert_same_fit(CARTClassifier(max_depth=6), cut_at(TABLE, *UNEVEN), "binary")
    assert killed[0] not in client.nthreads()


@pytest.mark.parametrize(
    ("model", "module", "fatal_pass"),
    [(CARTClassifier(max_depth=6), cells, 6), (BOOSTER, boosting, 4)],
    ids=["cart", "boosting"],
)
def test_a_killed_worker_changes_nothing(client, monkeypatch, model, module, fatal_pass):
    client.wait_for_workers(2, timeout=60)
    passes, killed = [], []

    def total(parts):
        passes.append(None)
        if len(passes) == fatal_pass:  # With this pass under way.
            parts = client.persist(parts)
            killed.append(kill_the_fullest_worker(client))
        return tasks.total(parts)

    monkeypatch.setattr(module, "total", total)
    assert_same_fit(model, cut_at(TABLE, *UNEVEN), "binary")
    assert len(passes) > fatal_pass
    assert killed[0] not in client.nthreads()


def test_a_worker_that_dies_in_a_call_changes_nothing(client, monkeypatch):
    client.wait_for_workers(2, timeout=60)
    run, called, killed = client.run, [], []

    async def die_or_sum(job, shares, dask_worker):
        if dask_worker.address == min(shares):
            os._exit(1)
        return await calls._treejit_sum(job, shares, dask_worker)

    def fatal_run(function, job, shares, **options):
        called.append(None)
        if len(called) == 4:  # In the middle of the second tree.
            function = die_or_sum
            killed.append(min(shares))
        return run(function, job, shares, **options)

    monkeypatch.setattr(client, "run", fatal_run)
    assert_same_fit(BOOSTER, cut_at(TABLE, *UNEVEN), "binary")
    assert len(called) == 6  # The next round calls again.
    assert killed[0] not in client.nthreads()
