"""From clusters of segments to each cluster's activity in every frame, overlap included."""

from collections.abc import Sequence

import numpy as np

from rolecall.asr.dimensions import FRAME_SECONDS
from rolecall.diarization.analysis import ChannelAnalysis
from rolecall.diarization.clustering import SegmentEmbeddings
from rolecall.diarization.embedding import normalize_rows
from rolecall.diarization.segmentation import LOCAL_SPEAKERS, MIN_CHANGE_VOTE
from rolecall.utils.arrays import Bools, Floats, Ints, compiled

SWITCH_COST = 1.0
"""Of a change of speaker in the middle of a word, in cosine summed over frames."""
QUIET_SWITCH_FACTOR, PAUSE_SWITCH_FACTOR = 0.3, 0.05
"""Scale that cost between words and across a pause. Where the segmentation model finds a change, it is free."""
LEVEL_COST_PER_DB, LEVEL_TOLERANCE_DB = 0.01, 6.0
"""The cosine that a segment loses for each dB by which it differs from a cluster's level, beyond the tolerance."""
_OVERLAP_WEIGHT = 0.1
"""Of overlapped frames in a local speaker's embedding. They are all that a backchannel may have."""


def compute_segment_embeddings(analysis: ChannelAnalysis) -> SegmentEmbeddings:
    rows = [analysis.find_rows(frames) for frames in analysis.segments]
    seconds = FRAME_SECONDS * analysis.speech_weights
    return SegmentEmbeddings(
        statistics=np.array(
            [np.append(seconds[indices] @ analysis.embeddings[indices], seconds[indices].sum()) for indices in rows]
        ),
        fine_sums=np.array([seconds[indices] @ analysis.fine_embeddings[indices] for indices in rows]),
        window_indices=analysis.window_indices[[indices[0] for indices in rows]],
        local_speakers=np.array([analysis.segmentation.find_local_speakers(frames) for frames in analysis.segments]),
        is_contextual=analysis.is_contextual,
        is_calibrated=analysis.embedding_model.is_calibrated,
    )


def assign_frames(
    analysis: ChannelAnalysis, segments: SegmentEmbeddings, levels_db: Floats, members: Sequence[Ints]
) -> Bools:
    """Return (clusters, frame count): where each cluster is active.

    `members` holds the indices of the segments that define each cluster, and `levels_db` every segment's level.
    """
    centroids = normalize_rows(np.array([segments.statistics[indices, :-1].sum(axis=0) for indices in members]))
    segmentation, seconds = analysis.segmentation, segments.statistics[:, -1:]
    speaker_count = segmentation.count_speakers()
    local_similarities = _compare_local_speakers(analysis, speaker_count, centroids)

    frames = np.concatenate(analysis.segments)
    rows, lengths = analysis.find_rows(frames), [len(segment) for segment in analysis.segments]
    similarities = normalize_rows(analysis.embeddings[rows].astype(np.float32)) @ centroids.T
    cluster_levels_db = [np.average(levels_db[indices], weights=seconds[indices, 0]) for indices in members]
    level_costs = LEVEL_COST_PER_DB * np.maximum(np.abs(levels_db[:, None] - cluster_levels_db) - LEVEL_TOLERANCE_DB, 0)
    weights = analysis.speech_weights[rows]
    scores = weights[:, None] * (similarities - level_costs.repeat(lengths, axis=0))
    switch_costs = SWITCH_COST * np.maximum(np.minimum(weights, np.roll(weights, 1)), QUIET_SWITCH_FACTOR)
    switch_costs[np.diff(frames, prepend=frames[0]) > 1] = SWITCH_COST * PAUSE_SWITCH_FACTOR
    switch_costs[segmentation.estimate_speaker_changes()[frames] > MIN_CHANGE_VOTE] = 0
    active = np.zeros((len(members), segmentation.frame_count), np.bool_)
    active[find_best_path(scores.astype(np.float64), switch_costs.astype(np.float64)), frames] = True

    overlapped = np.flatnonzero(speaker_count >= 1.5)
    assignments = np.array(
        [_assign_local_speakers(*chunk) for chunk in zip(local_similarities, segmentation.activity, strict=True)]
    )
    votes = segmentation.aggregate(segmentation.activity @ assignments)[overlapped]
    for rank, clusters in enumerate(np.argsort(-votes, axis=1).T[:2]):
        is_supported = (votes[np.arange(len(votes)), clusters] > 0.25) | (rank == 0)
        active[clusters[is_supported], overlapped[is_supported]] = True
    return active


@compiled
def find_best_path(scores: Floats, switch_costs: Floats) -> Ints:
    """Viterbi: the labels with the highest sum of (steps, labels) `scores`, less `switch_costs` at each change."""
    step_count, label_count = scores.shape
    best = np.zeros(label_count)
    backpointers = np.empty((step_count, label_count), np.int32)
    for step in range(step_count):
        leader = np.argmax(best)
        switched = best[leader] - switch_costs[step]
        for label in range(label_count):
            backpointers[step, label] = label if best[label] >= switched else leader
            best[label] = max(best[label], switched) + scores[step, label]
    labels = np.empty(step_count, np.int64)
    labels[-1] = np.argmax(best)
    for step in range(step_count - 1, 0, -1):
        labels[step - 1] = backpointers[step, labels[step]]
    return labels


def _compare_local_speakers(analysis: ChannelAnalysis, speaker_count: Floats, centroids: Floats) -> Floats:
    """Return (chunks, LOCAL_SPEAKERS, clusters): the cosine of each local speaker with each centroid."""
    frame_weights = np.zeros(len(speaker_count), np.float32)
    frame_weights[analysis.frames] = analysis.speech_weights
    frame_weights[speaker_count >= 1.5] *= _OVERLAP_WEIGHT
    sums = [
        (activity**2 * frame_weights[frames, None]).T
        @ analysis.embeddings.take(analysis.find_rows(frames), axis=0, mode="clip")
        for frames, activity in zip(analysis.segmentation.frames, analysis.segmentation.activity, strict=True)
    ]
    return normalize_rows(np.array(sums)) @ centroids.T


def _assign_local_speakers(similarities: Floats, activity: Floats) -> Floats:
    """Return one-hot (LOCAL_SPEAKERS, clusters), assigned greedily in order of activity, each cluster at most once."""
    assignment = np.zeros_like(similarities)
    for local_speaker in np.argsort(-activity.sum(axis=0))[: min(LOCAL_SPEAKERS, similarities.shape[1])]:
        cluster = np.where(assignment.any(axis=0), -np.inf, similarities[local_speaker]).argmax()
        assignment[local_speaker, cluster] = 1
    return assignment
