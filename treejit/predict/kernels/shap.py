"""Path-dependent TreeSHAP, as an integral.

Let each feature be known with probability t. A feature's Shapley value is the integral, over t from 0 to 1, of what
knowing it adds to the expected prediction. That is a polynomial in t, so a few Gauss-Legendre points give it exactly.
For one row and one point, a single pass over the tree finds it for every feature. A split has

    reach      the probability of getting to it
    known      the probability that its feature is known, given that we got here: t, unless the path has tested it
    if_known   the expected value below, when the row picks the branch
    if_hidden  the same, when each branch is taken by its share of the training weight

and adds `reach * known * (1 - known) * (if_known - if_hidden) / (t * (1 - t))` to its feature. All of these are
probabilities or averages, so depth costs no accuracy. All pairs of a row and a point take the same steps, so
each pair gets a lane of a vector.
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

# The *stack* has a frame for each depth of the path. A frame has a run of lanes for each of these, and then two for
# each value: if_known and if_hidden. TAKEN is the part of the row that comes here if the parent's feature is known.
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
    depth: int  # 1 for a root. Depth 0 stands for a split above it that sends everything its way.
    earlier: int  # The depth of the nearest split above it on the same column, or 0.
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
    n_frames: int  # That the stack needs.
    most_columns: int  # Different ones on any path.
    points: Floats
    weights: Floats  # Of the points, times the ensemble's scale and over t * (1 - t).


@kernel
def add_split(plan: ShapPlan, nodes: Nodes, node: int, first_child: int) -> Split:
    """Append the node's split to the plan, with its tables."""
    split = plan.splits.extend(1)[0]
    step = plan.walker.steps[2 * node : 2 * node + 2]
    split.node = node
    split.column = column_in(step[1])
    split.cut = step[0]
    split.by_level = step[1] & BY_LEVEL
    split.missing = plan.walker.missing[node]
    split.share = nodes.shares[node]
    split.n_children = nodes.n_children[node]
    split.table = len(plan.tables)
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
    """List a tree's splits, and add its mean to `means`. `latest` has a zero for each column. For each depth, `path`
    holds two words, its split and the next branch, and `reach` holds one."""
    steps = plan.walker.steps
    node = root
    branch = 0
    depth = 0
    n_columns = 0
    reach[0] = 1.0
    while True:
        if nodes.n_children[node]:
            depth += 1
            path[2 * depth] = len(plan.splits)
            path[2 * depth + 1] = 0
            reach[depth] = reach[depth - 1] * nodes.shares[node]
            split = add_split(plan, nodes, node, first_child_in(steps[2 * node + 1]))
            split.output = output
            split.depth = depth
            split.branch = branch
            split.earlier = latest[split.column]
            latest[split.column] = depth
            n_columns += split.earlier == 0
            plan.n_frames = greater(plan.n_frames, depth + 1)
            plan.most_columns = greater(plan.most_columns, n_columns)
        else:
            for field in range(plan.width):
                means[output + field] += reach[depth] * nodes.shares[node] * nodes.values[node * plan.width + field]
        while depth:
            split = plan.splits.span()[path[2 * depth]]
            branch = path[2 * depth + 1]
            if branch < split.n_children:
                node = first_child_in(steps[2 * split.node + 1]) + branch
                path[2 * depth + 1] = branch + 1
                break
            latest[split.column] = split.earlier
            n_columns -= split.earlier == 0
            depth -= 1
        if depth == 0:
            return


@kernel
def route_levels(walker: Walker, split: Split, keys: Ints, by_code: Ints, branches: Floats) -> None:
    """Where there are enough lanes to repay it, the split's levels are laid out by code, each with its branch and
    a mark of the split. The last item of `by_code` belongs to no level."""
    node = split.node
    missing = split.missing
    start = walker.level_start[node]
    stop = walker.level_start[node + 1]
    codes = walker.level_code[start:stop]
    listed_branches = walker.level_branch[start:stop]
    if 0 < len(codes) <= LEVELS_PER_LANE * len(branches):
        mark = node + 1
        default = walker.default[node]
        last = len(by_code) - 1
        for i in range(len(codes)):
            by_code[codes[i]] = pack(mark, listed_branches[i])
        for lane in range(len(branches)):
            code = lesser(keys[lane], last) if keys[lane] >= 0 else last
            found = by_code[code]
            is_listed = slot_of(found) == mark
            branch = 1.0 * (default + is_listed * (payload_of(found) - default))  # A jump could not be predicted.
            branches[lane] = missing if keys[lane] == MISSING else branch
        return
    key = MISSING
    branch = missing
    for lane in range(len(branches)):
        if keys[lane] != key:  # A row's lanes are adjacent.
            key = keys[lane]
            branch = missing if key == MISSING else 1.0 * walker.branch(node, key)
        branches[lane] = branch


