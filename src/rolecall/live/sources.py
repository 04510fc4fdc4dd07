"""Audio sources for `rolecall live`: the microphone, a pipe, and a file that is still being written."""

import os
import queue
import stat
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import av
import numpy as np

from rolecall.audio.headerless import find_raw_encoding
from rolecall.errors import AudioError, UsageError
from rolecall.utils.arrays import Floats

RAW_DEMUXERS = ("s16le", "f32le", "mulaw", "alaw")
_POLL_INTERVAL_SECONDS = 0.05
_MAX_FILE_PIECES, _MAX_PIPE_PIECES = 100, 2_000
"""Read ahead of the decoder. A pipe's writer may be a recorder that cannot wait."""
# No protocols, so that a file cannot refer to other paths or URLs. The rest minimises buffering.
_DEMUXER_OPTIONS = {
    "protocol_whitelist": "none",
    "probesize": "4096",
    "analyzeduration": "1",
    "max_probe_packets": "1",
    "max_size": "1024",
    "ignore_length": "1",
}


@dataclass(frozen=True, slots=True)
class RawFormat:
    demuxer: str
    sample_rate: int
    channel_count: int


class LiveSource:
    """A queue of (samples, channels) pieces, which another thread fills so that decoding never makes it drop audio."""

    def __init__(self, sample_rate: int, channel_count: int, max_pieces: int = 0) -> None:
        self.sample_rate, self.channel_count = sample_rate, channel_count
        self.warning: str | None = None
        """Why audio is missing, if any is."""
        self.pieces: queue.Queue[Floats] = queue.Queue(max_pieces)

    def read_audio(self, is_stopped: threading.Event) -> Iterator[Floats]:
        """Yield all the queued audio at a time, until the source ends or `is_stopped` is set."""
        while True:
            if is_stopped.is_set():
                self.pieces.shutdown()
            try:
                pieces = [self.pieces.get(timeout=_POLL_INTERVAL_SECONDS)]
            except queue.Empty:
                continue
            except queue.ShutDown:
                return
            yield np.concatenate(
                pieces + [self.pieces.get() for _ in range(min(self.pieces.qsize(), _MAX_FILE_PIECES))]
            )


