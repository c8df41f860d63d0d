"""Prediction: the votes of trees or of rules, and the class that they choose."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from treejit.data.columns import NumberColumn
from treejit.data.schema import Schema
from treejit.learners.quinlan.c50.chains import as_chains
from treejit.learners.quinlan.c50.costs import choices
from treejit.learners.quinlan.c50.rules import RuleSet, sum_votes
from treejit.predict.single import MultiwayPredictor, in_blocks, look_up, within_one, within_one_of
from treejit.primitives.keys import FLOAT64, KEY, Columns
from treejit.tree.ensemble import Ensemble
from treejit.tree.flat import Tree


class TreeVoter:
    """The mean of the trees' class probabilities."""

    def __init__(self, trees: Sequence[Tree], schema: Schema, features: np.ndarray) -> None:
        """For tables that hold these features, which ascend."""
        self.schema = schema
        self.features = features.tolist()
        self.members = [MultiwayPredictor(tree, schema, None, "", blends=True) for tree in trees]
        self.slots = [features.searchsorted(tree.features_used).tolist() for tree in trees]

    def votes(self, columns: Columns, n_threads: int) -> np.ndarray:
        total = np.zeros((columns.n_rows, self.members[0].tree.value.shape[1]))
        for member, slots in zip(self.members, self.slots, strict=True):
            own = Columns.of([columns.stored[slot] for slot in slots], columns.n_rows)
            total += look_up(member.own_walker, own, member.tree.value, n_threads)
        total /= len(self.members)
        return within_one(total)

    def votes_of(self, row: Mapping[Any, Any]) -> np.ndarray:
        keys = self.schema.encode_row(row, self.features)
        total = np.zeros(self.members[0].tree.value.shape[1])
        for member, slots in zip(self.members, self.slots, strict=True):
            total += member.value_of([keys[slot] for slot in slots])
        return total / len(self.members)


class RuleVoter:
    """The sum of the votes of the rules that a row meets."""

    def __init__(self, rules: RuleSet, schema: Schema) -> None:
        features = np.unique(rules.feature)
        self.rules = rules
        self.schema = schema
        self.matcher = rules.matcher(features)
        self.features = features.tolist()
        self.storage = [FLOAT64 if isinstance(schema.columns[f], NumberColumn) else KEY for f in self.features]

    def votes(self, columns: Columns, n_threads: int) -> np.ndarray:
        votes = sum_votes(self.matcher, self.rules.votes, columns, n_threads)
        votes += self.rules.base
        return votes

    def votes_of(self, row: Mapping[Any, Any]) -> np.ndarray:
        stored = []
        for value, storage in zip(self.schema.encode_row(row, self.features), self.storage, strict=True):
            dtype = np.int64 if storage == KEY else np.float64
            stored.append((np.array([value], dtype), storage))
        return self.votes(Columns.of(stored, 1), 1)[0]


class Committee:
    """A fitted model's prediction: by its rules if it has them, and otherwise by its trees."""

    def __init__(
        self,
        trees: Ensemble,
        rules: RuleSet | None,
        schema: Schema,
        classes: np.ndarray,
        costs: np.ndarray | None,
        owner: str,
    ) -> None:
        self.trees = trees
        self.rules = rules
        self.schema = schema
        self.classes = classes
        self.costs = costs
        self.owner = owner
        self.voter: TreeVoter | RuleVoter
        if rules is None:
            self.voter = TreeVoter(list(trees), schema, trees.nodes.features_used)
        else:
            self.voter = RuleVoter(rules, schema)

    @cached_property
    def as_trees(self) -> Ensemble:
        """Trees that sum to the votes."""
        return self.trees if self.rules is None else as_chains(self.rules, self.schema)

    def votes(self, X: Any, n_threads: int) -> np.ndarray:
        return self.voter.votes(self.schema.encode(X, self.voter.features, n_threads, self.owner), n_threads)

    def predictions(self, X: Any, n_threads: int) -> np.ndarray:
        def decide(columns: Columns) -> np.ndarray:
            return choices(self.voter.votes(columns, n_threads), self.costs)

        columns = self.schema.encode(X, self.voter.features, n_threads, self.owner)
        return self.classes[in_blocks(decide, columns, len(self.classes))]

    def prediction_of(self, row: Mapping[Any, Any]) -> Any:
        return self.classes[choices(self.voter.votes_of(row), self.costs)]

    def probabilities_of(self, row: Mapping[Any, Any]) -> list[float]:
        votes = self.voter.votes_of(row)
        return within_one_of(votes if self.rules is None else votes / votes.sum())
