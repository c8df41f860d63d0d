"""The two passes over the rows that a search asks for: nodes' histograms, and finer cells in place of some bins."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from treejit.data.targets import Target
from treejit.distributed.blocks import Block, Edges, Ticket
from treejit.distributed.draws import Draw
from treejit.distributed.grouping import ROOT_ALONE, Paths, ungrouped
from treejit.distributed.kernels.grouping import Grouping
from treejit.distributed.kernels.rows import BIN, COLUMN, ROW_BY_ROW, Counter, count_node, count_ranges
from treejit.distributed.tasks import BYTES_PER_PASS, Sums, batches, each, total
from treejit.grow.criteria import criterion_maker
from treejit.grow.kernels.criteria.base import COUNT, HIGHEST, LOWEST, TOTAL
from treejit.grow.kernels.zoom import LEAST_BITS, MOST_BITS
from treejit.primitives.keys import LARGEST, MISSING
from treejit.tree.flat import offsets

BYTES_PER_SUMMARY = 100
KEYS_PER_PASS = 200_000  # If the cells in question hold more rows, they are divided instead of listed.
KEYS_PER_CELL = 16  # A cell with no more rows is always listed.


@dataclass
class Cells:
    """Sums of the rows whose key in a column is from `low` to `high`, in order. A column starts with its missing."""

    column: np.ndarray
    bin: np.ndarray
    low: np.ndarray
    high: np.ndarray
    sums: np.ndarray

    def __getitem__(self, chosen: Any) -> "Cells":
        return Cells(*(array[chosen] for array in vars(self).values()))

    def joined(self, other: "Cells") -> "Cells":
        both = Cells(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))
        return both[np.lexsort((both.high, both.column))]


def empty_cells(edges: Edges) -> Cells:
    """The cells of a histogram, without their sums. A level's key is its code."""
    sizes = np.diff(edges.cell_offsets[: len(edges.n_levels) + 1])
    column = np.arange(len(sizes)).repeat(sizes)
    bins = np.arange(len(column)) - edges.cell_offsets[column]
    is_level = edges.n_levels[column] > 0
    high = np.where(is_level & (bins > 0), bins - 1, edges.edges[column, bins * ~is_level])
    low = np.where(is_level | (bins == 0), high, np.roll(high, 1) + 1)
    return Cells(column, bins, low, high, np.empty((len(column), 0)))


@dataclass
class Tally:
    """One block's part in one tree."""

    counter: Counter
    grouping: Grouping
    target: Target


@dataclass(frozen=True)
class Counting:
    """What every task of a pass needs: which rows count, the leaf that each is in, and what a cell holds."""

    criterion: str
    width: int
    n_cells: int  # In a histogram.
    draw: Draw
    ticket: Ticket = field(default_factory=Ticket)
    paths: Paths = ROOT_ALONE

    @contextmanager
    def open(self, block: Block, nodes: list[int]) -> Iterator[tuple[Tally, list[np.ndarray]]]:
        """Yields the rows of each of these leaves too."""
        with block.resume(self.ticket, partial(self._start, block)) as tally:
            yield tally, self.paths.rows_of(nodes, tally.grouping)

    def _start(self, block: Block) -> Tally:
        rows, target = self.draw.rows(block)
        edges = block.edges
        counted = replace(target, classes=None) if self.criterion == "squared_error" else target
        counter = Counter(
            criterion=criterion_maker(self.criterion, counted, is_whole=False)(),
            columns=block.columns(edges.order),
            bins=block.bins(),
            n_levels=edges.n_levels,
            offsets=edges.cell_offsets,
        )
        return Tally(counter, ungrouped(counter.columns, rows), target)

    def empty_summaries(self, count: int) -> np.ndarray:
        summaries = np.zeros((count, 2 * (TOTAL + max(self.width, 4))))
        summaries[:, LOWEST] = np.inf
        summaries[:, HIGHEST] = -np.inf
        return summaries


@dataclass
class Count:
    """What is asked about one node, and then the answer."""

    node: int
    centre: float
    column: int  # Whose least and greatest key are wanted, or -1.
    fills: bool

    summary: Any = None
    ends: Any = None
    histogram: Any = None


def count(counting: Counting, blocks: list[Any], counts: Sequence[Count]) -> None:
    """Fill in their answers."""
    size = 8 * counting.width * counting.n_cells
    for batch in batches([size * own.fills + BYTES_PER_SUMMARY for own in counts], BYTES_PER_PASS):
        asked = [Count(own.node, own.centre, own.column, own.fills) for own in counts[batch]]  # And nothing else.
        sums = total(each(_count, blocks, counting=counting, asked=asked))
        totals, filled = sums.added
        least_y, lows = sums.least
        greatest_y, highs = sums.most
        summaries = np.column_stack([least_y, greatest_y, totals])
        histograms = iter(filled)
        for own, summary, low, high in zip(counts[batch], summaries, lows, highs, strict=True):
            own.summary = summary
            own.ends = (low, high)
            own.histogram = next(histograms) if own.fills else None


