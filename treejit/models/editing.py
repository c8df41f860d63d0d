"""Why a split won, and how to overrule it."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from treejit.data.features import Features
from treejit.data.merging import read_for_tree
from treejit.data.spelling import warn, with_look_alikes
from treejit.data.tables import read_table
from treejit.data.training import TrainingData
from treejit.edit.editing import grafted, recoded, refilled, regrown, without_empty
from treejit.edit.forcing import forced_stump
from treejit.edit.monotonic import value_bounds, within_bounds
from treejit.edit.regrowth import Candidate, best_of_column, ranked_splits
from treejit.grow.growth import Learner, Limits
from treejit.grow.listing import with_listed_rows
from treejit.grow.pruning import shrunk
from treejit.grow.rates import with_positive_rates
from treejit.grow.selection import Search
from treejit.models.fitted_tree import FittedTree
from treejit.models.parameters import check_choice
from treejit.predict.single import leaves_of
from treejit.primitives.keys import LARGEST, MISSING
from treejit.tree.flat import Tree
from treejit.tree.routing import Flow, Router, keys_of
from treejit.views.rules import split_table

SIDES = {"left": 0, "right": 1}


@dataclass
class Site:
    """A node, and the given rows on their way to it."""

    data: TrainingData
    tree: Tree  # The model's, in the data's codes.
    flow: Flow
    limits: Limits


class Editing(FittedTree):
    if TYPE_CHECKING:  # SingleTree has these.

        def _learner(self, data: TrainingData) -> Learner: ...
        def _limits(self, n_rows: int) -> Limits: ...
        def _search(self, data: TrainingData, limits: Limits) -> Search: ...

    def splits(self, X: Any, y: Any, node: int = 0, *, sample_weight: Any = None) -> pd.DataFrame:
        """Each column's best split of the rows that reach a node. The first is the one that growth takes.

        `gain` is the fall in impurity at the node, and `gain_ratio` that over the entropy of the branch sizes.
        """
        site = self._site(X, y, sample_weight, node)
        data, weights = site.data, site.data.target.weights
        limits = site.limits
        if limits.min_gain:
            total = data.features.n_rows if weights is None else weights.sum()
            limits = replace(limits, min_gain=limits.min_gain * total / site.flow.weights(weights).sum())
        candidates = ranked_splits(self._learner_maker(data), data.features, site.flow, limits, self._threads())
        return split_table(self._in_listed_rows(candidates, site), data.features.schema)

    def with_split(
        self,
        X: Any,
        y: Any,
        node: int = 0,
        *,
        feature: Hashable,
        threshold: Any = None,
        categories: Any = None,
        missing: str | None = None,
        sample_weight: Any = None,
    ) -> Self:
        """A new model with this split at a node, regrown below it within this model's limits and constraints.

        The other splits are kept, and every statistic is that of X and y. The left branch takes the values up to
        `threshold`, or those in `categories`; with neither, the split is the column's best. Missing values go to the
        `missing` side, "left" or "right": by default the better one, or both in C4.5.
        """
        check_choice("missing", missing, ("left", "right", None))
        if threshold is not None and categories is not None:
            raise TypeError("with_split takes threshold or categories, not both.")
        if missing and threshold is None and categories is None:
            raise TypeError("missing goes with threshold or categories.")
        site, position = self._site(X, y, sample_weight, node), self._position(feature)
        data, learner = site.data, self._learner(site.data)
        if threshold is None and categories is None:
            split = best_of_column(self._learner_maker(data), data.features, position, site.flow, site.limits).stump
            if split.node_count == 1:
                raise ValueError(
                    f"Column {feature!r} has no split that the model allows at node {node}. "
                    "Give threshold or categories."
                )
        else:
            split = forced_stump(
                data.features.schema.columns[position], position, self.tree_.value.shape[1], threshold, categories
            )
            split = self._with_missing_side(split, site, missing)
            if not split.weight.all():
                side = "right" if split.weight[1] else "left"
                raise ValueError(
                    f"This split of {feature!r} sends none of node {node}'s rows {side}. Choose one that divides them."
                )
        # The node's old weight decides whether it is its parent's heaviest branch, and so which rows reach it.
        split = replace(split, weight=np.append(site.tree.weight[node], split.weight[1:]))
        everything = Flow.at_root(np.arange(data.features.n_rows))
        tree, flow = self._refilled(grafted(site.tree, {node: split}), site, everything)
        most_leaves = vars(self).get("_most_leaves_")
        tree = regrown(tree, node, flow, learner, site.limits, self.ccp_alpha_, most_leaves, self._threads())
        if n_empty := np.count_nonzero(tree.weight[tree.n_children == 0] == 0):
            warn(f"No row of X reaches {n_empty:,} of the tree's leaves, so they are dropped and node ids change.")
            tree = without_empty(tree)
        tree = within_bounds(tree, site.limits.directions)
        if getattr(self, "criterion", None) == "poisson":
            tree = with_positive_rates(tree)
        tree = shrunk(with_listed_rows(tree, data, self._threads()), self.shrinkage_)
        return self._with_tree(tree, schema_=data.features.schema, _cv_table_=None, **self._fit_of(data))

    def _in_listed_rows(self, candidates: list[Candidate], site: Site) -> list[Candidate]:
        """With their sizes in the caller's rows, as a tree has them."""
        data, rows = site.data, site.flow.rows
        if data.n_listed is None:
            return candidates
        at_node = TrainingData(data.features.take(rows), data.target.take(rows), n_listed=data.n_listed[rows])
        return [replace(c, stump=with_listed_rows(c.stump, at_node, self._threads())) for c in candidates]

    def _site(self, X: Any, y: Any, sample_weight: Any, node: Any) -> Site:
        model, threads = self._predictor(), self._threads()
        node = self._check_node(node)
        data = read_for_tree(
            read_table(X),
            y,
            sample_weight,
            schema=self.schema_,
            classes=model.classes,
            class_weight=getattr(self, "class_weight", None),
            categorical_features=self.categorical_features,
            reading=self._reading(),
            owner=model.owner,
            n_threads=threads,
            fewest_levels=self._fewest_levels(),
        )
        features = data.features
        tree, rows = recoded(self.tree_, self.schema_, features.schema), np.arange(features.n_rows)
        if node and self._predictor().blends:
            flow = Router(tree, features.schema, True).reaching(
                node, Flow.at_root(rows), features.stored, data.target.weights
            )
        elif node:
            above = tree.collapsed(tree.depth >= tree.depth[node])  # Its nodes keep their ids.
            used = above.features_used
            flow = Flow.at_root(
                np.flatnonzero(leaves_of(above, features.schema, used, features.columns(used), threads) == node)
            )
        else:
            flow = Flow.at_root(rows)
        if not len(flow.rows):
            raise ValueError(f"No row of X reaches node {node}. Pass the rows that the model was fitted on.")
        # Cross-validation grows under limits of its own.
        limits = self._search(data, self._limits(features.n_rows)).limits[0]
        bounds = tuple(value_bounds(tree, limits.directions)[node])
        return Site(data, tree, flow, replace(limits, min_samples_leaf=self.min_samples_leaf_, bounds=bounds))

    def _with_missing_side(self, split: Tree, site: Site, missing: str | None) -> Tree:
        flow = replace(site.flow, nodes=np.zeros_like(site.flow.nodes))
        has_gaps = (keys_of(site.data.features.stored[split.feature[0]], flow.rows) == MISSING).any()
        if missing or split.cut[0] == LARGEST:
            sides = [SIDES[missing or "right"]]
        else:
            sides = [1, 0] if has_gaps and not self._predictor().blends else [split.missing[0]]
        choices = [replace(split, missing=np.array([side, *split.missing[1:]], np.int32)) for side in sides]
        filled = [self._refilled(choice, site, flow)[0] for choice in choices]
        return max(filled, key=lambda tree: (tree.weight.all(), np.float32(tree.gain[0] / (filled[0].gain[0] or 1))))

    def _refilled(self, tree: Tree, site: Site, flow: Flow) -> tuple[Tree, Flow]:
        return refilled(tree, site.data, flow, getattr(self, "criterion", "entropy"), self._predictor().blends)

    def _learner_maker(self, data: TrainingData) -> Any:
        def make(features: Features) -> Learner:
            return self._learner(replace(data, features=features))

        return make

    def _position(self, feature: Hashable) -> int:
        names = self.schema_.names
        if feature not in names:
            raise ValueError(
                f"feature must name a column of the model, not {with_look_alikes([feature], names, 'it has')}."
            )
        return names.index(feature)
