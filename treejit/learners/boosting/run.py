"""One booster on a binned table: sets up its threads, runs them round by round, and collects its trees."""

from functools import partial

import numpy as np

from treejit.grow.assembly import assemble
from treejit.grow.progress import Progress
from treejit.learners.boosting.called import CalledRounds
from treejit.learners.boosting.kernels.booster import Booster, boost, refit_leaves
from treejit.learners.boosting.kernels.records import Problem
from treejit.learners.boosting.kernels.shard import Shard
from treejit.learners.boosting.kernels.sparse import SparseShard
from treejit.learners.boosting.kernels.stopping import Curve, note_losses
from treejit.learners.boosting.kernels.team import Team
from treejit.learners.boosting.losses.base import Start
from treejit.learners.boosting.losses.custom import Custom
from treejit.learners.boosting.result import Boosted, result_of
from treejit.learners.boosting.settings import Settings
from treejit.learners.boosting.setup import blank_histogram, loss_fields, make_finders, rules_of
from treejit.learners.boosting.table import WHOLE_WEIGHT, BinnedTable
from treejit.learners.boosting.watching import Watcher
from treejit.runtime import entry_address
from treejit.runtime.threads import run_tasks

VALUES_PER_BOOSTER = 60_000  # A smaller table does not repay another thread.
VALUES_PER_CALL = 200_000_000  # Between updates of the progress bar.
VALUES_UNINTERRUPTED = 20_000_000
VALUES_PER_BIN = 50  # Scanning a bin in all of a tree's nodes takes about as long as summing this many values.
KEPT_HISTOGRAM_WORDS = 2**20
NONE_HELD = np.empty(0, np.uint8)


