"""Compiles an ensemble's trees into steps on small codes: a numeric column's place among the cuts that the trees
make in it, or a level's code plus one. Missing values have code 0.

    step = first child << CHILD_SHIFT | set << SET_SHIFT | column

A *set* is where, in `sets`, the bits of the codes that go right start. All cuts share 512 sets of four words, at
CUT_WORDS * (missing goes right << CODE_BITS | last code on the left). Children count from the tree's root, and a leaf
is its own child.

A tree with cuts that have no code is stepped by *heads*: the high halves of the keys and cuts, which take half the
cache. Only where two heads are equal is the whole key read.
"""

from treejit.predict.kernels.walk import BY_LEVEL, Walker, column_in
from treejit.primitives.binning import MAX_BINS, Bins
from treejit.primitives.keys import LARGEST, MISSING
from treejit.runtime import Buffer, Floats, Ints, Ints32, Records, Struct, entry, inline
from treejit.runtime.intrinsics import greater, lesser, shift_right

CUTS, LEVELS, MANY_LEVELS, UNCODED = range(4)  # Many levels need more than a byte.

SET_SHIFT = 14
CHILD_SHIFT = 38
MOST_COLUMNS = 2**SET_SHIFT
MOST_NODES = 2 ** (64 - CHILD_SHIFT)
SET_MASK = 2 ** (CHILD_SHIFT - SET_SHIFT) - 1
BY_KEY = SET_MASK  # In place of a set that does not fit in a step: the split reads the row's key.

CODE_BITS = 8
LAST_CODE = 2**CODE_BITS - 1
CUT_WORDS = 2**CODE_BITS // 64  # Of one cut's set.
CUT_SETS = CUT_WORDS * 2 * 2**CODE_BITS  # The words that they all take. The empty set of the leaves follows.
MOST_HOP_NODES = 2 ** (31 - CODE_BITS)

MISSING_HEAD = MISSING >> 32
LEVELS_HEAD = 0  # Of every level and every split on levels, so that those always read the key.

# The time for a block of rows, where sweeping one cut takes 1.
HOP_COST = 60  # Stepping down once in a tree of cuts alone,
STEP_COST = 120  # and in any other.
LEVELS_PER_COST = 16  # Sweeping a split on levels takes 2, and 1 more for so many levels.
LOOK_UP_COST = 12  # With too many levels for a byte, it takes this, and a step for the rows that are at the node.


@inline
def child_of(step: int) -> int:
    return shift_right(step, CHILD_SHIFT)


@inline
def set_in(step: int) -> int:
    return (step >> SET_SHIFT) & SET_MASK


@inline
def column_of(step: int) -> int:
    return step & (MOST_COLUMNS - 1)


@inline
def question_of(step: int) -> int:
    """The column and the set together."""
    return step & ((1 << CHILD_SHIFT) - 1)


@inline
def cut_set(missing_right: int, last_left: int) -> int:
    return CUT_WORDS * ((missing_right << CODE_BITS) | last_left)


@inline
def cut_in(step: int) -> tuple[int, int]:
    """The two arguments of `cut_set`."""
    cut = set_in(step) // CUT_WORDS
    return cut >> CODE_BITS, cut & LAST_CODE


@inline
def head_of(key: int) -> int:
    return greater(key >> 32, MISSING_HEAD + (key != MISSING))


class Member(Struct):
    """One tree, and the ways in which it can be evaluated."""

    root: int
    size: int
    depth: int
    is_symmetric: bool
    swept_depth: int  # The depth down to which it is swept,
    swept_size: int  # and the nodes above that depth.
    hops: bool  # It has only cuts, so `Plan.hops` can stand for its steps.
    needs_long_codes: bool  # It tests a column of MANY_LEVELS.
    needs_keys: bool  # It has a step BY_KEY.
    by_heads: bool  # It needs keys, and `Plan.hops` holds its heads.


