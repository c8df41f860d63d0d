"""Finds ranges of keys in a sorted column."""

from treejit.primitives.keys import MISSING, Columns
from treejit.runtime import Ints, entry, inline, kernel


@entry
def find_ranges(in_order: Columns, low: Ints, high: Ints, starts: Ints, stops: Ints) -> None:
    """By range: the first row from `low` on, and the first past `high`. The ranges are in order, and do not meet."""
    row = 0
    while row < in_order.n_rows and in_order.key(0, row) == MISSING:
        row += 1
    for i in range(len(low)):
        starts[i] = first_above(in_order, row, low[i] - 1)
        row = first_above(in_order, starts[i], high[i])
        stops[i] = row


@kernel
def first_above(in_order: Columns, row: int, key: int) -> int:
    """From `row` on. The steps double and then halve, since the answer is mostly near."""
    step = 1
    while is_at_most(in_order, row + step - 1, key):
        row += step
        step *= 2
    while step > 1:
        step //= 2
        if is_at_most(in_order, row + step - 1, key):
            row += step
    return row


@inline
def is_at_most(in_order: Columns, row: int, key: int) -> bool:
    """Floats sort their missing values last."""
    return row < in_order.n_rows and MISSING < in_order.key(0, row) <= key
