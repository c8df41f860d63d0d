"""The *marginal*: a target's distribution over all training rows, kept as its quantiles at fixed normal scores.

It maps scores to targets. A distribution that is normal in the scores so takes on the target's own shape, such as a
spike at 0, a long tail or whole numbers.
"""

import numpy as np
from scipy.special import kl_div, ndtr, ndtri

SCORES = np.linspace(-6, 6, 120)  # An even number, since rounding would decide the median of an even number of rows.
MASSES = np.diff(ndtr((SCORES[1:] + SCORES[:-1]) / 2), prepend=0, append=1)  # The chance to be nearest to each score.

REACH = 2  # Nearly all of a normal leaf lies within this many spreads of its mean,
BULK = 2.5  # and nearly all targets within this score.
MOST_ROWS = 1_024  # That stand for a leaf.
# The normal distributions of scores that are tried. Those between them are interpolated.
CENTRES = np.linspace(-12, 12, 241)
WIDTHS = (1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2, 3 / 4, 1, 5 / 4, 3 / 2, 2)


def marginal_of(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """It starts with the least value, and ends with the greatest."""
    order = values.argsort()
    reached = np.arange(1, len(values) + 1) if weights is None else weights[order].cumsum()
    places = reached.searchsorted(ndtr(SCORES) * reached[-1])
    places[[0, -1]] = 0, -1
    return values[order[places]].astype(np.float64)


def to_targets(marginal: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return np.interp(scores, SCORES, marginal)


def is_wide(marginal: np.ndarray, means: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """By leaf: whether a normal distribution would put its rows where hardly any target lies."""
    low, high = to_targets(marginal, np.array([-BULK, BULK]))
    reaches_out = (means - REACH * spreads < low) | (means + REACH * spreads > high)
    return reaches_out & (spreads > 0)


def in_scores(
    marginal: np.ndarray, means: np.ndarray, impurities: np.ndarray, criterion: str, n_rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """By leaf: the centre and the width of the normal scores whose targets have its mean and its impurity.

    The leaves are taken to have `n_rows`, since a few rows show little of a long tail."""
    n_rows = min(n_rows, MOST_ROWS)
    scores = ndtri((np.arange(n_rows) + 0.5) / n_rows)
    centres = np.interp(means, marginal, SCORES)
    widths = np.zeros(len(means))
    wanted = np.sqrt(impurities)
    reached = np.zeros(len(means))
    for width in WIDTHS:
        short = np.flatnonzero(reached < wanted)
        targets = to_targets(marginal, CENTRES[:, None] + width * scores)
        tried_means = targets.mean(axis=1)
        spreads = np.interp(means[short], tried_means, _root_impurity(targets, criterion))
        lacking = wanted[short] - reached[short]
        step = lacking / np.maximum(spreads - reached[short], lacking)
        centres[short] += step * (np.interp(means[short], tried_means, CENTRES) - centres[short])
        widths[short] += step * (width - widths[short])
        reached[short] = spreads
    return centres, widths


def _root_impurity(targets: np.ndarray, criterion: str) -> np.ndarray:
    if criterion == "poisson":
        return np.sqrt(np.maximum(kl_div(targets, targets.mean(axis=1, keepdims=True)).mean(axis=1), 0))
    return targets.std(axis=1)
