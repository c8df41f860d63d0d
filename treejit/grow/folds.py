"""Divides training rows into folds."""

from typing import Any

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state

from treejit.grow.extremes import event_share
from treejit.grow.growth import Layout
from treejit.primitives.keys import CODE, FLOAT64, Columns
from treejit.primitives.sorting import Sorter, break_ties

Fold = tuple[np.ndarray, np.ndarray]  # Rows to grow on, and rows to judge by.

TEN_FOLDS_BELOW = 2_000
ONE_FOLD_FROM = 50_000
EVENTS_FOR_ONE_FOLD = 500


def fold_counts(n_rows: int, n_folds: int | None, share_of_events: float = 1.0) -> tuple[int, int]:
    """The parts that the rows are divided into, and how many of them are held out in turn."""
    usual = 10 if n_rows < TEN_FOLDS_BELOW else 5
    n_parts = min(n_rows, n_folds or usual)
    one_is_enough = n_rows >= ONE_FOLD_FROM and n_rows * share_of_events >= EVENTS_FOR_ONE_FOLD
    if n_folds is None and one_is_enough:
        return n_parts, 1
    return n_parts, n_parts


def random_folds(
    layout: Layout, n_folds: int | None, random_state: Any, groups: np.ndarray | None = None
) -> list[Fold]:
    """Stratified by class, or else of whole groups. The same rows in any order give the same folds."""
    n_rows = layout.features.n_rows
    n_parts, n_used = fold_counts(n_rows, n_folds, event_share(layout.target))
    if groups is None:
        part = np.empty(n_rows, np.int64)
        part[shuffled_by_class(layout, random_state)] = np.arange(n_rows) % n_parts
    else:
        n_groups = int(groups.max()) + 1
        part = check_random_state(random_state).permutation(n_groups)[groups] % n_parts
        n_used = min(n_used, n_groups)
    return [(np.flatnonzero(part != held), np.flatnonzero(part == held)) for held in range(n_used)]


def shuffled_by_class(layout: Layout, random_state: Any) -> np.ndarray:
    order = content_order(layout)[check_random_state(random_state).permutation(layout.features.n_rows)]
    if layout.target.classes is None:
        return order
    return order[np.argsort(layout.target.values[order].astype(np.int16), kind="stable")]


def content_order(layout: Layout) -> np.ndarray:
    """The rows, sorted by all that they hold. Random draws go by this order, and so not by the caller's."""
    features = layout.features
    target = layout.target
    stored = [(target.values, FLOAT64 if target.classes is None else CODE), *layout.columns.stored]
    if target.weights is not None:
        stored.append((target.weights, FLOAT64))
    columns = Columns.of(stored, features.n_rows)
    order = np.arange(features.n_rows)
    is_first = np.zeros(features.n_rows, np.uint8)
    sorter = Sorter()
    for column in range(columns.n_columns):
        if not break_ties(sorter, columns, column, order, is_first):
            break
    return order


def given_folds(cv: Any, X: Any, y: Any, n_given: int, sources: np.ndarray | None, groups: Any = None) -> list[Fold]:
    """The folds of a splitter or a list of splits. An observation goes with its source among the caller's rows."""

    def observations_in(rows: Any) -> np.ndarray:
        times_listed = np.bincount(np.arange(n_given)[rows], minlength=n_given)
        times_listed = times_listed if sources is None else times_listed[sources]
        return np.arange(len(times_listed)).repeat(times_listed)

    arguments = (X, y) if groups is None else (X, y, groups)  # A caller's own splitter may take no groups.
    try:
        splits = [(grow, judge) for grow, judge in check_cv(cv).split(*arguments) if len(grow) and len(judge)]
        folds = [(observations_in(grow), observations_in(judge)) for grow, judge in splits]
    except IndexError as error:
        raise ValueError(f"cv must give positions among the {n_given:,} rows of X: {error}.") from None
    folds = [(grow, judge) for grow, judge in folds if len(grow) and len(judge)]
    if not folds:
        raise ValueError("cv gave no fold with rows on both sides. If it is a generator, pass a list instead.")
    return folds
