"""Audio decoding, channel separation, voice activity detection and windowing."""

from rolecall.audio.decode import AudioSource
from rolecall.audio.headerless import RAW_ENCODINGS
from rolecall.audio.recording import Recording, open_recording
from rolecall.audio.tracks import MAX_CHANNELS, MAX_HOURS
from rolecall.audio.window import SAMPLE_RATE, Window

__all__ = [
    "MAX_CHANNELS",
    "MAX_HOURS",
    "RAW_ENCODINGS",
    "SAMPLE_RATE",
    "AudioSource",
    "Recording",
    "Window",
    "open_recording",
]
