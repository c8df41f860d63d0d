"""The regression's statistics, and the choice of columns."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from statsmodels.stats.outliers_influence import variance_inflation_factor

import treejit
from tests.export.test_onnx import run
from treejit import Scorecard, WOEBinner, information_value

STATISTICS = ["std_error", "p_value", "vif"]


@cache
def applicants(n_rows=3000, seed=0):
    """`twin` repeats `income`, `echo` is a blurred `age`, and `against` is good alone but bad beside `income`."""
    rng = np.random.default_rng(seed)
    income, age, debt, noise, blur, own = rng.normal(size=(6, n_rows))
    X = pd.DataFrame({"income": income, "age": age, "debt": debt, "noise": noise, "constant": 1})
    X = X.assign(twin=income + 0.1 * rng.normal(size=n_rows), echo=age + blur, against=income + own)
    X["home"] = rng.choice(["own", "rent", "other"], n_rows)
    risk = -1.5 - 1.5 * income + 0.4 * own - 0.8 * age + 0.6 * debt + 0.7 * (X["home"] == "rent")
    X.loc[rng.random(n_rows) < 0.1, "debt"] = np.nan
    return X, (rng.logistic(size=n_rows) < risk).to_numpy(int)


@cache
def selected(**options):
    return Scorecard(select=True, **options).fit(*applicants())


def woe_of(X, y, weights=None):
    return WOEBinner().set_output(transform="pandas").fit(X, y, weights).transform(X)


def logit(woe, y, weights=None):
    return sm.GLM(1 - y, sm.add_constant(woe), sm.families.Binomial(), freq_weights=weights).fit(tol=1e-13)


@pytest.mark.parametrize("C", [np.inf, 1, 0.01])
def test_statistics_are_those_of_statsmodels(C):
    X, y = applicants()
    summary = Scorecard(C=C).fit(X, y).summary()
    assert summary.loc[summary.coefficient == 0, STATISTICS].isna().all(axis=None)
    summary = summary[summary.coefficient > 0]
    woe = woe_of(X, y)[summary.index]
    peer = logit(woe, y)
    np.testing.assert_allclose(summary.std_error, peer.bse[1:], rtol=1e-5)
    np.testing.assert_allclose(np.log(summary.p_value), np.log(peer.pvalues[1:]), rtol=1e-4)
    vif = [variance_inflation_factor(sm.add_constant(woe).to_numpy(), 1 + i) for i in range(len(summary))]
    np.testing.assert_allclose(summary.vif, vif, rtol=1e-6)


def test_amounts_are_worth_their_effective_number():
    X, y = applicants()
    X, amounts = X[["income", "age", "debt"]], np.random.default_rng(0).lognormal(8, size=len(y))
    peer = logit(woe_of(X, y, amounts), y, amounts * amounts.sum() / (amounts @ amounts))
    np.testing.assert_allclose(Scorecard().fit(X, y, amounts).summary().std_error, peer.bse[1:], rtol=1e-5)


def test_counts_are_evidence_and_copies_are_not():
    X, y = applicants()
    copied = Scorecard(select=True).fit(pd.concat([X] * 3), np.tile(y, 3))
    pd.testing.assert_frame_equal(copied.summary(), selected().summary())
    pd.testing.assert_frame_equal(copied.selection_, selected().selection_)
    coarse = (X[["income", "age"]] > 0).assign(y=y)
    counts = coarse.value_counts().reset_index()
    tallied = Scorecard().fit(counts[["income", "age"]], counts["y"], counts["count"])
    pd.testing.assert_frame_equal(tallied.summary(), Scorecard().fit(coarse[["income", "age"]], y).summary())


def test_an_exact_copy_has_an_infinite_vif_and_is_dropped():
    X, y = applicants()
    X = X[["income", "age"]].assign(same=X["income"])
    summary = Scorecard().fit(X, y).summary()
    assert np.isinf(summary[["vif", "std_error"]]).all(axis=1).tolist() == [True, False, True]
    assert Scorecard(select=True, max_vif=np.inf).fit(X, y).selection_.reason["same"] == "collinear"


def test_a_column_that_parts_the_classes_is_not_insignificant():
    X, y = applicants()
    card = Scorecard(select=True).fit(X.assign(fraud=(y == 1) & (X.index % 4 == 0)), y)
    assert card.selection_.reason["fraud"] == "selected"
    assert card.summary().p_value["fraud"] < 0.05


def test_each_column_goes_for_its_reason():
    found, summary = selected().selection_, selected().summary()
    assert found.reason.to_dict() == {
        **dict.fromkeys(["income", "age", "debt", "home"], "selected"),
        **{"noise": "weak", "constant": "weak", "twin": "collinear", "against": "wrong sign", "echo": "insignificant"},
    }
    assert found.detail["twin"].endswith("closest to income")
    assert sorted(found.step.dropna()) == [1, 2, 3, 4, 5]
    assert found.cv_iv.to_dict() == information_value(*applicants()).cv_iv.to_dict()
    assert list(summary.index) == list(found.index[found.selected])
    assert set(selected().points_table().column) == {"(base)", *summary.index}
    assert not hasattr(Scorecard().fit(*applicants()), "selection_")


def test_the_card_is_that_of_its_columns_alone():
    (X, y), card = applicants(), selected()
    alone = Scorecard().fit(X[card.summary().index], y)
    pd.testing.assert_frame_equal(card.summary(), alone.summary())
    np.testing.assert_allclose(card.points(X), alone.points(X), rtol=1e-9)


@pytest.mark.parametrize("cheap", [0, np.inf], ids=["updated", "refitted"])
@pytest.mark.parametrize("seed", range(2))
def test_elimination_is_that_of_refitting_at_each_step(seed, cheap, monkeypatch):
    monkeypatch.setattr("treejit.risk.selection.CHEAP_FIT", cheap)
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(2000, 1)) + rng.normal(size=(2000, 8)))
    y = (rng.logistic(size=len(X)) < X @ [0.8, 0.5, 0.3, 0.1, 0, 0, -0.1, -0.3]).to_numpy(int)
    found = Scorecard(select=True).fit(X, y).selection_
    woe, dropped = woe_of(X, y).set_axis(X.columns, axis=1), []
    while len(failing := (z := logit(woe, y).tvalues.iloc[1:]).index[z < 1.959964]):
        dropped.append(z.idxmin() if z.min() < 0 else found.cv_iv[list(failing)].idxmin())
        woe = woe.drop(columns=dropped[-1])
    assert len(dropped) > 2
    assert list(found.step.dropna().sort_values().index) == dropped


def test_the_limits_are_the_users():
    found = selected(min_iv=0.3).selection_
    assert found.reason.eq("weak").equals(found.cv_iv < 0.3)
    assert list(selected(max_columns=1).summary().index) == ["income"]
    assert selected(max_columns=1).selection_.reason["age"] == "over max_columns"
    assert selected(max_vif=1e3).selection_.reason["twin"] != "collinear"
    assert selected(max_vif=1.05).summary().vif.max() <= 1.05
    assert selected(max_vif=1.05).selection_.reason["echo"] == "collinear"
    assert selected(max_p_value=1e-12).selection_.reason["home"] == "insignificant"


def test_columns_that_must_stay():
    found = selected(keep=("twin", "noise")).selection_
    assert found.reason[["twin", "noise", "income"]].tolist() == ["in keep", "in keep", "collinear"]
    assert selected(keep=("twin", "income")).selection_.selected[["twin", "income", "age", "debt"]].all()
    with pytest.warns(UserWarning, match="'constant' is in keep, but earns no points"):
        assert "constant" in selected(keep="constant").summary().index


def test_a_column_whose_points_round_to_nothing_goes():
    card = selected(pdo=0.5, round_points=True)
    assert card.selection_.reason["home"] == "no points"
    assert (card.summary().max_points > card.summary().min_points).all()


def test_a_card_of_no_columns_still_works():
    (X, y), card = applicants(), selected(min_iv=100)
    np.testing.assert_allclose(card.predict_proba(X[[]])[:, 1], y.mean())
    assert card.evaluate(X[[]], y, confidence=0.9).auc == 0.5
    assert card.stability(X).psi.tolist() == [0]
    assert "0 of 9 columns" in card.report(X, y, X, y).to_html()


def test_the_order_of_rows_and_columns_plays_no_part():
    X, y = applicants()
    found = Scorecard(select=True).fit(X.iloc[::-1, ::-1], y[::-1]).selection_
    pd.testing.assert_frame_equal(found[::-1], selected().selection_)


def test_dropped_columns_are_not_needed(tmp_path):
    (X, y), card = applicants(), selected()
    card.save(tmp_path / "card")
    few = X[["home", "debt", "age", "income"]]
    for other in (card, treejit.load(tmp_path / "card"), pickle.loads(pickle.dumps(card))):
        pd.testing.assert_frame_equal(other.selection_, card.selection_)
        pd.testing.assert_frame_equal(other.summary(), card.summary())
        np.testing.assert_array_equal(other.points(few), card.points(X))
    np.testing.assert_array_equal(card.shap_values(few), card.shap_values(X))
    np.testing.assert_array_equal(run(card.to_onnx(), card.onnx_inputs(few))["points"], card.points(X))
    assert card.predict_one(few.iloc[0].to_dict()) == card.predict(X)[0]
    assert list(treejit.psi(few, few[:500], bins=card).index) == list(card.summary().index)
    assert card.table("noise", X, y).holdout_n.sum() == len(y)
    with pytest.raises(ValueError, match=r"fitted on: 'age'\."):
        card.points(few.drop(columns="age"))
    with pytest.raises(ValueError, match=r"fitted on: 'noise'\."):
        card.table("noise", few, y)


def test_an_array_may_have_all_columns_or_the_selected():
    X, y = applicants()
    array = X.drop(columns="home").to_numpy()
    card = Scorecard(select=True).fit(array, y)
    np.testing.assert_array_equal(card.points(array[:, card.selection_.selected]), card.points(array))


def test_leftover_parameters_are_no_error():
    X, y = applicants()
    options = {"cuts": {"noise": [0], "age": [0]}, "monotonic": {"twin": "peak"}, "categorical_features": ["constant"]}
    card = Scorecard(select=True, **options).fit(X, y)
    few, scores = X[card.summary().index], card.points(X)
    np.testing.assert_allclose(card.fit(few, y).points(X), scores)
    assert set(card.selection_.query("reason == 'not in X'").index) == {"noise", "twin", "constant"}
    assert card.cuts == {"noise": [0], "age": [0]}
    with pytest.warns(UserWarning, match="ignored: 'noise', 'twin', 'constant'"):
        np.testing.assert_allclose(Scorecard(**options).fit(few, y).points(X), scores)
    with pytest.raises(ValueError, match=r"'Age' \(it has 'age'\)"):
        Scorecard(select=True, cuts={"Age": [0]}).fit(few, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": ["Age"]}, "it has 'age'"),
        ({"keep": ["age", "debt"], "max_columns": 1}, "max_columns is 1"),
        ({"max_vif": 0.5}, "max_vif must be"),
        ({"max_p_value": 5}, "max_p_value must be"),
        ({"min_iv": -1}, "min_iv must be"),
        ({"select": "yes"}, "select must be"),
    ],
)
def test_bad_limits_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Scorecard(**{"select": True} | options).fit(*applicants())


def test_limits_without_select_are_pointed_out():
    with pytest.warns(UserWarning, match="max_vif has no effect without select=True"):
        Scorecard(max_vif=3).fit(*applicants())


def test_dependence_and_explanations_need_no_dropped_column():
    X, y = applicants()
    card = Scorecard(select=True).fit(X, y)
    kept = X[card.summary().index[::-1]]
    for columns in ("income", ["income", "age"]):
        expected = card.partial_dependence(X, columns, grid_resolution=4)
        pd.testing.assert_frame_equal(card.partial_dependence(kept, columns, grid_resolution=4), expected)
    with pytest.raises(ValueError, match=r"missing columns.*'noise'"):
        card.partial_dependence(kept, "noise")
    pytest.importorskip("shap")
    explanation = card.explanation(kept)
    np.testing.assert_array_equal(explanation.values, card.shap_values(X))
    np.testing.assert_array_equal(explanation[:, "income"].data, X["income"])
    assert np.isnan(explanation[:, "noise"].data).all()
