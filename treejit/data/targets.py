"""Reads and checks the target and the weights."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from sklearn.exceptions import DataConversionWarning

from treejit.data.spelling import alike_pair, first_non_number, form_note, shown_value, warn, with_look_alikes
from treejit.data.tables import Table, is_polars_only, read_table
from treejit.data.values import (
    Levels,
    Numbers,
    Values,
    as_level,
    as_levels,
    level_order,
    measured,
    read_values,
)

MAX_CLASSES = 5_000
LARGEST_SCALE = 1e50  # Products of squared targets and weights must stay inside float64.


@dataclass(frozen=True)
class Several:
    """The columns of a y that has several. A node's value holds their *fields* side by side: one for a number, and
    one for each class."""

    names: list[Hashable]
    classes: list[np.ndarray] | None  # By target.

    @cached_property
    def starts(self) -> np.ndarray:
        """By target: its first field. Then the number of fields."""
        widths = [1] * len(self.names) if self.classes is None else map(len, self.classes)
        return np.cumsum([0, *widths], dtype=np.int64)

    def fields(self, which: int) -> slice:
        return slice(self.starts[which], self.starts[which + 1])


@dataclass
class Target:
    values: np.ndarray  # int32 class codes, or float64 numbers.
    weights: np.ndarray | None = None
    classes: np.ndarray | None = None
    by_class: np.ndarray | None = None  # The class weights, which `weights` includes.
    unit: float = 1.0  # The weight of one observation. `weights / unit` is each row's evidence.
    # With several targets, `classes` is None, and `values` and `by_class` go by the rows of `distinct`.
    several: Several | None = None
    distinct: np.ndarray | None = None  # (distinct rows, targets): numbers or class codes, as floats.

    @property
    def has_labels(self) -> bool:
        return (self.several or self).classes is not None

    def by_target(self) -> np.ndarray:
        """(rows, targets), as floats."""
        if self.distinct is None:
            return self.values.astype(np.float64, copy=False)[:, None]
        return self.distinct.take(self.values.astype(np.intp), axis=0)

    def take(self, rows: np.ndarray) -> "Target":
        return replace(self, values=self.values[rows], weights=None if self.weights is None else self.weights[rows])

    def clipped(self, lows: np.ndarray, highs: np.ndarray) -> "Target":
        """Numbers, brought within each target's bounds."""
        if self.distinct is None:
            return replace(self, values=self.values.clip(lows[0], highs[0]))
        return replace(self, distinct=self.distinct.clip(lows, highs))

    def sample_weights(self) -> np.ndarray | None:
        """The weights without the class weights, or None if those are all 1. No class may have weight 0."""
        if self.by_class is None:
            return self.weights
        weights = (1.0 if self.weights is None else self.weights) / self.by_class[self.values.astype(np.intp)]
        weights = np.rint(weights) if is_whole(weights) else weights
        return None if (weights == 1).all() else weights


def is_whole(weights: np.ndarray) -> bool:
    return bool((np.abs(weights - np.rint(weights)) <= 1e-12 * weights).all())


def read_vector(vector: Any, name: str, table: Table | None) -> Values:
    """One value for each row of the table."""
    if vector is None:
        raise ValueError(f"This call requires {name} to be passed, but the target {name} is None.")
    if isinstance(vector, str):
        raise TypeError(
            f"{name} must hold a value for each row, not be the text {vector!r:.60}. For a column of a table, "
            f"pass table[{vector!r:.60}], and leave it out of X with table.drop(columns={vector!r:.60})."
        )
    if table is not None and isinstance(vector, pd.Series | pd.DataFrame):
        refuse_shuffled(vector.index, table.index, name)
    if isinstance(vector, pd.Series | pd.Index):
        vector = vector.array
    elif isinstance(vector, list | tuple) or is_polars_only(vector):
        vector = np.array(list(vector), dtype=object)
    elif not isinstance(vector, pd.api.extensions.ExtensionArray | pd.DataFrame | np.ma.MaskedArray):
        vector = np.asarray(vector)
    if isinstance(vector, np.ma.MaskedArray) and vector.ndim == 1:
        vector = read_table(vector[:, None]).column(0)
    if vector.ndim == 2 and vector.shape[1] == 1 and name == "y":
        message = "A column-vector y was passed when a 1d array was expected. Its one column is used."
        warn(message, DataConversionWarning)
        vector = read_table(vector).column(0)
    if vector.ndim != 1 and name != "y":
        raise ValueError(f"{name} must be one column, with a value for each row, but has shape {vector.shape}.")
    if vector.ndim != 1:
        raise ValueError(
            f"{name} must be one column, but has shape {vector.shape}. Several targets need CART or a forest, "
            "and a table in memory. Otherwise fit one model for each."
        )
    if table is not None and len(vector) != table.n_rows:
        raise ValueError(f"X and {name} have inconsistent numbers of samples: {table.n_rows:,} and {len(vector):,}.")
    return read_values(vector, name)


