"""Sums the losses of a finished ensemble after each of its rounds, while prediction adds its trees one by one."""

from treejit.learners.boosting.kernels.loss import RowLoss
from treejit.learners.boosting.kernels.maths import sum_of
from treejit.runtime import Floats, Struct, entry


class Staging(Struct):
    loss: RowLoss
    initial: Floats  # By output: the scores before the first round.
    step_unit: float
    losses: Floats  # Scratch.
    totals: Floats  # By round: the weighted loss after it.


@entry
def add_stage(staging: Staging, round_: int, first_row: int, sums: Floats) -> float:
    """`sums` holds, for each of some consecutive rows, each output's sum of the trees up to this round."""
    loss = staging.loss
    n_outputs = loss.n_outputs
    size = len(sums) // n_outputs
    per_step = 1 / staging.step_unit
    for output in range(n_outputs):
        scores = loss.part(loss.scores, output, first_row, first_row + size)
        initial = loss.part(staging.initial, output, first_row, first_row + size)
        for i in range(size):
            scores[i] = initial[i] + sums[i * n_outputs + output] * per_step
    losses = staging.losses
    loss.evaluate(first_row, first_row + size, losses)
    if len(loss.weights):
        for i in range(size):
            losses[i] *= loss.weights[first_row + i]
    staging.totals[round_] += sum_of(losses[:size])
    return 0.0
