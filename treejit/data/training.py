"""The one way from a caller's X, y and weights to encoded training data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from treejit.data.events import default_event
from treejit.data.features import Features, encode_features
from treejit.data.observations import observe
from treejit.data.several import has_several_columns, read_several
from treejit.data.tables import Table, read_table
from treejit.data.targets import Target, read_labels, read_numbers, recode_labels, weighted


@dataclass
class TrainingData:
    """One row for each observation. The three arrays are None where the caller's rows stand as they were."""

    features: Features
    target: Target
    sources: np.ndarray | None = None  # By observation: the caller's row that it is read from.
    owners: np.ndarray | None = None  # By row of the caller: the first observation that stands for it, or -1.
    n_listed: np.ndarray | None = None  # By observation: the rows, or counts, that it stands for.
    reading: str = "rows"
    listed_by_leaf: Callable[[Any], np.ndarray] | None = None  # On Dask: sums `n_listed` by a tree's leaves.
    class_totals: np.ndarray | None = None  # Before class weights, where `target` is only an outline.
    marginal: Callable[[], np.ndarray] | None = None  # On Dask: finds the target's quantiles.

    @property
    def event(self) -> int | None:
        """The default event's code, if there are two classes and they settle it."""
        classes = self.target.classes
        if classes is None or len(classes) != 2:
            return None
        if self.class_totals is not None:
            return default_event(classes, self.class_totals)
        codes = self.target.values
        if self.reading == "counts":
            return default_event(classes, np.bincount(codes, self.n_listed, 2))
        n_second = np.count_nonzero(codes)
        return default_event(classes, np.array([len(codes) - n_second, n_second]))

    @property
    def weight(self) -> float:
        """Of all rows."""
        weights = self.target.weights  # On Dask there is one, the mean.
        return self.features.n_rows * (1.0 if weights is None else float(weights.mean()))

    @property
    def n_observations(self) -> float:
        """The number of equally weighted observations that the table is worth."""
        weights = self.target.weights  # On Dask there is one, the mean.
        return self.features.n_rows * (1.0 if weights is None else float(weights.mean()) / self.target.unit)


def read_target(table: Table, y: Any, sample_weight: Any, class_weight: Any, classify: bool) -> Target:
    if table.n_rows == 0:
        raise ValueError(
            f"X has no rows: 0 sample(s) (shape=(0, {len(table.names)})) while a minimum of 1 is required."
        )
    target = read_labels(y, table) if classify else Target(read_numbers(y, "y", table))
    return weighted(target, sample_weight, class_weight, table)


def read_known_target(
    table: Table, y: Any, sample_weight: Any, classes: np.ndarray | None, class_weight: Any = None
) -> Target:
    """The target of new rows, in the codes of a fitted model's classes."""
    target = read_target(table, y, None, None, classes is not None)
    target = target if classes is None else recode_labels(target, classes)
    return weighted(target, sample_weight, class_weight, table)


def encode_observations(
    table: Table, target: Target, categorical_features: Any, reading: str, n_threads: int, fewest_levels: int = 0
) -> TrainingData:
    """A fit that weighs no evidence but that of levels passes `fewest_levels`: unless a column has that many, "auto"
    leaves the rows as they are."""
    n_given = table.n_rows
    kept = None
    if target.weights is not None and not target.weights.all():
        # Rows of no weight go before encoding, so that they leave no level and move no threshold.
        kept = np.flatnonzero(target.weights)
        table = table.take(kept)
        target = target.take(kept)
    features = encode_features(table, categorical_features, n_threads)
    if reading == "auto" and features.most_levels() < fewest_levels:
        reading = "rows"
    found = observe(features, target, reading, n_threads)
    data = TrainingData(features, found.target, found.sources, found.owners, found.n_listed, found.reading)
    if found.sources is not None:
        data.features = features.take(found.sources)
    if kept is not None:
        data.sources = kept if found.sources is None else kept[found.sources]
        data.owners = np.full(n_given, -1)
        data.owners[kept] = np.arange(len(kept)) if found.owners is None else found.owners
    return data


def read_training_data(
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    classify: bool,
    class_weight: Any,
    categorical_features: Any,
    reading: str,
    n_threads: int,
    fewest_levels: int = 0,
    takes_several: bool = False,
) -> TrainingData:
    table = read_table(X)
    if takes_several and table.n_rows and has_several_columns(y):
        target = read_several(y, table, sample_weight, class_weight, classify)
    else:
        target = read_target(table, y, sample_weight, class_weight, classify)
    return encode_observations(table, target, categorical_features, reading, n_threads, fewest_levels)
