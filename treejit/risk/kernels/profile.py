"""A column's distinct keys in order, with the weight and the bad weight up to each, and a small tree that cuts them."""

from treejit.grow.kernels.criteria.base import balance
from treejit.primitives.keys import MISSING
from treejit.runtime import Buffer, Floats, Ints, Records, Struct, entry, inline, kernel
from treejit.runtime.intrinsics import float_bits, greater, lesser

CUT_MARGIN = 1e-9  # A later cut must beat an earlier one by this share, so that rounding picks none.
LEAST_GAIN = 1e-12  # As a share of all weight. Less is rounding too.
TREE_CUTS = 19
NOISY_BITS = 29  # Of a gain. They are rounded off, so that noise breaks no tie.
STRETCH = 32  # Cuts that one bound on the gain covers.


class Leaf(Struct):
    """The items after `before` up to `last`. Those in range(low, high) may end its left side."""

    before: int
    last: int
    low: int
    high: int
    cut: int  # The one that does that best by Gini impurity, or -1.
    gain: float  # Without a cut, the gain that none could beat.
    priority: int  # -1 if it has no cut, or has been divided.


class Profile(Struct):
    """Item 0 of each span stands before the first key, and has no weight."""

    keys: Ints  # Distinct and ascending.
    reached: Floats  # The weight of the rows up to and including each key,
    bad: Floats  # and that of the bad ones among them.
    leaves: Buffer[Records[Leaf]]  # All that the last tree had at any time.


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
def cut_trees(profile: Profile, starts: Ints, min_rows: Floats, cuts: Ints) -> int:
    """Grow a small best-first tree on each run of items, from after `starts[i]` up to `starts[i + 1]`, whose leaves
    weigh at least `min_rows[i]`. Lists the items that end a left side in `cuts`, and returns their number."""
    n_cuts = 0
    for tree in range(len(min_rows)):
        total = profile.reached[starts[tree + 1]] - profile.reached[starts[tree]]
        profile.leaves.resize(0)
        add_leaf(profile, starts[tree], starts[tree + 1], min_rows[tree], total)
        for _ in range(TREE_CUTS):
            leaves = profile.leaves.span()
            best = leaves[0]
            for place in range(len(leaves)):
                leaf = leaves[place]
                if leaf.priority > best.priority or (leaf.priority == best.priority and leaf.before < best.before):
                    best = leaf
            if best.priority < 0:
                break
            best.priority = -1
            cut = best.cut
            last = best.last
            cuts[n_cuts] = cut
            n_cuts += 1
            add_leaf(profile, best.before, cut, min_rows[tree], total)  # This may move `best`.
            add_leaf(profile, cut, last, min_rows[tree], total)
    return n_cuts


@kernel
def add_leaf(profile: Profile, before: int, last: int, min_rows: float, total: float) -> None:
    """`total` is the weight of its whole tree."""
    reached = profile.reached
    leaf = profile.leaves.extend(1)[0]
    leaf.before = before
    leaf.last = last
    leaf.low = first_reaching(reached, before + 1, last + 1, reached[before] + min_rows)
    leaf.high = first_reaching(reached, before, last, reached[last] - min_rows)
    find_cut(profile, leaf, LEAST_GAIN * total)
    leaf.priority = -1
    if leaf.cut >= 0:
        leaf.priority = (float_bits(leaf.gain / total) + (1 << (NOISY_BITS - 1))) >> NOISY_BITS


@inline
def first_reaching(reached: Floats, start: int, stop: int, weight: float) -> int:
    """The first item from `start` on that reaches the weight, or `stop` if none before it does."""
    while start < stop:
        middle = (start + stop) >> 1
        if reached[middle] < weight:
            start = middle + 1
        else:
            stop = middle
    return start


@inline
def find_cut(profile: Profile, leaf: Leaf, bar: float) -> None:
    """Set the leaf's cut and gain. `bar` is the gain to beat."""
    reached = profile.reached
    bad = profile.bad
    before = leaf.before
    low = leaf.low
    high = leaf.high
    origin = reached[before]
    weight = reached[leaf.last] - origin
    rate = (bad[leaf.last] - bad[before]) / weight
    found = -1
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
    leaf.cut = found
    leaf.gain = bar
