"""Half the Tweedie deviance, for amounts that are often exactly 0, such as a policy's claims in a year.

The variance is taken to go with the mean to a `power` between Poisson's 1 and gamma's 2.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from treejit.data.targets import Target
from treejit.learners.boosting.kernels.loss import RowLoss
from treejit.learners.boosting.kernels.maths import exp, log
from treejit.learners.boosting.losses.base import Loss, Start
from treejit.learners.boosting.losses.gamma import Gamma
from treejit.learners.boosting.losses.poisson import Poisson
from treejit.runtime import inline
from treejit.runtime.intrinsics import greater


class TweedieRows(RowLoss):
    @inline
    def at(self, y: float, score: float, power: float) -> tuple[float, float, float]:
        observed = y * exp((1 - power) * score)
        expected = exp((2 - power) * score)
        exact = y * exp((1 - power) * log(greater(y, 1e-300)))  # Both of these, where the mean is y.
        loss = (observed - exact) / (power - 1) + (expected - exact) / (2 - power)
        return loss, expected - observed, (power - 1) * observed + (2 - power) * expected


@dataclass(frozen=True)
class Tweedie(Poisson):
    power: float = field(metadata={"least": 1, "most": 2})

    name = "tweedie"
    rows = TweedieRows

    def resolved(self) -> Loss:
        return {1.0: Poisson(), 2.0: Gamma()}.get(self.power, self)

    def start(self, target: Target) -> Start:
        start = super().start(target)
        return replace(start, loss_unit=float(np.power(start.unit, 2 - self.power)))

    def parameter(self, start: Start) -> float:
        return self.power
