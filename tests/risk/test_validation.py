"""Intervals, and the tables by band, cut-off and bin."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom, binomtest, ks_2samp, norm
from sklearn.metrics import roc_auc_score

from tests.risk.test_selection import applicants, selected
from treejit import Scorecard, WOEBinner

CUTS = [500, 530, 560]


@pytest.fixture(scope="module")
def card():
    return selected(round_points=True)


@pytest.fixture(scope="module")
def new(card):
    X, y = applicants(800, 1)
    amounts = np.random.default_rng(0).lognormal(size=len(y))
    return X, y, pd.DataFrame({"score": card.points(X), "bad": y, "risk": card.predict_proba(X)[:, 1], "w": amounts})


def test_intervals_are_delongs(card, new):
    X, y, rows = new
    good, bad = rows.score[y == 0].to_numpy(), rows.score[y == 1].to_numpy()
    pairs = (np.sign(good[:, None] - bad) + 1) / 2
    error = np.sqrt(pairs.mean(0).var(ddof=1) / len(bad) + pairs.mean(1).var(ddof=1) / len(good))
    found = card.evaluate(X, y, confidence=0.9)
    np.testing.assert_allclose(found[["auc_low", "auc_high"]], norm.interval(0.9, pairs.mean(), error))
    np.testing.assert_allclose(found[["gini_low", "gini_high"]], 2 * found[["auc_low", "auc_high"]] - 1)
    assert found.ks == pytest.approx(ks_2samp(good, bad).statistic)


@pytest.mark.parametrize("weighted", [False, True])
def test_intervals_cover_the_truth(card, weighted):
    X, y = applicants(60_000, 2)
    truth, rng = card.evaluate(X, y), np.random.default_rng(0)
    found = pd.DataFrame(
        card.evaluate(X.iloc[rows], y[rows], rng.lognormal(5, 0.7, len(rows)) if weighted else None, confidence=0.95)
        for rows in np.split(np.arange(len(y)), 75)
    )
    for key in ("auc", "ks"):
        assert (found[f"{key}_low"].lt(truth[key]) & found[f"{key}_high"].gt(truth[key])).mean() > 0.85
        assert (found[f"{key}_high"] - found[key]).mean() == pytest.approx(1.96 * found[key].std(), rel=0.3)


def test_intervals_go_by_observations(card, new):
    X, y, rows = new
    once = card.evaluate(X, y, confidence=0.95)
    pd.testing.assert_series_equal(card.evaluate(pd.concat([X] * 4), np.tile(y, 4), confidence=0.95), once)
    weighted = card.evaluate(X, y, rows.w, confidence=0.95)
    assert weighted.auc == pytest.approx(roc_auc_score(y, -rows.score, sample_weight=rows.w))
    pd.testing.assert_series_equal(card.evaluate(X, y, rows.w * 1e6, confidence=0.95), weighted)
    pd.testing.assert_series_equal(*(card.calibration_table(X, y, sample_weight=rows.w * u).p_value for u in (1, 1e6)))


@pytest.mark.parametrize("scale", [1, 10_000])
def test_a_table_of_counts_is_as_sure_as_its_rows(scale):
    """Times 10,000, the counts are too large to be written out."""
    X, y, counts = pd.DataFrame({"x": [1, 1, 2, 2]}), [0, 1, 0, 1], np.array([500, 20, 300, 60]) * scale
    card = Scorecard().fit(X, y, [50, 3, 30, 5])
    interval = binomtest(60 * scale, 360 * scale).proportion_ci(method="wilson")
    np.testing.assert_allclose(card.calibration_table(X, y, sample_weight=counts).loc[1, ["low", "high"]], interval)
    error = np.sqrt(0.75 * 0.25 / (80 * scale - 1) + 0.375 * 0.625 / (800 * scale - 1))
    found = card.evaluate(X, y, counts, confidence=0.95)
    np.testing.assert_allclose(found[["ks_low", "ks_high"]], norm.interval(0.95, 0.375, error))


@pytest.mark.parametrize("weighted", [False, True])
def test_gains_by_hand(card, new, weighted):
    X, y, rows = new
    w = rows.w if weighted else pd.Series(1, rows.index)
    by_band = pd.DataFrame({"n": w, "bad": w * y, "risk": w * rows.risk, "score": rows.score})
    by_band = by_band.groupby(pd.cut(rows.score, [-np.inf, *CUTS, np.inf]), observed=True)
    sums, found = by_band.sum(), card.gains_table(X, y, CUTS, sample_weight=w if weighted else None)
    good = sums.n - sums.bad
    expected = {
        "n": sums.n,
        "min_points": by_band.score.min(),
        "max_points": by_band.score.max(),
        "event_rate": sums.bad / sums.n,
        "predicted_rate": sums.risk / sums.n,
        "cum_share": sums.n.cumsum() / w.sum(),
        "cum_bad_share": sums.bad.cumsum() / sums.bad.sum(),
        "ks": sums.bad.cumsum() / sums.bad.sum() - good.cumsum() / good.sum(),
        "lift": sums.bad / sums.n / np.average(y, weights=w),
    }
    np.testing.assert_allclose(found[list(expected)], pd.DataFrame(expected), atol=1e-12)


def test_bands_are_even_and_part_no_ties(card, new):
    X, y, rows = new
    found = card.gains_table(X, y, 5, sample_weight=rows.w)
    np.testing.assert_allclose(found.n / rows.w.sum(), 0.2, atol=0.02)
    assert (found.min_points.to_numpy()[1:] > found.max_points.to_numpy()[:-1]).all()
    empty = card.calibration_table(X, y, [0, 9000]).loc[[1, 3]]
    assert empty.n.tolist() == [0, 0]
    assert empty.drop(columns=["n", "bad"]).isna().all(axis=None)


def test_calibration_by_hand(card, new):
    for band in card.calibration_table(*new[:2], confidence=0.9).itertuples():
        assert (band.low, band.high) == pytest.approx(binomtest(band.bad, band.n).proportion_ci(0.9, "wilson"))
        chance = binom(band.n, band.predicted_rate)
        assert band.p_value == pytest.approx(min(1, 2 * chance.cdf(band.bad), 2 * chance.sf(band.bad - 1)))


def test_cutoffs_by_hand(card, new):
    X, y, rows = new
    found = card.cutoff_table(X, y, sample_weight=rows.w)
    assert found.index.tolist() == sorted(set(rows.score))
    for cutoff, line in found[1::20].iterrows():
        taken, left = rows[rows.score >= cutoff], rows[rows.score < cutoff]
        assert line.approval_rate == pytest.approx(taken.w.sum() / rows.w.sum())
        assert line.event_rate == pytest.approx(np.average(taken.bad, weights=taken.w))
        assert line.predicted_rate == pytest.approx(np.average(taken.risk, weights=taken.w))
        assert line.declined_event_rate == pytest.approx(np.average(left.bad, weights=left.w))
        assert line.declined_bad_share == pytest.approx(left.bad @ left.w / (rows.bad @ rows.w))
    assert card.cutoff_table(X, y, [0, 9000]).approval_rate.tolist() == [1, 0]


def test_a_row_of_no_weight_is_no_row(card, new):
    X, y, rows = new
    is_in = (rows.score > 500).to_numpy()
    for method in (card.gains_table, card.calibration_table, card.cutoff_table):
        pd.testing.assert_frame_equal(method(X, y, sample_weight=1 * is_in), method(X[is_in], y[is_in]))


def test_bins_on_new_rows_by_hand(new):
    X, y, rows = new
    binner = WOEBinner().fit(*applicants())
    X = X.assign(age=X["age"].mask(X.index < 50))  # Training had no missing age.
    found = binner.table("age", X, y, rows.w).set_index("bin")
    sums = rows.w.groupby([binner.transform(X, "bin")[:, 1], y]).sum().unstack(fill_value=0).loc[found.index]
    np.testing.assert_allclose(found.holdout_n, sums.sum(axis=1))
    np.testing.assert_allclose(found.holdout_event_rate, sums[1] / sums.sum(axis=1))
    has_both, shares = sums.all(axis=1), sums / sums.sum()
    np.testing.assert_allclose(found.holdout_woe[has_both], np.log(shares[0][has_both] / shares[1][has_both]))
    assert found.n.tolist() == [*binner.table("age").n, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda card, X, y: card.gains_table(X, y, 0), "bands, unless a list of scores, must be"),
        (lambda card, X, y: card.gains_table(X, y, [600, 500]), "must ascend"),
        (lambda card, X, y: card.cutoff_table(X, y, 600), "must be a list of scores"),
        (lambda card, X, y: card.evaluate(X, y, confidence=95), "confidence must be"),
        (lambda card, X, y: card.gains_table(X, 0 * y), "both classes"),
        (lambda card, X, y: card.table("age", X, 0 * y), "both classes"),
        (lambda card, X, y: card.table("age", X), "X and y together"),
        (lambda card, X, y: card.report(X, y, X), "X_test and y_test together"),
        (lambda card, X, y: card.stability(X[:0]), "no rows"),
    ],
)
def test_bad_arguments_are_refused(card, new, call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(card, *new[:2])
