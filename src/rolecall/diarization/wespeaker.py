"""WeSpeaker-style embedding models: an ONNX graph from (batch, frames, 80) filterbanks to (batch, size) embeddings."""

import hashlib
import re
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnxruntime

from rolecall.asr.dimensions import FRAME_SECONDS
from rolecall.asr.sessions import create_session_options
from rolecall.audio import SAMPLE_RATE
from rolecall.diarization.filterbank import BAND_COUNT, compute_log_filterbank
from rolecall.errors import ModelError
from rolecall.utils.arrays import Floats, Ints
from rolecall.utils.hub import fetch_hub_files

_PARAMETER = "`voice_model`"
_MIN_FILTERBANK_FRAMES = 60  # shorter input is tiled
_FRAME_SAMPLES = round(FRAME_SECONDS * SAMPLE_RATE)
_MAX_EMBEDDED_FRAMES = 25


class WeSpeaker:
    """Embeds each single-speaker segment from the audio."""

    is_calibrated = False

    def __init__(self, path: Path) -> None:
        try:
            graph = path.read_bytes()
            self._session = onnxruntime.InferenceSession(graph, create_session_options(0), ["CPUExecutionProvider"])
            self.size = len(self._run(np.eye(2 * _MIN_FILTERBANK_FRAMES, BAND_COUNT, dtype=np.float32)))
        except Exception as error:  # ONNX Runtime's errors share no base class
            expected = f"an ONNX model from (batch, frames, {BAND_COUNT}) filterbanks to (batch, size) embeddings"
            raise ModelError(f"{path}: not a voice model; {_PARAMETER} must be {expected}") from error
        self.identity = f"wespeaker-{hashlib.sha256(graph).hexdigest()[:16]}"

    def embed(self, samples: Floats) -> Floats:
        """Return the unit embedding of `samples`."""
        features = compute_log_filterbank(samples)
        features = np.resize(features - features.mean(axis=0), (max(len(features), _MIN_FILTERBANK_FRAMES), BAND_COUNT))
        vector = self._run(features)
        unit_vector: Floats = vector / (np.linalg.norm(vector) + 1e-9)
        return unit_vector

    def embed_frames(self, intermediate: Floats, samples: Floats, boundaries: Ints) -> tuple[Floats, Floats]:
        edges = sorted({0, *boundaries.tolist(), len(intermediate)})
        vectors = [
            self.embed(samples[first * _FRAME_SAMPLES : last * _FRAME_SAMPLES]) for first, last in pairwise(edges)
        ]
        embeddings = np.repeat(vectors, np.diff(edges), axis=0)
        return embeddings, embeddings

    def accumulate(self, intermediate: Floats, samples: Floats, weights: Floats) -> Floats:
        selected = np.flatnonzero(weights)
        frames = np.resize(samples, (len(weights), _FRAME_SAMPLES))
        parts = np.array_split(selected, -(-len(selected) // _MAX_EMBEDDED_FRAMES))
        seconds = FRAME_SECONDS * np.array([weights[part].sum() for part in parts])
        return np.append(seconds @ [self.embed(frames[part].ravel()) for part in parts], seconds.sum())

    def _run(self, features: Floats) -> Floats:
        feed = {self._session.get_inputs()[0].name: features[None].astype(np.float32)}
        embeddings: Floats = self._session.run(None, feed)[-1]
        return embeddings.reshape(embeddings.shape[-1])


def load_wespeaker(name: str) -> WeSpeaker:
    """Load an ONNX file, the one in a directory, or that of a hub repository. It is cached until the file changes."""
    path = _find_graph(name)
    return _load_graph(path.absolute(), path.stat().st_mtime_ns)


@lru_cache(maxsize=2)
def _load_graph(path: Path, _modified_ns: int) -> WeSpeaker:
    return WeSpeaker(path)


def _find_graph(name: str | Path) -> Path:
    path = Path(name).expanduser()
    if not path.exists():
        if path.suffix == ".onnx" or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", str(name)):
            raise ModelError(f"{name}: not found; set {_PARAMETER} to an ONNX file, its directory or a hub owner/name")
        return _download_graph(str(name))
    graphs = sorted(path.glob("*.onnx")) if path.is_dir() else [path]
    if len(graphs) != 1:
        raise ModelError(f"{name}: contains {len(graphs)} .onnx files, not one; set {_PARAMETER} to the file")
    return graphs[0]


def _download_graph(repository: str) -> Path:
    """Download a repository's ONNX file; of several, the one with the shortest name, since variants add a suffix."""
    import huggingface_hub

    try:
        cached = Path(huggingface_hub.snapshot_download(repository, allow_patterns="*.onnx", local_files_only=True))
        names = [path.relative_to(cached).as_posix() for path in cached.rglob("*.onnx")]
    except OSError, ValueError:
        names = []
    try:
        names = names or [
            name for name in huggingface_hub.list_repo_files(repository, token=False) if name.endswith(".onnx")
        ]
    except Exception as error:  # the client raises its own errors, its HTTP library's and the system's
        remedy = f"check the name and connect to the internet for this first use, or set {_PARAMETER} to a directory"
        raise ModelError(f"{repository}: not a directory, and not found on huggingface.co; {remedy}") from error
    if not names:
        raise ModelError(f"{repository}: has no .onnx file; set {_PARAMETER} to a repository that has one")
    chosen = min(sorted(names), key=len)
    return fetch_hub_files(repository, [chosen], _PARAMETER) / Path(chosen).name