@inline
def arrive(split: Split, earlier_share: float, keys: Ints, stack: Floats, size: int, n_lanes: int) -> None:
    """Set the probabilities in the split's frame, of `size` words and `n_lanes` lanes, and the branches of a cut."""
    branch = split.branch
    share = split.share
    cut = split.cut
    missing = split.missing
    here = stack[split.depth * size :]
    above = stack[(split.depth - 1) * size :]
    earlier = stack[split.earlier * size :]
    for vector in range(n_lanes // LANES):
        i = vector * LANES
        key = load(keys, i)
        chosen = load(above, BRANCH * n_lanes + i)
        known = load(above, KNOWN * n_lanes + i)
        taken = where(chosen == branch, 1.0, where(chosen == 1.0 * BLEND, share, 0.0))
        store(here, BRANCH * n_lanes + i, where(key == MISSING, missing, where(key > cut, 1.0, 0.0)))
        store(here, TAKEN * n_lanes + i, taken)
        store(here, REACH * n_lanes + i, load(above, REACH * n_lanes + i) * (known * taken + (1.0 - known) * share))
        known = load(earlier, KNOWN * n_lanes + i)  # Bayes' rule, on the branch that the path took there.
        by_row = known * load(earlier, size + TAKEN * n_lanes + i)
        store(here, KNOWN * n_lanes + i, by_row / (by_row + ((1.0 - known) * earlier_share + TINY)))


@inline
def start_sums(table: Floats, branches: Floats, sums: Floats, n_lanes: int) -> None:
    """Set a split's two sums to what its leaves give."""
    own = table[0]
    blend = table[1]
    first = table[2]
    second = table[3]
    for vector in range(n_lanes // LANES):
        i = vector * LANES
        chosen = load(branches, i)
        no_branch = where(chosen == 1.0 * BLEND, blend, own)
        store(sums, i, where(chosen == 0.0, first, where(chosen == 1.0, second, no_branch)))
        store(sums, n_lanes + i, splat(blend))
    if len(table) > 2 - STOP:  # More than two branches.
        for lane in range(n_lanes):
            sums[lane] = table[int(branches[lane]) - STOP]


@inline
def leave(split: Split, here: Floats, sums: Floats, above: Floats, gain: Floats, n_lanes: int) -> None:
    """Credit a split whose sums are complete to its column's `gain`, and add its expected value to the sums above."""
    share = split.share
    for vector in range(n_lanes // LANES):
        i = vector * LANES
        known = load(here, KNOWN * n_lanes + i)
        if_hidden = load(sums, n_lanes + i)
        added = known * (load(sums, i) - if_hidden)
        store(gain, i, load(gain, i) + load(here, REACH * n_lanes + i) * (1.0 - known) * added)
        store(above, i, load(above, i) + load(here, TAKEN * n_lanes + i) * (if_hidden + added))
        store(above, n_lanes + i, load(above, n_lanes + i) + share * (if_hidden + added))


@inline
def sweep(
    plan: ShapPlan, keys: Ints, stack: Floats, gains: Floats, path: Ints, by_code: Ints, width: int, n_lanes: int
) -> None:
    """Add every split's part to `gains`, which has `n_lanes` lanes for each column and output."""
    splits = plan.splits.span()
    tables = plan.tables.span()
    n_outputs = plan.n_outputs
    size = (SUMS + 2 * width) * n_lanes
    depth = 0
    for position in range(len(splits)):
        split = splits[position]
        depth += 1
        path[depth] = position
        here = stack[depth * size :]
        length = split.n_children - STOP
        arrive(split, splits[path[split.earlier + 1]].share, keys[split.column * n_lanes :], stack, size, n_lanes)
        if split.by_level:
            route_levels(plan.walker, split, keys[split.column * n_lanes :], by_code, here[:n_lanes])
        for field in range(width):
            table = tables[split.table + field * length :][:length]
            start_sums(table, here, here[(SUMS + 2 * field) * n_lanes :], n_lanes)
        next_depth = splits[position + 1].depth if position + 1 < len(splits) else 1
        while depth >= next_depth:
            split = splits[path[depth]]
            here = stack[depth * size :]
            above = stack[(depth - 1) * size :]
            for field in range(width):
                sums = (SUMS + 2 * field) * n_lanes
                gain = (split.column * n_outputs + split.output + field) * n_lanes
                leave(split, here, here[sums:], above[sums:], gains[gain:], n_lanes)
            depth -= 1


@entry
def attribute(
    plan: ShapPlan, columns: Columns, start: int, stop: int, block: int, scratch: Ints, by_code: Ints, out: Floats
) -> None:
    """Add the values of these rows to `out`, `block` lanes at a time. `by_code` starts as zeros.
    A row's points are summed in order, so the result does not depend on the blocks."""
    n_points = len(plan.points)
    n_columns = columns.n_columns
    n_outputs = plan.n_outputs
    row_size = len(out) // columns.n_rows
    path = scratch[len(scratch) - plan.n_frames :]
    for first in range(start * n_points, stop * n_points, block):
        n_used = lesser(block, stop * n_points - first)
        n_lanes = (n_used + LANES - 1) // LANES * LANES
        keys = scratch[: n_columns * n_lanes]
        floats = as_floats(scratch[n_columns * n_lanes :])
        gains = clear(floats[: n_columns * n_outputs * n_lanes])
        stack = floats[n_columns * n_outputs * n_lanes :]
        clear(stack[: (SUMS + 2 * plan.width) * n_lanes])
        for lane in range(n_lanes):
            row, point = divmod(first + lesser(lane, n_used - 1), n_points)  # Spare lanes repeat the last.
            stack[REACH * n_lanes + lane] = 1.0
            stack[KNOWN * n_lanes + lane] = plan.points[point]
            for column in range(n_columns):
                place = column * n_lanes + lane
                if point and lane:  # The same row as in the lane before.
                    keys[place] = keys[place - 1]
                else:
                    keys[place] = columns.key(column, row)
        if n_lanes == LANES and plan.width == 1:  # A row or two. With constants, the short loops are compiled away.
            sweep(plan, keys, stack, gains, path, by_code, 1, LANES)
        else:
            sweep(plan, keys, stack, gains, path, by_code, plan.width, n_lanes)
        for lane in range(n_used):
            row, point = divmod(first + lane, n_points)
            for output in range(n_outputs):
                for column in range(n_columns):
                    gain = gains[(column * n_outputs + output) * n_lanes + lane]
                    out[row * row_size + plan.places[column] + output] += plan.weights[point] * gain
