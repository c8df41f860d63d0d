"""C5.0: C4.5 with boosting, costs, winnowing and rule sets."""

from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from treejit.data.costs import read_costs
from treejit.data.features import Features
from treejit.data.groups import read_groups
from treejit.data.tables import read_table
from treejit.distributed.lazy import by_partition
from treejit.export.checks import check_tree, require
from treejit.export.portable import Portable
from treejit.export.rule_checks import check_rules
from treejit.grow.growth import Limits
from treejit.grow.listing import with_listed_rows
from treejit.learners.quinlan.c50.boosting import Plan
from treejit.learners.quinlan.c50.costs import payoffs
from treejit.learners.quinlan.c50.rules import RuleSet, rules_with_listed_rows
from treejit.learners.quinlan.c50.voting import Committee
from treejit.learners.quinlan.c50.winnowing import boost_on, winnow
from treejit.models import class_limits
from treejit.models.base import Classifier
from treejit.models.hints import (
    CategoricalFeatures,
    ClassWeight,
    ColumnLike,
    Observations,
    Seed,
    TableLike,
)
from treejit.models.multiway import C45Classifier
from treejit.models.parameters import (
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_rows,
    check_seed,
    warn_if_given,
)
from treejit.models.tree_model import TreeModel
from treejit.tree.ensemble import Ensemble
from treejit.tree.flat import Tree
from treejit.views.rule_sets import holdout_figures, rule_set_table
from treejit.views.rules import marked

MEMBER_PARAMETERS = (
    "observations",
    "confidence",
    "prune",
    "max_depth",
    "min_samples_leaf",
    "class_weight",
    "categorical_features",
)


