"""The forests that `ForestGrower` does not grow: extra trees, and those whose criterion has no cells.

They are the growers of `grow/kernels/drawn_cuts.py`, with a column's bins for its keys.
"""

from typing import Any

from treejit.grow.kernels.drawn_cuts import BestCutGrower, RandomCutGrower, whole_cut
from treejit.grow.kernels.lane_cuts import LaneCutGrower
from treejit.grow.kernels.lanes import Lanes
from treejit.grow.kernels.records import Frame, Node
from treejit.grow.kernels.rowwise import RowwiseGrower
from treejit.primitives.binning import GROUP, Bins
from treejit.primitives.entries import LOOK_AHEAD, payload_of
from treejit.primitives.keys import MISSING
from treejit.runtime import Buffer, Floats, Ints, inline, kernel
from treejit.runtime.intrinsics import as_bytes, lesser, prefetch
from treejit.runtime.vectors import LANES

MISSING_BIN = 0


class BestEdgeGrower(BestCutGrower):
    bins: Bins

    @classmethod
    def of(cls, bins: Bins, max_features: int, **shared: Any) -> "BestEdgeGrower":
        return cls(first_list=1, bins=bins, max_features=max_features, **shared)

    @kernel
    def read_keys(self, frame: Frame, column: int) -> Ints:
        keys = self.keys.resize(frame.size)
        members = self.row_list(frame, 0)
        if self.job.n_levels[column]:  # A column of many levels has no bins.
            self.job.columns.gather(column, members, keys)
            return keys
        codes, stride = self.bins.column_bytes(column)
        for slot in range(len(members)):
            row_bin = codes[payload_of(members[slot]) * stride]
            keys[slot] = MISSING if row_bin == MISSING_BIN else row_bin
        return keys

    @inline
    def chosen_edge(self, low: int, high: int) -> int:
        """Of the edges between two bins, which divide the node's rows alike."""
        return (low + high - 1) // 2

    @inline
    def place_cut(self, node: Node, low: int, high: int) -> None:
        edges = self.bins.column_edges(self.column)
        if high == MISSING:
            node.low = edges[low]
            node.high = MISSING
        else:
            node.low = edges[self.chosen_edge(low, high)]
            node.high = 0


class RandomEdgeGrower(BestEdgeGrower, RandomCutGrower):
    @inline
    def draw_cut(self, column: int, low: int, high: int, share: float) -> int:
        return whole_cut(low, high, share)

    @inline
    def chosen_edge(self, low: int, high: int) -> int:
        return self.cut


class RowwiseBestEdgeGrower(BestEdgeGrower, RowwiseGrower):
    pass


class RowwiseRandomEdgeGrower(RandomEdgeGrower, RowwiseGrower):
    pass


class ExtraGrower(RandomEdgeGrower, LaneCutGrower):
    places: Buffer[Ints]  # By lane: the byte of the bins' words that holds the first row's bin.

    @classmethod
    def of(cls, bins: Bins, max_features: int, **shared: Any) -> "BestEdgeGrower":
        return super().of(bins, max_features, lanes=Lanes.blank(), **shared)

    @inline
    def key_of(self, value: float) -> int:
        return MISSING if value == MISSING_BIN else int(value)

    @inline
    def value_of(self, key: int) -> float:
        return 1.0 * key

    @inline
    def read_lanes(self, columns: Ints, members: Ints, values: Floats) -> None:
        """Spare lanes repeat the last column, so that the inner loop has a fixed length."""
        places = self.places.resize(LANES)
        for lane in range(LANES):
            places[lane] = self.bins.place_of(columns[lesser(lane, len(columns) - 1)])
        codes = as_bytes(self.bins.words)
        stride = GROUP * self.bins.tile
        for slot in range(len(members)):
            later = members[lesser(slot + LOOK_AHEAD, len(members) - 1)]
            prefetch(codes, payload_of(later) * stride + places[0])
            own = codes[payload_of(members[slot]) * stride :]
            for lane in range(LANES):
                values[LANES * slot + lane] = own[places[lane]]
