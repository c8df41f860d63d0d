"""The two gradient boosting estimators."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Literal

import numpy as np

from treejit.data.training import TrainingData
from treejit.distributed.lazy import by_partition
from treejit.learners.boosting.losses.base import Loss
from treejit.models.base import Regressor
from treejit.models.boosting_base import Boosting
from treejit.models.boosting_options import classification_loss, regression_loss
from treejit.models.fitted_ensemble import EnsembleClassifier
from treejit.models.foreign_names import refusing_foreign_names
from treejit.models.hints import (
    CategoricalFeatures,
    ClassWeight,
    InteractionGroups,
    LossFunction,
    MaxFeatures,
    Monotonic,
    Observations,
    Seed,
    TableLike,
)
from treejit.predict.single import most_likely

Auto = Literal["auto"]
RegressionLoss = Literal["squared_error", "absolute_error", "quantile", "huber", "poisson", "gamma", "tweedie"]


class GradientBoostingClassifier(EnsembleClassifier, Boosting):
    """Second-order gradient boosting of the log loss, for any number of classes.

    Parameters
    ----------
    loss : {"log_loss"} or function
        What is minimised. For two classes, `function(y, raw)` may return each row's gradient and hessian, where y
        is 0 or 1 and `raw` is the log-odds of 1.

    Examples
    --------
    >>> import treejit
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = treejit.GradientBoostingClassifier(n_estimators=20).fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    """

    @refusing_foreign_names
    def __init__(
        self,
        *,
        loss: Literal["log_loss"] | LossFunction = "log_loss",
        n_estimators: int | Auto = "auto",
        effort: float = 1.0,
        learning_rate: float | Auto = "auto",
        grow_policy: Literal["auto", "depthwise", "leafwise", "symmetric"] = "auto",
        max_depth: int | Auto | None = "auto",
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float | None = None,
        l2_regularization: float | Auto = "auto",
        subsample: float | Auto = "auto",
        max_features: MaxFeatures | Auto = "auto",
        max_bins: int | Auto = "auto",
        monotonic_cst: Monotonic = None,
        interaction_cst: InteractionGroups = None,
        offset: Hashable = None,
        early_stopping: bool | None = None,
        scoring: str | Callable[..., float] | None = "loss",
        validation_fraction: float | Auto | None = "auto",
        n_iter_no_change: int | Auto = "auto",
        tol: float = 1e-7,
        warm_start: bool = False,
        class_weight: ClassWeight = None,
        categorical_features: CategoricalFeatures = None,
        observations: Observations = "auto",
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self._keep_parameters(locals())

    def _loss(self, data: TrainingData) -> Loss:
        assert data.target.classes is not None
        return classification_loss(self.loss, len(data.target.classes))

    @by_partition
    def decision_function(self, X: TableLike) -> np.ndarray:
        """The raw prediction for each row.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            The log-odds of the second of two classes, or a score for each class.
        """
        return _scores(self._predictor().raw(X, self._threads()))

    def staged_decision_function(self, X: TableLike) -> Iterator[np.ndarray]:
        """`decision_function` after each round.

        Yields
        ------
        ndarray
            The result of the first round, then of the first two, and so on.
        """
        return map(_scores, self._stages(X))

    def staged_predict_proba(self, X: TableLike) -> Iterator[np.ndarray]:
        """`predict_proba` after each round.

        Yields
        ------
        ndarray
            The result of the first round, then of the first two, and so on.
        """
        raws = self._stages(X)
        return map(self.ensemble_.result, raws)

    def staged_predict(self, X: TableLike) -> Iterator[np.ndarray]:
        """`predict` after each round.

        Yields
        ------
        ndarray
            The result of the first round, then of the first two, and so on.
        """
        raws, classes, is_logistic = self._stages(X), self.classes_, self.ensemble_.link == "logistic"
        return (classes.take(raw[:, 0] > 0 if is_logistic else most_likely(raw)) for raw in raws)


def _scores(raw: np.ndarray) -> np.ndarray:
    return raw[:, 0] if raw.shape[1] == 1 else raw


class GradientBoostingRegressor(Regressor, Boosting):
    """Second-order gradient boosting for numbers.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "quantile", "huber", "poisson", "gamma", "tweedie"} or function
        What is minimised. These predict the mean, the median, a quantile, a mean that resists outliers, and the
        means of counts, of positive amounts and of amounts with zeros. `function(y, raw)` returns each row's gradient
        and hessian, and `predict` then gives the raw score.
    quantile : float or list of float
        The quantile that `loss="quantile"` predicts, between 0 and 1. With a rising list, `predict` has a column for
        each, and they never cross.
    power : float
        For `loss="tweedie"`: the variance goes with the mean to this power, from 1 (Poisson) to 2 (gamma).
    delta : float or None
        For `loss="huber"`: the error, in the units of y, beyond which the loss is linear. None is the median distance
        of y from its median.

    Examples
    --------
    >>> import treejit
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = treejit.GradientBoostingRegressor(n_estimators=20).fit(X, y)
    >>> model.score(X, y) > 0.5
    True
    """

    power: float = 1.5  # The defaults serve earlier releases' pickles.
    delta: float | None = None

    @refusing_foreign_names
    def __init__(
        self,
        *,
        loss: RegressionLoss | LossFunction = "squared_error",
        quantile: float | Sequence[float] = 0.5,
        power: float = 1.5,
        delta: float | None = None,
        n_estimators: int | Auto = "auto",
        effort: float = 1.0,
        learning_rate: float | Auto = "auto",
        grow_policy: Literal["auto", "depthwise", "leafwise", "symmetric"] = "auto",
        max_depth: int | Auto | None = "auto",
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float | None = None,
        l2_regularization: float | Auto = "auto",
        subsample: float | Auto = "auto",
        max_features: MaxFeatures | Auto = "auto",
        max_bins: int | Auto = "auto",
        monotonic_cst: Monotonic = None,
        interaction_cst: InteractionGroups = None,
        offset: Hashable = None,
        early_stopping: bool | None = None,
        scoring: str | Callable[..., float] | None = "loss",
        validation_fraction: float | Auto | None = "auto",
        n_iter_no_change: int | Auto = "auto",
        tol: float = 1e-7,
        warm_start: bool = False,
        categorical_features: CategoricalFeatures = None,
        observations: Observations = "auto",
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self._keep_parameters(locals())

    def _loss(self, data: TrainingData) -> Loss:
        return regression_loss(self)

    def staged_predict(self, X: TableLike) -> Iterator[np.ndarray]:
        """`predict` after each round.

        Yields
        ------
        ndarray
            The result of the first round, then of the first two, and so on.
        """
        raws = self._stages(X)
        return map(self.ensemble_.numbers, raws)
