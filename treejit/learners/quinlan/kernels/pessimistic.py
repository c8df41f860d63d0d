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
ARRIVED, IN_CHILDREN, IN_RAISED = range(3)  # A visit's stages.


class Link(Struct):
    """A node, and the branch that leads to it."""

    label: int  # The branch's level, or its side of a cut.
    next_sibling: int
    first_child: int
    source: int  # The node of the grown tree whose split it has.
    n_rows: int


class Visit(Struct):
    """Some rows at a node."""

    link: int  # NONE for a level that has no branch.
    prunes: bool  # Otherwise the subtree's errors are only estimated.
    start: int  # Of its rows, in the pruner's stack.
    size: int
    stage: int
    n_missing: int  # The rows are grouped by label, after the missing ones.
    known_weight: float
    cursor: int  # Where the next group starts.
    previous: int  # The child before the next group's.
    leaf_errors: float  # Estimated, if the node were a leaf.
    tree_errors: float  # Of the children so far.
    heaviest: int  # The child with the most weight so far.
    heaviest_weight: float


class Pruner(Struct):
    columns: Columns
    sorter: Sorter
    labels: Ints32  # By row: its class.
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
    rows: Buffer[Ints]  # These three are a stack, with a run for each visit.
    weights: Buffer[Floats]
    row_labels: Buffer[Ints]  # The label of each row's branch, or NONE if its value is missing.
    scratch: Buffer[Floats]
    returned: float  # The errors of the visit that ended last.

    @kernel
    def estimated_errors(self, weight: float, errors: float) -> float:
        """The upper confidence limit of a leaf's errors."""
        if weight < SMALL:
            return 0.0
        whole = greater(errors, 1.0)
        z = self.z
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
        """Count the rows' classes, and estimate their errors in one leaf."""
        rows = self.rows.span()[visit.start :]
        weights = self.weights.span()[visit.start :]
        counts = self.scratch.resize(self.n_classes)
        if visit.prunes:
            counts = self.counts.span()[visit.link * self.n_classes : (visit.link + 1) * self.n_classes]
            self.links.span()[visit.link].n_rows = visit.size
        clear(counts)
        for i in range(visit.size):
            counts[self.labels[rows[i]]] += weights[i]
        weight = 0.0
        majority = 0.0
        for label in range(len(counts)):
            weight += counts[label]
            majority = greater(majority, counts[label])
        visit.leaf_errors = self.estimated_errors(weight, weight - majority)
        visit.known_weight = weight

    @inline
    def group(self, visit: Visit) -> None:
        """Sort the visit's rows by their branch's label, the missing ones first."""
        start = visit.start
        size = visit.size
        source = self.links.span()[visit.link].source
        rows = self.rows.span()[start : start + size]
        weights = self.weights.span()[start : start + size]
        labels = self.sorter.keys.resize(size)
        order = self.sorter.items.resize(size)
        self.columns.gather(self.column[source], rows, labels)
        by_level = self.n_levels[source] > 0
        cut = self.cut[source]
        missing = self.missing[source]
        for i in range(size):
            key = labels[i]
            order[i] = i
            if missing != NONE:  # A split on missingness.
                labels[i] = key == MISSING
            elif key == MISSING:
                labels[i] = NONE
            elif not by_level:  # A level's label is its key.
                labels[i] = key > cut
        self.sorter.sort(size)
        # The sorter's arrays are reused to hold the weights and the rows in their new order.
        kept_labels = self.row_labels.span()[start:]
        sorted_weights = as_floats(labels)
        n_missing = 0
        for i in range(size):
            kept_labels[i] = labels[i]
            n_missing += labels[i] == NONE
            sorted_weights[i] = weights[order[i]]
            order[i] = rows[order[i]]
        for i in range(size):
            weights[i] = sorted_weights[i]
            rows[i] = order[i]
        visit.n_missing = n_missing
        visit.cursor = n_missing
        visit.previous = NONE
        visit.known_weight = 0.0
        for i in range(n_missing, size):
            visit.known_weight += weights[i]
        visit.stage = IN_CHILDREN
        visit.tree_errors = 0.0
        visit.heaviest_weight = 0.0

    @kernel
    def push(self, link: int, prunes: bool, size: int) -> int:
        """Start a visit, and return where its rows go. This moves the buffers."""
        start = len(self.rows)
        self.rows.extend(size)
        self.weights.extend(size)
        self.row_labels.extend(size)
        visit = self.visits.extend(1)[0]
        visit.link = link
        visit.prunes = prunes
        visit.start = start
        visit.size = size
        visit.stage = ARRIVED
        return start

    @kernel
    def copy_rows(self, source: int, count: int, target: int, share: float) -> None:
        rows = self.rows.span()
        weights = self.weights.span()
        for i in range(count):
            rows[target + i] = rows[source + i]
            weights[target + i] = share * weights[source + i]

    @inline
    def child_for(self, visit: Visit, label: int) -> int:
        """The child with this label. If there is none, a visit that prunes adds a leaf, and any other gets NONE."""
        links = self.links.span()
        child = links[visit.link].first_child
        if visit.previous != NONE:
            child = links[visit.previous].next_sibling
        while child != NONE and links[child].label < label:
            visit.previous = child
            child = links[child].next_sibling
        if child != NONE and links[child].label == label:
            return child
        if not visit.prunes:
            return NONE
        new = len(links)
        links = self.links.resize(len(links) + 1)
        self.counts.extend(self.n_classes)
        links[new].label = label
        links[new].next_sibling = child
        links[new].first_child = NONE
        links[new].source = 0
        if visit.previous == NONE:
            links[visit.link].first_child = new
        else:
            links[visit.previous].next_sibling = new
        return new

    @inline
    def enter_child(self, visit: Visit) -> None:
        """Start a visit for the next group of rows, with its share of the missing ones."""
        labels = self.row_labels.span()[visit.start :]
        weights = self.weights.span()[visit.start :]
        first = visit.cursor
        weight = 0.0
        while visit.cursor < visit.size and labels[visit.cursor] == labels[first]:
            weight += weights[visit.cursor]
            visit.cursor += 1
        child = self.child_for(visit, labels[first])
        if weight > visit.heaviest_weight - SMALL:  # The last wins a tie.
            visit.heaviest = child
            visit.heaviest_weight = weight
        start = visit.start
        n_missing = visit.n_missing
        count = visit.cursor - first
        share = weight / visit.known_weight
        target = self.push(child, visit.prunes, n_missing + count)
        self.copy_rows(start, n_missing, target, share)
        self.copy_rows(start + first, count, target + n_missing, 1.0)

    @inline
    def decide(self, visit: Visit, raised_errors: float) -> None:
        """Make the node a leaf, raise its heaviest child and prune it again, or keep it."""
        link = self.links.span()[visit.link]
        raised = self.links.span()[visit.heaviest]
        if visit.leaf_errors <= lesser(visit.tree_errors, raised_errors) + MARGIN + SMALL:
            link.first_child = NONE
            self.leave(visit.leaf_errors)
        elif raised_errors <= visit.tree_errors + MARGIN + SMALL:
            link.first_child = raised.first_child
            link.source = raised.source
            visit.stage = ARRIVED
        else:
            self.leave(visit.tree_errors)

    @kernel
    def leave(self, errors: float) -> None:
        """End the top visit, and hand its errors to the one below."""
        top = len(self.visits) - 1
        start = self.visits.span()[top].start
        self.rows.resize(start)
        self.weights.resize(start)
        self.row_labels.resize(start)
        visits = self.visits.resize(top)
        self.returned = errors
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
            visit.stage = IN_RAISED
            start = visit.start
            size = visit.size
            target = pruner.push(visit.heaviest, False, size)
            pruner.copy_rows(start, size, target, 1.0)
        else:
            pruner.leave(visit.tree_errors)
    return len(pruner.visits) == 0


@entry
def list_links(pruner: Pruner, order: Ints, n_children: Ints) -> int:
    """The pruned tree in breadth-first order. Returns its size."""
    links = pruner.links.span()
    order[0] = 0
    n_listed = 1
    position = 0
    while position < n_listed:
        child = links[order[position]].first_child
        first = n_listed
        while child != NONE:
            order[n_listed] = child
            child = links[child].next_sibling
            n_listed += 1
        n_children[position] = n_listed - first
        position += 1
    return n_listed
