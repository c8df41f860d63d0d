"""The logistic regression of a scorecard. No slope is negative, so that points never run against their WOE.

Coefficients are for the log-odds of good. An array of them has the slopes first, and the intercept last.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit

from treejit.risk.prebinned import Prebinned

WIDE = 150  # With more columns, a Hessian costs more than conjugate gradients do, and it grows as their square.
PILOT_ROWS = 10_000
MOST_RETURNS = 3  # Of a column that was set aside. It ends any cycle, and is hardly ever reached.
MOST_STEPS = 40
LAST_STEP = 1e-5  # Newton's method squares its error, so the step after one this small would be 1e-10.
RIDGE = 1e-9  # Added to a unit diagonal, so that a matrix has an inverse even if two columns say the same.
BLOCK_ROWS = 2_048  # So many rows stay in the cache while they are scaled and multiplied.


class Fit(NamedTuple):
    coefficients: np.ndarray
    hessian: np.ndarray  # Of the penalised loss, at the last point that was tried.
    has_converged: bool


@dataclass(frozen=True)
class Design:
    """The rows of the regression. Its methods take `columns`, the places of those columns that have a slope."""

    values: np.ndarray  # (rows, columns + 1): the WOE values, and then ones for the intercept.
    is_good: np.ndarray
    weights: np.ndarray  # In observations.

    @classmethod
    def of(cls, prebinned: Prebinned, woes: dict[int, np.ndarray]) -> "Design":
        """`woes` has, for each feature that is to be a column, the WOE of its pre-bins."""
        target, n_rows = prebinned.data.target, prebinned.rows.n_rows
        values = np.empty((n_rows, len(woes) + 1), order="F")
        for place, (feature, woe) in enumerate(woes.items()):
            values[:, place] = prebinned.rows.look_up(feature, woe)
        values[:, -1] = 1.0
        weights = np.ones(n_rows) if target.weights is None else target.weights / target.unit
        return cls(values, target.values != prebinned.event, weights)

    @property
    def n_columns(self) -> int:
        return self.values.shape[1] - 1

    def at_base_rate(self, n_slopes: int) -> np.ndarray:
        """The best coefficients whose slopes are all 0."""
        bad, good = np.bincount(self.is_good, self.weights)
        return np.append(np.zeros(n_slopes), np.log(good / bad))

    def correlations(self, columns: np.ndarray) -> np.ndarray:
        products = np.zeros((len(columns) + 1, len(columns) + 1))
        for rows in self._blocks():
            block = self.values[rows, np.append(columns, -1)]
            block *= np.sqrt(self.weights[rows, None])
            products += block.T @ block
        sums, weight = products[-1, :-1], products[-1, -1]
        return _unit_diagonal(products[:-1, :-1] - np.outer(sums, sums) / weight)[0]

    def newton(self, columns: np.ndarray, penalty: float, start: np.ndarray, most_steps: int = MOST_STEPS) -> Fit:
        """Minimises the sum of the log losses plus penalty · ½ |slopes|². Unlike scikit-learn's solver, this reads
        the columns where they lie, and gives the Hessian, from which standard errors and selection follow."""
        coefficients, step, least_loss = start, np.zeros(len(start)), np.inf
        for _ in range(most_steps):
            loss, gradient, hessian = self._derivatives(columns, penalty, coefficients)
            if loss > least_loss * (1 + 1e-12):  # The step went too far.
                step = step / 2
                coefficients = coefficients + step
                continue
            least_loss = loss
            step = solve(hessian, gradient[:, None])[:, 0]
            coefficients = coefficients - step
            if np.abs(step).max() < LAST_STEP:
                return Fit(coefficients, hessian, True)
        return Fit(coefficients, hessian, False)

    def _derivatives(
        self, columns: np.ndarray, penalty: float, coefficients: np.ndarray
    ) -> tuple[float, np.ndarray, np.ndarray]:
        penalties = np.append(np.full(len(columns), penalty), 0.0)
        loss, gradient, hessian = penalties @ coefficients**2 / 2, penalties * coefficients, np.diag(penalties)
        for rows in self._blocks():
            block, weights, is_good = self.values[rows, np.append(columns, -1)], self.weights[rows], self.is_good[rows]
            log_odds = block @ coefficients
            against = np.where(is_good, -log_odds, log_odds)  # The log-odds of the label that the row lacks.
            lesser_odds = np.exp(-np.abs(log_odds))
            loss += weights @ (np.maximum(against, 0) + np.log1p(lesser_odds))
            gradient += (weights * np.where(is_good, -1.0, 1.0) * expit(against)) @ block
            block *= (np.sqrt(weights * lesser_odds) / (1 + lesser_odds))[:, None]
            hessian += block.T @ block
        return loss, gradient, hessian

    def _blocks(self) -> list[slice]:
        return [slice(start, start + BLOCK_ROWS) for start in range(0, len(self.values), BLOCK_ROWS)]

    def pilot(self, columns: np.ndarray) -> "Design | None":
        """A sample of a long table's rows, with just these columns. Its fit spares the table most passes."""
        step = len(self.values) // PILOT_ROWS
        if step < 4 or self.is_good[::step].all() or not self.is_good[::step].any():
            return None
        weights = self.weights[::step]
        return Design(self.values[::step, np.append(columns, -1)], self.is_good[::step], weights / weights.mean())


