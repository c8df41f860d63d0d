"""The settings of one booster."""

from dataclasses import dataclass

from treejit.learners.boosting.kernels import records
from treejit.learners.boosting.losses.base import Loss

POLICIES = {"depthwise": records.DEPTHWISE, "leafwise": records.LEAFWISE, "symmetric": records.SYMMETRIC}


@dataclass(frozen=True)
class Settings:
    loss: Loss
    n_rounds: int
    learning_rate: float
    policy: str
    max_depth: int | None
    max_leaves: int | None
    min_leaf: int | None  # None to go by the table's size.
    l2: float
    subsample: float
    max_features: int
    max_bins: int
    directions: tuple[int, ...]
    validation_share: float  # Of the rows, to hold out when no set is given.
    patience: int  # 0 for no early stopping.
    tolerance: float
    seed: int
