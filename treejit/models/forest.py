"""Random forests and bagging."""

from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
from scipy.sparse import csr_matrix, hstack
from sklearn.metrics import r2_score

from treejit.data.features import Features
from treejit.data.tables import is_dask, refuse_dask
from treejit.data.training import TrainingData
from treejit.distributed.forest import grow_forest
from treejit.export.checks import require
from treejit.learners.forest.growth import ForestLearner, GrownForest, Sampling
from treejit.learners.forest.importances import as_shares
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
    check_criterion,
    check_directions,
    check_features,
    check_flag,
    check_in_memory,
    check_integer,
    check_leaf_weight,
    check_limits,
    check_medians,
    check_rows,
    draw_seed,
)
from treejit.models.several import SeveralTargets
from treejit.predict.ensemble import EnsemblePredictor
from treejit.predict.paths import paths_to
from treejit.predict.several import codes_by_target, stacked_probabilities
from treejit.predict.single import most_likely, within_one
from treejit.tree.ensemble import Ensemble
from treejit.tree.flat import Tree

MOST_DRAWS = 32  # For each row.


class Forest(SeveralTargets, FittedEnsemble):
    """What all forests share.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    bootstrap : bool
        Whether each tree's rows are drawn with replacement. Otherwise every tree gets all rows.
    max_samples : int, float or None
        How many rows each tree draws: a number, or a share. None is as many as X has.
    oob_score : bool
        Whether to predict each row by the trees that did not draw it, and to score those predictions.

    Attributes
    ----------
    oob_score_ : float
        The accuracy or R² of the out-of-bag predictions. Only with `oob_score`.
    """

    _member_parameters = ("criterion", "monotonic_cst", "observations")
    _has_random_cuts: ClassVar[bool] = False

    criteria: ClassVar[tuple[str, ...]]
    n_estimators: int
    criterion: str
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float = 0.0  # The default serves earlier releases' pickles.
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    max_features: float | str | None
    bootstrap: bool
    max_samples: float | None
    oob_score: bool
    max_bins: int
    monotonic_cst: Any

    _importances_: np.ndarray
    oob_score_: float
    oob_prediction_: np.ndarray
    oob_decision_function_: np.ndarray

    def fit(self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None) -> Self:
        """Grow the trees. X and y may also be Dask collections.

        Returns
        -------
        self
            The fitted model.
        """
        criterion = check_criterion(self)
        check_medians(self.criterion, on_dask=is_dask(X))
        check_in_memory(type(self).__name__, is_dask(X) and self._has_random_cuts, "a random forest")
        if is_dask(X) and self.oob_score:
            raise ValueError(
                "oob_score keeps a prediction for each row, so it cannot go with a Dask table. Turn it off."
            )
        table = self._read_dask(X, y, sample_weight).encode() if is_dask(X) else None
        data = table.outline if table else self._read(X, y, sample_weight)
        features = data.features
        limits, sampling = check_limits(self, features.n_rows), self._sampling(data)
        limits = replace(limits, directions=check_directions(self.monotonic_cst, data))
        check_medians(self.criterion, limits.directions)
        max_bins = check_integer("max_bins", self.max_bins, 2, most=255) or 255

        def grow(sampling: Sampling) -> GrownForest:
            weight = sampling.n_draws(features.n_rows) if sampling.bootstrap else data.weight
            priced = replace(
                limits,
                min_weight=check_leaf_weight(self.min_weight_fraction_leaf, weight),
                level_penalty=sampling.level_penalty(features.n_rows, data.n_observations),
            )
            if table:
                return grow_forest(table, criterion, sampling, max_bins, priced)
            learner = ForestLearner(features, data.target, criterion, sampling, max_bins, self._threads())
            return learner.grow_forest(priced, self._threads(), bool(self.oob_score))

        forest = grow(sampling)
        scored = forest if sampling.bootstrap else grow(sampling.for_importances())
        self._set_fit(
            ensemble_=forest.ensemble,
            schema_=features.schema.keeping(forest.ensemble.nodes.features_used.tolist()),
            _importances_=as_shares(scored.gains, forest.ensemble.nodes),
            **self._fit_of(data),
            **(self._out_of_bag(forest.ensemble, forest.bags, data) if self.oob_score else {}),
        )
        return self

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of what the splits gain on rows that their trees did not draw. Noise gains nothing."""
        if "_importances_" not in vars(self):  # Not fitted, or saved before version 3 of the file.
            return super().feature_importances_
        return self._importances_.copy()

    def decision_path(self, X: TableLike) -> tuple[csr_matrix, np.ndarray]:
        """Find the nodes that each row passes in each tree.

        Returns
        -------
        indicator : sparse matrix of shape (n_rows, n_nodes)
            1 where the row passes the node. The trees' nodes lie end to end.
        starts : ndarray of shape (n_trees + 1,)
            The columns of tree `i` are `starts[i]` up to `starts[i + 1]`.
        """
        refuse_dask(X, "X")
        leaves = self.apply(X)
        paths = list(map(paths_to, self.ensemble_, leaves.T))
        return hstack(paths, format="csr"), self.ensemble_.starts.copy()

    def _check_fit(self) -> None:
        super()._check_fit()
        importances = self.feature_importances_
        require(importances.dtype == np.float64 and importances.shape == (self.n_features_in_,), "attributes")

    def _check_class_memory(self, features: Features, n_classes: int, on_dask: bool) -> None:
        size = class_limits.TreeSize(self.max_depth, self.min_samples_leaf, self.max_leaf_nodes, self.max_samples)
        class_limits.check_trees(features, n_classes, size, self.n_estimators)

    def _sampling(self, data: TrainingData) -> Sampling:
        bootstrap, oob_score = check_flag("bootstrap", self.bootstrap), check_flag("oob_score", self.oob_score)
        if not bootstrap and (oob_score or self.max_samples is not None):
            raise ValueError("oob_score and max_samples need bootstrap=True.")
        n_draws = check_rows("max_samples", self.max_samples, 1, data.features.n_rows)
        if n_draws > (most := MOST_DRAWS * data.features.n_rows):
            raise ValueError(f"max_samples must be at most {most:,}, {MOST_DRAWS} times the rows, not {n_draws:,}.")
        return Sampling(
            n_trees=check_integer("n_estimators", self.n_estimators, 1) or 1,
            max_features=check_features(self.max_features, len(data.features.stored)),
            bootstrap=bootstrap,
            max_samples=n_draws if isinstance(self.max_samples, int | np.integer) else self.max_samples,
            seed=draw_seed(self.random_state),
            random_cuts=self._has_random_cuts,
        )

    def _out_of_bag(self, ensemble: Ensemble, bags: np.ndarray, data: TrainingData) -> dict[str, Any]:
        """A row that every tree drew gets NaN, and stays out of the score. So does a row of no weight."""
        features, target = data.features, data.target
        columns = features.columns(ensemble.nodes.features_used)
        sums = EnsemblePredictor(ensemble, features.schema, None, "").sums(columns, self._threads(), bags)
        n_out = sum(np.unpackbits(~bag, count=features.n_rows, bitorder="little").astype(np.int32) for bag in bags)
        values, scored = sums / np.where(n_out, n_out, np.nan)[:, None], target.take(np.flatnonzero(n_out))
        known, score = values[np.flatnonzero(n_out)], np.nan
        if target.has_labels and len(known):
            codes = codes_by_target(target.several, known) if target.several else most_likely(known)[:, None]
            score = np.average((codes == scored.by_target()).all(axis=1), weights=scored.weights)
        elif len(known) > 1:
            score = r2_score(scored.by_target(), known, sample_weight=scored.weights)
        by_row = values if data.owners is None else np.where(data.owners[:, None] >= 0, values[data.owners], np.nan)
        if not target.has_labels:
            return {"oob_score_": float(score), "oob_prediction_": by_row if target.several else by_row[:, 0]}
        if target.several:
            by_row = stacked_probabilities(target.several, by_row)
        return {"oob_score_": float(score), "oob_decision_function_": within_one(by_row)}

    def _nodes(self) -> Tree:
        return self.ensemble_.nodes

    def _fit_with_nodes(self, nodes: Tree) -> dict[str, Any]:
        ensemble = replace(self.ensemble_, nodes=nodes, base=np.zeros(nodes.value.shape[1]))
        return {"ensemble_": ensemble} | dict.fromkeys(("oob_score_", "oob_prediction_", "oob_decision_function_"))

    def _plain_predictor(self) -> EnsemblePredictor:
        return EnsemblePredictor(self.ensemble_, self.schema_, None, type(self).__name__)

    def _check_width(self, width: int) -> None:
        base = self.ensemble_.base
        require(base.dtype == np.float64 and base.shape == (width,) and not base.any(), "outputs")
        require(self.ensemble_.link == "identity", "outputs")

    def _member_classes(self) -> np.ndarray | None:
        return vars(self).get("classes_")


class RandomForestClassifier(EnsembleClassifier, Forest):
    """The mean class shares of many deep trees, each grown on a bootstrap sample and cut at bin edges.

    With `max_features=None`, this is plain bagging.

    Attributes
    ----------
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        The out-of-bag probabilities, or NaN for a row that every tree drew. Only with `oob_score`. Several targets
        add a last axis.

    Examples
    --------
    >>> import treejit
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = treejit.RandomForestClassifier(n_estimators=20, oob_score=True).fit(X, y)
    >>> model.oob_score_ > 0.9
    True
    """

    criteria = ("gini", "entropy", "log_loss")

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        criterion: Literal["gini", "entropy", "log_loss"] = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        max_features: MaxFeatures = "sqrt",
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool = False,
        max_bins: int = 255,
        monotonic_cst: Monotonic = None,
        class_weight: ClassWeight = None,
        categorical_features: CategoricalFeatures = None,
        observations: Observations = "auto",
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self._keep_parameters(locals())


class RandomForestRegressor(Regressor, Forest):
    """The mean of many deep regression trees, each grown on a bootstrap sample and cut at bin edges.

    With `max_features=None`, this is plain bagging.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson"}
        The impurity that a split lowers. "absolute_error" gives each leaf its weighted median, which wild values do
        not move. "poisson" is for counts and rates, which cannot be negative.

    Attributes
    ----------
    oob_prediction_ : ndarray of shape (n_rows,)
        The out-of-bag predictions, or NaN for a row that every tree drew. Only with `oob_score`. Several targets
        add a last axis.

    Examples
    --------
    >>> import treejit
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = treejit.RandomForestRegressor(n_estimators=20).fit(X, y)
    >>> len(model.estimators_)
    20
    """

    criteria = ("squared_error", "absolute_error", "poisson")

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        criterion: Literal["squared_error", "absolute_error", "poisson"] = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        max_features: MaxFeatures = 1.0,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool = False,
        max_bins: int = 255,
        monotonic_cst: Monotonic = None,
        categorical_features: CategoricalFeatures = None,
        observations: Observations = "auto",
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self._keep_parameters(locals())
