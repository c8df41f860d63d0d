"""An ensemble's trees as steps on small codes. `predict/planning.py` writes them.

A number's code is its place among the cuts that the trees make in its column, and a level's is FIRST_ROUTE more than
its own. Missing values have code 0, and unseen levels 1.

    step = first child << CHILD_SHIFT | set << SET_SHIFT | column of codes

A *set* is where, in `sets`, the bits of the codes that go right start. All cuts share 512 sets of four words, at
CUT_WORDS * (missing goes right << CODE_BITS | last code on the left). Children count from the tree's root, and a leaf
is its own child.
"""

from typing import Any

from treejit.predict.kernels.walk import Walker
from treejit.primitives.binning import Bins
from treejit.primitives.keys import BLOCK
from treejit.runtime import Buffer, Bytes, Floats, Ints, Ints32, Records, Struct, inline
from treejit.runtime.intrinsics import shift_right

BY_BYTES, BY_LONG_CODES, BY_HEADS, BY_KEYS = range(4)  # What rows are stepped by.

SET_SHIFT = 14
CHILD_SHIFT = 38
MOST_COLUMNS = 2**SET_SHIFT
MOST_NODES = 2 ** (64 - CHILD_SHIFT)
SET_MASK = 2 ** (CHILD_SHIFT - SET_SHIFT) - 1
UNCODED = SET_MASK  # In place of a set: the split cannot be decided by codes.

CODE_BITS = 8
LAST_CODE = 2**CODE_BITS - 1
CUT_WORDS = 2**CODE_BITS // 64  # Of one cut's set.
CUT_SETS = CUT_WORDS * 2 * 2**CODE_BITS  # The words that they all take. The empty set of the leaves follows.
MOST_HOP_NODES = 2 ** (31 - CODE_BITS)

MASK_WORDS = BLOCK // 64
# Of a shared mask: it has the rows whose code in COLUMN, less SHIFT, is above BOUND. Bytes wrap round.
COLUMN, SHIFT, BOUND, MASK_FIELDS = range(4)
# Of a test: it moves rows from OLD_TAG to NEW_TAG. At a cut, they are those of the shared mask in SLOT, and
# TESTED_WORDS is 0. For levels, each code has a mask from SLOT on, and TESTED_WORDS is the length of the step's set.
# It is -1 if there are too many levels for that.
OLD_TAG, NEW_TAG, SLOT, TESTED_WORDS, TEST_FIELDS = range(5)


@inline
def child_of(step: int) -> int:
    return shift_right(step, CHILD_SHIFT)


@inline
def set_in(step: int) -> int:
    return (step >> SET_SHIFT) & SET_MASK


@inline
def column_of(step: Any) -> Any:
    return step & (MOST_COLUMNS - 1)


@inline
def cut_set(missing_right: Any, last_left: Any) -> Any:
    """Works on arrays too."""
    return CUT_WORDS * ((missing_right << CODE_BITS) | last_left)


@inline
def cut_in(step: Any) -> tuple[Any, Any]:
    """The two arguments of `cut_set`."""
    cut = set_in(step) // CUT_WORDS
    return cut >> CODE_BITS, cut & LAST_CODE


class Member(Struct):
    """One tree."""

    root: int
    depth: int
    hops: bool  # It has only cuts, so `Plan.hops` can stand for its steps.
    needs_keys: bool  # It has an UNCODED step.

    # Its top, which is swept.
    swept_depth: int
    is_symmetric: bool
    first_mask: int
    n_masks: int  # That it shares with the trees after it. 0 if it takes those of an earlier tree.
    first_test: int
    n_tests: int
    first_end: int


class Plan(Struct):
    """All trees' nodes end to end, and how each column is coded."""

    way: int  # BY_BYTES, or another.
    block: int  # Rows coded at a time.
    stride: int  # From one column's codes to the next.

    # By column of codes.
    sources: Ints  # The table's column. One with over 254 cuts has several *pages* of codes, side by side.
    n_levels: Ints  # 0 for cuts.
    bins: Bins

    members: Buffer[Records[Member]]
    # By node. BY_HEADS, a step's low half is its cut's head, and its high half is
    # (first child << column_bits | the table's column) << 1 | missing goes right.
    steps: Ints
    step_halves: Ints32  # The same memory.
    sets: Ints
    # Two shorter words for each node, for cuts where nothing is missing. The first is first child << CODE_BITS |
    # LAST_CODE - last code on the left, so that adding a code carries into the child. The second is column * stride.
    hops: Ints32
    column_bits: int
    has_levels: Bytes  # By the table's column.
    walker: Walker  # Empty unless the way is BY_HEADS or BY_KEYS.

    # The tops.
    masks: Ints32  # MASK_FIELDS for each.
    most_masks: int  # Of any member.
    tests: Ints32  # TEST_FIELDS for each.
    tested_steps: Ints
    ends: Ints32  # By tree and tag: the node at which the row leaves the top.
    end_values: Floats  # The values of those nodes, if `width` is 1.

    values: Floats  # By node.
    width: int  # Of `values`.
    n_outputs: int
    sole_class: Ints32  # By node: the class whose share is 1, or -1. Empty unless a leaf has many values.
