"""Summarising what adaptation has gained for a voice."""

from rolecall.library import Library
from rolecall.library.records import Trial
from rolecall.personalization.speaker_models import SpeakerModels
from rolecall.vocabulary import TermList

ERRORS_REMOVED_PER_CHANGE = 0.5
"""The net word errors removed for each word that the language models change, as measured on the tuning calls."""


def estimate_removed_errors(trials: Trial) -> int:
    """Return the estimate for the uncorrected words of `trials`."""
    return int(ERRORS_REMOVED_PER_CHANGE * trials.changed_count)


def describe_gain(library: Library, voice_id: int) -> list[str]:
    """Return sentences with the measured and the estimated gain, and the kinds of adaptation that are disabled."""
    trials, lines = library.sum_trials(voice_id), []
    if trials.reference_word_count:
        lines.append(
            f"Measured on {trials.reference_word_count:,} corrected words: {trials.baseline_errors:,} errors unadapted,"
            f" {trials.language_errors:,} with language adaptation, {trials.acoustic_errors:,} with acoustic adaptation"
        )
    if trials.word_count:
        lines.append(
            f"Estimated gain: about {estimate_removed_errors(trials):,} fewer errors in {trials.word_count:,}"
            f" uncorrected words, of which language adaptation changed {trials.changed_count:,}"
        )
    models = SpeakerModels(TermList()).with_evidence(library, voice_id)
    for kind, is_enabled in (("Language", models.uses_language), ("Acoustic", models.uses_acoustics)):
        if not is_enabled:
            lines.append(f"{kind} adaptation is disabled, since it added errors on corrected recordings")
    return lines
