"""Simulated conversations and channel mixes. A mix maps (2, samples) to (2, samples), at 16 kHz."""

import functools
import io
from collections import namedtuple

import av
import numpy as np
import soundfile
from scipy import signal

from corpora import loaders
from rolecall.audio import SAMPLE_RATE

SimulatedTurn = namedtuple("SimulatedTurn", "speaker_index text start end")


@functools.cache
def _load_utterances(speaker, max_turn_seconds):
    return [
        (samples * (0.05 / samples.std()), entry["words"])
        for entry, samples in loaders.load_utterance_samples("librispeech-test", speaker)
        if len(samples) < max_turn_seconds * SAMPLE_RATE
    ]


def simulate_conversation(speakers, turn_count, max_turn_seconds=7.0, overlap_seconds=1.5, seed=0):
    """Splice LibriSpeech readers in turn; every third turn overlaps the previous one by `overlap_seconds`.

    Returns (speakers, samples) audio and the `SimulatedTurn`s.
    """
    rng = np.random.default_rng(seed)
    tracks = np.zeros((len(speakers), round((turn_count * (max_turn_seconds + 1) + 1) * SAMPLE_RATE)), np.float32)
    turns = []
    end = 0
    for turn_index in range(turn_count):
        speaker_index = turn_index % len(speakers)
        utterances = _load_utterances(speakers[speaker_index], max_turn_seconds)
        samples, text = utterances[turn_index // len(speakers) % len(utterances)]
        start = end + round((-overlap_seconds if turn_index % 3 == 2 else rng.uniform(0, 0.6)) * SAMPLE_RATE)
        end = start + len(samples)
        tracks[speaker_index, start:end] += samples
        turns.append(SimulatedTurn(speaker_index, text, start / SAMPLE_RATE, end / SAMPLE_RATE))
    return tracks[:, : end + SAMPLE_RATE], turns


def encode_audio(samples, container, codec, rate=SAMPLE_RATE, **options):
    """Return the file bytes of (channels, samples) audio, or of a list of such arrays as separate tracks."""
    if codec == "aac":  # the default coder never returns from digital silence
        options["options"] = {"aac_coder": "fast"}
    file = io.BytesIO()
    with av.open(file, "w", container) as output:
        tracks = [np.atleast_2d(track) for track in (samples if isinstance(samples, list) else [samples])]
        layouts = [{1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}[len(track)] for track in tracks]
        streams = [output.add_stream(codec, rate, layout=layout, **options) for layout in layouts]
        for stream, track, layout in zip(streams, tracks, layouts, strict=True):
            frame = av.AudioFrame.from_ndarray(track.T.astype(np.float32).reshape(1, -1), "flt", layout)
            frame.sample_rate, frame.pts = SAMPLE_RATE, 0
            output.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue()


def apply_delay(samples, seconds):
    return np.pad(samples, (round(seconds * SAMPLE_RATE), 0))[: len(samples)]


def apply_bandpass(samples):
    return signal.sosfilt(signal.butter(2, (300, 2500), "bandpass", fs=SAMPLE_RATE, output="sos"), samples)


def add_reverberation(samples, seed, direct_db=0.0):
    """Convolve with a room response of RT60 0.4 s and a direct-to-reverberant ratio of `direct_db`."""
    times = np.arange(round(0.4 * SAMPLE_RATE)) / SAMPLE_RATE
    response = np.random.default_rng(seed).normal(size=len(times)) * 10 ** (-3 * times / 0.4) * (times > 0.004)
    response /= np.linalg.norm(response)
    response[seed % 20] = 10 ** (direct_db / 20)
    return signal.fftconvolve(samples, response / np.linalg.norm(response))[: len(samples)]


def apply_opus_codec(samples):
    decoded = soundfile.read(io.BytesIO(encode_audio(samples, "ogg", "libopus", bit_rate=8_000)))[0]
    return np.resize(decoded, len(samples))


def add_clock_drift(samples):
    """Resample as if the recording clock were 100 ppm fast."""
    positions = np.arange(len(samples))
    return np.interp(positions * 0.9999, positions, samples)


def add_crosstalk(sides, transfer=lambda samples: samples, level_db=-6.0, targets=(0, 1)):
    """Add to each channel in `targets` the other one, filtered by `transfer` and scaled to `level_db`."""
    channels = sides.copy()
    for target in targets:
        crosstalk = transfer(sides[1 - target])
        channels[target] += crosstalk * (sides[1 - target].std() / crosstalk.std() * 10 ** (level_db / 20))
    return channels


def simulate_room(sides, advantage_db):
    """Simulate two microphones in a room, with each speaker `advantage_db` louder on one of them."""
    far_gain = 10 ** (-advantage_db / 20)
    left = add_reverberation(sides[0], 1, 3) + far_gain * add_reverberation(sides[1], 7, 3)
    right = far_gain * add_reverberation(sides[0], 9, 3) + add_reverberation(sides[1], 2, 3)
    return np.stack([left, right])


def add_white_noise(channels, level_db=-45.0):
    noise = np.random.default_rng(0).normal(size=channels.shape) * channels.std(axis=1, keepdims=True)
    return (channels + noise * 10 ** (level_db / 20)).astype(np.float32)


SEPARABLE_MIXES = {
    "no crosstalk": lambda sides: sides,
    "-6 dB": add_crosstalk,
    "-6 dB, one way": lambda sides: add_crosstalk(sides, targets=[1]),
    "-6 dB, 20 ms, filtered": lambda sides: add_crosstalk(sides, lambda side: apply_delay(apply_bandpass(side), 0.02)),
    "-6 dB, 300 ms, filtered": lambda sides: add_crosstalk(sides, lambda side: apply_delay(apply_bandpass(side), 0.3)),
    "-6 dB, then one side 25 dB down": lambda sides: add_crosstalk(sides) * [[1], [0.056]],
    "-6 dB, reverberant": lambda sides: add_crosstalk(sides, lambda side: add_reverberation(side, 3)),
    "-6 dB, 150 ms, through Opus at 8 kbit/s": lambda sides: add_crosstalk(
        sides, lambda side: apply_delay(apply_opus_codec(side), 0.15)
    ),
    "-6 dB, drifting clock": lambda sides: add_crosstalk(sides, add_clock_drift),
    "-20 dB, reverberant": lambda sides: add_crosstalk(sides, lambda side: add_reverberation(side, 3), level_db=-20),
}
"""Mixes from which each speaker should be recovered on a separate channel."""

SINGLE_CHANNEL_MIXES = {
    "the same on both": lambda sides: np.stack([sides.sum(axis=0)] * 2),
    "inverted": lambda sides: sides.sum(axis=0) * np.array([[1], [-1]]),
    "delayed and quieter": lambda sides: np.stack([sides.sum(axis=0), 0.2 * apply_delay(sides.sum(axis=0), 0.137)]),
    "one silent": lambda sides: sides.sum(axis=0) * np.array([[1], [0]]),
    "a room, talkers in the middle": lambda sides: simulate_room(sides, 0),
    "a room, 3 dB nearer": lambda sides: simulate_room(sides, 3),
}
"""Mixes that should be reduced to one channel."""
