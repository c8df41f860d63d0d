"""A column's distinct keys in order, with the weight and the bad weight up to each, and the best cut among them."""

from treejit.grow.kernels.criteria.base import balance
from treejit.primitives.keys import MISSING
from treejit.runtime import Floats, Ints, Struct, entry
from treejit.runtime.intrinsics import greater, lesser

CUT_MARGIN = 1e-9  # A later cut must beat an earlier one by this share, so that rounding picks none.
LEAST_GAIN = 1e-12  # As a share of all weight. Less is rounding too.
STRETCH = 32  # Cuts that one bound on the gain covers.


class Profile(Struct):
    """Item 0 of each span stands before the first key, and has no weight."""

    keys: Ints  # Distinct and ascending.
    reached: Floats  # The weight of the rows up to and including each key,
    bad: Floats  # and that of the bad ones among them.
    gain: float  # Of the last `best_cut`.


@entry
def merge_classes(profile: Profile, keys: Ints, weights: Floats, n_good: int) -> int:
    """`keys` has the good rows' in order, then the bad rows' in order, then a spare item. `weights` is empty if all
    rows weigh 1. Missing keys are left out. Returns the number of items written."""
    n_rows = len(keys) - 1
    next_good = 0
    next_bad = n_good
    last = 0
    out = profile.keys
    reached = profile.reached
    bad = profile.bad
    previous = MISSING
    weight = 0.0
    bad_weight = 0.0
    for _ in range(n_rows):  # No branch depends on the class, which cannot be predicted.
        is_bad = (next_good == n_good) | ((next_bad < n_rows) & (keys[next_bad] < keys[next_good]))
        row = next_bad if is_bad else next_good
        key = keys[row]
        next_good += 1 - is_bad
        next_bad += is_bad
        row_weight = weights[row] if len(weights) else 1.0
        row_weight *= key != MISSING
        weight += row_weight
        bad_weight += row_weight * is_bad
        last += key != previous
        previous = key
        out[last] = key
        reached[last] = weight
        bad[last] = bad_weight
    reached[0] = 0.0
    bad[0] = 0.0
    return last + 1


@entry
def best_cut(profile: Profile, before: int, last: int, low: int, high: int) -> int:
    """Of the items after `before` up to `last`: the one in range(low, high) that best ends a left side by Gini
    impurity, or -1."""
    reached = profile.reached
    bad = profile.bad
    origin = profile.reached[before]
    weight = reached[last] - origin
    rate = (bad[last] - bad[before]) / weight
    found = -1
    bar = LEAST_GAIN * reached[len(reached) - 1]
    for i in range(low, high, STRETCH):  # A first look sets a bar that most stretches cannot reach.
        left = reached[i] - origin
        deviation = bad[i] - bad[before] - rate * left
        bar = greater(bar, (1 - 1000 * CUT_MARGIN) * deviation**2 / balance(left, weight))
    for first in range(low, high, STRETCH):
        final = lesser(first + STRETCH, high) - 1
        left = reached[first] - origin
        inside = reached[final] - reached[first]
        bad_inside = bad[final] - bad[first]
        deviation = bad[first] - bad[before] - rate * left
        # The deviation is largest if all of the stretch's good rows come first, or all of its bad ones.
        reach = greater(rate * (inside - bad_inside) - deviation, deviation + (1 - rate) * bad_inside)
        if reach**2 > bar * lesser(balance(left, weight), balance(left + inside, weight)):
            for i in range(first, final + 1):
                left = reached[i] - origin
                gain = (bad[i] - bad[before] - rate * left) ** 2 / balance(left, weight)
                if gain > bar:
                    found = i
                    bar = gain * (1 + CUT_MARGIN)
    profile.gain = bar
    return found
