"""Parsing of speaker labels such as "Maria (agent)" and "Ann Lee (she/her)"."""

import re
from functools import lru_cache

from rolecall.formats.fields import collapse_whitespace

_NAME_AND_ROLE = re.compile(r"(.+?) ?\(([^()]+)\)")
_STAGE_DIRECTION = (
    r"cont(?:.?d|inued|inuing)?\.?|[vo]\.[os]\.|off.?screen|aside|overlapping|interrupt(?:s|ing)|on [^()]*|to [^()]*"
    r"|(?:laugh|sigh|cough|whisper|shout|paus|smil|chuckl)(?:e?s|ing|ter)|(?:quiet|soft|loud)ly"
)
_PRONOUNS = r"(?:s?he|they|ze|xe|sie|er|elle|il|ella|él|hij|zij|any|all) ?[/,|] ?[\w/,| ]+|(?:any|all|no) pronouns"
_ACCOUNT_STATUS = r"extern(?:al|[aeo])?|esterno|unverified|me|you|organi[sz]er|co-?host|out of office"
_ANNOTATION = re.compile(rf"(?i)(?<=\S) ?\( ?(?:{_STAGE_DIRECTION}|{_PRONOUNS}|{_ACCOUNT_STATUS}) ?\)")
_GUEST_STATUS = re.compile(r"(?<=\S) ?\((?:Guest|Gast|Gäst|Gæst|Invité|Invitado|Convidado|Ospite|Gość)\)")
_UNNAMED_GUEST = re.compile(r"Guest(?: \d+)? \((?:Unverified|External|Guest)\)")
_COMMON_ROLE = re.compile(
    r"(?i)agent|customer|caller|client|operator|doctor|nurse|patient|clinician|therapist|interviewe[re]|host|guest"
    r"|teacher|student|chair|moderator"
)
_NAME_PARTICLES = {"de", "del", "di", "du", "dos", "van", "von", "der", "den", "la", "le", "da", "al", "bin", "of"}
_MAX_NAME_WORDS = 5


@lru_cache(maxsize=256)
def split_label(label: str, guest_is_role: bool = False) -> tuple[str, str | None]:
    """Return (speaker, role) for "Maria (agent)" or "Agent (Maria)". Any other `label` has no role.

    Stage directions, pronouns and a meeting account's status are removed. "(Guest)" is a status unless `guest_is_role`.
    """
    label = collapse_whitespace(label)
    if _UNNAMED_GUEST.fullmatch(label):
        return label, None
    label = _ANNOTATION.sub("", label if guest_is_role else _GUEST_STATUS.sub("", label))
    parts = _NAME_AND_ROLE.fullmatch(label)
    if parts is None:
        return label, None
    outer, inner = parts[1], parts[2].strip()
    if is_common_role(outer) and inner[:1].isupper() and not is_common_role(inner):
        return inner, outer
    return outer, inner


def is_common_role(label: str) -> bool:
    return bool(_COMMON_ROLE.fullmatch(label))


def could_be_name(label: str) -> bool:
    """Return whether `label` is one word, a numbered word, or a few capitalised words."""
    words = re.split(r"[ ,]+", split_label(label)[0])
    capitalised = all(not word[:1].islower() or word in _NAME_PARTICLES for word in words)
    return len(words) <= _MAX_NAME_WORDS and (
        capitalised or len(words) == 1 or (len(words) == 2 and words[1].isdigit())
    )
