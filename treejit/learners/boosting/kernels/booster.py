"""The loop that every thread runs. The three growth policies differ only in which leaf is split next, and in
whether a level's leaves share one split."""

import math

from treejit.grow.kernels.records import NONE, Node
from treejit.learners.boosting.kernels.finder import Finder
from treejit.learners.boosting.kernels.losses import QUANTILE
from treejit.learners.boosting.kernels.quantiles import weighted_quantile
from treejit.learners.boosting.kernels.records import LEAFWISE, SYMMETRIC, UNLISTED, Leaf, Problem
from treejit.learners.boosting.kernels.search import TIE_RATIO
from treejit.learners.boosting.kernels.shard import Shard
from treejit.primitives.entries import pack
from treejit.primitives.keys import MISSING, float_key
from treejit.primitives.random import scramble
from treejit.runtime import Buffer, Bytes, Floats, Ints, Records, Struct, entry, inline, kernel
from treejit.runtime.intrinsics import bits_float, greater, lesser, struct_at

COARSE_HESSIAN = 256  # Units in the mean row, below which rounding would move the steps.
MOST_REFINEMENTS = 3


class Booster(Struct):
    problem: Problem
    shard: Shard
    finder: Finder

    leaves: Buffer[Records[Leaf]]  # Those that may still be split.
    closed: Buffer[Records[Leaf]]
    whole: Buffer[Records[Leaf]]  # A copy of the root, which stands for a symmetric level.
    sides: Buffer[Bytes]

    nodes: Buffer[Records[Node]]  # Of all trees on the first thread; of the tree in hand on the others.
    values: Buffer[Floats]
    routes: Buffer[Ints]
    covers: Buffer[Ints]  # By node of all trees, if rows have weights: the `shares` of this thread's rows in it.
    curve: Buffer[Floats]  # Summed training and validation loss, before each round and after the last.
    best_round: int
    surplus: int  # Of this thread's weight on the right of the split in hand, over that on its left.

    @inline
    def peer(self, worker: int) -> "Booster":
        return struct_at(self, self.problem.workers[worker])

    @inline
    def start_tree(self, output: int, seed: int) -> None:
        problem, shard, scanner = self.problem, self.shard, self.finder.scanner
        shard.measure(output)
        problem.team.barrier()
        gradient, hessian = 0, 0
        for worker in range(problem.team.size):
            gradient = greater(gradient, self.peer(worker).shard.largest_gradient)
            hessian = greater(hessian, self.peer(worker).shard.largest_hessian)
        scanner.gradient_unit = greater(bits_float(gradient), 1e-100) / (1 << (62 - problem.count_bits))
        scanner.hessian_unit = greater(bits_float(hessian), 1e-100) / (1 << (63 - 2 * problem.count_bits))
        for refinement in range(MOST_REFINEMENTS + 1):
            shard.start_rows(output, scanner.gradient_unit, scanner.hessian_unit, seed)
            root = self.plant(output, seed)
            # The unit left room for every row to be as large as the largest. If few are, use that room.
            units, n_rows = root.hessian >> problem.count_bits, scanner.rows_in(root.hessian)
            room = (1 << (62 - problem.count_bits)) / (1.0 + units + n_rows)
            if units >= COARSE_HESSIAN * n_rows or room < 4 or refinement == MOST_REFINEMENTS * shard.can_refine:
                break
            scanner.hessian_unit /= room
            problem.team.barrier()  # The others may still be reading this thread's sums.

    @inline
    def plant(self, output: int, seed: int) -> Leaf:
        problem, shard, scanner = self.problem, self.shard, self.finder.scanner
        self.finder.reset()
        self.closed.resize(0)
        self.sides.resize(0)
        root = self.leaves.resize(1)[0]
        root.start, root.size, root.rest_start, root.rest_size = 0, shard.n_sampled, shard.rest_start, shard.n_rest
        root.parent, root.branch, root.depth, root.seed = NONE, 0, 0, scramble(seed + output)
        root.lower, root.upper, root.value, root.histogram = -math.inf, math.inf, 0.0, self.finder.acquire()
        self.gather(root)
        root.gradient, root.hessian, squares = 0, 0, 0
        for worker in range(problem.team.size):
            other = self.peer(worker).shard
            root.gradient, root.hessian = root.gradient + other.gradient, root.hessian + other.hessian
            squares += other.squares
        coarse = scanner.gradient_unit * (1 << ((63 - problem.count_bits) >> 1))
        scanner.noise = squares * coarse * coarse / scanner.curvature(root.hessian)
        self.whole.resize(1)[0] = root
        return root

    @kernel
    def gather(self, leaf: Leaf) -> None:
        """Build the leaf's histogram from every thread's rows."""
        self.shard.fill(leaf)
        self.problem.team.barrier()
        for worker in range(self.problem.team.size):
            self.finder.collect(self.peer(worker).shard.partial, leaf.histogram, worker == 0)

    @kernel
    def choose(self, first: int) -> None:
        """Find the best split of each leaf from `first` on: two at most, or a symmetric level."""
        finder, leaves, team = self.finder, self.leaves.span(), self.problem.team
        together = self.problem.policy == SYMMETRIC
        size = len(leaves) - first if together else 1
        for which in range((len(leaves) - first) // size):
            group = leaves[first + which : first + which + size]
            self.whole.span()[0].seed = group[0].seed
            finder.propose(which, group, self.whole.span()[0] if together else group[0])
        team.barrier()
        for which in range((len(leaves) - first) // size):
            best = self.peer(0).finder
            for worker in range(1, team.size):
                other = self.peer(worker).finder
                if other.proposals.span()[which].gain > best.proposals.span()[which].gain * TIE_RATIO:
                    best = other
            self.adopt(leaves[first + which : first + which + size], best, which)

    @inline
    def adopt(self, group: Records[Leaf], finder: Finder, which: int) -> None:
        split, start, surplus = finder.proposals.span()[which], len(self.sides), 0
        for i in range(len(group)):
            leaf = group[i]
            leaf.gain, leaf.column, leaf.cut, leaf.missing = split.gain, split.column, split.cut, split.missing
            leaf.sides = start
            if split.column >= 0:
                leaf.left_gradient = finder.left_sums.span()[2 * (which + i)]
                leaf.left_hessian = finder.left_sums.span()[2 * (which + i) + 1]
                surplus += finder.scanner.rows_in(leaf.hessian) - 2 * finder.scanner.rows_in(leaf.left_hessian)
        if split.column < 0:
            return
        sides = self.sides.extend(finder.table_size(split.column))
        proposed = finder.proposed_sides.span()[which * finder.widest :]
        for b in range(len(sides)):
            sides[b] = proposed[b]
        if len(group) > 1 and sides[0] == UNLISTED:  # A level must send missing values one way.
            sides[0] = surplus > 0
            for i in range(len(group)):
                group[i].missing = surplus > 0

    @kernel
    def record(self, leaf: Leaf) -> Node:
        scanner, node = self.finder.scanner, self.nodes.extend(1)[0]
        leaf.node, self.values.extend(1)[0] = len(self.nodes) - 1, 0.0
        n_rows = scanner.rows_in(leaf.hessian)
        node.start_as_leaf(leaf.parent, leaf.branch, n_rows, 1.0 * n_rows)
        if n_rows:  # An empty leaf of a symmetric tree keeps its parent's step.
            leaf.value = scanner.step(leaf.gradient, leaf.hessian, -math.inf, math.inf)
        leaf.value = lesser(greater(leaf.value, leaf.lower), leaf.upper)
        return node

    @kernel
    def close(self, leaf: Leaf) -> None:
        self.record(leaf)
        self.finder.release(leaf)
        self.closed.extend(1)[0] = leaf

    @kernel
    def split(self, left: Leaf, right: Leaf) -> None:
        """Both start as copies of the leaf that is split."""
        problem, scanner, column, node = self.problem, self.finder.scanner, left.column, self.record(left)
        sides = self.sides.span()[left.sides : left.sides + self.finder.table_size(column)]
        node.n_children, node.column, node.missing, saving = 2, column, left.missing, scanner.saving(left)
        if problem.n_levels[column]:
            for b in range(1, problem.sizes[column]):
                if sides[b] < UNLISTED:
                    self.routes.extend(1)[0] = pack(b - 1, sides[b])
                    node.n_levels += 1
        elif left.cut < 0:
            node.high = MISSING
        else:
            node.low = problem.bins.column_edges(column)[left.cut]
        left.gradient, left.hessian = left.left_gradient, left.left_hessian
        right.gradient, right.hessian = right.gradient - left.gradient, right.hessian - left.hessian
        left.size = self.shard.partition(left.start, left.size, column, sides)
        right.start, right.size = right.start + left.size, right.size - left.size
        heavier = self.heavier_side(left, right, column)
        for b in range(len(sides) if left.rest_size else 0):  # As prediction will send them.
            sides[b] = UNLISTED + heavier if sides[b] >= UNLISTED else sides[b]
        left.rest_size = self.shard.partition(left.rest_start, left.rest_size, column, sides)
        right.rest_start, right.rest_size = right.rest_start + left.rest_size, right.rest_size - left.rest_size
        left.parent, left.branch, left.depth, left.seed = left.node, 0, left.depth + 1, scramble(left.seed + 1)
        right.parent, right.branch, right.depth, right.seed = left.node, 1, left.depth, scramble(right.seed + 2)
        right.value = left.value
        if problem.directions[column]:
            middle = scanner.step(left.gradient, left.hessian, left.lower, left.upper) / 2
            middle += scanner.step(right.gradient, right.hessian, left.lower, left.upper) / 2
            low, high = (left, right) if problem.directions[column] > 0 else (right, left)
            low.upper = high.lower = middle
        node.gain = greater(scanner.saving(left) + scanner.saving(right) - saving, 0.0)

    @inline
    def heavier_side(self, left: Leaf, right: Leaf, column: int) -> int:
        """Where prediction will send what the node's sampled rows did not bring."""
        problem = self.problem
        if not (len(problem.has_strays) and problem.has_strays[column]):
            return int(self.finder.scanner.rows_in(right.hessian) > self.finder.scanner.rows_in(left.hessian))
        self.surplus = self.shard.weigh(right) - self.shard.weigh(left)
        problem.team.barrier()
        surplus = 0
        for worker in range(problem.team.size):
            surplus += self.peer(worker).surplus
        problem.team.barrier()
        return int(surplus > 0)

    @kernel
    def part_histogram(self, left: Leaf, right: Leaf) -> None:
        """Both come with the parent's histogram."""
        left_is_small = self.finder.scanner.rows_in(left.hessian) < self.finder.scanner.rows_in(right.hessian)
        small, large = (left, right) if left_is_small else (right, left)
        small.histogram = self.finder.acquire()
        self.gather(small)
        self.subtract(large, small)

    @inline
    def subtract(self, large: Leaf, small: Leaf) -> None:
        self.finder.subtract(large.histogram, small.histogram)

    @inline
    def may_split(self, leaf: Leaf) -> bool:
        n_rows = self.finder.scanner.rows_in(leaf.hessian)
        return leaf.depth < self.problem.max_depth and n_rows >= 2 * self.problem.min_leaf

    @inline
    def next_leaf(self) -> int:
        """With no limit on leaves the order changes nothing, and the newest keeps the fewest histograms alive."""
        leaves = self.leaves.span()
        best = 0 if self.problem.max_leaves else len(leaves) - 1
        for i in range(1, len(leaves) if self.problem.max_leaves else 0):
            if self.problem.policy != LEAFWISE and leaves[i].depth != leaves[best].depth:
                best = i if leaves[i].depth < leaves[best].depth else best
            elif leaves[i].gain > leaves[best].gain * TIE_RATIO:
                best = i
        return best

    @kernel
    def grow_by_leaf(self) -> None:
        problem = self.problem
        while len(self.leaves) and len(self.leaves) + len(self.closed) != problem.max_leaves:
            chosen, last = self.next_leaf(), len(self.leaves) - 1
            leaves = self.leaves.resize(last + 2)
            leaves[last + 1] = leaves[chosen]
            leaves[chosen] = leaves[last]
            leaves[last] = leaves[last + 1]
            left, right = leaves[last], leaves[last + 1]
            if left.column >= 0:
                self.split(left, right)
                has_room = len(leaves) + len(self.closed) != problem.max_leaves
                if has_room and (self.may_split(left) or self.may_split(right)):
                    self.part_histogram(left, right)
                    self.choose(last)
                    continue
                right.histogram = -1
                self.close(right)
            self.close(left)
            self.leaves.resize(last)

    @kernel
    def grow_by_level(self) -> None:
        while self.leaves.span()[0].column >= 0:
            count = len(self.leaves)
            leaves = self.leaves.resize(2 * count)
            for i in range(count):
                leaves[count + i] = leaves[i]
                self.split(leaves[i], leaves[count + i])
            if leaves[0].depth == self.problem.max_depth:
                return
            for i in range(count):
                self.part_histogram(leaves[i], leaves[count + i])
                self.problem.team.barrier()  # Before the partial histograms are filled again.
            self.choose(0)

    @kernel
    def refit_quantiles(self) -> None:
        """The gradients only say on which side a row is, so a leaf's step is the quantile of its residuals."""
        team, loss = self.problem.team, self.problem.loss
        sorter, closed = self.finder.scanner.sorter, self.closed.span()
        team.barrier()
        for i in range(self.shard.worker, len(closed), team.size):
            sorter.keys.resize(0)
            sorter.items.resize(0)
            for worker in range(team.size):
                leaf = self.peer(worker).closed.span()[i]
                rows = self.peer(worker).shard.rows.span()[leaf.start :]
                keys = sorter.keys.extend(leaf.size)
                items = sorter.items.extend(leaf.size)
                for j in range(leaf.size):
                    keys[j], items[j] = float_key(loss.targets[rows[j]] - loss.scores[rows[j]]), rows[j]
            keys, items = sorter.keys.span(), sorter.items.span()
            if len(keys):
                sorter.sort(len(keys))
                step = weighted_quantile(keys, items, loss.weights, loss.quantile)
                for worker in range(team.size):
                    self.peer(worker).closed.span()[i].value = lesser(greater(step, closed[i].lower), closed[i].upper)
        team.barrier()

    @inline
    def grow_tree(self, output: int, seed: int) -> None:
        problem, shard = self.problem, self.shard
        if shard.worker:
            self.nodes.resize(0)
            self.values.resize(0)
            self.routes.resize(0)
        root = len(self.nodes)
        self.start_tree(output, seed)
        self.choose(0)
        if problem.policy == SYMMETRIC:
            self.grow_by_level()
        else:
            self.grow_by_leaf()
        for i in range(len(self.leaves)):
            self.close(self.leaves.span()[i])
        if problem.loss.kind == QUANTILE:
            self.refit_quantiles()
        values = self.values.span()
        for i in range(len(self.closed)):
            leaf = self.closed.span()[i]
            value = lesser(greater(problem.learning_rate * leaf.value, -problem.max_step), problem.max_step)
            values[leaf.node] = value
            shard.advance(output, leaf.start, leaf.size, value)
            shard.advance(output, leaf.rest_start, leaf.rest_size, value)
        if len(problem.shares):
            self.note_covers(root)

    @kernel
    def note_covers(self, root: int) -> None:
        nodes = self.nodes.span()
        covers = self.covers.extend(len(nodes) - root)
        for i in range(len(covers)):
            covers[i] = 0
        for i in range(len(self.closed)):
            leaf = self.closed.span()[i]
            covers[leaf.node - root] = self.shard.weigh(leaf)
        for node in range(len(nodes) - 1, root, -1):
            covers[nodes[node].parent - root] += covers[node - root]

    @kernel
    def note_losses(self) -> None:
        problem, training, validation = self.problem, 0.0, 0.0
        self.shard.evaluate()
        problem.team.barrier()
        for block in range(len(problem.block_losses) >> 1):
            training += problem.block_losses[2 * block]
            validation += problem.block_losses[2 * block + 1]
        curve = self.curve.resize(len(self.curve) + 2)
        curve[len(curve) - 2], curve[len(curve) - 1] = training, validation
        if validation < curve[2 * self.best_round + 1] - problem.tolerance * curve[1]:
            self.best_round = (len(curve) >> 1) - 1


@entry
def boost(booster: Booster, until: int) -> bool:
    """Grow trees up to round `until`. Returns False once the validation loss has stopped falling."""
    problem = booster.problem
    if not len(booster.curve):
        booster.note_losses()
    for round_ in range((len(booster.curve) >> 1) - 1, until):
        for output in range(problem.loss.n_outputs):
            booster.grow_tree(output, scramble(problem.seed + round_))
        booster.note_losses()
        if problem.patience and round_ + 1 - booster.best_round >= problem.patience:
            return False
    return True
