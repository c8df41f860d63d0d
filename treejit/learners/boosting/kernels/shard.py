"""One thread's rows: their gradients, their lists by leaf, and their part of a histogram."""

from typing import Any

from treejit.learners.boosting.kernels.records import BLOCK, Leaf, Problem
from treejit.primitives.binning import GROUP
from treejit.primitives.cells import add_to_bins, group_cells
from treejit.primitives.entries import LOOK_AHEAD
from treejit.primitives.partitioning import join_sides, place_row
from treejit.primitives.random import uniform
from treejit.runtime import Buffer, Bytes, Floats, Ints, Ints32, Struct, inline, kernel
from treejit.runtime.intrinsics import add_vector, call_entry, float_bits, greater, lesser, prefetch

CHUNK = 1024  # Rows whose pairs are gathered at a time, and stay in cache for all groups of columns.


class Shard(Struct):
    problem: Problem
    worker: int
    partial: Ints  # A histogram. Whoever sums a part of it clears that part.

    rows: Buffer[Ints32]  # Sampled rows from the start, and the rest from `rest_start`.
    n_sampled: int
    rest_start: int
    n_rest: int
    spare: Buffer[Ints32]
    is_sampled: Buffer[Bytes]  # For a block.
    losses: Buffer[Floats]  # For a block.
    chunk: Buffer[Ints]

    largest: Buffer[Ints]  # By output: the largest gradient and hessian, as bits, which are ordered like the floats.
    gradient: int  # Sums over the sampled rows.
    mass: int
    squares: int  # Of the gradients, each shifted right by `square_shift`.

    @inline
    def stride(self) -> int:
        return BLOCK * self.problem.team.size

    @inline
    def square_shift(self) -> int:
        return (63 - self.problem.count_bits) // 2

    @kernel
    def evaluate(self) -> None:
        """Get the rows' gradients and hessians at their present scores, and weigh them."""
        problem = self.problem
        losses = self.losses.resize(2 * BLOCK)
        largest = self.largest.resize(2 * problem.n_outputs)
        for i in range(len(largest)):
            largest[i] = 0
        for start in range(self.worker * BLOCK, problem.n_rows, self.stride()):
            stop = lesser(start + BLOCK, problem.n_rows)
            if problem.evaluate_rows:
                call_entry(problem.evaluate_rows, (problem.loss, start, stop, losses))
                self.sum_losses(start, losses[: stop - start])
            if start < problem.bins.n_rows:
                for output in range(problem.n_outputs):
                    self.measure(output, start)

    @inline
    def sum_losses(self, start: int, losses: Floats) -> None:
        problem = self.problem
        apply_weights(losses, problem.weights, start)
        validation = 0.0
        if len(problem.held):
            held = problem.held[start:]
            for i in range(len(losses)):
                validation += losses[i] * held[i]
                losses[i] *= 1 - held[i]
        training = 0.0
        for i in range(len(losses)):
            training += losses[i]
        problem.block_losses[2 * (start // BLOCK)] = training
        problem.block_losses[2 * (start // BLOCK) + 1] = validation

    @inline
    def derivatives(self, output: int, start: int) -> tuple[Floats, Floats]:
        """The gradients and hessians of a block of the training table."""
        problem = self.problem
        first = output * problem.n_rows + start
        stop = first + lesser(BLOCK, problem.bins.n_rows - start)
        return problem.gradients[first:stop], problem.hessians[first:stop]

    @inline
    def measure(self, output: int, start: int) -> None:
        gradients, hessians = self.derivatives(output, start)
        apply_weights(gradients, self.problem.weights, start)
        apply_weights(hessians, self.problem.weights, start)
        largest = self.largest.span()[2 * output :]
        gradient = largest[0]
        hessian = largest[1]
        for i in range(len(gradients)):
            gradient = greater(gradient, float_bits(abs(gradients[i])))
            hessian = greater(hessian, float_bits(hessians[i]))
        largest[0] = gradient
        largest[1] = hessian

    @kernel
    def start_rows(self, output: int, gradient_unit: float, hessian_unit: float, seed: int) -> None:
        """Give the rows of a new tree their pairs, list them, and sum the sampled ones."""
        problem = self.problem
        capacity = problem.n_rows // problem.team.size + BLOCK
        self.rows.resize(2 * capacity)
        self.spare.resize(capacity)
        self.is_sampled.resize(BLOCK)
        self.n_sampled = 0
        self.rest_start = capacity
        self.n_rest = 0
        self.gradient = 0
        self.mass = 0
        self.squares = 0
        for start in range(self.worker * BLOCK, problem.n_rows, self.stride()):
            stop = lesser(start + BLOCK, problem.n_rows)
            is_sampled = self.list_rows(start, stop, seed)
            if start < problem.bins.n_rows:
                self.quantise(output, start, 1 / gradient_unit, 1 / hessian_unit)
                self.add_block(start, is_sampled[: lesser(stop, problem.bins.n_rows) - start])

    @inline
    def quantise(self, output: int, start: int, per_gradient: float, per_hessian: float) -> None:
        gradients, hessians = self.derivatives(output, start)
        pairs = self.problem.pairs[2 * start :]
        bits = self.problem.count_bits
        for i in range(len(gradients)):
            pairs[2 * i] = int(gradients[i] * per_gradient)
            # Rows with a gradient and no hessian would make their leaf overshoot, and the fit diverge.
            pairs[2 * i + 1] = (int(greater(hessians[i] * per_hessian + 0.5, 1.0)) << bits) + 1

    @inline
    def list_rows(self, start: int, stop: int, seed: int) -> Bytes:
        """Returns a flag for each row that is sampled."""
        held = self.problem.held
        ranks = self.problem.ranks
        share = self.problem.subsample
        is_sampled = self.is_sampled.span()
        sampled = self.rows.span()[self.n_sampled :]
        rest = self.rows.span()[self.rest_start + self.n_rest :]
        n_rest = 0
        if len(held) or len(ranks):
            for row in range(start, stop):
                is_out = (len(held) > 0 and held[row] > 0) or (len(ranks) > 0 and uniform(seed, ranks[row]) >= share)
                # Written to both lists and kept in one, since a branch here could not be predicted.
                sampled[row - start - n_rest] = row
                rest[n_rest] = row
                is_sampled[row - start] = not is_out
                n_rest += is_out
        else:
            for i in range(stop - start):
                sampled[i] = start + i
                is_sampled[i] = 1
        self.n_sampled += stop - start - n_rest
        self.n_rest += n_rest
        return is_sampled

    @inline
    def add_block(self, start: int, is_sampled: Bytes) -> None:
        pairs = self.problem.pairs[2 * start :]
        shift = self.square_shift()
        gradient = 0
        mass = 0
        squares = 0
        for i in range(len(is_sampled)):
            all_or_none = -is_sampled[i]
            own = pairs[2 * i] & all_or_none
            gradient += own
            mass += pairs[2 * i + 1] & all_or_none
            squares += (abs(own) >> shift) * (abs(own) >> shift)
        self.gradient += gradient
        self.mass += mass
        self.squares += squares

    @kernel
    def fill(self, leaf: Leaf) -> None:
        """Add this thread's sampled rows in the leaf to its partial histogram."""
        pairs = self.problem.pairs
        chunk = self.chunk.resize(2 * CHUNK)
        listed = self.rows.span()[leaf.start : leaf.start + leaf.size]
        for first in range(0, len(listed), CHUNK):
            stop = lesser(first + CHUNK, len(listed))
            rows = listed[first:stop]
            for i in range(len(rows)):
                gradient = pairs[2 * rows[i]]
                mass = pairs[2 * rows[i] + 1]
                chunk[2 * i] = gradient
                chunk[2 * i + 1] = mass
            self.fill_groups(rows, chunk, listed[stop : lesser(stop + CHUNK, len(listed))])
            if len(self.problem.wide_codes):
                self.fill_wide(rows, chunk)

    @inline
    def fill_groups(self, rows: Ints32, chunk: Ints, next_rows: Ints32) -> None:
        problem = self.problem
        bins = problem.bins
        for column in range(0, problem.n_columns, GROUP):
            words = bins.column_words(column)
            group = group_cells(self.partial, bins.offsets[column:], 2)
            # The first group of a tile fetches the next chunk's bins, and the second group of all its pairs.
            wanted = words
            stride = bins.tile
            fetched = next_rows
            if column == GROUP:
                wanted = problem.pairs
                stride = 2
            elif column % (GROUP * bins.tile):
                fetched = next_rows[:0]
            if problem.n_columns - column <= GROUP // 2:
                add_rows(group[:4], words, bins.tile, rows, chunk, wanted, stride, fetched)
            else:
                add_rows(group, words, bins.tile, rows, chunk, wanted, stride, fetched)

    @inline
    def fill_wide(self, rows: Ints32, chunk: Ints) -> None:
        problem = self.problem
        for column in range(problem.n_columns):
            if problem.wide_index[column] >= 0:
                codes = problem.wide_codes[problem.wide_index[column] * problem.n_rows :]
                cells = self.partial[2 * problem.starts[column] :]
                for i in range(len(rows)):
                    add_vector(cells, 2 * codes[rows[i]], (chunk[2 * i], chunk[2 * i + 1]))

    @kernel
    def partition(self, start: int, size: int, column: int, sides: Bytes) -> int:
        """Move the rows that go left to the front, keeping the order on both sides. Returns their number."""
        problem = self.problem
        rows = self.rows.span()[start : start + size]
        if problem.wide_index[column] >= 0:
            wide_codes = problem.wide_codes[problem.wide_index[column] * problem.n_rows :]
            return divide(rows, wide_codes, sides, self.spare.span())
        return divide(rows, problem.codes[column * problem.n_rows :], sides, self.spare.span())

    @kernel
    def weigh(self, leaf: Leaf) -> int:
        """The sum of the `shares` of this thread's sampled rows in the leaf."""
        rows = self.rows.span()[leaf.start :]
        shares = self.problem.shares
        total = 0
        for i in range(leaf.size):
            total += shares[rows[i]]
        return total

    @kernel
    def weigh_rest(self, leaf: Leaf) -> int:
        """The same for its other rows, but for those of a validation set."""
        rows = self.rows.span()[leaf.rest_start :]
        shares = self.problem.shares
        total = 0
        for i in range(leaf.rest_size):
            if rows[i] < len(shares):
                total += shares[rows[i]]
        return total

    @kernel
    def keep_scores(self) -> None:
        problem = self.problem
        for output in range(problem.n_outputs):
            for start in range(self.worker * BLOCK, problem.n_rows, self.stride()):
                scores = problem.scores[output * problem.n_rows + start :]
                kept = problem.best_scores[output * problem.n_rows + start :]
                for i in range(lesser(BLOCK, problem.n_rows - start)):
                    kept[i] = scores[i]

    @kernel
    def advance(self, output: int, start: int, size: int, step: float) -> None:
        rows = self.rows.span()[start:]
        scores = self.problem.scores[output * self.problem.n_rows :]
        for i in range(size):
            scores[rows[i]] += step


@inline
def apply_weights(figures: Floats, weights: Floats, first_row: int) -> None:
    if len(weights):
        for i in range(len(figures)):
            figures[i] *= weights[first_row + i]


@inline
def add_rows(
    group: Any, words: Ints, tile: int, rows: Ints32, pairs: Ints, wanted: Ints, stride: int, next_rows: Ints32
) -> None:
    """Add the rows' pairs to a group's histograms, and meanwhile fetch the items of `wanted` for `next_rows`."""
    for i in range(len(rows)):
        if i < len(next_rows):
            prefetch(wanted, next_rows[i] * stride)
        add_to_bins(group, words[rows[i] * tile], 2, 0, (pairs[2 * i], pairs[2 * i + 1]))


@inline
def divide(rows: Ints32, codes: Ints32 | Bytes, sides: Bytes, spare: Ints32) -> int:
    n_right = 0
    for i in range(len(rows)):
        prefetch(codes, rows[lesser(i + LOOK_AHEAD, len(rows) - 1)])
        n_right = place_row(rows, spare, i, n_right, sides[codes[rows[i]]] & 1)
    return join_sides(rows, spare, n_right)
