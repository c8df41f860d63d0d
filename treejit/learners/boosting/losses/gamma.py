"""Half the gamma deviance, for positive amounts whose spread grows with their mean, such as the size of a claim."""

import numpy as np

from treejit.data.targets import Target
from treejit.learners.boosting.kernels.loss import RowLoss
from treejit.learners.boosting.kernels.maths import exp, log
from treejit.learners.boosting.losses.base import Loss, Start, mean_of
from treejit.runtime import inline
from treejit.runtime.intrinsics import greater


class GammaRows(RowLoss):
    @inline
    def at(self, y: float, score: float, parameter: float) -> tuple[float, float, float]:
        ratio = y * exp(-score)
        return ratio - 1 - log(greater(ratio, 1e-300)), 1 - ratio, ratio


class Gamma(Loss):
    name = "gamma"
    rows = GammaRows
    link = "exp"
    most_step = 1.0  # Newton overshoots where y is far below the mean.

    def check(self, y: np.ndarray) -> None:
        if y.min() <= 0:
            raise ValueError(
                f"loss='gamma' needs a y that is always above 0, but its least value is {y.min():g}. "
                "Drop those rows or, if they are zeros, use loss='tweedie' with a power below 2."
            )

    def start(self, target: Target) -> Start:
        mean = mean_of(target)
        return Start(np.log([mean]), np.zeros(1), unit=mean)
