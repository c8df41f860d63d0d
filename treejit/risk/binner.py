"""The transformer from raw columns to their weight of evidence."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from treejit.data.tables import is_dask
from treejit.distributed.lazy import by_partition
from treejit.export.portable import Renames
from treejit.extras import import_extra
from treejit.models.docstrings import documented
from treejit.models.hints import (
    CategoricalFeatures,
    ClassWeight,
    ColumnLike,
    Observations,
    Seed,
    SqlDialect,
    TableLike,
    Trend,
)
from treejit.models.parameters import check_choice
from treejit.risk.base import BinnedEstimator
from treejit.risk.prebinned import Prebinned
from treejit.risk.spread import prebin_dask


class WOEBinner(OneToOneFeatureMixin, TransformerMixin, BinnedEstimator):
    """Gives each column the bins with the highest information value, and replaces values by their bin's WOE.

    WOE = ln(share of the good / share of the bad). Missing values and each special value have a bin of their own,
    outside the limits below. A level unseen in training gets a WOE of 0.

    Examples
    --------
    >>> import treejit
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> binner = treejit.WOEBinner(max_bins=3, event=0).fit(X[["mean radius"]], y)
    >>> len(binner.table("mean radius"))
    3
    """

    def __init__(
        self,
        *,
        max_bins: int = 8,
        min_bin_size: float | Literal["auto"] = "auto",
        monotonic: Trend | Mapping[Any, Trend] = "auto",
        special_values: Any = None,
        cuts: Any = None,
        max_prebins: int = 200,
        event: Any = None,
        class_weight: ClassWeight = None,
        observations: Observations = "auto",
        categorical_features: CategoricalFeatures = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None) -> Self:
        """Find the bins. y has two labels.

        Returns
        -------
        self
            The fitted model.
        """
        prebinned = self._prebin(X, y, sample_weight)
        self._set_fit(**self._binned_fit(prebinned, [evidence for evidence, _ in prebinned.search()]))
        return self

    def _prebin(self, X: Any, y: Any, sample_weight: Any) -> Prebinned:
        if is_dask(X):
            return prebin_dask(self, X, y, sample_weight)
        return super()._prebin(X, y, sample_weight)

    def transform(self, X: TableLike, output: Literal["woe", "bin"] = "woe") -> Any:
        """Replace each value by what `table` shows for its bin.

        Parameters
        ----------
        output : {"woe", "bin"}
            The weight of evidence of the bin, or its label.

        Returns
        -------
        ndarray of shape (n_rows, n_columns)
            Or the table that `set_output` asks for.
        """
        check_choice("output", output, ("woe", "bin"))
        if output == "woe":
            self._require_event()
        features = range(self.n_features_in_)
        rows = self._bin(X, features)
        result = np.empty((rows.n_rows, len(features)), np.float64 if output == "woe" else object, order="F")
        for i in features:
            result[:, i] = rows.look_up(i, self._by_bin(i, output))
        return result

    def to_sql(
        self, dialect: SqlDialect = "duckdb", output: Literal["woe", "bin"] = "woe", *, names: Renames = None
    ) -> str:
        """`transform` as SQL, for use as in `SELECT <columns> FROM rows`.

        Parameters
        ----------
        output : {"woe", "bin"}
            Each value's WOE, or its bin's label.

        Returns
        -------
        str
            An `<expression> AS <name>` for each column, in the order of training, with commas between them.

        Examples
        --------
        >>> import pandas as pd
        >>> from treejit import WOEBinner
        >>> binner = WOEBinner().fit(pd.DataFrame({"age": [20, 30, 40, 50]}), [1, 1, 0, 0])
        >>> query = f"SELECT {binner.to_sql('postgres')} FROM applications"
        """
        check_choice("output", output, ("woe", "bin"))
        self._require_fit()
        if output == "woe":
            self._require_event()
        import_extra("sqlglot", "sql", "to_sql")
        from treejit.risk.sql import binner_sql

        columns = [(self._evidence(i).binning, self._by_bin(i, output)) for i in range(self.n_features_in_)]
        return binner_sql(self.schema_, columns, dialect, names)

    def _by_bin(self, feature: int, output: str) -> np.ndarray:
        if output == "woe":
            return self._bins_[feature]["woe"]
        return self._evidence(feature).binning.labels(self._name(feature))


@documented
def _fit_transform(self: WOEBinner, X: TableLike, y: ColumnLike | None = None, **options: Any) -> Any:
    """Find the bins, and return each value's WOE.

    Parameters
    ----------
    **options
        The `sample_weight` of `fit`.

    Returns
    -------
    ndarray of shape (n_rows, n_columns)
        Or the table that `set_output` asks for.
    """
    if is_dask(X):
        return self.fit(X, y, **options).transform(X)
    return TransformerMixin.fit_transform(self, X, y, **options)


# Outside the wrappers that scikit-learn puts round these two, whose `set_output` would compute a Dask result.
WOEBinner.transform = by_partition(WOEBinner.transform)  # type: ignore[method-assign]
WOEBinner.fit_transform = _fit_transform
