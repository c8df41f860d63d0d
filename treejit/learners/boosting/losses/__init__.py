"""Boosting's losses, a file each. `base.py` says what a loss must do; list a new one for numbers here."""

from treejit.learners.boosting.losses import poisson, quantile, squared
from treejit.learners.boosting.losses.base import Loss

REGRESSION_LOSSES: tuple[type[Loss], ...] = (
    squared.SquaredError,
    quantile.AbsoluteError,
    quantile.Quantile,
    poisson.Poisson,
)
