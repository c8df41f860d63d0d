"""Exact order statistics of a Dask table's columns, from cells that are refined only where an answer lies."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from treejit.distributed.cells import Cells, Count, Counting, Question, count, empty_cells, refine
from treejit.distributed.draws import Draw
from treejit.distributed.table import SpreadTable
from treejit.grow.codes import ValuesAt, code_places, places_read
from treejit.grow.edges import bins_between, edge_places, quantile_places
from treejit.grow.kernels.criteria.mean import ROWS
from treejit.primitives.binning import Bins


def distributions(table: SpreadTable, columns: list[int], wanted: Callable[[int, Cells], np.ndarray]) -> list[Cells]:
    """For each of these ordered columns, the cells of its known keys, with the sums of squared error. Cells are
    divided until each that `wanted` marks or lists holds one key."""
    edges, blocks = table.binned()
    counting = Counting("squared_error", 4, edges.n_cells, Draw())
    count(counting, blocks, [root := Count(0, 0.0, -1, True)])
    layout = empty_cells(edges)
    bins = replace(layout, sums=root.histogram[: len(layout.bin)])
    bins = bins[(bins.bin > 0) & (bins.sums[:, ROWS] > 0)]
    found = {column: bins[bins.column == column] for column in columns}
    # A bin's ends are not keys that occur, so all are divided once.
    live = {column: cells.low < cells.high for column, cells in found.items()}
    while live:
        asked = {column: found[column][is_live] for column, is_live in live.items() if is_live.any()}
        questions = [Question(0, 0.0, cells, cells.sums[:, ROWS].astype(np.int64)) for cells in asked.values()]
        for column, fine in zip(asked, refine(counting, blocks, questions), strict=True):
            found[column] = found[column][~live[column]].joined(fine)
        live = {}
        for column in asked:
            cells = found[column]
            live[column] = np.zeros(len(cells.low), bool)
            live[column][wanted(column, cells)] = True
            live[column] &= cells.low < cells.high
    return list(found.values())


def quantile_bins(table: SpreadTable, max_bins: int) -> Bins:
    """The edges that an ensemble would choose in memory."""

    def values_of(column: int, cells: Cells) -> ValuesAt:
        return lambda places: table.schema.columns[table.sample.order[column]].as_floats(cells.low[places])

    def wanted(column: int, cells: Cells) -> np.ndarray:
        ends = cells.sums[:, ROWS].cumsum()
        if len(ends) <= max_bins:
            return np.arange(len(ends))
        own = code_places(ends[:-1], ends[-1], max_bins, values_of(column, cells))
        places, share = quantile_places(ends[:-1], ends[-1], max_bins - len(own))
        places = np.append(places, places_read(ends[:-1], ends[-1], max_bins))
        return np.append(places, np.flatnonzero(cells.sums[:, ROWS] > 2 * share))  # These may be one crowded value.

    neighbours = []
    columns = np.flatnonzero(table.sample.n_levels == 0).tolist()
    for column, cells in zip(columns, distributions(table, columns, wanted), strict=True):
        ends = cells.sums[:, ROWS].cumsum()
        places = edge_places(ends[:-1], ends[-1] if len(ends) else 0, max_bins, values_of(column, cells))
        neighbours.append((cells.high[places], cells.low[places + 1]))
    return bins_between(table.sample, neighbours)
