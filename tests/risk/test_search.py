"""The bins are the best that the constraints allow, whatever the order, dtype or weighting of the rows."""

import itertools
import math
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from treejit import WOEBinner

SHAPES = {"ascending": r"\+*", "descending": "-*", "monotonic": r"\+*|-*", "peak": r"\+*-*", "valley": r"-*\+*"}


def woe(good, bad, all_good, all_bad):
    """As the manual words it: half a row of the absent class, and of the other what keeps the overall odds."""
    if not bad:
        good, bad = good + 0.5 * all_good / all_bad, 0.5
    elif not good:
        good, bad = 0.5, bad + 0.5 * all_bad / all_good
    return math.log((good / all_good) / (bad / all_bad))


def keeps_trend(rates, woes, trend):
    """Event rate and WOE both move strictly, and in step."""
    steps = "".join(
        "+" if rate > 1e-12 and w < 0 else "-" if rate < -1e-12 and w > 0 else "?"
        for rate, w in zip(np.diff(rates), np.diff(woes), strict=True)
    )
    return trend is None or bool(re.fullmatch(SHAPES[trend], steps))


def best_iv(good, bad, extra, max_bins, least, trend):
    """Tries every set of cuts. `extra` is the good and the bad of the missing rows."""
    totals, best = (good.sum() + extra[0], bad.sum() + extra[1]), 0.0
    for n_cuts in range(max_bins):
        for cuts in itertools.combinations(range(1, len(good)), n_cuts):
            g, b = np.add.reduceat(good, [0, *cuts]), np.add.reduceat(bad, [0, *cuts])
            woes = np.array([woe(*pair, *totals) for pair in zip(g, b, strict=True)])
            if not cuts or ((g + b).min() >= least * sum(totals) and keeps_trend(b / (g + b), woes, trend)):
                best = max(best, (g / totals[0] - b / totals[1]) @ woes)
    credibility = min(sum(extra) / min(30, 0.05 * sum(totals)), 1)
    return best + (sum(extra) and (extra[0] / totals[0] - extra[1] / totals[1]) * woe(*extra, *totals) * credibility)


@pytest.mark.parametrize("trend", [*SHAPES, None])
def test_no_set_of_cuts_is_better(trend):
    rng = np.random.default_rng(1)
    for case in range(80):
        n = rng.integers(2, 10)
        good, bad = rng.integers(0, [3, 8, 60][case % 3], (2, n + 1))  # The last are missing.
        good[:n] += (good + bad)[:n] == 0
        bad[1] += 1
        good[0] += 1
        values = np.append(np.arange(n), np.nan)
        x, y = np.append(values.repeat(good), values.repeat(bad)), np.repeat([0, 1], [good.sum(), bad.sum()])
        max_bins, least = int(rng.integers(1, 7)), rng.choice([0, 0.05, 0.125, 0.25])
        table = WOEBinner(max_bins=max_bins, min_bin_size=least, monotonic=trend).fit(x[:, None], y).table(0)
        assert table.iv.sum() == pytest.approx(best_iv(good[:n], bad[:n], (good[n], bad[n]), max_bins, least, trend))
        regular = table[table.bin != "x0 is missing"]
        assert len(regular) <= max_bins
        assert len(regular) == 1 or regular.share.min() >= least
        assert keeps_trend(regular.event_rate, regular.woe, trend)


@pytest.mark.parametrize("max_bins", [8, 9, 10])
def test_more_bins_than_a_vector_has_lanes(max_bins):
    good, bad = np.random.default_rng(max_bins).integers(20, 40, (2, 12)) + np.outer([0, 30], np.arange(12))
    x, y = np.tile(np.arange(12), 2).repeat([*good, *bad]), np.repeat([0, 1], [good.sum(), bad.sum()])
    table = WOEBinner(max_bins=max_bins, min_bin_size=0, monotonic=None).fit(x[:, None], y).table(0)
    assert len(table) == max_bins
    assert table.iv.sum() == pytest.approx(best_iv(good, bad, (0, 0), max_bins, 0, None))


