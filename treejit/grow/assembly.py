"""Turns the node records that growers leave, in the order of their work, into flat trees."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from treejit.data.columns import Column, NumberColumn
from treejit.data.schema import Schema
from treejit.grow.kernels.layout import Flat, lay_out
from treejit.primitives.keys import MISSING
from treejit.runtime.memory import SPAN_DTYPES
from treejit.tree.flat import LEAF, LEVEL_FIELDS, Tree, offsets

CutPlacer = Callable[[Column, np.ndarray, np.ndarray, np.ndarray], np.ndarray]  # column, feature, low, high
ONE_GROWER = np.zeros(1, np.int64)
FLAT_DTYPES = {name: SPAN_DTYPES[hint] for name, hint in Flat.fields.items()}


def assemble(growers: Sequence[Any], schema: Schema, order: np.ndarray, place_cuts: CutPlacer | None = None) -> Tree:
    """`order` gives the feature of each of the growers' columns."""
    nodes, values, routes = (_joined(growers, name) for name in ("nodes", "values", "routes"))
    firsts = offsets(np.array([len(grower.nodes) for grower in growers]))[:-1]
    return tree_of(nodes, values, routes, schema, order, place_cuts, firsts)


def tree_of(
    nodes: Any,
    values: np.ndarray,
    routes: np.ndarray,
    schema: Schema,
    order: np.ndarray,
    place_cuts: CutPlacer | None = None,
    firsts: np.ndarray = ONE_GROWER,
) -> Tree:
    """With no `place_cuts`, a node's `low` is its cut already, as in an ensemble."""
    shapes = {"value": (len(nodes), len(values) // len(nodes))} | dict.fromkeys(LEVEL_FIELDS, (len(routes),))
    arrays = {name: np.empty(shapes.get(name, len(nodes)), dtype) for name, dtype in FLAT_DTYPES.items()}
    lay_out(nodes, values, routes, firsts, np.append(LEAF, order), np.empty(5 * len(nodes), np.int64), Flat(**arrays))
    feature = arrays["feature"]
    cut = arrays["cut"]
    threshold = arrays["threshold"]
    high = arrays.pop("high")
    if place_cuts or not all(isinstance(column, NumberColumn) or column.n_levels for column in schema.columns):
        for column, chosen in by_kind(schema, feature, high != MISSING):
            if place_cuts:
                cut[chosen] = place_cuts(column, feature[chosen], cut[chosen], high[chosen])
            threshold[chosen] = column.as_floats(cut[chosen])
    return Tree(**arrays, unshrunk=np.empty((len(nodes), 0)))


def _joined(growers: Sequence[Any], buffer: str) -> Any:
    parts = [getattr(grower, buffer).span() for grower in growers]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def by_kind(schema: Schema, feature: np.ndarray, wanted: np.ndarray) -> Iterator[tuple[Column, np.ndarray]]:
    """Groups the wanted places by the column that reads their keys. All plain numbers share one."""
    owners = np.array([LEAF if isinstance(c, NumberColumn) else i for i, c in enumerate(schema.columns)])[feature]
    for owner in (np.flatnonzero(np.bincount(owners[wanted] + 1)) - 1).tolist():
        yield NumberColumn(None) if owner == LEAF else schema.columns[owner], np.flatnonzero(wanted & (owners == owner))
