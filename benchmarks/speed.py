"""Wall time and peak memory of the whole command. Run it on an idle machine that has GNU time."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
from scipy.io import wavfile

from benchmarks import peers
from corpora import loaders
from rolecall.audio import SAMPLE_RATE
from rolecall.scoring import word_errors

EXECUTABLE = str(Path(sys.executable).with_name("rolecall"))


class Measurement(NamedTuple):
    seconds: float
    peak_gigabytes: float
    stdout: str


def measure_command(*arguments):
    """Run `rolecall` once with `arguments`."""
    # GNU time reports the command's own peak RSS; a direct child would inherit this process's.
    command = ["/usr/bin/time", "-f", "%M", EXECUTABLE, *map(str, arguments)]
    start_time = time.perf_counter()
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    return Measurement(time.perf_counter() - start_time, int(result.stderr.split()[-1]) * 1024 / 1e9, result.stdout)


def measure_median_seconds(function, *arguments, run_count=3):
    """Return the median wall time of `function(*arguments)`, after one warm-up call."""
    durations = []
    for _ in range(run_count + 1):
        start_time = time.perf_counter()
        function(*arguments)
        durations.append(time.perf_counter() - start_time)
    return median(durations[1:])


def write_wav(path, samples):
    wavfile.write(path, SAMPLE_RATE, np.int16(np.clip(samples, -1, 1) * 32767))
    return path


def splice_readers(min_seconds):
    """Return the samples and reference text of two LibriSpeech readers who alternate with no gap."""
    readers = loaders.list_sessions("librispeech-test", "report")[:2]
    sides = [loaders.load_utterance_samples("librispeech-test", reader) for reader in readers]
    entries, pieces = zip(*(turn for pair in zip(*sides, strict=False) for turn in pair), strict=True)
    count = 1 + np.searchsorted(np.cumsum([len(piece) for piece in pieces]), min_seconds * SAMPLE_RATE)
    return np.concatenate(pieces[:count]), " ".join(entry["words"] for entry in entries[:count])


def measure_recordings(directory):
    calls = [loaders.get_audio_path("bank-calls", name) for name in loaders.list_sessions("bank-calls", "report")[:8]]
    for label, paths in (("8 stereo calls", calls), ("IS1004a", [loaders.get_audio_path("ami-meetings", "IS1004a")])):
        seconds, peak_gigabytes, _ = measure_command("transcribe", *paths, "-o", directory)
        print(f"{label}: {seconds:.0f} s, peak {peak_gigabytes:.2f} GB", flush=True)


def measure_peers(directory):
    """Rolecall's time includes start-up. The peers are timed with their models loaded and warm."""
    samples, reference = splice_readers(240)
    path = write_wav(directory / "speech.wav", samples)
    ctm_lines = measure_command("transcribe", path, "-f", "ctm").stdout.splitlines()
    errors = word_errors(reference, " ".join(line.split()[4] for line in ctm_lines))
    print(f"{len(samples) / SAMPLE_RATE:.0f} s of speech")
    print(f"rolecall --help: {measure_median_seconds(measure_command, '--help', run_count=7):.2f} s")
    print(f"rolecall: {measure_median_seconds(measure_command, 'transcribe', path):.2f} s, WER {errors.rate:.2%}")
    for label, load_peer in {
        "transformers": peers.load_transformers_parakeet,
        "faster-whisper": lambda: peers.load_faster_whisper_small(os.process_cpu_count()),
    }.items():
        transcribe = load_peer()
        transcribe(samples[: 5 * SAMPLE_RATE])
        start_time = time.perf_counter()
        hypothesis = transcribe(samples)
        seconds = time.perf_counter() - start_time
        print(f"{label}: {seconds:.2f} s, WER {word_errors(reference, hypothesis).rate:.2%}", flush=True)


def measure_memory(directory):
    samples = loaders.load_audio(loaders.get_audio_path("arctic", "slt"))
    for minutes in (10, 60, 240):
        path = write_wav(directory / "long.wav", np.resize(samples, minutes * 60 * SAMPLE_RATE))
        seconds, peak_gigabytes, _ = measure_command("transcribe", path)
        print(f"one reader repeated to {minutes} minutes: {seconds:.1f} s, peak {peak_gigabytes:.2f} GB", flush=True)


PARTS = {"recordings": measure_recordings, "peers": measure_peers, "memory": measure_memory}


def add_arguments(parser):
    parser.add_argument("parts", nargs="*", choices=PARTS)


def run_benchmark(parts):
    for part in parts or PARTS:
        with tempfile.TemporaryDirectory() as directory:
            PARTS[part](Path(directory))
