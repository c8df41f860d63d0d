"""Prediction for an ensemble. A block of rows is coded to bytes once, and then each tree takes its fastest way:

symmetric   Each depth has one test, so the leaf is built bit by bit, in vector lanes.
swept       A small tree, or a large one's top: each split is applied to all rows, as a compare-and-select.
stepped     The rest: rows advance in lockstep, and each looks its code up in the node's set of bits, or
            compares heads.
"""

from typing import Any

from treejit.predict.kernels.plan import (
    CODE_BITS,
    CUTS,
    LEVELS,
    LEVELS_HEAD,
    MANY_LEVELS,
    MISSING_HEAD,
    Member,
    Plan,
    child_of,
    column_of,
    cut_in,
    head_of,
    question_of,
    set_in,
)
from treejit.predict.kernels.walk import column_in
from treejit.primitives.binning import code_block, code_keys, code_levels
from treejit.primitives.keys import BLOCK, Columns
from treejit.runtime import Buffer, Bytes, Floats, Ints, Ints32, Struct, entry, inline, kernel
from treejit.runtime.intrinsics import address_of, as_bytes, call_entry, greater, lesser, shift_right, trailing_zeros
from treejit.runtime.vectors import BYTE_LANES, bits_of, load, splat, store, where

FEWEST_SWEPT = 32  # Fewer rows do not fill the vectors.
HELD = 4  # Trees whose values are added in one pass over the sums.
STEP_BLOCK = 256  # Rows that are stepped together.
HEAD_PADDING = 16  # One cache line, which puts the columns in different sets of the cache.
STEPS_PER_PASS = 4  # Between two looks for rows that have reached a leaf.


