"""WER, cpWER, DER and MR between two transcripts, summed over their sessions."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from rolecall.errors import FormatError
from rolecall.scoring.markup import iter_channel_pairs
from rolecall.scoring.resolution import remove_ignored_regions, resolve_alternations
from rolecall.scoring.roles import RoleErrors, count_role_errors_by_time, count_role_errors_by_words
from rolecall.scoring.speakers import DiarizationErrors, count_cpwer_errors, count_diarization_errors
from rolecall.scoring.words import WordErrors, word_errors
from rolecall.transcript import Segment, normalize_role

_Pair = tuple[list[Segment], list[Segment]]
_AUDIO_EXTENSION = re.compile(r"(?i)\.(?:wav|flac|mp3|mp4|m4a|ogg|opus|webm|sph)$")
_NOT_A_ROLE = re.compile(r".?|.*\d.*|(?:speaker|spk|channel) .|left|right")


@dataclass(frozen=True, slots=True)
class Report:
    """A metric is None if the transcripts lack its inputs. The field names are the keys of `rolecall score --json`."""

    sessions: int
    wer: WordErrors | None
    cpwer: WordErrors | None
    der: DiarizationErrors | None
    mr: RoleErrors | None
    mr_unit: str
    """What `mr` counts: "seconds" or "words"."""
    missing: tuple[str, ...]
    """Sessions that only the reference has."""
    unscored: tuple[str, ...]
    """Sessions that only the hypothesis has."""


def score(
    reference: Sequence[Segment],
    hypothesis: Sequence[Segment],
    *,
    language: str = "en",
    collar: float = 0.0,
    skip_missing: bool = False,
) -> Report:
    """Sum the error counts of all sessions. A session that `hypothesis` lacks counts as silence, unless `skip_missing`.

    `language` selects the text normalizer. DER excludes `collar` seconds on each side of a reference boundary.
    """
    references, hypotheses = map(_group_by_session, _infer_roles(reference, hypothesis))
    if len(references) == len(hypotheses) == 1:
        hypotheses = dict(zip(references, hypotheses.values(), strict=True))
    if not references.keys() & hypotheses.keys() and (hypotheses or skip_missing):
        names = [", ".join(list(side)[:3]) or "none" for side in (references, hypotheses)]
        raise FormatError(
            f"no session is in both the reference ({names[0]}) and the hypothesis ({names[1]}); rename the sessions"
        )
    pairs, omitted = [], WordErrors()
    for name, session in references.items():
        if name in hypotheses or not skip_missing:
            pair = _sort_pair(session, remove_ignored_regions(session, hypotheses.get(name, [])))
            resolved_reference, resolved_hypothesis, omitted_count = resolve_alternations(*pair, language)
            pairs.append((resolved_reference, resolved_hypothesis))
            omitted += WordErrors(length=omitted_count)
    sides = [[segment for pair in pairs for segment in pair[side]] for side in (0, 1)]
    has_words, has_speakers, has_roles = (_both_have_field(field, *sides) for field in ("text", "speaker", "role"))
    timed = all(map(_is_timed, sides))

    wer = cpwer = der = mr = None
    if has_words:
        by_speaker = [count_cpwer_errors(*pair, language) if has_speakers else None for pair in pairs]
        wer = sum((_count_word_errors(*entry, language) for entry in zip(pairs, by_speaker, strict=True)), omitted)
        cpwer = sum(filter(None, by_speaker), omitted) if has_speakers else None
    if timed and has_speakers:
        der = sum((count_diarization_errors(*pair, collar) for pair in pairs), DiarizationErrors())
    if has_roles and (timed or has_words):
        counts = (
            count_role_errors_by_time(*pair) if timed else count_role_errors_by_words(*pair, language) for pair in pairs
        )
        mr = total if (total := sum(counts, RoleErrors())).length else None
    missing = tuple(name for name in references if name not in hypotheses)
    unscored = tuple(name for name in hypotheses if name not in references)
    return Report(len(pairs), wer, cpwer, der, mr, "seconds" if timed else "words", missing, unscored)


def _both_have_field(field: str, reference: list[Segment], hypothesis: list[Segment]) -> bool:
    """An empty hypothesis is silence, which can be scored against anything."""
    return all(any(getattr(segment, field) for segment in side) for side in (reference, hypothesis or reference))


def _is_timed(segments: list[Segment]) -> bool:
    return all(segment.start is not None and segment.end is not None for segment in segments)


def _group_by_session(segments: list[Segment]) -> dict[str, list[Segment]]:
    """Normalize session names as RTTM and STM write them, and strip an audio file extension."""
    sessions = defaultdict(list)
    for segment in segments:
        sessions[_AUDIO_EXTENSION.sub("", segment.session).replace(" ", "_")].append(segment)
    return dict(sessions)


def _infer_roles(reference: Sequence[Segment], hypothesis: Sequence[Segment]) -> _Pair:
    """Use the speaker labels of a side as roles, as in "agent: Hello", if one of them is a role on the other side."""
    reference_labels, hypothesis_labels = (
        {normalize_role(segment.role or segment.speaker) for segment in side} for side in (reference, hypothesis)
    )
    shared = {label for label in reference_labels & hypothesis_labels if not _NOT_A_ROLE.fullmatch(label)}

    def fill_roles(side: Sequence[Segment]) -> list[Segment]:
        if not any(segment.role is None and normalize_role(segment.speaker) in shared for segment in side):
            return list(side)
        return [replace(segment, role=segment.role or segment.speaker or None) for segment in side]

    return fill_roles(reference), fill_roles(hypothesis)


def _sort_pair(reference: list[Segment], hypothesis: list[Segment]) -> _Pair:
    """Sort each timed side by start time, unless both sides have the same texts in the same order."""
    sides = (reference, hypothesis)
    if [segment.text for segment in reference] == [segment.text for segment in hypothesis]:
        return sides
    reference, hypothesis = (
        side if any(segment.start is None for segment in side) else sorted(side, key=lambda segment: segment.start or 0)
        for side in sides
    )
    return reference, hypothesis


def _count_word_errors(pair: _Pair, by_speaker: WordErrors | None, language: str) -> WordErrors:
    """Overlapping turns have no unique order, so with overlap `by_speaker` is used if it has fewer errors."""
    sequential = WordErrors()
    for channel_pair in iter_channel_pairs(*pair):
        reference, hypothesis = (" ".join(segment.text for segment in side) for side in channel_pair)
        sequential += word_errors(reference, hypothesis, language)
    overlap = any(
        later.start is not None and earlier.end is not None and later.start < earlier.end
        for side in pair
        for earlier, later in pairwise(side)
    )
    return by_speaker if overlap and by_speaker and by_speaker.errors < sequential.errors else sequential
