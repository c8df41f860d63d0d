"""Turns the special values, cuts and groups that a user declares into a column's keys."""

import contextlib
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from treejit.data.columns import BooleanColumn, CategoryColumn, Column
from treejit.data.spelling import plain, warn, with_look_alikes
from treejit.data.values import as_level, level_order
from treejit.primitives.keys import FLOAT32, MISSING
from treejit.risk.binning import MOST_PREBINS, MOST_SPECIALS, NO_GROUP, Binning

FLOAT32_RANGE = 1e38


def by_column(parameter: str, value: Any, names: list[Hashable]) -> Mapping[Hashable, Any]:
    if not isinstance(value, Mapping):
        raise ValueError(f"{parameter} must be a dict with column names as keys, not {value!r:.60}.")
    if unknown := [name for name in value if name not in names]:
        raise ValueError(f"{parameter} names columns that X lacks: {with_look_alikes(unknown, names, 'it has')}.")
    return value


def is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def as_list(value: Any) -> list[Any]:
    return list(value) if is_list(value) else [value]


def _levels(values: Any) -> list[Any]:
    """Those that are not missing."""
    return [as_level(value) for value in as_list(values) if pd.isna(value) is not True]


def _kinds(levels: Iterable[Any]) -> set[int]:
    return {level_order(level)[0] for level in levels}


def suitable(column: Column, values: Any) -> list[Any]:
    """Those of the special values declared for all columns that this one could hold."""
    if isinstance(column, CategoryColumn):
        kinds = _kinds(column.levels)
        return [v for v in _levels(values) if (v in column.codes if column.ordered else _kinds([v]) <= kinds)]
    found = []
    for value in [] if isinstance(column, BooleanColumn) else _levels(values):
        with contextlib.suppress(ValueError):
            _key(column, value, "special_values")
            found.append(value)
    return found


def naming(column: Column, specials: Any, groups: Any) -> Column:
    """The column with a code for every declared level, even one that is rare or absent in training."""
    if not isinstance(column, CategoryColumn):
        return column
    named = _levels(specials) + [level for group in as_list(groups) for level in _levels(group)]
    if not (new := [level for level in dict.fromkeys(named) if level not in column.codes]):
        return column
    if column.ordered or (column.levels and not _kinds(new) <= _kinds(column.levels)):
        raise ValueError(
            f"Column {column.name!r} cannot hold {with_look_alikes(new, column.levels, 'it has')}. "
            "Name its levels in cuts and special_values."
        )
    spellings = set(map(plain, column.levels))
    if misspelt := [v for v in _levels(specials) if isinstance(v, str) and v in new and plain(v) in spellings]:
        names = with_look_alikes(misspelt, column.levels, "it has")
        warn(f"special_values lists levels that column {column.name!r} lacks: {names}.")
    return replace(column, levels=tuple(sorted([*column.levels, *new], key=level_order)))


def _key(column: Column, value: Any, parameter: str) -> int:
    try:
        key = column.key_of(value)
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"{parameter} has {value!r} for column {column.name!r}. {error}") from None
    if key == MISSING or column.value_of(key) != as_level(value):
        raise ValueError(
            f"{parameter} has {value!r}, which column {column.name!r} cannot hold exactly. Give a value that it can."
        )
    return key


def with_specials(column: Column, storage: int, values: Any) -> Binning:
    levels = _levels(values)
    if storage == FLOAT32:  # As in `column == -99.9`, the value meant is the nearest one that the column can hold.
        levels = [float(np.float32(v)) if isinstance(v, int | float) and abs(v) < FLOAT32_RANGE else v for v in levels]
    keys = np.unique(np.array([_key(column, level, "special_values") for level in levels], np.int64))
    if len(keys) > MOST_SPECIALS:
        raise ValueError(
            f"Column {column.name!r} has {len(keys)} special values, and the limit is {MOST_SPECIALS}. "
            "Replace those that mean the same by one."
        )
    return Binning(column, keys)


def with_cuts(empty: Binning, given: Any, values: np.ndarray) -> Binning:
    """`given` lists cuts, or groups of levels. `values` is the encoded column."""
    column, items = empty.column, as_list(given)
    has_groups = any(map(is_list, items))
    if isinstance(column, CategoryColumn) and (has_groups or not column.ordered):
        groups = [as_list(item) for item in items]
        return _with_missing(_with_groups(empty, column, list(map(_levels, groups)), values), column, groups)
    if has_groups:
        raise ValueError(
            f"cuts has groups for column {column.name!r}, which is not categories. "
            "Give a flat list of cuts, or name the column in categorical_features."
        )
    cuts = np.array([_key(column, item, "cuts") for item in items], np.int64)
    if (cuts[1:] <= cuts[:-1]).any() or len(cuts) >= MOST_PREBINS:
        raise ValueError(f"The cuts of column {column.name!r} must ascend, and be fewer than {MOST_PREBINS}.")
    if isinstance(column, BooleanColumn) and (len(items) > 1 or not all(0 <= item < 1 for item in items)):
        raise ValueError(f"Column {column.name!r} holds booleans, so its one possible cut is [False].")
    if isinstance(column, CategoryColumn):
        return _grouped(empty, np.searchsorted(cuts, np.arange(column.n_codes)))
    if values.dtype == np.float32:
        _warn_if_rounded_past(column, column.as_floats(cuts), values)
    return replace(empty, cuts=cuts)


def _warn_if_rounded_past(column: Column, cuts: np.ndarray, values: np.ndarray) -> None:
    """Cuts stay as given, so rows that print as 0.8 lie above a cut of 0.8."""
    for cut in cuts[np.abs(cuts) < FLOAT32_RANGE].tolist():
        if (held := float(np.float32(cut))) > cut and (values == held).any():
            warn(
                f"Column {column.name!r} is float32, in which {cut!r} is {held!r}, so those rows fall above the cut "
                f"at {cut!r}. To keep them below it, give the cut as {held!r}."
            )


def _with_groups(empty: Binning, column: CategoryColumn, given: list[list[Any]], codes: np.ndarray) -> Binning:
    groups = np.full(column.n_codes, len(given))  # The levels that no group lists share the last bin.
    for group, levels in enumerate(given):
        for level in levels:
            if groups[code := column.codes[level]] < group or code in empty.specials:
                raise ValueError(f"Level {level!r} of column {column.name!r} is given two bins. Keep one.")
            groups[code] = group
    seen = {column.levels[code] for code in np.unique(codes).tolist() if 0 <= code < len(column.levels)}
    if absent := [level for levels in given for level in levels if level not in seen]:
        warn(f"cuts lists levels that column {column.name!r} lacks: {with_look_alikes(absent, seen, 'it has')}.")
    return _grouped(empty, groups)


def _with_missing(binning: Binning, column: CategoryColumn, groups: list[list[Any]]) -> Binning:
    """Missing values join the levels that they are listed with."""
    companions = [_levels(group) for group in groups if len(_levels(group)) < len(group)]
    if len(companions) > 1:
        raise ValueError(f"The missing values of column {column.name!r} are given two bins. Keep one.")
    if not companions or not companions[0]:
        return binning
    return replace(binning, missing_group=binning.groups[[column.codes[companions[0][0]]]])


def _grouped(empty: Binning, groups: np.ndarray) -> Binning:
    groups[empty.specials] = NO_GROUP
    is_regular = groups != NO_GROUP
    groups[is_regular] = np.unique(groups[is_regular], return_inverse=True)[1]
    return replace(empty, groups=groups)
