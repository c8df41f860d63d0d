"""A finer histogram of one column's live bins.

A bin's bound is loose by about its number of rows. Where the signal is weak that leaves most bins of a large
node live, and one more counting pass rules out nearly all of their rows for far less than sorting them.

    bins     | missing |  dead  |  dead  |    live     |  dead  |
    cells    | missing |     closed      | | | | | | | | closed |
"""

import math

from treejit.grow.kernels.criteria.cells import CellCriterion
from treejit.primitives.binning import MAX_BINS
from treejit.primitives.cells import accumulate, clear
from treejit.primitives.keys import BLOCK, Columns
from treejit.runtime import Buffer, Bytes, Floats, Ints, Ints32, Struct, inline, kernel
from treejit.runtime.intrinsics import bit_length, greater, lesser

CLOSED = -math.inf  # The bound of a cell with no cut inside that matters.
OPEN = -1e300  # The bound of a cell that has yet to be scanned.

LEAST_BITS, MOST_BITS = 3, 6  # A live bin becomes up to 2**bits cells.
ROWS_PER_FIELD = 4  # A cell should get this many rows for each number that it holds.


class Zoom(Struct):
    live: Buffer[Bytes]  # By bin.
    n_live: int
    slots: Buffer[Ints32]  # The rows of live bins.
    homes: Buffer[Ints32]  # Their bins, and then their cells.
    keys: Buffer[Ints]

    shifts: Buffer[Ints]  # By bin: a key's cell is (key >> shift) + base.
    bases: Buffer[Ints]
    cells: Buffer[Floats]
    edges: Buffer[Ints]
    bounds: Buffer[Floats]

    @inline
    def find_bins(self, criterion: CellCriterion, cells: Floats, bounds: Floats, need: float) -> int:
        """Set `live`, and return the rows in those bins."""
        live, self.n_live, n_rows = self.live.resize(MAX_BINS), 0, 0
        live[0] = 0
        for b in range(1, len(bounds)):
            live[b] = bounds[b] > need
            if live[b]:
                self.n_live, n_rows = self.n_live + 1, n_rows + int(criterion.rows_in(cells[b * criterion.width :]))
        return n_rows

    @inline
    def find_rows(self, row_bins: Bytes, n_rows: int) -> None:
        live, slots, n_found = self.live.span(), self.slots.resize(n_rows + 1), 0
        for slot in range(len(row_bins)):
            slots[n_found] = slot
            n_found += live[row_bins[slot]]
        slots, homes = self.slots.resize(n_rows), self.homes.resize(n_rows)
        for i in range(n_rows):
            homes[i] = row_bins[slots[i]]

    @kernel
    def subdivide(self, criterion: CellCriterion, bin_edges: Ints, bin_cells: Floats) -> bool:
        """Lay out the cells and fill the closed ones, or return False if the live bins are too small for it."""
        width, live = criterion.width, self.live.span()
        bits = lesser(bit_length(len(self.slots) // (self.n_live * ROWS_PER_FIELD * width)), MOST_BITS)
        if bits < LEAST_BITS:
            return False
        most = (self.n_live << bits) + 2 * self.n_live + 2
        cells, edges, bounds = clear(self.cells.resize(most * width)), self.edges.resize(most), self.bounds.resize(most)
        shifts, bases, n_cells = self.shifts.resize(MAX_BINS), self.bases.resize(MAX_BINS), 0
        for b in range(len(bin_edges)):
            if live[b]:
                low, high = bin_edges[b - 1] + 1, bin_edges[b]
                shift = greater(bit_length((high >> 1) - (low >> 1)) + 1 - bits, 0)
                shifts[b], bases[b] = shift, n_cells - (low >> shift)
                for i in range((high >> shift) - (low >> shift) + 1):
                    edges[n_cells] = lesser((((low >> shift) + i) << shift) | ((1 << shift) - 1), high)
                    bounds[n_cells] = OPEN
                    n_cells += 1
            elif b == 0 or criterion.rows_in(bin_cells[b * width :]) > 0:
                n_cells += n_cells <= 1 or bounds[n_cells - 1] != CLOSED
                edges[n_cells - 1], bounds[n_cells - 1] = bin_edges[b], CLOSED
                accumulate(cells[(n_cells - 1) * width : n_cells * width], bin_cells[b * width :], 1.0)
        self.edges.resize(n_cells)
        self.bounds.resize(n_cells)
        return True

    @kernel
    def keys_at(self, columns: Columns, column: int, members: Ints, slots: Ints32) -> Ints:
        """With no `members`, slots are rows."""
        keys = self.keys.resize(len(slots))
        for i in range(len(slots)):
            keys[i] = members[slots[i]] if len(members) else slots[i]
        columns.gather(column, keys, keys)
        return keys

    @kernel
    def fill(self, criterion: CellCriterion, columns: Columns, column: int, members: Ints) -> None:
        shifts, bases, cells, width = self.shifts.span(), self.bases.span(), self.cells.span(), criterion.width
        for first in range(0, len(self.slots), BLOCK):
            slots, homes = self.slots.span()[first : lesser(first + BLOCK, len(self.slots))], self.homes.span()[first:]
            keys = self.keys_at(columns, column, members, slots)
            for i in range(len(slots)):
                homes[i] = (keys[i] >> shifts[homes[i]]) + bases[homes[i]]
                criterion.add_row(cells[homes[i] * width :], slots[i])

    @inline
    def keep_live(self, need: float) -> int:
        slots, homes, bounds, n_kept = self.slots.span(), self.homes.span(), self.bounds.span(), 0
        for i in range(len(slots)):
            slots[n_kept] = slots[i]
            n_kept += bounds[homes[i]] > need
        return n_kept