class Sweeper(Struct):
    """One thread's scratch."""

    plan: Plan
    after_round: int  # The address of an entry that is shown the sums after each round of boosting, or 0.
    listener: int  # The address of its struct.
    memory: Buffer[Bytes]  # Holds the next two, from the start of a cache line.
    codes: Bytes  # Of the block in hand: `codes[column * plan.stride + row]`.
    places: Bytes  # The leaves of up to HELD swept trees.
    held: Buffer[Ints]  # Where each of those trees' values start.
    long_codes: Buffer[Ints32]  # All columns again, if one has too many levels for a byte.
    heads: Buffer[Ints32]  # Of the block in hand, if the plan has any: `heads[column * head_stride + row]`.
    head_stride: int
    fetched: Buffer[Ints32]  # For the stepped rows: their nodes' two words, and their heads. STEP_BLOCK of each.
    has_missing: bool  # In a column of cuts, in this block.
    scratch: Buffer[Ints]
    nodes: Buffer[Ints32]  # By stepped row.
    active: Buffer[Ints32]  # The stepped rows that still move, and from STEP_BLOCK on, their nodes.

    @inline
    def column_codes(self, step: int, first: int) -> Bytes:
        return self.codes[column_of(step) * self.plan.stride + first :]

    @inline
    def level_bits(self, step: int) -> Bytes:
        """The step's set, with a bit for the missing code, each level and the unseen ones."""
        n_bytes = (self.plan.n_levels[column_of(step)] + 9) >> 3
        return as_bytes(self.plan.sets.span()[set_in(step) :])[:n_bytes]

    @kernel
    def sweep(self, member: Member, first: int, size: int, places: Bytes) -> None:
        """Set `places` to each row's node at the swept depth. Whole vectors are written, so the codes are padded."""
        plan = self.plan
        steps = self.plan.steps[member.root :]
        for i in range(0, size, BYTE_LANES):
            store(places, i, splat(0))
        for node in range(member.swept_size):
            step = steps[node]
            if child_of(step) == node:
                continue
            codes = self.column_codes(step, first)
            child = child_of(step)
            coding = plan.coding[column_of(step)]
            if coding == CUTS:
                for i in range(0, size, BYTE_LANES):
                    move(places, i, node, child, goes_right(load(codes, i), step))
            elif coding == LEVELS:
                bits = self.level_bits(step)
                for i in range(0, size, BYTE_LANES):
                    move(places, i, node, child, is_in(load(codes, i), bits))
            else:
                self.look_up(step, node, first, size, places)

    @inline
    def look_up(self, step: int, node: int, first: int, size: int, places: Bytes) -> None:
        """Move the rows that are at the node, one by one."""
        long_codes = self.long_codes.span()[first:]
        sets = self.plan.sets.span()
        stride = self.plan.stride
        for start in range(0, size, BYTE_LANES):
            n_past_end = greater(start + BYTE_LANES - size, 0)
            here = bits_of(load(places, start) == node) & shift_right(-1, n_past_end)
            while here:
                lane = trailing_zeros(here)
                places[start + lane] = follow(step, sets, long_codes[start + lane :], stride)
                here ^= 1 << lane

    @kernel
    def sweep_symmetric(self, member: Member, first: int, size: int, places: Bytes) -> None:
        """Set `places` to each row's leaf, counted from the first leaf."""
        plan = self.plan
        for i in range(0, size, BYTE_LANES):
            store(places, i, splat(0))
        for depth in range(member.depth):
            step = plan.steps[member.root + (1 << depth) - 1]
            codes = self.column_codes(step, first)
            coding = plan.coding[column_of(step)]
            if coding == CUTS:
                for i in range(0, size, BYTE_LANES):
                    append_bit(places, i, goes_right(load(codes, i), step))
            elif coding == LEVELS:
                bits = self.level_bits(step)
                for i in range(0, size, BYTE_LANES):
                    append_bit(places, i, is_in(load(codes, i), bits))
            else:
                long_codes = self.long_codes.span()[first:]
                sets = plan.sets.span()
                stride = plan.stride
                for i in range(size):
                    places[i] = 2 * places[i] + follow(question_of(step), sets, long_codes[i:], stride)

    @kernel
    def descend(self, member: Member, columns: Columns, row: int, first: int, nodes: Ints32, start_depth: int) -> None:
        """Move `nodes` down to leaves. `row` is the table's row for `first` in the block.

        Each step is a loop of its own, since rows that do not wait for each other overlap best. Those that have
        arrived drop out after a few."""
        plan = self.plan
        steps = self.plan.steps[member.root :]
        sets = self.plan.sets.span()
        stride = self.plan.stride
        hops = plan.hops[2 * member.root :]
        use_hops = member.hops and not self.has_missing
        by_heads = member.by_heads
        child_shift = plan.column_bits + 1
        long_codes = self.long_codes.span()
        if plan.has_long_codes:
            long_codes = long_codes[first:]
        codes = self.codes[first:]
        rows = self.active.span()[: len(nodes)]
        at = self.active.span()[STEP_BLOCK:]
        for i in range(len(nodes)):
            rows[i] = i
            at[i] = nodes[i]
        first_look = greater(start_depth, STEPS_PER_PASS) + STEPS_PER_PASS
        for depth in range(start_depth + 1, member.depth + 1):
            if use_hops:
                for j in range(len(rows)):
                    at[j] = (hops[2 * at[j]] + codes[hops[2 * at[j] + 1] + rows[j]]) >> CODE_BITS
            elif by_heads:
                self.step_by_heads(member, columns, row, first, rows, at)
            elif member.needs_keys:
                for j in range(len(rows)):
                    at[j] = step_by_key(plan, member.root, at[j], columns, row + rows[j])
            elif member.needs_long_codes:
                for j in range(len(rows)):
                    at[j] = follow(steps[at[j]], sets, long_codes[rows[j] :], stride)
            else:
                for j in range(len(rows)):
                    at[j] = follow(steps[at[j]], sets, codes[rows[j] :], stride)
            if depth == member.depth or (depth >= first_look and depth % STEPS_PER_PASS == 0):
                n_active = 0
                for j in range(len(rows)):
                    i = rows[j]
                    node = at[j]
                    nodes[i] = node
                    rows[n_active] = i
                    at[n_active] = node
                    if use_hops:
                        child = hops[2 * node] >> CODE_BITS
                    elif by_heads:
                        child = hops[2 * node + 1] >> child_shift
                    else:
                        child = child_of(steps[node])
                    n_active += child != node
                rows = rows[:n_active]
                if n_active == 0:
                    return

    @kernel
    def step_by_heads(self, member: Member, columns: Columns, row: int, first: int, rows: Ints32, at: Ints32) -> None:
        """In one loop, each load would wait for the one before. Apart, they overlap, and the rest is vectorised."""
        plan = self.plan
        hops = plan.hops[2 * member.root :]
        heads = self.heads.span()[first:]
        stride = self.head_stride
        column_mask = (1 << plan.column_bits) - 1
        child_shift = plan.column_bits + 1
        fetched = self.fetched.span()
        cuts = fetched[:STEP_BLOCK]
        links = fetched[STEP_BLOCK:]
        found = fetched[2 * STEP_BLOCK :]
        for j in range(len(rows)):
            cuts[j] = hops[2 * at[j]]
            links[j] = hops[2 * at[j] + 1]
        for j in range(len(rows)):
            found[j] = heads[((links[j] >> 1) & column_mask) * stride + rows[j]]
        has_ties = False
        for j in range(len(rows)):
            is_right = (found[j] > cuts[j]) | ((found[j] == MISSING_HEAD) & links[j])
            child = (links[j] >> child_shift) + is_right
            is_tied = found[j] == cuts[j]
            at[j] = at[j] if is_tied else child
            has_ties |= is_tied
        if has_ties:
            for j in range(len(rows)):
                if found[j] == cuts[j]:
                    at[j] = step_by_key(plan, member.root, at[j], columns, row + rows[j])

    @kernel
    def code_heads_and_pages(self, columns: Columns, row: int, first: int, size: int) -> None:
        """For up to BLOCK rows, which start at `row` in the table and at `first` in the block."""
        plan = self.plan
        keys = self.scratch.span()[:size]
        scratch = self.scratch.span()[BLOCK:]
        page = 0
        for column in range(columns.n_columns):
            first_page = page
            while page < len(plan.page_sources) and plan.page_sources[page] == column:
                page += 1
            if plan.has_heads or page > first_page:
                columns.load(column, row, keys)
            for own in range(columns.n_columns + first_page, columns.n_columns + page):
                code_keys(plan.bins, own, keys, scratch, self.codes[own * plan.stride + first :])
            if plan.has_heads:
                heads = self.heads.span()[column * self.head_stride + first :]
                has_levels = plan.n_levels[column] > 0
                for i in range(size):
                    heads[i] = LEVELS_HEAD if has_levels else head_of(keys[i])

    @inline
    def code_rows(self, columns: Columns, row: int, size: int) -> None:
        """Fill `codes`, and `long_codes` and `heads` if the plan needs them, for `size` rows from `row` on."""
        plan = self.plan
        scratch = self.scratch.span()
        self.has_missing = False
        if plan.has_heads or len(plan.page_sources):
            for first in range(0, size, BLOCK):
                self.code_heads_and_pages(columns, row + first, first, lesser(BLOCK, size - first))
        for column in range(len(plan.coding)):
            coding = plan.coding[column]
            start = column * plan.stride
            codes = self.codes[start : start + size]
            if coding > LEVELS:
                for i in range(size):  # A leaf may read them.
                    codes[i] = 0
            elif column < columns.n_columns:
                code_block(plan.bins, columns, column, plan.n_levels[column], row, scratch, codes)
            if coding == CUTS:
                has_missing = False
                for i in range(size):
                    has_missing |= codes[i] == 0
                self.has_missing |= has_missing
            if plan.has_long_codes:
                long_codes = self.long_codes.span()[start : start + size]
                if coding == MANY_LEVELS:
                    code_levels(columns, column, plan.n_levels[column], row, scratch, long_codes)
                else:
                    for i in range(size):
                        long_codes[i] = codes[i]

    @inline
    def add_tree(
        self, tree: int, columns: Columns, row: int, first: int, size: int, skipped: Bytes, out: Floats
    ) -> None:
        """Add one tree's values for `size` rows to `out`. They start at `row` in the table, at `first` in the block,
        and at 0 in `out`."""
        plan = self.plan
        member = self.plan.members.span()[tree]
        sums = out[(tree * plan.width) % plan.n_outputs :]
        is_swept = size >= FEWEST_SWEPT
        if is_swept and not len(skipped) and (member.is_symmetric or member.swept_depth == member.depth):
            places = self.places[len(self.held) * BLOCK :]
            root = member.root
            if member.is_symmetric:
                self.sweep_symmetric(member, first, size, places)
                root += (1 << member.depth) - 1
            else:
                self.sweep(member, first, size, places)
            if plan.n_outputs > 1 or plan.block > BLOCK:
                add_values(plan, root, places[:size], sums)
                return
            self.held.extend(1)[0] = root
            if len(self.held) == HELD:
                self.add_held(size, sums)
            return
        self.add_held(size, sums)
        start_depth = 0
        if is_swept:
            start_depth = member.swept_depth
            self.sweep(member, first, size, self.places)
        width = plan.width
        values = plan.values[member.root * plan.width :]
        places = self.places
        for start in range(0, size, STEP_BLOCK):
            nodes = self.nodes.span()[: lesser(STEP_BLOCK, size - start)]
            for i in range(len(nodes)):
                nodes[i] = places[start + i] if is_swept else 0
            self.descend(member, columns, row + start, first + start, nodes, start_depth)
            if not len(skipped):
                add_values(plan, member.root, nodes, sums[start * plan.n_outputs :])
                continue
            bits = skipped[tree * ((columns.n_rows + 7) >> 3) :]
            for i in range(len(nodes)):
                place = row + start + i
                is_skipped = (bits[place >> 3] >> (place & 7)) & 1
                if is_skipped:
                    continue
                for field in range(width):
                    sums[(start + i) * plan.n_outputs + field] += values[nodes[i] * width + field]

    @kernel
    def add_held(self, size: int, sums: Floats) -> None:
        """Add the values of the trees that are held back. Each row's sum still takes them one after another."""
        held = self.held.span()
        places = self.places
        values = self.plan.values
        if len(held) == HELD:
            tables = values[held[0] :], values[held[1] :], values[held[2] :], values[held[3] :]
            for i in range(size):
                total = sums[i]
                for tree in range(HELD):
                    total += tables[tree][places[tree * BLOCK + i]]
                sums[i] = total
        else:
            for tree in range(len(held)):
                add_values(self.plan, held[tree], places[tree * BLOCK : tree * BLOCK + size], sums)
        self.held.resize(0)


