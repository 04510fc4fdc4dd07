"""Enrolling one person's speech in a recording under a name."""

from collections.abc import Sequence
from itertools import count

from rolecall.audio import AudioSource, Recording
from rolecall.audio.timeline import Interval
from rolecall.errors import AudioError, FormatError
from rolecall.library import Library, Supervision, names
from rolecall.personalization.clean_speech import exclude_intervals
from rolecall.personalization.lessons import EnrollmentTarget
from rolecall.pipeline.context import PipelineContext
from rolecall.pipeline.finalization import build_transcript, collect_lattices
from rolecall.pipeline.options import FilePath
from rolecall.pipeline.profiles import load_speaker_models
from rolecall.pipeline.speakers import Diarization
from rolecall.pipeline.speech import recognize_speech
from rolecall.pipeline.transcriber import Transcriber
from rolecall.pipeline.window_sources import encode_speaker_intervals, find_speaker_windows
from rolecall.pipeline.windows import SpeakerWindow
from rolecall.teaching.contributions import open_builder
from rolecall.transcript import Segment, Transcript, Turn, Word, normalize_role

RECOMMENDED_ENROLLMENT_SECONDS = 10.0
"""A voice with less speech than this is often not identified."""
_MIN_DOMINANT_FRACTION = 0.9
"""A speaker with this fraction of a recording's speech is selected, and the others are excluded."""
_UNTIMED_WORD_SECONDS = 0.3


def add(
    transcriber: Transcriber,
    library: Library | FilePath,
    name: str,
    audio: AudioSource,
    segments: Sequence[Segment] | None = None,
    *,
    keep_features: bool = False,
    channel: int | None = None,
    role: str | None = None,
    group: bool = False,
) -> float:
    """Learn one person's speech in `audio` under `name`, and return its duration in seconds.

    Args:
        segments: The reference words, with or without times. If one of their speakers is `name`, that one is selected.
        keep_features: Whether the library keeps the speech as features, for fine-tuning once the file is gone.
        channel: Selects one of several speakers by channel, from 0.
        role: Selects one of several speakers by role.
        group: Learns all the selected speakers as one voice.

    Raises:
        AudioError: If the selection is not one person, or has no speech.
    """
    name = names.validate_name(name)
    with open_builder(transcriber, library, audio, keep_features) as builder:
        context, recording, label = builder.context, builder.context.recording, builder.path or builder.context.name
        channel_count = recording.source_channel_count
        if channel is not None and not 0 <= channel < channel_count:
            raise AudioError(f"{context.name}: has no channel {channel}; they count from 0 to {channel_count - 1}")
        reference, other_segments = _split_segments(segments or (), context, name, channel, role)
        if other_segments and all(segment.start is not None for segment in segments or ()):
            intervals, excluded = _to_intervals(reference, recording), _to_intervals(other_segments, recording)
            channel = recording.find_dominant_channel(intervals) if channel is None else channel
            windows = encode_speaker_intervals(context, {(name, channel): intervals}).windows
        else:
            windows, excluded = _select_speaker(context, name, label, channel, role, group=group)
        speech, language = builder.recognize(name, windows)
        speech = exclude_intervals(speech, excluded) if excluded else speech
        if not any(len(utterance.lattice.tokens) for utterance in speech):
            raise AudioError(f"{label}: no speech to learn from; give a recording in which {name} talks")
        if reference:
            transcript = Transcript(
                context.name, recording.duration, build_untimed_turns(reference, name), (), language
            )
            target = EnrollmentTarget(name, [name], Supervision.CORRECTED)
            contribution = builder.build_supervised(target, speech, transcript, reference)
        else:
            contribution = builder.build_unsupervised(name, speech, language)
        builder.store(context.name, [contribution], is_complete=False)
    return float(contribution.embedding[-1])


def build_untimed_turns(segments: Sequence[Segment], speaker: str) -> tuple[Turn, ...]:
    """Convert `segments` to turns of `speaker`, with synthetic times that only keep the words in order."""
    times = count(step=_UNTIMED_WORD_SECONDS)
    lines = [
        [Word(text, time := next(times), time + _UNTIMED_WORD_SECONDS) for text in segment.text.split()]
        for segment in segments
    ]
    return tuple(Turn(speaker, words[0].start, words[-1].end, tuple(words)) for words in lines if words)


