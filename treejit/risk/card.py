"""A scorecard as the SQL and ONNX exporters see it."""

from dataclasses import dataclass

import numpy as np

from treejit.data.schema import Schema
from treejit.risk.binning import Binning


@dataclass(frozen=True)
class Card:
    schema: Schema
    columns: dict[int, tuple[Binning, np.ndarray]]  # For each feature that has points: its bins, and their points.
    base: float  # The points of every row.
    even: float  # The points at even odds.
    factor: float  # The points for a unit of the log-odds of good.
    classes: np.ndarray
    event: int  # The bad label's place in `classes`.
