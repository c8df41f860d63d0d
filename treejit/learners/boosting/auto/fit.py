"""The automatic fit.

1. A few candidates race on held-out rows, at high learning rates, and stop early (`recipes.py`, `race.py`).
2. The blend of them with the least held-out loss is chosen, or the constant if nothing beats it (`blend.py`).
3. Each candidate in the blend is grown again on all rows, as far, but in smaller steps. A large table skips this.
4. The members are joined into one ordinary ensemble.
"""

import math
from dataclasses import replace

import numpy as np

from treejit.grow.progress import Progress
from treejit.learners.boosting.auto.blend import HeldOut, constant, fill_slots, joined
from treejit.learners.boosting.auto.race import Field, Trial, race
from treejit.learners.boosting.auto.ranking import ranked_table, wide_features
from treejit.learners.boosting.auto.recipes import recipes_for
from treejit.learners.boosting.fit import fit_plain
from treejit.learners.boosting.holdout import draw_folds
from treejit.learners.boosting.result import Boosted, Member
from treejit.learners.boosting.run import NONE_HELD
from treejit.learners.boosting.settings import PLAIN_ROUNDS, Choices, Recipe, Settings
from treejit.learners.boosting.staging import staged_losses
from treejit.learners.boosting.table import BinnedTable
from treejit.learners.boosting.watching import Watcher

FEWEST_TO_VALIDATE = 20  # Rows. Fewer get a plain booster.
LARGE_TABLE = 100_000  # Rows. From here, the held-out ones are too few a part to be worth a refit.
HELD_ROWS_WANTED = 1_000  # A small table has more folds, to come near this.
HELD_ROWS_ENOUGH = 40_000
TRIAL_ROUNDS = 1_000
LARGE_TRIAL_ROUNDS = 3_000
SLOTS = 6
REFIT_ROUNDS = 1_800  # Of all members together, unless their trials took more. It bounds the time to predict.
MOST_SLOWDOWN = 4  # Of a member's steps against its trial's. Smaller ones gain next to nothing.
FURTHER = 1.25  # More rows, and a blend, both bear a longer run.


