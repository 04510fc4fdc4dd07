"""Validating corrections and applying them to stored transcripts."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, Field, FiniteFloat, NonNegativeInt, model_validator

from rolecall.errors import RolecallError, UsageError
from rolecall.library.names import is_anonymous, replace_surrogates, validate_name
from rolecall.redaction import is_masked, record_masks
from rolecall.server.records import Record
from rolecall.server.store import RecordingStore
from rolecall.transcript import Speaker, Transcript, Turn, Word
from rolecall.utils.intervals import merge_intervals, subtract_intervals

_TIME_TOLERANCE_SECONDS = 1.0
"""The recogniser's first and last words may extend this far outside the recording."""


class StaleRevisionError(RolecallError):
    """A correction's base revision is not the stored one."""


def _validate_text(text: str) -> str:
    if not text.split() or text.splitlines() != [text] or min(text) < " " or replace_surrogates(text) != text:
        raise ValueError(f"{text[:20]!r} must be one non-blank line without control characters")
    return text


def _validate_speaker_name(name: str) -> str:
    if not is_anonymous(name):
        validate_name(name)
    return name


Text = Annotated[str, Field(max_length=200), AfterValidator(_validate_text)]
Probability = Annotated[float, Field(ge=0, le=1)]


class TimeSpan(BaseModel):
    start: FiniteFloat = Field(ge=-_TIME_TOLERANCE_SECONDS)
    end: FiniteFloat

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if self.start > self.end:
            raise ValueError(f"`start` ({self.start:g} s) must not exceed `end` ({self.end:g} s)")
        return self


class CorrectedWord(TimeSpan):
    text: Text
    confidence: Probability = 1.0
    alternatives: tuple[Text, ...] = ()


class CorrectedTurn(TimeSpan):
    speaker: str
    words: tuple[CorrectedWord, ...]
    role: Text | None = None
    channel: NonNegativeInt = 0

    def to_turn(self) -> Turn:
        words = tuple(Word(**dict(word)) for word in self.words)
        return Turn(self.speaker, self.start, self.end, words, self.role, self.channel)


class CorrectedSpeaker(BaseModel):
    name: Annotated[Text, AfterValidator(_validate_speaker_name)]
    role: Text | None = None
    confidence: Probability | None = None
    evidence: tuple[Text, ...] = ()
    match_score: Probability | None = None
    intervals: tuple[tuple[FiniteFloat, FiniteFloat], ...] = Field(
        (), description="The diarizer's intervals. Dropped if `reviewed`, because moved words would contradict them."
    )


class MaskChange(TimeSpan):
    is_masked: bool = Field(description="Whether to silence the interval, or to make it audible again.")


class Correction(BaseModel):
    """`turns` replace the transcript's `turns[start:stop]`. A correction that replaces nothing is an approval."""

    base: str = Field(description="The revision that was corrected.")
    revision: str = Field(pattern=r"^\w{8,64}$", description="A new random id, which makes the request idempotent.")
    start: NonNegativeInt
    stop: NonNegativeInt
    turns: list[CorrectedTurn]
    speakers: list[CorrectedSpeaker] = Field(description="All of the transcript's speakers.")
    reviewed: bool = Field(True, description="False restores an unreviewed transcript, when every edit is undone.")
    mask_changes: list[MaskChange] = Field([], description="Applied in order. Nothing else shrinks a masked interval.")


class CorrectionResult(NamedTuple):
    record: Record
    transcript: Transcript
    has_mask_changes: bool = False
    """Whether `transcript.masked_intervals` differ from those stored before."""


def apply_correction(
    store: RecordingStore, id: str, correction: Correction, *, allow_unmasking: bool = True
) -> CorrectionResult:
    """Save `correction` to recording `id` and schedule a library update. Repeating a correction has no effect.

    Without `allow_unmasking`, the `mask_changes` that would make audio audible are ignored.
    """
    record, stored = store.read_transcript(id)
    if record.revision == correction.revision:
        return CorrectionResult(record, stored)
    _check_base_revision(record, correction)
    is_redaction_requested = bool(record.options.get("redact"))
    transcript = record_masks(stored) if is_redaction_requested and not stored.is_redacted else stored
    changes = [change for change in correction.mask_changes if change.is_masked or allow_unmasking]
    corrected = _update_masks(_splice_turns(transcript, correction), transcript, changes, is_redaction_requested)
    with store.lock_records():
        _check_base_revision(store.get_record(id), correction)
        record = store.update_record(
            id, corrected, revision=correction.revision, reviewed=correction.reviewed, update_pending_since=time.time()
        )
    return CorrectionResult(record, corrected, corrected.masked_intervals != stored.masked_intervals)


def _update_masks(
    corrected: Transcript, previous: Transcript, changes: Sequence[MaskChange], is_redaction_requested: bool
) -> Transcript:
    """Apply `changes` to the masked intervals, and add those of the masks that `previous` lacks.

    Other edits record nothing, so that a word that is deleted and typed again does not stay silent.
    """
    masks = set(filter(is_masked, corrected.words))
    if not changes and masks <= set(filter(is_masked, previous.words)):
        return corrected
    intervals = list(previous.masked_intervals)
    for change in changes:
        interval = (change.start, change.end)
        intervals = (
            merge_intervals([*intervals, interval]) if change.is_masked else subtract_intervals(intervals, [interval])
        )
    updated = replace(corrected, masked_intervals=tuple(intervals), is_redacted=False)
    return record_masks(updated) if masks or intervals or is_redaction_requested else updated


def _check_base_revision(record: Record, correction: Correction) -> None:
    if record.revision != correction.base:
        raise StaleRevisionError("this transcript was changed elsewhere; make the correction again")


def _splice_turns(transcript: Transcript, correction: Correction) -> Transcript:
    """Return the corrected transcript, after the checks that depend on `transcript`."""
    if not correction.start <= correction.stop <= len(transcript.turns):
        raise UsageError(f"`start` and `stop` must satisfy start <= stop <= {len(transcript.turns)}, the turn count")
    max_end = max((span.end for turn in correction.turns for span in (turn, *turn.words)), default=0)
    if max_end > transcript.duration + _TIME_TOLERANCE_SECONDS:
        raise UsageError(f"`end` ({max_end:g} s) must not exceed the recording's duration ({transcript.duration:g} s)")
    turns = list(transcript.turns)
    turns[correction.start : correction.stop] = [turn.to_turn() for turn in correction.turns]
    names = {speaker.name for speaker in correction.speakers}
    if len(names) < len(correction.speakers) or not {turn.speaker for turn in turns} <= names:
        raise UsageError("`speakers` must list each turn's speaker exactly once")
    speakers = tuple(Speaker(**dict(speaker)) for speaker in correction.speakers)
    if correction.reviewed:
        speakers = tuple(replace(speaker, intervals=()) for speaker in speakers)
    return replace(transcript, turns=tuple(turns), speakers=speakers)
