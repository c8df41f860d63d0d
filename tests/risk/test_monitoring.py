"""A card's stability, and PSI with weights."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import treejit
from tests.risk.test_selection import applicants, selected
from tests.saved_models import known_rows
from treejit import Scorecard, psi


def poorer():
    X = applicants(1500, 1)[0]
    return X.assign(income=X["income"] - 0.3, debt=X["debt"].mask(X.index % 3 == 0))


def test_stability_is_the_psi_against_training(tmp_path):
    X, new, card = applicants()[0], poorer(), selected()
    card.save(tmp_path / "card")
    found = treejit.load(tmp_path / "card").stability(new[card.summary().index])
    assert found.psi["(score)"] == pytest.approx(psi(card.points(X), card.points(new)))
    np.testing.assert_allclose(found.psi[1:], psi(X, new, bins=card))
    np.testing.assert_allclose(card.stability(X)[["psi", "shift"]], 0, atol=1e-9)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_the_columns_explain_the_shift_of_the_score(class_weight):
    (X, y), new, rng = applicants(), poorer(), np.random.default_rng(0)
    before, after = rng.lognormal(size=len(X)), rng.lognormal(5, size=len(new))
    card = Scorecard(class_weight=class_weight).fit(X, y, before)
    found = card.stability(new, after)
    means = np.average(card.points(X), weights=before), np.average(card.points(new), weights=after)
    np.testing.assert_allclose(found.loc["(score)", ["expected_points", "actual_points"]], means)
    moved = np.average(card.shap_values(new), 0, after) - np.average(card.shap_values(X), 0, before)
    np.testing.assert_allclose(found["shift"][1:], -moved * 20 / np.log(2), atol=1e-9)
    np.testing.assert_allclose(card.stability(X, before).psi, 0, atol=1e-12)
    by_column = card.stability(new, after, detail=True).groupby("column", sort=False).sum()
    np.testing.assert_allclose(by_column.psi, found.psi)
    np.testing.assert_allclose(by_column["shift"][1:], found["shift"][1:], atol=1e-9)


def test_a_card_of_an_earlier_release_has_the_columns_figures():
    card = treejit.load(Path(__file__).parents[1] / "saved_models" / "Scorecard-v2.treejit")
    found = card.stability(known_rows())
    assert found.psi.isna().tolist() == [True] + [False] * card.n_features_in_
    assert card.summary().p_value.isna().all()


def test_psi_with_counts_is_that_of_the_rows():
    expected, actual = applicants()[0][["age", "home", "debt"]], poorer()[["age", "home", "debt"]]
    actual = actual[actual["home"] != "rent"]  # A bin that one sample lacks is smoothed by half an observation.
    counts = [np.arange(len(rows)) % 4 for rows in (expected, actual)]
    repeated = [rows.loc[rows.index.repeat(n)] for rows, n in zip((expected, actual), counts, strict=True)]
    for bins in (10, Scorecard().fit(expected, applicants()[1])):
        found = psi(expected, actual, expected_weight=counts[0], actual_weight=counts[1], bins=bins)
        pd.testing.assert_series_equal(found, psi(*repeated, bins=bins))


def test_psi_of_a_frequency_table_by_hand():
    found = psi(["a", "b"], ["a", "b"], expected_weight=[700, 300], actual_weight=[45, 55])
    assert found == pytest.approx(-0.25 * np.log(0.45 / 0.7) + 0.25 * np.log(0.55 / 0.3))


def test_psi_ignores_the_unit_of_amounts():
    expected, actual = applicants()[0]["age"], poorer()["age"] + 3
    amounts = np.random.default_rng(0).lognormal(size=len(actual))
    assert psi(expected, actual, actual_weight=amounts) == pytest.approx(
        psi(expected, actual, actual_weight=amounts * 1e5)
    )
    with pytest.raises(ValueError, match="negative"):
        psi(expected, actual, actual_weight=-amounts)
