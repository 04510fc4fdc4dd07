"""Detecting speech in a language that the recogniser lacks, which it spells as nonsense in another."""

from dataclasses import dataclass, replace
from statistics import fmean

from rolecall.language.background import load_background_model
from rolecall.language.words import normalize
from rolecall.transcript import Transcript

UNSUPPORTED_LANGUAGE_NOTE = (
    "the speech is in a language that the recogniser lacks, or is too unclear; its words, and any masks, are unreliable"
)


@dataclass(frozen=True, slots=True)
class LanguageCheckConfig:
    min_word_count: int = 6
    max_confidence: float = 0.7
    """Of the mean word posterior. Clear speech in a supported language is above 0.9."""
    min_unknown_fraction: float = 0.2
    """Of words outside the English vocabulary. Noisy or accented English is uncertain, but has few of them."""


def check_language(transcript: Transcript, config: LanguageCheckConfig = LanguageCheckConfig()) -> Transcript:
    """Return `transcript`, or a copy with a note and no language if its words are both uncertain and unknown."""
    confidences = [word.confidence for word in transcript.words]
    if len(confidences) < config.min_word_count or fmean(confidences) > config.max_confidence:
        return transcript
    words, vocabulary = normalize(transcript.text), load_background_model().vocabulary
    if sum(word not in vocabulary for word in words) < config.min_unknown_fraction * len(words):
        return transcript
    return replace(transcript, language=None, notes=(*transcript.notes, UNSUPPORTED_LANGUAGE_NOTE))
