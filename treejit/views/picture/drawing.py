"""The whole SVG: a title, the legend, and the cards joined by their branches."""

import math
from collections.abc import Set
from functools import cache
from importlib.resources import files

import numpy as np

from treejit.data.values import as_level
from treejit.views.picture.cards import Face, Painter, ring
from treejit.views.picture.colours import GREY, IN_THE_DARK, INK, MUTED, PAPER, SCALE
from treejit.views.picture.leaves import Leaves
from treejit.views.picture.marks import FONT, box, dot, escaped, hover, shortened, stroke, text, width_of, wrapped
from treejit.views.picture.outline import ACROSS, Card, choose_cards, place_cards
from treejit.views.picture.scene import Scene
from treejit.views.picture.wording import LONGEST_NAME, count, percent
from treejit.views.text import value_text

MARGIN, NARROWEST = 16, 620
TITLE_SIZE = 15
FEWEST_COLUMNS, MOST_COLUMNS = 3, 6  # Under "Importance". The fewest may take more than one line.

Item = tuple[str, float]  # A part of the legend, drawn from the start of its baseline, and its width.


@cache
def resource(name: str) -> str:
    return files("treejit.views.picture").joinpath(name).read_text(encoding="utf-8")


def theme_rules() -> str:
    """Each neutral colour gives way to its dark twin wherever the picture's `color-scheme` is dark."""
    return _repainted(".treejit-tree", "light-dark({light},{dark})")


def _repainted(scope: str, colour: str) -> str:
    return "".join(
        f'{scope} [{paint}="{light}"]{{{paint}:{colour.format(light=light, dark=dark)}}}'
        for light, dark in IN_THE_DARK.items()
        for paint in ("fill", "stroke")
    )


