"""scikit-learn's smaller names: decision paths, fitted attributes, "log_loss" and groups."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.datasets import load_diabetes, load_iris
from sklearn.model_selection import GroupKFold, cross_validate, permutation_test_score
from sklearn.tree import DecisionTreeRegressor

import treejit
from tests.estimators import CLASSIFIERS, ESTIMATORS, assert_same_model, make
from treejit import CARTClassifier, CARTRegressor

IRIS = load_iris(return_X_y=True, as_frame=True)


def test_decision_path_divides_the_rows_as_scikit_learn_does():
    X, y = load_diabetes(return_X_y=True)
    limits = {"max_depth": 5, "min_samples_leaf": 20}
    ours, theirs = (kind(**limits).fit(X, y).decision_path(X) for kind in (CARTRegressor, DecisionTreeRegressor))
    assert sorted(ours.T.toarray().tolist()) == sorted(theirs.T.toarray().tolist())


def test_decision_path_of_a_multiway_tree_counts_each_nodes_rows():
    X = IRIS[0].round().astype(str)
    model = treejit.ID3Classifier().fit("size " + X, IRIS[1])
    np.testing.assert_array_equal(model.decision_path("size " + X).toarray().sum(axis=0), model.tree_.n_samples)


def test_a_forests_decision_path_joins_those_of_its_trees():
    model = treejit.RandomForestClassifier(n_estimators=3).fit(*IRIS)
    paths, starts = model.decision_path(IRIS[0])
    assert paths.shape == (150, starts[-1])
    for i, member in enumerate(model.estimators_):
        assert (paths[:, starts[i] : starts[i + 1]] != member.decision_path(IRIS[0])).nnz == 0


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_n_classes(kind):
    assert not hasattr(kind(), "n_classes_")
    assert make(kind).fit(*IRIS).n_classes_ == 3


@pytest.mark.parametrize(("given", "meant"), [(None, 4), ("sqrt", 2), (0.8, 3), (1, 1)])
def test_max_features(given, meant):
    assert CARTClassifier(max_depth=1, max_features=given).fit(*IRIS).max_features_ == meant


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_is_categorical_knows_unused_columns_too(kind, tmp_path):
    X, y = IRIS
    assert make(kind).fit(X, y).is_categorical_ is None
    make(kind).fit(X.assign(constant="a"), y).save(tmp_path / "model")
    assert treejit.load(tmp_path / "model").is_categorical_.tolist() == [False] * 4 + [True]


@pytest.mark.parametrize("kind", [CARTClassifier, treejit.RandomForestClassifier])
def test_log_loss_is_entropy(kind):
    assert_same_model(make(kind, criterion="log_loss").fit(*IRIS), make(kind, criterion="entropy").fit(*IRIS))


def test_friedman_mse_is_squared_error():
    assert_same_model(CARTRegressor(criterion="friedman_mse").fit(*IRIS), CARTRegressor().fit(*IRIS))


def test_a_forest_is_a_sequence_of_its_trees():
    model = treejit.RandomForestClassifier(n_estimators=3, max_samples=1.5, observations="rows")
    assert model
    assert len(model.fit(*IRIS)) == 3
    assert [member.tree_.weight[0] for member in model] == [225] * 3


def visits():
    """Each patient's label is noise, which only other visits of the same patient give away."""
    rng = np.random.default_rng(0)
    patients = np.arange(60).repeat(8)
    X = rng.normal(size=(60, 3))[patients] + rng.normal(0, 0.01, (480, 3))
    return X, rng.integers(2, size=60)[patients], patients


def test_groups_are_held_out_together():
    X, y, patients = visits()
    assert CARTClassifier().fit(X, y).pruning_table_.cv_error.min() < 0.15
    assert CARTClassifier().fit(X, y, groups=patients).pruning_table_.cv_error.min() > 0.4


def test_fewer_groups_than_folds():
    X, y, patients = visits()
    halves = patients % 2
    expected = CARTClassifier(cv=GroupKFold(2)).fit(X, y, groups=halves).pruning_table_
    pd.testing.assert_frame_equal(CARTClassifier().fit(X, y, groups=halves).pruning_table_, expected)


def test_a_splitter_gets_the_groups():
    X, y, patients = visits()
    listed = CARTClassifier(cv=list(GroupKFold(3).split(X, y, patients))).fit(X, y)
    own = CARTClassifier(cv=GroupKFold(3)).fit(X, y, groups=patients)
    pd.testing.assert_frame_equal(own.pruning_table_, listed.pruning_table_)


def test_winnowing_holds_groups_out():
    X, y, patients = visits()
    model = treejit.C50Classifier(winnow=True)
    with pytest.raises(ValueError, match="only one group"):
        model.fit(X, y, groups=0 * patients)


@pytest.mark.parametrize(
    "model", [CARTClassifier(), treejit.GradientBoostingClassifier(n_estimators=20, early_stopping=True)]
)
def test_groups_are_routed(model):
    X, y, patients = visits()
    options = {"cv": GroupKFold(2), "params": {"groups": patients}, "return_estimator": True, "return_indices": True}
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_validate(model, X, y, **options)
    rows = found["indices"]["train"][0]
    assert_same_model(found["estimator"][0], sklearn.clone(model).fit(X[rows], y[rows], groups=patients[rows]))


def test_a_permutation_test_takes_a_series_unless_it_shuffles_within_groups():
    X, y = IRIS
    model = CARTClassifier(max_depth=2)
    by_position = permutation_test_score(model, X, y.to_numpy(), n_permutations=3)[1]
    np.testing.assert_array_equal(permutation_test_score(model, X, y, n_permutations=3)[1], by_position)
    options = {"groups": np.arange(150) % 3, "cv": GroupKFold(3), "n_permutations": 3}
    with pytest.raises(ValueError, match=r"y\.to_numpy\(\).*permutation_test_score"):
        permutation_test_score(model, X, y, **options)
    score, by_chance, _ = permutation_test_score(model, X, y.to_numpy(), **options)
    assert by_chance.max() < 0.6 < score
