"""Sends rows down a flat tree.

A block of rows is converted to keys, and then all of its rows advance one level at a time. The steps do not
depend on each other and a numeric one has no branch, so the processor overlaps many of them.
"""

from treejit.primitives.cells import accumulate, clear
from treejit.primitives.keys import MISSING, UNSEEN, Columns, float_key
from treejit.runtime import Buffer, Bytes, Floats, Ints, Ints32, Struct, entry, inline, kernel
from treejit.runtime.intrinsics import as_floats, bits_float, float_bits, lesser

# A step is two words: the cut, and first child << 32 | column << 2 | flags. A leaf is its own first child.
MISSING_RIGHT = 1
BY_LEVEL = 2  # Take `Walker.branch`.


@inline
def first_child_in(step: int) -> int:
    return step >> 32


@inline
def column_in(step: int) -> int:
    return (step & 0xFFFFFFFF) >> 2


class Walker(Struct):
    steps: Ints
    depth: int  # No leaf is deeper.
    sure_depth: int  # Most rows go at least this deep.
    missing: Ints32  # By node: the branch for a missing value.
    default: Ints32  # By node: the branch for a level that is not listed.
    level_start: Ints  # A node lists `level_code[level_start[node] : level_start[node + 1]]`, ascending.
    level_code: Ints32
    level_branch: Ints32

    @kernel
    def listed_branch(self, node: int, key: int) -> int:
        """The branch for a key that is not missing, or -1 for a level that training did not bring here."""
        place, length = self.level_start[node], self.level_start[node + 1] - self.level_start[node]
        if length == 0:
            return -1 if key == UNSEEN else int(key > self.steps[2 * node])
        while length > 1:
            half = length >> 1
            place, length = place + half * (self.level_code[place + half] <= key), length - half
        return self.level_branch[place] if self.level_code[place] == key else -1

    @inline
    def branch(self, node: int, key: int) -> int:
        branch = self.missing[node] if key == MISSING else self.listed_branch(node, key)
        return branch if branch >= 0 else self.default[node]

    @inline
    def advance(self, steps: Ints, node: int, keys: Ints, stride: int) -> int:
        return self.follow(steps, node, keys[column_in(steps[2 * node + 1]) * stride])

    @inline
    def follow(self, steps: Ints, node: int, key: int) -> int:
        """The child that a row with this key in the node's column goes to."""
        step = steps[2 * node + 1]
        if step & BY_LEVEL:
            return first_child_in(step) + self.branch(node, key)
        return first_child_in(step) + ((key > steps[2 * node]) | ((key == MISSING) & step))

    @kernel
    def descend(self, keys: Ints, stride: int, nodes: Ints, active: Ints) -> None:
        """Set `nodes` to the leaves of rows whose keys are `keys[column * stride + row]`."""
        steps, n_active = self.steps, len(nodes)
        for row in range(len(nodes)):
            nodes[row], active[row] = 0, row
        for _ in range(self.sure_depth):
            for row in range(len(nodes)):
                nodes[row] = self.advance(steps, nodes[row], keys[row:], stride)
        for _ in range(self.sure_depth, self.depth):
            n_moved = 0
            for i in range(n_active):
                row = active[i]
                node = self.advance(steps, nodes[row], keys[row:], stride)
                nodes[row], active[n_moved] = node, row
                n_moved += first_child_in(steps[2 * node + 1]) != node
            n_active = n_moved
            if n_active == 0:
                break

    @inline
    def write(self, keys: Ints, stride: int, nodes: Ints, table: Ints, out: Ints) -> None:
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
        key, by_level = keys[column_in(step) * stride], (step >> 1) & 1
        place = ((key & 0x7FFFFFFF) + 2 * (key >= 0)) & -by_level
        by_cut = ((key > steps[2 * node]) | ((key == MISSING) & step)) & (by_level - 1)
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
            return first_child_in(step) + branch if branch >= 0 else node
        return first_child_in(step) + (key > steps[2 * node])

    @kernel
    def write(self, keys: Ints, stride: int, nodes: Ints, table: Ints, out: Ints) -> None:
        width, steps, values = len(table) // len(self.missing), self.steps, as_floats(table)
        pending = self.pending.resize(2 * len(self.missing))
        for row in range(len(nodes)):
            blend = clear(as_floats(out)[row * width : (row + 1) * width])
            pending[0], pending[1], top = nodes[row], float_bits(1.0), 2
            while top:
                top -= 2
                node, share = pending[top], bits_float(pending[top + 1])
                while self.n_children[node] and self.advance(steps, node, keys[row:], stride) != node:
                    node = self.advance(steps, node, keys[row:], stride)
                step = steps[2 * node + 1]
                if self.n_children[node] and keys[column_in(step) * stride + row] == MISSING:
                    for child in range(first_child_in(step), first_child_in(step) + self.n_children[node]):
                        pending[top], pending[top + 1] = child, float_bits(share * self.shares[child])
                        top += 2
                else:
                    accumulate(blend, values[node * width :], share)


@entry
def walk(
    walker: Walker, columns: Columns, start: int, stop: int, block: int, scratch: Ints, table: Ints, out: Ints
) -> None:
    """Copy the row of `table` that belongs to each row's leaf to `out`. Any 8-byte values will do."""
    width, stride = len(table) // len(walker.missing), len(scratch) // (columns.n_columns + 3)
    keys = scratch[2 * stride :]
    for first in range(start, stop, block):
        length = lesser(block, stop - first)
        nodes = scratch[:length]
        for column in range(columns.n_columns):
            columns.load(column, first, keys[column * stride : column * stride + length])
        walker.descend(keys, stride, nodes, scratch[stride:])
        walker.write(keys, stride, nodes, table, out[first * width :])


@entry
def walk_one(walker: Walker, is_float: Bytes, cells: Ints, table: Ints) -> int:
    """The node that one row reaches. Its cells hold keys, or floats that are turned into keys here. After them
    come two spare words, and room for the row's part of `table`."""
    n_columns = len(is_float)
    for column in range(n_columns):
        if is_float[column]:
            cells[column] = float_key(bits_float(cells[column]))
    nodes = cells[n_columns : n_columns + 1]
    walker.descend(cells, 1, nodes, cells[n_columns + 1 :])
    walker.write(cells, 1, nodes, table, cells[n_columns + 2 :])
    return nodes[0]
