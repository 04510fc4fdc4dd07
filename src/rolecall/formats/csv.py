"""Delimited tables with one turn per row, including spreadsheet exports."""

import csv
import io
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from itertools import islice

from rolecall.formats.fields import (
    ParseError,
    are_times_milliseconds,
    collapse_whitespace,
    convert_to_seconds,
    find_fields,
    normalize_segments,
    parse_interval,
)
from rolecall.transcript import Segment, Transcript

SEPARATORS = "\t;,|"
_MAX_HEADER_ROWS = 50
_TIME_FIELDS = ("start", "end", "duration")
_NUMERIC = re.compile(r"[\d\s:.,]+")
_DATE = re.compile(r"\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4}")
_SPEAKER_AND_TAB = re.compile(r"[^\W\d][^\t:]{0,30}\t[^\t]+")
_PHRASE = re.compile(r"[^\W\d]\S* \S+ [^\W\d]")
TOTAL_LABEL = re.compile(r"(?i)(?:grand |sub)?totals?:?|sum:?")
_MILLISECONDS = re.compile(r"(?i:[\W_]ms\W*$|millis)|[a-z]Ms$")
# Text that a spreadsheet would convert to a formula, a number, a date or a Boolean.
_NEEDS_ESCAPE = re.compile(r"(?i)'*(?:[=+\-@].*|[$€£(.]?\d[\d\s.,:/%)e+-]*(?:[ap]m)?|true|false)")

Row = tuple[int, list[str]]
"""A row's first line number and its cells."""
_Header = tuple[str, int, list[str]]
"""The separator, the header's last line number, and its cells."""


def render(transcript: Transcript) -> str:
    return render_segments(transcript.segments())


def render_segments(segments: Iterable[Segment]) -> str:
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(["session", "start", "end", "speaker", "role", "text"])
    for turn in segments:
        texts = [escape_cell(value) for value in (turn.speaker, turn.role or "", turn.text)]
        writer.writerow([escape_cell(turn.session), f"{turn.start:.3f}", f"{turn.end:.3f}", *texts])
    text = output.getvalue()
    # Excel reads UTF-8 only after a byte order mark.
    return text if text.isascii() else f"\ufeff{text}"


def escape_cell(value: str) -> str:
    """Return `value` on one line, with a leading apostrophe if a spreadsheet would not treat it as text."""
    value = collapse_whitespace(value)
    return f"'{value}" if _NEEDS_ESCAPE.fullmatch(value) else value


def _unescape_cell(cell: str) -> str:
    cell = collapse_whitespace(cell)
    return cell[1:] if cell.startswith("'") and _NEEDS_ESCAPE.fullmatch(cell) else cell


def is_table(text: str) -> bool:
    """Return whether `text` has a header row, or a tab after the speaker on every line."""
    first_lines = text[:10_000].split("\n")[:_MAX_HEADER_ROWS]
    return has_header(text) or all(_SPEAKER_AND_TAB.fullmatch(line) for line in first_lines if line.strip())


def has_header(text: str) -> bool:
    """Return whether `text` has a row that names a transcript's columns, above a row of cells."""
    if (detected := _find_header(text)) is None:
        return False
    separator, header_line, header = detected
    first_row = next((line for line in text[:10_000].split("\n")[header_line:] if line.strip()), "")
    return separator in first_row and all(len(name.split()) <= 4 and ": " not in name for name in header)


def read(text: str, session: str) -> list[Segment]:
    separator, header_line, header = _find_header(text) or _find_partial_header(text) or _infer_header(text)
    rows = [
        (line, cells)
        for line, cells in iter_rows(text, separator, skip_lines=header_line)
        if cells != header and any(cell.strip() for cell in cells)
    ]
    columns = _choose_columns(header, rows)
    segments = []
    speaker, role = "", ""
    for line, cells in rows:
        cells = _fit_row(cells, len(header), columns, separator, line)
        row = {field: _unescape_cell(cells[index]) for field, index in columns.items()}
        # Merged cells are saved as a value and then blanks.
        if row.get("session") and row["session"] != session:
            session, speaker, role = row["session"], "", ""
        if _is_turn(row):
            if label := row.get("speaker") or row.get("role"):
                speaker, role = label.removesuffix(":"), row.get("role", "")
            start, end = parse_interval(row.get("start"), row.get("end"), line, row.get("duration"))
            segments.append(Segment(session, speaker, row.get("text", ""), start, end, role or None))
    in_milliseconds = "start" in columns and _MILLISECONDS.search(header[columns["start"]].strip())
    return normalize_segments(
        convert_to_seconds(segments) if in_milliseconds or are_times_milliseconds(segments) else segments
    )


def _is_turn(row: dict[str, str]) -> bool:
    """A row without text is a turn only with a speaker and a start. Otherwise it is a heading, footer or total."""
    label = row.get("speaker") or row.get("role") or ""
    return bool(row.get("text") or (label and row.get("start") and not TOTAL_LABEL.fullmatch(label)))


