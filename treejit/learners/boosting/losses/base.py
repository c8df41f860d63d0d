"""What boosting asks of a loss, in the order in which a fit asks it.

1. `check` refuses a target outside the loss's range.
2. `start` gives the constant that the model starts from, and the units that the fit works in.
3. The class `rows` gives the booster each row's loss, gradient and hessian, before every round.
4. If the loss `refits_leaves`, that class also gives each leaf's step. Otherwise it is Newton's, up to `most_step`.
5. `link` turns the model's raw prediction into its result.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from treejit.data.targets import Target
from treejit.learners.boosting.kernels.loss import RowLoss, evaluate_rows


@dataclass(frozen=True)
class Start:
    """The fit sees (y - centre) / unit, so that the target's units change nothing."""

    base: np.ndarray  # By output: the model's constant.
    scores: np.ndarray  # The same in the fit's units.
    centre: float = 0.0
    unit: float = 1.0
    step_unit: float = 1.0  # What a step of 1 in the fit is in the model.
    loss_unit: float = 1.0

    def moved(self, shift: float) -> "Start":
        """For a loss whose steps have the same unit in the fit and in the model."""
        return replace(self, base=self.base + shift, scores=self.scores + shift)


@dataclass(frozen=True)
class Loss:
    """A subclass's fields are the estimator's parameters of the same names. Their metadata gives their range."""

    name: ClassVar[str]
    rows: ClassVar[type[RowLoss]]
    link: ClassVar[str] = "identity"
    most_step: ClassVar[float] = math.inf
    refits_leaves: ClassVar[bool] = False  # That needs a leaf's rows in one place, which rules Dask out.
    starts_from_sample: ClassVar[bool] = False  # On Dask, `start` gets a sample of the rows, and no stand-in.
    is_compiled: ClassVar[bool] = True

    @property
    def is_of_residuals(self) -> bool:
        """Whether the loss is known to depend on y less the raw score alone."""
        return self.is_compiled and self.link in ("identity", "sorted")

    def output_quantiles(self) -> tuple[float, ...]:
        """The `quantiles` of the fitted `Ensemble`."""
        return ()

    def resolved(self) -> "Loss":
        """The loss to fit, which is another one where these parameters make them the same."""
        return self

    def check(self, y: np.ndarray) -> None:
        """On Dask, `y` holds only the least and the greatest target."""

    def tamed(self, y: np.ndarray) -> np.ndarray:
        """The target that an automatic fit learns from."""
        return y

    def start(self, target: Target) -> Start:
        """On Dask, `target` is a stand-in with the same mean and extremes, or the same class shares."""
        raise NotImplementedError

    def parameter(self, start: Start) -> float:
        """The `parameter` of `rows`."""
        return 0.0

    def row_fields(self, scores: np.ndarray) -> dict[str, Any]:
        """The fields that `rows` adds to those of `RowLoss`, which starts at these scores."""
        return {}

    def row_losses(self, rows: RowLoss) -> np.ndarray:
        """Each row's loss at its present scores, without weights. The gradients and hessians are brought up to date."""
        n_rows = len(rows.targets)
        losses = np.empty(2 * n_rows)
        evaluate_rows(rows, 0, n_rows, losses)
        return losses[:n_rows]

    def write_derivatives(self, rows: RowLoss) -> None:
        """Only bring the gradients and hessians up to date. They may overflow."""
        self.row_losses(rows)


def mean_of(target: Target) -> float:
    y = target.values
    return float(np.clip(np.average(y, weights=target.weights), y.min(), y.max()))
