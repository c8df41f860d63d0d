"""Weighted quantiles, for the absolute and quantile losses."""

from treejit.learners.boosting.kernels.search import TIE_RATIO
from treejit.primitives.keys import mirror
from treejit.runtime import Floats, Ints, entry, kernel
from treejit.runtime.intrinsics import bits_float, lesser


@kernel
def weighted_quantile(keys: Ints, rows: Ints, weights: Floats, quantile: float) -> float:
    """Of sorted keys. Where the quantile falls between two, their mean."""
    total = 0.0
    below = 0.0
    place = 0
    for i in range(len(keys)):
        total += weights[rows[i]] if len(weights) else 1.0
    for place in range(len(keys)):
        below += weights[rows[place]] if len(weights) else 1.0
        if below * TIE_RATIO >= quantile * total:
            break
    falls_between = below <= quantile * total * TIE_RATIO
    following = lesser(place + falls_between, len(keys) - 1)
    return bits_float(mirror(keys[place])) / 2 + bits_float(mirror(keys[following])) / 2


@entry
def quantile_of(keys: Ints, rows: Ints, weights: Floats, quantile: float) -> float:
    return weighted_quantile(keys, rows, weights, quantile)
