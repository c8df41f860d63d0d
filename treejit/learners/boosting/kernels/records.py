"""The plain data of a boosting fit.

A *pair* is two int64: a gradient, and a *mass*, which is hessian << count_bits | rows. Gradients and hessians are
scaled anew for each tree so that the sum over all rows just fits. One vector addition then updates all of a bin's sums.

A *histogram* has a pair for each bin of each column. A column's bins are padded with empty ones to whole vectors.

A *table of sides* has a byte for each bin of a split's column: 0 for left, 1 for right, or UNLISTED.
"""

from treejit.learners.boosting.kernels.team import Team
from treejit.primitives.binning import Bins
from treejit.runtime import Bytes, Floats, Ints, Ints32, Struct

DEPTHWISE, LEAFWISE, SYMMETRIC = range(3)
BLOCK = 1024  # Rows are dealt to the threads in blocks, so that sorted data is shared evenly too.
UNSEEN_BIN = 255  # Of an ordered category's unseen labels.
UNLISTED = 2  # The side of a bin that no sampled row of the node was in. The heavier side is added to it later.
NO_HISTOGRAM = -1
ALL_KNOWN = -1  # As a cut: all known values go left, and the missing ones right.


class Problem(Struct):
    """What the threads share. The training table's rows come first; any of a separate validation set follow."""

    team: Team
    workers: Ints  # The addresses of their boosters.

    # The loss. Without `evaluate_rows`, Python writes the gradients and hessians before each round.
    loss: int  # The address of a `RowLoss`.
    evaluate_rows: int  # The addresses of its two entries, or 0.
    refit_leaf: int
    refit_leaves: int  # The address of the entry that calls `refit_leaf`, or 0.
    n_outputs: int
    scores: Floats  # These three are the loss's own arrays.
    gradients: Floats
    hessians: Floats
    best_scores: Floats  # The scores after the best round, if they are wanted.

    # By row. An empty array means that the rows do not differ in that respect.
    n_rows: int
    weights: Floats
    shares: Ints  # The weight of a training row as a whole number.
    held: Bytes  # 1 for validation.
    ranks: Ints32  # The place in an order that depends on content alone, if rows are sampled.
    pairs: Ints
    count_bits: int
    block_losses: Floats  # For each block: training, validation.

    # The table.
    bins: Bins
    n_columns: int
    codes: Bytes  # Bins, column by column.
    wide_codes: Ints32  # The same for the columns with too many levels for a byte.

    # By column.
    wide_index: Ints  # Its place in `wide_codes`, or -1.
    starts: Ints  # Its first bin in a histogram.
    sizes: Ints  # Its number of bins.
    byte_starts: Ints32  # `starts`, but a wide column's byte goes to a bin that is never read. Padded to whole tiles.
    n_levels: Ints
    directions: Ints
    level_penalties: Floats
    has_strays: Bytes  # A row outside the sample may find no branch. Empty unless such rows follow the weights.

    # Interaction constraints.
    column_groups: Bytes  # For each group, a flag for each column. Empty if any columns may meet.
    most_on_path: int  # Different columns.

    # The settings.
    policy: int
    max_depth: int
    max_leaves: int  # 0 for no limit.
    min_leaf: int
    l2: float
    learning_rate: float
    max_step: float
    subsample: float
    jitter: float  # See `Scanner.jitter_gains`.
    max_features: int
    seed: int
    covers_all: bool


class Leaf(Struct):
    """A node that has no children yet."""

    start: int  # This thread's sampled rows.
    size: int
    rest_start: int  # Its other rows, which only ride along to get their scores.
    rest_size: int
    gradient: int  # The pair of all threads' sampled rows.
    mass: int
    parent: int
    branch: int
    depth: int
    seed: int
    lower: float  # Bounds on its step.
    upper: float
    histogram: int  # Its place in the pool, or NO_HISTOGRAM if it is not to be split.
    node: int
    value: float

    # Its best split.
    gain: float
    column: int  # Or NONE.
    sides: int  # Where its table of sides starts.
    cut: int  # The last bin on the left, or ALL_KNOWN.
    missing: int  # The side of missing values, or NONE.
    left_gradient: int
    left_mass: int