def refuse_shuffled(index: pd.Index, rows: pd.Index | None, name: str) -> None:
    if rows is None or len(index) != len(rows) or index.equals(rows):
        return
    if index.nlevels == rows.nlevels and index.isin(rows).all() and rows.isin(index).all():
        raise ValueError(
            f"{name} has the same index labels as X in another order, so it is ambiguous which rows belong together. "
            f"Pass {name}.loc[X.index] to pair them by label, or {name}.to_numpy() to pair them by position. "
            "A shuffle on purpose, as in permutation_test_score, needs the latter."
        )


def read_numbers(vector: Any, name: str, table: Table | None) -> np.ndarray:
    values = read_vector(vector, name, table)
    if isinstance(values, Levels):
        values = measured(values, name) or values
    if not isinstance(values, Numbers):
        levels = as_levels(values)
        example = first_non_number(levels.named(np.flatnonzero(levels.used())))
        remedy = ", or use a classifier" if name == "y" else ""
        raise ValueError(
            f"{name} must hold numbers, but holds {shown_value(example)}. Convert it with pandas.to_numeric{remedy}."
        )
    numbers = np.ascontiguousarray(values.floats())
    scale = max(-numbers.min(initial=0), numbers.max(initial=0))
    if not np.isfinite(scale):
        _refuse_gaps(name, np.isnan(numbers).sum(), np.isinf(numbers).sum())
    if scale and not 1 / LARGEST_SCALE <= scale <= LARGEST_SCALE:
        raise ValueError(f"The largest value of {name} is {scale:g}, outside the limits of 1e-50 to 1e50. Rescale it.")
    return numbers


def _refuse_gaps(name: str, n_missing: int, n_infinite: int) -> None:
    counts = [f"{n:,} {kind}" for n, kind in ((n_missing, "missing (NaN)"), (n_infinite, "infinite")) if n]
    if counts:
        raise ValueError(f"Input {name} contains {' and '.join(counts)} value(s). Drop those rows or fill them in.")


def read_labels(y: Any, table: Table | None) -> Target:
    values = read_vector(y, "y", table)
    if isinstance(values, Numbers) and values.array.dtype.kind == "f":
        _refuse_gaps("y", np.isnan(values.array).sum(), np.isinf(values.array).sum())
        if n_fractional := np.count_nonzero(values.array != np.rint(values.array)):
            raise ValueError(
                f"Unknown label type: continuous. y has {n_fractional:,} fractional value(s), which cannot be classes. "
                "Use a regressor, or make the labels text."
            )
    if isinstance(values, Numbers) and (target := _two_in_a_row(values)):
        return target
    levels = as_levels(values)
    if levels.codes.min(initial=0) < 0:
        _refuse_gaps("y", int((levels.codes < 0).sum()), 0)
    used = (
        np.flatnonzero(levels.used())
        if isinstance(values, Levels) and values.declared
        else np.arange(len(levels.values))
    )
    if len(used) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(used):,} distinct labels, and the limit is {MAX_CLASSES:,} classes. "
            "Use a regressor for a numeric target, or group the labels."
        )
    labels, named = np.asarray(levels.values.take(used)), levels.named(used)
    if labels.dtype == object and infer_dtype(labels) in ("boolean", "integer"):
        labels = pd.Series(labels).infer_objects().to_numpy()  # scikit-learn's metrics refuse these as objects.
    is_meant = isinstance(values, Levels) and values.declared  # Then "a" and "A" may well be two classes.
    if pair := alike_pair(sorted(label for label in named if isinstance(label, str)), fold_case=not is_meant):
        warn(
            f"y has both {pair[0]!r} and {pair[1]!r}{form_note(*pair)}, and they are kept apart. Clean the labels with "
            "Series.str.strip, str.lower and str.normalize. If their case matters, make y a category."
        )
    order = sorted(range(len(labels)), key=lambda i: level_order(named[i]))
    recode = np.zeros(len(levels.values), np.int32)
    recode[used[order]] = np.arange(len(labels))
    return Target(recode.take(levels.codes), classes=labels[order])