def _count(block: Block, counting: Counting, asked: list[Count]) -> Sums:
    summaries = counting.empty_summaries(len(asked))
    ends = np.tile([LARGEST, MISSING], (len(asked), 1))
    histograms = np.zeros((sum(own.fills for own in asked), counting.n_cells, counting.width))
    unused = iter(histograms)
    with counting.open(block, [own.node for own in asked]) as (tally, groups):
        for own, rows, summary, own_ends in zip(asked, groups, summaries, ends, strict=True):
            histogram = next(unused) if own.fills else np.empty(0)
            if len(rows):
                count_node(tally.counter, rows, own.centre, own.column, summary, own_ends, histogram)
    return Sums(
        added=[summaries[:, COUNT:], histograms],
        least=[summaries[:, LOWEST], ends[:, 0]],
        most=[summaries[:, HIGHEST], ends[:, 1]],
    )


@dataclass
class Question:
    """Which of a node's cells to divide, and the number of rows in each."""

    node: int
    centre: float
    cells: Cells
    n_rows: np.ndarray

    @property
    def answer_bytes(self) -> int:
        """Roughly."""
        return 8 * (self.cells.sums.shape[1] + 4) * int(self.n_rows.clip(max=2**MOST_BITS).sum())


@dataclass
class Plan:
    """How to divide a question's cells."""

    node: int
    centre: float
    ranges: np.ndarray  # One for each cell, as the kernel reads them.
    sizes: np.ndarray  # The number of finer cells in each range; 0 if its rows are listed.
    n_items: int  # Finer cells and listed rows.


def refine(counting: Counting, blocks: list[Any], questions: Sequence[Question]) -> list[Cells]:
    """Finer cells in place of each question's: none empty, and each from its least key to its greatest."""
    lists_all = sum(question.n_rows.sum() for question in questions) <= KEYS_PER_PASS
    plans = [_plan(question, lists_all) for question in questions]
    answers = []
    for batch in batches([8 * (counting.width + 2) * plan.n_items for plan in plans], BYTES_PER_PASS):
        asked = plans[batch]
        found = total(each(_refine, blocks, counting=counting, plans=asked))
        origin, low, high, sums = _fine_cells(found, np.concatenate([plan.sizes for plan in asked]))
        ranges = np.concatenate([plan.ranges for plan in asked])
        fine = Cells(ranges[origin, COLUMN], ranges[origin, BIN], low, high, sums)
        ends = origin.searchsorted(offsets(np.array([len(plan.ranges) for plan in asked]))).tolist()
        answers += [fine[start:stop] for start, stop in pairwise(ends)]
    return answers


def _plan(question: Question, lists_all: bool) -> Plan:
    """A range gets a finer cell for about every four rows. Its keys are halved, since their span may overflow."""
    cells = question.cells
    n_rows = question.n_rows
    bits = np.frexp(n_rows // 4)[1].clip(LEAST_BITS, MOST_BITS)
    shift = (np.frexp((cells.high >> 1) - (cells.low >> 1))[1] + 1 - bits).clip(0).astype(np.int64)
    is_divided = (n_rows > KEYS_PER_CELL) & (not lists_all)
    sizes = np.where(is_divided, (cells.high >> shift) - (cells.low >> shift) + 1, 0)
    first = np.where(sizes, offsets(sizes)[:-1], ROW_BY_ROW)
    ranges = np.column_stack([cells.column, cells.bin, cells.low, cells.high, shift, first])
    return Plan(question.node, question.centre, ranges, sizes, np.where(sizes, sizes, n_rows).sum())


def _refine(block: Block, counting: Counting, plans: list[Plan]) -> Sums:
    n_cells = sum(plan.sizes.sum() for plan in plans)
    first_cell = 0
    first_range = 0
    cells = np.zeros((n_cells, counting.width))
    ends = np.tile([LARGEST, MISSING], (n_cells, 1))
    with counting.open(block, [plan.node for plan in plans]) as (tally, groups):
        counter = tally.counter
        summary = counting.empty_summaries(1)
        counter.found.resize(0)
        counter.found_cells.resize(0)
        for plan, rows in zip(plans, groups, strict=True):
            own_cells = cells[first_cell:]
            own_ends = ends[first_cell:]
            count_ranges(counter, rows, plan.centre, plan.ranges, first_range, summary, own_cells, own_ends)
            first_cell = first_cell + plan.sizes.sum()
            first_range = first_range + len(plan.ranges)
        ranges_and_keys = counter.found.span().reshape(-1, 2).copy()
        row_sums = counter.found_cells.span().reshape(-1, counting.width).copy()
    return Sums(added=[cells], least=[ends[:, 0]], most=[ends[:, 1]], listed=[ranges_and_keys, row_sums])


def _fine_cells(found: Sums, sizes: np.ndarray) -> tuple[np.ndarray, ...]:
    """The range, the least and greatest key and the sums of every cell, in order. Rows of one key share a cell."""
    is_used = found.least[0] <= found.most[0]
    (rows, row_sums) = found.listed
    origin = np.append(np.arange(len(sizes)).repeat(sizes)[is_used], rows[:, 0])
    low, high = (np.append(ends[0][is_used], rows[:, 1]) for ends in (found.least, found.most))
    order = np.lexsort((low, origin))
    origin = origin[order]
    low = low[order]
    high = high[order]
    starts = np.flatnonzero((origin != np.append(-1, origin[:-1])) | (low != np.roll(low, 1)))
    sums = np.add.reduceat(np.concatenate([found.added[0][is_used], row_sums])[order], starts)
    return origin[starts], low[starts], high[starts], sums
