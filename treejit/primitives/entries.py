"""A node lists its rows as *entries*: two 32-bit numbers in an int64.

The upper one is always the row's *slot*, its place in the small per-node arrays of targets and weights.
The lower one is the row number in a member list, and the rank of the row's value in a sorted list.
"""

from typing import Any

from treejit.runtime import Ints, inline
from treejit.runtime.intrinsics import lesser, prefetch

PAYLOAD_BITS = 32
PAYLOAD_MASK = 2**PAYLOAD_BITS - 1
MISSING_RANK = PAYLOAD_MASK
LOOK_AHEAD = 64


@inline
def pack(slot: int, payload: int) -> int:
    return (slot << PAYLOAD_BITS) | payload


@inline
def slot_of(entry: int) -> int:
    return entry >> PAYLOAD_BITS


@inline
def payload_of(entry: int) -> int:
    return entry & PAYLOAD_MASK


@inline
def read_ahead(by_row: Any, members: Ints, position: int) -> Any:
    """A member's item. A deep node's rows lie far apart, so that of a later member is fetched early."""
    later = members[lesser(position + LOOK_AHEAD, len(members) - 1)]
    prefetch(by_row, payload_of(later))
    return by_row[payload_of(members[position])]
