"""File to text, for every reader: decompression, decoding and newline normalization."""

import codecs
import gzip
import io
import re
import zlib
from pathlib import Path

import chardet

from rolecall.errors import FormatError
from rolecall.formats.fields import convert_parse_errors
from rolecall.formats.office_parsing import ZIP_MAGIC, TextPart, extract_parts
from rolecall.utils.files import GZIP_MAGIC

_ANSI_COLOR = re.compile(r"\x1b\[[\d;]*m")
_BLOCK_BYTES = 1 << 24
_MAX_COMPRESSION_RATIO = 100
_CODE_PAGES = ["cp1252", "cp1250", "cp1251", "cp1253", "cp1257"]
_ENCODINGS = ["utf-8", "utf-16", "utf-32", *_CODE_PAGES]
_MIN_CONFIDENCE = 0.065
"""Below this, chardet's choice among code pages is arbitrary, as for a list of names from several languages."""


def read_text(path: Path) -> str:
    """Return the text of `path`, which may be gzipped, without a byte order mark and with "\\n" line endings."""
    return _decode_text(_read_bytes(path), path)


def read_parts(path: Path) -> list[TextPart]:
    """Return the text of a text file or a Word document, or of each worksheet of an Excel workbook."""
    data = _read_bytes(path)
    with convert_parse_errors(path):
        return extract_parts(data) if data.startswith(ZIP_MAGIC) else [TextPart(_decode_text(data, path))]


def split_filename(path: Path) -> tuple[str, str]:
    """Return the stem and the lowercase extension of `path`: "call" and ".json" for call.seglst.json.gz."""
    name = Path(re.sub(r"(?i)(?<=.)\.gz$", "", path.name))
    return re.sub(r"(?i)\.seglst$", "", name.stem), name.suffix.lower()


def _read_bytes(path: Path) -> bytes:
    try:
        data = path.read_bytes()
        return _decompress_gzip(data, path) if data.startswith(GZIP_MAGIC) else data
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise FormatError(f"{path}: the gzip data is corrupt or truncated; copy the file again") from error
    except OSError as error:
        raise FormatError(f"{path}: cannot read ({error.strerror}); check the path") from error


def _decode_text(data: bytes, path: Path) -> str:
    data = data.removeprefix(codecs.BOM_UTF8)  # an editor may keep it while saving in another encoding
    detection = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS, compat_names=False)
    encoding = detection["encoding"]
    try:
        text = data.decode(encoding or "utf-8")  # None means binary data, which includes text with control characters
    except UnicodeDecodeError as error:
        raise FormatError(f"{path}: not a text file in a supported encoding; save it as plain text in UTF-8") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise FormatError(f"{path}: not a text file (line {line} has a NUL character); save it as plain text in UTF-8")
    if encoding in _CODE_PAGES[1:] and detection["confidence"] < _MIN_CONFIDENCE:
        for word, western_word in zip(text.split(), data.decode(_CODE_PAGES[0], "replace").split(), strict=False):
            if word != western_word:
                readings = f"{western_word[:40]!r} or {word[:40]!r}"
                raise FormatError(f"{path}: the code page is ambiguous ({readings}); save the file in UTF-8")
    return _ANSI_COLOR.sub("", text).replace("\r\n", "\n").replace("\r", "\n")


def _decompress_gzip(data: bytes, path: Path) -> bytes:
    blocks = []
    with gzip.open(io.BytesIO(data)) as file:
        while block := file.read(_BLOCK_BYTES):
            blocks.append(block)
            if file.tell() > _BLOCK_BYTES + _MAX_COMPRESSION_RATIO * len(data):
                raise FormatError(
                    f"{path}: decompresses to over {_MAX_COMPRESSION_RATIO} times its size; if intended, gunzip it"
                )
    return b"".join(blocks)
