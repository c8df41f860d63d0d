"""Sweeps a small tree, or a large one's top: each test is applied to a block of rows at once, at one bit a row.

A *mask* is such a bit for each row of the block. Those of the cuts and the levels, which many trees share, are made
first. A top's ends are numbered by *tags*, each with the mask of its rows. All rows start at tag 0, and a test
moves those that go right to a new one. A symmetric tree takes one test for each depth, which is one bit of the tag.
"""

from typing import Any

from treejit.predict.kernels.plan import (
    BOUND,
    CODE_BITS,
    COLUMN,
    MASK_FIELDS,
    MASK_WORDS,
    NEW_TAG,
    OLD_TAG,
    SHIFT,
    SLOT,
    TEST_FIELDS,
    TESTED_WORDS,
    Member,
    set_in,
)
from treejit.predict.kernels.stepping import Stepper
from treejit.runtime import Bytes, Ints, inline, kernel
from treejit.runtime.intrinsics import bit_length, lesser, trailing_zeros
from treejit.runtime.vectors import BYTE_LANES, LANES, bits_of, load, mask_of, splat, store, where

TAGS = 2**CODE_BITS


@kernel
def sweep(stepper: Stepper, member: Member, first: int, size: int, masks: Ints, tags: Bytes) -> None:
    """Set `tags`, in whole vectors, for `size` rows from `first` in the block.

    `masks` has a mask for each tag, and then the shared ones. A mask is two vectors, `low` and `high`."""
    plan = stepper.plan
    shared = masks[TAGS * MASK_WORDS :]
    make_shared(stepper, member, first, size, shared)
    for word in range(MASK_WORDS):
        masks[word] = -1
    tests = plan.tests
    is_symmetric = member.is_symmetric
    for test in range(member.first_test, member.first_test + member.n_tests):
        fields = tests[TEST_FIELDS * test :]
        old = masks[fields[OLD_TAG] * MASK_WORDS :]
        new = masks[fields[NEW_TAG] * MASK_WORDS :]
        right = shared[fields[SLOT] * MASK_WORDS :]
        if fields[TESTED_WORDS] > 0:
            join_levels(right, plan.sets[set_in(plan.tested_steps[test]) :][: fields[TESTED_WORDS]], new)
            right = new
        elif fields[TESTED_WORDS] < 0:
            stepper.look_up(plan.tested_steps[test], first, size, old, new)
            right = new
        for part in range(0, MASK_WORDS, LANES):
            moved = load(old, part) & load(right, part)
            store(new, part, moved)
            if not is_symmetric:
                store(old, part, load(old, part) - moved)
    n_bits = member.n_tests
    if not is_symmetric:
        n_bits = bit_length(member.n_tests)
        fold_tags(masks, member.n_tests + 1, n_bits)
    for word in range((size + BYTE_LANES - 1) // BYTE_LANES):
        store(tags, word * BYTE_LANES, tags_in(masks[word:]) & ((1 << n_bits) - 1))


@inline
def make_shared(stepper: Stepper, member: Member, first: int, size: int, shared: Ints) -> None:
    """The masks of the group of trees that this member starts, if it does."""
    plan = stepper.plan
    for slot in range(member.n_masks):
        fields = plan.masks[MASK_FIELDS * (member.first_mask + slot) :]
        codes = stepper.codes[fields[COLUMN] * plan.stride + first :]
        shift = fields[SHIFT]
        bound = fields[BOUND]
        mask = shared[slot * MASK_WORDS :]
        for word in range((size + BYTE_LANES - 1) // BYTE_LANES):
            mask[word] = bits_of(load(codes, word * BYTE_LANES) - shift > bound)


@inline
def join_levels(by_code: Ints, bits: Ints, out: Ints) -> None:
    """Set `out` to the mask of the rows whose code has its bit set. No row is in two masks, so adding joins them."""
    nothing = load(out, 0) & 0
    low = nothing
    high = nothing
    for word in range(len(bits)):
        codes = bits[word]
        while codes:
            mask = by_code[(64 * word + trailing_zeros(codes)) * MASK_WORDS :]
            low = low + load(mask, 0)
            high = high + load(mask, LANES)
            codes &= codes - 1
    store(out, 0, low)
    store(out, LANES, high)


@inline
def fold_tags(masks: Ints, n_tags: int, n_bits: int) -> None:
    """Make the mask of each tag that is a power of two that of all rows whose tag has that bit."""
    for bit in range(n_bits - 1, -1, -1):
        half = 1 << bit
        upper = masks[half * MASK_WORDS :]
        low = load(upper, 0)
        high = load(upper, LANES)
        for place in range(MASK_WORDS, (lesser(n_tags, 2 * half) - half) * MASK_WORDS, MASK_WORDS):
            own_low = load(upper, place)
            own_high = load(upper, place + LANES)
            store(masks, place, load(masks, place) + own_low)
            store(masks, place + LANES, load(masks, place + LANES) + own_high)
            low = low + own_low
            high = high + own_high
        store(upper, 0, low)
        store(upper, LANES, high)


@inline
def tags_in(masks: Ints) -> Any:
    """Of the 64 rows of each mask's first word. The bits that the tree does not use are anything."""
    tags = splat(0)
    for bit in range(CODE_BITS):
        tags = where(mask_of(masks[MASK_WORDS << bit]), tags + (1 << bit), tags)
    return tags
