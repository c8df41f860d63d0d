"""One row at a time, and a fit through skops."""

import copy
import json
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import treejit
from tests.databases import setting
from tests.deployment import classes_of, customers, on_customers, quietly
from tests.estimators import CLASSIFIERS, ESTIMATORS, answers, make

X, SIGNAL = customers(200, 0)
NEW = customers(40, 1, gaps=0.2)[0]


def fitted(kind, n_classes=2, **parameters):
    y = pd.qcut(SIGNAL, n_classes, labels=False) if kind._classifies else SIGNAL
    return make(kind, **parameters).fit(X, y)


def assert_rows_agree(model):
    found = [quietly(model.predict_proba_one, row) for row in NEW.to_dict("records")]
    assert list(json.loads(json.dumps(found[0]))) == list(map(str, model.classes_))
    np.testing.assert_allclose(pd.DataFrame(found), quietly(model.predict_proba, NEW), rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_one_row_has_the_probabilities_of_a_table(kind, n_classes):
    assert_rows_agree(fitted(kind, n_classes))


@pytest.mark.parametrize("as_rules", [False, True])
def test_one_row_under_boosted_c50(as_rules):
    assert_rows_agree(treejit.C50Classifier(trials=3, as_rules=as_rules).fit(X, classes_of(SIGNAL, 3)))


@pytest.mark.parametrize("event", [0, 1])
def test_one_row_on_a_card(event):
    card = fitted(treejit.Scorecard, event=event)
    assert_rows_agree(card)
    for _ in range(2):  # A new fit must not score by the old one.
        points = [quietly(card.points_one, row) for row in NEW.to_dict("records")]
        assert points == quietly(card.points, NEW).tolist()
        card.fit(X, (X.score_0 > 9) * 1)


@pytest.mark.parametrize("special", [0.0, -np.inf, np.inf])
def test_one_row_at_a_special_value(special):
    values = pd.DataFrame({"x": [-np.inf, -1, -5e-324, -0.0, 0.0, 5e-324, 1, np.inf, np.nan]})
    x = values.x.repeat(20).to_numpy()
    y = (x == special) | (np.arange(len(x)) % 5 == 0)
    card = treejit.Scorecard(special_values=[special], event=True).fit(pd.DataFrame({"x": x}), y)
    assert [card.points_one(row) for row in values.to_dict("records")] == card.points(values).tolist()


def test_labels_that_are_times_stay_times():
    days = pd.to_datetime(["2021-01-01", "2022-01-01"]).as_unit("ns")
    model = treejit.CARTClassifier().fit(pd.DataFrame({"x": [0, 1]}), days)
    assert list(model.predict_proba_one({"x": 0})) == list(days)


@pytest.mark.parametrize("method", ["predict_proba_one", "points_one"])
def test_one_row_needs_a_fit_and_every_column(method):
    with pytest.raises(NotFittedError):
        getattr(treejit.Scorecard(), method)({})
    with pytest.raises(ValueError, match="missing columns"):
        getattr(fitted(treejit.Scorecard), method)({})


@pytest.mark.parametrize("kind", [*ESTIMATORS, treejit.Scorecard, treejit.WOEBinner])
def test_skops_needs_to_trust_only_the_estimator(kind):
    model, name = fitted(kind), f"{kind.__module__}.{kind.__name__}"
    expected = quietly(lambda X: answers(model, X), NEW)
    stored = skops.io.dumps(model)
    assert skops.io.get_untrusted_types(data=stored) == [name]
    loaded = skops.io.loads(stored, trusted=[name])
    np.testing.assert_array_equal(quietly(lambda X: answers(loaded, X), NEW), expected)
    assert skops.io.loads(skops.io.dumps(clone(model)), trusted=[name]).get_params() == model.get_params()


def test_the_manuals_example_in_mlflow(tmp_path):
    """Its block is marked `py`, so that the quick test of the manual leaves it out. MLflow warns on import."""
    setting("TREEJIT_TEST_MLFLOW")
    page = (Path(__file__).parents[2] / "docs" / "production.md").read_text(encoding="utf-8")
    program = "\n".join(re.findall(r"^```py(?:thon)?\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
    environment = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true"}
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "loan_model" / "model.skops").exists()


@pytest.mark.parametrize(
    ("part", "damage", "message"),
    [("arrays", lambda old: b"\x7f" * len(old), "not valid"), ("version", lambda old: old + 1, "Upgrade treejit")],
)
def test_a_packed_fit_is_checked_as_a_file_is(part, damage, message):
    state = on_customers("cart").__getstate__()
    state["_packed_fit"][part] = damage(state["_packed_fit"][part])
    with pytest.raises(ValueError, match=message):
        treejit.CARTClassifier().__setstate__(state)


def test_a_copy_shares_the_fit():
    assert copy.copy(on_customers("cart")).tree_ is on_customers("cart").tree_


class Noted(treejit.CARTRegressor):
    def __getstate__(self):
        return super().__getstate__() | {"note_": "kept"}


def test_a_subclass_keeps_its_own_state_in_a_pickle():
    model = Noted().fit(X, SIGNAL)
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.note_ == "kept"
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
