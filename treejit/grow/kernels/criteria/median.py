"""Absolute error about exact weighted medians, of one target or as the mean over several.

A node's rows are linked in the order of their target. To score all cuts of a column, they are unlinked in the
column's order, from either end, while a pointer follows the median. That takes about one step a row. Very unequal
weights can make the pointer swing far each time, and then a Fenwick tree finds each median in log(rows) steps.
"""

import math

from treejit.grow.kernels.criteria.base import TIE, Criterion
from treejit.primitives.cells import clear
from treejit.primitives.entries import pack, payload_of, slot_of
from treejit.primitives.keys import float_key
from treejit.primitives.sorting import Sorter
from treejit.runtime import Buffer, Floats, Ints, Records, Struct, entry, inline, kernel
from treejit.runtime.intrinsics import bit_length, greater, lesser

STEPS_PER_ROW = 16  # Of the pointer. Past this, the Fenwick tree is faster.
EVEN = 1e-12  # Two sides weigh the same if they differ by less than this share.


class Link(Struct):
    """A row, at its *rank* among the node's targets. Ranks start at 1, between two links that stand for no row."""

    response: float  # The target less the node's median.
    weight: float
    before: int  # The ranks of its neighbours among the rows that are still linked.
    after: int


class MedianCriterion(Criterion):
    target: Floats  # By row and target. There are `n_values` targets.
    sorter: Sorter

    # The node in hand.
    n_slots: int
    ranks: Buffer[Ints]  # By target and slot.
    links: Buffer[Records[Link]]  # By target and rank.
    medians: Buffer[Floats]  # By target.

    errors: Buffer[Floats]  # By the number of rows that are unlinked, less one: the error of the others.
    order: Buffer[Ints]  # The ranks, in the order of unlinking.
    fenwick: Buffer[Floats]  # By rank: a weight, and a weighted response.

    @inline
    def links_of(self, which: int) -> Records[Link]:
        size = self.n_rows + 2
        return self.links.span()[which * size : (which + 1) * size]

    @kernel
    def describe(self, members: Ints, n_slots: int, centre: float) -> None:
        n_rows = len(members)
        self.n_rows = n_rows
        self.n_slots = n_slots
        self.ranks.resize(self.n_values * n_slots)
        self.links.resize(self.n_values * (n_rows + 2))
        medians = self.medians.resize(self.n_values)
        weight = 0.0
        error = 0.0
        spread = 0.0
        for which in range(self.n_values):
            weight = self.rank_rows(which, members)
            links = self.links_of(which)
            medians[which] = quantile(links, weight / 2)
            spread += quantile(links, 0.75 * weight) - quantile(links, 0.25 * weight)
            for rank in range(1, n_rows + 1):
                links[rank].response -= medians[which]
                error += links[rank].weight * abs(links[rank].response)
        self.set_node(n_rows, weight, error / self.n_values)
        if spread > 0:  # A chance gain is 1 / (4 · the density at the median), whatever the tails hold.
            self.noise = spread / (2 * self.n_values) * weight / greater(self.n_observations() - 1, 1)

    @inline
    def rank_rows(self, which: int, members: Ints) -> float:
        """Set one target's `ranks`, and put the targets themselves in its links. Returns the rows' weight."""
        keys = self.sorter.keys.resize(len(members))
        items = self.sorter.items.resize(len(members))
        for i in range(len(members)):
            keys[i] = float_key(self.target[payload_of(members[i]) * self.n_values + which])
            items[i] = members[i]
        self.sorter.sort(len(members))
        ranks = self.ranks.span()[which * self.n_slots :]
        links = self.links_of(which)
        weight = 0.0
        for i in range(len(members)):
            slot = slot_of(items[i])
            ranks[slot] = i + 1
            links[i + 1].response = self.target[payload_of(items[i]) * self.n_values + which]
            links[i + 1].weight = self.weight_of(slot)
            weight += self.weight_of(slot)
        links[len(members) + 1].response = 0.0
        links[len(members) + 1].weight = math.inf  # The pointer never passes it.
        return weight

    @inline
    def write_value(self, out: Floats) -> None:
        for which in range(self.n_values):
            out[which] = self.medians.span()[which]

    @inline
    def count_orderings(self) -> int:
        return self.n_values

    @inline
    def residual(self, which: int, slot: int) -> float:
        """Only the side of the median counts, so that no wild value moves its level."""
        response = self.links_of(which)[self.ranks.span()[which * self.n_slots + slot]].response
        return 1.0 * (response > 0) - 1.0 * (response < 0)

    @kernel
    def score_cuts(self, entries: Ints, gains: Floats) -> None:
        n_cuts = len(entries) - 1
        share = 1 / self.n_values
        order = self.order.resize(len(entries))
        errors = self.errors.resize(n_cuts)
        for i in range(n_cuts):
            gains[i] = self.impurity
        for which in range(self.n_values):
            ranks = self.ranks.span()[which * self.n_slots :]
            for i in range(len(entries)):
                order[i] = ranks[slot_of(entries[i])]
            self.find_errors(self.links_of(which))
            for i in range(n_cuts):
                gains[i] -= share * errors[i]
            for i in range(len(entries)):
                order[n_cuts - i] = ranks[slot_of(entries[i])]
            self.find_errors(self.links_of(which))
            for i in range(n_cuts):
                gain = gains[i] - share * errors[n_cuts - 1 - i]
                gains[i] = gain if gain > TIE * self.impurity else 0.0  # So that rounding leaves no tiny gains.

    @kernel
    def find_errors(self, links: Records[Link]) -> None:
        if not follow_median(links, self.order.span(), self.errors.span()):
            look_up_medians(links, self.order.span(), self.errors.span(), clear(self.fenwick.resize(2 * len(links))))


