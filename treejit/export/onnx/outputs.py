"""The whole graph: inputs to keys, keys to the trees' values, and values to results."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import ModelProto, helper

from treejit.data.values import as_level
from treejit.export.onnx.graph import DOUBLE, INT, Graph
from treejit.export.onnx.inputs import Input, model_inputs
from treejit.export.onnx.trees import TreeOperator
from treejit.export.onnx.walk import Walk
from treejit.export.portable import Portable, Renames, checked_text, common_type
from treejit.predict.single import TIED
from treejit.tree.flat import Tree

CURSORS = 4096  # Walked at a time, so that they stay in cache and memory does not grow with rows times trees.
MOST_BLENDED = 2**22  # A blended cursor may fork once for each leaf.


Output = tuple[str, int, list[int]]  # A value, its type, and its shape for one row.


def model_onnx(model: Portable, names: Renames = None, missing_text: str = "") -> ModelProto:
    inputs = model_inputs(model.schema, model.ensemble.features_read, names, missing_text)
    graph = Graph({given.name for given in inputs})
    needs_loop = model.stops or model.ensemble.nodes.n_children.max() > 2
    raw, leaves = (_by_loop if needs_loop else _by_operator)(graph, model, inputs)
    if model.ensemble.offset is not None:
        raw = graph.Add(raw, graph.Unsqueeze(inputs[-1].name, [1]))
    results = _linked(graph, raw, model.ensemble.link)
    outputs: dict[str, Output]
    if model.ensemble.quantiles:
        width = len(model.ensemble.quantiles)
        outputs = {"prediction": (graph.ascending(results, width), DOUBLE, [width])}
    elif model.classes is None:
        outputs = {"prediction": (graph.Reshape(results, [-1]), DOUBLE, [])}
    else:
        scores = results if model.payoffs is None else graph.MatMul(results, model.payoffs)
        is_best = graph.GreaterOrEqual(scores, graph.Sub(graph.ReduceMax(scores, [1]), TIED))
        best = graph.ArgMax(graph.Cast(is_best, to=DOUBLE), axis=1, keepdims=0)
        shares = results if model.sums_to_one else graph.Div(results, graph.ReduceSum(results, [1]))
        outputs = class_outputs(graph, model.classes, best, graph.Min(graph.Max(shares, 0.0), 1.0))
    if leaves:
        outputs["leaf"] = graph.Reshape(leaves, [-1]), INT, []
    return assembled(graph, inputs, outputs)


def class_outputs(graph: Graph, classes: np.ndarray, codes: str, probabilities: str) -> dict[str, Output]:
    labels = _labels(classes)
    return {
        "prediction": (graph.Gather(labels, codes), helper.np_dtype_to_tensor_dtype(labels.dtype), []),
        "probabilities": (probabilities, DOUBLE, [len(labels)]),
    }


def assembled(graph: Graph, inputs: list[Input], outputs: dict[str, Output]) -> ModelProto:
    rows: Any = "rows" if inputs else 1
    declared = [
        helper.make_tensor_value_info(graph.Identity(value, output=name), kind, [rows, *shape])
        for name, (value, kind, shape) in outputs.items()
    ]
    given = [helper.make_tensor_value_info(given.name, given.type, [rows], given.meaning) for given in inputs]
    return helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "treejit", given, declared, graph.constants),
        opset_imports=[helper.make_opsetid(*opset) for opset in graph.opsets.items()],
        producer_name="treejit",
    )


def _by_operator(graph: Graph, model: Portable, inputs: list[Input]) -> tuple[str, str | None]:
    """The raw outputs, and a single tree's leaves."""
    ensemble, nodes = model.ensemble, model.ensemble.nodes
    operator = TreeOperator(graph, nodes, inputs)
    if isinstance(model.trees, Tree):
        leaves = graph.Cast(operator.leaves(nodes), to=INT)
        return graph.Gather(nodes.value, graph.Reshape(leaves, [-1])), leaves
    if model.classes is not None and model.sums_to_one and nodes.value.shape[1] == 2:  # One class tells the other.
        later = operator.raw(replace(ensemble, nodes=replace(nodes, value=nodes.value[:, 1:]), base=ensemble.base[1:]))
        later = graph.Add(later, ensemble.base[1:])
        return graph.Concat(graph.Sub(1.0, later), later, axis=1), None
    return graph.Add(operator.raw(ensemble), ensemble.base), None


