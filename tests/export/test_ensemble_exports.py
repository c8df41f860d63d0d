"""SQL, ONNX and SHAP give the numbers of fitted forests and boosting, for every loss and growth policy."""

from functools import cache

import numpy as np
import pytest
from scipy.special import expit, softmax

from tests.deployment import classes_of, customers, quietly
from tests.estimators import answers
from tests.export.test_onnx import by_hand, run
from treejit import GradientBoostingClassifier, GradientBoostingRegressor, RandomForestClassifier, RandomForestRegressor

# A number stands for so many classes.
CASES = [
    (policy, loss)
    for policy in ("depthwise", "leafwise", "symmetric")
    for loss in ("squared_error", "absolute_error", "quantile", "poisson", 1, 2, 3)
]
CASES += [("forest", loss) for loss in ("squared_error", "poisson", 1, 2, 3)]
NEW = customers(60, 1, gaps=0.2)[0]

pytestmark = pytest.mark.parametrize(("policy", "loss"), CASES)


@cache
def fitted(policy, loss):
    (X, signal), classify = customers(200, 0), isinstance(loss, int)
    if policy == "forest":
        model = RandomForestClassifier() if classify else RandomForestRegressor(criterion=loss)
    else:
        model = (
            GradientBoostingClassifier()
            if classify
            else GradientBoostingRegressor(loss=loss, quantile=0.8 if loss == "quantile" else 0.5)
        )
        model.set_params(grow_policy=policy, learning_rate=0.5, subsample=0.8)
    return model.set_params(n_estimators=3, max_depth=4).fit(X, classes_of(signal, loss) if classify else abs(signal))


def test_sql(policy, loss, database):
    model = fitted(policy, loss)
    labels = getattr(model, "classes_", [])
    database.load(NEW)
    found, *shares = database.select(*(model.to_sql(database.dialect, output) for output in [None, *labels]))
    if not shares:
        np.testing.assert_allclose(found, quietly(model.predict, NEW), rtol=1e-12)
        return
    assert found == quietly(model.predict, NEW).tolist()
    np.testing.assert_allclose(np.transpose(shares), quietly(model.predict_proba, NEW), atol=1e-12)


def test_onnx(policy, loss):
    model = fitted(policy, loss)
    proto = model.to_onnx()
    rows = NEW if proto.graph.input else NEW[:1]  # A model without a split has no input, and gives one row.
    for feeds in (by_hand(proto, rows), quietly(model.onnx_inputs, rows)):
        found = run(proto, feeds)
        numbers = found.get("probabilities", found["prediction"])
        np.testing.assert_allclose(numbers, quietly(lambda X: answers(model, X), rows), atol=1e-12)
        if hasattr(model, "classes_"):
            np.testing.assert_array_equal(found["prediction"], quietly(model.predict, rows))


def test_shap_values_sum_to_the_raw_prediction(policy, loss):
    model = fitted(policy, loss)
    raw = quietly(model.shap_values, NEW).sum(axis=1) + model.expected_value_
    links = {"poisson": np.exp, 2: lambda raw: expit(np.outer(raw, [-1, 1])), 3: lambda raw: softmax(raw, axis=1)}
    result = links[loss](raw) if policy != "forest" and loss in links else raw
    np.testing.assert_allclose(result, quietly(lambda X: answers(model, X), NEW), atol=1e-10)
