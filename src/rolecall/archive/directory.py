"""An output directory as an archive, with an index that follows its files."""

import json
import logging
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from urllib.parse import quote

from rolecall.archive.index import DEFAULT_HIT_LIMIT, ArchiveIndex
from rolecall.archive.matching import parse_phrase
from rolecall.archive.records import NO_FILTERS, Filters, IndexInput, SearchResult
from rolecall.archive.report import Report, build_report
from rolecall.archive.report_files import get_report_format, is_report, render_report
from rolecall.archive.rules import Rule
from rolecall.archive.sources import get_file_version, get_stem, read_archived_transcripts, scan_directory
from rolecall.errors import FormatError, UsageError
from rolecall.utils.files import check_overwrite, replace_atomically

logger = logging.getLogger(__name__)

INDEX_PATH = Path(".rolecall-index", "index.sqlite")
"""In a subdirectory, so that its journal does not change the output directory's modification time."""
MAX_ALWAYS_SCANNED_FILES = 10_000
"""A larger archive is scanned only if a directory or a hit's file has changed, or after `_MAX_SCAN_AGE_SECONDS`."""
_MAX_SCAN_AGE_SECONDS = 600
_FINE_MTIME_NS, _COARSE_MTIME_NS = 10**7, 2 * 10**9
"""The resolution of modification times with and without fractions of a second."""
_SESSION_SEPARATOR = "//"
"""Between path and session in the key of a file with several sessions. No path contains it."""