@inline
def goes_right(codes: Any, step: int) -> Any:
    """A mask of the codes that go right at a cut."""
    missing_right, last_left = cut_in(step)
    # Bytes wrap, so taking one off both sides makes the missing code, 0, the highest.
    return codes - missing_right > last_left - missing_right


@inline
def is_in(codes: Any, bits: Bytes) -> Any:
    """A mask of the codes whose bit is set."""
    found = splat(bits[0])
    wanted = codes >> 3
    for byte in range(1, len(bits)):
        found = where(wanted == byte, bits[byte], found)
    return (found >> (codes & 7)) & 1 == 1


@inline
def append_bit(places: Bytes, start: int, is_right: Any) -> None:
    """Take the rows of one vector a level down a symmetric tree."""
    left = load(places, start) + load(places, start)
    store(places, start, where(is_right, left + 1, left))


@inline
def move(places: Bytes, start: int, node: int, child: int, is_right: Any) -> None:
    """Send the rows of one vector that are at the node to its children."""
    old = load(places, start)
    store(places, start, where(old == node, where(is_right, child + 1, child), old))


@inline
def follow(step: int, sets: Ints, codes: Bytes | Ints32, stride: int) -> int:
    """The child for one row, whose code in a column is `codes[column * stride]`."""
    code = codes[column_of(step) * stride]
    word = sets[set_in(step) + (code >> 6)]
    return child_of(step) + ((word >> (code & 63)) & 1)


