"""Headerless, concatenated and oddly timed files."""

import io
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile
from scipy import signal

from rolecall.audio import SAMPLE_RATE, open_recording
from rolecall.audio.decode import _demux
from rolecall.errors import AudioError


def make_tone(seconds, rate=SAMPLE_RATE, frequency=440):
    return (0.3 * np.sin(2 * np.pi * frequency * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def encode_tone(container, codec, *, rate=48_000, layout="mono", offset=0, options=None, metadata=None):
    """Three seconds of a tone, whose first timestamp is `offset` seconds."""
    file = io.BytesIO()
    with av.open(file, "w", container, container_options=options or {}) as output:
        output.metadata.update(metadata or {})
        stream = output.add_stream(codec, rate=rate, layout=layout)
        samples = np.stack([make_tone(3, rate, 440 + 300 * index) for index in range(stream.cctx.layout.nb_channels)])
        frame = av.AudioFrame.from_ndarray(samples, "fltp", layout)
        frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), offset * rate
        output.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue()


def describe(source, **options):
    with open_recording(io.BytesIO(source) if isinstance(source, bytes) else source, **options) as recording:
        return pytest.approx(recording.duration, abs=0.25), recording.source_channel_count, recording.notes


@pytest.mark.parametrize(
    ("name", "subtype", "rate"),
    [
        ("a.ul", "ULAW", 8_000),
        ("a.ULAW", "ULAW", 8_000),
        ("a.al", "ALAW", 8_000),
        ("a.alaw", "ALAW", 8_000),
        ("a.sln", "PCM_16", 8_000),
        ("a.sln16", "PCM_16", 16_000),
        ("a.gsm", "GSM610", 8_000),
        ("a.vox", "VOX_ADPCM", 8_000),
        ("a.6000hz.vox", "VOX_ADPCM", 6_000),
        ("a.22050Hz.raw", "PCM_16", 22_050),
    ],
)
def test_headerless_audio_matches_its_source(utterance, tmp_path, name, subtype, rate):
    soundfile.write(tmp_path / name, signal.resample_poly(utterance, rate, SAMPLE_RATE), rate, subtype, format="RAW")
    with open_recording(tmp_path / name) as recording:
        assert (recording.duration, recording.notes) == (pytest.approx(5, abs=0.01), ())
        assert np.corrcoef(recording.read(0, 0, 4.9), utterance[: round(4.9 * SAMPLE_RATE)])[0, 1] > 0.9


def test_raw_audio_needs_a_sample_rate(tmp_path):
    soundfile.write(tmp_path / "a.raw", make_tone(2), SAMPLE_RATE, "PCM_16")
    with pytest.raises(AudioError, match=r"a\.16000hz\.raw"):
        describe(tmp_path / "a.raw")
    assert describe(tmp_path / "a.raw", sample_rate=16_000) == (2, 1, ())


def test_a_header_overrides_a_headerless_extension(tmp_path):
    soundfile.write(tmp_path / "a.ul", make_tone(2), SAMPLE_RATE, format="WAV")
    assert describe(tmp_path / "a.ul") == (2, 1, ())


@pytest.mark.parametrize(
    ("container", "codec", "options"),
    [
        ("ogg", "libopus", None),
        ("ogg", "flac", None),
        ("mp4", "aac", {"movflags": "frag_keyframe+empty_moov"}),
        ("mp4", "aac", None),
        ("webm", "libopus", None),
        ("wav", "pcm_s16le", None),
        ("flac", "flac", None),
        ("adts", "aac", None),
    ],
)
def test_every_concatenated_part_is_decoded(container, codec, options):
    parts = [(48_000, "mono"), (16_000, "stereo"), (24_000, "mono")]
    data = b"".join(encode_tone(container, codec, rate=rate, layout=layout, options=options) for rate, layout in parts)
    assert describe(data) == (9, 2, ())


def test_stereo_after_mono_keeps_its_sides_and_no_word_is_doubled(call, get_spans):
    parts = []
    for samples in (call[0, : 5 * SAMPLE_RATE], call[:, : 12 * SAMPLE_RATE].T):
        soundfile.write(file := io.BytesIO(), samples, SAMPLE_RATE, format="WAV")
        parts.append(file.getvalue())
    second_side = [start for channel, start, _ in get_spans(b"".join(parts)) if channel == 1]
    assert second_side
    assert min(second_side) > 8


def test_an_unreadable_later_part_is_noted():
    part = encode_tone("mp4", "aac")
    assert describe(part + part[: len(part) // 2]) == (3, 1, ("damaged in places",))


@pytest.mark.parametrize("offsets", [(5_000, 0), (0, 50_000)])
def test_a_transport_stream_continues_after_a_clock_reset(offsets):
    assert describe(b"".join(encode_tone("mpegts", "aac", offset=offset) for offset in offsets)) == (6, 1, ())


@pytest.mark.parametrize("offset", [100, 50_000])
@pytest.mark.parametrize(("container", "codec"), [("matroska", "flac"), ("webm", "libopus"), ("ogg", "libopus")])
def test_a_start_offset_is_not_part_of_the_duration(container, codec, offset):
    assert describe(encode_tone(container, codec, offset=offset)) == (3, 1, ())


@pytest.mark.parametrize("tag", [b"ID3\3\0\0\0\1\0\0", b"id3 \0\x40\0\0ID3", b"TAG"])
def test_a_tag_after_wav_data_is_not_audio(tag):
    assert describe(encode_tone("wav", "pcm_s16le", rate=8_000) + tag + b"\x55" * 16_384) == (3, 1, ())


def test_demuxing_resumes_after_an_error():
    class Container:
        calls = iter([[1, 2, None], [3]])

        def demux(self, _):
            for packet in next(self.calls):
                if packet is None:
                    raise av.InvalidDataError(1, "corrupt")
                yield packet

    assert list(_demux(Container(), [])) == [1, 2, None, 3]


@pytest.mark.parametrize(("dtype", "depth"), [(np.int64, 16), (np.int32, 16), (np.int32, 24), (np.int64, 32)])
def test_integer_samples_in_a_wider_type_keep_their_level(utterance, dtype, depth):
    with open_recording((utterance * 2.0 ** (depth - 1)).astype(dtype)) as recording:
        assert recording.read(0, 0, 5) == pytest.approx(utterance, abs=1e-4)


@pytest.mark.parametrize(("tag", "expected"), [("2026-03-04T09:30:00Z", "2026-03-04"), ("1970-01-01T00:00:01Z", None)])
def test_the_recording_time_comes_from_the_metadata(tag, expected):
    with open_recording(io.BytesIO(encode_tone("mp4", "aac", metadata={"creation_time": tag}))) as recording:
        assert (recording.recorded_at and recording.recorded_at.date().isoformat()) == expected
