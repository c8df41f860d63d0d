"""Partial dependence: what rows would be predicted if some of their columns took each point of a grid."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from treejit.data.schema import Schema
from treejit.predict.kernels.dependence import NOT_VARIED, STOP, Tracer, Visit, trace
from treejit.predict.kernels.walk import Walker
from treejit.predict.single import walker_fields
from treejit.primitives.keys import Columns, column_keys
from treejit.runtime.threads import run_tasks
from treejit.tree.ensemble import Ensemble

FIGURES_AT_A_TIME = 2**19  # Rows times points times outputs.
MOST_ROWS, FEWEST_ROWS = 2**13, 64  # In a block.
NO_WEIGHTS = np.empty(0)


@dataclass(frozen=True)
class Curves:
    """The predictions of a table's rows at the points of a grid. They are worked out for a block of rows at a time."""

    n_rows: int
    n_points: int
    n_outputs: int
    of_rows: Callable[[int, int], np.ndarray]  # From `start` and `stop` to (points, outputs, rows).
    # From `start` and weights to (points, outputs): the weighted sum, for a model that has a quicker way to it.
    sum_of_rows: Callable[[int, np.ndarray], np.ndarray] | None = None

    def individual(self, outputs: list[int], n_threads: int) -> np.ndarray:
        """(points, outputs, rows)."""
        size = self._block_size()

        def of_block(start: int) -> np.ndarray:
            return self.of_rows(start, min(start + size, self.n_rows))[:, outputs]

        return np.concatenate(run_tasks(of_block, range(0, self.n_rows, size), n_threads), axis=2)

    def average(self, weights: np.ndarray, n_threads: int) -> np.ndarray:
        """(points, outputs). The blocks do not depend on the threads, so neither does the rounding."""
        size = self._block_size() if self.sum_of_rows is None else MOST_ROWS

        def of_block(start: int) -> np.ndarray:
            own = weights[start : start + size]
            if self.sum_of_rows is not None:
                return self.sum_of_rows(start, own)
            return np.einsum("por,r->po", self.of_rows(start, start + len(own)), own)

        total = np.zeros(1)
        starts = range(0, self.n_rows, size)
        for first in range(0, len(starts), 4 * n_threads):  # A few at a time, since a grid of two columns is large.
            total = sum(run_tasks(of_block, starts[first : first + 4 * n_threads], n_threads), total)
        return total / weights.sum()

    def _block_size(self) -> int:
        return min(max(FIGURES_AT_A_TIME // (self.n_points * self.n_outputs), FEWEST_ROWS), MOST_ROWS)


class TreeTracer:
    """The raw prediction of an ensemble, which may be of one tree, over a grid."""

    def __init__(
        self, ensemble: Ensemble, schema: Schema, varied: list[int], grid: Columns, stops: bool, blends: bool
    ) -> None:
        """`grid` has a row for each point, and holds the features in `varied`. The trees use all of those. `stops` and
        `blends` are the ways of `MultiwayPredictor`."""
        nodes = ensemble.nodes
        self.ensemble = ensemble
        self.shape = (grid.n_rows + 1, len(ensemble.base))
        walker = walker_fields(nodes, schema, nodes.features_used)
        if blends:
            walker["missing"] = nodes.missing  # NO_BRANCH is the kernel's BLEND.
        if stops:
            walker["default"] = np.full_like(nodes.default, STOP)
        grid_start = np.full(len(nodes.features_used), NOT_VARIED)
        grid_start[nodes.features_used.searchsorted(varied)] = grid.n_rows * np.arange(len(varied))
        self.fields = {
            "walker": Walker(**walker),
            "roots": nodes.roots,
            "n_children": nodes.n_children,
            "shares": nodes.weight / nodes.weight[nodes.parent] if blends else NO_WEIGHTS,
            "values": nodes.value,
            "width": nodes.value.shape[1],
            "n_outputs": len(ensemble.base),
            "n_points": grid.n_rows,
            "grid_start": grid_start,
            "grid_keys": np.array([column_keys(grid, column) for column in range(len(varied))], np.int64),
        }

    def raw(self, columns: Columns, start: int, stop: int) -> np.ndarray:
        """(points, outputs, rows). `columns` holds the features that the trees use."""
        changes = np.zeros((*self.shape, stop - start))
        trace(Tracer(here=Visit(), **self.fields), columns, start, stop - start, changes)
        changes *= self.ensemble.scale
        changes[0] += self.ensemble.base[:, None]
        return changes.cumsum(axis=0, out=changes)[:-1]

    def raw_sum(self, columns: Columns, start: int, weights: np.ndarray) -> np.ndarray:
        """(points, outputs): the weighted sum over as many rows as there are weights."""
        changes = np.zeros(self.shape)
        trace(
            Tracer(here=Visit(), **self.fields, weights=np.ascontiguousarray(weights)),
            columns,
            start,
            len(weights),
            changes,
        )
        return self.ensemble.scale * changes.cumsum(axis=0)[:-1] + weights.sum() * self.ensemble.base
