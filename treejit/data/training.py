"""The one way from a caller's X, y and weights to encoded training data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from treejit.data.features import Features, encode_features
from treejit.data.tables import Table, read_table
from treejit.data.targets import Target, read_labels, read_numbers, read_weights, recode_labels


@dataclass
class TrainingData:
    features: Features
    target: Target
    kept: np.ndarray | None  # The caller's rows that have weight, if some have none.


def read_target(table: Table, y: Any, sample_weight: Any, class_weight: Any, classify: bool) -> Target:
    if table.n_rows == 0:
        raise ValueError(
            f"X has no rows: 0 sample(s) (shape=(0, {len(table.names)})) while a minimum of 1 is required."
        )
    target = read_labels(y, table) if classify else Target(read_numbers(y, "y", table))
    target.weights = read_weights(sample_weight, class_weight, target, table)
    return target


def read_known_target(
    table: Table, y: Any, sample_weight: Any, classes: np.ndarray | None, class_weight: Any = None
) -> Target:
    """The target of new rows, in the codes of a fitted model's classes."""
    target = read_target(table, y, None, None, classes is not None)
    target = target if classes is None else recode_labels(target, classes)
    target.weights = read_weights(sample_weight, class_weight, target, table)
    return target


def with_weight(table: Table, target: Target) -> tuple[Table, Target, np.ndarray | None]:
    """The rows that have weight, and their positions if some have none. The others are deleted before encoding, so
    that they leave no level and move no threshold."""
    if target.weights is None or target.weights.all():
        return table, target, None
    kept = np.flatnonzero(target.weights)
    return table.take(kept), target.take(kept), kept


def read_training_data(
    X: Any, y: Any, sample_weight: Any, *, classify: bool, class_weight: Any, categorical_features: Any, n_threads: int
) -> TrainingData:
    table = read_table(X)
    table, target, kept = with_weight(table, read_target(table, y, sample_weight, class_weight, classify))
    return TrainingData(encode_features(table, categorical_features, n_threads), target, kept)
