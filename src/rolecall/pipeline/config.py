"""Options with their files read and checked, before any time is spent on audio."""

from collections.abc import Sequence
from dataclasses import dataclass

from rolecall.audio import Recording
from rolecall.diarization import (
    BicDiarizer,
    Diarizer,
    EmbeddingModel,
    NeuralDiarizer,
    SpeakerCount,
    load_embedding_model,
)
from rolecall.errors import AudioError
from rolecall.language.corpus_lm import CorpusLm
from rolecall.library import Library
from rolecall.pipeline.options import FilePath, Options
from rolecall.pipeline.roles import RoleConfig
from rolecall.pipeline.segments import load_given_segments
from rolecall.redaction import RedactionConfig, parse_kinds
from rolecall.transcript import Segment
from rolecall.vocabulary import TermList, get_term_list


@dataclass(frozen=True, slots=True)
class PipelineConfig:
    options: Options
    segments: Sequence[Segment] | None
    role_config: RoleConfig
    embedding_model: EmbeddingModel
    library: Library | None
    terms: TermList
    redaction: RedactionConfig | None
    corpus_lms: tuple[CorpusLm, ...] = ()
    """The learned models that all speakers share: the library's, and the caller's. Empty without `adapt`."""

    @classmethod
    def load(cls, options: Options, name: str, corpus_lm: CorpusLm | None = None) -> PipelineConfig:
        library = Library(options.library) if options.library else None
        shared_terms = library.load_shared_terms() if library and options.adapt else []
        corpus_lms = (library.load_corpus_lm() if library else None, corpus_lm) if options.adapt else ()
        return cls(
            options,
            segments=None if options.segments is None else load_given_segments(options.segments, name),
            role_config=RoleConfig.load(options),
            embedding_model=load_embedding_model(options.voice_model),
            library=library,
            terms=get_term_list(_load_terms(options.vocabulary)).with_terms(shared_terms),
            redaction=_load_redaction(options) if options.redact else None,
            corpus_lms=tuple(filter(None, corpus_lms)),
        )

    @property
    def diarizer(self) -> Diarizer:
        return BicDiarizer() if self.options.diarizer == "bic" else NeuralDiarizer()

    @property
    def speaker_count(self) -> SpeakerCount:
        options = self.options
        return SpeakerCount(options.speakers or options.min_speakers or 1, options.speakers or options.max_speakers)

    def check_recording(self, recording: Recording, name: str) -> None:
        """Raise AudioError if the options contradict `recording`."""
        roles = self.options.channel_roles
        if roles and len(roles) != recording.source_channel_count:
            raise AudioError(
                f"{name}: `channel_roles` names {len(roles)} roles, but the recording has"
                f" {recording.source_channel_count} channel(s); name one role for each channel, or leave the option out"
            )


def _load_redaction(options: Options) -> RedactionConfig:
    return RedactionConfig(parse_kinds(options.redact_only), tuple(_load_terms(options.redact_terms)))


def _load_terms(source: FilePath | Sequence[str] | None) -> list[str]:
    if source is None:
        return []
    from rolecall.formats.terms import load_terms  # slow to import

    return load_terms(source)
