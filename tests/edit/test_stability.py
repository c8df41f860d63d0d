"""Whether splits come back on resamples."""

import numpy as np
import pandas as pd
import pytest

import treejit
from tests.estimators import TREES
from tests.tables import plain_table


def table(n_rows=1000):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((n_rows, 3)), columns=["a", "b", "c"])
    return X.assign(city=rng.choice(list("wxyz"), n_rows)), rng.normal(size=n_rows)


@pytest.mark.parametrize("column", ["a", "city"])
def test_a_real_step_always_comes_back_and_noise_does_not(column):
    X, noise = table()
    y = 5 * (X["a"] > 0.4 if column == "a" else X["city"].isin(["w", "z"])) + noise
    found = treejit.CARTRegressor(max_depth=2).fit(X, y).stability(X, y)
    assert found.loc[0, ["feature", "n", "feature_rate", "cut_rate", "rival"]].tolist() == [column, 1000, 1, 1, None]
    assert (found.loc[[1, 2], "feature_rate"] < 0.8).all()


def test_a_forced_split_is_judged_by_its_column_and_its_cut():
    X, noise = table()
    y = 5 * (X["a"] > 0.4) + noise
    model = treejit.CARTRegressor(max_depth=1).fit(X, y)
    for threshold, cut_rate in ((0.41, 1), (0.6, 0)):
        found = model.with_split(X, y, feature="a", threshold=threshold).stability(X, y, n_resamples=5)
        assert found.loc[0, ["feature_rate", "cut_rate"]].tolist() == [1, cut_rate]
    found = model.with_split(X, y, feature="b", threshold=0.5).stability(X, y, n_resamples=5)
    assert found.loc[0, ["feature_rate", "rival", "rival_rate"]].tolist() == [0, "a", 1]
    assert model.pruned(nodes=0).stability(X, y).empty


@pytest.mark.parametrize("kind", TREES)
def test_the_order_of_rows_and_columns_plays_no_part(kind):
    X, y = plain_table(kind)
    model = TREES[kind](max_depth=2).fit(X, y)
    found = model.stability(X, y, n_resamples=8)
    assert found.index.tolist() == np.flatnonzero(model.tree_.n_children).tolist()
    assert (found["cut_rate"] <= found["feature_rate"]).all()
    pd.testing.assert_frame_equal(model.stability(X.iloc[::-1, ::-1], y[::-1], n_resamples=8), found)
