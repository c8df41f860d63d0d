"""Path-dependent TreeSHAP, as an integral.

Let each feature be known with probability t. A feature's Shapley value is the integral, over t from 0 to 1, of what
knowing it adds to the expected prediction. That is a polynomial in t, so a few Gauss-Legendre points give it exactly.
For one row and one point, which make a *lane*, a single pass over the tree finds it for every feature. A split has

    reach      the probability of getting to it
    known      the probability that its feature is known, given that we got here: t, unless the path has tested it
    if_known   the expected value below, when the row picks the branch
    if_hidden  the same, when each branch is taken by its share of the training weight

and adds `reach * known * (1 - known) * (if_known - if_hidden) / (t * (1 - t))` to its feature. All of these are
probabilities or averages, so depth costs no accuracy. Lanes are independent and take the same steps, in vectors.
"""

from treejit.predict.kernels.walk import BY_LEVEL, Walker, column_in, first_child_in
from treejit.primitives.cells import clear
from treejit.primitives.entries import pack, payload_of, slot_of
from treejit.primitives.keys import MISSING, Columns
from treejit.runtime import Buffer, Floats, Ints, Ints32, Records, Struct, entry, inline, kernel
from treejit.runtime.intrinsics import as_floats, greater, lesser
from treejit.runtime.vectors import LANES, load, splat, store, where

# In place of a branch:
BLEND = -1  # The row takes every branch, by its share.
STOP = -2  # The row takes the split's own value.

# A level of the path is a run of lanes for each of these, and then two for each value: if_known and if_hidden.
# TAKEN is the part of the row that goes from the level above to this one when that level's feature is known.
BRANCH, TAKEN, REACH, KNOWN, SUMS = range(5)

LEVELS_PER_LANE = 8  # A split with more than this finds each row's level by binary search.
TINY = 1e-300  # Keeps 0 / 0 out of a subtree that cannot be reached.


class Nodes(Struct):
    """Some trees end to end."""

    n_children: Ints32
    shares: Floats  # By node: its part of its parent's weight.
    values: Floats  # By node: the plan's `width` of them.


class Split(Struct):
    node: int
    column: int
    cut: int
    missing: float  # The branch for a missing value.
    by_level: bool
    n_children: int
    table: int  # Where its part of `ShapPlan.tables` starts.
    output: int  # The first that its tree adds to.
    level: int  # 1 for a root. Level 0 stands for a split above it that sends everything its way.
    earlier: int  # The level of the nearest split above it on the same column, or 0.
    branch: float  # Which of its parent's it is.
    share: float


class ShapPlan(Struct):
    """Some trees' splits, depth first, so that a pass reads memory in order."""

    walker: Walker  # `missing` may be BLEND, and `default` STOP.
    width: int  # Values of a node.
    n_outputs: int
    places: Ints  # By column: where its outputs start in a row of the result.
    splits: Buffer[Records[Split]]
    # For each split and value: what a row gets, from the split's own leaves, for STOP, BLEND and each branch.
    tables: Buffer[Floats]
    n_levels: int
    most_columns: int  # Different ones on any path.
    points: Floats
    weights: Floats  # Of the points, times the ensemble's scale and over t * (1 - t).


@kernel
def add_split(plan: ShapPlan, nodes: Nodes, node: int, first_child: int) -> Split:
    split, step = plan.splits.extend(1)[0], plan.walker.steps[2 * node : 2 * node + 2]
    split.node, split.column, split.cut, split.by_level = node, column_in(step[1]), step[0], step[1] & BY_LEVEL
    split.missing, split.share = plan.walker.missing[node], nodes.shares[node]
    split.n_children, split.table = nodes.n_children[node], len(plan.tables)
    for field in range(plan.width):
        table = clear(plan.tables.extend(split.n_children - STOP))
        table[0] = nodes.values[node * plan.width + field]
        for branch in range(split.n_children):
            child = first_child + branch
            if nodes.n_children[child] == 0:
                table[branch - STOP] = nodes.values[child * plan.width + field]
                table[BLEND - STOP] += nodes.shares[child] * table[branch - STOP]
    return split


