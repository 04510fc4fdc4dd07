"""The read-speech corpora as calls of about a minute, with encoder outputs and lattices cached on disk.

Sessions are cut between reference utterances, so no window spans adaptation and test speech.
"""

import hashlib
import pickle
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

import rolecall.asr
from corpora import loaders
from rolecall.asr import EncoderOutput, ParakeetModel, SearchOptions
from rolecall.asr.utterance import Utterance
from rolecall.audio import SAMPLE_RATE, open_recording
from rolecall.audio.timeline import Timeline
from rolecall.lattice import best_path, get_path_words
from rolecall.scoring import word_errors
from rolecall.transcript import Segment
from rolecall.utils.files import replace_atomically

CALL_SECONDS = 60.0
"""The target duration. A session has at least two calls."""
LINE_SNR_DB = 10.0
_MAX_CALL_COUNTS = {"librispeech-train": 3, "librispeech-test": 3, "arctic": 52}
"""Calls per speaker, limited to save encoding time."""
_MARGIN_SECONDS = {"digits": 0.5}
"""Seconds of the gap to keep around a call, where a corpus's utterances have no silence of their own."""
_AGES = {"6-8": range(6, 9), "9-15": range(9, 16), "adults": range(16, 100)}
_ARCTIC_ADAPTATION_CALL_COUNT = 45


@cache
def get_recognizer():
    return ParakeetModel(threads=1)


@dataclass(frozen=True)
class CachedArray:
    """An array in an .npz file, with the interface of a spilled array."""

    path: Path
    key: str

    def read(self):
        return _read_array(self.path, self.key)

    @property
    def shape(self):
        return self.read().shape


@lru_cache(maxsize=2048)
def _read_array(path, key):
    with np.load(path) as arrays:
        return arrays[key]


@dataclass(frozen=True)
class Call:
    """An excerpt of one session. Window and segment times are relative to the call's start."""

    corpus: str
    speaker: str
    start: float
    end: float
    is_degraded: bool
    """Whether the audio passes through a simulated telephone line."""
    segments: tuple[Segment, ...]

    @property
    def text(self):
        return " ".join(segment.text for segment in self.segments)

    def load_samples(self):
        session_samples = _load_session_samples(self.corpus, self.speaker)
        samples = session_samples[round(self.start * SAMPLE_RATE) : round(self.end * SAMPLE_RATE)]
        return (
            loaders.simulate_telephone_line(samples, LINE_SNR_DB, seed=round(self.start))
            if self.is_degraded
            else samples
        )

    def load_encoder_outputs(self):
        path = self._get_cache_path("npz")
        if not path.exists():
            self._encode(path)
        return [
            EncoderOutput(
                0, Timeline(((start, end),)), CachedArray(path, f"early{index}"), CachedArray(path, f"last{index}")
            )
            for index, (start, end) in enumerate(_read_array(path, "spans").tolist())
        ]

    def load_utterances(self):
        """Return one `Utterance` per window. The cache is invalidated when the decoder's source changes."""
        path, windows = self._get_cache_path(f"{_hash_decoder_source()}.pickle"), self.load_encoder_outputs()
        if not path.exists():
            with replace_atomically(path) as temporary_path:
                temporary_path.write_bytes(
                    pickle.dumps([result.lattice for result in get_recognizer().decode(windows, SearchOptions())])
                )
        lattices = pickle.loads(path.read_bytes())
        return [
            Utterance(self.speaker, window.timeline.start, window.timeline.end, window, lattice)
            for window, lattice in zip(windows, lattices, strict=True)
        ]

    def count_errors(self, results):
        """Return the word errors of the best paths of `results`, which are objects with a `lattice`."""
        words = [word for result in results for word in get_path_words(result.lattice, best_path(result.lattice))]
        return word_errors(self.text, " ".join(words))

    def _get_cache_path(self, suffix):
        directory = loaders.WORK_DIRECTORY / "encoded" / (self.corpus + "-line" * self.is_degraded)
        return directory / f"{self.speaker}-{self.start:.0f}-{self.end:.0f}.{suffix}"

    def _encode(self, path):
        arrays, spans = {}, []
        with open_recording(self.load_samples()) as recording:
            for index, window in enumerate(recording.windows()):
                intermediate = get_recognizer().encode_samples(window.samples)
                arrays[f"early{index}"] = intermediate.astype(np.float16)
                arrays[f"last{index}"] = get_recognizer().run_upper_blocks(intermediate).astype(np.float16)
                spans.append((window.start, window.end))
        with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, spans=np.array(spans), **arrays)


