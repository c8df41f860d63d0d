"""Turns a tree's paths into short rules, chooses among them, and lets them vote.

A condition is a range of keys, both ends included, so a missing value meets none unless the range asks for it.
"""

import math

from treejit.learners.quinlan.kernels.multiway import SMALL
from treejit.learners.quinlan.kernels.pessimistic import Pruner
from treejit.primitives.cells import accumulate, clear
from treejit.primitives.keys import LARGEST, Columns
from treejit.runtime import Buffer, Bytes, Floats, Ints, Ints32, Struct, entry, inline, kernel
from treejit.runtime.intrinsics import greater, lesser, trailing_zeros

WORD_ROWS = 64
EVERY_ROW = -1  # A word with all bits set.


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

    pending: Buffer[Ints]  # A stack of the nodes to visit.
    path: Ints  # By depth.
    failures: Ints  # By depth, a word for every 64 rows.
    bounded_by: Ints  # For each side of each column, the last node whose rule had such a bound.
    keys: Ints  # By row: scratch for one column.
    active: Buffer[Ints]  # The depths of the conditions that the rule still has.
    tallies: Buffer[Floats]  # Pairs of a weight and its errors.

    kept: Buffer[Ints]  # The result: the nodes whose conditions make each rule, and then -1 - its class.

    @inline
    def enter(self, node: int) -> None:
        """Put the node on the path, and mark the rows that fail its condition."""
        n_rows = self.columns.n_rows
        low = self.low[node]
        high = self.high[node]
        n_words = len(self.failures) // len(self.path)
        keys = self.keys
        self.path[self.depth[node]] = node
        self.columns.load(self.column[node], 0, keys)
        for word in range(n_words):
            met = 0
            part = keys[word * WORD_ROWS :]
            for bit in range(lesser(WORD_ROWS, n_rows - word * WORD_ROWS)):
                met |= int((part[bit] >= low) & (part[bit] <= high)) << bit
            self.failures[self.depth[node] * n_words + word] = ~met

    @inline
    def start_rule(self, node: int) -> None:
        """The path's conditions, less those that a later one implies."""
        self.active.resize(0)
        for depth in range(self.depth[node], 0, -1):
            step = self.path[depth]
            is_lower_bound = self.high[step] == LARGEST
            side = 2 * self.column[step] + is_lower_bound
            if self.bounded_by[side] != node:
                self.bounded_by[side] = node
                self.active.extend(1)[0] = depth

    @inline
    def add_rows(self, rows: int, word: int, label: int, tally: Floats) -> None:
        """Add to a tally the weight of the rows whose bits are set, and that of the errors among them."""
        weight = 0.0
        errors = 0.0
        while rows:
            row = word * WORD_ROWS + trailing_zeros(rows)
            weight += self.weights[row]
            errors += self.weights[row] * (self.labels[row] != label)
            rows &= rows - 1  # Clears the lowest bit.
        tally[0] += weight
        tally[1] += errors

    @kernel
    def count(self, label: int) -> Floats:
        """A tally of the rows that each condition alone keeps out, and then one of those that meet them all."""
        active = self.active.span()
        failures = self.failures
        n_words = len(self.failures) // len(self.path)
        tallies = clear(self.tallies.resize(2 * len(active) + 2))
        for word in range(n_words):
            once = 0  # The rows that fail at least one condition,
            twice = 0  # and at least two.
            for i in range(len(active)):
                failed = failures[active[i] * n_words + word]
                twice |= once & failed
                once |= failed
            if twice != EVERY_ROW:
                self.add_rows(~once, word, label, tallies[2 * len(active) :])
                for i in range(len(active)):
                    self.add_rows(failures[active[i] * n_words + word] & ~twice, word, label, tallies[2 * i :])
        return tallies

    @kernel
    def error_rate(self, weight: float, errors: float) -> float:
        if weight <= SMALL:
            return 1.0
        return self.pruner.estimated_errors(weight, errors) / weight

    @inline
    def simplify(self, node: int) -> None:
        """Drop the least useful condition for as long as the estimated error rate does not rise."""
        while len(self.active) > 1:
            tallies = self.count(self.majority[node])
            active = self.active.span()
            weight = tallies[2 * len(active)]
            errors = tallies[2 * len(active) + 1]
            weakest = -1
            least = self.error_rate(weight, errors) + 2 * SMALL
            for i in range(len(active)):
                rate = self.error_rate(weight + tallies[2 * i], errors + tallies[2 * i + 1])
                if rate < least - SMALL:
                    weakest = i
                    least = rate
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
    column: Ints  # These three are by condition.
    low: Ints
    high: Ints

    @inline
    def match(self, rule: int, keys: Ints, stride: int, rows: Ints) -> Ints:
        """Which of `len(rows)` rows meet the rule. Their keys are `keys[column * stride + row]`."""
        n_left = len(rows)
        for row in range(n_left):
            rows[row] = row
        for condition in range(self.starts[rule], self.starts[rule + 1]):
            values = keys[self.column[condition] * stride :]
            low = self.low[condition]
            high = self.high[condition]
            n_met = 0
            for i in range(n_left):
                row = rows[i]
                rows[n_met] = row  # No branch: the next row overwrites it unless it meets the condition.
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
    width = len(out) // columns.n_rows
    stride = len(scratch) // (columns.n_columns + 1)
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
    stride = len(scratch) // (columns.n_columns + 1)
    ends = census.ends
    for first in range(start, stop, stride):
        block = load_block(columns, first, stop, scratch)
        for rule in range(len(ends)):
            rows = matcher.match(rule, scratch, stride, block)
            n_classes = len(census.counts) // len(ends)
            counts = census.counts[rule * n_classes :]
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
    rows: Ints32  # Those that meet each rule.
    votes: Floats  # By rule and class.
    bits: Floats  # By rule: its length.
    class_bits: float  # To give a wrong row its class.
    uncovered: Floats  # By class: the part of an error that a row counts as if it meets no rule.

    chosen: Bytes  # By rule.
    tallies: Floats  # By row and class: the votes of the chosen rules.
    n_met: Ints32  # By row: how many chosen rules it meets.
    wrong: Floats  # By row: the part of an error that it counts as.
    errors: float

    @inline
    def error_with(self, row: int, votes: Floats, sign: int) -> float:
        """The row's `wrong` if a rule with these votes were taken in (`sign` 1) or out (-1)."""
        label = self.labels[row]
        if self.n_met[row] + sign == 0:
            return self.uncovered[label]
        tallies = self.tallies[row * len(votes) :]
        own = tallies[label] + sign * votes[label] - SMALL
        n_ahead = 0
        for other in range(len(votes)):
            n_ahead += tallies[other] + sign * votes[other] > own
        return 1.0 if n_ahead > 1 else 0.0  # Its own class is one of them.

    @kernel
    def error_bits(self, errors: float) -> float:
        """Past half of the rows, the entropy would fall again."""
        rate = lesser(greater(errors / self.total_weight, 1e-300), 0.5)
        entropy = -rate * math.log2(rate) - (1 - rate) * math.log2(1 - rate)
        return self.total_weight * entropy + errors * self.class_bits


@entry
def switch_rules(chooser: Chooser, rules: Ints, forced: bool) -> int:
    """Take each of these rules in or out, if that saves bits. Returns how many changed."""
    width = len(chooser.uncovered)
    n_changed = 0
    for position in range(len(rules)):
        rule = rules[position]
        rows = chooser.rows[chooser.starts[rule] : chooser.starts[rule + 1]]
        sign = -1 if chooser.chosen[rule] else 1
        votes = chooser.votes[rule * width :][:width]
        errors = chooser.errors
        for i in range(len(rows)):
            errors += chooser.weights[rows[i]] * (chooser.error_with(rows[i], votes, sign) - chooser.wrong[rows[i]])
        change = chooser.error_bits(errors) - chooser.error_bits(chooser.errors) + sign * chooser.bits[rule]
        if forced or change < -SMALL:
            for i in range(len(rows)):
                chooser.wrong[rows[i]] = chooser.error_with(rows[i], votes, sign)
                chooser.n_met[rows[i]] += sign
                accumulate(chooser.tallies[rows[i] * width :][:width], votes, 1.0 * sign)
            chooser.chosen[rule] = sign > 0
            chooser.errors = errors
            n_changed += 1
    return n_changed
