"""Extraction of conversations and role labels from users' transcripts."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from rolecall.errors import FormatError
from rolecall.formats.speaker_labels import is_common_role
from rolecall.language.words import normalize
from rolecall.transcript import Segment, normalize_role

MAX_ROLES = 100
NO_ROLES_REMEDY = 'name speakers by role ("Nurse: ..."), add a role column, or transcribe with `channel_roles`'
_ANONYMOUS_NAME = re.compile(
    r"(?i)((speaker|spk|channel)[\W_]*(\d+|[a-z])? ?){1,2}|ch_\d+|unknown|background|guest.* \(.+\)|[\d\W]*"
)
_NUMBER_SUFFIX = re.compile(r"(?<=[^\W\d_]{3})[\s_#-]*\d+$")


def group_by_session(segments: Sequence[Segment]) -> list[list[int]]:
    """Return each session's segment indices, sorted by start time if every segment has one."""
    sessions = defaultdict(list)
    for index, segment in enumerate(segments):
        sessions[segment.session].append(index)
    for indices in sessions.values():
        if all(segments[index].start is not None for index in indices):
            indices.sort(key=lambda index: segments[index].start or 0.0)
    return list(sessions.values())


def extract_labelled_conversations(segments: Sequence[Segment]) -> list[list[Segment]]:
    """Return one file's conversations, keeping the turns with words and a role.

    In a file that gives no roles, a speaker's name is the role: "Nurse" and "Nurse 2" are both nurses. Beside labels
    such as "Maria (agent)", only a name that is a common role or in lower case is.
    """
    has_roles = any(segment.role for segment in segments)
    segments = [
        replace(segment, role=_parse_role_from_name(segment.speaker))
        if not segment.role and (not has_roles or is_common_role(segment.speaker) or segment.speaker.islower())
        else segment
        for segment in segments
    ]
    usable = [segment for segment in segments if segment.role and normalize(segment.text)]
    return [[usable[index] for index in indices] for indices in group_by_session(usable)]


def count_words_by_role(conversations: Sequence[Sequence[Segment]]) -> dict[str, int]:
    """Count words per role, sorted by role. Roles that differ only in case, spacing or punctuation are merged."""
    spellings = Counter[str]()
    for turns in conversations:
        for turn in turns:
            spellings[" ".join(str(turn.role).split())] += len(turn.text.split())
    canonical: dict[str, str] = {}
    word_counts = Counter[str]()
    for spelling, count in spellings.most_common():
        word_counts[canonical.setdefault(normalize_role(spelling), spelling)] += count
    return dict(sorted(word_counts.items()))


def get_role_names(conversations: Sequence[Sequence[Segment]]) -> list[str]:
    """Return the sorted roles. Raises FormatError unless there are 2 to MAX_ROLES."""
    roles = list(count_words_by_role(conversations))
    if len(roles) < 2:
        found = f"only the role {roles[0]!r}" if roles else "no words"
        raise FormatError(f"the transcripts contain {found}; a pack needs at least two roles")
    if len(roles) > MAX_ROLES:
        raise FormatError(
            f"the transcripts contain {len(roles):,} roles ({', '.join(roles[:3])}, ...); the maximum is {MAX_ROLES}; "
            "if these are people's names, add a role column"
        )
    return roles


def _parse_role_from_name(speaker: str) -> str | None:
    name = speaker.strip()
    return None if _ANONYMOUS_NAME.fullmatch(name) else _NUMBER_SUFFIX.sub("", name)
