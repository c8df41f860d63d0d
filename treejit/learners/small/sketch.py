"""Sketches in Python: arrays of `Split` records, in preorder."""

from typing import Any, TypeAlias

import numpy as np

from treejit.learners.small.kernels.sketches import LEAF, Split, best_prunings, right_child, share_splits
from treejit.runtime import Records
from treejit.runtime.memory import item_dtype

Sketch: TypeAlias = Any  # An array to NumPy, and `Records[Split]` to the kernels.

SPLIT = item_dtype(Records[Split])
ROOT_ALONE = np.array([(LEAF, 0, 0.0)], SPLIT)


def count_leaves(sketch: Sketch) -> int:
    return (len(sketch) + 1) // 2


def worth(sketch: Sketch, price: float) -> float:
    """Of a sketch that is pruned already."""
    return float(sketch["gain"].sum() - price * (count_leaves(sketch) - 1))


def subtrees(sketch: Sketch) -> tuple[Sketch, Sketch]:
    """The root's left and right subtree."""
    right = right_child(sketch, 0)
    return sketch[1:right], sketch[right:]


def stumps(splits: np.ndarray) -> np.ndarray:
    """(splits, 3): a sketch of two leaves for each."""
    sketches = np.tile(ROOT_ALONE, (len(splits), 3))
    sketches[:, 0] = splits
    return sketches


class Prunings:
    """A sketch's best subtree of each size, up to `max_leaves`."""

    def __init__(self, sketch: Sketch, max_leaves: int) -> None:
        self.sketch = sketch
        self.most = min(max_leaves, count_leaves(sketch))
        gains = np.empty((len(sketch), self.most))
        self.on_left = np.empty(gains.shape, np.int64)
        best_prunings(sketch, self.most, gains, self.on_left)
        self.gains = gains[0]  # By number of splits.

    def best(self, price: float, max_leaves: int | None = None) -> Sketch:
        """The subtree that gains most, less the price of each split."""
        gains = self.gains[:max_leaves]
        shares = np.zeros(len(self.sketch), np.int64)
        shares[0] = np.argmax(gains - price * np.arange(len(gains)))
        is_kept = np.zeros(len(self.sketch), np.uint8)
        share_splits(self.sketch, self.most, self.on_left, shares, is_kept)
        return np.where(shares > 0, self.sketch, ROOT_ALONE)[is_kept > 0]
