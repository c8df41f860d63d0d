"""The types in public signatures."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
import pandas as pd


class ArrowStream(Protocol):
    """An Arrow or polars table or column."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class DaskCollection(Protocol):
    def __dask_graph__(self) -> Any: ...


class HasArray(Protocol):
    def __array__(self) -> np.ndarray: ...


class SparseMatrix(Protocol):
    def tocsc(self) -> Any: ...


class Splitter(Protocol):
    """One of scikit-learn's cross-validators."""

    def split(self, X: Any, y: Any) -> Iterable[tuple[Any, Any]]: ...


TableLike: TypeAlias = pd.DataFrame | HasArray | SparseMatrix | Sequence[Any] | ArrowStream | DaskCollection
ColumnLike: TypeAlias = pd.Series | HasArray | Sequence[Any] | ArrowStream | DaskCollection

CategoricalFeatures: TypeAlias = Iterable[Hashable] | None
ClassWeight: TypeAlias = Literal["balanced"] | Mapping[Any, float] | Sequence[Mapping[Any, float]] | None
ForestClassWeight: TypeAlias = Literal["balanced_subsample"] | ClassWeight
Folds: TypeAlias = int | Splitter | Iterable[tuple[Any, Any]] | None
InteractionGroups: TypeAlias = Literal["pairwise", "no_interactions"] | Sequence[Iterable[Hashable]] | None
LossFunction: TypeAlias = Callable[[np.ndarray, np.ndarray], tuple[Any, Any]]
MaxFeatures: TypeAlias = Literal["sqrt", "log2"] | float | None
Monotonic: TypeAlias = Mapping[Any, int] | ColumnLike | None
Observations: TypeAlias = Literal["auto", "rows", "counts", "distinct"]
OutOfBagScore: TypeAlias = bool | Callable[[np.ndarray, np.ndarray], float]
Seed: TypeAlias = int | np.random.RandomState | None
Trend: TypeAlias = Literal["auto", "ascending", "descending", "monotonic", "peak", "valley"] | None
SqlDialect: TypeAlias = Literal["duckdb", "sqlite", "postgres", "mysql", "spark", "snowflake", "bigquery", "tsql"]
