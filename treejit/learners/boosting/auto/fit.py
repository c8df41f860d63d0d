"""The automatic fit.

1. A few candidates race on held-out rows, at high learning rates, and stop early (`recipes.py`, `race.py`).
2. The blend of them with the least held-out loss is chosen, or the constant if nothing beats it (`blend.py`).
3. Each candidate in the blend is grown again on all rows, in smaller steps (`budget.py`). A large table skips this.
4. The members are joined into one ordinary ensemble. With a log link, it is scaled to the right total (`balance.py`).
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from treejit.grow.progress import Progress
from treejit.learners.boosting.auto.balance import balancing_shift
from treejit.learners.boosting.auto.blend import HeldOut, constant, fill_slots, joined, steepest_trend
from treejit.learners.boosting.auto.budget import FEWEST_TO_VALIDATE, Budget
from treejit.learners.boosting.auto.doubt import least_penalties
from treejit.learners.boosting.auto.race import FIRST_LAP, Field, Trial, race
from treejit.learners.boosting.auto.ranking import ranked_table, wide_features
from treejit.learners.boosting.fit import fit_plain
from treejit.learners.boosting.holdout import can_validate, draw_folds, with_most_classes
from treejit.learners.boosting.result import Boosted, Member, mean_losses
from treejit.learners.boosting.run import NONE_HELD, Run
from treejit.learners.boosting.settings import Choices, Settings
from treejit.learners.boosting.staging import loss_curve
from treejit.learners.boosting.table import BinnedTable
from treejit.learners.boosting.watching import Watcher
from treejit.tree.ensemble import Ensemble

# In standard errors of the gain over the constant.
SOME_SIGNAL = 1.5  # Choosing the best round and candidate on noise alone seldom gains as much.
CLEAR_SIGNAL = 3.0  # Below this, all folds are asked.
CLEAR_AGREEMENT = 5.0  # See `HeldOut.agreement`. With it, any gain is some signal.
CLEAR_TREND = 5.0  # See `steepest_trend`. Chance gives it to under one column in a million.
# Ranks make a far smaller model, and their trial understates them: its held-out rows are placed by earlier rows alone.
RANKS_ALLOWANCE = 0.02


@dataclass
class Pick:
    """A candidate in the blend."""

    trial: Trial
    share: float
    validation_loss: float
    run: Run  # The booster that stands for it in the model.


@dataclass
class Blend:
    table: BinnedTable
    picks: list[Pick]
    validation_loss: float
    evidence: float  # In standard errors, that it beats the constant.
    has_signal: bool
    plausible_shifts: tuple[float, float] | None  # Of the base, for a loss with a log link.


def fit_auto(table: BinnedTable, choices: Choices, effort: float, watcher: Watcher) -> Boosted:
    loss = choices.common["loss"]
    start = table.start(loss)
    choices = replace(choices, common=choices.common | {"least_penalties": least_penalties(table, loss, start)})
    budget = Budget(choices, table.features.n_rows, len(start.base), effort)
    candidates = budget.candidates()
    folds = []
    if table.features.n_rows >= FEWEST_TO_VALIDATE or table.has_validation:
        folds = draw_folds(table, candidates[0], budget.most_folds)
    if watcher.scorer is not None:
        folds = with_most_classes(table, folds)
    if not can_validate(table, folds):
        return fit_plain(table, budget.without_validation(), NONE_HELD, watcher)
    usual_folds = folds[: budget.count_folds(candidates[0])]
    if not can_validate(table, usual_folds):
        usual_folds = folds
    trial_rounds = len(usual_folds) * sum(settings.n_rounds for settings in candidates)
    with Progress(trial_rounds + budget.refit_rounds, "round") as progress:
        field = Field(start, watcher, progress, table.n_threads, budget.quickens, budget.is_large)
        blend = _race(table, candidates, usual_folds, budget, field)
        if blend.evidence < CLEAR_SIGNAL and len(folds) > len(usual_folds) and not watcher.has_stopped:
            blend = _race(table, candidates, folds, budget, field)  # So weak a signal makes for short trials.
        progress.advance(max(trial_rounds - progress.done, 0))
        watcher.validation = blend.validation_loss
        has_signal = blend.has_signal or watcher.has_stopped or steepest_trend(table, loss, start) > CLEAR_TREND
        if has_signal and budget.refit_rounds and not watcher.has_stopped:
            _refit(blend.picks, folds[0] if table.has_validation else NONE_HELD, budget, field)
    ensemble, members = _assembled(blend.picks)
    if not has_signal:
        ensemble, members = constant(ensemble), []
    elif blend.plausible_shifts is not None:
        start = start.moved(balancing_shift(ensemble, blend.table, blend.plausible_shifts))
        ensemble = replace(ensemble, base=start.base)
    run = blend.picks[0].run
    if len(members) == 1 and blend.table.predicted is blend.table.features:
        losses = mean_losses(run.curve, start, run.totals)[: members[0].n_rounds + 1]
    else:
        losses = loss_curve(ensemble, blend.table, run.held, loss, start)
    return Boosted(ensemble, losses, blend.table.features.schema, members)


def _race(
    table: BinnedTable, candidates: list[Settings], folds: list[np.ndarray], budget: Budget, field: Field
) -> Blend:
    table, trials = _start_trials(table, candidates, folds, field)
    race(trials, field)
    trials = [trial for trial in trials if trial.runs[0].n_rounds]  # A callback may have ended the race.
    held = HeldOut.of(table, folds, candidates[0].loss, field.start)
    scores = [trial.held_scores() for trial in trials]
    shares = fill_slots(scores, held, budget.n_slots)
    unit = field.start.loss_unit
    picks = [
        Pick(trial, share, held.mean_loss(own) * unit, trial.runs[0])
        for trial, own, share in zip(trials, scores, shares.tolist(), strict=True)
        if share
    ]
    blended = np.tensordot(shares, scores, 1)
    optimism = sum(pick.share * pick.trial.optimism for pick in picks)
    evidence = held.evidence(blended, optimism)
    has_signal = beats_constant(held, blended, evidence)
    shifts = held.plausible_shifts(blended) if held.loss.link == "exp" else None
    return Blend(table, picks, held.mean_loss(blended) * unit, evidence, has_signal, shifts)


def beats_constant(held: HeldOut, scores: np.ndarray, evidence: float) -> bool:
    return evidence > SOME_SIGNAL or (evidence > 0 and held.agreement(scores) > CLEAR_AGREEMENT)


def _start_trials(
    table: BinnedTable, candidates: list[Settings], folds: list[np.ndarray], field: Field
) -> tuple[BinnedTable, list[Trial]]:
    """If the table has columns of very many levels, the first candidate decides whether they are ranked."""
    first, *others = candidates
    pilot = Trial(table, first, folds, field)
    # The rows of a group would place each other, which the held-out groups could not do for new rows.
    if others and wide_features(table.features.schema) and len(field.start.base) == 1 and table.groups is None:
        on_ranks = Trial(ranked_table(table, first, field.start), first, folds, field)
        race([pilot, on_ranks], field, FIRST_LAP if field.is_thrifty else math.inf)
        loss = pilot.loss_by(first.n_rounds)
        if not field.watcher.has_stopped and on_ranks.loss_by(first.n_rounds) <= loss + RANKS_ALLOWANCE * abs(loss):
            pilot = on_ranks
    tables = {size: pilot.table.coarser(size) for size in {settings.max_bins for settings in others}}
    return pilot.table, [pilot, *(Trial(tables[settings.max_bins], settings, folds, field) for settings in others)]


def _refit(picks: list[Pick], held: np.ndarray, budget: Budget, field: Field) -> None:
    """If a callback cuts this short, the trials' boosters stay."""
    runs = [field.start_run(pick.trial.table, budget.refit(pick.trial, pick.share), held) for pick in picks]
    field.grow(runs, max(run.settings.n_rounds for run in runs))
    if not field.watcher.has_stopped:
        for pick, run in zip(picks, runs, strict=True):
            pick.run = run


def _assembled(picks: list[Pick]) -> tuple[Ensemble, list[Member]]:
    results = [pick.run.result() for pick in picks]
    members = [
        Member(pick.run.settings, result.members[0].n_rounds, pick.share, pick.validation_loss)
        for pick, result in zip(picks, results, strict=True)
    ]
    return joined([result.ensemble for result in results], [pick.share for pick in picks]), members
