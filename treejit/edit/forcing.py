"""Turns thresholds or groups of levels into a split.

A flat tree cuts an ordered column in two, so several thresholds become a chain, in which each cut's second branch has
the next cut. Levels need no chain. Either way, the leaves are the branches, in the order of their ids.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from treejit.data.columns import CategoryColumn, Column, TimeColumn
from treejit.data.spelling import with_look_alikes
from treejit.data.values import DURATION, NAIVE, TIME_TYPES, as_level, as_time, is_number
from treejit.edit.editing import grafted, stump
from treejit.primitives.keys import LARGEST, MISSING
from treejit.tree.flat import NO_BRANCH, Tree


def forced_split(
    column: Column, feature: int, n_values: int, threshold: Any, categories: Any, keys: np.ndarray
) -> Tree:
    """`keys` are those of the rows to be split. Missing values have no branch yet."""
    if categories is None:
        thresholds = list(threshold) if is_list_like(threshold) else [threshold]
        if not thresholds:
            raise ValueError("threshold is empty. Give at least one.")
        return _chain(column, feature, n_values, sorted(cut_key(column, own) for own in thresholds))
    if not isinstance(column, CategoryColumn):
        raise TypeError(f"Column {column.name!r} does not hold categories. Give threshold instead.")
    groups = _groups(column, categories)
    branches = np.full(column.n_codes, len(groups))  # The levels that are in no group have a last branch.
    for branch, codes in enumerate(groups):
        if taken := [column.levels[code] for code in codes if branches[code] < branch]:
            raise ValueError(f"categories puts {taken[0]!r} in two branches. List each level once.")
        branches[codes] = branch
    has_rest = len(groups) == 1 or bool((branches[keys[keys != MISSING]] == len(groups)).any())
    n_branches = len(groups) + has_rest
    if column.ordered:
        cuts = [_ordered_cut(column, np.flatnonzero(branches <= branch).tolist()) for branch in range(n_branches - 1)]
        return _chain(column, feature, n_values, cuts)
    levels = np.flatnonzero(branches < n_branches)
    return stump(n_values, levels, branches[levels], feature=feature, n_children=n_branches)


def with_missing_branch(split: Tree, choice: str | int) -> Tree:
    """`choice` is "left", "right" or the position of a branch."""
    last = split.n_leaves - 1
    branch = {"left": 0, "right": last}[choice] if isinstance(choice, str) else choice
    if branch > last:
        raise ValueError(f"missing={choice} names no branch: this split's run from 0 to {last}.")
    missing = np.full_like(split.missing, NO_BRANCH)
    node = np.flatnonzero(split.n_children == 0)[branch]
    while node:
        parent = split.parent[node]
        missing[parent] = node - split.first_child[parent]
        node = parent
    return replace(split, missing=missing)


def _chain(column: Column, feature: int, n_values: int, cuts: list[int]) -> Tree:
    links = []
    for cut in cuts:
        as_float = math.inf if cut == LARGEST else column.as_floats(np.array([cut]))[0]
        links.append(stump(n_values, feature=feature, n_children=2, cut=cut, threshold=as_float))
    chain = links[0]
    for link in links[1:]:
        chain = grafted(chain, {chain.node_count - 1: link})
    return chain


def _groups(column: CategoryColumn, categories: Any) -> list[list[int]]:
    """The codes of each branch that is listed: one level, a list of levels, or a list of such lists."""
    items = list(categories) if is_list_like(categories) else [categories]
    is_group = [is_list_like(item) and as_level(item) not in column.codes for item in items]
    if not any(is_group):
        return [_codes(column, items)]
    if not all(is_group):
        raise TypeError("categories mixes levels with lists of them. For several branches, give a list for each.")
    return [_codes(column, list(item)) for item in items]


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
            f"Column {column.name!r} is ordered, so each branch takes the next levels from {column.levels[0]!r} up to "
            "some level. Give those last levels as threshold."
        )
    return codes[-1]


def cut_key(column: Column, threshold: Any) -> int:
    """The key of exactly this threshold."""
    is_endless = is_number(threshold) and threshold == math.inf
    if isinstance(column, CategoryColumn):
        if not column.ordered:
            raise TypeError(f"Column {column.name!r} holds categories that have no order. Give categories instead.")
        if not is_endless or threshold in column.codes:
            return _codes(column, [threshold])[0]
    if is_endless:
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
