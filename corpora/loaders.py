"""Corpus locations, audio and reference loading, and the train, tune and report split."""

import gzip
import hashlib
import json
import os
from collections import defaultdict
from functools import cache
from pathlib import Path

import av
import numpy as np
from scipy import signal

from rolecall.audio.window import SAMPLE_RATE
from rolecall.transcript import Segment

CORPORA_DIRECTORY = Path(
    os.environ.get("ROLECALL_CORPORA") or Path(__file__).resolve().parents[2] / "shared" / "corpora"
)
WORK_DIRECTORY = Path(os.environ.get("ROLECALL_WORK") or Path.home() / ".cache" / "rolecall-work")
"""The cache directory of benchmarks and training scripts."""

# (train, tune) speaker counts, taken in the order of the ids' hashes. All other speakers are in the report part.
_SPLIT = {"speechocean": (55, 30), "librispeech-train": (28, 0), "librispeech-test": (0, 8)}
_TUNING_DIGITS = {"jackson", "lucas"}  # one of the two accented speakers on each side

# The real conversations are split by speaker. All speakers and sessions that are not listed here are reported.
_TUNING_SESSIONS = {
    "ami-meetings": {"ES2002a", "TS3012a", "IB4003"},
    "consultations": {"CAR0001", "RES0111"},
}
CALL_ROLES = ("agent", "customer")
"""The role on each channel of a bank call."""
TUNING_CALLERS = frozenset(
    f"hv{number:02}"
    for number in (1, 5, 6, 10, 11, 12, 21, 23, 24, 25, 26, 29, 30, 32, 34, 40, 41, 43, 44, 45, 52, 53, 54)
)


@cache
def load_entries(corpus):
    """Return SegLST entries by session. `corpus` is an audio directory, or a path such as `text/ami/dev`."""
    if corpus.startswith("text/"):
        entries = json.loads(gzip.decompress((CORPORA_DIRECTORY / f"{corpus}.seglst.json.gz").read_bytes()))
    elif (compressed := CORPORA_DIRECTORY / corpus / "reference.seglst.json.gz").exists():
        entries = json.loads(gzip.decompress(compressed.read_bytes()))
    else:
        entries = json.loads((CORPORA_DIRECTORY / corpus / "reference.seglst.json").read_bytes())
    sessions = defaultdict(list)
    for entry in entries:
        sessions[entry["session_id"]].append(entry)
    return dict(sessions)


def load_reference(corpus, session):
    """Return the reference `Segment`s of one session."""
    return [
        Segment(session, entry["speaker"], entry["words"], *map(entry.get, ("start_time", "end_time", "role")))
        for entry in load_entries(corpus)[session]
    ]


def load_conversations(corpus):
    """Return the reference `Segment`s of every session, sorted by session id."""
    return [load_reference(corpus, session) for session in sorted(load_entries(corpus))]


def load_utterance_samples(corpus, session):
    """Return the (SegLST entry, samples at 16 kHz) pair of each reference utterance of one session."""
    samples = load_audio(get_audio_path(corpus, session))
    return [
        (entry, samples[round(entry["start_time"] * SAMPLE_RATE) : round(entry["end_time"] * SAMPLE_RATE)])
        for entry in load_entries(corpus)[session]
    ]


def list_sessions(corpus, part):
    """The session ids of an audio corpus that belong to `part`: "train", "tune" or "report".

    A bank call between a tuning speaker and a report speaker is in no part; `list_call_sides` has its sides.
    """
    ids = sorted(load_entries(corpus), key=lambda name: hashlib.sha256(name.encode()).digest())
    if corpus == "bank-calls":
        parts = {call["session_id"]: {get_caller_part(call[role]) for role in CALL_ROLES} for call in load_calls()}
        return [name for name in ids if parts[name] == {part}]
    if corpus in _TUNING_SESSIONS:
        return [name for name in ids if part == ("tune" if name in _TUNING_SESSIONS[corpus] else "report")]
    if corpus == "common-voice":
        return [name for name in ids if part == ("train" if name.startswith("short") else "report")]
    train, tune = _SPLIT.get(corpus, (0, 0))
    if corpus == "digits":
        ids.sort(key=lambda name: name not in _TUNING_DIGITS)
        tune = len(_TUNING_DIGITS)
    return {"train": ids[:train], "tune": ids[train : train + tune], "report": ids[train + tune :]}[part]


@cache
def load_calls():
    """The metadata of every bank call, in order of recording time."""
    calls = json.loads(gzip.decompress((CORPORA_DIRECTORY / "bank-calls" / "calls.json.gz").read_bytes()))
    return sorted(calls, key=lambda call: call["recorded_ms"])


def get_caller_part(speaker):
    return "tune" if speaker in TUNING_CALLERS else "report"


def list_call_sides(part):
    """(call metadata, channel, speaker) of each bank call side whose speaker is in `part`, by recording time."""
    sides = [(call, channel, call[role]) for call in load_calls() for channel, role in enumerate(CALL_ROLES)]
    return [side for side in sides if get_caller_part(side[2]) == part]


def list_intervals(entries, speaker):
    return [(entry["start_time"], entry["end_time"]) for entry in entries if entry["speaker"] == speaker]


def get_audio_path(corpus, session):
    return next((CORPORA_DIRECTORY / corpus).glob(f"{session}.*"))


def load_audio(path, layout="mono"):
    """Decode a file to float32 at 16 kHz: (samples,), or (2, samples) for the "stereo" layout."""
    resampler = av.AudioResampler("fltp", layout, SAMPLE_RATE)
    with av.open(str(path)) as container:
        frames = [*container.decode(audio=0), None]
        samples = np.concatenate([out.to_ndarray() for frame in frames for out in resampler.resample(frame)], axis=1)
    return samples[0] if layout == "mono" else samples


def simulate_telephone_line(samples, snr=25.0, seed=0):
    """Degrade 16 kHz audio: 300-3400 Hz, white noise `snr` dB under the signal, 8 kHz, 8-bit mu-law."""
    band = signal.butter(4, (300, 3400), "bandpass", fs=8000, output="sos")
    narrow = signal.sosfilt(band, signal.resample_poly(samples, 1, 2))
    narrow += np.random.default_rng(seed).normal(0, narrow.std() * 10 ** (-snr / 20), len(narrow))
    narrow *= 0.5 / max(np.abs(narrow).max(), 1e-9)
    codes = np.round(np.sign(narrow) * np.log1p(255 * np.abs(narrow)) / np.log(256) * 127) / 127
    narrow = np.sign(codes) * (256 ** np.abs(codes) - 1) / 255
    return signal.resample_poly(narrow, 2, 1)[: len(samples)].astype(np.float32)
