"""The overwrite rule, atomic file replacement, unnamed temporary files, and OSError translation."""

import gzip
import io
import re
import secrets
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from rolecall.errors import StorageError, UsageError

GZIP_MAGIC = b"\x1f\x8b"
_SIGNATURE_BYTES = 1 << 16

Signature = bytes | Callable[[Path], bool]
"""Identifies a kind of file: a regex that is searched for in its first 64 KiB after gunzip, or a predicate."""


def check_overwrite(output: Path, kind: str, signature: Signature, inputs: Iterable[Path | None] = ()) -> None:
    """Raise `UsageError` unless `output` is absent, empty, or matches `signature` and is none of `inputs`.

    Every command calls this for each output path before it writes any. `kind` is for the message: "an ARPA model".
    """
    with translate_storage_errors(output):
        if not output.exists():
            return
        if any(path is not None and path.exists() and output.samefile(path) for path in inputs):
            raise UsageError(f"{output}: is an input, so it is not overwritten; choose another `output`")
        if not output.is_file() or (output.stat().st_size and not _matches_signature(output, signature)):
            raise UsageError(f"{output}: exists and is not {kind}, so it is not overwritten; choose another `output`")


def _matches_signature(path: Path, signature: Signature) -> bool:
    if callable(signature):
        return signature(path)
    with path.open("rb") as file:
        try:
            head = (gzip.GzipFile(fileobj=file) if file.peek().startswith(GZIP_MAGIC) else file).read(_SIGNATURE_BYTES)
        except gzip.BadGzipFile, EOFError, zlib.error:
            return False
    return re.search(signature, head) is not None


@contextmanager
def translate_storage_errors(path: Path | str) -> Iterator[None]:
    """Re-raise an OSError as a StorageError that names `path`."""
    try:
        yield
    except StorageError:
        raise
    except OSError as error:
        cause = error.strerror or error
        # Windows also raises PermissionError for a file that another program has open.
        is_denied = isinstance(error, PermissionError)
        remedy = "close it in other programs, check its permissions," if is_denied else "free some space"
        raise StorageError(f"{path}: cannot write ({cause}); {remedy} or choose another directory") from error


@contextmanager
def replace_atomically(path: Path, *, private: bool = False) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and rename it to `path` if the block succeeds.

    With `private`, the file is created first, with mode 600.
    """
    temporary_path = path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with translate_storage_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            if private:
                temporary_path.touch(0o600, exist_ok=False)
            yield temporary_path
            temporary_path.replace(path)
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def translate_temporary_storage_errors() -> AbstractContextManager[None]:
    """Re-raise an OSError as a StorageError that names the temporary directory."""
    return translate_storage_errors(f"{tempfile.tempdir or 'the temporary directory'} (set by TMPDIR)")


@contextmanager
def open_temporary_file() -> Iterator[io.BufferedRandom]:
    """Open an unnamed file, which the operating system removes even if the process is killed."""
    with translate_temporary_storage_errors():
        file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        yield file
    finally:
        with suppress(OSError):  # on a full disk, close() retries the write that already raised
            file.close()
