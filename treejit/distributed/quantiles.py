"""A target's sums along a Dask table's columns, in cells that are refined only where an answer lies."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from treejit.distributed.cells import Cells, Count, Counting, Question, count, empty_cells, refine
from treejit.distributed.draws import Draw
from treejit.distributed.table import SpreadTable
from treejit.grow.kernels.criteria.mean import ROWS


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
