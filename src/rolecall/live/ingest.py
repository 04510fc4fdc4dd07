"""The input of a live stream: validation, resampling into fixed blocks, and a lossless copy on disk."""

from contextlib import ExitStack, suppress
from typing import IO, Any

import av
import numpy as np
from numpy.typing import NDArray

from rolecall.audio import MAX_HOURS, SAMPLE_RATE
from rolecall.audio.decode import to_float
from rolecall.errors import AudioError, UsageError
from rolecall.live.clips import FRAME_SAMPLES
from rolecall.utils.arrays import Floats
from rolecall.utils.files import open_temporary_file, translate_temporary_storage_errors

type AudioPiece = NDArray[Any] | bytes | bytearray | memoryview

BLOCK_FRAMES = 2
BLOCK_SAMPLES = BLOCK_FRAMES * FRAME_SAMPLES
"""Every decision is made at a block boundary, so the result does not depend on the sizes of the pushed pieces."""
SPILL_EXTENSION = ".wv"
"""WavPack, which compresses float samples losslessly."""
_LAYOUTS = {1: "mono", 2: "stereo"}
_SAMPLE_RATES = range(4_000, 192_001)


class AudioIngest:
    """Its temporary file exists until `exit_stack` closes."""

    def __init__(self, sample_rate: int, channel_count: int, exit_stack: ExitStack) -> None:
        if sample_rate not in _SAMPLE_RATES:
            raise UsageError(f"`sample_rate` must be an integer from 4000 to 192000 Hz, not {sample_rate!r}")
        if channel_count not in (1, 2):
            raise UsageError(f"`channels` must be 1 or 2, not {channel_count!r}")
        self.sample_rate, self.channel_count = int(sample_rate), int(channel_count)
        self.sample_count = 0
        self.remainder: Floats = np.zeros((self.channel_count, 0), np.float32)
        """(channels, fewer than BLOCK_SAMPLES): resampled audio that does not yet fill a block."""
        self._unaligned_bytes = b""
        self._layout = _LAYOUTS[self.channel_count]
        self._resampler = av.AudioResampler("fltp", self._layout, SAMPLE_RATE)
        self._file = exit_stack.enter_context(open_temporary_file())
        self._container = av.open(self._file, "w", format="wv")
        exit_stack.callback(self._discard_container)
        self._encoder = self._container.add_stream("wavpack", rate=self.sample_rate, layout=self._layout, format="fltp")
        self._is_finished = False

    @property
    def seconds(self) -> float:
        return self.sample_count / self.sample_rate

    def parse_piece(self, piece: AudioPiece) -> Floats:
        """Return `piece` as finite float32 (samples, channels). Raises AudioError, which leaves the stream usable."""
        if isinstance(piece, bytes | bytearray | memoryview):
            data = self._unaligned_bytes + bytes(piece)
            aligned_length = len(data) - len(data) % (2 * self.channel_count)
            self._unaligned_bytes = data[aligned_length:]
            piece = np.frombuffer(data[:aligned_length], "<i2").reshape(-1, self.channel_count)
        if not isinstance(piece, np.ndarray) or piece.dtype.kind not in "fiu":
            kind = piece.dtype if isinstance(piece, np.ndarray) else type(piece).__name__
            raise AudioError(f"cannot read audio from {kind}; push a NumPy array of samples, or bytes of 16-bit PCM")
        columns = piece[:, None] if piece.ndim == 1 else piece
        if columns.ndim == 2 and columns.shape[1] != self.channel_count and piece.ndim == 2:
            columns = columns.T
        if columns.ndim != 2 or columns.shape[1] != self.channel_count:
            count = self.channel_count
            raise AudioError(f"shape {piece.shape} does not match `channels={count}`; push (samples, {count})")
        if self.seconds + len(columns) / self.sample_rate > MAX_HOURS * 3600:
            raise AudioError(f"the stream exceeds the limit of {MAX_HOURS} hours; close it and start another")
        # The depth of a wider type cannot be inferred from one piece, and every later stage is invariant to gain.
        bit_depth = 8 * columns.itemsize if columns.dtype.kind == "u" else min(8 * columns.itemsize, 16)
        return np.nan_to_num(to_float(columns, bit_depth), posinf=0, neginf=0)

    def append(self, samples: Floats) -> list[Floats]:
        """Store the result of `parse_piece`, and return the completed blocks, each (channels, BLOCK_SAMPLES)."""
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples.T, np.float32), "fltp", self._layout)
        frame.sample_rate, frame.pts = self.sample_rate, self.sample_count
        resampled = [part.to_ndarray() for part in self._resampler.resample(frame)]
        with translate_temporary_storage_errors():
            self._container.mux(self._encoder.encode(frame))
        self.sample_count += len(samples)
        pending = np.concatenate([self.remainder, *resampled], axis=1, dtype=np.float32)
        *blocks, self.remainder = np.split(pending, range(BLOCK_SAMPLES, pending.shape[1] + 1, BLOCK_SAMPLES), axis=1)
        return blocks

    def finish(self) -> IO[bytes]:
        """Return the complete audio file, rewound. Nothing can be appended afterwards."""
        if self._file.closed:
            raise UsageError("the stream's audio was discarded; call `close` inside the `with` block")
        with translate_temporary_storage_errors():
            if not self._is_finished:
                self._is_finished = True
                self._container.mux(self._encoder.encode(None))
                self._container.close()
            self._file.seek(0)
        return self._file

    def _discard_container(self) -> None:
        with suppress(OSError, av.FFmpegError):  # on a full disk, closing repeats the write that already raised
            self._container.close()
