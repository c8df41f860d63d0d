"""Boosting with `n_estimators="auto"` on a Dask table.

A small table gets the automatic fit of memory, in one task. A larger one gets that fit's first candidate alone, with
the same safeguards: wild targets are tamed, noise gives the constant, and amounts add up to the right total.
"""

from dataclasses import replace

import numpy as np

from treejit.data.features import Features
from treejit.data.schema import Schema
from treejit.distributed.blocks import Block
from treejit.distributed.boosting import boost_table, can_validate, check_loss, held_rows
from treejit.distributed.draws import Chance, Draw
from treejit.distributed.starting import block_offsets, spread_start
from treejit.distributed.table import SpreadTable
from treejit.distributed.taming import tame
from treejit.distributed.tasks import Parcel, Sums, each, shared, total
from treejit.learners.boosting.auto.balance import shift_within
from treejit.learners.boosting.auto.blend import HeldOut, constant
from treejit.learners.boosting.auto.budget import Budget
from treejit.learners.boosting.auto.fit import beats_constant, fit_auto
from treejit.learners.boosting.losses.squared import SquaredError
from treejit.learners.boosting.result import Boosted
from treejit.learners.boosting.settings import Choices, Settings
from treejit.learners.boosting.setup import row_loss
from treejit.learners.boosting.table import BinnedTable
from treejit.learners.boosting.watching import Watcher
from treejit.predict.ensemble import EnsemblePredictor
from treejit.tree.ensemble import Ensemble

BYTES_RACED = 32 * 2**20  # Any worker has room for this, so the model does not depend on the cluster.
BYTES_PER_SCORE = 24  # With its gradient and hessian.
SCORES_JUDGED = 1_000_000  # The most of the held rows' that the client gets.


def boost_automatically(table: SpreadTable, plain: Settings, choices: Choices, effort: float) -> Boosted:
    """`plain` has the settings that all candidates share."""
    check_loss(table, plain.loss)
    if isinstance(plain.loss, SquaredError):
        tame(table, plain.loss, plain.offset)
    n_classes = 0 if table.classes is None else len(table.classes)
    n_outputs = n_classes if n_classes > 2 else 1
    if table.n_bytes + BYTES_PER_SCORE * n_outputs * table.n_rows <= BYTES_RACED:
        return table.on_one_worker(_race, plain=plain, choices=choices, effort=effort)
    budget = Budget(choices, table.n_rows, n_outputs, 0)
    settings = budget.lone_booster()
    if not can_validate(table, settings):
        return boost_table(table, budget.without_validation())
    return _judged(boost_table(table, settings), table, settings)


def _race(
    block: Block, features: Features, n_threads: int, plain: Settings, choices: Choices, effort: float
) -> Boosted:
    table = BinnedTable(features, block.target, plain.max_bins, n_threads, plain.offset)
    return fit_auto(table, choices, effort, Watcher())


def _judged(boosted: Boosted, table: SpreadTable, settings: Settings) -> Boosted:
    """The constant if the held rows show no signal. Otherwise the booster, balanced if its link is a logarithm."""
    ensemble = boosted.ensemble
    models = [shared(replace(ensemble, offset=settings.offset))] * len(table.blocks)
    held, scores = _held_out(table, settings, models, len(ensemble.base))
    if not beats_constant(held, scores, held.evidence(scores, 0.0)):
        return Boosted(constant(ensemble), boosted.losses[[0, 0]], boosted.schema, [])
    if settings.loss.link != "exp":
        return boosted
    observed, predicted = total(each(_totals, table.blocks, models, schema=table.schema)).added
    shift = shift_within(observed / predicted, held.plausible_shifts(scores))
    return replace(boosted, ensemble=replace(ensemble, base=ensemble.base + shift))


def _held_out(
    table: SpreadTable, settings: Settings, models: list[Parcel], n_outputs: int
) -> tuple[HeldOut, np.ndarray]:
    """The held rows, or a sample of them, and their scores by output."""
    held, weighed = held_rows(table, settings)
    start = spread_start(table, table.blocks, settings, held, weighed)
    sampled = Chance(SCORES_JUDGED / (n_outputs * settings.validation_share * table.n_rows))
    common = {"schema": table.schema, "held": held, "sampled": sampled}
    y, weights, offsets, sums = total(each(_held_scores, table.blocks, models, **common)).listed
    rows = row_loss(settings.loss, start, y, weights / table.sample.target.unit, offsets if len(offsets) else None)
    return HeldOut(rows, settings.loss), (start.scores + sums / start.step_unit).T


def _held_scores(block: Block, model: Parcel, schema: Schema, held: Draw, sampled: Draw) -> Sums:
    part = block.take(np.flatnonzero(held(block)[0] & sampled(block)[0]))
    weights = np.empty(0) if part.target.weights is None else part.target.weights
    offsets = block_offsets(part, model.content.offset, schema)
    sums = _sums(part, model.content, schema)
    return Sums(listed=[part.target.values, weights, np.empty(0) if offsets is None else offsets, sums])


def _totals(block: Block, model: Parcel, schema: Schema) -> Sums:
    """The weighted sums of the targets and of the predictions."""
    ensemble = model.content
    predicted = ensemble.numbers(_sums(block, ensemble, schema) + ensemble.base)
    weights = np.ones(block.n_rows) if block.target.weights is None else block.target.weights
    return Sums([weights @ block.target.values, weights @ predicted])


def _sums(block: Block, ensemble: Ensemble, schema: Schema) -> np.ndarray:
    """(rows, outputs): the trees' steps and the offset, without the base."""
    return EnsemblePredictor(ensemble, schema, None, "").sums(block.columns(np.asarray(ensemble.features_read)), 1)
