"""Turns a tree's paths into short rules, chooses among them, and lets them vote.

A condition is a range of keys, both ends included, so a missing value meets none unless the range asks for it.
"""

import math

from treejit.learners.quinlan.kernels.multiway import SMALL
from treejit.learners.quinlan.kernels.pessimistic import Pruner
from treejit.primitives.cells import accumulate, clear
from treejit.primitives.keys import LARGEST, Columns
from treejit.runtime import Buffer, Bytes, Floats, Ints, Ints32, Struct, entry, inline, kernel
from treejit.runtime.intrinsics import bit_length, greater, lesser

WORD_ROWS = 64


class Simplifier(Struct):
    """Visits the nodes depth first. Each condition on the path has a bit for each row, set if the row fails it."""

    columns: Columns
    labels: Ints32
    weights: Floats
    pruner: Pruner  # Lends its estimate of errors.
    first_child: Ints  # These are by node, and describe the branch that leads to it.
    n_children: Ints32
    depth: Ints
    column: Ints32
    low: Ints
    high: Ints
    majority: Ints

    pending: Buffer[Ints]
    path: Ints  # By depth.
    failures: Ints  # By depth, a word for every 64 rows.
    bounded_by: Ints  # For each side of each column, the last node whose rule had such a bound.
    keys: Ints
    active: Buffer[Ints]  # The depths of the conditions that the rule still has.
    tallies: Buffer[Floats]

    kept: Buffer[Ints]  # The result: the nodes whose conditions make each rule, and then -1 - its class.

    @inline
    def enter(self, node: int) -> None:
        n_rows, low, high = self.columns.n_rows, self.low[node], self.high[node]
        n_words, keys = len(self.failures) // len(self.path), self.keys
        self.path[self.depth[node]] = node
        self.columns.load(self.column[node], 0, keys)
        for word in range(n_words):
            met, part = 0, keys[word * WORD_ROWS :]
            for bit in range(lesser(WORD_ROWS, n_rows - word * WORD_ROWS)):
                met |= int((part[bit] >= low) & (part[bit] <= high)) << bit
            self.failures[self.depth[node] * n_words + word] = ~met

    @inline
    def start_rule(self, node: int) -> None:
        """The path's conditions, less those that a later one implies."""
        self.active.resize(0)
        for depth in range(self.depth[node], 0, -1):
            step = self.path[depth]
            side = 2 * self.column[step] + (self.high[step] == LARGEST)
            if self.bounded_by[side] != node:
                self.bounded_by[side] = node
                self.active.extend(1)[0] = depth

    @inline
    def tally(self, rows: int, word: int, label: int, cell: Floats) -> None:
        """Add these rows' weight, and that of the errors among them."""
        weight, errors = 0.0, 0.0
        while rows:
            row = word * WORD_ROWS + bit_length(rows & -rows) - 1
            weight, errors = weight + self.weights[row], errors + self.weights[row] * (self.labels[row] != label)
            rows &= rows - 1
        cell[0] += weight
        cell[1] += errors

    @kernel
    def count(self, label: int) -> Floats:
        """A tally of the rows that each condition alone keeps out, and then one of those that meet them all."""
        active, failures, n_words = self.active.span(), self.failures, len(self.failures) // len(self.path)
        tallies = clear(self.tallies.resize(2 * len(active) + 2))
        for word in range(n_words):
            once, twice = 0, 0
            for i in range(len(active)):
                failed = failures[active[i] * n_words + word]
                once, twice = once | failed, twice | (once & failed)
            if twice != -1:
                self.tally(~once, word, label, tallies[2 * len(active) :])
                for i in range(len(active)):
                    self.tally(failures[active[i] * n_words + word] & ~twice, word, label, tallies[2 * i :])
        return tallies

    @kernel
    def error_rate(self, weight: float, errors: float) -> float:
        return self.pruner.estimated_errors(weight, errors) / weight if weight > SMALL else 1.0

    @inline
    def simplify(self, node: int) -> None:
        """Drop the least useful condition for as long as the estimated error rate does not rise."""
        while len(self.active) > 1:
            tallies, active = self.count(self.majority[node]), self.active.span()
            weight, errors = tallies[2 * len(active)], tallies[2 * len(active) + 1]
            weakest, least = -1, self.error_rate(weight, errors) + 2 * SMALL
            for i in range(len(active)):
                rate = self.error_rate(weight + tallies[2 * i], errors + tallies[2 * i + 1])
                if rate < least - SMALL:
                    weakest, least = i, rate
            if weakest < 0:
                break
            for i in range(weakest + 1, len(active)):
                active[i - 1] = active[i]
            self.active.resize(len(active) - 1)
        active = self.active.span()
        for i in range(len(active)):
            self.kept.extend(1)[0] = self.path[active[i]]
        self.kept.extend(1)[0] = -1 - self.majority[node]


@entry
def simplify_paths(simplifier: Simplifier, n_nodes: int) -> bool:
    """Make a rule of each of the next nodes. Returns True once there are none left."""
    for _ in range(n_nodes):
        top = len(simplifier.pending) - 1
        if top < 0:
            break
        node = simplifier.pending.span()[top]
        pending = simplifier.pending.resize(top + simplifier.n_children[node])
        for branch in range(simplifier.n_children[node]):
            pending[top + branch] = simplifier.first_child[node] + branch
        if node:
            simplifier.enter(node)
            simplifier.start_rule(node)
            simplifier.simplify(node)
    return len(simplifier.pending) == 0


