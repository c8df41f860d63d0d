"""CART: two-way splits, exact on numbers and times, and by subsets on categories."""

from dataclasses import replace
from typing import Any, ClassVar, Literal, Self

from treejit.data.features import FREE_LEVELS
from treejit.data.tables import is_dask
from treejit.data.targets import Target
from treejit.data.training import TrainingData
from treejit.distributed.cart import SpreadCart, sampled_target, spread_folds, with_bounded_trees
from treejit.grow.cart import CartLearner, Drawing, DrawingLearner
from treejit.grow.extremes import event_share
from treejit.grow.growth import Learner, Limits
from treejit.grow.selection import LEVEL_PENALTY, Search, leaf_sizes
from treejit.models.base import Classifier, Regressor
from treejit.models.editable_tree import EditableTree
from treejit.models.hints import (
    CategoricalFeatures,
    ClassWeight,
    ColumnLike,
    Folds,
    MaxFeatures,
    Monotonic,
    Observations,
    Seed,
    TableLike,
)
from treejit.models.parameters import (
    check_choice,
    check_criterion,
    check_directions,
    check_features,
    check_in_memory,
    check_leaf_weight,
    check_medians,
    check_number,
    draw_seed,
    warn_if_given,
)
from treejit.models.several import SeveralTargets
from treejit.models.single_tree import for_extremes
from treejit.predict.single import Predictor
from treejit.tree.flat import Tree

SIZE_LIMITS = (
    "max_depth",
    "min_samples_split",
    "min_samples_leaf",
    "min_weight_fraction_leaf",
    "max_leaf_nodes",
    "min_impurity_decrease",
    "ccp_alpha",
)
FEWEST_TO_VALIDATE = 30


class Cart(SeveralTargets, EditableTree):
    """What the two CART estimators share.

    Parameters
    ----------
    splitter : {"best", "random"}
        Whether each column offers its best split, or one at random: a cut that is uniform between the node's least and
        greatest value, or a random set of its levels. The best of those offers is taken.
    prune : {"auto", "cv", None}
        "cv" chooses the size by cross-validation within the size limits, and None grows to them. "auto" is None if a
        limit is given or there are under 30 rows, and otherwise "cv".
    cv_rule : {"min", "1se"}
        Take the size with the least error, or the smallest within one standard error of it.
    level_penalty : "auto" or float
        What a split on categories must gain for each level past two, in units of a random split's gain. "auto" is 1,
        and 0 is the textbook search.
    """

    criteria: ClassVar[tuple[str, ...]]
    criterion: str
    prune: str | None
    cv_rule: str
    monotonic_cst: Any
    # The defaults serve earlier releases' pickles.
    level_penalty: float | str = "auto"
    splitter: str = "best"
    max_features: float | str | None = None
    min_weight_fraction_leaf: float | None = None

    def fit(
        self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None, *, groups: ColumnLike | None = None
    ) -> Self:
        """Grow the tree. X and y may also be Dask collections.

        Returns
        -------
        self
            The fitted model.
        """
        if not is_dask(X):
            return super().fit(X, y, sample_weight, groups=groups)
        check_medians(self._criterion(), on_dask=True)
        check_in_memory("groups", groups is not None, "a size limit")
        check_in_memory(f"splitter={self.splitter!r}", self._has_random_cuts(), "splitter='best'")
        check_in_memory("max_features", self.max_features is not None, "a random forest")
        table = self._read_dask(X, y, sample_weight).encode(may_gather=True)
        search = self._search(table.outline, self._limits(table.n_rows))
        target = sampled_target(table) if search.has_choices else table.outline.target
        if search.rule:
            search = self._suited(search, target)
        if search.rule and not self._is_limited():
            search = with_bounded_trees(search, table.n_rows)
        cv = self.cv if search.has_choices else None
        folds = spread_folds(table.n_rows, cv, draw_seed(self.random_state), event_share(target))
        learner = SpreadCart(table, self._criterion(), search)
        return self._fit_with(table.outline, search, learner, lambda: folds, SpreadCart.judge)

    @property
    def max_features_(self) -> int:
        """How many columns `max_features` draws at each node."""
        return check_features(self.max_features, self.n_features_in_)

    def _nodes(self) -> Tree:
        return self.tree_

    def _fit_with_nodes(self, nodes: Tree) -> dict[str, Any]:
        return {"tree_": nodes, "_cv_table_": None}

    def _plain_predictor(self) -> Predictor:
        return Predictor(self.tree_, self.schema_, None, type(self).__name__)

    def _is_limited(self) -> bool:
        return any(getattr(self, name) is not None for name in SIZE_LIMITS)

    def _fewest_levels(self) -> int:
        """A tree that is grown to given limits on numbers is the textbook's, whose limits count rows."""
        if self.shrinkage or self.prune == "cv" or (self.prune == "auto" and not self._is_limited()):
            return 0
        return 2 if self._level_penalty() else FREE_LEVELS + 1

    def _level_penalty(self) -> float:
        if isinstance(self.level_penalty, str) and self.level_penalty == "auto":
            return LEVEL_PENALTY
        return check_number("level_penalty, unless 'auto',", self.level_penalty, 0, 1e30)

    def _learner(self, data: TrainingData) -> Learner:
        return CartLearner(data.features, data.target, self._criterion(), self._threads())

    def _fit_learner(self, data: TrainingData) -> Learner:
        n_columns = len(data.features.stored)
        max_features = check_features(self.max_features, n_columns)
        if not self._has_random_cuts() and max_features == n_columns:
            return self._learner(data)
        drawing = Drawing(max_features, self._has_random_cuts(), draw_seed(self.random_state))
        return DrawingLearner(data.features, data.target, self._criterion(), drawing, self._threads())

    def _has_random_cuts(self) -> bool:
        check_choice("splitter", self.splitter, ("best", "random"))
        return self.splitter == "random"

    def _warn_of_unused(self, search: Search) -> None:
        if search.rule is None:
            warn_if_given(
                self,
                ("cv_rule",) if search.has_choices else ("cv", "cv_rule"),
                f"here: with a size limit, prune=None or under {FEWEST_TO_VALIDATE} rows, the size is not "
                "cross-validated. Pass prune='cv'",
            )

    def _criterion(self) -> str:
        return check_criterion(self)

    def _loss(self) -> str:
        return "squared_error" if self._classifies else self._criterion()

    def _search(self, data: TrainingData, limits: Limits) -> Search:
        check_choice("prune", self.prune, ("auto", "cv", None))
        check_choice("cv_rule", self.cv_rule, ("min", "1se"))
        directions = check_directions(self.monotonic_cst, data)
        check_medians(self.criterion, directions)
        min_weight = check_leaf_weight(self.min_weight_fraction_leaf, data.weight)
        limits = replace(limits, directions=directions, min_weight=min_weight, level_penalty=self._level_penalty())
        search, n_rows = super()._search(data, limits), data.features.n_rows
        if self.prune is None or (self.prune == "auto" and (self._is_limited() or n_rows < FEWEST_TO_VALIDATE)):
            return replace(search, limits=[replace(limits, grows_fully=not self._is_limited())])
        return self._suited(replace(search, limits=[limits], rule=self.cv_rule), data.target)

    def _suited(self, search: Search, target: Target) -> Search:
        """The search with the leaf sizes and the loss that this target calls for."""
        share = event_share(target)
        if self.min_samples_leaf is None:
            tried = [replace(search.limits[0], min_samples_leaf=size) for size in leaf_sizes(share)]
            search = replace(search, limits=tried)
        if self.criterion == "absolute_error":  # Wild values do not sway it.
            return search
        return for_extremes(search, target)


