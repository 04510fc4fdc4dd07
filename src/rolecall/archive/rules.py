"""Rules, and their TOML file."""

import math
import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from rolecall.archive.matching import parse_phrase
from rolecall.errors import UsageError
from rolecall.formats.fields import ParseError, convert_parse_errors

EXAMPLE_RULES = """\
[[rule]]
name = "Greeting"
role = "agent"
says = ["good morning", "thank you for calling", "how can I help"]
within_first = 20

[[rule]]
name = "No promises"
role = "agent"
never_says = ["I guarantee", "I promise"]
"""

_PHRASE_KEYS = ("says", "never_says", "after")
_SECONDS_KEYS = ("within_first", "within_last", "within")
_TABLE_NAMES = ("rule", "rules")
_SECONDS = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:s|secs?|seconds?|(m|mins?|minutes?))?\s*")
_TYPOGRAPHIC_CHARACTERS = str.maketrans("\u201c\u201d\u201e\u2018\u2019\u00a0", '"""\'\' ')
_HEADER = re.compile(r"\s*\[\[?\s*[\w.\"' -]+\]\]?\s*(?:#.*)?")


class InvalidRuleError(UsageError):
    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


@dataclass(frozen=True, slots=True)
class Rule:
    """`role` says one of `says`, or none of `never_says`, within all the limits that are given."""

    name: str
    role: str | None = None
    """None for any participant."""
    says: tuple[str, ...] = ()
    never_says: tuple[str, ...] = ()
    within_first: float | None = None
    """The phrase starts at most this many seconds into the recording."""
    within_last: float | None = None
    """The phrase ends at most this many seconds before the recording does."""
    after: tuple[str, ...] = ()
    """The rule applies only once one of these phrases has been said."""
    after_role: str | None = None
    """Who says `after`; None for any participant."""
    within: float | None = None
    """The phrase starts at most this many seconds after `after` ends."""

    def __post_init__(self) -> None:
        if self.says and self.never_says:
            raise InvalidRuleError("never_says", 'a rule has "says" or "never_says", not both; write two rules')
        if not (self.says or self.never_says):
            raise InvalidRuleError("says", 'the rule has no phrase; add says = ["..."] or never_says = ["..."]')
        if self.within_first is not None and self.within_last is not None:
            raise InvalidRuleError("within_last", 'a rule has "within_first" or "within_last", not both')
        for key in ("within", "after_role"):
            if getattr(self, key) is not None and not self.after:
                raise InvalidRuleError(key, f'"{key}" needs "after"; add it, or use "within_first" and "role"')
        for key in _SECONDS_KEYS:
            if (seconds := getattr(self, key)) is not None and not 0 < seconds < math.inf:
                raise InvalidRuleError(key, f'"{key}" must be a positive number of seconds, not {seconds:g}')
        for key in _PHRASE_KEYS:
            phrases = getattr(self, key)
            object.__setattr__(self, key, (phrases,) if isinstance(phrases, str) else tuple(phrases))
            try:
                for phrase in getattr(self, key):
                    parse_phrase(phrase, f'the phrase {phrase[:40]!r} in "{key}"')
            except UsageError as error:
                raise InvalidRuleError(key, str(error)) from None

    def describe(self) -> str:
        """Return the rule as a sentence."""
        verb = "says" if self.says else "never says"
        parts = [
            self.role or ("Somebody" if self.says else "A participant"),
            verb,
            _quote(self.says or self.never_says),
        ]
        if self.within_first:
            parts.append(f"in the first {self.within_first:g} s")
        if self.within_last:
            parts.append(f"in the last {self.within_last:g} s")
        if self.within:
            parts.append(f"within {self.within:g} s")
        if self.after:
            parts.append(f"after {self.after_role or 'anybody'} says {_quote(self.after)}")
        return " ".join(parts)


def _quote(phrases: tuple[str, ...]) -> str:
    return " or ".join(f"\u201c{phrase}\u201d" for phrase in phrases)


def read_rules(path: Path | str) -> tuple[Rule, ...]:
    """Read a rules file. Raises FormatError, with the line and the cause."""
    from rolecall.formats.text import read_text

    return parse_rules(read_text(Path(path)), str(path))


