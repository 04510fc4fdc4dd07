"""Data augmentation: simulated speakers, rooms and telephone channels, mixed into multi-speaker windows."""

import io
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import soundfile
from scipy import fft, ndimage, signal

from corpora import loaders
from rolecall.audio.window import SAMPLE_RATE

_KNOTS = np.array([0, 500, 1500, 2500, 3500, 5000, 8000])


def remove_pauses(samples, max_pause_seconds=0.16):
    """Drop audio 28 dB below the loud parts, except for pauses shorter than `max_pause_seconds`."""
    hop = SAMPLE_RATE // 100
    blocks = samples[: len(samples) // hop * hop].reshape(-1, hop)
    level = 10 * np.log10(ndimage.uniform_filter1d(blocks.var(axis=1), 3).clip(1e-12))
    quiet, loud = np.percentile(level, (10, 95))
    speech = ndimage.maximum_filter1d(level > max(loud - 28, min(quiet + 8, loud - 15)), round(max_pause_seconds * 100))
    return blocks[speech].ravel()


def load_speech(corpus, session):
    return np.concatenate([remove_pauses(samples) for _, samples in loaders.load_utterance_samples(corpus, session)])


@dataclass(frozen=True)
class SimulatedSpeaker:
    """A recorded speaker, optionally perturbed: `speed` scales all frequencies, and `warp` each formant region."""

    speech: np.ndarray
    speed: float = 1.0
    warp: np.ndarray | None = None

    def sample_speech(self, seconds, rng):
        """Return a random excerpt. Some get a pitch shift, since pitch varies more in conversation than in reading."""
        pitch = np.exp(rng.normal(0, 0.1)) if rng.random() < 0.3 else 1.0
        rate = round(100 * self.speed * pitch)
        length = round(seconds * SAMPLE_RATE * rate / 100)
        first = rng.integers(len(self.speech) - length)
        samples = signal.resample_poly(self.speech[first : first + length], 100, rate)
        if pitch == 1.0 and self.warp is None:
            return samples
        return warp_envelope(samples, (1 if self.warp is None else self.warp) / pitch)


def warp_envelope(samples, factors):
    """Move the formants near each of _KNOTS by its factor, and leave the harmonics where they are."""
    size, hop = 512, 256
    window = np.sqrt(signal.get_window("hann", size)).astype(np.float32)
    padded = np.pad(samples, (hop, size))
    spectrum = fft.rfft(np.lib.stride_tricks.sliding_window_view(padded, size)[::hop] * window)
    cepstrum = fft.dct(np.log(ndimage.maximum_filter1d(np.abs(spectrum), 7, axis=1) + 1e-6), norm="ortho")
    envelope = fft.idct(cepstrum[:, :36], n=hop + 1, norm="ortho")
    hertz = fft.rfftfreq(size, 1 / SAMPLE_RATE)
    source = np.minimum(
        np.round(np.arange(hop + 1) / np.interp(hertz, _KNOTS, np.broadcast_to(factors, len(_KNOTS)))).astype(int), hop
    )
    pieces = fft.irfft(spectrum * np.exp(np.clip(envelope[:, source] - envelope, -2.5, 2.5))) * window
    return (pieces[1:, :hop] + pieces[:-1, hop:]).ravel()[: len(samples)]


def generate_microphone_response(rng, depth):
    """Return an impulse response with a spectral tilt and smooth ripples of about `depth` dB."""
    mels = np.log1p(np.linspace(0, 8000, 129) / 500) / np.log(17)
    decibels = sum(rng.normal(0, depth / order**0.7) * np.cos(np.pi * order * mels) for order in range(1, 9))
    return np.roll(fft.irfft(10 ** (decibels / 20)), 64)[:128].astype(np.float32)


def generate_room_response(rng, seconds):
    """Return a room impulse response with an RT60 of `seconds`."""
    time = np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE
    tail = signal.lfilter([1], [1, -rng.uniform(0, 0.6)], rng.normal(size=len(time))) * 1e-3 ** (time / seconds)
    tail *= 10 ** (-rng.uniform(-2, 12) / 20) / np.linalg.norm(tail)
    tail[0] = 1
    return tail.astype(np.float32)


def apply_filter(samples, response):
    delay = np.abs(response).argmax()
    return signal.oaconvolve(samples, response)[delay : delay + len(samples)]


def add_noise(samples, rng, snr, pole):
    """Add noise at `snr` dB: white for a `pole` of 0, and low-frequency for a `pole` near 1."""
    noise = signal.lfilter([1], [1, -pole], rng.standard_normal(len(samples), np.float32))
    return (samples + noise * (samples.std() / noise.std() * 10 ** (-snr / 20))).astype(np.float32)


def create_telephone_channel(rng):
    """Return a function that applies a random band-pass filter, noise level and codec to samples."""
    edges = rng.uniform(80, 400), rng.uniform(3100, 3900)
    band = signal.butter(rng.integers(2, 6), edges, "bandpass", fs=8000, output="sos")
    snr, codec = rng.uniform(18, 50), rng.choice(["ULAW", "ALAW", "GSM610", "PCM_16"])

    def apply_channel(samples):
        narrow = add_noise(signal.sosfilt(band, signal.resample_poly(samples, 1, 2)), rng, snr, 0.3)
        coded = io.BytesIO()
        soundfile.write(coded, narrow * (0.5 / np.abs(narrow).max()), 8000, codec, format="WAV")
        coded.seek(0)
        return signal.resample_poly(soundfile.read(coded, len(narrow), dtype="float32")[0], 2, 1)[: len(samples)]

    return apply_channel


class AcousticScene:
    """A room or a call, in which each speaker's microphone, position and level are fixed across windows."""

    def __init__(self, speaker_count, rng):
        room = rng.uniform(0.15, 0.7) if rng.random() < 0.3 else 0
        shared, speaker_depth = generate_microphone_response(rng, rng.uniform(0, 3)), rng.uniform(0, 2.5)
        self.responses = []
        for _ in range(speaker_count):
            response = signal.fftconvolve(shared, generate_microphone_response(rng, speaker_depth))
            response = signal.fftconvolve(response, generate_room_response(rng, room)) if room else response
            self.responses.append(response * (10 ** rng.normal(0, 0.15) / np.linalg.norm(response)))
        self.noise = rng.uniform(12, 60), rng.uniform(0, 0.98)
        self.channel = create_telephone_channel(rng) if rng.random() < 0.45 else np.asarray
        self.peak = 10 ** rng.uniform(-1.2, -0.1)

    def record(self, tracks, rng):
        """Mix `tracks`, which maps speaker indices to samples, into one signal."""
        mixed = sum(apply_filter(track, self.responses[index]) for index, track in tracks.items())
        mixed = self.channel(add_noise(mixed, rng, *self.noise))
        return (mixed * (self.peak / np.abs(mixed).max())).astype(np.float32)


def simulate_window(speakers, speaker_indices, scene, rng):
    """Simulate one window in which `speakers[index]` speaks one turn for each of `speaker_indices`.

    Returns the samples, and each turn's (start, end, index into `speakers`).
    """
    turns, tracks = [], defaultdict(lambda: np.zeros(35 * SAMPLE_RATE, np.float32))
    time = 0.2
    for index in speaker_indices:
        samples = speakers[index].sample_speech(rng.uniform(0.9, 2.2), rng)
        first = round(time * SAMPLE_RATE)
        tracks[index][first : first + len(samples)] += samples / (samples.std() + 1e-6) * 10 ** rng.normal(0, 0.15)
        turns.append((time, time + len(samples) / SAMPLE_RATE, index))
        time = turns[-1][1] + rng.uniform(0.02, 0.4)
    end = round((turns[-1][1] + 0.2) * SAMPLE_RATE)
    return scene.record({index: track[:end] for index, track in tracks.items()}, rng), turns
