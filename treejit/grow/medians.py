"""The medians of any tree's nodes, for trees that were edited and not grown."""

import numpy as np

from treejit.data.targets import Target
from treejit.grow.criteria import median_criterion
from treejit.grow.kernels.criteria.median import describe_runs
from treejit.primitives.topology import add_to_descendants
from treejit.tree.figures import over_subtrees
from treejit.tree.flat import Tree, offsets


def node_medians(tree: Tree, leaves: np.ndarray, target: Target) -> tuple[np.ndarray, np.ndarray]:
    """Each node's value and mean absolute error, or 0 where no row arrives. `leaves` is each row's leaf."""
    sizes = over_subtrees(tree, np.bincount(leaves, None, tree.node_count)).astype(np.int64)
    # With the rows in the order of their leaves from left to right, each node's are one run.
    before = offsets(sizes)[:-1]
    starts = np.append(0.0, before[1:] - before[tree.first_child[tree.parent[1:]]])  # Within the parent's run.
    add_to_descendants(tree.parent, starts)
    rows = np.argsort(starts[leaves], kind="stable")
    value = np.zeros((tree.node_count, 1))
    error = np.zeros(tree.node_count)
    criterion = median_criterion(target.by_target(), target.weights)
    describe_runs(criterion, rows, starts.astype(np.int64), sizes, np.empty_like(rows), value, error)
    return value, error
