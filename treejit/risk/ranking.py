"""Ranks columns by information value."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

from treejit.data.tables import read_table
from treejit.distributed.cart import spread_folds
from treejit.grow.folds import Fold, given_folds, random_folds
from treejit.grow.growth import Layout
from treejit.models.docstrings import documented
from treejit.models.hints import (
    ColumnLike,
    Folds,
    TableLike,
)
from treejit.models.parameters import check_integer, check_seed, check_splitter, draw_seed
from treejit.risk.binner import WOEBinner
from treejit.risk.evidence import Counts
from treejit.risk.prebinned import Prebinned
from treejit.risk.spread import DaskPrebinned


@documented
def information_value(
    X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None, *, cv: Folds = 5, **binning: Any
) -> pd.DataFrame:
    """Rank the columns by their information value.

    Parameters
    ----------
    cv : int, splitter, list of splits or None
        The folds. With None there is no `cv_iv`, and `iv` sets the order.
    **binning
        The parameters of `WOEBinner`.

    Returns
    -------
    DataFrame
        A row for each column, best first. `iv` is that of the best bins on all rows, which flatters a weak column.
        `cv_iv` is what holds on rows that the bins were not fitted on, and sets the order.

    Examples
    --------
    >>> import treejit
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> treejit.information_value(X[["texture error", "mean radius"]], y, event=0).index.tolist()
    ['mean radius', 'texture error']
    """
    binner = WOEBinner(**binning)
    prebinned = binner._prebin(X, y, sample_weight)
    binner._set_fit(**binner._binned_fit(prebinned, [evidence for evidence, _ in prebinned.search()]))
    ranking = binner.summary()
    if cv is not None:
        ranking.insert(1, "cv_iv", cross_validated_ivs(prebinned, X, y, cv, binner.random_state))
    return ranking.sort_values(["iv"] if cv is None else ["cv_iv", "iv"], ascending=False, kind="stable")


def cross_validated_ivs(prebinned: Prebinned, X: Any, y: Any, cv: Any, random_state: Any) -> np.ndarray:
    """NaN where no fold has both classes on both sides."""
    return np.array(_held_out_ivs(prebinned.blinded(), _folds(prebinned, X, y, cv, random_state)))


def _folds(prebinned: Prebinned, X: Any, y: Any, cv: Any, random_state: Any) -> list[Fold]:
    data = prebinned.data
    if isinstance(prebinned, DaskPrebinned):
        return spread_folds(prebinned.table.n_rows, cv, draw_seed(random_state))
    if not isinstance(cv, Integral):
        return given_folds(check_splitter(cv), X, y, read_table(X).n_rows, data.sources)
    rows = Layout(data.features, data.target, data.features.tie_order(prebinned.n_threads))
    return random_folds(rows, check_integer("cv", cv, 2), check_seed(random_state))


def _held_out_ivs(prebinned: Prebinned, folds: list[Fold]) -> list[float]:
    """The pre-bins, which know nothing of the labels, serve every fold."""
    n_columns = len(prebinned.searches)
    cells = [np.empty((4, 0))]  # For each bin with held-out rows: its column, its WOE, and those rows' weights.
    for fitted, held in folds:
        weighed = prebinned.weigh(fitted)
        if weighed[0].good.any() and weighed[0].bad.any():
            found = prebinned.merged(weighed, is_rough=True)
            by_bin = Counts.joined(prebinned.weigh(held)).merged(found.places, len(found.places))
            columns = np.arange(n_columns).repeat(np.diff(found.starts))
            used = np.flatnonzero(by_bin.good + by_bin.bad)
            cells.append(np.array([columns[used], found.woe[used], by_bin.good[used], by_bin.bad[used]]))
    joined = np.hstack(cells)
    joined = joined[:, joined[0].argsort(kind="stable")]
    by_column = np.split(joined[1:], joined[0].searchsorted(np.arange(1, n_columns)), axis=1)
    return [_calibrated_iv(*own) for own in by_column]


def _calibrated_iv(woe: np.ndarray, good: np.ndarray, bad: np.ndarray) -> float:
    """Σ (p - q)·WOE with the shares of held-out rows, once the WOE is scaled down to what those rows bear out.

    Without the scaling, the large WOEs that a noise column gets would turn chance differences into a large IV.
    """
    if not (good.any() and bad.any()):
        return np.nan
    p, q = good / good.sum(), bad / bad.sum()

    def slope(scale: float) -> float:
        """Of the log-likelihood, with both classes weighing the same."""
        return float(woe @ (p - (p + q) * expit(scale * woe)))

    if slope(0) <= 0:
        return 0.0
    return (1.0 if slope(1) >= 0 else brentq(slope, 0, 1)) * float((p - q) @ woe)
