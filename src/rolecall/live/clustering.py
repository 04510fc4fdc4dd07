"""Online speaker clustering: the offline clustering, repeated at each endpoint, under stable speaker numbers."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import scipy

from rolecall.diarization import NeuralDiarizer
from rolecall.diarization.clustering import Partition, SegmentEmbeddings, build_hierarchy
from rolecall.diarization.embedding import normalize_rows
from rolecall.diarization.segmentation import LOCAL_SPEAKERS
from rolecall.diarization.ward import renumber_labels, sum_by_label
from rolecall.utils.arrays import Floats, Ints


@dataclass(frozen=True, slots=True)
class OnlineClusteringConfig:
    diarizer: NeuralDiarizer = field(default_factory=NeuralDiarizer)
    """Supplies the score and the minimum durations."""
    third_speaker_nats: float = 1.5
    """Most conversations have two speakers, so each further one needs these log odds."""
    hysteresis_nats: float = 2.0
    """Speakers that are already distinct stay so until their log odds are this far under the threshold."""
    max_speaker_segments: int = 60
    """A speaker's older segments are no longer clustered or revised, which bounds time and memory."""


@dataclass(slots=True, eq=False)
class SpeakerVote:
    """The current speaker of one segment. It outlives the segment's embeddings."""

    seconds: float
    speaker: int = 0
    """Counts from 1. It is 0 until the segment is first clustered."""


@dataclass(slots=True, eq=False)
class VoiceSegment:
    """At most a few seconds of one speaker. `SegmentEmbeddings` describes the fields."""

    frames: Ints
    statistics: Floats
    fine_sum: Floats
    window_index: int
    local_speakers: tuple[int, int]
    vote: SpeakerVote


class ChannelClustering:
    """The recent segments of one channel."""

    def __init__(self, config: OnlineClusteringConfig, *, is_calibrated: bool) -> None:
        self.segments: list[VoiceSegment] = []
        self._config, self._is_calibrated = config, is_calibrated

    @property
    def speakers(self) -> set[int]:
        return {segment.vote.speaker for segment in self.segments} - {0}

    def add_segments(
        self, segments: Sequence[VoiceSegment], allocate_speaker: Callable[[], int], max_count: int, *, is_side: bool
    ) -> None:
        """Cluster `segments` with the earlier ones into at most `max_count` speakers, and update every vote.

        `is_side` says that another channel has speech too. A second speaker on one side of a call needs more evidence.
        """
        self.segments += segments
        labels = self._cluster_segments(max_count, is_side)
        numbers = self._match_clusters(labels)
        for segment, label in zip(self.segments, labels.tolist(), strict=True):
            segment.vote.speaker = numbers.get(label, 0)
        for segment, label in zip(self.segments, labels.tolist(), strict=True):
            if label not in numbers:
                numbers[label] = allocate_speaker()
            segment.vote.speaker = numbers[label]
        by_speaker = defaultdict(list)
        for segment in self.segments:
            by_speaker[segment.vote.speaker].append(segment)
        kept = {segment for group in by_speaker.values() for segment in group[-self._config.max_speaker_segments :]}
        self.segments = [segment for segment in self.segments if segment in kept]

    def _cluster_segments(self, max_count: int, is_side: bool) -> Ints:
        diarizer, embeddings = self._config.diarizer, self._stack_embeddings()
        min_seconds = diarizer.min_side_speaker_seconds if is_side else diarizer.min_speaker_seconds
        speaker_count = len(self.speakers)
        if max_count <= 1 or (speaker_count <= 1 and embeddings.statistics[:, -1].sum() < 2 * min_seconds):
            return np.zeros(len(self.segments), np.intp)
        usable = diarizer.find_usable_segments(embeddings)

        def is_supported(partition: Partition) -> bool:
            mono_threshold = self._config.third_speaker_nats if partition.cluster_count > 2 else 0.0
            threshold = diarizer.min_side_log_odds if is_side else mono_threshold
            margin = self._config.hysteresis_nats if partition.cluster_count <= speaker_count else 0.0
            is_large = np.bincount(partition.labels, embeddings.statistics[usable, -1]).min() >= min_seconds
            return partition.cluster_count <= max_count and partition.log_odds > threshold - margin and is_large

        hierarchy = build_hierarchy(embeddings.select(usable), diarizer.clustering, min_seconds)
        partition = next(filter(is_supported, reversed(hierarchy)), hierarchy[0])
        centroids = normalize_rows(sum_by_label(embeddings.statistics[usable], partition.labels)[:, :-1])
        labels: Ints = (embeddings.statistics[:, :-1] @ centroids.T).argmax(axis=1)
        labels[usable] = partition.labels
        return labels

    def _match_clusters(self, labels: Ints) -> dict[int, int]:
        """Map clusters to existing speakers. After a split, the part that spoke earliest keeps the number."""
        speakers = sorted(self.speakers)
        overlaps, elapsed = np.zeros((labels.max() + 1, len(speakers))), dict.fromkeys(speakers, 1.0)
        for label, vote in zip(labels, (segment.vote for segment in self.segments), strict=True):
            if vote.speaker:
                elapsed[vote.speaker] += vote.seconds
                overlaps[label, speakers.index(vote.speaker)] += vote.seconds / elapsed[vote.speaker]
        rows, columns = scipy.optimize.linear_sum_assignment(overlaps, maximize=True)
        return {int(row): speakers[column] for row, column in zip(rows, columns, strict=True) if overlaps[row, column]}

    def _stack_embeddings(self) -> SegmentEmbeddings:
        segments = self.segments
        chunks, local_indices = np.divmod(np.array([segment.local_speakers for segment in segments]), LOCAL_SPEAKERS)
        return SegmentEmbeddings(
            statistics=np.array([segment.statistics for segment in segments]),
            fine_sums=np.array([segment.fine_sum for segment in segments]),
            window_indices=renumber_labels(np.array([segment.window_index for segment in segments])),
            local_speakers=renumber_labels(chunks) * LOCAL_SPEAKERS + local_indices,
            is_contextual=self._is_calibrated,
            is_calibrated=self._is_calibrated,
        )
