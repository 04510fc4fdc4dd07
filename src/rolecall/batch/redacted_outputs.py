"""Keeping an output directory redacted: no run unmasks it, and no unmasked copy goes unnoticed."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rolecall.batch.inputs import InputFile
from rolecall.batch.manifest import REDACTED_PREFIX
from rolecall.batch.output_directory import OutputDirectory, compute_file_digest
from rolecall.errors import UsageError
from rolecall.formats.playback import REDACTED_WAV_COMMENT
from rolecall.redaction import MASK_PATTERN
from rolecall.utils.files import translate_storage_errors

_WAV_HEADER_BYTES = 4_096
_REDACTED_FLAG = re.compile(rb'"is_redacted": ?true')
_TEXT_SUFFIXES = (".txt", ".json", ".srt", ".vtt", ".ctm", ".stm", ".TextGrid", ".csv", ".eaf", ".cha")


def check_not_redacted(output: OutputDirectory, input_file: InputFile, digest: str | None) -> None:
    """Raise UsageError if a run without redaction would replace or accompany a recording's redacted outputs."""
    for path, settings_digest in output.list_existing_outputs(input_file, digest).values():
        if _is_redacted(output.path / path, settings_digest):
            raise UsageError(
                f"{output.path / path} is redacted, and this run would unmask it; add `redact`, or change"
                " `output_directory`"
            )


def audit_redaction(output: OutputDirectory) -> list[Path]:
    """Delete superseded, unedited outputs, and return those that remain unmasked: edited, or without their audio."""
    if not output.manifest.path.exists():
        return []
    with output.manifest.transaction():
        return [path for stem in output.manifest.list_stems() for path in _audit_recording(output, stem)]


def _audit_recording(output: OutputDirectory, stem: Path) -> Iterator[Path]:
    current_settings = dict(output.manifest.list_outputs(stem).values())
    for relative_path in output.manifest.list_written_paths(stem):
        path = output.path / relative_path
        if not path.is_file() or _is_redacted(path, current_settings.get(relative_path)):
            continue
        is_unedited = compute_file_digest(path) in output.manifest.get_written_digests(stem, relative_path)
        if is_unedited and relative_path not in current_settings and not output.is_protected(path):
            with translate_storage_errors(path):
                path.unlink()
        else:
            yield path


def _is_redacted(path: Path, settings_digest: str | None) -> bool:
    """The manifest knows nothing of edited files and of `rolecall redact`, so the text is searched as well."""
    if (settings_digest or "").startswith(REDACTED_PREFIX):
        return True
    with suppress(OSError):
        if path.suffix == ".wav":
            with path.open("rb") as file:
                return REDACTED_WAV_COMMENT.encode() in file.read(_WAV_HEADER_BYTES)
        if path.suffix in (".json", ".html") and _REDACTED_FLAG.search(path.read_bytes()):
            return True
        return path.suffix in _TEXT_SUFFIXES and MASK_PATTERN.search(path.read_text("utf-8", "replace")) is not None
    return False
