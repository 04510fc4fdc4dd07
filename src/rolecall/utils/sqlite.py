"""Versioned SQLite files: creation, migration, transactions and error translation.

Every transaction opens its own connection, so any thread or process may start one, but must not nest one inside a
write transaction on the same file. Files use a rollback journal: a write-ahead log would keep copies of deleted pages,
and does not work on a network drive or in a read-only directory.
"""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from urllib.parse import quote

from rolecall.errors import FormatError, RolecallError, StorageError
from rolecall.utils.files import translate_storage_errors

BUSY_TIMEOUT_SECONDS = 120.0

_creation_lock = threading.Lock()  # closing a file releases the POSIX locks that any thread of the process holds on it


@dataclass(frozen=True, slots=True)
class Schema:
    """One kind of database file."""

    description: str
    """A noun phrase for error messages, such as "voice library"."""
    migrations: tuple[str, ...]
    """SQL scripts. The script at index i upgrades `user_version` i to i + 1. Append only."""
    application_id: int = 0
    error_type: type[RolecallError] = FormatError
    """Raised for a file that is corrupt, of a newer version or of another application."""
    corruption_remedy: str = "restore a backup"
    is_private: bool = True
    """Whether a new file and its new parent directory are accessible to their owner only, whatever the umask."""

    @property
    def version(self) -> int:
        return len(self.migrations)


@contextmanager
def read_transaction(path: Path, schema: Schema) -> Iterator[sqlite3.Connection]:
    """Yield a consistent view of `path`. An older version is migrated; a missing file reads as empty and stays missing.

    Raises:
        StorageError: The file cannot be accessed, or stays locked for `BUSY_TIMEOUT_SECONDS`.
        RolecallError: `schema.error_type`, if the file is corrupt, newer or another application's.
    """
    with _translate_errors(path, schema):
        if _file_exists(path, schema):
            with closing(_connect(path)) as connection:
                connection.execute("BEGIN")
                version = _read_version(connection, path, schema)
                if version == schema.version:
                    yield connection
                    return
            if version:
                with _open_migrated(path, schema) as connection:
                    yield connection
                return
        with closing(sqlite3.connect(":memory:", autocommit=True)) as connection:
            _migrate(connection, schema, 0)
            yield connection


@contextmanager
def write_transaction(path: Path, schema: Schema, *, vacuum: bool = False) -> Iterator[sqlite3.Connection]:
    """Lock out other writers, create or migrate `path`, and commit when the block ends. An exception rolls back.

    Deleted rows are always overwritten. `vacuum` also rebuilds the file after the commit, because SQLite leaves stale
    copies when it moves rows between pages. Raises the same errors as `read_transaction`.
    """
    with _translate_errors(path, schema):
        if not _file_exists(path, schema):
            with _creation_lock, translate_storage_errors(path.parent), suppress(FileExistsError):
                path.parent.mkdir(0o700 if schema.is_private else 0o777, parents=True, exist_ok=True)
                path.touch(0o600 if schema.is_private else 0o644, exist_ok=False)  # the journal inherits this mode
        with closing(_connect(path)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            _migrate(connection, schema, _read_version(connection, path, schema))
            yield connection
            connection.execute("COMMIT")
            if vacuum:
                connection.execute("VACUUM")


@contextmanager
def _open_migrated(path: Path, schema: Schema) -> Iterator[sqlite3.Connection]:
    """Migrate `path` or, if it cannot be written, a copy in memory."""
    with suppress(StorageError), write_transaction(path, schema):
        pass
    with closing(_connect(path)) as connection, closing(sqlite3.connect(":memory:", autocommit=True)) as copy:
        connection.execute("BEGIN")
        if (version := _read_version(connection, path, schema)) < schema.version:
            copy.deserialize(connection.serialize())
            _migrate(copy, schema, version)
        yield copy if version < schema.version else connection


def build_file_uri(path: PurePath) -> str:
    """Return SQLite's URI for the absolute `path`. It rejects an authority, so a UNC host is part of the path."""
    posix_path = path.as_posix()
    return f"file://{'' if posix_path.startswith('/') else '/'}{quote(os.fsencode(posix_path), safe='/:')}"


def _file_exists(path: Path, schema: Schema) -> bool:
    try:
        path.stat()
    except FileNotFoundError:
        return False
    except OSError as error:
        cause = f"not a {schema.description} directory ({error.strerror})"
        raise schema.error_type(f"{path.parent}: {cause}; choose a directory that you can access") from error
    return True


def _connect(path: Path) -> sqlite3.Connection:
    uri = f"{build_file_uri(path.absolute())}?mode=rw"
    connection = sqlite3.connect(uri, timeout=BUSY_TIMEOUT_SECONDS, autocommit=True, uri=True)
    connection.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
    return connection


def _read_version(connection: sqlite3.Connection, path: Path, schema: Schema) -> int:
    """Return `user_version`, which is 0 for an empty file."""
    application_id, version, object_count = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application_id != schema.application_id and (object_count or version):
        raise schema.error_type(
            f"{path}: another program's database, not a {schema.description}; choose another directory"
        )
    if version > schema.version:
        raise schema.error_type(
            f"{path}: a newer Rolecall wrote this {schema.description}"
            f" (version {version}, supported up to {schema.version}); upgrade Rolecall"
        )
    return int(version)


def _migrate(connection: sqlite3.Connection, schema: Schema, version: int) -> None:
    for script in schema.migrations[version:]:
        connection.executescript(script)  # with autocommit=True, this does not commit the open transaction
    if version < schema.version:
        connection.execute(f"PRAGMA application_id = {schema.application_id}")
        connection.execute(f"PRAGMA user_version = {schema.version}")


@contextmanager
def _translate_errors(path: Path, schema: Schema) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            message = f"{path}: damaged, or not a {schema.description} ({error}); {schema.corruption_remedy}"
            raise schema.error_type(message) from error
        if code == sqlite3.SQLITE_BUSY:
            message = f"{path}: database lock not acquired within {BUSY_TIMEOUT_SECONDS:g} s; retry"
            raise StorageError(message) from error
        if isinstance(error, sqlite3.OperationalError):
            raise StorageError(f"{path}: {error}; check the directory's permissions and free space") from error
        raise
