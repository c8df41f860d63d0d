"""One booster on a binned table: sets up its threads, runs them round by round, and collects its trees."""

import numpy as np

from treejit.grow.assembly import assemble
from treejit.grow.progress import Progress
from treejit.learners.boosting.kernels.booster import Booster, boost
from treejit.learners.boosting.kernels.records import Problem
from treejit.learners.boosting.kernels.shard import Shard
from treejit.learners.boosting.kernels.stopping import Curve
from treejit.learners.boosting.kernels.team import Team
from treejit.learners.boosting.result import Boosted, result_of
from treejit.learners.boosting.settings import Settings
from treejit.learners.boosting.setup import blank_histogram, loss_fields, make_finders, row_loss, rules_of
from treejit.learners.boosting.table import WHOLE_WEIGHT, BinnedTable
from treejit.runtime.threads import run_tasks

CELLS_PER_BOOSTER = 20_000  # A smaller table does not repay another thread.
CELLS_PER_CALL = 200_000_000  # Between updates of the progress bar.
CELLS_UNINTERRUPTED = 20_000_000
CELLS_PER_BIN = 50  # Scanning a bin in all of a tree's nodes takes about as long as adding this many cells.
NONE_HELD = np.empty(0, np.uint8)


class Run:
    def __init__(self, table: BinnedTable, settings: Settings, held: np.ndarray, n_threads: int) -> None:
        """`held` flags the table's validation rows, or is NONE_HELD."""
        self.table = table
        self.settings = settings
        self.held = held
        self.n_rounds = 0
        training = table.target.take(np.flatnonzero(held[: table.features.n_rows] == 0)) if len(held) else table.target
        self.start = settings.loss.start(training)
        self.rows = row_loss(settings.loss, self.start, table.targets, table.weights)
        self.problem = problem = self._problem(n_threads)
        self.boosters = [
            Booster(
                problem=problem,
                shard=Shard(problem=problem, worker=worker, partial=blank_histogram(problem)),
                finder=finder,
                curve=Curve(patience=settings.patience, tolerance=settings.tolerance),
            )
            for worker, finder in enumerate(make_finders(problem))
        ]
        problem.workers = np.array([booster.address for booster in self.boosters])

    def _problem(self, n_threads: int) -> Problem:
        table = self.table
        is_sampled = self.settings.subsample < 1
        follows_weights = len(table.shares) and (is_sampled or len(self.held))
        return Problem(
            team=Team.of(max(1, min(n_threads, table.codes.size // CELLS_PER_BOOSTER))),
            shares=table.shares,
            held=self.held,
            ranks=table.ranks if is_sampled else np.empty(0, np.int32),
            pairs=np.empty(2 * table.features.n_rows, np.int64),
            bins=table.bins,
            codes=table.codes,
            wide_codes=table.wide_codes,
            has_strays=table.has_strays if follows_weights else np.empty(0, np.uint8),
            **loss_fields(self.settings.loss, self.rows),
            **rules_of(self.settings, table, table.bins, table.features.n_rows, len(self.start.base)),
        )

    def grow(self, n_rounds: int, progress: Progress) -> bool:
        """Go on until there are this many rounds. Returns False if the validation loss stopped falling."""
        problem = self.problem
        cells = problem.n_outputs * (self.table.codes.size + CELLS_PER_BIN * problem.sizes.sum())
        # Signals reach the main thread only between kernels, so a long job leaves that thread waiting.
        is_long = len(self.boosters) > 1 or cells * n_rounds > CELLS_UNINTERRUPTED
        while self.n_rounds < n_rounds:
            stop = min(self.n_rounds + max(1, CELLS_PER_CALL // cells), n_rounds)
            if not self._boost(stop, is_long):
                return False
            progress.advance(stop - self.n_rounds)
            self.n_rounds = stop
        return True

    def _boost(self, stop: int, is_long: bool) -> bool:
        abort = self.problem.team.stop if is_long else None
        return run_tasks(lambda booster: boost(booster, self.n_rounds, stop), self.boosters, len(self.boosters), abort)[
            0
        ]

    def result(self) -> Boosted:
        table = self.table
        first = self.boosters[0]
        if table.target.weights is not None:
            covers = sum(booster.covers.span() for booster in self.boosters)
            np.asarray(first.nodes.span())["weight"] = covers * (table.target.weights.sum() / WHOLE_WEIGHT)
        nodes = assemble([first], table.features.schema, table.order)
        held = self.held if len(self.held) else np.zeros(table.n_rows, np.uint8)
        totals = np.bincount(held, table.weights if len(table.weights) else None, 2)
        return result_of(nodes, first.curve, totals, self.settings.loss, self.start)
