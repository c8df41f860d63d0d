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
from treejit.runtime.intrinsics import bit_length, greater, lesser, trailing_zeros
from treejit.runtime.vectors import BYTE_LANES, bits_of, load

CLOSED = -math.inf  # The bound of a cell with no cut inside that matters.
OPEN = -1e300  # The bound of a cell that has yet to be scanned.

LEAST_BITS = 3  # A live bin becomes up to 2**bits cells.
MOST_BITS = 6
ROWS_PER_FIELD = 4  # A cell should get this many rows for each number that it holds.


class Zoom(Struct):
    live: Buffer[Bytes]  # By bin: 1 if its bound reaches the best gain.
    n_live: int
    slots: Buffer[Ints32]  # The rows of live bins.
    homes: Buffer[Ints32]  # Their cells.
    keys: Buffer[Ints]  # Those of a block of rows.

    shifts: Buffer[Ints]  # By bin: a key's cell is (key >> shift) + base.
    bases: Buffer[Ints]
    cells: Buffer[Floats]  # The finer histogram.
    edges: Buffer[Ints]  # By cell: its greatest key,
    bounds: Buffer[Floats]  # and what a cut inside it could gain.

    @inline
    def find_bins(self, criterion: CellCriterion, cells: Floats, bounds: Floats, need: float) -> int:
        """Set `live`, and return the rows in those bins."""
        live = self.live.resize(MAX_BINS)
        self.n_live = 0
        n_rows = 0
        live[0] = 0
        for b in range(1, len(bounds)):
            live[b] = bounds[b] > need
            if live[b]:
                self.n_live += 1
                n_rows += int(criterion.rows_in(cells[b * criterion.width :]))
        return n_rows

    @inline
    def find_rows(self, row_bins: Bytes, n_rows: int) -> None:
        """Set `slots`. `row_bins` has each slot's bin, and `n_rows` is what `find_bins` returned."""
        live = self.live.span()
        slots = self.slots.resize(n_rows + 1)
        n_found = 0
        for slot in range(len(row_bins)):
            slots[n_found] = slot
            n_found += live[row_bins[slot]]
        self.slots.resize(n_rows)

    @inline
    def find_rows_in(self, row_bins: Bytes, b: int, n_rows: int) -> Ints32:
        """The same for one bin, whose rows are few. `row_bins` must be a whole number of vectors long."""
        slots = self.slots.resize(n_rows)
        n_found = 0
        for first in range(0, len(row_bins), BYTE_LANES):
            found = bits_of(load(row_bins, first) == b)
            while found:
                slots[n_found] = first + trailing_zeros(found)
                n_found += 1
                found &= found - 1
        return slots

    @kernel
    def subdivide(self, criterion: CellCriterion, bin_edges: Ints, bin_cells: Floats) -> bool:
        """Lay out the cells and fill the closed ones, or return False if the live bins are too small for it."""
        width = criterion.width
        live = self.live.span()
        bits = lesser(bit_length(len(self.slots) // (self.n_live * ROWS_PER_FIELD * width)), MOST_BITS)
        if bits < LEAST_BITS:
            return False
        most = (self.n_live << bits) + 2 * self.n_live + 2
        cells = clear(self.cells.resize(most * width))
        edges = self.edges.resize(most)
        bounds = self.bounds.resize(most)
        shifts = self.shifts.resize(MAX_BINS)
        bases = self.bases.resize(MAX_BINS)
        n_cells = 0
        for b in range(len(bin_edges)):
            if live[b]:
                low = bin_edges[b - 1] + 1
                high = bin_edges[b]
                range_bits = bit_length((high >> 1) - (low >> 1)) + 1  # Halved, so that it cannot overflow.
                shift = greater(range_bits - bits, 0)
                first = low >> shift
                last_in_cell = (1 << shift) - 1
                shifts[b] = shift
                bases[b] = n_cells - first
                for i in range((high >> shift) - first + 1):
                    edges[n_cells] = lesser(((first + i) << shift) | last_in_cell, high)
                    bounds[n_cells] = OPEN
                    n_cells += 1
            elif b == 0 or criterion.rows_in(bin_cells[b * width :]) > 0:
                # A run of dead bins shares one cell, but the missing rows keep their own.
                if n_cells <= 1 or bounds[n_cells - 1] != CLOSED:
                    n_cells += 1
                edges[n_cells - 1] = bin_edges[b]
                bounds[n_cells - 1] = CLOSED
                accumulate(cells[(n_cells - 1) * width : n_cells * width], bin_cells[b * width :], 1.0)
        self.edges.resize(n_cells)
        self.bounds.resize(n_cells)
        return True

    @kernel
    def keys_at(self, columns: Columns, column: int, members: Ints, slots: Ints32) -> Ints:
        """The column's keys at these slots. With no `members`, slots are rows."""
        keys = self.keys.resize(len(slots))
        for i in range(len(slots)):
            keys[i] = members[slots[i]] if len(members) else slots[i]
        columns.gather(column, keys, keys)
        return keys

    @kernel
    def fill(self, criterion: CellCriterion, columns: Columns, column: int, members: Ints, row_bins: Bytes) -> None:
        """Add the rows of the live bins to their cells."""
        shifts = self.shifts.span()
        bases = self.bases.span()
        cells = self.cells.span()
        width = criterion.width
        self.homes.resize(len(self.slots))
        for first in range(0, len(self.slots), BLOCK):
            slots = self.slots.span()[first : lesser(first + BLOCK, len(self.slots))]
            homes = self.homes.span()[first:]
            keys = self.keys_at(columns, column, members, slots)
            for i in range(len(slots)):
                b = row_bins[slots[i]]
                homes[i] = (keys[i] >> shifts[b]) + bases[b]
            for i in range(len(slots)):
                criterion.add_row(cells[homes[i] * width :], slots[i])

    @inline
    def keep_live(self, need: float) -> int:
        """Move the rows of cells whose bound exceeds `need` to the front of `slots`, and return their number."""
        slots = self.slots.span()
        homes = self.homes.span()
        bounds = self.bounds.span()
        n_kept = 0
        for i in range(len(slots)):
            if bounds[homes[i]] > need:
                slots[n_kept] = slots[i]
                n_kept += 1
        return n_kept
