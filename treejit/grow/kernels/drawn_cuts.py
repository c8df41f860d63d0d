"""Two ways to search a drawn column, for any criterion: its best split, or one random split.

Both list the node's rows in the column's order, as far as it matters, and leave the scoring to `offer_list`.
"""

from treejit.grow.kernels.drawing import DrawingGrower
from treejit.grow.kernels.grower import LEFT, RIGHT, write_ranks
from treejit.grow.kernels.levels import index_of
from treejit.grow.kernels.records import LEFT_BRANCH, Frame, Node
from treejit.grow.kernels.rowwise import RowwiseGrower
from treejit.primitives.entries import MISSING_RANK, pack
from treejit.primitives.keys import KEY, LARGEST, MISSING, PLACE_FIELDS, STORAGE, float_key, mirror
from treejit.primitives.random import scramble, uniform
from treejit.runtime import Buffer, Ints, inline, kernel
from treejit.runtime.intrinsics import bits_float, greater, lesser

LEFT_RANK, RIGHT_RANK = range(1, 3)  # In a list that has only two sides.


class BestCutGrower(DrawingGrower):
    """Its `cut` is the greatest key that goes left."""

    keys: Buffer[Ints]  # By slot: the keys of the column in hand.
    entries: Buffer[Ints]  # Its sorted list.

    @inline
    def read_keys(self, frame: Frame, column: int) -> Ints:
        keys = self.keys.resize(frame.size)
        self.job.columns.gather(column, self.row_list(frame, 0), keys)
        return keys

    @inline
    def place_cut(self, node: Node, low: int, high: int) -> None:
        """Takes the keys on either side. `high` is MISSING if only missing rows go right."""
        node.low = low
        node.high = high

    @kernel
    def search_column(self, frame: Frame, column: int) -> bool:
        keys = self.read_keys(frame, column)
        if self.job.n_levels[column]:
            self.read_levels(frame, column)
            self.offer_subset(column)
            return is_varied(keys)
        size = frame.size
        entries = self.entries.resize(size)
        known = self.sorter.keys.resize(size)
        slots = self.sorter.items.resize(size)
        n_known = 0
        for slot in range(size):  # No branch: a row is written as both known and missing, and counted as one.
            known[n_known] = keys[slot]
            slots[n_known] = slot
            entries[size - 1 - (slot - n_known)] = pack(slot, MISSING_RANK)
            n_known += keys[slot] != MISSING
        if not is_varied(keys):
            return False
        self.sorter.sort(n_known)
        write_ranks(known[:n_known], slots, entries)
        if self.offer_list(column, entries):
            self.cut = known[self.cut]
        return True

    @inline
    def mark_split(self, frame: Frame, node: Node) -> None:
        if not self.job.n_levels[self.column]:
            self.mark_cut(frame, node)

    @kernel
    def mark_cut(self, frame: Frame, node: Node) -> None:
        keys = self.read_keys(frame, self.column)
        sides = self.sides.resize(frame.size)
        cut = self.cut
        missing_left = self.missing == LEFT_BRANCH
        low = MISSING
        high = LARGEST
        n_left = 0
        n_above = 0
        for slot in range(len(keys)):  # No branch, since the sides cannot be predicted.
            key = keys[slot]
            is_above = key > cut
            goes_left = (key <= cut) & ((key != MISSING) | missing_left)
            sides[slot] = RIGHT - goes_left * (RIGHT - LEFT)
            low = greater(low, MISSING if is_above else key)
            high = lesser(high, key if is_above else LARGEST)
            n_left += goes_left
            n_above += is_above
        self.n_left = n_left
        self.place_cut(node, low, high if n_above else MISSING)