def iter_rows(text: str, separator: str, skip_lines: int = 0, strict: bool = True) -> Iterator[Row]:
    """Yield the rows after `skip_lines` lines. With `strict`, invalid quoting raises `ParseError`."""
    lines = islice(io.StringIO(text), skip_lines, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = skip_lines + 1
    try:
        for cells in reader:
            yield line, cells
            line = skip_lines + reader.line_num + 1
    except csv.Error as error:
        message = f'cannot read this row ({error}); put each cell that contains a " in quotes, and double that "'
        raise ParseError(line, message) from None


def _find_header(text: str) -> _Header | None:
    """Return the first row that matches the most field names."""
    best, best_count = None, 1
    for separator in SEPARATORS:
        for line, cells in islice(iter_rows(text[:50_000], separator, strict=False), _MAX_HEADER_ROWS):
            fields = find_fields(tuple(cells))
            field_count = len({index for indices in fields.values() for index in indices})
            if field_count > best_count and ("text" in fields or {"speaker", "start"} <= fields.keys()):
                best, best_count = (separator, line + "".join(cells).count("\n"), cells), field_count
    return best


def _find_partial_header(text: str) -> _Header | None:
    """Return the first multi-column row if it names a speaker or role column."""
    for separator in SEPARATORS:
        for line, cells in islice(iter_rows(text[:50_000], separator, strict=False), _MAX_HEADER_ROWS):
            speaker_fields = find_fields(tuple(cells)).keys() & {"speaker", "role"}
            if speaker_fields and sum(map(bool, cells)) > 1 and not any(cell.endswith((".", "!")) for cell in cells):
                return separator, line, cells
            if sum(map(bool, cells)) > 1:
                break
    return None


def _infer_header(text: str) -> _Header:
    """A headerless table is unambiguous only with two columns: recurring speakers, and text."""
    for separator in SEPARATORS:
        rows = [cells for _, cells in iter_rows(text[:50_000], separator, strict=False) if any(cells)]
        del rows[_MAX_HEADER_ROWS:]
        speakers = [cells[0].strip().casefold() for cells in rows]
        two_columns = all(len(cells) == 2 and len(cells[0].split()) <= 3 for cells in rows)
        if rows and two_columns and (speakers.count(speakers[0]) > 1 or (separator == "\t" and len(rows) == 2)):
            return separator, 0, ["speaker", "text"]
    raise ParseError(1, 'found no header row; name the columns, at least "speaker" (or "role") and "text"')


def _choose_columns(header: list[str], rows: list[Row]) -> dict[str, int]:
    """Map each field to a column index. Cell contents resolve ambiguous names such as "from", "dialogue" or "line"."""
    candidates = find_fields(tuple(header))
    columns: dict[str, int] = {}
    for field in ("text", *_TIME_FIELDS, "role", "session", "speaker"):
        for index in candidates.get(field, []):
            cells = [row[index] for _, row in rows[:200] if index < len(row) and row[index].strip()]
            is_ambiguous = sum(index in indices for indices in candidates.values()) > 1
            if index not in columns.values() and _matches_field(field, cells, is_ambiguous, len(candidates[field]) > 1):
                columns[field] = index
                break
    if "text" not in columns and len(phrase_columns := _find_phrase_columns(header, rows, columns.values())) == 1:
        columns["text"] = phrase_columns[0]
    if "start" not in columns:
        columns.pop("end", None)
    if "text" not in columns and "start" not in columns:
        raise ParseError(0, 'no column contains the words; name that column "text"')
    return columns


def _find_phrase_columns(header: list[str], rows: list[Row], assigned: Container[int]) -> list[int]:
    """Return the columns not in `assigned` in which at least half of the cells contain a phrase."""
    sample = [cells for _, cells in rows[:200]]
    phrase_counts = Counter(index for cells in sample for index, cell in enumerate(cells) if _PHRASE.search(cell[:200]))
    min_count = max(len(sample), 1) / 2
    return [index for index in range(len(header)) if index not in assigned and phrase_counts[index] >= min_count]


def _matches_field(field: str, cells: list[str], is_ambiguous: bool, has_alternative: bool) -> bool:
    numeric = bool(cells) and all(_NUMERIC.fullmatch(cell) for cell in cells)
    if field == "text":
        return not (numeric and has_alternative)
    if field in _TIME_FIELDS:  # A chat log's calendar timestamps are not recording times.
        has_digits = any(character.isdigit() for cell in cells for character in cell)
        return has_digits and not any(_DATE.match(cell) for cell in cells) and (numeric or not is_ambiguous)
    return True


def _fit_row(cells: list[str], column_count: int, columns: dict[str, int], separator: str, line: int) -> list[str]:
    """Pad or join `cells` to `column_count`. A final text column may contain unquoted separators."""
    extra_cells = [cell for cell in cells[column_count:] if cell.strip()]
    if not extra_cells:
        return cells + [""] * (column_count - len(cells))
    # Unquoted decimal commas also produce extra cells, and shift a number into the speaker's or the text's column.
    shifted = any(_NUMERIC.fullmatch(cells[columns[field]]) for field in ("speaker", "text") if field in columns)
    if columns.get("text") == column_count - 1 and not (shifted and "start" in columns):
        return [*cells[: column_count - 1], f"{separator} ".join([cells[column_count - 1], *extra_cells])]
    raise ParseError(line, f"more cells than the header names; put each cell that contains a {separator!r} in quotes")
