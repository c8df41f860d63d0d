"""Keeps one partition's rows listed by node while a tree grows, so that one more depth costs one step for each row."""

from treejit.predict.kernels.walk import Walker, column_in, first_child_in
from treejit.primitives.keys import BLOCK, Columns
from treejit.primitives.partitioning import join_sides, place_row
from treejit.runtime import Buffer, Bytes, Ints, Records, Struct, entry, inline
from treejit.runtime.intrinsics import lesser


class Group(Struct):
    """A stretch of `Grouping.rows`."""

    start: int
    stop: int
    first_child: int  # 0 until the group is divided.


class Grouping(Struct):
    """A group stands for a path from the root. Node numbers may change as a tree grows; its splits may not."""

    columns: Columns
    rows: Ints  # Ascending within each group that is not divided.
    groups: Buffer[Records[Group]]
    keys: Buffer[Ints]
    spare: Buffer[Ints]

    @inline
    def divide(self, rows: Ints, walker: Walker, node: int) -> int:
        """Move the rows that go left to the front, and return their number."""
        steps = walker.steps
        column = column_in(steps[2 * node + 1])
        left_child = first_child_in(steps[2 * node + 1])
        spare = self.spare.resize(len(rows))
        n_right = 0
        for first in range(0, len(rows), BLOCK):
            keys = self.keys.resize(lesser(BLOCK, len(rows) - first))
            self.columns.gather(column, rows[first : first + len(keys)], keys)
            for i in range(len(keys)):
                side = walker.follow(steps, node, keys[i]) - left_child
                n_right = place_row(rows, spare, first + i, n_right, side)
        return join_sides(rows, spare, n_right)


@entry
def follow_splits(grouping: Grouping, walker: Walker, is_followed: Bytes, group_of: Ints) -> None:
    """Divide the rows at each followed split, unless that was done before, and set `group_of` its children."""
    for node in range(len(is_followed)):
        if not is_followed[node]:
            continue
        if not grouping.groups.span()[group_of[node]].first_child:
            children = grouping.groups.extend(2)
            group = grouping.groups.span()[group_of[node]]
            left = children[0]
            right = children[1]
            n_left = grouping.divide(grouping.rows[group.start : group.stop], walker, node)
            left.start = group.start
            left.stop = group.start + n_left
            left.first_child = 0
            right.start = left.stop
            right.stop = group.stop
            right.first_child = 0
            group.first_child = len(grouping.groups) - 2
        for branch in range(2):
            child = first_child_in(walker.steps[2 * node + 1]) + branch
            group_of[child] = grouping.groups.span()[group_of[node]].first_child + branch
