"""Which rows a booster validates on."""

import numpy as np
from sklearn.utils import check_random_state

from treejit.grow.folds import shuffled_by_class
from treejit.learners.boosting.run import NONE_HELD
from treejit.learners.boosting.settings import Settings
from treejit.learners.boosting.table import BinnedTable


def held_rows(table: BinnedTable, settings: Settings) -> np.ndarray:
    """Flags the validation set or, if there is none and the fit stops early, a share of the rows."""
    if not table.has_validation and not settings.validation_share:
        return NONE_HELD
    folds = draw_folds(table, settings, 1)
    if not folds:
        raise ValueError(
            f"Early stopping needs validation rows, but validation_fraction={settings.validation_share:g} of "
            f"{table.n_rows} sample(s) is none. Pass X_val and y_val, or early_stopping=False."
        )
    return folds[0]


def draw_folds(table: BinnedTable, settings: Settings, most: int) -> list[np.ndarray]:
    """Flags for up to `most` disjoint sets of validation rows. A validation set is the only one."""
    if table.has_validation:
        return [(np.arange(table.n_rows) >= table.features.n_rows).view(np.uint8)]
    seed = settings.seed % 2**32
    share = settings.validation_share
    if table.groups is None:
        places = np.argsort(shuffled_by_class(table, seed))
    else:
        n_groups = table.groups.max() + 1
        places = check_random_state(seed).permutation(n_groups)[table.groups]
        share = max(share, 1 / max(n_groups, 2))
    folds = []
    for fold in range(min(most, int(1 / share + 1e-9))):
        # A place is held where its running share passes a whole number. That spaces them evenly, and so by class.
        passed = np.floor((places + fold + np.array([[0], [1]])) * share + 1e-9)
        held = (passed[1] - passed[0]).astype(np.uint8)
        _spare_lone_classes(table, held)
        if held.any() and not held.all():
            folds.append(held)
    return folds


def can_validate(table: BinnedTable, folds: list[np.ndarray]) -> bool:
    """Drawn rows of one class alone reward any step toward it, so they cannot tell signal from noise."""
    if table.has_validation or table.target.classes is None:
        return bool(folds)
    return bool(folds) and _count_classes(table, np.any(folds, axis=0)) > 1


def with_most_classes(table: BinnedTable, folds: list[np.ndarray]) -> list[np.ndarray]:
    """Without the folds that miss out on a rare class, for which many scores are undefined."""
    if table.target.classes is None:
        return folds
    counts = [_count_classes(table, held) for held in folds]
    return [held for held, count in zip(folds, counts, strict=True) if count == max(counts)]


def _count_classes(table: BinnedTable, held: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(table.targets[held > 0])))


def _spare_lone_classes(table: BinnedTable, held: np.ndarray) -> None:
    """A class with no row to train on could never be predicted."""
    if table.target.classes is None:
        return
    labels = table.target.values
    is_spared = np.bincount(labels, 1 - held)[labels] == 0
    if table.groups is not None:
        is_spared = np.isin(table.groups, table.groups[is_spared])
    held[is_spared] = 0
