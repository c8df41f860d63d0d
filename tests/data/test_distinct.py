"""Every way to find an array's distinct objects agrees with a dict."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from treejit.data import distinct

BLANKS = [None, np.nan, float("nan"), pd.NA, pd.NaT, np.datetime64("NaT", "s"), Decimal("NaN")]
ALIKE = [1, 1.0, True, -1, -2, "a\0b", "a\0c", "", "id 7"]  # -1 and -2 have one hash.


@pytest.mark.parametrize("n_shared", [0, 30_000])
def test_mostly_distinct_cells(n_shared, monkeypatch):
    hashed, by_hash = [], distinct._by_hash
    monkeypatch.setattr(distinct, "_by_hash", lambda cells: hashed.append(len(cells)) or by_hash(cells))
    cells = np.array([f"id {i}" for i in range(100_000)] + [None] * n_shared + BLANKS + ALIKE, object)
    np.random.default_rng(0).shuffle(cells)
    codes, values = distinct.distinct_objects(cells)
    present = ~pd.isna(cells)
    assert hashed
    assert np.array_equal(codes >= 0, present)
    assert values[codes[present]].tolist() == cells[present].tolist()
    assert len(values) == len(dict.fromkeys(cells[present]))
