"""Deciding whether one speaker may already be enrolled, before a new voice is created for them."""

from rolecall.diarization.identification import MAX_UNKNOWN_PROBABILITY, SpeakerEmbedding, SpeakerMatch, match_speakers
from rolecall.utils.arrays import Floats


def find_plausible_match(speaker: SpeakerEmbedding, enrolled: Floats) -> SpeakerMatch | None:
    """Return the best row of the (voices, size + 1) `enrolled` statistics, or None if `speaker` is an unknown speaker.

    A match that is not `is_confident` is ambiguous: it justifies neither updating that voice nor creating another.
    """
    (match,) = match_speakers([speaker], enrolled)
    return match if match is not None and match.probability > MAX_UNKNOWN_PROBABILITY else None