@entry
def add_tree(
    plan: ShapPlan, nodes: Nodes, root: int, output: int, latest: Ints, path: Ints, reach: Floats, means: Floats
) -> None:
    """List a tree's splits, and add its mean to `means`. `latest` has a zero for each column. For each level, `path`
    has room for two words, its split and the next branch, and `reach` for one."""
    steps = plan.walker.steps
    node, branch, level, n_columns, reach[0] = root, 0, 0, 0, 1.0
    while True:
        if nodes.n_children[node]:
            level += 1
            path[2 * level], path[2 * level + 1] = len(plan.splits), 0
            reach[level] = reach[level - 1] * nodes.shares[node]
            split = add_split(plan, nodes, node, root + first_child_in(steps[2 * node + 1]))
            split.output, split.level, split.branch = output, level, branch
            split.earlier, latest[split.column] = latest[split.column], level
            n_columns += split.earlier == 0
            plan.n_levels, plan.most_columns = greater(plan.n_levels, level + 1), greater(plan.most_columns, n_columns)
        else:
            for field in range(plan.width):
                means[output + field] += reach[level] * nodes.shares[node] * nodes.values[node * plan.width + field]
        while level:
            split, branch = plan.splits.span()[path[2 * level]], path[2 * level + 1]
            if branch < split.n_children:
                node, path[2 * level + 1] = root + first_child_in(steps[2 * split.node + 1]) + branch, branch + 1
                break
            latest[split.column] = split.earlier
            n_columns -= split.earlier == 0
            level -= 1
        if level == 0:
            return


@kernel
def route_levels(walker: Walker, split: Split, keys: Ints, by_code: Ints, branches: Floats) -> None:
    """Where there are enough lanes to repay it, the split's levels are spread out by code, each with its branch and
    a mark of the split. The last item of `by_code` belongs to no level."""
    node, missing = split.node, split.missing
    start, stop = walker.level_start[node], walker.level_start[node + 1]
    codes, listed_branches = walker.level_code[start:stop], walker.level_branch[start:stop]
    if 0 < len(codes) <= LEVELS_PER_LANE * len(branches):
        mark, default, last = node + 1, walker.default[node], len(by_code) - 1
        for i in range(len(codes)):
            by_code[codes[i]] = pack(mark, listed_branches[i])
        for lane in range(len(branches)):
            found = by_code[lesser(keys[lane], last) if keys[lane] >= 0 else last]
            branch = 1.0 * (default + (slot_of(found) == mark) * (payload_of(found) - default))
            branches[lane] = missing if keys[lane] == MISSING else branch
        return
    key, branch = MISSING, missing
    for lane in range(len(branches)):
        if keys[lane] != key:  # A row's lanes are adjacent.
            key = keys[lane]
            branch = missing if key == MISSING else 1.0 * walker.branch(node, key)
        branches[lane] = branch