@contextmanager
def open_microphone(device: str | None, channel_count: int) -> Iterator[LiveSource]:
    """`device` is an index or a part of a name, or None for the system's default."""
    try:
        import sounddevice
    except OSError as error:
        raise AudioError("the microphone needs PortAudio; install it, as in apt install libportaudio2") from error

    def enqueue(samples: Floats, _frame_count: int, _time: Any, status: Any) -> None:
        if status.input_overflow:
            source.warning = "the microphone's buffer overflowed, so some audio is missing"
        with suppress(queue.ShutDown):
            source.pieces.put(samples.copy())

    selector = int(device) if device and device.isdecimal() else device
    with ExitStack() as exit_stack:
        try:
            sample_rate = round(sounddevice.query_devices(selector, "input")["default_samplerate"])
            source = LiveSource(sample_rate, channel_count)
            settings = {"samplerate": sample_rate, "blocksize": sample_rate // 25, "channels": channel_count}
            callbacks = {"callback": enqueue, "finished_callback": source.pieces.shutdown}
            exit_stack.enter_context(sounddevice.InputStream(device=selector, dtype="float32", **settings, **callbacks))
        except (sounddevice.PortAudioError, ValueError) as error:
            names = ", ".join(info["name"] for info in sounddevice.query_devices() if info["max_input_channels"])
            remedy = f"choose a `device` from: {names}" if names else "connect one, or give a file or - as the source"
            raise AudioError(f"cannot open the microphone ({' '.join(str(error).split())}); {remedy}") from error
        yield source


class _FollowingReader:
    """A non-seekable file object. At the end of a regular file it waits, until that has not grown for a while."""

    def __init__(self, descriptor: int, idle_timeout_seconds: float) -> None:
        status = os.fstat(descriptor)
        self.is_regular = stat.S_ISREG(status.st_mode)
        self._descriptor, self._idle_timeout_seconds = descriptor, idle_timeout_seconds
        self._size, self._growth_time = status.st_size, min(status.st_mtime, time.time())

    def read(self, size: int) -> bytes:
        while not (data := os.read(self._descriptor, size)) and self.is_regular:
            if (current_size := os.fstat(self._descriptor).st_size) > self._size:
                self._size, self._growth_time = current_size, time.time()
            elif time.time() - self._growth_time >= self._idle_timeout_seconds:
                break
            time.sleep(_POLL_INTERVAL_SECONDS)
        return data


def open_byte_source(path: Path | None, raw_format: RawFormat | None, idle_timeout_seconds: float) -> LiveSource:
    """Start decoding the file `path`, or standard input if it is None. Blocks until the first audio has arrived."""
    name = str(path or "standard input")
    with ExitStack() as exit_stack:
        try:
            descriptor = exit_stack.enter_context(path.open("rb", buffering=0)).fileno() if path else 0
            reader = _FollowingReader(descriptor, idle_timeout_seconds if path else 0)
            if raw_format is None and path and reader.is_regular:
                raw_format = _find_raw_format(path)
            frames = _decode_frames(reader, raw_format, exit_stack)
            first_frame = next(frames)
        except (av.FFmpegError, StopIteration, IndexError, ValueError) as error:
            if isinstance(error, AudioError | UsageError):
                raise
            remedy = "use WAV, FLAC, Ogg or MP3, or describe headerless samples with `raw` and `rate`"
            raise AudioError(f"{name}: no audio that can be read as a stream; {remedy}") from error
        except OSError as error:
            raise AudioError(f"{name}: cannot read ({error.strerror}); give the path of a local file") from error
        if (channel_count := first_frame.layout.nb_channels) > 2:
            raise AudioError(f"{name}: {channel_count} channels; live audio has at most 2, so mix it down")
        max_pieces = _MAX_FILE_PIECES if reader.is_regular else _MAX_PIPE_PIECES
        source = LiveSource(first_frame.sample_rate, channel_count, max_pieces)
        arguments = source, chain([first_frame], frames), exit_stack.pop_all()
    threading.Thread(target=_enqueue_frames, args=arguments, name="source", daemon=True).start()
    return source


def _find_raw_format(path: Path) -> RawFormat | None:
    with path.open("rb") as file:
        encoding = find_raw_encoding(path.name, file.read(12), None)
    return encoding and RawFormat(encoding.demuxer, encoding.sample_rate or 0, 1)


def _decode_frames(reader: Any, raw_format: RawFormat | None, exit_stack: ExitStack) -> Iterator[av.AudioFrame]:
    options = dict(_DEMUXER_OPTIONS)
    if raw_format is not None:
        options |= {"sample_rate": str(raw_format.sample_rate), "ch_layout": f"{raw_format.channel_count}c"}
    with warnings.catch_warnings(action="ignore", category=av.error.UnusedOptionWarning):  # WAV's, for other formats
        container = av.open(reader, "r", raw_format.demuxer if raw_format else None, container_options=options)
    for packet in exit_stack.enter_context(container).demux(container.streams.audio[0]):
        with suppress(av.InvalidDataError):  # a damaged packet
            yield from packet.decode()


def _enqueue_frames(source: LiveSource, frames: Iterator[av.AudioFrame], exit_stack: ExitStack) -> None:
    resampler = None
    try:
        with exit_stack, suppress(queue.ShutDown):
            for frame in frames:
                resampler = resampler or av.AudioResampler("flt", frame.layout, source.sample_rate)
                for converted in resampler.resample(frame):
                    source.pieces.put(np.asarray(converted.to_ndarray(), np.float32).reshape(-1, source.channel_count))
    except (av.FFmpegError, OSError, ValueError) as error:
        source.warning = f"the source ended early ({error})"
    finally:
        source.pieces.shutdown()
