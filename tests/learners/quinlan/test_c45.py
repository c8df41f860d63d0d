"""C4.5, against Weka's J48 and calculations by hand."""

import re

import numpy as np
import pandas as pd
import pytest

from tests import reference
from tests.textbook import HUMIDITY, PLAY, WEATHER
from treejit import C45Classifier, ID3Classifier


@reference.needs_reference
@pytest.mark.parametrize("prune", ["pessimistic", None])
@pytest.mark.parametrize("name", reference.names("j48"))
def test_equals_weka(name, prune):
    (X, y), expected = reference.table(name), reference.result("j48", name)["pruned" if prune else "unpruned"]
    model = C45Classifier(prune=prune).fit(X, y)
    tree = model.tree_
    assert model.get_n_leaves() == expected["n_leaves"] - expected["n_empty_leaves"]
    assert tree.node_count == expected["n_nodes"] - expected["n_empty_leaves"]
    assert X.columns[tree.feature[0]] == expected["root_feature"]
    assert model.predict(X).astype(str).tolist() == expected["predictions"]
    cuts = sorted(map(float, re.findall(r" <= ([^\s:]+)", expected["tree"])))
    assert np.sort(tree.threshold[~np.isnan(tree.threshold)]) == pytest.approx(cuts, abs=1e-6)
    if "probabilities" in expected:
        np.testing.assert_allclose(model.predict_proba(X), expected["probabilities"], atol=1e-6)


def table(*groups):
    """Each group is the values of a row, its label, and how many such rows there are."""
    rows = pd.DataFrame([group[:-1] for group in groups for _ in range(group[-1])]).add_prefix("x")
    return rows.iloc[:, :-1], rows.iloc[:, -1]


def test_the_threshold_is_a_value_of_the_whole_table():
    """Sunny days have humidity 70 and 85 beside the cut. 75 is that of an overcast day."""
    model = C45Classifier().fit(WEATHER.assign(humidity=HUMIDITY), PLAY)
    assert model.get_n_leaves() == 5
    assert "humidity <= 75: yes (100.0%, n=2)" in model.to_text()


def test_gain_ratio_resists_a_column_of_many_levels():
    X, y = table(*[(f"level{i}", "ab"[i < 4], int(i < 4), 5) for i in range(8)])
    assert ID3Classifier().fit(X, y).tree_.feature[0] == 0
    assert C45Classifier().fit(X, y).tree_.feature[0] == 1


def test_the_best_ratio_needs_average_gain():
    """x0 has gain 0.108 and ratio 0.230; x1 has 0.189 for both."""
    X, y = table(
        ("rare", "a", 1, 4), ("usual", "a", 1, 11), ("usual", "a", 0, 5), ("usual", "b", 1, 5), ("usual", "b", 0, 15)
    )
    assert C45Classifier(prune=None).fit(X, y).tree_.feature[0] == 1


def test_a_cut_pays_for_the_number_of_candidates():
    """The best cut gains 2.4 bits in all, and choosing one of 17 costs 4.1. As two levels, it is free."""
    X, y = pd.DataFrame({"x": np.arange(20)}), [int(c) for c in "00100101001101101101"]
    assert C45Classifier(prune=None).fit(X, y).get_n_leaves() == 1
    assert C45Classifier(prune=None).fit(X.map(lambda x: "ab"[x >= 10]), y).get_n_leaves() == 2


def test_missing_values_are_shared_out_in_fit_and_predict():
    X, y = table(("a", 0, 6), ("b", 1, 3), (None, 1, 3))
    model = C45Classifier().fit(X, y)
    assert model.tree_.weight == pytest.approx([12, 8, 4])
    expected = [[6 / 8, 2 / 8], [0, 1], [8 / 12 * 6 / 8, 8 / 12 * 2 / 8 + 4 / 12]]
    np.testing.assert_allclose(model.predict_proba(X.iloc[[0, 6, 9]]), expected)
    assert model.predict_one({"x0": None}) == 0  # The first class wins a tie.


