"""A loss that the user gives as a Python function of y and the raw score, which returns gradients and hessians.

The function gives no value of the loss. But a row's loss changes by the integral of its gradient, and that is all that
comparing two scores needs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.special import roots_sh_legendre

from treejit.data.targets import Target
from treejit.learners.boosting.kernels.loss import RowLoss
from treejit.learners.boosting.losses.base import Loss, Start
from treejit.learners.boosting.losses.classes import MOST_STEP
from treejit.runtime import Floats

POINTS_FOR_A_ROUND = 2  # Of Gauss-Legendre quadrature. A round moves the scores only a little.
POINTS_FROM_START = 12


class CustomRows(RowLoss):
    initial: Floats  # The scores at which each row's loss counts as 0.


@dataclass(frozen=True)
class Custom(Loss):
    function: Callable[[np.ndarray, np.ndarray], Any]

    name = "function"
    rows = CustomRows
    is_compiled = False

    def start(self, target: Target) -> Start:
        """Only where the search for the best constant begins."""
        return Start(np.zeros(1), np.zeros(1))

    def row_fields(self, scores: np.ndarray) -> dict[str, Any]:
        return {"initial": scores.copy()}

    def write_derivatives(self, rows: RowLoss) -> None:
        rows.gradients[:], rows.hessians[:] = self.derivatives(rows.targets, rows.scores)

    def row_losses(self, rows: RowLoss) -> np.ndarray:
        """Less what they were at the starting scores."""
        assert isinstance(rows, CustomRows)
        return self.advance(rows, rows.initial, POINTS_FROM_START)

    def derivatives(self, y: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The function gets copies, which it is free to change."""
        returned = self.function(y.copy(), scores.copy())
        is_pair = isinstance(returned, tuple | list) and len(returned) == 2
        if not is_pair:
            raise ValueError(
                "The loss function must return a pair of arrays, (gradient, hessian), and not the loss itself, but it "
                f"returned {returned!r:.60}."
            )
        return _by_row(returned[0], "gradient", len(y)), _by_row(returned[1], "hessian", len(y))

    def advance(self, rows: RowLoss, before: np.ndarray, n_points: int = POINTS_FOR_A_ROUND) -> np.ndarray:
        """Write the rows' gradients and hessians, and return how much their losses rose since the scores `before`."""
        y = rows.targets
        rows.gradients[:], rows.hessians[:] = self._checked(y, rows.scores)
        if (rows.hessians < 0).any():
            raise ValueError(
                f"The loss function returned a negative hessian {_place(rows.hessians < 0, y, rows.scores)}, so a "
                "step would go uphill. Return np.maximum(hessian, 1e-6), or a positive stand-in such as 1."
            )
        steps = rows.scores - before
        rises = np.zeros(len(y))
        if steps.any():
            for point, weight in _quadrature(n_points):
                rises += self._checked(y, before + steps * point)[0] * weight
        return rises * steps

    def _checked(self, y: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pair = self.derivatives(y, scores)
        for name, figures in zip(("gradient", "hessian"), pair, strict=True):
            if not np.isfinite(figures).all():
                raise ValueError(
                    f"The loss function returned a {name} that is NaN or infinite "
                    f"{_place(~np.isfinite(figures), y, scores)}. It must be defined for every raw score. "
                    "If the scores ran away, lower learning_rate or raise l2_regularization."
                )
        return pair


class CustomForTwoClasses(Custom):
    """y is 0 or 1, and the raw score is read as the log-odds of 1."""

    link = "logistic"
    most_step = MOST_STEP


@cache
def _quadrature(n_points: int) -> list[tuple[float, float]]:
    """Points from 0 to 1, with their weights."""
    return list(zip(*roots_sh_legendre(n_points), strict=True))


def _by_row(figures: Any, name: str, n_rows: int) -> np.ndarray:
    array = np.asarray(figures)
    if array.shape != (n_rows,) or array.dtype.kind not in "biuf":
        raise ValueError(
            f"The loss function must return a {name} with a number for each row that it is given, of shape "
            f"({n_rows},), but returned {array.dtype} of shape {array.shape}. For a constant, use np.full_like(raw, c)."
        )
    return array.astype(np.float64, copy=False)


def _place(is_wrong: np.ndarray, y: np.ndarray, scores: np.ndarray) -> str:
    first = is_wrong.argmax()
    return f"for {is_wrong.sum():,} row(s), such as y={y[first]:g} at raw={scores[first]:g}"


def summed_losses(losses: np.ndarray, weights: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Those of the training and of the validation rows. `weights` and `held` may be empty."""
    weighted = losses * weights if len(weights) else losses
    return np.bincount(held, weighted, 2) if len(held) else np.array([weighted.sum(), 0.0])
