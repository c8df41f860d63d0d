"""A scorecard as an ONNX graph, with the inputs that trees have. Importing this needs the `onnx` extra."""

from types import SimpleNamespace
from typing import Any, cast

import numpy as np
from onnx import ModelProto, helper

from treejit.export.onnx.graph import DOUBLE, INT, Graph
from treejit.export.onnx.inputs import Input, feeds, model_inputs
from treejit.export.onnx.outputs import OPSETS, _labels
from treejit.export.portable import Portable, Renames
from treejit.kernels.keys import UNSEEN_CODE
from treejit.risk.binning import Binning
from treejit.risk.card import Card

POINTS = "points"


def card_onnx(card: Card, names: Renames, missing_text: str) -> ModelProto:
    inputs = model_inputs(_reader(card), names, missing_text)
    if clash := [given.column.name for given in inputs if given.name == POINTS]:
        raise ValueError(
            f"An ONNX input cannot be called {POINTS!r}, as an output is. Rename it with names={{{clash[0]!r}: ...}}."
        )
    graph, rows = Graph({given.name for given in inputs}), "rows" if inputs else 1
    points = graph.name_of([card.base])
    for given in inputs:  # In Python's order, so that the sums round alike.
        points = graph.Add(points, _column_points(graph, given, *card.columns[given.feature]))
    log_odds = graph.Div(graph.Sub(points, card.even), -card.factor if card.event == 1 else card.factor)
    labels, is_later = _labels(card.classes), graph.Cast(graph.Greater(log_odds, 0.0), to=INT)
    outputs: dict[str, tuple[str, int, list[Any]]] = {
        "prediction": (graph.Gather(labels, is_later), helper.np_dtype_to_tensor_dtype(labels.dtype), [rows]),
        "probabilities": (graph.Softmax(graph.Mul(graph.Unsqueeze(log_odds, [1]), [0.0, 1.0])), DOUBLE, [rows, 2]),
        POINTS: (points, DOUBLE, [rows]),
    }
    declared = [
        helper.make_tensor_value_info(graph.Identity(value, output=name), kind, shape)
        for name, (value, kind, shape) in outputs.items()
    ]
    taken = [helper.make_tensor_value_info(given.name, given.type, [rows], given.meaning) for given in inputs]
    return helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "treejit", taken, declared, graph.constants),
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
        producer_name="treejit",
    )


def card_feeds(card: Card, X: Any, names: Renames, missing_text: str, n_threads: int, owner: str) -> dict[str, Any]:
    return feeds(_reader(card), X, names, missing_text, n_threads, owner)


def _reader(card: Card) -> Portable:
    """Of a model, inputs depend only on the schema and on which columns it reads."""
    nodes = SimpleNamespace(features_used=np.array(list(card.columns), np.int64))
    return cast(Portable, SimpleNamespace(schema=card.schema, ensemble=SimpleNamespace(nodes=nodes)))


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
    return graph.Where(is_missing, by_bin[binning.missing_bin], points)
