"""Several quantiles at once: an output for each, and the mean of their pinball losses.

Each output has trees of its own, so the raw scores can cross. The link sorts them, which never raises that loss.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treejit.data.targets import Target
from treejit.learners.boosting.losses.base import Loss, Start
from treejit.learners.boosting.losses.quantile import PinballRows, quantile_start
from treejit.primitives.sorting import Sorter
from treejit.runtime import Floats, Ints, inline


class PinballsRows(PinballRows):
    quantiles: Floats  # By output.

    @inline
    def evaluate(self, start: int, stop: int, losses: Floats) -> None:
        targets = self.targets[start:stop]
        for i in range(len(targets)):
            losses[i] = 0.0
        for output in range(self.n_outputs):
            scores = self.part(self.scores, output, start, stop)
            gradients = self.part(self.gradients, output, start, stop)
            hessians = self.part(self.hessians, output, start, stop)
            quantile = self.quantiles[output]
            for i in range(len(targets)):
                loss, gradients[i], hessians[i] = self.at(targets[i], scores[i], quantile)
                losses[i] += loss / self.n_outputs

    @inline
    def best_step(self, output: int, rows: Ints, sorter: Sorter) -> float:
        return self.residual_quantile(output, rows, sorter, self.quantiles[output])


@dataclass(frozen=True)
class Quantiles(Loss):
    quantiles: tuple[float, ...]  # Ascending.

    name = "quantile"
    rows = PinballsRows
    link = "sorted"
    refits_leaves = True

    def output_quantiles(self) -> tuple[float, ...]:
        return self.quantiles

    def start(self, target: Target) -> Start:
        middle = quantile_start(target, 0.5, 1.0)
        base = np.array([quantile_start(target, quantile, 1.0).centre for quantile in self.quantiles])
        return replace(middle, base=base, scores=(base - middle.centre) / middle.unit)

    def row_fields(self, scores: np.ndarray) -> dict[str, Any]:
        return {"quantiles": np.array(self.quantiles)}
