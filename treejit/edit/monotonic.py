"""Keeps the values of an edited tree within its monotonic constraints, by the bounds that growth uses."""

from dataclasses import replace

import numpy as np

from treejit.tree.flat import Tree


def value_bounds(tree: Tree, directions: tuple[int, ...]) -> np.ndarray:
    """(nodes, 2): the least and the greatest mean, or share of the second class, that each node may have.

    A split on a constrained column gives its sides the values below and above a middle. If they are in the wrong
    order, the middle is the split's own value, which both then take.
    """
    bounds = np.tile([-np.inf, np.inf], (tree.node_count, 1))
    if not directions:
        return bounds
    value = tree.observed[:, -1]
    by_node = np.append(directions, 0)[tree.feature]  # A leaf takes the last.
    for start, stop in zip(tree.depth_starts[:-2], tree.depth_starts[1:-1], strict=True):
        splits = start + np.flatnonzero(tree.n_children[start:stop])
        left = tree.first_child[splits]
        right = left + 1
        bounds[left] = bounds[right] = bounds[splits]
        direction = by_node[splits] * (tree.weight[left] > 0) * (tree.weight[right] > 0)
        lower, upper = bounds[splits].T
        own, of_left, of_right = (value[nodes].clip(lower, upper) for nodes in (splits, left, right))
        middle = np.where((of_right - of_left) * direction >= 0, (of_left + of_right) / 2, own)
        constrained = direction != 0
        bounds[np.where(direction > 0, left, right)[constrained], 1] = middle[constrained]
        bounds[np.where(direction > 0, right, left)[constrained], 0] = middle[constrained]
    return bounds


def within_bounds(tree: Tree, directions: tuple[int, ...]) -> Tree:
    if not directions:
        return tree
    value = tree.value.copy()
    value[:, -1] = value[:, -1].clip(*value_bounds(tree, directions).T)
    if value.shape[1] == 2:
        value[:, 0] = 1 - value[:, 1]
    return replace(tree, value=value)
