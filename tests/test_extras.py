"""Without an extra, the call that needs it says which one to install."""

import sys

import pyarrow as pa
import pytest

import treejit

X, Y = [[1.0], [2.0], [3.0], [4.0]], [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("kind", "method", "arguments", "module", "extra"),
    [
        (treejit.CARTClassifier, "predict", [pa.table({"x": [1.0]})], "pyarrow", "arrow"),
        (treejit.CARTClassifier, "plot_importances", [], "matplotlib.pyplot", "plot"),
        (treejit.CARTClassifier, "explore", [X, Y], "anywidget", "editor"),
        (treejit.CARTClassifier, "to_sql", [], "sqlglot", "sql"),
        (treejit.CARTClassifier, "to_onnx", [], "onnx", "onnx"),
        (treejit.RandomForestClassifier, "plot_importances", [], "matplotlib.pyplot", "plot"),
        (treejit.GradientBoostingClassifier, "plot_importances", [], "matplotlib.pyplot", "plot"),
        (treejit.C50Classifier, "to_sql", [], "sqlglot", "sql"),
        (treejit.C50Classifier, "to_onnx", [], "onnx", "onnx"),
        (treejit.WOEBinner, "to_sql", [], "sqlglot", "sql"),
        (treejit.Scorecard, "to_sql", [], "sqlglot", "sql"),
        (treejit.Scorecard, "to_onnx", [], "onnx", "onnx"),
        (treejit.Scorecard, "plot", [0], "matplotlib.pyplot", "plot"),
    ],
)
def test_a_missing_extra_is_named(kind, method, arguments, module, extra, monkeypatch):
    model = kind().fit(X, Y)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"pip install .*\[{extra}\]"):
        getattr(model, method)(*arguments)
