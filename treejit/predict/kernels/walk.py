"""Sends rows down a flat tree.

A block of rows is converted to keys, and then all of its rows go down one step at a time. The steps do not
depend on each other and a numeric one has no branch, so the processor overlaps many of them.
"""

from treejit.primitives.cells import accumulate, clear
from treejit.primitives.keys import MISSING, UNSEEN, Columns, float_key
from treejit.runtime import Buffer, Bytes, Floats, Ints, Ints32, Struct, entry, inline, kernel
from treejit.runtime.intrinsics import as_floats, bits_float, float_bits, lesser

# A step is two words: the cut, and first child << CHILD_SHIFT | column << FLAG_BITS | flags. A leaf is its own child.
CHILD_SHIFT = 32
FLAG_BITS = 2
MISSING_RIGHT = 1
BY_LEVEL = 2  # Take `Walker.branch`.

FIRST_ROUTE = 2  # In a split's routes, the codes come after the missing value and the unseen level.
CODE_MASK = 2**31 - 1  # Leaves a code as it is, and makes MISSING 0 and UNSEEN 1.


@inline
def first_child_in(step: int) -> int:
    return step >> CHILD_SHIFT


@inline
def column_in(step: int) -> int:
    return (step & ((1 << CHILD_SHIFT) - 1)) >> FLAG_BITS


@inline
def route_of(key: int) -> int:
    """A level's place among a split's routes."""
    return (key & CODE_MASK) + FIRST_ROUTE * (key >= 0)


@inline
def branch_at_cut(key: int, cut: int, step: int) -> int:
    """1 for right and 0 for left, with no jump. MISSING is below every cut."""
    return (key > cut) | ((key == MISSING) & step & MISSING_RIGHT)


class Walker(Struct):
    """A tree in the form that rows walk through."""

    steps: Ints  # Two words for each node.
    depth: int  # No leaf is deeper.
    sure_depth: int  # Most rows go at least this deep.
    has_only_cuts: bool  # No step is BY_LEVEL, and every missing value has one branch.
    missing: Ints32  # By node: the branch for a missing value.
    default: Ints32  # By node: the branch for a level that is not listed.
    level_start: Ints  # A node lists `level_code[level_start[node] : level_start[node + 1]]`, ascending.
    level_code: Ints32
    level_branch: Ints32

    @kernel
    def listed_branch(self, node: int, key: int) -> int:
        """The branch for a key that is not missing, or -1 for a level that training did not bring here."""
        place = self.level_start[node]
        length = self.level_start[node + 1] - self.level_start[node]
        if length == 0:
            if key == UNSEEN:
                return -1
            return int(key > self.steps[2 * node])
        while length > 1:
            half = length >> 1
            place += half * (self.level_code[place + half] <= key)
            length -= half
        if self.level_code[place] == key:
            return self.level_branch[place]
        return -1

    @inline
    def branch(self, node: int, key: int) -> int:
        branch = self.missing[node] if key == MISSING else self.listed_branch(node, key)
        return branch if branch >= 0 else self.default[node]

    @inline
    def advance(self, steps: Ints, node: int, keys: Ints, stride: int) -> int:
        """The next node of one row, whose key in a column is `keys[column * stride]`."""
        column = column_in(steps[2 * node + 1])
        return self.follow(steps, node, keys[column * stride])

    @inline
    def follow(self, steps: Ints, node: int, key: int) -> int:
        """The child that a row with this key in the node's column goes to."""
        step = steps[2 * node + 1]
        if step & BY_LEVEL:
            return first_child_in(step) + self.branch(node, key)
        return first_child_in(step) + branch_at_cut(key, steps[2 * node], step)

    @inline
    def advance_all(self, keys: Ints, stride: int, nodes: Ints) -> None:
        """One step for each row, whose keys are `keys[column * stride + row]`."""
        steps = self.steps
        if self.has_only_cuts:  # Without the test for levels, a step takes a third less.
            for row in range(len(nodes)):
                step = steps[2 * nodes[row] + 1]
                key = keys[column_in(step) * stride + row]
                nodes[row] = first_child_in(step) + branch_at_cut(key, steps[2 * nodes[row]], step)
        else:
            for row in range(len(nodes)):
                nodes[row] = self.advance(steps, nodes[row], keys[row:], stride)

    @kernel
    def descend(self, keys: Ints, stride: int, nodes: Ints, active: Ints, start_depth: int) -> None:
        """Move `nodes` from that depth down to their leaves. `active` is scratch."""
        steps = self.steps
        n_active = len(nodes)
        for row in range(len(nodes)):
            active[row] = row
        for _ in range(start_depth, self.depth):
            n_moved = 0
            for i in range(n_active):
                row = active[i]
                node = self.advance(steps, nodes[row], keys[row:], stride)
                nodes[row] = node
                active[n_moved] = row
                n_moved += first_child_in(steps[2 * node + 1]) != node
            n_active = n_moved
            if n_active == 0:
                break

    @inline
    def write(self, keys: Ints, stride: int, nodes: Ints, table: Ints, out: Ints) -> None:
        """Copy the row of `table` for each of `nodes` to `out`."""
        width = len(table) // len(self.missing)
        for field in range(width):
            for row in range(len(nodes)):
                out[row * width + field] = table[nodes[row] * width + field]


