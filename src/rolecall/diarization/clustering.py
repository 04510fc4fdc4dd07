"""Agglomerative clustering of segment embeddings, with a fitted score for whether two clusters are two speakers."""

from dataclasses import dataclass, replace

import numpy as np

from rolecall.diarization.embedding import normalize_rows
from rolecall.diarization.segmentation import LOCAL_SPEAKERS
from rolecall.diarization.ward import cluster_by_ward, renumber_labels, sum_by_label
from rolecall.utils.arrays import Floats, Ints


@dataclass(frozen=True, slots=True)
class ClusteringConfig:
    """The log odds of two speakers are linear in six features; `training/speaker_clustering.py` fits the weights.

    They are log(1 - cosine) of the coarse and of the fine embeddings; log(seconds of the smaller cluster); the overlap
    of the clusters' distributions over encoder windows, since a voice varies more between windows; the segmentation
    model's votes; and 1.
    The last two weights are then set by the number of whole recordings that get the right count.
    """

    feature_weights: tuple[float, ...] = (5.27, 3.39, 2.56, 4.09, 3.0, 4.1)
    context_free_weights: tuple[float, ...] = (5.78, 4.9, 6.08, 0.0, 0.0, 2.8)
    """For embeddings that do not depend on other speech in their window."""
    max_evidence_seconds: float = 60.0
    max_context_free_seconds: float = 10.0
    """Longer clusters are no more certainly distinct, so the count does not grow with the recording's length."""
    initial_cluster_count: int = 32
    """Also the largest number of speakers in one channel, unless `SpeakerCount.minimum` asks for more."""
    prior_vote_count: float = 8.0
    typical_segment_distance: float = 0.17
    """The median 1 - cosine between consecutive segments, to which an uncalibrated model's distances are scaled."""
    fine_distance_ratio: float = 1.6
    """The packaged model's usual fine distance over its coarse one, which stands in for an uncalibrated model's."""


@dataclass(frozen=True, slots=True)
class SegmentEmbeddings:
    """The segments of one channel, in time order."""

    statistics: Floats
    """(segments, dimensions + 1): the embedding summed over time, and then the seconds."""
    fine_sums: Floats
    window_indices: Ints
    local_speakers: Ints
    """(segments, 2): each segment's local speaker in its first and last chunk, as chunk * LOCAL_SPEAKERS + index."""
    is_contextual: bool
    is_calibrated: bool

    def select(self, indices: Ints) -> SegmentEmbeddings:
        return replace(
            self,
            statistics=self.statistics[indices],
            fine_sums=self.fine_sums[indices],
            window_indices=self.window_indices[indices],
            local_speakers=self.local_speakers[indices],
        )


@dataclass(frozen=True, slots=True)
class Partition:
    labels: Ints
    """Each segment's cluster, numbered from 0 without gaps."""
    log_odds: float
    """That its two most similar clusters are two speakers. Infinite for a single cluster."""

    @property
    def cluster_count(self) -> int:
        return int(self.labels.max()) + 1