class RandomCutGrower(BestCutGrower):
    """Missing rows take the better side of a random cut. For levels, `cut` is the seed that gives each its side."""

    @kernel
    def search_column(self, frame: Frame, column: int) -> bool:
        keys = self.read_keys(frame, column)
        if not is_varied(keys):
            return False
        entries = self.entries.resize(frame.size)
        if self.job.n_levels[column]:
            seed = list_by_random_levels(keys, self.column_seed(frame, column), entries)
            if self.offer_list(column, entries):
                self.cut = seed
            return True
        low = LARGEST
        high = MISSING
        n_known = 0
        for slot in range(len(keys)):
            low = lesser(low, LARGEST if keys[slot] == MISSING else keys[slot])
            high = greater(high, keys[slot])
            n_known += keys[slot] != MISSING
        cut = low
        if low < high:
            cut = self.draw_cut(column, low, high, uniform(self.column_seed(frame, column), 0))
        n_left = list_by_cut(keys, cut, n_known, entries)
        if self.offer_list(column, entries):
            self.cut = cut if self.cut < n_left else high  # A later position sets the missing rows apart.
        return True

    @inline
    def column_seed(self, frame: Frame, column: int) -> int:
        """It lies past the counters with which the columns are drawn, and those that seed the children."""
        return frame.seed + self.job.columns.n_columns + 3 + column

    @inline
    def draw_cut(self, column: int, low: int, high: int, share: float) -> int:
        """The key at this share of the way from one value to a higher one, but below the latter."""
        if self.job.columns.places[PLACE_FIELDS * column + STORAGE] >= KEY:
            return whole_cut(low, high, share)
        value = (1 - share) * bits_float(mirror(low)) + share * bits_float(mirror(high))
        cut = float_key(value)
        return cut if low < cut < high else low  # Infinite ends give no value between them.

    @inline
    def mark_split(self, frame: Frame, node: Node) -> None:
        if self.job.n_levels[self.column]:
            self.list_subset(frame)
        else:
            self.mark_cut(frame, node)

    @kernel
    def list_subset(self, frame: Frame) -> None:
        """Set `subset` from the seed of the best split."""
        keys = self.read_keys(frame, self.column)
        indexes = self.sorter.keys.resize(frame.size)
        self.sorter.items.resize(frame.size)
        for slot in range(frame.size):
            indexes[slot] = index_of(keys[slot])
        self.sorter.sort(frame.size)
        self.subset.resize(0)
        for i in range(frame.size):
            if i == 0 or indexes[i] != indexes[i - 1]:
                self.subset.extend(1)[0] = pack(indexes[i], random_branch(self.cut, indexes[i]))


class RowwiseBestCutGrower(BestCutGrower, RowwiseGrower):
    pass


class RowwiseRandomCutGrower(RandomCutGrower, RowwiseGrower):
    pass


@inline
def is_varied(keys: Ints) -> bool:
    for i in range(1, len(keys)):  # noqa: SIM110  (kernels have no generators)
        if keys[i] != keys[0]:
            return True
    return False


@inline
def whole_cut(low: int, high: int, share: float) -> int:
    """The whole number at this share of the way from `low` to `high`, but below the latter."""
    distance = high - low
    if distance < 0:  # It has overflowed.
        distance = LARGEST
    return lesser(low + int(share * distance), high - 1)


@inline
def random_branch(seed: int, index: int) -> int:
    return scramble(seed + index) & 1


@inline
def list_by_cut(keys: Ints, cut: int, n_known: int, entries: Ints) -> int:
    """List the slots whose keys go left of the cut, then the others, then the missing. Returns how many go left."""
    n_left = 0
    last_right = n_known - 1
    next_missing = n_known
    for slot in range(len(keys)):
        if keys[slot] == MISSING:
            entries[next_missing] = pack(slot, MISSING_RANK)
            next_missing += 1
            continue
        # No branch: the row is written to both ends of the gap, and one end moves on.
        goes_left = keys[slot] <= cut
        item = pack(slot, RIGHT_RANK - goes_left)
        entries[n_left] = item
        entries[last_right] = item
        n_left += goes_left
        last_right -= 1 - goes_left
    return n_left


@inline
def list_by_random_levels(codes: Ints, seed: int, entries: Ints) -> int:
    """List the slots by the random sides of their levels, of which there are several. Returns the seed that was
    the first to give both sides a level."""
    n_left = 0
    while n_left == 0 or n_left == len(codes):
        seed = scramble(seed)
        n_left = 0
        last_right = len(codes) - 1
        for slot in range(len(codes)):
            branch = random_branch(seed, index_of(codes[slot]))
            entries[n_left] = pack(slot, LEFT_RANK + branch)
            entries[last_right] = pack(slot, LEFT_RANK + branch)
            n_left += 1 - branch
            last_right -= branch
    return seed
