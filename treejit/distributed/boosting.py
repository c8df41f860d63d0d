"""Boosting on a Dask table. Histograms hold integers, so their sum is the one that a single machine would get.

The only state is each partition's scores. They are a task's result, which Dask can compute again from the trees.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from treejit.data.features import Features
from treejit.data.schema import Schema
from treejit.data.targets import Target
from treejit.distributed.blocks import Block, Ticket, joined
from treejit.distributed.draws import ALL, Draw, Share
from treejit.distributed.grouping import ROOT_ALONE, Paths, ungrouped
from treejit.distributed.quantiles import quantile_bins
from treejit.distributed.table import SpreadTable
from treejit.distributed.tasks import BYTES_PER_PASS, Sums, batches, compute, each, persist, total
from treejit.kernels.binning import MOST_LEVELS, TILE
from treejit.kernels.boosting.losses import Loss
from treejit.kernels.boosting.records import BLOCK, Leaf, Problem
from treejit.kernels.boosting.shard import Shard
from treejit.kernels.boosting.team import Team
from treejit.kernels.spread.boosting import SummedBooster, SummedShard, evaluate, fill_rows, measure, replay, start_rows
from treejit.kernels.spread.rows import scrambled
from treejit.tree.boosting import BoostingFit, Objective, Settings, check_size, make_objective
from treejit.tree.ensemble import Ensemble
from treejit.tree.flat import Tree
from treejit.tree.growth import Layout
from treejit.tree.harvest import harvest
from treejit.tree.progress import Progress

BYTES_GATHERED = 512 * 2**20
HELD_RUN = 100  # Rows over which the validation share is exact.


@dataclass(frozen=True)
class Sparing(Draw):
    """Holds out no row of a class that would have none left to train on."""

    held: Draw
    may_hold: np.ndarray  # By class.

    def __call__(self, block: Block) -> tuple[np.ndarray, Target]:
        return self.held(block)[0] & self.may_hold[block.target.values], block.target


@dataclass
class Scores:
    scores: np.ndarray
    means: np.ndarray
    sums: Sums  # The losses, and each output's largest gradient and hessian.

    def __sizeof__(self) -> int:
        return self.scores.nbytes + self.means.nbytes


@dataclass(frozen=True)
class RowSide:
    """What a worker needs to make a block into a `Shard`."""

    rules: dict[str, Any]
    objective: Objective
    start: np.ndarray
    held: Draw
    weights_are_rows: bool
    weight_unit: float

    def shard(self, block: Block, scores: np.ndarray, means: np.ndarray) -> Any:
        objective, n_rows, weights = self.objective, block.n_rows, block.target.weights
        loss = Loss(
            kind=objective.kind,
            n_outputs=len(self.start),
            targets=(block.target.values - objective.centre) / objective.unit,
            weights=np.empty(0) if weights is None else weights / self.weight_unit,
            scores=scores,
            means=means,
        )
        wide = block.edges.order[self.rules["n_levels"] > MOST_LEVELS].tolist()
        problem = Problem(
            team=Team.of(1),
            loss=loss,
            n_rows=n_rows,
            held=self.held(block)[0],
            repeats=(weights if weights is not None and self.weights_are_rows else ALL).astype(np.int32),
            ranks=np.arange(block.first, block.first + n_rows * (self.rules["subsample"] < 1), dtype=np.int32),
            pairs=np.empty(2 * n_rows, np.int64),
            block_losses=np.empty(2 * -(-n_rows // BLOCK)),
            bins=block.bins(),
            wide_codes=np.array([block.stored[feature][0] + 1 for feature in wide], np.int32),
            **self.rules,
        )
        return Shard(problem=problem)


def _advance(common: tuple[RowSide, list[Tree], Schema], block: Block, before: Scores | None) -> Scores:
    side, trees, schema = common
    scores = side.start.repeat(block.n_rows) if before is None else before.scores.copy()
    for own, tree in zip(scores.reshape(-1, block.n_rows), trees, strict=False):
        own += tree.value[:, 0].take(block.leaves(tree, schema))
    means = scores if side.objective.link == "identity" else np.empty_like(scores)
    shard, largest = side.shard(block, scores, means), []
    evaluate(shard)
    for output in range(len(side.start)):
        measure(shard, output)
        largest.append((shard.largest_gradient, shard.largest_hessian))
    return Scores(
        scores, means, Sums([shard.problem.block_losses.reshape(-1, 2).sum(axis=0)], most=[np.array(largest)])
    )


def _report(common: None, scores: Scores) -> Sums:
    return scores.sums


def _fill(common: tuple[Any, ...], block: Block, scores: Scores) -> Sums:
    side, ticket, units_and_seed, paths, nodes, size = common

    def start() -> Any:
        shard = side.shard(block, scores.scores, scores.means)
        start_rows(shard, *units_and_seed)
        sampled = shard.rows.span()[: shard.n_sampled].astype(np.int64)
        return shard, ungrouped(block.columns(block.edges.order), sampled)

    histograms = np.zeros((len(nodes), size), np.int64)
    with block.resume(ticket, start) as (shard, grouping):
        for rows, histogram in zip(paths.rows_of(nodes, grouping), histograms, strict=True):
            shard.partial = histogram
            fill_rows(shard, rows, Leaf(size=len(rows)))
        return Sums([histograms, np.array([shard.gradient, shard.hessian, shard.squares])])


def _weigh(held: Draw, block: Block) -> Sums:
    """The training rows' weight in each class, or their weighted sum, least and greatest; and the held weight."""
    is_held, target = held(block)
    weights = np.ones(block.n_rows) if target.weights is None else target.weights
    rows = np.flatnonzero(is_held == 0) if len(is_held) else slice(None)
    y, own = target.values[rows], weights[rows]
    sums = own @ y if target.classes is None else np.bincount(y, own, len(target.classes))
    totals = np.array([own.sum(), weights @ is_held if len(is_held) else 0.0])
    return Sums([sums, totals], [y.min() if len(y) else np.inf], [y.max() if len(y) else -np.inf])


