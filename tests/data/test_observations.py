"""The one rule for weights and repeated rows, through every estimator."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.model_selection import KFold

import treejit
from tests.estimators import CLASSIFIERS, ESTIMATORS, answers, make
from treejit import CARTClassifier, CARTRegressor, GradientBoostingClassifier, RandomForestClassifier
from treejit.data.observations import most_pieces


def measured(n_rows=600, seed=0):
    """Columns that could take far more values than there are rows."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(size=n_rows), "b": rng.normal(size=n_rows)})
    X["shop"] = [f"s{code}" for code in rng.integers(90, size=n_rows)]
    return X, (X["a"] + rng.normal(size=n_rows) > 0.9).to_numpy().astype(int)


def tabulated(n_rows=3000, seed=0):
    """Columns that take few."""
    rng = np.random.default_rng(seed)
    region = rng.integers(80, size=n_rows)
    X = pd.DataFrame({"region": [f"r{code}" for code in region], "member": rng.random(n_rows) < 0.5})
    return X, (rng.random(n_rows) < rng.beta(1, 2, 80)[region]).astype(int)


def counted(X, y):
    counts = X.assign(y=y).value_counts().reset_index()
    return counts[list(X)], counts["y"].to_numpy(), counts["count"].to_numpy()


def assert_alike(first, second, X):
    np.testing.assert_allclose(answers(first, X), answers(second, X), atol=1e-7)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_table_of_counts_gives_the_model_of_its_rows(kind):
    X, y = tabulated()
    from_counts, from_rows = make(kind).fit(*counted(X, y)), make(kind).fit(X, y)
    assert (from_counts.observations_, from_rows.observations_) == ("counts", "rows")
    assert from_counts.n_observations_ == len(X)
    assert_alike(from_counts, from_rows, X)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_a_doubled_table_gives_the_model_of_the_single_one(kind):
    X, y = measured()
    doubled = make(kind).fit(pd.concat([X, X]), np.tile(y, 2))
    assert (doubled.observations_, doubled.n_observations_) == ("distinct", len(X))
    assert_alike(doubled, make(kind).fit(X, y), X)


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_oversampling_gives_the_model_of_class_weights_in_any_unit(kind):
    X, y = measured()
    rows = np.arange(len(y)).repeat(1 + 11 * y)
    oversampled = make(kind).fit(X.iloc[rows], y[rows])
    for unit in (1, 1 / 64):
        assert_alike(oversampled, make(kind, class_weight={0: unit, 1: 12 * unit}).fit(X, y), X)


@pytest.mark.parametrize("table", [measured, tabulated])
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_amounts_in_any_unit_give_one_model(kind, table):
    X, y = table()
    amounts = np.random.default_rng(1).lognormal(6, 0.7, len(y)).round()
    whole = make(kind).fit(X, y, amounts)
    assert whole.observations_ == "rows"
    assert whole.n_observations_ == pytest.approx(amounts.sum() ** 2 / (amounts**2).sum())
    assert_alike(whole, make(kind).fit(X, y, amounts / 2**14), X)


def reading_of(X, y, weights=None):
    return (CARTRegressor if np.asarray(y).dtype.kind == "f" else CARTClassifier)().fit(X, y, weights).observations_


def test_what_the_judgement_makes_of_harder_tables():
    rng = np.random.default_rng(0)
    X, y = tabulated()
    cells, outcomes, counts = counted(X, y)
    assert reading_of(cells[["region"]], outcomes, counts) == "counts"  # A column was dropped.
    assert reading_of([[0], [0], [1], [1]], [0, 1, 0, 1], [0.1, 0.4, 0.3, 0.2]) == "counts"
    assert reading_of(X, y, np.full(len(y), 20)) == "rows"
    flags = rng.random((2, 300)) < 0.5
    assert reading_of(flags[0, :, None], flags[1], rng.uniform(0.5, 2, 300)) == "rows"
    town = rng.integers(300, size=20_000)
    about_towns = rng.normal(size=(300, 6))[town]  # Many columns, but they say one thing.
    assert reading_of(about_towns, rng.random(20_000) < 0.002) == "rows"
    score = rng.normal(size=(500, 1))
    assert reading_of(score, rng.random(500) < 0.3, rng.integers(100, 900, 500)) == "rows"
    assert reading_of(score.repeat(2, axis=0), (rng.random(500) < 0.3).repeat(2)) == "distinct"
    cost = rng.gamma(2, size=len(X))
    assert reading_of(X, cost, rng.integers(1, 4, len(X))) == "rows"
    assert reading_of(pd.concat([X, X]), np.tile(cost, 2)) == "distinct"


