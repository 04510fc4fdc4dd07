"""ARPA back-off language models. Files store base-10 logs; `NgramModel` stores natural logs."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise, repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rolecall.errors import FormatError
from rolecall.formats.model_files import MAX_MAGNITUDE, LineReader, write_lines
from rolecall.language import NgramModel, Vocabulary
from rolecall.language.model import NgramTable
from rolecall.language.vocabulary import BEGIN, END, UNKNOWN
from rolecall.utils.arrays import Floats, Ints

_LN10 = math.log(10)
_LOG10_FLOOR = -100.0  # for -inf, and as in KenLM for an `<unk>` that the file lacks
_HEADING = re.compile(r"\n[ \t]*(\\.*)")
_COUNT_LINE = re.compile(r"ngram\s+(\d{1,3})\s*=\s*(\d{1,12})", re.IGNORECASE)
_SPACES = " \t\n\r\v\f"  # other Unicode whitespace may be part of a word
_IS_SPACE = np.isin(np.arange(256), list(_SPACES.encode()))
_BLOCK_CHARACTERS = 1 << 18


class _Section(NamedTuple):
    """A heading, its line number, and the character offsets of its body."""

    heading: str
    line: int
    start: int
    end: int


class _Ngrams(NamedTuple):
    """The n-grams of one order, in file order, with base-10 scores."""

    line_numbers: Ints
    labels: Ints
    """(n-grams, order); -1 for a word that is not among the 1-grams."""
    scores: Floats
    backoffs: Floats


def read_arpa(path: Path) -> NgramModel:
    """Read the ARPA file `path`, which may be gzipped. Raises `FormatError` with the line number."""
    reader = LineReader(path, "write the model again in ARPA format")
    labels: dict[bytes, int] = {}
    parsed = []
    for order, (section, count, count_line) in enumerate(_find_ngram_sections(reader), 1):
        parts = [
            _parse_block(reader, block, first_line, order, labels)
            for block, first_line in _iter_blocks(reader.text, section)
        ]
        parsed.append(_concatenate_ngrams(parts))
        if (actual_count := len(parsed[-1].line_numbers)) != count:
            raise reader.make_error(f"{count} {order}-grams are declared but {actual_count} follow", count_line)
        if order == 1:
            vocabulary, parsed[0] = _build_vocabulary(reader, labels, parsed[0])
    keys: list[Ints] = []
    tables = [_build_table(reader, ngrams, len(vocabulary), keys) for ngrams in parsed]
    tables[-1] = tables[-1]._replace(backoff=None)
    return NgramModel.from_tables(vocabulary, tables)


def _iter_sections(text: str) -> Iterator[_Section]:
    text, line, counted_offset = f"\n{text}\n\\", 0, 0
    for heading, following in pairwise(_HEADING.finditer(text)):
        line, counted_offset = line + text.count("\n", counted_offset, heading.end()), heading.end()
        yield _Section(heading[1].strip(), line, heading.end() - 1, following.start() - 1)


def _find_ngram_sections(reader: LineReader) -> list[tuple[_Section, int, int]]:
    """Return, for each order, its section, its declared n-gram count and the line number of that count."""
    sections = _iter_sections(reader.text)
    header = next((section for section in sections if section.heading.lower() == "\\data\\"), None)
    if header is None:
        raise reader.make_error("there is no \\data\\ line, so this is not an ARPA model", 1)

    def expect_section(heading: str) -> _Section:
        section = next(sections, None)
        if section is None:
            raise reader.make_error(
                "the file ends before \\end\\, so it is truncated", reader.text.rstrip().count("\n") + 1
            )
        if section.heading.lower() != heading:
            raise reader.make_error(f"expected {heading} but found {section.heading[:40]!r}", section.line)
        return section

    declared: list[tuple[_Section, int, int]] = []
    for line_number, line in enumerate(reader.text[header.start : header.end].split("\n"), header.line):
        order, count = len(declared) + 1, _COUNT_LINE.fullmatch(line.strip())
        if count and int(count[1]) == order:
            declared.append((expect_section(f"\\{order}-grams:"), int(count[2]), line_number))
        elif line.strip():
            raise reader.make_error(f"expected ngram {order}=COUNT but found {line[:40]!r}", line_number)
    if not declared:
        raise reader.make_error("expected ngram 1=COUNT after this line", header.line)
    expect_section("\\end\\")
    return declared


def _iter_blocks(text: str, section: _Section) -> Iterator[tuple[bytes, int]]:
    """Yield at least one block of complete lines, each with its first line number."""
    start, line = section.start, section.line
    while (end := text.find("\n", start + _BLOCK_CHARACTERS, section.end)) >= 0:
        yield text[start:end].encode(), line
        start, line = end, line + text.count("\n", start, end)
    yield text[start : section.end].encode(), line


def _parse_block(reader: LineReader, block: bytes, first_line: int, order: int, labels: dict[bytes, int]) -> _Ngrams:
    """`block` starts with a line break. The 1-grams add their words to `labels`."""
    codes, fields = np.frombuffer(block, np.uint8), np.array(block.split(), object)
    is_space = _IS_SPACE[codes]
    starts = np.flatnonzero(is_space[:-1] & ~is_space[1:])
    bounds = np.append(np.searchsorted(starts, np.flatnonzero(codes == ord("\n"))), len(fields))
    nonempty = np.flatnonzero(np.diff(bounds))
    line_numbers, first_fields = first_line + 1 + nonempty, bounds[nonempty]
    number_counts = np.diff(bounds)[nonempty] - order
    if (malformed := (number_counts < 1) | (number_counts > 2)).any():
        expected = f"a log probability, {order} word(s) and at most a back-off weight"
        raise reader.make_error(f"a {order}-gram needs {expected}", line_numbers[malformed][0])
    scores = _parse_logs(reader, fields[first_fields], line_numbers)
    if (positive := scores > 0).any():
        raise reader.make_error(f"the log probability {scores[positive][0]:g} is above 0", line_numbers[positive][0])
    backoffs, rows = np.zeros(len(scores)), number_counts == 2
    backoffs[rows] = _parse_logs(reader, fields[first_fields[rows] + order + 1], line_numbers[rows])
    words = fields[first_fields[:, None] + np.arange(1, order + 1)].ravel().tolist()
    for word in words if order == 1 else ():
        labels.setdefault(word, len(labels))
    word_ids = np.fromiter(map(labels.get, words, repeat(-1)), np.int32, len(words))
    return _Ngrams(line_numbers, word_ids.reshape(-1, order), scores, backoffs)


def _concatenate_ngrams(parts: Sequence[_Ngrams]) -> _Ngrams:
    return _Ngrams(*map(np.concatenate, zip(*parts, strict=True)))


def _parse_logs(reader: LineReader, fields: NDArray[np.object_], line_numbers: Ints) -> Floats:
    """Parse `fields` vectorized. On failure, parse them one by one to report the line number."""
    with suppress(ValueError):
        values = fields.astype(np.float64)
        if (np.abs(values) < MAX_MAGNITUDE).all():
            return values
    values = np.empty(len(fields))
    for row, field in enumerate(fields):
        reader.line_number = line_numbers[row]
        values[row] = reader.parse_log(field.decode())
    return values


def _build_vocabulary(reader: LineReader, labels: Mapping[bytes, int], unigrams: _Ngrams) -> tuple[Vocabulary, _Ngrams]:
    """Return the vocabulary, and `unigrams` with `<unk>` added if it is missing."""
    words = [word.decode() for word in labels]
    for marker in (BEGIN, END):
        if marker not in words:
            raise reader.make_error(f"the 1-grams lack {marker}", min(unigrams.line_numbers, default=None))
    if UNKNOWN not in words and UNKNOWN.upper() in words:
        words[words.index(UNKNOWN.upper())] = UNKNOWN
    if UNKNOWN not in words:
        row = _Ngrams(np.zeros(1, int), np.array([[len(words)]]), np.array([_LOG10_FLOOR]), np.zeros(1))
        unigrams = _concatenate_ngrams([unigrams, row])
    return Vocabulary(words), unigrams


def _build_table(reader: LineReader, ngrams: _Ngrams, vocabulary_size: int, keys: list[Ints]) -> NgramTable:
    """Sort one order. `keys` has context * vocabulary_size + word for each lower order; this order's are appended."""
    order = len(keys) + 1

    def reject_rows(rows: Ints, cause: str) -> None:
        if len(rows):
            line_number = int(ngrams.line_numbers[rows.min()])
            fields = reader.text.split("\n", line_number)[line_number - 1].split()
            raise reader.make_error(f"{' '.join(fields[1 : order + 1])[:80]!r} {cause}", line_number)

    reject_rows(np.flatnonzero((ngrams.labels < 0).any(axis=1)), "has a word that is not among the 1-grams")
    row_keys = ngrams.labels[:, 0].astype(np.int64)
    for lower_keys, word in zip(keys, ngrams.labels.T[1:], strict=True):
        context = np.searchsorted(lower_keys, row_keys)
        reject_rows(
            np.flatnonzero(np.append(lower_keys, -1)[context] != row_keys), f"has no {order - 1}-gram for its context"
        )
        row_keys = context * vocabulary_size + word
    rows = np.argsort(row_keys, kind="stable")
    keys.append(row_keys[rows])
    reject_rows(rows[1:][np.diff(keys[-1]) == 0], "is listed twice")
    reject_rows(np.flatnonzero(ngrams.backoffs > -_LOG10_FLOOR), f"has a back-off weight above {-_LOG10_FLOOR:g}")
    scores, backoffs = _LN10 * np.maximum([ngrams.scores, ngrams.backoffs], _LOG10_FLOOR)[:, rows]
    return NgramTable(keys[-1] // vocabulary_size, keys[-1] % vocabulary_size, scores, backoffs)


def write_arpa(model: NgramModel, path: Path) -> None:
    """Write `model` to `path`, gzipped if it ends in .gz."""
    for word in model.vocabulary.words:
        if not word or re.search(f"[{_SPACES}]", word):
            raise FormatError(f"{path}: an ARPA model cannot store the word {word!r}; remove its whitespace")
    write_lines(path, _format_lines(model))


def _format_lines(model: NgramModel) -> Iterator[str]:
    tables = model.to_tables()
    yield "\\data\\"
    for order, table in enumerate(tables, 1):
        yield f"ngram {order}={len(table.word)}"
    words, ngrams = model.vocabulary.words, [""]
    for order, (contexts, labels, scores, backoffs) in enumerate(tables, 1):
        yield f"\n\\{order}-grams:"
        ngrams = [f"{ngrams[row]} {words[word]}" for row, word in zip(contexts.tolist(), labels.tolist(), strict=True)]
        weights = np.zeros(len(ngrams)) if backoffs is None else backoffs / _LN10
        for score, ngram, weight in zip((scores / _LN10).clip(max=0).tolist(), ngrams, weights.tolist(), strict=True):
            yield f"{score:.7g}\t{ngram[1:]}" + (f"\t{weight:.7g}" if weight else "")
    yield "\n\\end\\"
