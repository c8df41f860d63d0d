"""Half the Poisson deviance, for counts and rates. The raw prediction is the logarithm of the mean."""

from typing import ClassVar

import numpy as np

from treejit.data.targets import Target
from treejit.learners.boosting.kernels.loss import RowLoss
from treejit.learners.boosting.kernels.maths import exp, log
from treejit.learners.boosting.losses.base import Loss, Start, mean_of
from treejit.runtime import inline
from treejit.runtime.intrinsics import greater


class PoissonRows(RowLoss):
    @inline
    def at(self, y: float, score: float, parameter: float) -> tuple[float, float, float]:
        mean = exp(score)
        return mean - y + y * (log(greater(y, 1e-300)) - score), mean - y, mean


class Poisson(Loss):
    name = "poisson"
    rows: ClassVar[type[RowLoss]] = PoissonRows
    link = "exp"
    most_step = 1.0  # Newton overshoots on rare events.

    def check(self, y: np.ndarray) -> None:
        if y.min() < 0:
            raise ValueError(
                f"loss={self.name!r} needs a y that is never negative, but its least value is {y.min():g}. "
                "Use loss='squared_error'."
            )

    def start(self, target: Target) -> Start:
        mean = mean_of(target)
        if mean == 0:
            raise ValueError(f"loss={self.name!r} needs a y with a positive sum, but all rows to train on have 0.")
        return Start(np.log([mean]), np.zeros(1), unit=mean, loss_unit=mean)
