"""Copies node records, which are in the order of the growers' work, to a flat tree's arrays."""

import math

from treejit.grow.kernels.records import NONE, Node
from treejit.primitives.entries import payload_of, slot_of
from treejit.primitives.keys import LARGEST, MISSING, mirror
from treejit.primitives.topology import list_by_depth
from treejit.runtime import Floats, Ints, Ints32, Records, Struct, entry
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
    n_nodes, width = len(nodes), len(values) // len(nodes)
    first, count, children = scratch[:n_nodes], scratch[n_nodes:], scratch[2 * n_nodes :]
    first_route, order = scratch[3 * n_nodes :], scratch[4 * n_nodes :]
    n_children, n_routes, n_listed = 0, 0, 0
    for i in range(n_nodes):
        first[i], count[i], first_route[i] = n_children, nodes[i].n_children, n_routes
        n_children, n_routes = n_children + count[i], n_routes + nodes[i].n_levels
    for i in range(n_nodes):
        parent = nodes[i].parent
        if parent != NONE:
            parent = parent if len(firsts) == 1 else firsts[parent % len(firsts)] + parent // len(firsts)
            children[first[parent] + nodes[i].branch] = i
    for i in range(n_nodes):
        if nodes[i].parent == NONE:
            n_listed = list_by_depth(first, count, children, i, order, n_listed)
    n_routes = 0
    for i in range(n_nodes):
        node, own = nodes[order[i]], order[i]
        flat.feature[i], flat.n_children[i], flat.missing[i] = features[node.column + 1], node.n_children, node.missing
        flat.n_samples[i], flat.weight[i], flat.impurity[i] = node.n_rows, node.weight, node.impurity
        flat.n_levels[i], flat.gain[i] = node.n_levels, node.gain
        is_cut, parts_missing = (node.column != NONE) & (node.n_levels == 0), node.high == MISSING
        flat.cut[i], flat.high[i] = (LARGEST if parts_missing else node.low) * is_cut, node.high if is_cut else MISSING
        threshold = math.inf if parts_missing else bits_float(mirror(node.low))
        flat.threshold[i] = threshold if is_cut else math.nan
        for field in range(width):
            flat.value[i * width + field] = values[own * width + field]
        for route in range(first_route[own], first_route[own] + node.n_levels):
            flat.level_code[n_routes], flat.level_branch[n_routes] = slot_of(routes[route]), payload_of(routes[route])
            n_routes += 1
