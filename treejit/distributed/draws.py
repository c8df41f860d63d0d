"""Which rows a tree grows on. A draw goes by a row's place in the table, so the partitioning plays no part."""

from dataclasses import dataclass, replace

import numpy as np

from treejit.data.targets import Target
from treejit.distributed.blocks import Block
from treejit.distributed.kernels.rows import draw_counts, draw_uniform, scrambled
from treejit.learners.forest.kernels.samples import RESTING_SHARE

ALL = np.empty(0, np.uint8)


class Draw:
    def __call__(self, block: Block) -> tuple[np.ndarray, Target]:
        """A flag for each row that is drawn, or none if all are, and the target with the weights to use."""
        return ALL, block.target

    def rows(self, block: Block) -> tuple[np.ndarray, Target]:
        """The same, with the rows listed."""
        is_drawn, target = self(block)
        return np.flatnonzero(is_drawn) if len(is_drawn) else np.arange(block.n_rows), target


@dataclass(frozen=True)
class Chance(Draw):
    """Each row by itself, with this probability."""

    share: float
    seed: int = 0

    def __call__(self, block: Block) -> tuple[np.ndarray, Target]:
        chances = np.empty(block.n_rows)
        draw_uniform(self.seed, block.first, chances)
        return (chances < self.share).view(np.uint8), block.target


@dataclass(frozen=True)
class Share(Draw):
    """The rows inside or outside the shares from `low` to `high`. Each `run` of rows is dealt out evenly, from a
    random start, so a share is exact and the rows' order cannot bias it."""

    seed: int
    low: float
    high: float
    run: int
    inside: bool

    def __call__(self, block: Block) -> tuple[np.ndarray, Target]:
        return self.flags(block.first, block.n_rows), block.target

    def flags(self, first_row: int, n_rows: int) -> np.ndarray:
        first_run, skipped = divmod(first_row, self.run)
        starts = np.empty((skipped + n_rows) // self.run + 1)
        draw_uniform(self.seed, first_run, starts)
        places = (starts[:, None] + np.arange(self.run) / self.run).ravel()[skipped : skipped + n_rows]
        places -= places >= 1
        return (((self.low <= places) & (places < self.high)) == self.inside).view(np.uint8)


@dataclass(frozen=True)
class Bootstrap(Draw):
    """Each row is drawn a Poisson number of times, which needs no word from other partitions."""

    seed: int
    rate: float  # Draws for each unit of weight.
    heavy_weight: float  # Heavier rows rest in some trees, and make up for it in the others.

    def __call__(self, block: Block) -> tuple[np.ndarray, Target]:
        counts = self.rate * (np.ones(block.n_rows) if block.target.weights is None else block.target.weights)
        if block.target.weights is not None:
            chances = np.empty(block.n_rows)
            draw_uniform(scrambled(self.seed + 1), block.first, chances)
            is_heavy = block.target.weights > self.heavy_weight
            counts[is_heavy] *= (chances[is_heavy] >= RESTING_SHARE) / (1 - RESTING_SHARE)
        draw_counts(self.seed, block.first, counts)
        return (counts > 0).view(np.uint8), replace(block.target, weights=counts)
