"""The population stability index: the information value of being in one sample and not in the other."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaln

from treejit.data.columns import CategoryColumn
from treejit.data.features import encode_features
from treejit.data.schema import Schema
from treejit.data.tables import Table, read_table, refuse_dask
from treejit.models.docstrings import documented
from treejit.models.hints import (
    CategoricalFeatures,
    ColumnLike,
    TableLike,
)
from treejit.models.parameters import check_integer, check_number
from treejit.primitives.keys import MISSING, Columns, Stored, column_keys
from treejit.risk import declared
from treejit.risk.base import BinnedEstimator, column_index
from treejit.risk.binning import MOST_PREBINS, BinnedRows, Binning
from treejit.risk.evidence import Evidence, psi_by_bin
from treejit.risk.prebins import Limits, Rows, open_if_blank, prebins
from treejit.risk.samples import known_columns, unlabelled_observations
from treejit.risk.unseen import PartialSchema, QuietSchema
from treejit.runtime.threads import thread_count
from treejit.views.text import name_text

# Chance alone puts a few values beyond the expected range. They get a bin if so many are less likely than this.
CHANCE = 1e-3


@documented
def psi(
    expected: TableLike | ColumnLike,
    actual: TableLike | ColumnLike,
    *,
    expected_weight: ColumnLike | None = None,
    actual_weight: ColumnLike | None = None,
    bins: int | Iterable[Any] | BinnedEstimator = 10,
    detail: bool = False,
    categorical_features: CategoricalFeatures = None,
    n_jobs: int | None = None,
) -> Any:
    """The population stability index: Σ (a - e)·ln(a / e) over the shares of each bin in two samples.

    Each level has a bin, as do the unseen levels together and the missing values. Unless cuts are listed, so do values
    below or above all of `expected`, if they are more than chance would give.

    Parameters
    ----------
    expected : table or array-like
        The earlier sample: a table, or a single column such as scores.
    actual : table or array-like
        The later sample, of the same kind.
    expected_weight : array-like or None
        The weight of each row of `expected`.
    actual_weight : array-like or None
        The weight of each row of `actual`.
    bins : int, list, WOEBinner or Scorecard
        A number of quantiles of `expected`, a fitted model whose bins are used, or for single columns a list of cuts.
    detail : bool
        Whether to give a table with a row for each bin.
    categorical_features : list or None
        As for the estimators.
    n_jobs : int or None
        As for the estimators.

    Returns
    -------
    float, Series or DataFrame
        A number for two single columns, a Series by column for two tables, or the table of `detail`.

    Examples
    --------
    >>> import treejit
    >>> round(treejit.psi([1] * 50 + [2] * 50, [1] * 75 + [2] * 25, bins=[1.5]), 3)
    0.275
    """
    refuse_dask(expected, "expected")
    refuse_dask(actual, "actual")
    is_single = _is_single(expected)
    if is_single != _is_single(actual):
        raise ValueError("expected and actual must both be tables, or both be single columns.")
    if is_single:
        name = getattr(expected, "name", None)
        expected, actual = (_as_frame(sample, "value" if name is None else name) for sample in (expected, actual))
    tables, n_threads = [read_table(expected), read_table(actual)], thread_count(n_jobs)
    if not all(table.n_rows for table in tables):
        raise ValueError("expected and actual must both have rows.")

    def binned(table: Table, sample_weight: Any) -> tuple[BinnedRows, np.ndarray | None]:
        weights = None
        if sample_weight is not None:
            table, categorical = known_columns(schema, table, "psi")
            table, weights = unlabelled_observations(table, sample_weight, categorical, "auto", n_threads)
        return BinnedRows(
            binnings, schema.encode(table, features, n_threads, "psi").stored, table.n_rows, n_threads
        ), weights

    if isinstance(bins, BinnedEstimator):
        features, schema = bins._kept(), bins._schema(kind=QuietSchema)
        binnings = [bins._evidence(feature).binning for feature in features]
        first, first_weights = binned(tables[0], expected_weight)
    else:
        if not declared.is_list(bins):
            check_number("bins", check_integer("bins", bins, 2), 2, MOST_PREBINS)
        elif not is_single:
            raise ValueError("A list of cuts in bins is for single columns. For tables, pass a fitted WOEBinner.")
        table, first_weights = unlabelled_observations(
            tables[0], expected_weight, categorical_features, "auto", n_threads
        )
        schema, first = _own_bins(table, first_weights, bins, categorical_features, n_threads)
        features, binnings = list(range(len(schema.columns))), list(first.binnings)
    second, second_weights = binned(tables[1], actual_weight)
    if not declared.is_list(bins):
        first, second = _with_outer_bins(first, second)
    counts = first.weigh(np.arange(first.n_rows), first_weights), second.weigh(np.arange(second.n_rows), second_weights)
    found = [Evidence.of(binning, e, a) for binning, e, a in zip(first.binnings, *counts, strict=True)]
    if detail:
        return pd.concat([_detail(evidence, schema) for evidence in found], ignore_index=True)
    index = column_index([schema.names[feature] for feature in features])
    totals = pd.Series([evidence.iv.sum() for evidence in found], index, name="psi")
    return float(totals.iloc[0]) if is_single else totals


def _is_single(sample: Any) -> bool:
    return len(sample.shape if hasattr(sample, "shape") else np.shape(sample)) == 1


def _as_frame(sample: Any, name: Any) -> pd.DataFrame:
    frame = pd.Series(sample.to_pandas() if hasattr(sample, "to_pandas") else sample).to_frame()
    return frame.set_axis(column_index([name]), axis=1)


def _own_bins(
    table: Table, weights: np.ndarray | None, bins: Any, categorical_features: Any, n_threads: int
) -> tuple[PartialSchema, BinnedRows]:
    features = encode_features(table, categorical_features, n_threads)
    if declared.is_list(bins):
        columns, stored = features.schema.columns, features.stored
        if isinstance(columns[0], CategoryColumn):
            raise ValueError("A list of cuts in bins is for numbers and times. Categories have a bin for each level.")
        binnings = [declared.with_cuts(Binning(columns[0]), bins, stored[0][0])]
    else:
        opened = list(map(open_if_blank, features.schema.columns, features.stored))
        columns, stored = tuple(column for column, _ in opened), [own for _, own in opened]
        rows = Rows(np.zeros(table.n_rows, bool), weights)
        binnings = [quantile_bins(Binning(column), own, rows, bins) for column, own in opened]
    return QuietSchema(columns, table.named), BinnedRows(binnings, stored, table.n_rows, n_threads)


def quantile_bins(empty: Binning, stored: Stored, rows: Rows, n_bins: int) -> Binning:
    binning = prebins(empty, stored, rows, Limits(n_bins))
    if binning.has_levels or len(binning.cuts):
        return binning
    # A constant is set apart from all other values, or it could move anywhere unnoticed.
    key = rows.profile(stored, empty.specials).keys[1:]
    return replace(empty, specials=key, cuts=key)


def _with_outer_bins(expected: BinnedRows, actual: BinnedRows) -> list[BinnedRows]:
    """The end bins are open, so they would hide a move past the expected range, as from 0 to a code of -999."""
    samples, binnings = [expected, actual], list(expected.binnings)
    for i, binning in enumerate(binnings):
        if binning.has_levels:
            continue
        if cuts := _outer_cuts(binning, _regular_keys(expected, i), _regular_keys(actual, i)):
            binnings[i] = replace(binning, cuts=np.union1d(binning.cuts, cuts))
    if all(new is old for new, old in zip(binnings, expected.binnings, strict=True)):
        return samples
    return [BinnedRows(binnings, sample.stored, sample.n_rows, sample.n_threads) for sample in samples]


def _regular_keys(sample: BinnedRows, i: int) -> np.ndarray:
    keys = column_keys(Columns.of([sample.stored[i]], sample.n_rows), 0)
    return keys[~np.isin(keys, np.append(sample.binnings[i].specials, MISSING), kind="sort")]


def _outer_cuts(binning: Binning, expected: np.ndarray, actual: np.ndarray) -> list[int]:
    if not len(expected):
        return []
    low, high, gaps = expected.min(), expected.max(), []
    below, above = actual[actual < low], actual[actual > high]
    if _beyond_chance(len(below), len(expected), len(actual)):
        gaps.append((below.max(), low))
    if _beyond_chance(len(above), len(expected), len(actual)):
        gaps.append((high, above.min()))
    # A gap that has a cut already needs no other.
    gaps = [(left, right) for left, right in gaps if not ((left <= binning.cuts) & (binning.cuts < right)).any()]
    return [int(binning.column.cut_between(np.array([left]), np.array([right]))[0]) for left, right in gaps]


def _beyond_chance(n_outside: int, n_expected: int, n_actual: int) -> bool:
    """Were both samples alike, how likely is it that the `n_outside` most extreme values are all actual ones?"""
    return bool(betaln(n_actual + 1, n_expected) - betaln(n_actual - n_outside + 1, n_expected) < np.log(CHANCE))


def _detail(evidence: Evidence, schema: Schema) -> pd.DataFrame:
    column = evidence.binning.column
    return psi_by_bin(column.name, evidence.labels(name_text(column, schema)), evidence)
