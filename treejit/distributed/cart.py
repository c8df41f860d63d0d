"""Exact CART on a Dask table: scan the summed bins, refine those that may hide a better cut, and scan again."""

from collections import deque
from dataclasses import replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np

from treejit.data.features import Features
from treejit.data.schema import Schema
from treejit.data.targets import Target
from treejit.distributed.blocks import Block
from treejit.distributed.cells import Cells, Counting, Question, refine
from treejit.distributed.draws import Chance, Draw, Share
from treejit.distributed.growth import Growth, Shoot
from treejit.distributed.kernels.search import SPLIT, UNSURE, search_cells
from treejit.distributed.table import Binned, SpreadTable
from treejit.distributed.tasks import Parcel, Sums, each, shared, total
from treejit.grow.cart import CartLearner
from treejit.grow.criteria import criterion_maker
from treejit.grow.folds import fold_counts
from treejit.grow.growth import Learner, Limits
from treejit.grow.kernels.binned import BinnedCartGrower
from treejit.grow.kernels.grower import Grower
from treejit.grow.kernels.zoom import Zoom
from treejit.grow.pruning import Path
from treejit.grow.selection import Search, held_out_losses
from treejit.tree.flat import Tree

BYTES_REFINED = 128 * 2**20  # Of finer cells on the client. Those of a whole depth would grow with the table.
TARGETS_SAMPLED = 20_000
MOST_LEAVES = 250_000  # Of a tree that is grown only to be pruned. The client holds it.


class CartGrowth(Growth):
    cuts_between_keys = True

    def make_learner(self) -> Any:
        return partial(CartLearner, criterion=self.counting.criterion, n_threads=1)

    def search(self, shoots: list[Shoot]) -> None:
        unsure = deque((shoot, self.cells_of(shoot)) for shoot in shoots)
        while unsure:
            asked = []
            n_bytes = 0
            while unsure and n_bytes < BYTES_REFINED:
                shoot, cells = unsure.popleft()
                if doubt := self.search_node(shoot, cells):
                    asked.append((shoot, *doubt))
                    n_bytes += doubt[1].answer_bytes
            answers = refine(self.counting, self.blocks, [question for *_, question in asked])
            for (shoot, settled, _), fine in zip(asked, answers, strict=True):
                unsure.appendleft((shoot, settled.joined(fine)))  # First, so that its cells are freed soon.

    def search_node(self, shoot: Shoot, cells: Cells) -> tuple[Cells, Question] | None:
        """If some cells may hide a better cut, returns the others that still matter, and a question about those."""
        self.load(shoot)
        starts = np.append(np.flatnonzero(cells.bin == 0), len(cells.bin))
        live = np.zeros_like(cells.bin)
        outcome = search_cells(self.grower, cells.column[starts[:-1]], starts, cells.low, cells.high, cells.sums, live)
        if outcome == SPLIT:
            self.take_split(shoot, cells)
        if outcome != UNSURE:
            return None
        is_live = live > 0
        matters = np.zeros(len(self.edges.n_levels) + 1, bool)
        matters[cells.column[is_live]] = True
        matters[self.grower.column] = True
        question = Question(shoot.node, shoot.centre, cells[is_live], live[is_live])
        return cells[matters[cells.column] & ~is_live], question


class SpreadCart(Learner):
    """In place of lists of rows it takes draws."""

    def __init__(self, table: SpreadTable, criterion: str, search: Search) -> None:
        if criterion == "poisson":
            table.check_counts("criterion")
        sample = table.sample
        super().__init__(sample.features, sample.target, sample.order, criterion_maker(criterion, sample.target, False))
        self.table = table
        self.criterion = criterion
        self.alpha = 0.0 if search.rule else search.least_alpha  # A rule reads the whole pruning path.

    @cached_property
    def binned(self) -> Binned:
        return self.table.binned()

    def make_grower(self, **shared: Any) -> Grower:
        return BinnedCartGrower(first_list=1, bins=self.binned.edges.fill(self.columns, 1), zoom=Zoom(), **shared)

    def trees_at_once(self, n_threads: int) -> int:
        return 1

    def grow(self, limits: Limits, n_threads: int, rows: Any = None) -> Tree:
        alpha = 0.0 if limits.max_leaf_nodes else self.alpha  # The best leaves are chosen before any is pruned.
        if self.table.is_gathered:
            return self.table.on_one_worker(_grow, criterion=self.criterion, limits=limits, draw=rows, alpha=alpha)
        counting = Counting(self.criterion, self.make_criterion().width, self.binned.edges.n_cells, rows or Draw())
        return CartGrowth(self.table, self.binned, counting, self, limits, 0).run(alpha)

    def judge(self, tree: Tree, held: Draw, search: Search, n_threads: int) -> tuple[np.ndarray, float, int]:
        blocks = self.table.blocks
        trees = [shared(tree)] * len(blocks)  # A full tree is too large to go with each task.
        return tuple(total(each(_judge, blocks, trees, schema=self.table.schema, held=held, search=search)).added)


def _grow(
    block: Block, features: Features, n_threads: int, criterion: str, limits: Limits, draw: Draw | None, alpha: float
) -> Tree:
    learner = CartLearner(features, block.target, criterion, n_threads)
    tree = learner.grow(limits, n_threads, draw.rows(block)[0] if draw else None)
    return Path(tree).at_alpha(alpha) if alpha else tree


def _judge(block: Block, parcel: Parcel, schema: Schema, held: Draw, search: Search) -> Sums:
    tree = parcel.content
    rows = np.flatnonzero(held(block)[0])
    return Sums(held_out_losses(tree, block.leaves(tree, schema)[rows], block.target.take(rows), search))


def sampled_target(table: SpreadTable) -> Target:
    """Enough of it to tell whether events are rare and whether some values are wild."""
    values, weights = total(each(_sample_target, table.blocks, share=TARGETS_SAMPLED / table.n_rows)).listed
    if table.classes is None:
        values = np.append(values, [table.y_low, table.y_high])
        weights = np.append(weights, [0.0, 0.0])
    return Target(values, weights, table.classes)


def _sample_target(block: Block, share: float) -> Sums:
    rows = Chance(share).rows(block)[0]
    target = block.target.take(rows)
    return Sums(listed=[target.values, np.ones(len(rows)) if target.weights is None else target.weights])


def spread_folds(n_rows: int, cv: Any, seed: int, event_share: float = 1.0) -> list[tuple[Any, Any]]:
    """Draws to grow on, and to judge by."""
    if cv is not None and (not isinstance(cv, Integral) or int(cv) < 2):
        raise ValueError(f"With a Dask table, cv must be None or a number of folds of 2 or more, not {cv!r:.60}.")
    n_parts, n_used = fold_counts(n_rows, None if cv is None else int(cv), event_share)
    sides = [(seed, part / n_parts, (part + 1) / n_parts, n_parts) for part in range(n_used)]
    return [(Share(*side, inside=False), Share(*side, inside=True)) for side in sides]


def with_bounded_trees(search: Search, n_rows: int) -> Search:
    """The leaf sizes that are tried rise with the table."""
    scale = -(-n_rows // MOST_LEAVES)
    return replace(
        search, limits=[replace(own, min_samples_leaf=own.min_samples_leaf * scale) for own in search.limits]
    )
