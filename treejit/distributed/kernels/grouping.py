"""Keeps one partition's rows listed by node while a tree grows, so that a new level costs one step for each row."""

from treejit.predict.kernels.walk import Walker, column_in, first_child_in
from treejit.primitives.keys import BLOCK, Columns
from treejit.runtime import Buffer, Bytes, Ints, Records, Struct, entry, inline
from treejit.runtime.intrinsics import lesser


class Group(Struct):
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
        steps, spare, n_right = walker.steps, self.spare.resize(len(rows)), 0
        for first in range(0, len(rows), BLOCK):
            keys = self.keys.resize(lesser(BLOCK, len(rows) - first))
            self.columns.gather(column_in(steps[2 * node + 1]), rows[first : first + len(keys)], keys)
            for i in range(len(keys)):
                rows[first + i - n_right] = spare[n_right] = rows[first + i]
                n_right += walker.advance(steps, node, keys[i:], 0) - first_child_in(steps[2 * node + 1])
        for i in range(n_right):
            rows[len(rows) - n_right + i] = spare[i]
        return len(rows) - n_right


@entry
def follow_splits(grouping: Grouping, walker: Walker, is_followed: Bytes, group_of: Ints) -> None:
    """Divide the rows at each followed split, unless that was done before, and set `group_of` its children."""
    for node in range(len(is_followed)):
        if not is_followed[node]:
            continue
        if not grouping.groups.span()[group_of[node]].first_child:
            children = grouping.groups.extend(2)
            group, left, right = grouping.groups.span()[group_of[node]], children[0], children[1]
            n_left = grouping.divide(grouping.rows[group.start : group.stop], walker, node)
            left.stop = right.start = group.start + n_left
            left.start, right.stop, left.first_child, right.first_child = group.start, group.stop, 0, 0
            group.first_child = len(grouping.groups) - 2
        for branch in range(2):
            child = first_child_in(walker.steps[2 * node + 1]) + branch
            group_of[child] = grouping.groups.span()[group_of[node]].first_child + branch
