"""How much to charge for a split on each column's levels.

No one price suits all columns: a low one lets a column of noise in, and a high one shuts a real column out. So a column
pays in full while its levels' mean targets differ no more than chance would make them, and less the more they differ.
"""

import numpy as np

from treejit.learners.boosting.losses.base import Loss, Start
from treejit.learners.boosting.table import BinnedTable
from treejit.primitives.keys import column_keys

DOUBTFUL_RATIO = 2.0  # Of the levels' variance to that of chance. Up to here, a column pays the full price.


def least_penalties(table: BinnedTable, loss: Loss, start: Start) -> tuple[float, ...]:
    """By feature, from 0 to 1."""
    n_rows = table.features.n_rows
    rows = table.row_loss(loss, start, slice(n_rows))
    loss.row_losses(rows)
    gradients = rows.gradients.reshape(-1, n_rows) * (rows.weights if len(rows.weights) else 1.0)
    weights = rows.weights if len(rows.weights) else np.ones(n_rows)
    noise = np.square(gradients).sum() / weights.sum()
    penalties = np.zeros(len(table.order))
    for column in np.flatnonzero(table.n_levels > 1).tolist():
        codes = column_keys(table.columns, column).clip(-1) + 1
        level_weights = np.bincount(codes, weights)
        is_present = level_weights > 0
        sums = np.array([np.bincount(codes, by_row)[is_present] for by_row in gradients])
        between = (np.square(sums) / level_weights[is_present]).sum()
        by_chance = noise * (np.count_nonzero(is_present) - 1)
        penalties[table.order[column]] = min(1.0, DOUBTFUL_RATIO * by_chance / between) if between > 0 else 1.0
    return tuple(penalties.round(6).tolist())
