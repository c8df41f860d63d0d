"""Partial dependence: what rows would be predicted if some of their columns took each point of a grid."""

from collections.abc import Callable, Iterator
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
FIGURES_IN_CACHE = 2**14  # Sums are turned into predictions so many at a time.
MOST_ROWS, FEWEST_ROWS = 2**13, 64  # In a block.
NO_WEIGHTS = np.empty(0)


@dataclass(frozen=True)
class Curves:
    """The predictions of a table's rows at the points of a grid. They are worked out for a block of rows at a time."""

    n_rows: int
    n_points: int
    n_outputs: int
    # From a block of rows to its predictions, which are asked for a few points at a time, as (points, outputs, rows).
    of_rows: Callable[[slice], Callable[[slice], np.ndarray]]
    # From `start` and weights to (points, outputs): the weighted sum, for a model that has a quicker way to it.
    sum_of_rows: Callable[[int, np.ndarray], np.ndarray] | None = None

    def individual(self, outputs: list[int], n_threads: int) -> np.ndarray:
        """(points, outputs, rows)."""
        out = np.empty((self.n_points, len(outputs), self.n_rows))

        def fill(rows: slice) -> None:
            for points, figures in self._pieces(rows):
                out[points, :, rows] = figures[:, outputs]

        run_tasks(fill, _slices(self.n_rows, self._block_size()), n_threads)
        return out

    def average(self, weights: np.ndarray, n_threads: int) -> np.ndarray:
        """(points, outputs). The blocks do not depend on the threads, so neither does the rounding."""

        def of_block(rows: slice) -> np.ndarray:
            if self.sum_of_rows is not None:
                return self.sum_of_rows(rows.start, weights[rows])
            return np.concatenate([np.einsum("por,r->po", figures, weights[rows]) for _, figures in self._pieces(rows)])

        total = np.zeros(1)
        blocks = _slices(self.n_rows, self._block_size() if self.sum_of_rows is None else MOST_ROWS)
        for some in _slices(len(blocks), 4 * n_threads):  # A few at a time, since a grid of two columns is large.
            total = sum(run_tasks(of_block, blocks[some], n_threads), total)
        return total / weights.sum()

    def _pieces(self, rows: slice) -> Iterator[tuple[slice, np.ndarray]]:
        at_points = self.of_rows(rows)
        size = max(1, FIGURES_IN_CACHE // ((rows.stop - rows.start) * self.n_outputs))
        return ((points, at_points(points)) for points in _slices(self.n_points, size))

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

    def sums(self, columns: Columns, rows: slice) -> np.ndarray:
        """(points, outputs, rows): the sums of the trees. `columns` holds the features that they use."""
        n_rows = rows.stop - rows.start
        sums = np.zeros((*self.shape, n_rows))
        trace(Tracer(here=Visit(), **self.fields), columns, rows.start, n_rows, sums)
        return sums[:-1]

    def raw_sum(self, columns: Columns, start: int, weights: np.ndarray) -> np.ndarray:
        """(points, outputs): the weighted sum of the raw predictions of as many rows as there are weights."""
        sums = np.zeros(self.shape)
        tracer = Tracer(here=Visit(), weights=np.ascontiguousarray(weights), **self.fields)
        trace(tracer, columns, start, len(weights), sums)
        return self.ensemble.scale * sums[:-1] + weights.sum() * self.ensemble.base


def _slices(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
