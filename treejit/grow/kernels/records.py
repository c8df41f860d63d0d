"""The plain data that a grower reads and writes."""

from treejit.primitives.keys import Columns
from treejit.runtime import Ints, Struct, inline

NONE = -1
LEFT_BRANCH, RIGHT_BRANCH = range(2)  # Of a two-way split.


class Job(Struct):
    """What the threads of one fit share."""

    columns: Columns
    n_levels: Ints  # 0 for an ordered column.
    n_ordered: int
    directions: Ints  # By column: its monotonic constraint, or 0.
    max_depth: int
    min_split: int
    max_splits: int  # 0 for no limit.
    min_gain: float
    level_penalty: float  # What each level past two must earn, in units of the criterion's `noise`.
    grows_fully: bool  # The penalty picks among columns, but stops no tree.
    n_workers: int

    idle: int  # Threads that wait for work.
    stop: bool


class Node(Struct):
    """One node of the result. Its id is `position * n_workers + worker`."""

    parent: int
    branch: int  # Which of the parent's children this is.
    n_rows: int
    weight: float
    impurity: float
    n_children: int
    column: int
    gain: float
    low: int  # The keys on either side of a cut. `high` is MISSING if only missing rows go right.
    high: int
    missing: int  # The branch that missing rows took, or NONE if there were none.
    n_levels: int  # Its share of the grower's `routes`.

    @inline
    def start_as_leaf(self, parent: int, branch: int, n_rows: int, weight: float) -> None:
        self.parent = parent
        self.branch = branch
        self.n_rows = n_rows
        self.weight = weight
        self.impurity = 0.0
        self.n_children = 0
        self.column = NONE
        self.gain = 0.0
        self.n_levels = 0
        self.low = 0
        self.high = 0
        self.missing = NONE


class Frame(Struct):
    """Rows that await their node: `n_lists` row lists of `size` words from `start` in the arena."""

    start: int
    size: int
    n_lists: int
    n_slots: int  # More than `size` below a sorted frame, whose slots its descendants keep.
    is_sorted: bool
    stage: int

    parent: int
    branch: int
    n_branches: int  # More than 1 while the frame still holds several children, from `branch` on.
    depth: int
    bottleneck: float  # The least gain on the way from the root.
    centre: float  # The parent's, as the criterion left it.
    lower: float  # Monotonic constraints keep the node's value between these.
    upper: float
    seed: int  # Depends on the path from the root alone.
    constant: int  # A bit for each of the first columns that is known to have one bin here.

    binned: bool  # To be searched through a histogram.
    has_histogram: bool
    owes_sibling: bool  # The frame below holds the parent's histogram, from which this one is to be subtracted.
    magnitude: float  # The criterion's, at the ancestor whose histogram was last built from rows.
    mass: float  # That ancestor's weight.