class Plan(Struct):
    """All trees' nodes end to end, and how each column is coded."""

    walker: Walker
    bins: Bins
    coding: Ints  # By column.
    n_levels: Ints
    has_other: Ints  # By column: no level is unseen, since the "other" group takes those.
    has_long_codes: bool
    has_heads: bool  # Some member goes by them.
    column_bits: int  # Enough for the table's columns.
    page_sources: Ints  # The table's columns are followed by pages, each of which codes some cuts of one of them.
    column: Ints32  # By node, or -1.
    first_child: Ints
    steps: Ints  # By node.
    # Two shorter words for each node, for cuts where nothing is missing. The first is first child << CODE_BITS |
    # LAST_CODE - last code on the left, so that adding a code carries into the child. The second is column * stride.
    # By heads, they are the cut's head, and (first child << column_bits | column) << 1 | missing goes right.
    hops: Ints32
    block: int  # Rows coded at a time.
    stride: int  # From one column's codes to the next.
    sets: Buffer[Ints]
    members: Buffer[Records[Member]]
    values: Floats
    width: int  # Of `values`.
    n_outputs: int
    sole_class: Ints32  # By leaf: the class whose share is 1, or -1. Empty unless a leaf has many values.

    @inline
    def place_of(self, column: int, cut: int) -> int:
        """The first of the column's edges that is not below the cut."""
        edges = self.bins.edges[column * MAX_BINS :]
        place = 0
        for bits in range(CODE_BITS - 1, -1, -1):
            place += (edges[place + (1 << bits) - 1] < cut) << bits
        return place

    @inline
    def note_cut(self, column: int, cut: int) -> None:
        """Insert the cut among the column's edges. A column with too many cuts for a byte becomes UNCODED."""
        edges = self.bins.edges[column * MAX_BINS :]
        place = self.place_of(column, cut)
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
        """The set for a split's step. A split on levels gets a new one, unless it repeats the node before it."""
        walker = self.walker
        if self.coding[column] == CUTS:
            return cut_set(walker.missing[node], self.place_of(column, walker.steps[2 * node]))
        place = len(self.sets)
        n_words = ((self.n_levels[column] + 1) >> 6) + 1
        if self.coding[column] == UNCODED or place >= BY_KEY:
            return BY_KEY
        bits = self.sets.extend(n_words)
        first = walker.level_start[node]
        stop = walker.level_start[node + 1]
        needs_default = stop - first < self.n_levels[column] or not self.has_other[column]
        for word in range(n_words):
            bits[word] = -walker.default[node] if needs_default else 0  # So that splits that act alike look alike.
        put_bit(bits, 0, walker.missing[node])
        for i in range(first, stop):
            put_bit(bits, walker.level_code[i] + 1, walker.level_branch[i])
        if first == stop:  # An ordered category.
            for code in range(self.n_levels[column]):
                put_bit(bits, code + 1, code > walker.steps[2 * node])
        if node > 0 and self.column[node - 1] == column:
            earlier = set_in(self.steps[node - 1])
            if are_equal(bits, self.sets.span()[earlier:]):
                self.sets.resize(place)
                return earlier
        return place

    @inline
    def write_split(self, node: int, root: int) -> None:
        column = self.column[node]
        child = self.first_child[node] - root
        step = (child << CHILD_SHIFT) | (self.set_of(node, column) << SET_SHIFT) | (column % MOST_COLUMNS)
        _, last_left = cut_in(step)
        self.steps[node] = step
        self.hops[2 * node] = (child << CODE_BITS) | (LAST_CODE - last_left)
        self.hops[2 * node + 1] = column * self.stride

    @inline
    def write_leaf(self, node: int, root: int) -> None:
        """A step that leads every code of column 0 back to the leaf."""
        self.steps[node] = ((node - root) << CHILD_SHIFT) | (CUT_SETS << SET_SHIFT)
        self.hops[2 * node] = (node - root) << CODE_BITS
        self.hops[2 * node + 1] = 0
        if len(self.sole_class):
            self.sole_class[node] = only_one(self.values[node * self.width : (node + 1) * self.width])

    @inline
    def write_heads(self, member: Member) -> None:
        self.has_heads = True
        walker = self.walker
        for node in range(member.root, member.root + member.size):
            step = walker.steps[2 * node + 1]
            link = (child_of(self.steps[node]) << self.column_bits) | column_in(step)
            self.hops[2 * node] = LEVELS_HEAD if step & BY_LEVEL else head_of(walker.steps[2 * node])
            self.hops[2 * node + 1] = (link << 1) | walker.missing[node]

    @inline
    def describe(self, member: Member) -> None:
        """Fill in the member from its steps. The nodes from `start` to `stop` are those of one depth."""
        steps = self.steps[member.root :]
        columns = self.column[member.root :]
        start = 0
        stop = 1
        only_cuts = True
        alike = True
        member.depth = -1
        member.needs_long_codes = False
        member.needs_keys = False
        while start < stop:
            n_splits = 0
            for node in range(start, stop):
                is_split = columns[node] >= 0
                if is_split:
                    n_splits += 1
                    member.needs_long_codes |= self.coding[columns[node]] == MANY_LEVELS
                only_cuts &= set_in(steps[node]) <= CUT_SETS
                member.needs_keys |= set_in(steps[node]) == BY_KEY
                alike &= question_of(steps[node]) == question_of(steps[start])
                alike &= is_split == (columns[start] >= 0)
            start = stop
            stop += 2 * n_splits
            member.depth += 1
        member.hops = only_cuts and member.size < MOST_HOP_NODES
        member.is_symmetric = alike and not member.needs_keys and member.depth <= CODE_BITS
        self.choose_top(member)

    @inline
    def choose_top(self, member: Member) -> None:
        """Sweep to the depth that saves the most time. The nodes at that depth must be numbered in a byte."""
        member.swept_depth = 0
        member.swept_size = 0
        step_cost = HOP_COST if member.hops else STEP_COST
        start = 0
        stop = 1
        saved = 0.0
        most_saved = 0.0
        for depth in range(member.depth):
            n_splits = 0
            saved += step_cost
            for node in range(member.root + start, member.root + stop):
                if set_in(self.steps[node]) == BY_KEY:
                    return
                if self.column[node] >= 0:
                    n_splits += 1
                    saved -= self.sweep_cost(self.column[node], depth)
            start = stop
            stop += 2 * n_splits
            if stop > MAX_BINS:
                return
            if saved > most_saved:
                member.swept_depth = depth + 1
                member.swept_size = start
                most_saved = saved

    @inline
    def sweep_cost(self, column: int, depth: int) -> float:
        if self.coding[column] == MANY_LEVELS:
            return LOOK_UP_COST + STEP_COST / (1 << lesser(depth, 20))
        if self.coding[column] == CUTS:
            return 1.0
        return 2 + self.n_levels[column] / LEVELS_PER_COST


