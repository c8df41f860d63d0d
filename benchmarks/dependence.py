"""Times partial dependence against scikit-learn's brute method, in CPU time on one thread."""

import time
from functools import partial

from sklearn import ensemble, inspection, tree
from threadpoolctl import threadpool_limits

import treejit
from benchmarks.harness import Result, report
from benchmarks.tables import as_classes, synthetic

N_TRAINING, N_ROWS = 20_000, 5_000


def cpu_time(call, n_runs):
    times = []
    for _ in range(n_runs):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return Result(min(times))


def partial_dependence():
    """The most important column, at 100 values. scikit-learn's method runs on a model of its own, and on treejit's."""
    X, signal = synthetic(N_TRAINING)
    X, y = X.to_numpy(float), as_classes(signal, 2)
    rows = X[:N_ROWS]
    pairs = {
        "boosting, 100 trees of depth 6": (
            treejit.GradientBoostingClassifier(n_estimators=100, max_depth=6, early_stopping=False, n_jobs=1),
            ensemble.HistGradientBoostingClassifier(max_depth=6, max_leaf_nodes=None, early_stopping=False),
        ),
        "forest, 20 full trees": (
            treejit.RandomForestClassifier(n_estimators=20, n_jobs=1),
            ensemble.RandomForestClassifier(n_estimators=20),
        ),
        "one tree of depth 8": (
            treejit.CARTClassifier(max_depth=8, prune=None, n_jobs=1),
            tree.DecisionTreeClassifier(max_depth=8),
        ),
    }
    with threadpool_limits(1):
        for work, (ours, theirs) in pairs.items():
            column = int(ours.fit(X, y).feature_importances_.argmax())
            brute = partial(inspection.partial_dependence, X=rows, features=[column], method="brute")
            peers = {  # It works out every row's curve for an average too.
                "scikit-learn": cpu_time(partial(brute, theirs.fit(X, y)), 1),
                "scikit-learn, on treejit's model": cpu_time(partial(brute, ours), 2),
            }
            for kind in ("average", "individual"):
                own = cpu_time(partial(ours.partial_dependence, rows, column, kind=kind), 5)
                report(f"{work}, {kind}", {"treejit": own} | peers)
