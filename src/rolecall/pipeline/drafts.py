"""A transcript together with its lattices, so that it can be revised once more of its collection is known."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from rolecall.audio.recording import RecordingOutline
from rolecall.diarization import SpeakerEmbedding
from rolecall.diarization.embedding import load_packaged_model
from rolecall.library import Lesson, Library
from rolecall.personalization.identities import IdentifiedVoice, Identity
from rolecall.pipeline.context import PipelineContext
from rolecall.pipeline.finalization import TurnLattices
from rolecall.pipeline.speakers import Diarization
from rolecall.pipeline.speech import RecognizedSpeech
from rolecall.transcript import Transcript


@dataclass(frozen=True, slots=True)
class Draft:
    """It can be pickled. Its lattices are not redacted, so it must not outlive the process."""

    transcript: Transcript
    lesson: Lesson | None
    embeddings: Mapping[str, SpeakerEmbedding]
    """By the speaker names of `transcript`, for `Collection.add`."""
    recording: RecordingOutline
    lattices: TurnLattices
    identities: Mapping[str, Identity]
    """Their voices are in `voices`, since a profile is large, and may be erased before the revision."""
    voices: Mapping[str, tuple[int, bool]]
    """The `id` and `is_labelled` of each identified speaker's voice."""

    def load_identities(self, library: Library | None) -> dict[str, Identity]:
        """Return `identities` with the current profiles of the voices that `library` still has."""
        identities = dict(self.identities)
        for speaker, (voice_id, is_labelled) in self.voices.items():
            if library is not None and (profile := library.load_profile(voice_id, self.recording.digest)):
                voice = IdentifiedVoice(voice_id, profile, is_labelled)
                identities[speaker] = replace(identities[speaker], voice=voice)
        return identities


def build_draft(
    transcript: Transcript,
    lesson: Lesson | None,
    embeddings: Mapping[str, SpeakerEmbedding],
    recording: RecordingOutline,
    lattices: TurnLattices,
    identities: Mapping[str, Identity],
) -> Draft:
    """`embeddings` and `identities` are by the labels of `lattices`, and `transcript` has the final names."""
    labels = zip(lattices.speakers, transcript.speakers, strict=True)
    voices = {label: identity.voice for label, identity in identities.items() if identity.voice}
    return Draft(
        transcript,
        lesson,
        {speaker.name: embeddings[label] for label, speaker in labels if label in embeddings},
        recording,
        lattices,
        {label: replace(identity, voice=None) for label, identity in identities.items()},
        {label: (voice.id, voice.is_labelled) for label, voice in voices.items()},
    )


def embed_speakers(
    context: PipelineContext, diarization: Diarization, speech: RecognizedSpeech
) -> dict[str, SpeakerEmbedding]:
    """Return embeddings by final label. The packaged model is calibrated, and costs little beside the encoder."""
    if not context.config.options.adapt:
        return {}
    return speech.relabel(diarization.embed_speakers(context.recording, load_packaged_model()))