def test_no_grouping_of_levels_is_better():
    rng = np.random.default_rng(2)
    for _ in range(10):
        good, bad = rng.integers(1, 40, (2, 6))
        levels = np.array(list("abcdef"))
        X = pd.DataFrame({"x": np.append(levels.repeat(good), levels.repeat(bad))})
        binner = WOEBinner(max_bins=3, min_bin_size=0).fit(X, np.repeat([0, 1], [good.sum(), bad.sum()]))
        best = 0
        for groups in itertools.product(range(3), repeat=6):
            p, q = (np.bincount(groups, c)[np.unique(groups)] / c.sum() for c in (good, bad))
            best = max(best, (p - q) @ np.log(p / q))
        assert binner.table("x").iv.sum() == pytest.approx(best)


def sample(n=6000, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 4)).astype(np.float32), columns=["up", "down", "hill", "dip"])
    X["zeros"] = np.where(rng.random(n) < 0.7, 0, rng.exponential(size=n)).astype(np.float32)
    X["shop"] = [f"s{i}" for i in rng.integers(0, 30, n)]
    X["noise"] = np.where(rng.random(n) < 0.1, np.nan, rng.integers(0, 900, n))
    risk = X.up - X.down - X.hill.abs() + X.dip.abs() + X.zeros - 1
    return X, (rng.logistic(size=n) < risk).astype(int)


def assert_same_tables(first, second):
    for name in first.feature_names_in_:
        pd.testing.assert_frame_equal(first.table(name), second.table(name), check_dtype=False, rtol=1e-10)


def test_auto_turns_only_where_the_data_does():
    trends = WOEBinner().fit(*sample()).summary().trend
    assert trends[:5].tolist() == ["ascending", "descending", "peak", "valley", "ascending"]
    assert trends["noise"] in ("ascending", "descending")
    forced = WOEBinner(monotonic={"hill": "ascending"}).fit(*sample()).summary().trend
    assert forced[["hill", "dip"]].tolist() == ["ascending", "valley"]


def test_mostly_zeros_still_gets_useful_bins():
    table = WOEBinner().fit(*sample()).table("zeros")
    assert len(table) >= 4
    assert table.event_rate.iloc[-1] > 1.8 * table.event_rate.iloc[0]


@pytest.mark.parametrize("kind", ["flag", "level", "tail", "code", "middle"])
def test_a_small_bin_with_overwhelming_evidence_is_kept_by_default(kind):
    rng = np.random.default_rng(0)
    x, is_rare = rng.random(10_000), np.arange(10_000) < 70
    columns = {
        "flag": is_rare,
        "level": np.where(is_rare, "rare", rng.choice(list("abc"), len(x))),
        "tail": x + is_rare,
        "code": np.where(is_rare, -999, x),
        "middle": np.where(is_rare, 0.4321, x),
    }
    X, y = pd.DataFrame({"x": columns[kind]}), rng.random(len(x)) < np.where(is_rare, 0.8, 0.05)
    table = WOEBinner().fit(X, y).table("x")
    assert table.n[table.share < 0.05].tolist() == [pytest.approx(70, abs=3)]
    assert WOEBinner(min_bin_size=0.05).fit(X, y).table("x").share.min() >= 0.05


@pytest.mark.parametrize("weighted", [False, True])
def test_noise_earns_no_small_bin(weighted):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(4000, 30)), rng.random(4000) < 0.1
    amounts = rng.lognormal(8, 1.5, len(y)) if weighted else None
    labels = pd.DataFrame(WOEBinner().fit(X, y, amounts).transform(X, "bin"))
    assert min(labels[i].value_counts().min() for i in labels) >= 200


