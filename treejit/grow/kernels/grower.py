"""The node loop, which every kind of tree shares.

Growth is depth first, on a stack of frames. A frame's rows lie in *lanes* of equal length:

    | fractions | members | branches | sorted list of column 0 | sorted list of column 1 | ... |
      (multiway)            (multiway)  (once the frame is sorted)

Dividing a frame compacts every lane in place for the larger child, and copies the smaller child's entries to
a new frame on top. Lists stay sorted, so a subtree is sorted once. The stack is only log(rows) deep, and a
frame is self-contained, so the one at the bottom can be handed to another thread.
"""

import math

from treejit.grow.kernels.criteria.cells import CellCriterion
from treejit.grow.kernels.levels import NodeLevels
from treejit.grow.kernels.records import NONE, Frame, Job, Node
from treejit.primitives.entries import MISSING_RANK, pack, payload_of, slot_of
from treejit.primitives.keys import MISSING
from treejit.primitives.random import scramble
from treejit.primitives.sorting import Sorter
from treejit.runtime import Buffer, Bytes, Floats, Ints, Records, Struct, entry, inline, kernel
from treejit.runtime.intrinsics import float_bits, greater, lesser

NEW, OPENED, READY = range(3)  # A frame's stages.
DONE, PAUSED, CAN_SHARE, NEEDS_HISTOGRAM = range(4)  # Why `grow` returned.
LEFT, RIGHT = 1, 2  # Bits of `sides`. A fractional row has both.

VALUES_WORTH_SHARING = 16_000


class Grower(Struct):
    job: Job
    criterion: CellCriterion  # A `RowwiseGrower` takes any `Criterion`.
    sorter: Sorter
    levels: NodeLevels
    worker: int
    member_list: int
    root_in_place: bool  # Each of the root's slots is its row.
    first_list: int  # The number of lanes before the sorted lists.

    frames: Buffer[Records[Frame]]
    bottom: int  # Frames below this were handed over.
    arena: Buffer[Ints]
    histograms: Buffer[Floats]  # One for each place on the stack.
    histogram_size: int
    sides: Buffer[Bytes]  # By slot.
    rows: Buffer[Ints]  # By slot.
    left: Buffer[Floats]  # Cells to work in.
    absent: Buffer[Floats]

    nodes: Buffer[Records[Node]]
    values: Buffer[Floats]
    routes: Buffer[Ints]  # pack(level code, branch), for each split on levels in turn.

    def split(self, frame: Frame, node: Node) -> bool:
        """Choose a split and write it to `node`, or return False."""
        raise NotImplementedError

    def divide(self, frame: Frame) -> None:
        """Call `part` to send some of the frame's branches each way."""
        raise NotImplementedError

    @inline
    def weigh(self, frame: Frame) -> None:
        self.criterion.load_weights(self.row_list(frame, self.member_list), frame.n_slots)

    @inline
    def plan(self, frame: Frame) -> bool:
        """Follows `open`. Returns True to ask for other threads' help before `prepare`."""
        return False

    @inline
    def prepare(self, frame: Frame) -> None:
        pass

    @inline
    def row_list(self, frame: Frame, index: int) -> Ints:
        start = frame.start + index * frame.size
        return self.arena.span()[start : start + frame.size]

    @inline
    def may_split(self, frame: Frame) -> bool:
        return frame.depth < self.job.max_depth and frame.size >= self.job.min_split

    @inline
    def plant(self, size: int, seed: int) -> Ints:
        """Start a tree. Returns its lanes, to be filled."""
        frame = self.frames.resize(1)[0]
        frame.start, frame.size, frame.n_lists, frame.is_sorted, frame.stage = 0, size, self.first_list, False, NEW
        frame.parent, frame.branch, frame.n_branches, frame.depth, frame.seed = NONE, 0, 1, 0, seed
        frame.bottleneck, frame.centre, frame.lower, frame.upper, frame.constant = math.inf, 0.0, -math.inf, math.inf, 0
        frame.has_histogram, frame.owes_sibling, frame.magnitude, frame.mass = False, False, 0.0, 0.0
        return self.arena.resize(self.first_list * size)

    @inline
    def open(self, frame: Frame) -> None:
        """Describe the frame's rows, and record them as a leaf."""
        criterion, members = self.criterion, self.row_list(frame, self.member_list)
        if not frame.is_sorted:
            frame.n_slots = frame.size
            for i in range(len(members)):
                members[i] = pack(i, payload_of(members[i]))
        self.weigh(frame)
        criterion.lower, criterion.upper = frame.lower, frame.upper
        criterion.describe(members, frame.n_slots, frame.centre)
        criterion.write_value(self.values.extend(criterion.n_values))
        node = self.nodes.extend(1)[0]
        node.start_as_leaf(frame.parent, frame.branch, frame.size, criterion.weight)
        node.impurity = criterion.impurity / criterion.weight

    @kernel
    def sort_lists(self, frame: Frame) -> None:
        """Give the frame a sorted list for each ordered column, with missing rows last."""
        job, sorter, size = self.job, self.sorter, frame.size
        frame.n_lists, frame.is_sorted = self.first_list + job.n_ordered, True
        self.arena.resize(frame.start + frame.n_lists * size)
        members, index = self.row_list(frame, self.member_list), self.first_list
        keys, slots = sorter.keys.resize(size), sorter.items.resize(size)
        for column in range(job.columns.n_columns):
            if job.n_levels[column] or job.stop:
                continue
            entries, n_known = self.row_list(frame, index), 0
            index += 1
            job.columns.gather(column, members, keys)
            for slot in range(size):
                key = keys[slot]
                keys[n_known], slots[n_known] = key, slot
                entries[size - 1 - slot + n_known] = pack(slot, MISSING_RANK)
                n_known += key != MISSING
            sorter.sort(n_known)
            write_ranks(keys[:n_known], slots, entries)

    @inline
    def rows_by_slot(self, frame: Frame) -> Ints:
        members, rows = self.row_list(frame, self.member_list), self.rows.resize(frame.n_slots)
        for i in range(len(members)):
            rows[slot_of(members[i])] = payload_of(members[i])
        return rows

    @inline
    def sum_missing(self, entries: Ints, cell: Floats) -> int:
        """Add a sorted list's missing rows to `cell`, and return how many others it has."""
        n_known = len(entries)
        while n_known and payload_of(entries[n_known - 1]) == MISSING_RANK:
            n_known -= 1
            self.criterion.add_row(cell, slot_of(entries[n_known]))
        return n_known

    @kernel
    def part(self, frame: Frame, n_left: int, n_right: int, left_branches: int) -> None:
        """Replace the frame by two, as `sides` says. The first `left_branches` branches go left."""
        if frame.depth >= self.job.max_depth and frame.n_branches == 2:
            frame.n_lists = self.member_list + 1  # Leaves need no lists.
        size, n_lists, position = frame.size, frame.n_lists, len(self.frames)
        frames = self.frames.resize(position + 1)
        frames[position] = frames[position - 1]
        large, small = frames[position - 1], frames[position]
        left, right = (small, large) if n_left < n_right else (large, small)
        left.size, right.size, small.start = n_left, n_right, large.start + n_lists * size
        left.n_branches, left.seed, right.seed = left_branches, scramble(left.seed + 1), scramble(right.seed + 2)
        right.branch, right.n_branches = right.branch + left_branches, right.n_branches - left_branches
        small.has_histogram, small.owes_sibling = False, large.has_histogram
        arena, sides = self.arena.resize(small.start + n_lists * small.size + 1), self.sides.span()
        self.part_fractions(arena[large.start :], arena[small.start :], size, n_left < n_right)
        # All lanes at once, without a branch: write each entry to both sides, and keep it where it belongs.
        kept, moved = large.start + self.member_list * large.size, small.start + self.member_list * small.size
        moves = 0 if n_left < n_right else 1
        for i in range(large.start + self.member_list * size, small.start):
            item = arena[i]
            side = sides[slot_of(item)]
            arena[kept] = arena[moved] = item
            kept, moved = kept + ((side >> (1 - moves)) & 1), moved + ((side >> moves) & 1)

    @inline
    def part_fractions(self, large: Ints, small: Ints, size: int, small_is_left: bool) -> None:
        pass

    @inline
    def can_share(self) -> bool:
        frames, least = self.frames.span(), VALUES_WORTH_SHARING // greater(self.job.columns.n_columns, 1)
        return len(frames) > self.bottom + 1 and lesser(frames[self.bottom].size, frames[self.bottom + 1].size) > least


