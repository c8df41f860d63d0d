"""Codes a block of rows, and steps them down a tree in lockstep.

There is a class for each way in `plan.py`, so that a model compiles only the code that it runs.
"""

from treejit.predict.kernels.plan import CHILD_SHIFT, CODE_BITS, Member, Plan, child_of, column_of, set_in
from treejit.predict.kernels.walk import column_in, route_of
from treejit.primitives.binning import code_keys
from treejit.primitives.keys import BLOCK, MISSING, Columns
from treejit.runtime import Buffer, Bytes, Ints, Ints32, Struct, inline, kernel
from treejit.runtime.intrinsics import greater, lesser, shift_right, trailing_zeros

STEP_BLOCK = 256  # Rows that are stepped together.
STEPS_PER_PASS = 4  # Between two looks for rows that have reached a leaf.

HEAD_BITS = 32
MISSING_HEAD = MISSING >> HEAD_BITS
LEVELS_HEAD = 0  # Of every level and every split on levels, so that those always read the key.
HEAD_PADDING = 16  # One cache line, which puts the columns in different sets of the cache.


class Stepper(Struct):
    """One thread's scratch. Its codes are bytes."""

    plan: Plan
    memory: Buffer[Bytes]  # Holds `codes`, and the tags of swept rows.
    codes: Bytes  # Of the block in hand: `codes[column * plan.stride + row]`.
    first_row: int  # The table's row that the block starts with.
    has_missing: bool  # In a column of cuts, in this block.
    masks: Buffer[Ints]  # For `sweep`.
    scratch: Buffer[Ints]  # Two blocks.
    stepped: Buffer[Ints32]  # STEP_BLOCK each of the rows' nodes, the rows that still move, and their nodes.

    @kernel
    def code_rows(self, columns: Columns, first: int, size: int) -> None:
        """Code up to BLOCK rows, from `first` in the block."""
        plan = self.plan
        scratch = self.scratch.span()
        keys = scratch[:size]
        loaded = -1
        for column in range(len(plan.sources)):
            if plan.sources[column] != loaded:
                loaded = plan.sources[column]
                columns.load(loaded, self.first_row + first, keys)
            start = column * plan.stride + first
            codes = self.codes[start:]
            if plan.n_levels[column]:
                for i in range(size):
                    codes[i] = route_of(keys[i])
            else:
                self.has_missing |= code_keys(plan.bins, column, keys, scratch[BLOCK:], codes)
            self.widen(column, start, keys)
        self.read_heads(columns, first, keys)

    @inline
    def widen(self, column: int, start: int, keys: Ints) -> None:
        pass

    @inline
    def read_heads(self, columns: Columns, first: int, keys: Ints) -> None:
        pass

    @inline
    def look_up(self, step: int, first: int, size: int, chosen: Ints, out: Ints) -> None:
        """Sweep a split on more levels than a byte can code. `chosen` is a mask over `size` rows from `first` in the
        block, and `out` is set to the mask of those among them that go right."""

    @inline
    def uses_hops(self, member: Member) -> bool:
        return member.hops and not self.has_missing

    @inline
    def step(self, member: Member, columns: Columns, first: int, rows: Ints32, at: Ints32) -> None:
        """Move each node of `at` to a child. `rows` count from `first` in the block."""
        plan = self.plan
        codes = self.codes[first:]
        if self.uses_hops(member):
            hops = plan.hops[2 * member.root :]
            for j in range(len(rows)):
                at[j] = (hops[2 * at[j]] + codes[hops[2 * at[j] + 1] + rows[j]]) >> CODE_BITS
        else:
            follow(plan, member.root, codes, rows, at)

    @inline
    def child_words(self, member: Member) -> tuple[Ints32, int]:
        """`words` and `shift`, such that `words[2 * node] >> shift` is a node's first child. They are those that
        `step` reads, and so are in cache."""
        if self.uses_hops(member):
            return self.plan.hops[2 * member.root :], CODE_BITS
        return self.plan.step_halves[2 * member.root + 1 :], CHILD_SHIFT - 32

    @kernel
    def descend(self, member: Member, columns: Columns, first: int, nodes: Ints32, start_depth: int) -> None:
        """Move `nodes` down to leaves, for the rows from `first` in the block.

        Each step is a loop of its own, since rows that do not wait for each other overlap best. Those that have
        arrived drop out after a few."""
        rows = self.stepped.span()[STEP_BLOCK : STEP_BLOCK + len(nodes)]
        at = self.stepped.span()[2 * STEP_BLOCK :]
        for i in range(len(nodes)):
            rows[i] = i
            at[i] = nodes[i]
        words, shift = self.child_words(member)
        first_look = greater(start_depth, STEPS_PER_PASS) + STEPS_PER_PASS
        for depth in range(start_depth + 1, member.depth + 1):
            self.step(member, columns, first, rows, at)
            if depth == member.depth or (depth >= first_look and depth % STEPS_PER_PASS == 0):
                n_active = 0
                for j in range(len(rows)):
                    row = rows[j]
                    node = at[j]
                    nodes[row] = node
                    rows[n_active] = row
                    at[n_active] = node
                    n_active += words[2 * node] >> shift != node
                rows = rows[:n_active]
                if n_active == 0:
                    return


@inline
def branch_of(step: int, sets: Ints, code: int) -> int:
    return (sets[set_in(step) + (code >> 6)] >> (code & 63)) & 1


