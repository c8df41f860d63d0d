"""CART's binned search, run for one column at a time on a histogram that is built once.

The result is a tree whose root has a child for each column, and that child is the column's best split.
"""

from treejit.grow.kernels.binned import BinnedCartGrower
from treejit.grow.kernels.grower import LEFT
from treejit.grow.kernels.records import NONE, Frame, Node
from treejit.primitives.binning import GROUP
from treejit.primitives.keys import BLOCK, LARGEST, MISSING, PLACE_FIELDS, STRIDE
from treejit.runtime import inline, kernel
from treejit.runtime.intrinsics import greater, lesser


class SurveyGrower(BinnedCartGrower):
    first_column: int
    stop_column: int

    @inline
    def wants_histogram(self, frame: Frame) -> bool:
        return True

    @inline
    def prepare(self, frame: Frame) -> None:
        if self.must_fill:
            self.fill_groups(self.first_column // GROUP, (self.stop_column + GROUP - 1) // GROUP)

    @inline
    def split(self, frame: Frame, node: Node) -> bool:
        """Record each column's best split under the root. Returns False, so that nothing grows further."""
        self.bounds.resize(self.bins.offsets[self.job.columns.n_columns])
        self.first_read = NONE
        self.second_read = NONE
        node.n_children = self.stop_column - self.first_column
        for column in range(self.first_column, self.stop_column):
            position = len(self.nodes)
            self.add_node(0, column - self.first_column, frame.size, self.criterion.weight)
            self.start_search(frame)
            self.search_column(frame, self.nodes.span()[position], column)
            if self.finish_search(frame, self.nodes.span()[position]):
                left = self.left_weight(frame)
                self.add_node(position, 0, self.n_left, left)
                self.add_node(position, 1, frame.size - self.n_left, self.criterion.weight - left)
            frame.bottleneck = self.criterion.impurity
        return False

    @inline
    def divide(self, frame: Frame) -> None:
        pass

    @inline
    def search_column(self, frame: Frame, node: Node, column: int) -> None:
        if self.job.stop:
            return
        if self.job.n_levels[column]:
            self.search_levels(frame, column)
            return
        self.scan_column(column)
        self.refine(frame, column)
        if self.column != column:
            return
        is_whole = frame.size == self.job.columns.n_rows and self.root_in_place
        is_contiguous = self.job.columns.places[PLACE_FIELDS * column + STRIDE] <= 8
        if is_whole and is_contiguous and not self.criterion.weighted:
            self.measure_cut(frame, node)
        else:
            self.mark_bins(frame, node)

    @inline
    def measure_cut(self, frame: Frame, node: Node) -> None:
        """What `mark_bins` finds, without marking the rows. For a whole, contiguous column it is vectorised."""
        cut = self.cut
        low = MISSING
        high = LARGEST
        n_above = 0
        n_missing = 0
        for first in range(0, frame.size, BLOCK):
            keys = self.sorter.keys.resize(lesser(BLOCK, frame.size - first))
            self.job.columns.load(self.column, first, keys)
            for i in range(len(keys)):
                above = keys[i] > cut
                key_below = MISSING if above else keys[i]
                key_above = keys[i] if above else LARGEST
                low = greater(low, key_below)
                high = lesser(high, key_above)
                n_above += above
                n_missing += keys[i] == MISSING
        node.low = low
        node.high = high if n_above else MISSING
        self.n_left = frame.size - n_above
        if self.missing == 1:
            self.n_left -= n_missing

    @inline
    def left_weight(self, frame: Frame) -> float:
        if not self.criterion.weighted:
            return 1.0 * self.n_left
        weights = self.criterion.weights.span()
        sides = self.sides.span()
        left = 0.0
        for slot in range(frame.size):
            left += weights[slot] * (sides[slot] & LEFT)
        return left

    @kernel
    def add_node(self, parent: int, branch: int, n_rows: int, weight: float) -> None:
        """It has sizes, but no value or impurity of its own."""
        self.criterion.write_value(self.values.extend(self.criterion.n_values))
        self.nodes.extend(1)[0].start_as_leaf(parent, branch, n_rows, weight)