def _two_in_a_row(values: Numbers) -> Target | None:
    """The usual labels, such as 0 and 1, need no hashing."""
    array = values.array
    if array.dtype.kind == "f" or values.missing is not None or not len(array):
        return None
    classes = np.array([array.min(), array.max()])
    if int(classes[1]) - int(classes[0]) != 1:
        return None
    return Target((array == classes[1]).astype(np.int32), classes=classes)


def recode_labels(target: Target, classes: np.ndarray) -> Target:
    assert target.classes is not None
    codes, labels = {as_level(label): code for code, label in enumerate(classes)}, list(map(as_level, target.classes))
    if strangers := [label for label in labels if label not in codes]:
        raise ValueError(
            f"y has labels that the model was not fitted on: {with_look_alikes(strangers, codes, 'it has')}. "
            "Drop those rows, or fit again with them."
        )
    return Target(np.array([codes[label] for label in labels], np.int32)[target.values], target.weights, classes)


def read_weights(sample_weight: Any, class_weight: Any, target: Target, table: Table | None) -> np.ndarray | None:
    """The product of both kinds of weight, or None if every row weighs 1."""
    return weighted(target, sample_weight, class_weight, table).weights


def weighted(target: Target, sample_weight: Any, class_weight: Any, table: Table | None) -> Target:
    weights = None
    by_class = None
    if sample_weight is not None:
        if np.isscalar(sample_weight) and not isinstance(sample_weight, str):
            sample_weight = np.full(len(target.values), sample_weight)
        weights = read_numbers(sample_weight, "sample_weight", table)
        if n_negative := np.count_nonzero(weights < 0):
            raise ValueError(f"sample_weight has {n_negative:,} negative value(s). Weights must be zero or more.")
    if class_weight is not None and target.classes is not None:
        by_class = class_weights(class_weight, target, weights)
        by_row = by_class[target.values]
        weights = by_row if weights is None else by_row * weights
    if weights is not None and not weights.any():
        raise ValueError("All weights are zero. At least one row must have a non-zero weight.")
    return replace(target, weights=None if weights is None or (weights == 1).all() else weights, by_class=by_class)


def class_weights(class_weight: Any, target: Target, weights: np.ndarray | None) -> np.ndarray:
    assert target.classes is not None
    labels = list(map(as_level, target.classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(target.values, weights, len(labels))
        return totals.sum() / max(np.count_nonzero(totals), 1) / np.where(totals > 0, totals, 1)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict from label to weight, not {class_weight!r}.")
    class_weight = {as_level(label): weight for label, weight in class_weight.items()}
    # A label that y lacks is harmless, as in a fold, if every class has its weight.
    strangers = [label for label in class_weight if label not in labels]
    if strangers and any(label not in class_weight for label in labels):
        raise ValueError(f"class_weight has labels that y lacks: {with_look_alikes(strangers, labels, 'it has')}.")
    by_class = read_numbers([class_weight.get(label, 1.0) for label in labels], "class_weight", None)
    if (by_class < 0).any():
        raise ValueError("class_weight has a negative value. Weights must be zero or more.")
    return by_class
