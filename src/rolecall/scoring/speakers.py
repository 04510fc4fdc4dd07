"""Speaker attribution errors: cpWER in words, and the diarization error rate (DER) in seconds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein
from scipy.optimize import linear_sum_assignment

from rolecall.scoring.counts import AdditiveCounts
from rolecall.scoring.normalization import normalize_words
from rolecall.scoring.words import WordErrors, count_errors
from rolecall.transcript import Segment


@dataclass(frozen=True, slots=True)
class DiarizationErrors(AdditiveCounts):
    """Seconds. Overlapping speech counts once for each speaker."""

    missed: float = 0.0
    false_alarm: float = 0.0
    confusion: float = 0.0
    length: float = 0.0
    """Speech in the reference."""

    @property
    def rate(self) -> float:
        errors = self.missed + self.false_alarm + self.confusion
        return errors / self.length if self.length else float(errors > 0)


def count_cpwer_errors(reference: Sequence[Segment], hypothesis: Sequence[Segment], language: str = "en") -> WordErrors:
    """Return the cpWER counts of one recording: words in the given order, under the optimal speaker mapping."""
    reference_words, hypothesis_words = (_group_words_by_speaker(side, language) for side in (reference, hypothesis))
    speaker_count = max(len(reference_words), len(hypothesis_words), 1)
    reference_words += [[]] * (speaker_count - len(reference_words))
    hypothesis_words += [[]] * (speaker_count - len(hypothesis_words))
    costs = [[Levenshtein.distance(expected, actual) for actual in hypothesis_words] for expected in reference_words]
    pairs = zip(*linear_sum_assignment(costs), strict=True)
    return sum((count_errors(reference_words[row], hypothesis_words[column]) for row, column in pairs), WordErrors())


def _group_words_by_speaker(segments: Sequence[Segment], language: str) -> list[list[str]]:
    texts = defaultdict(list)
    for segment in segments:
        texts[segment.speaker].append(segment.text)
    return [normalize_words(" ".join(speaker_texts), language) for speaker_texts in texts.values()]


def count_diarization_errors(
    reference: Sequence[Segment], hypothesis: Sequence[Segment], collar: float = 0.0
) -> DiarizationErrors:
    """Return the DER counts of one recording, overlap included.

    `collar` seconds on each side of a reference boundary are not scored.
    """
    times = np.array([(segment.start, segment.end) for segment in [*reference, *hypothesis]], np.float64).ravel()
    edges = np.unique(np.concatenate([times, times - collar, times + collar]))
    reference_activity, hypothesis_activity = _compute_activity(reference, edges), _compute_activity(hypothesis, edges)
    changes = np.diff(reference_activity, axis=1, prepend=False, append=False).any(axis=0) if len(edges) else slice(0)
    boundaries = edges[changes]
    durations = np.diff(edges) * ~_compute_coverage(boundaries - collar, boundaries + collar, edges)

    rows, columns = linear_sum_assignment(reference_activity * durations @ hypothesis_activity.T, maximize=True)
    correct = (reference_activity[rows] & hypothesis_activity[columns]).sum(axis=0)
    expected, actual = reference_activity.sum(axis=0), hypothesis_activity.sum(axis=0)
    matched = np.minimum(expected, actual)
    speaker_counts = expected - matched, actual - matched, matched - correct, expected
    return DiarizationErrors(*(float(durations @ counts) for counts in speaker_counts))


def _compute_activity(segments: Sequence[Segment], edges: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Return whether each speaker is active between consecutive `edges`: shape (speakers, len(edges) - 1)."""
    by_speaker = defaultdict(list)
    for segment in segments:
        by_speaker[segment.speaker].append((segment.start, segment.end))
    activity = np.zeros((len(by_speaker), len(edges[1:])), np.bool_)
    for row, intervals in zip(activity, by_speaker.values(), strict=True):
        starts, ends = np.array(intervals, np.float64).T
        row[:] = _compute_coverage(starts, ends, edges)
    return activity


def _compute_coverage(
    starts: NDArray[np.float64], ends: NDArray[np.float64], edges: NDArray[np.float64]
) -> NDArray[np.bool_]:
    """Return whether any interval covers each gap between consecutive `edges`, which include `starts` and `ends`."""
    started_counts, ended_counts = (np.searchsorted(np.sort(times), edges[:-1], "right") for times in (starts, ends))
    return started_counts > ended_counts
