import sys
import wave
from pathlib import Path

import numpy as np

from corpora.loaders import load_audio

ROLECALL_COMMAND = [sys.executable, "-c", "from rolecall.cli.app import main; main()"]
TRANSCRIBE_COMMAND = [*ROLECALL_COMMAND, "transcribe"]
EXAMPLE_CALL = Path(__file__).parents[2] / "examples" / "synthetic-call.opus"
SAMPLE_RATE = 16000


def write_wav(path, samples):
    """Write float `samples` of shape (sample_count, channel_count) as 16-bit PCM."""
    with wave.open(str(path), "wb") as file:
        file.setparams((samples.shape[1], 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes((samples.clip(-1, 1) * 32767).astype("<i2").tobytes())


def load_agent_samples():
    """Return the example call twice with the customer muted, which is enough speech to store the agent's voice."""
    return np.tile(load_audio(EXAMPLE_CALL, "stereo").T * np.float32([1, 0]), (2, 1))


def list_imported_packages(import_time_log):
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in import_time_log.splitlines()}
