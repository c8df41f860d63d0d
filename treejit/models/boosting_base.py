"""What the two boosting estimators share: their parameters, `fit`, and what it leaves."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from treejit.data.features import Features
from treejit.data.groups import read_groups
from treejit.data.spelling import warn
from treejit.data.tables import is_dask, read_table
from treejit.data.training import TrainingData, read_known_target
from treejit.distributed.automatic import boost_automatically
from treejit.distributed.boosting import boost_table
from treejit.export.checks import require
from treejit.learners.boosting.auto.fit import fit_auto
from treejit.learners.boosting.fit import fit_plain
from treejit.learners.boosting.holdout import held_rows
from treejit.learners.boosting.losses.base import Loss
from treejit.learners.boosting.result import Boosted
from treejit.learners.boosting.settings import Settings
from treejit.learners.boosting.table import BinnedTable
from treejit.learners.boosting.watching import Callback, Watcher
from treejit.models import class_limits
from treejit.models.boosting_plan import members_table, read_plan, tamed_target
from treejit.models.boosting_scorer import make_scorer
from treejit.models.boosting_warm import fit_further
from treejit.models.fitted_ensemble import FittedEnsemble
from treejit.models.foreign_names import refuse_foreign, refusing_foreign_names
from treejit.models.hints import (
    ColumnLike,
    InteractionGroups,
    TableLike,
)
from treejit.predict.members import stages


class Boosting(FittedEnsemble):
    """What the two boosting estimators share.

    Parameters
    ----------
    n_estimators : "auto" or int
        "auto" chooses the rounds, and every other setting that is left alone, on held-out rows. An integer gives one
        plain booster of that many rounds. A round adds one tree or, with more than two classes, one for each class.
    effort : float
        How much time "auto" spends. More buys more candidates and members, and 0 gives one booster that stops early.
    learning_rate : "auto" or float
        The share of each tree's step that is taken. A plain booster takes 0.1.
    grow_policy : {"auto", "depthwise", "leafwise", "symmetric"}
        Split depth by depth, as a plain booster does; split the best leaf first; or give all leaves of one depth the
        same split.
    max_depth : "auto", int or None
        The most splits between the root and a leaf. A plain booster has 6, unless `max_leaf_nodes` is given or growth
        is leafwise.
    max_leaf_nodes : int or None
        The most leaves of a tree. A plain booster has no limit, or 31 for leafwise growth without a `max_depth`.
    min_samples_leaf : int, float or None
        The fewest rows in a leaf: a number, or a share. A plain booster has 20, and fewer on tables under 1,000 rows.
        Symmetric trees have no such limit.
    l2_regularization : "auto" or float
        Added to each leaf's hessian, which pulls the steps of small leaves toward 0. A plain booster adds 5.
    subsample : "auto" or float
        The share of the rows that is drawn for each round. A plain booster takes all.
    max_features : {"auto", "sqrt", "log2"}, int, float or None
        How many columns are drawn at each node: a function of their number, a number, or a share. None takes all, as a
        plain booster does.
    max_bins : "auto" or int
        The most bins of a column, up to 255, which a plain booster has. Cuts fall at the edges of bins.
    interaction_cst : {"pairwise", "no_interactions"}, list of lists or None
        The columns that may meet on a path down a tree: any two, none, or those of one group. Groups list names or
        positions, and the columns in no group form one more.
    offset : str, other column name or None
        A column of X that is added to the raw prediction and never split on, such as the logarithm of an exposure.
        Not for more than two classes.
    early_stopping : bool or None
        Whether a plain booster stops once the validation loss no longer falls. None does so only if `fit` gets `X_val`
        and `y_val`. False holds no rows out, so it makes "auto" a plain booster of 100 rounds.
    scoring : str, callable or None
        What early stopping goes by: "loss", the name of one of scikit-learn's scorers, or a function
        `(estimator, X, y)` whose higher values are better. None is "loss".
    validation_fraction : "auto", float or None
        The share of the rows that is held out, if there is no `X_val`. A plain booster holds out 0.1. None holds none
        out, so it makes "auto" a plain booster of 100 rounds, and early stopping then goes by the training rows.
    n_iter_no_change : "auto" or int
        Stop after this many rounds without progress. A plain booster waits for 10.
    tol : float
        Progress is a fall in the validation loss of this much, times its first value.
    warm_start : bool
        Whether `fit` keeps the trees of the last fit, and adds rounds until there are `n_estimators`.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}  # As scikit-learn's splitters ask for them.
    _member_parameters = ("monotonic_cst", "observations")

    loss: Any
    n_estimators: int | str
    learning_rate: float | str
    grow_policy: str
    max_depth: int | str | None
    max_leaf_nodes: int | None
    min_samples_leaf: float | None
    l2_regularization: float | str
    subsample: float | str
    max_features: float | str | None
    max_bins: int | str
    monotonic_cst: Any
    early_stopping: bool | None
    validation_fraction: float | str | None
    n_iter_no_change: int | str
    tol: float
    # These defaults serve earlier releases' pickles.
    effort: float = 1.0
    scoring: Any = "loss"
    warm_start: bool = False
    interaction_cst: InteractionGroups = None
    offset: Hashable = None

    _losses_: np.ndarray
    _members_: dict[str, list[Any]]

    @refusing_foreign_names
    def fit(
        self,
        X: TableLike,
        y: ColumnLike,
        sample_weight: ColumnLike | None = None,
        *,
        X_val: TableLike | None = None,
        y_val: ColumnLike | None = None,
        sample_weight_val: ColumnLike | None = None,
        groups: ColumnLike | None = None,
        callback: Callback | None = None,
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
        callback : callable or None
            Called after each round as `callback(round, losses)`, with a dict of the mean "train" and "validation"
            loss. If it returns True, the fit ends with what it has.

        Returns
        -------
        self
            The fitted model.
        """
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("X_val and y_val go together, and sample_weight_val needs them. Pass both or neither.")
        if is_dask(X):
            in_memory_only = {"X_val": X_val, "groups": groups, "callback": callback}
            return self._fit_dask(X, y, sample_weight, in_memory_only)
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function of the round and the losses, not {callback!r}.")
        is_warm = self.warm_start is True and self.__sklearn_is_fitted__()
        data = self._read_for_fit(X, y, sample_weight) if is_warm else self._read(X, y, sample_weight)
        plan = read_plan(self, data, self._loss(data), X_val is not None)
        plan.plain.loss.check(data.target.values)
        if plan.is_auto and is_warm:
            raise ValueError("warm_start adds rounds up to n_estimators, so that must be an integer, not 'auto'.")
        if plan.is_auto:
            data.target = tamed_target(data, plan.plain)
        table = BinnedTable(data.features, data.target, plan.plain.max_bins, self._threads(), plan.plain.offset)
        if groups is not None:
            table.groups = read_groups(groups, read_table(X), data)
            if X_val is not None or not (plan.is_auto or plan.plain.validation_share):
                warn("groups has no effect, since no rows of X are held out. Leave it out.")
        if X_val is not None:
            self._add_validation(table, data, plan.plain.loss, X_val, y_val, sample_weight_val)
        watcher = Watcher(make_scorer(self.scoring, plan.plain.loss.link, table, data, X, X_val), callback)
        if plan.is_auto:
            boosted = fit_auto(table, plan.choices, plan.effort, watcher)
        elif is_warm:
            boosted = fit_further(self.ensemble_, self.schema_, self._losses_, table, plan.plain, watcher)
        else:
            boosted = fit_plain(table, plan.plain, held_rows(table, plan.plain), watcher)
        return self._keep(data, plan.plain, boosted, vars(self).get("_members_", {}) if is_warm else {})

    def set_params(self, **params: Any) -> Self:
        """Change parameters, as in scikit-learn.

        Parameters
        ----------
        **params : dict
            The new values, by name.

        Returns
        -------
        self
            The model.
        """
        own = self.get_params()
        refuse_foreign(self, [name for name in params if name not in own], ValueError)
        return super().set_params(**params)

    def _add_validation(
        self, table: BinnedTable, data: TrainingData, loss: Loss, X: Any, y: Any, sample_weight: Any
    ) -> None:
        try:
            rows = read_table(X)
            target = read_known_target(rows, y, sample_weight, table.target.classes, self._class_weight())
            loss.check(target.values)
            table.add_validation(rows, target, type(self).__name__, data.reading == "counts")
        except ValueError as error:
            raise ValueError(f"In the validation set (X_val, y_val): {error}") from None

    def _fit_dask(self, X: Any, y: Any, sample_weight: Any, in_memory_only: dict[str, Any]) -> Self:
        options = {"scoring": None if self.scoring == "loss" else self.scoring, "warm_start": self.warm_start or None}
        for name, value in (in_memory_only | options).items():
            if value is not None:
                raise ValueError(
                    f"{name} cannot go with a Dask table, whose rows and scores stay on the workers. Leave it out, and "
                    "pass early_stopping=True to stop by the loss on a share of X."
                )
        table = self._read_dask(X, y, sample_weight).encode(may_gather=True)
        plan = read_plan(self, table.outline, self._loss(table.outline), False)
        if plan.is_auto:
            boosted = boost_automatically(table, plan.plain, plan.choices, plan.effort)
        else:
            boosted = boost_table(table, plan.plain)
        return self._keep(table.outline, plan.plain, boosted, {})

    def _keep(self, data: TrainingData, settings: Settings, boosted: Boosted, earlier: dict[str, list[Any]]) -> Self:
        quantiles = settings.loss.output_quantiles()
        ensemble = replace(boosted.ensemble, offset=settings.offset, quantiles=quantiles)
        self._set_fit(
            ensemble_=ensemble,
            schema_=boosted.schema.keeping(ensemble.features_read),
            _losses_=boosted.losses,
            _members_={name: earlier.get(name, []) + own for name, own in members_table(boosted.members).items()},
            **self._fit_of(data),
        )
        return self

    @property
    def settings_(self) -> pd.DataFrame:
        """What was chosen: a row for each booster in the model, with its `share` of the prediction. A model that is
        only a constant has none."""
        self._require_fit()
        return pd.DataFrame(vars(self).get("_members_") or members_table([])).rename_axis("member")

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
        features, n_threads = self.ensemble_.features_read, self._threads()
        columns = self.schema_.encode(X, features, n_threads, type(self).__name__)
        return stages(self.ensemble_, self.schema_, columns, n_threads)

    def _check_class_memory(self, features: Features, n_classes: int, on_dask: bool) -> None:
        if not on_dask:  # There, the scores stay on the workers.
            class_limits.check_scores(features, n_classes)

    def _check_fit(self) -> None:
        super()._check_fit()
        require(self._losses_.dtype == np.float64 and self._losses_.shape[1:] == (2,), "losses")
        require(len(self.settings_) >= 0, "settings")
