"""Conversion of a DistilBERT token classifier from safetensors to an int8 ONNX graph."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorProto
from safetensors import safe_open

from rolecall.asr.parakeet.graph_builder import GraphBuilder
from rolecall.utils.arrays import Floats

_LAYER_NORM_EPSILON = 1e-12


def convert_distilbert(checkpoint: Path, path: Path) -> None:
    """Write a graph from "ids" (tokens,) to "probabilities" (tokens, labels)."""
    config = json.loads((checkpoint / "config.json").read_bytes())
    tensors: Any = safe_open(checkpoint / "model.safetensors", "np")
    graph = GraphBuilder(path, int8=True)

    def load_tensor(name: str) -> Floats:
        return np.asarray(tensors.get_tensor(name), np.float32)

    def apply_linear(value: str, *names: str) -> str:
        weight, bias = (
            np.concatenate([load_tensor(f"{name}.{part}") for name in names]) for part in ("weight", "bias")
        )
        return graph.op("Add", graph.rowwise_linear(value, weight), bias)

    def add_and_normalize(value: str, residual: str, name: str) -> str:
        scale, bias = load_tensor(f"{name}.weight"), load_tensor(f"{name}.bias")
        return graph.op(
            "LayerNormalization", graph.op("Add", value, residual), scale, bias, epsilon=_LAYER_NORM_EPSILON
        )

    ids = graph.input("ids", "tokens", dtype=TensorProto.INT64)
    table = load_tensor("distilbert.embeddings.word_embeddings.weight").astype(np.float16)
    words = graph.op("Cast", graph.op("Gather", table, ids), to=TensorProto.FLOAT)
    positions = graph.op(
        "Slice", load_tensor("distilbert.embeddings.position_embeddings.weight"), [0], graph.op("Shape", ids)
    )
    hidden = add_and_normalize(words, positions, "distilbert.embeddings.LayerNorm")
    for index in range(config["n_layers"]):
        layer = f"distilbert.transformer.layer.{index}"
        projected = apply_linear(hidden, *(f"{layer}.attention.{part}_lin" for part in "qkv"))
        query, key, value = graph.split(graph.op("Unsqueeze", projected, [0]), 3)
        attended = graph.op(
            "Squeeze", graph.op("MultiHeadAttention", query, key, value, num_heads=config["n_heads"]), [0]
        )
        hidden = add_and_normalize(
            apply_linear(attended, f"{layer}.attention.out_lin"), hidden, f"{layer}.sa_layer_norm"
        )
        inner = apply_linear(hidden, f"{layer}.ffn.lin1")
        gate = graph.op("Add", graph.op("Erf", graph.op("Div", inner, np.float32(math.sqrt(2)))), np.float32(1))
        activated = graph.op("Mul", graph.op("Mul", inner, gate), np.float32(0.5))
        hidden = add_and_normalize(apply_linear(activated, f"{layer}.ffn.lin2"), hidden, f"{layer}.output_layer_norm")
    graph.output("probabilities", graph.op("Softmax", apply_linear(hidden, "classifier")))
    graph.save()
