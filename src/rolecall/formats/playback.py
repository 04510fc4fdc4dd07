"""Copies of a recording, silenced where its transcript is redacted: mono Opus in WebM for browsers, and WAV."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import IO

import av
import numpy as np

from rolecall.audio import SAMPLE_RATE, AudioSource
from rolecall.audio.decode import DecodedAudio, decode_audio
from rolecall.errors import AudioError
from rolecall.redaction import is_masked, masked_spans
from rolecall.redaction.masks import list_gaps
from rolecall.transcript import Transcript
from rolecall.utils.arrays import Floats
from rolecall.utils.intervals import merge_intervals

MEDIA_TYPE = "audio/webm"
WAV_COMMENT = "Written by Rolecall"
"""In the header, where it distinguishes an output that may be overwritten from a source recording."""
REDACTED_WAV_COMMENT = f"{WAV_COMMENT}, redacted"

type Interval = tuple[float, float]

_BIT_RATE = 20_000
_OPUS_OPTIONS = {"application": "voip", "frame_duration": "60", "compression_level": "1"}
_BLOCK_SAMPLES = 30 * SAMPLE_RATE
_TARGET_PEAK = 0.9
_MAX_GAIN = 10.0
_MAX_RIFF_BYTES = 2**32 - 4096
_DURATION_TOLERANCE_SECONDS = 1.0
_ENVELOPE_FRAMES_PER_SECOND = 10
_MIN_DUPLICATE_CORRELATION = 0.7


def write_playback(transcript: Transcript, audio: AudioSource, target: IO[bytes], *, redacted: bool = False) -> None:
    """Mix the channels of `audio` that `transcript` uses, and encode them to `target`.

    The masked intervals of a redacted transcript are silenced. `redacted` treats any transcript as one.
    """
    with ExitStack() as cleanup:
        decoded = decode_audio(audio, None, cleanup)
        used_channels = {turn.channel for turn in transcript.turns}
        channels = [channel for channel in range(len(decoded.signals)) if channel in used_channels]
        muted = _list_muted_intervals(transcript, decoded) if redacted or _is_redacted(transcript) else {}

        def mix_blocks() -> Iterator[Floats]:
            return (block[channels or slice(None)].sum(axis=0) for block in _read_blocks(decoded, muted))

        peak = max(float(np.abs(block).max()) for block in mix_blocks())
        gain = _TARGET_PEAK / max(peak, _TARGET_PEAK / _MAX_GAIN)
        _encode_opus((block * gain for block in mix_blocks()), target)


def write_wav(transcript: Transcript, audio: AudioSource, target: IO[bytes]) -> None:
    """Write `audio` to the seekable `target` as 16-bit WAV, with its own channels and sample rate and without its tags.

    The masked intervals of a redacted `transcript` are silenced.
    """
    with ExitStack() as cleanup:
        decoded = decode_audio(audio, None, cleanup, keep_rate=True)
        muted = _list_muted_intervals(transcript, decoded) if _is_redacted(transcript) else {}
        options = {"fflags": "+bitexact", "rf64": "auto" if _is_oversized(decoded) else "never"}
        container = cleanup.enter_context(av.open(target, "w", format="wav", container_options=options))
        container.metadata["comment"] = REDACTED_WAV_COMMENT if muted else WAV_COMMENT
        layout = {1: "mono", 2: "stereo"}.get(len(decoded.signals), f"{len(decoded.signals)} channels")
        stream = container.add_stream("pcm_s16le", decoded.sample_rate, layout=layout)
        for block in _read_blocks(decoded, muted):
            samples = np.clip(np.rint(block.T * 32768), -32768, 32767).astype(np.int16, order="C")
            frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), "s16", layout)
            frame.sample_rate = decoded.sample_rate
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def _is_redacted(transcript: Transcript) -> bool:
    return transcript.is_redacted or any(map(is_masked, transcript.words))


def _is_oversized(decoded: DecodedAudio) -> bool:
    return 2 * len(decoded.signals) * max(signal.length for signal in decoded.signals) >= _MAX_RIFF_BYTES


def _list_muted_intervals(transcript: Transcript, decoded: DecodedAudio) -> dict[int, list[Interval]]:
    """Return the intervals to silence in each channel: the masked ones, and speech that no word accounts for."""
    duration = max(signal.length for signal in decoded.signals) / decoded.sample_rate
    if abs(duration - transcript.duration) > _DURATION_TOLERANCE_SECONDS:
        raise AudioError(
            f"{transcript.name}: the audio lasts {duration:.1f} s and the transcript {transcript.duration:.1f} s, "
            "so the masks would be misplaced; give the recording that was transcribed"
        )
    spans = [*masked_spans(transcript), (transcript.duration, duration + 1)]
    used_channels = sorted({turn.channel for turn in transcript.turns} & set(range(len(decoded.signals))))
    muted = {}
    for channel in range(len(decoded.signals)):
        source = channel if channel in used_channels else _find_duplicated_channel(decoded, channel, used_channels)
        words = [word for turn in transcript.turns if turn.channel == source for word in turn.words]
        muted[channel] = merge_intervals([*spans, *list_gaps(words, duration)])
    return muted


def _find_duplicated_channel(decoded: DecodedAudio, channel: int, candidates: list[int]) -> int | None:
    """Return the one of `candidates` whose energy envelope `channel` shares, such as a second microphone in a room."""
    frame_samples = decoded.sample_rate // _ENVELOPE_FRAMES_PER_SECOND
    envelopes = np.hstack(
        [
            np.add.reduceat(np.abs(block), np.arange(0, block.shape[1], frame_samples), axis=1)
            for block in _read_blocks(decoded, {})
        ]
    )
    envelopes -= envelopes.mean(axis=1, keepdims=True)
    envelopes /= np.linalg.norm(envelopes, axis=1, keepdims=True) + 1e-9
    correlations = {other: float(envelopes[channel] @ envelopes[other]) for other in candidates}
    best = max(correlations, key=correlations.__getitem__, default=None)
    return best if best is not None and correlations[best] >= _MIN_DUPLICATE_CORRELATION else None


def _read_blocks(decoded: DecodedAudio, muted: Mapping[int, list[Interval]]) -> Iterator[Floats]:
    """Yield (channels, samples) blocks, with zeros in each channel's `muted` intervals."""
    length = max(signal.length for signal in decoded.signals)
    for offset in range(0, length, _BLOCK_SAMPLES):
        block = np.array([signal.read(offset, min(offset + _BLOCK_SAMPLES, length)) for signal in decoded.signals])
        for channel, intervals in muted.items():
            for interval in intervals:
                start, end = (max(round(time * decoded.sample_rate) - offset, 0) for time in interval)
                block[channel, start:end] = 0
        yield block


def _encode_opus(blocks: Iterator[Floats], target: IO[bytes]) -> None:
    with av.open(target, "w", format="webm", container_options={"fflags": "+bitexact"}) as container:
        stream = container.add_stream(
            "libopus", SAMPLE_RATE, _OPUS_OPTIONS, layout="mono", bit_rate=_BIT_RATE, format="flt"
        )
        for block in blocks:
            frame = av.AudioFrame.from_ndarray(np.asarray(block, np.float32)[None], "flt", "mono")
            frame.sample_rate = SAMPLE_RATE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