@pytest.mark.parametrize("by", ["class", "amount"])
def test_the_smallest_bin_counts_rows_whatever_they_weigh(by):
    rng = np.random.default_rng(0)
    x = rng.random((5000, 1))
    y = rng.random(len(x)) < np.where(x[:, 0] > 0.98, 0.5, 0.01)
    binner = WOEBinner(min_bin_size=0.05, class_weight="balanced" if by == "class" else None)
    binner.fit(x, y, np.exp(8 * x[:, 0]) if by == "amount" else None)
    assert pd.Series(binner.transform(x, "bin")[:, 0]).value_counts().min() == 250


def test_a_sharp_step_between_quantiles_is_found_exactly():
    x = np.random.default_rng(0).permutation(20_000)
    table = WOEBinner().fit(x[:, None], (x > 4321) & (x <= 12_345)).table(0)
    assert table.bin.tolist() == ["x0 <= 4321", "4321 < x0 <= 12345", "x0 > 12345"]


@pytest.mark.parametrize("seed", range(4))
def test_at_least_the_iv_of_a_trees_leaves(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.permutation(5000)[:, None], rng.random(5000) < 0.2
    leaves = DecisionTreeClassifier(max_leaf_nodes=20, min_samples_leaf=100).fit(x, y).apply(x)
    p, q = pd.crosstab(y, leaves, normalize="index").to_numpy()
    binner = WOEBinner(max_bins=20, max_prebins=1, min_bin_size=0.02, monotonic=None).fit(x, y)
    assert binner.table(0).iv.sum() >= (p - q) @ np.log(p / q) - 1e-12


def test_row_order_dtype_and_threads_play_no_part():
    X, y = sample()
    order = np.random.default_rng(0).permutation(len(X))
    other = X.astype({"up": "float64", "down": "Float64", "noise": "Int64", "shop": "category"}).iloc[order, ::-1]
    assert_same_tables(WOEBinner(n_jobs=1).fit(X, y), WOEBinner(n_jobs=8).fit(other, y.iloc[order]))


def test_integer_weights_equal_repeated_rows():
    X, y = sample(2000)
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    rows = np.arange(len(X)).repeat(weights)
    assert_same_tables(WOEBinner().fit(X, y, weights), WOEBinner().fit(X.iloc[rows], y.iloc[rows]))


@pytest.mark.parametrize("scale", [0.1, 1 / 2000, 1e-30, 7, 1e6])
def test_equal_weights_change_nothing(scale):
    X, y = sample(2000)
    X.loc[y[y == 1].index[:3], "up"] = np.nan  # A bin of one class.
    weighted = WOEBinner().fit(X, y, np.full(len(X), scale)).transform(X)
    np.testing.assert_allclose(weighted, WOEBinner().fit(X, y).transform(X), atol=1e-10)


@pytest.mark.parametrize(
    "values",
    [
        [2**53, 2**53 + 1],
        [20180130, 20180131],
        [0, 1e-7],
        [1, 1 + 1e-9],
        [-np.inf, 0, 1, np.inf, np.nan],
        pd.to_datetime(["2020-01-01", "2020-01-03", None]),
    ],
    ids=str,
)
def test_close_and_extreme_values_are_parted(values):
    X = pd.DataFrame({"x": pd.Series(values).repeat(10)})
    y = np.arange(len(values)).repeat(10) % 2
    binner = WOEBinner(monotonic=None).fit(X, y)
    table = binner.table("x")
    assert table.event_rate.tolist() == y[::10].tolist()
    assert table.bin.is_unique
    assert binner.transform(X, output="bin")[:, 0].tolist() == table.bin.repeat(10).tolist()


def test_the_most_prebins_and_special_values_fit_together():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=5000) * 10, np.arange(16).repeat(3))
    y = rng.logistic(size=len(x)) < x / 10
    binner = WOEBinner(special_values=range(16), max_bins=50, min_bin_size=0.0123, monotonic=None).fit(x[:, None], y)
    table = binner.table(0)
    assert table.n[-16:].tolist() == [3] * 16
    assert pd.Series(binner.transform(x[:, None], "bin")[:, 0]).value_counts()[table.bin].tolist() == table.n.tolist()
