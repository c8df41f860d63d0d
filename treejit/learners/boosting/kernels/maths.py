"""Arithmetic in forms that run in vector lanes.

`exp` and `log` are polynomials, good to the last few bits. The library's would take a quarter of the time of a fit.
Their even and odd terms are summed apart, so that each multiplication need not wait for the one before.
"""

import math

from treejit.runtime import Floats, inline, kernel
from treejit.runtime.intrinsics import bits_float, float_bits, greater, lesser
from treejit.runtime.vectors import LANES, last_lane, load, running_sum, splat

LN2 = math.log(2)
ROUNDER = 1.5 * 2.0**52  # Adding it rounds to a whole number, which is left in the low bits.
EXP_TERMS = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
LOG_TERMS = tuple(2 / power for power in range(19, 0, -2))
MANTISSA_BITS = 52
EXPONENT_BIAS = 1023


@inline
def exp(x: float) -> float:
    """With x = k ln 2 + rest, this is 2^k times Taylor's series of the rest."""
    x = lesser(greater(x, -700.0), 700.0)
    shifted = x * (1 / LN2) + ROUNDER
    rest = x - (shifted - ROUNDER) * LN2
    return polynomial(EXP_TERMS, rest) * bits_float((float_bits(shifted) + EXPONENT_BIAS) << MANTISSA_BITS)


@inline
def log(x: float) -> float:
    """With x = 2^k m and m near 1, this is k ln 2 plus the series of 2 artanh((m - 1) / (m + 1))."""
    exponent = (float_bits(x) - float_bits(math.sqrt(0.5))) >> MANTISSA_BITS
    mantissa = bits_float(float_bits(x) - (exponent << MANTISSA_BITS))
    ratio = (mantissa - 1) / (mantissa + 1)
    return exponent * LN2 + polynomial(LOG_TERMS, ratio * ratio) * ratio


@inline
def polynomial(terms: tuple[float, ...], x: float) -> float:
    """`terms` are an even number of coefficients, from the highest power down."""
    odd = terms[0]
    even = terms[1]
    for i in range(2, len(terms), 2):
        odd = odd * (x * x) + terms[i]
        even = even * (x * x) + terms[i + 1]
    return odd * x + even


@kernel
def sum_of(figures: Floats) -> float:
    n_whole = len(figures) - len(figures) % LANES
    sums = splat(0.0)
    for i in range(0, n_whole, LANES):
        sums = sums + load(figures, i)
    total = last_lane(running_sum(sums))
    for i in range(n_whole, len(figures)):
        total += figures[i]
    return total
