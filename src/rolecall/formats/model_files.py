"""Line-based I/O for language model and lattice files."""

import gzip
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from rolecall.errors import FormatError
from rolecall.formats.text import read_text
from rolecall.utils.files import replace_atomically

MAX_MAGNITUDE = 1e30
"""Sums of scores below this magnitude fit in float32."""
_MAX_DIGITS = 9
_GZIP_LEVEL = 4  # gzip's level 9 takes several times as long, to save a tenth
_LINES_PER_WRITE = 4096


class LineReader:
    """Iterates over a file's stripped lines. Errors name the current line and end with `remedy`."""

    def __init__(self, path: Path, remedy: str) -> None:
        self.path = path
        self.text = read_text(path)
        self.line_number = 1
        self._remedy = remedy

    def __iter__(self) -> Iterator[str]:
        for line_number, line in enumerate(self.text.removesuffix("\n").split("\n"), 1):
            self.line_number = line_number
            yield line.strip(" \t")

    def make_error(self, cause: str, line_number: int | None = None) -> FormatError:
        return FormatError(f"{self.path}, line {line_number or self.line_number}: {cause}; {self._remedy}")

    def parse_int(self, field: str) -> int:
        if not (field.isdecimal() and len(field) <= _MAX_DIGITS):
            raise self.make_error(f"{field[:40]!r} is not an unsigned integer of up to {_MAX_DIGITS} digits")
        return int(field)

    def parse_ints(self, fields: Sequence[str]) -> Iterator[int]:
        """Apply `parse_int` to `fields`, with a fast path for long sequences."""
        all_valid = all(map(str.isdecimal, fields)) and max(map(len, fields), default=0) <= _MAX_DIGITS
        return map(int, fields) if all_valid else map(self.parse_int, fields)

    def parse_float(self, field: str) -> float:
        try:
            value = float(field)
        except ValueError:
            value = math.nan
        if not abs(value) < MAX_MAGNITUDE:
            raise self.make_error(f"{field[:40]!r} is not a finite number in range")
        return value

    def parse_log(self, field: str) -> float:
        """Parse a float, which may be -inf."""
        return -math.inf if field.lower() in ("-inf", "-infinity") else self.parse_float(field)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Write `lines` atomically in UTF-8, gzipped if `path` ends in .gz."""
    remaining = iter(lines)
    is_gzip = path.suffix.lower() == ".gz"
    with (
        replace_atomically(path) as temporary_path,
        gzip.open(temporary_path, "wb", _GZIP_LEVEL) if is_gzip else temporary_path.open("wb") as file,
    ):
        while block := list(islice(remaining, _LINES_PER_WRITE)):
            file.write("\n".join([*block, ""]).encode())
