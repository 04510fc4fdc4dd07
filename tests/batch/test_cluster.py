"""A real Ray cluster on loopback. Its nodes have another working directory, so the driver's paths are invalid there."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import pytest

from rolecall.diarization.segmentation import load_segmentation_model
from rolecall.library import Library
from rolecall.roles.pack import DATA_DIRECTORY
from tests.batch import loopback_cluster
from tests.cli.helpers import EXAMPLE_CALL, SAMPLE_RATE, TRANSCRIBE_COMMAND, load_agent_samples, write_wav

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not find_spec("ray"), reason="needs Linux and the `cluster` extra"
)


@pytest.fixture
def cluster(recognizer):
    load_segmentation_model()  # the workers are offline, and find it in the cache
    with loopback_cluster.start_cluster() as cluster:
        yield cluster


def list_descendants(pid):
    with suppress(OSError):
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in map(int, children.read_text().split()):
                yield child
                yield from list_descendants(child)


def find_busy_worker(cluster_pid):
    for pid in list_descendants(cluster_pid):
        with suppress(OSError):
            if Path(f"/proc/{pid}/cmdline").read_bytes().startswith(b"ray::run_remote_task"):
                return pid
    return None


def read_outputs(directory):
    return {path.name: path.read_bytes() for path in Path(directory).glob("[!.]*")}


def list_library_entries(directory):
    library = Library(directory)
    return [
        (voice.name, entry.path, entry.seconds) for voice in library.voices() for entry in library.entries(voice.name)
    ]


def test_cluster_matches_local_result_after_worker_is_killed(cluster, tmp_path, monkeypatch):
    address, pid, environment = cluster
    monkeypatch.chdir(tmp_path)
    Path("calls").mkdir()
    agent_samples = load_agent_samples()
    for index, seconds in enumerate((56, 45, 26, 15, 5)):
        write_wav(f"calls/{index}.wav", agent_samples[: seconds * SAMPLE_RATE])
    Path("calls/bad.wav").write_text("not audio\n" * 50)
    shutil.copy(DATA_DIRECTORY / "service.pack", "own.pack")

    def build_command(name):
        options = f"calls -o {name} -f txt,json --roles own.pack --library {name}-voices --remember-strangers"
        return [*TRANSCRIBE_COMMAND, *options.split()]

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    remote = subprocess.Popen([*build_command("remote"), "--cluster", address], env=environment, **pipes)
    while not (Path("remote/1.txt").exists() and (worker := find_busy_worker(pid))):
        assert remote.poll() is None, remote.stderr.read()
        time.sleep(0.02)
    os.kill(worker, signal.SIGKILL)
    remote_stdout, remote_stderr = remote.communicate()
    local = subprocess.run(build_command("local"), stderr=subprocess.PIPE)

    assert remote.returncode == local.returncode == 1
    assert b"5 transcribed" in remote_stderr and b"calls/bad.wav: not a recording" in remote_stderr
    assert remote_stdout == b""
    messages = [line for line in remote_stderr.splitlines(keepends=True) if line.startswith(b"rolecall:")]
    assert b"".join(messages).replace(b"remote", b"local") == local.stderr
    assert len(read_outputs("remote")) == 11
    assert read_outputs("remote") == read_outputs("local")
    assert list_library_entries("remote-voices") == list_library_entries("local-voices") != []


def test_invalid_or_unreachable_address_prints_one_error_line(tmp_path):
    with socket.socket() as reserved:  # bound but not listening, so no other process can have the port
        reserved.bind(("127.0.0.1", 0))
        for address, status, cause in [
            (f"127.0.0.1:{reserved.getsockname()[1]}", 1, "no cluster responds"),
            ("127.0.0.1", 2, "is not an address"),
        ]:
            result = subprocess.run(
                [*TRANSCRIBE_COMMAND, EXAMPLE_CALL, "--cluster", address], capture_output=True, text=True
            )
            assert (result.returncode, result.stderr.count("\n")) == (status, 1)
            assert cause in result.stderr
