"""Vocabulary term lists: free-form text or spreadsheet exports."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain
from os import PathLike
from pathlib import Path

from rolecall.errors import UsageError
from rolecall.formats.csv import SEPARATORS, TOTAL_LABEL, Row, iter_rows
from rolecall.formats.fields import ParseError, collapse_whitespace, convert_parse_errors, unescape_entities
from rolecall.formats.text import read_parts
from rolecall.language.words import normalize

MAX_TERM_COUNT = 50_000
MAX_TERM_LENGTH = 100
"""In characters."""
_MAX_HEADER_ROWS = 10
_HEADING = re.compile(
    r"(?i)(?:(?:my|custom|key|first|last|full|brand|generic|drug|product|company|customer|patient)[ _]?)?"
    r"(?:term|word|phrase|vocab|vocabulary|glossary|name|surname|spelling|drug|medication|medicine|product|brand|generic)"
    r"s?(?: list)?"
)
_GROUP_HEADING = re.compile(
    r"(?i)(?:(?:our|other|key|common|medical|technical) )?(?:staff|people|colleagues|team members|doctors|nurses|agents"
    r"|patients|customers|clients|contacts|places|locations|companies|organi[sz]ations|suppliers|competitors|projects"
    r"|conditions|diagnoses|procedures|meds|acronyms|abbreviations|jargon|terms|terminology)(?: names)?"
)
_INLINE_HEADING = re.compile(r"([^:,;#/]{1,40}):[*_]*\s+(\S.*)")
_NOTES_SHEET = re.compile(r"(?i)notes?|info|about|read ?me|instructions|metadata")
_UNDERLINE = re.compile(r"[-=]{3,}")
_PARENTHESIZED = re.compile(r"\s\([^()]*\)")
_LIST_SEPARATOR = re.compile(r"[;\t|]|,(?!\d)(?: and )?")
_QUANTITY_OR_PHRASE = re.compile(r"(?i)[\d.,]+ ?[a-z%/]{0,3}(?:$| )|(?:an?|the|our|for|see) ")
_MAX_CELL_WORDS = 4
_SAMPLE_ROW_COUNT = 200
_OTHER_HEADING = re.compile(
    r"(?i)#?|(?:.* )?(?:id|no\.?|number|code|kind|type|category|group|date|added|notes?|dose|price|description)"
)
_NOT_A_TERM = re.compile(r"(?:#|//|```).*|.*:|sep=.?|\[[^\"']*\]")
_BULLET = re.compile(
    r"^(?:[-*+>\u2013\u2014]\s+|-(?=[^\W\d])|[•·◦▪‣●\uf0b7]\s*|\(?\d+[.)](?:\s+|(?=[^\W\d]{3}))|\[[ xX]\]\s+)+"
)
_ANNOTATION = re.compile(r"(?:\s[(#]|\s[-=\u2013\u2014]\s|:\s).*")
_ENCLOSING_CHARACTERS = " \"'`*[],;\u201c\u201d\u201e\u2018\u2019«»"
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff®™©]|</?[a-z]{1,6} ?/?>")
_FULL_STOP = re.compile(r"(?<=\w{5})\.$")


def load_terms(source: str | PathLike[str] | Iterable[str]) -> list[str]:
    """Return the terms of `source`: the path of a term list, or the terms themselves."""
    return read_terms(Path(source)) if isinstance(source, str | PathLike) else validate_terms(source)


def read_terms(path: Path) -> list[str]:
    """Return the terms in `path` in file order, without bullets, headings, annotations or other table columns."""
    parts = read_parts(path)
    parts = [part for part in parts if not _NOTES_SHEET.fullmatch(part.name)] or parts
    texts = [unicodedata.normalize("NFC", _INVISIBLE.sub("", unescape_entities(part.text))) for part in parts]
    terms = []
    with convert_parse_errors(path):
        for line, cell in chain.from_iterable(map(_iter_term_cells, texts)):
            if term := _extract_term(cell):
                terms.append(term)
            if len(term) > MAX_TERM_LENGTH:
                raise ParseError(line, f"over {MAX_TERM_LENGTH} characters; put one term on each line")
            if len(terms) > MAX_TERM_COUNT:
                raise ParseError(0, f"over {MAX_TERM_COUNT:,} terms; keep those that are likely to be said")
        if not terms:
            raise ParseError(0, "holds no terms; put one on each line, or omit `vocabulary`")
    return terms


def validate_terms(values: Iterable[str]) -> list[str]:
    """Check the count and length of `values`, and normalize whitespace and Unicode. No list syntax is parsed."""
    terms = list(values)
    if len(terms) > MAX_TERM_COUNT or not all(isinstance(term, str) and len(term) <= MAX_TERM_LENGTH for term in terms):
        raise UsageError(
            f"`vocabulary` must be a path, or up to {MAX_TERM_COUNT:,} strings of up to {MAX_TERM_LENGTH} characters"
        )
    return [unicodedata.normalize("NFC", collapse_whitespace(term)) for term in terms if any(map(str.isalpha, term))]


def _iter_term_cells(text: str) -> Iterator[tuple[int, str]]:
    """Yield the line number and text of each cell that may contain a term."""
    lines = [line for line in text.split("\n") if line.strip() and not line.startswith("#")]
    separator = max(SEPARATORS, key=lambda candidate: sum(candidate in line for line in lines))
    is_table = 2 * sum(separator in line for line in lines) > len(lines)
    if len(lines) == 1:  # a row of terms, unless it is a header alone
        is_table = bool(_HEADING.fullmatch(lines[0].split(separator)[0]))
    rows = [row for row in iter_rows(text, separator, strict=False) if "".join(row[1]).strip()] if is_table else []
    if rows and any(TOTAL_LABEL.fullmatch(cell.strip()) for cell in rows[-1][1][:2]):
        rows.pop()
    if len(rows) > 1 and all(_is_category(cells[0].strip(" :")) for _, cells in rows):  # a heading starts each row
        return ((line, cell) for line, cells in rows for cell in cells[1:])
    for index, (_, cells) in enumerate(rows[:_MAX_HEADER_ROWS]):
        term_columns = [column for column, cell in enumerate(cells) if _is_category(cell.strip())]
        if term_columns and not any(_is_data_row(preceding) for _, preceding in rows[:index]):
            header_cells = [cells[0], *filter(None, cells)]  # only the first column may be unnamed
            if term_columns[0] == 0 or any(_OTHER_HEADING.fullmatch(cell.strip()) for cell in header_cells):
                return _iter_column_cells(rows[index + 1 :], term_columns)
            # "Xarelto,drug" may be a header or a term and its category. Common words are harmless, so both are read.
            return _iter_column_cells(rows[index:], sorted({*_find_term_columns(rows), *term_columns}))
    has_inline_headings = any(_INLINE_HEADING.fullmatch(cells[0]) for _, cells in rows)
    if is_table and not has_inline_headings and not all(", " in line for line in lines if separator in line):
        return _iter_column_cells(rows, _find_term_columns(rows))
    return _iter_list_cells(text)


def _iter_list_cells(text: str) -> Iterator[tuple[int, str]]:
    """Yield the cells of a free-form list. A comma or semicolon separates terms, as in "Okonkwo, Ngozi"."""
    lines = text.split("\n")
    for line_number, (line, next_line) in enumerate(zip(lines, [*lines[1:], ""], strict=True), 1):
        if _UNDERLINE.fullmatch(next_line.strip()) and line == _strip_bullet(line) and _has_only_known_words(line):
            continue
        if line.isalpha():
            yield line_number, line
        elif not _NOT_A_TERM.fullmatch(line.strip()):
            yield from ((line_number, cell) for cell in _split_line(_strip_bullet(line)))


def _split_line(line: str) -> list[str]:
    """Tell "Drugs: apixaban, warfarin", a heading and its terms, from "Xarelto: a blood thinner"."""
    line = _PARENTHESIZED.sub("", line)
    if parts := _INLINE_HEADING.fullmatch(line):
        heading, cells = parts[1].strip("*_ "), _LIST_SEPARATOR.split(_ANNOTATION.sub("", parts[2]))
        is_list = len(cells) > 1 and 2 * sum(map(_is_term_like, cells)) > len(cells)
        if _is_category(heading) or (is_list and _has_only_known_words(heading)):
            return cells
        if is_list:
            return [heading, *filter(_is_term_like, cells)]
    return _LIST_SEPARATOR.split(_ANNOTATION.sub("", line))


def _is_category(text: str) -> bool:
    return bool(_HEADING.fullmatch(text) or _GROUP_HEADING.fullmatch(text))


def _has_only_known_words(text: str) -> bool:
    from rolecall.language.background import load_background_model  # slow to import

    return all(word in load_background_model().vocabulary for word in normalize(text))


def _is_term_like(cell: str) -> bool:
    """Return whether `cell` is a short name or has a rare word, unlike a category, a dose or a description."""
    cell = cell.strip()
    if not re.search(r"[^\W\d]{2}", cell) or _QUANTITY_OR_PHRASE.match(cell) or len(cell.split()) > _MAX_CELL_WORDS:
        return False
    return not cell.islower() or not _has_only_known_words(cell)


def _find_term_columns(rows: list[Row]) -> list[int]:
    """Return the first text column of a headerless table, and each later one whose cells are distinct terms."""
    first_column = _find_first_text_column(rows)
    first_cells = [cell for _, cell in _iter_column_cells(rows[:_SAMPLE_ROW_COUNT], [first_column])]
    columns = [first_column]
    for column in range(first_column + 1, max((len(cells) for _, cells in rows), default=0)):
        cells = [cell for _, cell in _iter_column_cells(rows[:_SAMPLE_ROW_COUNT], [column]) if cell.strip()]
        if 2 * sum(map(_is_term_like, set(cells))) > len(cells) or (
            len(set(cells)) == len(cells) and not any(map(_is_term_like, first_cells))
        ):
            columns.append(column)
    return columns


def _is_data_row(cells: list[str]) -> bool:
    return len(cells) > 1 and all(cell.strip() for cell in cells) and not cells[0].rstrip().endswith(":")


def _find_first_text_column(rows: list[Row]) -> int:
    """Return the index of the first column that is not row numbers, codes or blanks."""
    for column in range(max((len(cells) for _, cells in rows), default=0)):
        if 2 * sum(bool(re.search(r"[^\W\d]{2}", cell)) for _, cell in _iter_column_cells(rows, [column])) > len(rows):
            return column
    return 0


def _iter_column_cells(rows: list[Row], columns: list[int]) -> Iterator[tuple[int, str]]:
    return ((line, cells[column]) for line, cells in rows for column in columns if column < len(cells))


def _strip_bullet(text: str) -> str:
    return _BULLET.sub("", text.strip())


def _extract_term(cell: str) -> str:
    """Return the term in `cell`, or "" if there is none."""
    if not cell.isalpha():
        cell = collapse_whitespace(_ANNOTATION.sub("", _strip_bullet(cell)))
        if _NOT_A_TERM.fullmatch(cell) or not any(map(str.isalpha, cell)):
            return ""
        cell = _FULL_STOP.sub("", cell.strip(_ENCLOSING_CHARACTERS))
    return "" if _is_category(cell) else cell
