"""Loaders of the evaluation and training corpora, shared by benchmarks, training scripts and tests."""
