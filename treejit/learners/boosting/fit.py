"""Sets up a boosting fit, runs its threads, and collects the trees."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treejit.data.columns import CategoryColumn
from treejit.data.features import Features
from treejit.data.schema import Schema
from treejit.data.tables import Table
from treejit.data.targets import Target
from treejit.grow.assembly import assemble
from treejit.grow.edges import quantile_bins
from treejit.grow.folds import content_order, shuffled_by_class
from treejit.grow.growth import Layout
from treejit.grow.progress import Progress
from treejit.learners.boosting.kernels import losses, records
from treejit.learners.boosting.kernels.booster import Booster, boost
from treejit.learners.boosting.kernels.finder import Finder
from treejit.learners.boosting.kernels.search import Scanner
from treejit.learners.boosting.kernels.shard import Shard
from treejit.learners.boosting.kernels.team import Team
from treejit.learners.boosting.objectives import Objective, make_objective
from treejit.primitives.binning import MAX_BINS, MOST_LEVELS, code_columns
from treejit.primitives.keys import BLOCK, KEY, MISSING, UNSEEN, Columns, column_keys
from treejit.primitives.sorting import Sorter
from treejit.runtime.threads import run_ranges, run_tasks
from treejit.tree.ensemble import Ensemble
from treejit.tree.figures import over_subtrees
from treejit.tree.flat import Tree

POLICIES = {"depthwise": records.DEPTHWISE, "leafwise": records.LEAFWISE, "symmetric": records.SYMMETRIC}
MOST_ROWS = 2**28 - 1  # It leaves the hessian 7 bits beside the count of rows.
CELLS_PER_BOOSTER = 20_000  # A smaller table does not repay another thread.
CELLS_PER_CALL = 200_000_000  # Between updates of the progress bar.
CELLS_UNINTERRUPTED = 20_000_000
LEVEL_PENALTY = 0.8
WHOLE_WEIGHT = 2.0**61
MOST_STEP = {losses.POISSON: 1.0, losses.LOGISTIC: 5.0, losses.SOFTMAX: 5.0}  # Newton overshoots on rare events.


@dataclass(frozen=True)
class Settings:
    loss: str
    quantile: float
    n_rounds: int
    learning_rate: float
    policy: str
    max_depth: int | None
    max_leaves: int | None
    min_leaf: int | None
    l2: float
    subsample: float
    max_features: int
    max_bins: int
    directions: tuple[int, ...]
    validation_share: float  # Of the rows, to hold out when no set is given.
    patience: int  # 0 for no early stopping.
    tolerance: float
    seed: int


def check_size(n_rows: int) -> None:
    if n_rows > MOST_ROWS:
        raise ValueError(f"X has {n_rows:,} rows, and boosting's limit is {MOST_ROWS:,}. Fit on a sample.")


def most_bins(schema: Schema, max_bins: int) -> int:
    """A long ordered category leaves the last bin to the labels that only validation rows have."""
    orders = [column for column in schema.columns if isinstance(column, CategoryColumn) and column.ordered]
    is_long = any(column.n_codes >= records.UNSEEN_BIN for column in orders)
    return min(max_bins, records.UNSEEN_BIN - is_long)


class BoostingFit(Layout):
    def __init__(self, features: Features, target: Target, settings: Settings, n_threads: int) -> None:
        check_size(features.n_rows)
        super().__init__(features, target, features.tie_order(n_threads))
        self.settings, self.n_threads = settings, n_threads
        columns = [features.schema.columns[feature] for feature in self.order.tolist()]
        self.ordered_categories = np.flatnonzero([isinstance(c, CategoryColumn) and c.ordered for c in columns])
        self.bins = quantile_bins(self, most_bins(features.schema, settings.max_bins), n_threads)

    def encode(self, table: Table, owner: str) -> Columns:
        """Validation rows, in the layout's order. A column that training left blank may hold anything there."""
        blank = np.full(table.n_rows, MISSING), KEY
        is_read = self.bins.n_bins[: len(self.order)] > 2
        for column in np.flatnonzero(~is_read).tolist():
            is_read[column] = column_keys(self.columns, column).max() != MISSING
        read = iter(self.features.schema.encode(table, self.order[is_read].tolist(), self.n_threads, owner).stored)
        return Columns.of([next(read) if flag else blank for flag in is_read], table.n_rows)

    def run(self, validation: tuple[Columns, Target] | None) -> tuple[Ensemble, np.ndarray]:
        """Returns the trees, and the mean training and validation loss before each round and after the last.
        The validation columns are in the layout's order."""
        settings, held = self.settings, self._held_rows(validation)
        training = self.target.take(np.flatnonzero(held[: self.features.n_rows] == 0)) if len(held) else self.target
        objective = make_objective(settings.loss, settings.quantile, training)
        problem = self._problem(objective, held, validation)
        boosters = self._boosters(problem)
        self._drive(problem, boosters, len(objective.base))

        weights = problem.loss.weights if len(problem.loss.weights) else np.ones(problem.n_rows)
        totals = np.bincount(held, weights, 2) if len(held) else np.array([weights.sum(), 0.0])
        if self.target.weights is not None:
            covers = sum(booster.covers.span() for booster in boosters)
            boosters[0].nodes.span()["weight"] = covers * (self.target.weights.sum() / WHOLE_WEIGHT)
        nodes = assemble(boosters[:1], self.features.schema, self.order)
        return self._result(nodes, boosters[0].curve.span(), totals, objective, boosters[0].best_round)

    def _result(
        self, nodes: Tree, summed_losses: np.ndarray, totals: np.ndarray, objective: Objective, best_round: int
    ) -> tuple[Ensemble, np.ndarray]:
        curve = summed_losses.reshape(-1, 2) * objective.loss_unit / np.where(totals > 0, totals, np.nan)
        if self.settings.patience:
            n_trees = max(1, best_round) * len(objective.base)
            nodes = nodes.relinked(
                nodes.first_child, nodes.n_children, np.arange(nodes.node_count), nodes.roots[:n_trees]
            )
        nodes = replace(nodes, value=with_inner_means(nodes) * objective.step_unit)
        return Ensemble.of([nodes], objective.base, 1.0, objective.link), curve

    def _held_rows(self, validation: tuple[Columns, Target] | None) -> np.ndarray:
        n_rows, share = self.features.n_rows, self.settings.validation_share
        if validation is not None:
            return np.repeat(np.array([0, 1], np.uint8), [n_rows, validation[0].n_rows])
        held = np.zeros(0, np.uint8)
        if share:
            held = self._draw_held(share)
            if self.target.classes is not None:  # A class with no row to train on could never be predicted.
                labels = self.target.values
                held[np.bincount(labels, 1 - held)[labels] == 0] = 0
            if not held.any():
                raise ValueError(
                    f"Early stopping needs validation rows, but validation_fraction={share:g} of {n_rows} sample(s) "
                    "is none. Pass X_val and y_val, or early_stopping=False."
                )
        return held

    def _draw_held(self, share: float) -> np.ndarray:
        held, order = np.empty(self.features.n_rows, np.uint8), shuffled_by_class(self, self.settings.seed % 2**32)
        held[order] = np.diff(np.floor(np.arange(len(held) + 1) * share + 1e-9))
        return held

    def _draw_order(self) -> np.ndarray:
        """The rows in the order that subsampling goes by."""
        return content_order(self)

    def _problem(
        self, objective: Objective, held: np.ndarray, validation: tuple[Columns, Target] | None
    ) -> records.Problem:
        settings, bins, n_columns = self.settings, self.bins, len(self.order)
        tables, targets = zip((self.columns, self.target), *([validation] if validation else []), strict=True)
        n_rows = sum(table.n_rows for table in tables)
        ranks = np.zeros(n_rows * (settings.subsample < 1), np.int32)
        if len(ranks):
            ranks[self._draw_order()] = np.arange(self.features.n_rows)
        codes = self._codes(tables, n_rows)
        has_rest = len(held) > 0 or len(ranks) > 0
        return records.Problem(
            team=Team.of(max(1, min(self.n_threads, n_rows * n_columns // CELLS_PER_BOOSTER))),
            loss=self._loss(objective, targets),
            n_rows=n_rows,
            held=held,
            shares=weight_shares(self.target.weights),
            ranks=ranks,
            pairs=np.empty(2 * self.features.n_rows, np.int64),
            block_losses=np.empty(2 * -(-n_rows // records.BLOCK)),
            bins=bins,
            codes=codes,
            has_strays=self._strays(codes) if has_rest and self.target.weights is not None else np.empty(0, np.uint8),
            wide_codes=self._wide_codes(tables, np.flatnonzero(self.n_levels > MOST_LEVELS)),
            **self._rules(objective, n_rows, self.features.n_rows),
        )

    def _strays(self, codes: np.ndarray) -> np.ndarray:
        """Flags the columns with levels or missing values, of which a node's sampled rows may lack some."""
        flags = (self.n_levels > 0) | (codes.min(axis=1) == 0)
        flags[self.ordered_categories] = True
        return flags.view(np.uint8)

    def _rules(self, objective: Objective, n_rows: int, n_counted: int) -> dict[str, Any]:
        """The fields of a `Problem` that have no item for each row."""
        settings, bins, n_columns = self.settings, self.bins, len(self.order)
        is_wide = self.n_levels > MOST_LEVELS
        sizes = np.where(is_wide, self.n_levels + 1, bins.n_bins[:n_columns])
        min_leaf = min(settings.min_leaf or _leaf_size(n_counted), n_counted)
        return dict(  # noqa: C408
            count_bits=int(n_counted).bit_length(),
            n_columns=n_columns,
            wide_index=np.where(is_wide, is_wide.cumsum() - 1, -1),
            starts=np.where(is_wide, bins.offsets[-1] + (sizes * is_wide).cumsum() - sizes, bins.offsets[:n_columns]),
            sizes=sizes,
            n_levels=self.n_levels,
            directions=self.in_order(settings.directions),
            policy=POLICIES[settings.policy],
            max_depth=min(settings.max_depth or n_rows, n_rows),
            max_leaves=min(settings.max_leaves or 0, n_rows + 1),
            min_leaf=1 if settings.policy == "symmetric" else min_leaf,
            l2=settings.l2,
            learning_rate=settings.learning_rate,
            max_step=MOST_STEP.get(objective.kind, np.inf),
            level_penalty=LEVEL_PENALTY,
            subsample=settings.subsample,
            max_features=settings.max_features,
            seed=settings.seed,
            patience=settings.patience,
            tolerance=settings.tolerance,
        )

    def _loss(self, objective: Objective, targets: tuple[Target, ...]) -> losses.Loss:
        y = (np.concatenate([target.values for target in targets]) - objective.centre) / objective.unit
        weights = np.empty(0)
        if any(target.weights is not None for target in targets):
            parts = [np.ones(len(t.values)) if t.weights is None else t.weights for t in targets]
            weights = np.concatenate(parts) / self.target.unit  # The L2 term is in observations.
        start = self._start(objective)
        scores = start.repeat(len(y))
        means = scores if objective.link == "identity" else np.empty_like(scores)
        return losses.Loss(
            kind=objective.kind,
            quantile=self.settings.quantile,
            n_outputs=len(start),
            targets=y,
            weights=weights,
            scores=scores,
            means=means,
        )

    def _start(self, objective: Objective) -> np.ndarray:
        return np.zeros(1) if self.target.classes is None or objective.link == "identity" else objective.base

    def _codes(self, tables: tuple[Columns, ...], n_rows: int) -> np.ndarray:
        codes = np.empty((len(self.order), n_rows), np.uint8)

        def code(table: Columns, out: np.ndarray) -> None:
            run_ranges(
                lambda start, stop: code_columns(
                    self.bins, table, self.n_levels, start, stop, np.empty(2 * BLOCK, np.int64), out, n_rows
                ),
                table.n_rows,
                table.n_columns,
                self.n_threads,
            )

        for table, first in zip(tables, (0, self.features.n_rows), strict=False):
            code(table, codes.ravel()[first:])
        for table in tables[1:]:
            for column in self.ordered_categories.tolist():
                codes[column, self.features.n_rows :][column_keys(table, column) == UNSEEN] = records.UNSEEN_BIN
        return codes

    def _wide_codes(self, tables: tuple[Columns, ...], wide: np.ndarray) -> np.ndarray:
        codes = []
        for column in wide.tolist():
            keys = np.concatenate([column_keys(table, column) for table in tables])
            codes.append((np.where(keys == UNSEEN, self.n_levels[column], keys.clip(-1)) + 1).astype(np.int32))
        return np.array(codes, np.int32)

    def _boosters(self, problem: Any) -> list[Booster]:
        sizes, n_workers = problem.sizes, problem.team.size
        ends = np.append(0, sizes.cumsum())
        owned = np.append(
            np.searchsorted(ends[:-1] + sizes / 2, np.arange(n_workers) * ends[-1] / n_workers), len(sizes)
        )
        n_bins = max(self.bins.offsets[-1], (problem.starts + sizes).max())
        boosters = [
            Booster(
                problem=problem,
                shard=Shard(problem=problem, worker=worker, partial=np.zeros(2 * n_bins, np.int64), can_refine=True),
                finder=Finder(
                    problem=problem,
                    scanner=Scanner(problem=problem, sorter=Sorter()),
                    first_column=owned[worker],
                    stop_column=owned[worker + 1],
                    places=2 * (ends[owned[worker] : owned[worker + 1] + 1] - ends[owned[worker]]),
                    widest=max(sizes.max() + 1, MAX_BINS),
                ),
            )
            for worker in range(n_workers)
        ]
        problem.workers = np.array([booster.address for booster in boosters])
        return boosters

    def _drive(self, problem: Any, boosters: list[Booster], n_outputs: int) -> None:
        n_rounds = self.settings.n_rounds
        cells = n_outputs * (problem.n_rows * problem.n_columns + 50 * problem.sizes.sum())
        stride = max(1, CELLS_PER_CALL // cells)
        # Signals reach the main thread only between kernels, so a long job leaves that thread waiting.
        abort = problem.team.stop if len(boosters) > 1 or cells * n_rounds > CELLS_UNINTERRUPTED else None
        with Progress(n_rounds, "round") as progress:
            for done in range(0, n_rounds, stride):
                until = min(done + stride, n_rounds)
                if not run_tasks(lambda booster, until=until: boost(booster, until), boosters, len(boosters), abort)[0]:  # type: ignore[misc]
                    break
                progress.advance(until - done)


def with_inner_means(nodes: Tree) -> np.ndarray:
    """The nodes' values, where a split shows the weighted mean of its leaves."""
    is_leaf = nodes.n_children == 0
    sums = over_subtrees(nodes, nodes.value[:, 0] * nodes.weight * is_leaf)
    return np.where(is_leaf, nodes.value[:, 0], sums / np.where(nodes.weight > 0, nodes.weight, 1))[:, None]


def weight_shares(weights: np.ndarray | None) -> np.ndarray:
    """Each row's part of WHOLE_WEIGHT. Sums of integers do not depend on how threads share the rows."""
    if weights is None:
        return np.empty(0, np.int64)
    return np.ceil(weights * (WHOLE_WEIGHT / weights.sum())).astype(np.int64)


def _leaf_size(n_rows: int) -> int:
    return int(np.clip(n_rows // 50, 1, 20))
