import json

import numpy as np
import pytest

from rolecall.audio import SAMPLE_RATE
from rolecall.live.clips import FRAME_SAMPLES
from rolecall.live.endpointing import EndpointConfig, Endpointer
from rolecall.live.ingest import BLOCK_SAMPLES
from tests.cli.helpers import EXAMPLE_CALL

REFERENCE = json.loads(EXAMPLE_CALL.with_suffix(".seglst.json").read_bytes())[:3]
SECONDS = 14.6


def find_utterances(audio, config=None):
    endpointer = Endpointer(audio.shape[1], config or EndpointConfig())
    *blocks, remainder = np.split(np.float32(audio.T), range(BLOCK_SAMPLES, len(audio), BLOCK_SAMPLES), axis=1)
    return [clip for block in blocks for clip in endpointer.add_block(block)] + endpointer.flush(remainder)


def assert_one_channel_per_turn(utterances, expected_channels):
    """Every utterance lies in a reference turn, on that turn's channel, and together they cover the turns."""
    for entry, channel in zip(REFERENCE, expected_channels, strict=True):
        clips = [clip for clip in utterances if entry["start_time"] < (clip.start + clip.end) / 2 < entry["end_time"]]
        assert {clip.channel for clip in clips} == {channel}
        assert (clips[0].start, clips[-1].end) == pytest.approx((entry["start_time"], entry["end_time"]), abs=0.5)


@pytest.fixture
def call(example_call):
    return example_call[: round(SECONDS * SAMPLE_RATE)]


@pytest.mark.parametrize("gains", [(1, 1), (0.003, 0.003), (1, 0.03)])
def test_each_side_is_found_at_any_level(call, gains):
    assert_one_channel_per_turn(find_utterances(call * gains), [0, 1, 0])


def test_mono_stored_as_stereo_is_transcribed_once(call):
    assert_one_channel_per_turn(find_utterances(call.sum(axis=1, keepdims=True) * [1, 1]), [0, 0, 0])


@pytest.mark.parametrize("delay_seconds", [0, 0.2])
def test_crosstalk_is_not_speech(call, delay_seconds):
    crosstalk = 0.25 * np.roll(call[:, ::-1], round(delay_seconds * SAMPLE_RATE), axis=0)
    assert_one_channel_per_turn(find_utterances(call + crosstalk), [0, 1, 0])


def test_continuous_background_talk_is_left_out(call, example_call):
    talk = example_call[-len(call) :].sum(axis=1)
    assert_one_channel_per_turn(find_utterances(call + np.outer(talk, [0, 0.05])), [0, 1, 0])


def test_speech_without_an_endpoint_is_cut_without_losing_or_repeating_a_sample(call):
    mono = call.sum(axis=1, keepdims=True)
    config = EndpointConfig(silence_frames=40, max_utterance_frames=50)
    utterances = find_utterances(mono, config)
    assert len(utterances) >= 4
    assert max(map(len, utterances)) <= config.max_utterance_frames + 2 * config.padding_frames
    frames = np.concatenate([clip.frames for clip in utterances])
    assert (np.diff(frames) > 0).all()
    samples = np.pad(mono[:, 0], (0, BLOCK_SAMPLES))[: (frames[-1] + 1) * FRAME_SAMPLES].reshape(-1, FRAME_SAMPLES)
    np.testing.assert_array_equal(np.concatenate([clip.samples for clip in utterances]), samples[frames])
    assert np.square(samples[frames]).sum() > 0.999 * np.square(mono).sum()


def test_noise_and_silence_give_no_utterance():
    noise = np.random.default_rng(0).normal(0, 0.1, (5 * SAMPLE_RATE, 2)) * [1, 0]
    assert find_utterances(noise) == []
