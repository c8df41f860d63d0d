"""A forest's warm start, pruning, balanced samples, out-of-bag metrics and drawn rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, make_classification
from sklearn.metrics import f1_score, mean_absolute_error

import treejit
from tests.estimators import assert_same_model
from treejit import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor

X, y = make_classification(300, 6, weights=[0.85], flip_y=0.1, random_state=0)
WEIGHTS = np.random.default_rng(0).exponential(size=300) * (np.arange(300) % 7 > 0)


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
def test_a_warm_start_gives_the_trees_of_one_fit(kind):
    model = kind(n_estimators=3, warm_start=True, random_state=np.random.RandomState(1)).fit(X, y)
    model.set_params(n_estimators=8).fit(X, y)
    whole = kind(n_estimators=8, random_state=1).fit(X, y)
    assert_same_model(model, whole)
    np.testing.assert_array_equal(model.predict_proba(X), whole.predict_proba(X))
    assert model.feature_importances_.sum() == pytest.approx(1)


def test_a_warm_start_scores_all_trees_out_of_bag_even_from_a_file(tmp_path):
    RandomForestClassifier(n_estimators=5, warm_start=True).fit(X, y).save(tmp_path / "forest")
    model = treejit.load(tmp_path / "forest").set_params(n_estimators=30, oob_score=True).fit(X[::-1], y[::-1])
    whole = RandomForestClassifier(n_estimators=30, oob_score=True).fit(X, y)
    np.testing.assert_allclose(model.oob_decision_function_[::-1], whole.oob_decision_function_)
    with pytest.raises(ValueError, match="oob_score needs the rows"):
        model.set_params(n_estimators=31).fit(X[1:], y[1:])


def test_a_warm_start_needs_more_trees():
    model = RandomForestClassifier(n_estimators=3, warm_start=True).fit(X, y)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        assert len(model.fit(X, y).estimators_) == 3
    with pytest.raises(ValueError, match="at least the 3 trees"):
        model.set_params(n_estimators=2).fit(X, y)


def test_a_warm_start_on_new_levels_keeps_the_meaning_of_earlier_trees():
    first, second = (pd.DataFrame({"city": list(cities) * 20}) for cities in ("bdf", "abcd"))
    model = RandomForestRegressor(n_estimators=2, warm_start=True).fit(first, [1.0, 5.0, 2.0] * 20)
    model.set_params(n_estimators=4).fit(second, [9.0, 3.0, 7.0, 1.0] * 20)
    np.testing.assert_allclose(model.predict(pd.DataFrame({"city": ["b", "d"]})), [2, 3])
    with pytest.raises(AttributeError, match="warm start on other rows"):
        _ = model.estimators_samples_


def test_ccp_alpha_prunes_each_tree():
    whole = RandomForestClassifier(n_estimators=4).fit(X, y)
    model = RandomForestClassifier(n_estimators=4, ccp_alpha=0.01).fit(X, y)
    for own, unpruned in zip(model.estimators_, whole.estimators_, strict=True):
        assert 1 < own.get_n_leaves() < unpruned.get_n_leaves()
        assert_same_model(own, unpruned.pruned(alpha=0.01))


@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_the_listed_samples_are_those_that_the_trees_grew_on(weights):
    model = RandomForestClassifier(n_estimators=4, max_samples=0.7).fit(X, y, weights)
    for member, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        np.testing.assert_array_equal(member.decision_path(X[rows]).toarray().sum(axis=0), member.tree_.weight)


def test_without_a_bootstrap_every_tree_has_all_rows_and_a_pickle_has_none():
    model = RandomForestClassifier(n_estimators=2, bootstrap=False).fit(X, y)
    np.testing.assert_array_equal(model.estimators_samples_, [np.arange(300)] * 2)
    assert not hasattr(pickle.loads(pickle.dumps(model)), "estimators_samples_")


def test_balanced_subsample_weighs_each_trees_own_rows():
    model = RandomForestClassifier(n_estimators=3, max_depth=3, class_weight="balanced_subsample").fit(X, y)
    for member, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        weights = (len(rows) / 2 / np.bincount(y[rows]))[y[rows]]
        passes = member.decision_path(X[rows]).T
        np.testing.assert_allclose(member.tree_.weight, passes @ weights)
        np.testing.assert_allclose(
            member.tree_.value[:, 1], passes @ (weights * y[rows]) / (passes @ weights), atol=1e-12
        )


def test_balanced_subsample_without_a_bootstrap_is_balanced():
    ours, plain = (
        RandomForestClassifier(n_estimators=2, bootstrap=False, class_weight=name).fit(X, y)
        for name in ("balanced_subsample", "balanced")
    )
    assert_same_model(ours, plain)


def test_a_function_scores_the_labels_out_of_bag():
    labels = np.array(["good", "bad"])[y]

    def metric(true, predicted):
        return f1_score(true, predicted, pos_label="bad")

    model = RandomForestClassifier(n_estimators=31, oob_score=metric).fit(X, labels)
    assert model.oob_score_ == metric(labels, model.classes_[model.oob_decision_function_.argmax(axis=1)])


def test_rows_that_every_tree_drew_are_reported_and_not_scored():
    X, y = load_diabetes(return_X_y=True)
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        model = RandomForestRegressor(n_estimators=3, oob_score=mean_absolute_error).fit(X, y)
    assert model.oob_score_ == pytest.approx(np.nanmean(np.abs(model.oob_prediction_ - y)))


def test_members_show_the_forests_limits():
    limits = {"max_depth": 3, "min_samples_leaf": 4, "max_features": 2, "max_leaf_nodes": 6, "ccp_alpha": 0.001}
    member = ExtraTreesClassifier(n_estimators=1, **limits).fit(X, y).estimators_[0]
    assert member.get_params().items() >= (limits | {"splitter": "random"}).items()
