"""Boosting on a Dask table. Histograms hold integers, so their sum is the one that a single machine would get."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treejit.data.features import Features
from treejit.data.targets import Target
from treejit.distributed.blocks import Block, Ticket
from treejit.distributed.draws import Draw, Share
from treejit.distributed.grouping import ROOT_ALONE, Paths
from treejit.distributed.kernels.boosting import SummedBooster, SummedShard, replay
from treejit.distributed.kernels.rows import scrambled
from treejit.distributed.quantiles import quantile_bins
from treejit.distributed.scores import Gradients, RowSide, advance, fill, report, weigh
from treejit.distributed.table import SpreadTable
from treejit.distributed.tasks import BYTES_PER_PASS, Sums, batches, each, persist, total
from treejit.grow.assembly import assemble
from treejit.grow.growth import Layout
from treejit.grow.progress import Progress
from treejit.learners.boosting.fit import BoostingFit, Settings, check_size, most_bins
from treejit.learners.boosting.kernels.losses import Loss
from treejit.learners.boosting.kernels.records import Problem
from treejit.learners.boosting.kernels.team import Team
from treejit.learners.boosting.objectives import make_objective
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


def _held_rows(table: SpreadTable, settings: Settings) -> tuple[Draw, Sums]:
    """The rows to validate on, and what `weigh` finds with them."""
    share = settings.validation_share
    held = _held_share(settings) if share else Draw()
    sums = total(each(weigh, table.blocks, held=held))
    if table.classes is not None and share and not (by_class := sums.added[0]).all():
        held = Sparing(held, by_class > 0)
        sums = total(each(weigh, table.blocks, held=held))
    if share and not sums.added[1].all():
        raise ValueError(
            f"validation_fraction={share:g} of {table.n_rows} rows leaves none to train on or none to validate "
            "on. Change it, or pass early_stopping=False."
        )
    return held, sums


class GatheredBoosting(BoostingFit):
    """The fit in memory, with the draws of a spread one, so that both give the same trees."""

    def _draw_held(self, share: float) -> np.ndarray:
        return _held_share(self.settings).flags(0, self.features.n_rows)

    def _draw_order(self) -> np.ndarray:
        return np.arange(self.features.n_rows)


def _boost_gathered(block: Block, features: Features, n_threads: int, settings: Settings) -> Any:
    return GatheredBoosting(features, block.target, settings, n_threads).run(None)


def boost_table(table: SpreadTable, settings: Settings) -> tuple[Ensemble, np.ndarray]:
    check_size(table.n_rows)
    if settings.loss == "poisson":
        table.check_counts("loss")
    held, weighed = _held_rows(table, settings)
    if table.is_gathered:
        return table.on_its_worker(_boost_gathered, settings=settings)
    return SpreadBoosting(table, settings, held, weighed).run()


def _with_covers(tree: Tree, by_leaf: np.ndarray) -> Tree:
    return replace(tree, weight=over_subtrees(tree, by_leaf))


class SpreadBoosting(BoostingFit):
    """The search runs on the client, which has no rows."""

    def __init__(self, table: SpreadTable, settings: Settings, held: Draw, weighed: Sums) -> None:
        Layout.__init__(self, table.sample.features, table.sample.target, table.sample.order)
        self.table = table
        self.settings = settings
        self.bins = quantile_bins(table, most_bins(table.schema, settings.max_bins))
        self.blocks = table.binned(self.bins, TILE).blocks
        self.side, self.totals = self._row_side(held, weighed), weighed.added[1]

    def run(self, validation: None = None) -> tuple[Ensemble, np.ndarray]:  # type: ignore[override]
        settings, side, schema = self.settings, self.side, self.table.schema
        booster, trees = self._booster(), list[Tree]()
        states: list[Any] = [None] * len(self.blocks)
        curve, best_round, n_outputs = [], 0, len(side.start)
        seed = 0  # Of the latest round.
        with Progress(settings.n_rounds, "round") as progress:
            for done in range(settings.n_rounds + 1):
                latest = trees[-n_outputs:]
                states = persist(each(advance, self.blocks, states, side=side, trees=latest, seed=seed, schema=schema))
                sums = total(each(report, states))
                losses, *covers = sums.added
                curve.append(losses)
                if covers:
                    trees[-n_outputs:] = map(_with_covers, latest, covers)
                if curve[-1][1] < curve[best_round][1] - settings.tolerance * curve[0][1]:
                    best_round = done
                if done == settings.n_rounds or (settings.patience and done - best_round >= settings.patience):
                    break
                seed = scrambled(settings.seed + done)
                for output, largest in enumerate(sums.most[0]):
                    booster.shard.largest_gradient, booster.shard.largest_hessian = largest
                    trees.append(self._grow(booster, states, output, seed))
                progress.advance(1)
        nodes = Ensemble.of(trees, side.objective.base).nodes
        return self._result(nodes, np.array(curve), self.totals / side.weight_unit, side.objective, best_round)

    def _row_side(self, held: Draw, weighed: Sums) -> RowSide:
        table, settings, (y_sums, totals) = self.table, self.settings, weighed.added
        if table.classes is None:  # A target with the same mean and extremes.
            target = Target(np.array([*weighed.least, *weighed.most, y_sums / totals[0]]), np.array([0.0, 0.0, 1.0]))
        else:
            target = Target(np.arange(len(y_sums)), y_sums, table.classes)
        objective = make_objective(settings.loss, settings.quantile, target)
        rules = self._rules(objective, table.n_rows, table.n_rows)
        return RowSide(rules, objective, self._start(objective), held, table.outline.target.unit)

    def _booster(self) -> Any:
        side = self.side
        problem = Problem(team=Team.of(1), loss=Loss(kind=side.objective.kind), bins=self.bins, **side.rules)
        plain = self._boosters(problem)[0]
        shard = SummedShard(problem=problem, partial=plain.shard.partial, can_refine=True)
        booster = SummedBooster(problem=problem, shard=shard, finder=plain.finder)
        problem.workers = np.array([booster.address])
        return booster

    def _grow(self, booster: Any, states: list[Any], output: int, seed: int) -> Tree:
        """Replays the growth of a tree, and sums the histograms that it lacked, until it lacks none."""
        shard, scanner, size = booster.shard, booster.finder.scanner, len(booster.shard.partial)
        shard.units.resize(0)
        shard.hessians.resize(0)
        ticket = Ticket()
        while True:
            replay(booster, output, seed)
            if not len(shard.lacking):
                return assemble([booster], self.table.schema, self.order)
            paths, nodes, seeds = self._lacking(booster)
            ticket = Ticket() if paths is ROOT_ALONE else ticket
            gradients = Gradients(output, scanner.gradient_unit, scanner.hessian_unit, seed)
            common = {"side": self.side, "ticket": ticket, "gradients": gradients, "paths": paths, "size": size}
            for batch in batches([8 * size] * len(nodes), BYTES_PER_PASS):
                sums = total(each(fill, self.blocks, states, nodes=nodes[batch].tolist(), **common))
                histograms, (shard.gradient, hessian, shard.squares) = sums.added
                if paths is ROOT_ALONE:  # The root, perhaps again in a finer unit.
                    shard.units.extend(1)[0], shard.hessians.extend(1)[0] = scanner.hessian_unit, hessian
                    shard.seeds.resize(0)
                    shard.histograms.resize(0)
                shard.seeds.extend(len(histograms))[:] = seeds[batch]
                shard.histograms.extend(histograms.size)[:] = histograms.ravel()

    def _lacking(self, booster: Any) -> tuple[Paths, np.ndarray, np.ndarray]:
        """The tree so far, and the node and the seed of each leaf whose histogram it lacks."""
        seeds, parents, branches = booster.shard.lacking.span().reshape(-1, 3).T.copy()
        if parents[0] < 0:
            return ROOT_ALONE, np.zeros(1, np.int64), seeds[:1]
        booster.nodes.span()["impurity"] = np.arange(len(booster.nodes))  # To find each record in the flat tree.
        tree = assemble([booster], self.table.schema, self.order)
        nodes = tree.first_child[tree.impurity.argsort()[parents]] + branches
        # A symmetric tree has no least leaf, so it may have split a level whose histograms were empty.
        is_sound = tree.depth[nodes] == tree.depth[nodes[0]] if self.settings.policy == "symmetric" else slice(None)
        return Paths.of(tree, self.table.schema, self.order), nodes[is_sound], seeds[is_sound]
