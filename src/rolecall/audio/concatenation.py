"""Splitting files that were joined end to end, as a restarted recorder leaves them. FFmpeg reads only the first."""

import io
import os
import re
from collections.abc import Buffer, Iterator
from itertools import pairwise
from typing import IO, NamedTuple, cast


class _Signature(NamedTuple):
    """How a container begins. `magic`, at `offset`, is a fast prefilter for `pattern`."""

    magic: bytes
    offset: int
    pattern: bytes


_SIGNATURES = (
    _Signature(b"OggS\0\2", 0, rb"OggS\0\x02\0{8}"),
    _Signature(b"ftyp", 4, rb"\0\0\0[\x10-\x60]ftyp[ -~]{4}"),
    _Signature(b"\x1a\x45\xdf\xa3", 0, rb"\x1a\x45\xdf\xa3.{0,48}\x42\x82.(webm|matroska)"),
    _Signature(b"RIFF", 0, rb"RIFF....WAVE"),
    _Signature(b"fLaC", 0, rb"fLaC[\0\x80]\0\0\x22"),
)
_HEADER_BYTES = 64
_BLOCK_BYTES = 1 << 22
_MAX_OGG_FIRST_PAGE_BYTES = 160
"""The first pages of multiplexed Ogg streams follow each other within this distance."""


class _FileSlice(io.RawIOBase):
    """The bytes of `file` from `start` to `end`."""

    def __init__(self, file: IO[bytes], start: int, end: int) -> None:
        self._file, self._start, self._size, self._position = file, start, end - start, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._size)[whence], 0)
        return self._position

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        self._file.seek(self._start + self._position)
        data = self._file.read(max(min(len(view), self._size - self._position), 0))
        view[: len(data)] = data
        self._position += len(data)
        return len(data)


def split_concatenated(file: IO[bytes]) -> list[IO[bytes]]:
    """Return each container in the seekable `file`, which is nearly always just `[file]`."""
    size = file.seek(0, os.SEEK_END)
    signature = next((signature for signature in _SIGNATURES if _matches_at(file, 0, signature)), None)
    offsets = list(_find_offsets(file, size, signature)) if signature else []
    starts = [offset for previous, offset in pairwise(offsets) if offset - previous > _MAX_OGG_FIRST_PAGE_BYTES]
    if not starts:
        return [file]
    return [cast(IO[bytes], _FileSlice(file, start, end)) for start, end in pairwise([0, *starts, size])]


def _find_offsets(file: IO[bytes], size: int, signature: _Signature) -> Iterator[int]:
    for block_start in range(0, size, _BLOCK_BYTES):
        file.seek(block_start)
        block, index = file.read(_BLOCK_BYTES + len(signature.magic) - 1), -1
        while (index := block.find(signature.magic, index + 1)) >= 0:
            if (offset := block_start + index - signature.offset) >= 0 and _matches_at(file, offset, signature):
                yield offset


def _matches_at(file: IO[bytes], offset: int, signature: _Signature) -> bool:
    file.seek(offset)
    return re.match(signature.pattern, file.read(_HEADER_BYTES), re.DOTALL) is not None
