"""Pickles that release 0.2.0 wrote, one for each of its estimators, with their answers beside them.

They name the estimators' modules, `data.columns`, `data.holding`, `data.schema`, `tree.flat` and `tree.ensemble`, so
those classes stay where they are. They lack every later parameter, which therefore needs a default on its class.
"""

import pickle

import numpy as np
import pytest
from sklearn.base import clone

import treejit
from tests.estimators import answers
from tests.saved_models import FOLDER, known_rows
from tests.tables import table_for

NAMES = [
    *("C45Classifier", "C50Classifier", "CARTClassifier", "CARTRegressor", "ID3Classifier", "Scorecard", "WOEBinner"),
    *("GradientBoostingClassifier", "GradientBoostingRegressor", "RandomForestClassifier", "RandomForestRegressor"),
]


@pytest.fixture(params=NAMES)
def model(request):
    return pickle.loads((FOLDER / f"{request.param}-0.2.0.pickle").read_bytes())


def test_answers_are_unchanged(model, tmp_path):
    expected = np.load(FOLDER / f"{type(model).__name__}-0.2.0.npy")
    model.save(tmp_path / "model.treejit")
    for opened in (model, treejit.load(tmp_path / "model.treejit")):
        np.testing.assert_allclose(answers(opened, known_rows()), expected, rtol=1e-12)


def test_explanations_add_up(model):
    X = known_rows()
    if isinstance(model, treejit.WOEBinner):
        assert model.table("count")["iv"].sum() == pytest.approx(model.summary().loc["count", "iv"])
        return
    method = next(name for name in ("votes", "decision_function", "predict_proba", "predict") if hasattr(model, name))
    np.testing.assert_allclose(
        model.shap_values(X).sum(1) + model.expected_value_, getattr(model, method)(X), atol=1e-9
    )
    for tree in getattr(model, "estimators_", [model])[:1]:
        if hasattr(tree, "tree_"):
            assert len(tree.rules()) == tree.get_n_leaves()
            assert len(tree.explain(X.iloc[0])) == tree.tree_.depth[tree.apply(X)[0]] + 1
            assert tree.to_svg().startswith("<svg")


def test_a_refit_is_a_new_fit(model):
    X, y = table_for(type(model), n_rows=150)
    np.testing.assert_array_equal(answers(model.fit(X, y), X), answers(clone(model).fit(X, y), X))
