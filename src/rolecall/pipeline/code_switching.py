"""Recovering a sentence in another language, which the recogniser garbles or skips among its speaker's others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean

from rolecall.asr import AsrModel, DecodedWindow, SearchOptions
from rolecall.audio import Recording
from rolecall.audio.timeline import Timeline
from rolecall.language.identification import identify_language
from rolecall.lattice import best_words, cut
from rolecall.pipeline.options import SCRIPTS
from rolecall.transcript import Word
from rolecall.utils.spill import SpillFile


@dataclass(frozen=True, slots=True)
class CodeSwitchingConfig:
    min_pause_seconds: float = 0.4
    """A phrase lies between splices that skip at least this much."""
    min_phrase_seconds: float = 1.8
    max_phrase_seconds: float = 12.0
    max_confidence: float = 0.8
    min_words_per_second: float = 0.5
    """A phrase with a lower mean confidence, or fewer words, is recognised again alone."""
    min_new_confidence: float = 0.8
    min_new_words: int = 3
    """The new words are used if they pass these limits, and are in another language."""


def recover_foreign_phrases(
    model: AsrModel,
    recording: Recording,
    windows: Sequence[DecodedWindow],
    language: str | None,
    spill: SpillFile,
    config: CodeSwitchingConfig = CodeSwitchingConfig(),
) -> list[list[DecodedWindow]]:
    """Return the parts of each window in time order: itself, or its pieces around the phrases that were replaced."""
    candidates = [
        (index, phrase) for index, window in enumerate(windows) for phrase in _find_candidate_phrases(window, config)
    ]
    audio = (recording.read_window(windows[index].encoder_output.channel, phrase) for index, phrase in candidates)
    parts = [[window] for window in windows]
    for (index, phrase), decoded in zip(
        candidates, model.decode(model.encode(audio, spill), SearchOptions()), strict=True
    ):
        words = best_words(decoded.lattice)
        is_confident = (
            len(words) >= config.min_new_words and _compute_mean_confidence(words) >= config.min_new_confidence
        )
        if is_confident and identify_language([word.text for word in words], SCRIPTS) not in (language, None):
            rest = parts[index].pop()
            before, _, after = cut(rest.lattice, [phrase.start, phrase.end])
            parts[index] += replace(rest, lattice=before), decoded, replace(rest, lattice=after)
    return parts


def _find_candidate_phrases(window: DecodedWindow, config: CodeSwitchingConfig) -> Iterator[Timeline]:
    intervals = window.encoder_output.timeline.intervals
    pauses = (start - end for (_, end), (start, _) in pairwise(intervals))
    boundaries = [index for index, pause in enumerate(pauses, 1) if pause >= config.min_pause_seconds]
    if not boundaries:
        return
    words = best_words(window.lattice)
    for first, last in pairwise([0, *boundaries, len(intervals)]):
        phrase = Timeline(intervals[first:last])
        phrase_words = [word for word in words if phrase.start <= (word.start + word.end) / 2 <= phrase.end]
        is_sparse = len(phrase_words) < config.min_words_per_second * phrase.duration
        is_sentence_length = config.min_phrase_seconds <= phrase.duration <= config.max_phrase_seconds
        if is_sentence_length and (is_sparse or _compute_mean_confidence(phrase_words) < config.max_confidence):
            yield phrase


def _compute_mean_confidence(words: Sequence[Word]) -> float:
    return fmean(word.confidence for word in words)
