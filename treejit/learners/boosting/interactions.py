"""Interaction constraints: the columns that may meet on a path from a tree's root to a leaf."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Interactions:
    """All columns of a path must be in one group. The features that are in no group form one more."""

    groups: tuple[tuple[int, ...], ...] = ()
    most_on_path: int | None = None  # Different columns.

    def rules(self, order: np.ndarray, offset: int | None) -> dict[str, Any]:
        """The fields of a `Problem` whose columns hold the features in `order`. The offset is in no group."""
        if self == Interactions() and offset is None:
            return {}
        members = np.zeros((len(self.groups) + 1, len(order)), bool)
        for flags, group in zip(members, self.groups, strict=False):
            flags[:] = np.isin(order, group)
        members[-1] = ~members.any(axis=0)
        members[:, order == offset] = False
        return {"column_groups": members.ravel().view(np.uint8), "most_on_path": self.most_on_path or len(order)}
