"""The student: transformers' Parakeet above the lower blocks, frozen except for one voice's adapter."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from rolecall.asr import Adapter
from rolecall.asr.dimensions import DURATION_COUNT, ENCODER_DIM, LOWER_BLOCK_COUNT
from rolecall.asr.parakeet.steering import apply_steering
from rolecall.errors import ModelError
from rolecall.refinement.quantization import quantize_block
from rolecall.refinement.targets import AlignmentBand, Target, compute_occupancies
from rolecall.utils.arrays import Floats

_RANK = 16
_NORM_LEARNING_RATE, _ADAPTER_LEARNING_RATE = 3e-3, 5e-4
_WARMUP_STEPS = 5


class Student:
    """Load it once, and `reset` it for each voice. `logit_mask` is the tokenizer's."""

    def __init__(self, model_directory: Path, logit_mask: Floats) -> None:
        model = _load_pretrained(model_directory)
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._positions, self._projector = model.encoder.encode_positions, model.encoder_projector
        self._predictor, self._joint = model.decoder, _Joint(model.joint.head, logit_mask)
        self._blocks = nn.ModuleList(map(_AdaptedBlock, model.encoder.layers[LOWER_BLOCK_COUNT:]))
        parts = nn.ModuleList([self._positions, self._projector, self._predictor, self._joint, self._blocks])
        parts.to(self._device)
        if self._device.type == "cpu":
            for part in (self._joint, *self._blocks):
                quantize_block(part)
        self._trainable = {
            name: parameter for name, parameter in self._blocks.named_parameters() if parameter.requires_grad
        }
        self.reset()

    def reset(self, state: bytes | None = None) -> None:
        """Start from the pretrained model, or from the `state` that `serialize_state` returned."""
        generator = torch.Generator().manual_seed(0)
        for name, parameter in self._trainable.items():
            parameter.data.copy_(
                torch.randn(parameter.shape, generator=generator) * ENCODER_DIM**-0.5 * name.endswith("down")
            )
        adapters = [parameter for name, parameter in self._trainable.items() if name.endswith(("down", "up"))]
        norms = [parameter for name, parameter in self._trainable.items() if not name.endswith(("down", "up"))]
        self._optimizer = torch.optim.Adam([{"params": norms}, {"params": adapters}], betas=(0.9, 0.98), fused=True)
        self._average = {name: parameter.detach().clone() for name, parameter in self._trainable.items()}
        self.step_count = 0
        if state is not None:
            trainable, self._average, optimizer, self.step_count = torch.load(
                io.BytesIO(state), self._device, weights_only=True
            )
            self._blocks.load_state_dict(trainable, strict=False)
            self._optimizer.load_state_dict(optimizer)

    def serialize_state(self) -> bytes:
        buffer = io.BytesIO()
        torch.save((self._trainable, self._average, self._optimizer.state_dict(), self.step_count), buffer)
        return buffer.getvalue()

    def train_step(self, intermediates: Sequence[Floats], targets: Sequence[Target]) -> float:
        """Train on a batch of the lower blocks' outputs, each (frames, ENCODER_DIM). Return the loss per token."""
        losses = [
            self._compute_loss(encoded, target)
            for encoded, target in zip(self.encode(intermediates), targets, strict=True)
        ]
        loss = torch.stack(losses).sum() / sum(len(target.tokens) for target in targets)
        self.step_count += 1
        for group, rate in zip(
            self._optimizer.param_groups, (_NORM_LEARNING_RATE, _ADAPTER_LEARNING_RATE), strict=True
        ):
            group["lr"] = rate * min(self.step_count / _WARMUP_STEPS, 1)
        self._optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        if nn.utils.clip_grad_norm_(self._trainable.values(), 1.0).isfinite():
            self._optimizer.step()
        for name, parameter in self._trainable.items():  # an average over about the last third of the steps
            self._average[name].lerp_(parameter.detach(), 4 / (self.step_count + 3))
        return loss.item()

    def export_parameters(self, scale: float = 1.0) -> Adapter:
        """Return the averaged parameters as inputs of the upper ONNX graph, with their update multiplied by `scale`."""
        trainable = {
            name: parameter if name.endswith("down") else scale * parameter for name, parameter in self._average.items()
        }
        exported: dict[str, Tensor] = {}
        for index, block in enumerate(self._blocks):
            prefix = f"encoder.layers.{LOWER_BLOCK_COUNT + index}"
            exported |= {f"{prefix}.adapter.{part}": trainable[f"{index}.{part}"] for part in ("down", "up")}
            for name, norm in block.named_modules():
                if isinstance(norm, _AdaptedLayerNorm):
                    affine = norm.compute_affine(*(trainable[f"{index}.{name}.{part}"] for part in ("gain", "shift")))
                    key = f"{prefix}.{name.removeprefix('inner.')}"
                    exported[f"{key}.weight"], exported[f"{key}.bias"] = affine
        return {name: parameter.cpu().numpy().copy() for name, parameter in exported.items()}

    def encode(self, intermediates: Sequence[Floats]) -> list[Tensor]:
        """Return each clip's input to the joint network, with the latest parameters."""
        clips = [torch.tensor(clip, dtype=torch.float32, device=self._device) for clip in intermediates]
        hidden, mask = nn.utils.rnn.pad_sequence(clips, batch_first=True), None
        if len(clips) > 1:
            is_valid = nn.utils.rnn.pad_sequence([clip.new_ones(len(clip), dtype=torch.bool) for clip in clips], True)
            mask = is_valid[:, None, :, None] & is_valid[:, None, None, :]
        positions = self._positions(hidden)
        for block in self._blocks:
            hidden = block(hidden, mask, positions)
        return [output[: len(clip)] for output, clip in zip(self._projector(hidden), clips, strict=True)]

    def _compute_loss(self, encoded: Tensor, target: Target) -> Tensor:
        """Sum each step's cost times its posterior and weight. With weights of 1 this has the transducer's gradient."""
        band = AlignmentBand.from_frames(target.frames, len(encoded))
        tokens = torch.tensor([self._joint.blank, *target.tokens.tolist()], device=self._device)
        predicted = self._predictor(tokens[None])[0]
        steps = self._joint(encoded[band.frame_index] + predicted[band.token_index], tokens.roll(-1)[band.token_index])
        posteriors, _ = compute_occupancies(band, steps.detach().cpu().numpy())
        weights = np.column_stack([target.blank_weights, np.append(target.token_weights, 0)])[band.token_index, :, None]
        loss: Tensor = -(steps * steps.new_tensor(posteriors * weights)).sum()
        return loss


