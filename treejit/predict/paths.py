"""The nodes that rows pass on their way to their leaves."""

import numpy as np
from scipy.sparse import csr_matrix

from treejit.tree.flat import Tree, offsets


def paths_to(tree: Tree, leaves: np.ndarray) -> csr_matrix:
    """(rows, nodes), with a 1 for each node from the root to the row's leaf."""
    starts = offsets(tree.depth[leaves] + 1)
    passed = np.empty(starts[-1], np.int64)
    nodes = leaves
    places = starts[1:] - 1
    while len(nodes):
        passed[places] = nodes
        is_below_root = nodes > 0
        nodes = tree.parent[nodes[is_below_root]]
        places = places[is_below_root] - 1
    return csr_matrix((np.ones(len(passed), np.int64), passed, starts), (len(leaves), tree.node_count))
