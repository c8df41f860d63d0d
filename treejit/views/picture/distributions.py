"""The small chart at a split: how the given rows that arrive are spread over its column, and where it cuts them."""

import math
from collections import defaultdict

import numpy as np

from treejit.data.columns import BooleanColumn, CategoryColumn, Column, NumberColumn
from treejit.primitives.keys import LARGEST, MISSING, UNSEEN
from treejit.tree.figures import subtree_spans
from treejit.tree.flat import NO_BRANCH
from treejit.tree.routing import Router, keys_of
from treejit.views.picture.colours import EDGE, GREY, INK, MUTED
from treejit.views.picture.marks import hover, shortened, stroke, text, told_apart, width_of, wrapped
from treejit.views.picture.scene import Scene
from treejit.views.picture.wording import Terms, compact
from treejit.views.text import value_text

SAMPLE = 10_000  # Rows drawn evenly, and as many again to fill out the small nodes.
N_BINS, TALLEST = 20, 26
OUTLYING = 0.02  # At either end of a histogram, these join the last bar.
MISSING_ROOM = 18
MOST_LINES, LINE, WRAPPED_LINE = 6, 11, 10
NAME_ROOM, NAME_LINES = 84, 2  # A level's name is shortened if it is longer than so many lines.


class Sample:
    """Rows in the order of the cards, so that those of each node are consecutive."""

    def __init__(self, scene: Scene, splits: np.ndarray) -> None:
        assert scene.data is not None
        tree, data = scene.tree, scene.data
        n_rows = len(data.leaves)
        rows, weights = _draw(scene, splits) if n_rows > 2 * SAMPLE else (np.arange(n_rows), np.ones(n_rows))
        if data.target is not None and data.target.weights is not None:
            weights = weights * data.target.weights[rows]
        starts, stops = subtree_spans(tree, data.leaves[rows])
        order = np.argsort(starts[data.leaves[rows]], kind="stable")
        self.scene, self.starts, self.stops = scene, starts, stops
        self.router = Router(tree, scene.schema, scene.blends)
        self.rows, self.weights = rows[order], weights[order]
        self.keys: dict[int, np.ndarray] = {}  # By feature.
        self.y = None if data.target is None else data.target.values[self.rows]
        if scene.groups is not None and self.y is not None:
            self.y = scene.groups.of_class[self.y]

    def chart(self, node: int, terms: Terms, left: int, top: int, width: int) -> tuple[str, int]:
        """The SVG and its height."""
        span = slice(self.starts[node], self.stops[node])
        if not self.weights[span].any():
            return "", 0
        if (feature := int(self.scene.tree.feature[node])) not in self.keys:
            self.keys[feature] = keys_of(self.scene.stored(feature), self.rows)
        keys = self.keys[feature][span]
        by_level = isinstance(terms.column, CategoryColumn | BooleanColumn)
        return (self._levels if by_level else self._histogram)(node, span, keys, terms, left, top, width)

    def _bars(self, span: slice, bars: np.ndarray, n_bars: int, longest: int) -> dict[str, list[tuple[int, int, int]]]:
        """For each colour, its pieces as (bar, start, end), in tenths of a pixel. `bars` has each row's bar."""
        scene, weights = self.scene, self.weights[span]
        pieces: dict[str, list[tuple[int, int, int]]] = defaultdict(list)
        if scene.groups is not None and self.y is not None:
            n_groups = len(scene.groups.colours)
            ends = np.bincount(bars * n_groups + self.y[span], weights, n_bars * n_groups).reshape(n_bars, -1).cumsum(1)
            for bar, stack in enumerate(np.ceil(ends * (10 * longest / ends.max())).astype(int).tolist()):
                start = 0
                for colour, end in zip(scene.groups.colours, stack, strict=True):
                    if end > start:
                        pieces[colour].append((bar, start, end))
                    start = end
            return pieces
        totals = np.bincount(bars, weights, n_bars)
        sums = totals if self.y is None else np.bincount(bars, weights * self.y[span], n_bars)
        unit = 10 * longest / totals.max()
        for bar, (total, summed) in enumerate(zip(totals.tolist(), sums.tolist(), strict=True)):
            if total:
                colour = GREY if self.y is None or scene.scale is None else scene.scale.colour(summed / total)
                pieces[colour].append((bar, 0, math.ceil(total * unit)))
        return pieces

    def _histogram(
        self, node: int, span: slice, keys: np.ndarray, terms: Terms, left: int, top: int, width: int
    ) -> tuple[str, int]:
        scene, column, present = self.scene, terms.column, keys != MISSING
        cut_key, cut = int(scene.tree.cut[node]), float(scene.tree.threshold[node])
        numbers = column.as_floats(keys)
        measured = np.flatnonzero(present & (np.abs(numbers) < 1e300))
        if not len(measured):
            return "", 0
        measured = measured[:: len(measured) // 500 + 1]
        measured = measured[keys[measured].argsort()]
        passed = self.weights[span][measured].cumsum()
        ends = measured[passed.searchsorted((OUTLYING * passed[-1], (1 - OUTLYING) * passed[-1]))]
        (low, high), has_cut = numbers[ends].tolist(), cut_key != LARGEST and abs(cut) < 1e300
        # The cut is always an edge, so that no bar lies across it.
        edge = cut if has_cut else low
        edge = math.floor(edge) + 0.5 if terms.whole else edge
        step = (max(high, edge) - min(low, edge)) / (N_BINS - 1) or 1.0
        step = math.ceil(step) if terms.whole else step
        n_below, n_above = max(1, math.ceil((edge - low) / step)), max(1, math.ceil((high - edge) / step))
        n_bars, has_missing = n_below + n_above, not present.all()
        places = np.ceil((np.fmax(np.fmin(numbers, edge + n_above * step), edge - n_below * step) - edge) / step)
        bars = np.where(present, np.minimum(np.maximum(places + (n_below - 1), 0), n_bars - 1), n_bars).astype(np.intp)
        room = width - MISSING_ROOM * has_missing
        pitch, floor = room / n_bars, top + TALLEST
        middles = [round(10 * (left + (bar + 0.5) * pitch)) for bar in range(n_bars)] + [10 * (left + width - 5)]
        thickness = min(pitch - 1, 10)
        marks = [
            _tenths("".join([f"M{middles[bar]} {10 * floor - a}v{a - b}" for bar, a, b in pieces]), colour, thickness)
            for colour, pieces in self._bars(span, bars, n_bars + 1, TALLEST).items()
        ]
        marks.append(stroke(f"M{left} {floor + 0.5}h{room}" + "m8 0h10" * has_missing, EDGE))
        if has_missing:
            marks.append(text(left + width - 5, floor + 12, "n/a", MUTED, 9, anchor="middle"))
        taken = (left + room / 2,) * 2
        if has_cut:
            x, words = left + n_below * pitch, terms.value(column.value_of(cut_key))
            words = f"{terms.whole_text(cut, 0)} | {terms.whole_text(cut, 1)}" if terms.whole else words
            half = width_of(words := shortened(words, room, 9, bold=True), 9, bold=True) / 2
            middle = max(left + half, min(left + room - half, x))
            taken = (middle - half, middle + half)
            marks.append(stroke(f"M{x:.1f} {top - 1}V{floor + 3}", INK, 1.2))
            marks.append(text(middle, floor + 12, words, INK, 9, bold=True, anchor="middle"))
        first, last = (_axis_text(terms, key) for key in keys[ends].tolist())
        if low <= edge and left + width_of(first, 9) + 5 < taken[0]:
            marks.append(text(left, floor + 12, first, MUTED, 9))
        if high > edge and left + room - width_of(last, 9) - 5 > taken[1]:
            marks.append(text(left + room, floor + 12, last, MUTED, 9, anchor="end"))
        if node in scene.path and ((key := scene.row_key(node)) != MISSING or has_missing):
            place = (float(column.as_floats(np.array([key]))[0]) - edge) / step + n_below
            x = left + width - 5 if key == MISSING else left + pitch * max(0, min(n_bars, place))
            marks.append(f'<path d="M{x:.1f} {floor}l-4-7h8z" fill="{INK}"/>')
        return "".join(marks), TALLEST + 14

    def _levels(
        self, node: int, span: slice, keys: np.ndarray, terms: Terms, left: int, top: int, width: int
    ) -> tuple[str, int]:
        """A line for each of the commonest levels, in the order of the branches, with a rule at the cut."""
        tree = self.scene.tree
        distinct = np.sort(keys)  # Several times quicker than np.unique on a few rows.
        distinct = distinct[np.concatenate(([True], distinct[1:] != distinct[:-1]))]
        inverse = distinct.searchsorted(keys)
        commonest = np.argsort(-np.bincount(inverse, self.weights[span]), kind="stable")
        second = np.zeros(len(distinct), bool)  # A multiway split has no cut to rule.
        if tree.n_children[node] == 2:
            branches = self.router.branches(np.full(len(distinct), node), distinct)
            second = (np.where(branches == NO_BRANCH, tree.default[node], branches) == 1)[commonest]
        sides = [commonest[~second].tolist(), commonest[second].tolist()]
        names: list[str] = []
        codes = distinct.tolist()
        line_of, n_first = np.empty(len(distinct), np.intp), 0
        for side, other in (sides, sides[::-1]):
            n_lines, n_first = max(MOST_LINES // 2, MOST_LINES - len(other)), len(names)
            n_named = len(side) if len(side) <= n_lines else n_lines - 1
            for level in sorted(side[:n_named], key=lambda level: (codes[level] == MISSING, level)):
                line_of[level] = len(names)
                names.append(_level_text(terms.column, codes[level]))
            if rest := side[n_named:]:
                line_of[rest] = len(names)
                names.append(f"{len(rest)} others")
        rule = n_first if all(sides) else len(names)
        short = told_apart(names, NAME_LINES * NAME_ROOM, 9)
        marks, middles, y, widest = [], [], top, 0.0
        for line, name in enumerate(names):
            if line == rule:
                marks.append(stroke(f"M{left} {y + 2}h{width}", INK, 1.2))
                y += 5
            parts = wrapped(short[name], NAME_ROOM, 9)
            label = "".join(text(left, y + 8 + WRAPPED_LINE * i, part, MUTED, 9) for i, part in enumerate(parts))
            marks.append(label if short[name] == name else f"<g>{hover(name)}{label}</g>")
            widest = max(widest, *(width_of(part, 9) for part in parts))
            height = LINE if len(parts) == 1 else WRAPPED_LINE * len(parts) + 4
            middles.append(y + WRAPPED_LINE * len(parts) // 2)
            y += height
        start = left + round(widest) + 5
        marks += [
            _tenths("".join([f"M{10 * start + a} {10 * middles[bar]}h{b - a}" for bar, a, b in pieces]), colour, 7)
            for colour, pieces in self._bars(span, line_of[inverse], len(names), left + width - start).items()
        ]
        return "".join(marks), y - top + 1


def _draw(scene: Scene, splits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows, and how many each stands for. A small node's rows are likelier to be drawn, so that its chart is sound."""
    assert scene.data is not None
    tree, leaves, sizes = scene.tree, scene.data.leaves, scene.data.figures.n_samples
    chance = np.full(tree.node_count, SAMPLE / len(leaves))
    chance[splits] = np.maximum(chance[splits], 2 * SAMPLE / max(len(splits), 20) / np.maximum(sizes[splits], 1))
    for first, stop in zip(tree.depth_starts[1:], tree.depth_starts[2:], strict=False):
        chance[first:stop] = np.maximum(chance[first:stop], chance[tree.parent[first:stop]])
    limit = (np.minimum(chance, 1) * 0xFFFF).astype(np.uint16)
    lots = np.random.default_rng(0).bit_generator.random_raw(len(leaves) // 4 + 1).view(np.uint16)[: len(leaves)]
    rows = np.flatnonzero(lots <= limit.take(leaves))
    return rows, 0x10000 / (limit[leaves[rows]] + 1.0)


def _tenths(path: str, colour: str, thickness: float) -> str:
    """Whole numbers are several times quicker to write than decimals."""
    return stroke(path, colour, round(10 * thickness), ' transform="scale(.1)"')


def _axis_text(terms: Terms, key: int) -> str:
    value = terms.column.value_of(key)
    return compact(value, terms.digits - 1) if isinstance(terms.column, NumberColumn) else terms.value(value)


def _level_text(column: Column, key: int) -> str:
    if key == MISSING:
        return "(missing)"
    if not isinstance(column, CategoryColumn):
        return str(bool(column.value_of(key)))
    return "(unseen)" if key == UNSEEN else "(rare)" if key == len(column.levels) else value_text(column.levels[key])
