"""Grows the shape of one tree, in step with the other threads.

The three growth policies differ only in which leaf is split next, and in whether the leaves of one depth share a split.
"""

import math

from treejit.grow.kernels.records import NONE, Node
from treejit.learners.boosting.kernels.finder import Finder
from treejit.learners.boosting.kernels.records import (
    ALL_KNOWN,
    LEAFWISE,
    NO_HISTOGRAM,
    SYMMETRIC,
    UNLISTED,
    Leaf,
    Problem,
)
from treejit.learners.boosting.kernels.search import TIE_RATIO
from treejit.learners.boosting.kernels.shard import Shard
from treejit.primitives.entries import pack
from treejit.primitives.keys import MISSING
from treejit.primitives.random import scramble
from treejit.primitives.splitting import child_bounds, midpoint
from treejit.runtime import Buffer, Bytes, Floats, Ints, Records, Struct, inline, kernel
from treejit.runtime.intrinsics import call_entry, greater, lesser, struct_at
from treejit.runtime.spans import copy_items


class Builder(Struct):
    problem: Problem
    shard: Shard
    finder: Finder

    leaves: Buffer[Records[Leaf]]  # Those that may still be split.
    closed: Buffer[Records[Leaf]]
    whole: Buffer[Records[Leaf]]  # A copy of the root, which stands for all leaves of a symmetric tree.
    sides: Buffer[Bytes]  # The leaves' tables of sides.
    surplus: int  # Of this thread's weight on the right of the split in hand, over that on its left.

    nodes: Buffer[Records[Node]]  # Of all trees on the first thread; of the tree in hand on the others.
    values: Buffer[Floats]  # By node.
    routes: Buffer[Ints]  # pack(level code, branch), for each split on levels in turn.

    @inline
    def peer(self, worker: int) -> "Builder":
        return struct_at(self, self.problem.workers[worker])

    @inline
    def rows_in(self, leaf: Leaf) -> int:
        return self.finder.scanner.rows_in(leaf.mass)

    @inline
    def plant(self, seed: int) -> Leaf:
        """Start a tree on the rows that the shards have listed."""
        shard = self.shard
        self.finder.reset()
        self.closed.resize(0)
        self.sides.resize(0)
        root = self.leaves.resize(1)[0]
        root.start = 0
        root.size = shard.n_sampled
        root.rest_start = shard.rest_start
        root.rest_size = shard.n_rest
        root.parent = NONE
        root.branch = 0
        root.depth = 0
        root.seed = seed
        root.lower = -math.inf
        root.upper = math.inf
        root.value = 0.0
        root.histogram = self.finder.acquire()
        self.gather(root)
        root.gradient = 0
        root.mass = 0
        squares = 0
        for worker in range(self.problem.team.size):
            other = self.peer(worker).shard
            root.gradient += other.gradient
            root.mass += other.mass
            squares += other.squares
        scanner = self.finder.scanner
        unit = scanner.gradient_unit * (1 << shard.square_shift())
        scanner.noise = squares * unit * unit / scanner.curvature(root.mass)
        self.whole.resize(1)[0] = root
        return root

    @inline
    def grow(self) -> None:
        """Split the root for as long as the limits allow. All leaves end in `closed`."""
        self.choose(0)
        if self.problem.policy == SYMMETRIC:
            self.grow_by_depth()
        else:
            self.grow_by_leaf()
        for i in range(len(self.leaves)):
            self.close(self.leaves.span()[i])

    @kernel
    def grow_by_leaf(self) -> None:
        while len(self.leaves) and self.may_add_leaf():
            chosen = self.next_leaf()
            last = len(self.leaves) - 1
            # Two copies of the chosen leaf go to the end, to become its children.
            leaves = self.leaves.resize(last + 2)
            leaves[last + 1] = leaves[chosen]
            leaves[chosen] = leaves[last]
            leaves[last] = leaves[last + 1]
            left = leaves[last]
            right = leaves[last + 1]
            if left.column != NONE:
                self.split(left, right)
                if self.may_add_leaf() and (self.may_split(left) or self.may_split(right)):
                    self.part_histogram(left, right)
                    self.choose(last)
                    continue
                right.histogram = NO_HISTOGRAM
                self.close(right)
            self.close(left)
            self.leaves.resize(last)

    @kernel
    def grow_by_depth(self) -> None:
        while self.leaves.span()[0].column != NONE:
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

    @inline
    def may_add_leaf(self) -> bool:
        return len(self.leaves) + len(self.closed) != self.problem.max_leaves

    @inline
    def may_split(self, leaf: Leaf) -> bool:
        return leaf.depth < self.problem.max_depth and self.rows_in(leaf) >= 2 * self.problem.min_leaf

    @inline
    def next_leaf(self) -> int:
        leaves = self.leaves.span()
        if not self.problem.max_leaves:  # The order changes nothing, and the newest keeps the fewest histograms alive.
            return len(leaves) - 1
        best = 0
        for i in range(1, len(leaves)):
            if self.problem.policy != LEAFWISE and leaves[i].depth != leaves[best].depth:
                if leaves[i].depth < leaves[best].depth:
                    best = i
            elif leaves[i].gain > leaves[best].gain * TIE_RATIO:
                best = i
        return best

    @kernel
    def gather(self, leaf: Leaf) -> None:
        """Build the leaf's histogram from every thread's rows."""
        self.shard.fill(leaf)
        self.problem.team.barrier()
        for worker in range(self.problem.team.size):
            self.finder.collect(self.peer(worker).shard.partial, leaf.histogram, worker == 0)

    @kernel
    def part_histogram(self, left: Leaf, right: Leaf) -> None:
        """Both come with the parent's histogram."""
        small, large = (left, right) if self.rows_in(left) < self.rows_in(right) else (right, left)
        if self.rows_in(small) == 0:  # As many leaves of a deep symmetric tree are.
            small.histogram = self.finder.acquire_blank()
            return
        small.histogram = self.finder.acquire()
        self.gather(small)
        self.subtract(large, small)

    @inline
    def subtract(self, large: Leaf, small: Leaf) -> None:
        self.finder.subtract(large.histogram, small.histogram)

    @kernel
    def choose(self, first: int) -> None:
        """Find the best split of each leaf from `first` on: two at most, or all of a symmetric tree's as one group."""
        leaves = self.leaves.span()[first:]
        problem = self.problem
        finder = self.finder
        team = problem.team
        is_symmetric = problem.policy == SYMMETRIC
        size = len(leaves) if is_symmetric else 1
        whole = self.whole.span()[0]
        for which in range(len(leaves) // size):
            group = leaves[which : which + size]
            whole.seed = group[0].seed
            if finder.allow_columns:
                allowed = finder.allowed.resize(problem.n_columns)
                groups = problem.column_groups
                nodes = self.nodes.span()
                call_entry(finder.allow_columns, (groups, problem.most_on_path, nodes, group[0].parent, allowed))
            finder.propose(which, group, whole if is_symmetric else group[0])
        team.barrier()
        for which in range(len(leaves) // size):
            best = self.peer(0).finder
            for worker in range(1, team.size):
                other = self.peer(worker).finder
                if other.proposals.span()[which].gain > best.proposals.span()[which].gain * TIE_RATIO:
                    best = other
            self.adopt(leaves[which : which + size], best, which)

    @inline
    def adopt(self, group: Records[Leaf], finder: Finder, which: int) -> None:
        """Copy a thread's proposal to the leaves that it is for."""
        split = finder.proposals.span()[which]
        for i in range(len(group)):
            leaf = group[i]
            leaf.gain = split.gain
            leaf.column = split.column
            leaf.cut = split.cut
            leaf.missing = split.missing
            leaf.sides = len(self.sides)
        if split.column == NONE:
            return
        left_sums = finder.left_sums.span()[2 * which :]
        more_on_right = 0
        for i in range(len(group)):
            leaf = group[i]
            leaf.left_gradient = left_sums[2 * i]
            leaf.left_mass = left_sums[2 * i + 1]
            more_on_right += self.rows_in(leaf) - 2 * finder.scanner.rows_in(leaf.left_mass)
        sides = self.sides.extend(finder.table_size(split.column))
        copy_items(sides, finder.proposed_sides.span()[which * finder.widest :])
        if len(group) > 1 and sides[0] == UNLISTED:  # A shared split must send missing values one way.
            sides[0] = more_on_right > 0
            for i in range(len(group)):
                group[i].missing = sides[0]

    @kernel
    def record(self, leaf: Leaf) -> Node:
        """Give the leaf its node and its step."""
        node = self.nodes.extend(1)[0]
        self.values.extend(1)[0] = 0.0
        leaf.node = len(self.nodes) - 1
        n_rows = self.rows_in(leaf)
        node.start_as_leaf(leaf.parent, leaf.branch, n_rows, 1.0 * n_rows)
        if n_rows:  # An empty leaf of a symmetric tree keeps its parent's step.
            leaf.value = self.finder.scanner.step(leaf.gradient, leaf.mass, -math.inf, math.inf)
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
        scanner = self.finder.scanner
        sides = self.sides.span()[left.sides : left.sides + self.finder.table_size(left.column)]
        node = self.record(left)
        self.describe_split(node, left, sides)
        unsplit = scanner.saving(left)
        left.gradient = left.left_gradient
        left.mass = left.left_mass
        right.gradient -= left.gradient
        right.mass -= left.mass
        right.node = left.node
        right.value = left.value
        self.part_rows(left, right, sides)
        left_step = scanner.step(left.gradient, left.mass, left.lower, left.upper)
        right_step = scanner.step(right.gradient, right.mass, left.lower, left.upper)
        middle = midpoint(left_step, right_step, left.lower, left.upper)
        self.descend(left, 0, middle)
        self.descend(right, 1, middle)
        node.gain = greater(scanner.saving(left) + scanner.saving(right) - unsplit, 0.0)

    @inline
    def describe_split(self, node: Node, leaf: Leaf, sides: Bytes) -> None:
        problem = self.problem
        node.n_children = 2
        node.column = leaf.column
        node.missing = leaf.missing
        if problem.n_levels[leaf.column]:
            for b in range(1, problem.sizes[leaf.column]):
                if sides[b] < UNLISTED:
                    self.routes.extend(1)[0] = pack(b - 1, sides[b])
                    node.n_levels += 1
        elif leaf.cut == ALL_KNOWN:
            node.high = MISSING
        else:
            node.low = problem.bins.column_edges(leaf.column)[leaf.cut]

    @inline
    def descend(self, leaf: Leaf, branch: int, middle: float) -> None:
        """Make a copy of a leaf that was split one of its children."""
        leaf.parent = leaf.node
        leaf.branch = branch
        leaf.depth += 1
        leaf.seed = scramble(leaf.seed + 1 + branch)
        direction = self.problem.directions[leaf.column]
        leaf.lower, leaf.upper = child_bounds(direction, branch, middle, leaf.lower, leaf.upper)

    @inline
    def part_rows(self, left: Leaf, right: Leaf, sides: Bytes) -> None:
        left.size = self.shard.partition(left.start, left.size, left.column, sides)
        right.start += left.size
        right.size -= left.size
        heavier = self.heavier_side(left, right)
        if left.rest_size:
            for b in range(len(sides)):
                sides[b] = UNLISTED + heavier if sides[b] >= UNLISTED else sides[b]
            left.rest_size = self.shard.partition(left.rest_start, left.rest_size, left.column, sides)
            right.rest_start += left.rest_size
            right.rest_size -= left.rest_size

    @inline
    def heavier_side(self, left: Leaf, right: Leaf) -> int:
        """Where prediction will send what the node's sampled rows did not bring."""
        problem = self.problem
        if not (len(problem.has_strays) and problem.has_strays[left.column]):
            return int(self.rows_in(right) > self.rows_in(left))
        self.surplus = self.shard.weigh(right.start, right.size) - self.shard.weigh(left.start, left.size)
        problem.team.barrier()
        surplus = 0
        for worker in range(problem.team.size):
            surplus += self.peer(worker).surplus
        problem.team.barrier()
        return int(surplus > 0)
