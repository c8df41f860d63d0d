"""What the browser shows, as plain dicts of finished text and SVG."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from treejit.edit.regrowth import Candidate
from treejit.edit.workbench import Site, Workbench
from treejit.editor.scores import LOWER_IS_BETTER
from treejit.predict.single import Predictor, look_up, most_likely
from treejit.primitives.keys import Columns
from treejit.tree.conditions import branch_conditions
from treejit.tree.figures import node_figures
from treejit.tree.segments import segments_by_node
from treejit.views.picture.distributions import Sample
from treejit.views.picture.drawing import Drawing
from treejit.views.picture.marks import FONT
from treejit.views.picture.scene import Data, Scene
from treejit.views.picture.wording import compact, count, percent, rounded
from treejit.views.rules import node_rule
from treejit.views.text import Wording, name_text, value_text

MOST_CHARTS = 60  # Columns that rank lower get their chart when they are opened.
ROWS_FOR_CHARTS = 5_000
CHART_WIDTH = 150
LEVELS_IN_A_RULE, LEVELS_IN_A_LINE = 200, 6


@dataclass(frozen=True)
class Measure:
    """The one figure that rows are compared by at a node: the mean, or the share of a class."""

    scene: Scene
    code: int | None  # The class: the event, or among more than two, the one that the node predicts.

    @classmethod
    def at(cls, scene: Scene, node: int) -> "Measure":
        if scene.scale is not None:
            return cls(scene, scene.scale.event)
        return cls(scene, int(most_likely(scene.tree.value[node])))

    @property
    def name(self) -> str:
        name = "mean" if self.code is None else f"share of {self.scene.class_text(self.code)}"
        return f"weighted {name}" if self.scene.weighted else name

    def of_rows(self, y: np.ndarray) -> np.ndarray:
        return y if self.code is None else y == self.code

    def of_node(self, values: np.ndarray, node: int) -> float:
        return float(values[node, self.code or 0])

    def text(self, figure: float) -> str:
        if np.isnan(figure):
            return "n/a"
        if self.code is None:
            return compact(figure, self.scene.digits + 1, 1e3)
        return f"{figure:.1%}" if 0.1 <= figure <= 0.99 else percent(figure)

    def colour(self, figure: float) -> str:
        if self.scene.scale is not None:
            return self.scene.scale.colour(figure)
        assert self.scene.groups is not None
        return self.scene.groups.colour(self.code or 0)


def picture_view(drawing: Drawing) -> dict[str, Any]:
    """`nodes` has the nodes of each card: one, or several branches that are folded together."""
    return {"svg": drawing.svg(), "nodes": [card.nodes for card in drawing.cards]}


def score_views(scores: dict[str, float], before: dict[str, float] | None) -> list[dict[str, Any]]:
    views = []
    for name, score in scores.items():
        change = 0.0 if before is None else score - before[name]
        is_loss = name in LOWER_IS_BETTER
        size = rounded(abs(change), 3) if is_loss else f"{abs(change):.4f}"
        views.append(
            {
                "name": name,
                "text": compact(score, 4) if is_loss else f"{score:.4f}",
                "change": "" if before is None else ("\u2212" if change < 0 else "+") + size,
                "verdict": "same"
                if abs(change) <= 1e-12 * abs(score)
                else "better"
                if (change < 0) == is_loss
                else "worse",
            }
        )
    return views


def node_view(scene: Scene, node: int, has_holdout: bool) -> dict[str, Any]:
    """`scene` has the hold-out rows as its data, if there are any."""
    tree, measure = scene.tree, Measure.at(scene, node)
    return {
        "id": node,
        "rule": node_rule(tree, scene.schema, node, most_levels=LEVELS_IN_A_RULE),
        "name": scene.segment_names.get(node, ""),
        "segment": segments_by_node(tree, scene.segment_names)[node],
        "isLeaf": not tree.n_children[node],
        "feature": int(tree.feature[node]),
        "prediction": _prediction(scene, node),
        "measure": measure.name,
        "figures": _figures(scene, node, measure, has_holdout),
    }


def branch_views(scene: Scene, node: int, measure: Measure, has_holdout: bool) -> list[dict[str, Any]]:
    """For each branch of a new split at a node."""
    tree = scene.tree
    branches = list(tree.children_of(node))
    while tree.n_children[branches[-1]]:  # A chain of cuts.
        branches[-1:] = tree.children_of(branches[-1])
    return [
        {
            "rule": node_rule(tree, scene.schema, branch, below=node, most_levels=LEVELS_IN_A_LINE),
            "prediction": _prediction(scene, branch),
            "colour": scene.colour(tree.observed[branch]),
            "figures": _figures(scene, branch, measure, has_holdout),
        }
        for branch in branches
    ]


def candidate_views(
    scene: Scene, bench: Workbench, site: Site, candidates: Sequence[Candidate]
) -> list[dict[str, Any]]:
    schema = bench.data.features.schema
    words = Wording(schema)
    chosen = np.arange(len(site.flow.rows))
    if len(chosen) > ROWS_FOR_CHARTS:
        chosen = np.sort(np.random.default_rng(0).choice(len(chosen), ROWS_FOR_CHARTS, replace=False))
    sample = replace(site, flow=site.flow.take(chosen))
    most_gain = max(candidate.gain for candidate in candidates) or 1
    views = []
    for rank, candidate in enumerate(candidates):
        branches = branch_conditions(candidate.stump, schema, 0)
        if len(branches) == 2:
            condition = words(branches[0], "", LEVELS_IN_A_LINE).strip()
        else:
            condition = f"{len(branches)} branches" if branches else "no split"
        views.append(
            {
                "feature": candidate.feature,
                "name": name_text(schema.columns[candidate.feature], schema),
                "condition": condition,
                "hasSplit": bool(branches),
                "gain": rounded(candidate.gain),
                "length": candidate.gain / most_gain,
                "chart": _chart(scene, bench, sample, candidate) if branches and rank < MOST_CHARTS else "",
            }
        )
    return views


def _prediction(scene: Scene, node: int) -> str:
    prediction = scene.model.outputs[node]
    return scene.figure_text(prediction) if scene.classes is None else value_text(prediction)


def _figures(scene: Scene, node: int, measure: Measure, has_holdout: bool) -> list[dict[str, str]]:
    assert scene.data is not None
    tree, held, real = scene.tree, scene.data.figures, scene.real
    sources = {"training": (scene.rows, tree.weight, tree.observed)}
    if has_holdout:
        sources["hold-out"] = (held.n_samples, held.weight, held.value)
    if real is not None:
        sources["without class weights"] = (real.n_samples, real.weight, real.value)
    lines = []
    for source, (n_rows, weight, values) in sources.items():
        figure, overall = measure.of_node(values, node), measure.of_node(values, 0)
        lines.append(
            {
                "source": source,
                "rows": count(n_rows[node]),
                "share": percent(weight[node] / weight[0]),
                "figure": measure.text(figure),
                "lift": f"{figure / overall:.2f}" if overall and weight[node] else "n/a",
            }
        )
    return lines


def _chart(scene: Scene, bench: Workbench, sample: Site, candidate: Candidate) -> str:
    """The chart that the picture would draw on the node's card, if this were its split."""
    data, rows, stump = bench.data, sample.flow.rows, candidate.stump
    model = Predictor(stump, data.features.schema, scene.classes, scene.model.owner)
    array, storage = data.features.stored[candidate.feature]
    columns = Columns.of([(array[rows], storage)], len(rows))
    leaves = look_up(lambda: model.walker, columns, np.arange(stump.node_count), 1)
    target = replace(data.target.take(rows), weights=sample.flow.weights(data.target.weights))
    given = Data(columns, leaves, target, node_figures(stump, leaves, target), None)
    own = Scene(model, given, None, None, scene.weighted, {})
    own.scale, own.groups = scene.scale, scene.groups  # The colours mean what they do in the picture.
    root = np.array([0])
    marks, height = Sample(own, root).chart(0, own.terms(candidate.feature, root), 0, 2, CHART_WIDTH)
    return (
        f'<svg class="treejit-tree" width="{CHART_WIDTH}" height="{height + 4}" font-family="{FONT}" '
        f'aria-hidden="true">{marks}</svg>'
    )
