"""Parakeet TDT as four ONNX graphs, built from the weights that transformers publishes."""

from collections.abc import Container
from pathlib import Path

import numpy as np
from onnx import TensorProto

from rolecall.asr.dimensions import (
    BLOCK_COUNT,
    DURATION_COUNT,
    ENCODER_DIM,
    HEAD_COUNT,
    JOINT_DIM,
    LOWER_BLOCK_COUNT,
    MAX_FRAMES,
    PREDICTOR_LAYER_COUNT,
    STATE_DIM,
)
from rolecall.asr.parakeet.features import MEL_COUNT
from rolecall.asr.parakeet.graph_builder import GraphBuilder
from rolecall.asr.parakeet.steering import WeightReader
from rolecall.utils.arrays import Floats

_HEAD_DIM = ENCODER_DIM // HEAD_COUNT
_CONV_PADDING = 4
"""The depthwise convolution's context on each side, in frames."""


def build_lower(weights: WeightReader, path: Path, *, int8: bool) -> None:
    """Write the graph from `features` (frames * 8, MEL_COUNT) to `block1` ... `block6`, each (frames, ENCODER_DIM)."""
    graph = GraphBuilder(path, int8=int8)
    hidden = _subsample(graph, weights, graph.input("features", "time", MEL_COUNT))
    for index in range(LOWER_BLOCK_COUNT):
        hidden = _ConformerBlock(graph, weights, index)(hidden)
        graph.output(f"block{index + 1}", hidden)
    graph.save()


def build_upper(weights: WeightReader, path: Path, *, int8: bool, output_blocks: Container[int] = ()) -> None:
    """Write the graph from `hidden` (frames, ENCODER_DIM) to `encoded` (frames, JOINT_DIM), with adapter inputs.

    Short windows can be packed into one pass: `window` (frames,) is each frame's window index, ascending from 0.
    The outputs of the zero-based `output_blocks` follow `encoded`.
    """
    graph = GraphBuilder(path, int8=int8)
    hidden = graph.input("hidden", "frames", ENCODER_DIM)
    packing = _WindowPacking(graph, graph.input("window", "frames", dtype=TensorProto.INT64))
    outputs = {}
    for index in range(LOWER_BLOCK_COUNT, BLOCK_COUNT):
        hidden = outputs[index] = _ConformerBlock(graph, weights, index, packing)(hidden)
    projected = graph.op("Gemm", hidden, weights("encoder_projector.weight").T, weights("encoder_projector.bias"))
    graph.output("encoded", projected)
    for index, value in outputs.items():
        if index in output_blocks:
            graph.output(f"block{index + 1}", value)
    graph.save()


