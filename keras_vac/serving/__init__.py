"""Exporting a model: as a SavedModel, a `.tflite` file or an `.onnx` file."""
