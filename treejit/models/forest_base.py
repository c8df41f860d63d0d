"""What random forests and extra trees share: their parameters, `fit`, and what it leaves."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_matrix, hstack

from treejit.data.features import Features
from treejit.data.tables import is_dask, refuse_dask
from treejit.data.training import TrainingData
from treejit.edit.editing import recoded
from treejit.export.checks import require
from treejit.grow.growth import Limits
from treejit.learners.forest.growth import Sampling
from treejit.models import class_limits
from treejit.models.fitted_ensemble import FittedEnsemble
from treejit.models.forest_fit import MIXED, ForestPlan
from treejit.models.hints import (
    ColumnLike,
    OutOfBagScore,
    TableLike,
)
from treejit.models.out_of_bag import out_of_bag
from treejit.models.parameters import (
    check_amount,
    check_criterion,
    check_directions,
    check_features,
    check_flag,
    check_in_memory,
    check_integer,
    check_limits,
    check_medians,
    check_number,
    check_rows,
    draw_seed,
)
from treejit.models.several import SeveralTargets
from treejit.predict.ensemble import EnsemblePredictor
from treejit.predict.paths import paths_to
from treejit.tree.flat import Tree

MOST_DRAWS = 32  # For each row.


class Forest(SeveralTargets, FittedEnsemble):
    """What all forests share.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    min_samples_leaf : int, float or None
        The fewest rows in a leaf: a number, or a share of all rows. None is 1, except where events are rare and
        nothing else limits the trees. There, the out-of-bag loss chooses it.
    bootstrap : bool
        Whether each tree's rows are drawn with replacement. Otherwise every tree gets all rows.
    max_samples : int, float or None
        How many rows each tree draws: a number, or a share, which may be above 1. None is as many as X has.
    oob_score : bool or callable
        Whether to predict each row by the trees that did not draw it, and to score those predictions. A function
        `metric(y_true, y_pred)` takes the place of the accuracy or R².
    ccp_alpha : float
        The price of a leaf by which each tree is pruned, as in a single tree.
    warm_start : bool
        Whether `fit` keeps the trees of the last fit, and adds more until there are `n_estimators`.
    class_weight : "balanced", "balanced_subsample", dict or None
        Multiplies each row's weight by its class's. A dict goes from label to weight, and "balanced" gives every class
        the same total. "balanced_subsample" does that within each tree's drawn rows.

    Attributes
    ----------
    min_samples_leaf_ : int
        The leaf size that was used.
    oob_score_ : float
        The score of the out-of-bag predictions. Only with `oob_score`.
    """

    _member_parameters = (
        "criterion",
        "max_depth",
        "min_samples_split",
        "min_samples_leaf",
        "min_weight_fraction_leaf",
        "max_features",
        "max_leaf_nodes",
        "min_impurity_decrease",
        "ccp_alpha",
        "monotonic_cst",
        "observations",
    )
    _has_random_cuts: ClassVar[bool] = False

    criteria: ClassVar[tuple[str, ...]]
    n_estimators: int
    criterion: str
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float | None
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    max_features: float | str | None
    bootstrap: bool
    max_samples: float | None
    oob_score: OutOfBagScore
    max_bins: int
    monotonic_cst: Any
    # The defaults serve earlier releases' pickles.
    min_weight_fraction_leaf: float = 0.0
    ccp_alpha: float = 0.0
    warm_start: bool = False

    min_samples_leaf_: int
    _importances_: np.ndarray
    _draws_: tuple[int, int]  # For a warm start: the first tree's seed, and the checksum of the rows.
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
        is_warm = check_flag("warm_start", self.warm_start) and self.__sklearn_is_fitted__()
        table = None
        if is_dask(X):
            self._check_for_dask(is_warm)
            table = self._read_dask(X, y, sample_weight).encode()
            data = table.outline
        else:
            data = self._read_for_fit(X, y, sample_weight) if is_warm else self._read(X, y, sample_weight)
        sampling = self._sampling(data)
        plan = ForestPlan(
            data=data,
            table=table,
            criterion=criterion,
            limits=self._limits(data),
            min_weight_fraction_leaf=self.min_weight_fraction_leaf,
            max_bins=check_integer("max_bins", self.max_bins, 2, most=255) or 255,
            keeps_bags=bool(self.oob_score),
            n_threads=self._threads(),
        )
        if self.min_samples_leaf is None:
            size = vars(self).get("min_samples_leaf_", 1) if is_warm else plan.leaf_size(sampling)
            plan = replace(plan, limits=replace(plan.limits, min_samples_leaf=size))
        if is_warm:
            seed, checksum = vars(self).get("_draws_", (sampling.seed, MIXED))
            sampling = replace(sampling, seed=seed)
            earlier = recoded(self.ensemble_.nodes, self.schema_, data.features.schema)
            forest = plan.fit_further(sampling, earlier, self.feature_importances_, checksum)
        else:
            forest = plan.fit(sampling)
        scores = {}
        if self.oob_score:
            assert forest.bags is not None
            metric = self.oob_score if callable(self.oob_score) else None
            scores = out_of_bag(forest.ensemble, forest.bags, data, metric, self._threads())
        self._set_fit(
            ensemble_=forest.ensemble,
            schema_=data.features.schema.keeping(forest.ensemble.nodes.features_used.tolist()),
            min_samples_leaf_=plan.limits.min_samples_leaf,
            _importances_=forest.importances,
            _draws_=(sampling.seed, forest.checksum),
            _samples=forest.samples or False,  # None would leave those of an earlier fit.
            **self._fit_of(data),
            **scores,
        )
        return self

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """For each tree, the positions of its training rows, as often as each was drawn. Pickles lack it."""
        self._require_fit()
        samples = vars(self).get("_samples")
        if not samples:
            raise AttributeError(
                "estimators_samples_ needs a number for each training row, which a forest does not have once it is "
                "pickled, copied or loaded, after a fit on Dask, or after a warm start on other rows. Fit it again."
            )
        return list(map(samples.positions, range(len(self.ensemble_))))

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of what the splits gain on rows that their trees did not draw. Noise gains nothing."""
        if "_importances_" not in vars(self):  # Not fitted, or saved before version 3 of the file.
            return super().feature_importances_
        return self._importances_.copy()

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: int | slice) -> Any:
        return self.estimators_[index]

    def __bool__(self) -> bool:
        """Python would otherwise ask for the length, which an unfitted forest lacks."""
        return True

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
        seed, checksum = vars(self).get("_draws_", (0, MIXED))
        require(type(seed) is int and 0 <= seed < 2**60 and type(checksum) is int, "attributes")
        leaf_size = vars(self).get("min_samples_leaf_", 1)
        require(type(leaf_size) is int and leaf_size >= 1, "attributes")

    def _check_class_memory(self, features: Features, n_classes: int, on_dask: bool) -> None:
        size = class_limits.TreeSize(self.max_depth, self.min_samples_leaf, self.max_leaf_nodes, self.max_samples)
        class_limits.check_trees(features, n_classes, size, self.n_estimators)

    def _sampling(self, data: TrainingData) -> Sampling:
        bootstrap = check_flag("bootstrap", self.bootstrap)
        oob_score = callable(self.oob_score) or check_flag("oob_score, unless a function,", self.oob_score)
        if not bootstrap and (oob_score or self.max_samples is not None):
            raise ValueError("oob_score and max_samples need bootstrap=True.")
        if isinstance(self.max_samples, float | np.floating) and self.max_samples > 1:
            n_draws = round(check_number("max_samples", self.max_samples, 1, MOST_DRAWS) * data.features.n_rows)
        else:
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
            balances=self._balances_samples(),
        )

    def _limits(self, data: TrainingData) -> Limits:
        directions = check_directions(self.monotonic_cst, data)
        check_medians(self.criterion, directions)
        limits = check_limits(self, data.features.n_rows)
        return replace(limits, directions=directions, ccp_alpha=check_amount("ccp_alpha", self.ccp_alpha))

    def _check_for_dask(self, is_warm: bool) -> None:
        check_in_memory(type(self).__name__, self._has_random_cuts, "a random forest")
        check_in_memory("warm_start", is_warm, "warm_start=False")
        check_in_memory("class_weight='balanced_subsample'", self._balances_samples(), "'balanced'")
        if self.oob_score:
            raise ValueError(
                "oob_score keeps a prediction for each row, so it cannot go with a Dask table. Turn it off."
            )

    def _asks_for_balanced_samples(self) -> bool:
        class_weight = super()._class_weight()
        return isinstance(class_weight, str) and class_weight == "balanced_subsample"

    def _balances_samples(self) -> bool:
        return self._asks_for_balanced_samples() and bool(self.bootstrap)

    def _class_weight(self) -> Any:
        """That of the whole table, which without a bootstrap is also each tree's sample."""
        if self._asks_for_balanced_samples():
            return None if self.bootstrap else "balanced"
        return super()._class_weight()

    def _state(self) -> dict[str, Any]:
        return {name: value for name, value in super()._state().items() if name != "_samples"}

    def _parameters_of_members(self) -> dict[str, Any]:
        own: dict[str, Any] = {"splitter": "random" if self._has_random_cuts else "best"}
        if self.min_samples_leaf is None:
            own["min_samples_leaf"] = vars(self).get("min_samples_leaf_", 1)
        return super()._parameters_of_members() | own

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
