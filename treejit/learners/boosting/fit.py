"""A plain fit: one booster with the user's settings."""

import numpy as np

from treejit.grow.progress import Progress
from treejit.learners.boosting.result import Boosted
from treejit.learners.boosting.run import Run
from treejit.learners.boosting.settings import Settings
from treejit.learners.boosting.table import BinnedTable
from treejit.learners.boosting.watching import Watcher


def fit_plain(table: BinnedTable, settings: Settings, held: np.ndarray, watcher: Watcher | None = None) -> Boosted:
    run = Run(table, settings, held, table.n_threads, watcher)
    with Progress(settings.n_rounds, "round") as progress:
        run.grow(settings.n_rounds, progress)
    return run.result()
