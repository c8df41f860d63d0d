"""How sure a scorecard's regression is of each slope, and how far its columns repeat one another."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from treejit.risk.regression import RIDGE, Design, Fit, solve

STEPS_TO_AN_OPTIMUM = 12  # From a nearby fit. Slopes that still grow after so many have no optimum.
INFINITE_VIF = 0.01 / RIDGE  # Only the ridge keeps such a one finite.


class Estimate(NamedTuple):
    """Slopes and then the intercept, with their covariance."""

    coefficients: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, design: Design, columns: np.ndarray, start: np.ndarray) -> "Estimate":
        """By maximum likelihood. If the columns part some good rows wholly from the bad, that has no optimum, and
        would make the strongest column look insignificant. The fit then has the default penalty."""
        fit = design.newton(columns, 0.0, start, STEPS_TO_AN_OPTIMUM)
        if not fit.has_converged:
            fit = design.newton(columns, 1.0, start)
        return cls.from_fit(fit)

    @classmethod
    def from_fit(cls, fit: Fit) -> "Estimate":
        return cls(fit.coefficients, solve(fit.hessian, np.eye(len(fit.hessian))))

    @property
    def std_errors(self) -> np.ndarray:
        return np.sqrt(self.covariance.diagonal()[:-1])

    @property
    def z_scores(self) -> np.ndarray:
        return self.coefficients[:-1] / self.std_errors

    @property
    def p_values(self) -> np.ndarray:
        """Of Wald's two-sided test."""
        return 2 * ndtr(-np.abs(self.z_scores))

    def without(self, place: int) -> "Estimate":
        """The estimate with one slope fewer, as far as the loss is quadratic. It needs no pass over the rows."""
        row = self.covariance[place]
        coefficients = self.coefficients - row * (self.coefficients[place] / row[place])
        covariance = self.covariance - np.outer(row, row) / row[place]
        rest = np.delete(np.arange(len(row)), place)
        return Estimate(coefficients[rest], covariance[np.ix_(rest, rest)])


def variance_inflation(correlations: np.ndarray) -> np.ndarray:
    """For each column, 1 / (1 - R²) of its regression on the others."""
    if not len(correlations):
        return np.empty(0)
    factors = solve(correlations, np.eye(len(correlations))).diagonal()
    return np.where(factors < INFINITE_VIF, factors.clip(min=1.0), np.inf)
