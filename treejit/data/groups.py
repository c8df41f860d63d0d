"""Reads `groups`, which name the rows that must be held out together."""

from typing import Any

import numpy as np

from treejit.data.tables import Table
from treejit.data.targets import read_vector
from treejit.data.training import TrainingData
from treejit.data.values import as_levels, level_order


def read_groups(groups: Any, table: Table, data: TrainingData) -> np.ndarray:
    """Each observation's group, numbered in the order of the groups' names, so that the rows' order plays no part."""
    levels = as_levels(read_vector(groups, "groups", table))
    if n_missing := np.count_nonzero(levels.codes < 0):
        raise ValueError(f"groups has {n_missing:,} missing value(s). Give each such row a group of its own.")
    used, codes = np.unique(levels.codes if data.sources is None else levels.codes[data.sources], return_inverse=True)
    if len(used) < 2:
        raise ValueError("groups has only one group, so none can be held out. Leave it out.")
    keys = [level_order(name) for name in levels.named(used)]
    return np.argsort(sorted(range(len(keys)), key=keys.__getitem__))[codes]
