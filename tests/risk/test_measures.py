"""Information value and population stability."""

from math import log

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

from tests.risk.test_binner import LOANS, counted
from tests.risk.test_search import sample
from treejit import WOEBinner, information_value, psi


def test_iv_by_hand():
    ranking = information_value(*counted(("a", 60, 10), ("b", 40, 40)), cv=None)
    assert ranking.iv.to_dict() == {"x": pytest.approx(0.4 * log(0.6 / 0.2) - 0.4 * log(0.4 / 0.8))}


def test_held_out_iv_by_hand():
    """The held-out rows are more sharply parted than the others, so the WOE is not scaled down."""
    X, y = counted(("a", 60, 10), ("b", 40, 40), ("a", 9, 1), ("b", 1, 9))
    ranking = information_value(X, y, cv=[(np.arange(150), np.arange(150, 170))])
    assert ranking.cv_iv["x"] == pytest.approx(0.8 * log(0.6 / 0.2) - 0.8 * log(0.4 / 0.8))


@pytest.mark.parametrize("cv", [5, KFold(3)], ids=["random", "given"])
def test_many_levels_of_noise_do_not_rank_high(cv):
    X, y = sample(3000)
    X["postcode"] = [f"p{code}" for code in np.random.default_rng(1).integers(0, 400, len(X))]
    X["id"] = [f"id{row}" for row in X.index]
    ranking = information_value(X, y, cv=cv)
    assert set(ranking.index[:5]) == {"up", "down", "hill", "dip", "zeros"}
    assert ranking.iv["postcode"] < 0.02
    assert ranking.cv_iv[["postcode", "id", "noise", "shop"]].max() < 0.02
    assert ranking.cv_iv["up"] == pytest.approx(ranking.iv["up"], rel=0.15)
    assert ranking.iv.to_dict() == WOEBinner().fit(X, y).summary().iv.to_dict()


def test_the_folds_fewer_cuts_give_what_all_would(monkeypatch):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((20_000, 3)), columns=["band", "tail", "slope"])
    is_risky = X["band"].between(0.41, 0.42) | (X["tail"] > 0.995)
    y = rng.random(len(X)) < np.where(is_risky, 0.9, 0.1 * X["slope"])
    rough = information_value(X, y).cv_iv
    monkeypatch.setattr("treejit.risk.search.FEWEST_ROUGH_PARTS", 1000)
    assert rough.to_dict() == pytest.approx(information_value(X, y).cv_iv.to_dict(), rel=0.05)


def test_ranking_ignores_the_order_of_rows_and_columns():
    X, y = sample(1000)
    pd.testing.assert_frame_equal(information_value(X, y), information_value(X.iloc[::-1, ::-1], y[::-1], n_jobs=1))


def test_ranking_of_two_rows():
    ranking = information_value(*counted((1, 1, 0), (2, 0, 1)))
    assert ranking.iv["x"] == pytest.approx(2 * log(3))
    assert ranking.cv_iv.isna().all()


def stability(expected, actual):
    return sum((a - e) * log(a / e) for e, a in zip(expected, actual, strict=True))


def test_psi_by_hand():
    expected = pd.DataFrame({"x": [*range(8), None, None], "home": ["own"] * 6 + ["rent"] * 3 + [None]})
    actual = pd.DataFrame({"home": ["own", "rent", "rent", "rent", None], "x": [-50, 4, 5, 99, None], "more": 1})
    by_column = {"x": stability([0.4, 0.4, 0.2], [0.2, 0.6, 0.2]), "home": stability([0.6, 0.3, 0.1], [0.2, 0.6, 0.2])}
    assert psi(expected, actual, bins=2).to_dict() == pytest.approx(by_column)
    assert psi(expected.x, actual.x.to_numpy(), bins=2) == pytest.approx(by_column["x"])
    assert psi(expected.home.tolist(), actual.home.astype("category")) == pytest.approx(by_column["home"])
    detail = psi(expected, actual, bins=2, detail=True)
    assert detail.bin[:3].tolist() == ["x <= 3", "x > 3", "x is missing"]
    assert detail.actual.tolist() == [0.2, 0.6, 0.2] * 2


def test_psi_of_scores_uses_deciles():
    rng = np.random.default_rng(0)
    expected, actual = rng.normal(size=5000), rng.normal(0.3, size=3000)
    edges = [-np.inf, *np.quantile(expected, np.arange(1, 10) / 10, method="midpoint"), np.inf]
    assert psi(expected, actual) == pytest.approx(stability([0.1] * 10, np.histogram(actual, edges)[0] / 3000))
    assert psi(expected, expected[::-1]) == 0


@pytest.mark.parametrize(
    ("before", "after"), [(5, 6), (5, 4), (5, None), (None, 5), (None, "a"), ("a", "b"), (True, False)]
)
def test_psi_notices_what_expected_never_had(before, after):
    assert psi([before] * 100, [before] * 50 + [after] * 50) == pytest.approx(0.5 * log(2) + 0.5 * log(101))


@pytest.mark.parametrize("code", [-999, 999_999])
@pytest.mark.parametrize("on_model", [False, True])
def test_psi_sees_values_beyond_the_expected_range(code, on_model):
    expected = pd.DataFrame({"x": np.arange(1000).clip(300, 699)})
    actual = expected.replace(300 if code < 0 else 699, code)
    bins = WOEBinner(cuts={"x": [500]}).fit(expected, expected.index % 2) if on_model else 10
    outer = psi(expected, actual, bins=bins, detail=True).query("expected == 0")
    assert outer.actual.tolist() == [0.301]
    assert outer.psi.tolist() == [pytest.approx(0.301 * log(1 + 2 * 301))]


def test_psi_in_given_score_bands():
    expected, actual = [500, 550, 551, 600, 700], [400, 560, 601, 650, 800]
    assert psi(expected, actual, bins=[550, 600]) == pytest.approx(stability([0.4, 0.4, 0.2], [0.2, 0.2, 0.6]))
    for sample_, bins, message in [(LOANS[0], [1], "single"), (["a", "b"], ["a"], "numbers"), ([1], [2, 1], "ascend")]:
        with pytest.raises(ValueError, match=message):
            psi(sample_, sample_, bins=bins)


def test_psi_on_a_models_bins():
    X, y = LOANS
    found = psi(X, X[::5][:-1], bins=WOEBinner(cuts={"x": [2]}).fit(X, y), detail=True)
    assert found.bin.tolist() == ["x <= 2", "x > 2", "x is missing"]
    assert found.actual.tolist() == [15 / 29, 14 / 29, 0]


def test_psi_refuses_what_it_cannot_compare():
    X = LOANS[0]
    for actual, message in [(X.x, "both be tables"), (X[:0], "have rows"), (X.add_prefix("a"), "missing columns")]:
        with pytest.raises(ValueError, match=message):
            psi(X, actual)
