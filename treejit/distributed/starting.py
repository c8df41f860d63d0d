"""The constant that boosting starts from, on a Dask table."""

from dataclasses import dataclass

import numpy as np

from treejit.data.offsets import read_offsets
from treejit.data.schema import Schema
from treejit.data.targets import Target
from treejit.distributed.blocks import Block
from treejit.distributed.draws import Chance, Draw
from treejit.distributed.table import SpreadTable
from treejit.distributed.tasks import Sums, each, total
from treejit.learners.boosting.losses.base import Loss, Start
from treejit.learners.boosting.settings import Settings
from treejit.learners.boosting.starting import less_offsets, settled, summed_derivatives

ROWS_SAMPLED = 200_000


def block_offsets(block: Block, feature: int | None, schema: Schema) -> np.ndarray | None:
    return None if feature is None else read_offsets(block.stored[feature], schema.names[feature])


@dataclass(frozen=True)
class Training:
    """Picks a block's rows that are not held out."""

    loss: Loss
    held: Draw
    offset: int | None
    schema: Schema

    def rows(self, block: Block, share: float = 1.0) -> tuple[Target, np.ndarray | None]:
        """The target and the offsets of a share of them."""
        is_taken = Chance(share)(block)[0]
        if len(is_held := self.held(block)[0]):
            is_taken &= is_held == 0
        rows = np.flatnonzero(is_taken)
        offsets = block_offsets(block, self.offset, self.schema)
        return block.target.take(rows), None if offsets is None else offsets[rows]


def spread_start(table: SpreadTable, blocks: list[Block], settings: Settings, held: Draw, weighed: Sums) -> Start:
    """`weighed` is what `scores.weigh` found."""
    loss = settings.loss
    training = Training(loss, held, settings.offset, table.schema)
    ends = None
    if settings.offset is not None:
        found = total(each(_weigh_with_offsets, blocks, training=training))
        ends = found.least[1], found.most[1]
        if loss.is_of_residuals:
            weighed = Sums([found.added[0], weighed.added[1]], found.least[:1], found.most[:1])
    if loss.starts_from_sample:
        target = Target(*total(each(_sample, blocks, training=training, share=ROWS_SAMPLED / table.n_rows)).listed)
    else:
        target = _stand_in(weighed, table.classes)

    def sums_at(start: Start) -> np.ndarray:
        return total(each(_derivatives, blocks, training=training, start=start)).added[0]

    return settled(loss, loss.start(target), ends, sums_at)


def _stand_in(weighed: Sums, classes: np.ndarray | None) -> Target:
    """A target with the training rows' class shares, or with their mean and extremes."""
    y_sums, totals = weighed.added
    if classes is not None:
        return Target(np.arange(len(y_sums)), y_sums, classes)
    return Target(np.array([*weighed.least, *weighed.most, y_sums / totals[0]]), np.array([0.0, 0.0, 1.0]))


def _weigh_with_offsets(block: Block, training: Training) -> Sums:
    """The weighted sum of y less the offsets, and the ends of that and of the offsets."""
    target, offsets = training.rows(block)
    assert offsets is not None
    rest = target.values - offsets
    summed = rest.sum() if target.weights is None else target.weights @ rest
    least = [figures.min(initial=np.inf) for figures in (rest, offsets)]
    most = [figures.max(initial=-np.inf) for figures in (rest, offsets)]
    return Sums([summed], least, most)


def _sample(block: Block, training: Training, share: float) -> Sums:
    target = less_offsets(training.loss, *training.rows(block, share))
    return Sums(listed=[target.values, np.ones(len(target.values)) if target.weights is None else target.weights])


def _derivatives(block: Block, training: Training, start: Start) -> Sums:
    return Sums([summed_derivatives(training.loss, start, *training.rows(block))])
