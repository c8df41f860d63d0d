"""The loss curve of an ensemble that no single booster grew."""

import numpy as np

from treejit.learners.boosting.called import staged_totals
from treejit.learners.boosting.kernels.staging import Staging, add_stage
from treejit.learners.boosting.losses.base import Loss, Start
from treejit.learners.boosting.losses.custom import Custom
from treejit.learners.boosting.table import BinnedTable
from treejit.predict.ensemble import NONE_SKIPPED, make_stepper
from treejit.predict.kernels.sums import add_trees
from treejit.predict.members import stages
from treejit.predict.planning import make_plan
from treejit.primitives.keys import Columns
from treejit.runtime import entry_address
from treejit.runtime.threads import run_tasks
from treejit.tree.ensemble import Ensemble

ROWS_PER_TASK = 4096  # Fixed, so that the sums do not depend on the threads.


def loss_curve(ensemble: Ensemble, table: BinnedTable, held: np.ndarray, loss: Loss, start: Start) -> np.ndarray:
    """As in `Boosted`. `held` flags the validation rows, or is empty."""
    sides = held if len(held) else np.zeros(table.n_rows, np.uint8)
    losses = np.full((1 + len(ensemble) // len(ensemble.base), 2), np.nan)
    for side in np.unique(sides).tolist():
        losses[:, side] = staged_losses(ensemble, table, np.flatnonzero(sides == side), loss, start)
    return losses


def staged_losses(ensemble: Ensemble, table: BinnedTable, rows: np.ndarray, loss: Loss, start: Start) -> np.ndarray:
    """The mean loss on these rows of the table before each round and after the last, as prediction gives it."""
    n_outputs = len(ensemble.base)
    plan = make_plan(ensemble, table.features.schema)

    def totals_of(first: int) -> np.ndarray:
        part = rows[first : first + ROWS_PER_TASK]
        columns = Columns.of(table.as_predicted(ensemble.nodes.features_used, part), len(part))
        compiled = table.row_loss(loss, start, part)
        if isinstance(loss, Custom):
            return staged_totals(loss, compiled, stages(ensemble, table.features.schema, columns, 1), ensemble.base)
        totals = np.zeros(1 + len(ensemble) // n_outputs)
        totals[0] = loss.row_losses(compiled) @ (compiled.weights if len(compiled.weights) else np.ones(len(part)))
        staging = Staging(
            loss=compiled,
            initial=compiled.scores.copy(),
            step_unit=start.step_unit,
            losses=np.empty(2 * len(part)),
            totals=totals[1:],
        )
        listener = entry_address(add_stage, staging), staging.address
        add_trees(make_stepper(plan), columns, 0, len(part), NONE_SKIPPED, *listener, np.zeros(len(part) * n_outputs))
        return totals

    totals = np.sum(run_tasks(totals_of, range(0, len(rows), ROWS_PER_TASK), table.n_threads), axis=0)
    weight = table.weights[rows].sum() if len(table.weights) else len(rows)
    return totals * start.loss_unit / weight