@kernel
def step_by_key(plan: Plan, root: int, node: int, columns: Columns, row: int) -> int:
    """The child for one row of the table. It and `node` count from `root`."""
    if plan.column[root + node] < 0:
        return node
    key = columns.key(column_in(plan.walker.steps[2 * (root + node) + 1]), row)
    return child_of(plan.steps[root + node]) + plan.walker.branch(root + node, key)


@inline
def add_values(plan: Plan, root: int, leaves: Bytes | Ints32, sums: Floats) -> None:
    """Add the values of each row's leaf, which is counted from `root`, to the row's `n_outputs` sums."""
    width = plan.width
    n_outputs = plan.n_outputs
    values = plan.values[root * plan.width :]
    if width <= 2:
        for field in range(width):
            for i in range(len(leaves)):
                sums[i * n_outputs + field] += values[leaves[i] * width + field]
        return
    sole_class = plan.sole_class[root:]
    for i in range(len(leaves)):
        if sole_class[leaves[i]] >= 0:
            sums[i * width + sole_class[leaves[i]]] += 1.0
            continue
        for field in range(width):
            sums[i * width + field] += values[leaves[i] * width + field]


@entry
def add_trees(sweeper: Sweeper, columns: Columns, start: int, stop: int, skipped: Bytes, out: Floats) -> None:
    """Add every tree's values to `out`, which holds these rows alone. A row whose bit is set in a tree's part of
    `skipped` gets none from that tree."""
    plan = sweeper.plan
    n_codes = greater(len(plan.coding), 1) * sweeper.plan.stride
    memory = sweeper.memory.resize(HELD * BLOCK + n_codes + BYTE_LANES)
    sweeper.places = memory[-address_of(memory) % BYTE_LANES :]
    sweeper.codes = sweeper.places[HELD * BLOCK :]
    if plan.has_long_codes:
        sweeper.long_codes.resize(n_codes)
    if plan.has_heads:
        sweeper.head_stride = lesser(plan.block, stop - start) + HEAD_PADDING
        sweeper.heads.resize(columns.n_columns * sweeper.head_stride)
        sweeper.fetched.resize(3 * STEP_BLOCK)
    sweeper.scratch.resize(2 * BLOCK)
    sweeper.nodes.resize(STEP_BLOCK)
    sweeper.active.resize(2 * STEP_BLOCK)
    for row in range(start, stop, plan.block):
        size = lesser(plan.block, stop - row)
        sums = out[(row - start) * plan.n_outputs :]
        sweeper.code_rows(columns, row, size)
        for tree in range(len(plan.members)):
            for first in range(0, size, BLOCK):
                own = sums[first * plan.n_outputs :]
                sweeper.add_tree(tree, columns, row + first, first, lesser(BLOCK, size - first), skipped, own)
            if sweeper.after_round and (tree + 1) % plan.n_outputs == 0:
                sweeper.add_held(size, sums)
                call_entry(
                    sweeper.after_round, (sweeper.listener, tree // plan.n_outputs, row, sums[: size * plan.n_outputs])
                )
        sweeper.add_held(size, sums)
