"""Matching a stream's speakers against the voice library as their speech accumulates."""

from collections.abc import Iterable, Mapping

from rolecall.diarization import SpeakerEmbedding
from rolecall.live.speakers import SpeakerRun
from rolecall.personalization.identities import Identity, match_voices
from rolecall.personalization.speaker_models import SpeakerModels
from rolecall.pipeline.config import PipelineConfig
from rolecall.pipeline.profiles import load_voice_models

_MIN_RELATIVE_CHANGE = 0.2
"""The library is searched again when a speaker's seconds of speech have changed by this fraction."""


class VoiceIdentifier:
    """Without a library, it finds no names and gives every speaker the default models."""

    def __init__(self, config: PipelineConfig) -> None:
        self.default_models = load_voice_models(config, None)
        self._config = config
        self._identities: dict[int, Identity] = {}
        self._models_by_voice: dict[int, SpeakerModels] = {}

    def identify_speakers(self, runs: Iterable[SpeakerRun]) -> None:
        if (library := self._config.library) is None:
            return
        embeddings: dict[int, SpeakerEmbedding] = {}
        for run in runs:
            if run.embedding is not None:
                total = embeddings.get(speaker := run.speaker)
                embeddings[speaker] = run.embedding if total is None else total + run.embedding
        if embeddings.keys() == self._identities.keys() and all(
            abs(embeddings[speaker].seconds - known.embedding.seconds) < _MIN_RELATIVE_CHANGE * known.embedding.seconds
            for speaker, known in self._identities.items()
        ):
            return
        labelled = {str(speaker): embedding for speaker, embedding in embeddings.items()}
        matches = match_voices(library, "", labelled, use_labels=False)
        self._identities = {int(label): identity for label, identity in matches.items()}

    def get_models(self, speaker: int) -> SpeakerModels:
        identity = self._identities.get(speaker)
        if identity is None or identity.voice is None:
            return self.default_models
        if identity.voice.id not in self._models_by_voice:
            self._models_by_voice[identity.voice.id] = load_voice_models(self._config, identity)
        return self._models_by_voice[identity.voice.id]

    def get_names(self, roles: Mapping[int, str | None]) -> dict[int, str]:
        """Return the names of the speakers who match a named voice, given their `roles`."""
        voices = {speaker: known.weigh_role(roles.get(speaker)).voice for speaker, known in self._identities.items()}
        return {speaker: voice.profile.name for speaker, voice in voices.items() if voice and voice.profile.is_named}
