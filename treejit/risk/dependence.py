"""A scorecard's partial dependence. The card is a sum, so a point of the grid adds the same log-odds to every row."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from treejit.data.tables import Table
from treejit.predict.dependence import Curves


def card_curves(log_odds: Callable[[Any], np.ndarray], table: Table, varied: Collection[int], points: Table) -> Curves:
    """`varied` has the positions of the grid's columns in both tables."""
    first_point = points.take(np.zeros(table.n_rows, np.intp))
    by_row = log_odds(replace(table, column=lambda at: (first_point if at in varied else table).column(at)))
    by_point = log_odds(points)

    def probabilities(rows: slice, own: slice) -> np.ndarray:
        later = expit((by_point[own] - by_point[0])[:, None] + by_row[rows])
        return np.stack([1 - later, later], axis=1)

    return Curves(table.n_rows, points.n_rows, 2, lambda rows: partial(probabilities, rows))
