"""A model to one ONNX file."""
