"""The logistic regression of a scorecard."""

import math

import numpy as np

from treejit.risk.study import Study

NO_PENALTY = 1e30  # In place of an infinite C.
WIDE = 150  # With more columns, a Hessian costs more than conjugate gradients do, and it grows as their square.


def regress(study: Study, woes: list[np.ndarray], C: float) -> tuple[np.ndarray, float]:
    """The slopes and the intercept of the log-odds of good. `woes` is for each column's pre-bins."""
    from sklearn.linear_model import LogisticRegression  # Here, to keep `import treejit` quick.

    target, slopes = study.data.target, np.zeros(len(woes))
    is_good = target.values != study.event
    weights = None if target.weights is None else target.weights / study.searches[0].row_weight
    if not (used := [i for i, woe in enumerate(woes) if np.abs(woe).max() > 1e-12]):
        bad, good = np.bincount(is_good, weights)
        return slopes, math.log(good / bad)
    values = np.empty((study.rows.n_rows, len(used)), order="F")
    for place, i in enumerate(used):
        values[:, place] = study.rows.look_up(i, woes[i])
    if C != 1:  # It weighs the rows against the penalty. scikit-learn's name for it depends on the version.
        weights = min(C, NO_PENALTY) * (np.ones(len(is_good)) if weights is None else weights)
    # Without a penalty, two columns that say the same make the Hessian singular.
    solver, tolerance = ("newton-cg", 1e-9) if len(used) > WIDE or C >= NO_PENALTY else ("newton-cholesky", 1e-10)
    model = LogisticRegression(solver=solver, tol=tolerance).fit(values, is_good, weights)
    slopes[used] = model.coef_[0]
    return slopes, float(model.intercept_[0])
