"""The log loss: logistic for two classes, and softmax for more."""

import math

import numpy as np
from scipy.special import logit

from treejit.data.targets import Target
from treejit.learners.boosting.kernels.loss import RowLoss
from treejit.learners.boosting.kernels.maths import exp, log
from treejit.learners.boosting.losses.base import Loss, Start
from treejit.learners.boosting.losses.squared import SquaredRows
from treejit.runtime import Floats, inline
from treejit.runtime.intrinsics import greater

MOST_STEP = 5.0  # Newton overshoots on rare events.


class LogisticRows(RowLoss):
    @inline
    def evaluate(self, start: int, stop: int, losses: Floats) -> None:
        """In three short loops, of which a processor overlaps more rows than of one long one."""
        labels = self.targets[start:stop]
        scores = self.scores[start:]
        gradients = self.gradients[start:]
        hessians = self.hessians[start:]
        odds = losses  # Of the less likely class, so that nothing overflows.
        for i in range(len(labels)):
            odds[i] = exp(-abs(scores[i]))
        for i in range(len(labels)):
            probability = (1.0 if scores[i] > 0 else odds[i]) / (1 + odds[i])
            gradients[i] = probability - labels[i]
            hessians[i] = probability * (1 - probability)
        for i in range(len(labels)):
            losses[i] = log(1 + odds[i]) + greater(scores[i], 0.0) - labels[i] * scores[i]


class SoftmaxRows(RowLoss):
    @inline
    def evaluate(self, start: int, stop: int, losses: Floats) -> None:
        size = stop - start
        labels = self.targets[start:]
        sums = losses[:size]
        peaks = losses[size : 2 * size]
        for i in range(size):
            peaks[i] = -math.inf
            sums[i] = 0.0
        for output in range(self.n_outputs):
            scores = self.part(self.scores, output, start, stop)
            for i in range(size):
                peaks[i] = greater(peaks[i], scores[i])
        for output in range(self.n_outputs):
            scores = self.part(self.scores, output, start, stop)
            odds = self.part(self.gradients, output, start, stop)
            for i in range(size):
                odds[i] = exp(scores[i] - peaks[i])
                sums[i] += odds[i]
        redundancy = self.n_outputs / (self.n_outputs - 1)  # One output is not needed, and all of them step at once.
        for output in range(self.n_outputs):
            gradients = self.part(self.gradients, output, start, stop)
            hessians = self.part(self.hessians, output, start, stop)
            for i in range(size):
                probability = gradients[i] / sums[i]
                gradients[i] = probability - (labels[i] == output)
                hessians[i] = redundancy * probability * (1 - probability)
        for i in range(size):
            own = self.scores[int(labels[i]) * len(self.targets) + start + i]
            losses[i] = log(sums[i]) + peaks[i] - own


class OneClass(Loss):
    """There is nothing to learn: the class has probability 1."""

    name = "log_loss"
    rows = SquaredRows

    def start(self, target: Target) -> Start:
        return Start(np.ones(1), np.zeros(1))


class Logistic(Loss):
    name = "log_loss"
    rows = LogisticRows
    link = "logistic"
    most_step = MOST_STEP

    def start(self, target: Target) -> Start:
        base = logit(_shares(target)[1:])
        return Start(base, base)


class Softmax(Loss):
    name = "log_loss"
    rows = SoftmaxRows
    link = "softmax"
    most_step = MOST_STEP

    def start(self, target: Target) -> Start:
        base = np.log(_shares(target))
        return Start(base, base)


def log_loss(n_classes: int) -> Loss:
    return {1: OneClass, 2: Logistic}.get(n_classes, Softmax)()


def _shares(target: Target) -> np.ndarray:
    assert target.classes is not None
    totals = np.bincount(target.values, target.weights, len(target.classes))
    return np.clip(totals / totals.sum(), 1e-15, 1 - 1e-15)
