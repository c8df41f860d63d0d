"""A training table, and any validation set after it, as the bins that boosters read. Many boosters can share one."""

import copy
from functools import cached_property

import numpy as np

from treejit.data.columns import CategoryColumn
from treejit.data.features import Features
from treejit.data.offsets import read_offsets
from treejit.data.schema import Schema
from treejit.data.tables import Table
from treejit.data.targets import Target
from treejit.grow.edges import quantile_bins
from treejit.grow.folds import content_order
from treejit.grow.growth import Layout
from treejit.learners.boosting.kernels.codes import copy_by_column
from treejit.learners.boosting.kernels.loss import RowLoss
from treejit.learners.boosting.kernels.records import UNSEEN_BIN
from treejit.learners.boosting.losses.base import Loss, Start
from treejit.learners.boosting.setup import row_loss
from treejit.learners.boosting.starting import start_in_memory
from treejit.primitives.binning import MOST_LEVELS, code_columns, empty_bins, fill_words, finish_bins, tile_for
from treejit.primitives.keys import BLOCK, KEY, LARGEST, MISSING, UNSEEN, Columns, Stored, column_keys
from treejit.primitives.sparse import list_bins
from treejit.runtime.threads import run_ranges

MOST_ROWS = 2**28 - 1  # It leaves the hessian 7 bits beside the count of rows.
WHOLE_WEIGHT = 2.0**61


def check_size(n_rows: int) -> None:
    if n_rows > MOST_ROWS:
        raise ValueError(f"X has {n_rows:,} rows, and boosting's limit is {MOST_ROWS:,}. Fit on a sample.")


def most_bins(schema: Schema, max_bins: int) -> int:
    """A long ordered category leaves the last bin to the labels that only validation rows have."""
    orders = [column for column in schema.columns if isinstance(column, CategoryColumn) and column.ordered]
    is_long = any(column.n_codes >= UNSEEN_BIN for column in orders)
    return min(max_bins, UNSEEN_BIN - is_long)


