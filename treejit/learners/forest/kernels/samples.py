"""Draws the rows that a tree grows on."""

from treejit.grow.kernels.drawing import DrawingGrower
from treejit.primitives.cells import clear
from treejit.primitives.random import scramble, uniform
from treejit.runtime import Floats, Ints, Ints32, Struct, entry, inline
from treejit.runtime.intrinsics import lesser, prefetch

DRAWS_AT_ONCE = 256
RESTING_SHARE = 1 / 8


class Urn(Struct):
    """Draws rows with replacement, in proportion to their weights."""

    n_draws: int  # 0 to take every row once.
    rows: Ints32  # In the order of their content, so that the table's order plays no part.
    ends: Floats  # Their running weight. Empty if all weigh the same.
    guide: Ints32  # Where to start looking, for each of as many equal parts of the whole weight.
    heavy: Ints32  # Those that nearly every tree would draw. Each sits out RESTING_SHARE of the trees.

    @inline
    def place_of(self, share: float) -> int:
        """The place in `rows` at which the running weight passes this share of the whole."""
        place = int(share * len(self.rows))
        if len(self.ends) == 0:
            return place
        last = len(self.ends) - 1
        weight = share * self.ends[last]
        place = self.guide[place]
        while self.ends[place] <= weight and place < last:
            place += 1
        return place

    @inline
    def draw(self, seed: int, counts: Floats, scratch: Ints) -> None:
        """Add to `counts`, by row, how often each is drawn. Each step misses the cache, so each has its own loop."""
        for first in range(0, self.n_draws, len(scratch)):
            drawn = scratch[: lesser(len(scratch), self.n_draws - first)]
            for i in range(len(drawn)):
                drawn[i] = self.place_of(uniform(seed, first + i))
                prefetch(self.rows, drawn[i])
            for i in range(len(drawn)):
                drawn[i] = self.rows[drawn[i]]
                prefetch(counts, drawn[i])
            for i in range(len(drawn)):
                counts[drawn[i]] += 1.0

    @inline
    def rest_heavy_rows(self, seed: int, counts: Floats) -> None:
        """Take back the draws of some heavy rows, but never the last that are left."""
        n_left = 1.0 * self.n_draws
        for i in range(len(self.heavy)):
            row = self.heavy[i]
            if uniform(seed, self.n_draws + i) < RESTING_SHARE and counts[row] < n_left:
                n_left -= counts[row]
                counts[row] = 0.0


@entry
def start_tree(grower: DrawingGrower, urn: Urn, seed: int) -> None:
    """Start a tree on drawn rows. The criterion gets the number of times that each was drawn as its weight."""
    n_rows = grower.job.columns.n_rows
    weights = grower.criterion.sample_weight
    seed = scramble(seed)
    rows = grower.plant(n_rows + 1, scramble(seed))
    grower.bottlenecks.resize(0)
    if urn.n_draws:
        urn.draw(seed, clear(weights), grower.drawn.resize(DRAWS_AT_ONCE))
        urn.rest_heavy_rows(seed, weights)
    size = 0
    for row in range(n_rows):  # No branch: each row is written, and the next overwrites it unless it was drawn.
        rows[size] = row
        size += urn.n_draws == 0 or weights[row] > 0
    grower.frames.span()[0].size = size


@entry
def count_draws(urn: Urn, seed: int, counts: Floats, scratch: Ints) -> None:
    """Add to `counts`, by row, how often `start_tree` draws it with this seed."""
    urn.draw(scramble(seed), counts, scratch)
    urn.rest_heavy_rows(scramble(seed), counts)
