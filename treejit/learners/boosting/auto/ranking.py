"""Gives a column of very many levels one order, by the levels' mean targets, so that a cut can split it.

A subset of thousands of levels overfits, and must be stored in every split. An order is stored once. To keep a row's
own target from leaking into its place, each training row is placed by the mean of its level's *earlier* rows alone,
in a random order of the rows. New rows are placed by the mean of all.
"""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from treejit.data.columns import CategoryColumn
from treejit.data.features import Features
from treejit.data.schema import Schema
from treejit.learners.boosting.losses.base import Start
from treejit.learners.boosting.settings import Settings
from treejit.learners.boosting.table import BinnedTable
from treejit.primitives.binning import MOST_LEVELS
from treejit.primitives.keys import CODE

PRIOR_ROWS = 3  # Each level is mixed with this many rows at the overall mean.


def wide_features(schema: Schema) -> list[int]:
    return [feature for feature, column in enumerate(schema.columns) if column.n_levels > MOST_LEVELS]


def ranked_table(table: BinnedTable, settings: Settings, start: Start) -> BinnedTable:
    """The targets are the loss's Newton steps from the start, which suits any loss."""
    n_rows = table.features.n_rows
    rows = table.row_loss(settings.loss, start, slice(n_rows))
    settings.loss.row_losses(rows)
    weights = rows.weights if len(rows.weights) else 1.0
    order = np.argsort(table.ranks[:n_rows])[check_random_state(settings.seed % 2**32).permutation(n_rows)]
    for_training, for_prediction = ranked(table.features, -rows.gradients * weights, rows.hessians * weights, order)
    result = BinnedTable(for_training, table.target, settings.max_bins, table.n_threads, table.offset)
    result.predicted = for_prediction
    if table.validation is not None:
        with warnings.catch_warnings(action="ignore"):  # The first table has named any unseen levels.
            result.add_validation(*table.validation)
    return result


def ranked(
    features: Features, residuals: np.ndarray, weights: np.ndarray, order: np.ndarray
) -> tuple[Features, Features]:
    """The features with their wide columns ordered: as training should see them, and as prediction will.

    `residuals` are already multiplied by `weights`, and `order` is the random order of the rows."""
    columns = list(features.schema.columns)
    for_training = list(features.stored)
    for_prediction = list(features.stored)
    sums = pd.DataFrame({"residual": residuals[order], "weight": weights[order]})
    prior = PRIOR_ROWS * weights.mean()
    for feature in wide_features(features.schema):
        column = columns[feature]
        assert isinstance(column, CategoryColumn)
        codes = features.stored[feature][0]
        n_named = len(column.levels)
        groups = sums.groupby(codes[order])
        totals = groups.sum().reindex(range(n_named), fill_value=0)
        means = _means(totals, prior)
        ascending = np.argsort(means, kind="stable")
        earlier = groups.cumsum() - sums
        places = np.empty(len(order), np.int32)
        places[order] = means[ascending].searchsorted(_means(earlier, prior))
        is_named = (codes >= 0) & (codes < n_named)  # Missing values and the "other" group keep their codes.
        true_places = np.argsort(ascending).astype(np.int32).take(codes, mode="clip")
        for_training[feature] = np.where(is_named, np.minimum(places, n_named - 1), codes), CODE
        for_prediction[feature] = np.where(is_named, true_places, codes), CODE
        columns[feature] = replace(column, levels=tuple(column.levels[code] for code in ascending), ordered=True)
    schema = replace(features.schema, columns=tuple(columns))
    return Features(schema, for_training, features.n_rows), Features(schema, for_prediction, features.n_rows)


def _means(sums: pd.DataFrame, prior: float) -> np.ndarray:
    """Rounded, so that the last digits of a sum break no tie. The loss's units keep them near 1."""
    return (sums["residual"] / (sums["weight"] + prior)).to_numpy().round(11)
