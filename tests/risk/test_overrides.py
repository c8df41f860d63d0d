"""Points set by hand, and merged bins."""

import copy
from functools import cache

import numpy as np
import pandas as pd
import pytest

import treejit
from tests.databases import Database
from tests.risk.test_scorecard import assert_onnx_agrees
from tests.risk.test_selection import applicants, selected
from treejit import Scorecard

PROBE = pd.DataFrame({"debt": [-1, 1, np.nan, -999, 0], "home": ["own", "rent", "other", None, "own"]})


@cache
def plain():
    X, y = applicants()
    X = X[["debt", "home"]].assign(debt=X["debt"].mask(X.index % 20 == 0, -999))
    options = {"cuts": {"debt": [0], "home": [["own"], ["rent"]]}, "special_values": {"debt": [-999, 0]}}
    return Scorecard(**options, round_points=True).fit(X, y), X, y


def edited():
    card = plain()[0].with_merged("debt", None, "debt > 0").with_merged("debt", "debt = -999", "debt <= 0")
    return card.with_points("debt", {None: -70}).with_points("home", {"home = own": 33, None: 5})


def test_with_points_changes_those_bins_alone():
    card = plain()[0]
    before, old = card.points(PROBE), card.table("debt").points
    assert card.points_one(PROBE.iloc[1]) == before[1]  # What this prepares must not pass to the new card.
    new = card.with_points("debt", {"debt > 0": -70, None: 9})
    assert (new.points(PROBE) - before).tolist() == [0, -70 - old[1], 9 - old[3], 0, 0]
    assert card.points(PROBE).tolist() == before.tolist()
    assert [new.points_one(row) for row in PROBE.to_dict("records")] == new.points(PROBE).tolist()
    assert new.overrides_.iloc[:, :4].to_numpy().tolist() == [
        ["debt", "debt > 0", old[1], -70],
        ["debt", "debt is missing", old[3], 9],
    ]
    assert card.with_points("debt", {1: -70, 3: 9}).points_table().equals(new.points_table())
    assert card.overrides_.empty
    assert new.fit(*plain()[1:]).overrides_.empty


def test_the_base_can_be_set():
    card = plain()[0]
    new = card.with_points("(base)", {"all rows": card.points_table().points[0] + 20})
    np.testing.assert_allclose(new.decision_function(PROBE), card.decision_function(PROBE) - np.log(2))
    assert new.overrides_.column.tolist() == ["(base)"]


def test_a_merged_bin_takes_the_points_and_pools_the_counts():
    card, X, y = plain()
    old, merged = card.table("debt"), card.with_merged("debt", None, into="debt > 0")
    new = merged.table("debt", X, y)
    assert new.bin.tolist() == ["debt <= 0", "debt > 0 or debt is missing", "debt = -999"]
    assert new.points.tolist() == old.points[:3].tolist()
    assert new.n[1] == new.holdout_n[1] == old.n[1] + old.n[3]
    good, bad = old.loc[[1, 3], ["good", "bad"]].sum() / old[["good", "bad"]].sum()
    assert new.woe[1] == pytest.approx(np.log(good / bad))
    assert merged.points(PROBE[2:3]) == card.points(PROBE[2:3].assign(debt=1))
    assert merged.overrides_.merged_into.tolist() == ["debt > 0"]
    assert merged.with_merged("debt", 1, into="debt = -999").table("debt").n.tolist() == [old.n[0], old.n[1:].sum()]


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
def test_everything_follows(dialect, tmp_path):
    edited().save(tmp_path / "card")
    card, (fitted, X, _) = treejit.load(tmp_path / "card"), plain()
    base, low = fitted.points_table().points[:2]
    rent, other = fitted.table("home").points[1:]
    expected = base + np.array([low + 33, -70 + rent, -70 + other, low + 5, 33])
    assert card.points(PROBE).tolist() == expected.tolist()
    np.testing.assert_allclose(card.predict_proba(PROBE)[:, 1], 1 / (1 + 50 * 2 ** ((expected - 600) / 20)))
    assert card.reasons(PROBE).iloc[2, :3].tolist() == ["debt", "debt > 0 or debt is missing", low + 70]
    assert card.expected_value_ == pytest.approx(card.decision_function(X).mean())
    pd.testing.assert_frame_equal(card.overrides_, edited().overrides_)
    assert_onnx_agrees(card, PROBE)
    database = Database(dialect)
    database.load(PROBE)
    assert database.run(card.to_sql(dialect)) == expected.tolist()
    database.connection.close()


