"""Keeping English fillers and backchannels, which the recogniser tends to omit.

A filler's probability is divided among its spellings, so it loses narrowly to the path without it. A backchannel is
skipped when it is spliced between its speaker's sentences, and is in no window when another speaker overlaps it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rolecall.asr import AsrModel, DecodedWindow, SearchOptions
from rolecall.asr.tokenizer import ASCII
from rolecall.audio import Recording
from rolecall.audio.timeline import Interval, Timeline
from rolecall.lattice import best_words, cut
from rolecall.pipeline.speakers import Diarization
from rolecall.presentation.disfluency import is_backchannel, is_non_lexical
from rolecall.transcript import BACKGROUND
from rolecall.utils.spill import SpillFile


@dataclass(frozen=True, slots=True)
class BackchannelConfig:
    filler_bonus: float = 1.0
    """Nats added to each arc of "uh", "mm-hmm" and the like."""
    min_seconds: float = 0.15
    max_seconds: float = 1.0
    """A speaker's interval of this length is recognised again alone, if none of their words is in it."""
    word_tolerance_seconds: float = 0.04
    """A word may extend this far into such an interval."""
    padding_seconds: float = 0.08
    min_confidence: float = 0.8
    min_non_lexical_confidence: float = 0.5
    """The new words are used if they are a backchannel with these posteriors. A false "yes" is the worse error."""


def recover_backchannels(
    model: AsrModel,
    recording: Recording,
    diarization: Diarization,
    parts: Sequence[Sequence[DecodedWindow]],
    spill: SpillFile,
    config: BackchannelConfig = BackchannelConfig(),
) -> list[list[DecodedWindow]]:
    """Return `parts`, which are the pieces of each of `diarization.windows`, with the omitted words restored."""
    restored = [[_boost_fillers(part, config.filler_bonus) for part in window_parts] for window_parts in parts]
    if diarization.has_given_labels:
        return restored
    candidates = list(_find_empty_intervals(diarization, restored, config))
    padding = config.padding_seconds
    audio = (
        recording.read_window(
            diarization.windows[index].lower_output.channel,
            Timeline(((max(start - padding, 0.0), min(end + padding, recording.duration)),)),
        )
        for index, (start, end) in candidates
    )
    clips = model.decode(model.encode(audio, spill), SearchOptions(script=ASCII))
    for (index, (start, end)), clip in zip(candidates, clips, strict=True):
        words = best_words(clip.lattice)
        is_confident = all(
            word.confidence
            >= (config.min_non_lexical_confidence if is_non_lexical(word.text) else config.min_confidence)
            for word in words
        )
        if is_confident and is_backchannel([word.text for word in words]):
            restored[index] = _insert_clip(restored[index], clip, (start + end) / 2)
    return restored


def _boost_fillers(window: DecodedWindow, bonus: float) -> DecodedWindow:
    lattice = window.lattice
    bonuses = bonus * np.array([*map(is_non_lexical, lattice.words), False])  # the last is EPSILON's
    return replace(window, lattice=replace(lattice, acoustic=lattice.acoustic + bonuses[lattice.word]))


def _find_empty_intervals(
    diarization: Diarization, parts: Sequence[Sequence[DecodedWindow]], config: BackchannelConfig
) -> Iterator[tuple[int, Interval]]:
    """Yield each short interval without words, with the index of its speaker's window at that time."""
    window_indices = defaultdict(list)
    for index, window in enumerate(diarization.windows):
        window_indices[window.speaker, window.lower_output.channel].append(index)
    for (speaker, channel), indices in window_indices.items():
        words = [word for index in indices for part in parts[index] for word in best_words(part.lattice)]
        if speaker == BACKGROUND or not words:
            continue
        word_starts, word_ends = np.array([(word.start, word.end) for word in words]).T
        later_window_starts = [diarization.windows[index].lower_output.timeline.start for index in indices[1:]]
        for start, end in diarization.intervals[speaker, channel]:
            if config.min_seconds <= end - start <= config.max_seconds:
                overlaps = np.minimum(word_ends, end) - np.maximum(word_starts, start)
                if overlaps.max() <= config.word_tolerance_seconds:
                    yield indices[np.searchsorted(later_window_starts, (start + end) / 2)], (start, end)


def _insert_clip(parts: Sequence[DecodedWindow], clip: DecodedWindow, time: float) -> list[DecodedWindow]:
    """Insert `clip` before the first word of `parts` that follows `time`."""
    for index, part in enumerate(parts):
        if any(word.start + word.end > 2 * time for word in best_words(part.lattice)):
            before, after = (replace(part, lattice=lattice) for lattice in cut(part.lattice, [time]))
            return [*parts[:index], before, clip, after, *parts[index + 1 :]]
    return [*parts, clip]
