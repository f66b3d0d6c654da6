"""Policies as files that work without Sterling: one description, written as .npz or as ONNX."""
