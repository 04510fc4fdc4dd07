"""Recognition windows that each hold one speaker's speech, with the pauses cut out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from rolecall.asr import AsrModel, LowerOutput
from rolecall.audio import Recording
from rolecall.audio.levels import dilate_mask, find_runs
from rolecall.audio.timeline import Interval
from rolecall.diarization import ChannelAnalysis, SpeakerTrack
from rolecall.diarization.frames import (
    compute_frame_power,
    split_into_windows,
    to_mask,
    to_timeline,
)
from rolecall.utils.arrays import Bools
from rolecall.utils.spill import SpillFile


@dataclass(frozen=True, slots=True)
class WindowConfig:
    padding_frames: int = 3
    """Kept on each side of a speaker's speech, as far as nobody else speaks there."""
    forced_padding_frames: int = 1
    """Kept even where somebody else speaks."""
    max_window_frames: int = 360
    min_solo_frames: int = 6
    """A mostly overlapped interval with fewer frames of its own is not decoded: it would give the other's words."""


@dataclass(frozen=True, slots=True)
class SpeakerWindow:
    speaker: str
    lower_output: LowerOutput


def splice_speaker_windows(
    analysis: ChannelAnalysis,
    track: SpeakerTrack,
    all_tracks: Sequence[SpeakerTrack],
    spill: SpillFile,
    config: WindowConfig,
) -> list[LowerOutput]:
    """Gather the frames of `track` from the channel's lower-block outputs, so that no audio is encoded twice."""
    frame_count = len(analysis.power)
    speaker_mask = to_mask(track.intervals, frame_count)
    other_tracks = [other for other in all_tracks if other is not track and other.channel == track.channel]
    others_mask = to_mask((interval for other in other_tracks for interval in other.intervals), frame_count)
    for start, end in find_runs(speaker_mask):
        if (~others_mask[start:end]).sum() < config.min_solo_frames and others_mask[start:end].mean() > 0.5:
            speaker_mask[start:end] = False
    selected = _add_padding(speaker_mask, others_mask, config)
    windows = split_into_windows(analysis.frames[selected[analysis.frames]], analysis.power, config.max_window_frames)
    return [
        LowerOutput(track.channel, to_timeline(frames), spill.put(analysis.read_lower_output(frames)))
        for frames in windows
    ]


def encode_intervals(
    model: AsrModel,
    recording: Recording,
    channel: int,
    intervals: Iterable[Interval],
    spill: SpillFile,
    config: WindowConfig = WindowConfig(),
) -> list[LowerOutput]:
    """Join one speaker's `intervals` of `channel` into windows, and run the lower blocks on them."""
    if channel not in recording.channels:
        return []
    power = compute_frame_power(recording, channel)
    frames = np.flatnonzero(dilate_mask(to_mask(intervals, len(power)), config.padding_frames, config.padding_frames))
    timelines = map(to_timeline, split_into_windows(frames, power, config.max_window_frames))
    return list(model.encode_lower((recording.read_window(channel, timeline) for timeline in timelines), spill))


def _add_padding(speaker_mask: Bools, others_mask: Bools, config: WindowConfig) -> Bools:
    padded = dilate_mask(speaker_mask, config.forced_padding_frames, config.forced_padding_frames)
    for _ in range(config.padding_frames - config.forced_padding_frames):
        padded |= dilate_mask(padded, 1, 1) & ~others_mask
    return padded
