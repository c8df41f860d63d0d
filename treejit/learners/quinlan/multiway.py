"""Sets up the growers of ID3 and C4.5. As in Weka, the earlier column wins a tie."""

from dataclasses import replace
from typing import Any

import numpy as np

from treejit.data.columns import BooleanColumn, Column, NumberColumn, short_midpoints
from treejit.data.features import Features
from treejit.data.targets import Target
from treejit.grow.criteria import class_criterion_maker
from treejit.grow.growth import Learner, Limits
from treejit.grow.kernels.grower import Grower
from treejit.learners.quinlan.kernels.c45 import C45Grower
from treejit.learners.quinlan.kernels.multiway import SMALL, Id3Grower
from treejit.learners.quinlan.pessimistic import collapse_useless, prune_pessimistically
from treejit.primitives.keys import MISSING, column_keys, floats_to_keys, keys_to_floats
from treejit.tree.flat import Tree

MANY_LEVELS = 0.3  # Levels for each row, from which a column stays out of C4.5's average gain.


class Id3Learner(Learner):
    binary = False

    def __init__(self, features: Features, target: Target) -> None:
        make_criterion = class_criterion_maker("entropy", target, target.weights is not None)
        super().__init__(features, target, np.arange(len(features.stored)), make_criterion)

    def make_grower(self, **shared: Any) -> Grower:
        return Id3Grower(first_list=2, **shared)


class C45Learner(Learner):
    binary = False

    def __init__(self, features: Features, target: Target, min_weight: float, confidence: float | None) -> None:
        """With no `confidence`, trees are not pruned."""
        self.unit = target.unit  # C4.5 reads weights as numbers of observations.
        if target.weights is not None:
            target = replace(target, weights=target.weights / self.unit, unit=1.0)
        order = np.arange(len(features.stored))
        columns = features.columns(order)
        self.fractional = any(column_keys(columns, feature).min() == MISSING for feature in range(len(order)))
        weighted = self.fractional or target.weights is not None
        super().__init__(features, target, order, class_criterion_maker("entropy", target, weighted))
        self.min_weight = min_weight
        self.confidence = confidence
        weight = features.n_rows if target.weights is None else target.weights.sum()
        self.averaged = (self.n_levels < MANY_LEVELS * weight - SMALL).astype(np.uint8)
        if not self.averaged.any():
            self.averaged[:] = 1
        self.is_number = np.array([isinstance(column, NumberColumn) for column in features.schema.columns], np.uint8)
        self.is_boolean = np.array([isinstance(column, BooleanColumn) for column in features.schema.columns], np.uint8)

    def make_grower(self, **shared: Any) -> Grower:
        return C45Grower(
            member_list=self.fractional,
            first_list=2 + self.fractional,
            min_weight=self.min_weight,
            is_number=self.is_number,
            is_boolean=self.is_boolean,
            averaged=self.averaged,
            **shared,
        )

    def grow(self, limits: Limits, n_threads: int, rows: np.ndarray | None = None) -> Tree:
        tree = collapse_useless(self._grow_in_rows(limits, n_threads, rows))
        if self.confidence is not None and tree.node_count > 1:
            tree = prune_pessimistically(tree, self.columns, self.target, rows, self.confidence)
        gain = np.maximum(tree.falls(tree.weight * tree.impurity), 0)
        return self._in_given_weights(replace(tree, gain=gain))

    def grow_unpruned(self, limits: Limits, n_threads: int, rows: np.ndarray) -> Tree:
        """With even the splits that correct no row, and with the gains that the grower went by."""
        return self._in_given_weights(self._grow_in_rows(limits, n_threads, rows))

    def _grow_in_rows(self, limits: Limits, n_threads: int, rows: np.ndarray | None) -> Tree:
        return super().grow(replace(limits, min_samples_leaf=1), n_threads, rows)  # `min_weight` takes its place.

    def _in_given_weights(self, tree: Tree) -> Tree:
        return replace(tree, weight=tree.weight * self.unit, gain=tree.gain * self.unit)

    def place_cuts(self, column: Column, feature: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The largest value in the whole table that is not above the midpoint."""
        cuts = column.cut_between(low, high)
        if isinstance(column, NumberColumn):
            with np.errstate(all="ignore"):
                below = keys_to_floats(low)
                above = keys_to_floats(high)
                middle = below / 2 + above / 2 + np.minimum(SMALL, (above - below) / 4)
            cuts = np.where((below <= middle) & (middle < above), floats_to_keys(middle), low)
        for owner in np.unique(feature).tolist():
            keys = np.sort(column_keys(self.columns, owner))
            chosen = feature == owner
            following = keys.searchsorted(cuts[chosen], side="right")
            cuts[chosen] = keys[following - 1]
            if isinstance(column, NumberColumn):
                cuts[chosen] = _without_noise(cuts[chosen], keys[following])
        return cuts


def _without_noise(cuts: np.ndarray, following: np.ndarray) -> np.ndarray:
    """A float32 such as 2.45 is no short number. A cut halfway to the next value divides the table alike."""
    values = keys_to_floats(cuts)
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    noisy = (single == values) & (single.astype(str).astype(np.float64) != values) & (values != np.rint(values))
    return floats_to_keys(np.where(noisy, short_midpoints(values, keys_to_floats(following)), values))