def parse_rules(text: str, source: str = "rules") -> tuple[Rule, ...]:
    """Parse the TOML in `text`. Raises FormatError, with `source`, the line and the cause."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    with convert_parse_errors(Path(source)):
        document = _parse_toml(text)
        lines = text.split("\n")
        for key, tables in document.items():
            is_array = isinstance(tables, list) and all(isinstance(table, dict) for table in tables)
            if key.lower() not in _TABLE_NAMES or not is_array:
                message = f'"{key}" is not part of a rule; begin each rule with the line [[rule]]'
                raise ParseError(_find_key_line(lines, key, 0, len(lines)), message)
        if len(document) > 1:
            first, second, *_ = document
            raise ParseError(_find_key_line(lines, second, 0, len(lines)), f"write [[{first}]], as for the first rule")
        offsets = [index for index, line in enumerate(lines) if _HEADER.fullmatch(line) and "[[" in line]
        rules: dict[str, Rule] = {}
        for index, table in enumerate(next(iter(document.values()), [])):
            start, end = [*offsets[index : index + 2], len(lines)][:2] if offsets[index:] else (0, len(lines))
            try:
                rule = _create_rule(table, f"Rule {index + 1}")
                if rules.setdefault(rule.name, rule) is not rule:
                    raise InvalidRuleError("name", f"another rule is named {rule.name!r}; rename one")
            except InvalidRuleError as error:
                raise ParseError(_find_key_line(lines, error.key, start, end), str(error)) from None
        if not rules:
            raise ParseError(1, "no rules; begin each rule with the line [[rule]]")
        return tuple(rules.values())


def _parse_toml(text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        return tomllib.loads(text)
    try:
        return tomllib.loads(text.translate(_TYPOGRAPHIC_CHARACTERS))  # a word processor's quotes, as delimiters
    except tomllib.TOMLDecodeError as error:
        line, cause = error.lineno, error.msg[0].lower() + error.msg[1:]
        remedy = 'write key = "text", key = ["one", "two"] or key = 20'
        if cause.startswith("cannot declare"):
            remedy = "begin each rule with the line [[rule]], with two brackets"
        elif cause.startswith("cannot overwrite"):
            cause, remedy = "a key is repeated", "list all phrases under one key, or begin a new [[rule]]"
        elif cause.startswith("illegal character '\\n'"):
            cause, remedy = "a quotation mark is not closed", "close it on this line"
        raise ParseError(line, f"not valid TOML ({cause}); {remedy}") from None
    except ValueError, RecursionError:
        raise ParseError(1, "not valid TOML (nested too deeply, or an oversized integer); correct it") from None


def _find_key_line(lines: list[str], key: str, start: int, end: int) -> int:
    """Return the 1-based line in `start:end` that sets `key` or opens its table, or else the first line."""
    name = "[-_ ]".join(map(re.escape, re.split("[-_ ]", key)))
    pattern = re.compile(rf"""(?i)[\s\[]*(?:rules?\.)?["']?{name}["']?\s*[=.\]]""")
    return next((index for index in range(start, end) if pattern.match(lines[index])), start) + 1


def _create_rule(table: dict[str, Any], default_name: str) -> Rule:
    known_keys = [field.name for field in fields(Rule)]
    values: dict[str, Any] = {}
    for written_key, value in table.items():
        key = re.sub("[- ]", "_", written_key.lower())
        if key not in known_keys:
            closest = get_close_matches(key, known_keys, n=1)
            remedy = f'did you mean "{closest[0]}"?' if closest else f"the keys are {', '.join(known_keys)}"
            raise InvalidRuleError(key, f"unknown key {written_key!r}; {remedy}")
        if key in values:
            raise InvalidRuleError(key, f'"{key}" is repeated; keep one')
        values[key] = _convert_value(key, value)
    values.setdefault("name", default_name)
    return Rule(**values)


def _convert_value(key: str, value: object) -> object:
    if key in _SECONDS_KEYS:
        if match := _SECONDS.fullmatch(str(value).lower()):
            return float(match[1]) * (60 if match[2] else 1)
        raise InvalidRuleError(key, f'"{key}" must be a positive number of seconds, such as 20, not {value!r}')
    if key in _PHRASE_KEYS:
        phrases = value if isinstance(value, list) else [value]
        if phrases and all(isinstance(phrase, str) for phrase in phrases):
            return tuple(phrases)
        raise InvalidRuleError(key, f'"{key}" must be one or more phrases in quotes, such as ["hello", "good morning"]')
    if isinstance(value, str) and value.strip():
        return " ".join(value.split())
    raise InvalidRuleError(key, f'"{key}" must be one name in quotes, not {value!r}')
