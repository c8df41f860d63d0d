"""Loops over the shape of a tree, which are sequential and must not recurse."""

from treejit.runtime import Floats, Ints, Ints32, entry, kernel
from treejit.runtime.intrinsics import lesser

HEAVIER = 1 + 1e-9  # A child must outweigh an earlier one by more than rounding.


@entry
def breadth_first(first: Ints, count: Ints, children: Ints, roots: Ints, order: Ints) -> int:
    """List the nodes below each root in turn. A node's children are `children[first[node]:][:count[node]]`.
    Returns how many were listed."""
    n_listed = 0
    for tree in range(len(roots)):
        n_listed = list_by_depth(first, count, children, roots[tree], order, n_listed)
    return n_listed


@kernel
def list_by_depth(first: Ints, count: Ints, children: Ints, root: int, order: Ints, position: int) -> int:
    """List one tree in `order`, from `position` on. Returns the position after its last node."""
    order[position] = root
    n_listed = position + 1
    while position < n_listed:
        node = order[position]
        for branch in range(count[node]):
            order[n_listed + branch] = children[first[node] + branch]
        position += 1
        n_listed += count[node]
    return n_listed


@entry
def find_roots(count: Ints32, roots: Ints) -> int:
    """Of trees laid end to end. A tree ends when none of its nodes still waits for a child."""
    n_roots = 0
    waiting = 0
    for node in range(len(count)):
        if waiting == 0:
            roots[n_roots] = node
            n_roots += 1
            waiting = 1
        waiting += count[node] - 1
    return n_roots


@entry
def heaviest_branches(first: Ints, count: Ints32, weight: Floats, branches: Ints32) -> None:
    """Set `branches` to each node's branch of most weight. Its children are the `count` nodes from `first` on."""
    for node in range(len(first)):
        best = first[node]
        for child in range(best + 1, best + count[node]):
            if weight[child] > HEAVIER * weight[best]:
                best = child
        branches[node] = best - first[node]


@entry
def add_to_ancestors(parent: Ints, values: Floats) -> None:
    """Make each node's row of `values` the sum over its subtree."""
    width = len(values) // len(parent)
    for node in range(len(parent) - 1, 0, -1):
        if parent[node] < 0:
            continue
        for field in range(width):
            values[parent[node] * width + field] += values[node * width + field]


@entry
def add_to_descendants(parent: Ints, values: Floats) -> None:
    """Make each node's row of `values` the sum over the path from the root."""
    width = len(values) // len(parent)
    for node in range(1, len(parent)):
        if parent[node] < 0:
            continue
        for field in range(width):
            values[node * width + field] += values[parent[node] * width + field]


@entry
def weakest_links(parent: Ints, gain: Floats, size: Floats, alpha: Floats, heaps: Ints) -> None:
    """Set `alpha` to the cost of a leaf at which each split is pruned. `gain` is the split's fall in cost and
    `size` the leaves that it adds; both are overwritten. `heaps` holds three words for each node, all -1.

    Going up, a split absorbs the groups below it that outlast it, strongest first, and forms a group that is
    pruned as one. Each subtree keeps its groups in a skew heap, so that the whole takes n·log(n).
    """
    n_nodes = len(parent)
    below = heaps[:n_nodes]
    links = heaps[n_nodes:]
    for node in range(n_nodes - 1, -1, -1):
        alpha[node] = 0.0
        if size[node] == 0:
            continue
        top = below[node]
        while top >= 0 and alpha[top] * size[node] > gain[node]:
            gain[node] += gain[top]
            size[node] += size[top]
            top = _meld(links[2 * top], links[2 * top + 1], alpha, links)
        alpha[node] = gain[node] / size[node]
        links[2 * node] = top
        if node:
            below[parent[node]] = _meld(below[parent[node]], node, alpha, links)
    for node in range(1, n_nodes):
        alpha[node] = lesser(alpha[node], alpha[parent[node]])


@kernel
def _meld(first: int, second: int, priority: Floats, links: Ints) -> int:
    """Join two skew heaps, and return the root, which has the highest priority. -1 is the empty heap, and
    `links` holds each node's left and right child."""
    root = -1
    tail = -1
    while first >= 0 or second >= 0:
        if first < 0 or (second >= 0 and priority[second] > priority[first]):
            first, second = second, first
        if tail < 0:
            root = first
        else:
            links[2 * tail] = first
        if second < 0:
            break
        tail = first
        first = links[2 * first + 1]
        links[2 * tail + 1] = links[2 * tail]
    return root
