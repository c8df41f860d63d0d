"""The leaves as a reader looks for them: the extreme ones, the range below a node, and the list of segments."""

from itertools import zip_longest
from typing import Any

import numpy as np

from treejit.tree.figures import subtree_spans
from treejit.tree.segments import segments_by_node
from treejit.views.picture.scene import Scene
from treejit.views.picture.wording import MOST_LEVELS, count
from treejit.views.rules import rule_texts
from treejit.views.text import value_text

N_NOTABLE = 5  # From each ranking.


class Leaves:
    def __init__(self, scene: Scene) -> None:
        tree = scene.tree
        self.scene = scene
        leaves = np.flatnonzero(tree.n_children == 0)
        self.starts, self.stops = subtree_spans(tree, leaves)
        self.in_order = leaves[self.starts[leaves].argsort()]

    def below(self, nodes: list[int]) -> np.ndarray:
        return np.concatenate([self.in_order[self.starts[node] : self.stops[node]] for node in nodes])

    def range_below(self, nodes: list[int], code: int) -> tuple[float, float]:
        """The lowest and highest mean, or share of a class, of the leaves that training reached."""
        tree, leaves = self.scene.tree, self.below(nodes)
        if (is_reached := tree.weight[leaves] > 0).any():
            leaves = leaves[is_reached]
        figures = tree.observed[leaves, code]
        return float(figures.min()), float(figures.max())

    def notable(self, root: int) -> list[int]:
        """The highest and lowest leaves in training and in the data, and the largest. The most extreme come first.

        Where classes are coloured, each one's purest leaves count as the highest.
        """
        scene, leaves = self.scene, self.below([root])
        sources = [(scene.tree.observed, scene.tree.weight)]
        if scene.compared is not None and scene.has_target:
            sources.append((scene.compared.value, scene.compared.weight))
        if scene.scale is not None:
            directions = [(scene.scale.event or 0, 1), (scene.scale.event or 0, -1)]
        else:
            assert scene.groups is not None
            directions = [(code, 1) for code in scene.groups.coloured]
        rankings = []
        for values, weights in sources:
            reached = leaves[weights[leaves] > 0]
            for code, sign in directions:
                rankings.append(reached[np.lexsort((-weights[reached], -sign * values[reached, code]))[:N_NOTABLE]])
        rankings.append(leaves[np.argsort(-scene.tree.weight[leaves], kind="stable")[:N_NOTABLE]])
        return [int(leaf) for rank in zip_longest(*rankings) for leaf in rank if leaf is not None]


def segment_list(scene: Scene, leaves: list[int]) -> dict[str, Any]:
    """A table of these leaves, for the script. A cell is its text and what it sorts by."""
    tree, held = scene.tree, scene.compared
    rules = rule_texts(tree, scene.schema, leaves, MOST_LEVELS)
    codes = [scene.code_shown(tree.value[leaf]) for leaf in leaves]
    figure = "mean" if scene.classes is None else "share"
    if scene.scale is not None and scene.scale.event is not None:
        figure = f"share of {scene.class_label(scene.scale.event)}"
    figure = f"weighted {figure}" if scene.weighted else figure

    def counts(n_rows: np.ndarray) -> list[tuple[str, Any]]:
        return [(count(number), number) for number in n_rows[leaves].tolist()]

    def figures(values: np.ndarray) -> list[tuple[str, Any]]:
        numbers = values[leaves, codes].tolist()
        return [("n/a", None) if np.isnan(number) else (scene.figure_text(number), number) for number in numbers]

    columns: dict[str, list[tuple[str, Any]]] = {"leaf": [(str(leaf), leaf) for leaf in leaves]}
    if scene.segment_names:
        columns["segment"] = [(name or "", name) for name in segments_by_node(tree, scene.segment_names)[leaves]]
    if scene.classes is not None:
        columns["prediction"] = [(text, text) for text in map(value_text, scene.model.outputs[leaves])]
    columns["rows"] = counts(scene.rows)
    trained = figure.replace("mean", scene.model.statistic) if scene.classes is None else figure
    columns[trained] = figures(tree.observed)
    if held is not None:
        columns["data: rows"] = counts(held.n_samples)
        if scene.has_target:
            columns[f"data: {figure}"] = figures(held.value)
    columns["rule"] = [(rules[leaf], rules[leaf]) for leaf in leaves]
    rows = list(zip(*columns.values(), strict=True))
    return {"headings": list(columns), "rows": rows, "sortedBy": list(columns).index(trained)}
