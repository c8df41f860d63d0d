"""A forest on a Dask table. Each tree grows one depth at a time, and its small nodes are finished on the workers."""

import threading
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from treejit.data.features import Features
from treejit.data.schema import Schema
from treejit.data.targets import Target
from treejit.distributed.blocks import Block, Edges, Ticket
from treejit.distributed.buds import most_gathered, row_bytes
from treejit.distributed.cells import Counting
from treejit.distributed.draws import Bootstrap, Chance, Draw
from treejit.distributed.edges import quantile_bins
from treejit.distributed.growth import Growth, Shoot
from treejit.distributed.kernels.rows import scrambled
from treejit.distributed.kernels.search import SummedForestGrower, search_drawn
from treejit.distributed.table import SpreadTable
from treejit.distributed.tasks import Parcel, Sums, each, shared, total
from treejit.grow.criteria import criterion_maker
from treejit.grow.growth import Layout, Learner, Limits
from treejit.grow.kernels.grower import Grower
from treejit.grow.progress import Progress
from treejit.learners.forest.growth import GrownForest, Sampling, pruned
from treejit.learners.forest.importances import count_scored, empty_sums, held_out_gains
from treejit.learners.forest.kernels.grower import ForestGrower
from treejit.learners.forest.leaf_size import choose_leaf_size
from treejit.primitives.binning import TILE
from treejit.runtime.threads import run_tasks
from treejit.tree.ensemble import Ensemble
from treejit.tree.flat import Tree

MOST_AT_ONCE = 4  # Trees. While one waits for the client, the workers serve another.


@dataclass(frozen=True)
class Recipe:
    criterion: str
    edges: Edges
    max_features: int
    counts_rows: bool


class DrawnLearner(Learner):
    """For rows that are drawn already."""

    def __init__(self, features: Features, target: Target, recipe: Recipe, kind: type[ForestGrower]) -> None:
        super().__init__(features, target, recipe.edges.order, criterion_maker(recipe.criterion, target, False))
        self.recipe = recipe
        self.kind = kind
        self.bins = recipe.edges.fill(self.columns, TILE)

    def make_grower(self, **shared: Any) -> Grower:
        shared["criterion"].counts_rows = self.recipe.counts_rows
        return self.kind.of(self.bins, self.recipe.max_features, **shared)


class ForestGrowth(Growth):
    cuts_between_keys = False
    learner: DrawnLearner

    def make_learner(self) -> Any:
        return partial(DrawnLearner, recipe=self.learner.recipe, kind=ForestGrower)

    def search(self, shoots: list[Shoot]) -> None:
        for shoot in shoots:
            self.load(shoot)
            self.grower.summed = shoot.histogram
            self.grower.offsets = self.edges.cell_offsets
            if search_drawn(self.grower):
                self.take_split(shoot, self.cells_of(shoot))


def _sum_out_of_bag(block: Block, parcel: Parcel, schema: Schema, draw: Draw) -> Sums:
    tree = parcel.content
    sums = empty_sums(tree)
    held = np.flatnonzero(draw(block)[0] == 0)
    layout = Layout(Features(schema, block.stored, block.n_rows), block.target, block.edges.order)
    held_out_gains(tree, [held], layout, block.bins(), sums)
    return Sums([sums])


def _out_of_bag_gains(
    table: SpreadTable, blocks: list[Any], learner: DrawnLearner, tree: Tree, draw: Draw
) -> np.ndarray:
    """The blocks' gains would not add up to the table's, but the sums that they come from do."""
    trees = [shared(tree)] * len(blocks)
    [sums] = total(each(_sum_out_of_bag, blocks, trees, schema=table.schema, draw=draw)).added
    return held_out_gains(tree, [np.empty(0, np.int64)], learner, learner.bins, sums.copy())[0]


def _leaf_size(block: Block, features: Features, n_threads: int, **settings: Any) -> int:
    return choose_leaf_size(features, block.target, n_threads, **settings)


def sampled_leaf_size(table: SpreadTable, **settings: Any) -> int:
    """`choose_leaf_size` on as many rows as one worker can take."""
    if settings["criterion"] == "poisson":
        table.check_counts("criterion")
    share = most_gathered(table) / (table.n_rows * row_bytes(table))
    return table.on_one_worker(_leaf_size, Chance(share), **settings)


def grow_forest(table: SpreadTable, criterion: str, sampling: Sampling, max_bins: int, limits: Limits) -> GrownForest:
    if criterion == "poisson":
        table.check_counts("criterion")
    binned = table.binned(quantile_bins(table, max_bins))
    edges = binned.edges
    counts_rows = sampling.bootstrap
    target = Target(
        table.sample.target.values, np.ones(1) if sampling.bootstrap or table.is_weighted else None, table.classes
    )
    learner = DrawnLearner(
        table.sample.features, target, Recipe(criterion, edges, sampling.max_features, counts_rows), SummedForestGrower
    )
    rate = sampling.n_draws(table.n_rows) / table.weight
    heavy_weight = sampling.heavy_weight(table.n_rows, table.weight)
    width = learner.make_criterion().width
    gains = np.zeros((count_scored(sampling.n_trees, table.n_rows) * sampling.bootstrap, len(table.schema.columns)))

    def grow_tree(tree: int) -> Tree:
        seed = scrambled(sampling.seed + tree)
        draw = Bootstrap(seed, rate, heavy_weight) if sampling.bootstrap else Draw()
        counting = Counting(criterion, width, edges.n_cells, draw, Ticket(threading.get_ident()))
        nodes = ForestGrowth(table, binned, counting, learner, limits, scrambled(seed)).run()
        nodes = pruned(nodes, limits)
        if tree < len(gains):
            gains[tree] = _out_of_bag_gains(table, binned.blocks, learner, nodes, draw)
        progress.advance(1)
        return nodes

    at_once = int(np.clip(table.memory / 2 / (table.n_rows * row_bytes(table)), 1, MOST_AT_ONCE))
    with Progress(sampling.n_trees, "tree") as progress:
        trees = run_tasks(grow_tree, range(sampling.n_trees), at_once)
    ensemble = Ensemble.of(trees, np.zeros(trees[0].value.shape[1]), 1 / sampling.n_trees)
    return GrownForest(ensemble, gains.sum(axis=0), np.empty(0, np.uint8))
