"""The losses, their gradients and their second derivatives, a block of rows at a time.

`exp` and `log` are written out as polynomials, good to the last few bits, because the library's cannot be
vectorised and would take a quarter of the time of a fit.
"""

import math

from treejit.runtime import Floats, Struct, inline, kernel
from treejit.runtime.intrinsics import bits_float, float_bits, greater, lesser

SQUARED, QUANTILE, POISSON, LOGISTIC, SOFTMAX = range(5)

LN2 = math.log(2)
ROUNDER = 1.5 * 2.0**52  # Adding it rounds to a whole number, which is left in the low bits.
EXP_TERMS = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
LOG_TERMS = tuple(2 / power for power in range(19, 0, -2))


@inline
def exp(x: float) -> float:
    x = lesser(greater(x, -700.0), 700.0)
    shifted = x * (1 / LN2) + ROUNDER
    rest, total = x - (shifted - ROUNDER) * LN2, 0.0
    for i in range(13):
        total = total * rest + EXP_TERMS[i]
    return total * bits_float((float_bits(shifted) + 1023) << 52)


@inline
def log(x: float) -> float:
    exponent = (float_bits(x) - float_bits(math.sqrt(0.5))) >> 52
    mantissa = bits_float(float_bits(x) - (exponent << 52))
    ratio, total = (mantissa - 1) / (mantissa + 1), 0.0
    for i in range(10):
        total = total * (ratio * ratio) + LOG_TERMS[i]
    return exponent * LN2 + total * ratio


class Loss(Struct):
    kind: int
    quantile: float
    n_outputs: int
    targets: Floats
    weights: Floats  # Empty when all rows weigh 1.
    scores: Floats  # The raw predictions, output by output.
    means: Floats  # The same after the link. For an identity link it is `scores`.

    @inline
    def part(self, by_output: Floats, output: int, start: int, stop: int) -> Floats:
        return by_output[output * len(self.targets) + start : output * len(self.targets) + stop]

    @kernel
    def evaluate(self, start: int, stop: int, losses: Floats) -> None:
        """Bring `means` up to date, and write each row's weighted loss."""
        y, scores, means, quantile = self.targets[start:stop], self.scores[start:], self.means[start:], self.quantile
        if self.kind == SQUARED:
            for i in range(len(y)):
                losses[i] = (y[i] - scores[i]) * (y[i] - scores[i])
        elif self.kind == QUANTILE:
            for i in range(len(y)):
                losses[i] = greater(quantile * (y[i] - scores[i]), (quantile - 1) * (y[i] - scores[i]))
        elif self.kind == POISSON:
            for i in range(len(y)):
                means[i] = exp(scores[i])
                losses[i] = means[i] - y[i] + y[i] * (log(greater(y[i], 1e-300)) - scores[i])
        elif self.kind == LOGISTIC:
            for i in range(len(y)):
                odds = exp(-abs(scores[i]))
                means[i], losses[i] = (1.0 if scores[i] > 0 else odds) / (1 + odds), 1 + odds
            for i in range(len(y)):
                losses[i] = log(losses[i]) + greater(scores[i], 0.0) - y[i] * scores[i]
        else:
            self.evaluate_softmax(start, stop, losses)
        for i in range(len(y) if len(self.weights) else 0):
            losses[i] *= self.weights[start + i]

    @inline
    def evaluate_softmax(self, start: int, stop: int, losses: Floats) -> None:
        size = stop - start
        peaks, sums = losses[size : 2 * size], losses[:size]
        for i in range(size):
            peaks[i], sums[i] = -math.inf, 0.0
        for output in range(self.n_outputs):
            scores = self.part(self.scores, output, start, stop)
            for i in range(size):
                peaks[i] = greater(peaks[i], scores[i])
        for output in range(self.n_outputs):
            scores, means = self.part(self.scores, output, start, stop), self.part(self.means, output, start, stop)
            for i in range(size):
                means[i] = exp(scores[i] - peaks[i])
                sums[i] += means[i]
        for output in range(self.n_outputs):
            means = self.part(self.means, output, start, stop)
            for i in range(size):
                means[i] /= sums[i]
        for i in range(size):
            own = self.scores[int(self.targets[start + i]) * len(self.targets) + start + i]
            losses[i] = log(sums[i]) + peaks[i] - own

    @kernel
    def differentiate(self, output: int, start: int, stop: int, gradients: Floats, hessians: Floats) -> None:
        y, means, quantile = self.targets[start:stop], self.part(self.means, output, start, stop), self.quantile
        if self.kind >= LOGISTIC:
            label, factor = 1.0, 1.0
            if self.kind == SOFTMAX:  # One of the outputs is redundant, and all of them step at once.
                label, factor = 1.0 * output, self.n_outputs / (self.n_outputs - 1)
            for i in range(len(y)):
                gradients[i], hessians[i] = means[i] - (y[i] == label), factor * means[i] * (1 - means[i])
        elif self.kind == QUANTILE:
            for i in range(len(y)):
                gap = means[i] - y[i]  # A residual that is only rounding has no side.
                gradients[i], hessians[i] = (1 - quantile) * (gap > 1e-9) - quantile * (gap < -1e-9), 1.0
        else:
            poisson = self.kind == POISSON
            for i in range(len(y)):
                gradients[i], hessians[i] = means[i] - y[i], means[i] if poisson else 1.0
        weights = self.weights[start:] if len(self.weights) else self.weights
        for i in range(len(y) if len(weights) else 0):
            gradients[i], hessians[i] = gradients[i] * weights[i], hessians[i] * weights[i]
