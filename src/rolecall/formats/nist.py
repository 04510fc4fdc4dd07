"""Shared by RTTM, CTM and STM: whitespace-separated fields, comments, and the markup of words."""

import re
from collections.abc import Iterator
from itertools import product
from math import prod

from rolecall.formats.fields import ParseError, parse_interval
from rolecall.scoring.markup import Alternative, Token

_MARKUP = re.compile(r"\{[^{}]*/|(?<!\S)\([^\s()]+\)(?!\S)|(?i:%hesitation)")
_MARKUP_TOKEN = re.compile(r"[{}/]|[^\s{}/]+")
_OPTIONAL_WORD = re.compile(r"\(([^()]+)\)")
_MAX_ALTERNATIVES = 256
_MAX_NESTING_DEPTH = 10


def escape_field(name: str) -> str:
    """Return `name` as a single field that cannot start a comment."""
    return re.sub(r"^[;#]|\s+", "_", name.strip()) or "_"


def iter_records(text: str, layout: str, min_field_count: int) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and fields of each record. `layout` lists the fields for the error message."""
    for line_number, line in enumerate(text.split("\n"), 1):
        fields = line.split()
        if not fields or fields[0].startswith((";", "#")):
            continue
        if len(fields) < min_field_count:
            raise ParseError(line_number, f"too few fields; write {layout}, or start a comment with ;;")
        yield line_number, fields


def parse_required_interval(
    line: int, start: str, end: str | None = None, duration: str | None = None
) -> tuple[float, float]:
    start_seconds, end_seconds = parse_interval(start, end, line, duration)
    if start_seconds is None or end_seconds is None:
        raise ParseError(line, "a time is missing; write it in seconds")
    return start_seconds, end_seconds


def parse_markup(text: str, line: int) -> tuple[str, tuple[Token, ...]]:
    """Parse `{ a / b c / @ }` and `(optional)`. Return the first reading, and the tokens if `text` has markup."""
    if not _MARKUP.search(text):
        return text, ()
    tokens: list[Token] = []
    words: list[str] = []
    open_branches: list[list[list[Token]]] = []  # of each enclosing alternation
    is_first_reading = True
    for field in text.split():
        for item in _MARKUP_TOKEN.findall(field) if open_branches or field.startswith("{") else [field]:
            token = None
            if item == "{":
                open_branches.append([[]])
                if len(open_branches) > _MAX_NESTING_DEPTH:
                    raise ParseError(
                        line, f"alternations are nested over {_MAX_NESTING_DEPTH} deep; add the missing }}"
                    )
            elif item == "/" and open_branches:
                open_branches[-1].append([])
            elif item == "}" and open_branches:
                token = Token(
                    tuple(option for branch in open_branches.pop() for option in _expand_branch(branch, line))
                )
            elif item != "@" or not open_branches:
                token = _parse_word(item)
                words += [item] * is_first_reading
            if token:
                (open_branches[-1][-1] if open_branches else tokens).append(token)
            is_first_reading = all(len(branches) == 1 for branches in open_branches)
    if open_branches:
        raise ParseError(line, "an alternation has no end; add }")
    return " ".join(words), tuple(tokens)


def _parse_word(word: str) -> Token:
    optional = _OPTIONAL_WORD.fullmatch(word)
    text = re.sub("(?i)^%hesitation$", "uh", optional[1] if optional else word)
    return Token((Alternative(text), Alternative("", omitted=text)) if optional else (Alternative(text),))


def _expand_branch(tokens: list[Token], line: int) -> list[Alternative]:
    """Return every reading of one branch of an alternation."""
    if prod(len(token.alternatives) for token in tokens) > _MAX_ALTERNATIVES:
        raise ParseError(line, f"an alternation has over {_MAX_ALTERNATIVES} readings; split it")
    return [
        Alternative(" ".join(option.text for option in reading), " ".join(option.omitted for option in reading))
        for reading in product(*(token.alternatives for token in tokens))
    ]