def test_pessimistic_pruning():
    """At confidence 0.5 the leaves' limits are 0.65 + 3.5 errors and the root's is 4.5. At 0.1 they are
    1.91 + 5.03 and 6.81."""
    X, y = table(("a", 0, 6), ("b", 0, 3), ("b", 1, 4))
    assert C45Classifier(prune=None).fit(X, y).get_n_leaves() == 2
    assert C45Classifier(confidence=0.5).fit(X, y).get_n_leaves() == 2
    assert C45Classifier(confidence=0.1).fit(X, y).get_n_leaves() == 1


def test_a_split_that_saves_no_errors_collapses_even_unpruned():
    assert C45Classifier(prune=None).fit(*table(("a", 0, 9), ("b", 0, 5), ("b", 1, 4))).get_n_leaves() == 1


@pytest.mark.parametrize("seed", range(5))
def test_pruned_nodes_describe_the_rows_that_reach_them(seed):
    """Raising sends rows down other branches, so each node's figures must be counted anew."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({f"x{i}": rng.choice([*"abcde"][: 2 + i % 4], 400) for i in range(6)}).assign(z=rng.random(400))
    y = ((X["x0"] == "a") ^ (X["x1"] == "a") ^ (X["z"] > 0.7) ^ (rng.random(400) < 0.2)).to_numpy()
    model = C45Classifier().fit(X, y)
    leaves = pd.Series(y).groupby(model.apply(X)).agg(["size", "mean"])
    assert 1 < len(leaves) == model.get_n_leaves() < C45Classifier(prune=None).fit(X, y).get_n_leaves()
    np.testing.assert_allclose(np.c_[model.tree_.weight, model.tree_.value[:, 1]][leaves.index], leaves)


@pytest.mark.parametrize("scale", [1e-5, 1e-12, 1e12])
def test_the_scale_of_a_column_changes_no_split(scale):
    X = WEATHER.assign(humidity=np.multiply(HUMIDITY, scale / 100))
    assert C45Classifier().fit(X, PLAY).predict(X).tolist() == PLAY.tolist()


@pytest.mark.parametrize("seed", range(3))
def test_booleans_are_two_levels(seed):
    """As numbers, a side would need a twentieth of the rows, up to 25."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.random((600, 8)) < np.geomspace(0.01, 0.5, 8), dtype="boolean").add_prefix("x")
    y = (X.to_numpy(float) @ rng.normal(0, 3, 8) + rng.normal(size=600)) > 0
    X = X.mask(rng.random(X.shape) < 0.05)
    levels = X.astype("string").replace({"False": "no", "True": "yes"})
    flags, text = C45Classifier(prune=None).fit(X, y), C45Classifier(prune=None).fit(levels, y)
    np.testing.assert_allclose(flags.predict_proba(X), text.predict_proba(levels))


def test_weights_equal_copies_and_small_ones_are_scaled_up():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.integers(0, 30, 150), "c": rng.choice([*"abc", None], 150)})
    y, weights = (X["x"] % 15 + rng.normal(0, 3, 150) > 7).to_numpy(), rng.integers(0, 4, 150)
    copies = C45Classifier().fit(X.loc[X.index.repeat(weights)], y.repeat(weights))
    assert C45Classifier().fit(X, y, weights).to_text() == copies.to_text()
    scaled = C45Classifier().fit(X, y, np.full(150, 1 / 150))
    np.testing.assert_allclose(scaled.predict_proba(X), C45Classifier().fit(X, y).predict_proba(X))


def test_two_branches_must_hold_min_samples_leaf():
    X, y = table(("a", 0, 5), ("b", 1, 4), ("c", 1, 1))
    assert [C45Classifier(min_samples_leaf=m).fit(X, y).get_n_leaves() for m in (4, 5)] == [3, 1]


@pytest.mark.parametrize("bad", [{"confidence": 0}, {"confidence": 0.6}, {"prune": "cv"}, {"prune": True}], ids=str)
def test_bad_parameters(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        C45Classifier(**bad).fit(WEATHER, PLAY)