def build_predictor(weights: WeightReader, path: Path) -> None:
    """Write the graph of one LSTM step, from `token` (batch,) and `state` (batch, STATE_DIM) to `next`."""
    graph = GraphBuilder(path, int8=True)
    token = graph.input("token", "batch", dtype=TensorProto.INT64)
    _, *previous_state = graph.split(graph.input("state", "batch", STATE_DIM), STATE_DIM // JOINT_DIM)
    value = graph.op("Gather", weights("decoder.embedding.weight"), token)
    next_state = []
    for layer in range(PREDICTOR_LAYER_COUNT):
        hidden, cell = previous_state[2 * layer : 2 * layer + 2]
        gates = graph.op(
            "Sum",
            graph.rowwise_linear(value, weights(f"decoder.lstm.weight_ih_l{layer}")),
            graph.rowwise_linear(hidden, weights(f"decoder.lstm.weight_hh_l{layer}")),
            weights(f"decoder.lstm.bias_ih_l{layer}") + weights(f"decoder.lstm.bias_hh_l{layer}"),
        )
        input_gate, forget_gate, candidate, output_gate = graph.split(gates, 4)
        gated_input = graph.op("Mul", graph.op("Sigmoid", input_gate), graph.op("Tanh", candidate))
        cell = graph.op("Add", graph.op("Mul", graph.op("Sigmoid", forget_gate), cell), gated_input)
        value = graph.op("Mul", graph.op("Sigmoid", output_gate), graph.op("Tanh", cell))
        next_state += [value, cell]
    projected = graph.rowwise_linear(value, weights("decoder.decoder_projector.weight"))
    projected = graph.op("Add", projected, weights("decoder.decoder_projector.bias"))
    graph.output("next", graph.op("Concat", projected, *next_state, axis=1))
    graph.save()


def build_joint(weights: WeightReader, path: Path) -> None:
    """Write the graph from `sum` (batch, JOINT_DIM) to the log probabilities `tokens` and `durations`.

    `sum` is encoder plus predictor output. `mask` (tokens,) is added to the token logits. The last token is the blank.
    """
    graph = GraphBuilder(path, int8=True)
    weight, bias = weights("joint.head.weight"), weights("joint.head.bias")
    hidden = graph.op("Relu", graph.input("sum", "batch", JOINT_DIM))
    offset = graph.op("Add", graph.input("mask", len(bias) - DURATION_COUNT), bias[:-DURATION_COUNT])
    centred = weight[:-DURATION_COUNT] - weight[:-DURATION_COUNT].mean(axis=0)  # the same softmax, with less rounding
    logits = graph.op("Add", graph.rowwise_linear(hidden, centred, signed=False), offset)
    graph.output("tokens", graph.op("LogSoftmax", logits))
    duration_logits = graph.op("Gemm", hidden, weight[-DURATION_COUNT:].T, bias[-DURATION_COUNT:])
    graph.output("durations", graph.op("LogSoftmax", duration_logits))
    graph.save()


def _subsample(graph: GraphBuilder, weights: WeightReader, features: str) -> str:
    """Three strided convolutions, to an eighth of the frames. They stay in float, which costs little."""

    def convolve(value: str, layer: int, **attributes: object) -> str:
        name = f"encoder.subsampling.layers.{layer}"
        return graph.op("Conv", value, weights(f"{name}.weight"), weights(f"{name}.bias"), **attributes)

    strided = {"strides": [2, 2], "pads": [1, 1, 1, 1]}
    channels = len(weights("encoder.subsampling.layers.0.bias"))
    value = graph.op("Relu", convolve(graph.op("Unsqueeze", features, [0, 1]), 0, **strided))
    for layer in (2, 5):
        value = graph.op("Relu", convolve(convolve(value, layer, group=channels, **strided), layer + 1))
    # Channels last is the cheap way out of ONNX Runtime's blocked layout, so the weights are reordered to match.
    weight = weights("encoder.subsampling.linear.weight")
    weight = weight.reshape(ENCODER_DIM, channels, -1).transpose(2, 1, 0).reshape(-1, ENCODER_DIM)
    value = graph.op("Reshape", graph.op("Transpose", value, perm=[0, 2, 3, 1]), [-1, len(weight)])
    return graph.op("Gemm", value, weight, weights("encoder.subsampling.linear.bias"))


class _WindowPacking:
    """Isolates concatenated windows from each other in attention and convolution."""

    def __init__(self, graph: GraphBuilder, window: str) -> None:
        self._graph = graph
        same_window = graph.op("Equal", graph.op("Unsqueeze", window, [1]), window)
        self._attention_mask = graph.op("Where", same_window, np.float32(0), np.float32(-1e4))
        frame_indices = graph.op("Range", 0, graph.op("Size", window), 1)
        self._rows = graph.op("Add", frame_indices, graph.op("Mul", window, _CONV_PADDING))
        self._scatter_indices = graph.op("Unsqueeze", self._rows, [1])
        length = graph.op("Add", graph.op("ReduceMax", self._rows), 1)
        self._zeros = graph.op("ConstantOfShape", graph.op("Concat", length, [ENCODER_DIM], axis=0))

    def mask_attention(self, scores: str) -> str:
        return self._graph.op("Add", scores, self._attention_mask)

    def insert_padding(self, value: str) -> str:
        """Insert _CONV_PADDING zero frames between the windows of `value` (frames, ENCODER_DIM)."""
        return self._graph.op("ScatterND", self._zeros, self._scatter_indices, value)

    def remove_padding(self, value: str) -> str:
        return self._graph.op("Gather", value, self._rows)


class _ConformerBlock:
    """One conformer block over (frames, ENCODER_DIM).

    An upper block takes an adapter as optional inputs: its layer norms, under their names in transformers, and a
    low-rank residual `x + x @ down @ up` after the block, as `<block>.adapter.down` and `<block>.adapter.up`.
    """

    def __init__(
        self, graph: GraphBuilder, weights: WeightReader, index: int, packing: _WindowPacking | None = None
    ) -> None:
        self._graph = graph
        self._packing = packing
        self._name = f"encoder.layers.{index}"
        self._weights: WeightReader = lambda name: weights(f"{self._name}.{name}")
        self._adaptable = index >= LOWER_BLOCK_COUNT

    def __call__(self, hidden: str) -> str:
        graph = self._graph
        hidden = graph.op("Add", hidden, self._feed_forward(hidden, "feed_forward1"))
        hidden = graph.op("Add", hidden, self._attend(self._norm(hidden, "norm_self_att")))
        hidden = graph.op("Add", hidden, self._convolve(self._norm(hidden, "norm_conv")))
        hidden = graph.op("Add", hidden, self._feed_forward(hidden, "feed_forward2"))
        hidden = self._norm(hidden, "norm_out")
        if not self._adaptable:
            return hidden
        prefix = f"{self._name}.adapter"
        down = graph.parameter(f"{prefix}.down", np.zeros((ENCODER_DIM, 1), np.float32), ENCODER_DIM, "rank")
        up = graph.parameter(f"{prefix}.up", np.zeros((1, ENCODER_DIM), np.float32), "rank", ENCODER_DIM)
        return graph.op("Gemm", graph.op("MatMul", hidden, down), up, hidden)

    def _norm(self, value: str, name: str) -> str:
        affine: list[str | Floats] = []
        for key in (f"{name}.weight", f"{name}.bias"):
            array = self._weights(key)
            affine.append(self._graph.parameter(f"{self._name}.{key}", array) if self._adaptable else array)
        return self._graph.op("LayerNormalization", value, *affine)

    def _silu(self, value: str) -> str:
        return self._graph.op("QuickGelu", value, alpha=1.0)

    def _feed_forward(self, hidden: str, name: str) -> str:
        expanded = self._graph.linear(self._norm(hidden, f"norm_{name}"), self._weights(f"{name}.linear1.weight"))
        return self._graph.linear(self._silu(expanded), 0.5 * self._weights(f"{name}.linear2.weight"))

    def _attend(self, value: str) -> str:
        graph, weights = self._graph, self._weights
        content_bias, position_bias = weights("self_attn.bias_u"), weights("self_attn.bias_v")
        weight = np.concatenate([weights(f"self_attn.{part}_proj.weight") for part in "qkv"])
        bias = np.pad(content_bias.ravel(), (0, 2 * ENCODER_DIM))
        query, key, content = graph.split(graph.op("Unsqueeze", graph.linear(value, weight, bias), [0]), 3)
        by_head = graph.op("Transpose", graph.op("Reshape", query, [-1, HEAD_COUNT, _HEAD_DIM]), perm=[1, 0, 2])
        by_position = self._compute_position_scores(graph.op("Add", by_head, (position_bias - content_bias)[:, None]))
        if self._packing:
            by_position = self._packing.mask_attention(by_position)
        attended = graph.op("MultiHeadAttention", query, key, content, "", "", by_position, num_heads=HEAD_COUNT)
        return graph.linear(graph.op("Squeeze", attended, [0]), weights("self_attn.o_proj.weight"))

    def _compute_position_scores(self, query: str) -> str:
        """Map `query` (heads, frames, _HEAD_DIM) to relative position scores (1, heads, frames, frames)."""
        graph = self._graph
        angles = np.arange(MAX_FRAMES, -MAX_FRAMES, -1)[:, None] / 10000 ** (np.arange(0, ENCODER_DIM, 2) / ENCODER_DIM)
        sinusoids = np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(-1, ENCODER_DIM).astype(np.float32)
        table = sinusoids @ self._weights("self_attn.relative_k_proj.weight").T * _HEAD_DIM**-0.5
        table = table.reshape(-1, HEAD_COUNT, _HEAD_DIM).transpose(1, 0, 2)

        frames = graph.op("Shape", query, start=1, end=2)
        span = graph.op("Sub", [MAX_FRAMES], frames), graph.op("Add", [MAX_FRAMES], frames)
        scores = graph.op("FusedMatMul", query, graph.op("Slice", table, *span, [1]), transB=1)
        # Row i holds the distances frames ... 1 - frames, so key j is in column frames - i + j. Reading the same
        # numbers in rows that are one shorter lines the keys up.
        flat = graph.op("Slice", graph.op("Reshape", scores, [HEAD_COUNT, -1]), frames, [2**31], [1])
        shifted = graph.op("Reshape", flat, graph.op("Concat", [1, HEAD_COUNT], frames, [-1], axis=0))
        return graph.op("Slice", shifted, [0], frames, [3])

    def _convolve(self, value: str) -> str:
        graph, weights = self._graph, self._weights
        content, gate = graph.split(graph.linear(value, weights("conv.pointwise_conv1.weight")[..., 0]), 2)
        gated = graph.op("Mul", content, graph.op("Sigmoid", gate))
        gain = weights("conv.norm.weight") / np.sqrt(weights("conv.norm.running_var") + 1e-5)
        kernel = (weights("conv.depthwise_conv.weight") * gain[:, None, None])[:, :, None]
        bias = weights("conv.norm.bias") - weights("conv.norm.running_mean") * gain
        if self._packing:
            gated = self._packing.insert_padding(gated)
        image = graph.op("Transpose", graph.op("Reshape", gated, [1, 1, -1, ENCODER_DIM]), perm=[0, 3, 1, 2])
        image = graph.op("Conv", image, kernel, bias, group=ENCODER_DIM, pads=[0, _CONV_PADDING, 0, _CONV_PADDING])
        mixed = graph.op("Reshape", graph.op("Transpose", image, perm=[0, 2, 3, 1]), [-1, ENCODER_DIM])
        if self._packing:
            mixed = self._packing.remove_padding(mixed)
        return graph.linear(self._silu(mixed), weights("conv.pointwise_conv2.weight")[..., 0])