class Matcher(Struct):
    starts: Ints  # Each rule's first condition, and then the number of conditions.
    column: Ints
    low: Ints
    high: Ints

    @inline
    def match(self, rule: int, keys: Ints, stride: int, rows: Ints) -> Ints:
        """Which of `len(rows)` rows meet the rule. Their keys are `keys[column * stride + row]`."""
        n_left = len(rows)
        for row in range(n_left):
            rows[row] = row
        for condition in range(self.starts[rule], self.starts[rule + 1]):
            values, low, high = keys[self.column[condition] * stride :], self.low[condition], self.high[condition]
            n_met = 0
            for i in range(n_left):
                rows[n_met] = row = rows[i]
                n_met += (values[row] >= low) & (values[row] <= high)
            n_left = n_met
        return rows[:n_left]


@kernel
def load_block(columns: Columns, first: int, stop: int, scratch: Ints) -> Ints:
    """`scratch` has a block for each column's keys, and a last one that is returned, cut to the rows' number."""
    stride = len(scratch) // (columns.n_columns + 1)
    length = lesser(stride, stop - first)
    for column in range(columns.n_columns):
        columns.load(column, first, scratch[column * stride : column * stride + length])
    return scratch[columns.n_columns * stride :][:length]


@entry
def add_votes(
    matcher: Matcher, votes: Floats, out: Floats, columns: Columns, start: int, stop: int, scratch: Ints
) -> None:
    """Add to each row of `out` the `votes` of the rules that it meets."""
    width, stride = len(out) // columns.n_rows, len(scratch) // (columns.n_columns + 1)
    for first in range(start, stop, stride):
        block = load_block(columns, first, stop, scratch)
        for rule in range(len(matcher.starts) - 1):
            rows = matcher.match(rule, scratch, stride, block)
            for i in range(len(rows)):
                accumulate(out[(first + rows[i]) * width :][:width], votes[rule * width :], 1.0)


class Census(Struct):
    """Who meets each rule."""

    labels: Ints32
    weights: Floats
    counts: Floats  # By rule and class.
    ends: Ints  # By rule: where its next row goes in `rows`.
    rows: Ints32  # Empty if they are only to be counted.


@entry
def take_census(matcher: Matcher, census: Census, columns: Columns, start: int, stop: int, scratch: Ints) -> None:
    stride, ends = len(scratch) // (columns.n_columns + 1), census.ends
    for first in range(start, stop, stride):
        block = load_block(columns, first, stop, scratch)
        for rule in range(len(ends)):
            rows, counts = matcher.match(rule, scratch, stride, block), census.counts
            counts = counts[rule * (len(counts) // len(ends)) :]
            for i in range(len(rows)):
                row = first + rows[i]
                counts[census.labels[row]] += census.weights[row]
                if len(census.rows):
                    census.rows[ends[rule] + i] = row
            ends[rule] += len(rows)


class Chooser(Struct):
    """Looks for the rules that, with a list of the rows that they get wrong, take the fewest bits to write down."""

    labels: Ints32
    weights: Floats
    total_weight: float
    starts: Ints  # By rule, into `rows`.
    rows: Ints32
    votes: Floats  # By rule and class.
    bits: Floats
    class_bits: float  # To give a wrong row its class.
    uncovered: Floats  # By class: the part of an error that a row counts as if it meets no rule.

    chosen: Bytes
    tallies: Floats  # By row and class: the votes of the chosen rules.
    n_met: Ints32
    wrong: Floats  # By row.
    errors: float

    @inline
    def error_with(self, row: int, votes: Floats, sign: int) -> float:
        label = self.labels[row]
        if self.n_met[row] + sign == 0:
            return self.uncovered[label]
        tallies = self.tallies[row * len(votes) :]
        own, n_ahead = tallies[label] + sign * votes[label] - SMALL, 0
        for other in range(len(votes)):
            n_ahead += tallies[other] + sign * votes[other] > own
        return 1.0 if n_ahead > 1 else 0.0

    @kernel
    def error_bits(self, errors: float) -> float:
        """Past half of the rows, the entropy would fall again."""
        rate = lesser(greater(errors / self.total_weight, 1e-300), 0.5)
        entropy = -rate * math.log2(rate) - (1 - rate) * math.log2(1 - rate)
        return self.total_weight * entropy + errors * self.class_bits


@entry
def switch_rules(chooser: Chooser, rules: Ints, forced: bool) -> int:
    """Take each of these rules in or out, if that saves bits. Returns how many changed."""
    width, n_changed = len(chooser.uncovered), 0
    for position in range(len(rules)):
        rule = rules[position]
        rows, sign = chooser.rows[chooser.starts[rule] : chooser.starts[rule + 1]], 1 - 2 * chooser.chosen[rule]
        votes, errors = chooser.votes[rule * width :][:width], chooser.errors
        for i in range(len(rows)):
            errors += chooser.weights[rows[i]] * (chooser.error_with(rows[i], votes, sign) - chooser.wrong[rows[i]])
        change = chooser.error_bits(errors) - chooser.error_bits(chooser.errors) + sign * chooser.bits[rule]
        if forced or change < -SMALL:
            for i in range(len(rows)):
                chooser.wrong[rows[i]] = chooser.error_with(rows[i], votes, sign)
                chooser.n_met[rows[i]] += sign
                accumulate(chooser.tallies[rows[i] * width :][:width], votes, 1.0 * sign)
            chooser.chosen[rule], chooser.errors, n_changed = sign > 0, errors, n_changed + 1
    return n_changed
