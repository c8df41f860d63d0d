"""Boosting on a Dask table. Histograms hold integers, so their sum is the one that a single machine would get."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treejit.data.features import Features
from treejit.data.targets import Target
from treejit.distributed.blocks import Block
from treejit.distributed.calls import Holders
from treejit.distributed.draws import Draw, Share
from treejit.distributed.edges import quantile_bins
from treejit.distributed.grouping import ROOT_ALONE, Paths
from treejit.distributed.kernels.boosting import SummedBooster, SummedShard, replay
from treejit.distributed.kernels.rows import scrambled
from treejit.distributed.scores import Gradients, RowSide, advance, begin, count_held, fill, report, weigh
from treejit.distributed.starting import spread_start
from treejit.distributed.table import SpreadTable
from treejit.distributed.tasks import BYTES_PER_PASS, Sums, batches, each, persist, total
from treejit.grow.assembly import assemble
from treejit.grow.progress import Progress
from treejit.learners.boosting.fit import fit_plain
from treejit.learners.boosting.kernels.records import Problem
from treejit.learners.boosting.kernels.stopping import Curve, note_losses
from treejit.learners.boosting.kernels.team import Team
from treejit.learners.boosting.losses.base import Loss
from treejit.learners.boosting.result import Boosted, result_of
from treejit.learners.boosting.settings import Settings
from treejit.learners.boosting.setup import blank_histogram, make_finders, rules_of
from treejit.learners.boosting.table import BinnedTable, check_size, most_bins
from treejit.primitives.binning import TILE
from treejit.tree.ensemble import Ensemble
from treejit.tree.figures import over_subtrees
from treejit.tree.flat import Tree

HELD_RUN = 100  # Rows over which the validation share is exact.


@dataclass(frozen=True)
class Sparing(Draw):
    """Holds out no row of a class that would have none left to train on."""

    held: Draw
    may_hold: np.ndarray  # By class.

    def __call__(self, block: Block) -> tuple[np.ndarray, Target]:
        return self.held(block)[0] & self.may_hold[block.target.values], block.target


def _held_share(settings: Settings) -> Share:
    return Share(settings.seed, 0.0, settings.validation_share, HELD_RUN, inside=True)


def held_rows(table: SpreadTable, settings: Settings) -> tuple[Draw, Sums]:
    """The rows to validate on, and what `weigh` finds with them."""
    share = settings.validation_share
    held = _held_share(settings) if share else Draw()
    sums = total(each(weigh, table.blocks, held=held))
    if table.classes is not None and share and not (by_class := sums.added[0]).all():
        held = Sparing(held, by_class > 0)
        sums = total(each(weigh, table.blocks, held=held))
    return held, sums


def can_validate(table: SpreadTable, settings: Settings) -> bool:
    """Whether there are rows on both sides, and the held ones are not all of one class."""
    if not settings.validation_share:
        return False
    held, weighed = held_rows(table, settings)
    n_classes = np.count_nonzero(total(each(count_held, table.blocks, held=held)).added[0])
    return bool(weighed.added[1].all() and (table.classes is None or n_classes > 1))


def _boost_gathered(block: Block, features: Features, n_threads: int, settings: Settings, held: Draw) -> Boosted:
    """The fit in memory, with the draws of a spread one, so that both give the same trees."""
    table = BinnedTable(features, block.target, settings.max_bins, n_threads, settings.offset)
    table.ranks = np.arange(features.n_rows, dtype=np.int32)
    return fit_plain(table, settings, held(block)[0])


def check_loss(table: SpreadTable, loss: Loss) -> None:
    if loss.refits_leaves:
        raise ValueError(
            f"loss={loss.name!r} needs each leaf's rows in one place, so it cannot fit on a Dask table. "
            "Use loss='squared_error', or pass a part that fits in memory."
        )
    loss.check(np.array([table.y_low, table.y_high]))


def boost_table(table: SpreadTable, settings: Settings) -> Boosted:
    check_size(table.n_rows)
    check_loss(table, settings.loss)
    held, weighed = held_rows(table, settings)
    if settings.validation_share and not weighed.added[1].all():
        raise ValueError(
            f"validation_fraction={settings.validation_share:g} of {table.n_rows} rows leaves none to train on or "
            "none to validate on. Change it, or pass early_stopping=False."
        )
    if table.is_gathered:
        return table.on_one_worker(_boost_gathered, settings=settings, held=held)
    return SpreadBoosting(table, settings, held, weighed).run()


def _with_covers(tree: Tree, by_leaf: np.ndarray) -> Tree:
    return replace(tree, weight=over_subtrees(tree, by_leaf))


class SpreadBoosting:
    """The search runs on the client, which has no rows."""

    def __init__(self, table: SpreadTable, settings: Settings, held: Draw, weighed: Sums) -> None:
        self.table = table
        self.settings = settings
        self.totals = weighed.added[1]
        bins = quantile_bins(table, most_bins(table.schema, settings.max_bins))
        self.blocks = table.binned(bins, TILE).blocks
        start = spread_start(table, self.blocks, settings, held, weighed)
        rules = rules_of(settings, table.sample, bins, table.n_rows, len(start.base))
        self.side = RowSide(rules, settings.loss, start, held, table.outline.target.unit, settings.offset)
        problem = Problem(team=Team.of(1), bins=bins, **rules)
        shard = SummedShard(problem=problem, partial=blank_histogram(problem))
        self.booster: Any = SummedBooster(problem=problem, shard=shard, finder=make_finders(problem)[0])
        problem.workers = np.array([self.booster.address])

    def run(self) -> Boosted:
        settings = self.settings
        side = self.side
        n_outputs = len(side.start.base)
        holds_none = not settings.validation_share
        curve = Curve(patience=settings.patience, tolerance=settings.tolerance, goes_by_training=holds_none)
        trees: list[Tree] = []
        common = {"side": side, "schema": self.table.schema}
        states = persist(each(begin, self.blocks, **common))
        sums = total(each(report, states))
        with Progress(settings.n_rounds, "round") as progress:
            while note_losses(curve, *sums.added[0]) and len(trees) < settings.n_rounds * n_outputs:
                seed = scrambled(settings.seed + len(trees) // n_outputs)
                self.booster.shard.largest.resize(2 * n_outputs)[:] = sums.most[0]
                holders = Holders(self.blocks, states)
                latest = [self._grow(holders, output, seed) for output in range(n_outputs)]
                states = persist(each(advance, self.blocks, states, trees=latest, seed=seed, **common))
                sums = total(each(report, states))
                covers = sums.added[1:]
                trees += map(_with_covers, latest, covers) if covers else latest
                progress.advance(1)
        nodes = Ensemble.of(trees, side.start.base).nodes
        return result_of(nodes, self.table.schema, settings, side.start, curve, curve, self.totals / side.weight_unit)

    def _grow(self, holders: Holders, output: int, seed: int) -> Tree:
        """Replays the growth of a tree, and sums the histograms that it lacked, until it lacks none."""
        shard = self.booster.shard
        scanner = self.booster.finder.scanner
        size = len(shard.partial)
        shard.units.resize(0)
        shard.masses.resize(0)
        while True:
            replay(self.booster, output, seed)
            tree = assemble([self.booster], self.table.schema, self.table.sample.order)
            if not len(shard.lacking):
                return tree
            paths, nodes, seeds = self._lacking(tree)
            gradients = Gradients(output, scanner.gradient_unit, scanner.hessian_unit, seed)
            common = {"side": self.side, "gradients": gradients, "paths": paths, "size": size}
            for batch in batches([8 * size] * len(nodes), BYTES_PER_PASS):
                sums = holders.total(fill, nodes=nodes[batch].tolist(), **common)
                histograms, (shard.gradient, mass, shard.squares) = sums.added
                if paths is ROOT_ALONE:  # The root, perhaps again in a finer unit.
                    shard.units.extend(1)[0] = scanner.hessian_unit
                    shard.masses.extend(1)[0] = mass
                    shard.seeds.resize(0)
                    shard.histograms.resize(0)
                shard.seeds.extend(len(histograms))[:] = seeds[batch]
                shard.histograms.extend(histograms.size)[:] = histograms.ravel()

    def _lacking(self, tree: Tree) -> tuple[Paths, np.ndarray, np.ndarray]:
        """The paths of the tree so far, and the node and the seed of each leaf whose histogram it lacks."""
        seeds, parents, branches = self.booster.shard.lacking.span().reshape(-1, 3).T.copy()
        if parents[0] < 0:
            return ROOT_ALONE, np.zeros(1, np.int64), seeds[:1]
        # The booster numbers its records as it makes them, each after its parent. The tree goes by depth.
        records = self.booster.nodes.span()
        node_of = np.zeros(len(records), np.int64)
        for record in range(1, len(records)):
            node_of[record] = tree.first_child[node_of[records["parent"][record]]] + records["branch"][record]
        nodes = tree.first_child[node_of[parents]] + branches
        if self.settings.policy == "symmetric":  # It has no least leaf, so it may have split on empty histograms.
            is_sound = tree.depth[nodes] == tree.depth[nodes[0]]
            nodes = nodes[is_sound]
            seeds = seeds[is_sound]
        return Paths.of(tree, self.table.schema, self.table.sample.order), nodes, seeds
