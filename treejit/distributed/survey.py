"""The first pass over a Dask table, which learns its columns, classes and size."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from treejit.data import summaries
from treejit.data.features import check_table, declared_positions
from treejit.data.tables import Table, read_table
from treejit.data.targets import Target, read_labels, read_numbers, read_weights
from treejit.data.training import read_target
from treejit.data.values import Values, as_level, read_values
from treejit.distributed.blocks import WORKING_BYTES
from treejit.distributed.partitions import Part


@dataclass(frozen=True)
class Reading:
    """How to read a partition."""

    classify: bool
    class_weight: Any
    categorical_features: Any
    observations: str
    fewest_levels: int  # Unless a column has so many, "auto" leaves the rows as they are.

    def rows(self, part: Part) -> tuple[Table, Target | None, Target | None]:
        """The rows with weight and their target, and the target of all rows. Class weights are yet to be applied."""
        X, y, weights = part
        table = read_table(X)
        if not table.n_rows and not len(y):
            return table, None, None
        whole = read_target(table, y, None, None, self.classify)
        if weights is not None:
            whole.weights = read_numbers(weights, "sample_weight", table)
            if whole.weights.any():
                read_weights(whole.weights, None, whole, table)
        is_kept = np.ones(table.n_rows, bool) if whole.weights is None else whole.weights > 0
        if isinstance(self.class_weight, Mapping) and whole.classes is not None:
            dropped = {as_level(label) for label, weight in self.class_weight.items() if weight == 0}
            is_kept &= np.array([as_level(label) not in dropped for label in whole.classes])[whole.values]
        if is_kept.all():
            return table, whole, whole
        return table.take(np.flatnonzero(is_kept)), whole.take(np.flatnonzero(is_kept)), whole


@dataclass
class Survey:
    names: list[Hashable]
    named: bool
    columns: list[Values]
    sizes: list[int]  # By partition.
    n_bytes: int  # Of the rows, once they are encoded and binned.
    labels: Target | None  # Each class once, with its weight.

    def merged(self, other: "Survey") -> "Survey":
        if self.names != other.names:
            raise ValueError("The partitions of X have different columns. Select the same ones in all, as X[columns].")
        labels = self.labels or other.labels
        if self.labels and other.labels:
            labels = read_labels(np.concatenate([self.labels.classes, other.labels.classes]), None)
            labels = _class_totals(labels, np.concatenate([self.labels.weights, other.labels.weights]))
        columns = list(map(summaries.merge, self.names, self.columns, other.columns))
        return Survey(self.names, self.named, columns, self.sizes + other.sizes, self.n_bytes + other.n_bytes, labels)


def _class_totals(target: Target, weights: np.ndarray | None) -> Target:
    assert target.classes is not None
    n_classes = len(target.classes)
    return Target(np.arange(n_classes), 1.0 * np.bincount(target.values, weights, n_classes), target.classes)


def survey_part(part: Part, reading: Reading) -> Survey:
    table, _, whole = reading.rows(part)
    check_table(table)
    declared = declared_positions(reading.categorical_features, table.names)
    columns = []
    n_bytes = 0
    for position, name in enumerate(table.names):
        array = table.column(position)
        columns.append(summaries.summarise(name, read_values(array, name), position in declared))
        n_bytes += table.n_rows * (1 + max(4, getattr(array.dtype, "itemsize", 8)))
    labels = _class_totals(whole, whole.weights) if whole and reading.classify else None
    return Survey(table.names, table.named, columns, [table.n_rows], n_bytes + WORKING_BYTES * table.n_rows, labels)
