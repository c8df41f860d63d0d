"""From each column's bins to a scorecard's regression: selection, the fit, and its statistics."""

from dataclasses import dataclass

import numpy as np

from treejit.risk.inference import Estimate, variance_inflation
from treejit.risk.prebinned import Prebinned
from treejit.risk.regression import WIDE, Design, fit_non_negative
from treejit.risk.selection import Criteria, Selection, drop_collinear, drop_insignificant, drop_weak

STATISTICS = ("std_error", "p_value", "vif")


@dataclass
class Regression:
    """For the log-odds of good."""

    slopes: np.ndarray  # By feature.
    intercept: float
    statistics: dict[str, np.ndarray]  # By feature; NaN for one without a slope.
    selection: Selection | None = None


def regress(prebinned: Prebinned, woes: list[np.ndarray], penalty: float) -> Regression:
    """On every column. `woes` is for each one's pre-bins."""
    features = np.flatnonzero(_has_woe(woes))
    design = Design.of(prebinned, {feature: woes[feature] for feature in features.tolist()})
    columns = np.arange(len(features))
    coefficients = fit_non_negative(design, columns, penalty, None)
    return _described(design, columns, features, coefficients, len(woes), penalty, None)


def select_and_regress(
    prebinned: Prebinned, woes: list[np.ndarray], penalty: float, criteria: Criteria, cv_iv: np.ndarray
) -> Regression:
    """On the columns that meet the criteria."""
    ties = prebinned.data.features.tie_order(prebinned.n_threads)  # So that the places of columns play no part.
    selection, has_woe = Selection.of_all(cv_iv, criteria.must_stay), _has_woe(woes)
    order = ties[np.lexsort((-cv_iv[ties].astype(np.float32), ~criteria.must_stay[ties]))]  # Noise breaks no tie.
    drop_weak(selection, criteria, order, has_woe)
    features = order[(selection.stays & has_woe)[order]]
    design = Design.of(prebinned, {feature: woes[feature] for feature in features})
    correlations = design.correlations(np.arange(len(features)))
    drop_collinear(selection, criteria, features, correlations)
    start = drop_insignificant(selection, criteria, features, design)
    columns = np.flatnonzero(selection.stays[features])
    coefficients = fit_non_negative(design, columns, penalty, start)
    regression = _described(design, columns, features, coefficients, len(woes), penalty, correlations)
    regression.selection = selection
    return regression


def _has_woe(woes: list[np.ndarray]) -> np.ndarray:
    return np.array([np.abs(woe).max() > 1e-12 for woe in woes])


def _described(
    design: Design,
    columns: np.ndarray,
    features: np.ndarray,
    coefficients: np.ndarray,
    n_features: int,
    penalty: float,
    correlations: np.ndarray | None,
) -> Regression:
    """`coefficients` are for `columns`. `features` and `correlations`, if at hand, are for all of the design's."""
    has_slope = coefficients[:-1] > 0
    columns, coefficients = columns[has_slope], coefficients[np.append(has_slope, True)]
    if len(columns) <= WIDE:
        estimate = Estimate.of(design, columns, coefficients)
    else:  # A second fit would take longer than the first, and with so many columns it seldom has an optimum.
        estimate = Estimate.from_fit(design.newton(columns, penalty, coefficients, most_steps=1))
    shared = design.correlations(columns) if correlations is None else correlations[np.ix_(columns, columns)]
    vif = variance_inflation(shared)
    is_copy = np.isinf(vif)  # Its slope could be anything, if the others made up for it.
    figures = np.full((len(STATISTICS), n_features), np.nan)
    figures[:, features[columns]] = np.where(is_copy, np.inf, estimate.std_errors), estimate.p_values, vif
    slopes = np.zeros(n_features)
    slopes[features[columns]] = coefficients[:-1]
    return Regression(slopes, float(coefficients[-1]), dict(zip(STATISTICS, figures, strict=True)))
