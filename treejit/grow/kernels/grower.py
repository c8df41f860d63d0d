"""The node loop, which every kind of tree shares.

Growth is depth first, on a stack of frames. A frame's rows lie in the arena, in *row lists* of equal length:

    | fractions | members | branches | sorted list of column 0 | sorted list of column 1 | ... |
      (multiway)            (multiway)  (once the frame is sorted)

Dividing a frame compacts every list in place for the larger child, and copies the smaller child's entries to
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

# The bits of a row's side. A fractional row has both.
LEFT_BIT, RIGHT_BIT = range(2)
LEFT = 1 << LEFT_BIT
RIGHT = 1 << RIGHT_BIT

VALUES_WORTH_SHARING = 16_000


class Grower(Struct):
    job: Job
    criterion: CellCriterion  # A `RowwiseGrower` takes any `Criterion`.
    sorter: Sorter
    levels: NodeLevels
    worker: int
    member_list: int  # Which row list has the members.
    root_in_place: bool  # Each of the root's slots is its row.
    first_list: int  # The number of row lists before the sorted lists.

    frames: Buffer[Records[Frame]]
    bottom: int  # Frames below this were handed over.
    arena: Buffer[Ints]  # The row lists of all frames.
    histograms: Buffer[Floats]  # One for each place on the stack.
    histogram_size: int
    sides: Buffer[Bytes]  # By slot: LEFT, RIGHT or both.
    rows: Buffer[Ints]  # By slot: the row's number.
    left: Buffer[Floats]  # A cell in which to sum a left side,
    absent: Buffer[Floats]  # and one for the missing rows.

    nodes: Buffer[Records[Node]]
    values: Buffer[Floats]  # `n_values` for each node.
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
        """Start a tree. Returns its row lists, to be filled."""
        frame = self.frames.resize(1)[0]
        frame.start = 0
        frame.size = size
        frame.n_lists = self.first_list
        frame.is_sorted = False
        frame.stage = NEW
        frame.parent = NONE
        frame.branch = 0
        frame.n_branches = 1
        frame.depth = 0
        frame.seed = seed
        frame.bottleneck = math.inf
        frame.centre = 0.0
        frame.lower = -math.inf
        frame.upper = math.inf
        frame.constant = 0
        frame.has_histogram = False
        frame.owes_sibling = False
        frame.magnitude = 0.0
        frame.mass = 0.0
        return self.arena.resize(self.first_list * size)

    @inline
    def describe(self, frame: Frame) -> None:
        members = self.row_list(frame, self.member_list)
        if not frame.is_sorted:
            frame.n_slots = frame.size
            number_slots(members)
        self.weigh(frame)
        self.criterion.describe(members, frame.n_slots, frame.centre)

    @inline
    def side_place(self, entry: int, position: int) -> int:
        """Where a member's side is in `sides`."""
        return slot_of(entry)

    @inline
    def open(self, frame: Frame) -> None:
        """Describe the frame's rows, and record them as a leaf."""
        criterion = self.criterion
        criterion.lower = frame.lower
        criterion.upper = frame.upper
        self.describe(frame)
        criterion.write_value(self.values.extend(criterion.n_values))
        node = self.nodes.extend(1)[0]
        node.start_as_leaf(frame.parent, frame.branch, frame.size, criterion.weight)
        node.impurity = criterion.impurity / criterion.weight

    @kernel
    def sort_lists(self, frame: Frame) -> None:
        """Give the frame a sorted list for each ordered column, with missing rows last."""
        job = self.job
        sorter = self.sorter
        size = frame.size
        frame.n_lists = self.first_list + job.n_ordered
        frame.is_sorted = True
        self.arena.resize(frame.start + frame.n_lists * size)
        members = self.row_list(frame, self.member_list)
        index = self.first_list
        keys = sorter.keys.resize(size)
        slots = sorter.items.resize(size)
        for column in range(job.columns.n_columns):
            if job.n_levels[column] or job.stop:
                continue
            entries = self.row_list(frame, index)
            index += 1
            job.columns.gather(column, members, keys)
            n_known = 0
            for slot in range(size):  # No branch: a row is written as both known and missing, and counted as one.
                key = keys[slot]
                keys[n_known] = key
                slots[n_known] = slot
                n_missing = slot - n_known
                entries[size - 1 - n_missing] = pack(slot, MISSING_RANK)
                n_known += key != MISSING
            sorter.sort(n_known)
            write_ranks(keys[:n_known], slots, entries)

    @inline
    def rows_by_slot(self, frame: Frame) -> Ints:
        members = self.row_list(frame, self.member_list)
        rows = self.rows.resize(frame.n_slots)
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
        size = frame.size
        n_lists = frame.n_lists
        top = len(self.frames)
        frames = self.frames.resize(top + 1)  # This may move `frame`.
        frames[top] = frames[top - 1]
        large = frames[top - 1]
        small = frames[top]
        small_is_left = n_left < n_right
        if small_is_left:
            left = small
            right = large
            small_bit = LEFT_BIT
            large_bit = RIGHT_BIT
        else:
            left = large
            right = small
            small_bit = RIGHT_BIT
            large_bit = LEFT_BIT
        left.size = n_left
        left.n_branches = left_branches
        left.seed = scramble(left.seed + 1)
        right.size = n_right
        right.branch += left_branches
        right.n_branches -= left_branches
        right.seed = scramble(right.seed + 2)
        small.start = large.start + n_lists * size
        small.has_histogram = False
        small.owes_sibling = large.has_histogram
        arena = self.arena.resize(small.start + n_lists * small.size + 1)
        sides = self.sides.span()
        self.part_fractions(arena[large.start :], arena[small.start :], size, small_is_left)
        # All lists at once, without a branch: write each entry to both sides, and keep it where it belongs.
        next_large = large.start + self.member_list * large.size
        next_small = small.start + self.member_list * small.size
        first = large.start + self.member_list * size
        for i in range(first, small.start):
            item = arena[i]
            side = sides[self.side_place(item, i - first)]
            arena[next_large] = item
            arena[next_small] = item
            next_large += (side >> large_bit) & 1
            next_small += (side >> small_bit) & 1

    @inline
    def part_fractions(self, large: Ints, small: Ints, size: int, small_is_left: bool) -> None:
        pass

    @inline
    def can_share(self) -> bool:
        """Whether the two lowest frames are both large enough to repay a thread."""
        frames = self.frames.span()
        if len(frames) <= self.bottom + 1:
            return False
        least = VALUES_WORTH_SHARING // greater(self.job.columns.n_columns, 1)
        return lesser(frames[self.bottom].size, frames[self.bottom + 1].size) > least


