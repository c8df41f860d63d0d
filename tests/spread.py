"""Tables for the tests of Dask, ways to divide them, and comparisons with the fit in memory."""

from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from treejit import WOEBinner
from treejit.distributed import buds, cells, edges


def make_table(n_rows, seed=0):
    """Every kind of column, and a target of each kind."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "normal": rng.normal(size=n_rows),
            "single": rng.lognormal(size=n_rows).astype(np.float32),
            "gaps": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows).round(2)),
            "count": rng.poisson(3, n_rows),
            "flag": rng.random(n_rows) < 0.3,
            "huge": 2**60 + rng.integers(0, 1000, n_rows),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, n_rows), "D"),
            "colour": pd.Series(rng.choice(["red", "green", "blue", "grey", None], n_rows), dtype="string"),
            "shop": pd.Series(rng.integers(0, 300, n_rows)).map("shop {}".format).astype("string"),
            "size": pd.Categorical(rng.choice(["S", "M", "L"], n_rows), ["S", "M", "L"], ordered=True),
        }
    )
    signal = X.normal * (1 + X.flag) + np.log(X.single) + X.gaps.fillna(1) + X.colour.isin(["red", "grey"])
    signal += (X.day > "2021-01-01") + (X.huge > 2**60 + 300) + X["size"].cat.codes / 2 + X.shop.str.endswith("7")
    number = (signal + rng.normal(size=n_rows)).astype(float)
    return X.assign(
        number=number,
        binary=number > 3,
        label=pd.cut(number, [-np.inf, 1, 3, 5, np.inf], labels=False),
        events=rng.poisson(np.exp(number.clip(-3, 3) / 2)),
        weight=rng.choice([0, 0.5, 1, 2.25], n_rows),
        copies=rng.integers(1, 4, n_rows),
    )


FEATURES = ["normal", "single", "gaps", "count", "flag", "huge", "day", "colour", "shop", "size"]
TABLE = make_table(8_000)
UNEVEN = (0, 10, 3_000, 3_000, 6_500)


@pytest.fixture(autouse=True)
def small_budgets(monkeypatch):
    """So that a small table takes every way that a large one does: histograms, finer cells, listed keys and buds."""
    monkeypatch.setattr(buds, "BYTES_GATHERED", 50_000)
    monkeypatch.setattr(cells, "KEYS_PER_PASS", 500)
    monkeypatch.setattr(edges, "MOST_LISTED", 2_000)
    monkeypatch.setattr(edges, "PARTS_WANTED", 1_000)
    monkeypatch.setattr("treejit.distributed.table.BYTES_ON_ONE_WORKER", 0)
    with dask.config.set({"scheduler": "sync", "dataframe.convert-string": False}):
        yield


def from_parts(parts):
    return dd.from_delayed([dask.delayed(part) for part in parts], meta=parts[0].iloc[:0], verify_meta=False)


def cut_at(table, *places):
    ends = [0, *places, len(table)]
    return from_parts([table.iloc[start:stop] for start, stop in pairwise(ends)])


def fit_on(model, table, target, weight=None, **options):
    return model.fit(table[FEATURES], table[target], None if weight is None else table[weight], **options)


def assert_same_nodes(found, expected):
    for name, array in expected.arrays().items():
        if array.dtype.kind == "f" and name != "threshold":
            np.testing.assert_allclose(getattr(found, name), array, rtol=1e-7, atol=1e-8, err_msg=name)
        else:
            np.testing.assert_array_equal(getattr(found, name), array, err_msg=name)


def assert_same_fit(model, spread, target, weight=None, table=TABLE):
    found, expected = fit_on(clone(model), spread, target, weight), fit_on(clone(model), table, target, weight)
    assert found.schema_ == expected.schema_
    assert found.observations_ == expected.observations_
    assert found.n_observations_ == pytest.approx(expected.n_observations_)
    np.testing.assert_array_equal(getattr(found, "classes_", 0), getattr(expected, "classes_", 0))
    if isinstance(model, WOEBinner):
        for name in FEATURES:
            pd.testing.assert_frame_equal(found.table(name), expected.table(name))
    elif hasattr(found, "tree_"):
        assert_same_nodes(found.tree_, expected.tree_)
    else:
        assert_same_nodes(found.ensemble_.nodes, expected.ensemble_.nodes)
    if hasattr(found, "loss_curve_"):
        pd.testing.assert_frame_equal(found.loss_curve_, expected.loss_curve_)
