"""The last stages: redaction, the speakers' names, and the written form of the text."""

from collections.abc import Mapping

from rolecall.personalization.identities import Identity, apply_voice_names
from rolecall.pipeline.context import RecordingContext
from rolecall.presentation import format_transcript
from rolecall.redaction import Kind, anonymize_speakers, redact_words
from rolecall.transcript import Transcript


def redact_transcript(
    context: RecordingContext, transcript: Transcript, identities: Mapping[str, Identity]
) -> Transcript:
    """Mask private values if the options say so. The names of identified voices count as private."""
    if (redaction := context.config.redaction) is None:
        return transcript
    profiles = [identity.voice.profile for identity in identities.values() if identity.voice]
    return redact_words(transcript, redaction, [profile.name for profile in profiles if profile.is_named])


def present_transcript(
    context: RecordingContext, transcript: Transcript, identities: Mapping[str, Identity]
) -> Transcript:
    """Name the speakers, or number them if names are redacted, and apply the options `numbers` and `style`."""
    config = context.config
    hides_names = config.redaction is not None and Kind.NAME in config.redaction.kinds
    transcript = apply_voice_names(transcript, identities, keep_labels=hides_names or config.segments is not None)
    if hides_names:
        transcript = anonymize_speakers(transcript)
    return format_transcript(transcript, numbers=config.options.numbers, style=config.options.style)