@inline
def write_ranks(keys: Ints, slots: Ints, entries: Ints) -> None:
    rank, previous = 0, MISSING
    for i in range(len(keys)):
        rank, previous = rank + (keys[i] != previous), keys[i]
        entries[i] = pack(slots[i], rank)


@entry
def plant(grower: Grower, rows: Ints, size: int) -> None:
    """Start a tree on `rows` or, if there are none, on the first `size`."""
    lanes, in_place = grower.plant(size, 0), True
    for i in range(size):
        lanes[i] = float_bits(1.0)  # The fractions, if there is such a lane.
        lanes[grower.member_list * size + i] = row = rows[i] if len(rows) else i
        in_place &= row == i
    grower.root_in_place = in_place


@entry
def grow(grower: Grower, budget: int) -> int:
    """Work through the stack, for about `budget` cells."""
    job = grower.job
    grower.left.resize(grower.criterion.width)
    grower.absent.resize(grower.criterion.width)
    while len(grower.frames) > grower.bottom:
        frame = grower.frames.span()[len(grower.frames) - 1]
        if frame.n_branches == 1:
            if frame.stage == NEW:
                grower.open(frame)
                frame.stage = OPENED
                if grower.plan(frame):
                    return NEEDS_HISTOGRAM
            if frame.stage == OPENED:
                grower.prepare(frame)
                frame.stage = READY
            if job.stop or budget < 0:
                return PAUSED
            if job.idle > 0 and grower.can_share():
                return CAN_SHARE
            budget -= frame.size * (job.columns.n_columns + 1)
            position = len(grower.nodes) - 1
            node = grower.nodes.span()[position]
            if grower.criterion.pure or not grower.may_split(frame) or not grower.split(frame, node):
                grower.frames.resize(len(grower.frames) - 1)
                continue
            frame.parent, frame.branch, frame.n_branches = position * job.n_workers + grower.worker, 0, node.n_children
            frame.depth, frame.centre, frame.stage = frame.depth + 1, grower.criterion.centre, NEW
        grower.divide(frame)
    return DONE
