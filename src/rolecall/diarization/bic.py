"""The role paper's baseline: agglomerative clustering of turns by the Bayesian information criterion (BIC-HAC)."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from rolecall.diarization.analysis import ChannelAnalysis
from rolecall.diarization.diarizer import SpeakerCount, SpeakerTrack
from rolecall.diarization.filterbank import BAND_COUNT, compute_log_filterbank
from rolecall.diarization.frames import to_timeline
from rolecall.errors import UsageError
from rolecall.utils.arrays import Floats, Ints

PENALTY = 3.0
_CEPSTRUM_SIZE = 13
_RIDGE = 0.1  # keeps the covariance of a very short turn invertible


@dataclass(frozen=True, slots=True)
class BicDiarizer:
    """Clusters the segmentation's single-speaker segments. It finds neither overlap nor background talk."""

    penalty: float = PENALTY
    max_segments: int = 4_000
    """About two hours of speech. Time and memory grow with its square."""

    def diarize(self, channels: Sequence[ChannelAnalysis], count: SpeakerCount) -> list[SpeakerTrack]:
        segments = [(channel, to_timeline(frames)) for channel in channels for frames in channel.segments]
        if len(segments) > self.max_segments:
            raise UsageError(
                f"`diarizer` 'bic' supports at most {self.max_segments} segments, not {len(segments)};"
                " use the default diarizer"
            )
        clips = (analysis.recording.read(analysis.channel, span.start, span.end) for analysis, span in segments)
        features = [compute_cepstra(samples) for samples in clips]
        labels = cluster_by_bic(features, penalty=self.penalty)
        cluster_count = len(set(labels.tolist()))
        if (allowed := min(max(cluster_count, count.minimum), count.maximum or len(segments))) != cluster_count:
            labels = cluster_by_bic(features, allowed, self.penalty)
        intervals = defaultdict(list)
        for (analysis, timeline), label in zip(segments, labels.tolist(), strict=True):
            intervals[label, analysis.channel].append((timeline.start, timeline.end))
        return [SpeakerTrack(speaker, channel, spans) for (speaker, channel), spans in intervals.items()]


def compute_cepstra(samples: Floats) -> Floats:
    """Return (frames, 13): mel cepstra every 10 ms."""
    coefficients: Floats = compute_log_filterbank(samples) @ _build_dct_matrix()
    return coefficients


def cluster_by_bic(turns: Sequence[Floats], cluster_count: int | None = None, penalty: float = PENALTY) -> Ints:
    """Return a label, from 0, for each turn's (frames, d) features. Time is quadratic in the number of turns.

    Each cluster is one full-covariance Gaussian. The pair with the lowest

        dBIC = (n log|S| - n1 log|S1| - n2 log|S2|) / 2 - penalty * (d + d (d + 1) / 2) / 2 * log n

    is merged until `cluster_count` clusters remain or, without a count, until no pair is under zero.
    """
    extended = [np.column_stack([np.ones(len(turn)), turn]) for turn in turns]
    moments = np.array([frames.T @ frames for frames in extended])
    labels = np.arange(len(turns))
    is_active = np.ones(len(turns), np.bool_)
    delta = np.array([compute_delta_bic(cluster, moments, penalty) for cluster in moments]).reshape(
        len(turns), len(turns)
    )
    np.fill_diagonal(delta, np.inf)
    while is_active.sum() > (cluster_count or 1) and (cluster_count or delta.min() < 0):
        kept, merged = np.unravel_index(delta.argmin(), delta.shape)
        moments[kept] += moments[merged]
        labels[labels == merged] = kept
        is_active[merged] = False
        delta[kept, is_active] = delta[is_active, kept] = compute_delta_bic(moments[kept], moments[is_active], penalty)
        delta[merged] = delta[:, merged] = delta[kept, kept] = np.inf
    return np.unique(labels, return_inverse=True)[1]


def compute_delta_bic(cluster: Floats, others: Floats, penalty: float) -> Floats:
    """Return dBIC of `cluster` with each of `others`. A cluster is the sum of outer products of [1, *frame]."""
    dimension = len(cluster) - 1
    joined = cluster + others
    parameter_count = dimension + dimension * (dimension + 1) / 2
    gain = _compute_log_volume(joined) - _compute_log_volume(cluster) - _compute_log_volume(others)
    delta: Floats = (gain - penalty * parameter_count * np.log(joined[:, 0, 0])) / 2
    return delta


def _compute_log_volume(moments: Floats) -> Floats:
    """Return n log|S|."""
    frame_count = moments[..., :1, :1]
    mean = moments[..., :1, 1:] / frame_count
    covariance = moments[..., 1:, 1:] / frame_count - mean.swapaxes(-1, -2) * mean + _RIDGE * np.eye(mean.shape[-1])
    volume: Floats = frame_count[..., 0, 0] * np.linalg.slogdet(covariance).logabsdet
    return volume


@cache
def _build_dct_matrix() -> Floats:
    angles = np.pi * np.outer(np.arange(BAND_COUNT) + 0.5, np.arange(_CEPSTRUM_SIZE)) / BAND_COUNT
    matrix: Floats = np.cos(angles) * np.sqrt(2 / BAND_COUNT)
    return matrix
