"""Gradient boosting."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from treejit.data.features import Features
from treejit.data.tables import is_dask, read_table
from treejit.data.training import TrainingData, read_known_target
from treejit.distributed.boosting import boost_table
from treejit.distributed.lazy import by_partition
from treejit.export.checks import require
from treejit.learners.boosting.fit import fit_plain, held_rows
from treejit.learners.boosting.losses import REGRESSION_LOSSES
from treejit.learners.boosting.losses.base import Loss
from treejit.learners.boosting.losses.classes import log_loss
from treejit.learners.boosting.result import Boosted
from treejit.learners.boosting.settings import POLICIES, Settings
from treejit.learners.boosting.table import BinnedTable
from treejit.models import class_limits
from treejit.models.base import Regressor
from treejit.models.fitted_ensemble import EnsembleClassifier, FittedEnsemble
from treejit.models.hints import (
    CategoricalFeatures,
    ClassWeight,
    ColumnLike,
    MaxFeatures,
    Monotonic,
    Observations,
    Seed,
    TableLike,
)
from treejit.models.parameters import (
    check_choice,
    check_directions,
    check_features,
    check_flag,
    check_integer,
    check_number,
    check_rows,
    draw_seed,
    warn_if_given,
)
from treejit.predict.members import stages
from treejit.predict.single import most_likely

USUAL_DEPTH = 6
USUAL_LEAVES = 31
DEEPEST_SYMMETRIC = 12  # Such a tree has 2**depth leaves, whatever the data.


class Boosting(FittedEnsemble):
    """What the two boosting estimators share.

    Parameters
    ----------
    n_estimators : int
        The most rounds. A round adds one tree or, with more than two classes, one for each class.
    learning_rate : float
        The share of each tree's step that is taken.
    grow_policy : {"depthwise", "leafwise", "symmetric"}
        Split level by level, split the best leaf first, or give all leaves of a level the same split.
    max_depth : "auto", int or None
        The most splits between the root and a leaf. "auto" is 6, unless `max_leaf_nodes` is given or growth is
        leafwise.
    max_leaf_nodes : int or None
        The most leaves of a tree. None sets no limit, but leafwise growth without a `max_depth` has 31.
    min_samples_leaf : int, float or None
        The fewest rows in a leaf: a number, or a share. None is 20, and fewer on tables under 1,000 rows. Symmetric
        trees have no such limit.
    l2_regularization : float
        Added to each leaf's hessian, which pulls the steps of small leaves toward 0.
    subsample : float
        The share of the rows that is drawn for each round.
    early_stopping : bool or None
        Whether to stop once the validation loss no longer falls. None does so only if `fit` gets `X_val` and `y_val`.
    validation_fraction : float
        The share of the rows that `early_stopping=True` holds out, if there is no `X_val`.
    n_iter_no_change : int
        Stop after this many rounds without progress.
    tol : float
        Progress is a fall in the validation loss of this much, times its first value.
    """

    _member_parameters = ("monotonic_cst", "observations")

    loss: str
    n_estimators: int
    learning_rate: float
    grow_policy: str
    max_depth: int | str | None
    max_leaf_nodes: int | None
    min_samples_leaf: float | None
    l2_regularization: float
    subsample: float
    max_features: float | str | None
    max_bins: int
    monotonic_cst: Any
    early_stopping: bool | None
    validation_fraction: float
    n_iter_no_change: int
    tol: float

    _losses_: np.ndarray

    def fit(
        self,
        X: TableLike,
        y: ColumnLike,
        sample_weight: ColumnLike | None = None,
        *,
        X_val: TableLike | None = None,
        y_val: ColumnLike | None = None,
        sample_weight_val: ColumnLike | None = None,
    ) -> Self:
        """Grow the trees. X and y may also be Dask collections.

        Parameters
        ----------
        X_val : table or None
            Validation rows. The fit stops once the loss on them has stopped falling.
        y_val : array-like or None
            Their target.
        sample_weight_val : array-like or None
            Their weights.

        Returns
        -------
        self
            The fitted model.
        """
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("X_val and y_val go together, and sample_weight_val needs them. Pass both or neither.")
        if is_dask(X):
            return self._fit_dask(X, y, sample_weight, X_val is not None)
        data = self._read(X, y, sample_weight)
        settings = self._settings(data, X_val is not None)
        settings.loss.check(data.target.values)
        table = BinnedTable(data.features, data.target, settings.max_bins, self._threads())
        if X_val is not None:
            try:
                rows = read_table(X_val)
                class_weight = self._class_weight()
                target = read_known_target(rows, y_val, sample_weight_val, data.target.classes, class_weight)
                settings.loss.check(target.values)
                table.add_validation(rows, target, type(self).__name__)
            except ValueError as error:
                raise ValueError(f"In the validation set (X_val, y_val): {error}") from None
        return self._keep(data, fit_plain(table, settings, held_rows(table, settings)))

    def _fit_dask(self, X: Any, y: Any, sample_weight: Any, has_validation: bool) -> Self:
        if has_validation:
            raise ValueError("X_val cannot go with a Dask table. Pass early_stopping=True to hold out a share of X.")
        table = self._read_dask(X, y, sample_weight).encode(may_gather=True)
        return self._keep(table.outline, boost_table(table, self._settings(table.outline, False)))

    def _keep(self, data: TrainingData, boosted: Boosted) -> Self:
        schema = data.features.schema.keeping(boosted.ensemble.nodes.features_used.tolist())
        self._set_fit(ensemble_=boosted.ensemble, schema_=schema, _losses_=boosted.losses, **self._fit_of(data))
        return self

    def _loss(self, data: TrainingData) -> Loss:
        raise NotImplementedError

    @property
    def n_estimators_(self) -> int:
        """The rounds that the model kept. Early stopping keeps those up to the best."""
        self._require_fit()
        return len(self.ensemble_) // len(self.ensemble_.base)

    @property
    def loss_curve_(self) -> pd.DataFrame:
        """The mean `train` loss, and `validation` loss if there was one, after 0, 1, 2, ... rounds."""
        self._require_fit()
        curve = pd.DataFrame(self._losses_, columns=["train", "validation"], copy=True)
        return curve.dropna(axis=1, how="all").rename_axis("round")

    def _stages(self, X: Any) -> Iterator[np.ndarray]:
        self._require_fit()
        features, n_threads = self.ensemble_.nodes.features_used.tolist(), self._threads()
        columns = self.schema_.encode(X, features, n_threads, type(self).__name__)
        return stages(self.ensemble_, self.schema_, columns, n_threads)

    def _settings(self, data: TrainingData, has_validation: bool) -> Settings:
        check_choice("grow_policy", self.grow_policy, tuple(POLICIES))
        stops = has_validation if self.early_stopping is None else check_flag("early_stopping", self.early_stopping)
        share = check_number("validation_fraction", self.validation_fraction, 1e-9, 0.9)
        min_leaf = check_rows("min_samples_leaf", self.min_samples_leaf, 1, data.features.n_rows)
        max_depth, max_leaves = self._size()
        settings = Settings(
            loss=self._loss(data),
            n_rounds=check_integer("n_estimators", self.n_estimators, 1) or 1,
            learning_rate=check_number("learning_rate", self.learning_rate, 1e-9, 2),
            policy=self.grow_policy,
            max_depth=max_depth,
            max_leaves=max_leaves,
            min_leaf=None if self.min_samples_leaf is None else min_leaf,
            l2=check_number("l2_regularization", self.l2_regularization, 0, 1e30),
            subsample=check_number("subsample", self.subsample, 1e-9, 1),
            max_features=check_features(self.max_features, len(data.features.stored)),
            max_bins=check_integer("max_bins", self.max_bins, 2, most=255) or 255,
            directions=check_directions(self.monotonic_cst, data),
            validation_share=share if stops else 0.0,
            patience=(check_integer("n_iter_no_change", self.n_iter_no_change, 1) or 1) * stops,
            tolerance=check_number("tol", self.tol),
            seed=draw_seed(self.random_state),
        )
        self._warn_of_unused(stops, has_validation)
        return settings

    def _warn_of_unused(self, stops: bool, has_validation: bool) -> None:
        if self.grow_policy == "symmetric":
            warn_if_given(self, ("min_samples_leaf",), "on symmetric trees. Raise l2_regularization instead")
        if not stops:
            warn_if_given(self, ("n_iter_no_change", "validation_fraction", "tol"), "without early_stopping=True")
        elif has_validation:
            warn_if_given(self, ("validation_fraction",), "when X_val is the validation set")

    def _size(self) -> tuple[int | None, int | None]:
        """The limits on depth and on leaves."""
        max_leaves, by_leaf = (
            check_integer("max_leaf_nodes", self.max_leaf_nodes, 2, optional=True),
            self.grow_policy == "leafwise",
        )
        if isinstance(self.max_depth, str) and self.max_depth == "auto":
            max_depth = None if by_leaf or max_leaves else USUAL_DEPTH
            max_leaves = max_leaves or (USUAL_LEAVES if by_leaf else None)
        else:
            max_depth = check_integer("max_depth", self.max_depth, 1, optional=True)
        if self.grow_policy != "symmetric":
            return max_depth, max_leaves or (USUAL_LEAVES if max_depth is None and by_leaf else None)
        depths = [depth for depth in (max_depth, max_leaves and max_leaves.bit_length() - 1) if depth]
        if not depths or min(depths) > DEEPEST_SYMMETRIC:
            raise ValueError(
                f"Symmetric trees need a max_depth of {DEEPEST_SYMMETRIC} or less, not {self.max_depth!r}."
            )
        return min(depths), None

    def _check_class_memory(self, features: Features, n_classes: int, on_dask: bool) -> None:
        if not on_dask:  # There, the scores stay on the workers.
            class_limits.check_scores(features, n_classes)

    def _check_fit(self) -> None:
        super()._check_fit()
        require(self._losses_.dtype == np.float64 and self._losses_.shape[1:] == (2,), "losses")


class GradientBoostingClassifier(EnsembleClassifier, Boosting):
    """Second-order gradient boosting of the log loss, for any number of classes.

    Parameters
    ----------
    loss : {"log_loss"}
        What is minimised.

    Examples
    --------
    >>> import treejit
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = treejit.GradientBoostingClassifier(n_estimators=20).fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    """

    def __init__(
        self,
        *,
        loss: Literal["log_loss"] = "log_loss",
        n_estimators: int = 100,
        learning_rate: float = 0.1,
        grow_policy: Literal["depthwise", "leafwise", "symmetric"] = "depthwise",
        max_depth: int | Literal["auto"] | None = "auto",
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float | None = None,
        l2_regularization: float = 5.0,
        subsample: float = 1.0,
        max_features: MaxFeatures = None,
        max_bins: int = 255,
        monotonic_cst: Monotonic = None,
        early_stopping: bool | None = None,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        class_weight: ClassWeight = None,
        categorical_features: CategoricalFeatures = None,
        observations: Observations = "auto",
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self._keep_parameters(locals())

    def _loss(self, data: TrainingData) -> Loss:
        assert data.target.classes is not None
        check_choice("loss", self.loss, ("log_loss",))
        return log_loss(len(data.target.classes))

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
    loss : {"squared_error", "absolute_error", "quantile", "poisson"}
        What is minimised. These predict the mean, the median, a quantile, and the mean of counts.
    quantile : float
        The quantile that `loss="quantile"` predicts, between 0 and 1.

    Examples
    --------
    >>> import treejit
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = treejit.GradientBoostingRegressor(n_estimators=20).fit(X, y)
    >>> model.score(X, y) > 0.5
    True
    """

    def __init__(
        self,
        *,
        loss: Literal["squared_error", "absolute_error", "quantile", "poisson"] = "squared_error",
        quantile: float = 0.5,
        n_estimators: int = 100,
        learning_rate: float = 0.1,
        grow_policy: Literal["depthwise", "leafwise", "symmetric"] = "depthwise",
        max_depth: int | Literal["auto"] | None = "auto",
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float | None = None,
        l2_regularization: float = 5.0,
        subsample: float = 1.0,
        max_features: MaxFeatures = None,
        max_bins: int = 255,
        monotonic_cst: Monotonic = None,
        early_stopping: bool | None = None,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        categorical_features: CategoricalFeatures = None,
        observations: Observations = "auto",
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self._keep_parameters(locals())

    def _loss(self, data: TrainingData) -> Loss:
        kinds = {kind.name: kind for kind in REGRESSION_LOSSES}
        check_choice("loss", self.loss, tuple(kinds))
        own = {f.name: check_number(f.name, getattr(self, f.name), **f.metadata) for f in fields(kinds[self.loss])}
        for kind in REGRESSION_LOSSES:
            unused = tuple(field.name for field in fields(kind) if field.name not in own)
            warn_if_given(self, unused, f"without loss={kind.name!r}")
        return kinds[self.loss](**own)

    def staged_predict(self, X: TableLike) -> Iterator[np.ndarray]:
        """`predict` after each round.

        Yields
        ------
        ndarray
            The result of the first round, then of the first two, and so on.
        """
        raws, ensemble = self._stages(X), self.ensemble_
        return (ensemble.result(raw)[:, 0] for raw in raws)
