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
        (treejit.CARTClassifier, "plot_dependence", [X, 0], "matplotlib.pyplot", "plot"),
        (treejit.CARTClassifier, "explanation", [X], "shap", "shap"),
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


@pytest.mark.parametrize("name", ["tree.png", "tree.pdf"])
def test_saving_an_image_names_its_extra(name, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "vl_convert", None)
    with pytest.raises(ImportError, match=r"pip install .*\[image\]"):
        treejit.CARTClassifier().fit(X, Y).show().save(tmp_path / name)
    assert not (tmp_path / name).exists()
