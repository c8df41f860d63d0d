"""Finds the steps behind a Dask collection that change its rows without a word."""

from collections.abc import Collection, Hashable, Iterator
from typing import Any

import pandas as pd
from pandas.api.types import infer_dtype

from treejit.data.spelling import warn
from treejit.data.values import Levels, first_present, read_values
from treejit.distributed.tasks import dask_module

# How the keys of Dask's shuffles on disk and between workers begin. Both leave rows in their order of arrival.
SHUFFLE_KEYS = ("zpartd-", "shuffle-transfer-", "hash-join-transfer-")
RENAMING_STEPS = ("RenameFrame", "RenameSeries", "ColumnsSetter", "AddPrefix", "AddSuffix", "ToFrame")
REMEDY = (
    "Give it a dtype of its own, such as 'boolean', 'Float64' or 'datetime64[us]', before Dask reads it. Or call "
    "dask.config.set({'dataframe.convert-string': False}) before you make the table."
)


def shuffles(parts: list[Any]) -> set[str]:
    """The shuffles that these partitions of one collection wait for."""
    names = {key[0] if isinstance(key, tuple) else key for key in parts[0].dask}
    return {name for name in names if str(name).startswith(SHUFFLE_KEYS)}


def refuse_converted_objects(frame: Any, names: Collection[Hashable] | None = None) -> None:
    """Dask makes text of every `object` column that it is given, even one of booleans, numbers or dates.

    With `names`, only those columns matter."""
    texts = [name for name, dtype in _dtypes(frame._meta).items() if isinstance(dtype, pd.StringDtype)]
    texts = [name for name in texts if names is None or name in names]
    for step, own_names in _lineage(frame.expr, frozenset(texts)):
        for name, column in _before_conversion(step, own_names).items():
            if (example := _not_text(column, name)) is not None:
                raise ValueError(
                    f"Column {name!r} held objects such as {example!r}, and Dask has turned them into text. {REMEDY}"
                )


def warn_of_converted_booleans(subject: str, levels: Collection[Any]) -> None:
    """After `persist`, `.values` or `read_csv`, only the text is left. That of numbers and dates gets a warning in
    memory too."""
    if 0 < len(levels) <= 2 and set(levels) <= {"True", "False"}:
        warn(
            f"{subject} holds the text 'True' or 'False', which is what Dask makes of booleans among objects or with "
            f"gaps. The model will take it as text. {REMEDY}"
        )


def _lineage(last: Any, names: frozenset[Hashable]) -> Iterator[tuple[Any, frozenset[Hashable]]]:
    """The steps that these columns have come through, with their names there."""
    waiting = [(last, names)]
    seen = set()
    while waiting:
        step, names = waiting.pop()
        if names and (step._name, names) not in seen:
            seen.add((step._name, names))
            yield step, names
            waiting += _inputs(step, names)


def _inputs(step: Any, names: frozenset[Hashable]) -> list[tuple[Any, frozenset[Hashable]]]:
    kind = type(step).__name__
    if kind in RENAMING_STEPS:
        pairs = zip(_dtypes(step._meta), _dtypes(step.frame._meta), strict=False)
        return [(step.frame, frozenset(old for new, old in pairs if new in names))]
    if kind == "Assign":
        assigned = dict(zip(step.keys, step.vals, strict=True))
        columns = [own for name, own in assigned.items() if name in names and getattr(own, "ndim", 0) == 1]
        series = [(own, frozenset([own.name])) for own in columns if hasattr(own, "dependencies")]
        return [(step.frame, names.difference(assigned)), *series]
    if kind == "Merge":
        sides = zip((step.left, step.right), step.suffixes, strict=True)
        return [(side, names | {own for own in side.columns if f"{own}{suffix}" in names}) for side, suffix in sides]
    return [(own, names) for own in step.dependencies()]


def _dtypes(rows: Any) -> dict[Hashable, Any]:
    return rows.dtypes.to_dict() if rows.ndim == 2 else {rows.name: rows.dtype}


def _before_conversion(step: Any, names: Collection[Hashable]) -> dict[Hashable, pd.Series]:
    """Those of the named columns that this step turns from objects into text: whole, or their first partition."""
    if type(step).__name__ == "FromPandas" and step.pyarrow_strings_enabled:
        rows = step.operand("frame")._data
    elif type(step).__name__ == "ArrowStringConversion" and _objects(step.frame._meta, names):
        rows = dask_module("dask.dataframe.dask_expr").new_collection(step.frame).partitions[0].compute()
    else:
        return {}
    return {name: rows[name] if rows.ndim == 2 else rows for name in _objects(rows, names)}


def _objects(rows: Any, names: Collection[Hashable]) -> list[Hashable]:
    return [name for name, dtype in _dtypes(rows).items() if dtype == "object" and name in names]


def _not_text(column: pd.Series, name: Hashable) -> Any:
    """A value that would not be read as text, or None."""
    if infer_dtype(column) == "string":
        return None
    values = read_values(column.to_numpy(), name)
    if not isinstance(values, Levels):
        return first_present(values)
    return next((level for level in values.named(values.used().nonzero()[0]) if not isinstance(level, str)), None)
