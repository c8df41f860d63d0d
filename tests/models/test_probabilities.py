"""Probabilities stay between 0 and 1 to the bit, and the other forms of prediction agree with them."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import treejit
from tests.estimators import CLASSIFIERS, ESTIMATORS, make
from treejit.predict import members
from treejit.predict import single as prediction


def gappy(n_classes=2, n_rows=1500):
    """Some classes are certain in a region, and a missing value is blended over many of its leaves."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=list("abc")).assign(d=rng.choice(list("pqrstuvw"), n_rows))
    y = np.digitize(X.a + X.b * X.c + (X.d < "s"), np.linspace(-1, 1, n_classes + 1)[1:-1])
    return X.mask(rng.random(X.shape) < 0.1), y, rng.lognormal(size=n_rows)


MODELS = [make(kind) for kind in CLASSIFIERS] + [
    treejit.Scorecard(),
    treejit.CARTClassifier(prune=None, shrinkage=0.3),
    treejit.C45Classifier(prune=None, class_weight="balanced"),
    treejit.C50Classifier(trials=4, costs={(0, 1): 5}),
    treejit.C50Classifier(trials=2, as_rules=True),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_probabilities_are_probabilities(model):
    X, y, weights = gappy()
    model.fit(X.fillna({"a": 0, "b": 0, "c": 0, "d": "p"}), y, weights)
    found = model.predict_proba(X)
    assert 0 <= found.min() <= found.max() <= 1
    np.testing.assert_allclose(found.sum(axis=1), 1)
    np.testing.assert_allclose(np.exp(model.predict_log_proba(X)), found)


@pytest.mark.parametrize("kind", [treejit.C45Classifier, treejit.C50Classifier])
def test_a_blend_of_certain_leaves_is_at_most_one(kind):
    """Nine shares of a ninth add up to just over 1."""
    X = pd.DataFrame({"x": list("abcdefghi") * 8, "z": np.repeat([0, 0, 1, 1, 1, 1, 1, 1], 9)})
    y = np.where(X.z == 1, np.tile(np.arange(9), 8), 9)
    model = kind().fit(X, y)
    rows = pd.DataFrame({"x": [None], "z": [0]})
    assert model.predict_proba(rows).max() == 1
    session = pytest.importorskip("onnxruntime").InferenceSession(model.to_onnx().SerializeToString())
    assert session.run(["probabilities"], model.onnx_inputs(rows))[0].max() == 1
    query = f"SELECT {model.to_sql('sqlite', 9)} FROM (SELECT NULL AS x, 0 AS z)"
    with closing(sqlite3.connect(":memory:")) as database:
        assert 1 - 1e-12 < database.execute(query).fetchone()[0] <= 1


@pytest.mark.parametrize("kind", [treejit.ID3Classifier, treejit.C45Classifier, treejit.C50Classifier])
def test_classes_are_chosen_a_block_at_a_time(kind, monkeypatch):
    X, y, _ = gappy(4)
    model = kind().fit(X, y)
    whole = model.predict(X)
    monkeypatch.setattr(prediction, "FIGURES_AT_A_TIME", 1)
    np.testing.assert_array_equal(model.predict(X), whole)


@pytest.mark.parametrize("cells", [1, 20_000, 10**9])
@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (treejit.GradientBoostingClassifier(), 2),
        (treejit.GradientBoostingClassifier(grow_policy="symmetric", max_depth=1), 3),
        (treejit.GradientBoostingRegressor(loss="poisson"), 5),
    ],
)
def test_a_stage_is_the_model_with_fewer_rounds(model, n_classes, cells, monkeypatch):
    monkeypatch.setattr(members, "VALUES_AT_A_TIME", cells)
    X, y, _ = gappy(n_classes)
    methods = [name for name in ("predict", "predict_proba", "decision_function") if hasattr(model, name)]
    model.set_params(n_estimators=7).fit(X, y)
    staged = {name: list(getattr(model, f"staged_{name}")(X)) for name in methods}
    assert [len(stage) for stage in model.staged_predict(X[:0])] == [0] * 7
    for n_rounds in (1, 5, 7):
        model.set_params(n_estimators=n_rounds).fit(X, y)
        for name in methods:
            np.testing.assert_array_equal(staged[name][n_rounds - 1], getattr(model, name)(X))


@pytest.mark.parametrize("kind", [kind for kind in ESTIMATORS if "n_estimators" in kind().get_params()])
def test_an_ensemble_finds_the_leaves_of_its_members(kind):
    X, y, _ = gappy(3)
    model = make(kind).fit(X, y)
    for rows in (X, X[:3], X[:0]):
        expected = np.column_stack([member.apply(rows) for member in model.estimators_])
        np.testing.assert_array_equal(model.apply(rows), expected, strict=True)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_every_model_plots_its_importances(kind):
    X, y, _ = gappy()
    model = make(kind).fit(X, y)
    ax = model.plot_importances(pytest.importorskip("matplotlib.figure").Figure().subplots())
    assert [bar.get_width() for bar in ax.patches] == sorted(filter(None, model.feature_importances_), reverse=True)