def _held_share(settings: Settings) -> Draw:
    return Share(settings.seed, 0.0, settings.validation_share, HELD_RUN, inside=True)


class GatheredBoosting(BoostingFit):
    """The fit in memory, with the draws of a spread one, so that both give the same trees."""

    def _draw_held(self, share: float) -> np.ndarray:
        return _held_share(self.settings)(Block([], self.target, 0))[0]

    def _draw_order(self) -> np.ndarray:
        return np.arange(self.features.n_rows)


def _boost_gathered(common: tuple[Schema, Settings, int], blocks: list[Block]) -> tuple[Ensemble, np.ndarray]:
    (schema, settings, n_threads), whole = common, joined(None, blocks)
    return GatheredBoosting(Features(schema, whole.stored, whole.n_rows), whole.target, settings, n_threads).run(None)


def boost_table(table: SpreadTable, settings: Settings) -> tuple[Ensemble, np.ndarray]:
    """One worker grows a small table's tree in less time than a cluster takes for the tree's round trips."""
    room = min((worker.memory_for_rows for worker in table.workers), default=0)
    if table.survey.n_bytes > min(BYTES_GATHERED, room / 3):
        return SpreadBoosting(table, settings).run()
    n_threads = min(worker.n_threads for worker in table.workers)
    return compute(each(_boost_gathered, (table.schema, settings, n_threads), [table.blocks]))[0]


