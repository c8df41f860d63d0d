"""A tree grows on observations, but shows the caller's own rows."""

from dataclasses import replace

import numpy as np

from treejit.data.training import TrainingData
from treejit.predict.single import leaves_of
from treejit.tree.figures import over_subtrees
from treejit.tree.flat import Tree


def with_listed_rows(tree: Tree, data: TrainingData, n_threads: int) -> Tree:
    """The tree of these observations, with `n_samples` in the rows or counts that they stand for."""
    if data.listed_by_leaf:
        counts = over_subtrees(tree, data.listed_by_leaf(tree))
    elif data.n_listed is None or (data.n_listed == 1).all():
        return tree
    elif tree.n_samples[tree.n_children == 0].sum() > tree.n_samples[0]:  # C4.5 has shared some rows out.
        counts = tree.n_samples * data.n_listed.mean()
    else:
        used = tree.features_used
        leaves = leaves_of(tree, data.features.schema, used, data.features.columns(used), n_threads)
        counts = over_subtrees(tree, np.bincount(leaves, data.n_listed, tree.node_count))
    return replace(tree, n_samples=as_counts(counts))


def as_counts(sums: np.ndarray) -> np.ndarray:
    return np.rint(np.minimum(sums, 2.0**62)).astype(np.int64)
