"""Takes a DataFrame, an Arrow or polars table, an array or a sparse matrix apart into named columns."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csc_array, issparse

from treejit.extras import import_extra

# A smaller sparse matrix is held as plain columns: they take a few megabytes, and need no kernels of their own.
PACKED_FROM_CELLS = 2**20


@dataclass
class Table:
    names: list[Hashable]
    n_rows: int
    column: Callable[[int], Any]  # By position. Nothing is converted until it is asked for.
    named: bool = True
    index: pd.Index | None = None
    is_packed: bool = False  # Whether its columns must be packed, one by one, to fit in memory.
    with_gaps: "Table | None" = None  # For a sparse matrix: the same, with NaN and not 0 for its absent cells.

    def take(self, rows: np.ndarray) -> "Table":
        return replace(
            self,
            n_rows=len(rows),
            column=lambda position: self.column(position).take(rows),
            index=None,
            with_gaps=self.with_gaps and self.with_gaps.take(rows),
        )


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__")


def refuse_dask(rows: Any, name: str) -> None:
    if is_dask(rows):
        raise TypeError(
            f"{name} is a Dask collection, and this call needs its rows in memory. Pass a part that fits, "
            "such as its .sample(frac=0.01).compute()."
        )


def read_table(X: Any) -> Table:
    if isinstance(X, pd.DataFrame):
        # The public accessors build a Series for each column, which costs more than predicting a row does.
        return Table(_names(X.columns), len(X.index), X._get_column_array, index=X.index)
    refuse_dask(X, "X")
    if issparse(X):
        return _read_sparse(X)
    if type(X).__name__ == "LazyFrame":
        raise TypeError("X is a polars LazyFrame, whose rows are not computed yet. Pass X.collect().")
    if isinstance(X, str | os.PathLike):
        raise TypeError(f"X must be a table, not {X!r:.80}. If that is a file, read it first, as with pandas.read_csv.")
    polars = sys.modules.get("polars")
    if polars and isinstance(X, polars.DataFrame):
        return Table(X.columns, X.height, lambda position: _polars_column(X.to_series(position)))
    if hasattr(X, "__arrow_c_stream__") and len(getattr(X, "shape", (0, 0))) == 2:
        return _read_arrow(X)
    array = _as_array(X)
    if isinstance(X, Mapping) or (array.ndim == 1 and len(array) and isinstance(array[0], Mapping)):
        raise TypeError(
            f"X is a {'dict' if isinstance(X, Mapping) else 'list of dicts'}, and must be a table. "
            "Pass pandas.DataFrame(X), or use predict_one for one row given as a dict."
        )
    _check_dimensions(array)
    return Table(list(range(array.shape[1])), len(array), lambda position: array[:, position], named=False)


def _check_dimensions(array: Any) -> None:
    if array.ndim != 2:
        raise ValueError(
            f"X must be a table with rows and columns, but it has {array.ndim} dimension(s). Reshape your data: "
            "X.to_frame() or X.reshape(-1, 1) for one column, or use predict_one for one row."
        )


def _read_sparse(X: Any) -> Table:
    _check_dimensions(X)
    n_rows, n_columns = X.shape

    @cache
    def by_column() -> Any:
        matrix = csc_array(X)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()  # It may share the caller's arrays.
            matrix.sum_duplicates()
        return matrix

    def column(position: int, absent: Any = False) -> np.ndarray:
        matrix = by_column()
        own = slice(matrix.indptr[position], matrix.indptr[position + 1])
        values = np.full(n_rows, absent, np.result_type(matrix.dtype, type(absent)))
        values[matrix.indices[own]] = matrix.data[own]
        return values

    is_packed = n_rows * n_columns >= PACKED_FROM_CELLS
    table = Table(list(range(n_columns)), n_rows, column, named=False, is_packed=is_packed)
    return replace(table, with_gaps=replace(table, column=partial(column, absent=np.float32("nan"))))


def _names(columns: pd.Index) -> list[Hashable]:
    if isinstance(columns, pd.MultiIndex) or not columns.hasnans:
        return columns.tolist()
    return [None if blank else name for name, blank in zip(columns, columns.isna(), strict=True)]  # NaN != NaN


def _as_array(X: Any) -> np.ndarray:
    if isinstance(X, list | tuple):  # NumPy would round large integers, and make numbers beside text into text.
        return np.array(X, dtype=object)
    if isinstance(X, np.ma.MaskedArray):
        blank = np.array(None, X.dtype if X.dtype.kind in "fmM" else object)
        return np.where(np.ma.getmaskarray(X), blank, X.data)
    return np.asarray(X)


def _read_arrow(X: Any) -> Table:
    pa = import_extra("pyarrow", "arrow", "Reading an Arrow or polars table")
    table = pa.table(X)
    saved_index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    table = table.drop_columns([name for name in table.column_names if name in saved_index])

    def column(position: int) -> Any:
        field = table.field(position)
        # polars marks every Enum as ordered, though most are only a fixed list of levels.
        if pa.types.is_dictionary(field.type) and any(key.startswith(b"_PL_ENUM") for key in field.metadata or ()):
            unordered = pa.dictionary(field.type.index_type, field.type.value_type)
            chunks = table.column(position).chunks
            return pa.chunked_array(
                [pa.DictionaryArray.from_arrays(c.indices, c.dictionary) for c in chunks], unordered
            )
        return table.column(position)

    return Table(table.column_names, table.num_rows, column)


def is_polars_only(vector: Any) -> bool:
    """Whether this is a polars Series of a type that Arrow and NumPy lack."""
    return str(getattr(vector, "dtype", None)) in ("Object", "Int128", "UInt128")


def _polars_column(series: Any) -> Any:
    if is_polars_only(series) or series.dtype.is_nested():
        return np.fromiter(series.to_list(), object, len(series))
    return _read_arrow(series.to_frame()).column(0)


def refuse_repeats(names: Iterable[Hashable]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"X has more than one column named {listed(repeated)}. Rename or drop the duplicates.")


def listed(items: list[Any], most: int = 10) -> str:
    return ", ".join(map(repr, items[:most])) + (f" and {len(items) - most} more" if len(items) > most else "")
