"""Masking of private values in a transcript.

`tokens` normalises the transcript, `detection` runs a detector for each kind of value, and `masks` replaces the words.
"""

from collections.abc import Iterable
from dataclasses import replace

from rolecall.redaction.config import Kind, RedactionConfig, parse_kinds
from rolecall.redaction.detection import find_private_words
from rolecall.redaction.masks import (
    MASK,
    MASK_PATTERN,
    apply_masks,
    is_masked,
    mask_words,
    masked_spans,
    record_masks,
    unmask_word,
)
from rolecall.redaction.speakers import anonymize_speakers, list_personal_labels
from rolecall.transcript import Transcript

__all__ = [
    "MASK",
    "MASK_PATTERN",
    "Kind",
    "RedactionConfig",
    "anonymize_speakers",
    "apply_masks",
    "find_private_words",
    "find_sensitive_word_indices",
    "is_masked",
    "load_redaction_model",
    "mask_words",
    "masked_spans",
    "parse_kinds",
    "record_masks",
    "redact",
    "redact_words",
    "unmask_word",
]

_DEFAULT_CONFIG = RedactionConfig()
_ENGLISH_ONLY_NOTE = "redaction follows English phrasing, so check this transcript for what it missed"


def redact(
    transcript: Transcript, config: RedactionConfig = _DEFAULT_CONFIG, *, is_ongoing: bool = False
) -> Transcript:
    """Return a copy with private values masked and, if names are masked, with named speakers as "Speaker N".

    With `is_ongoing`, the last words are also masked if later speech could make them part of a private value.
    """
    redacted = redact_words(transcript, config, is_ongoing=is_ongoing)
    return anonymize_speakers(redacted) if Kind.NAME in config.kinds else redacted


def redact_words(
    transcript: Transcript,
    config: RedactionConfig = _DEFAULT_CONFIG,
    known_names: Iterable[str] = (),
    *,
    is_ongoing: bool = False,
) -> Transcript:
    """Like `redact`, but keep the speaker labels. The words of `known_names` and of personal labels count as names."""
    names = [*known_names, *list_personal_labels(transcript)]
    redacted = apply_masks(transcript, find_private_words(transcript, config, names, is_ongoing=is_ongoing))
    if (transcript.language or "en").startswith("en") or _ENGLISH_ONLY_NOTE in transcript.notes:
        return redacted
    return replace(redacted, notes=(*transcript.notes, _ENGLISH_ONLY_NOTE))


def find_sensitive_word_indices(transcript: Transcript) -> set[int]:
    """Return the indices into `transcript.words` of the values of every kind that are found without the model."""
    return set(find_private_words(transcript, _DEFAULT_CONFIG, use_model=False))


def load_redaction_model(config: RedactionConfig = _DEFAULT_CONFIG) -> None:
    """Load the named-entity model if `config` needs it, so that a ModelError is raised before any other work."""
    if Kind.NAME in config.kinds:
        from rolecall.redaction.entity_model import load_entity_model

        load_entity_model()
