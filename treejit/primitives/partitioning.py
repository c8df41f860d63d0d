"""A stable partition of a list of rows, in place and with no branch on a row's side.

Call `place_row` for each position in turn, then `join_sides`. The rows that go left close up at the front of the list,
while those that go right wait in `spare`, which is as long as the list.
"""

from treejit.runtime import Ints, Ints32, inline


@inline
def place_row(rows: Ints | Ints32, spare: Ints | Ints32, position: int, n_right: int, side: int) -> int:
    """Send `rows[position]` left if `side` is 0, and right if it is 1. Returns the new number on the right."""
    row = rows[position]
    # Both sides get the row, and a later one overwrites the wrong copy. That is faster than a mispredicted branch.
    rows[position - n_right] = row
    spare[n_right] = row
    return n_right + side


@inline
def join_sides(rows: Ints | Ints32, spare: Ints | Ints32, n_right: int) -> int:
    """Put the right side's rows after the left side's. Returns the number on the left."""
    n_left = len(rows) - n_right
    right = rows[n_left:]
    for i in range(n_right):
        right[i] = spare[i]
    return n_left
