"""C4.5's pessimistic pruning, with subtree raising.

Children first, a node is kept, made a leaf, or replaced by its heaviest child's subtree, whichever has the
fewest estimated errors. Judging the last sends all of the node's rows through that subtree, and they may bring
levels that have no branch there yet. So the tree is held as linked lists, and the rows travel on a stack.
"""

from treejit.grow.kernels.records import NONE
from treejit.learners.quinlan.kernels.multiway import SMALL
from treejit.primitives.cells import clear
from treejit.primitives.keys import MISSING, Columns
from treejit.primitives.sorting import Sorter
from treejit.runtime import Buffer, Floats, Ints, Ints32, Records, Struct, entry, inline, kernel
from treejit.runtime.intrinsics import as_floats, greater, lesser

MARGIN = 0.1  # In errors, in favour of the smaller tree.
ARRIVED, IN_CHILDREN, IN_RAISED = range(3)


class Link(Struct):
    """A node, and the branch that leads to it."""

    label: int  # The branch's level, or its side of a cut.
    next_sibling: int
    first_child: int
    source: int  # The node of the grown tree whose split it has.
    n_rows: int


class Visit(Struct):
    link: int  # NONE for a level that has no branch.
    prunes: bool  # Otherwise the subtree's errors are only estimated.
    start: int
    size: int
    stage: int
    n_missing: int  # The rows are grouped by label, after the missing ones.
    known_weight: float
    cursor: int
    previous: int  # The child before the next group's.
    leaf_errors: float
    tree_errors: float
    heaviest: int
    heaviest_weight: float


