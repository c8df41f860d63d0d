"""Random numbers as a hash of a counter, so that no draw depends on a thread or on an earlier draw."""

from treejit.runtime import Ints, inline
from treejit.runtime.intrinsics import shift_right, wrapping_product


@inline
def scramble(value: int) -> int:
    """62 well-mixed bits: SplitMix64's finaliser, less two so that a counter can be added."""
    value = wrapping_product(value + 1, 0x9E3779B97F4A7C15 - 2**64)
    value = wrapping_product(value ^ shift_right(value, 30), 0xBF58476D1CE4E5B9 - 2**64)
    value = wrapping_product(value ^ shift_right(value, 27), 0x94D049BB133111EB - 2**64)
    return shift_right(value ^ shift_right(value, 31), 2)


@inline
def uniform(seed: int, counter: int) -> float:
    """A number in [0, 1), from the top 53 of the 62 bits."""
    return (scramble(seed + counter) >> 9) * 2.0**-53


@inline
def draw_next(items: Ints, place: int, seed: int) -> int:
    """Swap a random one of the items from `place` on to that place, and return it."""
    other = place + int(uniform(seed, place) * (len(items) - place))
    items[place], items[other] = items[other], items[place]
    return items[place]
