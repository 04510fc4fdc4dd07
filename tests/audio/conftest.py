import io
import json
from pathlib import Path

import pytest

from corpora.loaders import load_audio
from rolecall.asr import SearchOptions
from rolecall.asr.tokenizer import ASCII
from rolecall.audio import SAMPLE_RATE, open_recording
from rolecall.lattice import best_words
from rolecall.utils.spill import SpillFile

EXAMPLE = Path(__file__).parents[2] / "examples" / "synthetic-call"


@pytest.fixture(scope="session")
def call():
    """The synthetic example call: (2, samples), one voice on each side."""
    return load_audio(EXAMPLE.with_suffix(".opus"), "stereo")


@pytest.fixture(scope="session")
def turns():
    """The call's (channel, start, end, words)."""
    entries = json.loads(EXAMPLE.with_suffix(".seglst.json").read_bytes())
    return [(index % 2, entry["start_time"], entry["end_time"], entry["words"]) for index, entry in enumerate(entries)]


@pytest.fixture(scope="session")
def utterance(call):
    """The call's first turn, with a pause on each side."""
    return call[0, : 5 * SAMPLE_RATE]


@pytest.fixture(scope="session")
def get_spans():
    """The (channel, start, end) of each window of an array, a path or a file's bytes."""

    def open_and_list(source):
        with open_recording(io.BytesIO(source) if isinstance(source, bytes) else source) as recording:
            return [(window.channel, window.start, window.end) for window in recording.windows()]

    return open_and_list


@pytest.fixture(scope="session")
def recognize(recognizer):
    """The best-path text of some windows."""

    def decode_windows(windows):
        with SpillFile() as spill:
            decoded = list(recognizer.decode(recognizer.encode(windows, spill), SearchOptions(script=ASCII)))
        return " ".join(word.text for window in decoded for word in best_words(window.lattice))

    return decode_windows
