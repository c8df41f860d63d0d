"""The transformer from raw columns to their weight of evidence."""

from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from treejit.data.tables import is_dask
from treejit.distributed.lazy import by_partition
from treejit.models.parameters import check_choice
from treejit.risk.base import BinnedEstimator
from treejit.risk.prebinned import Prebinned
from treejit.risk.spread import prebin_dask


class WOEBinner(OneToOneFeatureMixin, TransformerMixin, BinnedEstimator):
    """Gives each column the bins with the highest information value, and replaces values by their bin's WOE.

    WOE = ln(share of the good / share of the bad). Missing values and each special value have a bin of their own,
    outside the limits below. A level unseen in training gets a WOE of 0.

    Parameters
    ----------
    max_bins : the most regular bins of a column, up to 50
    min_bin_size : the least share of all rows in a regular bin, whatever they weigh
        "auto" is 5%, but keeps a smaller bin whose event rate differs overwhelmingly from its neighbours'.
    monotonic : the trend of the event rate, or a dict of them by column
        "ascending", "descending", "monotonic" (the better of those), "peak", "valley", None (any), or "auto":
        monotonic unless one turn is clearly better.
    special_values : a list for all columns, or a dict of lists by column
    cuts : a dict by column of ascending cuts, or of lists of levels. They are kept exactly as given.
        None in a list of levels puts the missing values in that group.
    max_prebins : the number of quantiles among which cuts are chosen, up to 200. A small tree adds its cuts.
    event : the label that is bad; by default 1, True, "yes", "bad" and the like, or else the clearly rarer one
    class_weight : None, "balanced" or a dict from label to weight
    observations : "auto", "rows", "counts" or "distinct"
        What counts as one observation, as for the trees. `observations_` shows the choice.
    categorical_features : names, positions or a mask
        More columns to treat as categories, such as integer codes.
    n_jobs : the number of threads; None for all the cores that this process may use
    random_state : seeds the folds of `information_value`; the bins never depend on it
    """

    def __init__(
        self,
        *,
        max_bins: int = 8,
        min_bin_size: float | str = "auto",
        monotonic: Any = "auto",
        special_values: Any = None,
        cuts: Any = None,
        max_prebins: int = 200,
        event: Any = None,
        class_weight: Any = None,
        observations: str = "auto",
        categorical_features: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the bins. X may hold numbers, times, text, categories and missing values; y has two labels."""
        prebinned = self._prebin(X, y, sample_weight)
        self._set_fit(**self._binned_fit(prebinned, [evidence for evidence, _ in prebinned.search()]))
        return self

    def _prebin(self, X: Any, y: Any, sample_weight: Any) -> Prebinned:
        if is_dask(X):
            return prebin_dask(self, X, y, sample_weight)
        return super()._prebin(X, y, sample_weight)

    def transform(self, X: Any, output: str = "woe") -> Any:
        """Each value's "woe" or its "bin" label, as `table` shows them. Columns are matched by name."""
        check_choice("output", output, ("woe", "bin"))
        if output == "woe":
            self._require_event()
        features = range(self.n_features_in_)
        rows = self._bin(X, features)
        result = np.empty((rows.n_rows, len(features)), np.float64 if output == "woe" else object, order="F")
        for i in features:
            by_bin = self._bins_[i]["woe"] if output == "woe" else rows.binnings[i].labels(self._name(i))
            result[:, i] = rows.look_up(i, by_bin)
        return result


def _fit_transform(self: WOEBinner, X: Any, y: Any = None, **options: Any) -> Any:
    """Find the bins, and return each value's WOE."""
    if is_dask(X):
        return self.fit(X, y, **options).transform(X)
    return TransformerMixin.fit_transform(self, X, y, **options)


# Outside the wrappers that scikit-learn puts round these two, whose `set_output` would compute a Dask result.
WOEBinner.transform = by_partition(WOEBinner.transform)  # type: ignore[method-assign]
WOEBinner.fit_transform = _fit_transform
