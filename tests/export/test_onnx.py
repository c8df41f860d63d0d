"""The ONNX graph, run in onnxruntime, agrees with the model."""

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import treejit
from tests.deployment import (
    ENSEMBLES,
    KINDS,
    LARGE,
    LEARNERS,
    customers,
    ensemble_case,
    on_customers,
    one_kind,
    quietly,
    symmetric_on_one_kind,
)
from treejit.export.onnx import model_onnx


def run(proto, feeds):
    onnx.checker.check_model(proto, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return dict(zip([output.name for output in proto.graph.output], session.run(None, feeds), strict=True))


def by_hand(proto, X):
    """The inputs as the manual describes them, made without treejit."""
    feeds = {}
    for given in proto.graph.input:
        column, kind = X[given.name], given.type.tensor_type.elem_type
        if kind == onnx.TensorProto.STRING:
            feeds[given.name] = np.array(["" if pd.isna(value) else str(value) for value in column], object)
        elif kind == onnx.TensorProto.DOUBLE:
            feeds[given.name] = column.to_numpy(float, na_value=np.nan)
        elif column.dtype.kind in "mM":
            feeds[given.name] = column.dt.as_unit(given.doc_string.split()[2].strip(";")).array.asi8
        else:
            feeds[given.name] = column.to_numpy(np.int64, na_value=-(2**63))
    return feeds


def assert_agrees(model, X, **options):
    proto = model.to_onnx(**options)
    ours = quietly(lambda X: model.onnx_inputs(X, **options), X)
    for feeds in [ours] if options else [ours, by_hand(proto, X)]:
        found = run(proto, feeds)
        np.testing.assert_array_equal(found["leaf"], quietly(model.apply, X))
        np.testing.assert_array_equal(found["prediction"], quietly(model.predict, X))
        if hasattr(model, "classes_"):
            np.testing.assert_allclose(found["probabilities"], quietly(model.predict_proba, X), atol=1e-14, rtol=0)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_column(kind, learner):
    for gaps in (False, True):
        assert_agrees(*one_kind(kind, learner, gaps))


@pytest.mark.parametrize("learner", ["regressor", *LEARNERS])
@pytest.mark.parametrize("n_rows", [0, 1, 4099])
def test_mixed_table_with_gaps_and_unseen_levels(learner, n_rows):
    assert_agrees(on_customers(learner), customers(4099, 1, gaps=0.2)[0].head(n_rows))


@pytest.mark.parametrize("shape", LARGE)
def test_deep_and_full_trees(shape):
    assert_agrees(*LARGE[shape]())


@pytest.mark.parametrize("form", ENSEMBLES)
def test_ensembles(form):
    model, X, results, predictions = ensemble_case(form)
    proto = model_onnx(model)
    found = run(proto, by_hand(proto, X))
    if model.classes is None:
        np.testing.assert_allclose(found.pop("prediction"), predictions, rtol=1e-12)
    else:
        np.testing.assert_array_equal(found.pop("prediction"), predictions)
        np.testing.assert_allclose(found.pop("probabilities"), results, atol=1e-11)
    assert not found


@pytest.mark.parametrize("labels", [[False, True], [-3, 2**60], [1.0, 2.0], np.uint8([1, 2]), ["leaf", "é"]])
def test_labels_keep_their_type(labels):
    X = pd.DataFrame({"x": [1.0, 2.0]})
    model = treejit.CARTClassifier().fit(X, np.array(labels))
    assert repr(run(model.to_onnx(), model.onnx_inputs(X))["prediction"].tolist()) == repr(np.array(labels).tolist())


def test_only_used_columns_are_inputs_and_any_name_will_do():
    X = pd.DataFrame({"a": [0, 0, 1, 1], "A": [0, 1, 0, 1], "_0": [0, 0, 0, 1], "constant": 1})
    model = treejit.CARTRegressor().fit(X, [0, 1, 2, 30])
    assert "constant" not in [given.name for given in model.to_onnx().graph.input]
    assert_agrees(model, X)
    model = treejit.CARTRegressor().fit(X[["a", "A"]].to_numpy(), [0, 1, 2, 3])
    assert run(model.to_onnx(), {"x0": np.ones(1), "x1": np.zeros(1)})["prediction"] == [2]


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_lone_leaf_has_no_inputs_and_one_row(learner):
    found = run(LEARNERS[learner]().fit(np.ones((4, 1)), list("abbb")).to_onnx(), {})
    assert {name: value.tolist() for name, value in found.items()} == {
        "prediction": ["b"],
        "probabilities": [[0.25, 0.75]],
        "leaf": [0],
    }


@pytest.mark.parametrize(
    ("X", "message", "remedy"),
    [
        ({"leaf": [1, 2]}, "cannot be called 'leaf'", {"names": {"leaf": "leaf shape"}}),
        ({"": [1, 2]}, "cannot be called ''", {"names": {"": "blank"}}),
        ({"x": ["", "a"]}, "missing_text=", {"missing_text": "?"}),
        ({"x": pd.Categorical([1, "a"])}, "mixes types", None),
        ({"x": ["a\0b", "c"]}, "NUL", None),
        ({"x": np.uint64([2**63 + 1, 2**63 + 2])}, "integers beyond", None),
    ],
)
def test_refusals_and_their_remedies(X, message, remedy):
    X = pd.DataFrame(X)
    model = treejit.CARTClassifier().fit(X, [0, 1])
    with pytest.raises(ValueError, match=message):
        model.to_onnx()
    if remedy:
        assert_agrees(model, X.reindex([0, 1, 2]), **remedy)


@pytest.mark.parametrize("form", ENSEMBLES)
def test_only_what_the_tree_operator_cannot_express_has_a_loop(form):
    operators = {node.op_type for node in model_onnx(ensemble_case(form)[0]).graph.node}
    assert operators & {"Loop", "TreeEnsemble"} == {"Loop" if form == "blended" else "TreeEnsemble"}


@pytest.mark.parametrize("kind", KINDS)
def test_boosting_on_every_kind_of_column(kind):
    model, X = symmetric_on_one_kind(kind)
    proto = model.to_onnx()
    np.testing.assert_allclose(run(proto, by_hand(proto, X))["prediction"], quietly(model.predict, X), rtol=1e-12)


@pytest.mark.parametrize("n_levels", [3, 28, 70])
@pytest.mark.parametrize("min_samples_leaf", [1, 8])
def test_forests_of_many_classes_on_sets_of_levels(n_levels, min_samples_leaf):
    """onnxruntime wrongly merges neighbouring splits on sets of small numbers, if their leaves differ only in class."""
    codes = np.random.default_rng(n_levels).integers(-1, n_levels, (900, 3))
    X = pd.DataFrame({name: pd.Categorical.from_codes(codes[:, i], range(n_levels)) for i, name in enumerate("abc")})
    model = treejit.RandomForestClassifier(n_estimators=8, min_samples_leaf=min_samples_leaf)
    model.fit(X[:600], (codes[:600, 0] + codes[:600, 1] % 2) % 5)
    found = run(model.to_onnx(), quietly(model.onnx_inputs, X))
    np.testing.assert_allclose(found["probabilities"], quietly(model.predict_proba, X), atol=1e-14)


def test_needs_a_fit():
    with pytest.raises(NotFittedError):
        treejit.CARTClassifier().to_onnx()
