"""The misclassification rate (MR) of Flemotomos et al.: the duration of mislabelled turns over that of all turns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein
from scipy.optimize import linear_sum_assignment

from rolecall.scoring.counts import AdditiveCounts
from rolecall.scoring.normalization import normalize_words
from rolecall.transcript import Segment, normalize_role
from rolecall.utils.intervals import merge_intervals


@dataclass(frozen=True, slots=True)
class RoleErrors(AdditiveCounts):
    """Counts in seconds or in words."""

    wrong: float = 0.0
    length: float = 0.0
    """Reference speech that the hypothesis also contains. DER and WER account for the remainder."""

    @property
    def rate(self) -> float:
        return self.wrong / self.length if self.length else 0.0


def count_role_errors_by_time(reference: Sequence[Segment], hypothesis: Sequence[Segment]) -> RoleErrors:
    """Return the MR counts of one timed recording, in seconds. With identical turns this equals the paper's metric.

    Where several hypothesis turns cover an instant of a reference turn, the one with identical times is scored, or else
    the one whose speaker maps to the reference speaker, or else the one with the longest overlap.
    """
    intervals = np.array([(segment.start, segment.end) for segment in hypothesis], dtype=np.float64).reshape(-1, 2)
    overlaps = [_find_overlaps(segment, intervals) for segment in reference]
    speaker_mapping = _map_speakers(reference, hypothesis, overlaps)
    wrong = length = 0.0
    for segment, intersections in zip(reference, overlaps, strict=True):
        if segment.role is None:
            continue
        ranks = {
            index: (
                _rank_match(segment, hypothesis[index]),
                hypothesis[index].speaker == speaker_mapping.get(segment.speaker),
            )
            for index in intersections
        }
        covered: list[tuple[float, float]] = []
        for index in sorted(
            intersections, key=lambda index: (ranks[index], _sum_durations([intersections[index]])), reverse=True
        ):
            previous_duration = _sum_durations(covered)
            covered = merge_intervals([*covered, intersections[index]])
            if normalize_role(hypothesis[index].role) != normalize_role(segment.role):
                wrong += _sum_durations(covered) - previous_duration
        length += _sum_durations(covered)
    return RoleErrors(wrong, length)


def _sum_durations(intervals: list[tuple[float, float]]) -> float:
    return sum(end - start for start, end in intervals)


def _rank_match(reference: Segment, hypothesis: Segment) -> int:
    """Return 1 for equal times to the millisecond, 2 if the text is also equal, and otherwise 0."""
    shift = abs((reference.start or 0) - (hypothesis.start or 0)) + abs((reference.end or 0) - (hypothesis.end or 0))
    return 1 + (reference.text == hypothesis.text) if shift < 0.002 else 0


def _find_overlaps(segment: Segment, intervals: NDArray[np.float64]) -> dict[int, tuple[float, float]]:
    """Return the non-empty intersections of `segment` with `intervals` (n, 2), by row index."""
    starts, ends = np.maximum(intervals[:, 0], segment.start or 0.0), np.minimum(intervals[:, 1], segment.end or 0.0)
    return {int(index): (float(starts[index]), float(ends[index])) for index in np.flatnonzero(ends > starts)}


def _map_speakers(
    reference: Sequence[Segment], hypothesis: Sequence[Segment], overlaps: list[dict[int, tuple[float, float]]]
) -> dict[str, str]:
    """Return the one-to-one mapping of reference to hypothesis speakers that maximizes the overlap."""
    rows, columns = (sorted({segment.speaker for segment in side}) for side in (reference, hypothesis))
    overlap_seconds = np.zeros((len(rows), len(columns)))
    for segment, intersections in zip(reference, overlaps, strict=True):
        for index, (start, end) in intersections.items():
            overlap_seconds[rows.index(segment.speaker), columns.index(hypothesis[index].speaker)] += end - start
    assignment = zip(*linear_sum_assignment(overlap_seconds, maximize=True), strict=True)
    return {rows[row]: columns[column] for row, column in assignment}


def count_role_errors_by_words(
    reference: Sequence[Segment], hypothesis: Sequence[Segment], language: str = "en"
) -> RoleErrors:
    """Return the MR counts of one untimed recording, over the aligned words, both correct and substituted."""
    reference_words, reference_roles = _list_words_and_roles(reference, language)
    hypothesis_words, hypothesis_roles = _list_words_and_roles(hypothesis, language)
    wrong = length = 0
    for opcode in Levenshtein.opcodes(reference_words, hypothesis_words):
        pairs = zip(
            reference_roles[opcode.src_start : opcode.src_end],
            hypothesis_roles[opcode.dest_start : opcode.dest_end],
            strict=False,
        )
        for expected, actual in pairs:
            length += bool(expected)
            wrong += bool(expected) and expected != actual
    return RoleErrors(wrong, length)


def _list_words_and_roles(segments: Sequence[Segment], language: str) -> tuple[list[str], list[str]]:
    words: list[str] = []
    roles: list[str] = []
    for segment in segments:
        segment_words = normalize_words(segment.text, language)
        words += segment_words
        roles += [normalize_role(segment.role)] * len(segment_words)
    return words, roles
