"""Single trees: fitting, prediction, other shapes of table, and starting a process."""

import os
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import ydf

import treejit
from benchmarks import peers
from benchmarks.harness import Result, measure, race, race_fits, report
from benchmarks.tables import as_classes, flights, synthetic

WEKA = Path("/usr/share/java/weka.jar")  # Debian's.


def problem(n_rows, n_classes=2, **shape):
    """Rows to train on, and others to score on. No classes means regression."""
    tables = synthetic(n_rows, **shape), synthetic(min(max(n_rows, 20_000), 100_000), seed=1, **shape)
    return [(X, as_classes(y, n_classes) if n_classes else y) for X, y in tables]


def flights_problem():
    X, y = flights()
    held = np.arange(len(X)) % 20 == 0
    return (X[~held], y[~held]), (X[held], y[held])


def race_depth_8(work, train, test, exact_peers=True, **options):
    X, classify = train[0], train[1].dtype.kind != "f"
    models = {"treejit": peers.pick(treejit, "CART", classify)(max_depth=8)}
    if not classify or train[1].max() == 1:
        models |= peers.histogram_boosters(X, classify, n_trees=1, depth=8, rate=1.0)
    else:  # They grow a tree for each class, so the fair rival is their one regression tree.
        rivals = peers.histogram_boosters(X, False, n_trees=1, depth=8, rate=1.0)
        calls = {name: lambda model=model: model.fit(*train) for name, model in (models | rivals).items()}
        race(f"{work}, against one regression tree", calls)
    if exact_peers:
        models["scikit-learn"] = peers.scikit_tree(X, classify, max_depth=8)
    if len(models) > 1:
        race_fits(work, models, train, test, **options)


def cart():
    train, test = problem(1_000_000)
    race_depth_8("depth 8, dense 1M, 2 classes", train, test)
    weights = np.random.default_rng(0).uniform(0.2, 3, 1_000_000)
    race_depth_8("the same with weights", train, test, sample_weight=weights)
    race_depth_8("depth 8, dense 1M, regression", *problem(1_000_000, 0))
    race_depth_8("depth 8, dense 1M, 8 classes", *problem(1_000_000, 8))
    race_depth_8("depth 8, float64 1M", *problem(1_000_000, shape="float64"))
    race_depth_8("depth 8, flights", *flights_problem())
    for n_rows in (150, 5_000, 100_000):
        train, test = problem(n_rows)
        models = {"treejit": treejit.CARTClassifier(prune=None), "scikit-learn": peers.scikit_tree(train[0], True)}
        race_fits(f"full depth, dense {n_rows:,}", models, train, test)
    race_fits("default (cross-validated), dense 100,000", models | {"treejit": treejit.CARTClassifier()}, train, test)


def shapes():
    for shape in ("few values", "timestamps", "heavy tails", "mostly missing", "sorted", "noise", "text"):
        race_depth_8(f"depth 8, {shape}, 300k", *problem(300_000, 0, shape=shape), exact_peers=False)
    for n_rows, n_columns in ((10_000, 2_000), (2_000_000, 2), (10_000_000, 28)):
        work = f"depth 8, {n_rows:,} by {n_columns:,}"
        race_depth_8(work, *problem(n_rows, n_columns=n_columns), exact_peers=False)
    race_depth_8("depth 8, 50 classes, 300k", *problem(300_000, 50), exact_peers=False)


def prediction():
    (X, y), rows = problem(200_000)[0], synthetic(500_000, seed=2)[0]
    models = {"treejit": treejit.CARTClassifier(max_depth=8), "scikit-learn": peers.scikit_tree(X, True, max_depth=8)}
    models |= peers.histogram_boosters(X, True, n_trees=1, depth=8, rate=1.0)
    models["YDF"] = peers.Ydf(ydf.CartLearner, True, max_depth=9, validation_ratio=0.0)
    for model in models.values():
        model.fit(X, y)
    for work, batch in (("depth 8, 500k rows", rows), ("one-row frame", rows[:1].copy())):
        calls = {name: lambda model=model, batch=batch: model.predict(batch) for name, model in models.items()}
        race(work, calls)
    row = rows.iloc[0].to_dict()
    race("`predict_one`, against a one-row frame", calls | {"treejit": lambda: models["treejit"].predict_one(row)})


def exploring():
    """The yardstick is treejit's own fit."""
    for table, (X, y) in (("dense 1M", problem(1_000_000)[0]), ("flights", flights())):
        model = peers.pick(treejit, "CART", y.dtype.kind != "f")(max_depth=8)
        fit = measure(partial(model.fit, X, y), warm_up=True)[1]
        for name, method in (("splits", model.splits), ("rules", model.rules), ("to_html", model.to_html)):
            report(f"`{name}`, {table}", {"treejit": measure(partial(method, X, y), True)[1], "its depth-8 fit": fit})


def c45():
    if not WEKA.exists():
        return
    X, y = problem(100_000)[0]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.arff")
        columns = "".join(f"@attribute {name} numeric\n" for name in X)
        path.write_text(
            f"@relation rows\n{columns}@attribute y {{0,1}}\n@data\n" + X.assign(y=y).to_csv(header=False, index=False)
        )
        command = ["java", "-Xmx8g", "-cp", WEKA, "weka.classifiers.trees.J48", "-t", path, "-no-cv"]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    model, ours = measure(lambda: treejit.C45Classifier().fit(X, y), warm_up=True)
    theirs = Result(float(re.search(r"build model: ([\d.]+)", printed)[1]))
    ours.quality, theirs.quality = (
        f"{n} leaves" for n in (model.get_n_leaves(), re.search(r"Leaves\s*:\s*(\d+)", printed)[1])
    )
    report("C4.5, dense 100k", {"treejit": ours, "Weka J48 (build time)": theirs})


def startup():
    script = "from sklearn.datasets import load_wine; from {} import {} as Tree\n"
    script += "X, y = load_wine(return_X_y=True, as_frame=True); Tree().fit(X, y).predict(X)"

    def run(module, estimator, cache):
        command = [sys.executable, "-c", script.format(module, estimator)]
        subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True, capture_output=True)

    with tempfile.TemporaryDirectory() as cache:
        peer = Result(measure(lambda: run("sklearn.tree", "DecisionTreeClassifier", cache))[1].seconds)
        first = measure(lambda: run("treejit", "CARTClassifier", tempfile.mkdtemp(dir=cache)))[1]
        later = measure(lambda: run("treejit", "CARTClassifier", cache), warm_up=True)[1]
    report("new process, first ever", {"treejit": Result(first.seconds), "scikit-learn": peer})
    report("new process, later", {"treejit": Result(later.seconds), "scikit-learn": peer})
