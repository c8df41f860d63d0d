"""Offsets and several quantiles in SQL, ONNX, SHAP values and the model file."""

from functools import cache

import numpy as np
import pytest

from tests.deployment import customers, quietly
from tests.estimators import answers
from tests.export.test_onnx import by_hand, run
from treejit import GradientBoostingClassifier, GradientBoostingRegressor, load

QUANTILES = [0.2, 0.45, 0.5, 0.55]
CASES = {
    "tweedie": {"loss": "tweedie", "offset": "base"},
    "huber": {"loss": "huber", "offset": "base"},
    "two classes": {"offset": "base"},
    "quantiles": {"loss": "quantile", "quantile": QUANTILES},
    "quantiles with offset": {"loss": "quantile", "quantile": QUANTILES, "offset": "base"},
}
NEW = customers(60, 1, gaps=0.2)[0].assign(base=np.linspace(-2, 2, 60))

each_case = pytest.mark.parametrize("case", CASES)


@cache
def fitted(case):
    X, signal = customers(200, 0)
    X["base"] = np.sin(np.arange(len(X)))
    common = {"n_estimators": 3, "max_depth": 3, "learning_rate": 0.8, **CASES[case]}
    if case == "two classes":
        return GradientBoostingClassifier(**common).fit(X, signal > np.median(signal))
    return GradientBoostingRegressor(**common).fit(X, abs(signal))


def expected(model):
    return quietly(lambda X: answers(model, X), NEW)


@each_case
def test_sql(case, database):
    model = fitted(case)
    database.load(NEW)
    outputs = getattr(model, "classes_", model.ensemble_.quantiles or [None])
    found = database.select(*(model.to_sql(database.dialect, output) for output in outputs))
    np.testing.assert_allclose(np.transpose(found).squeeze(), expected(model), atol=1e-11)
    if case == "two classes":
        assert database.select(model.to_sql(database.dialect))[0] == quietly(model.predict, NEW).tolist()


@pytest.mark.parametrize("case", ["tweedie", "two classes"])
def test_a_missing_offset_is_null_in_sql(case, database):
    database.load(NEW[:2].assign(base=[np.nan, 1.0]))
    (found,) = database.select(fitted(case).to_sql(database.dialect))
    assert [value is None for value in found] == [True, False]


@pytest.mark.parametrize("output", [None, 0.3, "leaf"])
def test_sql_asks_which_quantile(output):
    with pytest.raises(ValueError, match=r"one of the model's quantiles, \[0.2, "):
        fitted("quantiles").to_sql(output=output)


@each_case
def test_onnx(case):
    model = fitted(case)
    proto = model.to_onnx()
    for feeds in (by_hand(proto, NEW), quietly(model.onnx_inputs, NEW)):
        found = run(proto, feeds)
        np.testing.assert_allclose(found.get("probabilities", found["prediction"]), expected(model), atol=1e-11)
    assert len(run(proto, by_hand(proto, NEW[:0]))["prediction"]) == 0


@each_case
def test_shap_values_sum_to_the_raw_prediction(case):
    model = fitted(case)
    raw = quietly(model.shap_values, NEW).sum(axis=1) + model.expected_value_
    assert "quantiles" not in case or (np.diff(raw) < 0).any()  # So that the other tests meet a crossing.
    np.testing.assert_allclose(model.ensemble_.result(raw.reshape(len(NEW), -1)).squeeze(), expected(model), atol=1e-10)


@each_case
def test_the_file(case, tmp_path):
    model = fitted(case)
    model.save(tmp_path / "model.treejit")
    opened = load(tmp_path / "model.treejit")
    assert opened.get_params() == model.get_params()
    np.testing.assert_array_equal(expected(opened), expected(model))
