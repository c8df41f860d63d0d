"""A small tree as the stand-in for a fitted model."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_iris
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import r2_score
from sklearn.tree import DecisionTreeClassifier

import treejit
from treejit import SmallTreeClassifier, SmallTreeRegressor

FLOWERS, CODES = load_iris(return_X_y=True, as_frame=True)
SPECIES = CODES.map({0: "setosa", 1: "versicolor", 2: "virginica"})
PATIENTS, PROGRESS = load_diabetes(return_X_y=True, as_frame=True)
LOGISTIC = LogisticRegression(max_iter=1000).fit(FLOWERS, SPECIES)
LINEAR = LinearRegression().fit(PATIENTS, PROGRESS)


class Fixed:
    """Has no attribute but `predict_proba` and, if they are given, `classes_`."""

    def __init__(self, shares, **attributes):
        self.predict_proba = lambda X: shares
        vars(self).update(attributes)


def test_without_y_a_leaf_has_the_teachers_mean_answer():
    model = SmallTreeClassifier(teacher=LOGISTIC, max_leaf_nodes=6).fit(FLOWERS)
    answers = pd.DataFrame(LOGISTIC.predict_proba(FLOWERS))
    means = answers.groupby(model.apply(FLOWERS)).transform("mean")
    assert list(model.classes_) == list(LOGISTIC.classes_)
    np.testing.assert_allclose(model.predict_proba(FLOWERS), means)
    share = 1 - ((answers - means) ** 2).sum().sum() / ((answers - answers.mean()) ** 2).sum().sum()
    assert model.fidelity(FLOWERS) == pytest.approx(share)
    assert share > 0.95


def test_with_y_a_leaf_has_the_real_mean():
    model = SmallTreeRegressor(teacher=LINEAR).fit(PATIENTS, PROGRESS)
    leaves = model.apply(PATIENTS)
    np.testing.assert_allclose(model.tree_.observed[leaves, 0], PROGRESS.groupby(leaves).transform("mean"))
    assert model.fidelity(PATIENTS) == pytest.approx(r2_score(LINEAR.predict(PATIENTS), model.predict(PATIENTS)))


def test_a_tree_is_its_own_perfect_stand_in():
    teacher = treejit.CARTRegressor(max_leaf_nodes=6, min_samples_leaf=10).fit(PATIENTS, PROGRESS)
    model = SmallTreeRegressor(teacher=teacher).fit(PATIENTS)
    assert model.get_n_leaves() == 6
    assert model.fidelity(PATIENTS) == pytest.approx(1)


def test_a_teacher_may_give_labels_alone():
    teacher = RidgeClassifier().fit(FLOWERS, SPECIES)
    model = SmallTreeClassifier(teacher=teacher).fit(FLOWERS)
    assert model.score(FLOWERS, teacher.predict(FLOWERS)) > 0.9


def test_classes_and_columns_are_matched_by_name():
    expected = SmallTreeClassifier(teacher=LOGISTIC).fit(FLOWERS).predict_proba(FLOWERS)
    backward = Fixed(LOGISTIC.predict_proba(FLOWERS)[:, ::-1], classes_=LOGISTIC.classes_[::-1])
    for teacher, X in [(backward, FLOWERS), (LOGISTIC, FLOWERS.iloc[:, ::-1])]:
        np.testing.assert_allclose(SmallTreeClassifier(teacher=teacher).fit(X).predict_proba(FLOWERS), expected)


def test_a_class_that_is_never_the_likeliest_is_kept():
    risk = np.where(FLOWERS.iloc[:, 0] > 6, 0.3, 0.01)
    model = SmallTreeClassifier(teacher=Fixed(risk)).fit(FLOWERS)
    assert model.get_n_leaves() == 2
    np.testing.assert_allclose(model.predict_proba(FLOWERS)[:, 1], risk)


def test_rows_without_weight_play_no_part():
    weights = np.arange(len(PATIENTS)) % 3 > 0
    model = SmallTreeRegressor(teacher=LINEAR, max_leaf_nodes=5)
    expected = clone(model).fit(PATIENTS[weights]).predict(PATIENTS)
    np.testing.assert_allclose(model.fit(PATIENTS, sample_weight=weights).predict(PATIENTS), expected)


def test_a_pickle_keeps_a_given_teacher_and_a_file_asks_for_one(tmp_path):
    model = SmallTreeRegressor(max_leaf_nodes=4).fit(PATIENTS, PROGRESS)
    assert model.fidelity(PATIENTS) > model.pruned(n_leaves=2).fidelity(PATIENTS) > 0.3
    assert len(pickle.dumps(model)) < 10_000
    stand_in = SmallTreeRegressor(teacher=LINEAR, max_leaf_nodes=4).fit(PATIENTS)
    assert pickle.loads(pickle.dumps(stand_in)).fidelity(PATIENTS) == stand_in.fidelity(PATIENTS)
    model.save(tmp_path / "tree")
    loaded = treejit.load(tmp_path / "tree")
    with pytest.raises(ValueError, match="teacher=model"):
        loaded.fidelity(PATIENTS)
    assert loaded.fidelity(PATIENTS, teacher=LINEAR) == model.fidelity(PATIENTS, teacher=LINEAR)


@pytest.mark.parametrize(
    ("kind", "teacher", "X", "y", "message"),
    [
        (SmallTreeClassifier, LOGISTIC, FLOWERS, CODES, "teacher has the classes 'setosa'.* y has 0, 1, 2"),
        (SmallTreeClassifier, LOGISTIC, FLOWERS[:100], SPECIES[:100], "teacher has the classes"),
        (SmallTreeClassifier, LOGISTIC, FLOWERS.iloc[:, 1:], None, "other columns: X lacks 'sepal.length"),
        (SmallTreeClassifier, LOGISTIC, FLOWERS.assign(id=1), None, "other columns: X adds 'id'"),
        (SmallTreeClassifier, LOGISTIC, FLOWERS.to_numpy()[:, 1:], None, "4 columns, but X has 3"),
        (SmallTreeClassifier, LOGISTIC, FLOWERS.mask(FLOWERS > 7), None, "teacher cannot predict X"),
        (SmallTreeClassifier, LogisticRegression(), FLOWERS, SPECIES, "not fitted"),
        (SmallTreeClassifier, Fixed(np.ones((150, 2))), FLOWERS, None, "add up to 1"),
        (SmallTreeClassifier, LINEAR, PATIENTS, None, "use SmallTreeRegressor"),
        (SmallTreeRegressor, LOGISTIC, FLOWERS, None, "Use SmallTreeClassifier"),
        (SmallTreeRegressor, "auto", PATIENTS, None, "requires y"),
    ],
)
def test_a_teacher_that_does_not_suit_is_refused(kind, teacher, X, y, message):
    with pytest.raises(ValueError, match=message):
        kind(teacher=teacher).fit(X, y)


def test_a_shallow_copy_such_as_the_editor_gives_keeps_the_boosters():
    model = SmallTreeRegressor(max_leaf_nodes=3).fit(PATIENTS, PROGRESS)
    assert copy.copy(model).fidelity(PATIENTS) == model.fidelity(PATIENTS)


def test_a_teacher_of_several_targets_is_refused():
    teacher = DecisionTreeClassifier().fit(FLOWERS, np.column_stack([CODES, CODES > 0]))
    with pytest.raises(ValueError, match="several targets"):
        SmallTreeClassifier(teacher=teacher).fit(FLOWERS)
