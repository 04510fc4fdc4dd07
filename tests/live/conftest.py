import pytest

from corpora.loaders import load_audio
from tests.cli.helpers import EXAMPLE_CALL


@pytest.fixture(scope="session")
def example_call():
    """(samples, 2) at 16 kHz: six alternating turns, with the agent on channel 0."""
    return load_audio(EXAMPLE_CALL, "stereo").T
