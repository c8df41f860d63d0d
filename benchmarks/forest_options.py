"""Sparse input, and a forest's quantiles and options. All in processor time on one thread."""

import time

import numpy as np
from quantile_forest import RandomForestQuantileRegressor
from scipy import sparse
from sklearn import ensemble, tree

import treejit
from benchmarks.harness import Result, quality, report
from benchmarks.tables import synthetic

INTERVAL = [0.05, 0.95]


def processor_time(call):
    start = time.process_time()
    call()
    return Result(time.process_time() - start)


def race_on_one_thread(work, ours, peers, train, test, judge=quality):
    ours.set_params(n_jobs=1).fit(*train)  # Loads the kernels.
    results = {}
    for name, model in ({"treejit": ours} | peers).items():
        results[name] = processor_time(lambda model=model: model.fit(*train))
        results[name].quality = judge(model, *test)
    report(work, results)


def sparse_problem(n_rows, n_columns, density):
    """Rows to train and to score on. Their class follows a fifth of the columns."""
    rng = np.random.default_rng(0)
    X = sparse.random(2 * n_rows, n_columns, density, "csr", random_state=rng)
    signal = X @ (rng.normal(size=n_columns) * (np.arange(n_columns) % 5 == 0))
    y = 1 * (signal + rng.normal(0, 0.3 * signal.std(), len(signal)) > 0)
    return (X[:n_rows], y[:n_rows]), (X[n_rows:], y[n_rows:])


def sparse_input():
    for density in (0.01, 0.1):
        train, test = sparse_problem(20_000, 500, density)
        for work, ours, theirs in (
            ("tree of depth 8", treejit.CARTClassifier(max_depth=8), tree.DecisionTreeClassifier(max_depth=8)),
            ("whole tree", treejit.CARTClassifier(prune=None), tree.DecisionTreeClassifier()),
            ("10 trees", treejit.RandomForestClassifier(n_estimators=10), ensemble.RandomForestClassifier(10)),
        ):
            race_on_one_thread(f"{work}, {density:.0%} dense", ours, {"scikit-learn": theirs}, train, test)


def interval_quality(model, X, y):
    low, high = interval(model, X).T
    return f"covers {np.mean((low <= y) & (y <= high)):.1%}, width {np.mean(high - low):.2f}"


def interval(model, X):
    if isinstance(model, RandomForestQuantileRegressor):
        return model.predict(X, quantiles=INTERVAL)
    return model.predict_quantiles(X, INTERVAL)


def quantiles():
    train, test = synthetic(5_000), synthetic(20_000, seed=1)
    ours, theirs = treejit.RandomForestRegressor(), RandomForestQuantileRegressor()
    race_on_one_thread("fit 100 trees, 5,000 rows", ours, {"quantile-forest": theirs}, train, test, interval_quality)
    models = {"treejit": ours, "quantile-forest": theirs}
    times = {name: processor_time(lambda model=model: interval(model, test[0])) for name, model in models.items()}
    report("90% intervals of 20,000 rows", times)


def options():
    train, test = ((X, 1 * (y > 2.5)) for X, y in (synthetic(20_000), synthetic(20_000, seed=1)))
    for option in ({"class_weight": "balanced_subsample"}, {"ccp_alpha": 0.0005}):
        ours = treejit.RandomForestClassifier(n_estimators=20, **option)
        peers = {"scikit-learn": ensemble.RandomForestClassifier(20, **option)}
        race_on_one_thread(f"20 trees, `{next(iter(option))}`", ours, peers, train, test)
