"""Telephone audio without a header, whose encoding and sample rate are known only from the file name."""

import io
import re
import struct
from pathlib import PurePath
from typing import IO, NamedTuple

from rolecall.errors import AudioError


class RawEncoding(NamedTuple):
    demuxer: str
    sample_rate: int | None
    """In Hz, or None if the extension does not imply one."""


_ASTERISK_RATES = {"": 8, "12": 12, "16": 16, "24": 24, "32": 32, "44": 44.1, "48": 48, "96": 96, "192": 192}
RAW_ENCODINGS = {
    **dict.fromkeys((".ul", ".ulaw", ".ulw", ".mu", ".mulaw", ".pcmu"), RawEncoding("mulaw", 8_000)),
    **dict.fromkeys((".al", ".alaw", ".alw", ".pcma"), RawEncoding("alaw", 8_000)),
    **{f".sln{suffix}": RawEncoding("s16le", round(1_000 * rate)) for suffix, rate in _ASTERISK_RATES.items()},
    **dict.fromkeys((".raw", ".pcm"), RawEncoding("s16le", None)),
    ".vox": RawEncoding("vox", 8_000),
    ".gsm": RawEncoding("gsm", 8_000),
    ".g722": RawEncoding("g722", 16_000),
}
_CONTAINER_SIGNATURE = re.compile(
    rb"RIF[FX]|RF64|FORM|\.snd|OggS|fLaC|ID3[\2-\4]|NIST_1A|#!AMR|caff|....ftyp", re.DOTALL
)
_RATE_IN_NAME = re.compile(r"\.(\d{4,6})hz\.\w+$", re.IGNORECASE)
_OKI_ADPCM_FORMAT_TAG = 0x0010


def find_raw_encoding(name: str, header: bytes, sample_rate: int | None) -> RawEncoding | None:
    """Return the encoding of the file `name`, or None if it is a container. Raises AudioError if the rate is unknown.

    `sample_rate`, or else a name such as call.16000hz.raw, overrides the extension's usual rate.
    """
    path = PurePath(name)
    encoding = RAW_ENCODINGS.get(path.suffix.lower())
    if encoding is None or _CONTAINER_SIGNATURE.match(header):
        return None
    match = _RATE_IN_NAME.search(name)
    sample_rate = sample_rate or (int(match[1]) if match else encoding.sample_rate)
    if sample_rate is None:
        raise AudioError(
            f"{name}: has no header, so its sample rate is unknown; if it is 16-bit mono PCM, put the rate in its"
            f" name, as in {path.stem}.16000hz{path.suffix}"
        )
    return encoding._replace(sample_rate=sample_rate)


def wrap_vox_in_wav(file: IO[bytes], sample_rate: int) -> IO[bytes]:
    """FFmpeg decodes Dialogic ADPCM but has no demuxer for it. An hour takes 14 MB of memory."""
    data = file.read()
    format_chunk = struct.pack("<4sIHHIIHH", b"fmt ", 16, _OKI_ADPCM_FORMAT_TAG, 1, sample_rate, sample_rate // 2, 1, 4)
    body = b"WAVE" + format_chunk + b"data" + len(data).to_bytes(4, "little") + data
    return io.BytesIO(b"RIFF" + len(body).to_bytes(4, "little") + body)
