"""The reader of TalkBank's CHAT format."""

import re
from collections.abc import Iterator

from rolecall.formats.fields import ParseError, collapse_whitespace, parse_interval
from rolecall.transcript import Segment

_BULLET = re.compile(r"[\x15•](?:%\w+:\"[^\"]*\"_)?(\d+)_(\d+)-?[\x15•]")
_GENERIC_ROLES = {"Speaker", "Unidentified", "Uncertain", "Participant", "Adult"}
_ID_ROLE_FIELDS = slice(7, 10, 2)
"""The standard role and the custom field of an @ID header."""
_CODES = [
    (r"\x15[^\x15]*\x15|\[[^\[\]]*\]|\([\d:.]*\.\d*\)", " "),  # bullets, scoped annotations and pauses
    (r"(?<!\S)\+\S*?([.?!]?)(?!\S)", r"\1"),  # linkers and special terminators
    (r"[<>⌈⌉⌊⌋‹›↑↓°∆∇≈≋⇗↗→↘⇘‡„^]|↫[^↫]*↫", ""),  # noqa: RUF001 (CHAT's group and prosody marks)
    (r"&-", ""),  # fillers are spoken words
    (r"(?<!\S)(?:&\S+|0(?:[^\W\d]\S*)?|xxx|yyy|www)(?!\S)", " "),  # events, fragments, omitted and untranscribed words
    (r"@(?:[a-z]{1,3}(?::[\w&+]+)?(?:\$[\w:]+)?)(?![\w.@])|[()]|(?<=[^\W\d]):", ""),  # form markers, elision, length
    (r"(?<=\w)[+_](?=\w)", " "),  # compounds
    (r"\s+(?=[.?!,;](?:\s|$))", ""),
]


def read(text: str, session: str) -> list[Segment]:
    """Return the main tiers as plain words. Retraced words stay, since they were spoken."""
    names: dict[str, str] = {}
    roles: dict[str, str] = {}
    utterances = []
    for line_number, key, value in _iter_tiers(text):
        if key == "@Participants":
            for code, *fields in filter(None, map(str.split, value.split(","))):
                names[code] = " ".join(fields[:-1]).replace("_", " ") or code
                roles[code] = "".join(fields[-1:])
        elif key == "@ID" and len(fields := value.split("|")) > 2:
            roles[fields[2]] = [roles.get(fields[2], ""), *filter(None, fields[_ID_ROLE_FIELDS])][-1]
        elif key.startswith("*"):
            times = [int(time) / 1000 for bullet in _BULLET.findall(value) for time in bullet if len(time) < 16]
            interval = parse_interval(times[0], times[-1], line_number) if times else (None, None)
            utterances.append((key[1:], _strip_codes(value), interval))
    if set(roles.values()) <= _GENERIC_ROLES:
        roles = {}
    return [
        Segment(session, names.get(code, code), words, *interval, _format_role(roles.get(code, "")))
        for code, words, interval in utterances
        if words or interval[0] is not None
    ]


def _iter_tiers(text: str) -> Iterator[tuple[int, str, str]]:
    """Yield the line number, key and value of each header or tier. An indented line continues the previous one."""
    line_number = 1
    for entry in re.split(r"\n(?![ \t])", text):
        key, _, value = entry.partition(":")
        if entry.strip() and not re.match(r"\s*[@*%]", entry):
            raise ParseError(line_number, "a CHAT line starts with @, * or %; indent it if it continues a tier")
        yield line_number, key.strip(), collapse_whitespace(value)
        line_number += entry.count("\n") + 1


def _format_role(role: str) -> str | None:
    return None if role in ("", "Unidentified", "Uncertain") else role.replace("_", " ")


def _strip_codes(tier: str) -> str:
    tier = _BULLET.sub(" ", tier)
    for pattern, replacement in _CODES:
        tier = re.sub(pattern, replacement, tier)
    return collapse_whitespace(tier).lstrip(".?!,; ")
