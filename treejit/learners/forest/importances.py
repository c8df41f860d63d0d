"""A forest's importances: what each column's splits earn on the rows that their trees did not draw."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from treejit.grow.growth import Layout
from treejit.learners.forest.kernels.importance import ROWS_ABREAST, SeveralScorer, SplitScorer, score_trees
from treejit.predict.coding import cut_sets
from treejit.predict.kernels.plan import CUT_WORDS
from treejit.predict.kernels.walk import Walker
from treejit.predict.single import branch_fields
from treejit.primitives.binning import Bins
from treejit.tree.flat import Tree, offsets

FEWEST_SCORED = 10  # Trees.
NODES_AT_ONCE = 2**16
ROWS_SCORED = 100_000  # Over all trees. More would hardly change the shares.


def count_scored(n_trees: int, n_rows: int) -> int:
    """How many of a forest's trees to score."""
    return min(n_trees, max(FEWEST_SCORED, math.ceil(ROWS_SCORED / n_rows), n_trees // 3))


def empty_sums(trees: Tree) -> np.ndarray:
    return np.zeros(trees.node_count * (1 + trees.value.shape[1]))


def held_out_gains(
    trees: Tree, held: Sequence[np.ndarray], layout: Layout, bins: Bins, sums: np.ndarray | None = None
) -> np.ndarray:
    """(trees, features). `trees` lie end to end, and `held` lists the rows to score each of the first ones on.

    `bins` are those that the trees grew on. The rows are added to `sums`, which may hold those of other
    parts of the table already."""
    target = layout.target
    shared_sets = np.append(cut_sets(), np.zeros(CUT_WORDS, np.int64))
    width = trees.value.shape[1]
    make_scorer: Callable[..., SplitScorer] = SplitScorer
    if target.several:
        make_scorer = partial(SeveralScorer, starts=target.several.starts, has_labels=target.has_labels)
    scorer = make_scorer(
        walker=Walker(**branch_fields(trees)),
        first_child=trees.first_child,
        cut=trees.cut,
        n_shared_words=len(shared_sets),
        bins=bins,
        columns=layout.columns,
        n_levels=layout.n_levels,
        column_of=layout.order.argsort(),
        targets=target.by_target(),
        weights=np.empty(0) if target.weights is None else target.weights,
        width=width,
        values=trees.value,
        feature=trees.feature,
        sums=empty_sums(trees) if sums is None else sums,
    )
    scorer.sets.resize(len(shared_sets))[:] = shared_sets
    gains = np.zeros((len(held), len(layout.order)))
    scratch = np.empty(ROWS_ABREAST, np.int64)
    row_starts = offsets(np.array([len(rows) for rows in held]))
    score_trees(scorer, offsets(trees.tree_sizes), row_starts, np.concatenate(held), gains, scratch)
    return gains


def as_shares(gains: np.ndarray, forest: Tree) -> np.ndarray:
    """A column whose splits did harm gets 0. If all did, the gains on the training rows are all there is to go by."""
    has_gained = np.zeros(len(gains) + 1, bool)  # In training. A leaf marks the last.
    for start in range(0, forest.node_count, NODES_AT_ONCE):  # The first trees nearly always settle it.
        part = slice(start, start + NODES_AT_ONCE)
        has_gained[forest.feature[part][forest.gain[part] > 0]] = True
        if has_gained[:-1][gains > 0].all():
            break
    earned = np.where(has_gained[:-1], np.maximum(gains, 0), 0)
    return earned / earned.sum() if earned.any() else forest.importances(len(gains))
