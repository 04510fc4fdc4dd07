"""The kinds of private value, and the selection of what to mask."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum, auto

from rolecall.errors import UsageError


class Kind(StrEnum):
    """A kind of private value. Its mask is its name in brackets."""

    EMAIL = auto()
    PASSWORD = auto()
    ADDRESS = auto()
    BIRTHDATE = auto()
    CARD = auto()
    ACCOUNT = auto()
    PHONE = auto()
    NUMBER = auto()
    NAME = auto()


_SYNONYMS = {
    **dict.fromkeys(("dob", "birth", "birthday", "dateofbirth"), Kind.BIRTHDATE),
    **dict.fromkeys(("pin", "secret"), Kind.PASSWORD),
    "iban": Kind.ACCOUNT,
    "person": Kind.NAME,
    "telephone": Kind.PHONE,
}


@dataclass(frozen=True, slots=True)
class RedactionConfig:
    kinds: frozenset[Kind] = frozenset(Kind)
    terms: tuple[str, ...] = ()
    """Words and phrases that are masked whatever `kinds` is."""


def parse_kinds(names: str | Iterable[str] | None) -> frozenset[Kind]:
    """Convert "name, phone" or a list of such names to kinds. None selects all. Case and plurals are ignored."""
    if names is None:
        return frozenset(Kind)
    known = {kind.value: kind for kind in Kind} | _SYNONYMS
    choices = f"choose from {', '.join(sorted(Kind))}"
    kinds = set()
    for name in re.findall(r"[^\s,;]+", names if isinstance(names, str) else ",".join(map(str, names))):
        key = re.sub(r"[\W_]", "", name.lower())
        kind = known.get(key) or known.get(key.removesuffix("s")) or known.get(key.removesuffix("es"))
        if kind is None:
            raise UsageError(f"`redact_only` has the unknown kind {name!r}; {choices}")
        kinds.add(kind)
    if not kinds:
        raise UsageError(f"`redact_only` names no kind; {choices}")
    return frozenset(kinds)
