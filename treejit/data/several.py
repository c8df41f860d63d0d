"""Reads a y of several columns.

Its `Target` numbers the distinct rows of y, in their sorted order. So whatever only moves, compares or sorts targets
takes it as one numeric target, and the rest asks for `Target.by_target`.
"""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from treejit.data.tables import Table, read_table
from treejit.data.targets import Several, Target, class_weights, read_labels, read_numbers, refuse_shuffled, weighted


def has_several_columns(y: Any) -> bool:
    if isinstance(y, list | tuple):
        return len(y) > 0 and isinstance(y[0], list | tuple | np.ndarray) and np.size(y[0]) > 1
    shape = getattr(y, "shape", None)
    if shape is None and hasattr(y, "__array__"):
        shape = np.shape(np.asarray(y))
    return shape is not None and len(shape) == 2 and shape[1] > 1


def read_each(y: Any, table: Table, classify: bool) -> dict[Hashable, Target]:
    """By name or, if y has no names, by position."""
    if not has_several_columns(y):
        raise ValueError("y must have a column for each of the model's targets.")
    if isinstance(y, pd.DataFrame):
        refuse_shuffled(y.index, table.index, "y")
    if hasattr(y, "toarray"):
        raise TypeError("y is a sparse matrix. Pass y.toarray().")
    columns = read_table(y)
    if len(set(columns.names)) < len(columns.names):
        raise ValueError("y has several columns of one name. Give each target its own.")
    targets = {}
    for position, name in enumerate(columns.names):
        column = columns.column(position)
        try:
            targets[name] = read_labels(column, table) if classify else Target(read_numbers(column, "y", table))
        except ValueError as error:
            raise ValueError(f"In the target {name!r}: {error}") from None
    return targets


def read_several(y: Any, table: Table, sample_weight: Any, class_weight: Any, classify: bool) -> Target:
    each = read_each(y, table, classify)
    classes = [target.classes for target in each.values() if target.classes is not None]
    values, distinct = _numbered(np.column_stack([target.values for target in each.values()]).astype(np.float64))
    target = Target(values, several=Several(list(each), classes or None), distinct=distinct)
    target = weighted(target, sample_weight, None, table)
    if class_weight is None:
        return target
    by_class = np.ones(len(distinct))
    for which, (own, own_weight) in enumerate(zip(each.values(), _for_each(class_weight, len(each)), strict=True)):
        by_class *= class_weights(own_weight, own, target.weights)[distinct[:, which].astype(np.intp)]
    weights = by_class[values.astype(np.intp)] * (1.0 if target.weights is None else target.weights)
    return replace(weighted(target, weights, None, table), by_class=by_class)


def _for_each(class_weight: Any, n_targets: int) -> list[Any]:
    if isinstance(class_weight, str):
        return [class_weight] * n_targets
    if not isinstance(class_weight, list | tuple) or len(class_weight) != n_targets:
        raise ValueError(
            f"With several targets, class_weight must be None, 'balanced' or a list of {n_targets} dicts, one for "
            f"each, not {class_weight!r:.80}."
        )
    return list(class_weight)


def _numbered(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's place among the distinct rows, as a float, and those rows."""
    order = np.lexsort(rows.T)
    ascending = rows[order]
    is_first = np.append(True, (ascending[1:] != ascending[:-1]).any(axis=1))
    places = np.empty(len(rows))
    places[order] = is_first.cumsum() - 1
    return places, ascending[is_first]