@inline
def quantile(links: Records[Link], weight: float) -> float:
    """The response that has this weight below it. One that falls between two rows is halfway between them."""
    last = len(links) - 2
    below = 0.0
    for rank in range(1, last):
        below += links[rank].weight
        if below > weight * (1 + EVEN):
            return links[rank].response
        if below >= weight * (1 - EVEN):
            return (links[rank].response + links[rank + 1].response) / 2
    return links[last].response


@inline
def follow_median(links: Records[Link], order: Ints, errors: Floats) -> bool:
    """Unlink the rows in this order, and write the error of those left. Returns False if that took too many steps.

    `excess` is the weight from the pointer up, less that below it, and `moment` the same of the weighted responses.
    The pointer is at a median while `excess` is between 0 and twice the weight of its row."""
    n_rows = len(order)
    median = 1
    excess = 0.0
    moment = 0.0
    for rank in range(1, n_rows + 1):
        link = links[rank]
        link.before = rank - 1
        link.after = rank + 1
        is_below = link.response < 0
        signed = -link.weight if is_below else link.weight
        median += is_below
        excess += signed
        moment += signed * link.response
    links[n_rows + 1].before = n_rows
    n_steps = 0
    for i in range(n_rows - 1):
        rank = order[i]
        link = links[rank]
        links[link.before].after = link.after
        links[link.after].before = link.before
        signed = -link.weight if rank < median else link.weight
        excess -= signed
        moment -= signed * link.response
        if rank == median:
            median = link.after
        while excess < 0 and links[median].before:
            median = links[median].before
            excess += 2 * links[median].weight
            moment += 2 * links[median].weight * links[median].response
            n_steps += 1
        while excess > 2 * links[median].weight:
            excess -= 2 * links[median].weight
            moment -= 2 * links[median].weight * links[median].response
            median = links[median].after
            n_steps += 1
        errors[i] = moment - excess * links[median].response
        if n_steps > STEPS_PER_ROW * n_rows:
            return False
    return True


@kernel
def look_up_medians(links: Records[Link], order: Ints, errors: Floats, fenwick: Floats) -> None:
    """The errors of `follow_median`, by adding the rows in reverse to a Fenwick tree that starts as zeros."""
    n_rows = len(order)
    weight = 0.0
    total = 0.0
    for i in range(n_rows - 1, 0, -1):
        link = links[order[i]]
        weight += link.weight
        total += link.weight * link.response
        place = order[i]
        while place <= n_rows:
            fenwick[2 * place] += link.weight
            fenwick[2 * place + 1] += link.weight * link.response
            place += place & -place
        n_below = 0
        weight_below = 0.0
        total_below = 0.0
        for bit in range(bit_length(n_rows) - 1, -1, -1):
            place = n_below + (1 << bit)
            if place <= n_rows and weight_below + fenwick[2 * place] < weight / 2:
                n_below = place
                weight_below += fenwick[2 * place]
                total_below += fenwick[2 * place + 1]
        median = links[lesser(n_below + 1, n_rows)].response
        errors[i - 1] = total - 2 * total_below - (weight - 2 * weight_below) * median


@entry
def describe_runs(
    criterion: MedianCriterion, rows: Ints, starts: Ints, sizes: Ints, members: Ints, values: Floats, errors: Floats
) -> None:
    """Write the medians and the mean error of each run of `rows` that is not empty. `members` is scratch."""
    for run in range(len(starts)):
        size = sizes[run]
        if size == 0:
            continue
        for slot in range(size):
            members[slot] = pack(slot, rows[starts[run] + slot])
        criterion.load_weights(members[:size], size)
        criterion.describe(members[:size], size, 0.0)
        criterion.write_value(values[run * criterion.n_values :])
        errors[run] = criterion.impurity / criterion.weight
