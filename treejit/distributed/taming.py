"""Brings a Dask table's few wild targets in to the range of the others, by the rule of `SquaredError.tamed`."""

from dataclasses import dataclass, replace

import numpy as np

from treejit.data.schema import Schema
from treejit.distributed.blocks import Block
from treejit.distributed.draws import Chance
from treejit.distributed.starting import ROWS_SAMPLED, block_offsets
from treejit.distributed.table import SpreadTable
from treejit.distributed.tasks import Sums, each, total
from treejit.learners.boosting.losses.squared import MOST_WILD, TAME_SHARE, SquaredError

N_OUTERMOST = MOST_WILD + 1  # At either end. The last of them is not wild, or else too many are.


@dataclass(frozen=True)
class Residuals:
    """A value is wild if it is so after the offset."""

    offset: int | None
    schema: Schema

    def offsets(self, block: Block) -> np.ndarray | float:
        offsets = block_offsets(block, self.offset, self.schema)
        return 0.0 if offsets is None else offsets

    def of(self, block: Block) -> np.ndarray:
        return block.target.values - self.offsets(block)


def tame(table: SpreadTable, loss: SquaredError, offset: int | None) -> None:
    """The rule is tried on a sample with the table's outermost values in place of its own. These weigh more there than
    in the table, so the table's variances have the last word."""
    residuals = Residuals(offset, table.schema)
    found = total(each(_sample, table.blocks, residuals=residuals, draw=Chance(ROWS_SAMPLED / table.n_rows)))
    sample, outermost = map(np.sort, found.listed)
    sample[:N_OUTERMOST] = outermost[:N_OUTERMOST]
    sample[-N_OUTERMOST:] = outermost[-N_OUTERMOST:]
    tamed = loss.tamed(sample)
    if np.array_equal(tamed, sample):
        return
    common = {"residuals": residuals, "ends": (tamed[0], tamed[-1])}
    sums, squares = total(each(_moments, table.blocks, centre=tamed.mean(), **common)).added
    wild_scatter, tame_scatter = squares - sums**2 / table.n_rows
    if tame_scatter < TAME_SHARE * wild_scatter:
        table.change_blocks(_clipped, **common)


def _sample(block: Block, residuals: Residuals, draw: Chance) -> Sums:
    values = residuals.of(block)
    sample = values[draw.rows(block)[0]]
    values.sort()
    return Sums(listed=[sample, np.delete(values, slice(N_OUTERMOST, -N_OUTERMOST))])


def _moments(block: Block, residuals: Residuals, ends: tuple[float, float], centre: float) -> Sums:
    """The sums and the sums of squares about `centre`, before and after clipping."""
    values = residuals.of(block)
    deviations = np.array([values, values.clip(*ends)]) - centre
    return Sums([deviations.sum(axis=1), np.square(deviations).sum(axis=1)])


def _clipped(block: Block, residuals: Residuals, ends: tuple[float, float]) -> Block:
    values = residuals.of(block)
    tamed = values.clip(*ends)
    y = np.where(tamed == values, block.target.values, tamed + residuals.offsets(block))
    return replace(block, target=replace(block.target, values=y), kept={})
