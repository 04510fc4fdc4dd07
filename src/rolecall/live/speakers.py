"""Dividing each utterance among speakers, with their recent speech as the encoder's context."""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count, pairwise

import numpy as np

from rolecall.asr import FRAME_SECONDS, AsrModel
from rolecall.diarization import SpeakerEmbedding
from rolecall.diarization.embedding import compute_speech_weights
from rolecall.diarization.segmentation import CHUNK_FRAMES, LOCAL_SPEAKERS, MIN_CHANGE_VOTE, segment_channel
from rolecall.live.clips import FrameClip
from rolecall.live.clustering import ChannelClustering, OnlineClusteringConfig, SpeakerVote, VoiceSegment
from rolecall.pipeline.config import PipelineConfig
from rolecall.utils.arrays import Floats, Ints


@dataclass(frozen=True, slots=True)
class TrackingConfig:
    clustering: OnlineClusteringConfig = field(default_factory=OnlineClusteringConfig)
    context_frames: int = 38
    """For each of the two latest speakers. A lone speaker gets twice as many, except on a side of a call."""
    min_context_frames: int = 12
    side_window_frames: int = 56
    """On a side of a call, the context shrinks to `min_context_frames` to keep the window this short."""
    history_runs: int = 8
    segment_frames: int = 25
    """A side of a call is not segmented by the model, but divided evenly into segments of at most this length."""
    min_run_frames: int = 6
    """A change of local speaker within one cluster starts a run only if both parts are this long."""
    window_seconds: float = 27.0
    """Segments within this much speech count as one encoder window in the clustering score."""


@dataclass(frozen=True, slots=True, eq=False)
class SpeakerRun:
    """A contiguous part of an utterance that has one speaker."""

    votes: Sequence[SpeakerVote]
    embedding: SpeakerEmbedding | None
    """For identification; None without a library."""

    @property
    def speaker(self) -> int:
        """The speaker with the most speech in the run. It may change whenever the channel is clustered again."""
        seconds: Counter[int] = Counter()
        for vote in self.votes:
            seconds[vote.speaker] += round(1000 * vote.seconds)
        return seconds.most_common(1)[0][0]


@dataclass(frozen=True, slots=True)
class DiarizedWindow:
    """Context followed by one utterance. The slices index the rows of `clip` and `intermediate`."""

    clip: FrameClip
    intermediate: Floats
    context: Sequence[tuple[SpeakerRun, slice]]
    runs: Sequence[tuple[SpeakerRun, slice]]


