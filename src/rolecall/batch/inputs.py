"""Expansion of file and directory arguments into recordings, and access to their bytes."""

import hashlib
import os
import stat
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from io import BufferedIOBase
from pathlib import Path
from typing import IO, cast

from rolecall.audio.headerless import RAW_ENCODINGS
from rolecall.errors import AudioError
from rolecall.utils.files import open_temporary_file, translate_temporary_storage_errors

STANDARD_INPUT = "-"
MEDIA_SUFFIXES = frozenset(
    ".3g2 .3ga .3gp .aac .ac3 .aif .aifc .aiff .amr .ape .asf .au .avi .awb .bwf .caf .dss .eac3 .flac .flv"  # noqa: SIM905
    " .m2ts .m4a .m4b .m4v .mka .mkv .mov .mp2 .mp3 .mp4 .mpeg .mpg .mpga .mts .mxf .nist .oga .ogg .ogv .opus .ra"
    " .rf64 .rm .snd .sph .spx .ts .tta .voc .w64 .wav .wave .weba .webm .wma .wmv .wv".split()
) | frozenset(RAW_ENCODINGS)
"""The extensions that select recordings inside a directory. A file that is named explicitly may have any extension."""


@dataclass(frozen=True, slots=True)
class InputFile:
    """One recording: a file, a pipe or standard input."""

    path: str
    """The argument as given, or a path under a directory argument."""
    stem: Path
    """The preferred output path, relative to the output directory and without an extension."""
    size: int = 0
    """In bytes."""
    mtime_ns: int | None = None
    """None for a pipe, and for a missing file."""

    @property
    def name(self) -> str:
        return decode_path(self.stem.name)

    @property
    def label(self) -> str:
        """The name to use in messages."""
        return "standard input" if self.path == STANDARD_INPUT else self.path

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the content as a seekable file. A pipe is spooled to a private temporary file."""
        with ExitStack() as stack:
            try:
                file = stack.enter_context(self._open_stream())
            except OSError as error:
                raise create_read_error(self.label, error) from error
            if file.seekable() and self.path != STANDARD_INPUT:
                yield file
            else:
                yield stack.enter_context(spool_blocks(read_blocks(file), self.label))

    def _open_stream(self) -> IO[bytes]:
        if self.path != STANDARD_INPUT:
            return open(self.path, "rb")  # noqa: PTH123
        if sys.stdin is None or sys.stdin.isatty():
            raise AudioError("standard input: nothing is piped in; pipe a recording in, or name a file")
        return sys.stdin.buffer


@dataclass(slots=True)
class InputListing:
    files: list[InputFile] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """A message for each directory that is unreadable or contains no recording."""
    ignored_suffixes: Counter[str] = field(default_factory=Counter)
    """The count of other files in the directories, by extension."""
    has_directory: bool = False


def find_inputs(paths: Sequence[str]) -> InputListing:
    """List each recording once, in the order of `paths` and by name within a directory, whose layout stems mirror."""
    listing = InputListing()
    for path in paths:
        if path == STANDARD_INPUT or not os.path.isdir(path):  # noqa: PTH112 (Path("") is a directory)
            listing.files.append(create_input(path))
            continue
        listing.has_directory = True
        directory_files = list(_scan_directory(Path(path), listing))
        if not directory_files:
            listing.errors.append(f"{path}: no recordings in this directory; check the path, or name the files")
        listing.files += directory_files
    unique_files: dict[str, InputFile] = {}
    for file in listing.files:
        unique_files.setdefault(file.path if file.mtime_ns is None else os.path.abspath(file.path), file)  # noqa: PTH100
    listing.files = list(unique_files.values())
    return listing


def create_input(path: str) -> InputFile:
    if path == STANDARD_INPUT:
        return InputFile(path, Path("stdin"))
    return _stat_input(path, Path(Path(path).stem.strip(".") or "recording"))


def _scan_directory(directory: Path, listing: InputListing) -> Iterator[InputFile]:
    def record_error(error: OSError) -> None:
        listing.errors.append(f"{error.filename}: cannot read this directory ({error.strerror}); check its permissions")

    visited = set()
    for parent, subdirectories, names in os.walk(directory, onerror=record_error, followlinks=True):
        if (resolved := Path(parent).resolve()) in visited:
            subdirectories.clear()
            continue
        visited.add(resolved)
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
            if path.suffix.lower() in MEDIA_SUFFIXES:
                yield _stat_input(os.path.join(parent, path.name), path.relative_to(directory).with_suffix(""))  # noqa: PTH118
            else:
                listing.ignored_suffixes[path.suffix.lower()] += 1


def _stat_input(path: str, stem: Path) -> InputFile:
    try:
        status = Path(path).stat()
    except OSError:  # reported when the file is opened
        return InputFile(path, stem)
    if not stat.S_ISREG(status.st_mode) or path.startswith(("/dev/stdin", "/dev/fd/")):
        return InputFile(path, stem)
    return InputFile(path, stem, status.st_size, status.st_mtime_ns)


def read_blocks(file: IO[bytes], block_bytes: int = 1 << 20) -> Iterator[bytes]:
    return iter(lambda: file.read(block_bytes), b"")


@contextmanager
def spool_blocks(blocks: Iterable[bytes], label: str) -> Iterator[IO[bytes]]:
    """Write `blocks` to an unnamed private file, whose `name` attribute is `label`."""
    with open_temporary_file() as file:
        with translate_temporary_storage_errors():
            file.writelines(blocks)
            file.seek(0)
        file.raw.name = label  # type: ignore[attr-defined]
        yield file


def compute_digest(file: IO[bytes]) -> str:
    """Return the SHA-256 of the whole file in hexadecimal, and rewind it."""
    file.seek(0)
    digest = hashlib.file_digest(cast(BufferedIOBase, file), "sha256")
    file.seek(0)
    return digest.hexdigest()


def create_read_error(label: str, error: OSError) -> AudioError:
    return AudioError(f"{label}: cannot read ({error.strerror or error}); give the path of a local file")


def decode_path(path: str | Path) -> str:
    """Return `path` as text that UTF-8 can encode, with U+FFFD for undecodable bytes."""
    return os.fsencode(path).decode(errors="replace")