def build_hierarchy(
    segments: SegmentEmbeddings, config: ClusteringConfig, min_cluster_seconds: float = 0.0, min_count: int = 1
) -> list[Partition]:
    """Return partitions from one cluster to many. One with `min_count` is among them if there are enough segments.

    Starting from Ward's clusters, it alternately reassigns the segments and merges the most similar pair. A cluster
    under `min_cluster_seconds` never has positive log odds.
    """
    directions = normalize_rows(segments.statistics[:, :-1])
    labels = cluster_by_ward(segments.statistics, max(config.initial_cluster_count, 2 * min_count))
    weights = config.feature_weights if segments.is_contextual else config.context_free_weights
    partitions = []
    while labels.max() > 0:
        centroids = normalize_rows(sum_by_label(segments.statistics, labels)[:, :-1])
        reassigned = renumber_labels((directions @ centroids.T).argmax(axis=1))
        if reassigned.max() == labels.max() or reassigned.max() >= max(min_count, config.initial_cluster_count // 2):
            labels = reassigned
        log_odds = compute_pair_features(segments, labels, config) @ weights
        is_small = np.bincount(labels, segments.statistics[:, -1]) < min_cluster_seconds
        log_odds = np.where(is_small | is_small[:, None], -np.logaddexp(0, -log_odds), log_odds)
        np.fill_diagonal(log_odds, np.inf)
        partitions.append(Partition(labels, float(log_odds.min())))
        kept, merged = np.unravel_index(log_odds.argmin(), log_odds.shape)
        labels = renumber_labels(np.where(labels == merged, kept, labels))
    return [Partition(labels, np.inf), *reversed(partitions)]


def select_partition(hierarchy: list[Partition], min_log_odds: float = 0.0) -> int:
    """Return the index of the finest partition whose clusters are all distinct speakers."""
    return max(index for index, partition in enumerate(hierarchy) if partition.log_odds > min_log_odds)


def select_partition_with_pair_prior(hierarchy: list[Partition], prior_log_odds: float) -> int:
    """Like `select_partition`, but two speakers win unless the log odds of a higher count exceed `prior_log_odds`."""
    index = select_partition(hierarchy)
    pair = next((index for index, partition in enumerate(hierarchy) if partition.cluster_count == 2), None)
    if pair is None or index < pair:
        return index
    return index if select_partition(hierarchy, prior_log_odds) > pair else pair


def compute_pair_features(segments: SegmentEmbeddings, labels: Ints, config: ClusteringConfig) -> Floats:
    """Return (clusters, clusters, 6): the features that `ClusteringConfig` describes."""
    sums = sum_by_label(segments.statistics, labels)
    centroids, seconds = normalize_rows(sums[:, :-1]), sums[:, -1]
    distances = np.maximum(1 - centroids @ centroids.T, 0) * compute_distance_scale(segments, config)
    max_seconds = config.max_evidence_seconds if segments.is_contextual else config.max_context_free_seconds
    shorter = np.minimum(np.minimum.outer(seconds, seconds), max_seconds)
    by_window = np.zeros((len(seconds), segments.window_indices.max() + 1))
    np.add.at(by_window, (labels, segments.window_indices), segments.statistics[:, -1])
    presence = np.sqrt(by_window / seconds[:, None])
    shared = presence @ presence.T * segments.is_contextual
    fine_centroids = normalize_rows(sum_by_label(segments.fine_sums, labels))
    fine_distances = np.maximum(1 - fine_centroids @ fine_centroids.T, 0)
    if not segments.is_calibrated:
        fine_distances = distances * config.fine_distance_ratio
    columns = np.log(distances + 1e-3), np.log(fine_distances + 1e-3), np.log(shorter), shared
    return np.stack([*columns, _count_segmentation_votes(segments, labels, config), np.ones_like(shared)], axis=2)


def _count_segmentation_votes(segments: SegmentEmbeddings, labels: Ints, config: ClusteringConfig) -> Floats:
    """Return (clusters, clusters), from -1 to 1: how often the chunks with both clusters call them two speakers."""
    chunks, local_indices = np.divmod(segments.local_speakers, LOCAL_SPEAKERS)
    seconds = np.zeros((labels.max() + 1, chunks.max() + 1, LOCAL_SPEAKERS), np.float32)
    np.add.at(seconds, (labels[:, None], chunks, local_indices), segments.statistics[:, -1:])
    is_present = seconds.any(axis=2)
    votes = (is_present[..., None] & (seconds.argmax(axis=2)[..., None] == np.arange(LOCAL_SPEAKERS))).reshape(
        len(seconds), -1
    )
    same, total = (mask.astype(np.float32) @ mask.astype(np.float32).T for mask in (votes, is_present))
    balance: Floats = (total - 2 * same) / (total + config.prior_vote_count)
    return balance


def compute_distance_scale(segments: SegmentEmbeddings, config: ClusteringConfig) -> float:
    """Return the factor that puts the model's 1 - cosine on the packaged model's scale."""
    if segments.is_calibrated or len(segments.statistics) < 2:
        return 1.0
    directions = normalize_rows(segments.statistics[:, :-1])
    distances = 1 - np.einsum("sd,sd->s", directions[1:], directions[:-1])
    return config.typical_segment_distance / max(float(np.median(distances)), 1e-6)
