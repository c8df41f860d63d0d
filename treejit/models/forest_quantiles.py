"""`predict_quantiles`, which the regression forests share."""

from collections.abc import Sequence
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from treejit.data.training import TrainingData
from treejit.distributed.lazy import by_partition
from treejit.export.checks import require
from treejit.models.base import Regressor
from treejit.models.fitted_ensemble import FittedEnsemble
from treejit.models.hints import TableLike
from treejit.models.parameters import check_number
from treejit.predict.marginal import SCORES, marginal_of
from treejit.predict.quantiles import LeafMixture
from treejit.tree.ensemble import Ensemble

_MIXTURES: WeakKeyDictionary[Ensemble, LeafMixture] = WeakKeyDictionary()  # Beside the models, as for SHAP.


class ForestRegressor(Regressor, FittedEnsemble):
    """Goes before `Forest` among the bases."""

    criterion: str
    monotonic_cst: Any

    _y_range_: tuple[float, float]  # The least and the greatest target in training, if there was one target.
    _marginal_: np.ndarray  # Likewise, from version 4 of the file.

    @by_partition
    def predict_quantiles(self, X: TableLike, quantiles: float | Sequence[float] | np.ndarray) -> np.ndarray:
        """Quantiles of each row's target, such as the ends of a prediction interval.

        They come from the row's leaves in all trees. They never cross, and stay within the targets of training.

        Parameters
        ----------
        quantiles : float or list of float
            Each from 0 to 1. `[0.05, 0.95]` gives an interval for 90% of new rows.

        Returns
        -------
        ndarray of shape (n_rows, n_quantiles) or (n_rows,)
            The latter for a single number.

        Examples
        --------
        >>> import treejit
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> model = treejit.RandomForestRegressor().fit(X[:300], y[:300])
        >>> low, high = model.predict_quantiles(X[300:], [0.05, 0.95]).T
        >>> bool(y[300:].between(low, high).mean() > 0.8)
        True
        """
        self._require_fit()
        shares = np.array([check_number("Each of quantiles", share, 0, 1) for share in np.ravel(quantiles).tolist()])
        if "_y_range_" not in vars(self):
            raise ValueError(
                "predict_quantiles needs the spread of one target in each leaf, which a forest lacks if it has several "
                "targets, was converted, or is from an earlier release. Fit a new forest on one target."
            )
        if self._is_constrained():
            raise ValueError(
                "predict_quantiles needs the targets in each leaf, and monotonic_cst has moved the leaves away from "
                "them. Fit a forest without it, or GradientBoostingRegressor(loss='quantile') with it."
            )
        if self.ensemble_ not in _MIXTURES:
            marginal = vars(self).get("_marginal_")
            _MIXTURES[self.ensemble_] = LeafMixture(self.ensemble_, self.criterion, self._y_range_, marginal)
        from_leaves = partial(_MIXTURES[self.ensemble_].quantiles, shares=shares)
        found = self._leaf_finder().from_raw(from_leaves, X, self._threads())
        return found if np.ndim(quantiles) else found[:, 0]

    def _is_constrained(self) -> bool:
        given = self.monotonic_cst
        return given is not None and any(dict(given).values() if hasattr(given, "keys") else given)

    def _fit_of(self, data: TrainingData) -> dict[str, Any]:
        fit = super()._fit_of(data)
        if data.target.several:
            return fit
        marginal = data.marginal() if data.marginal else marginal_of(data.target.values, data.target.weights)
        if vars(self).get("warm_start") and "_y_range_" in vars(self):
            marginal[0] = min(marginal[0], self._y_range_[0])
            marginal[-1] = max(marginal[-1], self._y_range_[1])
        return fit | {"_y_range_": (float(marginal[0]), float(marginal[-1])), "_marginal_": marginal}

    def _check_fit(self) -> None:
        super()._check_fit()
        low, high = vars(self).get("_y_range_", (0.0, 0.0))
        require(type(low) is float and type(high) is float and low <= high, "attributes")
        marginal = vars(self).get("_marginal_", SCORES)
        require(marginal.dtype == np.float64 and marginal.shape == SCORES.shape, "attributes")
