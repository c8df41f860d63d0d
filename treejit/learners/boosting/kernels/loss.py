"""The compiled side of a loss, and the two entries through which a booster reaches it.

The booster calls them by address. So it is compiled once for all losses, and knows none of them.
"""

from treejit.primitives.sorting import Sorter
from treejit.runtime import Floats, Ints, Struct, entry, inline


class RowLoss(Struct):
    """The arrays by output hold all rows of output 0, then all rows of output 1, and so on."""

    parameter: float  # Whatever the loss needs, such as its quantile.
    guidance: float  # How much of the residual to add to a gradient that has only a sign, to steer the splits.
    n_outputs: int
    targets: Floats  # By row.
    weights: Floats  # By row. Empty when all rows weigh 1.
    scores: Floats  # By output: the raw predictions.
    gradients: Floats  # By output.
    hessians: Floats  # By output.

    def at(self, y: float, score: float, parameter: float) -> tuple[float, float, float]:
        """One row's loss, gradient and hessian."""
        raise NotImplementedError

    def best_step(self, output: int, rows: Ints, sorter: Sorter) -> float:
        """The step of a leaf with these rows. Only a loss that `refits_leaves` needs this."""
        raise NotImplementedError

    @inline
    def evaluate(self, start: int, stop: int, losses: Floats) -> None:
        """Write these rows' gradients and hessians, and their losses to `losses`, all without weights.

        A loss of several outputs overrides this, and may use the second half of `losses` as scratch."""
        targets = self.targets[start:stop]
        scores = self.scores[start:]
        gradients = self.gradients[start:]
        hessians = self.hessians[start:]
        parameter = self.parameter
        for i in range(len(targets)):
            losses[i], gradients[i], hessians[i] = self.at(targets[i], scores[i], parameter)

    @inline
    def part(self, by_output: Floats, output: int, start: int, stop: int) -> Floats:
        first = output * len(self.targets)
        return by_output[first + start : first + stop]


@entry
def evaluate_rows(loss: RowLoss, start: int, stop: int, losses: Floats) -> float:
    loss.evaluate(start, stop, losses)
    return 0.0


@entry
def refit_leaf(loss: RowLoss, output: int, rows: Ints, sorter: Sorter) -> float:
    return loss.best_step(output, rows, sorter)
