"""Wall time of real recordings through each interface. Only the command's time includes loading the model."""

import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx

from benchmarks.speed import EXECUTABLE, measure_command, measure_median_seconds, splice_readers, write_wav
from corpora import loaders
from rolecall import Transcriber
from rolecall.audio import SAMPLE_RATE


@contextmanager
def start_server(data_directory):
    """Run `rolecall serve` on a free loopback port, and yield an HTTP client for it."""
    command = [EXECUTABLE, "serve", "--port=0", f"--data={data_directory}", f"--library={data_directory / 'library'}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            announcement = next(line for line in process.stderr if line.startswith("Rolecall is at"))
            threading.Thread(target=sys.stderr.writelines, args=(process.stderr,), daemon=True).start()
            port = int(announcement.rpartition(":")[2])
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False) as client:
                yield client
        finally:
            process.terminate()


def post_recording(client, path):
    fields = {"model": "rolecall", "response_format": "diarized_json"}
    client.post("/v1/audio/transcriptions", files={"file": path.read_bytes()}, data=fields).raise_for_status()


def print_row(label, transcribe, paths):
    print(f"| {label} |", *(f"{measure_median_seconds(transcribe, path):.2f} |" for path in paths), flush=True)


def add_arguments(parser):
    parser.add_argument("--cluster", metavar="ADDRESS", help="also time this running Ray cluster")


def run_benchmark(cluster):
    with tempfile.TemporaryDirectory() as directory:
        paths = [
            write_wav(Path(directory, "clip.wav"), splice_readers(3)[0][: 3 * SAMPLE_RATE]),
            loaders.CORPORA_DIRECTORY / "harper-valley" / "call.wav",
            loaders.get_audio_path("spokenwoz", "MUL1423"),
            loaders.get_audio_path("ami-meetings", "IS1004a"),
        ]
        print("| Seconds |", *(f"{path.stem}, {len(loaders.load_audio(path)) / SAMPLE_RATE:.0f} s |" for path in paths))
        print_row("Command", partial(measure_command, "transcribe"), paths)
        print_row("Python", Transcriber().transcribe, paths)
        with start_server(Path(directory, "data")) as client:
            print_row("Server", partial(post_recording, client), paths)
        if cluster:
            print_row("Cluster", partial(measure_command, "transcribe", "--cluster", cluster), paths)
