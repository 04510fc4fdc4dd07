"""The on-disk cache of converted checkpoints."""

import hashlib
from pathlib import Path

import onnxruntime
from llvmlite import binding

from rolecall.asr.parakeet.checkpoint import (
    REPOSITORY,
    REVISION,
    TOKENIZER_FILE,
    WEIGHTS_FILE,
    fetch_checkpoint,
    get_configured_checkpoint,
)
from rolecall.errors import ModelError
from rolecall.utils.cached_directory import build_directory_once, get_cache_directory

_GRAPH_VERSION = 2
"""Increment with any change to the converted files."""


def get_converted_directory(model: Path | None, *, int8: bool) -> Path:
    """Return the converted graphs of checkpoint `model` (None: the default). A cache miss fetches and converts it."""
    model = model or get_configured_checkpoint()

    def convert(output_directory: Path) -> None:
        from rolecall.asr.parakeet.convert import convert_checkpoint  # slow to import

        convert_checkpoint(model or fetch_checkpoint(), output_directory, int8=int8)

    return build_directory_once(get_cache_directory() / f"parakeet-{_compute_cache_key(model, int8)}", convert)


def _compute_cache_key(model: Path | None, int8: bool) -> str:
    """Prepacked weights are specific to the CPU and the ONNX Runtime version, so both are part of the key."""
    source: object = REPOSITORY, REVISION
    if model is not None:
        for name in (WEIGHTS_FILE, TOKENIZER_FILE):
            if not (model / name).is_file():
                raise ModelError(f"{model}: no {name} here; give a directory with the files of {REPOSITORY}")
        stat = (model / WEIGHTS_FILE).stat()
        source = (str(model.resolve()), stat.st_size, stat.st_mtime_ns)
    key = (_GRAPH_VERSION, source, int8, onnxruntime.__version__, binding.get_host_cpu_features().flatten())
    return hashlib.sha256(repr(key).encode()).hexdigest()[:16]
