"""Turns a threshold or a list of categories into a split."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from treejit.data.columns import CategoryColumn, Column, TimeColumn
from treejit.data.spelling import with_look_alikes
from treejit.data.values import DURATION, NAIVE, TIME_TYPES, as_level, as_time, is_number
from treejit.edit.editing import stump
from treejit.primitives.keys import LARGEST
from treejit.tree.flat import Tree


def forced_stump(column: Column, feature: int, n_values: int, threshold: Any, categories: Any) -> Tree:
    """Values up to the threshold, or in the categories, take the first branch. Missing values have none yet."""
    if categories is None:
        cut = _cut(column, threshold)
    elif not isinstance(column, CategoryColumn):
        raise TypeError(f"Column {column.name!r} does not hold categories. Give threshold instead.")
    else:
        several = isinstance(categories, Iterable) and not isinstance(categories, str)
        codes = _codes(column, list(categories) if several else [categories])
        if not column.ordered:
            levels = np.arange(column.n_levels)
            return stump(n_values, levels, ~np.isin(levels, codes), feature=feature, n_children=2)
        cut = _ordered_cut(column, codes)
    as_float = math.inf if cut == LARGEST else column.as_floats(np.array([cut]))[0]
    return stump(n_values, feature=feature, n_children=2, cut=cut, threshold=as_float)


def _codes(column: CategoryColumn, levels: list[Any]) -> list[int]:
    if any(pd.isna(level) is True for level in levels):
        raise ValueError("A missing value is no category. Say where missing values go with missing='left' or 'right'.")
    if strangers := [level for level in levels if as_level(level) not in column.codes]:
        rare = ' Its rare levels share one "other" group, which cannot be divided.' if column.has_other else ""
        raise ValueError(
            f"Column {column.name!r} has no level {with_look_alikes(strangers, column.levels, 'it has')}.{rare}"
        )
    return sorted({column.codes[as_level(level)] for level in levels})


def _ordered_cut(column: CategoryColumn, codes: list[int]) -> int:
    if not codes or codes[-1] != len(codes) - 1:
        raise ValueError(
            f"Column {column.name!r} is ordered, so the first branch takes all levels from {column.levels[0]!r} up to "
            "some level. Give that level as threshold."
        )
    return codes[-1]


def _cut(column: Column, threshold: Any) -> int:
    """The key of exactly this threshold."""
    if isinstance(column, CategoryColumn):
        if not column.ordered:
            raise TypeError(f"Column {column.name!r} holds categories that have no order. Give categories instead.")
        return _codes(column, [threshold])[0]
    if is_number(threshold) and threshold == math.inf:
        return LARGEST
    if isinstance(column, TimeColumn):
        threshold = _time(column, threshold)
    elif is_number(threshold):
        threshold = as_level(threshold)
    else:
        raise TypeError(f"Column {column.name!r} holds numbers, so threshold must be one, not {threshold!r}.")
    if pd.isna(threshold):
        raise ValueError("threshold is missing. To split on whether a value is missing, give threshold=math.inf.")
    if (nearest := column.value_of(key := column.key_of(threshold))) != threshold:
        raise ValueError(
            f"Column {column.name!r} cannot hold the threshold {threshold} exactly. It can hold {nearest}."
        )
    return key


def _time(column: TimeColumn, threshold: Any) -> Any:
    if not isinstance(threshold, (str, *TIME_TYPES)):
        raise TypeError(
            f"Column {column.name!r} holds times, so threshold must be a time or its text, not {threshold!r}."
        )
    time = pd.Timedelta(threshold) if isinstance(threshold, str) and column.zone == DURATION else as_time(threshold)
    local = isinstance(time, pd.Timestamp) and time.tz is None and column.zone not in (NAIVE, DURATION)
    return time.tz_localize(column.zone) if local else time
