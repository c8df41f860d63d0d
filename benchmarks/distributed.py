"""Fits on a Dask cluster of two local worker processes: past their memory, and against LightGBM and XGBoost."""

import logging
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster, wait
from sklearn.metrics import roc_auc_score

import treejit

N_WORKERS, N_COLUMNS, DEPTH = 2, 28, 8
SHAPES = {  # Rows, partitions, trees and depth.
    "one tree, 1M": (1_000_000, 4, 1, DEPTH),
    "one tree, 4M": (4_000_000, 4, 1, DEPTH),
    "one tree, 4M in 40 partitions": (4_000_000, 40, 1, DEPTH),
    "one tree, 12M": (12_000_000, 12, 1, DEPTH),
    "boosting, 1M": (1_000_000, 4, 20, 6),
    "boosting, 8M": (8_000_000, 8, 20, 6),
}
N_RUNS = 2  # The quicker counts, so that both sides are warm.
LOOPBACK = "127.0.0.1"


def make_part(seed: int, n_rows: int, dtype: Any) -> pd.DataFrame:
    """Normal columns, of which eight set the odds of `y`."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((N_COLUMNS, n_rows), dtype)
    log_odds = x[0] + x[1] * x[2] + np.sin(2 * x[3]) + np.abs(x[4]) - 0.8 + (x[5] > 0.5) * x[6] + 0.3 * x[7]
    return pd.DataFrame(x.T).add_prefix("x").assign(y=(log_odds > rng.logistic(size=n_rows)).astype(np.int8))


@contextmanager
def cluster(memory_limit: int | None) -> Iterator[Client]:
    with (
        LocalCluster(
            n_workers=N_WORKERS,
            threads_per_worker=1,
            memory_limit=memory_limit,
            host=LOOPBACK,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},
            silence_logs=logging.ERROR,
        ) as workers,
        Client(workers) as client,
    ):
        yield client


def _timed(client: Client, call: Callable[[], Any]) -> tuple[float, float, Any]:
    """Seconds on the clock, processor seconds of the client and the workers together, and the result."""

    def clocks() -> np.ndarray:
        return np.array([time.perf_counter(), time.process_time() + sum(client.run(time.process_time).values())])

    start, result = clocks(), call()
    return *(clocks() - start), result


def _auc(scores: Callable[[pd.DataFrame], np.ndarray]) -> float:
    test = make_part(10**6, 100_000, np.float32)
    return roc_auc_score(test.pop("y"), scores(test))


def fit_past_memory(worker_bytes: int = 750 * 10**6, times: float = 3.0, rows_per_file: int = 100_000) -> pd.DataFrame:
    """One row: a depth-8 fit on Parquet files that are `times` the workers' total limit, on disk and in memory."""
    n_files = int(times * N_WORKERS * worker_bytes / (8 * N_COLUMNS * rows_per_file)) + 1
    model = treejit.CARTClassifier(max_depth=DEPTH)
    with tempfile.TemporaryDirectory() as folder:
        for i in range(n_files):
            part = make_part(i, rows_per_file, np.float64)
            part.to_parquet(Path(folder, f"{i:05}.parquet"), compression=None, use_dictionary=False)
        small = dd.from_pandas(part, npartitions=2)
        model.fit(small.drop(columns="y"), small["y"])  # Compiles here, so that the workers only load.
        with cluster(worker_bytes) as client:
            table, workers = dd.read_parquet(folder), set(client.nthreads())
            seconds, cpu_seconds, _ = _timed(client, lambda: model.fit(table.drop(columns="y"), table["y"]))
            n_restarted = len(workers - set(client.nthreads()))
        n_bytes = sum(path.stat().st_size for path in Path(folder).iterdir())
    figures = {
        "rows": model.tree_.n_samples[0],
        "parquet_gb": n_bytes / 1e9,
        "times_memory": n_bytes / (N_WORKERS * worker_bytes),
        "seconds": seconds,
        "cpu_seconds": cpu_seconds,
        "leaves": model.get_n_leaves(),
        "workers_restarted": n_restarted,
        "auc": _auc(lambda test: model.predict_proba(test)[:, 1]),
    }
    return pd.DataFrame([figures], ["CART, depth 8"])


def _fits(client: Client, n_trees: int, depth: int) -> dict[str, Callable[[Any, Any], Any]]:
    """By library: fits, and returns a function from rows to scores."""
    import lightgbm
    import xgboost.collective
    import xgboost.dask

    def ours(X: Any, y: Any) -> Any:
        boosted = treejit.GradientBoostingClassifier(n_estimators=n_trees, max_depth=depth)
        model = (boosted if n_trees > 1 else treejit.CARTClassifier(max_depth=depth)).fit(X, y)
        return lambda test: model.predict_proba(test)[:, 1]

    def light(X: Any, y: Any) -> Any:
        model = lightgbm.DaskLGBMClassifier(n_estimators=n_trees, max_depth=depth, num_leaves=2**depth, verbose=-1)
        return model.fit(X, y).booster_.predict

    def xgb(X: Any, y: Any) -> Any:
        parameters = {"objective": "binary:logistic", "max_depth": depth, "eta": 0.1, "tree_method": "hist"}
        tracker = xgboost.collective.Config(tracker_host_ip=LOOPBACK)
        rows = xgboost.dask.DaskQuantileDMatrix(client, X, y)
        return xgboost.dask.train(client, parameters, rows, n_trees, coll_cfg=tracker)["booster"].inplace_predict

    return {"treejit": ours, "lightgbm": light, "xgboost": xgb}


def compare_distributed(shapes: Mapping[str, tuple[int, ...]] = SHAPES) -> pd.DataFrame:
    """A row for each shape and library, on a table that the workers already hold.
    `times_treejit` is the time over treejit's."""
    results = {}
    with cluster(None) as client, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, (n_rows, n_parts, n_trees, depth) in shapes.items():
            table = dd.from_map(make_part, range(n_parts), args=[n_rows // n_parts, np.float32])
            wait(held := client.persist([table.drop(columns="y"), table["y"]]))
            for library, fit in _fits(client, n_trees, depth).items():
                runs = [_timed(client, partial(fit, *held)) for _ in range(N_RUNS)]
                seconds, cpu_seconds, scores = min(runs, key=lambda run: run[0])
                results[name, library] = {"seconds": seconds, "cpu_seconds": cpu_seconds, "auc": _auc(scores)}
                results[name, library]["times_treejit"] = seconds / results[name, "treejit"]["seconds"]
    return pd.DataFrame(results).T


if __name__ == "__main__":
    for benchmark in (compare_distributed, fit_past_memory):
        print(benchmark().round(3).to_string(), flush=True)
