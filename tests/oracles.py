"""Slow, plain answers that share no code with the package."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import entr, xlogy


def row_statistics(criterion, y, weights):
    """Columns that add up over rows: the count, the weight, and what the criterion needs."""
    if criterion in ("gini", "entropy"):
        parts = y[:, None] == np.unique(y)
    elif criterion == "poisson":
        parts = np.c_[y, xlogy(y, y), y**2]
    else:
        parts = np.c_[y - y.mean(), (y - y.mean()) ** 2]
    return np.c_[np.ones(len(y)), weights, weights[:, None] * parts].astype(np.longdouble)


def cost(criterion, sums):
    """Impurity times weight, for each row of summed statistics."""
    sums = sums.astype(float)
    weight, parts = np.maximum(sums[:, 1], 1e-300), sums[:, 2:]
    if criterion == "gini":
        return weight - (parts**2).sum(axis=1) / weight
    if criterion == "entropy":
        return weight * entr(np.maximum(parts, 0) / weight[:, None]).sum(axis=1) / np.log(2)
    if criterion == "poisson":
        return parts[:, 1] - xlogy(np.maximum(parts[:, 0], 0), np.maximum(parts[:, 0], 0) / weight)
    return parts[:, 1] - parts[:, 0] ** 2 / weight


def left_sides(column, statistics):
    """The summed statistics of every left side that a column allows."""
    codes, values = pd.factorize(column, sort=True)
    groups = np.zeros((len(values) + 1, statistics.shape[1]), statistics.dtype)
    np.add.at(groups, codes, statistics)
    if pd.api.types.is_string_dtype(column.dtype):
        groups = groups[groups[:, 0] > 0]
        subsets = [s for size in range(1, len(groups)) for s in combinations(range(len(groups) - 1), size)]
        return np.array([groups[list(subset)].sum(axis=0) for subset in subsets]).reshape(-1, groups.shape[1])
    below = groups[:-1].cumsum(axis=0)
    return np.r_[below, below + groups[-1]]


def stands_above_zero(sides, total):
    """Whether each side's mean is three standard errors above the rest, were that all zeros."""
    weight = np.maximum(sides[:, 1], 1e-300)
    between = sides[:, 2] ** 2 / weight - total[2] ** 2 / total[1]
    within = sides[:, 4] - sides[:, 2] ** 2 / weight
    return between * (total[0] * weight / total[1] - 3) > 9 * within + 1e-7 * (between + within)


def best_gain(X, y, weights, criterion, min_leaf=1):
    """The highest gain of any two-way split, or None if there is no split."""
    statistics = row_statistics(criterion, y, weights)
    total = statistics.sum(axis=0, keepdims=True)
    left = np.concatenate([left_sides(X[name], statistics) for name in X])
    right = total - left
    allowed = (left[:, 0] >= min_leaf) & (right[:, 0] >= min_leaf)
    if criterion == "poisson":
        for empty, full in ((left, right), (right, left)):
            allowed &= (empty[:, 2] > 1e-9) | stands_above_zero(full, total[0])
    if not allowed.any():
        return None
    return (cost(criterion, total) - cost(criterion, left[allowed]) - cost(criterion, right[allowed])).max()


def node_cost(y, weights, criterion):
    return cost(criterion, row_statistics(criterion, y, weights).sum(axis=0, keepdims=True))[0]


def rows_by_node(model, X):
    """The rows that pass each node, from the leaves that `apply` gives."""
    leaves, children = model.apply(X), model.tree_.children
    rows = [None] * len(children)
    for node in reversed(range(len(children))):
        first, count = children[node]
        rows[node] = np.concatenate(rows[first : first + count]) if count else np.flatnonzero(leaves == node)
    return rows


def same_partition(first, second):
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))
