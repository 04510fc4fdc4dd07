"""From the speakers' lattices to the transcript: roles, rescoring and words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from rolecall.audio.timeline import Interval
from rolecall.lattice import Lattice
from rolecall.personalization.adapted_lm import build_speaker_lms
from rolecall.personalization.speaker_models import SpeakerModels
from rolecall.personalization.training_text import is_english
from rolecall.pipeline.context import RecordingContext
from rolecall.pipeline.speakers import Diarization
from rolecall.pipeline.speech import RecognizedSpeech
from rolecall.pipeline.turns import TurnSpan, build_first_pass_segments, build_turns
from rolecall.roles import Pack, assign_roles
from rolecall.roles.labelling import RoleAssignment
from rolecall.transcript import BACKGROUND, Speaker, Transcript
from rolecall.vocabulary import respell_terms


@dataclass(frozen=True, slots=True)
class TurnLattices:
    """All that finalization needs from the earlier stages. It refers to no encoder output."""

    spans: Sequence[TurnSpan]
    lattices: Sequence[Lattice]
    """One for each of `spans`."""
    background_spans: Sequence[TurnSpan]
    background_lattices: Sequence[Lattice]
    intervals: Mapping[str, tuple[Interval, ...]]
    """By speaker."""
    is_given: bool
    """Whether the spans are the user's segments."""
    language: str | None
    notes: tuple[str, ...]

    @property
    def speakers(self) -> list[str]:
        """The labels, in the order of `Transcript.speakers`."""
        return list(dict.fromkeys(span.speaker for span in (*self.spans, *self.background_spans)))


def collect_lattices(diarization: Diarization, speech: RecognizedSpeech) -> TurnLattices:
    is_given = diarization.has_given_labels
    spans = [span for span in speech.spans if is_given or span.speaker != BACKGROUND]
    background_spans = [span for span in speech.spans if not is_given and span.speaker == BACKGROUND]
    return TurnLattices(
        spans,
        [span.build_lattice(speech.utterances) for span in spans],
        background_spans,
        [span.build_lattice(speech.utterances) for span in background_spans],
        {label: diarization.list_reported_intervals(old_label) for old_label, label in speech.labels.items()},
        is_given,
        speech.language,
        diarization.notes,
    )


def build_transcript(
    context: RecordingContext, speech: TurnLattices, models: Mapping[str, SpeakerModels]
) -> Transcript:
    """Return the transcript, before redaction and before the library's names replace its speakers' labels."""
    recording = context.recording
    assignment, pack = _assign_roles(context, speech, models)
    turns = build_turns(speech.spans, assignment.lattices, assignment.roles, recording, is_given=speech.is_given)
    speakers = assignment.speakers
    if spans := speech.background_spans:
        turns += build_turns(spans, speech.background_lattices, [None] * len(spans), recording, is_given=False)
        turns = tuple(sorted(turns, key=lambda turn: turn.start))
        speakers += (Speaker(BACKGROUND),)
    english = is_english(speech.language)
    turns = tuple(
        replace(turn, words=respell_terms(turn.words, models[turn.speaker].terms, english=english)) for turn in turns
    )
    speakers = tuple(replace(speaker, intervals=speech.intervals[speaker.name]) for speaker in speakers)
    notes, pack_name = (*recording.notes, *speech.notes), pack.name if pack else None
    return Transcript(context.name, recording.duration, turns, speakers, speech.language, pack_name, notes)


def _assign_roles(
    context: RecordingContext, speech: TurnLattices, models: Mapping[str, SpeakerModels]
) -> tuple[RoleAssignment, Pack | None]:
    """Assign roles, and rescore each turn with its role's language model and the learned ones."""
    config = context.config
    first_pass = build_first_pass_segments(speech.spans, speech.lattices)
    pack = config.role_config.select_pack(first_pass)
    speaker_lms = build_speaker_lms(
        config.corpus_lms,
        context.recording.digest,
        first_pass if is_english(speech.language) else (),
        {speaker: own.training_text for speaker, own in models.items() if own.uses_language},
        retrieve_similar=config.options.similar_calls,
    )
    fixed_roles = config.role_config.get_fixed_roles(speech.spans, context.recording)
    past_roles = {speaker: speaker_models.role_counts for speaker, speaker_models in models.items()}
    assignment = assign_roles(first_pass, pack, speech.lattices, fixed=fixed_roles, past=past_roles, extras=speaker_lms)
    return assignment, pack
