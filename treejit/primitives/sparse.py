"""Lists the bins of a sparse table, so that histograms can skip the rest.

Most of a column's rows are in one bin, its *blank*. A histogram takes only the listed bins, and then gives each blank
what is left of the node's total.
"""

import numpy as np
from scipy.sparse import csc_array

from treejit.primitives.binning import GROUP, Bins, fill_words, new_words
from treejit.primitives.keys import MISSING, Columns, column_keys, floats_to_keys
from treejit.primitives.packed import PackedArray, PackedColumns
from treejit.runtime import Bytes, Ints, Ints32, Struct, entry, inline
from treejit.runtime.intrinsics import lesser

MOST_LISTED = 0.15  # Of all cells. With more, it is as quick to read every bin.


class BinLists(Struct):
    """The bins that are not blank, in a list for each column or, once transposed, for each row."""

    blanks: Bytes  # By column.
    starts: Ints  # By list, and one more.
    places: Ints32  # The rows of a column's bins, or the columns of a row's.
    codes: Bytes  # The bins.

    @inline
    def listed(self, which: int) -> tuple[Ints32, Bytes]:
        start = self.starts[which]
        stop = self.starts[which + 1]
        return self.places[start:stop], self.codes[start:stop]

    def by_row(self, n_rows: int) -> "BinLists":
        rows = csc_array((self.codes, self.places, self.starts), (n_rows, len(self.blanks))).tocsr()
        starts = rows.indptr.astype(np.int64)
        return BinLists(blanks=self.blanks, starts=starts, places=rows.indices.astype(np.int32), codes=rows.data)

    def columns(self) -> np.ndarray:
        """That of each listed bin."""
        return np.arange(len(self.blanks)).repeat(np.diff(self.starts))


def bin_rows(bins: Bins, columns: Columns, tile: int, n_threads: int) -> BinLists | None:
    """Set `bins.words`. Returns the lists too, if the table is sparse enough."""
    lists = list_bins(bins, columns)
    if lists is None:
        fill_words(bins, columns, tile, n_threads)
        return None
    words = new_words(bins, columns.n_rows, tile)
    width = GROUP * tile
    blanks = np.zeros(len(words) * width, np.uint8)
    blanks[: columns.n_columns] = lists.blanks
    words[:] = blanks.view(np.int64).reshape(-1, 1, tile)
    tiles, within = np.divmod(lists.columns(), width)
    words.view(np.uint8)[tiles, lists.places, within] = lists.codes
    return lists


def list_bins(bins: Bins, columns: Columns) -> BinLists | None:
    """By column, or None unless the table is sparse enough."""
    if not isinstance(columns, PackedColumns):
        return None
    arrays = [array for array, _ in columns.stored]
    sizes = np.array([len(array.rows if isinstance(array, PackedArray) else array) for array in arrays])
    if sizes.sum() > MOST_LISTED * columns.n_rows * columns.n_columns:
        return None
    rows = []
    keys = []  # Each column's start with its blank.
    for column, array in enumerate(arrays):
        if isinstance(array, PackedArray):
            rows.append(array.rows)
            keys.append(floats_to_keys(array.values.astype(np.float64)))
        else:
            rows.append(np.arange(columns.n_rows, dtype=np.int32))
            keys.append(np.append(MISSING, column_keys(columns, column)))
    starts = np.append(0, sizes.cumsum())
    blanks = np.empty(len(sizes), np.uint8)
    codes = np.empty(starts[-1], np.uint8)
    _find_bins(bins, np.concatenate(keys), starts, blanks, codes)
    return BinLists(blanks=blanks, starts=starts, places=np.concatenate(rows), codes=codes)


@entry
def _find_bins(bins: Bins, keys: Ints, starts: Ints, blanks: Bytes, codes: Bytes) -> None:
    for column in range(len(blanks)):
        last = bins.n_bins[column] - 1  # 0 for a column that is left out.
        own = keys[starts[column] + column :]
        blanks[column] = lesser(bins.bin_of_key(column, own[0]), last)
        for i in range(starts[column + 1] - starts[column]):
            codes[starts[column] + i] = lesser(bins.bin_of_key(column, own[1 + i]), last)
