"""Reads a request for partial dependence, and puts the answer into tables."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable, is_list_like

from treejit.data.offsets import without_offsets
from treejit.data.schema import Schema
from treejit.data.spelling import with_look_alikes
from treejit.data.tables import Table
from treejit.data.values import read_values
from treejit.export.portable import Portable
from treejit.models.parameters import check_integer, check_number
from treejit.models.questions import class_code, event_code
from treejit.predict.dependence import Curves, TreeTracer
from treejit.predict.single import within_one
from treejit.primitives.keys import Columns
from treejit.views.grids import as_series, grid_of

if TYPE_CHECKING:
    from treejit.models.inspection import Inspection


class Question:
    """How the predictions for a table depend on one or two of its columns."""

    def __init__(
        self,
        model: "Inspection",
        X: Any,
        column: Any,
        sample_weight: Any,
        resolution: Any,
        percentiles: Any,
        custom_values: Any,
    ) -> None:
        model._require_fit()
        table, target = model._read_holdout(X, None, sample_weight)
        if table is None or target is None or not table.n_rows:
            raise ValueError("Partial dependence is a mean over the rows of X, and it has none.")
        self.model, self.table = model, table
        self.weights = np.ones(table.n_rows) if target.weights is None else target.weights
        self.features = _features(model.schema_.names, column)
        self.grids = _grids(model, table, self.features, resolution, percentiles, custom_values)
        self.points = self._points()
        self.curves = model._curves(table, self.features, self.points)
        self.labels = model._output_labels()

    def outputs(self, event: Any) -> list[int]:
        """Those to show where one is best: the event's, if there is one."""
        code = event_code(self.model, event)
        return list(range(len(self.labels))) if code is None else [code]

    def average(self) -> np.ndarray:
        """(points, outputs). With two columns, the second runs fastest."""
        return self._sound(self.curves.average(self.weights, self.model._threads()))

    def individual(self, outputs: list[int], most_rows: int | None = None) -> np.ndarray:
        """(points, outputs, rows). With `most_rows`, the rows are drawn by their weight."""
        curves = self.curves
        if most_rows is not None and most_rows < self.table.n_rows:
            size = min(most_rows, int(np.count_nonzero(self.weights)))
            chances = self.weights / self.weights.sum()
            rows = np.sort(np.random.default_rng(0).choice(self.table.n_rows, size, replace=False, p=chances))
            curves = self.model._curves(self.table.take(rows), self.features, self.points)
        return self._sound(curves.individual(outputs, self.model._threads()))

    def average_table(self, event: Any) -> pd.DataFrame:
        if len(self.grids) == 1:
            code = class_code(self.model, event)
            table = pd.DataFrame(self.average(), self.grids[0], self.labels)
            return table if code is None else table.iloc[:, [code]]
        outputs, (first, second) = self.outputs(event), self.grids
        average = self.average()[:, outputs].reshape(len(first), len(second), -1)
        return self._table(average.transpose(0, 2, 1), first, outputs, second)

    def individual_table(self, event: Any) -> pd.DataFrame:
        outputs = self.outputs(event)
        index = self.grids[0] if len(self.grids) == 1 else pd.MultiIndex.from_product(self.grids)
        rows = pd.RangeIndex(self.table.n_rows) if self.table.index is None else self.table.index
        return self._table(self.individual(outputs), index, outputs, rows)

    def _table(self, figures: np.ndarray, index: pd.Index, outputs: list[int], columns: pd.Index) -> pd.DataFrame:
        """`figures` is (index, outputs, columns). Several outputs are an outer level of the columns."""
        tables = [pd.DataFrame(figures[:, place], index, columns) for place in range(len(outputs))]
        return tables[0] if len(tables) == 1 else pd.concat(tables, axis=1, keys=self.labels[outputs])

    def _sound(self, figures: np.ndarray) -> np.ndarray:
        return within_one(figures) if self.model._classifies else figures

    def _points(self) -> Table:
        places = np.indices([len(grid) for grid in self.grids]).reshape(len(self.grids), -1)
        first_row = self.table.take(np.zeros(places.shape[1], np.intp))
        positions = self.model._locate(self.table, self.features)
        varied = {
            positions[feature]: grid.array.take(own)
            for feature, grid, own in zip(self.features, self.grids, places, strict=True)
        }
        return replace(first_row, column=lambda at: varied[at] if at in varied else first_row.column(at))


