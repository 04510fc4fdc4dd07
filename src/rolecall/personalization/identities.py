"""Identifying a recording's speakers as voices of the library."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from rolecall.diarization import SpeakerEmbedding, match_speakers
from rolecall.diarization.identification import CONFIDENT_PROBABILITY
from rolecall.library import Library
from rolecall.library.records import SpeakerProfile
from rolecall.transcript import Speaker, Transcript

_ROLE_PRIOR_COUNT = 3.0
_MIN_ROLE_LIKELIHOOD = 0.1
"""A role that a voice has not had in n recordings multiplies the odds of a match by 3 / (n + 3), but no less."""


@dataclass(frozen=True, slots=True)
class IdentifiedVoice:
    id: int
    profile: SpeakerProfile
    is_labelled: bool
    """Whether the user gave the speaker this voice's name."""


@dataclass(frozen=True, slots=True)
class Identity:
    """The result of matching one speaker against the library."""

    embedding: SpeakerEmbedding
    match_score: float | None = None
    """The probability of the most similar voice."""
    voice: IdentifiedVoice | None = None
    """Set only for a confident match. An uncertain one is not named, adapted to or learned from."""

    def weigh_role(self, role: str | None) -> Identity:
        """Lower the match score if the voice has always had other roles than `role`."""
        if self.voice is None or self.voice.is_labelled or self.match_score is None:
            return self
        past_roles = self.voice.profile.role_counts
        if role is None or role in past_roles:
            return self
        likelihood = max(_ROLE_PRIOR_COUNT / (_ROLE_PRIOR_COUNT + sum(past_roles.values())), _MIN_ROLE_LIKELIHOOD)
        score = self.match_score * likelihood / (self.match_score * likelihood + 1 - self.match_score)
        return replace(self, match_score=score, voice=self.voice if score >= CONFIDENT_PROBABILITY else None)


def match_voices(
    library: Library, recording_digest: str, embeddings: Mapping[str, SpeakerEmbedding], *, use_labels: bool
) -> dict[str, Identity]:
    """Match each speaker in `embeddings`. With `use_labels`, a speaker who has a voice's name is that voice."""
    labelled = {
        label: found for label in embeddings if use_labels and (found := library.find_voice_id(label)) is not None
    }
    unlabelled = [speaker for speaker in embeddings if speaker not in labelled]
    voice_ids, enrolled = library.load_embeddings()
    matches = dict(zip(unlabelled, match_speakers([embeddings[label] for label in unlabelled], enrolled), strict=True))
    identities = {}
    for speaker, embedding in embeddings.items():
        match, voice_id = matches.get(speaker), labelled.get(speaker)
        if match and match.is_confident and voice_ids[match.index] not in labelled.values():
            voice_id = voice_ids[match.index]
        profile = None if voice_id is None else library.load_profile(voice_id, recording_digest)
        voice = IdentifiedVoice(voice_id, profile, speaker in labelled) if voice_id is not None and profile else None
        identities[speaker] = Identity(embedding, match.probability if match else None, voice)
    return identities


def weigh_roles(identities: Mapping[str, Identity], speakers: Sequence[Speaker]) -> dict[str, Identity]:
    """Return `identities` with match scores that also reflect the roles of `speakers`."""
    roles = {speaker.name: speaker.role for speaker in speakers}
    return {label: identity.weigh_role(roles.get(label)) for label, identity in identities.items()}


def apply_voice_names(transcript: Transcript, identities: Mapping[str, Identity], *, keep_labels: bool) -> Transcript:
    """Add the match scores to `transcript` and, unless `keep_labels`, replace labels by the named voices' names."""
    names, scores = {}, {}
    for label, identity in identities.items():
        if identity.voice and identity.voice.profile.is_named and not keep_labels:
            names[label] = identity.voice.profile.name
        if identity.match_score is not None:
            scores[label] = round(identity.match_score, 4)
    return replace(
        transcript,
        turns=tuple(replace(turn, speaker=names.get(turn.speaker, turn.speaker)) for turn in transcript.turns),
        speakers=tuple(
            replace(speaker, name=names.get(speaker.name, speaker.name), match_score=scores.get(speaker.name))
            for speaker in transcript.speakers
        ),
    )
