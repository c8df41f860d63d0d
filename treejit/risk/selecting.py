"""A scorecard's parameters of selection, and its account of what selection did."""

import copy
from collections.abc import Hashable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from treejit.data.spelling import plain, warn, with_look_alikes
from treejit.data.tables import is_dask, listed, read_table
from treejit.export.checks import require
from treejit.models.parameters import check_flag, check_integer, check_number, warn_if_given
from treejit.risk import selection
from treejit.risk.base import column_index
from treejit.risk.declared import as_list, is_list
from treejit.risk.points import PointsEstimator
from treejit.risk.selection import NO_PARTNER, OUTCOMES, Criteria, Selection

LIMITS = ("min_iv", "max_vif", "max_p_value", "max_columns", "keep", "cv")
ABSENT = "not in X"


class Selecting(PointsEstimator):
    """Chooses a scorecard's columns, if asked to.

    Parameters
    ----------
    select : bool
        Whether to drop the weak, the collinear and the insignificant columns. `selection_` then says why each one
        went, and new rows need only the rest.
    min_iv : float
        With `select`, the least cross-validated information value of a column.
    max_vif : float
        With `select`, the highest variance inflation factor of a column.
    max_p_value : float
        With `select`, the highest p-value of a coefficient.
    max_columns : int or None
        With `select`, the most columns on the card.
    keep : list or None
        With `select`, the names of columns that must stay.
    cv : int, splitter or list of splits
        With `select`, the folds for the information value.
    """

    # The defaults serve earlier releases' pickles.
    select: bool = False
    min_iv: float = 0.02
    max_vif: float = 5.0
    max_p_value: float = 0.05
    max_columns: int | None = None
    keep: Any = None
    cv: Any = 5

    _selection_: dict[str, Any] | None = None  # The fields of a `Selection`.

    @property
    def selection_(self) -> pd.DataFrame:
        """With `select=True`, a row for each column: `cv_iv`, whether it is `selected`, and if not, the `step` at
        which it went, the `reason`, and in `detail` the figure that decided it."""
        self._require_fit()
        if self._selection_ is None:
            raise AttributeError("selection_ is defined only after a fit with select=True.")
        found = Selection(**self._selection_)
        rows = [
            (found.stays[i], found.step[i] or None, OUTCOMES[found.outcome[i]], self._detail(found, i), found.cv_iv[i])
            for i in range(self.n_features_in_)
        ]
        rows += [(False, None, ABSENT, "", np.nan)] * len(found.absent)
        index = column_index([*self.schema_.names, *found.absent])
        return pd.DataFrame(rows, index, ["selected", "step", "reason", "detail", "cv_iv"]).astype({"step": "Int64"})

    def _detail(self, found: Selection, feature: int) -> str:
        figure = found.figure[feature]
        match found.outcome[feature]:
            case selection.WEAK if np.isnan(figure):
                return "a WOE of 0 in every bin"
            case selection.WEAK:
                return f"cross-validated IV {figure:.3g}"
            case selection.COLLINEAR:
                return f"would give a VIF of {figure:.3g}; closest to {self._name(found.partner[feature])}"
            case selection.WRONG_SIGN:
                return f"negative beside the other columns, p = {figure:.2g}"
            case selection.INSIGNIFICANT | selection.SURPLUS:
                return f"p = {figure:.2g}"
            case selection.NO_POINTS:
                return "0 points in every bin"
        return ""

    def _kept(self) -> list[int]:
        self._require_fit()
        return super()._kept() if self._selection_ is None else np.flatnonzero(self._selection_["step"] == 0).tolist()

    def _criteria(self, names: list[Hashable]) -> Criteria | None:
        if not check_flag("select", self.select):
            warn_if_given(self, LIMITS, "without select=True")
            return None
        if self.cv is None:
            raise ValueError("cv must be a number of folds, a splitter or a list of splits, not None.")
        is_one_name = isinstance(self.keep, tuple) and self.keep in names
        keep = [] if self.keep is None else [self.keep] if is_one_name else as_list(self.keep)
        if unknown := [name for name in keep if name not in names]:
            raise ValueError(f"keep names columns that X lacks: {with_look_alikes(unknown, names, 'it has')}.")
        must_stay = np.array([name in keep for name in names])
        max_columns = check_integer("max_columns", self.max_columns, 1, optional=True)
        if max_columns is not None and max_columns < must_stay.sum():
            raise ValueError(f"keep names {must_stay.sum()} columns, but max_columns is {max_columns}. Raise it.")
        return Criteria(
            min_iv=check_number("min_iv", self.min_iv),
            max_vif=check_number("max_vif", self.max_vif, 1),
            max_p_value=check_number("max_p_value", self.max_p_value, 0, 1),
            max_columns=max_columns,
            must_stay=must_stay,
        )

    def _without_leftovers(self, X: Any) -> tuple[Self, list[Hashable]]:
        """A copy whose parameters name no column that has been dropped from X, and the names that it lost.
        One that looks like a misspelling of a column stays, and so is refused."""
        by_column = {name: getattr(self, name) for name in ("cuts", "special_values", "monotonic")}
        by_column = {name: value for name, value in by_column.items() if isinstance(value, Mapping)}
        named = [column for value in by_column.values() for column in value]
        categories = list(self.categorical_features) if is_list(self.categorical_features) else []
        named += [column for column in categories if isinstance(column, str)]
        if not named or is_dask(X) or not (table := read_table(X)).named:
            return self, []
        spellings = set(map(plain, table.names))
        absent = [column for column in dict.fromkeys(named) if plain(column) not in spellings]
        planner = copy.copy(self)
        for name, value in by_column.items():
            setattr(planner, name, {column: own for column, own in value.items() if column not in absent})
        if categories:
            planner.categorical_features = [column for column in categories if column not in absent]
        if absent and not self.select:  # `selection_` would list them.
            warn(f"The parameters name columns that X lacks, and those entries are ignored: {listed(absent)}.")
        return planner, absent

    def _check_fit(self) -> None:
        super()._check_fit()
        if self._selection_ is not None:
            found, n = Selection(**self._selection_), self.n_features_in_
            require([own.shape == (n,) and own.dtype == np.float64 for own in (found.cv_iv, found.figure)], "selection")
            whole = (found.outcome, found.step, found.partner)
            require([own.shape == (n,) and own.dtype == np.int64 for own in whole], "selection")
            require((found.outcome >= 0) & (found.outcome < len(OUTCOMES)), "selection")
            require((found.partner >= NO_PARTNER) & (found.partner < n), "selection")
            require(isinstance(found.absent, list) and found.stays[self._used()].all(), "selection")


def drop_pointless(found: Selection, points: list[np.ndarray], names: list[Hashable]) -> None:
    """Rounding or the penalty can leave a selected column with no points."""
    for feature in np.flatnonzero(found.stays).tolist():
        if points[feature].any():
            continue
        if found.outcome[feature] == selection.IN_KEEP:
            warn(
                f"Column {names[feature]!r} is in keep, but earns no points beside the others. "
                "Give it cuts, drop a column that says the same, or set its points with with_points."
            )
        else:
            found.drop(feature, selection.NO_POINTS)
