"""A model's training rows, encoded and binned once, and the searches and edits that run on them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from treejit.data.features import Features
from treejit.data.training import TrainingData
from treejit.edit.editing import grafted, refilled, regrown, with_figures
from treejit.edit.forcing import forced_split, with_missing_branch
from treejit.edit.monotonic import value_bounds, within_bounds
from treejit.edit.regrowth import Candidate, best_of_column, grow_unpruned, ranked_splits, tree_below
from treejit.grow.growth import Learner, Limits
from treejit.grow.listing import with_listed_rows
from treejit.grow.pruning import shrunk
from treejit.grow.rates import with_positive_rates
from treejit.learners.quinlan.multiway import C45Learner
from treejit.predict.single import leaves_of
from treejit.primitives.keys import LARGEST, MISSING
from treejit.tree.flat import Tree
from treejit.tree.routing import Flow, Router, keys_of


@dataclass(frozen=True)
class Site:
    """A node, and the rows that reach it."""

    tree: Tree
    node: int
    flow: Flow  # As at the root of the subtree that starts here.
    limits: Limits  # With the node's monotonic bounds.

    def has_rows_of(self, other: "Site") -> bool:
        """Whether a search here would find what one there does."""
        return (
            self.limits == other.limits
            and np.array_equal(self.flow.rows, other.flow.rows)
            and np.array_equal(self.flow.fractions, other.flow.fractions)
        )


@dataclass
class Workbench:
    """Its trees are in the codes of `data`, and have no shrinkage until they are `finished`."""

    data: TrainingData
    make_learner: Callable[[TrainingData], Learner]
    limits: Limits  # Of the whole tree.
    criterion: str
    n_threads: int

    @cached_property
    def learner(self) -> Learner:
        return self.make_learner(self.data)

    @property
    def blends(self) -> bool:
        """Whether some rows may take several branches, as those with missing values do in C4.5."""
        return isinstance(self.learner, C45Learner) and self.learner.fractional

    def site(self, tree: Tree, node: int) -> Site:
        features = self.data.features
        if node == 0:
            flow = self._all_rows()
        elif self.blends:
            router = Router(tree, features.schema, blends=True)
            flow = router.reaching(node, self._all_rows(), features.stored, self.data.target.weights)
            flow = replace(flow, nodes=np.zeros_like(flow.nodes))
        else:
            above = tree.collapsed(tree.depth >= tree.depth[node])  # Its nodes keep their ids.
            flow = Flow.at_root(np.flatnonzero(self.leaves(above) == node))
        if not len(flow.rows):
            raise ValueError(f"No row of X reaches node {node}. Pass the rows that the model was fitted on.")
        bounds = tuple(value_bounds(tree, self.limits.directions)[node])
        return Site(tree, node, flow, replace(self.limits, bounds=bounds))

    def leaves(self, tree: Tree) -> np.ndarray:
        """Each row's leaf, as `apply` gives it."""
        features, used = self.data.features, tree.features_used
        return leaves_of(tree, features.schema, used, features.columns(used), self.n_threads)

    def keys(self, site: Site, feature: int) -> np.ndarray:
        return keys_of(self.data.features.stored[feature], site.flow.rows)

    def refilled(self, tree: Tree) -> Tree:
        """The same splits with the figures of these rows. Nodes may be left empty."""
        if not self.blends:
            filled = self._filled(tree, self._all_rows())[0]
            if np.allclose(filled.weight, tree.weight, rtol=1e-9, atol=0):  # So no heaviest branch has changed.
                return filled
        return refilled(tree, self.data, self._all_rows(), self.criterion, isinstance(self.learner, C45Learner))[0]

    def finished(self, tree: Tree, shrinkage: float) -> Tree:
        """As a model holds it."""
        tree = within_bounds(tree, self.limits.directions)
        if self.criterion == "poisson":
            tree = with_positive_rates(tree)
        return shrunk(with_listed_rows(tree, self.data, self.n_threads), shrinkage)

    def candidates(self, site: Site) -> list[Candidate]:
        """Each column's best split, ranked, with its sizes in the caller's rows."""
        data, rows = self.data, site.flow.rows
        ranked = ranked_splits(self.learner, self._learner_on, site.flow, self.limits_at(site), self.n_threads)
        if data.n_listed is None:
            return ranked
        at_node = TrainingData(data.features.take(rows), data.target.take(rows), n_listed=data.n_listed[rows])
        return [replace(own, stump=with_listed_rows(own.stump, at_node, self.n_threads)) for own in ranked]

    def limits_at(self, site: Site) -> Limits:
        """For a tree that grows from the node, whose `min_gain` is in shares of the node's weight."""
        if not site.limits.min_gain:
            return site.limits
        weights = self.data.target.weights
        total = self.data.features.n_rows if weights is None else weights.sum()
        return replace(site.limits, min_gain=site.limits.min_gain * total / site.flow.weights(weights).sum())

    def best_split(self, site: Site, feature: int) -> tuple[Tree, Flow]:
        """A column's best split, and the rows at its leaves."""
        split = best_of_column(self._learner_on, self.data.features, feature, site.flow, site.limits).stump
        if split.node_count == 1:
            raise ValueError(
                f"Column {self.data.features.schema.names[feature]!r} has no split that the model allows at node "
                f"{site.node}. Give threshold or categories."
            )
        return self._filled(split, site.flow)

    def forced_split(
        self, site: Site, feature: int, threshold: Any, categories: Any, missing: str | int | None
    ) -> tuple[Tree, Flow]:
        """The user's split, and the rows at its leaves."""
        column = self.data.features.schema.columns[feature]
        keys = self.keys(site, feature)
        split = forced_split(column, feature, site.tree.value.shape[1], threshold, categories, keys)
        if missing is not None:
            splits = [with_missing_branch(split, missing)]
        elif (split.cut == LARGEST).any():
            splits = [with_missing_branch(split, "right")]
        elif not self.blends and (keys == MISSING).any():
            splits = [with_missing_branch(split, branch) for branch in reversed(range(split.n_leaves))]
        else:
            splits = [split]
        choices = [self._filled(split, site.flow) for split in splits]
        unit = choices[0][0].gain.sum() or 1  # Gains are compared in single precision, so that noise breaks no tie.
        split, flow = max(choices, key=lambda choice: (choice[0].weight.all(), np.float32(choice[0].gain.sum() / unit)))
        if not split.weight.all():
            empty = int(split.weight[split.n_children == 0].argmin())
            where = ("left", "right")[empty] if split.n_leaves == 2 else f"to branch {empty + 1} of {split.n_leaves}"
            raise ValueError(
                f"This split of {column.name!r} sends none of node {site.node}'s rows {where}. "
                "Choose one that divides them."
            )
        return split, flow

    def subtree(self, site: Site) -> tuple[Tree, Flow]:
        """The node with all that is below it, and the rows at its leaves."""
        return self._filled(tree_below(site.tree, site.node), site.flow)

    def regrown(self, site: Site, top: Tree, flow: Flow, alpha: float, most_leaves: int | None) -> Tree:
        """The whole tree with `top` at the site, and its leaves grown within the limits."""
        tree = grafted(site.tree, {site.node: top})
        below = regrown(tree, site.node, top, flow, self.learner, site.limits, alpha, most_leaves, self.n_threads)
        return grafted(tree, {site.node: below})

    def deepened(self, site: Site, levels: int) -> Tree:
        """The whole tree with each leaf below the site grown by so many levels, whatever the limits on its size."""
        top, flow = self.subtree(site)
        bounds = value_bounds(top, site.limits.directions, site.limits.bounds)
        below = {}
        for leaf, own in flow.by_node().items():
            limits = replace(site.limits, min_gain=0.0, bounds=tuple(bounds[leaf]))
            grown = grow_unpruned(self.learner, own, limits, levels, self.n_threads)
            below[leaf] = replace(grown, gain=np.maximum(grown.falls(grown.weight * grown.impurity), 0))
        return grafted(site.tree, {site.node: grafted(top, below)})

    def _all_rows(self) -> Flow:
        return Flow.at_root(np.arange(self.data.features.n_rows))

    def _filled(self, tree: Tree, flow: Flow) -> tuple[Tree, Flow]:
        """A subtree with the figures of the rows at its root, and those rows at its leaves."""
        if self.blends:
            return refilled(tree, self.data, flow, self.criterion, blends=True)
        flow = replace(flow, nodes=self.leaves(tree)[flow.rows])
        return with_figures(tree, self.data, flow, self.criterion), flow

    def _learner_on(self, features: Features) -> Learner:
        return self.make_learner(replace(self.data, features=features))
