"""From a tree to a rule set: a rule for each node, shortened, and then the few that are worth their length."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import NormalDist

import numpy as np
from scipy.special import gammaln

from treejit.data.schema import Schema
from treejit.data.targets import Target
from treejit.learners.quinlan.c50.rules import Clauses, RuleSet, least_keys, sum_votes
from treejit.learners.quinlan.kernels.pessimistic import Pruner
from treejit.learners.quinlan.kernels.rules import WORD_ROWS, Chooser, Simplifier, simplify_paths, switch_rules
from treejit.learners.quinlan.multiway import C45Learner
from treejit.predict.single import most_likely
from treejit.primitives.keys import LARGEST, MISSING
from treejit.runtime.threads import VALUES_PER_TASK, run_ranges
from treejit.tree.flat import NO_BRANCH, Tree, offsets

MOST_PAIRS = 5 * 10**9  # Of a node and a row: each node's rule is tried on every row.
MOST_PASSES = 20
RULE_BITS = 0.25  # Many other rules would do as well as a given one, so it pays only this part of its length.
UNCOVERED = 0.5  # Of an error, for a row of the commonest class that meets no rule. Any other counts in full.
BASE_VOTE = 1e-4


@dataclass(frozen=True, eq=False)
class Rules:
    """Those of one tree, by falling confidence."""

    clauses: Clauses
    label: np.ndarray
    votes: np.ndarray


def draw_rules(tree: Tree, learner: C45Learner, confidence: float, boosted: bool) -> Rules:
    """`learner` grew the tree, and holds the rows and their weights."""
    target = learner.target
    columns = learner.columns
    features = learner.order
    if tree.node_count * columns.n_rows > MOST_PAIRS:
        raise ValueError(
            f"as_rules would try the rules of {tree.node_count:,} nodes on {columns.n_rows:,} rows, and the limit of "
            f"their product is {MOST_PAIRS:,}. Raise min_samples_leaf, set max_depth, or fit on a sample."
        )
    weights = np.ones(columns.n_rows) if target.weights is None else target.weights
    clauses, label = _candidates(tree, learner, weights, confidence)
    census = clauses.census(features, columns, target)
    votes = _votes(census.counts, label, boosted)
    n_rows = census.ends
    # Rounded, so that noise in the sums breaks no tie.
    order = np.argsort(-votes[np.arange(len(label)), label].round(9), kind="stable")
    is_mostly_right = (most_likely(census.counts) == label) & census.counts.any(axis=1)
    order = order[is_mostly_right[order]]
    clauses = clauses.take(order)
    label = label[order]
    votes = votes[order]
    n_rows = n_rows[order]
    rows = clauses.census(features, columns, target, n_rows).rows
    chosen = _choose(tree, clauses.n_tests, votes, n_rows, rows, target.values, weights)
    if len(chosen):
        return Rules(clauses.take(chosen), label[chosen], votes[chosen])
    label = most_likely(tree.value[:1])
    none = np.empty(0, np.int64)
    votes = _votes(np.bincount(target.values, weights, tree.value.shape[1])[None], label, boosted)
    return Rules(Clauses(np.zeros(1, np.int64), none, none, none), label, votes)


def pool_rules(parts: Sequence[Rules], learner: C45Learner, target: Target) -> RuleSet:
    """The rules of all trials as one set. `learner` is the first trial's, and `target` has the caller's weights."""
    clauses = Clauses.joined([part.clauses for part in parts])
    features = learner.order
    columns = learner.columns
    votes = np.concatenate([part.votes for part in parts])
    census = clauses.census(features, columns, target)
    return RuleSet(
        **vars(clauses),
        trial=np.arange(len(parts)).repeat([len(part.label) for part in parts]),
        label=np.concatenate([part.label for part in parts]),
        votes=votes,
        base=base_vote(sum_votes(clauses.matcher(features), votes, columns, 1), learner.target),
        n_rows=census.ends,
        counts=census.counts,
        totals=np.bincount(target.values, target.weights, votes.shape[1]).astype(np.float64),
        reach=clauses.prefixes().census(features, columns, target).counts.sum(axis=1),
    )


def base_vote(votes: np.ndarray, target: Target) -> np.ndarray:
    """In the proportions of the rows that got no vote, plus one row in the proportions of all."""
    weights = 1.0 if target.weights is None else target.weights
    n_classes = votes.shape[1]
    totals = np.bincount(target.values, target.weights, n_classes)
    counts = np.bincount(target.values, weights * ~votes.any(axis=1), n_classes) + totals / totals.sum()
    return BASE_VOTE * counts / counts.sum()


def _votes(counts: np.ndarray, label: np.ndarray, boosted: bool) -> np.ndarray:
    """Laplace's estimate for a rule's own class. The others share the rest, unless the rows were reweighted."""
    is_own = np.arange(counts.shape[1]) == label[:, None]
    n_others = max(counts.shape[1] - 1, 1)
    others = 0.0 if boosted else counts + 1 / n_others
    return np.where(is_own, counts + 1, others) / (counts.sum(axis=1, keepdims=True) + 2)


def _choose(
    tree: Tree,
    n_tests: np.ndarray,
    votes: np.ndarray,
    n_rows: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Start with all rules, and switch them one at a time, the least confident first, until no switch saves bits."""
    n_classes = votes.shape[1]
    n_nodes = tree.node_count
    subsets = gammaln(n_nodes + 1) - gammaln(n_nodes - n_tests + 1) - gammaln(n_tests + 1)  # Of the tree's tests.
    uncovered = np.where(np.arange(n_classes) == most_likely(tree.value[0]), UNCOVERED, 1.0)
    chooser = Chooser(
        labels=labels,
        weights=weights,
        total_weight=weights.sum(),
        starts=offsets(n_rows),
        rows=rows,
        votes=votes,
        bits=RULE_BITS * subsets / np.log(2),
        class_bits=np.log2(max(n_classes - 1, 1)),
        uncovered=uncovered,
        chosen=np.zeros(len(votes), np.uint8),
        tallies=np.zeros((len(labels), n_classes)),
        n_met=np.zeros(len(labels), np.int32),
        wrong=uncovered[labels],
        errors=(weights * uncovered[labels]).sum(),
    )
    order = np.arange(len(votes))[::-1].copy()
    work_each = 1 + len(rows) * n_classes // max(len(votes), 1)

    def switch(forced: bool) -> int:
        return sum(run_ranges(lambda i, j: switch_rules(chooser, order[i:j], forced), len(order), work_each, 1))

    for passes in range(MOST_PASSES):
        if not switch(forced=passes == 0):
            break
    return np.flatnonzero(chooser.chosen)


