"""Boosting's losses, a file each. `base.py` says what a loss must do; list a new one for numbers here."""

from treejit.learners.boosting.losses import gamma, huber, poisson, quantile, squared, tweedie
from treejit.learners.boosting.losses.base import Loss

REGRESSION_LOSSES: tuple[type[Loss], ...] = (
    squared.SquaredError,
    quantile.AbsoluteError,
    quantile.Quantile,
    huber.Huber,
    poisson.Poisson,
    gamma.Gamma,
    tweedie.Tweedie,
)
