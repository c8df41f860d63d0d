"""What held-out rows would lose at each node, were it a leaf."""

import math

from treejit.runtime import Floats, Ints, entry, inline

BY_CLASS, SQUARED, ABSOLUTE, DEVIANCE = range(4)


@inline
def loss_at(kind: int, table: Floats, place: int, y: float) -> float:
    """`place` is that of a prediction in `table` or, for BY_CLASS, of the first class's loss."""
    if kind == BY_CLASS:
        return table[place + int(y)]
    if kind == SQUARED:
        return (y - table[place]) * (y - table[place])
    if kind == ABSOLUTE:
        return abs(y - table[place])
    if y > 0:
        return table[place] - y + y * math.log(y / table[place])
    return table[place] - y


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
            loss = loss_at(kind, table, node * width, y)
            sums[2 * node] += weight * loss
            sums[2 * node + 1] += weight * loss * loss
            node = parent[node]


@entry
def add_mean_losses(
    parent: Ints, leaves: Ints, targets: Floats, starts: Ints, weights: Floats, kind: int, table: Floats, sums: Floats
) -> None:
    """`add_losses`, of the mean over several targets. `targets` is by row and target, and `starts` says where each
    target's figures start among a node's, and then where they end."""
    n_targets = len(starts) - 1
    width = starts[n_targets]
    for row in range(len(leaves)):
        node = leaves[row]
        while node >= 0:
            loss = 0.0
            for which in range(n_targets):
                loss += loss_at(kind, table, node * width + starts[which], targets[row * n_targets + which])
            loss /= n_targets
            sums[2 * node] += weights[row] * loss
            sums[2 * node + 1] += weights[row] * loss * loss
            node = parent[node]