def tree_curves(
    model: Portable, table: Table, features: list[int], points: Table, n_threads: int, owner: str
) -> Curves:
    ensemble, schema = model.ensemble, model.schema
    used = ensemble.nodes.features_used.tolist()
    varied = [feature for feature in features if feature in used]
    grid = schema.encode(points, varied, 1, owner)
    # The offset comes with the rows, unless it is what the grid varies.
    row_offset, point_offset = (None, ensemble.offset) if ensemble.offset in features else (ensemble.offset, None)
    columns, by_row = _encode(schema, table, used, row_offset, n_threads, owner)
    by_point = _encode(schema, points, [], point_offset, 1, owner)[1]
    tracer = TreeTracer(ensemble, schema, varied, grid, model.stops, model.blends)

    def predictions(rows: slice, sums: np.ndarray, own: slice) -> np.ndarray:
        raw = ensemble.scale * sums[own] + ensemble.base[:, None]
        if by_row is not None:
            raw += by_row[rows]
        if by_point is not None:
            raw += by_point[own, None, None]
        if ensemble.link == "identity":
            return raw if model.sums_to_one else raw / raw.sum(axis=1, keepdims=True)
        results = ensemble.result(raw.transpose(0, 2, 1).reshape(-1, raw.shape[1]))
        return results.reshape(len(raw), raw.shape[2], -1).transpose(0, 2, 1)

    def of_rows(rows: slice) -> Callable[[slice], np.ndarray]:
        return partial(predictions, rows, tracer.sums(columns, rows))

    # If the prediction is just the sum of the trees, the mean can be taken in the leaves.
    is_sum = ensemble.link == "identity" and model.sums_to_one and ensemble.offset is None
    n_outputs = len(ensemble.base) if model.classes is None else len(model.classes)
    return Curves(table.n_rows, points.n_rows, n_outputs, of_rows, partial(tracer.raw_sum, columns) if is_sum else None)


def _encode(
    schema: Schema, table: Table, features: list[int], offset: int | None, n_threads: int, owner: str
) -> tuple[Columns, np.ndarray | None]:
    """These features, and the offset's numbers if there is one."""
    read = features if offset is None else [*features, offset]
    return without_offsets(schema.encode(table, read, n_threads, owner), schema, offset)


def series_of(model: "Inspection", table: Table, feature: int, position: int) -> pd.Series:
    column = model.schema_.columns[feature]
    return as_series(read_values(table.column(position), column.name), column.kind == "category")


def _features(names: list[Any], column: Any) -> list[int]:
    is_one_name = not is_list_like(column) or (is_hashable(column) and column in names)
    asked = [column] if is_one_name else list(column)
    if absent := [name for name in asked if name not in names]:
        raise ValueError(f"The model has no column {with_look_alikes(absent, names, 'it has')}.")
    if len(asked) not in (1, 2) or len(set(asked)) < len(asked):
        raise ValueError(f"column must be one name, or a list of two different ones, not {column!r}.")
    return [names.index(name) for name in asked]


def _grids(
    model: "Inspection", table: Table, features: list[int], resolution: Any, percentiles: Any, custom_values: Any
) -> list[pd.Index]:
    resolution = check_integer("grid_resolution", resolution, 2)
    ends = [check_number("percentiles", end, 0, 1) for end in np.ravel(percentiles).tolist()]
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ValueError(f"percentiles must be a lower and a higher share, such as (0.05, 0.95), not {percentiles!r}.")
    names = [model.schema_.names[feature] for feature in features]
    custom = {} if custom_values is None else custom_values
    if not isinstance(custom, Mapping) or not custom.keys() <= set(names):
        raise ValueError(f"custom_values must be a dict from {' or '.join(map(repr, names))} to a list of values.")
    grids = []
    positions = model._locate(table, features)
    for name, feature in zip(names, features, strict=True):
        series = series_of(model, table, feature, positions[feature])
        if name not in custom:
            grid = grid_of(series, resolution, (ends[0], ends[1]))
        elif is_list_like(custom[name]) and len(custom[name]):
            are_levels = isinstance(series.dtype, pd.CategoricalDtype)
            grid = pd.Index(list(custom[name]), dtype=object if are_levels else None, tupleize_cols=False)
            if grid.dtype == object and series.dtype.kind in "iuf":  # None among numbers.
                grid = pd.Index(as_series(read_values(grid.to_numpy(), name), False))
        else:
            raise ValueError(f"custom_values must give column {name!r} a list of at least one value.")
        grids.append(grid.set_names([name]))
    return grids
