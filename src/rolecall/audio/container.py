"""Opening a media container safely, and reading its declared duration."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import IO

import av
from av.container import InputContainer
from av.stream import Discard

from rolecall.audio.headerless import RawEncoding, wrap_vox_in_wav

# FFmpeg gets an open file and no protocols, so it cannot open any path or URL that the file references.
_NO_PROTOCOL_OPTIONS = {"protocol_whitelist": "none"}
# With the default 4,096-byte packets, call overhead exceeds decoding time, and FFmpeg probes 32 for embedded codecs.
_WAV_OPTIONS = {"max_size": "32768", "max_probe_packets": "1"}
# These declare no duration: FFmpeg estimates it from the first frames' bit rate, or from timestamps that may jump.
_ESTIMATED_DURATION_FORMATS = {"aac", "ac3", "amr", "eac3", "loas", "mp3", "mpeg", "mpegts"}
_RIFF_MIN_PLACEHOLDER_SIZE = 0x7FFF0000  # programs that write to a pipe declare at least this size
_RIFF_TOLERANCE_BYTES = 64  # some writers miscount
_MAX_OGG_PAGE_BYTES = 65_307
_END_TIME_FORMATS = {"matroska,webm", "ogg"}  # their declared duration may include the time before the first packet
_TRAILING_TAG = re.compile(rb"\0?(ID3[\2-\4]|TAG|APETAGEX|[iI][dD]3 |LIST)")
_MIN_YEAR = 1981


@dataclass(frozen=True, slots=True)
class OpenedContainer:
    container: InputContainer
    declared_seconds: float | None
    """The duration of the audio, if the file declares one."""
    is_truncated: bool
    """Whether the file ends early in a way that `declared_seconds` would not show."""
    recorded_at: datetime | None = None


def open_container(file: IO[bytes], encoding: RawEncoding | None = None) -> OpenedContainer:
    """Open the seekable `file`, which has no header if `encoding` is given."""
    if encoding is not None:
        return _open_headerless(file, encoding)
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    header = file.read(12)
    options = dict(_NO_PROTOCOL_OPTIONS)
    is_truncated = header.startswith(b"OggS") and not _has_ogg_end_flag(file, size)
    if header.startswith(b"RIFF"):
        declared = int.from_bytes(header[4:8], "little")
        is_truncated = size + _RIFF_TOLERANCE_BYTES < declared < _RIFF_MIN_PLACEHOLDER_SIZE
        file.seek(min(8 + declared, size))
        if declared + _RIFF_TOLERANCE_BYTES < size and not _TRAILING_TAG.match(file.read(16)):
            options["ignore_length"] = "1"  # the recorder stopped before updating the header
    if header.endswith(b"WAVE"):
        options |= _WAV_OPTIONS
    file.seek(0)
    container = av.open(file, "r", container_options=options)
    for stream in container.streams.video:
        stream.discard = Discard.all
    return OpenedContainer(container, _get_declared_seconds(container), is_truncated, _get_recording_time(container))


def _open_headerless(file: IO[bytes], encoding: RawEncoding) -> OpenedContainer:
    file.seek(0)
    if encoding.demuxer == "vox":
        return open_container(wrap_vox_in_wav(file, encoding.sample_rate or 0))
    options = _NO_PROTOCOL_OPTIONS | {"sample_rate": str(encoding.sample_rate)}
    container = av.open(file, "r", encoding.demuxer, container_options=options)
    return OpenedContainer(container, _get_declared_seconds(container), False)


def _get_recording_time(container: InputContainer) -> datetime | None:
    """Return the first complete date in the tags, or None. An unset clock gives a date before `_MIN_YEAR`."""
    tag_sets = [*(stream.metadata for stream in container.streams.audio), container.metadata]
    tags = {key.lower(): value for tag_set in tag_sets for key, value in tag_set.items()}
    date, time = tags.get("date", ""), tags.get("creation_time", "")
    for text in (f"{date}T{time}", time, date):  # a broadcast WAV file has the two separately
        with suppress(ValueError):
            if (recorded_at := datetime.fromisoformat(text)).year >= _MIN_YEAR:
                return recorded_at
    return None


def _has_ogg_end_flag(file: IO[bytes], size: int) -> bool:
    """Whether the last page has the end-of-stream flag."""
    file.seek(max(size - _MAX_OGG_PAGE_BYTES, 0))
    _, _, last_page = file.read().rpartition(b"OggS\0")
    return bool(last_page and last_page[0] & 4)


def _get_declared_seconds(container: InputContainer) -> float | None:
    has_xing_header = container.format.name == "mp3" and container.start_time  # it sets start time and duration
    if container.format.name in _ESTIMATED_DURATION_FORMATS and not has_xing_header:
        return None
    audio = container.streams.audio
    durations = [float(stream.duration * stream.time_base) for stream in audio if stream.duration and stream.time_base]
    if not durations and container.duration and len(audio) == len(container.streams):  # video may be longer
        durations = [container.duration / av.time_base]
    offset = max(container.start_time or 0, 0) / av.time_base if container.format.name in _END_TIME_FORMATS else 0
    return max(max(durations) - offset, 0) if durations else None
