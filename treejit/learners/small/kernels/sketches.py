"""A *sketch* is a tree on bins, as its nodes in preorder: a split, its left subtree, and then its right one.

The *worth* of a sketch is the most that a pruning of it gains, less a price for each split that is kept.
"""

import math

from treejit.runtime import Bytes, Floats, Ints, Records, Struct, entry, inline, kernel
from treejit.runtime.intrinsics import greater, lesser

LEAF = -1


class Split(Struct):
    column: int  # Or LEAF.
    mask: int
    gain: float  # The fall in squared error, less the price of the column's levels.

    @inline
    def set(self, column: int, mask: int, gain: float) -> None:
        self.column = column
        self.mask = mask
        self.gain = gain


@kernel
def subtree_end(sketch: Records[Split], node: int) -> int:
    n_open = 1
    while n_open > 0:
        n_open += -1 if sketch[node].column == LEAF else 1
        node += 1
    return node


@entry
def right_child(sketch: Records[Split], node: int) -> int:
    return subtree_end(sketch, node + 1)


@kernel
def worth_of(sketch: Records[Split], price: float, stack: Floats) -> float:
    """`stack` has room for one more number than the sketch is deep."""
    top = 0
    for node in range(len(sketch) - 1, -1, -1):
        if sketch[node].column == LEAF:
            stack[top] = 0.0
        else:
            top -= 2
            stack[top] = greater(sketch[node].gain - price + stack[top] + stack[top + 1], 0.0)
        top += 1
    return stack[0]


@entry
def best_prunings(sketch: Records[Split], most: int, gains: Floats, on_left: Ints) -> None:
    """Both tables are (nodes, most). For each number of splits in a node's subtree, `gains` gets the most that they
    can gain, or -inf if there are not so many, and `on_left` how many of them are then in the left subtree."""
    for node in range(len(sketch) - 1, -1, -1):
        own = gains[node * most : (node + 1) * most]
        for n_splits in range(most):
            own[n_splits] = -math.inf
        own[0] = 0.0
        if sketch[node].column == LEAF:
            continue
        right = subtree_end(sketch, node + 1)
        for n_left in range(lesser((right - node) // 2, most - 1)):
            for n_right in range(most - 1 - n_left):
                gain = sketch[node].gain + gains[(node + 1) * most + n_left] + gains[right * most + n_right]
                if gain > own[1 + n_left + n_right]:
                    own[1 + n_left + n_right] = gain
                    on_left[node * most + 1 + n_left + n_right] = n_left


@entry
def share_splits(sketch: Records[Split], most: int, on_left: Ints, shares: Ints, is_kept: Bytes) -> None:
    """From the root's number of splits, set `shares` to each kept node's, as `best_prunings` divided them."""
    is_kept[0] = 1
    for node in range(len(sketch)):
        if is_kept[node] and shares[node] > 0:
            right = subtree_end(sketch, node + 1)
            shares[node + 1] = on_left[node * most + shares[node]]
            shares[right] = shares[node] - 1 - shares[node + 1]
            is_kept[node + 1] = 1
            is_kept[right] = 1
