"""An output directory's manifest: each recording's stem, and the files written for it with their settings."""

import json
import os
import sqlite3
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from rolecall.batch.metrics import MetricsRow
from rolecall.utils.sqlite import Schema, read_transaction, write_transaction

REDACTED_PREFIX = "redacted:"
"""Begins the settings digest of a redacted output."""
_FILENAME = ".rolecall.sqlite"
# Paths are stored as bytes, since a file name need not be valid text. `key` is `normalize_stem(stem)`.
_SCHEMA = Schema(
    description="manifest",
    migrations=(
        """
        CREATE TABLE recordings (key BLOB PRIMARY KEY, stem BLOB, source BLOB, size, modified, digest, figures);
        CREATE INDEX by_source ON recordings (source);
        CREATE INDEX by_digest ON recordings (digest);
        CREATE TABLE written (key BLOB, file BLOB, digest, PRIMARY KEY (key, file, digest));
        CREATE TABLE done (key BLOB, format, file BLOB, settings, PRIMARY KEY (key, format));
        """,
    ),
    corruption_remedy="delete it, which loses no transcript",
    is_private=False,
)


@dataclass(frozen=True, slots=True)
class ManifestEntry:
    """A recording that has a stem in the output directory."""

    stem: Path
    source: str
    """Its path relative to the output directory, so that the two can be moved together. Empty for a pipe."""
    size: int
    mtime_ns: int | None
    digest: str


class Manifest:
    """One SQLite file, created with the first output. Call its methods inside `transaction`, from any thread."""

    _connection: sqlite3.Connection

    def __init__(self, directory: Path) -> None:
        self.path = directory / _FILENAME
        self._lock = threading.Lock()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Lock out every other thread and process that uses the directory."""
        with self._lock, write_transaction(self.path, _SCHEMA) as self._connection:
            yield

    def find_by_source(self, source: str) -> ManifestEntry | None:
        return next(self._select_entries("source", os.fsencode(source)), None) if source else None

    def find_by_digest(self, digest: str) -> list[ManifestEntry]:
        return list(self._select_entries("digest", digest))

    def has_stem(self, stem: Path) -> bool:
        return any(self._select_entries("key", normalize_stem(stem)))

    def upsert_entry(self, entry: ManifestEntry) -> None:
        """Insert or update the entry. If its digest has changed, its outputs become out of date."""
        key = normalize_stem(entry.stem)
        if any(stored.digest != entry.digest for stored in self._select_entries("key", key)):
            self._execute("DELETE FROM done WHERE key = ?", key)
        self._execute(
            "INSERT INTO recordings VALUES (?1, ?2, ?3, ?4, ?5, ?6, '[]')"
            " ON CONFLICT (key) DO UPDATE SET source = ?3, size = ?4, modified = ?5, digest = ?6",
            *(key, os.fsencode(entry.stem), os.fsencode(entry.source), entry.size, entry.mtime_ns, entry.digest),
        )

    def get_written_digests(self, stem: Path, path: Path) -> set[str]:
        """Return the digest of every content written to `path` for this recording. Other content is the user's."""
        query = "SELECT digest FROM written WHERE key = ? AND file = ?"
        return {digest for (digest,) in self._execute(query, normalize_stem(stem), os.fsencode(path))}

    def add_written_digest(self, stem: Path, path: Path, digest: str) -> None:
        self._execute("INSERT OR IGNORE INTO written VALUES (?, ?, ?)", normalize_stem(stem), os.fsencode(path), digest)

    def get_outputs(self, stem: Path, settings_digest: str) -> dict[str, Path]:
        """Return the path, by format, of each output that was last written with these settings."""
        query = "SELECT format, file FROM done WHERE key = ? AND settings = ?"
        rows = self._execute(query, normalize_stem(stem), settings_digest)
        return {format: Path(os.fsdecode(path)) for format, path in rows}

    def list_outputs(self, stem: Path) -> dict[str, tuple[Path, str | None]]:
        """Return the path and the settings digest, by format, of each output that was last written."""
        rows = self._execute("SELECT format, file, settings FROM done WHERE key = ?", normalize_stem(stem))
        return {format: (Path(os.fsdecode(path)), settings_digest) for format, path, settings_digest in rows}

    def list_written_paths(self, stem: Path) -> list[Path]:
        """Return every path that was ever written for this recording."""
        rows = self._execute("SELECT DISTINCT file FROM written WHERE key = ?", normalize_stem(stem))
        return [Path(os.fsdecode(path)) for (path,) in rows]

    def list_format_paths(self, format: str) -> list[Path]:
        """Return the path of every recording's output in `format`."""
        return [Path(os.fsdecode(path)) for (path,) in self._execute("SELECT file FROM done WHERE format = ?", format)]

    def list_stems(self) -> list[Path]:
        return [Path(os.fsdecode(stem)) for (stem,) in self._execute("SELECT stem FROM recordings ORDER BY key")]

    def set_output(self, stem: Path, format: str, path: Path, settings_digest: str | None) -> None:
        """Record an output. A `settings_digest` of None marks it as incomplete."""
        query = "INSERT OR REPLACE INTO done VALUES (?, ?, ?, ?)"
        self._execute(query, normalize_stem(stem), format, os.fsencode(path), settings_digest)

    def set_metrics(self, stem: Path, metrics: list[MetricsRow]) -> None:
        query = "UPDATE recordings SET figures = ? WHERE key = ?"
        self._execute(query, json.dumps(metrics, default=float), normalize_stem(stem))

    def read_metrics(self) -> Iterator[tuple[Path, str, MetricsRow]]:
        """Yield the stem, source and row of every speaker, ordered by stem."""
        for stem, source, metrics in self._execute("SELECT stem, source, figures FROM recordings ORDER BY key"):
            for row in json.loads(metrics):
                yield Path(os.fsdecode(stem)), os.fsdecode(source), row

    def _select_entries(self, column: str, value: object) -> Iterator[ManifestEntry]:
        query = f"SELECT stem, source, size, modified, digest FROM recordings WHERE {column} = ?"
        for stem, source, size, mtime_ns, digest in self._execute(query, value).fetchall():
            yield ManifestEntry(Path(os.fsdecode(stem)), os.fsdecode(source), size, mtime_ns, digest)

    def _execute(self, query: str, *values: object) -> sqlite3.Cursor:
        return self._connection.execute(query, values)


def read_sources(directory: Path) -> dict[Path, Path]:
    """Map each stem of the output `directory` to its recording's absolute path. Nothing is written."""
    with read_transaction(directory / _FILENAME, _SCHEMA) as connection:
        rows = connection.execute("SELECT stem, source FROM recordings").fetchall()
    root = directory.resolve()
    return {Path(os.fsdecode(stem)): (root / os.fsdecode(source)).resolve() for stem, source in rows if source}


def normalize_stem(stem: Path) -> bytes:
    """Return a key that is equal for names that some file system treats as the same."""
    return os.fsencode(unicodedata.normalize("NFC", stem.as_posix()).casefold())
