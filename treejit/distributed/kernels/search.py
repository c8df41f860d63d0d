"""The growers' own searches, on cells that were summed elsewhere. The one frame holds no rows."""

from treejit.grow.kernels.binned import BinnedCartGrower
from treejit.grow.kernels.cart import CartGrower
from treejit.grow.kernels.criteria.base import TOTAL
from treejit.grow.kernels.records import Frame, Node
from treejit.grow.kernels.zoom import CLOSED, OPEN
from treejit.learners.forest.kernels.grower import ForestGrower
from treejit.primitives.binning import MAX_BINS
from treejit.runtime import Floats, Ints, entry, inline
from treejit.runtime.intrinsics import greater

NO_SPLIT, SPLIT, UNSURE = range(3)


@entry
def open_node(grower: CartGrower, summary: Floats) -> bool:
    """Describe the frame's node, and record it as a leaf. Returns False if the frame's centre was too far off."""
    criterion = grower.criterion
    frame = grower.frames.span()[0]
    node = grower.nodes.span()[0]
    grower.left.resize(criterion.width)
    criterion.lower = frame.lower
    criterion.upper = frame.upper
    is_centred = criterion.restore(summary, frame.centre)
    if criterion.weighted and not (criterion.counts_rows or criterion.pure):
        plain = criterion.squared_residuals(summary[TOTAL:]) / criterion.weight
        squared = criterion.squared_residuals(summary[(len(summary) >> 1) + TOTAL :]) / criterion.weight
        criterion.raise_noise(plain, squared / criterion.weight)
    criterion.write_value(grower.values.resize(criterion.n_values))
    node.n_rows = criterion.n_rows
    node.weight = criterion.weight
    node.impurity = criterion.impurity / criterion.weight
    grower.routes.resize(0)
    return is_centred


@entry
def search_cells(
    grower: BinnedCartGrower, columns: Ints, starts: Ints, lows: Ints, highs: Ints, cells: Floats, live: Ints
) -> int:
    """Some columns' cells, each run from its start. Writes the rows of every cell that may hide a better cut to
    `live`; if there is none, the node gets its split, with the cut in `low`."""
    job = grower.job
    criterion = grower.criterion
    width = grower.criterion.width
    frame = grower.frames.span()[0]
    node = grower.nodes.span()[0]
    bounds = grower.bounds.resize(len(lows))
    if not grower.start_search(frame):
        return NO_SPLIT
    for b in range(len(lows)):
        if lows[b] < highs[b]:
            bounds[b] = OPEN
        else:
            bounds[b] = CLOSED
    for i in range(len(columns)):
        column = columns[i]
        start = starts[i]
        stop = starts[i + 1]
        if job.n_levels[column]:
            grower.levels.read_histogram(criterion, cells[start * width :], stop - start)
            grower.offer_subset(column)
        else:
            grower.scan_cells(column, cells[start * width :], highs[start:stop], bounds[start:stop])
    is_sure = True
    for i in range(len(columns)):
        for b in range(starts[i], starts[i + 1]):
            if bounds[b] > grower.need(columns[i]):
                live[b] = int(criterion.rows_in(cells[b * width :]))
                is_sure = False
    if not is_sure:
        return UNSURE
    node.low = grower.cut
    if grower.finish_search(frame, node):
        return SPLIT
    return NO_SPLIT


class SummedForestGrower(ForestGrower):
    summed: Floats  # The node's histogram, over all partitions.
    offsets: Ints  # Where each column starts in it, in cells.

    def may_scan_cuts(self, weight: float) -> bool:
        return False  # It has no rows.

    @inline
    def summed_cells(self, column: int) -> Floats:
        return self.summed[self.offsets[column] * self.criterion.width :]

    @inline
    def search_column(self, frame: Frame, column: int) -> bool:
        n_bins = greater(self.bins.n_bins[column], self.job.n_levels[column] + 1)
        if self.job.n_levels[column]:
            return self.search_level_cells(column, self.summed_cells(column), n_bins)
        return self.search_cells(column, self.summed_cells(column), n_bins)

    @inline
    def mark_edge(self, frame: Frame, node: Node) -> None:
        cells = self.summed_cells(self.column)
        next_bin = MAX_BINS
        for b in range(self.bins.n_bins[self.column] - 1, self.cut, -1):
            if self.criterion.rows_in(cells[b * self.criterion.width :]) > 0:
                next_bin = b
        self.place_edge(node, next_bin)


@entry
def search_drawn(grower: SummedForestGrower) -> bool:
    return grower.split(grower.frames.span()[0], grower.nodes.span()[0])
