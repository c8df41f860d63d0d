"""A model as the SQL and ONNX exporters see it, and the types that its columns and labels have outside Python."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from treejit.data.columns import CategoryColumn, Column, TimeColumn
from treejit.data.schema import Schema
from treejit.data.spelling import with_look_alikes
from treejit.data.values import DURATION, EXACT_IN_FLOAT, NAIVE, as_level
from treejit.tree.ensemble import Ensemble
from treejit.tree.flat import Tree
from treejit.tree.segments import Names

Renames = Mapping[Hashable, str] | None


@dataclass(frozen=True)
class Portable:
    trees: Tree | Ensemble
    schema: Schema
    classes: np.ndarray | None
    stops: bool = False  # A level with no branch takes the node's own value, as in ID3 and C4.5.
    blends: bool = False  # A missing value with no branch takes them all, as in C4.5. Needs `stops`.
    sums_to_one: bool = True  # False for rules, whose probabilities are the shares of their votes.
    payoffs: np.ndarray | None = None  # With these, the prediction is the greatest of `votes @ payoffs`.
    segment_names: Names = field(default_factory=dict)  # Of a single tree.

    @property
    def ensemble(self) -> Ensemble:
        if isinstance(self.trees, Ensemble):
            return self.trees
        return Ensemble(
            self.trees, np.array([0, self.trees.node_count]), np.zeros(self.trees.value.shape[1]), 1.0, "identity"
        )


def outside_names(schema: Schema, renames: Renames) -> dict[Hashable, str]:
    """What each column is called in an export."""
    names = {name: str(name) if schema.named else f"x{name}" for name in schema.names}
    if unknown := [name for name in renames or () if name not in names]:
        raise ValueError(f"names has columns that the model lacks: {with_look_alikes(unknown, names, 'it has')}.")
    return names | {name: str(new) for name, new in (renames or {}).items()}


def column_type(column: Column) -> str:
    """One of number, integer, boolean, text, naive, aware, duration and mixed."""
    if isinstance(column, CategoryColumn):
        return common_type(column.levels)
    if isinstance(column, TimeColumn):
        return column.zone if column.zone in (NAIVE, DURATION) else "aware"
    return column.kind


def common_type(values: Iterable[Any]) -> str:
    """The type of a column that holds these levels or labels. "integer" is for those that a float64 would round."""
    levels = [as_level(value) for value in values]
    types = {value_type(level) for level in levels}
    if types == {"integer", "number"}:
        return "number" if any(isinstance(level, float) for level in levels) else "integer"
    return "mixed" if len(types) > 1 else types.pop() if types else "text"


def value_type(level: Any) -> str:
    if isinstance(level, bool):
        return "boolean"
    if isinstance(level, int | float):
        return "integer" if isinstance(level, int) and EXACT_IN_FLOAT <= abs(level) < 2**64 else "number"
    if isinstance(level, pd.Timestamp):
        return NAIVE if level.tz is None else "aware"
    return DURATION if isinstance(level, pd.Timedelta) else "text"  # An interval goes by its text, "(0, 10]".


def checked_text(text: str, target: str) -> str:
    if any(char == "\0" or "\ud800" <= char <= "\udfff" for char in text):
        raise ValueError(
            f"{target} cannot hold {text!r:.80}, which has a NUL or a lone surrogate. Clean the text and fit again."
        )
    return text
