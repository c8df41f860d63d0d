"""What ID3, C4.5, CART and small trees share: the course of a fit, and pruning after it."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from treejit.data.features import Features
from treejit.data.groups import read_groups
from treejit.data.spelling import warn
from treejit.data.tables import read_table
from treejit.data.targets import Target
from treejit.data.training import TrainingData
from treejit.grow.extremes import RARE_BELOW, event_share, ordinary_ranges
from treejit.grow.folds import Fold, given_folds, random_folds
from treejit.grow.growth import Learner, Limits
from treejit.grow.listing import with_listed_rows
from treejit.grow.pruning import Path, reduce_errors, shrunk
from treejit.grow.selection import STRENGTHS, Choice, Judge, Search, cross_validate, judge_rows, pruning_table
from treejit.models import class_limits
from treejit.models.fitted_tree import FittedTree
from treejit.models.hints import (
    ColumnLike,
    TableLike,
)
from treejit.models.parameters import (
    check_amount,
    check_integer,
    check_limits,
    check_number,
    check_seed,
    needs_groups,
    warn_if_given,
)
from treejit.views.plots import plot_pruning

LOSS_NAMES = {
    "squared_error": "mean squared error",
    "absolute_error": "mean absolute error",
    "poisson": "half Poisson deviance",
}


class SingleTree(FittedTree):
    """A subclass gives `_learner`.

    Parameters
    ----------
    ccp_alpha : float or None
        The price of a leaf in cost-complexity pruning, as in scikit-learn. A higher one prunes more.
    shrinkage : float, "cv" or None
        Pulls each node's value toward those of its ancestors, and a small node's most. The strength is a number of
        rows, which "cv" chooses by cross-validation.
    cv : int, splitter, list of splits or None
        The folds for whatever is cross-validated: `shrinkage="cv"`, and CART's size. A splitter gets the `groups` of
        `fit`.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}  # As scikit-learn's splitters ask for them.
    _is_multiway: ClassVar[bool] = False  # Whether a split has a branch for each level.

    max_depth: int | None
    min_samples_split: float | None
    min_samples_leaf: float | None
    max_leaf_nodes: int | None
    min_impurity_decrease: float | None
    ccp_alpha: float | None
    shrinkage: float | str | None
    cv: Any

    def fit(
        self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None, *, groups: ColumnLike | None = None
    ) -> Self:
        """Grow the tree.

        Returns
        -------
        self
            The fitted model.
        """
        data = self._read(X, y, sample_weight)
        search, learner = self._search(data, self._limits(data.features.n_rows)), self._fit_learner(data)
        return self._fit_with(data, search, learner, lambda: self._folds(X, y, groups, data, learner))

    def _fit_with(
        self, data: TrainingData, search: Search, learner: Learner, folds: Callable[[], Any], judge: Judge = judge_rows
    ) -> Self:
        self._warn_of_unused(search)
        if search.has_choices and data.features.n_rows > 1:
            choice = cross_validate(learner, folds(), search, self._threads(), judge)
        else:
            tree = learner.grow(search.limits[0], self._threads())
            tree = Path(tree).at_alpha(search.least_alpha) if search.least_alpha else tree
            choice = Choice(tree, search.least_alpha, search.limits[0].min_samples_leaf, search.strengths[0])
        return self._keep(data, choice)

    def _keep(self, data: TrainingData, choice: Choice, **more: Any) -> Self:
        self._set_fit(
            tree_=shrunk(with_listed_rows(choice.tree, data, self._threads()), choice.shrinkage),
            schema_=data.features.schema.keeping(choice.tree.features_used.tolist()),
            ccp_alpha_=choice.alpha,
            min_samples_leaf_=choice.min_samples_leaf,
            shrinkage_=choice.shrinkage,
            _cv_table_=choice.table,
            **self._fit_of(data),
            **more,
        )
        return self

    @property
    def pruning_table_(self) -> pd.DataFrame:
        """One row for each subtree on the pruning path, from the root alone. After cross-validation it is the path
        of the tree before pruning; otherwise it is this tree's, and the two cv columns are NaN."""
        self._require_fit()
        return pd.DataFrame(vars(self).get("_cv_table_") or pruning_table(Path(self.tree_), self._classifies))

    def cost_complexity_pruning_path(
        self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None
    ) -> Bunch:
        """The pruning path of the tree that the size limits give, as in scikit-learn.

        Returns
        -------
        sklearn.utils.Bunch
            `ccp_alphas` at which the tree changes, and the total `impurities` of its leaves at each.
        """
        data = self._read(X, y, sample_weight)
        limits = self._search(data, self._limits(data.features.n_rows)).limits[0]
        tree = self._fit_learner(data).grow(limits, self._threads())
        alphas, impurities = Path(tree).weakest_first()
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def pruned(
        self,
        *,
        alpha: float | None = None,
        n_leaves: int | None = None,
        nodes: int | Iterable[int] | None = None,
        validation: tuple[Any, ...] | None = None,
    ) -> Self:
        """Make a smaller model without refitting. Give exactly one of the arguments.

        Parameters
        ----------
        alpha : float or None
            Prune as `ccp_alpha` does.
        n_leaves : int or None
            Keep at most this many leaves, dropping the weakest splits.
        nodes : int, list of int or None
            Make these nodes leaves.
        validation : tuple or None
            `(X, y)` or `(X, y, sample_weight)`, for reduced-error pruning.

        Returns
        -------
        estimator
            A new model. Its `with_split` keeps to its size.

        Examples
        --------
        >>> import treejit
        >>> from sklearn.datasets import load_iris
        >>> X, y = load_iris(return_X_y=True, as_frame=True)
        >>> treejit.CARTClassifier(max_depth=4).fit(X, y).pruned(n_leaves=3).get_n_leaves()
        3
        """
        self._require_fit()
        if sum(way is not None for way in (alpha, n_leaves, nodes, validation)) != 1:
            raise TypeError("pruned takes exactly one of alpha, n_leaves, nodes and validation.")
        tree = self.tree_
        if alpha is not None and check_number("alpha", alpha) > 0:
            tree = Path(tree).at_alpha(alpha)
            return self._with_tree(tree, ccp_alpha_=max(float(alpha), self.ccp_alpha_), _most_leaves_=tree.n_leaves)
        if n_leaves is not None:
            if (most := check_integer("n_leaves", n_leaves, 1) or 1) > tree.n_leaves:
                warn(
                    f"The tree has only {tree.n_leaves:,} leaves, and pruning adds none. For a larger one, fit again "
                    f"with max_leaf_nodes={most} and no other limit."
                )
            return self._with_tree(Path(tree).at_most(most), _most_leaves_=most)
        if nodes is not None:
            chosen = [self._check_node(node) for node in (nodes if isinstance(nodes, Iterable) else [nodes])]
            tree = tree.collapsed(np.isin(np.arange(tree.node_count), chosen))
        elif validation is not None:
            if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
                raise TypeError("validation must be (X, y) or (X, y, sample_weight).")
            X, y, weights = (*validation, None)[:3]
            table, target = self._read_known(X, y, weights)
            stops = self._predictor().stops(table, self._threads())
            tree = reduce_errors(tree, stops, target, self._loss() if target.classes is None else "errors")
        return self._with_tree(tree, _most_leaves_=tree.n_leaves)

    def plot_pruning(self, ax: Any = None) -> Any:
        """Draw `pruning_table_`, the error against the number of leaves.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.
        """
        table = self.pruning_table_
        if not self._classifies:
            loss = LOSS_NAMES[self._loss()]
        elif table.cv_error.notna().any() and not self._several() and 1 - self.tree_.value[0].max() < RARE_BELOW:
            loss = "log loss"
        else:
            loss = "Brier score"
        return plot_pruning(table, self.get_n_leaves(), loss, ax)

    def _learner(self, data: TrainingData) -> Learner:
        raise NotImplementedError

    def _fit_learner(self, data: TrainingData) -> Learner:
        """It may leave splits to chance. Edits take `_learner`, which finds the best."""
        return self._learner(data)

    def _as_learnt(self, data: TrainingData) -> TrainingData:
        """The rows with the targets that the tree learns from, in the fit and in edits."""
        return data

    def _warn_of_unused(self, search: Search) -> None:
        if not search.has_choices:
            warn_if_given(self, ("cv",), "without shrinkage='cv', since nothing else is cross-validated")

    def _criterion(self) -> str:
        """The impurity that the nodes record."""
        return "entropy"

    def _check_class_memory(self, features: Features, n_classes: int, on_dask: bool) -> None:
        if self._is_multiway:  # These meet max_leaf_nodes by pruning.
            size = class_limits.TreeSize(self.max_depth, self.min_samples_leaf, is_multiway=True)
        else:
            size = class_limits.TreeSize(self.max_depth, self.min_samples_leaf, self.max_leaf_nodes)
        class_limits.check_trees(features, n_classes, size)

    def _limits(self, n_rows: int) -> Limits:
        return check_limits(self, n_rows)

    def _search(self, data: TrainingData, limits: Limits) -> Search:
        """What the parameters leave for cross-validation to choose."""
        strengths = shrinkage_strengths(self.shrinkage, "None or 'cv'", limits, data.target)
        return Search([limits], strengths, check_amount("ccp_alpha", self.ccp_alpha), None, self._loss())

    def _folds(self, X: Any, y: Any, groups: Any, data: TrainingData, learner: Learner) -> list[Fold]:
        table = read_table(X)
        codes = None if groups is None else read_groups(groups, table, data)
        if self.cv is None or isinstance(self.cv, Integral):
            n_folds = check_integer("cv", self.cv, 2, optional=True)
            return random_folds(learner, n_folds, check_seed(self.random_state), codes)
        if groups is None and needs_groups(self.cv):
            raise ValueError(f"cv is a {type(self.cv).__name__}, which needs groups. Call fit(X, y, groups=groups).")
        return given_folds(self.cv, X, y, table.n_rows, data.sources, groups)


def shrinkage_strengths(shrinkage: Any, other_values: str, limits: Limits, target: Target) -> list[float]:
    """Those to choose from, as weights. `other_values` names what the parameter takes besides a number."""
    if limits.directions and shrinkage:
        raise ValueError("Shrinkage can undo a monotonic constraint. Give only one of shrinkage and monotonic_cst.")
    if isinstance(shrinkage, str) and shrinkage == "cv":
        return [strength * target.unit for strength in STRENGTHS]
    return [check_amount(f"shrinkage, unless {other_values},", shrinkage) * target.unit]


def for_extremes(search: Search, target: Target) -> Search:
    """The search with held-out losses that suit wild numbers or rare events, if the target has them."""
    if not target.has_labels:
        return replace(search, ordinary=ordinary_ranges(target))
    return replace(search, loss="log_loss") if event_share(target) < RARE_BELOW else search
