"""One thread's rows: their gradients, their lists by leaf, and their part of a histogram."""

from treejit.learners.boosting.kernels.maths import sum_of
from treejit.learners.boosting.kernels.records import BLOCK, Leaf, Problem
from treejit.primitives.binning import GROUP, TILE
from treejit.primitives.entries import LOOK_AHEAD
from treejit.primitives.partitioning import place_row
from treejit.primitives.random import uniform
from treejit.runtime import Buffer, Bytes, Floats, Ints, Ints32, Struct, inline, kernel
from treejit.runtime.intrinsics import add_vector, as_bytes, call_entry, float_bits, greater, lesser, prefetch
from treejit.runtime.spans import copy_items, set_bytes
from treejit.runtime.vectors import INT32_LANES, load, load_widened, store

TILE_COLUMNS = TILE * GROUP  # A row's bins in these columns lie side by side.
CACHED_BYTES = 2**22  # Fetching the bins of a smaller table ahead only costs time.
BATCH = 16  # Rows whose cells are found at a time.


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
    cells: Buffer[Ints32]  # By row of a batch and column of a tile: where its bin's pair is in the histogram.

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
        set_bytes(largest, 0)
        for start in range(self.worker * BLOCK, problem.n_rows, self.stride()):
            stop = lesser(start + BLOCK, problem.n_rows)
            if problem.evaluate_rows:
                call_entry(problem.evaluate_rows, (problem.loss, start, stop, losses))
                self.sum_losses(start, losses[: stop - start], losses[BLOCK:])
            if start < problem.bins.n_rows:
                for output in range(problem.n_outputs):
                    self.measure(output, start)

    @inline
    def sum_losses(self, start: int, losses: Floats, scratch: Floats) -> None:
        problem = self.problem
        apply_weights(losses, problem.weights, start)
        validation = 0.0
        if len(problem.held):
            held = problem.held[start:]
            for i in range(len(losses)):
                scratch[i] = losses[i] * held[i]
                losses[i] *= 1 - held[i]
            validation = sum_of(scratch[: len(losses)])
        problem.block_losses[2 * (start // BLOCK)] = sum_of(losses)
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
        self.n_sampled = 0
        self.rest_start = capacity
        self.n_rest = 0
        self.gradient = 0
        self.mass = 0
        self.squares = 0
        for start in range(self.worker * BLOCK, problem.n_rows, self.stride()):
            is_sampled = self.is_sampled.resize(lesser(BLOCK, problem.n_rows - start))
            self.draw_rows(start, seed, is_sampled)
            self.list_rows(start, is_sampled)
            if start < problem.bins.n_rows:
                self.quantise(output, start, 1 / gradient_unit, 1 / hessian_unit, is_sampled)

    @inline
    def draw_rows(self, start: int, seed: int, is_sampled: Bytes) -> None:
        held = self.problem.held
        ranks = self.problem.ranks
        share = self.problem.subsample
        set_bytes(is_sampled, 1)
        if len(ranks):
            for i in range(len(is_sampled)):
                is_sampled[i] = uniform(seed, ranks[start + i]) < share
        if len(held):
            for i in range(len(is_sampled)):
                is_sampled[i] &= 1 - held[start + i]

    @inline
    def list_rows(self, start: int, is_sampled: Bytes) -> None:
        sampled = self.rows.span()[self.n_sampled :]
        rest = self.rows.span()[self.rest_start + self.n_rest :]
        n_sampled = 0
        for i in range(len(is_sampled)):
            # Written to both lists and kept in one, since a branch here could not be predicted.
            sampled[n_sampled] = start + i
            rest[i - n_sampled] = start + i
            n_sampled += is_sampled[i]
        self.n_sampled += n_sampled
        self.n_rest += len(is_sampled) - n_sampled

    @inline
    def quantise(self, output: int, start: int, per_gradient: float, per_hessian: float, is_sampled: Bytes) -> None:
        """Write a block's pairs, and add those of its sampled rows to the sums."""
        gradients, hessians = self.derivatives(output, start)
        pairs = self.problem.pairs[2 * start :]
        bits = self.problem.count_bits
        shift = self.square_shift()
        gradient_sum = 0
        mass_sum = 0
        squares = 0
        for i in range(len(gradients)):
            all_or_none = -is_sampled[i]
            gradient = int(gradients[i] * per_gradient) & all_or_none
            # Rows with a gradient and no hessian would make their leaf overshoot, and the fit diverge.
            mass = ((int(greater(hessians[i] * per_hessian + 0.5, 1.0)) << bits) + 1) & all_or_none
            pairs[2 * i] = gradient
            pairs[2 * i + 1] = mass
            gradient_sum += gradient
            mass_sum += mass
            squares += (abs(gradient) >> shift) * (abs(gradient) >> shift)
        self.gradient += gradient_sum
        self.mass += mass_sum
        self.squares += squares

    @kernel
    def fill(self, leaf: Leaf) -> None:
        """Add this thread's sampled rows in the leaf to its partial histogram."""
        rows = self.rows.span()[leaf.start : leaf.start + leaf.size]
        self.fill_bytes(rows)
        if len(self.problem.wide_codes):
            self.fill_wide(rows)

    @inline
    def fill_bytes(self, rows: Ints32) -> None:
        for column in range(0, self.problem.n_columns, TILE_COLUMNS):
            self.fill_tile(rows, column)

    @inline
    def fill_tile(self, rows: Ints32, first_column: int) -> None:
        """Vector lanes turn the bins into places first. Each sum then takes three instructions."""
        problem = self.problem
        partial = self.partial
        pairs = problem.pairs
        codes = as_bytes(problem.bins.words)[problem.bins.place_of(first_column) :]
        stride = GROUP * problem.bins.tile
        n_columns = lesser(TILE_COLUMNS, problem.n_columns - first_column)
        low_starts = load(problem.byte_starts, first_column)
        high_starts = load(problem.byte_starts, first_column + INT32_LANES)
        cells = self.cells.resize(BATCH * TILE_COLUMNS)
        for first in range(0, len(rows), BATCH):
            batch = rows[first : lesser(first + BATCH, len(rows))]
            for i in range(len(batch)):
                store(cells, i * TILE_COLUMNS, (low_starts + load_widened(codes, batch[i] * stride)) << 1)
                if n_columns > INT32_LANES:
                    high_bins = load_widened(codes, batch[i] * stride + INT32_LANES)
                    store(cells, i * TILE_COLUMNS + INT32_LANES, (high_starts + high_bins) << 1)
            for i in range(len(batch)):
                later = rows[lesser(first + i + LOOK_AHEAD, len(rows) - 1)]
                prefetch(codes, later * stride)
                prefetch(pairs, 2 * later)
                pair = pairs[2 * batch[i]], pairs[2 * batch[i] + 1]
                own = cells[i * TILE_COLUMNS :]
                for column in range(n_columns):
                    add_vector(partial, own[column], pair)

    @inline
    def fill_wide(self, rows: Ints32) -> None:
        problem = self.problem
        pairs = problem.pairs
        for column in range(problem.n_columns):
            if problem.wide_index[column] >= 0:
                codes = problem.wide_codes[problem.wide_index[column] * problem.n_rows :]
                cells = self.partial[2 * problem.starts[column] :]
                for i in range(len(rows)):
                    row = rows[i]
                    add_vector(cells, 2 * codes[row], (pairs[2 * row], pairs[2 * row + 1]))

    @kernel
    def partition(self, start: int, size: int, column: int, sides: Bytes) -> int:
        """Move the rows that go left to the front, keeping the order on both sides. Returns their number."""
        problem = self.problem
        rows = self.rows.span()[start : start + size]
        is_far = len(problem.codes) > CACHED_BYTES
        if problem.wide_index[column] >= 0:
            wide_codes = problem.wide_codes[problem.wide_index[column] * problem.n_rows :]
            return divide(rows, wide_codes, sides, self.spare.span(), is_far)
        return divide(rows, problem.codes[column * problem.n_rows :], sides, self.spare.span(), is_far)

    @kernel
    def weigh(self, start: int, size: int) -> int:
        """The sum of the `shares` of these rows, or else their number, but for those of a validation set."""
        rows = self.rows.span()[start:]
        shares = self.problem.shares
        n_training = self.problem.bins.n_rows
        while size and rows[size - 1] >= n_training:  # A leaf's rows stay in order.
            size -= 1
        if not len(shares):
            return size
        total = 0
        for i in range(size):
            total += shares[rows[i]]
        return total

    @kernel
    def keep_scores(self) -> None:
        problem = self.problem
        for output in range(problem.n_outputs):
            for start in range(self.worker * BLOCK, problem.n_rows, self.stride()):
                first = output * problem.n_rows + start
                stop = first + lesser(BLOCK, problem.n_rows - start)
                copy_items(problem.best_scores[first:stop], problem.scores[first:])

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
def divide(rows: Ints32, codes: Ints32 | Bytes, sides: Bytes, spare: Ints32, is_far: bool) -> int:
    n_right = 0
    for i in range(len(rows)):
        if is_far:
            prefetch(codes, rows[lesser(i + LOOK_AHEAD, len(rows) - 1)])
        n_right = place_row(rows, spare, i, n_right, sides[codes[rows[i]]] & 1)
    n_left = len(rows) - n_right
    copy_items(rows[n_left:], spare)
    return n_left
