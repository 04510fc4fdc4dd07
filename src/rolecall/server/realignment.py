"""The recogniser's part in editing: timing typed words, and recognising an unmasked interval again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rolecall.asr import AsrModel
from rolecall.asr.alignment.viterbi import force_align
from rolecall.asr.dimensions import DURATION_COUNT, FRAME_SECONDS
from rolecall.audio import open_recording
from rolecall.audio.timeline import Interval, Timeline
from rolecall.language.words import normalize
from rolecall.pipeline.options import SCRIPTS, Options
from rolecall.pipeline.stages import run_pipeline
from rolecall.pipeline.transcriber import Transcriber
from rolecall.transcript import Word
from rolecall.utils.arrays import Floats, Ints
from rolecall.utils.spill import SpillFile

CONTEXT_SECONDS = 1.5
"""The audio to include on each side of the words, as context for the encoder."""


class Clip(NamedTuple):
    """Mono `samples` that begin at `start` seconds of the recording."""

    start: float
    samples: Floats


class _Alignment(NamedTuple):
    score: float
    """The log probability of the tokens."""
    frames: Ints
    """(words, 2): the frame of each word's first and last token, without trailing punctuation."""


def align_words(recognizer: AsrModel, clip: Clip, words: Sequence[Word]) -> list[Interval] | None:
    """Return the interval in which each of `words` is spoken, or None if `clip` has no speech.

    A word's `start` and `end` bound its result. Numerals are tried as written and spelled out, since the model may
    emit either.
    """
    bounds = np.array([(word.start, word.end) for word in words]) - clip.start
    with open_recording(clip.samples) as recording, SpillFile() as spill:
        if not recording.channels:
            return None
        window = recording.read_window(0, Timeline(((0, recording.duration),)))
        encoded = next(recognizer.encode([window], spill)).final.read().astype(np.float32)
        frame_bounds = np.rint(bounds / FRAME_SECONDS).clip(0, len(encoded) - 1).astype(np.int64)
        written = tuple(word.text for word in words)
        alignments = (
            _align_texts(recognizer, encoded, texts, frame_bounds)
            for texts in dict.fromkeys((written, tuple(map(_spell_numerals, written))))
        )
        frames = max(alignments, key=lambda alignment: alignment.score).frames
        starts = (FRAME_SECONDS * frames[:, 0]).clip(*bounds.T)
        ends = np.minimum(FRAME_SECONDS * (frames[:, 1] + DURATION_COUNT - 1), np.append(starts[1:], np.inf))
        spans = (recording.trim_silence(0, *span) for span in zip(starts, ends.clip(starts, bounds[:, 1]), strict=True))
        return [(round(clip.start + start, 3), round(clip.start + max(start, end), 3)) for start, end in spans]


def _spell_numerals(text: str) -> str:
    return " ".join(normalize(text)) if any(map(str.isdigit, text)) else text


def _align_texts(recognizer: AsrModel, encoded: Floats, texts: Sequence[str], frame_bounds: Ints) -> _Alignment:
    tokenizer = recognizer.tokenizer
    token_lists = [tokenizer.encode(text) or tokenizer.encode("-") for text in texts]
    lengths = np.array([len(tokens) for tokens in token_lists])
    first, last = np.maximum.accumulate(frame_bounds.repeat(lengths, axis=0)).T
    frames, scores = force_align(recognizer, encoded, np.concatenate(token_lists), first, last)
    offsets = np.cumsum(lengths) - lengths
    last_spoken = [
        max((index for index, token in enumerate(tokens) if tokenizer.is_spoken[token]), default=0)
        for tokens in token_lists
    ]
    return _Alignment(float(scores.sum()), np.stack([frames[offsets], frames[offsets + last_spoken]], axis=1))


def recognize_interval(transcriber: Transcriber, clip: Clip, interval: Interval, language: str | None) -> list[Word]:
    """Return the unredacted words of `clip` that are centred in `interval`, with their times clipped to it."""
    options = Options(roles="none", speakers=1, language=language if language in SCRIPTS else None)
    with transcriber.open_context(clip.samples, options, "clip") as context:
        transcript, _ = run_pipeline(context)
    start, end = interval
    return [
        replace(
            word, start=round(max(clip.start + word.start, start), 3), end=round(min(clip.start + word.end, end), 3)
        )
        for word in transcript.words
        if start <= clip.start + (word.start + word.end) / 2 <= end
    ]
