"""A split that is being shaped: the chart that the browser gets for it, and the arguments that its answer stands for.

The answer is a *shape*: a dict with `cuts`, a list of typed values, or `branches`, a number for each listed level; and
`missing`, which is None for the best branch, a branch's number, or OWN.
"""

import math
from typing import Any

import numpy as np

from treejit.data.columns import NANOSECONDS, ROUND_TIMES, CategoryColumn, Column, NumberColumn, TimeColumn
from treejit.data.spelling import with_look_alikes
from treejit.edit.forcing import cut_key
from treejit.edit.regrowth import tree_below
from treejit.edit.workbench import Site, Workbench
from treejit.editor.panels import Measure
from treejit.primitives.keys import LARGEST, MISSING
from treejit.tree.flat import NO_BRANCH, Tree
from treejit.views.picture.wording import percent
from treejit.views.text import value_text

OWN = "own"  # Missing values get a branch to themselves.
MOST_STOPS = 40  # The places where a dragged cut can come to rest.
ROWS_FOR_STOPS = 10_000
MOST_LEVELS = 200  # The commonest are listed. The others stay where the first split put them.
ABSENT = -1  # The branch of a level that has no rows at the node.


class Draft:
    def __init__(self, bench: Workbench, site: Site, feature: int, measure: Measure, best: Tree | None) -> None:
        """It starts from `best`, the column's best split, or without that, from the split that the node has."""
        self.start = tree_below(site.tree, site.node) if best is None else best
        self.keeps_missing = best is None  # Otherwise they follow the best branch as the shape changes.
        self.column = bench.data.features.schema.columns[feature]
        self.measure = measure
        keys = bench.keys(site, feature)
        present = keys != MISSING
        weights = site.flow.weights(bench.data.target.weights)
        self.total = weights.sum()
        self.has_missing = not present.all()
        self.keys = keys[present]
        self.weights = weights[present]
        self.y = bench.data.target.values[site.flow.rows[present]]

    def view(self) -> dict[str, Any]:
        """The chart, and the shape to start from."""
        raise NotImplementedError

    def arguments(self, shape: dict[str, Any]) -> dict[str, Any]:
        """For `with_split`."""
        raise NotImplementedError

    def positions(self, shape: dict[str, Any]) -> list[float]:
        """Of the shape's cuts, along the chart."""
        return []

    def _bars(self, bar_of_row: np.ndarray, n_bars: int) -> list[dict[str, Any]]:
        """Each group's share of the node, and its mean or rate."""
        totals = np.bincount(bar_of_row, self.weights, n_bars)
        sums = np.bincount(bar_of_row, self.weights * self.measure.of_rows(self.y), n_bars)
        figures = sums / np.where(totals > 0, totals, 1)
        low = figures.min(initial=0)
        span = figures.max(initial=0) - low or 1
        return [
            {
                "share": total / self.total,
                "shareText": percent(total / self.total),
                "length": (figure - low) / span,
                "text": self.measure.text(figure),
                "colour": self.measure.colour(figure),
            }
            for total, figure in zip(totals.tolist(), figures.tolist(), strict=True)
        ]


