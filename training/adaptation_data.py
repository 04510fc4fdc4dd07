"""Tuning data for adaptation: clean speech degraded by speed changes, clipping and noise.

The digits, radio and menu prompts have small vocabularies, as many real domains do. The prompts are from
Debian's asterisk-core-sounds-en-wav (Allison Smith, CC BY-SA 3.0).
"""

import gzip
import random
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial, reduce
from operator import add
from pathlib import Path

import numpy as np
from scipy import signal

from corpora import loaders
from corpora.calls import Call, SpeakerSplit, get_recognizer, list_calls
from corpora.radio import generate_radio_turns
from corpora.synthesis import synthesize_speech
from rolecall.adaptation import Statistics, accumulate_corrected, get_model_id
from rolecall.audio import SAMPLE_RATE
from rolecall.errors import FormatError
from rolecall.transcript import Segment
from rolecall.utils.files import replace_atomically

_PROMPTS = Path("/usr/share/asterisk/sounds/en_US_f_Allison")
_PROMPT_TEXTS = Path("/usr/share/doc/asterisk-core-sounds-en/core-sounds-en.txt.gz")
_SPEED_FACTOR = 1.2


@dataclass(frozen=True)
class SimulatedCall(Call):
    """A call whose audio is generated on first use. Its one segment has no times."""

    generate_samples: Callable = field(compare=False)

    def load_samples(self):
        return self.generate_samples()


@cache
def load_utterances(call):
    return call.load_utterances()


def join_utterances(calls):
    return [utterance for call in calls for utterance in load_utterances(call)]


def accumulate_references(calls):
    """Return the summed supervised statistics of `calls`. A reference that fails to align contributes nothing."""
    return reduce(add, map(_accumulate_reference, calls))


@cache
def _accumulate_reference(call):
    try:
        return accumulate_corrected(get_recognizer(), load_utterances(call), call.segments)
    except FormatError:
        return Statistics.empty(get_model_id(get_recognizer()))


def list_both_folds(splits):
    return splits + [split.swap_folds() for split in splits]


def list_noisy_digit_splits(part):
    """Return the digit speakers on a telephone line at -3 dB SNR."""

    def add_noise(call):
        return loaders.simulate_telephone_line(call.load_samples(), -3, round(call.start))

    return [
        _split_in_half(_transform_calls("digits", session, "noisy", add_noise))
        for session in loaders.list_sessions("digits", part)
    ]


def list_degraded_reader_splits(part):
    """Return eight readers, 20% faster and clipped, on a telephone line at 3 dB SNR."""
    sessions = loaders.list_sessions("librispeech-test", part)[:8]
    return [
        _split_in_half(_transform_calls("librispeech-test", session, "rough", _degrade_call)) for session in sessions
    ]


def list_radio_splits(part):
    """Return two synthetic voices as one speaker: the model-written radio grammar, 10% faster, at 3 dB SNR."""
    name = "radio-tune" if part == "tune" else "radio"
    turns = generate_radio_turns(name, word_count=700)
    samples, times = _synthesize_radio(name, turns)

    def load_samples(start, end):
        return signal.resample_poly(samples[int(start * SAMPLE_RATE) : int(end * SAMPLE_RATE)], 20, 22)

    calls = []
    for first in range(0, len(turns), 5):
        start, end = times[first : first + 5].ravel()[[0, -1]].tolist()
        texts = [turn.text for turn in turns[first : first + 5]]
        calls.append(_build_call("radio", name, start, end, texts, partial(load_samples, start, end)))
    return [_split_in_half(calls)]


def _synthesize_radio(name, turns):
    """Return the samples and the (turns, 2) times in seconds. They are cached, since Piper is not deterministic."""
    path = loaders.WORK_DIRECTORY / "voiced" / f"{name}.npz"
    if not path.exists():
        gap = np.zeros(round(0.4 * SAMPLE_RATE), np.float32)
        pieces = [gap]
        for turn in turns:
            pieces += [synthesize_speech(turn.text, "ljspeech" if turn.role == "controller" else "john"), gap]
        ends = np.cumsum([len(piece) for piece in pieces]) / SAMPLE_RATE
        samples = loaders.simulate_telephone_line(np.concatenate(pieces), snr=3)
        with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, samples=samples.astype(np.float16), times=ends[:-1].reshape(-1, 2))
    with np.load(path) as arrays:
        return arrays["samples"].astype(np.float32), arrays["times"]


def list_degraded_prompt_splits():
    """Return the menu prompts, 16 per call, 20% faster and clipped, at 2 dB SNR."""
    with gzip.open(_PROMPT_TEXTS, "rt") as lines:
        entries = [line.strip().split(": ", 1) for line in lines if ": " in line and not line.startswith(";")]
    prompts = [
        (path, text)
        for name, text in entries
        if 3 <= len(text.split()) <= 40 and not re.search(r"[\[(<#*]", text)
        if (path := _PROMPTS / f"{name}.wav").exists()
    ]
    random.Random(0).shuffle(prompts)

    def load_samples(paths, seed):
        return _degrade_samples(
            np.concatenate([np.pad(loaders.load_audio(path), (0, 6000)) for path in paths]), 2, seed
        )

    calls = []
    for first in range(0, len(prompts) - 8, 16):
        paths, texts = zip(*prompts[first : first + 16], strict=True)
        calls.append(_build_call("menu-rough", "allison", first, first + 1, texts, partial(load_samples, paths, first)))
    return [_split_in_half(calls)]


def _degrade_call(call):
    return _degrade_samples(call.load_samples(), 3, round(call.start))


def _degrade_samples(samples, snr, seed):
    samples = signal.resample_poly(samples, 20, round(20 * _SPEED_FACTOR))
    return loaders.simulate_telephone_line(samples.clip(-2 * samples.std(), 2 * samples.std()), snr, seed)


def _transform_calls(corpus, session, suffix, transform):
    return [
        _build_call(f"{corpus}-{suffix}", session, call.start, call.end, [call.text], partial(transform, call))
        for call in list_calls(corpus, session)
    ]


def _build_call(corpus, speaker, start, end, texts, generate_samples):
    return SimulatedCall(
        corpus, speaker, start, end, False, (Segment(speaker, speaker, " ".join(texts)),), generate_samples
    )


def _split_in_half(calls):
    half = -(-len(calls) // 2)
    return SpeakerSplit(calls[0].speaker, tuple(calls[:half]), tuple(calls[half:]))