class Drawing:
    def __init__(
        self,
        scene: Scene,
        root: int,
        max_depth: int | None,
        max_nodes: int,
        theme: str,
        unfolded: Set[int] = frozenset(),
        title: str | None = None,
    ) -> None:
        self.scene, self.root, self.theme = scene, root, theme
        self.title = scene.model.owner if title is None else title
        self.leaves = Leaves(scene)
        self.cards = choose_cards(
            scene.tree, root, scene.path, max_depth, max_nodes, unfolded, self.leaves.notable(root)
        )
        self.faces = Painter(scene, self.cards, self.leaves).faces()
        self.shown, width, height = place_cards(self.cards)
        self.legend_width = min(max(width, NARROWEST), 1100)
        self.legend, self.top = self._legend()
        self.width, self.height = max(width, self.legend_width) + 2 * MARGIN, self.top + height + MARGIN

    @property
    def summary(self) -> str:
        scene, tree = self.scene, self.scene.tree
        parts = [count(tree.n_leaves, "leaf", "leaves"), f"depth {tree.max_depth}"]
        parts.append(f"trained on {count(tree.n_samples[0], 'weighted row' if scene.weighted else 'row')}")
        if scene.compared is not None:
            parts.append(f"data has {count(scene.compared.n_samples[0], 'row')}")
        return " · ".join(parts + [f"from node {self.root}"] * bool(self.root))

    def svg(self, attributes: str = "", inside: str = "") -> str:
        numbers = {card: number for number, card in enumerate(self.cards)}
        branches = "".join(_branch(card, self.faces[card]) for card in self.shown[1:])
        cards = "".join(_card(card, self.faces[card], numbers[card]) for card in self.shown)
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" class="treejit-tree" width="{self.width}" height="{self.height}" '
            f'viewBox="0 0 {self.width} {self.height}" font-family="{FONT}" font-size="11" '
            f'aria-label="{escaped(self.title)}: {self.summary}"{attributes}>{inside}'
            f'<rect width="100%" height="100%" rx="8" fill="{PAPER}"/>{self.legend}'
            f'<g class="treejit-cards" transform="translate({MARGIN} {self.top})">{branches}{cards}</g></svg>'
        )

    def file(self, theme: str | None = None) -> str:
        """An SVG that stands alone. A fixed theme is written into it, for programs that read no CSS. Those skip the
        media query of "auto", and draw it light."""
        theme = theme or self.theme
        if theme == "auto":
            rules = _repainted(".treejit-tree[data-follows-system]", "{dark}")
            return self.svg(' data-follows-system=""', f"<style>@media (prefers-color-scheme:dark){{{rules}}}</style>")
        svg = self.svg()
        for light, dark in IN_THE_DARK.items() if theme == "dark" else ():
            svg = svg.replace(f'="{light}"', f'="{dark}"')
        return svg

    def _heading(self) -> tuple[list[str], int]:
        """The title with the summary beside or below it, and the last baseline."""
        marks, y, x = [], 8, 0.0
        for paragraph in self.title.splitlines():
            for line in wrapped(paragraph, self.legend_width, TITLE_SIZE, bold=True):
                y += 20
                marks.append(text(MARGIN, y, line, INK, TITLE_SIZE, bold=True))
                x = width_of(line, TITLE_SIZE, bold=True) + 8
        if not marks or x + width_of(self.summary) > self.legend_width:
            x = 0
            y += 18
        return [*marks, text(MARGIN + x, y, self.summary, MUTED)], y

    def _legend(self) -> tuple[str, int]:
        """The SVG, and where the cards can start."""
        marks, y = self._heading()
        y += 3
        for items in (self._colours() + self._signs() + self._raw(), self._importances(), self._row()):
            x = float(self.legend_width)
            for svg, width in items:
                if x + width > self.legend_width:
                    x, y = 0, y + 21
                marks.append(f'<g transform="translate({MARGIN + x:.0f} {y})">{svg}</g>')
                x += width + 14
        return "".join(marks), y + 20

    def _colours(self) -> list[Item]:
        scene, scale, groups = self.scene, self.scene.scale, self.scene.groups
        if scale is None:
            assert groups is not None
            coloured = groups.coloured
            names = [(groups.colour(code), scene.class_label(code)) for code in coloured]
            if n_others := len(groups.of_class) - len(coloured):
                last = scene.class_label(int(groups.of_class.argmax()))
                names.append((GREY, last if n_others == 1 else f"{n_others:,} other classes"))
            keys = [_keyed(dot(5, -4, 5, colour), 14, name, INK) for colour, name in names]
            return [*keys, _keyed("", 0, f"%: {'weighted ' * scene.weighted}share of the predicted class")]
        title = scene.model.statistic.title() if scale.event is None else f"Share of {scene.class_label(scale.event)}"
        title = f"Weighted {title[0].lower()}{title[1:]}" if scene.weighted else title
        low, middle, high = (scene.figure_text(figure) for figure in (scale.low, scale.middle, scale.high))
        figures = scene.tree.observed[:, scale.event or 0]
        low, high = "≤ " * bool(figures.min() < scale.low) + low, "≥ " * bool(figures.max() > scale.high) + high
        x = width_of(title, bold=True) + width_of(low) + 14
        svg = text(0, 0, title, bold=True) + text(x - 5, 0, low, anchor="end")
        svg += "".join(box(x + 12 * step, -9, 11, 10, colour, 2) for step, colour in enumerate(SCALE))
        x += 12 * len(SCALE) + 4
        items = [
            (svg + text(x, 0, high), x + width_of(high)),
            _keyed(box(0, -9, 11, 10, GREY, 2), 15, f"all rows: {middle}"),
        ]
        if groups is not None and scale.event is not None and scene.has_target:
            others = scene.class_label(1 - scale.event) if len(groups.of_class) == 2 else "the rest"
            charts, x = _keyed("", 0, "in charts:")
            for colour, name in zip(groups.colours, (scene.class_label(scale.event), others), strict=True):
                svg, x = _keyed(box(x + 5, -9, 6, 10, colour), x + 14, name)
                charts += svg
            items.append((charts, x))
        return items if scale.low < scale.high else [_keyed("", 0, f"{title}: {middle}")]

    def _signs(self) -> list[Item]:
        if self.scene.tree.node_count == 1:
            return []
        width = _keyed(f'<path d="M0-9l20 4v2l-20 4z" fill="{GREY}"/>', 24, "width: training rows")
        if self.scene.blends:
            return [width, _keyed("", 0, "missing values are shared among the branches")]
        return [width, _keyed(ring(4, -4), 12, "missing values go here")]

    def _raw(self) -> list[Item]:
        return [] if self.scene.real is None else [_keyed("", 0, "raw: the data without class weights")]

    def _importances(self) -> list[Item]:
        scene = self.scene
        shares = scene.tree.importances(len(scene.schema.columns))
        items = [(text(0, 0, "Importance", bold=True), width_of("Importance", bold=True) - 6)]
        room = self.legend_width - items[0][1] - 14
        ranked = np.argsort(-shares, kind="stable")[: min(MOST_COLUMNS, np.count_nonzero(shares))]
        for rank, feature in enumerate(ranked.tolist()):
            label, share = scene.label(feature), percent(shares[feature])
            x = width_of(label) + 4
            width = x + width_of(share)
            room -= width + 14
            if room < 0 and rank >= FEWEST_COLUMNS:
                break
            svg = hover(scene.name(feature)) + text(0, 0, label) + text(x, 0, share, MUTED)
            items.append((f'<g data-feature="{feature}">{svg}</g>', width))
        return items if len(items) > 1 else []

    def _row(self) -> list[Item]:
        scene, steps = self.scene, self.scene.steps
        if steps is None:
            return []
        prediction = steps["prediction"].iloc[-1]
        if scene.classes is None:
            words = scene.figure_text(prediction)
        else:
            words = shortened(value_text(as_level(prediction)), LONGEST_NAME / 2)
            words += f" (probability {percent(steps['probability'].iloc[-1])})"
        if steps.index.has_duplicates:
            words += "; it stops where its level has no branch"
        return [_keyed(stroke("M0-4h20", INK, 2), 25, f"Prediction for the row: {words}", INK)]


def _keyed(sign: str, indent: float, words: str, fill: str = MUTED) -> Item:
    return sign + text(indent, 0, words, fill), indent + width_of(words)


def _branch(card: Card, face: Face) -> str:
    """`branch` in picture.js draws the same."""
    assert card.parent is not None
    left, right, middle, half = card.x - ACROSS, card.x, card.x - ACROSS / 2, face.breadth / 2
    start, end = card.parent.y + face.port, card.y
    # The two edges bend at different places, so that a steep branch keeps its breadth.
    shift = face.breadth / 1.5 * math.tan(math.atan2(2 * (end - start), ACROSS) / 2)

    def curve(bend: float, y: float, to_x: float, to_y: float) -> str:
        return f"{y:.1f}C{bend:.1f} {y:.1f} {bend:.1f} {to_y:.1f} {to_x} {to_y:.1f}"

    outline = f"M{left} {curve(middle + shift, start - half, right, end - half)}"
    outline += f"V{curve(middle - shift, end + half, left, start + half)}z"
    trace = stroke(f"M{left} {curve(middle, start, right, end)}", INK, 2) if face.on_path else ""
    return f'<path d="{outline}" fill="{face.colour}" fill-opacity=".66"/>{trace}'


def _card(card: Card, face: Face, number: int) -> str:
    svg = face.unfolded if card.is_open else face.folded
    return f'<g data-card="{number}" transform="translate({card.x} {card.y - card.height / 2:.1f})">{svg}</g>'
