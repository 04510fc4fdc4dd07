"""The output directory. A file in it is replaced only by the same recording's output, and only if it is unedited."""

import hashlib
import logging
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from pathlib import Path

from rolecall.batch.inputs import InputFile, compute_digest, decode_path
from rolecall.batch.manifest import Manifest, ManifestEntry, normalize_stem
from rolecall.batch.metrics import MetricsRow, render_metrics_table
from rolecall.batch.task import OUTPUT_EXTENSIONS
from rolecall.errors import UsageError
from rolecall.utils.files import replace_atomically, translate_storage_errors

logger = logging.getLogger(__name__)

METRICS_STEM = Path("talk-figures")
"""The stem of the metrics table, which no recording may use."""
_TEMPORARY_FILE_PATTERN = f".{'[0-9a-f]' * 16}.part"


@dataclass(frozen=True, slots=True)
class _PlannedWrite:
    """One output file. Paths are relative to the output directory."""

    path: Path
    content: bytes | None
    """None if this content was already written to `path`."""
    preserved_path: Path | None
    """The default path, when it holds a file that must not be replaced."""


class OutputDirectory:
    """Thread-safe and process-safe. A kill at any moment leaves complete files and a consistent manifest."""

    def __init__(self, path: Path, protected_paths: Iterable[str | os.PathLike[str]] = ()) -> None:
        """Create `path`, or raise UsageError if it is unwritable. `protected_paths` are inputs, and never replaced."""
        try:
            path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path).close()
        except OSError as error:
            cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
            raise UsageError(f"{path}: cannot write in this directory ({cause}); change `output_directory`") from error
        self.path = path
        self._resolved_path = path.resolve()
        self._protected_paths = {os.path.realpath(protected_path) for protected_path in protected_paths}
        self.manifest = Manifest(path)
        self._reserved_stems: dict[InputFile, Path] = {}
        self._reserved_keys = {normalize_stem(METRICS_STEM)}

    def reserve_stems(self, input_files: Sequence[InputFile]) -> None:
        """Assign output stems in the order of `input_files`, so that they do not depend on completion order."""
        has_manifest = self.manifest.path.exists()

        def is_available(stem: Path) -> bool:
            is_reserved = normalize_stem(stem) in self._reserved_keys
            return not is_reserved and not (has_manifest and self.manifest.has_stem(stem))

        def reserve_stem(input_file: InputFile, stem: Path) -> None:
            self._reserved_stems[input_file] = stem
            self._reserved_keys.add(normalize_stem(stem))

        with self.manifest.transaction() if has_manifest else nullcontext():
            if has_manifest:
                self._remove_temporary_files({file.stem.parent for file in input_files} | {METRICS_STEM.parent})
                input_files = [file for file in input_files if not self._find_entry(file, None)]
            for file in input_files:  # a separate pass, so that a second a.wav does not take the stem of a-2.wav
                if is_available(file.stem):
                    reserve_stem(file, file.stem)
            get_candidates = cache(_generate_stems)  # equal stems share an iterator, which keeps the search linear
            for file in input_files:
                if file not in self._reserved_stems:
                    reserve_stem(file, next(filter(is_available, get_candidates(file.stem))))

    def is_up_to_date(
        self, input_file: InputFile, digest: str | None, formats: Sequence[str], settings_digest: str
    ) -> bool:
        """Whether every output exists for these settings. Without a content `digest`, size and mtime are compared."""
        if not self.manifest.path.exists():
            return False
        with self.manifest.transaction():
            entry = self._find_entry(input_file, digest)
            if entry is None:
                return False
            if digest == entry.digest:  # moved, copied or touched
                self.manifest.upsert_entry(self._create_entry(input_file, entry.stem, digest))
            elif digest or (entry.size, entry.mtime_ns) != (input_file.size, input_file.mtime_ns):
                return False
            paths = self.manifest.get_outputs(entry.stem, settings_digest)
        return all(format in paths and (self.path / paths[format]).is_file() for format in formats)

    def list_existing_outputs(self, input_file: InputFile, digest: str | None) -> dict[str, tuple[Path, str | None]]:
        """Return the relative path and the settings digest, by format, of each of a recording's output files."""
        if not self.manifest.path.exists():
            return {}
        with self.manifest.transaction():
            entry = self._find_entry(input_file, digest)
            outputs = self.manifest.list_outputs(entry.stem) if entry else {}
        return {format: output for format, output in outputs.items() if (self.path / output[0]).is_file()}

    def exclude_outputs(self, input_files: Sequence[InputFile]) -> list[InputFile]:
        """Drop the audio files that an earlier run wrote here, which an input directory may contain."""
        if not self.manifest.path.exists():
            return list(input_files)
        with self.manifest.transaction():
            paths = {str(self._resolved_path / path) for path in self.manifest.list_format_paths("wav")}
        self._protected_paths -= paths
        return [file for file in input_files if not paths or os.path.realpath(file.path) not in paths]

    def is_protected(self, path: Path) -> bool:
        """Whether `path` is one of this run's inputs."""
        return os.path.realpath(path) in self._protected_paths

    def write_outputs(
        self,
        input_file: InputFile,
        digest: str,
        settings_digest: str,
        outputs: Mapping[str, bytes],
        metrics: list[MetricsRow],
    ) -> None:
        """Write all of a recording's `outputs` (content by format) or none, and log any non-default name."""
        # Content digests are committed before the files, so that after a kill a new file is not taken for an edit.
        with self.manifest.transaction():
            entry = self._find_entry(input_file, digest)
            if entry and entry.digest != digest and self._has_files(entry.stem):
                self.manifest.upsert_entry(replace(entry, source=""))
                logger.warning("%s: its content has changed, so the earlier transcript is kept", input_file.label)
                entry = self._find_entry(input_file, digest)
            stem = entry.stem if entry else self._allocate_stem(input_file)
            self.manifest.upsert_entry(self._create_entry(input_file, stem, digest))
            writes = {format: self._plan_write(stem, format, content) for format, content in outputs.items()}
        with self.manifest.transaction():
            self._write_files(writes.values())
            for format, write in writes.items():
                self.manifest.set_output(stem, format, write.path, settings_digest)
            self.manifest.set_metrics(stem, metrics)
        self._log_preserved_files(writes.values())
        if stem != input_file.stem and not entry:
            logger.warning("%s: its name is taken, so its outputs are named %s", input_file.label, self.path / stem)

    def write_metrics_table(self) -> Path | None:
        """Write the metrics of every recording in the manifest. Return the file, or None if there is no manifest."""
        if not self.manifest.path.exists():
            return None
        with self.manifest.transaction():
            rows = (
                row | {"recording": decode_path(stem.as_posix()), "source": decode_path(source)}
                for stem, source, row in self.manifest.read_metrics()
            )
            write = self._plan_write(METRICS_STEM, "csv", render_metrics_table(rows))
        with self.manifest.transaction():
            self._write_files([write])
        self._log_preserved_files([write])
        return self.path / write.path

    def _has_files(self, stem: Path) -> bool:
        return any((self.path / path).is_file() for path in self.manifest.list_written_paths(stem))

    def _get_source(self, input_file: InputFile) -> str:
        if input_file.mtime_ns is None:
            return ""
        path = Path(input_file.path)
        path = path.parent.resolve() / path.name
        return os.path.relpath(path, self._resolved_path) if path.drive == self._resolved_path.drive else str(path)

    def _create_entry(self, input_file: InputFile, stem: Path, digest: str) -> ManifestEntry:
        return ManifestEntry(stem, self._get_source(input_file), input_file.size, input_file.mtime_ns, digest)

    def _find_entry(self, input_file: InputFile, digest: str | None) -> ManifestEntry | None:
        """Find the entry with the same source path, or else one with the same name and content."""
        if entry := self.manifest.find_by_source(self._get_source(input_file)):
            return entry
        for entry in self.manifest.find_by_digest(digest) if digest else ():
            if entry.stem == input_file.stem or str(entry.stem).rpartition("-")[0] == str(input_file.stem):
                has_same_name = Path(entry.source).name in ("", Path(input_file.path).name)
                if has_same_name and not self._is_current_input(entry):
                    return entry
        return None

    def _is_current_input(self, entry: ManifestEntry) -> bool:
        return bool(entry.source) and self.is_protected(self._resolved_path / entry.source)

    def _allocate_stem(self, input_file: InputFile) -> Path:
        """Return the reserved stem, or the next available one if another process has used it since."""
        reserved_stem = self._reserved_stems.get(input_file)
        if reserved_stem and not self.manifest.has_stem(reserved_stem):
            return reserved_stem
        stems = (stem for stem in _generate_stems(input_file.stem) if normalize_stem(stem) not in self._reserved_keys)
        return next(stem for stem in stems if not self.manifest.has_stem(stem))

    def _plan_write(self, stem: Path, format: str, content: bytes) -> _PlannedWrite:
        """Select the first of a.txt, a.new.txt, a.new-2.txt, ... that is absent or this recording's unedited output."""
        digest = hashlib.sha256(content).hexdigest()
        default_path = Path(f"{stem}{OUTPUT_EXTENSIONS[format]}")
        write = _PlannedWrite(default_path, content, None)
        fallback_stems = _generate_stems(Path(f"{stem}.new"))
        while os.path.lexists(path := self.path / write.path):
            written_digests = self.manifest.get_written_digests(stem, write.path)
            current_digest = compute_file_digest(path)
            is_edit_of_content = current_digest is not None and written_digests == {digest}
            if current_digest == digest or is_edit_of_content:
                write = replace(write, content=None)
                break
            if current_digest in written_digests and not self.is_protected(path):
                break
            write = _PlannedWrite(Path(f"{next(fallback_stems)}{OUTPUT_EXTENSIONS[format]}"), content, default_path)
        self.manifest.add_written_digest(stem, write.path, digest)
        self.manifest.set_output(stem, format, write.path, None)
        return write

    def _write_files(self, writes: Iterable[_PlannedWrite]) -> None:
        with ExitStack() as stack:
            for write in writes:
                if write.content is not None:
                    path = self.path / write.path
                    temporary_path = stack.enter_context(replace_atomically(path))
                    with translate_storage_errors(path), temporary_path.open("wb") as file:
                        if path.exists():
                            temporary_path.chmod(path.stat().st_mode)
                        file.write(write.content)
                        file.flush()
                        os.fsync(file.fileno())

    def _log_preserved_files(self, writes: Iterable[_PlannedWrite]) -> None:
        for write in writes:
            if write.preserved_path is not None and write.content is not None:
                message = "%s: kept, since it is edited, an input, or not from this recording; the new version is %s"
                logger.warning(message, self.path / write.preserved_path, self.path / write.path)

    def _remove_temporary_files(self, directories: Iterable[Path]) -> None:
        """Temporary files exist only inside a transaction, so any that another transaction sees were left by a kill."""
        for directory in directories:
            with suppress(OSError):
                for path in (self.path / directory).glob(_TEMPORARY_FILE_PATTERN):
                    path.unlink()


def _generate_stems(stem: Path) -> Iterator[Path]:
    yield stem
    yield from (Path(f"{stem}-{number}") for number in count(2))


def compute_file_digest(path: Path) -> str | None:
    """Return None for what cannot be verified as an output: a directory, a symbolic link or an unreadable file."""
    with suppress(OSError):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                return compute_digest(file)
    return None
