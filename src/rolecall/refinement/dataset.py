"""Loading the training clips, and selecting the validation set."""

import hashlib
from collections.abc import Callable, Iterator, Sequence

from rolecall.errors import AudioError
from rolecall.library.records import SpeechReference
from rolecall.library.refinements import RefinementStore
from rolecall.personalization.clips import Clip, load_clips

MAX_TRAINING_SECONDS = 3600.0
_CHUNK_SECONDS = 120.0
_VALIDATION_FRACTION = 0.15
_VALIDATION_SECONDS_RANGE = (10.0, 180.0)


def load_clip_chunks(
    references: Sequence[SpeechReference], refinements: RefinementStore, on_missing: Callable[[str], None]
) -> Iterator[list[Clip]]:
    """Yield up to `MAX_TRAINING_SECONDS` of clips in chunks. `on_missing` gets each unreadable recording's error."""
    chunk: list[Clip] = []
    total_seconds = 0.0
    for clip in _load_available_clips(references, refinements, on_missing):
        chunk.append(clip)
        total_seconds += clip.seconds
        if total_seconds >= MAX_TRAINING_SECONDS:
            break
        if sum_clip_seconds(chunk) >= _CHUNK_SECONDS:
            yield chunk
            chunk = []
    if chunk:
        yield chunk


def select_validation_clips(clips: Sequence[Clip]) -> set[Clip]:
    """Select at most half of the speech, in hash order, so that a later run selects mostly the same clips."""
    total_seconds = sum_clip_seconds(clips)
    target_seconds = min(
        max(_VALIDATION_FRACTION * total_seconds, _VALIDATION_SECONDS_RANGE[0]), _VALIDATION_SECONDS_RANGE[1]
    )
    selected: list[Clip] = []
    for clip in sorted(clips, key=_hash_clip):
        if sum_clip_seconds(selected) < target_seconds and sum_clip_seconds([*selected, clip]) <= total_seconds / 2:
            selected.append(clip)
    return set(selected)


def sum_clip_seconds(clips: Sequence[Clip]) -> float:
    return sum(clip.seconds for clip in clips)


def _load_available_clips(
    references: Sequence[SpeechReference], refinements: RefinementStore, on_missing: Callable[[str], None]
) -> Iterator[Clip]:
    for reference in references:
        try:
            yield from load_clips(reference, refinements)
        except AudioError as error:
            on_missing(str(error))


def _hash_clip(clip: Clip) -> bytes:
    return hashlib.sha256(f"{clip.reference.recording} {clip.start:.0f}".encode()).digest()
