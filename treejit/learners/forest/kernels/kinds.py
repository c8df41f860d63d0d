"""Gives a classifier's rows slots by their *kind*: their class, and how often the tree drew them.

Rows of one kind are alike to the criterion, and there are few kinds. So a node is described from one example of each,
and its rows' weights and classes, which lie all over memory, are never read again after the root.
"""

from treejit.primitives.entries import pack, payload_of, slot_of
from treejit.runtime import Buffer, Floats, Ints, Ints32, Struct, inline
from treejit.runtime.intrinsics import greater


class Kinds(Struct):
    labels: Ints32  # By row. Empty if the rows have no kinds.
    n_classes: int

    n_kinds: int  # In the tree in hand, or 0 if each of its rows has a slot of its own.
    examples: Buffer[Ints]  # By kind: the entry of a row.
    tallies: Buffer[Ints]  # By kind: its rows in the node in hand, if they outnumber the kinds.
    listed: Buffer[Ints]

    @inline
    def assign(self, members: Ints, draws: Floats) -> None:
        """Set the slots of a root's members, unless there would be more kinds than rows. `draws` is by row."""
        self.n_kinds = 0
        labels = self.labels
        most_draws = 0
        for row in range(len(labels)):
            most_draws = greater(most_draws, int(draws[row]))
        if not 0 < most_draws * self.n_classes <= len(members):
            return
        self.n_kinds = most_draws * self.n_classes
        examples = self.examples.resize(self.n_kinds)
        for i in range(len(members)):
            row = payload_of(members[i])
            kind = (int(draws[row]) - 1) * self.n_classes + labels[row]
            members[i] = pack(kind, row)
            examples[kind] = members[i]

    @inline
    def list_examples(self, members: Ints) -> Ints:
        """One for each member or, if that is quicker, one for each of their kinds, with `tallies` set."""
        examples = self.examples.span()
        listed = self.listed.resize(self.n_kinds)
        if len(members) <= self.n_kinds:
            for i in range(len(members)):
                listed[i] = examples[slot_of(members[i])]
            return listed[: len(members)]
        tallies = self.tallies.resize(self.n_kinds)
        for kind in range(len(tallies)):
            tallies[kind] = 0
        for i in range(len(members)):
            tallies[slot_of(members[i])] += 1
        n_listed = 0
        for kind in range(len(tallies)):  # No branch: each is written, and the next overwrites it unless it has rows.
            listed[n_listed] = examples[kind]
            n_listed += tallies[kind] > 0
        return listed[:n_listed]
