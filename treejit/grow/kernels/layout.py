"""Copies node records, which are in the order of the growers' work, to a flat tree's arrays."""

import math

from treejit.grow.kernels.records import NONE, Node
from treejit.primitives.entries import payload_of, slot_of
from treejit.primitives.keys import LARGEST, MISSING, mirror
from treejit.primitives.topology import list_by_depth
from treejit.runtime import Floats, Ints, Ints32, Records, Struct, entry, inline
from treejit.runtime.intrinsics import bits_float


class Flat(Struct):
    """The arrays of a `Tree`. Until its cuts are placed, `cut` and `high` hold the keys on either side, and
    `threshold` reads `cut` as a plain number."""

    feature: Ints32
    n_children: Ints32
    cut: Ints
    high: Ints  # MISSING wherever there is no cut to place.
    missing: Ints32
    n_levels: Ints32
    level_code: Ints32
    level_branch: Ints32
    value: Floats
    threshold: Floats
    n_samples: Ints
    weight: Floats
    impurity: Floats
    gain: Floats


@entry
def lay_out(
    nodes: Records[Node], values: Floats, routes: Ints, firsts: Ints, features: Ints, scratch: Ints, flat: Flat
) -> None:
    """`firsts` says where each grower's nodes start, and `features` gives each column's feature, after a leaf's.
    `scratch` has five words for each node."""
    n_nodes = len(nodes)
    width = len(values) // n_nodes
    first_child = scratch[:n_nodes]  # By record: where its children start in `children`,
    n_children = scratch[n_nodes:]  # and how many they are.
    children = scratch[2 * n_nodes :]
    first_route = scratch[3 * n_nodes :]
    order = scratch[4 * n_nodes :]  # The records, each tree breadth first.
    next_child = 0
    next_route = 0
    for i in range(n_nodes):
        first_child[i] = next_child
        n_children[i] = nodes[i].n_children
        first_route[i] = next_route
        next_child += nodes[i].n_children
        next_route += nodes[i].n_levels
    for i in range(n_nodes):
        if nodes[i].parent != NONE:
            parent = record_of(nodes[i].parent, firsts)
            children[first_child[parent] + nodes[i].branch] = i
    n_listed = 0
    for i in range(n_nodes):
        if nodes[i].parent == NONE:
            n_listed = list_by_depth(first_child, n_children, children, i, order, n_listed)
    next_route = 0
    for i in range(n_nodes):
        record = order[i]
        node = nodes[record]
        write_node(flat, i, node, features[node.column + 1])
        for field in range(width):
            flat.value[i * width + field] = values[record * width + field]
        for route in range(first_route[record], first_route[record] + node.n_levels):
            flat.level_code[next_route] = slot_of(routes[route])
            flat.level_branch[next_route] = payload_of(routes[route])
            next_route += 1


@inline
def record_of(node_id: int, firsts: Ints) -> int:
    """Where a node lies among the records of all growers."""
    n_workers = len(firsts)
    if n_workers == 1:  # Saves the division.
        return node_id
    return firsts[node_id % n_workers] + node_id // n_workers


@inline
def write_node(flat: Flat, i: int, node: Node, feature: int) -> None:
    flat.feature[i] = feature
    flat.n_children[i] = node.n_children
    flat.missing[i] = node.missing
    flat.n_samples[i] = node.n_rows
    flat.weight[i] = node.weight
    flat.impurity[i] = node.impurity
    flat.n_levels[i] = node.n_levels
    flat.gain[i] = node.gain
    if node.column == NONE or node.n_levels:
        flat.cut[i] = 0
        flat.high[i] = MISSING
        flat.threshold[i] = math.nan
    elif node.high == MISSING:  # Only missing rows go right.
        flat.cut[i] = LARGEST
        flat.high[i] = MISSING
        flat.threshold[i] = math.inf
    else:
        flat.cut[i] = node.low
        flat.high[i] = node.high
        flat.threshold[i] = bits_float(mirror(node.low))