@inline
def follow(plan: Plan, root: int, codes: Bytes | Ints32, rows: Ints32, at: Ints32) -> None:
    """A step for any split: each row looks its code up in its node's set."""
    steps = plan.steps[root:]
    sets = plan.sets
    stride = plan.stride
    for j in range(len(rows)):
        step = steps[at[j]]
        at[j] = child_of(step) + branch_of(step, sets, codes[column_of(step) * stride + rows[j]])


class LongStepper(Stepper):
    """For a model with a column of more levels than a byte can code."""

    long_codes: Buffer[Ints32]  # All columns again, laid out as `codes`.

    @inline
    def widen(self, column: int, start: int, keys: Ints) -> None:
        long_codes = self.long_codes.resize(len(self.codes))[start:]
        codes = self.codes[start:]
        has_levels = self.plan.n_levels[column] > 0
        for i in range(len(keys)):
            long_codes[i] = route_of(keys[i]) if has_levels else codes[i]

    @inline
    def look_up(self, step: int, first: int, size: int, chosen: Ints, out: Ints) -> None:
        long_codes = self.long_codes.span()[column_of(step) * self.plan.stride + first :]
        sets = self.plan.sets
        for start in range(0, size, 64):
            rows = chosen[start // 64] & shift_right(-1, greater(start + 64 - size, 0))
            found = 0
            while rows:
                row = trailing_zeros(rows)
                found |= branch_of(step, sets, long_codes[start + row]) << row
                rows &= rows - 1
            out[start // 64] = found

    @inline
    def uses_hops(self, member: Member) -> bool:
        return False

    @inline
    def step(self, member: Member, columns: Columns, first: int, rows: Ints32, at: Ints32) -> None:
        follow(self.plan, member.root, self.long_codes.span()[first:], rows, at)


class KeyStepper(LongStepper):
    """For a model with trees that read the table itself: their sets would take too much memory, or a row passes
    so few of the columns that coding them all would not pay."""

    @inline
    def step(self, member: Member, columns: Columns, first: int, rows: Ints32, at: Ints32) -> None:
        plan = self.plan
        if not member.needs_keys:
            follow(plan, member.root, self.long_codes.span()[first:], rows, at)
            return
        root = member.root
        first_row = self.first_row + first
        steps = plan.walker.steps[2 * root :]
        for j in range(len(rows)):  # Nearly every read misses the cache.
            columns.fetch(column_in(steps[2 * at[j] + 1]), first_row + rows[j])
        for j in range(len(rows)):
            at[j] = step_by_key(plan, root, at[j], columns, first_row + rows[j])


@inline
def step_by_key(plan: Plan, root: int, node: int, columns: Columns, row: int) -> int:
    """The child for one row of the table. It and `node` count from `root`."""
    steps = plan.walker.steps
    key = columns.key(column_in(steps[2 * (root + node) + 1]), row)
    return plan.walker.follow(steps, root + node, key) - root


@inline
def head_of(key: int) -> int:
    return greater(key >> HEAD_BITS, MISSING_HEAD + (key != MISSING))


@inline
def head_in(step: int) -> int:
    """The low half, with its sign."""
    return (step << HEAD_BITS) >> HEAD_BITS


class HeadStepper(Stepper):
    """For a model with too many cuts to code them all. It compares *heads*: the high halves of the keys and cuts,
    which take half the cache. Only where two heads are equal is the whole key read."""

    heads: Buffer[Ints32]  # Of the block in hand: `heads[column * head_stride + row]`.
    head_stride: int
    own_steps: Buffer[Ints]  # By stepped row: its node's step,
    found: Buffer[Ints32]  # and its head in that node's column.

    @inline
    def read_heads(self, columns: Columns, first: int, keys: Ints) -> None:
        self.head_stride = lesser(self.plan.block, columns.n_rows) + HEAD_PADDING
        self.heads.resize(columns.n_columns * self.head_stride)
        for column in range(columns.n_columns):
            columns.load(column, self.first_row + first, keys)
            heads = self.heads.span()[column * self.head_stride + first :]
            has_levels = self.plan.has_levels[column]
            for i in range(len(keys)):
                heads[i] = LEVELS_HEAD if has_levels else head_of(keys[i])

    @inline
    def child_words(self, member: Member) -> tuple[Ints32, int]:
        return self.plan.step_halves[2 * member.root + 1 :], self.plan.column_bits + 1

    @inline
    def step(self, member: Member, columns: Columns, first: int, rows: Ints32, at: Ints32) -> None:
        """One loop only loads, so that the other is vectorised."""
        plan = self.plan
        steps = plan.steps[member.root :]
        heads = self.heads.span()[first:]
        stride = self.head_stride
        column_mask = (1 << plan.column_bits) - 1
        child_shift = HEAD_BITS + 1 + plan.column_bits
        own_steps = self.own_steps.resize(STEP_BLOCK)
        found = self.found.resize(STEP_BLOCK)
        for j in range(len(rows)):
            step = steps[at[j]]
            own_steps[j] = step
            found[j] = heads[((step >> (HEAD_BITS + 1)) & column_mask) * stride + rows[j]]
        has_ties = False
        for j in range(len(rows)):
            step = own_steps[j]
            is_right = (found[j] > head_in(step)) | ((found[j] == MISSING_HEAD) & (step >> HEAD_BITS))
            is_tied = found[j] == head_in(step)
            at[j] = at[j] if is_tied else (step >> child_shift) + is_right
            has_ties |= is_tied
        if has_ties:
            for j in range(len(rows)):
                if found[j] == head_in(own_steps[j]):
                    at[j] = step_by_key(plan, member.root, at[j], columns, self.first_row + first + rows[j])
