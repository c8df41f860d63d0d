"""Keeps a Poisson tree's rates above 0, since a rate of 0 would call the next event impossible."""

from dataclasses import replace

import numpy as np

from treejit.primitives.topology import add_to_descendants
from treejit.tree.flat import Tree

EVENTS_GRANTED = 0.25  # To a group that has none.
MOST_SHARE = 0.5  # Of the parent's rate. A monotonic constraint's bound between two children is never lower.


def with_positive_rates(tree: Tree) -> Tree:
    """A group with no events gets a fraction of one from its siblings, so that the total stays what it was.

    The tree may be several, end to end.
    """
    rate = tree.value[:, 0]
    parent = tree.parent
    groups = np.flatnonzero((rate == 0) & (parent >= 0) & (rate[parent] > 0))
    if not len(groups):
        return tree
    above = parent[groups]
    # If a share p of the rows have equal events, the impurity is -rate * ln(p), whatever the units of y and weights.
    rows_with_events = tree.n_samples[above] * np.exp(-tree.impurity[above] / rate[above])
    expected = rows_with_events * tree.weight[groups] / tree.weight[above]
    granted = np.zeros_like(tree.value)
    granted[groups, 0] = rate[above] * EVENTS_GRANTED / np.maximum(expected, EVENTS_GRANTED / MOST_SHARE)
    add_to_descendants(parent, granted)  # An edit can leave splits within such a group.
    events_granted = np.bincount(above, granted[groups, 0] * tree.weight[groups], len(rate))
    donors = np.flatnonzero((rate > 0) & (parent >= 0) & (events_granted[parent] > 0))
    events_above = rate[parent[donors]] * tree.weight[parent[donors]]
    log_kept = np.zeros_like(tree.value)
    log_kept[donors, 0] = np.log1p(-events_granted[parent[donors]] / events_above)
    add_to_descendants(parent, log_kept)
    return replace(tree, value=(tree.value + granted) * np.exp(log_kept))