def test_a_crowd_of_default_rows_is_real():
    X, y = measured()
    X.loc[:149, ["a", "b", "shop"]], y[:150] = (0.0, 0.0, "none"), 0
    assert CARTClassifier().fit(X, y).n_observations_ == len(X)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_the_user_can_override_the_judgement(kind, tmp_path):
    X, y = measured(200)
    X, y, weights = pd.concat([X, X]), np.tile(y, 2), np.full(400, 3)
    for reading, n_observations in {"rows": 400, "counts": 1200, "distinct": 200}.items():
        make(kind, observations=reading).fit(X, y, weights).save(tmp_path / "model")
        model = treejit.load(tmp_path / "model")
        assert (model.observations_, model.n_observations_) == (reading, pytest.approx(n_observations))
    with pytest.raises(ValueError, match="observations must be one of"):
        make(kind, observations="copies").fit(X, y)


@pytest.mark.parametrize("kind", [CARTClassifier, treejit.C45Classifier, treejit.ID3Classifier])
def test_a_tree_shows_the_callers_rows(kind):
    X, y = measured()
    rows = np.random.default_rng(0).integers(len(y), size=900)
    model = kind().fit(X.iloc[rows], y[rows])
    leaves, n_rows = np.unique(model.apply(X.iloc[rows]), return_counts=True)
    np.testing.assert_array_equal(model.tree_.n_samples[leaves], n_rows)


def test_copies_share_their_out_of_bag_prediction():
    X, y = measured()
    single = RandomForestClassifier(n_estimators=30, oob_score=True).fit(X, y)
    weights = np.append(np.ones(2 * len(y)), 0)
    doubled = RandomForestClassifier(n_estimators=30, oob_score=True)
    doubled.fit(pd.concat([X, X, X[:1]]), np.r_[y, y, 0], weights)
    expected = np.vstack([single.oob_decision_function_] * 2 + [[np.nan] * 2])
    np.testing.assert_allclose(doubled.oob_decision_function_, expected)


def test_a_splitter_cannot_part_copies():
    X, y = measured()
    model = CARTClassifier(cv=KFold(4, shuffle=True, random_state=0)).fit(pd.concat([X] * 3), np.tile(y, 3))
    assert model.get_n_leaves() < 10


def test_a_census_is_not_written_out_whole():
    X, y, counts = [[0], [0], [1], [1]], [0, 1, 0, 1], [3e11, 1e11, 10, 40]
    model = CARTClassifier(max_depth=1, observations="counts").fit(X, y, counts)
    assert model.n_observations_ == pytest.approx(sum(counts))
    assert model.tree_.n_samples.tolist() == pytest.approx([sum(counts), 4e11, 50], rel=1e-9)
    np.testing.assert_allclose(model.predict_proba([[0], [1]])[:, 1], [0.25, 0.8], rtol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_most_pieces_is_the_highest_limit_that_fits(seed):
    counts = np.random.default_rng(seed).lognormal(3, 2, 30).round() + 1
    limit = most_pieces(counts, 200)
    assert np.minimum(counts, limit).sum() <= 200 < np.minimum(counts, limit + 1).sum()


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_the_base_of_shap_is_the_weighted_mean(kind):
    X, y = measured()
    weights = np.random.default_rng(0).uniform(0.2, 1, len(y)) + 2 * y
    model = make(kind, {"n_estimators": 5, "bootstrap": False}).fit(X, y, weights)
    raw = model.decision_function(X) if kind is GradientBoostingClassifier else answers(model, X)
    raw = raw[:, -1] if is_classifier(model) and raw.ndim == 2 else raw
    assert np.ravel(model.expected_value_)[-1] == pytest.approx(np.average(raw, weights=weights))


def test_many_levels_are_priced_under_a_size_limit_but_stop_no_full_tree():
    X, y = measured()
    assert CARTClassifier(max_depth=3).fit(X, y).feature_importances_[2] == 0
    assert CARTClassifier(max_depth=3, level_penalty=0).fit(X, y).feature_importances_[2] > 0.2
    names = pd.DataFrame({"name": list("abcdefghijkl")})
    assert CARTRegressor().fit(names, np.arange(12.0)).predict(names).tolist() == list(range(12))


@pytest.mark.parametrize("n_grades", [4, 300])
def test_an_unseen_ordered_label_is_validated_where_predict_sends_it(n_grades):
    rng = np.random.default_rng(0)
    codes = rng.integers(n_grades, size=1500)
    X = pd.DataFrame({"grade": pd.Categorical.from_codes(codes, [f"g{i}" for i in range(n_grades)], ordered=True)})
    y, weights = codes / n_grades + rng.normal(size=1500) / 9, rng.lognormal(size=1500)
    new = X.astype(str).mask(np.arange(1500)[:, None] % 4 == 0, "unknown")
    model = treejit.GradientBoostingRegressor(n_estimators=9, early_stopping=False)
    with pytest.warns(UserWarning, match="unseen"):
        model.fit(X, y, weights, X_val=new, y_val=y)
    with pytest.warns(UserWarning, match="unseen"):
        assert model.loss_curve_["validation"].iloc[-1] == pytest.approx(np.mean((model.predict(new) - y) ** 2))
