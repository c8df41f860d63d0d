"""One card: the condition that leads to a node, its figures, and the chart of its own split."""

from dataclasses import dataclass

import numpy as np

from treejit.predict.single import most_likely
from treejit.tree.conditions import Branches, Condition
from treejit.views.picture.colours import CARD, EDGE, GREY, INK, MUTED, PAPER, TRACK
from treejit.views.picture.distributions import Sample
from treejit.views.picture.leaves import Leaves
from treejit.views.picture.marks import box, dot, hover, shortened, stroke, text, width_of, wrapped
from treejit.views.picture.outline import TAG_ROOM, WIDTH, Card
from treejit.views.picture.scene import Scene
from treejit.views.picture.wording import MOST_LEVELS, Terms, compact, count, percent
from treejit.views.text import Wording, number_text, takes_no_value, value_text

PAD = 9
ROOM = WIDTH - 2 * PAD
WIDEST, THINNEST = 34, 1.25  # Of a branch.
OR_MISSING = " or\u00a0missing"
LEADING_SHARE = 0.4  # Among many classes, a branch takes the colour of one that has this much of it.
MOST_LISTED = 8  # Classes, on hover.
LONGEST_LABEL = 1_500  # Pixels. Its parts are shortened first, and only a range between two long levels exceeds it.


@dataclass
class Face:
    """What is drawn of a card, from its top left corner."""

    folded: str
    unfolded: str  # With the chart of its split, and without the tag. Empty if it has no children to show.
    colour: str
    breadth: float  # Of the branch that leads here.
    port: float  # Where that branch leaves its parent, from the middle.
    feature: int
    on_path: bool


def ring(x: float, y: float) -> str:
    """Marks the branch for missing values."""
    return dot(x, y, 3.2, PAPER, f' stroke="{INK}" stroke-width="1.3"')


