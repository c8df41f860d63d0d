"""Squared error, whose best constant is the mean."""

import numpy as np

from treejit.data.targets import Target
from treejit.grow.extremes import ordinary_range
from treejit.learners.boosting.kernels.loss import RowLoss
from treejit.learners.boosting.losses.base import Loss, Start, mean_of
from treejit.runtime import inline

MOST_WILD = 5
ROWS_FOR_EACH_WILD = 50
TAME_SHARE = 0.1  # Of the variance.


class SquaredRows(RowLoss):
    @inline
    def at(self, y: float, score: float, parameter: float) -> tuple[float, float, float]:
        return (y - score) * (y - score), score - y, 1.0


class SquaredError(Loss):
    name = "squared_error"
    rows = SquaredRows

    def tamed(self, y: np.ndarray) -> np.ndarray:
        """A handful of values that make nearly all of the error are too few to learn from or to validate on, and would
        drown the other rows. They are brought in to the others' range."""
        ends = ordinary_range(y) if len(y) >= ROWS_FOR_EACH_WILD else None
        if ends is None:
            return y
        clipped = y.clip(*ends)
        is_handful = np.count_nonzero(clipped != y) <= min(MOST_WILD, len(y) // ROWS_FOR_EACH_WILD)
        return clipped if is_handful and 0 < clipped.var() < TAME_SHARE * y.var() else y

    def start(self, target: Target) -> Start:
        mean = mean_of(target)
        unit = float(np.abs(target.values - mean).max()) or 1.0
        return Start(np.array([mean]), np.zeros(1), centre=mean, unit=unit, step_unit=unit, loss_unit=unit * unit)
