"""C5.0's trials: each grows a tree on rows that are reweighted toward the last one's errors."""

from dataclasses import dataclass, replace

import numpy as np

from treejit.data.features import Features
from treejit.data.targets import Target
from treejit.grow.growth import Limits
from treejit.grow.progress import Progress
from treejit.learners.quinlan.c50.costs import choices, tilted
from treejit.learners.quinlan.c50.induction import base_vote, draw_rules, pool_rules
from treejit.learners.quinlan.c50.rules import RuleSet, sum_votes
from treejit.learners.quinlan.c50.voting import TreeVoter
from treejit.learners.quinlan.multiway import C45Learner
from treejit.predict.single import TIED
from treejit.tree.flat import Tree

FEW_ERRORS = 0.1  # In rows. There is nothing left to learn.
# Later trees would chase single rows, the more so in a noisy table. Their least leaf weight is the greater of:
LEAF_SHARE = 0.1  # Of the first tree's mean leaf.
NOISE_SHARE = 0.5  # Of the square root of the first trial's errors.
FIRST_REVIEW = 3  # Fewer trials than this cannot tell that a row is hopeless.
HOPELESS = 0.5  # Of the leading class's votes.


@dataclass(frozen=True)
class Plan:
    trials: int
    as_rules: bool
    costs: np.ndarray | None
    confidence: float
    prunes: bool
    limits: Limits

    def learner(self, features: Features, target: Target, min_weight: float = 0.0) -> C45Learner:
        min_weight = max(min_weight, self.limits.min_samples_leaf)
        return C45Learner(features, target, min_weight, self.confidence if self.prunes else None)


def boost(features: Features, target: Target, plan: Plan, n_threads: int) -> tuple[list[Tree], RuleSet | None]:
    first = plan.learner(features, tilted(target, plan.costs))
    learner = first
    labels = target.values
    own = np.ones(features.n_rows) if first.target.weights is None else first.target.weights
    weights = own
    total = own.sum()
    rows = None
    votes_so_far = np.zeros(1)
    trees = []
    rules = []
    with Progress(plan.trials, "trial") as progress:
        for trial in range(1, plan.trials + 1):
            trees.append(learner.grow(plan.limits, n_threads, rows))
            if plan.as_rules:
                rules.append(draw_rules(trees[-1], learner, plan.confidence, boosted=plan.trials > 1))
            if plan.trials == 1:
                break
            if plan.as_rules:
                votes = sum_votes(rules[-1].clauses.matcher(first.order), rules[-1].votes, first.columns, n_threads)
                votes += base_vote(votes, learner.target)
            else:
                votes = TreeVoter(trees[-1:], features.schema, first.order).votes(first.columns, n_threads)
            wrong = (choices(votes, plan.costs) != labels) & (weights > 0)
            votes_so_far = votes_so_far + votes
            errors = weights[wrong].sum()
            if errors >= total * (0.5 - TIED):  # No better than a coin. Only a first trial is kept all the same.
                if trial > 1:
                    del trees[trial - 1 :]
                    del rules[trial - 1 :]
                break
            if errors < FEW_ERRORS or trial == plan.trials:
                break
            weights = reweighted(weights, wrong, own)
            if trial == plan.trials // 2 and trial >= FIRST_REVIEW:
                weights = _without_hopeless(weights, votes_so_far, labels, plan)
                rows = np.flatnonzero(weights)
            if trial == 1:
                least = max(LEAF_SHARE * total / trees[0].n_leaves, NOISE_SHARE * errors**0.5)
            learner = plan.learner(features, replace(first.target, weights=weights), least)
            progress.advance()
    if not plan.as_rules:
        return trees, None
    return trees, pool_rules(rules, first, target)


def reweighted(weights: np.ndarray, wrong: np.ndarray, own: np.ndarray) -> np.ndarray:
    """Move the errors' part of the weight halfway to one half. The right rows shrink by a factor, but the wrong ones
    gain by a sum, in proportion to their `own` weights, so that no row's weight can grow exponentially."""
    errors = weights[wrong].sum()
    right = weights[~wrong].sum()
    moved = (right - errors) / 4
    return np.where(wrong, weights + own * (moved / own[wrong].sum()), weights * (1 - moved / right))


def _without_hopeless(weights: np.ndarray, votes: np.ndarray, labels: np.ndarray, plan: Plan) -> np.ndarray:
    """Give up on rows whose class is still far behind: most of them are noise."""
    behind = votes[np.arange(len(labels)), labels] < (HOPELESS - TIED) * votes.max(axis=1)
    kept = np.where(behind & (choices(votes, plan.costs) != labels), 0.0, weights)
    if not kept.any():
        return weights
    return kept * (weights.sum() / kept.sum())
