"""The default diarizer: neural segmentation, clustering of embeddings, and removal of background talk."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from rolecall.diarization.analysis import ChannelAnalysis
from rolecall.diarization.assignment import assign_frames, compute_segment_embeddings
from rolecall.diarization.background import BackgroundConfig, VoiceCluster, find_background, find_stray_segments
from rolecall.diarization.clustering import (
    ClusteringConfig,
    Partition,
    SegmentEmbeddings,
    build_hierarchy,
    compute_distance_scale,
    select_partition,
    select_partition_with_pair_prior,
)
from rolecall.diarization.diarizer import SpeakerCount, SpeakerTrack
from rolecall.diarization.embedding import normalize_rows
from rolecall.diarization.frames import measure_level_db, split_into_windows, to_intervals
from rolecall.diarization.segmentation import CHUNK_FRAMES
from rolecall.diarization.ward import cluster_by_ward, sum_by_label
from rolecall.utils.arrays import Bools, Floats, Ints


@dataclass(frozen=True, slots=True)
class _ChannelClusters:
    """One channel's segments, divided into background clusters and a foreground that is yet to be clustered."""

    analysis: ChannelAnalysis
    segments: SegmentEmbeddings
    segment_levels_db: Floats
    foreground: Ints
    background: list[Ints]
    """The segment indices of each background cluster."""


