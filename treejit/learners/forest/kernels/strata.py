"""Gives a classifier's rows slots by their *stratum*: their class, and how often the tree drew them.

Rows of one stratum are alike to the criterion, and there are few strata. So a node is described from one example of
each, and its rows' weights and classes, which lie all over memory, are never read again after the root.
"""

from treejit.grow.kernels.records import Frame
from treejit.primitives.entries import pack, payload_of, slot_of
from treejit.runtime import Buffer, Floats, Ints, Ints32, Struct, inline
from treejit.runtime.intrinsics import greater


class Strata(Struct):
    labels: Ints32  # By row. Empty if the rows have no strata.
    n_classes: int

    n_strata: int  # In the tree in hand, or 0 if each of its rows has a slot of its own.
    examples: Buffer[Ints]  # By stratum: the entry of a row.
    tallies: Buffer[Ints]  # By place on the stack, and stratum: the frame's rows, if it `has_histogram`.
    listed: Buffer[Ints]

    @inline
    def assign(self, members: Ints, draws: Floats) -> None:
        """Set the slots of a root's members, unless there would be more strata than rows. `draws` is by row."""
        self.n_strata = 0
        labels = self.labels
        most_draws = 0
        for row in range(len(labels)):
            most_draws = greater(most_draws, int(draws[row]))
        if not 0 < most_draws * self.n_classes <= len(members):
            return
        self.n_strata = most_draws * self.n_classes
        examples = self.examples.resize(self.n_strata)
        for i in range(len(members)):
            row = payload_of(members[i])
            stratum = (int(draws[row]) - 1) * self.n_classes + labels[row]
            members[i] = pack(stratum, row)
            examples[stratum] = members[i]

    @inline
    def tallies_at(self, place: int) -> Ints:
        return self.tallies.span()[place * self.n_strata : (place + 1) * self.n_strata]

    @inline
    def tally(self, frame: Frame, place: int, members: Ints) -> None:
        """Count the strata of the frame at this place on the stack. A larger child gets what its sibling leaves."""
        self.tallies.resize((place + 1) * self.n_strata)
        tallies = self.tallies_at(place)
        if not frame.has_histogram and (frame.owes_sibling or len(members) > self.n_strata):
            for stratum in range(len(tallies)):
                tallies[stratum] = 0
            for i in range(len(members)):
                tallies[slot_of(members[i])] += 1
        if frame.owes_sibling:
            sibling = self.tallies_at(place - 1)
            for stratum in range(len(tallies)):
                sibling[stratum] -= tallies[stratum]
        frame.owes_sibling = False
        frame.has_histogram = len(members) > self.n_strata

    @inline
    def list_examples(self, frame: Frame, place: int, members: Ints) -> Ints:
        """One for each member or, if they outnumber the strata, one for each of their strata."""
        self.tally(frame, place, members)
        examples = self.examples.span()
        listed = self.listed.resize(self.n_strata)
        if not frame.has_histogram:
            for i in range(len(members)):
                listed[i] = examples[slot_of(members[i])]
            return listed[: len(members)]
        tallies = self.tallies_at(place)
        n_listed = 0
        for stratum in range(len(tallies)):  # No branch: the next overwrites each, unless it has rows.
            listed[n_listed] = examples[stratum]
            n_listed += tallies[stratum] > 0
        return listed[:n_listed]
