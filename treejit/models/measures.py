"""The textbook measures, on Series, for checking a calculation by hand. Logarithms are to base 2.

The measures of a split take a column `x` and a target `y`. Each value of `x` is a branch, unless `threshold`
makes the split `x <= threshold`. Missing values are one more branch; with `missing="discount"` they are left
out and the gain is scaled by the share that is known, as in C4.5.
"""

from collections.abc import Callable, Sized
from typing import Any, Literal, cast

import numpy as np
import pandas as pd
from scipy.special import entr

from treejit.data.tables import Table, refuse_dask
from treejit.data.training import read_target
from treejit.data.values import as_levels, read_values
from treejit.models.docstrings import documented
from treejit.models.hints import (
    ColumnLike,
)
from treejit.models.parameters import check_choice

Impurity = Callable[[pd.Series], pd.Series]


@documented
def entropy(y: ColumnLike, *, sample_weight: ColumnLike | None = None) -> float:
    """-Σ p·log2(p) over the shares of y's classes.

    Returns
    -------
    float
        In bits.

    Examples
    --------
    >>> import treejit
    >>> treejit.entropy(["no", "no", "yes", "yes"])
    1.0
    """
    return _mean_impurity(_rows(y, y, None, sample_weight).assign(branch=0), _entropy_terms)


@documented
def gini(y: ColumnLike, *, sample_weight: ColumnLike | None = None) -> float:
    """1 - Σ p² over the shares of y's classes.

    Returns
    -------
    float
        0 for a single class.

    Examples
    --------
    >>> import treejit
    >>> treejit.gini(["no", "no", "yes", "yes"])
    0.5
    """
    return _mean_impurity(_rows(y, y, None, sample_weight).assign(branch=0), _gini_terms)


@documented
def information_gain(
    x: ColumnLike,
    y: ColumnLike,
    *,
    threshold: Any = None,
    sample_weight: ColumnLike | None = None,
    missing: Literal["branch", "discount"] = "branch",
) -> float:
    """y's entropy, less the mean entropy of the branches.

    Returns
    -------
    float
        In bits.

    Examples
    --------
    >>> import treejit
    >>> treejit.information_gain(["a", "a", "b", "b"], ["no", "no", "yes", "yes"])
    1.0
    """
    check_choice("missing", missing, ("branch", "discount"))
    rows = _rows(x, y, threshold, sample_weight)
    used = rows if missing == "branch" else rows[rows["branch"] >= 0]
    gain = _mean_impurity(used.assign(branch=0), _entropy_terms) - _mean_impurity(used, _entropy_terms)
    return max(gain, 0.0) * float(used["weight"].sum() / rows["weight"].sum())


@documented
def intrinsic_value(x: ColumnLike, *, threshold: Any = None, sample_weight: ColumnLike | None = None) -> float:
    """The entropy of the branch sizes, which C4.5 calls split information. Not the information value of WOE.

    Returns
    -------
    float
        In bits.

    Examples
    --------
    >>> import treejit
    >>> treejit.intrinsic_value(["a", "b", "c", "d"])
    2.0
    """
    rows = _rows(x, np.zeros(len(cast(Sized, x)), int), threshold, sample_weight)
    return _mean_impurity(rows.assign(target=rows["branch"], branch=0), _entropy_terms)


@documented
def gain_ratio(
    x: ColumnLike,
    y: ColumnLike,
    *,
    threshold: Any = None,
    sample_weight: ColumnLike | None = None,
    missing: Literal["branch", "discount"] = "branch",
) -> float:
    """Information gain over intrinsic value, or 0 for a single branch.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> import treejit
    >>> treejit.gain_ratio(["a", "b", "c", "d"], ["no", "no", "yes", "yes"])
    0.5
    """
    gain = information_gain(x, y, threshold=threshold, sample_weight=sample_weight, missing=missing)
    information = intrinsic_value(x, threshold=threshold, sample_weight=sample_weight)
    return gain / information if information > 0 else 0.0


@documented
def gini_index(
    x: ColumnLike, y: ColumnLike, *, threshold: Any = None, sample_weight: ColumnLike | None = None
) -> float:
    """The mean Gini impurity of the branches. Lower is better.

    Returns
    -------
    float
        0 if every branch has a single class.

    Examples
    --------
    >>> import treejit
    >>> treejit.gini_index(["a", "a", "b", "b"], ["no", "yes", "yes", "yes"])
    0.25
    """
    return _mean_impurity(_rows(x, y, threshold, sample_weight), _gini_terms)


@documented
def variance_reduction(
    x: ColumnLike, y: ColumnLike, *, threshold: Any = None, sample_weight: ColumnLike | None = None
) -> float:
    """y's variance, less the mean variance of the branches, each weighted by its size.

    Returns
    -------
    float
        In the square of y's unit.

    Examples
    --------
    >>> import treejit
    >>> treejit.variance_reduction(["a", "a", "b", "b"], [1, 1, 5, 5])
    4.0
    """
    rows = _rows(x, y, threshold, sample_weight, classify=False)
    deviation = rows["weight"] * (rows["target"] - np.average(rows["target"], weights=rows["weight"]))
    branches = rows.assign(deviation=deviation).groupby("branch").sum()
    return float((branches["deviation"] ** 2 / branches["weight"]).sum() / rows["weight"].sum())


def _rows(x: Any, y: Any, threshold: Any, sample_weight: Any, classify: bool = True) -> pd.DataFrame:
    """Each row's branch (-1 if missing), target and weight."""
    refuse_dask(x, "The column")
    if getattr(x, "ndim", 1) != 1:
        raise TypeError(f"The measures take one column at a time, such as X['age'], not an array of shape {x.shape}.")
    column = pd.Series(x)
    table = Table(
        [column.name], len(column), lambda _: column.array, index=x.index if isinstance(x, pd.Series) else None
    )
    target = read_target(table, y, sample_weight, None, classify)
    branch = as_levels(read_values(column.array, column.name)).codes
    if threshold is not None:
        branch = np.where(branch < 0, -1, _above(column, threshold))
    rows = pd.DataFrame(
        {"branch": branch, "target": target.values, "weight": 1.0 if target.weights is None else target.weights}
    )
    return rows[rows["weight"] > 0]


def _above(column: pd.Series, threshold: Any) -> np.ndarray:
    if not pd.api.types.is_scalar(threshold) or pd.isna(threshold):
        raise ValueError(f"threshold must be one value that is not missing, not {threshold!r}.")
    try:
        return (column > threshold).to_numpy(int, na_value=0)
    except TypeError:
        raise TypeError(
            f"threshold={threshold!r} cannot be compared with {column.name!r}, which holds {column.dtype}. "
            "Leave it out for a branch for each value."
        ) from None


def _entropy_terms(shares: pd.Series) -> pd.Series:
    return entr(shares) / np.log(2)


def _gini_terms(shares: pd.Series) -> pd.Series:
    return shares * (1 - shares)


def _mean_impurity(rows: pd.DataFrame, terms: Impurity) -> float:
    counts = rows.groupby(["branch", "target"])["weight"].sum()
    sizes = counts.groupby(level="branch").transform("sum")
    return float((terms(counts / sizes) * sizes / counts.sum()).sum())
