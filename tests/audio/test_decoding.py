import errno
import io
import os
import struct
import tempfile
import tracemalloc

import av
import numpy as np
import pytest
import soundfile
from scipy import signal

from corpora.mixing import encode_audio
from corpora.splices import make_silence
from rolecall.audio import MAX_CHANNELS, MAX_HOURS, SAMPLE_RATE, open_recording
from rolecall.errors import AudioError, StorageError, UsageError
from rolecall.scoring import word_errors


def encode_with_libsndfile(samples, container, subtype, rate):
    file = io.BytesIO()
    soundfile.write(file, signal.resample_poly(samples, rate, SAMPLE_RATE), rate, subtype, format=container)
    return file.getvalue()


FORMATS = {
    "mu-law": lambda samples: encode_with_libsndfile(samples, "WAV", "ULAW", 8_000),
    "A-law": lambda samples: encode_with_libsndfile(samples, "WAV", "ALAW", 8_000),
    "GSM": lambda samples: encode_with_libsndfile(samples, "WAV", "GSM610", 8_000),
    "SPHERE": lambda samples: encode_with_libsndfile(samples, "NIST", "PCM_16", 16_000),
    "24-bit at 96 kHz": lambda samples: encode_with_libsndfile(samples, "WAV", "PCM_24", 96_000),
    "float": lambda samples: encode_with_libsndfile(samples, "WAV", "FLOAT", 44_100),
    "flac": lambda samples: encode_audio(samples, "flac", "flac"),
    "mp3": lambda samples: encode_audio(samples, "mp3", "libmp3lame", 44_100),
    "m4a": lambda samples: encode_audio(samples, "ipod", "aac", 44_100),
    "mp4": lambda samples: encode_audio(samples, "mp4", "aac", 48_000),
    "opus": lambda samples: encode_audio(samples, "ogg", "libopus", 48_000),
    "webm": lambda samples: encode_audio(samples, "webm", "libopus", 48_000),
}


def encode_wav(samples):
    return encode_with_libsndfile(samples, "WAV", "PCM_16", SAMPLE_RATE)


def open_bytes(data):
    return open_recording(io.BytesIO(data))


def compute_digest(source, **options):
    with open_recording(io.BytesIO(source) if isinstance(source, bytes) else source, **options) as recording:
        return recording.digest


class Pipe(io.BytesIO):
    def seekable(self):
        return False

    def seek(self, *_):
        raise io.UnsupportedOperation


def encode_video(seconds, samples=None):
    file = io.BytesIO()
    with av.open(file, "w", "matroska") as output:
        video_stream = output.add_stream("mpeg4", 1, width=16, height=16)
        if samples is not None:
            track = output.add_stream("flac", SAMPLE_RATE, layout="mono")
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.sample_rate, frame.pts = SAMPLE_RATE, 0
            output.mux(track.encode(frame) + track.encode(None))
        for _ in range(seconds):
            output.mux(video_stream.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))))
        output.mux(video_stream.encode(None))
    return file.getvalue()


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_gives_the_same_words_at_the_same_times(kind, utterance, turns, transcriber):
    transcript = transcriber.transcribe(Pipe(FORMATS[kind](utterance)), roles="none")
    words = [word for turn in transcript.turns for word in turn.words]
    _, start, end, text = turns[0]
    assert word_errors(text, " ".join(word.text for word in words)).errors == 0
    assert (words[0].start, words[-1].end) == pytest.approx((start, end), abs=0.3)
    assert transcript.notes == ()


@pytest.mark.parametrize(("riff", "data"), [(0, 0), (36, 0), (0xFFFFFFFF, 0xFFFFFFFF), (32_036, 32_000)])
def test_a_wav_header_with_a_wrong_size_loses_nothing(riff, data, utterance):
    clean = encode_wav(utterance)
    broken = clean[:4] + struct.pack("<I", riff) + clean[8:40] + struct.pack("<I", data) + clean[44:]
    with open_bytes(broken) as recording:
        assert (recording.digest, recording.notes) == (compute_digest(clean), ())


def test_chunks_before_the_format_are_skipped(utterance):
    clean = encode_wav(utterance)
    body = b"WAVE" + b"JUNK\x05\0\0\0abcde\0" + b"bext" + struct.pack("<I", 602) + bytes(602) + clean[12:]
    assert compute_digest(b"RIFF" + struct.pack("<I", len(body)) + body) == compute_digest(clean)


