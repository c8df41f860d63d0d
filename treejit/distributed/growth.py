"""Grows one tree one depth at a time. The client searches summed histograms; a node whose rows cost less to move
than its histograms would is left as a *bud*, which one worker finishes."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from treejit.distributed.buds import Bud, Records, Whole, finish_buds, grafted, most_gathered, row_bytes
from treejit.distributed.cells import Cells, Count, Counting, count, empty_cells
from treejit.distributed.grouping import Paths
from treejit.distributed.kernels.rows import scrambled
from treejit.distributed.kernels.search import open_node
from treejit.distributed.table import CHANGED, Binned, SpreadTable
from treejit.grow.assembly import tree_of
from treejit.grow.growth import Learner, Limits
from treejit.grow.kernels.binned import FADED
from treejit.grow.kernels.bounds import narrow_bounds
from treejit.grow.kernels.criteria.base import COUNT
from treejit.grow.kernels.criteria.mean import SUM, WEIGHT
from treejit.grow.kernels.grower import plant
from treejit.grow.kernels.records import NONE, Node
from treejit.primitives.entries import payload_of, slot_of
from treejit.primitives.keys import LARGEST, MISSING
from treejit.tree.flat import Tree

MOST_CENTRINGS = 4
SURELY_LESS = 1 - 1e-6


@dataclass(kw_only=True)
class Shoot(Count):
    """A node on the client."""

    frame: np.ndarray  # One Frame record, and one Node record.
    record: np.ndarray
    value: np.ndarray
    routes: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    is_pure: bool = False
    left: Any = None  # The sums of its split's left side.

    @property
    def n_rows(self) -> int:
        return int(self.record["n_rows"][0])

    def may_gain(self, least: float) -> bool:
        """No subtree gains more than all of the impurity."""
        return not self.is_pure and self.record["impurity"][0] * self.record["weight"][0] >= least


class Growth:
    """`learner` makes the grower whose search is used, and has no rows. A subclass says how to search."""

    cuts_between_keys: bool  # Or else at bin edges.

    def __init__(
        self, table: SpreadTable, binned: Binned, counting: Counting, learner: Learner, limits: Limits, seed: int
    ) -> None:
        self.table = table
        self.counting = counting
        self.learner = learner
        self.limits = limits
        self.edges, self.blocks = binned
        self.most_gathered = most_gathered(table)
        self.layout = empty_cells(self.edges)
        self.shoots = list[Shoot]()
        self.buds = list[Shoot]()
        self.set_grower(table.weight)
        frame = self.grower.frames.span().copy()
        frame["seed"] = seed
        frame["n_slots"] = 0
        # A Poisson split must know a side with no events, and a sum of zeros is exact only if they are not centred.
        has_zeros = counting.criterion == "poisson" and table.y_low == 0
        self.add_shoot(frame, 0.0 if table.classes is not None or has_zeros else table.y_mean, NONE, table.n_rows)

    def search(self, shoots: list[Shoot]) -> None:
        """Call `take_split` for each that has one."""
        raise NotImplementedError

    def make_learner(self) -> Any:
        """A function that a worker can be sent, from its rows' features and target to a learner."""
        raise NotImplementedError

    def set_grower(self, weight: float) -> None:
        self.grower: Any = self.learner.make_growers(self.limits, self.table.n_rows, weight, 1)[0]
        plant(self.grower, np.empty(0, np.int64), 0)

    def run(self, alpha: float = 0.0) -> Tree:
        """Leaves out splits that pruning at `alpha` would remove, so that the client need not hold them."""
        root = self.shoots[0]
        root.fills = self.needs_histogram(root)
        self.describe([root], [])
        self.set_grower(root.record["weight"][0])
        frontier = [root]
        leaf_price = alpha * root.record["weight"][0] * SURELY_LESS
        while frontier:
            open_shoots = [shoot for shoot in frontier if self.may_split(shoot) and shoot.may_gain(leaf_price)]
            self.buds += [shoot for shoot in open_shoots if shoot.histogram is None]
            self.search([shoot for shoot in open_shoots if shoot.histogram is not None])
            families = [self.divide(shoot) for shoot in frontier if shoot.left is not None]
            frontier = [child for _, *children in families for child in children]
            frontier.sort(key=lambda shoot: shoot.node)
            if frontier:
                self.counting = replace(self.counting, paths=self.paths())
                self.describe(frontier, families)
        return self.finish(leaf_price)

    def may_split(self, shoot: Shoot) -> bool:
        return shoot.frame["depth"][0] < self.grower.job.max_depth and shoot.n_rows >= self.grower.job.min_split

    def needs_histogram(self, shoot: Shoot) -> bool:
        """False for a leaf and for a bud."""
        depth_left = min(self.grower.job.max_depth - int(shoot.frame["depth"][0]), 30)
        histograms = 8 * self.counting.width * len(self.layout.bin) * len(self.blocks) * 2.0 ** (depth_left - 1)
        return self.may_split(shoot) and shoot.n_rows * row_bytes(self.table) > min(histograms, self.most_gathered)

    def add_shoot(self, frame: np.ndarray, centre: float, column: int, n_rows: int) -> Shoot:
        record = np.zeros(1, np.dtype(Node.layout))
        value = np.zeros(self.grower.criterion.n_values)
        for name in ("parent", "branch"):
            record[name] = frame[name]
        record["column"] = NONE
        record["missing"] = NONE
        record["n_rows"] = n_rows
        record["weight"] = n_rows
        self.shoots.append(Shoot(len(self.shoots), centre, column, False, frame=frame, record=record, value=value))
        return self.shoots[-1]

    def load(self, shoot: Shoot) -> bool:
        """Make it the grower's node in hand. Returns False if its centre is too far from its mean."""
        shoot.frame["centre"] = shoot.centre
        self.grower.frames.resize(1)[:] = shoot.frame
        self.grower.nodes.resize(1)[:] = shoot.record
        return open_node(self.grower, shoot.summary)

    def describe(self, shoots: list[Shoot], families: list[tuple[Shoot, Shoot, Shoot]]) -> None:
        """Count their rows. A family is a parent, its smaller child and its larger, whose histogram is the rest."""
        count(self.counting, self.blocks, shoots)
        for parent, small, large in families:
            if self.needs_histogram(large):
                large.histogram = parent.histogram - small.histogram
            if not self.needs_histogram(small):
                small.histogram = None
            parent.histogram = None
        for _ in range(MOST_CENTRINGS - 1):
            shoots = [shoot for shoot in shoots if not self.take_summary(shoot)]
            for shoot in shoots:
                if not self.load(shoot):
                    shoot.centre = self.grower.criterion.mean
                shoot.fills = shoot.histogram is not None
            count(self.counting, self.blocks, shoots)
        for shoot in shoots:
            self.take_summary(shoot)

    def take_summary(self, shoot: Shoot) -> bool:
        """Record it as a leaf. Returns False if rounding may have spoilt its sums, so that they are best taken again:
        they are about a centre far from its mean, or are the small difference of large ones."""
        if shoot.node and shoot.summary[COUNT] != shoot.n_rows:
            raise ValueError(CHANGED)
        if not shoot.summary[COUNT]:
            raise ValueError("No row was drawn for a tree. Raise max_samples, or fit this table in memory.")
        is_centred = self.load(shoot)
        frame = shoot.frame
        criterion = self.grower.criterion
        if shoot.fills:
            frame["magnitude"] = criterion.magnitude
            frame["mass"] = criterion.weight
        shoot.record = self.grower.nodes.span().copy()
        shoot.value = self.grower.values.span().copy()
        shoot.is_pure = criterion.pure
        is_small = criterion.scatter < FADED * frame["magnitude"][0] or criterion.weight < FADED * frame["mass"][0]
        return is_centred and not (is_small and shoot.histogram is not None and not criterion.pure)

    def cells_of(self, shoot: Shoot) -> Cells:
        return replace(self.layout, sums=shoot.histogram[: len(self.layout.bin)])

    def take_split(self, shoot: Shoot, cells: Cells) -> None:
        """Keep the split that the grower has just found among these cells."""
        grower = self.grower
        shoot.frame = grower.frames.span().copy()
        shoot.record = grower.nodes.span().copy()
        shoot.routes = grower.routes.span().copy()
        record = shoot.record[0]
        cells = cells[cells.column == record["column"]]
        if record["n_levels"]:
            is_left = np.isin(cells.high, slot_of(shoot.routes)[payload_of(shoot.routes) == 0])  # type: ignore[index]
        else:
            is_left = cells.high <= (LARGEST if record["high"] == MISSING else record["low"])
        is_left[0] = record["missing"] == 0
        shoot.left = cells.sums[is_left].sum(axis=0)

    def divide(self, parent: Shoot) -> tuple[Shoot, Shoot, Shoot]:
        self.load(parent)
        criterion = self.grower.criterion
        column = int(parent.record["column"][0])
        frame = parent.frame[0]
        n_left = round(criterion.rows_in(parent.left))
        children = []
        watched = column if self.cuts_between_keys and not parent.record["n_levels"][0] else NONE
        for branch, n_rows in enumerate((n_left, parent.n_rows - n_left)):
            own = copy.copy(parent.frame)
            own["parent"] = parent.node
            own["branch"] = branch
            own["depth"] = frame["depth"] + 1
            own["seed"] = scrambled(int(frame["seed"]) + 1 + branch)
            children.append(self.add_shoot(own, parent.centre, watched, n_rows))
        if direction := self.grower.job.directions[column]:
            sides = parent.left, criterion.total.span()[: criterion.width] - parent.left
            values = np.array([parent.centre + side[SUM] / side[WEIGHT] for side in sides])
            lower = np.full(2, frame["lower"])
            upper = np.full(2, frame["upper"])
            narrow_bounds(np.array([direction]), values, lower, upper)
            for branch, child in enumerate(children):
                child.frame["lower"] = lower[branch]
                child.frame["upper"] = upper[branch]
        small, large = sorted(children, key=lambda child: child.n_rows)
        small.fills = self.needs_histogram(large)
        return parent, small, large

    def records(self) -> Records:
        by_shoot = [(shoot.record, shoot.value, shoot.routes) for shoot in self.shoots]
        return Records(*map(np.concatenate, zip(*by_shoot, strict=True)))

    def paths(self) -> Paths:
        schema = self.table.schema
        order = self.learner.order
        return Paths.of(tree_of(*self.records(), schema, order), schema, order)

    def finish(self, leaf_price: float) -> Tree:
        records = self.records()
        for shoot in self.shoots:
            if shoot.column != NONE:  # The keys on either side of its parent's cut.
                (low, high) = shoot.ends
                parent = records.nodes[shoot.record["parent"][0]]
                if shoot.record["branch"][0] == 0:
                    parent["low"] = high
                else:
                    parent["high"] = MISSING if high == MISSING else low
        if self.buds:
            buds = [Bud(shoot.node, shoot.n_rows, shoot.frame) for shoot in self.buds]
            whole = Whole(
                schema=self.table.schema,
                order=self.learner.order,
                classes=self.table.classes,
                n_rows=self.table.n_rows,
                weight=records.nodes["weight"][0],
                make_learner=self.make_learner(),
                limits=self.limits,
                leaf_price=leaf_price,
                bottlenecks=self.grower.bottlenecks.span().copy(),
            )
            records = grafted(records, buds, finish_buds(self.table, self.blocks, self.counting, whole, buds))
        place_cuts = self.learner.place_cuts if self.cuts_between_keys else None
        tree = tree_of(*records, self.table.schema, self.learner.order, place_cuts)
        return self.learner.finished(tree, self.limits)
