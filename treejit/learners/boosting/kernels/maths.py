"""`exp` and `log` as polynomials, good to the last few bits.

The library's cannot be vectorised, and would take a quarter of the time of a fit.
"""

import math

from treejit.runtime import inline
from treejit.runtime.intrinsics import bits_float, float_bits, greater, lesser

LN2 = math.log(2)
ROUNDER = 1.5 * 2.0**52  # Adding it rounds to a whole number, which is left in the low bits.
EXP_TERMS = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
LOG_TERMS = tuple(2 / power for power in range(19, 0, -2))
MANTISSA_BITS = 52
EXPONENT_BIAS = 1023


@inline
def exp(x: float) -> float:
    """With x = k ln 2 + rest, this is 2^k times Taylor's series of the rest."""
    x = lesser(greater(x, -700.0), 700.0)
    shifted = x * (1 / LN2) + ROUNDER
    rest = x - (shifted - ROUNDER) * LN2
    total = 0.0
    for i in range(13):
        total = total * rest + EXP_TERMS[i]
    return total * bits_float((float_bits(shifted) + EXPONENT_BIAS) << MANTISSA_BITS)


@inline
def log(x: float) -> float:
    """With x = 2^k m and m near 1, this is k ln 2 plus the series of 2 artanh((m - 1) / (m + 1))."""
    exponent = (float_bits(x) - float_bits(math.sqrt(0.5))) >> MANTISSA_BITS
    mantissa = bits_float(float_bits(x) - (exponent << MANTISSA_BITS))
    ratio = (mantissa - 1) / (mantissa + 1)
    total = 0.0
    for i in range(10):
        total = total * (ratio * ratio) + LOG_TERMS[i]
    return exponent * LN2 + total * ratio
