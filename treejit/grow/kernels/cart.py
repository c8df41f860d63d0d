"""CART's policy: the two-way split with the highest gain, searched on sorted lists.

Ties go to the earlier column, then to sending missing rows right, then to the lower cut.
"""

from treejit.grow.kernels.grower import LEFT, RIGHT, Grower
from treejit.grow.kernels.records import LEFT_BRANCH, NONE, RIGHT_BRANCH, Frame, Node
from treejit.primitives.cells import clear
from treejit.primitives.entries import pack, payload_of, slot_of
from treejit.primitives.splitting import child_bounds, level_price, midpoint
from treejit.runtime import Buffer, Bytes, Floats, Ints, inline, kernel
from treejit.runtime.intrinsics import greater, lesser


class CartGrower(Grower):
    # The best split so far.
    score: float  # Its gain less `penalty`.
    penalty: float
    column: int
    missing: int  # 0 for left, 1 for right, or NONE.
    cut: int  # A position in the column's sorted list, or a key if the frame is binned.
    subset: Buffer[Ints]  # pack(level index, branch)

    n_left: int
    level_sides: Buffer[Bytes]
    bottlenecks: Buffer[Floats]  # A heap of the `max_splits` highest.

    @inline
    def split(self, frame: Frame, node: Node) -> bool:
        if not self.start_search(frame):
            return False
        self.search_lists(frame, node)
        return self.finish_search(frame, node)

    @inline
    def divide(self, frame: Frame) -> None:
        direction = self.job.directions[self.column]
        middle = 0.0
        if direction:
            left, right = self.criterion.side_values(self.row_list(frame, 0), self.sides.span())
            middle = midpoint(left, right, frame.lower, frame.upper)
        self.part(frame, self.n_left, frame.size - self.n_left, 1)
        for place in range(len(self.frames) - 2, len(self.frames)):
            child = self.frames.span()[place]
            child.lower, child.upper = child_bounds(direction, child.branch, middle, child.lower, child.upper)

    @inline
    def start_search(self, frame: Frame) -> bool:
        job = self.job
        self.score, self.column, self.penalty = job.min_gain, job.columns.n_columns, 0.0
        self.subset.resize(0)
        if job.level_penalty and job.n_ordered < job.columns.n_columns:
            self.criterion.weigh_noise(self.row_list(frame, self.member_list))
        return not self.outranked(frame.bottleneck)

    @inline
    def outranked(self, gain: float) -> bool:
        """Best-first growth takes splits in the order of their bottlenecks. So once `max_splits` are known, one
        with a lower bottleneck than all of them cannot be in the final tree. What is known depends on the threads'
        timing, so this may drop a split but must never steer the search for one."""
        full = 0 < self.job.max_splits == len(self.bottlenecks)
        return full and gain < self.bottlenecks.span()[0] * (1 - 1e-6) - self.criterion.tolerance

    @inline
    def need(self, column: int) -> float:
        """What a split on this column must exceed to replace the best."""
        return self.score + (-self.criterion.tolerance if column <= self.column else self.criterion.tolerance)

    @inline
    def is_unbeatable(self) -> bool:
        """The best split leaves no impurity, as in most of a deep tree's smallest nodes."""
        return self.column < self.job.columns.n_columns and self.score >= self.criterion.impurity * (1 - 1e-13)

    @inline
    def offer(self, score: float, column: int, missing: int, cut: int) -> bool:
        earlier = column < self.column or missing > self.missing or (missing == self.missing and cut < self.cut)
        if not (score > self.score + self.criterion.tolerance or (score > self.need(column) and earlier)):
            return False
        self.score, self.column, self.missing, self.cut, self.penalty = score, column, missing, cut, 0.0
        return True

    @kernel
    def search_lists(self, frame: Frame, node: Node) -> None:
        if not frame.is_sorted:
            self.sort_lists(frame)
        job, size, index, best_list = self.job, frame.size, self.first_list, 0
        for column in range(job.columns.n_columns):
            if job.stop:
                return
            if self.is_unbeatable():
                break
            if job.n_levels[column]:
                self.read_levels(frame, column)
                self.offer_subset(column)
                continue
            entries = self.row_list(frame, index)
            index += 1
            if payload_of(entries[0] ^ entries[size - 1]) == 0:
                continue
            if self.offer_list(column, entries):
                best_list = index - 1
        if self.column < job.columns.n_columns and not job.n_levels[self.column]:
            self.mark_list(frame, node, self.row_list(frame, best_list))

    @inline
    def offer_list(self, column: int, entries: Ints) -> bool:
        """Returns True if a cut in this sorted list is the best so far."""
        criterion, size, is_best = self.criterion, len(entries), False
        criterion.direction, absent = self.job.directions[column], clear(self.absent.span())
        n_known = self.sum_missing(entries, absent)
        for missing in range(1, -1 if n_known < size else 0, -1):
            n_left = 0 if missing else size - n_known
            start, stop = criterion.min_leaf - 1 - n_left, lesser(n_known, size - criterion.min_leaf - n_left)
            cell = clear(self.left.span()) if missing else absent
            gain, position = criterion.scan_rows(entries, start, stop, cell, self.need(column))
            if position >= 0:
                is_best |= self.offer(gain, column, missing if n_known < size else NONE, position)
        return is_best

    @inline
    def mark_list(self, frame: Frame, node: Node, entries: Ints) -> None:
        sides, rows, columns = self.sides.resize(frame.n_slots), self.rows_by_slot(frame), self.job.columns
        node.low = columns.key(self.column, rows[slot_of(entries[self.cut])])
        node.high = columns.key(self.column, rows[slot_of(entries[self.cut + 1])])
        cut, n_left = self.cut, 0
        missing_rank = payload_of(entries[len(entries) - 1]) if self.missing == 0 else NONE
        for i in range(len(entries)):
            goes_left = (i <= cut) | (payload_of(entries[i]) == missing_rank)
            sides[slot_of(entries[i])] = RIGHT - goes_left
            n_left += goes_left
        self.n_left = n_left

    @inline
    def read_levels(self, frame: Frame, column: int) -> None:
        job, members = self.job, self.row_list(frame, self.member_list)
        self.levels.read_rows(self.criterion, self.sorter, job.columns, column, job.n_levels[column], members)

    @inline
    def price_of(self, n_levels: int) -> float:
        return level_price(self.job.level_penalty, self.criterion.noise, n_levels)

    @kernel
    def offer_subset(self, column: int) -> None:
        levels, present = self.levels, self.levels.present.span()
        if len(present) < 2:
            return
        self.criterion.direction = 0
        penalty = self.price_of(len(present))
        if penalty and levels.most_gain(self.criterion) < self.need(column) + penalty - self.criterion.tolerance:
            return
        gain = levels.best_subset(self.criterion, self.sorter, self.need(column) + penalty)
        if self.offer(gain - penalty, column, NONE, 0):
            subset, self.penalty = self.subset.resize(len(present)), penalty
            for i in range(len(present)):
                subset[i] = pack(present[i], levels.goes_right.span()[i])

    @inline
    def accept_any_subset(self, frame: Frame) -> None:
        self.score = -1e300
        for column in range(self.job.columns.n_columns):
            if self.job.n_levels[column]:
                self.read_levels(frame, column)
                self.offer_subset(column)

    @kernel
    def finish_search(self, frame: Frame, node: Node) -> bool:
        job = self.job
        if self.column == job.columns.n_columns and job.grows_fully:
            self.accept_any_subset(frame)
        if self.column == job.columns.n_columns or job.stop or self.outranked(self.score + self.penalty):
            return False
        node.n_children, node.column, node.missing = 2, self.column, self.missing
        node.gain = greater(self.score + self.penalty, 0.0)
        if job.n_levels[self.column]:
            self.mark_subset(frame, node)
        frame.bottleneck = lesser(frame.bottleneck, node.gain)
        if job.max_splits:
            keep_highest(self.bottlenecks, job.max_splits, frame.bottleneck)
        return True

    @inline
    def mark_subset(self, frame: Frame, node: Node) -> None:
        subset, level_sides = self.subset.span(), self.level_sides.resize(self.job.n_levels[self.column] + 1)
        for i in range(len(subset)):
            index, branch = slot_of(subset[i]), payload_of(subset[i])
            level_sides[index] = LEFT + branch
            if index:
                self.routes.extend(1)[0] = pack(index - 1, branch)
                node.n_levels += 1
            else:
                node.missing = branch
        members = self.row_list(frame, 0)
        sides = self.sides.resize(frame.n_slots)
        codes = self.sorter.keys.resize(frame.size)
        self.job.columns.gather(self.column, members, codes)
        n_left = 0
        for i in range(len(members)):
            sides[slot_of(members[i])] = side = level_sides[greater(codes[i], -1) + 1]
            n_left += side == LEFT
        self.n_left = n_left


@inline
def missing_branches(has_missing: bool) -> range:
    """Where to try sending the missing rows: right, and then left if there are any."""
    last = RIGHT_BRANCH
    if has_missing:
        last = LEFT_BRANCH
    return range(RIGHT_BRANCH, last - 1, -1)


@inline
def keep_highest(kept: Buffer[Floats], capacity: int, value: float) -> None:
    """Add to a min-heap, dropping its least value when it is full."""
    place, heap = 0, kept.span()
    if len(heap) < capacity:
        place, heap = len(heap), kept.resize(len(heap) + 1)
        while place and heap[(place - 1) >> 1] > value:
            heap[place], place = heap[(place - 1) >> 1], (place - 1) >> 1
    elif value <= heap[0]:
        return
    else:
        while 2 * place + 1 < capacity:
            child = 2 * place + 1
            child += child + 1 < capacity and heap[child + 1] < heap[child]
            if heap[child] >= value:
                break
            heap[place], place = heap[child], child
    heap[place] = value
