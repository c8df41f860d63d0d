"""Pairs each partition of X with the same rows of y and of the weights."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from treejit.data.tables import is_dask
from treejit.distributed.sources import refuse_converted_objects, shuffles
from treejit.distributed.tasks import compute, dask_module, each
from treejit.tree.flat import offsets

ONE_TABLE = "Take both from one table, as in fit(table.drop(columns='target'), table['target'])."


class Part(NamedTuple):
    X: Any
    y: Any
    sample_weight: Any = None


def is_frame(collection: Any) -> bool:
    """A DataFrame or a Series, and not an array."""
    return hasattr(type(collection), "divisions")


def whole_rows(X: Any) -> Any:
    """X, with all its columns in each partition."""
    if not _has_rows(X) or X.ndim != 2:
        raise ValueError(
            "X must be a Dask DataFrame or a two-dimensional Dask array. For one column, use X.to_frame()."
        )
    return X if is_frame(X) else X.rechunk({1: -1})


def paired_partitions(X: Any, y: Any, sample_weight: Any) -> list[Any]:
    """Lazily, a `Part` for each partition of X."""
    X = whole_rows(X)
    vectors = {"y": y} if sample_weight is None else {"y": y, "sample_weight": sample_weight}
    for name, vector in vectors.items():
        if not _has_rows(vector):
            raise ValueError(f"X is a Dask collection, so {name} must be a Dask Series or array. {ONE_TABLE}")
    for own in filter(is_frame, (X, *vectors.values())):
        refuse_converted_objects(own)
    if all(is_frame(own) and own.npartitions == X.npartitions for own in (X, *vectors.values())):
        # As one expression, so that the files are read once for all three.
        options = {"enforce_metadata": False, "align_dataframes": False, "transform_divisions": False}
        return _delayed(X.map_partitions(_pair, *vectors.values(), meta=pd.Series(), **options))
    parts = _delayed(X)
    vector_parts = {name: _delayed(vector) for name, vector in vectors.items()}
    for name, own in vector_parts.items():
        if shuffles(own) != shuffles(parts):
            raise ValueError(
                f"X and {name} do not come out of the same shuffle (a sort, merge, groupby or set_index), so their "
                "rows may be in different orders. Pass the columns of one DataFrame, without .values, to_dask_array "
                "or repartition. Or persist that DataFrame before you take them from it."
            )
    ends = _ends(X, parts)
    divided = [_divided_at(ends, vector, vector_parts[name], name) for name, vector in vectors.items()]
    return each(_pair_by_place, parts, *divided)


def _has_rows(collection: Any) -> bool:
    return is_dask(collection) and hasattr(type(collection), "ndim") and collection.ndim > 0


def _delayed(collection: Any) -> list[Any]:
    if not is_frame(collection):
        by_rows = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
        return by_rows.to_delayed(optimize_graph=False).ravel().tolist()
    # All of Dask's optimisation but the step that joins small files, which would join X's and y's differently.
    optimised = collection.simplify().expr.lower_completely().fuse()
    return dask_module("dask.dataframe.dask_expr").new_collection(optimised).to_delayed(optimize_graph=False)


def _ends(collection: Any, parts: list[Any]) -> np.ndarray:
    """The place of each partition's first row, and then the number of rows."""
    is_known = not is_frame(collection) and not np.isnan(collection.shape[0])
    return offsets(np.array(collection.chunks[0] if is_known else compute(each(len, parts))))


def _divided_at(ends: np.ndarray, vector: Any, parts: list[Any], name: str) -> list[Any]:
    own = _ends(vector, parts)
    if own[-1] != ends[-1]:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: {ends[-1]:,} and {own[-1]:,}. {ONE_TABLE}"
        )
    if np.array_equal(own, ends):
        return parts
    pieces = []
    skipped = []
    for start, stop in pairwise(ends):
        first = min(own.searchsorted(start, side="right"), len(parts)) - 1
        pieces.append(parts[first : max(own.searchsorted(stop), first + 1)])
        skipped.append(start - own[first])
    return each(_cut, pieces, skipped, np.diff(ends))


def _cut(pieces: list[Any], n_skipped: int, n_rows: int) -> Any:
    taken = []
    for piece in pieces:
        taken.append(getattr(piece, "iloc", piece)[n_skipped : n_skipped + n_rows])
        n_skipped = 0
        n_rows = n_rows - len(taken[-1])
    taken = [piece for piece in taken if len(piece)] or taken[:1]  # An empty one may have another dtype.
    return pd.concat(taken) if hasattr(taken[0], "iloc") else np.concatenate(taken)


def _pair(X: Any, *vectors: Any) -> Part:
    for name, vector in zip(Part._fields[1:], vectors, strict=False):
        if len(vector) != len(X):
            raise ValueError(
                f"X and {name} have inconsistent numbers of samples in a partition: {len(X):,} and {len(vector):,}. "
                f"{ONE_TABLE} Filter, sort or persist that table, and not each of them."
            )
    return Part(X, *vectors)


def _pair_by_place(X: Any, *vectors: Any) -> Part:
    """Tables that are divided differently may be in different orders too, which only their index can show."""
    part = _pair(X, *vectors)
    for name, vector in zip(Part._fields[1:], vectors, strict=False):
        if len(X) and hasattr(X, "index") and hasattr(vector, "index") and not X.index.equals(vector.index):
            raise ValueError(
                f"{name} has another index than X, so it is unclear which rows belong together. {ONE_TABLE} "
                f"To pair them by position, pass {name}.values."
            )
    return part
