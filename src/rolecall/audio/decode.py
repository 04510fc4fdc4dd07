"""Decoding a file, stream or array in one pass, into one spilled signal per channel at SAMPLE_RATE."""

import hashlib
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import IO, Any

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from rolecall.audio.concatenation import split_concatenated
from rolecall.audio.container import OpenedContainer, open_container
from rolecall.audio.headerless import find_raw_encoding
from rolecall.audio.signals import SpilledSignal
from rolecall.audio.tracks import BATCH_SAMPLES, TrackWriter, check_channel_count, check_duration
from rolecall.audio.window import SAMPLE_RATE
from rolecall.errors import AudioError, RolecallError, UsageError
from rolecall.utils.files import open_temporary_file, translate_temporary_storage_errors

AudioSource = str | os.PathLike[str] | IO[bytes] | NDArray[Any]

_SAMPLE_RATES = range(4_000, 768_001)
_PCM_BIT_DEPTHS = (16, 24, 32, 64)
_MAX_CONSECUTIVE_DEMUX_ERRORS = 100
_MAX_CLOCK_JUMP_SECONDS = 60.0  # in a broadcast stream, a larger jump is a reset of the clock and not a pause
_DURATION_TOLERANCE_SECONDS = 0.3  # a complete file may be this much shorter than it declares
_DAMAGED = "damaged in places"
_UNDECODABLE_TRACK = "an audio track cannot be decoded, and is left out"


@dataclass(frozen=True, slots=True)
class DecodedAudio:
    signals: list[SpilledSignal]
    """The channels of every audio track, in order."""
    digest: str
    notes: tuple[str, ...]
    sample_rate: int = SAMPLE_RATE
    recorded_at: datetime | None = None
    """From the file's metadata."""


def decode_audio(
    source: AudioSource, sample_rate: int | None, exit_stack: ExitStack, *, keep_rate: bool = False
) -> DecodedAudio:
    """Decode `source` into temporary files that exist until `exit_stack` closes. See `open_recording`.

    With `keep_rate`, a file is not resampled to SAMPLE_RATE.
    """
    if isinstance(source, np.ndarray):
        return _decode_array(source, SAMPLE_RATE if sample_rate is None else sample_rate, exit_stack)
    if not isinstance(source, str | os.PathLike) and not hasattr(source, "read"):
        raise UsageError(f"cannot read audio from {type(source).__name__}; pass a path, binary file or NumPy array")
    name = _get_display_name(source)
    try:
        with _open_seekable(source) as file:
            return _decode_file(file, name, sample_rate, exit_stack, keep_rate)
    except RolecallError:
        raise
    except av.FFmpegError as error:
        raise AudioError(
            f"{name}: not a recording, or too damaged to read; give an audio or video file that plays, "
            "such as WAV, MP3 or MP4"
        ) from error
    except OSError as error:
        raise AudioError(f"{name}: cannot read ({error.strerror or error}); give the path of a local file") from error


def _finish_tracks(tracks: list[TrackWriter], notes: tuple[str, ...] = ()) -> DecodedAudio:
    for track in tracks:
        track.flush()
    digest = hashlib.sha256(b"".join(track.hash.digest() for track in tracks)).hexdigest()
    return DecodedAudio([signal for track in tracks for signal in track.signals], digest, notes, tracks[0].sample_rate)


def _decode_array(array: NDArray[Any], sample_rate: int, exit_stack: ExitStack) -> DecodedAudio:
    name = "the array"
    if sample_rate not in _SAMPLE_RATES:
        raise UsageError(f"`sample_rate` must be an integer from 4000 to 768000 Hz, not {sample_rate!r}")
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiu" or array.size == 0:
        raise AudioError(
            f"{name}: {array.dtype} of shape {array.shape} is not audio; give float or integer samples, "
            "shaped (samples,), (samples, channels) or (channels, samples)"
        )
    columns = array.reshape(len(array), -1)
    if columns.shape[0] < columns.shape[1]:
        columns = columns.T
    check_channel_count(name, columns.shape[1])
    check_duration(name, len(columns) / sample_rate)
    layout = f"{columns.shape[1]} channels"
    track = TrackWriter(name, exit_stack)
    bit_depth = infer_bit_depth(array)
    for start in range(0, len(columns), BATCH_SAMPLES):
        samples = to_float(columns[start : start + BATCH_SAMPLES], bit_depth)
        frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "flt", layout)
        frame.sample_rate = int(sample_rate)
        track.add_frame(frame)
    return _finish_tracks([track])


def to_float(samples: NDArray[Any], bit_depth: int) -> NDArray[np.float32]:
    """Scale integer PCM of `bit_depth` to -1..1. Unsigned samples centre on half their range. Floats are kept."""
    floats = np.ascontiguousarray(samples, np.float32)
    if samples.dtype.kind == "f":
        return floats
    return floats / np.float32(2 ** (bit_depth - 1)) - np.float32(samples.dtype.kind == "u")


def infer_bit_depth(array: NDArray[Any]) -> int:
    """Return the depth of integer PCM. NumPy often holds 16-bit samples in a wider type, such as int64."""
    if array.itemsize <= 2 or array.dtype.kind == "f":
        return 8 * array.itemsize
    magnitude = max(int(array.max()), -int(array.min()) - 1)
    return next(depth for depth in _PCM_BIT_DEPTHS if magnitude.bit_length() + (array.dtype.kind == "i") <= depth)


