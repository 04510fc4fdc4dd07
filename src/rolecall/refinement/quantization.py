"""Frozen linear layers with int8 forward and backward passes, which dominate training time on a CPU."""

import platform
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from rolecall.utils.arrays import Floats, compiled

_WEIGHT_RANGE = 63
"""With more, the products saturate on AVX2."""


def quantize_block(block: nn.Module) -> None:
    """Replace a conformer block's matrices with int8 ones in place, on CPUs for which oneDNN has fast kernels."""
    if platform.machine().lower() not in ("x86_64", "amd64") or not hasattr(torch.ops.onednn, "qlinear_prepack"):
        return
    for parent in list(block.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, nn.Linear):
                setattr(parent, name, Int8Linear(child.weight))
            elif isinstance(child, nn.Conv1d) and child.kernel_size == (1,):
                setattr(parent, name, Int8Linear(child.weight[..., 0], axis=1))


class Int8Linear(nn.Module):
    """`x @ weight.T` along `axis`, with a gradient for `x` alone."""

    def __init__(self, weight: Tensor, axis: int = -1) -> None:
        super().__init__()
        self._forward_matrix, self._backward_matrix, self._axis = _Int8Matrix(weight), _Int8Matrix(weight.T), axis

    def forward(self, values: Tensor) -> Tensor:
        product: Tensor = _Int8Matmul.apply(values.movedim(self._axis, -1), self._forward_matrix, self._backward_matrix)
        return product.movedim(-1, self._axis)


class _Int8Matrix:
    """(outputs, inputs), with a scale for each output."""

    def __init__(self, weight: Tensor) -> None:
        self._scales = weight.abs().amax(dim=1).clamp(min=1e-12) / _WEIGHT_RANGE
        self._zero_points = torch.zeros(len(weight), dtype=torch.long)
        codes = (weight / self._scales[:, None]).round_().to(torch.int8).contiguous()
        self._packed = torch.ops.onednn.qlinear_prepack(codes, None)

    def multiply(self, values: Tensor) -> Tensor:
        codes, scales = _quantize_rows(values.detach().reshape(-1, values.shape[-1]).contiguous().numpy())
        weight = self._packed, self._scales, self._zero_points, None
        output: tuple[object, ...] = 1.0, 0, torch.float32, "none", [], ""
        product: Tensor = torch.ops.onednn.qlinear_pointwise(torch.from_numpy(codes), 1.0, 128, *weight, *output)
        return product.mul_(torch.from_numpy(scales)).view(*values.shape[:-1], -1)


class _Int8Matmul(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, forward_matrix: _Int8Matrix, backward_matrix: _Int8Matrix) -> Tensor:
        context.backward_matrix = backward_matrix
        return forward_matrix.multiply(values)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.backward_matrix.multiply(gradient), None, None


@compiled
def _quantize_rows(rows: Floats) -> tuple[NDArray[np.uint8], Floats]:
    """Return uint8 codes with zero point 128, and each row's scale as (rows, 1)."""
    codes, scales = np.empty(rows.shape, np.uint8), np.empty((len(rows), 1), np.float32)
    bits, peak = rows.view(np.int32), np.empty(1, np.int32)
    for row in range(len(rows)):
        largest = np.int32(0)
        for column in range(rows.shape[1]):  # magnitudes sort as their bits do, and integers vectorise
            largest = max(largest, np.int32(bits[row, column] & 0x7FFFFFFF))
        peak[0] = largest
        scales[row, 0] = max(peak.view(np.float32)[0], 1e-30) / 127
        inverse_scale = np.float32(1) / scales[row, 0]
        for column in range(rows.shape[1]):
            codes[row, column] = np.int32(rows[row, column] * inverse_scale + np.float32(128.5))
    return codes, scales