@inline
def put_bit(bits: Ints, place: int, value: int) -> None:
    word = place >> 6
    bit = place & 63
    bits[word] = (bits[word] & ~(1 << bit)) | (int(value) << bit)


@inline
def are_equal(first: Ints, second: Ints) -> bool:
    """As far as the first goes."""
    differences = 0
    for i in range(len(first)):
        differences |= first[i] ^ second[i]
    return differences == 0


@inline
def only_one(values: Floats) -> int:
    """The place of a 1 among zeros, or -1."""
    place = 0
    n_set = 0
    for i in range(len(values)):
        is_set = values[i] != 0
        place += i * is_set
        n_set += is_set
    if n_set == 1 and values[place] == 1:
        return place
    return -1


@entry
def make_plan(plan: Plan, roots: Ints, most_levels: int) -> None:
    """Fill in the plan's edges, sets, steps and members. `most_levels` is the most that any column has."""
    n_nodes = len(plan.steps)
    sets = plan.sets.resize(CUT_SETS + greater(CUT_WORDS, (most_levels >> 6) + 2))
    for word in range(len(sets)):
        sets[word] = 0
    for missing_right in range(2):
        for last_left in range(MAX_BINS):
            bits = sets[cut_set(missing_right, last_left) :]
            put_bit(bits, 0, missing_right)
            for code in range(last_left + 1, MAX_BINS):
                put_bit(bits, code, 1)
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
        stop = roots[tree + 1] if tree + 1 < len(roots) else n_nodes
        member.root = roots[tree]
        member.size = stop - member.root
        for node in range(member.root, stop):
            if plan.column[node] >= 0:
                plan.write_split(node, member.root)
            else:
                plan.write_leaf(node, member.root)
        plan.describe(member)
        member.by_heads = member.needs_keys and member.size < 1 << (30 - plan.column_bits)
        if member.by_heads:
            plan.write_heads(member)
