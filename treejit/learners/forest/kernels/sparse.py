"""A forest's histograms for a sparse table, from its columns' listed bins where those are fewer than the node's."""

from treejit.grow.kernels.records import Frame
from treejit.learners.forest.kernels.grower import ForestGrower
from treejit.primitives.cells import clear
from treejit.primitives.entries import payload_of, slot_of
from treejit.primitives.sparse import BinLists
from treejit.runtime import Buffer, Floats, Ints, Ints32, inline, kernel
from treejit.runtime.intrinsics import add_vector


class SparseForestGrower(ForestGrower):
    lists: BinLists  # By column.
    slots: Ints32  # By row: 1 more than its slot if it is in `marked`, or else 0.
    marked: Buffer[Ints]  # The rows of the node in hand.
    totals: Buffer[Floats]  # By channel.

    @inline
    def open_lanes(self, frame: Frame) -> bool:
        if not self.lanes.open(self.criterion, self.listed, self.n_slots):
            return False
        self.mark(self.row_list(frame, 0))
        return True

    @kernel
    def mark(self, members: Ints) -> None:
        lanes = self.lanes
        slots = self.slots
        marked = self.marked.span()
        for i in range(len(marked)):
            slots[marked[i]] = 0
        marked = self.marked.resize(len(members))
        for i in range(len(members)):
            marked[i] = payload_of(members[i])
            slots[marked[i]] = 1 + slot_of(members[i])
        totals = clear(self.totals.resize(lanes.n_channels + 1))
        for channel in range(0, lanes.n_channels, 2):
            pairs = lanes.pairs.span()[channel * lanes.n_slots :]
            for i in range(len(members)):
                slot = slot_of(members[i])
                add_vector(totals, channel, (pairs[2 * slot], pairs[2 * slot + 1]))

    @inline
    def fill_lanes(self, columns: Ints, members: Ints) -> None:
        n_listed = 0
        for position in range(len(columns)):
            n_listed += len(self.lists.listed(columns[position])[0])
        if n_listed > len(columns) * len(members):
            self.lanes.fill(self.bins, columns, members)
            return
        for position in range(len(columns)):
            for channel in range(0, self.lanes.n_channels, 2):
                self.add_listed(columns[position], self.lanes.cells_of(position, channel), channel)

    @kernel
    def add_listed(self, column: int, cells: Floats, channel: int) -> None:
        """Fill the column's histogram of this even channel and the next."""
        pairs = self.lanes.pairs.span()[channel * self.lanes.n_slots :]
        slots = self.slots
        first_rest = self.totals.span()[channel]
        second_rest = self.totals.span()[channel + 1]
        rows, codes = self.lists.listed(column)
        for i in range(len(rows)):
            slot = slots[rows[i]] - 1
            if slot >= 0:
                add_vector(cells, 2 * codes[i], (pairs[2 * slot], pairs[2 * slot + 1]))
                first_rest -= pairs[2 * slot]
                second_rest -= pairs[2 * slot + 1]
        add_vector(cells, 2 * self.lists.blanks[column], (first_rest, second_rest))
