"""CART's policy: the two-way split with the highest gain, searched on sorted lists.

Ties go to the earlier column, then to sending missing rows right, then to the lower cut.
"""

from treejit.grow.kernels.grower import LEFT, RIGHT, Grower
from treejit.grow.kernels.levels import MISSING_INDEX, index_of
from treejit.grow.kernels.records import LEFT_BRANCH, NONE, RIGHT_BRANCH, Frame, Node
from treejit.primitives.cells import clear
from treejit.primitives.entries import pack, payload_of, slot_of
from treejit.primitives.splitting import child_bounds, level_price, midpoint
from treejit.runtime import Buffer, Bytes, Floats, Ints, inline, kernel
from treejit.runtime.intrinsics import greater, lesser

NO_SCORE = -1e300  # Any split beats it.


class CartGrower(Grower):
    # The best split so far.
    score: float  # Its gain less `penalty`.
    penalty: float  # The price of its levels.
    column: int  # The number of columns while there is none.
    missing: int  # LEFT_BRANCH, RIGHT_BRANCH, or NONE if no row is missing.
    cut: int  # A position in the column's sorted list, or a key if the frame is binned.
    subset: Buffer[Ints]  # pack(level index, branch)

    n_left: int  # The rows that `sides` sends left.
    level_sides: Buffer[Bytes]  # By level index.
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
    def has_split(self) -> bool:
        return self.column < self.job.columns.n_columns

    @inline
    def start_search(self, frame: Frame) -> bool:
        """Forget the last node's split. Returns False if no split of this one can be in the final tree."""
        job = self.job
        self.score = job.min_gain
        self.column = job.columns.n_columns
        self.penalty = 0.0
        self.subset.resize(0)
        if job.level_penalty and job.n_ordered < job.columns.n_columns:
            self.criterion.weigh_noise(self.row_list(frame, self.member_list))
        return self.criterion.weight >= 2 * self.criterion.min_weight and not self.outranked(frame.bottleneck)

    @inline
    def is_constrained(self, column: int) -> bool:
        """Whether more than the numbers of rows can forbid a cut of this column."""
        return self.job.directions[column] != 0 or self.criterion.min_weight > 0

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
        if column <= self.column:  # It may win a tie.
            return self.score - self.criterion.tolerance
        return self.score + self.criterion.tolerance

    @inline
    def is_unbeatable(self) -> bool:
        """The best split leaves no impurity, as in most of a deep tree's smallest nodes."""
        return self.has_split() and self.score >= self.criterion.impurity * (1 - 1e-13)

    @inline
    def offer(self, score: float, column: int, missing: int, cut: int) -> bool:
        """Keep this split if it is the best so far, and say whether it is."""
        is_better = score > self.score + self.criterion.tolerance
        is_earlier = column < self.column or missing > self.missing or (missing == self.missing and cut < self.cut)
        wins_tie = is_earlier and score > self.need(column)
        if not (is_better or wins_tie):
            return False
        self.score = score
        self.column = column
        self.missing = missing
        self.cut = cut
        self.penalty = 0.0
        return True

    @kernel
    def search_lists(self, frame: Frame, node: Node) -> None:
        if not frame.is_sorted:
            self.sort_lists(frame)
        job = self.job
        size = frame.size
        index = self.first_list
        best_list = 0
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
            if payload_of(entries[0]) == payload_of(entries[size - 1]):  # The column is constant here.
                continue
            if self.offer_list(column, entries):
                best_list = index - 1
        if self.has_split() and not job.n_levels[self.column]:
            self.mark_list(frame, node, self.row_list(frame, best_list))

    @inline
    def offer_list(self, column: int, entries: Ints) -> bool:
        """Returns True if a cut in this sorted list is the best so far."""
        criterion = self.criterion
        criterion.direction = self.job.directions[column]
        size = len(entries)
        absent = clear(self.absent.span())
        n_known = self.sum_missing(entries, absent)
        has_missing = n_known < size
        is_best = False
        for missing in missing_branches(has_missing):
            if missing == LEFT_BRANCH:
                left = absent
                n_left = size - n_known
            else:
                left = clear(self.left.span())
                n_left = 0
            start = criterion.min_leaf - 1 - n_left
            stop = lesser(n_known, size - criterion.min_leaf - n_left)
            gain, position = criterion.scan_rows(entries, start, stop, left, self.need(column))
            if position >= 0:
                is_best |= self.offer(gain, column, missing if has_missing else NONE, position)
        return is_best

    @inline
    def mark_list(self, frame: Frame, node: Node, entries: Ints) -> None:
        """Set `sides`, `n_left` and the node's keys from the best cut, which is in this sorted list."""
        sides = self.sides.resize(frame.n_slots)
        rows = self.rows_by_slot(frame)
        cut = self.cut
        node.low = self.job.columns.key(self.column, rows[slot_of(entries[cut])])
        node.high = self.job.columns.key(self.column, rows[slot_of(entries[cut + 1])])
        also_left = NONE  # A rank that goes left although it follows the cut.
        if self.missing == LEFT_BRANCH:
            also_left = payload_of(entries[len(entries) - 1])
        n_left = 0
        for i in range(len(entries)):
            goes_left = (i <= cut) | (payload_of(entries[i]) == also_left)
            sides[slot_of(entries[i])] = LEFT if goes_left else RIGHT
            n_left += goes_left
        self.n_left = n_left

    @kernel
    def read_levels(self, frame: Frame, column: int) -> None:
        self.sum_levels(frame, column)
        self.levels.sort_present(self.sorter)

    @inline
    def sum_levels(self, frame: Frame, column: int) -> None:
        job = self.job
        members = self.row_list(frame, self.member_list)
        self.levels.sum_rows(self.criterion, self.sorter, job.columns, column, job.n_levels[column], members)

    @inline
    def price_of(self, n_levels: int) -> float:
        return level_price(self.job.level_penalty, self.criterion.noise, n_levels)

    @kernel
    def subset_may_win(self, column: int) -> bool:
        """Of the levels that were read last. False if no division of them could repay their price."""
        if len(self.levels.present) < 2:
            return False
        self.criterion.direction = 0
        penalty = self.price_of(len(self.levels.present))
        if not penalty:
            return True
        return self.levels.most_gain(self.criterion) >= self.need(column) + penalty - self.criterion.tolerance

    @kernel
    def offer_subset(self, column: int) -> None:
        """Offer the best division of the levels that were read last."""
        levels = self.levels
        present = levels.present.span()
        if not self.subset_may_win(column):
            return
        penalty = self.price_of(len(present))
        gain = levels.best_subset(self.criterion, self.sorter, self.need(column) + penalty)
        if self.offer(gain - penalty, column, NONE, 0):
            subset = self.subset.resize(len(present))
            self.penalty = penalty
            for i in range(len(present)):
                subset[i] = pack(present[i], levels.goes_right.span()[i])

    @inline
    def accept_any_subset(self, frame: Frame) -> None:
        self.score = NO_SCORE
        for column in range(self.job.columns.n_columns):
            if self.job.n_levels[column]:
                self.read_levels(frame, column)
                self.offer_subset(column)

    @kernel
    def finish_search(self, frame: Frame, node: Node) -> bool:
        """Write the best split to `node`, or return False if there is none to take."""
        job = self.job
        if job.grows_fully and not self.has_split():
            self.accept_any_subset(frame)
        if not self.has_split() or job.stop or self.outranked(self.score + self.penalty):
            return False
        node.n_children = 2
        node.column = self.column
        node.missing = self.missing
        node.gain = greater(self.score + self.penalty, 0.0)
        if job.n_levels[self.column]:
            self.mark_subset(frame, node)
        frame.bottleneck = lesser(frame.bottleneck, node.gain)
        if job.max_splits:
            keep_highest(self.bottlenecks, job.max_splits, frame.bottleneck)
        return True

    @inline
    def mark_subset(self, frame: Frame, node: Node) -> None:
        """Set `sides`, `n_left` and the node's routes from the best subset."""
        subset = self.subset.span()
        level_sides = self.level_sides.resize(self.job.n_levels[self.column] + 1)
        for i in range(len(subset)):
            index = slot_of(subset[i])
            branch = payload_of(subset[i])
            level_sides[index] = LEFT if branch == LEFT_BRANCH else RIGHT
            if index == MISSING_INDEX:
                node.missing = branch
            else:
                self.routes.extend(1)[0] = pack(index - 1, branch)
                node.n_levels += 1
        members = self.row_list(frame, 0)
        sides = self.sides.resize(frame.n_slots)
        codes = self.sorter.keys.resize(frame.size)
        self.read_codes(members, codes)
        n_left = 0
        for i in range(len(members)):
            side = level_sides[index_of(codes[i])]
            sides[self.side_place(members[i], i)] = side
            n_left += side == LEFT
        self.n_left = n_left

    @inline
    def read_codes(self, members: Ints, codes: Ints) -> None:
        """The members' levels in the best column. A missing one is negative."""
        self.job.columns.gather(self.column, members, codes)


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
    heap = kept.span()
    if len(heap) < capacity:
        place = len(heap)
        heap = kept.resize(place + 1)
        while place > 0:
            parent = (place - 1) >> 1
            if heap[parent] <= value:
                break
            heap[place] = heap[parent]
            place = parent
        heap[place] = value
    elif value > heap[0]:
        place = 0
        while 2 * place + 1 < capacity:
            child = 2 * place + 1
            if child + 1 < capacity and heap[child + 1] < heap[child]:
                child += 1
            if heap[child] >= value:
                break
            heap[place] = heap[child]
            place = child
        heap[place] = value