def candidates_for(choices: Choices, n_rows: int, effort: float) -> list[Settings]:
    is_large = n_rows >= LARGE_TABLE
    most_rounds = round((LARGE_TRIAL_ROUNDS if is_large else TRIAL_ROUNDS) * max(effort, 1))
    candidates: list[Settings] = []
    for recipe in recipes_for(effort, is_large):
        recipe = replace(
            recipe,
            min_leaf=min(recipe.min_leaf or 1, max(1, n_rows // 50)),
            validation_share=min(recipe.validation_share, max(HELD_ROWS_ENOUGH / n_rows, 0.02)),
        )
        settings = choices.settings(recipe, most_rounds)
        # A lower rate than the recipe's needs as many more rounds.
        slowdown = min(max(recipe.learning_rate / settings.learning_rate, 1), 20)
        settings = replace(settings, n_rounds=round(most_rounds * slowdown))
        if settings not in candidates:
            candidates.append(settings)
    return candidates


def lone_settings(choices: Choices, n_rows: int) -> Settings:
    """One booster that stops early, for a fit that can run no race."""
    if n_rows < FEWEST_TO_VALIDATE:
        return replace(choices.settings(Recipe(), PLAIN_ROUNDS), patience=0, validation_share=0.0)
    return candidates_for(choices, n_rows, 0)[0]


def fit_auto(table: BinnedTable, choices: Choices, effort: float, watcher: Watcher) -> Boosted:
    n_rows = table.features.n_rows
    candidates = candidates_for(choices, n_rows, effort)
    first = candidates[0]
    n_folds = math.ceil(effort * HELD_ROWS_WANTED / (first.validation_share * n_rows)) or 1
    folds = draw_folds(table, first, n_folds) if n_rows >= FEWEST_TO_VALIDATE or table.has_validation else []
    if not folds:
        return fit_plain(table, lone_settings(choices, 0), NONE_HELD, watcher)
    is_refitted = effort > 0 and n_rows < LARGE_TABLE
    trial_rounds = len(folds) * sum(settings.n_rounds for settings in candidates)
    with Progress(trial_rounds + is_refitted * REFIT_ROUNDS, "round") as progress:
        field = Field(table.start(first.loss), watcher, progress, table.n_threads)
        table, trials = _start_trials(table, candidates, folds, field, effort)
        race(trials, field)
        progress.advance(max(trial_rounds - progress.done, 0))
        trials = [trial for trial in trials if trial.runs[0].n_rounds]
        held = HeldOut(table, folds, first.loss, field.start)
        scores = [trial.held_scores() for trial in trials]
        shares = fill_slots(scores, held, math.ceil(SLOTS * max(effort, 1)))
        blended = np.tensordot(shares, scores, 1)
        has_signal = held.shows_signal(blended) or watcher.has_stopped
        watcher.validation = held.mean_loss(blended) * field.start.loss_unit
        chosen = [(trial, float(share)) for trial, share in zip(trials, shares, strict=True) if share]
        runs = [trial.runs[0] for trial, _ in chosen]
        if is_refitted and has_signal and not watcher.has_stopped:
            kept_out = folds[0] if table.has_validation else NONE_HELD
            refits = [field.start_run(t.table, _for_refit(t, share, choices, effort), kept_out) for t, share in chosen]
            field.grow(refits, max(run.settings.n_rounds for run in refits))
            runs = runs if watcher.has_stopped else refits
    ensembles = [run.result().ensemble for run in runs]
    if has_signal:
        ensemble = joined(ensembles, [share for _, share in chosen])
        members = [
            Member(
                run.settings, len(own) // len(own.base), share, held.mean_loss(t.held_scores()) * field.start.loss_unit
            )
            for run, own, (t, share) in zip(runs, ensembles, chosen, strict=True)
        ]
    else:
        ensemble, members = constant(ensembles[0]), []
    is_held = runs[0].held if len(runs[0].held) else np.zeros(table.n_rows, np.uint8)
    losses = np.full((1 + len(ensemble) // len(ensemble.base), 2), np.nan)
    for side in np.unique(is_held).tolist():
        losses[:, side] = staged_losses(ensemble, table, np.flatnonzero(is_held == side), first.loss, field.start)
    return Boosted(ensemble, losses, table.features.schema, members)


def _start_trials(
    table: BinnedTable, candidates: list[Settings], folds: list[np.ndarray], field: Field, effort: float
) -> tuple[BinnedTable, list[Trial]]:
    """If the table has columns of very many levels, the first candidate decides whether they are ranked."""
    first = candidates[0]
    trials = [Trial(table, first, folds, field)]
    # A group's rows would place each other, and the held-out ones could not show the harm.
    if effort > 0 and wide_features(table.features.schema) and len(field.start.base) == 1 and table.groups is None:
        trials.append(Trial(ranked_table(table, first, field.start), first, folds, field))
        race(trials, field)
        if not field.watcher.has_stopped:
            trials = [min(reversed(trials), key=lambda trial: trial.loss_by(first.n_rounds))]
        table = trials[0].table
        del trials[1:]
    tables = {size: table.coarser(size) for size in {settings.max_bins for settings in candidates[1:]}}
    return table, trials + [Trial(tables[settings.max_bins], settings, folds, field) for settings in candidates[1:]]


def _for_refit(trial: Trial, share: float, choices: Choices, effort: float) -> Settings:
    settings = trial.settings
    fewest = FURTHER * max(trial.best_rounds, 1)
    if "learning_rate" in choices.given:
        return replace(settings, n_rounds=math.ceil(fewest), patience=0)
    n_rounds = math.ceil(np.clip(effort * REFIT_ROUNDS * share, fewest, MOST_SLOWDOWN * fewest))
    return replace(settings, n_rounds=n_rounds, learning_rate=settings.learning_rate * fewest / n_rounds, patience=0)
