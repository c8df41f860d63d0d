"""Compiles an ensemble's trees into steps on small codes: a numeric column's place among the cuts that the trees
make in it, or a level's code plus one. Missing values have code 0.

    step = first child << 38 | set << 14 | column

A *set* is where, in `sets`, the bits of the codes that go right start. Cuts share 512 sets of four words, at
4 * (missing goes right << 8 | last code on the left). Children count from the tree's root, and a leaf is its own.
"""

from treejit.predict.kernels.walk import Walker
from treejit.primitives.binning import MAX_BINS, Bins
from treejit.primitives.keys import LARGEST, MISSING
from treejit.runtime import Buffer, Floats, Ints, Ints32, Records, Struct, entry, inline
from treejit.runtime.intrinsics import greater, lesser, shift_right

CUTS, LEVELS, MANY_LEVELS, UNCODED = range(4)  # Many levels need more than a byte.

CUT_SETS = 4 * 512  # The words that they take. The empty set of the leaves follows.
BY_KEY = 2**24 - 1  # In place of a set, where the fields of a step have no room: the split reads the row's key.
MOST_COLUMNS, MOST_NODES = 2**14, 2**26
# The time for a block of rows, where sweeping one cut takes 1.
HOP_COST, STEP_COST = 60, 120  # One level of a stepped tree: of cuts alone, and of any splits.
LEVELS_PER_COST = 16  # Sweeping a split on levels takes 2, and 1 more for so many levels.
LOOK_UP_COST = 12  # With too many levels for a byte, it takes this, and a step for the rows that are at the node.


@inline
def child_of(step: int) -> int:
    return shift_right(step, 38)


@inline
def set_in(step: int) -> int:
    return (step >> 14) & BY_KEY


@inline
def column_of(step: int) -> int:
    return step & (MOST_COLUMNS - 1)


class Member(Struct):
    root: int
    size: int
    depth: int
    is_symmetric: bool
    swept_depth: int  # The levels at the top that are swept,
    swept_size: int  # and their nodes.
    hops: bool
    needs_long_codes: bool
    needs_keys: bool


class Plan(Struct):
    walker: Walker
    bins: Bins
    coding: Ints  # By column.
    n_levels: Ints
    has_long_codes: bool
    column: Ints32  # By node, or -1.
    first_child: Ints
    steps: Ints
    # The same for cuts where nothing is missing: first child << 8 | 255 - last bin on the left, so that adding
    # the code carries into the child; and the place of the column's codes.
    hops: Ints32
    block: int  # Rows coded at a time.
    stride: int
    sets: Buffer[Ints]
    members: Buffer[Records[Member]]
    values: Floats
    width: int  # Of `values`.
    n_outputs: int
    sole_class: Ints32  # By leaf: the class whose share is 1, or -1. Empty unless a leaf has many values.

    @inline
    def place_of(self, column: int, cut: int) -> int:
        """The first of the column's edges that is not below the cut."""
        edges, place = self.bins.edges[column * MAX_BINS :], 0
        for bits in range(7, -1, -1):
            place += (edges[place + (1 << bits) - 1] < cut) << bits
        return place

    @inline
    def note_cut(self, column: int, cut: int) -> None:
        edges, place = self.bins.edges[column * MAX_BINS :], self.place_of(column, cut)
        if edges[place] == cut:
            return
        if self.bins.n_bins[column] == MAX_BINS:
            self.coding[column] = UNCODED
            return
        for i in range(self.bins.n_bins[column], place, -1):
            edges[i] = edges[i - 1]
        edges[place] = cut
        self.bins.n_bins[column] += 1

    @inline
    def set_of(self, node: int, column: int) -> int:
        walker = self.walker
        if self.coding[column] == CUTS:
            return 4 * ((walker.missing[node] << 8) | self.place_of(column, walker.steps[2 * node]))
        place, n_words = len(self.sets), ((self.n_levels[column] + 1) >> 6) + 1
        if self.coding[column] == UNCODED or place >= BY_KEY:
            return BY_KEY
        bits, first, stop = self.sets.extend(n_words), walker.level_start[node], walker.level_start[node + 1]
        for word in range(n_words):
            bits[word] = -walker.default[node]
        put_bit(bits, 0, walker.missing[node])
        for i in range(first, stop):
            put_bit(bits, walker.level_code[i] + 1, walker.level_branch[i])
        for code in range(self.n_levels[column] if first == stop else 0):  # An ordered category.
            put_bit(bits, code + 1, code > walker.steps[2 * node])
        return place

    @inline
    def describe(self, member: Member) -> None:
        steps, start, stop = self.steps[member.root :], 0, 1
        only_cuts, alike, member.depth = True, True, -1
        member.needs_long_codes = member.needs_keys = False
        while start < stop:
            n_splits = 0
            for node in range(start, stop):
                is_split = self.column[member.root + node] >= 0
                n_splits += is_split
                only_cuts &= set_in(steps[node]) <= CUT_SETS
                member.needs_keys |= set_in(steps[node]) == BY_KEY
                member.needs_long_codes |= is_split and self.coding[self.column[member.root + node]] == MANY_LEVELS
                alike &= (steps[node] ^ steps[start]) << 26 == 0 and is_split == (self.column[member.root + start] >= 0)
            start, stop, member.depth = stop, stop + 2 * n_splits, member.depth + 1
        member.hops, member.is_symmetric = only_cuts and member.size < 2**23, only_cuts and alike and member.depth <= 8
        self.choose_top(member)

    @inline
    def choose_top(self, member: Member) -> None:
        """Sweep as many levels as saves the most time. The nodes that they lead to must be numbered in a byte."""
        member.swept_depth, member.swept_size, start, stop, saved, most_saved = 0, 0, 0, 1, 0.0, 0.0
        for depth in range(0 if member.needs_keys else member.depth):
            n_splits, saved = 0, saved + (HOP_COST if member.hops else STEP_COST)
            for node in range(member.root + start, member.root + stop):
                if self.column[node] >= 0:
                    n_splits, saved = n_splits + 1, saved - self.sweep_cost(self.column[node], depth)
            start, stop = stop, stop + 2 * n_splits
            if stop > MAX_BINS:
                return
            if saved > most_saved:
                member.swept_depth, member.swept_size, most_saved = depth + 1, start, saved

    @inline
    def sweep_cost(self, column: int, depth: int) -> float:
        if self.coding[column] == MANY_LEVELS:
            return LOOK_UP_COST + STEP_COST / (1 << lesser(depth, 20))
        return 1.0 if self.coding[column] == CUTS else 2 + self.n_levels[column] / LEVELS_PER_COST


