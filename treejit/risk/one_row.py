"""Scores one row on a card, in plain Python: a kernel's call would cost more than the work."""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from treejit.data.columns import AS_FLOAT, AS_KEY, NumberColumn
from treejit.predict.single import logistic_of
from treejit.primitives.keys import MISSING, UNSEEN, mirror
from treejit.risk.binning import Binning
from treejit.risk.card import Card

Scorer = Callable[[Any], float]  # From a cell of `Schema.encode_row` to its points.


class RowScorer:
    def __init__(self, card: Card) -> None:
        self.card = card
        self.features = list(card.columns)
        self.scorers = [_scorer(*own) for own in card.columns.values()]

    def points_of(self, row: Mapping[Any, Any]) -> float:
        total = self.card.base
        for scorer, cell in zip(self.scorers, self.card.schema.encode_row(row, self.features), strict=True):
            total += scorer(cell)
        return total

    def prediction_of(self, row: Mapping[Any, Any]) -> Any:
        return self.card.classes[int(self._log_odds(row) > 0)]

    def probabilities_of(self, row: Mapping[Any, Any]) -> list[float]:
        return logistic_of(self._log_odds(row))

    def _log_odds(self, row: Mapping[Any, Any]) -> float:
        """Of the later class."""
        of_good = (self.points_of(row) - self.card.even) / self.card.factor
        return -of_good if self.card.event == 1 else of_good


def _scorer(binning: Binning, by_bin: np.ndarray) -> Scorer:
    by_slot = by_bin[binning.slot_bins].tolist()
    if binning.has_levels:
        by_key = dict(zip([UNSEEN, MISSING, *range(len(binning.groups))], by_slot, strict=True))
        return by_key.__getitem__
    edges = binning.edges.tolist()
    if isinstance(binning.column, NumberColumn):
        return lambda value: by_slot[bisect_left(edges, _key(value))]
    return lambda key: by_slot[bisect_left(edges, key)]


def _key(value: float) -> int:
    if math.isnan(value):
        return MISSING
    return mirror(AS_KEY.unpack(AS_FLOAT.pack(value + 0.0))[0])  # Adding zero makes -0.0 into 0.0.
