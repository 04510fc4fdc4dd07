from pathlib import Path

import pytest

from rolecall.asr import SearchOptions
from rolecall.asr.utterance import Utterance
from rolecall.audio import open_recording
from rolecall.formats import read_segments
from rolecall.utils.spill import SpillFile

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="package")
def decode_audio(recognizer):
    """A function from an audio source to one utterance per window."""

    def decode(source):
        with open_recording(source) as recording:
            windows = list(recognizer.decode(recognizer.encode(recording.windows(), spill), SearchOptions()))
        return [Utterance("one", window.start, window.end, window.encoder_output, window.lattice) for window in windows]

    with SpillFile() as spill:
        yield decode


@pytest.fixture(scope="package")
def clean_speech(decode_audio):
    return decode_audio(EXAMPLES / "synthetic-call.opus")


@pytest.fixture(scope="package")
def segments():
    return read_segments(EXAMPLES / "synthetic-call.seglst.json")
