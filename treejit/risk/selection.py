"""Chooses a scorecard's columns: the weak go first, then the collinear, then the insignificant one by one."""

from dataclasses import dataclass, field

import numpy as np

from treejit.risk.inference import INFINITE_VIF, Estimate
from treejit.risk.regression import RIDGE, Design

# What became of a column. Model files hold the places in this list.
OUTCOMES = ("selected", "in keep", "weak", "collinear", "wrong sign", "insignificant", "over max_columns", "no points")
SELECTED, IN_KEEP, WEAK, COLLINEAR, WRONG_SIGN, INSIGNIFICANT, SURPLUS, NO_POINTS = range(len(OUTCOMES))
NO_PARTNER = -1
# Up to this many rows times squared columns, the regression is fitted again after every drop.
CHEAP_FIT = 20_000_000


@dataclass(frozen=True)
class Criteria:
    min_iv: float
    max_vif: float
    max_p_value: float
    max_columns: int | None
    must_stay: np.ndarray  # By feature.


@dataclass
class Selection:
    """Each array has an item for every feature."""

    cv_iv: np.ndarray
    outcome: np.ndarray
    step: np.ndarray  # 1 for the first column that was dropped, and 0 for those that stay.
    figure: np.ndarray  # The IV, VIF or p-value for which it was dropped.
    partner: np.ndarray  # For a collinear one, the feature that it is most correlated with.
    absent: list = field(default_factory=list)  # Names that parameters had and X lacked.

    @classmethod
    def of_all(cls, cv_iv: np.ndarray, must_stay: np.ndarray) -> "Selection":
        n = len(cv_iv)
        outcome = np.where(must_stay, IN_KEEP, SELECTED)
        return cls(cv_iv, outcome, np.zeros(n, np.int64), np.full(n, np.nan), np.full(n, NO_PARTNER))

    @property
    def stays(self) -> np.ndarray:
        return self.step == 0

    def drop(self, feature: int, outcome: int, figure: float = np.nan) -> None:
        self.outcome[feature] = outcome
        self.figure[feature] = figure
        self.step[feature] = self.step.max() + 1


def drop_weak(selection: Selection, criteria: Criteria, order: np.ndarray, has_woe: np.ndarray) -> None:
    """`order` lists the features, strongest first."""
    is_weak = (selection.cv_iv < criteria.min_iv) | ~has_woe
    for feature in order[::-1]:
        if is_weak[feature] and not criteria.must_stay[feature]:
            selection.drop(feature, WEAK, selection.cv_iv[feature])


def drop_collinear(selection: Selection, criteria: Criteria, features: np.ndarray, correlations: np.ndarray) -> None:
    """Takes the features in their order, and refuses one that would raise any VIF past the limit.

    The VIFs are the diagonal of the inverse correlations, which grows by a row and a column with each feature taken.
    """
    taken: list[int] = []
    inverse = np.empty((0, 0))
    for place, feature in enumerate(features):
        shared = correlations[taken, place]
        slopes = inverse @ shared  # Of its regression on those taken.
        own_vif = 1 / max(1 - shared @ slopes, RIDGE)
        before = inverse.diagonal()
        after = before + slopes**2 * own_vif
        # Columns that must stay may be past the limit already, through no fault of this one.
        highest = after[before <= criteria.max_vif].max(initial=own_vif)
        if not criteria.must_stay[feature] and highest > min(criteria.max_vif, INFINITE_VIF):
            selection.drop(feature, COLLINEAR, highest if highest < INFINITE_VIF else np.inf)
            selection.partner[feature] = features[taken[np.abs(shared).argmax()]]
        elif own_vif < INFINITE_VIF:  # An exact copy that must stay adds nothing to check the others against.
            border = np.append(-slopes, 1.0)
            inverse = np.pad(inverse, (0, 1)) + np.outer(border, border) * own_vif
            taken.append(place)


def drop_insignificant(selection: Selection, criteria: Criteria, features: np.ndarray, design: Design) -> np.ndarray:
    """Backward elimination. `features` has one for each column of `design`, strongest first. Returns the
    coefficients of those that are left.

    On a large table the estimate is updated after each drop, and fitted again only when no more seem due.
    """
    columns = np.flatnonzero(selection.stays[features])
    start = design.at_base_rate(len(columns))
    if pilot := design.pilot(columns):
        start = pilot.newton(np.arange(len(columns)), 1.0, start).coefficients
    estimate, is_exact = Estimate.of(design, columns, start), True
    while True:
        place, outcome = _next_to_go(selection, criteria, features[columns], estimate)
        if outcome == SELECTED and is_exact:
            return estimate.coefficients
        if outcome != SELECTED:
            selection.drop(features[columns[place]], outcome, estimate.p_values[place])
            estimate, columns, is_exact = estimate.without(place), np.delete(columns, place), False
        if outcome == SELECTED or len(design.values) * len(columns) ** 2 <= CHEAP_FIT:
            estimate, is_exact = Estimate.of(design, columns, estimate.coefficients), True


def _next_to_go(selection: Selection, criteria: Criteria, features: np.ndarray, estimate: Estimate) -> tuple[int, int]:
    """The place among `features` of the one that must go next, and why; or SELECTED if none must."""
    candidates = np.flatnonzero(~criteria.must_stay[features])
    if not len(candidates):
        return 0, SELECTED
    least_sure = int(candidates[estimate.z_scores[candidates].argmin()])
    if estimate.z_scores[least_sure] <= 0:
        return least_sure, WRONG_SIGN
    # Of those that fail, the weakest goes: bins that follow noise flatter a p-value, but not a cross-validated IV.
    failing = candidates[estimate.p_values[candidates] > criteria.max_p_value]
    if len(failing):
        return int(failing[-1]), INSIGNIFICANT
    if criteria.max_columns is not None and np.count_nonzero(selection.stays) > criteria.max_columns:
        return least_sure, SURPLUS
    return least_sure, SELECTED
