"""Huber's loss: half the squared error up to a residual of `delta`, and a straight line beyond.

Its true hessian is 0 beyond `delta`. In its place is that of the parabola which touches the loss at the residual and
nowhere lies below it, as in reweighted least squares. So a step never overshoots, and is not bound by `delta` either.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from treejit.data.targets import Target
from treejit.learners.boosting.kernels.loss import RowLoss
from treejit.learners.boosting.losses.base import Loss, Start
from treejit.learners.boosting.losses.quantile import quantile_start
from treejit.runtime import inline
from treejit.runtime.intrinsics import greater, lesser


class HuberRows(RowLoss):
    """The unit is `delta`."""

    @inline
    def at(self, y: float, score: float, parameter: float) -> tuple[float, float, float]:
        error = score - y
        gradient = lesser(greater(error, -1.0), 1.0)
        return gradient * (error - gradient / 2), gradient, 1 / greater(abs(error), 1.0)


@dataclass(frozen=True)
class Huber(Loss):
    delta: float | None = field(metadata={"least": 1e-50, "most": 1e50, "optional": True})

    name = "huber"
    rows = HuberRows
    starts_from_sample = True

    def start(self, target: Target) -> Start:
        median = _median(target)
        gaps = replace(target, values=np.abs(target.values - median))
        gaps = gaps.take(np.flatnonzero(gaps.values))
        delta = self.delta or (_median(gaps) if len(gaps.values) else 1.0)
        return Start(np.array([median]), np.zeros(1), median, delta, step_unit=delta, loss_unit=delta * delta)


def _median(target: Target) -> float:
    return quantile_start(target, 0.5, 1.0).centre