class BinnedTable(Layout):
    def __init__(
        self, features: Features, target: Target, max_bins: int, n_threads: int, offset: int | None = None
    ) -> None:
        check_size(features.n_rows)
        super().__init__(features, target, features.tie_order(n_threads))
        self.n_threads = n_threads
        self.offset = offset  # The feature that is added to the scores.
        self.bins = quantile_bins(self, most_bins(features.schema, max_bins), n_threads)
        self._bin_rows()
        self.parts = [(self.columns, target)]
        self.groups: np.ndarray | None = None  # By training row: the code of a group that is held out together.
        self.predicted = features  # The training rows as prediction encodes them.
        self.validation: tuple[Table, Target, str, bool] | None = None
        self.validation_has_counts = False  # Whether its weights are numbers of observations.

    def _bin_rows(self) -> None:
        """Histograms read a sparse table's lists, and any other table's words."""
        self.bins.n_rows = self.features.n_rows
        self._lists = list_bins(self.bins, self.columns)
        self.row_lists = self._lists.by_row(self.features.n_rows) if self._lists else None
        if not self._lists:
            fill_words(self.bins, self.columns, tile_for(len(self.order)), self.n_threads)

    def add_validation(self, table: Table, target: Target, owner: str, has_counts: bool) -> None:
        """Call this before anything else. A column that training left blank may hold anything in these rows."""
        self.validation = table, target, owner, has_counts
        self.validation_has_counts = has_counts
        is_read = self.bins.n_bins[: len(self.order)] > 2
        for column in np.flatnonzero(~is_read).tolist():
            is_read[column] = column_keys(self.columns, column).max() != MISSING
        read = iter(self.features.schema.encode(table, self.order[is_read].tolist(), self.n_threads, owner).stored)
        blank = np.full(table.n_rows, MISSING), KEY
        self.parts.append((Columns.of([next(read) if flag else blank for flag in is_read], table.n_rows), target))

    def coarser(self, max_bins: int) -> "BinnedTable":
        """The same rows with an evenly spaced part of each column's edges. Boosters on both then cut at no more places
        than prediction can code in a byte."""
        too_fine = np.flatnonzero((self.n_levels == 0) & (self.bins.n_bins[: len(self.order)] > max_bins + 1))
        if not len(too_fine):
            return self
        bins = empty_bins(len(self.order))
        bins.edges[:] = self.bins.edges
        bins.n_bins[:] = self.bins.n_bins
        for column in too_fine.tolist():
            kept = np.arange(1, max_bins) * (bins.n_bins[column] - 1) // max_bins
            bins.edges[column, 1:max_bins] = bins.edges[column, kept]
            bins.edges[column, max_bins:] = LARGEST
            bins.n_bins[column] = max_bins + 1
        finish_bins(bins)
        table = copy.copy(self)
        table.bins = bins
        table._bin_rows()
        vars(table).pop("codes", None)
        return table

    def start(self, loss: Loss, held: np.ndarray | None = None) -> Start:
        """The one that suits the training rows, less any that are held."""
        n_rows = self.features.n_rows
        if held is None or not len(held):
            return start_in_memory(loss, self.target, self.offsets_of(slice(n_rows)))
        rows = np.flatnonzero(held[:n_rows] == 0)
        return start_in_memory(loss, self.target.take(rows), self.offsets_of(rows))

    def row_loss(self, loss: Loss, start: Start, rows: np.ndarray | slice = slice(None)) -> RowLoss:
        weights = self.weights[rows] if len(self.weights) else self.weights
        return row_loss(loss, start, self.targets[rows], weights, self.offsets_of(rows))

    def offsets_of(self, rows: np.ndarray | slice) -> np.ndarray | None:
        return None if self.offset is None else self._offsets[rows]

    @cached_property
    def _offsets(self) -> np.ndarray:
        column = self.order.tolist().index(self.offset)
        name = self.features.schema.names[self.order[column]]
        return np.concatenate([read_offsets(columns.stored[column], name) for columns, _ in self.parts])

    def as_predicted(self, features: np.ndarray, rows: np.ndarray) -> list[Stored]:
        """These features of some training rows, or of some rows of the validation set."""
        if rows[0] < self.features.n_rows:
            stored = [self.predicted.stored[feature] for feature in features.tolist()]
        else:
            rows = rows - self.features.n_rows
            stored = [self.parts[1][0].stored[column] for column in np.argsort(self.order)[features].tolist()]
        return [(array[rows], storage) for array, storage in stored]

    @property
    def has_validation(self) -> bool:
        return len(self.parts) > 1

    @property
    def n_rows(self) -> int:
        return sum(columns.n_rows for columns, _ in self.parts)

    @cached_property
    def targets(self) -> np.ndarray:
        return np.concatenate([target.values for _, target in self.parts])

    @cached_property
    def weights(self) -> np.ndarray:
        """In observations, which is the unit of the L2 term. Empty if all are 1."""
        if all(target.weights is None for _, target in self.parts):
            return np.empty(0)
        parts = [np.ones(len(target.values)) if target.weights is None else target.weights for _, target in self.parts]
        return np.concatenate(parts) / self.target.unit

    @cached_property
    def shares(self) -> np.ndarray:
        """Each training row's part of WHOLE_WEIGHT. Sums of integers do not depend on how threads share the rows."""
        weights = self.target.weights
        if weights is None:
            return np.empty(0, np.int64)
        return np.ceil(weights * (WHOLE_WEIGHT / weights.sum())).astype(np.int64)

    @cached_property
    def ranks(self) -> np.ndarray:
        """Each row's place in the order that random draws go by."""
        ranks = np.zeros(self.n_rows, np.int32)
        ranks[content_order(self)] = np.arange(self.features.n_rows)
        return ranks

    @cached_property
    def codes(self) -> np.ndarray:
        """(columns, rows): the bins."""
        codes = np.empty((len(self.order), self.n_rows), np.uint8)
        first = self.features.n_rows  # Of a validation set.

        def copy_rows(start: int, stop: int) -> None:
            copy_by_column(self.bins, len(codes), start, stop, codes.ravel())

        if self._lists:
            codes[:, :first] = self._lists.blanks[:, None]
            codes[self._lists.columns(), self._lists.places] = self._lists.codes
        else:
            run_ranges(copy_rows, first, len(codes), self.n_threads)
        for columns, _ in self.parts[1:]:
            self._code(columns, codes.ravel()[first:])
            for column in self._ordered_categories.tolist():
                codes[column, first:][column_keys(columns, column) == UNSEEN] = UNSEEN_BIN
        return codes

    @cached_property
    def wide_codes(self) -> np.ndarray:
        """The same for the columns with too many levels for a byte."""
        codes = []
        for column in np.flatnonzero(self.n_levels > MOST_LEVELS).tolist():
            keys = np.concatenate([column_keys(columns, column) for columns, _ in self.parts])
            codes.append((np.where(keys == UNSEEN, self.n_levels[column], keys.clip(-1)) + 1).astype(np.int32))
        return np.array(codes, np.int32)

    @cached_property
    def has_strays(self) -> np.ndarray:
        """Flags the columns with levels or missing values, of which a node's sampled rows may lack some."""
        flags = (self.n_levels > 0) | (self.codes.min(axis=1) == 0)
        flags[self._ordered_categories] = True
        return flags.view(np.uint8)

    @property
    def _ordered_categories(self) -> np.ndarray:
        columns = [self.features.schema.columns[feature] for feature in self.order.tolist()]
        return np.flatnonzero([isinstance(column, CategoryColumn) and column.ordered for column in columns])

    def _code(self, columns: Columns, out: np.ndarray) -> None:
        def code_rows(start: int, stop: int) -> None:
            scratch = np.empty(2 * BLOCK, np.int64)
            code_columns(self.bins, columns, self.n_levels, start, stop, scratch, out, self.n_rows)

        run_ranges(code_rows, columns.n_rows, columns.n_columns, self.n_threads)
