"""Runs the candidates on held-out rows, side by side, and stops those that cannot catch up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from treejit.grow.progress import Progress
from treejit.learners.boosting.losses.base import Start
from treejit.learners.boosting.run import Run
from treejit.learners.boosting.settings import Settings
from treejit.learners.boosting.table import BinnedTable
from treejit.learners.boosting.watching import Watcher
from treejit.runtime.threads import run_tasks

SEED_STRIDE = 2**32  # A booster uses a seed for each round.
FIRST_LAP = 64  # Rounds. Each lap is as long as all before it.
SYMMETRIC_PACE = 2  # Where rows are many, this many symmetric rounds take about as long as one of the others.
QUICKENING = 1.5  # Of the learning rate, in each lap after the second.
MOST_QUICKENED = 0.4
VALUES_FOR_A_TEAM = 400_000  # From here, threads gain more by sharing one booster than by taking one each.


@dataclass
class Field:
    """What all boosters of one fit share."""

    start: Start
    watcher: Watcher
    progress: Progress
    n_threads: int
    quickens: bool
    is_thrifty: bool  # A trial takes long, so only a likely winner goes on.
    n_started: int = 0

    def start_run(self, table: BinnedTable, settings: Settings, held: np.ndarray) -> Run:
        """Each gets random draws of its own."""
        self.n_started += 1
        settings = replace(settings, seed=settings.seed + self.n_started * SEED_STRIDE)
        n_threads = 1 if self._is_by_run(table) else self.n_threads
        return Run(table, settings, held, n_threads, self.watcher, self.start)

    def rounds_by(self, time: int, settings: Settings) -> int:
        """A race's time is counted in rounds. A thrifty one gives each trial about the same work."""
        return time * SYMMETRIC_PACE if self.is_thrifty and settings.policy == "symmetric" else time

    def grow(self, runs: Sequence[Run], time: int) -> None:
        def grow_one(run: Run) -> None:
            run.grow(min(self.rounds_by(time, run.settings), run.settings.n_rounds), self.progress)

        def stop() -> None:
            for run in runs:
                run.problem.team.stop()

        if len(runs) > 1 and self.n_threads > 1 and self._is_by_run(runs[0].table):
            run_tasks(grow_one, runs, self.n_threads, stop)
        else:
            run_tasks(grow_one, runs, 1)

    def _is_by_run(self, table: BinnedTable) -> bool:
        return table.n_rows * len(table.order) < VALUES_FOR_A_TEAM and not self.watcher.is_active


class Trial:
    """One candidate, with a booster for each fold."""

    def __init__(self, table: BinnedTable, settings: Settings, folds: list[np.ndarray], field: Field) -> None:
        self.table = table
        self.settings = settings
        self.runs = [field.start_run(table, settings, held) for held in folds]
        self.rates = learning_rates(settings, field.quickens)
        for run in self.runs:
            run.keep_best_scores()

    @property
    def distance(self) -> float:
        """The sum of the learning rates up to the best round, as a mean over the folds."""
        return float(np.mean([self.rates[: max(run.stopping.best_round, 1)].sum() for run in self.runs]))

    def set_rate(self) -> None:
        for run in self.runs:
            if run.may_go_on:
                run.problem.learning_rate = self.rates[run.n_rounds]

    def loss_by(self, n_rounds: int) -> float:
        """The least held-out loss up to this round."""
        return sum(run.stopping.validation.span()[: n_rounds + 1].min() for run in self.runs)

    @property
    def best_rounds(self) -> float:
        return float(np.mean([max(run.stopping.best_round, 1) for run in self.runs]))

    @property
    def optimism(self) -> float:
        """The part of the held-out gain that comes from each fold choosing its own best round."""
        if self.runs[0].is_scored:
            return 0.0
        curves = [run.curve.validation.span() for run in self.runs if run.n_rounds]  # A callback may end the race.
        length = max(map(len, curves))
        pooled = sum(np.pad(curve, (0, length - len(curve)), "edge") for curve in curves)
        return float(np.min(pooled) - sum(curve.min() for curve in curves))

    def held_scores(self) -> np.ndarray:
        """(outputs, held rows of each fold in turn), after each fold's best round."""
        parts = [run.best_scores.reshape(-1, self.table.n_rows)[:, run.held > 0] for run in self.runs]
        return np.concatenate(parts, axis=1)


def learning_rates(settings: Settings, quickens: bool) -> np.ndarray:
    """By round."""
    if not quickens:
        return np.full(settings.n_rounds, settings.learning_rate)
    laps = np.floor(np.log2(np.maximum(np.arange(settings.n_rounds) / FIRST_LAP, 1)))
    return np.minimum(settings.learning_rate * QUICKENING**laps, MOST_QUICKENED)


def race(trials: list[Trial], field: Field, most_time: float = math.inf) -> None:
    """A trial that is stopped keeps its trees, and may still earn a place in the blend."""
    running = trials
    time = FIRST_LAP
    while running and time <= most_time and not field.watcher.has_stopped:
        for trial in running:
            trial.set_rate()
        field.grow([run for trial in running for run in trial.runs], time)
        if field.watcher.has_stopped:
            return
        leader = min(trial.loss_by(field.rounds_by(time, trial.settings)) for trial in trials)
        running = [trial for trial in running if _may_win(trial, field.rounds_by(time, trial.settings), leader, field)]
        time *= 2


def _may_win(trial: Trial, n_rounds: int, leader: float, field: Field) -> bool:
    """Whether gaining as much again as in the last lap would take the lead. Gains shrink, so this is generous."""
    now = trial.loss_by(n_rounds)
    gained = trial.loss_by(n_rounds // 2) - now
    if field.is_thrifty and trial.settings.policy == "leafwise":  # It starts fastest, so it leads early or never.
        gained = 0.0
    return any(run.may_go_on for run in trial.runs) and now - gained <= leader
