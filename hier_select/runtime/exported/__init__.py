"""The entry points of an exported package, and the code that runs its ONNX graphs."""
