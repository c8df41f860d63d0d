"""Boosting, with the rows on one side and the search on the other.

The search grows a tree from the histograms that it has been given, and lists those that it lacks. Once they are
summed it grows the tree again, until it lacks none. So every policy asks for all leaves of one depth at a time.
"""

from treejit.learners.boosting.kernels.booster import Booster
from treejit.learners.boosting.kernels.records import Leaf
from treejit.learners.boosting.kernels.shard import Shard
from treejit.runtime import Buffer, Floats, Ints, entry, inline, kernel


class SummedShard(Shard):
    """Has no rows. Its sums are set from outside."""

    units: Buffer[Floats]  # The hessian's units that were tried. Histograms are in the last.
    masses: Buffer[Ints]  # The root's, in each.
    knows_unit: bool
    seeds: Buffer[Ints]  # A leaf's seed depends on its path alone, and so names its histogram.
    histograms: Buffer[Ints]
    lacking: Buffer[Ints]  # The seed, parent and branch of each leaf.

    @inline
    def start_rows(self, output: int, gradient_unit: float, hessian_unit: float, seed: int) -> None:
        self.mass = 0
        self.knows_unit = False
        for i in range(len(self.units)):
            if self.units.span()[i] == hessian_unit:
                self.mass = self.masses.span()[i]
                self.knows_unit = True

    @kernel
    def fill(self, leaf: Leaf) -> None:
        seeds = self.seeds.span()
        partial = self.partial
        for place in range(len(seeds)):
            if self.knows_unit and seeds[place] == leaf.seed:
                histogram = self.histograms.span()[place * len(partial) :]
                for i in range(len(partial)):
                    partial[i] = histogram[i]
                return
        lacking = self.lacking.extend(3)
        lacking[0] = leaf.seed
        lacking[1] = leaf.parent
        lacking[2] = leaf.branch


class SummedBooster(Booster):
    shard: SummedShard

    @inline
    def subtract(self, large: Leaf, small: Leaf) -> None:
        """Without the small side's histogram, both are left empty, and neither is split."""
        lacking = self.shard.lacking.span()
        is_lacking = len(lacking) > 0 and lacking[len(lacking) - 3] == small.seed
        self.finder.subtract(large.histogram, large.histogram if is_lacking else small.histogram)


@entry
def replay(booster: SummedBooster, output: int, seed: int) -> None:
    booster.nodes.resize(0)
    booster.values.resize(0)
    booster.routes.resize(0)
    booster.shard.lacking.resize(0)
    booster.grow_tree(output, seed)


@entry
def evaluate(shard: Shard) -> None:
    shard.evaluate()


@entry
def start_rows(shard: Shard, output: int, gradient_unit: float, hessian_unit: float, seed: int) -> None:
    shard.start_rows(output, gradient_unit, hessian_unit, seed)


@entry
def fill_rows(shard: Shard, rows: Ints, leaf: Leaf) -> None:
    listed = shard.rows.resize(len(rows))
    for i in range(len(rows)):
        listed[i] = rows[i]
    shard.fill(leaf)
