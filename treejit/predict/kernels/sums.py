"""Sums an ensemble's trees. A block of rows is coded once. Then each tree's top is swept, and the rest is stepped."""

from treejit.predict.kernels.plan import MASK_WORDS, Member, Plan
from treejit.predict.kernels.stepping import STEP_BLOCK, Stepper
from treejit.predict.kernels.sweep import TAGS, sweep
from treejit.primitives.keys import BLOCK, Columns
from treejit.runtime import Bytes, Floats, Ints, Ints32, entry, inline, kernel
from treejit.runtime.intrinsics import add_vector, address_of, call_entry, greater, lesser
from treejit.runtime.vectors import BYTE_LANES, LANES

FEWEST_SWEPT = 32  # Fewer rows do not fill the vectors.
HELD = 8  # Swept trees whose values are added in one pass over the sums.


@entry
def add_trees(
    stepper: Stepper,
    columns: Columns,
    start: int,
    stop: int,
    skipped: Bytes,
    after_round: int,
    listener: int,
    out: Floats,
) -> None:
    """Add every tree's values to `out`, which holds these rows alone. A row whose bit is set in a tree's part of
    `skipped` gets none from that tree. Unless `after_round` is 0, it is the address of an entry that is shown the sums
    after each round of boosting, and `listener` is that of its struct."""
    plan = stepper.plan
    n_outputs = plan.n_outputs
    n_trees = len(plan.members)
    memory = stepper.memory.resize(HELD * BLOCK + greater(len(plan.sources), 1) * plan.stride + BYTE_LANES)
    tags = memory[-address_of(memory) & (BYTE_LANES - 1) :]  # A block for each held tree.
    stepper.codes = tags[HELD * BLOCK :]
    masks = stepper.masks.resize((TAGS + plan.most_masks) * MASK_WORDS + LANES)
    masks = masks[(-address_of(masks) & (BYTE_LANES - 1)) // 8 :]
    stepper.stepped.resize(3 * STEP_BLOCK)
    held = stepper.scratch.resize(2 * BLOCK)  # By held tree: its `first_end`. Coding is over by then.
    may_hold = n_outputs == 1 and plan.block == BLOCK and not after_round
    for row in range(start, stop, plan.block):
        n_rows = lesser(plan.block, stop - row)
        sums = out[(row - start) * n_outputs :]
        stepper.first_row = row
        stepper.has_missing = False
        for first in range(0, n_rows, BLOCK):
            stepper.code_rows(columns, first, lesser(BLOCK, n_rows - first))
        is_swept = n_rows >= FEWEST_SWEPT
        n_held = 0
        output = 0
        for tree in range(n_trees):
            member = plan.members.span()[tree]
            bits = skipped[tree * (len(skipped) // n_trees) :] if len(skipped) else skipped
            for first in range(0, n_rows, BLOCK):
                size = lesser(BLOCK, n_rows - first)
                own_sums = sums[first * n_outputs + output :]
                own_tags = tags[n_held * BLOCK : n_held * BLOCK + size]
                if is_swept:
                    sweep(stepper, member, first, size, masks, tags[n_held * BLOCK :])
                needs_steps = not is_swept or member.swept_depth < member.depth or plan.width > 1 or len(skipped) > 0
                if not needs_steps:
                    held[n_held] = member.first_end
                    n_held += 1
                if n_held and (needs_steps or n_held == HELD or tree == n_trees - 1 or not may_hold):
                    add_held(plan, held[:n_held], tags, size, own_sums)
                    n_held = 0
                if needs_steps:
                    add_stepped(stepper, member, columns, first, own_tags, is_swept, bits, own_sums)
            output += plan.width
            if output == n_outputs:
                output = 0
                if after_round:
                    call_entry(after_round, (listener, tree // n_outputs, row, sums[: n_rows * n_outputs]))


@kernel
def add_held(plan: Plan, held: Ints, tags: Bytes, size: int, sums: Floats) -> None:
    """Add the values of trees that were swept to their leaves. Each row's sum takes them one after another."""
    values = plan.end_values
    n_outputs = plan.n_outputs
    if len(held) < HELD:
        for tree in range(len(held)):
            table = values[held[tree] :]
            for i in range(size):
                sums[i * n_outputs] += table[tags[tree * BLOCK + i]]
        return
    # A tuple stays in registers.
    tables = (
        values[held[0] :],
        values[held[1] :],
        values[held[2] :],
        values[held[3] :],
        values[held[4] :],
        values[held[5] :],
        values[held[6] :],
        values[held[7] :],
    )
    for i in range(size):
        total = sums[i]
        for tree in range(HELD):
            total += tables[tree][tags[tree * BLOCK + i]]
        sums[i] = total


@kernel
def add_stepped(
    stepper: Stepper,
    member: Member,
    columns: Columns,
    first: int,
    tags: Bytes,
    is_swept: bool,
    skipped: Bytes,
    sums: Floats,
) -> None:
    """Add one tree's values for the rows from `first` in the block. They start at their tags, or else at the root.
    `skipped` is empty, or has a bit for each of the table's rows."""
    plan = stepper.plan
    ends = plan.ends[member.first_end :]
    start_depth = member.swept_depth if is_swept else 0
    for start in range(0, len(tags), STEP_BLOCK):
        nodes = stepper.stepped.span()[: lesser(STEP_BLOCK, len(tags) - start)]
        for i in range(len(nodes)):
            nodes[i] = ends[tags[start + i]] if is_swept else 0
        if start_depth < member.depth:
            stepper.descend(member, columns, first + start, nodes, start_depth)
        add_values(plan, member.root, nodes, skipped, stepper.first_row + first + start, sums[start * plan.n_outputs :])


@inline
def add_values(plan: Plan, root: int, leaves: Ints32, skipped: Bytes, row: int, sums: Floats) -> None:
    """Add the values of each leaf, which is counted from `root`, to the sums of the table's rows from `row` on."""
    width = plan.width
    n_outputs = plan.n_outputs
    values = plan.values[root * width :]
    sole_class = plan.sole_class
    if not len(skipped) and not len(sole_class):
        for field in range(0, width - 1, 2):
            for i in range(len(leaves)):
                place = leaves[i] * width + field
                add_vector(sums, i * n_outputs + field, (values[place], values[place + 1]))
        if width & 1:
            for i in range(len(leaves)):
                sums[i * n_outputs + width - 1] += values[leaves[i] * width + width - 1]
    else:
        for i in range(len(leaves)):
            if len(skipped) and (skipped[(row + i) >> 3] >> ((row + i) & 7)) & 1:
                continue
            leaf = leaves[i]
            if len(sole_class) and sole_class[root + leaf] >= 0:
                sums[i * n_outputs + sole_class[root + leaf]] += 1.0
                continue
            for field in range(width):
                sums[i * n_outputs + field] += values[leaf * width + field]
