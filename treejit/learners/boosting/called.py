"""The rounds of a fit whose loss is a Python function: the kernels grow one, and then hand the scores back."""

from collections.abc import Callable, Iterable

import numpy as np

from treejit.learners.boosting.kernels.loss import RowLoss
from treejit.learners.boosting.kernels.stopping import Curve, note_losses
from treejit.learners.boosting.losses.custom import Custom, summed_losses


class CalledRounds:
    def __init__(self, loss: Custom, rows: RowLoss, held: np.ndarray, curve: Curve) -> None:
        self.loss = loss
        self.rows = rows
        self.held = held
        self.curve = curve
        self.best_scores = np.empty(0)  # As in a `Problem`.
        self.losses = np.zeros(2)  # Training and validation, less what they were at the start.
        self._note(loss.row_losses(rows))  # A warm start is already under way.

    def boost(self, first_round: int, stop_round: int, grow: Callable[[int, int], bool]) -> bool:
        """Like `grow`, which is the kernel `boost` on all threads."""
        for round_ in range(first_round, stop_round):
            before = self.rows.scores.copy()
            grow(round_, round_ + 1)
            if not self._note(self.loss.advance(self.rows, before)):
                return False
        return True

    def _note(self, rises: np.ndarray) -> bool:
        self.losses += summed_losses(rises, self.rows.weights, self.held)
        goes_on = note_losses(self.curve, *self.losses)
        if len(self.best_scores) and self.curve.best_round == len(self.curve.validation) - 1:
            self.best_scores[:] = self.rows.scores
        return goes_on


def staged_totals(loss: Custom, rows: RowLoss, raws: Iterable[np.ndarray], base: np.ndarray) -> np.ndarray:
    """The rows' weighted loss at the start and at each stage. `raws` start from `base`, and lack any offset."""
    initial = rows.scores.copy()
    totals = [0.0]
    for raw in raws:
        before = rows.scores.copy()
        rows.scores[:] = initial + (raw - base)[:, 0]
        rises = loss.advance(rows, before)
        totals.append(totals[-1] + (rises @ rows.weights if len(rows.weights) else rises.sum()))
    return np.array(totals)