class _AdaptedBlock(nn.Module):
    """A conformer block with trainable layer norms, followed by a low-rank residual."""

    def __init__(self, block: nn.Module) -> None:
        super().__init__()
        self.inner = block
        for name, child in list(block.named_children()):
            if isinstance(child, nn.LayerNorm):
                setattr(block, name, _AdaptedLayerNorm(child))
        self.down, self.up = (
            nn.Parameter(torch.zeros(ENCODER_DIM, _RANK)),
            nn.Parameter(torch.zeros(_RANK, ENCODER_DIM)),
        )

    def forward(self, hidden: Tensor, mask: Tensor | None, positions: Tensor) -> Tensor:
        hidden = self.inner(hidden, attention_mask=mask, position_embeddings=positions)
        return torch.add(hidden, hidden @ self.down @ self.up)


class _AdaptedLayerNorm(nn.Module):
    """Learns relative changes, since the pretrained weights range from 0.05 to 8."""

    def __init__(self, pretrained: nn.LayerNorm) -> None:
        super().__init__()
        self.pretrained = pretrained
        self.gain, self.shift = nn.Parameter(torch.zeros(ENCODER_DIM)), nn.Parameter(torch.zeros(ENCODER_DIM))

    def compute_affine(self, gain: Tensor, shift: Tensor) -> tuple[Tensor, Tensor]:
        return self.pretrained.weight * (1 + gain), self.pretrained.bias + self.pretrained.weight * shift

    def forward(self, values: Tensor) -> Tensor:
        return nn.functional.layer_norm(values, (ENCODER_DIM,), *self.compute_affine(self.gain, self.shift))


class _Joint(nn.Module):
    def __init__(self, head: nn.Linear, logit_mask: Floats) -> None:
        super().__init__()
        self.blank = len(logit_mask) - 1
        weight = head.weight[:-DURATION_COUNT]
        self.tokens = nn.Linear(head.in_features, len(logit_mask), bias=False).requires_grad_(False)
        self.tokens.weight.copy_(weight - weight.mean(dim=0))  # the same softmax, with less rounding
        self.offsets = nn.Buffer(head.bias[:-DURATION_COUNT] + torch.tensor(logit_mask))
        self.durations, self.duration_offsets = (
            nn.Buffer(head.weight[-DURATION_COUNT:]),
            nn.Buffer(head.bias[-DURATION_COUNT:]),
        )

    def forward(self, sums: Tensor, next_tokens: Tensor) -> Tensor:
        """Return (cells, 2, DURATION_COUNT): the log probability of a blank, and of the next token, by duration."""
        hidden = sums.relu()
        tokens = (self.tokens(hidden) + self.offsets).log_softmax(dim=1)
        durations = nn.functional.linear(hidden, self.durations, self.duration_offsets).log_softmax(dim=1)
        pairs: Tensor = tokens.gather(1, torch.stack([torch.full_like(next_tokens, self.blank), next_tokens], dim=1))
        return torch.add(pairs[:, :, None], durations[:, None])


def _load_pretrained(model_directory: Path) -> transformers.ParakeetForTDT:
    transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        model = transformers.ParakeetForTDT.from_pretrained(
            model_directory, attn_implementation="eager", dtype=torch.float32
        )
    except (OSError, ValueError) as error:
        raise ModelError(
            f"{model_directory}: transformers cannot load it; refining also needs the model's config.json"
        ) from error
    model.eval().requires_grad_(False)  # type: ignore[no-untyped-call]
    weights = apply_steering(lambda name: model.get_parameter(name).numpy())
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.data = torch.tensor(weights(name))
    return model
