"""A rule set as flat arrays, and its vote."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import islice

import numpy as np

from treejit.data.columns import CategoryColumn, Column
from treejit.data.schema import Schema
from treejit.data.targets import Target
from treejit.data.training import TrainingData
from treejit.grow.listing import as_counts
from treejit.learners.quinlan.kernels.rules import Census, Matcher, add_votes, take_census
from treejit.predict.single import BLOCK_ROWS, PADDING
from treejit.primitives.keys import LARGEST, MISSING, Columns
from treejit.runtime.threads import run_ranges
from treejit.tree.conditions import Condition, Interval, LevelSet, all_but
from treejit.tree.flat import offsets, spans


@dataclass(frozen=True, eq=False)
class Clauses:
    """For each rule, the tests that a row must all meet. A test is a range of keys, both ends included."""

    n_tests: np.ndarray
    feature: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def __len__(self) -> int:
        return len(self.n_tests)

    @staticmethod
    def joined(parts: Sequence["Clauses"]) -> "Clauses":
        return Clauses(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(Clauses)))

    def take(self, rules: np.ndarray) -> "Clauses":
        tests = spans(offsets(self.n_tests)[rules], self.n_tests[rules])
        return Clauses(self.n_tests[rules], self.feature[tests], self.low[tests], self.high[tests])

    def prefixes(self) -> "Clauses":
        """A clause for each test: its rule up to there."""
        first = offsets(self.n_tests)[:-1].repeat(self.n_tests)
        n_tests = np.arange(len(first)) - first + 1
        tests = spans(first, n_tests)
        return Clauses(n_tests, self.feature[tests], self.low[tests], self.high[tests])

    def matcher(self, features: np.ndarray) -> Matcher:
        """For tables that hold these features, which ascend."""
        column = features.searchsorted(self.feature)
        return Matcher(starts=offsets(self.n_tests), column=column, low=self.low, high=self.high)

    def conditions(self, schema: Schema) -> list[list[Condition]]:
        """For each rule, one condition for each column that it tests."""
        tests = zip(self.feature.tolist(), self.low.tolist(), self.high.tolist(), strict=True)
        rules = []
        for n_tests in self.n_tests.tolist():
            merged: dict[int, Condition] = {}
            for feature, low, high in islice(tests, n_tests):
                test = _condition(schema.columns[feature], low, high)
                merged[feature] = merged[feature] & test if feature in merged else test  # type: ignore[operator]
            rules.append(list(merged.values()))
        return rules

    def census(
        self, features: np.ndarray, columns: Columns, target: Target, n_rows: np.ndarray | None = None
    ) -> Census:
        """Each rule's class weights and number of rows. Given those numbers, it lists the rows too."""
        assert target.classes is not None
        census = Census(
            labels=target.values,
            weights=np.ones(columns.n_rows) if target.weights is None else target.weights,
            counts=np.zeros((len(self), len(target.classes))),
            ends=np.zeros(len(self), np.int64) if n_rows is None else offsets(n_rows)[:-1],
            rows=np.empty(0 if n_rows is None else n_rows.sum(), np.int32),
        )
        _in_blocks(partial(take_census, self.matcher(features), census), columns, len(self.feature), 1)
        return census


def least_keys(schema: Schema) -> np.ndarray:
    """By column, the `low` of a test with no lower bound. It keeps out missing values and unseen levels."""
    return np.array([0 if isinstance(column, CategoryColumn) else MISSING + 1 for column in schema.columns])


def _condition(column: Column, low: int, high: int) -> Condition:
    missing = high == MISSING
    if not isinstance(column, CategoryColumn):
        if missing:
            return Interval(column, LARGEST, LARGEST, True, True)
        return Interval(column, low - 1, high, False, False)
    n_named = len(column.levels)
    codes = np.arange(max(low, 0), min(max(high + 1, 0), n_named))
    if column.has_other and low <= n_named <= high:
        return LevelSet(column, all_but(column, codes), True, False, False)
    return LevelSet(column, codes, False, missing, missing)


def _in_blocks(work: Callable[..., None], columns: Columns, n_tests: int, n_threads: int) -> None:
    def run(start: int, stop: int) -> None:
        block = min(BLOCK_ROWS + PADDING, stop - start)
        work(columns, start, stop, np.empty((columns.n_columns + 1) * block, np.int64))

    if columns.n_rows:
        run_ranges(run, columns.n_rows, columns.n_columns + n_tests + 1, n_threads)


@dataclass(frozen=True, eq=False)
class RuleSet(Clauses):
    """The rules of all trials. A row's votes are `base` plus those of each rule that it meets."""

    trial: np.ndarray
    label: np.ndarray  # The class that each rule predicts.
    votes: np.ndarray  # (rules, classes)
    base: np.ndarray  # So slight that it only decides where no rule is met, or where the rules tie.

    # Of the training rows.
    n_rows: np.ndarray
    counts: np.ndarray  # (rules, classes) weights.
    totals: np.ndarray  # By class.
    reach: np.ndarray  # By test: the weight that meets it and the earlier ones of its rule.

    def importances(self, n_features: int) -> np.ndarray:
        """Each rule divides the weight that it covers evenly among its tests."""
        shares = (self.counts.sum(axis=1) / np.maximum(self.n_tests, 1)).repeat(self.n_tests)
        return np.bincount(self.feature, shares / (shares.sum() or 1), n_features).astype(np.float64)


def sum_votes(matcher: Matcher, votes: np.ndarray, columns: Columns, n_threads: int) -> np.ndarray:
    """For each row, the sum of the `votes` of the rules that it meets."""
    out = np.zeros((columns.n_rows, votes.shape[1]))
    _in_blocks(partial(add_votes, matcher, votes, out), columns, len(matcher.low), n_threads)
    return out


def rules_with_listed_rows(rules: RuleSet, data: TrainingData) -> RuleSet:
    """The rules of these observations, with `n_rows` in the rows or counts that they stand for."""
    if data.n_listed is None:
        return rules
    used = np.unique(rules.feature)
    census = rules.census(used, data.features.columns(used), replace(data.target, weights=1.0 * data.n_listed))
    return replace(rules, n_rows=as_counts(census.counts.sum(axis=1)))
