"""What boosting minimises for a named loss and a target, and the constant that it starts from."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from treejit.data.targets import Target
from treejit.grow.criteria import check_counts
from treejit.learners.boosting.kernels import losses
from treejit.learners.boosting.kernels.quantiles import quantile_of
from treejit.primitives.keys import floats_to_keys


@dataclass
class Objective:
    """The loss on a target that is centred and scaled, so that its units change nothing."""

    kind: int
    link: str
    base: np.ndarray
    centre: float = 0.0
    unit: float = 1.0  # Of the target.
    step_unit: float = 1.0
    loss_unit: float = 1.0


def make_objective(loss: str, quantile: float, target: Target) -> Objective:
    y, weights = target.values, target.weights
    if target.classes is not None:
        shares = np.bincount(y, weights, len(target.classes))
        shares = np.clip(shares / shares.sum(), 1e-15, 1 - 1e-15)
        if len(shares) == 1:
            return Objective(losses.SQUARED, "identity", np.ones(1))
        if len(shares) == 2:
            return Objective(losses.LOGISTIC, "logistic", logit(shares[1:]))
        return Objective(losses.SOFTMAX, "softmax", np.log(shares))
    mean = float(np.clip(np.average(y, weights=weights), y.min(), y.max()))
    if loss == "poisson":
        check_counts(y, "loss")
        return Objective(losses.POISSON, "exp", np.log([mean]), 0.0, mean, 1.0, mean)
    if loss == "squared_error":
        unit = float(np.abs(y - mean).max()) or 1.0
        return Objective(losses.SQUARED, "identity", np.array([mean]), mean, unit, unit, unit * unit)
    order = np.argsort(y)
    centre = quantile_of(floats_to_keys(y[order]), order, np.empty(0) if weights is None else weights, quantile)
    gaps = np.abs(y - centre)
    unit = float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0
    loss_unit = unit * (2 if loss == "absolute_error" else 1)
    return Objective(losses.QUANTILE, "identity", np.array([centre]), centre, unit, unit, loss_unit)