class SpeakerTracker:
    def __init__(self, model: AsrModel, pipeline: PipelineConfig, channel_count: int, config: TrackingConfig) -> None:
        self._model, self._pipeline, self._config = model, pipeline, config
        is_calibrated = pipeline.embedding_model.is_calibrated
        channels = range(channel_count)
        self._clusterings = [ChannelClustering(config.clustering, is_calibrated=is_calibrated) for _ in channels]
        self._histories = [deque[tuple[SpeakerRun, FrameClip]](maxlen=config.history_runs) for _ in channels]
        self._speech_seconds = [0.0 for _ in channels]
        self._speaker_channels: dict[int, int] = {}
        self._chunk_count = 0

    def get_latest_speech(self, channel: int) -> tuple[SpeakerRun, FrameClip] | None:
        history = self._histories[channel]
        return history[-1] if history else None

    def diarize_utterance(self, utterance: FrameClip, *, is_side: bool) -> DiarizedWindow:
        """Encode, segment and cluster `utterance`. `is_side` says that the other channel has speech too."""
        channel, embedding_model = utterance.channel, self._pipeline.embedding_model
        context = self._select_context(utterance, is_side)
        clip = FrameClip.concatenate([*(part for _, part in context), utterance])
        offsets = np.cumsum([0, *(len(part) for _, part in context)]).tolist()
        samples = clip.to_window().samples
        intermediate = self._model.encode_samples(samples)
        weights = compute_speech_weights(samples, len(clip))

        segment_rows, local_speakers, changes = self._segment_utterance(clip, offsets[-1], is_side)
        coarse, fine = embedding_model.embed_frames(intermediate, samples, np.array([rows[0] for rows in segment_rows]))
        window_index = int(self._speech_seconds[channel] / self._config.window_seconds)
        self._speech_seconds[channel] += FRAME_SECONDS * len(utterance)
        segments = []
        for rows, local in zip(segment_rows, local_speakers, strict=True):
            seconds = FRAME_SECONDS * weights[rows]
            statistics, vote = np.append(seconds @ coarse[rows], seconds.sum()), SpeakerVote(float(seconds.sum()))
            segments.append(
                VoiceSegment(clip.frames[rows], statistics, seconds @ fine[rows], window_index, local, vote)
            )
        self._cluster_segments(channel, segments, is_side)

        runs = []
        for members, span in self._group_segments(segments, segment_rows, changes, clip.power, offsets[-1]):
            embedding = None
            if self._pipeline.library is not None:
                is_selected = np.isin(np.arange(len(clip)), np.concatenate(segment_rows[members]))
                statistics = embedding_model.accumulate(intermediate, samples, is_selected * weights)
                embedding = SpeakerEmbedding(embedding_model.identity, statistics)
            runs.append((SpeakerRun([segment.vote for segment in segments[members]], embedding), span))
        self._histories[channel].extend((run, clip[np.arange(span.start, span.stop)]) for run, span in runs)
        spans = (slice(*bounds) for bounds in pairwise(offsets))
        return DiarizedWindow(clip, intermediate, list(zip((run for run, _ in context), spans, strict=True)), runs)

    def _select_context(self, utterance: FrameClip, is_side: bool) -> list[tuple[SpeakerRun, FrameClip]]:
        config = self._config
        history = [(run, part[part.frames < utterance.frames[0]]) for run, part in self._histories[utterance.channel]]
        speakers = list(dict.fromkeys(run.speaker for run, _ in reversed(history)))[: 1 if is_side else 2]
        if is_side:
            share = min(
                max(config.side_window_frames - len(utterance), config.min_context_frames), config.context_frames
            )
        else:
            share = 2 * config.context_frames // max(len(speakers), 1)
        remaining, context = dict.fromkeys(speakers, share), []
        for run, part in reversed(history):
            if len(part) and remaining.get(run.speaker, 0) >= config.min_run_frames:
                context.append((run, part[-remaining[run.speaker] :]))
                remaining[run.speaker] -= len(part)
        return context[::-1]

    def _segment_utterance(
        self, clip: FrameClip, first_row: int, is_side: bool
    ) -> tuple[list[Ints], list[tuple[int, int]], list[bool]]:
        """Return the rows of each segment from `first_row`, its local speakers, and whether it follows a change."""
        first_speaker = self._chunk_count * LOCAL_SPEAKERS
        if not is_side and self._pipeline.speaker_count.maximum != 1:
            rows = np.arange(max(min(first_row, len(clip) - CHUNK_FRAMES), 0), len(clip))
            segmentation = segment_channel(clip, clip.channel, rows, len(clip), CHUNK_FRAMES // 2, map)
            self._chunk_count += len(segmentation.frames)
            for earlier in self._clusterings[clip.channel].segments:
                shared_rows = rows[np.isin(clip.frames[rows], earlier.frames)]
                if 2 * len(shared_rows) > len(earlier.frames):
                    local = first_speaker + segmentation.find_local_speakers(shared_rows)[0]
                    earlier.local_speakers = earlier.local_speakers[0], local
            found = (segment[segment >= first_row] for segment in segmentation.find_single_speaker_segments())
            if segments := [segment for segment in found if len(segment)]:
                pairs = map(segmentation.find_local_speakers, segments)
                is_change = segmentation.estimate_speaker_changes() > MIN_CHANGE_VOTE
                changes = [bool(is_change[segment[0]]) for segment in segments]
                return segments, [(first_speaker + first, first_speaker + last) for first, last in pairs], changes
        rows = np.arange(first_row, len(clip))
        segments = np.array_split(rows, -(-len(rows) // self._config.segment_frames))
        local = self._chunk_count * LOCAL_SPEAKERS
        self._chunk_count += 1
        return segments, [(local, local)] * len(segments), [False] * len(segments)

    def _cluster_segments(self, channel: int, segments: Sequence[VoiceSegment], is_side: bool) -> None:
        clustering = self._clusterings[channel]
        other_count = sum(len(other.speakers) for other in self._clusterings if other is not clustering)
        max_count = self._pipeline.speaker_count.maximum or len(clustering.segments) + len(segments) + other_count
        allocate = partial(self._allocate_speaker, channel)
        clustering.add_segments(segments, allocate, max_count - other_count, is_side=is_side)

    def _allocate_speaker(self, channel: int) -> int:
        """Return the lowest free number. A number that a merge has freed is reused only on its own channel."""
        in_use = self._clusterings[channel].speakers
        return next(
            number
            for number in count(1)
            if number not in in_use and self._speaker_channels.setdefault(number, channel) == channel
        )

    def _group_segments(
        self, segments: Sequence[VoiceSegment], rows: Sequence[Ints], changes: Sequence[bool], power: Floats, start: int
    ) -> list[tuple[slice, slice]]:
        """Return each run's segments and rows. The runs partition the rows from `start`, at minima of `power`."""
        firsts, boundaries, min_frames = [0], [start], self._config.min_run_frames
        for index in range(1, len(segments)):
            end, following = int(rows[index - 1][-1]), int(rows[index][0])
            is_long = min(end - rows[firsts[-1]][0], rows[-1][-1] - following) >= min_frames
            if segments[index].vote.speaker != segments[index - 1].vote.speaker or (changes[index] and is_long):
                firsts.append(index)
                boundaries.append(end + 1 + int(power[end + 1 : following + 1].argmin()))
        pairs = zip(pairwise([*firsts, len(segments)]), pairwise([*boundaries, len(power)]), strict=True)
        return [(slice(*members), slice(*span)) for members, span in pairs]
