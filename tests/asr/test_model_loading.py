"""Fetching, converting and caching."""

import os
import shutil
import socket
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import save_file

from rolecall.asr import ParakeetModel, sessions
from rolecall.asr.parakeet.checkpoint import TOKENIZER_FILE, WEIGHTS_FILE
from rolecall.diarization.segmentation import load_segmentation_model
from rolecall.errors import ModelError, StorageError


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("ROLECALL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def invalid_checkpoint(tmp_path):
    save_file({"weight": np.zeros(3, np.float32)}, tmp_path / WEIGHTS_FILE)
    (tmp_path / TOKENIZER_FILE).write_text("{}")
    return tmp_path


def run_python(code, **environment):
    return subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)


def test_directory_without_weights_is_rejected(tmp_path):
    with pytest.raises(ModelError, match=r"no model\.safetensors here"):
        ParakeetModel(tmp_path)


def test_failed_conversion_leaves_no_files(cache_directory, invalid_checkpoint):
    with pytest.raises(ModelError, match="not a Parakeet"):
        ParakeetModel(invalid_checkpoint)
    assert not [path for path in cache_directory.iterdir() if path.suffix != ".lock"]


def test_insufficient_disk_space_is_reported_before_conversion(cache_directory, invalid_checkpoint, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
    with pytest.raises(StorageError, match="needs 2 GB"):
        ParakeetModel(invalid_checkpoint)


def test_download_failure_message_names_the_remedy(cache_directory, tmp_path):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed_socket.getsockname()[1]}"
        code = "import rolecall\ntry: rolecall.Transcriber().recognizer\nexcept rolecall.RolecallError as e: print(e)"
        result = run_python(code, HF_HOME=str(tmp_path / "hub"), HF_ENDPOINT=endpoint)
    assert "connect to the internet" in result.stdout
    assert result.stderr == ""


def test_cached_model_needs_no_network_or_torch(recognizer):
    load_segmentation_model()
    code = """
import sys
def reject_network(event, arguments):
    assert not event.startswith(("socket.connect", "socket.getaddrinfo", "socket.send")), event
sys.addaudithook(reject_network)
import rolecall
assert rolecall.transcribe("examples/synthetic-call.opus").words
assert not {"torch", "transformers", "huggingface_hub"} & set(sys.modules)
"""
    result = run_python(code)
    assert result.returncode == 0, result.stderr


def test_telemetry_is_disabled_before_onnx_runtime_is_imported():
    code = """
import os, sys
def check_import(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime" and os.environ["ORT_DISABLE_TELEMETRY"] != "1":
        raise SystemExit("telemetry is on")
sys.addaudithook(check_import)
from rolecall import Transcriber
assert "onnxruntime" in sys.modules
"""
    result = run_python(code, ORT_DISABLE_TELEMETRY="0")
    assert result.returncode == 0, result.stderr


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_gpu_build_without_a_gpu_falls_back_to_cpu(monkeypatch):
    providers = sessions.onnxruntime.get_available_providers()
    if sessions.GPU in providers:
        pytest.skip("onnxruntime-gpu is installed")
    monkeypatch.setattr(sessions.onnxruntime, "get_available_providers", lambda: [sessions.GPU, *providers])
    assert not sessions.is_gpu_usable()
