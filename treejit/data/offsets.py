"""An offset: a column of numbers that is added to a model's raw prediction."""

from collections.abc import Hashable

import numpy as np

from treejit.data.schema import Schema
from treejit.primitives.keys import Columns, Stored, column_keys, keys_to_floats


def read_offsets(stored: Stored, name: Hashable) -> np.ndarray:
    """The numbers in an encoded `NumberColumn`."""
    offsets = keys_to_floats(column_keys(Columns.of([stored], len(stored[0])), 0))
    return checked_offsets(offsets, name)


def without_offsets(columns: Columns, schema: Schema, feature: int | None) -> tuple[Columns, np.ndarray | None]:
    """If there is an offset, it is the last of `columns`. Returns the others, and its numbers."""
    if feature is None:
        return columns, None
    *others, last = columns.stored
    return Columns.of(others, columns.n_rows), read_offsets(last, schema.names[feature])


def checked_offsets(offsets: np.ndarray, name: Hashable) -> np.ndarray:
    if not np.isfinite(offsets).all():
        n_missing = np.isnan(offsets).sum()
        if n_missing:
            raise ValueError(
                f"The offset column {name!r} has {n_missing:,} missing value(s). It is added to the raw score, so "
                "every row needs one. Drop those rows or fill them in: 0 adds nothing."
            )
        raise ValueError(
            f"The offset column {name!r} has {np.isinf(offsets).sum():,} infinite value(s), such as the logarithm "
            "of an exposure of 0 gives. Drop those rows."
        )
    return offsets
