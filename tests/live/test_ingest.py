from contextlib import ExitStack

import numpy as np
import pytest
import soundfile

from rolecall.audio import open_recording
from rolecall.errors import AudioError, UsageError
from rolecall.live.g711 import decode_g711
from rolecall.live.ingest import AudioIngest

PCM = np.random.default_rng(0).integers(-20_000, 20_000, (44_100, 2), np.int16)


def ingest_pieces(pieces, sample_rate):
    """Return the resampled blocks, and the digest of the spilled audio."""
    with ExitStack() as exit_stack:
        ingest = AudioIngest(sample_rate, 2, exit_stack)
        parsed = (samples for samples in map(ingest.parse_piece, pieces) if len(samples))
        blocks = np.array([block for samples in parsed for block in ingest.append(samples)])
        with open_recording(ingest.finish()) as recording:
            assert not recording.notes
            return blocks, recording.digest


@pytest.mark.parametrize("sample_rate", [8_000, 16_000, 44_100])
def test_blocks_and_spilled_audio_do_not_depend_on_the_pieces(sample_rate):
    expected_blocks, digest = ingest_pieces([PCM], sample_rate)
    with open_recording(PCM, sample_rate) as recording:
        assert digest == recording.digest
    data = PCM.tobytes()
    unaligned_bytes = [data[start : start + 1_001] for start in range(0, len(data), 1_001)]
    channels_first = [piece.T / 32768 for piece in np.split(PCM, [1, 1, 161, 30_000])]
    for pieces in (unaligned_bytes, channels_first, np.array_split(PCM.astype(np.int64), 7)):
        blocks, other_digest = ingest_pieces(pieces, sample_rate)
        np.testing.assert_array_equal(blocks, expected_blocks)
        assert other_digest == digest


@pytest.mark.parametrize(
    "piece", [np.zeros(10), np.zeros((10, 3)), np.zeros((2, 2, 2)), "text", [0.0], np.array(["a"])]
)
def test_invalid_piece_is_refused(piece):
    with ExitStack() as exit_stack, pytest.raises(AudioError, match="push"):
        AudioIngest(16_000, 2, exit_stack).parse_piece(piece)


def test_non_finite_samples_become_silence():
    with ExitStack() as exit_stack:
        samples = AudioIngest(16_000, 1, exit_stack).parse_piece(np.array([np.nan, np.inf, 0.5]))
    assert samples.ravel().tolist() == [0, 0, 0.5]


@pytest.mark.parametrize(("sample_rate", "channel_count", "name"), [(0, 1, "sample_rate"), (8_000, 3, "channels")])
def test_invalid_format_is_refused(sample_rate, channel_count, name):
    with ExitStack() as exit_stack, pytest.raises(UsageError, match=f"`{name}`"):
        AudioIngest(sample_rate, channel_count, exit_stack)


@pytest.mark.parametrize(("law", "subtype"), [("mulaw", "ULAW"), ("alaw", "ALAW")])
def test_g711_matches_libsndfile(tmp_path, law, subtype):
    path = tmp_path / "codes.raw"
    path.write_bytes(bytes(range(256)))
    expected, _ = soundfile.read(path, samplerate=8_000, channels=1, subtype=subtype, dtype="int16")
    np.testing.assert_array_equal(decode_g711(path.read_bytes(), law), expected)
