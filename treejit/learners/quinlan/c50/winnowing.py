"""Finds the columns that are worth growing on, with trees on each half of the rows that the other half judges."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from treejit.data.features import Features
from treejit.data.targets import Target
from treejit.grow.folds import random_folds
from treejit.learners.quinlan.c50.boosting import Plan, boost
from treejit.learners.quinlan.c50.costs import choices, tilted
from treejit.learners.quinlan.c50.rules import RuleSet
from treejit.learners.quinlan.c50.voting import TreeVoter
from treejit.learners.quinlan.kernels.multiway import SMALL
from treejit.learners.quinlan.multiway import C45Learner
from treejit.primitives.keys import KEY, MISSING, Columns
from treejit.tree.flat import LEAF, Tree


def winnow(
    features: Features, target: Target, plan: Plan, random_state: Any, n_threads: int, groups: np.ndarray | None = None
) -> np.ndarray:
    """A mask of the columns to keep: those that either half's tree uses, and does worse without. If the trees are
    worse for having only these, all are kept."""
    target = tilted(target, plan.costs)
    everything = np.ones(len(features.stored), bool)
    if features.n_rows < 2:
        return everything
    learner = plan.learner(features, target)
    folds = random_folds(learner, 2, random_state, groups)
    useful = ~everything
    before = 0.0
    for grow, judge in folds:
        half = _HalfTree(learner, plan, grow, judge, n_threads)
        errors = half.errors()
        for feature in half.tree.features_used.tolist():
            if not useful[feature]:
                useful[feature] = half.errors(without=feature) > errors + SMALL
        before += errors
    if useful.all() or not useful.any():
        return everything
    learner = plan.learner(_only(features, useful), target)
    after = sum(_HalfTree(learner, plan, grow, judge, n_threads).errors() for grow, judge in folds)
    return useful if after <= before + SMALL else everything


def boost_on(
    kept: np.ndarray, features: Features, target: Target, plan: Plan, n_threads: int
) -> tuple[list[Tree], RuleSet | None]:
    """`boost` on the marked columns alone."""
    trees, rules = boost(_only(features, kept), target, plan, n_threads)
    position = np.append(np.flatnonzero(kept), LEAF)
    trees = [replace(tree, feature=position[tree.feature].astype(np.int32)) for tree in trees]
    if rules is not None:
        rules = replace(rules, feature=position[rules.feature])
    return trees, rules


def _only(features: Features, kept: np.ndarray) -> Features:
    schema = replace(features.schema, columns=tuple(compress(features.schema.columns, kept)))
    return replace(features, schema=schema, stored=list(compress(features.stored, kept)))


class _HalfTree:
    """A tree on the rows `grow`, to be judged on the rows `judge`."""

    def __init__(self, learner: C45Learner, plan: Plan, grow: np.ndarray, judge: np.ndarray, n_threads: int) -> None:
        self.plan = plan
        self.n_threads = n_threads
        self.tree = learner.grow(plan.limits, n_threads, grow)
        features = learner.features
        used = self.tree.features_used
        self.voter = TreeVoter([self.tree], features.schema, used)
        self.target = learner.target.take(judge)
        self.stored = {f: (features.stored[f][0][judge], features.stored[f][1]) for f in used.tolist()}

    def errors(self, without: int | None = None) -> float:
        """The weight of the judging rows that the tree gets wrong, if need be with one column missing."""
        labels = self.target.values
        weights = self.target.weights
        blank = np.broadcast_to(np.int64(MISSING), len(labels)), KEY
        columns = Columns.of([blank if f == without else own for f, own in self.stored.items()], len(labels))
        wrong = choices(self.voter.votes(columns, self.n_threads), self.plan.costs) != labels
        return float(wrong.sum() if weights is None else weights[wrong].sum())