@pytest.mark.parametrize("kind", ["mu-law", "24-bit at 96 kHz", "SPHERE", "flac", "mp3", "opus", "webm"])
def test_a_truncated_file_is_decoded_with_a_note(kind, utterance):
    complete = FORMATS[kind](np.tile(utterance, 3))
    with open_bytes(complete[: len(complete) * 3 // 5]) as recording:
        assert recording.notes == ("cut short",)
        assert 7.5 < recording.duration < 10
        assert recording.channels == (0,)


def test_corrupt_packets_preserve_later_timestamps(utterance, get_spans):
    complete = FORMATS["m4a"](np.concatenate([utterance, make_silence(3), utterance]))
    corrupted = complete[:5_000] + bytes(20_000) + complete[25_000:]
    with open_bytes(corrupted) as recording:
        assert recording.notes == ("damaged in places",)
    assert get_spans(corrupted)[-1] == pytest.approx(get_spans(complete)[-1], abs=0.05)


def test_concatenated_files_may_change_sample_rate(utterance):
    joined = encode_audio(utterance, "adts", "aac", 16_000) + encode_audio(
        np.stack([utterance, utterance]), "adts", "aac", 44_100
    )
    with open_bytes(joined) as recording:
        assert recording.duration == pytest.approx(10, abs=0.3)


def test_video_longer_than_audio_is_not_truncation(utterance):
    with open_bytes(encode_video(9, utterance)) as recording:
        assert (recording.duration, recording.notes) == (5, ())


def test_arrays_of_any_type_and_order_are_the_same_audio(call):
    pcm = (call[:, :40_000] * 127).astype(np.int8)
    arrays = [pcm, pcm.T, pcm / 128, pcm.astype(np.int16) << 8, pcm.astype(np.int32) << 24, pcm.view(np.uint8) ^ 128]
    assert {compute_digest(array) for array in arrays} == {compute_digest(encode_wav(pcm.T / 128))}
    assert compute_digest(pcm[::-1]) != compute_digest(pcm)


def test_an_array_is_resampled_from_its_rate(utterance):
    with open_recording(signal.resample_poly(utterance, 3, 1), 48_000) as recording:
        assert np.corrcoef(recording.read(0, -1, 99), utterance)[0, 1] > 0.99


def test_non_finite_samples_do_not_change_windows(utterance, get_spans):
    corrupted = utterance.copy()
    corrupted[[100, 30_000]] = np.nan, np.inf
    assert get_spans(corrupted) == get_spans(utterance)


@pytest.mark.parametrize("name", ["a call.wav", "réunion.WAV", "-x.wav", "concat:a|b", "file:x.wav", "pipe:0", "a.mp3"])
def test_a_name_is_only_a_local_file(name, utterance, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AudioError, match="No such file"):
        compute_digest(name)
    (tmp_path / name).write_bytes(encode_wav(utterance))
    assert compute_digest(name) == compute_digest(encode_wav(utterance))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.wav", "ffconcat version 1.0\nfile other.mp3\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXTINF:5,\nother.mp3\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_playlist_opens_nothing_else(name, text, utterance, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.mp3").write_bytes(FORMATS["mp3"](utterance))
    (tmp_path / name).write_text(text)
    with av.open(name) as unguarded:
        assert next(unguarded.decode(audio=0)).samples
    with pytest.raises(AudioError, match="not a recording"):
        compute_digest(name)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda utterance: b"", "empty"),
        (lambda utterance: b"x", "not a recording"),
        (lambda utterance: b"Dear all,\n" * 100, "not a recording"),
        (lambda utterance: FORMATS["m4a"](utterance)[:9_000], "too damaged"),
        (lambda utterance: encode_wav(utterance)[:44], "no decodable audio"),
        (lambda utterance: encode_video(2), "no audio track"),
        (lambda utterance: encode_wav(np.zeros((100, MAX_CHANNELS + 1))), "17 channels, over the limit"),
    ],
)
def test_an_invalid_file_error_names_the_path_and_cause(content, cause, utterance, tmp_path):
    path = tmp_path / "bad.wav"
    path.write_bytes(content(utterance))
    with pytest.raises(AudioError, match=rf"^{path}: .*{cause}.*; .+$"):
        compute_digest(path)


def test_a_directory_is_rejected(tmp_path):
    with pytest.raises(AudioError, match="cannot read"):
        compute_digest(tmp_path)


def test_an_overlong_recording_is_rejected_before_decoding(tmp_path, monkeypatch):
    size = (MAX_HOURS * 3600 + 1) * 2 * SAMPLE_RATE
    header = encode_wav(np.zeros(0))
    path = tmp_path / "long.wav"
    path.write_bytes(header[:4] + struct.pack("<I", size + 36) + header[8:40] + struct.pack("<I", size))
    os.truncate(path, size + 44)
    monkeypatch.delattr(tempfile, "TemporaryFile")
    for source in (path, np.broadcast_to(np.int16(0), size // 2)):
        with pytest.raises(AudioError, match=f"limit of {MAX_HOURS} hours"):
            compute_digest(source)


@pytest.mark.parametrize("array", [np.zeros(0), np.zeros((2, 2, 2)), np.zeros(9, complex)])
def test_an_array_that_is_not_audio_is_rejected(array):
    with pytest.raises(AudioError, match="is not audio"):
        compute_digest(array)


@pytest.mark.parametrize(("source", "rate"), [(np.zeros(9), 16), (io.BytesIO(b"RIFF"), 8_000), ([0.0, 0.1], None)])
def test_wrong_arguments_are_usage_errors(source, rate):
    with pytest.raises(UsageError):
        compute_digest(source, sample_rate=rate)


@pytest.mark.parametrize("stream", [io.BytesIO, Pipe])
def test_a_full_disk_is_a_storage_error(stream, utterance, monkeypatch):
    class FullDisk(io.BytesIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(tempfile, "TemporaryFile", FullDisk)
    with pytest.raises(StorageError, match="No space left"):
        compute_digest(stream(encode_wav(utterance)))


def test_peak_memory_is_nearly_independent_of_duration(utterance, tmp_path):
    def measure_peak_memory(minutes):
        path = tmp_path / "long.wav"
        soundfile.write(path, np.resize(np.pad(utterance, (0, 800_000)), minutes * 60 * SAMPLE_RATE), SAMPLE_RATE)
        tracemalloc.start()
        try:
            with open_recording(path) as recording:
                assert sum(1 for _ in recording.windows()) >= minutes
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert measure_peak_memory(20) - measure_peak_memory(2) < 5e6  # the extra samples would take 69 MB
