"""Squared error, whose best constant is the mean."""

import numpy as np

from treejit.data.targets import Target
from treejit.learners.boosting.kernels.loss import RowLoss
from treejit.learners.boosting.losses.base import Loss, Start, mean_of
from treejit.runtime import inline


class SquaredRows(RowLoss):
    @inline
    def at(self, y: float, score: float, parameter: float) -> tuple[float, float, float]:
        return (y - score) * (y - score), score - y, 1.0


class SquaredError(Loss):
    name = "squared_error"
    rows = SquaredRows

    def start(self, target: Target) -> Start:
        mean = mean_of(target)
        unit = float(np.abs(target.values - mean).max()) or 1.0
        return Start(np.array([mean]), np.zeros(1), centre=mean, unit=unit, step_unit=unit, loss_unit=unit * unit)
