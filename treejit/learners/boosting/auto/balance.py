"""Makes a model of counts or amounts predict the right total.

The gamma and Tweedie losses get the mean ratio of target to prediction right on the training rows, and not the total.
Whatever noise the trees have fitted then leaves the total short, often by a tenth, on new rows too.
"""

from dataclasses import replace

import numpy as np

from treejit.learners.boosting.table import BinnedTable
from treejit.predict.ensemble import EnsemblePredictor
from treejit.primitives.keys import Columns
from treejit.tree.ensemble import Ensemble


def balancing_shift(ensemble: Ensemble, table: BinnedTable, plausible_shifts: tuple[float, float]) -> float:
    """What to add to the base of a model with a log link, so that its predictions add up to the training targets.

    A few huge targets can make most of a total, and should not lift all other rows. So the shift stays among those
    that the held-out rows find plausible."""
    features = table.predicted
    with_offset = replace(ensemble, offset=table.offset)
    columns = Columns.of([features.stored[feature] for feature in with_offset.features_read], features.n_rows)
    sums = EnsemblePredictor(with_offset, features.schema, None, "").sums(columns, table.n_threads)
    predicted = np.average(ensemble.numbers(sums + ensemble.base), weights=table.target.weights)
    observed = np.average(table.target.values, weights=table.target.weights)
    return shift_within(observed / predicted, plausible_shifts)


def shift_within(factor: float, plausible_shifts: tuple[float, float]) -> float:
    """The shift that comes nearest to multiplying the predictions by `factor`."""
    least, greatest = plausible_shifts
    return float(np.clip(np.log(factor), min(least, 0), max(greatest, 0)))
