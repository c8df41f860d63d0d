"""Another library's model, in the one form that all readers write."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from treejit.export.checks import require

NO_CHILD = -1
NO_SUBSET = -1
MOST_COLUMNS = 2**20
BEYOND_FLOAT32 = 2.0**128  # Where the float32 after the largest would be.


class Refusal(ValueError):
    """Why a sound model cannot be converted exactly, and what would help."""


@dataclass(frozen=True)
class Subset:
    """A split on levels. Those with these codes take one branch, and all others, unseen ones too, the other."""

    codes: np.ndarray
    goes_right: bool


@dataclass
class ForeignTree:
    """Each array has a row for each node. Node 0 is the root, and the others are in any order."""

    left: np.ndarray  # NO_CHILD for a leaf.
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray  # A float64 up to this goes left.
    missing_right: np.ndarray
    value: np.ndarray  # (nodes, values)
    weight: np.ndarray | None  # What the library's SHAP weighs branches by. It is read at leaves only, as is the next.
    n_samples: np.ndarray | None = None
    gain: np.ndarray | None = None
    impurity: np.ndarray | None = None
    subset: np.ndarray | None = None  # A place in the model's `subsets`, or NO_SUBSET for a threshold.
    has_blanks: np.ndarray | None = None  # Whether the split takes the model's `blanks` for missing.


@dataclass
class ForeignModel:
    kind: str  # "tree", "forest" or "boosting".
    names: list[Hashable] | None  # None if the columns go by position.
    n_columns: int
    trees: list[ForeignTree]  # Where each has one value and `base` has several, they take turns.
    base: np.ndarray
    link: str = "identity"
    classes: np.ndarray | None = None
    levels: dict[int, list[Any]] = field(default_factory=dict)  # By column and code. Elsewhere a code is its own level.
    subsets: list[Subset] = field(default_factory=list)
    blanks: tuple[float, float] = (0.0, 0.0)  # Numbers above the first and up to the second.
    absent_is_missing: bool = False  # How the library reads the cells that a sparse matrix does not store.
    has_split_values: bool = False  # Otherwise a split's value is the mean of its leaves'.
    parameters: dict[str, Any] = field(default_factory=dict)  # For treejit's estimator.


def column_names(names: list[Any], n_columns: int, prefix: str = "") -> list[Hashable] | None:
    """None for the names that a library makes up for an array: the prefix and the position."""
    require(0 < n_columns <= MOST_COLUMNS and len(names) in (0, n_columns), "columns")
    if all(name in ("", f"{prefix}{position}", str(position)) for position, name in enumerate(names)):
        return None
    return list(names)


def numbered_classes(link: str, n_outputs: int) -> np.ndarray | None:
    """The classes of a model that keeps no labels."""
    if link == "logistic":
        return np.arange(2)
    return np.arange(n_outputs) if link == "softmax" else None


def unknown_objective(library: str, objective: str, known: Any) -> Refusal:
    return Refusal(f"{library}'s objective {objective!r:.60} has no equal here. These have: {', '.join(known)}")


def several_targets() -> Refusal:
    return Refusal("it predicts several targets at once. Fit and convert a model for each")


def float32_at_most(thresholds: np.ndarray) -> np.ndarray:
    """The largest float64 that, once rounded to float32, is at most each threshold.

    A library that rounds its input is matched by moving its thresholds, so that prediction has nothing to round.
    """
    low = thresholds.astype(np.float32)
    low = np.where(low > thresholds, np.nextafter(low, np.float32(-np.inf)), low)
    high = np.nextafter(low, np.float32(np.inf))
    ends = np.array([low, high], np.float64).clip(-BEYOND_FLOAT32, BEYOND_FLOAT32)
    middle = ends.mean(axis=0)
    rounds_down = middle.astype(np.float32) == low
    largest = np.where(rounds_down, middle, np.nextafter(middle, -np.inf))
    return np.where(thresholds == np.inf, np.inf, largest)


def float32_below(thresholds: np.ndarray) -> np.ndarray:
    """The largest float64 that, once rounded to float32, is below each float32 threshold."""
    return float32_at_most(np.nextafter(thresholds, np.float32(-np.inf)))


def float32_equal(number: float) -> tuple[float, float]:
    """As `ForeignModel.blanks`: the float64 values that round to this number in float32."""
    single = np.array([number], np.float32)
    return float32_below(single)[0], float32_at_most(single)[0]


def codes_in(bitset: np.ndarray) -> np.ndarray:
    """The places of the set bits in 32-bit words."""
    return np.flatnonzero(np.unpackbits(bitset.astype("<u4").view(np.uint8), bitorder="little"))