class Pruner(Struct):
    columns: Columns
    sorter: Sorter
    labels: Ints32
    n_classes: int
    confidence: float
    z: float  # The normal deviate for `confidence`.
    column: Ints32  # These four are by node of the grown tree.
    cut: Ints
    n_levels: Ints32
    missing: Ints32

    links: Buffer[Records[Link]]
    counts: Buffer[Floats]  # Class weights, by link.
    visits: Buffer[Records[Visit]]
    rows: Buffer[Ints]
    weights: Buffer[Floats]
    row_labels: Buffer[Ints]
    scratch: Buffer[Floats]
    returned: float  # The errors of the visit that ended last.

    @kernel
    def estimated_errors(self, weight: float, errors: float) -> float:
        """The upper confidence limit of a leaf's errors."""
        if weight < SMALL:
            return 0.0
        whole, z = greater(errors, 1.0), self.z
        limit = greater(weight, whole)
        if whole + 0.5 < weight:
            rate = (whole + 0.5) / weight
            deviation = (rate * (1 - rate) / weight + z * z / (4 * weight * weight)) ** 0.5
            limit = weight * (rate + z * z / (2 * weight) + z * deviation) / (1 + z * z / weight)
        if errors >= 1:
            return limit
        flawless = weight * (1 - self.confidence ** (1 / weight))
        return flawless + errors * (greater(limit, 1.0) - flawless)

    @inline
    def arrive(self, visit: Visit) -> None:
        rows, weights = self.rows.span()[visit.start :], self.weights.span()[visit.start :]
        counts = self.scratch.resize(self.n_classes)
        if visit.prunes:
            counts = self.counts.span()[visit.link * self.n_classes : (visit.link + 1) * self.n_classes]
            self.links.span()[visit.link].n_rows = visit.size
        clear(counts)
        for i in range(visit.size):
            counts[self.labels[rows[i]]] += weights[i]
        weight, majority = 0.0, 0.0
        for label in range(len(counts)):
            weight, majority = weight + counts[label], greater(majority, counts[label])
        visit.leaf_errors, visit.known_weight = self.estimated_errors(weight, weight - majority), weight

    @inline
    def group(self, visit: Visit) -> None:
        start, size, source = visit.start, visit.size, self.links.span()[visit.link].source
        rows, weights = self.rows.span()[start : start + size], self.weights.span()[start : start + size]
        labels, order = self.sorter.keys.resize(size), self.sorter.items.resize(size)
        self.columns.gather(self.column[source], rows, labels)
        by_level, cut, missing = self.n_levels[source] > 0, self.cut[source], self.missing[source]
        for i in range(size):
            key, order[i] = labels[i], i
            if missing != NONE:  # A split on missingness.
                labels[i] = key == MISSING
            else:
                labels[i] = NONE if key == MISSING else key if by_level else key > cut
        self.sorter.sort(size)
        kept_labels, old_weights, n_missing = self.row_labels.span()[start:], as_floats(labels), 0
        for i in range(size):
            kept_labels[i], n_missing = labels[i], n_missing + (labels[i] == NONE)
            old_weights[i], order[i] = weights[order[i]], rows[order[i]]
        for i in range(size):
            weights[i], rows[i] = old_weights[i], order[i]
        visit.n_missing, visit.cursor, visit.previous, visit.known_weight = n_missing, n_missing, NONE, 0.0
        for i in range(n_missing, size):
            visit.known_weight += weights[i]
        visit.stage, visit.tree_errors, visit.heaviest_weight = IN_CHILDREN, 0.0, 0.0

    @kernel
    def push(self, link: int, prunes: bool, size: int) -> int:
        """Start a visit, and return where its rows go. This moves the buffers."""
        start = len(self.rows)
        self.rows.extend(size)
        self.weights.extend(size)
        self.row_labels.extend(size)
        visit = self.visits.extend(1)[0]
        visit.link, visit.prunes, visit.start, visit.size, visit.stage = link, prunes, start, size, ARRIVED
        return start

    @kernel
    def copy_rows(self, source: int, count: int, target: int, share: float) -> None:
        rows, weights = self.rows.span(), self.weights.span()
        for i in range(count):
            rows[target + i], weights[target + i] = rows[source + i], share * weights[source + i]

    @inline
    def child_for(self, visit: Visit, label: int) -> int:
        links = self.links.span()
        child = links[visit.link].first_child if visit.previous == NONE else links[visit.previous].next_sibling
        while child != NONE and links[child].label < label:
            visit.previous, child = child, links[child].next_sibling
        if child != NONE and links[child].label == label:
            return child
        if not visit.prunes:
            return NONE
        new, links = len(links), self.links.resize(len(links) + 1)
        self.counts.extend(self.n_classes)
        links[new].label, links[new].next_sibling, links[new].first_child, links[new].source = label, child, NONE, 0
        if visit.previous == NONE:
            links[visit.link].first_child = new
        else:
            links[visit.previous].next_sibling = new
        return new

    @inline
    def enter_child(self, visit: Visit) -> None:
        labels, weights = self.row_labels.span()[visit.start :], self.weights.span()[visit.start :]
        first, weight = visit.cursor, 0.0
        while visit.cursor < visit.size and labels[visit.cursor] == labels[first]:
            weight += weights[visit.cursor]
            visit.cursor += 1
        child = self.child_for(visit, labels[first])
        if weight > visit.heaviest_weight - SMALL:  # The last wins a tie.
            visit.heaviest, visit.heaviest_weight = child, weight
        start, n_missing, count, share = visit.start, visit.n_missing, visit.cursor - first, weight / visit.known_weight
        target = self.push(child, visit.prunes, n_missing + count)
        self.copy_rows(start, n_missing, target, share)
        self.copy_rows(start + first, count, target + n_missing, 1.0)

    @inline
    def decide(self, visit: Visit, raised_errors: float) -> None:
        link, raised = self.links.span()[visit.link], self.links.span()[visit.heaviest]
        if visit.leaf_errors <= lesser(visit.tree_errors, raised_errors) + MARGIN + SMALL:
            link.first_child = NONE
            self.leave(visit.leaf_errors)
        elif raised_errors <= visit.tree_errors + MARGIN + SMALL:
            link.first_child, link.source, visit.stage = raised.first_child, raised.source, ARRIVED
        else:
            self.leave(visit.tree_errors)

    @kernel
    def leave(self, errors: float) -> None:
        top = len(self.visits) - 1
        start = self.visits.span()[top].start
        self.rows.resize(start)
        self.weights.resize(start)
        self.row_labels.resize(start)
        visits, self.returned = self.visits.resize(top), errors
        if top and visits[top - 1].stage == IN_CHILDREN:
            visits[top - 1].tree_errors += errors


@entry
def prune(pruner: Pruner, budget: int) -> bool:
    """Work through about `budget` rows. Returns True once the root is settled."""
    while len(pruner.visits) and budget > 0:
        visit = pruner.visits.span()[len(pruner.visits) - 1]
        if visit.stage == ARRIVED:
            budget -= visit.size
            pruner.arrive(visit)
            if visit.link == NONE or pruner.links.span()[visit.link].first_child == NONE:
                pruner.leave(visit.leaf_errors)
            else:
                pruner.group(visit)
        elif visit.stage == IN_RAISED:
            pruner.decide(visit, pruner.returned)
        elif visit.cursor < visit.size:
            pruner.enter_child(visit)
        elif visit.prunes:
            visit.stage, start, size = IN_RAISED, visit.start, visit.size
            pruner.copy_rows(start, size, pruner.push(visit.heaviest, False, size), 1.0)
        else:
            pruner.leave(visit.tree_errors)
    return len(pruner.visits) == 0


@entry
def list_links(pruner: Pruner, order: Ints, n_children: Ints) -> int:
    """The pruned tree in breadth-first order. Returns its size."""
    links, order[0], n_listed, position = pruner.links.span(), 0, 1, 0
    while position < n_listed:
        child, first = links[order[position]].first_child, n_listed
        while child != NONE:
            order[n_listed], child, n_listed = child, links[child].next_sibling, n_listed + 1
        n_children[position] = n_listed - first
        position += 1
    return n_listed