@inline
def put_bit(bits: Ints, place: int, value: int) -> None:
    bits[place >> 6] = (bits[place >> 6] & ~(1 << (place & 63))) | (int(value) << (place & 63))


@inline
def only_one(values: Floats) -> int:
    """The place of a 1 among zeros, or -1."""
    place, n_set = 0, 0
    for i in range(len(values)):
        place, n_set = place + i * (values[i] != 0), n_set + (values[i] != 0)
    return place if n_set == 1 and values[place] == 1 else -1


@entry
def make_plan(plan: Plan, roots: Ints, most_levels: int) -> None:
    sets, n_nodes = plan.sets.resize(CUT_SETS + greater(4, (most_levels >> 6) + 2)), len(plan.steps)
    for word in range(len(sets)):
        sets[word] = 0
    for which in range(CUT_SETS // 4):
        for code in range(MAX_BINS):
            put_bit(sets[4 * which :], code, code > (which & 255) if code else which >> 8)
    for node in range(n_nodes):
        if plan.column[node] >= 0 and plan.coding[plan.column[node]] == CUTS:
            cut = plan.walker.steps[2 * node]
            if cut == MISSING:
                plan.coding[plan.column[node]] = UNCODED
            elif cut != LARGEST:
                plan.note_cut(plan.column[node], cut)
    members = plan.members.resize(len(roots))
    for tree in range(len(roots)):
        member = members[tree]
        member.root, member.size = roots[tree], (roots[tree + 1] if tree + 1 < len(roots) else n_nodes) - roots[tree]
        for node in range(member.root, member.root + member.size):
            column = plan.column[node]
            child, which = (plan.first_child[node], plan.set_of(node, column)) if column >= 0 else (node, CUT_SETS)
            plan.steps[node] = ((child - member.root) << 38) | (which << 14) | (greater(column, 0) % MOST_COLUMNS)
            plan.hops[2 * node] = ((child - member.root) << 8) | (255 - ((which >> 2) & 255) if column >= 0 else 0)
            plan.hops[2 * node + 1] = greater(column, 0) * plan.stride
            if len(plan.sole_class) and column < 0:
                plan.sole_class[node] = only_one(plan.values[node * plan.width : (node + 1) * plan.width])
        plan.describe(member)
