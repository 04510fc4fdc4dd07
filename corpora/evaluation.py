"""The sets of real conversations, and scoring against their references."""

import re
from dataclasses import dataclass, replace

from corpora.loaders import load_reference
from rolecall.scoring import WordErrors, word_errors
from rolecall.scoring.report import score
from rolecall.scoring.roles import RoleErrors
from rolecall.scoring.speakers import count_diarization_errors


@dataclass(frozen=True)
class TestSet:
    corpus: str
    pack: str
    """The built-in pack that `auto` should choose."""
    quick_count: int
    is_mono_mix: bool = False


SETS = {
    "stereo-calls": TestSet("bank-calls", "service", 20),
    "mono-calls": TestSet("bank-calls", "service", 20, is_mono_mix=True),
    "meetings": TestSet("ami-meetings", "meeting", 1),
    "consultations": TestSet("consultations", "clinical", 1),
}
_SPELLINGS = {
    r"\balright\b": "all right",
    r"\bok\b|'kay\b": "okay",
    r"\buhm\b": "um",
    r"\b([ap])[. ]+m\b\.?": r"\1m",
    r"\bcheck book": "checkbook",
    r"\bgood-? ?bye\b": "goodbye",
    r"(?<=[a-z])_": "",
}
"""Where the references and the recogniser spell the same speech differently. They apply to both sides."""


def normalize_spelling(text):
    for pattern, replacement in _SPELLINGS.items():
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    return text


def score_transcript(test_set, transcript):
    """Return the error counts that the reference of one recording allows."""
    reference, hypothesis = (
        [replace(segment, text=normalize_spelling(segment.text)) for segment in side]
        for side in (load_reference(test_set.corpus, transcript.name), transcript.segments())
    )
    report = score(reference, hypothesis)
    counts = {"WER": report.wer, "cpWER": report.cpwer}
    if reference[0].role is not None:
        counts["WER by role"] = sum(
            (
                word_errors(
                    *(" ".join(turn.text for turn in side if turn.role == role) for side in (reference, hypothesis))
                )
                for role in {segment.role for segment in reference + hypothesis}
            ),
            WordErrors(),
        )
    intervals = transcript.list_speaker_intervals()
    if reference[0].start is not None:
        counts["DER"] = count_diarization_errors(reference, intervals)
        roles = {speaker.name: speaker.role for speaker in transcript.speakers}
        report = score(reference, [replace(interval, role=roles[interval.speaker]) for interval in intervals])
    if reference[0].role is not None:
        counts["MR"] = report.mr or RoleErrors(1, 1)
    return counts


def get_turn_length(turn):
    """Return a turn's duration in seconds, or its word count if it has no times."""
    return len(turn.text.split()) if turn.end is None else turn.end - turn.start


def count_role_errors(reference, roles):
    """Return the length of the `reference` turns whose role differs from `roles`, and the total length."""
    wrong = sum(get_turn_length(turn) for turn, role in zip(reference, roles, strict=True) if turn.role != role)
    return RoleErrors(wrong, sum(map(get_turn_length, reference)))