class CutDraft(Draft):
    """On numbers, times or ordered levels. The chart's axis is the share of the rows, so skew does not crowd it."""

    def view(self) -> dict[str, Any]:
        stops = _stops(self.column, self.keys)
        bars = self._bars(stops.searchsorted(self.keys), len(stops) + 1)
        shares = np.array([bar["share"] for bar in bars])
        positions = shares.cumsum() / (shares.sum() or 1)
        chain = _chain(self.start)
        cuts = self.start.cut[chain].tolist() or stops[len(stops) // 2 :][:1].tolist()
        missing: int | str | None = None
        if LARGEST in cuts:
            missing = OWN
        elif self.keeps_missing and self.start.missing[0] != NO_BRANCH:
            missing = [*self.start.missing[chain].tolist(), 0].index(0)  # The first cut that sends them left.
        return {
            "bars": bars,
            "stops": [
                {"cut": self._text(key), "position": position}
                for key, position in zip(stops.tolist(), positions.tolist(), strict=False)
            ],
            "shape": {
                "cuts": [self._text(key) for key in cuts if key != LARGEST],
                "missing": missing,
            },
        }

    def arguments(self, shape: dict[str, Any]) -> dict[str, Any]:
        thresholds = sorted(map(self._value, shape["cuts"]), key=self._key)
        missing = shape["missing"]
        if missing == OWN:
            thresholds.append(math.inf)
        if not thresholds:
            raise ValueError("A split needs a cut. Add one.")
        arguments = {"threshold": thresholds[0] if len(thresholds) == 1 else thresholds}
        return arguments if missing in (None, OWN) else arguments | {"missing": missing}

    def positions(self, shape: dict[str, Any]) -> list[float]:
        keys = [self._key(self._value(text)) for text in shape["cuts"]]
        return [float(self.weights.sum(where=self.keys <= key) / (self.weights.sum() or 1)) for key in keys]

    def _text(self, key: int) -> str:
        return value_text(self.column.value_of(key))

    def _key(self, threshold: Any) -> int:
        return cut_key(self.column, threshold)

    def _value(self, text: str) -> Any:
        """A typed cut, as `with_split` takes it."""
        column, text = self.column, text.strip()
        if not text:
            raise ValueError("A cut is blank. Type a value, or remove it.")
        if isinstance(column, TimeColumn):
            return text
        if isinstance(column, CategoryColumn):
            levels = {value_text(level): level for level in column.levels}
            if text not in levels:
                raise ValueError(f"Column {column.name!r} has no level {with_look_alikes([text], levels, 'it has')}.")
            return levels[text]
        try:
            return int(text) if text.lstrip("+-").isdecimal() else float(text)
        except ValueError:
            raise ValueError(f"{text!r} is not a number. Write it as in 1250.5, with no commas.") from None


class LevelDraft(Draft):
    """On levels that have no order."""

    column: CategoryColumn

    def __init__(self, bench: Workbench, site: Site, feature: int, measure: Measure, best: Tree | None) -> None:
        super().__init__(bench, site, feature, measure, best)
        start = self.start
        self.bars = self._bars(self.keys, self.column.n_codes)
        shares = np.array([bar["share"] for bar in self.bars])
        commonest = np.argsort(-shares, kind="stable")[: min(MOST_LEVELS, np.count_nonzero(shares))]
        self.listed = sorted(commonest.tolist(), key=lambda code: self.bars[code]["length"])
        self.branches = np.full(self.column.n_codes, start.default[0] if start.n_children[0] else 0)
        self.branches[start.level_code[: start.n_levels[0]]] = start.level_branch[: start.n_levels[0]]
        self.branches[shares == 0] = ABSENT
        missing = int(start.missing[0])
        self.missing: int | str | None = None
        if missing != NO_BRANCH and missing not in self.branches:
            self.missing = OWN if self.has_missing else None
        elif missing != NO_BRANCH and self.keeps_missing:
            self.missing = missing

    def view(self) -> dict[str, Any]:
        names = [*map(value_text, self.column.levels), "(rare levels)"]
        return {
            "levels": [self.bars[code] | {"name": names[code]} for code in self.listed],
            "nUnlisted": int(np.count_nonzero(self.branches != ABSENT)) - len(self.listed),
            "shape": {"branches": self.branches[self.listed].tolist(), "missing": self.missing},
        }

    def arguments(self, shape: dict[str, Any]) -> dict[str, Any]:
        levels, missing = self.column.levels, shape["missing"]
        branches = self.branches.copy()
        branches[self.listed] = shape["branches"]
        order = sorted(set(branches.tolist()) - {ABSENT})
        if missing is not None and missing not in order:
            order.append(missing)
        # The rare levels have no names, so their branch must be the last, which takes all that is not listed.
        last = [int(branches[-1])] if self.column.has_other and branches[-1] != ABSENT else []
        order = [branch for branch in order if branch not in last]
        arguments: dict[str, Any] = {
            "categories": [[levels[code] for code in np.flatnonzero(branches == own).tolist()] for own in order]
        }
        return arguments if missing is None else arguments | {"missing": (order + last).index(missing)}


def draft_for(bench: Workbench, site: Site, feature: int, measure: Measure, best: Tree | None) -> Draft:
    kind = LevelDraft if bench.data.features.schema.columns[feature].n_levels else CutDraft
    return kind(bench, site, feature, measure, best)


def _chain(tree: Tree) -> list[int]:
    """The root, if it is a split, and the splits on the same column that follow down its second branches."""
    nodes, node = [], 0
    while tree.n_children[node] and tree.feature[node] == tree.feature[0]:
        nodes.append(node)
        node = int(tree.first_child[node]) + 1
    return nodes


def _stops(column: Column, keys: np.ndarray) -> np.ndarray:
    """The keys of round values near evenly spaced quantiles, or between all values if there are few."""
    if len(keys) > ROWS_FOR_STOPS:
        keys = np.random.default_rng(0).choice(keys, ROWS_FOR_STOPS)
    keys = np.sort(keys)
    distinct = np.unique(keys)
    if len(distinct) <= MOST_STOPS + 1:
        lows, highs = distinct[:-1], distinct[1:]
    else:
        shares = np.arange(1, MOST_STOPS)[:, None] + [-0.4, 0.4]
        lows, highs = keys[(shares / MOST_STOPS * len(keys)).astype(int)].T
        highs = np.maximum(highs, distinct[np.minimum(distinct.searchsorted(lows) + 1, len(distinct) - 1)])
    pairs = zip(lows.tolist(), highs.tolist(), strict=True)
    return np.unique(np.array([_roundest(column, low, high) for low, high in pairs if low < high], np.int64))


def _roundest(column: Column, low: int, high: int) -> int:
    """Of the keys from `low` up to but not including `high`, one whose value is short to write."""
    keys = []
    if isinstance(column, NumberColumn):
        # Just below the middle, so that neighbouring whole numbers round to the lower.
        middle = 0.51 * column.value_of(low) + 0.49 * column.value_of(high)
        keys = [column.key_of(round(middle, places)) for places in range(-15, 16) if not math.isnan(middle)]
    elif isinstance(column, TimeColumn):
        middle, tick = (low + high) // 2, NANOSECONDS[column.unit]
        keys = [middle - middle % (step // tick) for step in ROUND_TIMES if step >= tick]
    return next((key for key in keys if low <= key < high), low)
