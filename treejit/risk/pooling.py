"""Which of a column's many levels have earned an event rate of their own.

Levels are grouped by the labels of their own rows. With few rows in each, that would learn the labels by heart.
"""

import numpy as np
from scipy.special import entr

MANY_LEVELS = 20  # Fewer can fit no more noise than the cuts of a numeric column can.
LEVEL_PRICE = 2.0  # Akaike's, in deviance: chance gives a level 1, and following chance costs 1 on new rows.


def pooled_levels(good: np.ndarray, bad: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Marks the levels that are better taken as one, from their good and bad observations and their numbers of rows.

    They are the smallest, as many as give the least deviance once each of the others has paid its price. A level that
    lies further from their rate than chance would put any of them stays out.
    """
    if len(good) < MANY_LEVELS:
        return np.zeros(len(good), bool)
    own = _deviance(good, bad)
    order = np.argsort(size)
    cost = _deviance(good[order].cumsum(), bad[order].cumsum()) - (own[order] + LEVEL_PRICE).cumsum()
    ends = np.flatnonzero(np.diff(size[order], append=np.inf))  # Levels of one size go together.
    last = ends[cost[ends].argmin()]
    if cost[last] > -LEVEL_PRICE:  # The pool has a rate to pay for too.
        return np.zeros(len(good), bool)
    pooled = size <= size[order[last]]
    all_good, all_bad = good[pooled].sum(), bad[pooled].sum()
    rest = _deviance(np.maximum(all_good - good, 0), np.maximum(all_bad - bad, 0))
    return pooled & (_deviance(all_good, all_bad) - rest - own <= 2 * np.log(np.count_nonzero(pooled)) + LEVEL_PRICE)


def _deviance(good: np.ndarray, bad: np.ndarray) -> np.ndarray:
    """Of rows that share one event rate."""
    return 2 * (entr(good) + entr(bad) - entr(good + bad))
