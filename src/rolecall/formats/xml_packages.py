"""Shared by the XML-based writers: valid text, and reproducible Office packages."""

import io
import re
import zipfile
import zlib
from datetime import datetime
from pathlib import Path

from rolecall.formats.fields import collapse_whitespace

FIXED_TIMESTAMP = datetime(1980, 1, 1)
"""Replaces the time of writing, so that equal transcripts give equal files and an edited file can be detected."""
_INVALID_XML = re.compile("[\0-\x1f\ud800-\udfff\ufffe\uffff]")


def sanitize_xml_text(text: str) -> str:
    """Return `text` on one line, without the characters that XML 1.0 cannot represent."""
    return _INVALID_XML.sub("\N{REPLACEMENT CHARACTER}", collapse_whitespace(text))


def reset_zip_timestamps(package: io.BytesIO) -> bytes:
    output = io.BytesIO()
    with zipfile.ZipFile(package) as source, zipfile.ZipFile(output, "w") as target:
        for name in source.namelist():
            member = zipfile.ZipInfo(name, FIXED_TIMESTAMP.timetuple()[:6])
            target.writestr(member, source.read(name), zipfile.ZIP_DEFLATED)
    return output.getvalue()


def is_unedited_package(path: Path) -> bool:
    """Whether `path` is an Office file as this package wrote it. Saving it in any editor sets its modification time."""
    try:
        with zipfile.ZipFile(path) as package:
            return package.read("docProps/core.xml").count(FIXED_TIMESTAMP.isoformat().encode()) == 2
    except zipfile.BadZipFile, KeyError, zlib.error:
        return False
