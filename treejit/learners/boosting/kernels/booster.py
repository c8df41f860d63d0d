"""The loop that every thread runs: get the gradients, grow a tree for each output, and add its steps to the scores."""

from treejit.learners.boosting.kernels.builder import Builder
from treejit.learners.boosting.kernels.stopping import Curve
from treejit.primitives.random import scramble
from treejit.runtime import Buffer, Ints, entry, inline, kernel
from treejit.runtime.intrinsics import bits_float, call_entry, greater, lesser
from treejit.runtime.spans import set_bytes

COARSE_HESSIAN = 256  # Units in the mean row, below which rounding would move the steps.
MOST_REFINEMENTS = 3


class Booster(Builder):
    curve: Curve
    covers: Buffer[Ints]  # By node of all trees, if its count is not its weight: this thread's part of that.
    leaf_rows: Buffer[Ints]  # All threads' rows in a leaf that is refitted.

    @kernel
    def evaluate(self) -> bool:
        """Get the gradients for the next round, and note the losses. Returns False if it is time to stop."""
        problem = self.problem
        self.shard.evaluate()
        problem.team.barrier()
        if not problem.evaluate_rows:
            return True
        training = 0.0
        validation = 0.0
        for block in range(len(problem.block_losses) // 2):
            training += problem.block_losses[2 * block]
            validation += problem.block_losses[2 * block + 1]
        goes_on = self.curve.note(training, validation)
        if len(problem.best_scores) and self.curve.best_round == len(self.curve.validation) - 1:
            self.shard.keep_scores()
        return goes_on

    @inline
    def grow_tree(self, output: int, seed: int) -> None:
        if self.shard.worker:
            self.nodes.resize(0)
            self.values.resize(0)
            self.routes.resize(0)
        root = len(self.nodes)
        self.start_tree(output, seed)
        self.grow()
        if self.problem.refit_leaves:
            call_entry(self.problem.refit_leaves, (self, output))
        self.take_steps(output)
        if len(self.problem.shares) or self.problem.covers_all:
            self.note_covers(root)

    @inline
    def start_tree(self, output: int, seed: int) -> None:
        """Choose the units of the pairs, and plant the root."""
        problem = self.problem
        scanner = self.finder.scanner
        bits = problem.count_bits
        gradient = 0
        hessian = 0
        for worker in range(problem.team.size):
            largest = self.peer(worker).shard.largest.span()
            gradient = greater(gradient, largest[2 * output])
            hessian = greater(hessian, largest[2 * output + 1])
        scanner.gradient_unit = greater(bits_float(gradient), 1e-100) / (1 << (62 - bits))
        scanner.hessian_unit = greater(bits_float(hessian), 1e-100) / (1 << (63 - 2 * bits))
        for refinement in range(MOST_REFINEMENTS + 1):
            self.shard.start_rows(output, scanner.gradient_unit, scanner.hessian_unit, seed)
            root = self.plant(scramble(seed + output))
            # The unit allows for every row to be as large as the largest. If few are, a finer one fits.
            n_units = root.mass >> bits
            n_rows = self.rows_in(root)
            headroom = (1 << (62 - bits)) / (1.0 + n_units + n_rows)
            if n_units >= COARSE_HESSIAN * n_rows or headroom < 4 or refinement == MOST_REFINEMENTS:
                break
            scanner.hessian_unit /= headroom
            problem.team.barrier()  # The others may still be reading this thread's sums.

    @kernel
    def refit_leaves(self, output: int) -> None:
        """Let the loss choose each leaf's step from its rows. The threads take the leaves in turn."""
        problem = self.problem
        team = problem.team
        team.barrier()
        for i in range(self.shard.worker, len(self.closed), team.size):
            rows = self.rows_of(i)
            if len(rows):
                leaf = self.closed.span()[i]
                step = call_entry(problem.refit_leaf, (problem.loss, output, rows, self.finder.scanner.sorter))
                for worker in range(team.size):
                    self.peer(worker).closed.span()[i].value = lesser(greater(step, leaf.lower), leaf.upper)
        team.barrier()

    @inline
    def rows_of(self, closed_leaf: int) -> Ints:
        self.leaf_rows.resize(0)
        for worker in range(self.problem.team.size):
            leaf = self.peer(worker).closed.span()[closed_leaf]
            rows = self.peer(worker).shard.rows.span()[leaf.start :]
            added = self.leaf_rows.extend(leaf.size)
            for j in range(leaf.size):
                added[j] = rows[j]
        return self.leaf_rows.span()

    @inline
    def take_steps(self, output: int) -> None:
        problem = self.problem
        for i in range(len(self.closed)):
            leaf = self.closed.span()[i]
            step = lesser(greater(problem.learning_rate * leaf.value, -problem.max_step), problem.max_step)
            self.values.span()[leaf.node] = step
            self.shard.advance(output, leaf.start, leaf.size, step)
            self.shard.advance(output, leaf.rest_start, leaf.rest_size, step)

    @kernel
    def note_covers(self, root: int) -> None:
        nodes = self.nodes.span()
        covers = self.covers.extend(len(nodes) - root)
        set_bytes(covers, 0)
        for i in range(len(self.closed)):
            leaf = self.closed.span()[i]
            covers[leaf.node - root] = self.shard.weigh(leaf.start, leaf.size)
            if self.problem.covers_all:
                covers[leaf.node - root] += self.shard.weigh(leaf.rest_start, leaf.rest_size)
        for node in range(len(nodes) - 1, root, -1):
            covers[nodes[node].parent - root] += covers[node - root]


@entry
def boost(booster: Booster, first_round: int, stop_round: int) -> bool:
    """Grow these rounds' trees. Returns False once the validation loss has stopped falling."""
    problem = booster.problem
    is_compiled = problem.evaluate_rows != 0
    if not is_compiled or not len(booster.curve.training):
        booster.evaluate()
    for round_ in range(first_round, stop_round):
        for output in range(problem.n_outputs):
            booster.grow_tree(output, scramble(problem.seed + round_))
        if is_compiled and not booster.evaluate():
            return False
    return True


@entry
def refit_leaves(booster: Booster, output: int) -> float:
    """Called by address, so that it is compiled only for the losses that need it."""
    booster.refit_leaves(output)
    return 0.0
