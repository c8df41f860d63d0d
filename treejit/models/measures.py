"""The textbook measures, on Series, for checking a calculation by hand. Logarithms are to base 2.

The measures of a split take a column `x` and a target `y`. Each value of `x` is a branch, unless `threshold`
makes the split `x <= threshold`. Missing values are one more branch; with `missing="discount"` they are left
out and the gain is scaled by the share that is known, as in C4.5.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from treejit.data.tables import Table, refuse_dask
from treejit.data.training import read_target
from treejit.data.values import as_levels, read_values
from treejit.models.parameters import check_choice

Impurity = Callable[[pd.Series], pd.Series]


def entropy(y: Any, *, sample_weight: Any = None) -> float:
    """-Σ p·log2(p) over the shares of y's classes."""
    return _mean_impurity(_rows(y, y, None, sample_weight).assign(branch=0), _entropy_terms)


def gini(y: Any, *, sample_weight: Any = None) -> float:
    """1 - Σ p² over the shares of y's classes."""
    return _mean_impurity(_rows(y, y, None, sample_weight).assign(branch=0), _gini_terms)


def information_gain(
    x: Any, y: Any, *, threshold: Any = None, sample_weight: Any = None, missing: str = "branch"
) -> float:
    """y's entropy, less the mean entropy of the branches."""
    check_choice("missing", missing, ("branch", "discount"))
    rows = _rows(x, y, threshold, sample_weight)
    used = rows if missing == "branch" else rows[rows["branch"] >= 0]
    gain = _mean_impurity(used.assign(branch=0), _entropy_terms) - _mean_impurity(used, _entropy_terms)
    return max(gain, 0.0) * float(used["weight"].sum() / rows["weight"].sum())


def intrinsic_value(x: Any, *, threshold: Any = None, sample_weight: Any = None) -> float:
    """The entropy of the branch sizes, which C4.5 calls split information. Not the information value of WOE."""
    rows = _rows(x, np.zeros(len(x), int), threshold, sample_weight)
    return _mean_impurity(rows.assign(target=rows["branch"], branch=0), _entropy_terms)


def gain_ratio(x: Any, y: Any, *, threshold: Any = None, sample_weight: Any = None, missing: str = "branch") -> float:
    """Information gain over intrinsic value, or 0 for a single branch."""
    gain = information_gain(x, y, threshold=threshold, sample_weight=sample_weight, missing=missing)
    information = intrinsic_value(x, threshold=threshold, sample_weight=sample_weight)
    return gain / information if information > 0 else 0.0


def gini_index(x: Any, y: Any, *, threshold: Any = None, sample_weight: Any = None) -> float:
    """The mean Gini impurity of the branches. Lower is better."""
    return _mean_impurity(_rows(x, y, threshold, sample_weight), _gini_terms)


def variance_reduction(x: Any, y: Any, *, threshold: Any = None, sample_weight: Any = None) -> float:
    """y's variance, less the mean variance of the branches, each weighted by its size."""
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