@inline
def arrive(split: Split, earlier_share: float, keys: Ints, levels: Floats, size: int, n: int) -> None:
    """Set the probabilities in the split's level, of `size` words and `n` lanes, and the branches of a cut."""
    branch, share, cut, missing = split.branch, split.share, split.cut, split.missing
    here, above = levels[split.level * size :], levels[(split.level - 1) * size :]
    earlier = levels[split.earlier * size :]
    for vector in range(n // LANES):
        i = vector * LANES
        key, chosen, known = load(keys, i), load(above, BRANCH * n + i), load(above, KNOWN * n + i)
        taken = where(chosen == branch, 1.0, where(chosen == 1.0 * BLEND, share, 0.0))
        store(here, BRANCH * n + i, where(key == MISSING, missing, where(key > cut, 1.0, 0.0)))
        store(here, TAKEN * n + i, taken)
        store(here, REACH * n + i, load(above, REACH * n + i) * (known * taken + (1.0 - known) * share))
        known = load(earlier, KNOWN * n + i)  # Bayes' rule, on the branch that the path took there.
        by_row = known * load(earlier, size + TAKEN * n + i)
        store(here, KNOWN * n + i, by_row / (by_row + ((1.0 - known) * earlier_share + TINY)))


@inline
def start_sums(table: Floats, branches: Floats, sums: Floats, n: int) -> None:
    """Set a split's two sums to what its leaves give."""
    own, blend, first, second = table[0], table[1], table[2], table[3]
    for vector in range(n // LANES):
        i = vector * LANES
        chosen = load(branches, i)
        no_branch = where(chosen == 1.0 * BLEND, blend, own)
        store(sums, i, where(chosen == 0.0, first, where(chosen == 1.0, second, no_branch)))
        store(sums, n + i, splat(blend))
    if len(table) > 4:
        for lane in range(n):
            sums[lane] = table[int(branches[lane]) - STOP]


@inline
def leave(split: Split, here: Floats, sums: Floats, above: Floats, gain: Floats, n: int) -> None:
    """Credit a split whose sums are complete to its column's `gain`, and add its expected value to the sums above."""
    share = split.share
    for vector in range(n // LANES):
        i = vector * LANES
        known, if_hidden = load(here, KNOWN * n + i), load(sums, n + i)
        added = known * (load(sums, i) - if_hidden)
        store(gain, i, load(gain, i) + load(here, REACH * n + i) * (1.0 - known) * added)
        store(above, i, load(above, i) + load(here, TAKEN * n + i) * (if_hidden + added))
        store(above, n + i, load(above, n + i) + share * (if_hidden + added))


@inline
def sweep(
    plan: ShapPlan, keys: Ints, levels: Floats, gains: Floats, path: Ints, by_code: Ints, width: int, n: int
) -> None:
    """Add every split's part to `gains`, which has `n` lanes for each column and output."""
    splits, tables, n_outputs = plan.splits.span(), plan.tables.span(), plan.n_outputs
    size, level = (SUMS + 2 * width) * n, 0
    for position in range(len(splits)):
        split, level = splits[position], level + 1
        path[level], here, length = position, levels[level * size :], split.n_children - STOP
        arrive(split, splits[path[split.earlier + 1]].share, keys[split.column * n :], levels, size, n)
        if split.by_level:
            route_levels(plan.walker, split, keys[split.column * n :], by_code, here[:n])
        for field in range(width):
            start_sums(tables[split.table + field * length :][:length], here, here[(SUMS + 2 * field) * n :], n)
        following = splits[position + 1].level if position + 1 < len(splits) else 1
        while level >= following:
            split, here, above = splits[path[level]], levels[level * size :], levels[(level - 1) * size :]
            for field in range(width):
                sums, gain = (SUMS + 2 * field) * n, (split.column * n_outputs + split.output + field) * n
                leave(split, here, here[sums:], above[sums:], gains[gain:], n)
            level -= 1


@entry
def attribute(
    plan: ShapPlan, columns: Columns, start: int, stop: int, block: int, scratch: Ints, by_code: Ints, out: Floats
) -> None:
    """Add the values of these rows to `out`, `block` lanes at a time. `by_code` starts as zeros.
    A row's points are summed in order, so the result does not depend on the blocks."""
    n_points, n_columns, n_outputs = len(plan.points), columns.n_columns, plan.n_outputs
    row_size, path = len(out) // columns.n_rows, scratch[len(scratch) - plan.n_levels :]
    for first in range(start * n_points, stop * n_points, block):
        n_used = lesser(block, stop * n_points - first)
        n = (n_used + LANES - 1) // LANES * LANES
        keys, floats = scratch[: n_columns * n], as_floats(scratch[n_columns * n :])
        gains, levels = clear(floats[: n_columns * n_outputs * n]), floats[n_columns * n_outputs * n :]
        clear(levels[: (SUMS + 2 * plan.width) * n])
        for lane in range(n):
            row, point = divmod(first + lesser(lane, n_used - 1), n_points)  # Spare lanes repeat the last.
            levels[REACH * n + lane], levels[KNOWN * n + lane] = 1.0, plan.points[point]
            for column in range(n_columns):
                place = column * n + lane
                keys[place] = keys[place - 1] if point and lane else columns.key(column, row)
        if n == LANES and plan.width == 1:  # A row or two. With constants, the short loops are compiled away.
            sweep(plan, keys, levels, gains, path, by_code, 1, LANES)
        else:
            sweep(plan, keys, levels, gains, path, by_code, plan.width, n)
        for lane in range(n_used):
            row, point = divmod(first + lane, n_points)
            for output in range(n_outputs):
                for column in range(n_columns):
                    gain = gains[(column * n_outputs + output) * n + lane]
                    out[row * row_size + plan.places[column] + output] += plan.weights[point] * gain
