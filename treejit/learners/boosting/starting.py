"""The constant that a fit starts from. With an offset or the user's own loss it has no formula, and is searched for."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from treejit.data.targets import LARGEST_SCALE, Target
from treejit.learners.boosting.losses.base import Loss, Start
from treejit.learners.boosting.setup import row_loss

LARGEST_LOGARITHM = 100.0  # An offset beyond it cannot be meant as one.


def start_in_memory(loss: Loss, target: Target, offsets: np.ndarray | None) -> Start:
    ends = None if offsets is None else (offsets.min(), offsets.max())
    start = loss.start(less_offsets(loss, target, offsets))
    return settled(loss, start, ends, lambda tried: summed_derivatives(loss, tried, target, offsets))


def less_offsets(loss: Loss, target: Target, offsets: np.ndarray | None) -> Target:
    """The target for `Loss.start`: what the offsets leave of y, if they are on its scale."""
    if offsets is None or not loss.is_of_residuals:
        return target
    return replace(target, values=target.values - offsets)


def summed_derivatives(loss: Loss, start: Start, target: Target, offsets: np.ndarray | None) -> np.ndarray:
    """The weighted sums of the rows' gradients, and of the sizes of their hessians."""
    rows = row_loss(loss, start, target.values, np.empty(0), offsets)
    weights = np.ones(len(target.values)) if target.weights is None else target.weights
    with np.errstate(all="ignore"):  # The search may try scores at which the user's function overflows.
        loss.write_derivatives(rows)
        return np.array([(weights * rows.gradients).sum(), (weights * np.abs(rows.hessians)).sum()])


def settled(
    loss: Loss, start: Start, offset_ends: tuple[float, float] | None, sums_at: Callable[[Start], np.ndarray]
) -> Start:
    """`start`, moved to where the gradients sum to 0. `sums_at` gives all training rows' `summed_derivatives`."""
    if loss.is_compiled and (offset_ends is None or loss.is_of_residuals):
        return start
    least, greatest = offset_ends or (0.0, 0.0)
    if loss.link != "identity" and max(-least, greatest) > LARGEST_LOGARITHM:
        raise ValueError(
            f"The offset runs from {least:g} to {greatest:g}, but it is added to the raw score, which is a logarithm "
            "here. Pass np.log of an exposure or a price, or the log-odds of a probability."
        )

    best = start.moved(_root(lambda shift: sums_at(start.moved(shift))[0], -(least + greatest) / 2))
    if not loss.is_compiled and sums_at(best)[1] == 0:
        raise ValueError(
            "The loss function returned a hessian of 0 for every row, which leaves the length of a step open. "
            "Return a positive stand-in, such as np.ones_like(raw)."
        )
    return best


def _root(slope: Callable[[float], float], guess: float) -> float:
    """Where the slope changes sign, found by going downhill in steps that double. `guess` if it never does."""
    direction = -np.sign(slope(guess))
    near = guess
    step = 1.0
    while abs(direction) == 1 and step < 4 * LARGEST_SCALE:
        far = guess + direction * step
        rise = direction * slope(far)
        if not np.isfinite(rise):
            break
        if rise > 0:
            return brentq(slope, near, far, xtol=1e-300, rtol=1e-12, disp=False)
        near = far
        step *= 2
    return guess
