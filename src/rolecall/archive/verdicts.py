"""Checking a recording against rules."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from rolecall.archive.matching import find_matches, parse_phrase
from rolecall.archive.passages import CONTEXT_WORD_COUNT, Passage, build_passages
from rolecall.archive.records import Outcome, Verdict
from rolecall.archive.rules import Rule
from rolecall.transcript import BACKGROUND, Transcript, normalize_role

VERDICT_VERSION = 1
"""Increase it when a change here or in `matching` can alter a verdict, so that stored ones are computed again."""

_MIN_VIOLATION_POSTERIOR = 0.15
"""The least posterior of a near match that can fail a recording. Search shows far less probable ones."""

_parse_phrase = lru_cache(maxsize=4096)(parse_phrase)


class _Occurrence(NamedTuple):
    start: float
    end: float
    speaker: str
    excerpt: str


def check_rules(transcript: Transcript, rules: Sequence[Rule]) -> tuple[Verdict, ...]:
    """Return the verdict of each of `rules`."""
    return check_passages(build_passages(transcript), transcript.duration, rules)


def check_passages(passages: Sequence[Passage], duration: float, rules: Sequence[Rule]) -> tuple[Verdict, ...]:
    """Like `check_rules`. A `duration` of 0 means that the passages' times give only their order."""
    passages = [passage for passage in passages if passage.speaker != BACKGROUND]
    verdicts = []
    for rule in rules:
        outcome, time, speaker, text = _check_rule(passages, duration, rule)
        verdicts.append(Verdict(rule.name, outcome, time if duration else None, speaker, text))
    return tuple(verdicts)


def _check_rule(
    all_passages: Sequence[Passage], duration: float, rule: Rule
) -> tuple[Outcome, float | None, str | None, str]:
    passages = _select_role(all_passages, rule.role)
    if not passages:
        return Outcome.NOT_APPLICABLE, None, None, f"no {rule.role or 'participant'} speaks"
    if not duration and (rule.within_first or rule.within_last or rule.within):
        return Outcome.NOT_APPLICABLE, None, None, "the transcript has no times"
    windows = _list_windows(all_passages, rule)
    if not windows:
        return Outcome.NOT_APPLICABLE, None, None, "the phrase that it follows is not said"

    # An edited match may be other words, which is tolerable evidence of compliance but not of a violation.
    occurrences = _find_occurrences(passages, rule.says or rule.never_says, allow_edits=bool(rule.says))
    end_limit = duration - rule.within_last if rule.within_last else -math.inf
    for occurrence in occurrences:
        if occurrence.end >= end_limit and any(start <= occurrence.start <= end for start, end in windows):
            return (
                Outcome.PASSED if rule.says else Outcome.FAILED,
                occurrence.start,
                occurrence.speaker,
                occurrence.excerpt,
            )
    if rule.never_says:
        word_counts: Counter[str] = Counter()
        for passage in passages:
            word_counts[passage.speaker] += len(passage.words)
        return Outcome.PASSED, None, word_counts.most_common(1)[0][0], ""
    if occurrences:  # said, but at the wrong time
        occurrence = occurrences[-1 if rule.within_last else 0]
        return Outcome.FAILED, occurrence.start, occurrence.speaker, occurrence.excerpt
    return Outcome.FAILED, *_get_due_moment(passages, math.inf if rule.within_last else windows[0][0])


def _select_role(passages: Sequence[Passage], role: str | None) -> list[Passage]:
    key = normalize_role(role)
    return [passage for passage in passages if not role or normalize_role(passage.role) == key]


def _list_windows(passages: Sequence[Passage], rule: Rule) -> list[tuple[float, float]]:
    """Return the intervals in which the rule's phrase may start: one for each occurrence of `rule.after`."""
    start_limit = rule.within_first or math.inf
    if not rule.after:
        return [(0.0, start_limit)]
    triggers = _find_occurrences(_select_role(passages, rule.after_role), rule.after, allow_edits=False)
    return [(trigger.end, min(trigger.end + (rule.within or math.inf), start_limit)) for trigger in triggers]


def _find_occurrences(passages: Sequence[Passage], phrases: Sequence[str], *, allow_edits: bool) -> list[_Occurrence]:
    return sorted(
        _Occurrence(*passage.get_interval(start, end), passage.speaker, _join_excerpt(passage, start, end))
        for phrase in map(_parse_phrase, phrases)
        for passage in passages
        for start, end, score, is_exact in find_matches(passage, phrase, allow_edits=allow_edits)
        if allow_edits or is_exact or score >= _MIN_VIOLATION_POSTERIOR
    )


def _get_due_moment(passages: Sequence[Passage], due_time: float) -> tuple[float, str, str]:
    """Return the time, speaker and excerpt of the first words from `due_time` on, or else of the last words."""
    for passage in passages:
        for index in range(len(passage.tokens)):
            if (time := passage.get_interval(index, index + 1)[0]) >= due_time:
                return time, passage.speaker, _join_excerpt(passage, index, index + 1)
    passage = max(passages, key=lambda passage: passage.end_ms[-1])
    index = max(len(passage.tokens) - CONTEXT_WORD_COUNT, 0)
    return passage.get_interval(index, index + 1)[0], passage.speaker, _join_excerpt(passage, index, index + 1)


def _join_excerpt(passage: Passage, start: int, end: int) -> str:
    return " ".join(filter(None, passage.get_excerpt(start, end)))
