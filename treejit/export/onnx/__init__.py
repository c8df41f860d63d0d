"""A model as an ONNX graph. Importing this needs the `onnx` extra."""

from treejit.export.onnx.inputs import feeds, model_inputs
from treejit.export.onnx.outputs import model_onnx

__all__ = ["feeds", "model_inputs", "model_onnx"]
