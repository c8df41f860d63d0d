"""Runs a model's own growers on the rows of one node: to grow a subtree, or to find each column's best split."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from scipy.special import entr

from treejit.data.features import Features
from treejit.data.schema import Schema
from treejit.edit.kernels.survey import SurveyGrower
from treejit.grow.cart import CartLearner
from treejit.grow.criteria import class_criterion_maker
from treejit.grow.growth import Learner, Limits
from treejit.grow.kernels.grower import Grower
from treejit.grow.kernels.zoom import Zoom
from treejit.learners.quinlan.multiway import C45Learner
from treejit.primitives.keys import MISSING
from treejit.runtime.threads import VALUES_PER_THREAD, run_ranges, run_tasks
from treejit.tree.flat import NO_BRANCH, Tree
from treejit.tree.routing import Flow, keys_of

NEAR_TIE = 0.999

L = TypeVar("L", bound=Learner)
LearnerMaker = Callable[[Features], Learner]


@dataclass(frozen=True)
class Candidate:
    """A column's best split at a node."""

    feature: int
    stump: Tree  # The node alone if the column has no split that is allowed.
    unknown: float = 0.0  # The share of the node's weight that C4.5 spreads over the branches.

    @property
    def gain(self) -> float:
        return float(self.stump.gain[0] / self.stump.weight[0])

    @property
    def gain_ratio(self) -> float:
        shares = np.append(self.stump.weight[1:] / self.stump.weight[0] * (1 - self.unknown), self.unknown)
        return self.gain and self.gain * float(np.log(2) / entr(shares).sum())


def tree_below(tree: Tree, node: int) -> Tree:
    return tree.relinked(tree.first_child, tree.n_children, np.arange(tree.node_count), root=node)


def grow_at(learner: Learner, flow: Flow, limits: Limits, n_threads: int) -> Tree:
    return _weighed(learner, flow).grow(limits, n_threads, flow.rows)


def _weighed(learner: L, flow: Flow) -> L:
    """A learner whose rows weigh what is left of them at the node. Only C4.5 leaves fractions."""
    if (flow.fractions == 1).all():
        return learner
    weights, learner = np.zeros(learner.features.n_rows), copy.copy(learner)
    weights[flow.rows] = flow.weights(learner.target.weights)
    learner.target = replace(learner.target, weights=weights)
    learner.make_criterion = class_criterion_maker("entropy", learner.target, True)
    return learner


def grow_unpruned(learner: Learner, flow: Flow, limits: Limits, levels: int, n_threads: int) -> Tree:
    """The first levels that growth gives, before any pruning."""
    limits = replace(limits, max_depth=levels, min_samples_split=2, max_leaf_nodes=None)
    if isinstance(learner, C45Learner):
        return _weighed(learner, flow).grow_unpruned(limits, n_threads, flow.rows)
    return learner.grow(limits, n_threads, flow.rows)


def best_of_column(
    make_learner: LearnerMaker, features: Features, feature: int, flow: Flow, limits: Limits, priced: bool = False
) -> Candidate:
    """With `priced`, there is no split unless it pays the price of the column's levels."""
    stored = features.stored[feature]
    learner = make_learner(Features(Schema((features.schema.columns[feature],), True), [stored], features.n_rows))
    penalty = limits.level_penalty if priced else 0.0
    limits = replace(limits, min_gain=0.0, level_penalty=penalty, directions=limits.directions[feature : feature + 1])
    stump, unknown = grow_unpruned(learner, flow, limits, 1, n_threads=1), 0.0
    if isinstance(learner, C45Learner) and stump.missing[0] == NO_BRANCH:
        unknown = np.average(keys_of(stored, flow.rows) == MISSING, weights=flow.weights(learner.target.weights))
    return Candidate(
        feature, replace(stump, feature=np.where(stump.n_children > 0, np.int32(feature), stump.feature)), unknown
    )


class _Survey(CartLearner):
    """Grows `SurveyGrower`'s tree for some of a learner's columns, on its bins."""

    places: range  # In the learner's order of columns.

    def __init__(self, learner: CartLearner, places: range) -> None:
        vars(self).update(vars(learner), places=places)

    def make_grower(self, **shared: Any) -> Grower:
        assert self.bins is not None
        return SurveyGrower(
            first_list=1,
            bins=self.bins,
            zoom=Zoom(),
            histogram_size=int(self.bins.offsets[-1]) * shared["criterion"].width,
            first_column=self.places.start,
            stop_column=self.places.stop,
            **shared,
        )

    def candidates(self, flow: Flow, limits: Limits) -> list[Candidate]:
        own = Limits(
            max_depth=1, min_samples_leaf=limits.min_samples_leaf, directions=limits.directions, bounds=limits.bounds
        )
        tree = self.grow(own, 1, flow.rows)
        roots = tree.children_of(0) or [0] * len(self.places)  # Nothing is searched at a pure or tiny node.
        return [
            Candidate(int(self.order[place]), tree_below(tree, root))
            for place, root in zip(self.places, roots, strict=True)
        ]


def ranked_splits(
    learner: Learner, make_learner: LearnerMaker, flow: Flow, limits: Limits, n_threads: int
) -> list[Candidate]:
    """The split that the grower takes, and then each other column's, by the grower's measure. Those that do not pay
    for their levels come last."""
    features = learner.features
    if isinstance(learner, CartLearner) and learner.bins is not None:
        parts = run_ranges(
            lambda start, stop: _Survey(learner, range(start, stop)).candidates(flow, limits),
            len(learner.order),
            len(flow.rows),
            n_threads,
        )
        candidates = [candidate for part in parts for candidate in part]
    else:
        candidates = run_tasks(
            lambda feature: best_of_column(make_learner, features, feature, flow, limits),
            learner.order.tolist(),
            n_threads if len(flow.rows) * len(learner.order) > VALUES_PER_THREAD else 1,
        )
    by_ratio = isinstance(learner, C45Learner)
    candidates.sort(key=lambda c: (-(c.gain_ratio if by_ratio else c.gain), c.stump.node_count == 1))
    if limits.level_penalty:

        def is_unpaid(candidate: Candidate) -> bool:
            if features.schema.columns[candidate.feature].n_levels > 1 and candidate.stump.node_count > 1:
                candidate = best_of_column(make_learner, features, candidate.feature, flow, limits, priced=True)
            return candidate.stump.node_count == 1

        candidates.sort(key=is_unpaid)
    near_tie = len(candidates) > 1 and candidates[1].gain >= candidates[0].gain * NEAR_TIE
    if by_ratio or near_tie or (limits.level_penalty and learner.n_levels.any()):  # More than the gain decides.
        winner = grow_unpruned(learner, flow, limits, 1, n_threads).feature[0]
        candidates.sort(key=lambda candidate: candidate.feature != winner)
    return candidates
