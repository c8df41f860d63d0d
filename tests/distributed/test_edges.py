"""The bin edges of a Dask table, against those that sorting whole columns gives."""

import numpy as np
import pandas as pd
import pytest

from tests.spread import cut_at, small_budgets  # noqa: F401
from treejit import GradientBoostingRegressor
from treejit.distributed import edges
from treejit.grow.edges import quantile_bins
from treejit.grow.growth import Layout


def awkward_columns(n_rows):
    rng = np.random.default_rng(0)
    normal = rng.normal(size=n_rows)
    chance = rng.random(n_rows)
    return pd.DataFrame(
        {
            "sorted": np.sort(normal).astype(np.float32),
            "codes": np.select([chance < 0.001, chance < 0.003, chance < 0.2], [-999, 0.25, np.nan], normal),
            "crowded": normal.clip(1),
            "signed zeros": np.where(chance < 0.5, normal * 0, normal),
            "all sizes": normal * 10.0 ** rng.integers(-300, 300, n_rows),
            "all bits": rng.integers(-(2**63) + 2, 2**63 - 1, n_rows, endpoint=True),
            "ties": rng.zipf(1.3, n_rows).clip(max=10**6),
            "times": pd.Series(pd.to_datetime(rng.integers(0, 10**9, n_rows), unit="s")).mask(chance < 0.1),
            "flag": chance < 0.3,
            "blank": np.nan,
            "y": normal,
        }
    )


@pytest.mark.parametrize("max_bins", [2, 40, 255])
def test_the_edges_are_those_of_memory(monkeypatch, max_bins):
    monkeypatch.setattr(edges, "COLUMNS_AT_ONCE", 6)
    rows = awkward_columns(30_000)
    spread = cut_at(rows, 1, 9_000)
    model = GradientBoostingRegressor(observations="rows")
    found = edges.quantile_bins(model._read_dask(spread.drop(columns="y"), spread.y, None).encode(), max_bins)
    data = model._read(rows.drop(columns="y"), rows.y, None)
    expected = quantile_bins(Layout(data.features, data.target, data.features.tie_order(1)), max_bins, 1)
    np.testing.assert_array_equal(found.n_bins, expected.n_bins)
    np.testing.assert_array_equal(found.edges, expected.edges)
