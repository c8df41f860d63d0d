"""Small jobs that between them call every kernel, in every variant. The most common come first.

A kernel has a variant for each class of struct that it is called with, so the jobs differ in what picks those
classes: the estimator, the criterion or loss, the kind of target, and the size of the table.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

import treejit
from treejit.data.tables import PACKED_FROM_CELLS
from treejit.distributed.buds import BYTES_GATHERED
from treejit.grow.cart import ROWS_UNBINNED
from treejit.grow.kernels.binned import VALUES_WORTH_HELP
from treejit.learners.boosting.losses import REGRESSION_LOSSES
from treejit.predict.ensemble import NO_LISTENER, NONE_SKIPPED, STEPPERS
from treejit.predict.kernels.sums import add_trees
from treejit.predict.planning import make_plan
from treejit.primitives.binning import MOST_LEVELS
from treejit.primitives.sparse import MOST_LISTED

N_COLUMNS = 5
FEW_ROWS = 600
MANY_ROWS = max(2 * ROWS_UNBINNED, 2 * VALUES_WORTH_HELP // N_COLUMNS)  # Enough for histograms that threads share.
THIN = MOST_LISTED / 2  # As the share of a sparse table's cells that are filled. Its bins are then listed,
THICK = MOST_LISTED * 1.2  # and then they are not.
N_THREADS = 2  # Even on one core, since the cache may be used on more.
N_TREES = 3
OLDEST_DASK = (2025, 5)  # That of the dask extra.
LEAF_SHARE = 0.01  # With a least weight for its leaves, a forest also scans its cuts one by one.

# A target and a criterion for each class of criterion.
COMMON_CRITERIA = [("2 classes", "gini"), ("numbers", "squared_error"), ("3 classes", "gini")]
CELL_CRITERIA = [*COMMON_CRITERIA, ("3 classes", "entropy")]
CRITERIA = [*CELL_CRITERIA, ("numbers", "absolute_error"), ("2 targets", "squared_error")]


@dataclass(frozen=True)
class Exercise:
    name: str
    run: Callable[[], None]


def all_exercises() -> list[Exercise]:
    listed = [_exercise(_single_tree, "CART", *pair) for pair in COMMON_CRITERIA]
    listed += [_exercise(_forest, "RandomForest", *pair) for pair in COMMON_CRITERIA]
    listed += [_exercise(_boosting, target, "log_loss") for target in ("2 classes", "3 classes")]
    listed += [_exercise(_boosting, "numbers", loss.name) for loss in REGRESSION_LOSSES]
    listed += [_exercise(_large_tree, *pair) for pair in CELL_CRITERIA]
    listed += [_exercise(_scorecard), _exercise(_c50), _exercise(_other_losses)]
    listed += [_exercise(_single_tree, family, "3 classes") for family in ("C45", "ID3")]
    listed += [_exercise(_single_tree, "SmallTree", target) for target in ("2 classes", "numbers", "3 classes")]
    rare_criteria = [pair for pair in CRITERIA if pair not in COMMON_CRITERIA]
    listed += [_exercise(_single_tree, "CART", *pair) for pair in rare_criteria]
    listed += [_exercise(_forest, "RandomForest", *pair) for pair in rare_criteria]
    listed += [_exercise(_forest, "ExtraTrees", *pair) for pair in CRITERIA]
    listed += [_exercise(_drawn_tree, splitter, *pair) for splitter in ("best", "random") for pair in CRITERIA]
    listed += [
        _exercise(_sparse, family, *pair) for family in ("CART", "RandomForest", "ExtraTrees") for pair in CELL_CRITERIA
    ]
    listed += [_exercise(_sparse_others), _exercise(_steppers, "dense"), _exercise(_steppers, "sparse")]
    if _has_dask():
        listed += [_exercise(_on_dask, *pair) for pair in CELL_CRITERIA]
    return listed


def _has_dask() -> bool:
    """An older one may have been installed for something else."""
    try:
        year, month = version("dask").split(".")[:2]
    except PackageNotFoundError:
        return False
    return (int(year), int(month)) >= OLDEST_DASK and find_spec("pyarrow") is not None


def _exercise(job: Callable[..., None], *options: str) -> Exercise:
    title = job.__name__.replace("_", " ").strip()
    return Exercise(", ".join([title, *options]), partial(job, *options))


def _table(target: str, n_rows: int = FEW_ROWS) -> tuple[pd.DataFrame, Any]:
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(n_rows, N_COLUMNS - 2)), columns=["first", "second", "gappy"])
    X["few"] = pd.Categorical(random.choice(list("abcd"), n_rows))
    X["many"] = pd.Categorical(random.integers(0, min(n_rows // 20, 2 * MOST_LEVELS), n_rows))
    signal = X["first"] + X["second"] + 2 * (X["few"] == "a") + random.normal(size=n_rows) / 2
    X.loc[::7, "gappy"] = np.nan
    targets = {
        "2 classes": signal > 0,
        "3 classes": pd.qcut(signal, 3, labels=False),
        "numbers": np.exp(signal / 4),
        "2 targets": np.column_stack([signal, X["first"]]),
    }
    return X, targets[target]


def _estimator(family: str, target: str, **parameters: Any) -> Any:
    kind = "Classifier" if target.endswith("classes") else "Regressor"
    return getattr(treejit, family + kind)(n_jobs=N_THREADS, **parameters)


def _ask(model: Any, X: pd.DataFrame) -> None:
    """What every model answers."""
    model.predict(X)
    model.predict(X[:1])
    model.predict_one(X.iloc[0].to_dict())
    if getattr(model, "n_outputs_", 1) == 1:
        model.shap_values(X[:50])
        model.partial_dependence(X[:50], "first")


def _single_tree(family: str, target: str, criterion: str | None = None) -> None:
    X, y = _table(target)
    if family == "ID3":
        X = X[["few"]].assign(first=X["first"] > 0)
    parameters = {"criterion": criterion} if criterion else {}
    model = _estimator(family, target, **parameters).fit(X, y)
    _ask(model, X)
    if np.ndim(y) == 1:
        model.rules(X, y)
        model.splits(X, y)
        model.to_html(X, y)
        model.with_split(X, y, feature="first")
    if family == "CART":  # With no split on levels, prediction has another walker.
        numbers = X[["first", "second"]]
        _ask(model.fit(numbers, y), numbers)
    if criterion == "squared_error" and np.ndim(y) == 1:
        model.set_params(monotonic_cst={"first": 1}).fit(X, y).with_split(X, y, feature="second")


def _large_tree(target: str, criterion: str) -> None:
    X, y = _table(target, MANY_ROWS)
    _estimator("CART", target, criterion=criterion, max_depth=2).fit(X, y).splits(X, y)


def _drawn_tree(splitter: str, target: str, criterion: str) -> None:
    model = _estimator("CART", target, criterion=criterion, splitter=splitter, max_features=2, max_depth=2)
    model.fit(*_table(target))


def _forest(family: str, target: str, criterion: str) -> None:
    X, y = _table(target)
    model = _estimator(family, target, criterion=criterion, n_estimators=N_TREES, bootstrap=True, oob_score=True)
    _ask(model.fit(X, y), X)
    model.apply(X)
    list(model.estimators_samples_)
    model.set_params(min_weight_fraction_leaf=LEAF_SHARE).fit(X, y)
    if target == "numbers":
        model.predict_quantiles(X, [0.5])


def _boosting(target: str, loss: str) -> None:
    X, y = _table(target)
    model = _estimator("GradientBoosting", target, loss=loss).fit(X, y)
    _ask(model, X)
    next(model.staged_predict(X))
    model.set_params(n_estimators=N_TREES, interaction_cst="pairwise").fit(X, y, X_val=X, y_val=y).apply(X)


def _other_losses() -> None:
    X, y = _table("numbers")
    treejit.GradientBoostingRegressor(loss="quantile", quantile=[0.1, 0.9]).fit(X, y)
    treejit.GradientBoostingRegressor(loss=lambda y, raw: (raw - y, np.ones(len(y)))).fit(X, y)


def _c50() -> None:
    X, y = _table("3 classes")
    for as_rules in (False, True):
        model = treejit.C50Classifier(trials=N_TREES, as_rules=as_rules, winnow=True).fit(X, y)
        model.predict(X)
        model.predict_one(X.iloc[0].to_dict())


def _scorecard() -> None:
    X, y = _table("2 classes")
    card = treejit.Scorecard(select=True).fit(X, y)
    _ask(card, X)
    card.report(X, y)
    treejit.information_value(X, y)
    treejit.gain_ratio(X["first"], y)


def _sparse_table(target: str, n_rows: int, density: float = THIN) -> tuple[Any, Any]:
    X = scipy.sparse.random(n_rows, PACKED_FROM_CELLS // n_rows + 1, density=density, format="csr", random_state=0)
    return X, _table(target, n_rows)[1]


def _sparse(family: str, target: str, criterion: str) -> None:
    model = _estimator(family, target, criterion=criterion, max_depth=2, min_weight_fraction_leaf=LEAF_SHARE)
    for n_rows, density in [(FEW_ROWS, THIN), (2 * ROWS_UNBINNED, THIN), (2 * ROWS_UNBINNED, THICK)]:
        X, y = _sparse_table(target, n_rows, density)
        model.fit(X, y).predict(X)


def _sparse_others() -> None:
    for density in (THICK, THIN):
        X, y = _sparse_table("2 classes", ROWS_UNBINNED, density)
        _estimator("GradientBoosting", "2 classes", effort=0).fit(X, y, X_val=X, y_val=y).predict(X)
    treejit.WOEBinner().fit_transform(X, y)
    treejit.C45Classifier(max_depth=2).fit(X, y).predict(X)


def _steppers(storage: str) -> None:
    """The shape of an ensemble picks one, and some shapes take long to fit."""
    X, y = _table("numbers") if storage == "dense" else _sparse_table("numbers", ROWS_UNBINNED)
    model = treejit.RandomForestRegressor(n_estimators=1, max_depth=2).fit(X, y)
    plan = make_plan(model.ensemble_, model.schema_)
    columns = model.schema_.encode(X, model.ensemble_.features_read, 1, "")
    for stepper in STEPPERS.values():
        add_trees(stepper(plan=plan), columns, 0, 0, NONE_SKIPPED, *NO_LISTENER, np.empty(0))


def _on_dask(target: str, criterion: str) -> None:
    import dask.dataframe

    X, y = _table(target, BYTES_GATHERED // (8 * N_COLUMNS))  # One task would take a smaller table whole.
    table = dask.dataframe.from_pandas(X.assign(target=y), npartitions=2)
    X, y = table.drop(columns="target"), table["target"]
    with dask.config.set(scheduler="threads"):  # The user's configuration may name a cluster.
        _estimator("CART", target, criterion=criterion, max_depth=2).fit(X, y).predict(X).compute()
        _estimator("RandomForest", target, criterion=criterion, max_depth=2, n_estimators=1).fit(X, y)
        _estimator("GradientBoosting", target, n_estimators=N_TREES, subsample=0.5).fit(X, y)
        few = table.sample(frac=0.001, random_state=0)
        _estimator("RandomForest", target, criterion=criterion, n_estimators=1).fit(few[X.columns], few["target"])