@dataclass(frozen=True)
class SpeakerSplit:
    """The adaptation and test calls of one speaker or pooled group."""

    name: str
    adaptation: tuple[Call, ...]
    test: tuple[Call, ...]

    def swap_folds(self):
        return SpeakerSplit(self.name, self.test, self.adaptation)


def list_calls(corpus, session, is_degraded=False):
    """Return a session's calls in order. Encoding is lazy."""
    entries = loaders.load_entries(corpus)[session]
    duration = entries[-1]["end_time"]
    count = max(2, round(duration / CALL_SECONDS))
    pieces = [[] for _ in range(count)]
    for entry in entries:
        pieces[int((entry["start_time"] + entry["end_time"]) / 2 / duration * count)].append(entry)
    return [_build_call(corpus, session, piece, is_degraded) for piece in pieces if piece][
        : _MAX_CALL_COUNTS.get(corpus)
    ]


def list_speaker_splits(corpus, part, is_degraded=False):
    """Each speaker alone: adapt on the first half of the calls, rounded up, or on arctic's first 45 minutes."""
    splits = []
    for session in loaders.list_sessions(corpus, part):
        calls = list_calls(corpus, session, is_degraded)
        count = _ARCTIC_ADAPTATION_CALL_COUNT if corpus == "arctic" else -(-len(calls) // 2)
        splits.append(SpeakerSplit(session, tuple(calls[:count]), tuple(calls[count:])))
    return splits


def list_age_group_splits(part):
    """speechocean pooled by age: adapt on every other speaker of a group, and test on the rest."""
    splits = []
    for name, ages in _AGES.items():
        members = [
            s
            for s in loaders.list_sessions("speechocean", part)
            if loaders.load_entries("speechocean")[s][0]["age"] in ages
        ]
        halves = [tuple(call for s in members[first::2] for call in list_calls("speechocean", s)) for first in (0, 1)]
        splits.append(SpeakerSplit(name, *halves))
    return splits


def list_all_calls(part):
    """Return the calls of "train", "tune" or "report". Every second training reader is degraded."""
    readers = loaders.list_sessions("librispeech-train", part)
    calls = [
        call
        for index, s in enumerate(readers)
        for call in list_calls("librispeech-train", s, is_degraded=bool(index % 2))
    ]
    conditions = [("speechocean", False), ("digits", False), ("librispeech-test", True), ("librispeech-test", False)]
    for corpus, is_degraded in [*conditions, ("arctic", True), ("harper-valley/callers", False)]:
        calls += [
            call for session in loaders.list_sessions(corpus, part) for call in list_calls(corpus, session, is_degraded)
        ]
    return calls


def _build_call(corpus, session, entries, is_degraded):
    margin = _MARGIN_SECONDS.get(corpus, 0.0)
    start = max(entries[0]["start_time"] - margin, 0.0)
    segments = [
        Segment(session, session, entry["words"], entry["start_time"] - start, entry["end_time"] - start)
        for entry in entries
    ]
    return Call(corpus, session, start, entries[-1]["end_time"] + margin, is_degraded, tuple(segments))


@lru_cache(maxsize=1)
def _load_session_samples(corpus, session):
    return loaders.load_audio(loaders.get_audio_path(corpus, session))


@cache
def _hash_decoder_source():
    paths = sorted(Path(rolecall.asr.__file__).with_name("decoding").glob("*.py"))
    code = b"".join(path.read_bytes() for path in paths)
    return hashlib.sha256(code).hexdigest()[:8]
