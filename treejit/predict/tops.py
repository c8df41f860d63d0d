"""Chooses how deep each tree of an ensemble is swept, and lists the tests that do it (see `kernels/sweep.py`).

Splits are numbered in the order of their nodes. Within a tree, split k then has the children 2k + 1 and 2k + 2.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from treejit.predict.coding import count_words
from treejit.predict.kernels.plan import (
    BOUND,
    CHILD_SHIFT,
    COLUMN,
    LAST_CODE,
    MASK_FIELDS,
    NEW_TAG,
    OLD_TAG,
    SHIFT,
    SLOT,
    TEST_FIELDS,
    TESTED_WORDS,
    column_of,
    cut_in,
)
from treejit.predict.kernels.walk import FIRST_ROUTE
from treejit.primitives.binning import MOST_LEVELS
from treejit.tree.flat import Tree, offsets, spans

MOST_SPLITS = LAST_CODE  # Of a top. Each adds a tag.
UNSWEPT = 1e6  # The cost of a split that cannot be swept.


@dataclass
class Tops:
    """By tree."""

    depth: np.ndarray  # Of the whole tree.
    swept_depth: np.ndarray
    n_splits: np.ndarray  # Above `swept_depth`.
    is_symmetric: np.ndarray


def choose_tops(
    nodes: Tree, firsts: np.ndarray, questions: np.ndarray, costs: np.ndarray, step_costs: np.ndarray
) -> Tops:
    """Sweep each tree to the depth that saves the most time, or all of it if it is symmetric.

    `firsts` has each tree's first split, and `step_costs` the time of one step down it. `questions` and `costs` are by
    split: what it asks, as a number, and the time to sweep it."""
    n_trees = len(firsts)
    zeros = np.zeros(n_trees, np.int64)
    tops = Tops(zeros.copy(), zeros.copy(), zeros.copy(), np.ones(n_trees, bool))
    splits_before = offsets(nodes.n_children > 0)  # By node.
    cost_before = np.append(0.0, costs).cumsum()
    changes_before = offsets(np.append(True, questions[1:] != questions[:-1]))
    most_saved = np.zeros(n_trees)
    # The trees that reach the depth in hand, and the splits that each has at that depth.
    trees = np.flatnonzero(nodes.tree_sizes > 1)
    start = firsts[trees]
    stop = start + 1
    depth = 0
    while len(trees):
        depth += 1
        tops.depth[trees] = depth
        first = firsts[trees]
        n_splits = stop - first
        cost = cost_before[stop] - cost_before[first]
        is_possible = (n_splits <= MOST_SPLITS) & (cost < UNSWEPT)
        is_full = n_splits == 2 ** min(depth, 62) - 1
        tops.is_symmetric[trees] &= is_possible & is_full & (changes_before[stop] == changes_before[start + 1])
        saved = depth * step_costs[trees] - cost
        start = stop
        stop = splits_before[nodes.roots[trees] + 2 * n_splits + 1]
        is_last = start == stop
        saved[is_last] += step_costs[trees[is_last]]  # Nor are the rows listed for stepping.
        is_best = (is_possible & (saved > most_saved[trees])) | (is_last & tops.is_symmetric[trees])
        best = trees[is_best]
        most_saved[best] = saved[is_best]
        tops.swept_depth[best] = depth
        tops.n_splits[best] = n_splits[is_best]
        trees = trees[~is_last]
        start = start[~is_last]
        stop = stop[~is_last]
    return tops


def list_tests(tops: Tops, firsts: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, ...]:
    """By tree, its number of tests; by test, its split and its fields, with the tags set; and `Plan.ends`.

    `places` is by split: its node, counted from the root."""
    n_tests = np.where(tops.is_symmetric, tops.swept_depth, tops.n_splits)
    trees = np.arange(len(firsts)).repeat(n_tests)
    numbers = spans(np.zeros_like(n_tests), n_tests)  # Of the tests, within their trees.
    first = firsts[trees]
    splits = first + numbers
    tests = np.zeros((len(trees), TEST_FIELDS), np.int32)
    n_tags = tops.n_splits + 1
    tags = spans(np.zeros_like(n_tags), n_tags)
    # A symmetric tree's tags are its leaves, in order. In any other, a right child's tag is half its number.
    ends = np.where(tops.is_symmetric.repeat(n_tags), tops.n_splits.repeat(n_tags) + tags, 2 * tags)

    is_level = tops.is_symmetric[trees]
    depths = numbers[is_level]
    splits[is_level] = first[is_level] + (1 << depths) - 1
    tests[is_level, NEW_TAG] = 1 << (tops.swept_depth[trees[is_level]] - 1 - depths)

    own = np.flatnonzero(~is_level)
    own_tags = _tags(places, first[own], places[splits[own]])
    tests[own, OLD_TAG] = own_tags
    tests[own, NEW_TAG] = numbers[own] + 1
    np.maximum.at(ends, offsets(n_tags)[trees[own]] + own_tags, 2 * numbers[own] + 1)  # The last left child.
    return n_tests, splits, tests, ends


def _tags(places: np.ndarray, firsts: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Of these nodes, which it overwrites. A left child has its parent's. `firsts` has their trees' first splits."""
    left = np.flatnonzero(nodes & 1)
    while len(left):
        nodes[left] = places[firsts[left] + (nodes[left] >> 1)]
        left = left[nodes[left] & 1 == 1]
    return nodes >> 1


def share_masks(
    tests: np.ndarray, steps: np.ndarray, groups: np.ndarray, n_levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """List the masks that each group of trees needs, and point the tests to them. Returns them, and their groups.

    `steps` and `groups`, which ascend, are by test, and `n_levels` is by column of codes."""
    n_codes = np.where(n_levels <= MOST_LEVELS, FIRST_ROUTE + n_levels, 0)
    tested_words = np.select([n_levels == 0, n_levels <= MOST_LEVELS], [0, count_words(n_levels)], -1)
    columns = column_of(steps)
    tests[:, TESTED_WORDS] = tested_words[columns]
    # All splits on one column of levels need the same masks.
    needs = np.where(tests[:, TESTED_WORDS] == 0, steps, columns)
    owners, distinct = pd.factorize((groups << CHILD_SHIFT) | needs)
    columns = column_of(distinct)
    is_cut = n_levels[columns] == 0
    counts = np.where(is_cut, 1, n_codes[columns])
    mask_groups = (distinct >> CHILD_SHIFT).repeat(counts)
    tests[:, SLOT] = (offsets(counts)[:-1] - mask_groups.searchsorted(distinct >> CHILD_SHIFT))[owners]

    # Taking 1 off makes the missing code, 0, the highest. Taking off one more than a level's code does so for that.
    missing_right, last_left = cut_in(distinct)
    masks = np.empty((len(mask_groups), MASK_FIELDS), np.int32)
    masks[:, COLUMN] = columns.repeat(counts)
    masks[:, SHIFT] = spans(np.where(is_cut, missing_right, 1), counts)
    masks[:, BOUND] = np.where(is_cut, last_left - missing_right, LAST_CODE - 1).repeat(counts)
    return masks, mask_groups
