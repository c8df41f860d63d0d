"""What held-out rows would lose at each node, were it a leaf."""

import math

from treejit.runtime import Floats, Ints, entry

BY_CLASS, SQUARED, DEVIANCE = range(3)


@entry
def add_losses(
    parent: Ints, leaves: Ints, targets: Floats, weights: Floats, kind: int, table: Floats, sums: Floats
) -> None:
    """Add each row's weighted loss, and its weighted square, to `sums` at every node from its leaf to the root.
    `table` has each node's prediction or, for BY_CLASS, its loss for each class."""
    width = len(table) // len(parent)
    for row in range(len(leaves)):
        node = leaves[row]
        y = targets[row]
        weight = weights[row]
        while node >= 0:
            if kind == BY_CLASS:
                loss = table[node * width + int(y)]
            elif kind == SQUARED:
                loss = (y - table[node]) * (y - table[node])
            else:
                loss = table[node] - y
                if y > 0:
                    loss += y * math.log(y / table[node])
            sums[2 * node] += weight * loss
            sums[2 * node + 1] += weight * loss * loss
            node = parent[node]
