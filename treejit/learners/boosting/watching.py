"""The user's code that runs after each round: a score to stop early by, and a callback."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Scorer = Callable[[np.ndarray, np.ndarray], float]  # Of some rows, by position, and their raw predictions.
Callback = Callable[[int, dict[str, float]], bool | None]


@dataclass
class Watcher:
    """One serves all boosters of a fit, so the rounds that it reports keep rising."""

    scorer: Scorer | None = None
    callback: Callback | None = None
    n_rounds: int = 0
    has_stopped: bool = False
    validation: float = np.nan  # What a booster without validation rows reports.

    @property
    def is_active(self) -> bool:
        return self.scorer is not None or self.callback is not None

    def report(self, losses: dict[str, float]) -> None:
        self.n_rounds += 1
        if not np.isnan(self.validation):
            losses = {"validation": self.validation} | losses
        if self.callback is not None and self.callback(self.n_rounds, losses):
            self.has_stopped = True
