"""Parakeet TDT on ONNX Runtime."""