def _by_loop(graph: Graph, model: Portable, inputs: list[Input]) -> tuple[str, str | None]:
    """As `_by_operator`, for any trees. Rows go a block at a time."""
    ensemble, nodes, n_outputs = model.ensemble, model.ensemble.nodes, len(model.ensemble.base)
    n_trees, values, has_leaves = len(ensemble), nodes.value * ensemble.scale, isinstance(model.trees, Tree)
    columns = [given.keys(graph, np.unique(nodes.cut[nodes.feature == given.feature])) for given in inputs]
    table = graph.stacked(columns)
    keys = graph.Reshape(graph.Transpose(table), [-1])
    walk = Walk(graph, ensemble, inputs, model.stops, model.blends)

    def predict(rows: str) -> list[str]:
        """There is a cursor for each tree and row, in that order."""
        shape = graph.Concat([n_trees], graph.Shape(rows), axis=0)
        starts = graph.Reshape(graph.Expand(graph.Mul(rows, len(columns)), shape), [-1])
        roots = graph.Reshape(graph.Expand(ensemble.starts[:-1, None], shape), [-1])
        ends = None if model.blends else walk.ends(keys, starts, roots)
        found = graph.Gather(values, ends) if ends else walk.values(keys, starts, roots, values)
        found = graph.Reshape(found, [n_trees, -1])
        if values.shape[1] == n_outputs:
            sums = graph.Reshape(graph.ReduceSum(found, [0]), [-1, n_outputs])
        else:
            sums = graph.Transpose(graph.MatMul(np.eye(n_outputs)[:, np.arange(n_trees) % n_outputs], found))
        if has_leaves and model.stops:
            ends = Walk(graph, ensemble, inputs, stops=False, blends=False).ends(keys, starts, roots)
        return [sums, graph.Unsqueeze(ends, [1])] if has_leaves else [sums]

    block = max(min(CURSORS // n_trees, MOST_BLENDED // nodes.n_leaves if model.blends else CURSORS), 1)
    widths = [(DOUBLE, n_outputs), (INT, 1)][: 1 + has_leaves]
    sums, *leaves = _in_blocks(graph, graph.Gather(graph.Shape(table), 1), block, predict, widths)
    return graph.Add(sums, ensemble.base.astype(np.float64)), next(iter(leaves), None)


def _in_blocks(
    graph: Graph, n_rows: str, most: int, predict: Callable[[str], list[str]], widths: Sequence[tuple[int, int]]
) -> list[str]:
    """`predict` takes row numbers. A loop's results must all have one shape, so the last block is padded."""
    n_blocks = graph.Div(graph.Add(n_rows, most - 1), most)
    block = graph.Div(graph.Sub(graph.Add(n_rows, n_blocks), 1), graph.Max(n_blocks, 1))

    def step(trip: str) -> list[Any]:
        rows = graph.Add(graph.Range(0, block, 1), graph.Mul(trip, block))
        return [True, *predict(graph.Min(rows, graph.Sub(n_rows, 1)))]

    stacks = graph.loop(n_blocks, [], step, [(kind, [None, width]) for kind, width in widths])
    return [
        graph.Slice(graph.Reshape(stack, [-1, width]), [0], graph.Unsqueeze(n_rows, [0]))
        for stack, (_, width) in zip(stacks, widths, strict=True)
    ]


def _linked(graph: Graph, raw: str, link: str) -> str:
    if link == "logistic":
        return graph.Softmax(graph.Mul(raw, [0.0, 1.0]), axis=1)
    if link == "softmax":
        return graph.Softmax(raw, axis=1)
    return graph.Exp(raw) if link == "exp" else raw


def _labels(classes: np.ndarray) -> np.ndarray:
    kind = common_type(classes)
    if kind == "mixed":
        raise ValueError(
            "The target mixes types, such as text and numbers, and an ONNX output has one type. "
            "Convert it with Series.astype('str') and fit again."
        )
    if kind in ("number", "integer", "boolean"):
        return np.array(classes.tolist()) if classes.dtype == object else classes
    return np.array([checked_text(str(as_level(label)), "ONNX") for label in classes], object)
