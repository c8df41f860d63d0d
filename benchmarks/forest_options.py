"""Sparse input, and a forest's quantiles and options. All in processor time on one thread."""

import time

import numpy as np
from lightgbm import LGBMClassifier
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


def drawn_columns(n_rows, n_columns, n_draws, rng):
    """For each row. The first columns are the commonest, as with words and levels."""
    chances = 1 / (np.arange(n_columns) + 10)
    return rng.choice(n_columns, (n_rows, n_draws), p=chances / chances.sum())


def counted(columns, n_columns):
    rows = np.arange(len(columns), dtype=np.int32).repeat(columns.shape[1])
    return sparse.csr_matrix((np.ones(columns.size), (rows, columns.ravel())), (len(columns), n_columns))


SPARSE_TABLES = {  # Each has as many rows again to score on.
    "1% dense": lambda rng: sparse.random(40_000, 500, 0.01, "csr", random_state=rng),
    "10% dense": lambda rng: sparse.random(40_000, 500, 0.1, "csr", random_state=rng),
    "one-hot": lambda rng: counted(drawn_columns(100_000, 50, 10, rng) + 50 * np.arange(10), 500),
    "words": lambda rng: counted(drawn_columns(20_000, 10_000, 80, rng), 10_000),
}


def sparse_problem(name):
    """Rows to train and to score on. Their class follows a fifth of the columns."""
    rng = np.random.default_rng(0)
    X = SPARSE_TABLES[name](rng)
    n_rows, n_columns = X.shape[0] // 2, X.shape[1]
    signal = X @ (rng.normal(size=n_columns) * (np.arange(n_columns) % 5 == 0))
    y = 1 * (signal + rng.normal(0, 0.3 * signal.std(), len(signal)) > np.median(signal))
    return (X[:n_rows], y[:n_rows]), (X[n_rows:], y[n_rows:])


def sparse_input():
    for name in SPARSE_TABLES:
        train, test = sparse_problem(name)
        for work, ours, theirs in (
            ("tree of depth 8", treejit.CARTClassifier(max_depth=8), tree.DecisionTreeClassifier(max_depth=8)),
            ("whole tree", treejit.CARTClassifier(prune=None), tree.DecisionTreeClassifier()),
            ("forest of 10 trees", treejit.RandomForestClassifier(10), ensemble.RandomForestClassifier(10)),
        ):
            race_on_one_thread(f"{work}, {name}", ours, {"scikit-learn": theirs}, train, test)
        ours = treejit.GradientBoostingClassifier(n_estimators=100, min_samples_leaf=20, l2_regularization=1)
        theirs = LGBMClassifier(max_depth=6, num_leaves=64, reg_lambda=1, n_jobs=1, verbose=-1)
        race_on_one_thread(f"100 boosted trees, {name}", ours, {"LightGBM": theirs}, train, test)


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
