"""The pinball loss, whose best constant is a quantile, and the absolute error, which is twice that of the median.

Their gradients only say on which side a row is. So a leaf's step is the quantile of its rows' residuals.
At an extreme quantile nearly all rows are on one side, where signs cannot tell near from far, and the fit crawls.
`guidance` then adds a part of the residual itself. That moves the splits alone, and so not what the fit converges to.
"""

from dataclasses import dataclass, field

import numpy as np

from treejit.data.targets import Target
from treejit.learners.boosting.kernels.loss import RowLoss
from treejit.learners.boosting.kernels.quantiles import quantile_of, weighted_quantile
from treejit.learners.boosting.losses.base import Loss, Start
from treejit.primitives.keys import float_key, floats_to_keys
from treejit.primitives.sorting import Sorter
from treejit.runtime import Ints, inline
from treejit.runtime.intrinsics import greater, lesser

ROUNDING = 1e-9  # A smaller residual has no side.
MOST_GUIDED = 2.0  # In typical residuals. A wild one steers no more than this.


class PinballRows(RowLoss):
    @inline
    def at(self, y: float, score: float, quantile: float) -> tuple[float, float, float]:
        loss = greater(quantile * (y - score), (quantile - 1) * (y - score))
        gradient = (1 - quantile) * (score - y > ROUNDING) - quantile * (score - y < -ROUNDING)
        gradient += self.guidance * lesser(greater(score - y, -MOST_GUIDED), MOST_GUIDED)
        return loss, gradient, 1.0

    @inline
    def best_step(self, output: int, rows: Ints, sorter: Sorter) -> float:
        return self.residual_quantile(output, rows, sorter, self.parameter)

    @inline
    def residual_quantile(self, output: int, rows: Ints, sorter: Sorter, quantile: float) -> float:
        scores = self.part(self.scores, output, 0, len(self.targets))
        keys = sorter.keys.resize(len(rows))
        items = sorter.items.resize(len(rows))
        for i in range(len(rows)):
            keys[i] = float_key(self.targets[rows[i]] - scores[rows[i]])
            items[i] = rows[i]
        sorter.sort(len(rows))
        return weighted_quantile(keys, items, self.weights, quantile)


@dataclass(frozen=True)
class Quantile(Loss):
    quantile: float = field(metadata={"least": 1e-9, "most": 1 - 1e-9})

    name = "quantile"
    rows = PinballRows
    refits_leaves = True

    def start(self, target: Target) -> Start:
        return quantile_start(target, self.quantile, 1.0)

    def parameter(self, start: Start) -> float:
        return self.quantile


class AbsoluteError(Loss):
    name = "absolute_error"
    rows = PinballRows
    refits_leaves = True

    def start(self, target: Target) -> Start:
        return quantile_start(target, 0.5, 2.0)

    def parameter(self, start: Start) -> float:
        return 0.5


def quantile_start(target: Target, quantile: float, loss_factor: float) -> Start:
    y = target.values
    order = np.argsort(y)
    weights = np.empty(0) if target.weights is None else target.weights
    centre = quantile_of(floats_to_keys(y[order]), order, weights, quantile)
    gaps = np.abs(y - centre)
    unit = float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0
    return Start(np.array([centre]), np.zeros(1), centre, unit, step_unit=unit, loss_unit=unit * loss_factor)
