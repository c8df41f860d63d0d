"""One thread's rows: their gradients, their lists by leaf, and their part of a histogram."""

from typing import Any

from treejit.learners.boosting.kernels.records import BLOCK, Leaf, Problem
from treejit.primitives.binning import GROUP
from treejit.primitives.cells import add_to_bins, group_cells
from treejit.primitives.entries import LOOK_AHEAD
from treejit.primitives.random import uniform
from treejit.runtime import Buffer, Bytes, Floats, Ints, Ints32, Struct, inline, kernel
from treejit.runtime.intrinsics import add_vector, float_bits, greater, lesser, prefetch

CHUNK = 1024  # Rows whose pairs are gathered at a time, and stay in cache for all groups of columns.


class Shard(Struct):
    problem: Problem
    worker: int
    partial: Ints  # A histogram. Whoever sums a part of it clears that part.
    can_refine: bool  # Whether the booster may quantise the rows again in a finer unit.

    rows: Buffer[Ints32]  # Sampled rows from the start, and the rest from `rest_start`.
    n_sampled: int
    rest_start: int
    n_rest: int
    spare: Buffer[Ints32]
    flags: Buffer[Bytes]  # For a block.
    chunk: Buffer[Ints]
    scratch: Buffer[Floats]

    largest_gradient: int  # As bits, which are ordered like the floats.
    largest_hessian: int
    gradient: int  # Sums over the sampled rows.
    hessian: int
    squares: int

    @inline
    def stride(self) -> int:
        return BLOCK * self.problem.team.size

    @kernel
    def evaluate(self) -> None:
        problem, losses = self.problem, self.scratch.resize(2 * BLOCK)
        for start in range(self.worker * BLOCK, problem.n_rows, self.stride()):
            stop, training, validation = lesser(start + BLOCK, problem.n_rows), 0.0, 0.0
            problem.loss.evaluate(start, stop, losses)
            for i in range(stop - start if len(problem.held) else 0):
                validation += losses[i] * problem.held[start + i]
                losses[i] *= 1 - problem.held[start + i]
            for i in range(stop - start):
                training += losses[i]
            problem.block_losses[2 * (start // BLOCK)] = training
            problem.block_losses[2 * (start // BLOCK) + 1] = validation

    @inline
    def differentiate(self, output: int, start: int) -> tuple[Floats, Floats]:
        scratch, size = self.scratch.span(), lesser(BLOCK, self.problem.bins.n_rows - start)
        self.problem.loss.differentiate(output, start, start + size, scratch, scratch[BLOCK:])
        return scratch[:size], scratch[BLOCK : BLOCK + size]

    @kernel
    def measure(self, output: int) -> None:
        gradient, hessian = 0, 0
        for start in range(self.worker * BLOCK, self.problem.bins.n_rows, self.stride()):
            gradients, hessians = self.differentiate(output, start)
            for i in range(len(gradients)):
                gradient = greater(gradient, float_bits(abs(gradients[i])))
                hessian = greater(hessian, float_bits(hessians[i]))
        self.largest_gradient, self.largest_hessian = gradient, hessian

    @kernel
    def start_rows(self, output: int, gradient_unit: float, hessian_unit: float, seed: int) -> None:
        """Give the rows of a new tree their pairs, list them, and sum the sampled ones."""
        problem, room = self.problem, self.problem.n_rows // self.problem.team.size + BLOCK
        self.rows.resize(2 * room)
        self.spare.resize(room)
        self.flags.resize(BLOCK)
        self.n_sampled, self.rest_start, self.n_rest = 0, room, 0
        self.gradient, self.hessian, self.squares = 0, 0, 0
        for start in range(self.worker * BLOCK, problem.n_rows, self.stride()):
            stop = lesser(start + BLOCK, problem.n_rows)
            is_sampled = self.list_rows(start, stop, seed)
            if start < problem.bins.n_rows:
                self.quantise(output, start, 1 / gradient_unit, 1 / hessian_unit)
                self.add_block(start, is_sampled[: lesser(stop, problem.bins.n_rows) - start])

    @inline
    def quantise(self, output: int, start: int, per_gradient: float, per_hessian: float) -> None:
        gradients, hessians = self.differentiate(output, start)
        pairs, bits = self.problem.pairs[2 * start :], self.problem.count_bits
        for i in range(len(gradients)):
            pairs[2 * i] = int(gradients[i] * per_gradient)
            # Rows with a gradient and no hessian would make their leaf overshoot, and the fit diverge.
            pairs[2 * i + 1] = (int(greater(hessians[i] * per_hessian + 0.5, 1.0)) << bits) + 1

    @inline
    def list_rows(self, start: int, stop: int, seed: int) -> Bytes:
        """Returns a flag for each row that is sampled."""
        held, ranks, share, flags = self.problem.held, self.problem.ranks, self.problem.subsample, self.flags.span()
        sampled, rest = self.rows.span()[self.n_sampled :], self.rows.span()[self.rest_start + self.n_rest :]
        n_rest = 0
        if len(held) or len(ranks):
            for row in range(start, stop):
                is_out = (len(held) > 0 and held[row] > 0) or (len(ranks) > 0 and uniform(seed, ranks[row]) >= share)
                sampled[row - start - n_rest] = rest[n_rest] = row
                flags[row - start], n_rest = not is_out, n_rest + is_out
        else:
            for i in range(stop - start):
                sampled[i], flags[i] = start + i, 1
        self.n_sampled, self.n_rest = self.n_sampled + stop - start - n_rest, self.n_rest + n_rest
        return flags

    @inline
    def add_block(self, start: int, is_sampled: Bytes) -> None:
        problem, gradient, hessian, squares = self.problem, self.gradient, self.hessian, self.squares
        pairs, shift = problem.pairs[2 * start :], (63 - problem.count_bits) >> 1
        for i in range(len(is_sampled)):
            own = pairs[2 * i] & -is_sampled[i]
            gradient, hessian = gradient + own, hessian + (pairs[2 * i + 1] & -is_sampled[i])
            squares += (abs(own) >> shift) * (abs(own) >> shift)
        self.gradient, self.hessian, self.squares = gradient, hessian, squares

    @kernel
    def fill(self, leaf: Leaf) -> None:
        problem, bins, partial, pairs = self.problem, self.problem.bins, self.partial, self.problem.pairs
        chunk, last, tile = self.chunk.resize(2 * CHUNK), leaf.start + leaf.size - 1, bins.tile
        for first in range(leaf.start, last + 1, CHUNK):
            rows = self.rows.span()[first : lesser(first + CHUNK, last + 1)]
            ahead = self.rows.span()[lesser(first + CHUNK, last) :]
            n_ahead = greater(lesser(CHUNK, last - first - CHUNK), 0)
            for i in range(len(rows)):
                chunk[2 * i], chunk[2 * i + 1] = pairs[2 * rows[i]], pairs[2 * rows[i] + 1]
            for column in range(0, problem.n_columns, GROUP):
                words, group = bins.column_words(column), group_cells(partial, bins.offsets[column:], 2)
                # The first groups of a tile fetch what the next chunk will need.
                wanted, step = (pairs, 2) if column == GROUP else (words, tile)
                fetched = ahead[: n_ahead * ((column == GROUP) | (column % (GROUP * tile) == 0))]
                if problem.n_columns - column <= GROUP // 2:
                    add_rows(group[:4], words, tile, rows, chunk, wanted, step, fetched)
                else:
                    add_rows(group, words, tile, rows, chunk, wanted, step, fetched)
            for column in range(problem.n_columns if len(problem.wide_codes) else 0):
                if problem.wide_index[column] >= 0:
                    codes = problem.wide_codes[problem.wide_index[column] * problem.n_rows :]
                    cells = partial[2 * problem.starts[column] :]
                    for i in range(len(rows)):
                        add_vector(cells, 2 * codes[rows[i]], (chunk[2 * i], chunk[2 * i + 1]))

    @kernel
    def partition(self, start: int, size: int, column: int, sides: Bytes) -> int:
        """Move the rows that go left to the front, keeping the order on both sides. Returns their number."""
        problem, rows, spare = self.problem, self.rows.span()[start : start + size], self.spare.span()
        if problem.wide_index[column] >= 0:
            return divide(rows, problem.wide_codes[problem.wide_index[column] * problem.n_rows :], sides, spare)
        return divide(rows, problem.codes[column * problem.n_rows :], sides, spare)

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
    def advance(self, output: int, start: int, size: int, value: float) -> None:
        rows, scores = self.rows.span()[start:], self.problem.loss.scores[output * self.problem.n_rows :]
        for i in range(size):
            scores[rows[i]] += value


@inline
def add_rows(
    group: Any, words: Ints, tile: int, rows: Ints32, pairs: Ints, wanted: Ints, step: int, ahead: Ints32
) -> None:
    for i in range(len(rows)):
        if i < len(ahead):
            prefetch(wanted, ahead[i] * step)
        add_to_bins(group, words[rows[i] * tile], 2, 0, (pairs[2 * i], pairs[2 * i + 1]))


@inline
def divide(rows: Ints32, codes: Ints32 | Bytes, sides: Bytes, spare: Ints32) -> int:
    n_right = 0
    for i in range(len(rows)):
        prefetch(codes, rows[lesser(i + LOOK_AHEAD, len(rows) - 1)])
        row = rows[i]
        side = sides[codes[row]] & 1
        rows[i - n_right] = spare[n_right] = row
        n_right += side
    moved = rows[len(rows) - n_right :]
    for i in range(n_right):
        moved[i] = spare[i]
    return len(rows) - n_right