@inline
def number_slots(members: Ints) -> None:
    """Make each member's slot its position."""
    for i in range(len(members)):
        members[i] = pack(i, payload_of(members[i]))


@inline
def write_ranks(keys: Ints, slots: Ints, entries: Ints) -> None:
    """Turn sorted keys and their slots into a sorted list. Equal keys share a rank."""
    rank = 0
    previous = MISSING
    for i in range(len(keys)):
        rank += keys[i] != previous
        previous = keys[i]
        entries[i] = pack(slots[i], rank)


@entry
def plant(grower: Grower, rows: Ints, size: int) -> None:
    """Start a tree on `rows` or, if there are none, on the first `size`."""
    lists = grower.plant(size, 0)
    members = lists[grower.member_list * size :]
    in_place = True
    for i in range(size):
        row = rows[i] if len(rows) else i
        lists[i] = float_bits(1.0)  # The fractions, if there is such a list.
        members[i] = row
        in_place &= row == i
    grower.root_in_place = in_place


@entry
def grow(grower: Grower, budget: int) -> int:
    """Work through the stack, for about `budget` values of the table."""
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
            # From here on, the frame stands for the node's children.
            frame.parent = position * job.n_workers + grower.worker
            frame.branch = 0
            frame.n_branches = node.n_children
            frame.depth += 1
            frame.centre = grower.criterion.centre
            frame.stage = NEW
        grower.divide(frame)
    return DONE
