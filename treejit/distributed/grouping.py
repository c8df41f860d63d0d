"""Tells a task which of its rows are in which node of the tree so far."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from treejit.data.schema import Schema
from treejit.distributed.kernels.grouping import Grouping, follow_splits
from treejit.predict.kernels.walk import Walker
from treejit.predict.single import walker_fields
from treejit.primitives.keys import Columns
from treejit.primitives.topology import add_to_ancestors
from treejit.tree.flat import Tree


def ungrouped(columns: Columns, rows: np.ndarray) -> Grouping:
    grouping = Grouping(columns=columns)
    regroup(grouping, rows)
    return grouping


def regroup(grouping: Grouping, rows: np.ndarray) -> None:
    """Start a new tree, with these rows at its root."""
    grouping.rows = rows
    grouping.groups.resize(1)[0] = (0, len(rows), 0)  # type: ignore[call-overload]


@dataclass(frozen=True)
class Paths:
    """As much of a tree as a worker needs to group rows."""

    fields: dict[str, Any]  # A walker's.
    parent: np.ndarray

    @classmethod
    def of(cls, tree: Tree, schema: Schema, order: np.ndarray) -> "Paths":
        return cls(walker_fields(tree, schema, order), tree.parent)

    def rows_of(self, nodes: list[int], grouping: Grouping) -> list[np.ndarray]:
        """Each node's rows, ascending. None of the nodes may have been passed through in an earlier call."""
        is_wanted = np.zeros(len(self.parent))
        is_wanted[nodes] = 1
        below = is_wanted.copy()
        group_of = np.zeros(len(self.parent), np.int64)
        add_to_ancestors(self.parent, below)
        follow_splits(grouping, Walker(**self.fields), (below > is_wanted).view(np.uint8), group_of)
        groups: np.ndarray = np.asarray(grouping.groups.span())[group_of[nodes]]
        return [grouping.rows[start:stop] for start, stop, _ in groups.tolist()]


ROOT_ALONE = Paths({}, np.array([-1]))
