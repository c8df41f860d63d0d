"""A thread's part of a histogram for a sparse table, from its rows' listed bins."""

from treejit.learners.boosting.kernels.shard import Shard
from treejit.primitives.sparse import BinLists
from treejit.runtime import Ints32, inline
from treejit.runtime.intrinsics import add_vector


class SparseShard(Shard):
    lists: BinLists  # By row.

    @inline
    def fill_bytes(self, rows: Ints32) -> None:
        """Every row starts in each column's blank, and a listed bin takes it from there."""
        partial = self.partial
        pairs = self.problem.pairs
        starts = self.problem.byte_starts
        blanks = self.lists.blanks
        all_gradient = 0
        all_mass = 0
        for place in range(len(rows)):
            gradient = pairs[2 * rows[place]]
            mass = pairs[2 * rows[place] + 1]
            all_gradient += gradient
            all_mass += mass
            columns, codes = self.lists.listed(rows[place])
            for i in range(len(columns)):
                column = columns[i]
                add_vector(partial, 2 * (starts[column] + codes[i]), (gradient, mass))
                add_vector(partial, 2 * (starts[column] + blanks[column]), (-gradient, -mass))
        for column in range(len(blanks)):
            add_vector(partial, 2 * (starts[column] + blanks[column]), (all_gradient, all_mass))
