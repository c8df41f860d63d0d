"""The logistic regression of a scorecard. No slope is negative, so that points never run against their WOE."""

import math

import numpy as np
from scipy.special import expit

from treejit.risk.prebinned import Prebinned

NO_PENALTY = 1e30  # In place of an infinite C.
WIDE = 150  # With more columns, a Hessian costs more than conjugate gradients do, and it grows as their square.
PILOT_ROWS = 10_000
MOST_RETURNS = 3  # Of a column that was set aside. It ends any cycle, and is hardly ever reached.


def regress(prebinned: Prebinned, woes: list[np.ndarray], C: float) -> tuple[np.ndarray, float]:
    """The slopes and the intercept of the log-odds of good. `woes` is for each column's pre-bins."""
    target, slopes = prebinned.data.target, np.zeros(len(woes))
    is_good = target.values != prebinned.event
    weights = None if target.weights is None else target.weights / target.unit
    used = [i for i, woe in enumerate(woes) if np.abs(woe).max() > 1e-12]
    values = np.empty((prebinned.rows.n_rows, len(used)), order="F")
    for place, i in enumerate(used):
        values[:, place] = prebinned.rows.look_up(i, woes[i])
    if C != 1:  # It weighs the rows against the penalty. scikit-learn's name for it depends on the version.
        weights = min(C, NO_PENALTY) * (np.ones(len(is_good)) if weights is None else weights)
    slopes[used], intercept = _fit_non_negative(values, is_good, weights, C < NO_PENALTY)
    return slopes, intercept


def _fit_non_negative(
    values: np.ndarray, is_good: np.ndarray, weights: np.ndarray | None, penalised: bool
) -> tuple[np.ndarray, float]:
    """An active-set method: columns with a negative slope are set aside, and come back if they would gain by a
    positive one. When neither happens, the fit is the best that has no negative slope."""
    slopes, intercept, is_free = _start(values, is_good, weights)
    returns = np.zeros(len(slopes), int)
    while True:
        free = values if is_free.all() else values[:, is_free]
        slopes[is_free], intercept = _fit(free, is_good, weights, penalised, slopes[is_free], intercept)
        if (slopes < 0).any():
            is_free &= slopes >= 0
            slopes[~is_free] = 0.0
            continue
        if is_free.all():
            return slopes, intercept
        residuals = is_good - expit(values @ slopes + intercept)
        shares = 1 / len(is_good) if weights is None else weights / weights.sum()
        would_gain = ~is_free & ((residuals * shares) @ values > 1e-9) & (returns < MOST_RETURNS)
        if not would_gain.any():
            return slopes, intercept
        is_free |= would_gain
        returns += would_gain


def _start(values: np.ndarray, is_good: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, float, np.ndarray]:
    """Slopes, an intercept and the free columns to begin with. A sample's fit spares a long table most passes."""
    step = len(values) // PILOT_ROWS
    if step < 4 or is_good[::step].all() or not is_good[::step].any():
        return np.zeros(values.shape[1]), 0.0, np.ones(values.shape[1], bool)
    sampled = None if weights is None else weights[::step] / weights[::step].mean()
    slopes, intercept = _fit_non_negative(values[::step], is_good[::step], sampled, penalised=True)
    return slopes, intercept, slopes > 0


def _fit(
    values: np.ndarray,
    is_good: np.ndarray,
    weights: np.ndarray | None,
    penalised: bool,
    slopes: np.ndarray,
    intercept: float,
) -> tuple[np.ndarray, float]:
    """The search starts from `slopes` and `intercept`."""
    from sklearn.linear_model import LogisticRegression  # Here, to keep `import treejit` quick.

    if not len(slopes):
        bad, good = np.bincount(is_good, weights)
        return slopes, math.log(good / bad)
    # Without a penalty, two columns that say the same make the Hessian singular.
    solver, tolerance = ("newton-cholesky", 1e-10) if penalised and len(slopes) <= WIDE else ("newton-cg", 1e-9)
    model = LogisticRegression(solver=solver, tol=tolerance, warm_start=True)
    model.coef_, model.intercept_ = slopes[None], np.array([intercept])
    model.fit(values, is_good, weights)
    return model.coef_[0], float(model.intercept_[0])