def _branch_tests(tree: Tree, schema: Schema) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each node, the feature and the range of keys that lead to it from its parent."""
    parent = np.maximum(tree.parent, 0)
    feature = tree.feature[parent]
    cut = tree.cut[parent]
    branch = np.maximum(np.arange(tree.node_count) - tree.first_child[parent], 0)
    least = least_keys(schema)[feature]
    low = np.where(branch, cut + 1, least)
    high = np.where(branch, LARGEST, cut)
    by_missing = tree.missing[parent] != NO_BRANCH
    by_level = (tree.n_levels[parent] > 0) & ~by_missing
    codes = tree.level_code[(tree.level_start[parent] + branch)[by_level]]
    low[by_level] = codes
    high[by_level] = codes
    low[by_missing] = np.where(branch, MISSING, least)[by_missing]
    high[by_missing] = np.where(branch, MISSING, LARGEST)[by_missing]
    return feature, low, high


def _candidates(tree: Tree, learner: C45Learner, weights: np.ndarray, confidence: float) -> tuple[Clauses, np.ndarray]:
    """The distinct rules that the paths shorten to, and their classes."""
    if tree.node_count == 1:
        return Clauses(*np.empty((4, 0), np.int64)), np.empty(0, np.int64)
    columns = learner.columns
    n_words = math.ceil(learner.columns.n_rows / WORD_ROWS)
    feature, low, high = _branch_tests(tree, learner.features.schema)
    simplifier = Simplifier(
        columns=columns,
        labels=learner.target.values,
        weights=weights,
        pruner=Pruner(confidence=confidence, z=-NormalDist().inv_cdf(confidence)),
        first_child=tree.first_child,
        n_children=tree.n_children,
        depth=tree.depth,
        column=feature,
        low=low,
        high=high,
        majority=most_likely(tree.value),
        path=np.zeros(tree.max_depth + 1, np.int64),
        failures=np.empty((tree.max_depth + 1, n_words), np.int64),
        bounded_by=np.zeros(2 * columns.n_columns, np.int64),
        keys=np.empty(columns.n_rows, np.int64),
    )
    simplifier.pending.resize(1)[0] = 0
    nodes_per_call = 1 + VALUES_PER_TASK // (columns.n_rows * (tree.max_depth + 1))
    while not simplify_paths(simplifier, nodes_per_call):
        pass
    kept = np.array(simplifier.kept.span())
    ends = np.flatnonzero(kept < 0)
    nodes = kept[kept >= 0][::-1]
    label = -1 - kept[ends][::-1]
    n_tests = np.diff(ends, prepend=-1)[::-1] - 1
    clauses = Clauses(n_tests, feature[nodes].astype(np.int64), low[nodes], high[nodes])
    tests = zip(clauses.feature.tolist(), clauses.low.tolist(), clauses.high.tolist(), strict=True)
    distinct = {}
    for rule in range(len(label)):
        own_tests = frozenset(islice(tests, n_tests[rule]))
        distinct[own_tests, label[rule]] = rule
    rules = np.array(list(distinct.values()), np.int64)
    return clauses.take(rules), label[rules]
