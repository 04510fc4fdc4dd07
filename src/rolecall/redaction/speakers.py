"""Speaker labels that may be people's names."""

import re
from dataclasses import replace
from itertools import count

from rolecall.transcript import BACKGROUND, Transcript, normalize_role

_GENERIC_LABEL = re.compile(r"(?:speaker|spk|channel|ch|s)?[\s_-]*\d+|(?:speaker[\s_-]*)?[a-z]", re.IGNORECASE)


def list_personal_labels(transcript: Transcript) -> list[str]:
    """Return the speaker labels that are neither a number, such as "Speaker 2", nor a role."""
    given_roles = [speaker.role for speaker in transcript.speakers] + [turn.role for turn in transcript.turns]
    roles = set(map(normalize_role, given_roles))
    labels = [*(speaker.name for speaker in transcript.speakers), *(turn.speaker for turn in transcript.turns)]
    return [
        label
        for label in dict.fromkeys(labels)
        if label != BACKGROUND and not _GENERIC_LABEL.fullmatch(label) and normalize_role(label) not in roles
    ]


def anonymize_speakers(transcript: Transcript) -> Transcript:
    """Replace each of `list_personal_labels` with the first unused "Speaker N"."""
    used = {speaker.name for speaker in transcript.speakers} | {turn.speaker for turn in transcript.turns}
    unused = (label for number in count(1) if (label := f"Speaker {number}") not in used)
    labels = dict(zip(list_personal_labels(transcript), unused, strict=False))
    return replace(
        transcript,
        turns=tuple(replace(turn, speaker=labels.get(turn.speaker, turn.speaker)) for turn in transcript.turns),
        speakers=tuple(
            replace(speaker, name=labels.get(speaker.name, speaker.name)) for speaker in transcript.speakers
        ),
    )