class C50Classifier(Classifier, TreeModel[Committee]):
    """C4.5 with the additions of Quinlan's C5.0. With the defaults it predicts as `C45Classifier` does.

    Parameters
    ----------
    trials : int
        The most trees, or rule sets, to boost. Boosting stops early at one that is flawless or no better than a coin.
    as_rules : bool
        Predict by short, overlapping rules that are drawn from each tree. `rules()` lists them.
    costs : dict, DataFrame, array or None
        `{(true, predicted): cost}`, in which other errors cost 1, or a table with a row for each true class.
        `predict` then gives the class of least expected cost, and the probabilities lean toward the costly classes.
    winnow : bool
        First drop the columns that do not help.
    min_samples_leaf : int, float or None
        As for `C45Classifier`, it binds only two branches of a split.
    random_state : int, RandomState or None
        Divides the rows for winnowing. Nothing else is random.

    Attributes
    ----------
    support_ : ndarray of shape (n_columns,)
        True for the columns that winnowing kept.
    costs_ : ndarray of shape (n_classes, n_classes)
        The costs, with a row for each true class. Only if `costs` was given.
    min_samples_leaf_ : int
        `min_samples_leaf` as a number of rows.

    Examples
    --------
    >>> import treejit
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = treejit.C50Classifier(trials=3).fit(X, y)
    >>> model.trials_
    3
    """

    trials: int
    as_rules: bool
    costs: Any
    winnow: bool
    confidence: float
    prune: str | None
    max_depth: int | None
    min_samples_leaf: float | None

    support_: np.ndarray
    costs_: np.ndarray
    min_samples_leaf_: int
    _nodes_: Tree  # The trees end to end.
    _starts_: np.ndarray
    _rules_: dict[str, np.ndarray]

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}  # As scikit-learn's splitters ask for them.

    def __init__(
        self,
        *,
        trials: int = 1,
        as_rules: bool = False,
        costs: Any = None,
        winnow: bool = False,
        confidence: float = 0.25,
        prune: Literal["pessimistic"] | None = "pessimistic",
        max_depth: int | None = None,
        min_samples_leaf: float | None = 2,
        class_weight: ClassWeight = None,
        categorical_features: CategoricalFeatures = None,
        observations: Observations = "auto",
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self._keep_parameters(locals())

    def fit(
        self, X: TableLike, y: ColumnLike, sample_weight: ColumnLike | None = None, *, groups: ColumnLike | None = None
    ) -> Self:
        """Grow the trees, and draw the rules from them.

        Returns
        -------
        self
            The fitted model.
        """
        data, n_threads = self._read(X, y, sample_weight), self._threads()
        features, target = data.features, data.target
        assert target.classes is not None
        plan, support = self._plan(features.n_rows, target.classes), np.ones(len(features.stored), bool)
        if self.winnow:
            codes = None if groups is None else read_groups(groups, read_table(X), data)
            support = winnow(features, target, plan, check_seed(self.random_state), n_threads, codes)
        trees, rules = boost_on(support, features, target, plan, n_threads)
        trees = [with_listed_rows(tree, data, n_threads) for tree in trees]
        ensemble = Ensemble.of(trees, np.zeros(len(target.classes)))
        self._set_fit(
            schema_=features.schema.keeping(ensemble.nodes.features_used.tolist()),
            support_=support,
            costs_=plan.costs,
            min_samples_leaf_=plan.limits.min_samples_leaf,
            _nodes_=ensemble.nodes,
            _starts_=ensemble.starts,
            _rules_=None if rules is None else dict(vars(rules_with_listed_rows(rules, data))),
            **self._fit_of(data),
        )
        return self

    def _check_class_memory(self, features: Features, n_classes: int, on_dask: bool) -> None:
        class_limits.check_scores(features, n_classes)
        size = class_limits.TreeSize(self.max_depth, self.min_samples_leaf, is_multiway=True)
        class_limits.check_trees(features, n_classes, size, self.trials, "trials")

    def _plan(self, n_rows: int, classes: np.ndarray) -> Plan:
        check_choice("prune", self.prune, ("pessimistic", None))
        check_flag("winnow", self.winnow)
        if self.prune is None and not self.as_rules:
            warn_if_given(self, ("confidence",), "without prune='pessimistic' or as_rules=True")
        return Plan(
            trials=check_integer("trials", self.trials, 1) or 1,
            as_rules=check_flag("as_rules", self.as_rules),
            costs=read_costs(self.costs, classes),
            confidence=check_number("confidence", self.confidence, 1e-12, 0.5),
            prunes=self.prune is not None,
            limits=Limits(
                max_depth=check_integer("max_depth", self.max_depth, 1, optional=True),
                min_samples_leaf=check_rows("min_samples_leaf", self.min_samples_leaf, 1, n_rows),
            ),
        )

    @by_partition
    def votes(self, X: TableLike) -> np.ndarray:
        """Each class's votes for each row, which `shap_values` explains.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            For trees these are the probabilities. For rules, `predict_proba` is each class's share of them.
        """
        return self._predictor().votes(X, self._threads())

    @by_partition
    def predict_proba(self, X: TableLike) -> np.ndarray:
        votes = self.votes(X)
        return votes / votes.sum(axis=1, keepdims=True) if "_rules_" in vars(self) else votes

    @property
    def trials_(self) -> int:
        """How many trials were kept."""
        self._require_fit()
        return len(self._starts_) - 1

    @property
    def sizes_(self) -> np.ndarray:
        """Each trial's number of leaves, or of rules."""
        rules = self._rule_set()
        return np.array([tree.n_leaves for tree in self._trees()]) if rules is None else np.bincount(rules.trial)

    @property
    def estimators_(self) -> list[C45Classifier]:
        """Each trial's tree. With `as_rules`, these are the trees that the rules were drawn from."""
        parameters = {name: getattr(self, name) for name in (*MEMBER_PARAMETERS, "n_jobs")}
        event = vars(self).get("_event_", 1)  # Each trial weighs the classes anew, and all must show the same one.
        return [
            C45Classifier(**parameters)._as_member(tree, self.schema_, self.classes_, self.min_samples_leaf_, event)
            for tree in self._trees()
        ]

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the fall in impurity or, for rules, of the training weight that they cover."""
        return (self._rule_set() or self._nodes_).importances(self.n_features_in_)

    def rules(
        self, X: TableLike | None = None, y: ColumnLike | None = None, sample_weight: ColumnLike | None = None
    ) -> pd.DataFrame:
        """The rules of every trial. Without `as_rules`, these are the trees' own `rules`, one after another.

        Parameters
        ----------
        X : table or None
            Other rows, which the `holdout_` columns count.
        y : array-like or None
            Their labels, for each rule's rate on those rows.

        Returns
        -------
        DataFrame
            A row for each rule: its text, a `query` for `DataFrame.query`, and its training figures.
        """
        rules, owner = self._rule_set(), type(self).__name__
        if rules is None:
            parts = [member.rules(X, y, sample_weight) for member in self.estimators_]
            return marked(pd.concat(dict(enumerate(parts)), names=["trial"]), any(part.columns.name for part in parts))
        table, target = self._read_holdout(X, y, sample_weight)
        found = rule_set_table(rules, self.schema_, self.classes_, table, owner)
        if table is not None and target is not None:
            figures = partial(holdout_figures, rules, self.schema_, table, n_threads=self._threads(), owner=owner)
            found = found.assign(**figures(target))
            if unweighted := self._without_class_weight(table, y, sample_weight):
                found["holdout_unweighted_rate"] = figures(unweighted)["holdout_rate"]
        is_weighted = not np.allclose(rules.counts.sum(axis=1), rules.n_rows)
        return marked(found, is_weighted or (target is not None and target.weights is not None))

    def _portable(self) -> Portable:
        model = self._predictor()
        by_trees, paid = model.rules is None, None if model.costs is None else payoffs(model.costs)
        return Portable(
            model.as_trees, self.schema_, self.classes_, stops=True, blends=by_trees, sums_to_one=by_trees, payoffs=paid
        )

    def _trees(self) -> Ensemble:
        self._require_fit()
        return Ensemble(self._nodes_, self._starts_, np.zeros(len(self.classes_)), 1 / self.trials_, "identity")

    def _rule_set(self) -> RuleSet | None:
        self._require_fit()
        return RuleSet(**self._rules_) if "_rules_" in vars(self) else None

    def _make_predictor(self) -> Committee:
        costs, owner = vars(self).get("costs_"), type(self).__name__
        return Committee(self._trees(), self._rule_set(), self.schema_, self.classes_, costs, owner)

    def _check_fit(self) -> None:
        super()._check_fit()
        nodes, starts, n_classes = self._nodes_, self._starts_, len(self.classes_)
        require(self.support_.dtype == bool and self.support_.shape == (self.n_features_in_,), "attributes")
        require(self.min_samples_leaf_ >= 0, "attributes")
        check_tree(nodes, self.schema_, n_classes, self.trials_)
        require(starts.dtype == np.int64 and np.array_equal(starts, [*nodes.roots, nodes.node_count]), "trees")
        if "costs_" in vars(self):
            require(self.costs_.dtype == np.float64 and read_costs(self.costs_, self.classes_) is not None, "costs")
        if (rules := self._rule_set()) is not None:
            check_rules(rules, self.schema_, n_classes, self.trials_)