class Run:
    def __init__(
        self,
        table: BinnedTable,
        settings: Settings,
        held: np.ndarray,
        n_threads: int,
        watcher: Watcher | None = None,
        start: Start | None = None,
        head_start: np.ndarray | None = None,
    ) -> None:
        """`held` flags the table's validation rows, or is NONE_HELD. By default the start suits the other rows.
        `head_start` is added to the starting scores, by output and row."""
        self.table = table
        self.settings = settings
        self.held = held
        self.watcher = watcher or Watcher()
        self.start = start or table.start(settings.loss, held)
        self.n_rounds = 0
        self.has_stopped = False
        self.rows = table.row_loss(settings.loss, self.start)
        self.rows.guidance = settings.guidance
        if head_start is not None:
            self.rows.scores[:] += head_start.ravel()
        self.problem = problem = self._problem(n_threads)
        self.is_scored = self.watcher.scorer is not None and settings.patience > 0
        patience = 0 if self.is_scored else settings.patience
        make_shard = partial(SparseShard, lists=table.row_lists) if table.row_lists else Shard
        self.boosters = [
            Booster(
                problem=problem,
                shard=make_shard(problem=problem, worker=worker, partial=blank_histogram(problem)),
                finder=finder,
                curve=Curve(patience=patience, tolerance=settings.tolerance, goes_by_training=not len(held)),
            )
            for worker, finder in enumerate(make_finders(problem))
        ]
        problem.workers = np.array([booster.address for booster in self.boosters])
        if settings.loss.refits_leaves:
            problem.refit_leaves = entry_address(refit_leaves, self.boosters[0])
        self.curve = self.boosters[0].curve
        self.called = None
        if isinstance(settings.loss, Custom):
            self.called = CalledRounds(settings.loss, self.rows, held, self.curve)
        self.stopping = self.curve  # The one that decides the best round.
        self.best_scores = np.empty(0)
        if self.is_scored:
            self.stopping = Curve(patience=settings.patience, tolerance=settings.tolerance)
            self._note_score()
        sides = held if len(held) else np.zeros(table.n_rows, np.uint8)
        self.totals = np.bincount(sides, table.weights if len(table.weights) else None, 2)

    def _problem(self, n_threads: int) -> Problem:
        table = self.table
        is_sampled = self.settings.subsample < 1
        covers_all = self.settings.covers_all
        follows_weights = len(table.shares) and (is_sampled or len(self.held)) and not covers_all
        return Problem(
            team=Team.of(max(1, min(n_threads, table.codes.size // VALUES_PER_BOOSTER))),
            shares=table.shares,
            covers_all=covers_all,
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

    def keep_best_scores(self) -> None:
        """From now on, `best_scores` holds the scores after the best round."""
        self.best_scores = self.rows.scores.copy()
        if not self.is_scored:
            keeper = self.called or self.problem
            keeper.best_scores = self.best_scores

    @property
    def may_go_on(self) -> bool:
        return self.n_rounds < self.settings.n_rounds and not self.has_stopped and not self.watcher.has_stopped

    def grow(self, n_rounds: int, progress: Progress) -> None:
        """Go on until there are this many rounds, unless the fit stops early."""
        problem = self.problem
        values = problem.n_outputs * (self.table.codes.size + VALUES_PER_BIN * problem.sizes.sum())
        is_watched = self.is_scored or self.watcher.callback is not None
        stride = 1 if is_watched else max(1, VALUES_PER_CALL // values)
        # Signals reach the main thread only between kernels, so a long call leaves that thread waiting.
        is_long = len(self.boosters) > 1 or values * min(stride, n_rounds) > VALUES_UNINTERRUPTED
        while self.may_go_on and self.n_rounds < n_rounds:
            self._boost(min(self.n_rounds + stride, n_rounds), is_long)
            n_added = len(self.curve.training) - 1 - self.n_rounds
            self.n_rounds += n_added
            progress.advance(n_added)
            if is_watched:
                self._watch()
        if len(self.boosters[0].finder.pool) > KEPT_HISTOGRAM_WORDS:  # Many boosters may be waiting for their turn.
            for booster, finder in zip(self.boosters, make_finders(problem), strict=True):
                booster.finder = finder

    def _boost(self, stop: int, is_long: bool) -> None:
        abort = self.problem.team.stop if is_long else None

        def grow(first: int, stop: int) -> bool:
            return run_tasks(lambda booster: boost(booster, first, stop), self.boosters, len(self.boosters), abort)[0]

        goes_on = self.called.boost(self.n_rounds, stop, grow) if self.called else grow(self.n_rounds, stop)
        self.has_stopped = not goes_on

    def _watch(self) -> None:
        losses = {"train": float(self.curve.training.span()[-1] * self.start.loss_unit / self.totals[0])}
        if self.totals[1]:
            losses["validation"] = float(self.curve.validation.span()[-1] * self.start.loss_unit / self.totals[1])
        if self.is_scored:
            losses["score"] = self._note_score()
        self.watcher.report(losses)

    def _note_score(self) -> float:
        assert self.watcher.scorer is not None
        start = self.start
        rows = np.flatnonzero(self.held) if len(self.held) else np.arange(self.table.n_rows)
        steps = self.rows.scores.reshape(len(start.base), -1)[:, rows].T - start.scores
        score = self.watcher.scorer(rows, start.base + steps * start.step_unit)
        self.has_stopped = not note_losses(self.stopping, 0.0, -score)
        if len(self.best_scores) and self.stopping.best_round == self.n_rounds:
            self.best_scores[:] = self.rows.scores
        return score

    def result(self) -> Boosted:
        table = self.table
        first = self.boosters[0]
        if len(table.shares) or self.settings.covers_all:
            unit = 1.0 if table.target.weights is None else table.target.weights.sum() / WHOLE_WEIGHT
            covers = sum(booster.covers.span() for booster in self.boosters)
            np.asarray(first.nodes.span())["weight"] = covers * unit
        nodes = assemble([first], table.features.schema, table.order)
        return result_of(
            nodes, table.features.schema, self.settings, self.start, self.curve, self.stopping, self.totals
        )
