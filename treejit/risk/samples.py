"""New rows as observations, so that intervals and smoothing weigh their evidence by the rule that a fit follows."""

from dataclasses import replace
from typing import Any

import numpy as np

from treejit.data.columns import CategoryColumn
from treejit.data.observations import GivenWeights
from treejit.data.schema import Schema
from treejit.data.tables import Table
from treejit.data.targets import Target, weighted
from treejit.data.training import TrainingData, encode_observations


def known_columns(schema: Schema, table: Table, owner: str) -> tuple[Table, list[bool]]:
    """Those of the schema's columns that the table has, and which of them are categories."""
    positions = schema.locate(table, owner)
    present = [feature for feature, position in enumerate(positions) if position < len(table.names)]
    names = [schema.names[feature] for feature in present]
    known = Table(names, table.n_rows, lambda place: table.column(positions[present[place]]), index=table.index)
    return known, [isinstance(schema.columns[feature], CategoryColumn) for feature in present]


def labelled_observations(
    table: Table, target: Target, categorical: Any, reading: str, n_threads: int
) -> tuple[Table, TrainingData]:
    """The table with one row for each observation, and their target and weights."""
    if not table.names:  # A card may have no columns left. Its rows are then all alike.
        n_rows = table.n_rows
        alike = Table([0], n_rows, lambda _: np.zeros(n_rows))
        data = encode_observations(alike, target, None, reading, n_threads)
    else:
        data = encode_observations(table, target, categorical, reading, n_threads)
    return (table if data.sources is None else table.take(data.sources)), data


def unlabelled_observations(
    table: Table, sample_weight: Any, categorical: Any, reading: str, n_threads: int
) -> tuple[Table, np.ndarray | None]:
    """The table with one row for each observation, and their weights in observations.

    Without labels, ties cannot be told from copies, so "auto" merges no rows: weights are counts or amounts.
    """
    target = weighted(Target(np.zeros(table.n_rows)), sample_weight, None, table)
    if target.weights is None and reading != "distinct":
        return table, None
    if reading == "auto":
        assert target.weights is not None
        weights = target.weights[target.weights > 0]
        if GivenWeights.of(weights, weights.min()).are_tallies:
            reading = "counts"
            target = replace(target, weights=target.weights / weights.min())
    observed, data = labelled_observations(table, target, categorical, reading, n_threads)
    if reading == "auto" and data.reading == "distinct":
        observed, data = labelled_observations(table, target, categorical, "rows", n_threads)
    return observed, None if data.target.weights is None else data.target.weights / data.target.unit
