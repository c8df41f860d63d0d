"""Follows nodes through an edit, and with them the names that users have given to segments.

An edit renumbers nodes. A node's *address*, the branches that lead to it from the root, changes only if the edit is
above it.
"""

from collections.abc import Mapping

import numpy as np

from treejit.tree.flat import Tree

Address = tuple[int, ...]
Names = Mapping[int, str]  # By node.


def lineage(tree: Tree, node: int) -> list[int]:
    """The nodes from the root down to this one."""
    nodes = [node]
    while nodes[-1]:
        nodes.append(int(tree.parent[nodes[-1]]))
    return nodes[::-1]


def address_of(tree: Tree, node: int) -> Address:
    return tuple(int(step - tree.first_child[tree.parent[step]]) for step in lineage(tree, node)[1:])


def node_toward(tree: Tree, address: Address) -> int:
    """The node at an address or, if the tree has none there, the last on the way to it."""
    node = 0
    for branch in address:
        if branch >= tree.n_children[node]:
            break
        node = int(tree.first_child[node]) + branch
    return node


def carried_over(names: Names, old: Tree, new: Tree) -> dict[int, str]:
    """The names of the nodes whose addresses the new tree still has, by their new ids."""
    carried = {}
    for node, name in names.items():
        heir = node_toward(new, address_of(old, node))
        if new.depth[heir] == old.depth[node]:
            carried[heir] = name
    return carried


def segments_by_node(tree: Tree, names: Names) -> np.ndarray:
    """For each node, its own name, or else that of the nearest named node above it, or else None."""
    named = np.full(tree.node_count, -1)
    named[list(names)] = np.arange(len(names))
    for start, stop in zip(tree.depth_starts[1:], tree.depth_starts[2:], strict=False):
        own = named[start:stop]
        named[start:stop] = np.where(own >= 0, own, named[tree.parent[start:stop]])
    return np.array([*names.values(), None], object)[named]
