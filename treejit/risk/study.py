"""Training rows in their pre-bins, on which the bins are searched: for all rows, or for those of a fold."""

from dataclasses import dataclass, field, replace

import numpy as np

from treejit.data.targets import Target
from treejit.data.training import TrainingData
from treejit.kernels.runtime.threads import run_tasks
from treejit.risk.binning import BinnedRows, Binning
from treejit.risk.evidence import Evidence, Search
from treejit.risk.prebins import Rows, prebins


@dataclass
class Study:
    """Training rows in their pre-bins, and what the parameters ask of each column."""

    data: TrainingData
    event: int  # The code of the bad class.
    binnings: list[Binning]  # With the special values and the manual cuts.
    searches: list[Search]
    n_threads: int
    blind: bool = False  # The pre-bins are chosen without the labels.
    rows: BinnedRows = field(init=False)

    def __post_init__(self) -> None:
        features, target = self.data.features, self.data.target
        by_class = Rows((target.values == self.event) & (not self.blind), target.weights)
        total = features.n_rows if target.weights is None else target.weights.sum()

        def refine(i: int) -> Binning:
            binning, search = self.binnings[i], self.searches[i]
            if search.manual:
                return binning
            return prebins(binning, features.stored[i], by_class, search.max_prebins, search.min_weight(total))

        fine = run_tasks(refine, range(len(self.searches)), self.n_threads)
        self.rows = BinnedRows(fine, features.stored, features.n_rows, self.n_threads)

    def discount(self, by_class: np.ndarray, mean_weight: float) -> None:
        """A class's weight makes its rows no surer. `mean_weight` is that of the rows without it."""
        good, bad = by_class[[1 - self.event, self.event]] * min(1.0, mean_weight)
        self.searches = [replace(search, class_rows=(good, bad)) for search in self.searches]

    def weigh(self, rows: np.ndarray | None) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each column, the good and the bad in each pre-bin, among these rows or all."""
        rows = np.arange(self.rows.n_rows) if rows is None else rows
        return weigh_classes(self.rows, self.data.target, self.event, rows)

    def search(self, counts: list[tuple[np.ndarray, np.ndarray]] | None = None) -> list[tuple[Evidence, np.ndarray]]:
        """For each column, the best bins for these counts or for all rows, and the bin of each pre-bin."""
        weighed = counts or self.weigh(None)
        return run_tasks(
            lambda i: self.searches[i].run(self.rows.binnings[i], *weighed[i]), range(len(weighed)), self.n_threads
        )


def weigh_classes(
    binned: BinnedRows, target: Target, event: int, rows: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray]]:
    is_bad, weights = target.values[rows] == event, target.weights
    return list(zip(binned.weigh(rows[~is_bad], weights), binned.weigh(rows[is_bad], weights), strict=True))
