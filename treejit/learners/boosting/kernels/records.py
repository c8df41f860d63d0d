"""The plain data of a boosting fit.

A *pair* is two int64: a gradient, and hessian << count_bits | rows. Both are scaled anew for each tree so that
the sum over all rows just fits. One vector addition then updates all three sums of a histogram's bin.
"""

from treejit.learners.boosting.kernels.losses import Loss
from treejit.learners.boosting.kernels.team import Team
from treejit.primitives.binning import Bins
from treejit.runtime import Bytes, Floats, Ints, Ints32, Struct

DEPTHWISE, LEAFWISE, SYMMETRIC = range(3)
BLOCK = 1024  # Rows are dealt to the threads in blocks, so that sorted data is shared evenly too.
UNSEEN_BIN = 255  # Of an ordered category's unseen labels.
UNLISTED = 2  # Added to a bin's side when no sampled row of the node was in it.


class Problem(Struct):
    """What the threads share. Rows to train on come first; any of a separate validation set follow."""

    team: Team
    workers: Ints  # Their addresses.
    loss: Loss
    n_rows: int
    held: Bytes  # By row: 1 for validation. Empty if there is none.
    shares: Ints  # By training row: its weight as a whole number. Empty if all weigh the same.
    has_strays: Bytes  # By column: a row outside the sample may find no branch. Empty if weights do not matter to that.
    ranks: Ints32  # By row: its place in an order that depends on content alone. Empty unless rows are sampled.
    pairs: Ints
    count_bits: int
    block_losses: Floats  # For each block: training, validation.

    bins: Bins
    n_columns: int
    codes: Bytes  # Bins, column by column.
    wide_codes: Ints32  # The same for the columns with too many levels for a byte.
    wide_index: Ints  # By column: its place among those, or -1.
    starts: Ints  # By column: its first bin in a histogram.
    sizes: Ints
    n_levels: Ints
    directions: Ints

    policy: int
    max_depth: int
    max_leaves: int
    min_leaf: int
    l2: float
    learning_rate: float
    max_step: float
    level_penalty: float
    subsample: float
    max_features: int
    seed: int
    patience: int  # 0 to run all rounds.
    tolerance: float


class Leaf(Struct):
    """A node that has no children yet."""

    start: int  # This thread's sampled rows.
    size: int
    rest_start: int  # Its other rows, which only ride along to get their scores.
    rest_size: int
    gradient: int
    hessian: int
    parent: int
    branch: int
    depth: int
    seed: int
    lower: float  # Bounds on its step.
    upper: float
    histogram: int  # Its place in the pool, or -1 if it is not to be split.
    node: int
    value: float

    # Its best split.
    gain: float
    column: int  # -1 for none.
    sides: int  # Where its table of sides by bin starts.
    cut: int  # The last bin on the left, or -1 if all known values are.
    missing: int
    left_gradient: int
    left_hessian: int