class SpreadBoosting(BoostingFit):
    def __init__(self, table: SpreadTable, settings: Settings) -> None:
        check_size(table.n_rows)
        if settings.loss == "poisson":
            table.check_counts("loss")
        Layout.__init__(self, table.sample.features, table.sample.target, table.sample.order)
        self.table, self.settings, self.bins = table, settings, quantile_bins(table, settings.max_bins)
        self.blocks = table.binned(self.bins, TILE)[1]

    def run(self, validation: None = None) -> tuple[Ensemble, np.ndarray]:  # type: ignore[override]
        settings, (side, totals) = self.settings, self._row_side()
        booster, trees = self._booster(side), list[Tree]()
        states: list[Any] = [None] * len(self.blocks)
        curve, best_round, n_outputs = [], 0, len(side.start)
        with Progress(settings.n_rounds, "round") as progress:
            for done in range(settings.n_rounds + 1):
                states = persist(each(_advance, (side, trees[-n_outputs:], self.table.schema), self.blocks, states))
                sums = total(each(_report, None, states))
                curve.append(sums.added[0])
                if curve[-1][1] < curve[best_round][1] - settings.tolerance * curve[0][1]:
                    best_round = done
                if done == settings.n_rounds or (settings.patience and done - best_round >= settings.patience):
                    break
                for output, largest in enumerate(sums.most[0]):
                    booster.shard.largest_gradient, booster.shard.largest_hessian = largest
                    trees.append(self._grow(booster, side, states, output, scrambled(settings.seed + done)))
                progress.advance(1)
        nodes = Ensemble.of(trees, side.objective.base).nodes
        return self._result(nodes, np.array(curve), totals / side.weight_unit, side.objective, best_round)

    def _row_side(self) -> tuple[RowSide, np.ndarray]:
        table, settings, share = self.table, self.settings, self.settings.validation_share
        held = _held_share(settings) if share else Draw()
        sums = total(each(_weigh, held, self.blocks))
        if table.classes is not None and share and not sums.added[0].all():
            held = Sparing(held, sums.added[0] > 0)
            sums = total(each(_weigh, held, self.blocks))
        y_sums, totals = sums.added
        if share and not totals.all():
            raise ValueError(
                f"validation_fraction={share:g} of {table.n_rows} rows leaves none to train on or none to validate "
                "on. Change it, or pass early_stopping=False."
            )
        if table.classes is None:  # A target with the same mean and extremes.
            target = Target(np.array([*sums.least, *sums.most, y_sums / totals[0]]), np.array([0.0, 0.0, 1.0]))
        else:
            target = Target(np.arange(len(y_sums)), y_sums, table.classes)
        objective, are_rows = make_objective(settings, target), table.weights_are_rows
        rules = self._rules(objective, table.n_rows, round(table.weight) if are_rows else table.n_rows)
        unit = 1.0 if are_rows else table.weight / table.n_rows
        return RowSide(rules, objective, self._start(objective), held, are_rows, unit), totals

    def _booster(self, side: RowSide) -> Any:
        problem = Problem(team=Team.of(1), loss=Loss(kind=side.objective.kind), bins=self.bins, **side.rules)
        plain = self._boosters(problem)[0]
        shard = SummedShard(problem=problem, partial=plain.shard.partial, can_refine=True)
        booster = SummedBooster(problem=problem, shard=shard, finder=plain.finder)
        problem.workers = np.array([booster.address])
        return booster

    def _grow(self, booster: Any, side: RowSide, states: list[Any], output: int, seed: int) -> Tree:
        shard, scanner, size = booster.shard, booster.finder.scanner, len(booster.shard.partial)
        shard.units.resize(0)
        shard.hessians.resize(0)
        ticket = Ticket()
        while True:
            replay(booster, output, seed)
            if not len(shard.lacking):
                return harvest([booster], self.table.schema, self.order)
            paths, nodes, seeds = self._lacking(booster)
            ticket = Ticket() if paths is ROOT_ALONE else ticket
            start = output, scanner.gradient_unit, scanner.hessian_unit, seed
            for batch in batches([8 * size] * len(nodes), BYTES_PER_PASS):
                sums = total(
                    each(_fill, (side, ticket, start, paths, nodes[batch].tolist(), size), self.blocks, states)
                )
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
        tree = harvest([booster], self.table.schema, self.order)
        nodes = tree.first_child[tree.impurity.argsort()[parents]] + branches
        # A symmetric tree has no least leaf, so it may have split a level whose histograms were empty.
        is_sound = tree.depth[nodes] == tree.depth[nodes[0]] if self.settings.policy == "symmetric" else slice(None)
        return Paths.of(tree, self.table.schema, self.order), nodes[is_sound], seeds[is_sound]