def solve(matrix: np.ndarray, right_sides: np.ndarray) -> np.ndarray:
    """For a symmetric matrix with no negative eigenvalue."""
    scaled, scale = _unit_diagonal(matrix)
    factor = cho_factor(scaled + RIDGE * np.eye(len(matrix)), check_finite=False)
    return cho_solve(factor, right_sides / scale[:, None], check_finite=False) / scale[:, None]


def _unit_diagonal(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The matrix with its rows and columns divided by the roots of its diagonal, and those roots."""
    scale = np.sqrt(matrix.diagonal().clip(min=1e-200))
    return matrix / np.outer(scale, scale), scale


def fit_non_negative(design: Design, columns: np.ndarray, penalty: float, start: np.ndarray | None) -> np.ndarray:
    """An active-set method: columns with a negative slope are set aside, and come back if they would gain by a
    positive one. When neither happens, the fit is the best that has no negative slope."""
    if start is None and (pilot := design.pilot(columns)):
        start = fit_non_negative(pilot, np.arange(len(columns)), 1.0, None)
    is_free = np.ones(len(columns), bool) if start is None else start[:-1] > 0
    coefficients = design.at_base_rate(len(columns)) if start is None else start.copy()
    slopes, returns = coefficients[:-1], np.zeros(len(columns), int)
    while True:
        slopes[~is_free] = 0.0
        fitted = np.append(is_free, True)
        coefficients[fitted] = _fit(design, columns[is_free], penalty, coefficients[fitted])
        if (slopes < 0).any():
            is_free &= slopes >= 0
            continue
        if is_free.all():
            return coefficients
        by_column = np.zeros(design.n_columns + 1)
        by_column[np.append(columns, -1)] = coefficients
        residuals = (design.is_good - expit(design.values @ by_column)) * design.weights / design.weights.sum()
        would_gain = ~is_free & ((residuals @ design.values)[columns] > 1e-9) & (returns < MOST_RETURNS)
        if not would_gain.any():
            return coefficients
        is_free |= would_gain
        returns += would_gain


def _fit(design: Design, columns: np.ndarray, penalty: float, start: np.ndarray) -> np.ndarray:
    if len(columns) <= WIDE:
        return design.newton(columns, penalty, start).coefficients
    from sklearn.linear_model import LogisticRegression  # Here, to keep `import treejit` quick.

    model = LogisticRegression(solver="newton-cg", tol=1e-9, warm_start=True)
    model.coef_, model.intercept_ = start[None, :-1].copy(), start[-1:].copy()
    # The weights carry the penalty, since scikit-learn's name for its strength depends on the version.
    model.fit(design.values[:, columns], design.is_good, design.weights / max(penalty, 1e-30))
    return np.append(model.coef_[0], model.intercept_)