class CARTClassifier(Classifier, Cart):
    """A classification tree with exact two-way splits.

    The size limits are `max_depth`, `min_samples_split`, `min_samples_leaf`, `min_weight_fraction_leaf`,
    `max_leaf_nodes`, `min_impurity_decrease` and `ccp_alpha`. With none given, cross-validation chooses the size. With
    any, it is scikit-learn's tree on numbers, ties aside.

    Examples
    --------
    >>> import treejit
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = treejit.CARTClassifier(max_depth=2).fit(X, y)
    >>> model.get_n_leaves()
    3
    >>> model.score(X, y)
    0.96
    """

    criteria = ("gini", "entropy", "log_loss")

    def __init__(
        self,
        *,
        criterion: Literal["gini", "entropy", "log_loss"] = "gini",
        splitter: Literal["best", "random"] = "best",
        max_depth: int | None = None,
        min_samples_split: float | None = None,
        min_samples_leaf: float | None = None,
        min_weight_fraction_leaf: float | None = None,
        max_features: MaxFeatures = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float | None = None,
        ccp_alpha: float | None = None,
        prune: Literal["auto", "cv"] | None = "auto",
        cv_rule: Literal["min", "1se"] = "min",
        level_penalty: float | Literal["auto"] = "auto",
        shrinkage: float | Literal["cv"] | None = None,
        cv: Folds = None,
        monotonic_cst: Monotonic = None,
        class_weight: ClassWeight = None,
        categorical_features: CategoricalFeatures = None,
        observations: Observations = "auto",
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self._keep_parameters(locals())


class CARTRegressor(Regressor, Cart):
    """A regression tree with exact two-way splits.

    The size limits are `max_depth`, `min_samples_split`, `min_samples_leaf`, `min_weight_fraction_leaf`,
    `max_leaf_nodes`, `min_impurity_decrease` and `ccp_alpha`. With none given, cross-validation chooses the size. With
    any, it is scikit-learn's tree on numbers, ties aside.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson", "friedman_mse"}
        The impurity that a split lowers. "absolute_error" gives each leaf its weighted median, which wild values do
        not move. "poisson" is for counts and rates, which cannot be negative. "friedman_mse" is squared error.

    Examples
    --------
    >>> import treejit
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = treejit.CARTRegressor(max_depth=2).fit(X, y)
    >>> model.predict(X[:2]).round().tolist()
    [226.0, 96.0]
    """

    criteria = ("squared_error", "absolute_error", "poisson", "friedman_mse")

    def __init__(
        self,
        *,
        criterion: Literal["squared_error", "absolute_error", "poisson", "friedman_mse"] = "squared_error",
        splitter: Literal["best", "random"] = "best",
        max_depth: int | None = None,
        min_samples_split: float | None = None,
        min_samples_leaf: float | None = None,
        min_weight_fraction_leaf: float | None = None,
        max_features: MaxFeatures = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float | None = None,
        ccp_alpha: float | None = None,
        prune: Literal["auto", "cv"] | None = "auto",
        cv_rule: Literal["min", "1se"] = "min",
        level_penalty: float | Literal["auto"] = "auto",
        shrinkage: float | Literal["cv"] | None = None,
        cv: Folds = None,
        monotonic_cst: Monotonic = None,
        categorical_features: CategoricalFeatures = None,
        observations: Observations = "auto",
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self._keep_parameters(locals())
