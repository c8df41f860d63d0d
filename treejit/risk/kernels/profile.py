"""A column's distinct keys in order, with the weight and the bad weight up to each, and the best cut among them."""

from treejit.grow.kernels.criteria.base import balance
from treejit.primitives.keys import MISSING
from treejit.runtime import Floats, Ints, Struct, entry
from treejit.runtime.intrinsics import greater, lesser

CUT_MARGIN = 1e-9  # A later cut must beat an earlier one by this share, so that rounding picks none.
LEAST_GAIN = 1e-12  # As a share of all weight. Less is rounding too.
STRETCH = 32


class Profile(Struct):
    """Item 0 of each span stands before the first key, and has no weight."""

    keys: Ints
    reached: Floats
    bad: Floats
    gain: float  # Of the last `best_cut`.


@entry
def merge_classes(profile: Profile, keys: Ints, weights: Floats, n_good: int) -> int:
    """`keys` has the good rows' in order, then the bad rows' in order, then a spare item. `weights` is empty if all
    rows weigh 1. Missing keys are left out. Returns the number of items written."""
    n_rows, i, j, last = len(keys) - 1, 0, n_good, 0
    out, reached, bad, previous, weight, bad_weight = profile.keys, profile.reached, profile.bad, MISSING, 0.0, 0.0
    for _ in range(n_rows):  # No branch depends on the class, which cannot be predicted.
        is_bad = (i == n_good) | ((j < n_rows) & (keys[j] < keys[i]))
        row = j if is_bad else i
        key, i, j = keys[row], i + 1 - is_bad, j + is_bad
        w = (weights[row] if len(weights) else 1.0) * (key != MISSING)
        last, previous, weight, bad_weight = last + (key != previous), key, weight + w, bad_weight + w * is_bad
        out[last], reached[last], bad[last] = key, weight, bad_weight
    reached[0] = bad[0] = 0.0
    return last + 1


@entry
def best_cut(profile: Profile, before: int, last: int, low: int, high: int) -> int:
    """Of the items after `before` up to `last`: the one in range(low, high) that best ends a left side by Gini
    impurity, or -1."""
    reached, bad, origin = profile.reached, profile.bad, profile.reached[before]
    weight = reached[last] - origin
    rate, found, bar = (bad[last] - bad[before]) / weight, -1, LEAST_GAIN * reached[len(reached) - 1]
    for i in range(low, high, STRETCH):  # A first look sets a bar that most stretches cannot reach.
        left = reached[i] - origin
        bar = greater(bar, (1 - 1000 * CUT_MARGIN) * (bad[i] - bad[before] - rate * left) ** 2 / balance(left, weight))
    for first in range(low, high, STRETCH):
        final = lesser(first + STRETCH, high) - 1
        left, inside, bad_inside = reached[first] - origin, reached[final] - reached[first], bad[final] - bad[first]
        deviation = bad[first] - bad[before] - rate * left
        reach = greater(rate * (inside - bad_inside) - deviation, deviation + (1 - rate) * bad_inside)
        if reach**2 > bar * lesser(balance(left, weight), balance(left + inside, weight)):
            for i in range(first, final + 1):
                left = reached[i] - origin
                gain = (bad[i] - bad[before] - rate * left) ** 2 / balance(left, weight)
                if gain > bar:
                    found, bar = i, gain * (1 + CUT_MARGIN)
    profile.gain = bar
    return found
