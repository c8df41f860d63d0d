"""CART's histograms for a sparse table, from its rows' listed bins."""

from treejit.grow.kernels.binned import BinnedCartGrower
from treejit.grow.kernels.records import Frame
from treejit.primitives.cells import clear
from treejit.primitives.entries import payload_of
from treejit.primitives.sparse import BinLists
from treejit.runtime import inline, kernel


class SparseCartGrower(BinnedCartGrower):
    lists: BinLists  # By row.

    @inline
    def wants_help(self, frame: Frame) -> bool:
        return False  # A row's list has all its columns, so threads cannot share them out.

    @kernel
    def fill_all(self, frame: Frame) -> None:
        criterion = self.criterion
        width = criterion.width
        offsets = self.bins.offsets
        histogram = clear(self.histogram(0))
        total = clear(self.left.span())
        members = self.row_list(frame, 0)
        for slot in range(len(members)):
            criterion.add_row(total, slot)
            columns, codes = self.lists.listed(payload_of(members[slot]))
            for i in range(len(columns)):
                criterion.add_row(histogram[(offsets[columns[i]] + codes[i]) * width :], slot)
        for column in range(self.job.columns.n_columns):
            cells = self.column_cells(column)
            blank = self.lists.blanks[column]
            for field in range(width):
                rest = total[field]
                for b in range(self.bins.n_bins[column]):
                    rest -= cells[b * width + field]
                cells[blank * width + field] += rest
