"""A `Study` of a Dask table: the same pre-bins, from refined cells, and the same search, on summed counts."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treejit.data.features import Features
from treejit.data.summaries import CountedLevels
from treejit.data.tables import Table
from treejit.distributed.blocks import Block
from treejit.distributed.cells import Cells
from treejit.distributed.draws import Draw
from treejit.distributed.quantiles import distributions
from treejit.distributed.table import SpreadTable
from treejit.distributed.tasks import Sums, each, total
from treejit.kernels.criteria.base import SLIVER
from treejit.kernels.criteria.mean import SUM, WEIGHT
from treejit.kernels.profile import Profile
from treejit.risk.base import BinnedEstimator
from treejit.risk.binning import BinnedRows, Binning
from treejit.risk.evidence import Counts
from treejit.risk.prebins import Limits, level_prebins, prebin_ends, quantile_targets
from treejit.risk.study import ClassSizes, Study, weigh_classes


@dataclass(kw_only=True)
class SpreadStudy(Study):
    """In place of lists of rows it takes draws."""

    table: SpreadTable

    def __post_init__(self) -> None:
        order, pairs = self.table.sample.order.tolist(), zip(self.binnings, self.searches, strict=True)
        fine = [level_prebins(own) if own.has_levels and not search.manual else own for own, search in pairs]
        cut = [place for place, i in enumerate(order) if not (fine[i].has_levels or self.searches[i].manual)]
        found = distributions(_unweighted(self.table), cut, lambda column, cells: self._wanted(order[column], cells))
        for i, cells in zip((order[column] for column in cut), found, strict=True):
            cells = cells[~np.isin(cells.low, fine[i].specials)]
            ends = prebin_ends(self._profile(cells), self._limits(i))
            fine[i] = replace(fine[i], cuts=fine[i].column.cut_between(cells.high[ends], cells.low[ends + 1]))
        self.rows = BinnedRows(fine, self.data.features.stored, 0, 1)

    def weigh(self, rows: Any) -> list[Counts]:
        tasks = each(_weigh, self.table.blocks, binnings=self.rows.binnings, event=self.event, draw=rows or Draw())
        return [Counts(*parts) for parts in total(tasks).added]

    def _limits(self, i: int) -> Limits:
        return self.searches[i].limits(self.table.n_rows)

    def _profile(self, cells: Cells) -> Profile:
        weight, later = cells.sums[:, WEIGHT], cells.sums[:, SUM]
        bad = (later if self.event else weight - later) * (not self.blind)
        return Profile(
            keys=np.append(0, cells.high), reached=np.append(0, weight).cumsum(), bad=np.append(0, bad).cumsum()
        )

    def _wanted(self, i: int, cells: Cells) -> np.ndarray:
        """The cells that may hold a special value, a quantile, or a better cut for the small tree."""
        specials, limits = self.binnings[i].specials, self._limits(i)
        n_parts, min_rows = limits.n_parts, limits.min_rows
        has_special = specials.searchsorted(cells.low) < specials.searchsorted(cells.high, side="right")
        regular = np.flatnonzero(~has_special)
        if (has_special & (cells.low < cells.high)).any():
            return has_special
        if len(regular) <= n_parts:
            return regular
        profile = self._profile(cells[regular])
        weight = profile.reached[-1]
        items = [profile.reached.searchsorted([*quantile_targets(weight, n_parts), min_rows, weight - min_rows])]
        prebin_ends(profile, limits, lambda *leaf: items.append(_in_reach(profile, *leaf)))
        return regular[(np.concatenate(items) - 1).clip(0, len(regular) - 1)]


def _in_reach(profile: Profile, before: int, last: int, low: int, high: int) -> np.ndarray:
    """The items at the limits of a leaf's cuts, and those between inside which a cut may gain as much as its best.
    The gain is convex, so it is at most that of taking first all of an item's good rows, or all of its bad."""
    reached, bad = profile.reached - profile.reached[before], profile.bad - profile.bad[before]
    items, weight = np.arange(low + 1, max(high, low + 1)), reached[last]
    bad_inside = bad[items] - bad[items - 1]
    left = np.array([reached[items] - bad_inside, reached[items - 1] + bad_inside, reached[items], reached[items - 1]])
    deviation = np.array([bad[items - 1], bad[items], bad[items], bad[items - 1]]) - bad[last] / weight * left
    gains = deviation**2 * weight / (left * (weight - left)).clip(SLIVER * weight**2)
    return np.append([low, high], items[gains.max(axis=0) >= profile.gain * (1 - 1e-5)])


def _unweighted(table: SpreadTable) -> SpreadTable:
    """Pre-bins count rows, whatever they weigh."""
    if not table.is_weighted:
        return table
    plain = copy.copy(table)
    plain.blocks = each(_without_weights, table.blocks)
    return plain


def _without_weights(block: Block) -> Block:
    return replace(block, target=replace(block.target, weights=None))


def _class_sizes(table: SpreadTable) -> ClassSizes:
    """The unit is found as the table's own is, within each class."""
    rows, weights, squares = total(each(_class_sums, table.blocks)).added
    return ClassSizes(rows, squares / np.where(weights > 0, weights, 1))


def _class_sums(block: Block) -> Sums:
    target = block.target
    assert target.classes is not None
    weights = np.ones(block.n_rows) if target.weights is None else target.weights
    return Sums([np.bincount(target.values, part, len(target.classes)) for part in (weights > 0, weights, weights**2)])


def _weigh(block: Block, binnings: list[Binning], event: int, draw: Draw) -> Sums:
    rows, binned = draw.rows(block)[0], BinnedRows(binnings, block.stored, block.n_rows, 1)
    return Sums(list(map(np.array, weigh_classes(binned, block.target, event, rows))))


def spread_study(model: BinnedEstimator, X: Any, y: Any, sample_weight: Any) -> SpreadStudy:
    """The parameters are checked against each column's summary, which has its dtype and every level that occurs."""
    table = model._read_dask(X, y, sample_weight).encode()
    schema, summaries = table.schema, table.survey.columns
    summaries = [replace(s, codes=np.flatnonzero(s.used())) if isinstance(s, CountedLevels) else s for s in summaries]
    stored = [column.encode(summary, {}) for column, summary in zip(schema.columns, summaries, strict=True)]
    data = replace(table.outline, features=Features(schema, stored, 0))
    # The plan reads again the columns to which parameters add levels. One that has none so far is blank.
    names = [summary.values if isinstance(summary, CountedLevels) else np.empty(0) for summary in summaries]
    levels = Table(schema.names, 0, names.__getitem__, schema.named)
    data, event, is_open, binnings, searches = model._plan(levels, data, _class_sizes(table))
    if data.features.schema != schema:
        table.encode(data.features.schema)
    return SpreadStudy(data, event, is_open, binnings, searches, model._threads(), table=table)
