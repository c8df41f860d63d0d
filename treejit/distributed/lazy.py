"""Lets a method that maps rows to rows take a Dask collection, and return one."""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from treejit.data.columns import CategoryColumn, Column
from treejit.data.tables import is_dask
from treejit.distributed.partitions import is_frame, whole_rows
from treejit.distributed.sources import refuse_converted_objects
from treejit.distributed.tasks import Parcel, shared
from treejit.predict.several import refuse_several

F = TypeVar("F", bound=Callable[..., Any])


def by_partition(method: F) -> F:
    @functools.wraps(method)
    def call(self: Any, X: Any, *args: Any, **options: Any) -> Any:
        if is_dask(X):
            return _lazily(self, method.__name__, X, args, options)
        return method(self, X, *args, **options)

    return cast(F, call)


@dataclass(frozen=True)
class Call:
    """A model's method, with all its arguments but the rows."""

    model: Any
    name: str
    args: tuple[Any, ...]
    options: dict[str, Any]

    def on_array(self, rows: Any) -> np.ndarray:
        return np.asarray(getattr(self.model, self.name)(rows, *self.args, **self.options))

    def on_frame(self, rows: pd.DataFrame) -> Any:
        result = self.on_array(rows)
        dtype = self._text_dtype() if result.dtype.kind in "OU" else None
        if result.ndim == 1:
            return pd.Series(result, rows.index, dtype, self.name, copy=False)
        return pd.DataFrame(result, rows.index, self._column_names(result.shape[1]), dtype, copy=False)

    def _text_dtype(self) -> Any:
        """Inferred, it would differ for an empty partition. And Dask cannot write a column of objects to Parquet."""
        is_text = self.name == "transform" or all(isinstance(label, str) for label in self.model.classes_)
        return "string[pyarrow]" if is_text else object

    def _column_names(self, n_columns: int) -> list[str]:
        """As text, since Parquet takes no other names."""
        if self.name == "apply":
            return list(map(str, range(n_columns)))
        if self.name == "predict_quantiles":
            return list(map(str, self.args[0] if self.args else self.options["quantiles"]))
        if self.name == "predict":
            return list(map(str, self.model.ensemble_.quantiles))
        return list(map(str, self.model.schema_.names if self.name == "transform" else self.model.classes_))


def _expects_text(column: Column) -> bool:
    return isinstance(column, CategoryColumn) and all(isinstance(level, str) for level in column.levels)


def _lazily(model: Any, name: str, X: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    model._require_fit()
    if several := model._several():
        refuse_several(several)
    X = whole_rows(X)
    model = copy.copy(model)  # A later fit must not change the result.
    model.n_jobs = model.n_jobs or 1  # Dask's threads already take the cores.
    call = Call(model, name, args, options)
    # Dask is shown the result for no rows. So a wrong table fails here, and not later.
    if is_frame(X):
        columns = model.schema_.columns
        refuse_converted_objects(X, [c.name for c in columns if c.kind != Column.kind and not _expects_text(c)])
        return X.map_partitions(_on_frame, shared(call), meta=call.on_frame(X._meta), enforce_metadata=False)
    example = call.on_array(np.empty((0, X.shape[1]), X.dtype))
    shape = {"drop_axis": 1} if example.ndim == 1 else {"chunks": (X.chunks[0], example.shape[1:])}
    return X.map_blocks(_on_array, shared(call), dtype=example.dtype, meta=example, **shape)


def _on_array(rows: Any, call: Parcel) -> np.ndarray:
    return call.content.on_array(rows)


def _on_frame(rows: pd.DataFrame, call: Parcel) -> Any:
    return call.content.on_frame(rows)
