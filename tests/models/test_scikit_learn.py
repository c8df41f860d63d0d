"""The estimators keep scikit-learn's protocol."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.estimators import ESTIMATORS
from treejit import CARTClassifier


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([estimator() for estimator in ESTIMATORS])
def test_check_estimator(estimator, check):
    check(estimator)


def test_grid_search_over_a_pipeline():
    X, y = load_wine(return_X_y=True, as_frame=True)
    pipeline = make_pipeline(StandardScaler().set_output(transform="pandas"), CARTClassifier())
    search = GridSearchCV(pipeline, {"cartclassifier__max_depth": [1, 4]}).fit(X, y)
    assert search.best_params_ == {"cartclassifier__max_depth": 4}
    assert list(search.best_estimator_[-1].feature_names_in_) == list(X)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_pickle_after_predicting(estimator):
    X, y = (
        pd.DataFrame({"text": list("abc") * 40, "x": np.arange(120.0)}),
        np.arange(120) % 3 + 3 * (np.arange(120) > 60),
    )
    model = estimator().fit(X, y)
    expected = model.predict(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected)