def _get_display_name(source: str | os.PathLike[str] | IO[bytes]) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    name = getattr(source, "name", None)
    if name == "<stdin>":
        return "standard input"
    return name if isinstance(name, str) else "the stream"


@contextmanager
def _open_seekable(source: str | os.PathLike[str] | IO[bytes]) -> Iterator[IO[bytes]]:
    """Open `source`. A pipe is copied to disk first, because MP4 and others keep their index at the end."""
    with ExitStack() as files:
        file = files.enter_context(Path(source).open("rb")) if isinstance(source, str | os.PathLike) else source
        if not file.seekable():
            pipe, file = file, files.enter_context(open_temporary_file())
            with translate_temporary_storage_errors():
                shutil.copyfileobj(pipe, file)
                file.flush()
        yield file


def _decode_file(
    file: IO[bytes], name: str, sample_rate: int | None, exit_stack: ExitStack, keep_rate: bool
) -> DecodedAudio:
    if file.seek(0, os.SEEK_END) == 0:
        raise AudioError(f"{name}: empty; record or copy it again")
    file.seek(0)
    encoding = find_raw_encoding(name, file.read(12), sample_rate)
    if encoding is None and sample_rate is not None:
        raise UsageError("`sample_rate` applies only to arrays and headerless files; omit it for this file")
    if encoding is not None and encoding.sample_rate not in _SAMPLE_RATES:
        raise AudioError(f"{name}: the sample rate must be from 4000 to 768000 Hz, not {encoding.sample_rate}")
    first_part, *other_parts = [file] if encoding else split_concatenated(file)
    opened = open_container(first_part, encoding)
    source_rates = (stream.cctx.sample_rate for stream in opened.container.streams.audio if stream.cctx)
    output_rate = (next(source_rates, 0) if keep_rate else 0) or SAMPLE_RATE
    tracks: defaultdict[int, TrackWriter] = defaultdict(lambda: TrackWriter(name, exit_stack, output_rate))
    notes = _decode_container(opened, name, tracks)
    if not tracks:
        raise AudioError(f"{name}: has no audio track that can be decoded; give a file with audio")
    for part in other_parts:
        try:
            notes += _decode_container(open_container(part), name, tracks)
        except av.FFmpegError:
            notes.append(_DAMAGED)
    if not any(track.seconds for track in tracks.values()):
        raise AudioError(f"{name}: contains no decodable audio; record or copy it again")
    return replace(_finish_tracks(list(tracks.values()), tuple(dict.fromkeys(notes))), recorded_at=opened.recorded_at)


def _decode_container(opened: OpenedContainer, name: str, tracks: defaultdict[int, TrackWriter]) -> list[str]:
    """Append the container's audio to `tracks`, which are keyed by order, and return notes on what is missing."""
    start = max((track.seconds for track in tracks.values()), default=0.0)
    with opened.container as container:
        streams = [stream for stream in container.streams.audio if stream.cctx and stream.cctx.channels]
        if not streams:
            return [_UNDECODABLE_TRACK]
        check_channel_count(name, sum(stream.cctx.channels for stream in streams))
        check_duration(name, start + (opened.declared_seconds or 0))
        writers = {stream.index: tracks[order] for order, stream in enumerate(streams)}
        for stream in streams:
            writers[stream.index].ensure_channels(stream.cctx.channels)
            writers[stream.index].pad_to(start)
        has_undecodable_track = len(streams) < len(container.streams.audio)
        skipped_count, has_corrupt_end = _decode_packets(container, writers, start)
    seconds = max(writer.seconds for writer in writers.values()) - start
    ends_early = (
        has_corrupt_end
        if opened.declared_seconds is None
        else seconds < opened.declared_seconds - _DURATION_TOLERANCE_SECONDS
    )
    notes = {
        "cut short": opened.is_truncated or ends_early,
        _DAMAGED: skipped_count > 0,
        _UNDECODABLE_TRACK: has_undecodable_track,
    }
    return [note for note, applies in notes.items() if applies]


def _decode_packets(container: InputContainer, writers: dict[int, TrackWriter], start: float) -> tuple[int, bool]:
    """Decode from time `start` on. Return the number of corrupt packets skipped, and whether the last is corrupt."""
    origin = (container.start_time or 0) / av.time_base - start
    may_reset_clock = container.format.name in ("mpeg", "mpegts")
    skipped_count = failure_count = 0
    for packet in _demux(container, [stream for stream in container.streams.audio if stream.index in writers]):
        try:
            frames = None if packet is None else packet.decode()
        except av.FFmpegError:
            frames = None
        if packet is None or frames is None:
            failure_count += 1
            continue
        if failure_count and packet.size:
            skipped_count, failure_count = skipped_count + failure_count, 0
        writer = writers[packet.stream_index]
        for frame in frames:
            time = frame.time
            if may_reset_clock and time is not None and abs(time - origin - writer.seconds) > _MAX_CLOCK_JUMP_SECONDS:
                origin = time - writer.seconds
            writer.add_frame(frame, None if time is None else time - origin)
    return skipped_count, failure_count > 0


def _demux(container: InputContainer, streams: list[av.AudioStream]) -> Iterator[Any]:
    """Yield the packets of `streams`, and None for each error. A demuxer can resynchronise after one."""
    error_count = 0
    while error_count < _MAX_CONSECUTIVE_DEMUX_ERRORS:
        try:
            for packet in container.demux(tuple(streams)):
                error_count = 0
                yield packet
            return
        except av.FFmpegError:
            error_count += 1
            yield None