def test_stability_follows():
    card, X = edited(), plain()[1]
    np.testing.assert_allclose(card.stability(X)[["psi", "shift"]], 0, atol=1e-9)
    assert card.stability(PROBE)["shift"].iloc[0] == pytest.approx(card.points(PROBE).mean() - card.points(X).mean())


def test_unseen_levels_can_be_given_points():
    X, y = applicants()
    card = Scorecard().fit(X[["home"]], y)
    base, unseen = card.points_table().iloc[[0, -1]].itertuples()
    with pytest.warns(UserWarning, match="get the points that points_table"):
        found = card.with_points("home", {unseen.bin: -50}).points(pd.DataFrame({"home": ["boat"]}))
    assert found == base.points - 50


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda card: card.with_points("Debt", {0: 1}), "no column 'Debt' .it has 'debt'"),
        (lambda card: card.with_points("debt", {"debt > 5": 1}), "no bin 'debt > 5'. Its bins are 'debt <= 0', "),
        (lambda card: card.with_points("debt", {"debt>0": 1}), "it has 'debt > 0'"),
        (lambda card: card.with_points("debt", {9: 1}), "no bin 9"),
        (lambda card: card.with_points("debt", {0: 1}), "could be a row of the table or a value"),
        (lambda card: card.with_points("debt", {1: 1, "debt > 0": 2}), "twice"),
        (lambda card: card.with_points("debt", {1: 1.5}), "must be whole"),
        (lambda card: card.with_points("debt", {1: np.nan}), "must be a number"),
        (lambda card: card.with_points("debt", [1, 2]), "must be a dict"),
        (lambda card: card.with_points("(base)", {0: 1}), "one bin, 'all rows'"),
        (lambda card: card.with_merged("debt", None, "debt is missing"), "the same bin"),
        (lambda card: card.with_merged("debt", None, "low"), "no bin 'low'"),
        (lambda _: selected().with_points("noise", {0: 1}), r"keep=\['noise'\]"),
    ],
)
def test_what_does_not_exist_is_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(plain()[0])


@pytest.mark.parametrize(
    "damage",
    [
        lambda card: card._bins_[2]["hosts"].fill(99),
        lambda card: card._points_[2].__setitem__(0, 1e3),
        lambda card: card._fitted_points_.pop(),
        lambda card: card._reference_.update(cuts=np.arange(400)),
        lambda card: card._reference_["sizes"].fill(0),
        lambda card: card._reference_["units"].fill(0),
        lambda card: card._selection_["outcome"].fill(50),
        lambda card: card._selection_["step"].fill(1),
        lambda card: card._statistics_.pop("vif"),
    ],
)
def test_an_invalid_file_is_refused(damage, tmp_path):
    card = copy.deepcopy(selected().with_merged("debt", None, 0))
    damage(card)
    card._check_fit = lambda: None  # Or `save` would refuse it.
    card.save(tmp_path / "card")
    with pytest.raises(ValueError, match="Cannot load"):
        treejit.load(tmp_path / "card")


def test_the_summary_gives_the_range_of_the_points_that_a_row_can_get():
    card = plain()[0]
    bins = card.points_table().query("column == 'debt'")["bin"]
    raised = card.with_points("debt", {label: 10 + place for place, label in enumerate(bins)})
    assert raised.summary().loc["debt", ["min_points", "max_points"]].tolist() == [10, 9 + len(bins)]