def _select_speaker(
    context: PipelineContext, name: str, label: str, channel: int | None, role: str | None, *, group: bool
) -> tuple[Sequence[SpeakerWindow], list[Interval]]:
    """Diarize, and return the selected speaker's windows and the other speakers' intervals on the same channels."""
    diarization = find_speaker_windows(context)
    seconds = {
        speaker: sum(end - start for start, end in intervals)
        for (speaker, speaker_channel), intervals in diarization.intervals.items()
        if channel in (None, speaker_channel)
    }
    if role is not None:
        roles, expected = _find_roles(context, diarization), normalize_role(role)
        seconds = {
            speaker: total for speaker, total in seconds.items() if normalize_role(roles.get(speaker)) == expected
        }
        if roles and not seconds:
            found = ", ".join(sorted(set(filter(None, roles.values())))) or "none"
            raise AudioError(f"{label}: nobody has the role {role!r} (found: {found}); try `channel` or `roles`")
    if seconds and not group:
        dominant = max(seconds, key=seconds.__getitem__)
        if seconds[dominant] < _MIN_DOMINANT_FRACTION * sum(seconds.values()):
            raise AudioError(
                f"{label}: {len(seconds)} people speak; choose {name} with `channel` or `role`,"
                " or give `group` to learn them all as one voice"
            )
        seconds = {dominant: seconds[dominant]}
    windows = [window for window in diarization.windows if window.speaker in seconds]
    channels = {window.lower_output.channel for window in windows}
    return windows, [
        interval
        for (speaker, speaker_channel), intervals in diarization.intervals.items()
        if speaker not in seconds and speaker_channel in channels
        for interval in intervals
    ]


def _find_roles(context: PipelineContext, diarization: Diarization) -> dict[str, str | None]:
    """Return the role of each speaker who has words, by the labels of `diarization`."""
    models = load_speaker_models(context, diarization, {})
    speech = recognize_speech(context, diarization, models)
    transcript = build_transcript(context, collect_lattices(diarization, speech), speech.relabel(models))
    roles = {speaker.name: speaker.role for speaker in transcript.speakers}
    return {old_label: roles[label] for old_label, label in speech.labels.items() if label in roles}


def _split_segments(
    segments: Sequence[Segment], context: PipelineContext, name: str, channel: int | None, role: str | None
) -> tuple[list[Segment], list[Segment]]:
    """Return the segments that are learned under `name`, and those of other speakers."""
    recording, speakers = context.recording, {segment.speaker for segment in segments} - {""}
    is_timed = all(segment.start is not None for segment in segments)

    def list_segments(labels: set[str]) -> list[Segment]:
        return [segment for segment in segments if segment.speaker in labels]

    selected = {speaker for speaker in speakers if names.normalize_name(speaker) == names.normalize_name(name)}
    if role is not None and not selected:
        expected = normalize_role(role)
        selected = {
            segment.speaker for segment in segments if normalize_role(segment.role or segment.speaker) == expected
        }
    if channel is not None and is_timed and not selected:
        intervals = {speaker: _to_intervals(list_segments({speaker}), recording) for speaker in speakers}
        selected = {speaker for speaker in speakers if recording.find_dominant_channel(intervals[speaker]) == channel}
    if len(speakers) > 1 and len(selected) != 1 and (channel is not None or role is not None):
        raise FormatError(
            f"{context.name}: cannot tell which of the transcript's speakers is {name}; give them that name in it"
        )
    if len(selected) != 1 or selected == speakers:
        return list(segments), []
    if not is_timed and channel is None and role is None:
        raise FormatError(
            f"{context.name}: the transcript has {name} and others, but no times to separate them by; add times"
        )
    return list_segments(selected), list_segments(speakers - selected)


def _to_intervals(segments: Sequence[Segment], recording: Recording) -> list[Interval]:
    return [(segment.start or 0.0, recording.duration if segment.end is None else segment.end) for segment in segments]
