"""A plain fit: one booster with the user's settings."""

import numpy as np

from treejit.grow.folds import shuffled_by_class
from treejit.grow.progress import Progress
from treejit.learners.boosting.result import Boosted
from treejit.learners.boosting.run import NONE_HELD, Run
from treejit.learners.boosting.settings import Settings
from treejit.learners.boosting.table import BinnedTable


def fit_plain(table: BinnedTable, settings: Settings, held: np.ndarray) -> Boosted:
    run = Run(table, settings, held, table.n_threads)
    with Progress(settings.n_rounds, "round") as progress:
        run.grow(settings.n_rounds, progress)
    return run.result()


def held_rows(table: BinnedTable, settings: Settings) -> np.ndarray:
    """Flags the validation set or, if there is none and the fit stops early, a share of the rows."""
    n_rows = table.features.n_rows
    share = settings.validation_share
    if table.has_validation:
        return (np.arange(table.n_rows) >= n_rows).view(np.uint8)
    if not share:
        return NONE_HELD
    held = np.empty(n_rows, np.uint8)
    held[shuffled_by_class(table, settings.seed % 2**32)] = np.diff(np.floor(np.arange(n_rows + 1) * share + 1e-9))
    if table.target.classes is not None:  # A class with no row to train on could never be predicted.
        labels = table.target.values
        held[np.bincount(labels, 1 - held)[labels] == 0] = 0
    if not held.any():
        raise ValueError(
            f"Early stopping needs validation rows, but validation_fraction={share:g} of {n_rows} sample(s) "
            "is none. Pass X_val and y_val, or early_stopping=False."
        )
    return held
