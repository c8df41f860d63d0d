"""Turns a model's state into JSON and raw arrays, and back. Only the types listed here can come out of a file.

What JSON lacks is written as {"tag": content}.
"""

import datetime
import math
import re
import sys
from collections.abc import Callable
from dataclasses import fields
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from treejit.data.columns import BooleanColumn, CategoryColumn, Column, NumberColumn, TimeColumn, WideIntegerColumn
from treejit.data.holding import Holding
from treejit.data.schema import Schema
from treejit.data.values import read_values
from treejit.export.checks import check_column
from treejit.tree.ensemble import Ensemble
from treejit.tree.flat import Tree

COLUMNS = (Column, NumberColumn, BooleanColumn, WideIntegerColumn, TimeColumn, CategoryColumn)
RECORDS: dict[str, Any] = {"schema": Schema, "holding": Holding, "tree": Tree, "ensemble": Ensemble} | {
    f"{kind.kind}_column": kind for kind in COLUMNS
}
TAGS = {kind: tag for tag, kind in RECORDS.items()}
PLAIN_DTYPE = re.compile(r"[<|]([biuf][1248]|[US][1-9]\d{0,5}|[mM]8\[[a-zA-Z]{1,2}\])")

# Types that one string describes: how to write it, and how to read it. A subclass comes before its base.
AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "float": (float, repr, float),
    "decimal": (Decimal, str, Decimal),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "clock": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
}


def encode(value: Any, arrays: bytearray) -> Any:
    """The JSON form of a value. The bytes of its arrays are appended to `arrays`."""
    if isinstance(value, np.generic) and value.dtype.kind not in "mM":
        value = value.item()
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, list | range):
        return [encode(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": encode(list(value), arrays)}
    if isinstance(value, set | frozenset):
        return {"set": encode(sorted(value, key=repr), arrays)}
    if isinstance(value, dict):
        return {"dict": [[encode(key, arrays), encode(item, arrays)] for key, item in value.items()]}
    if isinstance(value, np.ndarray | pd.Index | pd.Series):
        return _encode_array(np.asarray(value), arrays)
    if isinstance(value, pd.Interval):
        return {"interval": encode([value.left, value.right, value.closed], arrays)}
    if isinstance(value, pd.Period):
        return {"period": [value.ordinal, value.freqstr]}
    if isinstance(value, datetime.datetime | datetime.timedelta | np.datetime64 | np.timedelta64):
        if pd.isna(value):
            return None
        times: Any = read_values(np.array([value], object), None)
        return {"time": [int(times.ticks[0]), times.unit, times.zone]}
    if type(value) in TAGS:
        return {TAGS[type(value)]: {field.name: encode(getattr(value, field.name), arrays) for field in fields(value)}}
    for tag, (kind, to_text, _) in AS_TEXT.items():
        if isinstance(value, kind):
            return {tag: to_text(value)}
    raise TypeError(f"A model file cannot hold {value!r}, a {type(value).__name__}. Use text or numbers in its place.")


def _encode_array(array: np.ndarray, arrays: bytearray) -> Any:
    if array.dtype == object:
        return {"objects": encode(array.tolist(), arrays)}
    array, start = array.astype(array.dtype.newbyteorder("<"), copy=False), len(arrays)
    if not PLAIN_DTYPE.fullmatch(array.dtype.str) or array.ndim > 2:
        raise TypeError(f"A model file cannot hold a {array.ndim}-dimensional array of {array.dtype}.")
    arrays += array.tobytes()
    return {"array": [array.dtype.str, list(array.shape), start]}


class Decoder:
    def __init__(self, arrays: memoryview) -> None:
        self.arrays, self.position = arrays, 0

    def decode(self, form: Any) -> Any:
        if isinstance(form, list):
            return [self.decode(item) for item in form]
        if not isinstance(form, dict):
            return form
        ((tag, content),) = form.items()
        if tag in AS_TEXT:
            return AS_TEXT[tag][2](content)
        if tag in RECORDS:
            record = RECORDS[tag](**{name: self.decode(item) for name, item in content.items()})
            if isinstance(record, Column):
                check_column(record)
            return record
        content = self.decode(content)
        match tag:
            case "tuple":
                return tuple(content)
            case "set":
                return frozenset(content)
            case "dict":
                return dict(content)
            case "objects":
                return np.fromiter(content, object, len(content))
            case "array":
                return self.read_array(*content)
            case "interval":
                return pd.Interval(*content)
            case "period":
                return pd.Period(ordinal=content[0], freq=content[1])
            case "time":
                check_column(column := TimeColumn(None, *content[1:]))
                return column.value_of(content[0])
        raise ValueError(f"unknown tag {tag!r}")

    def read_array(self, dtype: str, shape: list[int], start: int) -> np.ndarray:
        # Arrays follow one another, so that a file cannot multiply its size by naming the same bytes again.
        if not PLAIN_DTYPE.fullmatch(dtype) or start != self.position or len(shape) > 2:
            raise ValueError("an array of a wrong type or at a wrong place")
        if not all(isinstance(length, int) and 0 <= length <= len(self.arrays) for length in shape):
            raise ValueError("an array of a wrong shape")
        array = np.frombuffer(self.arrays, dtype, math.prod(shape), start).reshape(shape)
        self.position += array.nbytes
        if array.dtype.kind == "U" and array.ravel().view("<u4").max(initial=0) > sys.maxunicode:
            raise ValueError("an array of text that is not Unicode")
        return array.astype(array.dtype.newbyteorder("="))
