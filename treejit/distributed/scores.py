"""The workers' side of boosting. Its only state is each block's scores: a task's result, which Dask can compute
again from the trees."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from treejit.data.schema import Schema
from treejit.distributed.blocks import Block, Ticket
from treejit.distributed.draws import Chance, Draw
from treejit.distributed.grouping import Paths, regroup, ungrouped
from treejit.distributed.kernels.boosting import evaluate, fill_rows, start_rows
from treejit.distributed.starting import block_offsets
from treejit.distributed.tasks import Sums
from treejit.learners.boosting.kernels.records import Leaf, Problem
from treejit.learners.boosting.kernels.shard import Shard
from treejit.learners.boosting.kernels.team import Team
from treejit.learners.boosting.losses.base import Loss, Start
from treejit.learners.boosting.losses.custom import Custom, summed_losses
from treejit.learners.boosting.setup import loss_fields, row_loss
from treejit.primitives.binning import MOST_LEVELS
from treejit.tree.flat import Tree


class Gradients(NamedTuple):
    """Those that one tree grows on: their output, their units as integers, and the seed of the subsample."""

    output: int
    gradient_unit: float
    hessian_unit: float
    seed: int


@dataclass
class Scores:
    """A block's raw predictions after some round."""

    by_output: np.ndarray  # (outputs, rows)
    sums: Sums  # The losses, the weight in each leaf of the last trees, and each output's largest gradient and hessian.

    def __sizeof__(self) -> int:
        return self.by_output.nbytes


@dataclass(frozen=True)
class RowSide:
    """What a worker needs to make a block into a `Shard`."""

    rules: dict[str, Any]
    loss: Loss
    start: Start
    held: Draw
    weight_unit: float
    offset: int | None
    ticket: Ticket = field(default_factory=Ticket)

    def open(self, block: Block) -> AbstractContextManager["Work"]:
        return block.resume(self.ticket, partial(Work, block, self))


class Work:
    """What a block keeps from pass to pass, to save time. All of it follows from the block and its scores."""

    def __init__(self, block: Block, side: RowSide) -> None:
        n_ranked = block.n_rows if side.rules["subsample"] < 1 else 0
        wide = block.edges.order[side.rules["n_levels"] > MOST_LEVELS].tolist()
        weights = np.empty(0) if block.target.weights is None else block.target.weights / side.weight_unit
        self.loss = side.loss
        self.rows = row_loss(side.loss, side.start, block.target.values, weights)
        self.problem = Problem(
            team=Team.of(1),
            held=side.held(block)[0],
            ranks=np.arange(block.first, block.first + n_ranked, dtype=np.int32),
            pairs=np.empty(2 * block.n_rows, np.int64),
            bins=block.bins(),
            wide_codes=np.array([block.stored[feature][0] + 1 for feature in wide], np.int32),
            **loss_fields(side.loss, self.rows),
            **side.rules,
        )
        self.shard: Any = Shard(problem=self.problem)
        self.members = np.empty(block.n_rows, np.int64)
        self.grouping = ungrouped(block.columns(block.edges.order), self.members)
        self.scores: np.ndarray | None = None  # Those that the rows' gradients are for.
        self.gradients: Gradients | None = None  # Those of the tree in hand.

    def move_to(self, scores: np.ndarray, earlier: np.ndarray) -> np.ndarray:
        """Get the gradients at these scores. Returns the training and the validation loss or, if the loss is the
        user's function, their rise since the `earlier` scores."""
        self.scores = scores
        self.gradients = None
        self.rows.scores = self.problem.scores = scores.ravel()
        if isinstance(self.loss, Custom):
            rises = self.loss.advance(self.rows, earlier.ravel())
            evaluate(self.shard)
            return summed_losses(rises, self.rows.weights, self.problem.held)
        evaluate(self.shard)
        return self.problem.block_losses.reshape(-1, 2).sum(axis=0)

    def start_tree(self, scores: np.ndarray, gradients: Gradients) -> None:
        if scores is not self.scores:
            self.move_to(scores, scores)
        start_rows(self.shard, *gradients)
        self.gradients = gradients
        sampled = self.members[: self.shard.n_sampled]
        sampled[:] = self.shard.rows.span()[: len(sampled)]
        regroup(self.grouping, sampled)

    def sampled_weights(self, block: Block, seed: int) -> np.ndarray:
        """Each row's weight, or 0 if the trees of this seed did not grow on it."""
        is_sampled = Chance(self.problem.subsample, seed)(block)[0]
        if len(self.problem.held):
            is_sampled &= self.problem.held == 0
        return block.target.weights * is_sampled


def begin(block: Block, side: RowSide, schema: Schema) -> Scores:
    offsets = block_offsets(block, side.offset, schema)
    scores = row_loss(side.loss, side.start, block.target.values, np.empty(0), offsets).scores.reshape(-1, block.n_rows)
    with side.open(block) as work:
        return Scores(scores, Sums([work.move_to(scores, scores)], most=[work.shard.largest.span().copy()]))


def advance(block: Block, before: Scores, side: RowSide, trees: list[Tree], seed: int, schema: Schema) -> Scores:
    """The scores after one more round, which has a tree for each output, grown with `seed`."""
    scores = np.empty_like(before.by_output)
    covers = []
    with side.open(block) as work:
        weights = None if block.target.weights is None else work.sampled_weights(block, seed)
        for tree, earlier, own in zip(trees, before.by_output, scores, strict=True):
            leaves = block.leaves(tree, schema)
            tree.value[:, 0].take(leaves, out=own, mode="clip")  # The default mode would write to a copy first.
            own += earlier
            if weights is not None:
                covers.append(np.bincount(leaves, weights, tree.node_count))
        losses = work.move_to(scores, before.by_output)
        if isinstance(side.loss, Custom):
            losses += before.sums.added[0]
        return Scores(scores, Sums([losses, *covers], most=[work.shard.largest.span().copy()]))


def report(scores: Scores) -> Sums:
    return scores.sums


def fill(
    block: Block, scores: Scores, side: RowSide, gradients: Gradients, paths: Paths, nodes: list[int], size: int
) -> Sums:
    """Each node's histogram of `size` words, and the sums of all rows."""
    histograms = np.zeros((len(nodes), size), np.int64)
    with side.open(block) as work:
        shard = work.shard
        if work.gradients != gradients:
            work.start_tree(scores.by_output, gradients)
        for rows, histogram in zip(paths.rows_of(nodes, work.grouping), histograms, strict=True):
            shard.partial = histogram
            fill_rows(shard, rows, Leaf(size=len(rows)))
        return Sums([histograms, np.array([shard.gradient, shard.mass, shard.squares])])


def count_held(block: Block, held: Draw) -> Sums:
    """The held rows of each class. Numbers are all of one."""
    is_held, target = held(block)
    if target.classes is None:
        return Sums([np.array([np.count_nonzero(is_held)])])
    return Sums([np.bincount(target.values[is_held > 0], minlength=len(target.classes))])


def weigh(block: Block, held: Draw) -> Sums:
    """The training rows' weight in each class, or their weighted sum, least and greatest; and the held weight."""
    is_held, target = held(block)
    weights = np.ones(block.n_rows) if target.weights is None else target.weights
    rows = np.flatnonzero(is_held == 0) if len(is_held) else slice(None)
    y = target.values[rows]
    own = weights[rows]
    sums = own @ y if target.classes is None else np.bincount(y, own, len(target.classes))
    totals = np.array([own.sum(), weights @ is_held if len(is_held) else 0.0])
    return Sums([sums, totals], [y.min() if len(y) else np.inf], [y.max() if len(y) else -np.inf])
