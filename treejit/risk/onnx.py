"""A scorecard as an ONNX graph, with the inputs that trees have. Importing this needs the `onnx` extra."""

from typing import Any

import numpy as np
from onnx import ModelProto

from treejit.export.onnx.graph import DOUBLE, INT, Graph
from treejit.export.onnx.inputs import Input, feeds, model_inputs
from treejit.export.onnx.outputs import assembled, class_outputs
from treejit.export.portable import Renames
from treejit.primitives.keys import UNSEEN_CODE
from treejit.risk.binning import Binning
from treejit.risk.card import Card

OUTPUTS = ("prediction", "probabilities", "points")


def card_onnx(card: Card, names: Renames, missing_text: str) -> ModelProto:
    inputs = model_inputs(card.schema, card.columns, names, missing_text, OUTPUTS)
    graph = Graph({given.name for given in inputs})
    points = graph.name_of([card.base])
    for given in inputs:  # In Python's order, so that the sums round alike.
        points = graph.Add(points, _column_points(graph, given, *card.columns[given.feature]))
    log_odds = graph.Div(graph.Sub(points, card.even), -card.factor if card.event == 1 else card.factor)
    is_later = graph.Cast(graph.Greater(log_odds, 0.0), to=INT)
    probabilities = graph.Softmax(graph.Mul(graph.Unsqueeze(log_odds, [1]), [0.0, 1.0]))
    outputs = class_outputs(graph, card.classes, is_later, probabilities)
    return assembled(graph, inputs, outputs | {"points": (points, DOUBLE, [])})


def card_feeds(card: Card, X: Any, names: Renames, missing_text: str, n_threads: int, owner: str) -> dict[str, Any]:
    return feeds(
        model_inputs(card.schema, card.columns, names, missing_text, OUTPUTS), card.schema, X, n_threads, owner
    )


def _column_points(graph: Graph, given: Input, binning: Binning, by_bin: np.ndarray) -> str:
    edges = binning.edges[1:]
    keys = given.keys(graph, edges)
    is_missing = graph.IsNaN(keys)
    if given.levels is not None:
        # The code after the levels' is any other value's: the "other" group's if there is one, or else unseen.
        bins = np.append(binning.slot_bins[-UNSEEN_CODE:], binning.n_bins - 1)
        points = graph.take(by_bin[bins], graph.Cast(graph.Where(is_missing, 0.0, keys), to=INT))
    else:
        scaled, points = dict(zip(edges.tolist(), given.thresholds(edges).astype(float), strict=True)), by_bin[0]
        for b, cut in enumerate(binning.cuts.tolist(), 1):
            points = graph.Where(graph.Greater(keys, scaled[cut]), by_bin[b], points)
        for b, special in enumerate(binning.specials.tolist(), binning.n_regular):
            points = graph.Where(graph.Equal(keys, scaled[special]), by_bin[b], points)
    return graph.Where(is_missing, by_bin[binning.bin_of_missing], points)
