"""Converted models against their own libraries, and against other fast predictors. CPU time on one thread.

python -m benchmarks.convert             # The libraries themselves and onnxruntime, in under a minute.
python -m benchmarks.convert --tl2cgen   # Also tl2cgen. Install it and gcc first; it compiles for minutes.
"""

import argparse
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import ensemble
from threadpoolctl import threadpool_limits

import treejit
from benchmarks.harness import duration
from benchmarks.tables import as_classes, flights, synthetic

SIZES = (1, 1_000, 500_000)
TRAINING_ROWS = 20_000
PEER_SECONDS = 0.5  # A peer that would need longer for the largest size is timed on fewer rows, and scaled up.
PATIENCE = 0.05


def cases():
    """The name, the fitted model, and the table of each race."""
    X, y = synthetic(max(SIZES))
    train, two = X[:TRAINING_ROWS], as_classes(y, 2)[:TRAINING_ROWS]
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    models = {
        "XGBoost, 100 trees": xgboost.XGBClassifier(n_jobs=1),
        "XGBoost, depth 8, 1,024 bins": xgboost.XGBClassifier(n_jobs=1, max_bin=1024, max_depth=8),
        "LightGBM, 100 trees": lightgbm.LGBMClassifier(n_jobs=1, verbose=-1),
        "CatBoost, 300 trees": catboost.CatBoostClassifier(iterations=300, **quiet),
        "HistGradientBoosting": ensemble.HistGradientBoostingClassifier(early_stopping=False, random_state=0),
        "RandomForest, 20 full trees": ensemble.RandomForestClassifier(20, random_state=0),
        "ExtraTrees, 20 full trees": ensemble.ExtraTreesClassifier(20, random_state=0),
    }
    for name, model in models.items():
        yield name, model.fit(train, two), X
    five = as_classes(y, 5)[:TRAINING_ROWS]
    yield "CatBoost, 5 classes", catboost.CatBoostClassifier(iterations=50, **quiet).fit(train, five), X

    X, delay = flights()
    rows = np.random.default_rng(0).integers(len(X), size=max(SIZES))
    texts = ["carrier", "origin", "dest"]
    X = X.drop(columns="tailnum").iloc[rows].astype(dict.fromkeys(texts, "category"))
    models = {
        "XGBoost, flights": xgboost.XGBClassifier(n_jobs=1, enable_categorical=True),
        "LightGBM, flights": lightgbm.LGBMClassifier(n_jobs=1, verbose=-1),
        "CatBoost, flights": catboost.CatBoostClassifier(100, cat_features=texts, max_ctr_complexity=1, **quiet),
    }
    for name, model in models.items():
        yield name, model.fit(X[:TRAINING_ROWS], delay[rows[:TRAINING_ROWS]] > 15), X


def cpu_seconds(call, rows, patience=PATIENCE):
    """The quickest of two runs or more."""
    times = []
    while len(times) < 2 or sum(times) < patience:
        start = time.process_time()
        call(rows)
        times.append(time.process_time() - start)
    return min(times)


def peer_seconds(call, rows):
    """For each size."""
    times = [cpu_seconds(call, rows[:size]) for size in SIZES[:-1]]
    n_rows = int(np.clip(SIZES[-2] * PEER_SECONDS / (times[-1] - times[0]), 20_000, SIZES[-1]))
    start = time.process_time()
    call(rows[:n_rows])
    return [*times, (time.process_time() - start) * SIZES[-1] / n_rows]


def onnxruntime_call(original, n_columns, folder):
    """Through each library's usual exporter."""
    inputs = [("X", FloatTensorType([None, n_columns]))]
    if isinstance(original, catboost.CatBoost):
        original.save_model(Path(folder, "model.onnx"), format="onnx")
        graph = onnxmltools.load_model(str(Path(folder, "model.onnx")))
        graph.graph.output.pop()  # The probabilities as a dict for each row, which would be unfair to it.
        graph.graph.output.add().name = graph.graph.node.pop().input[0]
    elif isinstance(original, xgboost.XGBModel):
        booster = original.get_booster().copy()
        booster.feature_names = None
        graph = onnxmltools.convert_xgboost(booster, initial_types=inputs)
    elif isinstance(original, lightgbm.LGBMModel):
        graph = onnxmltools.convert_lightgbm(original, initial_types=inputs, zipmap=False)
    else:
        return None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    return lambda rows: session.run(None, {session.get_inputs()[0].name: rows})


def tl2cgen_seconds(original, array, folder):
    import tl2cgen
    import treelite

    if isinstance(original, xgboost.XGBModel):
        model = treelite.frontend.from_xgboost(original.get_booster())
    elif isinstance(original, lightgbm.LGBMModel):
        model = treelite.frontend.from_lightgbm(original.booster_)
    else:
        return None
    library = Path(folder, "model.so")
    tl2cgen.export_lib(model, "gcc", library, {"quantize": 1, "parallel_comp": 8}, nthread=1)
    predictor = tl2cgen.Predictor(library, nthread=1)
    return peer_seconds(lambda rows: predictor.predict(tl2cgen.DMatrix(rows)), array.astype(predictor.threshold_type))


def race(name, original, X, with_tl2cgen, folder):
    model = treejit.convert(original, X[:TRAINING_ROWS]).set_params(n_jobs=1)
    own = original.predict_proba
    if isinstance(original, catboost.CatBoost):
        own = partial(own, thread_count=1)
    np.testing.assert_allclose(model.predict_proba(X[:1000]), own(X[:1000]), atol=1e-5)
    ours = [cpu_seconds(model.predict_proba, X[:size]) for size in SIZES]
    peers = {"its own library": peer_seconds(own, X)}
    if not len(X.select_dtypes("category").columns):  # The others take a ready array, of numbers only.
        array = np.ascontiguousarray(X, np.float32)
        if call := onnxruntime_call(original, X.shape[1], folder):
            peers["onnxruntime"] = peer_seconds(call, array)
        if with_tl2cgen and (times := tl2cgen_seconds(original, array, folder)):
            peers["tl2cgen"] = times
    cells = list(map(duration, ours))
    cells[0] += f" ({duration(cpu_seconds(model.predict_one, X.iloc[0].to_dict()))})"
    print(f"| {name} | treejit | {' | '.join(cells)} |")
    for peer, times in peers.items():
        ratios = [f"{theirs / mine:.2f}×" for theirs, mine in zip(times, ours, strict=True)]  # noqa: RUF001
        print(f"| | {peer} | {' | '.join(ratios)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.convert", description=__doc__.splitlines()[0])
    parser.add_argument("--tl2cgen", action="store_true", help="race tl2cgen too")
    with_tl2cgen = parser.parse_args().tl2cgen
    warnings.simplefilter("ignore")
    print("| model | predictor | 1 row (`predict_one`) | 1,000 rows | 500,000 rows |\n|" + " --- |" * 5)
    with threadpool_limits(1):
        for case in cases():
            with tempfile.TemporaryDirectory() as folder:
                race(*case, with_tl2cgen, folder)


if __name__ == "__main__":
    main()
