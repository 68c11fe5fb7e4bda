"""Converts the neural parts of a model to ONNX graphs."""
