"""Excerpts of real read speech, to splice into test recordings."""

from collections import defaultdict
from functools import cache

import numpy as np
from scipy import ndimage

from corpora.loaders import load_utterance_samples
from rolecall.audio import SAMPLE_RATE

SPEECH_RMS = 0.05
_HOP = SAMPLE_RATE // 100


def make_silence(seconds):
    return np.zeros(round(seconds * SAMPLE_RATE), np.float32)


@cache
def load_chapters(reader):
    """Return the breath groups of each chapter of a LibriSpeech reader, the longest chapter first."""
    chapters = defaultdict(list)
    for entry, samples in load_utterance_samples("librispeech-test", reader):
        chapters[entry["chapter"]] += _split_breath_groups(samples)
    return sorted(chapters.values(), key=lambda chapter: -sum(map(len, chapter)))


def _split_breath_groups(samples):
    level = 10 * np.log10(samples[: len(samples) // _HOP * _HOP].reshape(-1, _HOP).var(axis=1) + 1e-12)
    quiet, loud = np.percentile(level, (10, 95))
    is_active = ndimage.median_filter(level, 5) > max(loud - 28, min(quiet + 8, loud - 15))
    labels, _ = ndimage.label(ndimage.maximum_filter1d(is_active, 21))  # pauses of 0.2 s or more separate two groups
    spans = [(span.start + 5, span.stop - 5) for (span,) in ndimage.find_objects(labels)]
    return [samples[first * _HOP : last * _HOP] for first, last in spans if last - first >= 25]


def read_speech(reader, start, seconds, chapter=0):
    """Return `seconds` of a chapter from `start`, cut anywhere, even inside a word."""
    samples = np.concatenate([np.append(group, make_silence(0.25)) for group in load_chapters(reader)[chapter]])
    return (samples * (SPEECH_RMS / samples.std()))[round(start * SAMPLE_RATE) :][: round(seconds * SAMPLE_RATE)]
