"""Naming a transcript's speakers from short reference recordings that a client sends. Nothing is stored."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping
from contextlib import AbstractContextManager

import numpy as np

from rolecall.audio import AudioSource
from rolecall.audio.timeline import Interval
from rolecall.diarization import SpeakerEmbedding, match_speakers
from rolecall.errors import AudioError
from rolecall.pipeline.context import PipelineContext
from rolecall.pipeline.options import Options
from rolecall.pipeline.transcriber import Transcriber
from rolecall.pipeline.window_sources import encode_speaker_intervals
from rolecall.transcript import Transcript

_MAX_EMBEDDED_SECONDS = 30.0
"""Of each speaker, only the longest intervals are encoded again, up to about this much."""


class KnownSpeakers:
    def __init__(self, transcriber: Transcriber) -> None:
        self._transcriber = transcriber
        self._embeddings: dict[str, SpeakerEmbedding] = {}

    def add(self, name: str, reference: AudioSource) -> None:
        """Add all the speech in `reference` to the embedding of `name`."""
        with _open_context(self._transcriber, reference) as context:
            speech = [(name, window.channel, (window.start, window.end)) for window in context.recording.windows()]
            embedding = _embed_speakers(context, speech).get(name)
        if embedding is None or not embedding.seconds:
            raise AudioError("holds no speech; give 2 to 10 s of that person talking")
        self._embeddings[name] = self._embeddings[name] + embedding if name in self._embeddings else embedding

    def names(self, transcript: Transcript, audio: AudioSource) -> Mapping[str, str]:
        """Map each confidently identified speaker of `transcript`, which was made from `audio`, to a name."""
        speakers = {speaker.name for speaker in transcript.speakers}
        embeddings = embed_transcript_speakers(self._transcriber, transcript, audio, speakers)
        names = list(self._embeddings)
        enrolled = np.array([embedding.statistics for embedding in self._embeddings.values()])
        matches = zip(embeddings, match_speakers(list(embeddings.values()), enrolled), strict=True)
        return {speaker: names[match.index] for speaker, match in matches if match and match.is_confident}


def embed_transcript_speakers(
    transcriber: Transcriber, transcript: Transcript, audio: AudioSource, speakers: Container[str]
) -> dict[str, SpeakerEmbedding]:
    """Embed the `speakers` of `transcript`, which was made from `audio`."""
    turns = [turn for turn in transcript.turns if turn.speaker in speakers]
    speech = [(turn.speaker, turn.channel, interval) for turn in turns for interval in turn.intervals]
    with _open_context(transcriber, audio) as context:
        return _embed_speakers(context, speech, _MAX_EMBEDDED_SECONDS)


def _open_context(transcriber: Transcriber, audio: AudioSource) -> AbstractContextManager[PipelineContext]:
    return transcriber.open_context(audio, Options(voice_model=transcriber.options.voice_model), "")


def _embed_speakers(
    context: PipelineContext, speech: Iterable[tuple[str, int, Interval]], max_seconds: float = np.inf
) -> dict[str, SpeakerEmbedding]:
    """Embed each speaker from their longest (speaker, channel, interval) entries, up to about `max_seconds`."""
    intervals, seconds = defaultdict(list), defaultdict[str, float](float)
    for speaker, channel, (start, end) in sorted(speech, key=lambda entry: entry[2][0] - entry[2][1]):
        if seconds[speaker] < max_seconds:
            intervals[speaker, channel].append((start, end))
            seconds[speaker] += end - start
    diarization = encode_speaker_intervals(context, intervals)
    return diarization.embed_speakers(context.recording, context.config.embedding_model)
