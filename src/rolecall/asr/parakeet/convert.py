"""Converting a checkpoint to ONNX graphs that are optimized and prepacked for this machine."""

import errno
import hashlib
import json
import logging
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from safetensors import SafetensorError, safe_open

from rolecall.asr.parakeet import graphs
from rolecall.asr.parakeet.checkpoint import REPOSITORY, TOKENIZER_FILE, WEIGHTS_FILE
from rolecall.asr.parakeet.steering import apply_steering
from rolecall.asr.sessions import create_session_options, load_session
from rolecall.errors import ModelError
from rolecall.utils.arrays import Floats

_logger = logging.getLogger(__name__)

_PEAK_DISK_GIGABYTES = {True: 2.0, False: 3.0}
"""Keyed by `int8`."""


def convert_checkpoint(checkpoint: Path, output_directory: Path, *, int8: bool) -> None:
    """Write four graphs, the tokenizer and model.json (token pieces, SHA-256 of the weights) to `output_directory`."""
    gigabytes = _PEAK_DISK_GIGABYTES[int8]
    if shutil.disk_usage(output_directory).free < gigabytes * 1e9:
        raise OSError(errno.ENOSPC, f"the converted model needs {gigabytes:.0f} GB; set ROLECALL_CACHE to move it")
    builders = {
        "lower": partial(graphs.build_lower, int8=int8),
        "upper": partial(graphs.build_upper, int8=int8),
        "predictor": graphs.build_predictor,
        "joint": graphs.build_joint,
    }
    _logger.info("Converting the speech recognition model (first use only)")
    try:
        for name, build_graph in builders.items():
            path = output_directory / f"{name}.onnx"
            build_graph(apply_steering(partial(read_tensor, checkpoint / WEIGHTS_FILE)), path)  # type: ignore[operator]
            if int8 or name in ("predictor", "joint"):
                _optimize_graph(path)
        vocabulary = json.loads((checkpoint / TOKENIZER_FILE).read_bytes())["model"]["vocab"]
    except (SafetensorError, KeyError, ValueError) as error:
        remedy = f"`model` must be a complete copy of {REPOSITORY}, or of a model fine-tuned from it"
        raise ModelError(f"{checkpoint}: not a Parakeet TDT 0.6b model ({error}); {remedy}") from error
    shutil.copyfile(checkpoint / TOKENIZER_FILE, output_directory / TOKENIZER_FILE)
    with (checkpoint / WEIGHTS_FILE).open("rb") as file:
        identity = hashlib.file_digest(file, "sha256").hexdigest()
    metadata = {"identity": identity, "pieces": sorted(vocabulary, key=vocabulary.get)}
    (output_directory / "model.json").write_text(json.dumps(metadata))


def read_tensor(path: Path, name: str) -> Floats:
    """Read one tensor as float32. The file is mapped anew on each call, so it is never resident in full."""
    with safe_open(path, "numpy") as file:
        return np.asarray(file.get_tensor(name), np.float32)


def _optimize_graph(path: Path) -> None:
    """Replace the graph at `path` with ONNX Runtime's optimized form, with weights prepacked for its kernels."""
    packed = path.with_suffix(".packed")
    options = create_session_options(threads=1)
    options.optimized_model_filepath = str(packed)
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", f"{path.stem}.data")
    options.add_session_config_entry("session.optimized_model_external_initializers_min_size_in_bytes", "8192")
    options.add_session_config_entry("session.save_external_prepacked_constant_initializers", "1")
    onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    packed.replace(path)
    path.with_suffix(".weights").unlink()
    load_session(path, threads=1)  # verifies that the files are complete
