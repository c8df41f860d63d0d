"""Finds the targets on which a plain squared error says little: rare events, and a few wild values."""

import numpy as np

from treejit.data.targets import Target

RARE_BELOW = 0.01  # As a share of the weight.
TAIL = 0.02  # The share of values at either end that may be wild,
FEWEST_IN_TAIL = 3  # or this many.
FENCE = 2.0  # A wild value is this many widths of the remaining range beyond it.
LEAST_SWAY = 0.1  # Wild values matter once they add this share to the others' sum of squares.


def event_share(target: Target) -> float:
    """The share of the weight that lies outside the commonest class, or on numbers other than 0."""
    if target.several:  # They have no one event.
        return 1.0
    codes = target.values != 0 if target.classes is None else target.values
    weights = np.bincount(codes, target.weights)
    usual = weights[0] if target.classes is None else weights.max()
    return float(1 - usual / weights.sum()) or 1 / len(codes)  # A sample of the rows may have no event.


def ordinary_range(values: np.ndarray) -> tuple[float, float] | None:
    """The least and greatest of the values that are not wild, or None if no wild ones sway the squared error."""
    low, high = _bulk(values)
    if low == high and (values != low).any():  # Nearly all are one value, so the others give the scale.
        others = _bulk(values[values != low])
        low = min(low, others[0])
        high = max(high, others[1])
    is_wild = (values < low - FENCE * (high - low)) | (values > high + FENCE * (high - low))
    if not is_wild.any():
        return None
    ordinary = values[~is_wild]
    if np.square(values[is_wild] - ordinary.mean()).sum() < LEAST_SWAY * len(ordinary) * ordinary.var():
        return None
    return float(ordinary.min()), float(ordinary.max())


def ordinary_ranges(target: Target) -> tuple[np.ndarray, np.ndarray] | None:
    """By target: the two ends of its `ordinary_range`, which are infinite if it has none. None if no target has."""
    ranges = list(map(ordinary_range, target.by_target().T))
    if not any(ranges):
        return None
    lows, highs = np.array([own or (-np.inf, np.inf) for own in ranges]).T
    return lows, highs


def _bulk(values: np.ndarray) -> tuple[float, float]:
    n_tail = min(max(FEWEST_IN_TAIL, int(TAIL * len(values))), len(values) // 4)
    places = [n_tail, len(values) - 1 - n_tail]
    low, high = np.partition(values, places)[places]
    return low, high
