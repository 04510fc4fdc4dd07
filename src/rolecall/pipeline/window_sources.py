"""The first stage: running the encoder's lower blocks, and dividing their output into each speaker's windows."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from rolecall.audio.timeline import Interval
from rolecall.diarization import analyze_recording
from rolecall.pipeline.context import PipelineContext
from rolecall.pipeline.speakers import Diarization
from rolecall.pipeline.suppression import suppress_background
from rolecall.pipeline.turns import TurnSpan
from rolecall.pipeline.windows import SpeakerWindow, WindowConfig, encode_intervals, splice_speaker_windows
from rolecall.transcript import BACKGROUND, Segment
from rolecall.utils.intervals import merge_intervals

type WindowSource = Callable[[PipelineContext], Diarization]

_MIN_NOTED_BACKGROUND_SECONDS = 1.0


def find_speaker_windows(context: PipelineContext) -> Diarization:
    """The default window source: the user's segments if the options have them, and otherwise the diarizer."""
    segments = context.config.segments
    return _diarize(context) if segments is None else _encode_given_segments(context, segments)


def encode_speaker_intervals(
    context: PipelineContext, intervals: Mapping[tuple[str, int], Sequence[Interval]]
) -> Diarization:
    """Join known `intervals`, which are by speaker and channel, into windows."""
    windows = [
        SpeakerWindow(speaker, output)
        for (speaker, channel), speech in intervals.items()
        for output in encode_intervals(context.model, context.recording, channel, speech, context.spill)
    ]
    return Diarization(windows, {key: merge_intervals(speech) for key, speech in intervals.items()})


def _diarize(context: PipelineContext) -> Diarization:
    config, recording, spill = context.config, context.recording, context.spill
    analyses = analyze_recording(context.model, recording, config.embedding_model, spill, context.report_progress)
    tracks = config.diarizer.diarize(analyses, config.speaker_count)
    sources = [
        (analysis, track, tracks) for analysis in analyses for track in tracks if track.channel == analysis.channel
    ]
    gated = [suppress_background(analysis, tracks, spill) for analysis in analyses]
    if any(new is not old for new, old in zip(gated, analyses, strict=True)):
        tracks = config.diarizer.diarize(gated, config.speaker_count)
        sources = [source for source in sources if source[1].speaker is None] + [
            (analysis, track, tracks)
            for analysis in gated
            for track in tracks
            if track.speaker is not None and track.channel == analysis.channel
        ]
    windows, intervals, omitted_seconds = [], {}, 0.0
    for analysis, track, all_tracks in sources:
        if track.speaker is None and not config.options.keep_background:
            omitted_seconds += sum(end - start for start, end in track.intervals)
            continue
        speaker = BACKGROUND if track.speaker is None else f"cluster {track.speaker}"
        intervals[speaker, track.channel] = [(start, min(end, recording.duration)) for start, end in track.intervals]
        lower_outputs = splice_speaker_windows(analysis, track, all_tracks, spill, WindowConfig())
        windows += [SpeakerWindow(speaker, lower_output) for lower_output in lower_outputs]
    note = f"{omitted_seconds:.0f} s of background talk was left out; `keep_background` prints it"
    return Diarization(windows, intervals, notes=(note,) if omitted_seconds >= _MIN_NOTED_BACKGROUND_SECONDS else ())


def _encode_given_segments(context: PipelineContext, segments: Sequence[Segment]) -> Diarization:
    """Each segment is a window of its own, on the channel where its speaker has the most speech."""
    recording, by_speaker = context.recording, defaultdict(list)
    for segment in segments:
        by_speaker[segment.speaker].append((segment.start or 0.0, segment.end or 0.0))
    channels = {speaker: recording.find_dominant_channel(intervals) for speaker, intervals in by_speaker.items()}
    spans = [
        TurnSpan(segment.speaker, channels[segment.speaker], segment.start or 0.0, segment.end or 0.0, [])
        for segment in segments
    ]
    timelines = [
        (span, timeline)
        for span in sorted(spans, key=lambda span: (span.speaker, span.start))
        for timeline in recording.split_interval(span.channel, span.start, span.end)
    ]
    audio = (recording.read_window(span.channel, timeline) for span, timeline in timelines)
    windows: list[SpeakerWindow] = []
    for (span, _), output in zip(timelines, context.model.encode_lower(audio, context.spill), strict=True):
        span.utterance_indices.append(len(windows))
        windows.append(SpeakerWindow(span.speaker, output))
        context.report_progress(len(windows) / len(timelines))
    intervals = {(speaker, channels[speaker]): merge_intervals(speech) for speaker, speech in by_speaker.items()}
    return Diarization(windows, intervals, spans)