class RoutedWalker(Walker):
    """Looks levels up in a table. That takes no search, and no branch between cuts and levels."""

    route_start: Ints  # By node; 0 for a cut.
    routes: Bytes  # For each split on levels: the branch of a missing value, of an unseen level, and of each code.

    @inline
    def advance(self, steps: Ints, node: int, keys: Ints, stride: int) -> int:
        step = steps[2 * node + 1]
        key = keys[column_in(step) * stride]
        # Both answers are worked out, and masks make the one that does not apply 0. So is `routes[0]`.
        level_mask = -((step & BY_LEVEL) // BY_LEVEL)
        place = route_of(key) & level_mask
        by_cut = branch_at_cut(key, steps[2 * node], step) & ~level_mask
        return first_child_in(step) + by_cut + self.routes[self.route_start[node] + place]


class MultiwayWalker(Walker):
    """Stops a row at a node that has no branch for it. ID3 and C4.5 predict from there."""

    shares: Floats  # By node: its part of its parent's weight. A missing value with no branch blends by these.
    n_children: Ints32
    pending: Buffer[Ints]  # Each thread needs a walker of its own.

    @inline
    def advance(self, steps: Ints, node: int, keys: Ints, stride: int) -> int:
        step = steps[2 * node + 1]
        key = keys[column_in(step) * stride]
        if step & BY_LEVEL or key == MISSING:
            branch = self.missing[node] if key == MISSING else self.listed_branch(node, key)
            if branch < 0:
                return node
            return first_child_in(step) + branch
        return first_child_in(step) + (key > steps[2 * node])

    @kernel
    def write(self, keys: Ints, stride: int, nodes: Ints, table: Ints, out: Ints) -> None:
        """Blend the values of all nodes that a row ends in. `pending` is a stack of nodes and their shares."""
        width = len(table) // len(self.missing)
        steps = self.steps
        values = as_floats(table)
        pending = self.pending.resize(2 * len(self.missing))
        for row in range(len(nodes)):
            blend = clear(as_floats(out)[row * width : (row + 1) * width])
            pending[0] = nodes[row]
            pending[1] = float_bits(1.0)
            top = 2
            while top:
                top -= 2
                node = pending[top]
                share = bits_float(pending[top + 1])
                while self.n_children[node] and self.advance(steps, node, keys[row:], stride) != node:
                    node = self.advance(steps, node, keys[row:], stride)
                step = steps[2 * node + 1]
                if self.n_children[node] and keys[column_in(step) * stride + row] == MISSING:
                    for child in range(first_child_in(step), first_child_in(step) + self.n_children[node]):
                        pending[top] = child
                        pending[top + 1] = float_bits(share * self.shares[child])
                        top += 2
                else:
                    accumulate(blend, values[node * width :], share)


@entry
def walk(
    walker: Walker, columns: Columns, start: int, stop: int, block: int, scratch: Ints, table: Ints, out: Ints
) -> None:
    """Copy the row of `table` that belongs to each row's leaf to `out`. Any 8-byte values will do."""
    width = len(table) // len(walker.missing)
    stride = len(scratch) // (columns.n_columns + 3)
    keys = scratch[2 * stride :]
    for first in range(start, stop, block):
        length = lesser(block, stop - first)
        nodes = scratch[:length]
        for column in range(columns.n_columns):
            columns.load(column, first, keys[column * stride : column * stride + length])
        for row in range(length):
            nodes[row] = 0
        # The next block's values come from memory while this one's rows walk.
        n_next = lesser(block, stop - first - length)
        for depth in range(walker.sure_depth):
            for column in range(depth, columns.n_columns, walker.sure_depth):
                columns.fetch_run(column, first + length, n_next)
            walker.advance_all(keys, stride, nodes)
        walker.descend(keys, stride, nodes, scratch[stride:], walker.sure_depth)
        walker.write(keys, stride, nodes, table, out[first * width :])


@entry
def walk_one(walker: Walker, is_float: Bytes, words: Ints, table: Ints) -> int:
    """The node that one row reaches. `words` holds a key for each column, or a float that is turned into one here.
    After them come two spare words, and space for the row's part of `table`."""
    n_columns = len(is_float)
    for column in range(n_columns):
        if is_float[column]:
            words[column] = float_key(bits_float(words[column]))
    nodes = words[n_columns : n_columns + 1]
    nodes[0] = 0
    walker.descend(words, 1, nodes, words[n_columns + 1 :], 0)
    walker.write(words, 1, nodes, table, words[n_columns + 2 :])
    return nodes[0]
