"""What each tree of an ensemble gives on its own. The ensemble's sweep does the work, with an output for each tree."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from treejit.data.offsets import without_offsets
from treejit.data.schema import Schema
from treejit.predict.ensemble import EnsemblePredictor
from treejit.primitives.keys import Columns
from treejit.tree.ensemble import Ensemble

VALUES_AT_A_TIME = 2**21  # Rows times trees.


def leaf_finder(ensemble: Ensemble, schema: Schema, owner: str) -> EnsemblePredictor:
    """Its raw prediction is the id of each row's leaf in each tree."""
    nodes = ensemble.nodes
    ids = np.arange(nodes.node_count, dtype=np.float64) - nodes.roots.repeat(nodes.tree_sizes)
    apart = Ensemble(replace(nodes, value=ids[:, None]), ensemble.starts, np.zeros(len(ensemble)), 1.0, "identity")
    return EnsemblePredictor(apart, schema, None, owner)


def stages(ensemble: Ensemble, schema: Schema, columns: Columns, n_threads: int) -> Iterator[np.ndarray]:
    """Boosting's raw prediction after each round. `columns` holds the ensemble's `features_read`."""
    n_outputs = len(ensemble.base)
    total = np.zeros((columns.n_rows, n_outputs))
    columns, offsets = without_offsets(columns, schema, ensemble.offset)
    if offsets is not None:
        total += offsets[:, None]
    n_trees = n_outputs * max(1, VALUES_AT_A_TIME // max(total.size, 1))
    for start in range(0, len(ensemble), n_trees):
        steps = _values(ensemble, range(len(ensemble))[start : start + n_trees], schema, columns, n_threads)
        for first in range(0, steps.shape[1], n_outputs):
            total += steps[:, first : first + n_outputs]
            yield total + ensemble.base


def _values(ensemble: Ensemble, trees: Sequence[int], schema: Schema, columns: Columns, n_threads: int) -> np.ndarray:
    apart = Ensemble.of([ensemble.tree(tree) for tree in trees], np.zeros(len(trees)))
    slots = ensemble.nodes.features_used.searchsorted(apart.nodes.features_used).tolist()
    own = Columns.of([columns.stored[slot] for slot in slots], columns.n_rows)
    return EnsemblePredictor(apart, schema, None, "").sums(own, n_threads)
