"""Keeps the values of an edited tree within its monotonic constraints, by the bounds that growth uses."""

from dataclasses import replace

import numpy as np

from treejit.grow.kernels.bounds import narrow_bounds
from treejit.tree.flat import Tree


def value_bounds(
    tree: Tree, directions: tuple[int, ...], of_root: tuple[float, float] = (-np.inf, np.inf)
) -> np.ndarray:
    """(nodes, 2): the least and the greatest mean, or share of the second class, that each node may have.

    A split on a constrained column gives its sides the values below and above a middle. If they are in the wrong
    order, the middle is the split's own value, which both then take.
    """
    bounds = np.tile(of_root, (tree.node_count, 1))
    if not directions:
        return bounds
    value = tree.observed[:, -1]
    by_node = np.append(directions, 0)[tree.feature]  # A leaf takes the last.
    starts = tree.depth_starts
    for start, stop, end in zip(starts, starts[1:], starts[2:], strict=False):
        bounds[stop:end] = bounds[tree.parent[stop:end]]
        splits = start + np.flatnonzero(tree.n_children[start:stop])
        left = tree.first_child[splits]
        sides = np.column_stack([left, left + 1])
        direction = by_node[splits] * (tree.weight[sides] > 0).all(axis=1)
        lower = bounds[splits, :1].repeat(2, axis=1)
        upper = bounds[splits, 1:].repeat(2, axis=1)
        of_sides = value[sides].clip(lower, upper)
        is_reversed = (of_sides[:, 1] - of_sides[:, 0]) * direction < 0
        of_sides[is_reversed] = value[splits[is_reversed], None]
        narrow_bounds(direction.astype(np.int64), of_sides.ravel(), lower.ravel(), upper.ravel())
        bounds[sides, 0] = lower
        bounds[sides, 1] = upper
    return bounds


def within_bounds(tree: Tree, directions: tuple[int, ...]) -> Tree:
    if not directions:
        return tree
    value = tree.value.copy()
    value[:, -1] = value[:, -1].clip(*value_bounds(tree, directions).T)
    if value.shape[1] == 2:
        value[:, 0] = 1 - value[:, 1]
    return replace(tree, value=value)
