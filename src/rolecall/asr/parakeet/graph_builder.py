"""Building an ONNX graph node by node, with its weights streamed to an external data file."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from rolecall.utils.arrays import Floats

_MICROSOFT_OPS = {"DynamicQuantizeMatMul", "FusedMatMul", "MatMulIntegerToFloat", "MultiHeadAttention", "QuickGelu"}
_PAGE_BYTES = 4096
_WEIGHT_RANGE = 63
"""Without VNNI, x86 adds pairs of 8-bit products in 16 bits, and weights of the full range saturate."""


class GraphBuilder:
    """Values are named by strings. An array given as an input becomes a constant."""

    def __init__(self, path: Path, *, int8: bool) -> None:
        self.int8 = int8
        self._path = path
        self._weights = path.with_suffix(".weights")
        self._weights.write_bytes(b"")
        self._graph = helper.make_graph([], path.stem, [], [])

    def input(self, name: str, *shape: int | str, dtype: int = TensorProto.FLOAT) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def parameter(self, name: str, default: Floats, *shape: int | str) -> str:
        """Add an optional input with a `default` value."""
        self._graph.initializer.append(numpy_helper.from_array(default, name))
        return self.input(name, *(shape or default.shape))

    def output(self, name: str, value: str) -> None:
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))

    def op(self, op_type: str, *inputs: Any, **attributes: Any) -> str:
        return self._add_node(op_type, inputs, 1, attributes)[0]

    def split(self, value: str, parts: int, axis: int = -1) -> list[str]:
        return self._add_node("Split", (value,), parts, {"axis": axis, "num_outputs": parts})

    def linear(self, value: str, weight: Floats, bias: Floats | None = None) -> str:
        """`value @ weight.T + bias`. In an int8 graph, all rows of `value` share one scale."""
        if self.int8:
            codes, scales = _quantize_weight(weight)
            return self.op("DynamicQuantizeMatMul", value, codes, scales, "", "" if bias is None else bias)
        product = self.op("MatMul", value, weight.T)
        return product if bias is None else self.op("Add", product, bias)

    def rowwise_linear(self, value: str, weight: Floats, *, signed: bool = True) -> str:
        """`value @ weight.T` in int8 with a scale for each row, so that no row's result depends on its batch."""
        levels, zero_point = (127, np.uint8(128)) if signed else (255, np.uint8(0))
        peak = self.op("Max", self.op("ReduceMax", self.op("Abs", value), [-1]), np.float32(1e-6))
        scale = np.float32(1 / levels)
        rows = self.op("QuantizeLinear", self.op("Div", value, peak), scale, zero_point)
        codes, scales = _quantize_weight(weight)
        return self.op("Mul", self.op("MatMulIntegerToFloat", rows, codes, scale, scales, zero_point), peak)

    def save(self) -> None:
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid("com.microsoft", 1)]
        model: onnx.ModelProto = helper.make_model(self._graph, opset_imports=opsets, ir_version=9)
        self._path.write_bytes(model.SerializeToString())

    def _add_node(self, op_type: str, inputs: tuple[Any, ...], count: int, attributes: dict[str, Any]) -> list[str]:
        names = [value if isinstance(value, str) else self._add_constant(np.asarray(value)) for value in inputs]
        outputs = [f"{op_type}_{len(self._graph.node)}_{index}" for index in range(count)]
        domain = "com.microsoft" if op_type in _MICROSOFT_OPS else ""
        self._graph.node.append(helper.make_node(op_type, names, outputs, outputs[0], domain=domain, **attributes))
        return outputs

    def _add_constant(self, array: np.ndarray) -> str:
        name = f"constant_{len(self._graph.initializer)}"
        if array.nbytes < _PAGE_BYTES:
            self._graph.initializer.append(numpy_helper.from_array(array, name))
            return name
        tensor = self._graph.initializer.add(name=name, dims=array.shape, data_location=TensorProto.EXTERNAL)
        tensor.data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        with self._weights.open("ab") as file:
            file.write(bytes(-file.tell() % _PAGE_BYTES))
            for key, value in {"location": self._weights.name, "offset": file.tell(), "length": array.nbytes}.items():
                tensor.external_data.add(key=key, value=str(value))
            file.write(np.ascontiguousarray(array).data)
        return name


def _quantize_weight(weight: Floats) -> tuple[np.ndarray, Floats]:
    """Quantize (outputs, inputs) to int8 codes (inputs, outputs) and one scale per output."""
    scales = np.maximum(np.abs(weight).max(axis=1), 1e-12) / _WEIGHT_RANGE
    return np.rint(weight / scales[:, None]).astype(np.int8).T, scales
