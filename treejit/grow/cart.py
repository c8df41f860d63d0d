"""Sets up CART's growers."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from treejit.data.features import Features
from treejit.data.targets import Target
from treejit.grow.criteria import criterion_maker
from treejit.grow.growth import Learner
from treejit.grow.kernels.binned import BinnedCartGrower
from treejit.grow.kernels.cart import CartGrower
from treejit.grow.kernels.criteria.cells import CellCriterion
from treejit.grow.kernels.drawn_cuts import BestCutGrower, RandomCutGrower, RowwiseBestCutGrower, RowwiseRandomCutGrower
from treejit.grow.kernels.grower import Grower
from treejit.grow.kernels.lane_cuts import LaneCutGrower
from treejit.grow.kernels.lanes import Lanes
from treejit.grow.kernels.rowwise import RowwiseGrower
from treejit.grow.kernels.sparse import SparseCartGrower
from treejit.grow.kernels.zoom import Zoom
from treejit.primitives.binning import MAX_BINS, sampled_bins
from treejit.primitives.packed import PackedColumns
from treejit.primitives.sparse import bin_rows

# These decide speed alone: both searches find the same split.
ROWS_UNBINNED = 8_000  # A smaller table is sorted about as quickly, and then compiles no histogram code.
WIDE_FROM_COLUMNS = 50
ROWS_UNBINNED_IF_WIDE = 2_000  # Histograms rule out most of many columns, which sorting cannot.
ROWS_PER_BIN = 100
FEWEST_BINS = 32
ROWS_TO_PAY_A_BIN = 2.0  # A node is binned if it has this many rows for each of a column's bins,
ROWS_TO_PAY_A_FIELD = 0.25  # and this many more for each number that a bin holds.


class CartLearner(Learner):
    def __init__(self, features: Features, target: Target, criterion: str, n_threads: int) -> None:
        super().__init__(features, target, features.tie_order(n_threads), criterion_maker(criterion, target))
        self.bins = None
        self.lists = None
        has_cells = isinstance(self.make_criterion(), CellCriterion)
        rows_unbinned = ROWS_UNBINNED if len(self.order) < WIDE_FROM_COLUMNS else ROWS_UNBINNED_IF_WIDE
        # Several targets are centred anew at each node, so a child's histogram is not its parent's less its sibling's.
        if has_cells and not target.several and features.n_rows > rows_unbinned:
            max_bins = min(MAX_BINS, max(FEWEST_BINS, features.n_rows // ROWS_PER_BIN))
            self.bins = sampled_bins(self.columns, self.n_levels, max_bins, n_threads)
            if lists := bin_rows(self.bins, self.columns, 1, n_threads):
                self.lists = lists.by_row(features.n_rows)

    def make_grower(self, **shared: Any) -> Grower:
        if not isinstance(shared["criterion"], CellCriterion):
            return RowwiseGrower(first_list=1, **shared)
        if self.bins is None:
            return CartGrower(first_list=1, **shared)
        n_bins = int(self.bins.offsets[-1])
        width = shared["criterion"].width
        kind = partial(SparseCartGrower, lists=self.lists) if self.lists else BinnedCartGrower
        return kind(
            first_list=1,
            bins=self.bins,
            zoom=Zoom(),
            histogram_size=n_bins * width,
            least_binned=FEWEST_BINS + n_bins / len(self.order) * (ROWS_TO_PAY_A_BIN + ROWS_TO_PAY_A_FIELD * width),
            **shared,
        )


@dataclass(frozen=True)
class Drawing:
    """What a single tree leaves to chance at each node."""

    max_features: int
    random_cuts: bool
    seed: int


class DrawingLearner(Learner):
    def __init__(self, features: Features, target: Target, criterion: str, drawing: Drawing, n_threads: int) -> None:
        super().__init__(features, target, features.tie_order(n_threads), criterion_maker(criterion, target))
        self.drawing = drawing
        self.seed = drawing.seed

    def make_grower(self, **shared: Any) -> Grower:
        shared |= {"first_list": 1, "max_features": self.drawing.max_features}
        has_cells = isinstance(shared["criterion"], CellCriterion)
        if not self.drawing.random_cuts:
            return BestCutGrower(**shared) if has_cells else RowwiseBestCutGrower(**shared)
        if not has_cells:
            return RowwiseRandomCutGrower(**shared)
        if isinstance(self.columns, PackedColumns):  # The lanes read columns by their addresses.
            return RandomCutGrower(**shared)
        return LaneCutGrower(lanes=Lanes.blank(), **shared)
