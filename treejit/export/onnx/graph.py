"""Writes ONNX nodes as Python calls: `graph.Add(x, 1)` adds a node and returns the name of its output."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from onnx import AttributeProto, TensorProto, helper, numpy_helper

INT, DOUBLE, BOOL, TEXT = TensorProto.INT64, TensorProto.DOUBLE, TensorProto.BOOL, TensorProto.STRING
ML = "ai.onnx.ml"
MOST_BYTES = 2**31 - 2**27  # Protobuf stops at 2 GiB.


class Graph:
    def __init__(self, taken: Collection[str]) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._fresh = (name for number in count() if (name := f"_{number}") not in taken)
        self._n_bytes = 0
        self.opsets = {"": 18, ML: 3}  # The lowest that serve, so that older runtimes can open the graph.

    def __getattr__(self, operator: str) -> Callable[..., str]:
        return partial(self.node, operator)

    def node(self, operator: str, *inputs: Any, output: str | None = None, **attributes: Any) -> str:
        """An input is the name of a value, or a constant."""
        output = output or next(self._fresh)
        self.nodes.append(helper.make_node(operator, list(map(self.name_of, inputs)), [output], **attributes))
        return output

    def name_of(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        self._make_room(array.nbytes)
        self.constants.append(numpy_helper.from_array(array, next(self._fresh)))
        return self.constants[-1].name

    def _make_room(self, n_bytes: int) -> None:
        self._n_bytes += n_bytes
        if self._n_bytes > MOST_BYTES:
            raise ValueError("An ONNX file holds at most 2 GB, and this model needs more. Use fewer or smaller trees.")

    def stacked(self, vectors: Sequence[str]) -> str:
        """A matrix with these as its rows. Without any, it holds one 0."""
        return self.Concat(*(self.Unsqueeze(vector, [0]) for vector in vectors or [self.name_of([0.0])]), axis=0)

    def tree_ensemble(
        self, table: str, n_targets: int, lists: dict[str, np.ndarray], tensors: dict[str, np.ndarray]
    ) -> str:
        """`lists` and `tensors` are the operator's attributes of those two types."""
        self.opsets[ML] = 5
        output = self.TreeEnsemble(table, domain=ML, n_targets=n_targets)
        attributes = [helper.make_attribute(name, numpy_helper.from_array(array)) for name, array in tensors.items()]
        for name, array in lists.items():  # make_attribute would check each item's type in Python.
            attributes.append(AttributeProto(name=name, type=AttributeProto.INTS, ints=array.astype(int).tolist()))
        self._make_room(sum(attribute.ByteSize() for attribute in attributes))
        self.nodes[-1].attribute.extend(attributes)
        return output

    def take(self, vector: Any, places: str) -> str:
        return self.GatherElements(vector, places)  # Several times quicker than Gather in onnxruntime.

    def ascending(self, table: str, width: int) -> str:
        """The table with each of its rows sorted."""
        names = [next(self._fresh), next(self._fresh)]
        self.nodes.append(helper.make_node("TopK", [table, self.name_of([width])], names, axis=1, largest=0))
        return names[0]

    def look_up(self, values: str, table: dict[Any, int], default: int, text: bool = False) -> str:
        keys = {"keys_strings" if text else "keys_int64s": list(table)}
        return self.LabelEncoder(values, domain=ML, values_int64s=list(table.values()), default_int64=default, **keys)

    def loop(
        self,
        trips: Any,
        start: Sequence[tuple[str, int]],
        step: Callable[..., Sequence[Any]],
        stacked: Sequence[tuple[int, list[int | None]]] = (),
    ) -> list[str]:
        """Call `step(trip, *vectors)`, which returns whether to go on, the next vectors, and values to stack.

        `start` has each vector with its type; `stacked` the types and shapes. Returns the last vectors and the stacks.
        """
        outer, self.nodes = self.nodes, []
        shapes: list[Any] = [(INT, []), (BOOL, []), *((kind, [None]) for _, kind in start)]
        inputs = [helper.make_tensor_value_info(next(self._fresh), *shape) for shape in shapes]
        results = step(inputs[0].name, *(vector.name for vector in inputs[2:]))
        outputs = [
            helper.make_tensor_value_info(self.Identity(result), *shape)
            for result, shape in zip(results, [*shapes[1:], *stacked], strict=True)
        ]
        body, self.nodes = helper.make_graph(self.nodes, next(self._fresh), inputs, outputs), outer
        names = [next(self._fresh) for _ in outputs[1:]]
        given = [self.name_of(trips), self.name_of(True), *(vector for vector, _ in start)]
        self.nodes.append(helper.make_node("Loop", given, names, body=body))
        return names
