"""Speaker embedding models. The packaged one is linear in the recogniser's sixth block and in spectral features."""

import hashlib
from functools import cache
from os import PathLike, fspath
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rolecall.asr.dimensions import FRAME_SECONDS
from rolecall.diarization.spectrum import compute_spectral_features
from rolecall.diarization.wespeaker import load_wespeaker
from rolecall.utils.arrays import Floats, Ints

WEIGHTS_PATH = Path(__file__).with_name("voices.npz")
_PEAK_RADIUS_FRAMES = 6
_SILENCE_NATS = 5
"""A frame whose power is this far (22 dB) under the peak within _PEAK_RADIUS_FRAMES has half weight."""


class EmbeddingModel(Protocol):
    """Both methods take one window: its `intermediate` encoder output, (frames, ENCODER_DIM), and its `samples`."""

    @property
    def identity(self) -> str:
        """Statistics from `accumulate` are comparable only between models with the same identity."""

    @property
    def is_calibrated(self) -> bool:
        """Whether the clustering and identification scores were fitted to this model's cosines."""

    @property
    def size(self) -> int: ...

    def embed_frames(self, intermediate: Floats, samples: Floats, boundaries: Ints) -> tuple[Floats, Floats]:
        """Return a coarse and a fine (frames, dimensions) embedding. The speaker may change at `boundaries`.

        The coarse one is reliable from a second of speech. The fine one separates similar voices, but needs more.
        """

    def accumulate(self, intermediate: Floats, samples: Floats, weights: Floats) -> Floats:
        """Return (size + 1,) for identification: the embedding summed over `weights`, (frames,), and the seconds."""


class PackagedEmbeddingModel:
    """`training/speaker_embedding.py` estimates its weights."""

    is_calibrated = True

    def __init__(self) -> None:
        with np.load(WEIGHTS_PATH) as arrays:
            self.weights: dict[str, Floats] = {name: array.astype(np.float32) for name, array in arrays.items()}
        stored_space = b"".join(self.weights[name].tobytes() for name in ("mean", "projection", "portable"))
        self.identity = f"rolecall-{hashlib.sha256(stored_space).hexdigest()[:16]}"
        self.size: int = self.weights["portable"].shape[1]

    def embed_frames(self, intermediate: Floats, samples: Floats, boundaries: Ints) -> tuple[Floats, Floats]:
        features = compute_frame_features(intermediate, samples)
        coarse = (features - self.weights["clustering_mean"]) @ self.weights["clustering_projection"]
        return coarse, self._project(features)

    def accumulate(self, intermediate: Floats, samples: Floats, weights: Floats) -> Floats:
        vectors = normalize_rows(self._project(compute_frame_features(intermediate, samples)))
        return FRAME_SECONDS * np.append(weights @ vectors @ self.weights["portable"], weights.sum())

    def _project(self, features: Floats) -> Floats:
        return (features - self.weights["mean"]) @ self.weights["projection"]


def load_embedding_model(name: str | PathLike[str] | None = None) -> EmbeddingModel:
    """Load the packaged model, or a WeSpeaker-style one: an ONNX file, a directory with one, or a hub repository."""
    return load_packaged_model() if name is None else load_wespeaker(fspath(name))


@cache
def load_packaged_model() -> PackagedEmbeddingModel:
    return PackagedEmbeddingModel()


def compute_frame_features(intermediate: Floats, samples: Floats) -> Floats:
    """Return (frames, ENCODER_DIM + FEATURE_COUNT) for one window."""
    return np.hstack(
        [intermediate, compute_spectral_features(samples, len(intermediate)).mean(axis=1)], dtype=np.float32
    )


def compute_speech_weights(samples: Floats, frame_count: int) -> Floats:
    """Return (frame_count,): near 1 for the frames of a window that carry speech, and near 0 between its words."""
    power = np.square(np.resize(samples, (frame_count, -(-len(samples) // frame_count)))).mean(axis=1)
    log_power = np.log(power + 1e-6 * power.mean() + 1e-20)
    padded = np.pad(log_power, _PEAK_RADIUS_FRAMES, mode="edge")
    peaks = sliding_window_view(padded, 2 * _PEAK_RADIUS_FRAMES + 1).max(axis=1)
    weights: Floats = 1 / (1 + np.exp(peaks - log_power - _SILENCE_NATS))
    return weights


def normalize_rows(vectors: Floats) -> Floats:
    """Scale (..., dimensions) `vectors` to unit length."""
    unit_vectors: Floats = vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)
    return unit_vectors
