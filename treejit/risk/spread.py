"""A Dask table in its pre-bins: the same pre-bins, from refined cells, and the same search, on summed counts."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treejit.data.features import Features
from treejit.data.observations import WeightSums
from treejit.data.summaries import CountedLevels
from treejit.data.tables import Table
from treejit.data.targets import Target
from treejit.distributed.blocks import Block
from treejit.distributed.cells import Cells
from treejit.distributed.draws import Draw
from treejit.distributed.quantiles import distributions
from treejit.distributed.table import SpreadTable
from treejit.distributed.tasks import Sums, each, total
from treejit.grow.kernels.criteria.base import SLIVER
from treejit.grow.kernels.criteria.mean import SUM, WEIGHT
from treejit.risk.base import BinnedEstimator
from treejit.risk.binning import BinnedRows, Binning
from treejit.risk.evidence import Counts
from treejit.risk.kernels.profile import Profile
from treejit.risk.prebinned import ClassSizes, Prebinned, weigh_classes
from treejit.risk.prebins import Limits, blind_ends, level_prebins, quantile_targets, with_tree_ends


@dataclass(kw_only=True)
class DaskPrebinned(Prebinned):
    """In place of lists of rows it takes draws."""

    table: SpreadTable
    n_observations: float
    blind: bool = False  # The pre-bins are chosen without the labels.

    def __post_init__(self) -> None:
        order, pairs = self.table.sample.order.tolist(), zip(self.binnings, self.searches, strict=True)
        fine = [level_prebins(own) if own.has_levels and not search.manual else own for own, search in pairs]
        cut = [place for place, i in enumerate(order) if not (fine[i].has_levels or self.searches[i].manual)]
        found = distributions(_unweighted(self.table), cut, lambda column, cells: self._wanted(order[column], cells))
        for i, cells in zip((order[column] for column in cut), found, strict=True):
            cells = cells[~np.isin(cells.low, fine[i].specials)]
            profile, limits = self._profile(cells), self._limits(i)
            ends = with_tree_ends(blind_ends(profile, limits), profile, limits)
            fine[i] = replace(fine[i], cuts=fine[i].column.cut_between(cells.high[ends], cells.low[ends + 1]))
        self.rows = BinnedRows(fine, self.data.features.stored, 0, 1)

    def blinded(self) -> Prebinned:
        return replace(self, blind=True)

    def weigh(self, rows: Any) -> list[Counts]:
        common = {"binnings": self.rows.binnings, "event": self.event, "is_counted": _is_counted(self.table)}
        tasks = each(_weigh, self.table.blocks, draw=rows or Draw(), **common)
        return [Counts(*parts) for parts in total(tasks).added]

    def _limits(self, i: int) -> Limits:
        return self.searches[i].limits(self.n_observations)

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
        with_tree_ends(items[0], profile, limits)  # It leaves the tree's leaves in the profile.
        items += [_in_reach(profile, leaf) for leaf in profile.leaves.span()]
        return regular[(np.concatenate(items) - 1).clip(0, len(regular) - 1)]


def _in_reach(profile: Profile, leaf: Any) -> np.ndarray:
    """The items at the limits of a leaf's cuts, and those between inside which a cut may gain as much as its best.
    The gain is convex, so it is at most that of taking first all of an item's good rows, or all of its bad."""
    before, last, low, high = leaf[["before", "last", "low", "high"]].tolist()
    reached, bad = profile.reached - profile.reached[before], profile.bad - profile.bad[before]
    items, weight = np.arange(low + 1, max(high, low + 1)), reached[last]
    bad_inside = bad[items] - bad[items - 1]
    left = np.array([reached[items] - bad_inside, reached[items - 1] + bad_inside, reached[items], reached[items - 1]])
    deviation = np.array([bad[items - 1], bad[items], bad[items], bad[items - 1]]) - bad[last] / weight * left
    gains = deviation**2 * weight / (left * (weight - left)).clip(SLIVER * weight**2)
    return np.append([low, high], items[gains.max(axis=0) >= leaf["gain"] * (1 - 1e-5)])


def _unweighted(table: SpreadTable) -> SpreadTable:
    """Pre-bins count observations, whatever they weigh."""
    if not table.is_weighted:
        return table
    plain = copy.copy(table)
    plain.blocks = each(_without_weights, table.blocks, is_counted=_is_counted(table))
    return plain


def _without_weights(block: Block, is_counted: bool) -> Block:
    return replace(block, target=replace(block.target, weights=block.n_listed if is_counted else None))


def _class_sizes(table: SpreadTable) -> ClassSizes:
    by_class = total(each(_class_sums, table.blocks, is_counted=_is_counted(table))).records
    observations = np.array([sums.sizes.sum() for sums in by_class])
    return ClassSizes(observations, np.array([sums.unit if sums.total else 1.0 for sums in by_class]))


def _is_counted(table: SpreadTable) -> bool:
    """Whether counts were too large to be written out in full, so that a row stands for `n_listed` observations."""
    return table.lists_rows and table.outline.reading == "counts"


def _class_sums(block: Block, is_counted: bool) -> Sums:
    target = block.target
    assert target.classes is not None
    counts = block.n_listed if is_counted and block.n_listed is not None else np.ones(block.n_rows)
    single = Target(target.values, (1.0 if target.weights is None else target.weights) / counts)
    by_class = [np.flatnonzero(target.values == code) for code in range(len(target.classes))]
    return Sums(records=[WeightSums.of(single.take(rows), counts[rows]) for rows in by_class])


def _weigh(block: Block, binnings: list[Binning], event: int, draw: Draw, is_counted: bool) -> Sums:
    rows, binned = draw.rows(block)[0], BinnedRows(binnings, block.stored, block.n_rows, 1)
    counts = block.n_listed if is_counted else None
    return Sums(list(map(np.array, weigh_classes(binned, block.target, event, rows, counts))))


def prebin_dask(model: BinnedEstimator, X: Any, y: Any, sample_weight: Any) -> DaskPrebinned:
    """The parameters are checked against each column's summary, which has its dtype and every level that occurs."""
    table = model._read_dask(X, y, sample_weight).encode()
    schema, summaries = table.schema, table.survey.columns
    summaries = [replace(s, codes=np.flatnonzero(s.used())) if isinstance(s, CountedLevels) else s for s in summaries]
    stored = [column.encode(summary, {}) for column, summary in zip(schema.columns, summaries, strict=True)]
    data = replace(table.outline, features=Features(schema, stored, 0))
    # The plan reads again the columns to which parameters add levels. One that has none so far is blank.
    names = [summary.values if isinstance(summary, CountedLevels) else np.empty(0) for summary in summaries]
    levels = Table(schema.names, 0, names.__getitem__, schema.named)
    sizes = _class_sizes(table)
    data, event, is_open, binnings, searches = model._plan(levels, data, sizes)
    if data.features.schema != schema:
        table.encode(data.features.schema)
    data = replace(data, features=replace(data.features, n_rows=table.n_rows))
    plan = data, event, is_open, binnings, searches
    return DaskPrebinned(*plan, model._threads(), table=table, n_observations=sizes.observations.sum())
