"""The workers' side of boosting. Its only state is each block's scores: a task's result, which Dask can compute
again from the trees."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from treejit.data.schema import Schema
from treejit.distributed.blocks import Block, Ticket
from treejit.distributed.draws import Draw
from treejit.distributed.grouping import Paths, ungrouped
from treejit.distributed.kernels.boosting import evaluate, fill_rows, start_rows
from treejit.distributed.kernels.rows import draw_uniform
from treejit.distributed.starting import block_offsets
from treejit.distributed.tasks import Sums
from treejit.learners.boosting.kernels.loss import RowLoss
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
    """A block's arrays by output, as in a `RowLoss`, with the weights applied."""

    scores: np.ndarray
    gradients: np.ndarray
    hessians: np.ndarray
    sums: Sums  # The losses, the weight in each leaf of the last trees, and each output's largest gradient and hessian.

    def __sizeof__(self) -> int:
        return self.scores.nbytes + self.gradients.nbytes + self.hessians.nbytes


@dataclass(frozen=True)
class RowSide:
    """What a worker needs to make a block into a `Shard`."""

    rules: dict[str, Any]
    loss: Loss
    start: Start
    held: Draw
    weight_unit: float
    offset: int | None

    def row_loss(self, block: Block, offsets: np.ndarray | None) -> RowLoss:
        weights = np.empty(0) if block.target.weights is None else block.target.weights / self.weight_unit
        return row_loss(self.loss, self.start, block.target.values, weights, offsets)

    def shard(self, block: Block, **by_row: Any) -> Any:
        n_rows = block.n_rows
        n_ranked = n_rows if self.rules["subsample"] < 1 else 0
        wide = block.edges.order[self.rules["n_levels"] > MOST_LEVELS].tolist()
        problem = Problem(
            team=Team.of(1),
            held=self.held(block)[0],
            ranks=np.arange(block.first, block.first + n_ranked, dtype=np.int32),
            pairs=np.empty(2 * n_rows, np.int64),
            bins=block.bins(),
            wide_codes=np.array([block.stored[feature][0] + 1 for feature in wide], np.int32),
            **by_row,
            **self.rules,
        )
        return Shard(problem=problem)

    def sampled_weights(self, block: Block, seed: int) -> np.ndarray:
        """Each row's weight, or 0 if the trees of this seed did not grow on it."""
        chances = np.empty(block.n_rows)
        draw_uniform(seed, block.first, chances)
        is_sampled = chances < self.rules["subsample"]
        if len(is_held := self.held(block)[0]):
            is_sampled &= is_held == 0
        return block.target.weights * is_sampled


def advance(block: Block, before: Scores | None, side: RowSide, trees: list[Tree], seed: int, schema: Schema) -> Scores:
    """The scores after one more round, which has a tree for each output, grown with `seed`."""
    if before is None:
        rows = side.row_loss(block, block_offsets(block, side.offset, schema))
    else:
        rows = side.row_loss(block, None)
        rows.scores[:] = before.scores
    weights = None if block.target.weights is None else side.sampled_weights(block, seed)
    covers = []
    for own, tree in zip(rows.scores.reshape(-1, block.n_rows), trees, strict=False):
        leaves = block.leaves(tree, schema)
        own += tree.value[:, 0].take(leaves)
        if weights is not None:
            covers.append(np.bincount(leaves, weights, tree.node_count))
    shard = side.shard(block, **loss_fields(side.loss, rows))
    if isinstance(side.loss, Custom):
        rises = side.loss.advance(rows, rows.scores if before is None else before.scores)
        losses = summed_losses(rises, rows.weights, shard.problem.held)
        losses += 0.0 if before is None else before.sums.added[0]
        evaluate(shard)
    else:
        evaluate(shard)
        losses = shard.problem.block_losses.reshape(-1, 2).sum(axis=0)
    return Scores(
        rows.scores, rows.gradients, rows.hessians, Sums([losses, *covers], most=[shard.largest.span().copy()])
    )


def report(scores: Scores) -> Sums:
    return scores.sums


def fill(
    block: Block,
    scores: Scores,
    side: RowSide,
    ticket: Ticket,
    gradients: Gradients,
    paths: Paths,
    nodes: list[int],
    size: int,
) -> Sums:
    """Each node's histogram of `size` words, and the sums of all rows."""

    def start() -> Any:
        shard = side.shard(block, n_rows=block.n_rows, gradients=scores.gradients, hessians=scores.hessians)
        start_rows(shard, *gradients)
        sampled = shard.rows.span()[: shard.n_sampled].astype(np.int64)
        return shard, ungrouped(block.columns(block.edges.order), sampled)

    histograms = np.zeros((len(nodes), size), np.int64)
    with block.resume(ticket, start) as (shard, grouping):
        for rows, histogram in zip(paths.rows_of(nodes, grouping), histograms, strict=True):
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