class Painter:
    def __init__(self, scene: Scene, cards: list[Card], leaves: Leaves) -> None:
        self.scene, self.tree, self.cards = scene, scene.tree, cards
        self.conditions: dict[int, Condition] = {}  # By the node that each leads to.
        self.branches = Branches(scene.tree, scene.schema)
        self.words: dict[int, str] = {}
        self.wording, root = Wording(scene.schema), cards[0].node
        splits = np.array([card.node for card in cards if card.children and not card.is_bundle], int)
        self.splits = np.append(splits, self.tree.parent[root]) if root else splits
        self.sample = Sample(scene, splits) if scene.data is not None and len(splits) else None
        self.leaves = leaves
        # The columns of figures are as wide on every card.
        ends = [] if scene.scale is None else [scene.scale.low, scene.scale.middle, scene.scale.high]
        self.figure_room = max([30, *(width_of(scene.figure_text(end), 11, bold=True) for end in ends)])
        most_rows = max(scene.rows[root], 0 if scene.compared is None else scene.compared.n_samples[root])
        self.count_room = (
            width_of(self._rows_text(min(most_rows, 999_999)), 10) + (scene.blends and most_rows < 100) * 8
        )

    def faces(self) -> dict[Card, Face]:
        """Also sets each card's height."""
        faces = {card: self._face(card) for card in self.cards}
        rows = {card: float(sum(self.scene.rows[node] for node in card.nodes)) for card in self.cards}
        for card in self.cards:
            breadths = [max(THINNEST, WIDEST * rows[child] / (rows[self.cards[0]] or 1)) for child in card.children]
            port = -sum(breadths) / 2
            for child, breadth in zip(card.children, breadths, strict=True):
                faces[child].breadth, faces[child].port = round(breadth, 2), round(port + breadth / 2, 2)
                port += breadth
        return faces

    def _terms(self, node: int) -> Terms:
        return self.scene.terms(int(self.tree.feature[node]), self.splits)

    def _condition(self, node: int) -> Condition:
        if node not in self.conditions:
            parent = int(self.tree.parent[node])
            branches = self.branches.of(parent)
            self.conditions.update(zip(self.tree.children_of(parent), branches, strict=True))
        return self.conditions[node]

    def _words(self, node: int) -> str:
        """A node's unrounded condition, without the column's name."""
        if node not in self.words:
            exact = not self._terms(self.tree.parent[node]).whole
            self.words[node] = self.wording(self._condition(node), "", MOST_LEVELS, exact)
        return self.words[node]

    def _face(self, card: Card) -> Face:
        scene, tree, node = self.scene, self.tree, card.node
        is_split, on_path = not card.is_bundle and tree.n_children[node] > 0, node in scene.path
        rows, value = _pooled(card, scene.rows, tree.weight, tree.observed)
        value = tree.observed[node] if value is None else value  # A symmetric tree has nodes without rows.
        lines: list[tuple[str, float, np.ndarray | None]] = [("train", rows, value)]
        if (figures := scene.compared) is not None:
            n_given, given = _pooled(card, figures.n_samples, figures.weight, figures.value)
            lines.append(("data", n_given, given if scene.has_target else None))
        if (real := scene.real) is not None:
            lines.append(("raw", *_pooled(card, real.n_samples, real.weight, real.value)))
        marks, y = self._named(card, *self._heading(card))
        code = scene.code_shown(value if card.is_bundle else tree.value[node])
        if scene.scale is None and (is_split or card.is_bundle):  # A leaf names its class beside the arrow.
            assert scene.groups is not None
            marks.append(dot(PAD + 4, y + 10, 4, scene.groups.colour(code)))
            for line in wrapped(scene.class_label(code), ROOM - 12, 10):
                y += 13
                marks.append(text(PAD + 12, y + 1, line, INK, 10))
        for label, n_rows, figure in lines:
            y += 15
            marks.append(self._figures(y, label if len(lines) > 1 else "", n_rows, figure, code))
        tag, tag_height = self._tag(card, code)
        y = max(y + 8, tag_height)
        is_leaf, colour, details = not is_split and not card.is_bundle, scene.colour(value), self._details(card, lines)
        edge = f' stroke="{INK}" stroke-width="1.6"' if on_path else f' stroke="{colour if is_leaf else EDGE}"'
        row_text = self._row_text(node) if on_path and not card.is_bundle else ""
        takes_missing = (
            card.parent is not None
            and not scene.shares_missing(tree.parent[node])
            and any(self._condition(node).missing for node in card.nodes)
        )

        def framed(inside: str, height: int) -> tuple[str, int]:
            if row_text:
                row_lines = wrapped(row_text, ROOM, 10, bold=True)
                inside += box(0, height, WIDTH, 6 + 12 * len(row_lines), INK, 6) + box(0, height, WIDTH, 8, INK)
                for line in row_lines:
                    height += 12
                    inside += text(PAD, height, line, PAPER, 10, bold=True)
                height += 6
            frame = box(0, 0, WIDTH, height, CARD, 6, edge)
            frame += box(0, 0, WIDTH, height, colour, 6, ' fill-opacity=".13"') if is_leaf else ""
            return hover(details) + frame + inside + (ring(0, height / 2) if takes_missing else ""), height

        folded, short = framed("".join(marks), y)
        unfolded, tall = folded if card.children else "", short
        if is_split and card.children and self.sample is not None:
            title = wrapped(scene.label(tree.feature[node]), ROOM, 10)
            top = y + 6 + 12 * len(title)
            chart, height = self.sample.chart(node, self._terms(node), PAD, top, ROOM)
            if chart:
                marks.append(stroke(f"M1 {y + 0.5}h{WIDTH - 2}", TRACK))
                marks += [text(PAD, y + 13 + 12 * i, line, INK, 10) for i, line in enumerate(title)]
                unfolded, tall = framed("".join(marks) + chart, top + 4 + height)
        card.heights = short, tall
        folded += f'<g transform="translate({WIDTH} {short / 2})">{tag}</g>'
        if scene.scale is None and not is_leaf and value.max() < LEADING_SHARE:
            colour = GREY
        return Face(folded, unfolded, colour, 0, 0, int(tree.feature[node]) if is_split else -1, on_path)

    def _heading(self, card: Card) -> tuple[list[str], int]:
        """The marks, and the baseline of the last."""
        if card.node == 0:
            return [text(PAD, 17, "All rows", INK, 12, bold=True)], 17
        parent, condition = self.tree.parent[card.node], self._condition(card.node)
        name = self.scene.label(self.tree.feature[parent])
        label = f"({len(card.nodes):,} more branches)" if card.is_bundle else ""
        label = label or self._terms(parent).label(condition, self._words(card.node), 1.7 * ROOM)
        label = shortened(label, LONGEST_LABEL, 12, bold=True)
        if condition.missing and condition.missing_seen and not (takes_no_value(condition) or card.is_bundle):
            label = f"is missing or {label}" if label.startswith("≠") else label + OR_MISSING
        if width_of(whole := f"{name} {label}", 12, bold=True) <= ROOM:
            lines = [whole]
        elif width_of(f"{name} {label.partition(',')[0].removesuffix(OR_MISSING)},", 12, bold=True) <= ROOM:
            lines = wrapped(whole, ROOM, 12, bold=True)
        else:
            lines = wrapped(name, ROOM, 12, bold=True) + wrapped(label, ROOM, 12, bold=True)
        return [text(PAD, 17 + 14 * i, line, INK, 12, bold=True) for i, line in enumerate(lines)], 3 + 14 * len(lines)

    def _named(self, card: Card, heading: list[str], baseline: int) -> tuple[list[str], int]:
        """The heading, below the segment's name if it has one."""
        if card.is_bundle or card.node not in self.scene.segment_names:
            return heading, baseline
        lines = wrapped(self.scene.segment_names[card.node], ROOM, 12, bold=True)
        height = 14 * len(lines) + 8
        marks = [box(1, 1, WIDTH - 2, height - 1, TRACK, 5)]
        marks += [text(PAD, 15 + 14 * i, line, INK, 12, bold=True) for i, line in enumerate(lines)]
        return [*marks, f'<g transform="translate(0 {height})">{"".join(heading)}</g>'], baseline + height

    def _rows_text(self, n_rows: float) -> str:
        words = count(n_rows) if n_rows < 1e6 else compact(n_rows)
        return words if self.scene.compared or self.scene.real else f"n={words}"

    def _figures(self, y: int, label: str, n_rows: float, value: np.ndarray | None, code: int) -> str:
        scene, x = self.scene, PAD + 24 * bool(label) + self.figure_room
        marks = text(PAD, y, label, MUTED, 10) if label else ""
        marks += text(WIDTH - PAD, y, self._rows_text(n_rows), MUTED, 10, anchor="end")
        if value is None:
            return marks
        figure = float(value[code])
        marks += text(x if label else PAD, y, scene.figure_text(figure), bold=True, anchor="end" if label else "")
        x += 5
        room = WIDTH - PAD - self.count_room - 4 - x
        if room < 12:
            return marks
        if scene.scale is not None:
            start, end = sorted((room * scene.scale.length(0), room * scene.scale.length(figure)))
            colour = MUTED if label == "raw" else scene.colour(value)  # The scale is of weighted shares.
            return marks + box(x, y - 7, room, 7, TRACK, 2) + box(x + start, y - 7, end - start, 7, colour, 2)
        assert scene.groups is not None
        for colour, share in zip(
            scene.groups.colours, np.bincount(scene.groups.of_class, value).tolist(), strict=False
        ):
            if share > 0:
                marks += box(x, y - 7, room * share, 7, colour)
                x += room * share
        return marks

    def _row_text(self, node: int) -> str:
        """The row's value at a split, or its share of a leaf."""
        scene = self.scene
        if not self.tree.n_children[node]:
            return "this row" if scene.path[node] == 1 else f"{percent(scene.path[node])} of this row"
        value = scene.row_value(node)
        words = "is missing" if value is None else f"= {self._terms(node).value(value)}"
        return f"{scene.label(self.tree.feature[node])} {shortened(words, LONGEST_LABEL, 10, bold=True)}"

    def _tag(self, card: Card, code: int) -> tuple[str, int]:
        """What stands to the right of a card without children, from the middle of its edge, and its height."""
        return (
            self._folded_tag(card, code) if card.is_bundle or self.tree.n_children[card.node] else self._leaf_tag(card)
        )

    def _folded_tag(self, card: Card, code: int) -> tuple[str, int]:
        """How many leaves are folded away, and the range of their figures."""
        low, high = map(self.scene.figure_text, self.leaves.range_below(card.nodes, code))
        lines = wrapped(f"all {low}" if low == high else f"{low} to {high}", TAG_ROOM - 12, 10)
        extent = "".join(text(10, 20 + 11 * i, line, MUTED, 10) for i, line in enumerate(lines))
        words = "+ " + count(len(self.leaves.below(card.nodes)), "leaf", "leaves")
        edge = f' stroke="{MUTED}"' + ("" if card.children else ' stroke-dasharray="2 2"')
        pill = box(7, -9, width_of(words, 10) + 14, 18, CARD, 9, edge + ' stroke-width=".8"')
        return extent + stroke("M0 0h7", GREY, 1.5) + pill + text(14, 4, words, INK, 10), 18 + 22 * len(lines)

    def _leaf_tag(self, card: Card) -> tuple[str, int]:
        """The leaf's prediction, above its id."""
        scene, node = self.scene, card.node
        if scene.classes is None:
            words = scene.figure_text(scene.model.outputs[node])
        else:
            words = scene.class_label(int(most_likely(self.tree.value[node])))
        lines = wrapped(words, TAG_ROOM - 16, 12, bold=True)
        top = 5 - 7 * len(lines)
        marks = [f'<path d="M0-7l9 7-9 7z" fill="{scene.colour(self.tree.observed[node])}"/>']
        marks.append(text(14, top + 14 * len(lines) - 1, f"leaf {node}", MUTED, 10))
        marks += [text(14, top + 14 * i, line, INK, 12, bold=True) for i, line in enumerate(lines)]
        return "".join(marks), 14 * len(lines) + 12

    def _details(self, card: Card, lines: list[tuple[str, float, np.ndarray | None]]) -> str:
        scene, tree, node = self.scene, self.tree, card.node
        details = ["All rows"]
        if node:
            parent = tree.parent[node]
            name = scene.name(tree.feature[parent])
            details = [name + self._words(member) for member in card.nodes[:MOST_LISTED]]
            details += ["…"] * (len(card.nodes) > MOST_LISTED)
            if scene.shares_missing(parent):
                details.append("A missing value is shared among the branches.")
            elif not card.is_bundle and (condition := self._condition(node)).missing and not condition.missing_seen:
                details.append("A missing value would come here; training had none at this split.")
        if not card.is_bundle and node in scene.segment_names:
            details.insert(0, scene.segment_names[node])
        for label, n_rows, value in lines:
            rows = count(n_rows, "weighted row" if scene.weighted and label == "train" else "row")
            details.append(f"{label}: {rows}{'' if value is None else self._summary(label, value)}")
        if node in scene.path and not card.is_bundle and tree.n_children[node]:
            cell = scene.row_value(node)
            details.append(
                f"The row's {scene.name(tree.feature[node])} is {'missing' if cell is None else value_text(cell)}."
            )
        if not card.is_bundle:
            prediction = scene.model.outputs[node]
            words = number_text(prediction) if scene.classes is None else value_text(prediction)
            details.append(f"Node {node} predicts {words}.")
        if not card.children and (card.is_bundle or tree.n_children[node]):
            details.append(f"To see below it, {'raise max_nodes' if card.is_bundle else f'use show(node={node})'}.")
        return "\n".join(details)

    def _summary(self, label: str, value: np.ndarray) -> str:
        if self.scene.classes is None:
            statistic = self.scene.model.statistic if label == "train" else "mean"
            return f", {statistic} {number_text(value[0])}"
        codes = (-value).argsort(kind="stable")[:MOST_LISTED].tolist()
        return "".join(f", {self.scene.class_text(code)} {value[code]:.2%}" for code in codes if value[code])


def _pooled(card: Card, rows: np.ndarray, weight: np.ndarray, value: np.ndarray) -> tuple[float, np.ndarray | None]:
    """A card's rows, and their class shares or mean if they have any weight."""
    if not card.is_bundle:
        return float(rows[card.node]), value[card.node] if weight[card.node] > 0 else None
    nodes = [node for node in card.nodes if weight[node] > 0]
    return float(rows[nodes].sum()), np.average(value[nodes], 0, weight[nodes]) if nodes else None