class DirectoryArchive:
    """The transcripts under `directory`, in any readable format. Every call first brings the index up to date."""

    def __init__(self, directory: Path | str, on_progress: Callable[[float], None] | None = None) -> None:
        """`on_progress` gets the fraction of the new and changed files that has been indexed."""
        self.directory = Path(directory)
        if not os.path.isdir(self.directory):  # noqa: PTH112
            raise UsageError(f"{self.directory}: not a directory; name one that contains transcripts")
        self._on_progress = on_progress
        path = self.directory / INDEX_PATH
        if not all(os.access(parent, os.R_OK | os.W_OK) for parent in _list_governing_paths(path)):
            self._temporary_directory = tempfile.TemporaryDirectory(prefix="rolecall-")
            path = Path(self._temporary_directory.name, INDEX_PATH)
            logger.warning("%s: its index is not writable, so a temporary one is built", self.directory)
        self.index = ArchiveIndex(path)

    def search(
        self, query: str, filters: Filters = NO_FILTERS, limit: int | None = DEFAULT_HIT_LIMIT, offset: int = 0
    ) -> SearchResult:
        """See `ArchiveIndex.search`."""
        parse_phrase(query)  # fails before any indexing
        if self._is_checkpoint_valid():
            result = self.index.search(query, filters, limit, offset)
            if self._are_files_current({hit.key for hit in result.hits}):
                return result
        self.update_index()
        return self.index.search(query, filters, limit, offset)

    def write_report(
        self,
        output: Path | str,
        rules: Sequence[Rule] = (),
        filters: Filters = NO_FILTERS,
        audio_paths: Mapping[Path, Path] | None = None,
    ) -> Report:
        """Write a report to `output`, a .html, .xlsx or .csv file, and return its data.

        A moment links to the recording's HTML page, its redacted audio, its entry in `audio_paths` (by path within the
        directory, without extension) or its transcript: the first that exists.
        """
        output = Path(output)
        format = get_report_format(output)
        check_overwrite(output, "a Rolecall report", is_report)
        self.update_index()
        targets: dict[str, str] = {}

        def get_link(key: str, seconds: float | None) -> str:
            if key not in targets:
                targets[key] = _format_url(self._find_link_target(key, audio_paths or {}), output.parent)
            return targets[key] + ("" if seconds is None else f"#t={seconds:.1f}")

        index = ArchiveIndex(self.index.path, rules)
        index.refresh_verdicts()
        report = build_report(index, filters, get_link, self.directory.resolve().name)
        if not report.recordings:
            raise UsageError(f"{self.directory}: no recording matches the filters; change them")
        content = render_report(report, format)
        with replace_atomically(output) as temporary_path:
            temporary_path.write_bytes(content)
        return report

    def update_index(self) -> None:
        """Index new and changed files, and erase the others' entries. Raises FormatError if no transcript is left."""
        self._sync_index(always_index=True)
        if not self.index.list_recordings(limit=0).total:
            raise FormatError(f"{self.directory}: no transcripts; write some with `rolecall transcribe -f json -o`")

    def erase_stale_entries(self) -> None:
        """Erase the entries of changed and deleted files. A large archive is also indexed, so a query need not scan."""
        if self.index.path.exists():
            self._sync_index(always_index=False)

    def _sync_index(self, *, always_index: bool) -> None:
        start_ns = time.time_ns()
        scan = scan_directory(self.directory)
        versions = scan.file_versions
        current_paths = self._erase_stale_entries(versions)
        is_large = len(versions) > MAX_ALWAYS_SCANNED_FILES
        if always_index or is_large:
            self.index.put_many(self._read_files(sorted(versions.keys() - current_paths), versions))
        if is_large and self.index.path.exists():
            # A later change within the clock's resolution would leave a directory's modification time the same.
            latest_ns = max(scan.directory_mtimes.values())
            is_settled = start_ns - latest_ns > (_FINE_MTIME_NS if latest_ns % 10**9 else _COARSE_MTIME_NS)
            self.index.set_checkpoint(json.dumps([time.time(), scan.directory_mtimes]) if is_settled else None)

    def _erase_stale_entries(self, file_versions: Mapping[str, str]) -> set[str]:
        """Return the paths whose entries are complete and current."""
        try:
            versions = self.index.get_versions()
        except FormatError:  # corrupt, or of another version
            self.index.path.unlink()
            return set()
        current_paths = {key for key, _ in versions.items() & file_versions.items()}
        other_paths = {key: _get_path(key) for key in versions.keys() - current_paths}
        session_counts = Counter(other_paths.values())
        stale_keys = {
            key
            for key, path in other_paths.items()
            if versions[key] != f"{file_versions.get(path)}/{session_counts[path]}"
        }
        if stale_keys:
            self.index.set_checkpoint(None)
            self.index.delete(*stale_keys)
        return current_paths | (set(other_paths.values()) - {other_paths[key] for key in stale_keys})

    def _read_files(self, paths: Sequence[str], file_versions: Mapping[str, str]) -> Iterator[IndexInput]:
        for count, path in enumerate(paths):
            if self._on_progress and count:
                self._on_progress(count / len(paths))
            try:
                modified_at = datetime.fromtimestamp((self.directory / path).stat().st_mtime)
                transcripts = read_archived_transcripts(self.directory / path)
            except FormatError as error:
                logger.warning("skipped %s", error)
                continue
            except OSError:  # deleted since the scan
                continue
            if len(transcripts) == 1:
                yield IndexInput(path, transcripts[0], file_versions[path], modified_at)
            elif transcripts:  # a combined sheet, which may repeat recordings that have their own file
                stems = {name for other in map(get_stem, file_versions) for name in (other, other.rpartition("/")[2])}
                transcripts = [transcript for transcript in transcripts if transcript.name not in stems]
                version = f"{file_versions[path]}/{len(transcripts)}"
                for transcript in transcripts:
                    yield IndexInput(path + _SESSION_SEPARATOR + transcript.name, transcript, version, modified_at)

    def _is_checkpoint_valid(self) -> bool:
        with suppress(OSError, FormatError):
            if checkpoint := self.index.get_checkpoint():
                scan_time, mtimes = json.loads(checkpoint)
                is_recent = 0 <= time.time() - scan_time < _MAX_SCAN_AGE_SECONDS
                return is_recent and all(
                    (self.directory / path).stat().st_mtime_ns == mtime for path, mtime in mtimes.items()
                )
        return False

    def _are_files_current(self, keys: set[str]) -> bool:
        with suppress(OSError):
            return all(
                get_file_version(os.stat(f"{self.directory}/{_get_path(key)}")) == version.partition("/")[0]  # noqa: PTH116
                for key, version in self.index.get_versions(keys).items()
            )
        return False

    def _find_link_target(self, key: str, audio_paths: Mapping[Path, Path]) -> Path:
        stem = get_stem(_get_path(key))
        candidates = (self.directory / f"{stem}.html", self.directory / f"{stem}.wav", audio_paths.get(Path(stem)))
        return next((path for path in candidates if path and path.is_file()), self.directory / _get_path(key))


def purge_index(directory: Path) -> None:
    """Erase the entries of changed and deleted files from every index that covers `directory`. Call after writing."""
    directory = directory.resolve()
    for root in (directory, *directory.parents):
        if os.access(root / INDEX_PATH, os.W_OK):
            DirectoryArchive(root).erase_stale_entries()


def _list_governing_paths(path: Path) -> list[Path]:
    """Return the paths whose permissions decide whether the index at `path` can be written."""
    return [other for other in (path, path.parent) if os.path.lexists(other)] or [path.parent.parent]


def _get_path(key: str) -> str:
    return key.partition(_SESSION_SEPARATOR)[0]


def _format_url(target: Path, directory: Path) -> str:
    try:
        return quote(os.fsencode(os.path.relpath(target, directory).replace(os.sep, "/")))
    except ValueError:  # on another drive
        return target.resolve().as_uri()