@dataclass(frozen=True, slots=True)
class NeuralDiarizer:
    clustering: ClusteringConfig = field(default_factory=ClusteringConfig)
    background: BackgroundConfig = field(default_factory=BackgroundConfig)
    min_segment_seconds: tuple[float, float] = (0.5, 0.9)
    channel_speech_seconds: tuple[float, float] = (60.0, 300.0)
    """Shorter segments are assigned to clusters but do not form them. The limit rises with the channel's speech."""
    min_speaker_seconds: float = 1.8
    min_speaker_fraction: float = 0.012
    max_required_seconds: float = 30.0
    """A speaker needs `min_speaker_seconds`, or `min_speaker_fraction` of the channel's speech up to this."""
    min_side_speaker_seconds: float = 6.0
    min_side_log_odds: float = 4.0
    """Where each side of a call has a channel, a second speaker on one side needs this much speech and evidence."""
    pair_prior_log_odds: float = 1.5
    max_pair_prior_seconds: float = 120.0
    """A single channel with less speech than this is most often a call between two people."""
    crowded_channel_speakers: int = 5
    crowded_window_speakers: float = 3.0
    """With this many voices in a channel, and in its average window, each turn is embedded again on its own."""
    max_crowded_speaker_seconds: float = 60.0
    """With more speech for each speaker, the windows' effects average out."""
    max_turn_pause_frames: int = 6

    def diarize(self, channels: Sequence[ChannelAnalysis], count: SpeakerCount) -> list[SpeakerTrack]:
        if not channels:
            return []
        speech = [channel.segmentation.count_speakers() > 0.5 for channel in channels]
        separated = [
            self._separate_background(channel, speech[:index] + speech[index + 1 :], count.minimum - len(channels) + 1)
            for index, channel in enumerate(channels)
        ]
        partitions = self._choose_partitions(separated, count)
        speaker_indices = iter(_number_speakers(separated, partitions, count))
        tracks = []
        for channel, partition in zip(separated, partitions, strict=True):
            members = [channel.foreground[partition.labels == label] for label in range(partition.cluster_count)]
            active = assign_frames(
                channel.analysis, channel.segments, channel.segment_levels_db, members + channel.background
            )
            masks = [*active[: len(members)], active[len(members) :].any(axis=0)]
            speakers = [*(next(speaker_indices) for _ in members), None]
            tracks += [
                SpeakerTrack(speaker, channel.analysis.channel, to_intervals(mask))
                for speaker, mask in zip(speakers, masks, strict=True)
                if mask.any()
            ]
        return tracks

    def _separate_background(
        self, analysis: ChannelAnalysis, other_channels_speech: list[Bools], min_count: int
    ) -> _ChannelClusters:
        """Cluster all voices, however brief, and mark the background, leaving at least `min_count` others."""
        analysis = self.separate_crowded_turns(analysis)
        segments, usable, labels = self._cluster_all_voices(analysis)
        levels_db = np.array([measure_level_db(analysis.power[frames]) for frames in analysis.segments])
        members = [usable[labels == label] for label in range(labels.max() + 1)]
        centroids = normalize_rows(sum_by_label(segments.statistics[usable], labels)[:, :-1])
        voices = []
        for indices, centroid, active in zip(
            members, centroids, assign_frames(analysis, segments, levels_db, members), strict=True
        ):
            core = np.zeros_like(active)
            core[np.concatenate([analysis.segments[index] for index in indices])] = True
            voices.append(VoiceCluster(active | core, core, measure_level_db(analysis.power[core]), centroid))
        other_active = np.logical_or.reduce(other_channels_speech) if other_channels_speech else None
        distance_scale = compute_distance_scale(segments.select(usable), self.clustering)
        is_background = find_background(voices, other_active, distance_scale, self.background)
        if other_active is None:
            for index in sorted(np.flatnonzero(is_background), key=lambda index: -voices[index].level_db):
                is_background[index] = np.count_nonzero(~is_background) >= min_count
        foreground = usable[~is_background[labels]]
        background = [members[index] for index in np.flatnonzero(is_background)]
        participants = [voices[index] for index in np.flatnonzero(~is_background)]
        directions = normalize_rows(segments.statistics[:, :-1])
        is_stray = find_stray_segments(levels_db, directions, participants, distance_scale, self.background)
        if is_stray[foreground].any() and not is_stray[foreground].all():
            background.append(foreground[is_stray[foreground]])
            foreground = foreground[~is_stray[foreground]]
        return _ChannelClusters(analysis, segments, levels_db, foreground, background)

    def find_usable_segments(self, segments: SegmentEmbeddings) -> Ints:
        """Return the indices of the segments that are long enough to form clusters."""
        seconds = segments.statistics[:, -1]
        limit = np.interp(seconds.sum(), self.channel_speech_seconds, self.min_segment_seconds)
        return np.flatnonzero(seconds >= min(float(limit), float(seconds.max()) / 2))

    def _cluster_all_voices(self, analysis: ChannelAnalysis) -> tuple[SegmentEmbeddings, Ints, Ints]:
        """Return the segments' embeddings, the indices of those that are long enough, and the clusters of these."""
        segments = compute_segment_embeddings(analysis)
        usable = self.find_usable_segments(segments)
        hierarchy = build_hierarchy(segments.select(usable), self.clustering)
        return segments, usable, hierarchy[select_partition(hierarchy)].labels

    def separate_crowded_turns(self, analysis: ChannelAnalysis) -> ChannelAnalysis:
        """Embed each turn again on its own, if the windows hold so many voices that the encoder blurs similar ones."""
        segments, usable, labels = self._cluster_all_voices(analysis)
        windows = segments.window_indices[usable].tolist()
        speakers_per_window = len({*zip(windows, labels.tolist(), strict=True)}) / len({*windows})
        is_crowded = speakers_per_window >= self.crowded_window_speakers
        speaker_count = labels.max() + 1
        is_sparse = segments.statistics[:, -1].sum() < self.max_crowded_speaker_seconds * speaker_count
        if not (is_crowded and is_sparse and speaker_count >= self.crowded_channel_speakers and segments.is_contextual):
            return analysis
        starts, ends = np.array([analysis.segments[index][[0, -1]] for index in usable]).T
        is_new_turn = (starts[1:] - ends[:-1] > self.max_turn_pause_frames) | (np.diff(labels) != 0)
        firsts = np.flatnonzero(np.append(True, is_new_turn))
        bounds = zip(starts[firsts], ends[np.append(firsts[1:], len(usable)) - 1], strict=True)
        turns = (analysis.frames[slice(*analysis.find_rows(np.array([start, end + 1])))] for start, end in bounds)
        parts = [part for frames in turns for part in split_into_windows(frames, analysis.power, CHUNK_FRAMES)]
        return analysis.embed_separately(parts)

    def _choose_partitions(self, channels: list[_ChannelClusters], count: SpeakerCount) -> list[Partition]:
        """Take each channel's likeliest partition, then split or merge where it costs least until `count` holds."""
        is_single_channel = len(channels) == 1
        min_seconds = self.min_speaker_seconds if is_single_channel else self.min_side_speaker_seconds
        hierarchies = []
        for channel in channels:
            segments = channel.segments.select(channel.foreground)
            relative = min(
                self.min_speaker_fraction * float(segments.statistics[:, -1].sum()), self.max_required_seconds
            )
            hierarchies.append(build_hierarchy(segments, self.clustering, max(min_seconds, relative), count.minimum))
        if not is_single_channel:
            chosen = [select_partition(hierarchy, self.min_side_log_odds) for hierarchy in hierarchies]
        elif channels[0].segments.statistics[channels[0].foreground, -1].sum() < self.max_pair_prior_seconds:
            chosen = [select_partition_with_pair_prior(hierarchies[0], self.pair_prior_log_odds)]
        else:
            chosen = [select_partition(hierarchies[0])]

        def count_speakers() -> int:
            return sum(hierarchy[index].cluster_count for hierarchy, index in zip(hierarchies, chosen, strict=True))

        while count_speakers() < count.minimum and (
            divisible := [channel for channel, index in enumerate(chosen) if index + 1 < len(hierarchies[channel])]
        ):
            chosen[max(divisible, key=lambda channel: hierarchies[channel][chosen[channel] + 1].log_odds)] += 1
        while count.maximum and count_speakers() > max(count.maximum, len(channels)):
            chosen[min(range(len(chosen)), key=lambda channel: hierarchies[channel][chosen[channel]].log_odds)] -= 1
        return [hierarchy[index] for hierarchy, index in zip(hierarchies, chosen, strict=True)]


def _number_speakers(channels: list[_ChannelClusters], partitions: list[Partition], count: SpeakerCount) -> list[int]:
    """Return each cluster's speaker. Channels share a speaker only if there are more channels than speakers allowed."""
    if count.maximum is None or count.maximum >= len(channels):
        return list(range(sum(partition.cluster_count for partition in partitions)))
    sums = np.array([channel.segments.statistics[channel.foreground].sum(axis=0) for channel in channels])
    return [int(speaker) for speaker in cluster_by_ward(sums, count.maximum)]
