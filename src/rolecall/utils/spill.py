"""Arrays spilled to an unnamed temporary file, so that memory does not grow with a recording's length."""

import os
import threading
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Self

import numpy as np

from rolecall.utils.arrays import Floats
from rolecall.utils.files import open_temporary_file, translate_temporary_storage_errors


class SpillFile:
    """A thread-safe, append-only file of arrays. It is private to this process, and is deleted on exit."""

    def __init__(self) -> None:
        self._exit_stack = ExitStack()
        self._file = self._exit_stack.enter_context(open_temporary_file())
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def put(self, array: Floats) -> SpilledArray:
        """Append `array`, and return a handle for reading it back."""
        with self._lock, translate_temporary_storage_errors():
            byte_offset = self._file.seek(0, os.SEEK_END)
            self._file.write(np.ascontiguousarray(array).data)
            self._file.flush()
        return SpilledArray(self, byte_offset, array.shape, array.dtype.str)

    def read_into(self, output: Floats, byte_offset: int) -> None:
        """Fill the contiguous array `output` with the bytes from `byte_offset` on."""
        with self._lock:
            self._file.seek(byte_offset)
            self._file.readinto(output.reshape(-1).view(np.uint8).data)


@dataclass(frozen=True, slots=True)
class SpilledArray:
    """A handle to an array, valid while its `spill` is open."""

    spill: SpillFile
    byte_offset: int
    shape: tuple[int, ...]
    dtype: str

    def read(self) -> Floats:
        array: Floats = np.empty(self.shape, self.dtype)
        self.spill.read_into(array, self.byte_offset)
        return array
