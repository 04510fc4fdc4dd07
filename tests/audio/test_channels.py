import io

import numpy as np
import pytest

from corpora import mixing
from corpora.loaders import list_sessions, load_entries
from rolecall.audio import SAMPLE_RATE, open_recording
from rolecall.scoring import word_errors


def measure_energy(recording, channel, start, end):
    """Return the energy of a channel's windows between `start` and `end` seconds."""
    windows = [window for window in recording.windows() if window.channel == channel]
    return sum(np.square(recording.read(channel, max(part.start, start), min(part.end, end))).sum() for part in windows)


def assert_each_turn_once(recording, turns, channels=(0, 1)):
    assert recording.channels == channels
    for side, start, end, _ in turns:
        turn_energy = measure_energy(recording, channels[side], 0, recording.duration) / 3
        assert measure_energy(recording, channels[side], start, end) > 0.4 * turn_energy
        assert measure_energy(recording, channels[1 - side], start, end) < 1e-3 * measure_energy(
            recording, channels[1 - side], 0, 99
        )


@pytest.mark.parametrize("name", mixing.SEPARABLE_MIXES)
def test_each_turn_is_on_its_source_channel_only(name, call, turns):
    with open_recording(mixing.add_white_noise(mixing.SEPARABLE_MIXES[name](call))) as recording:
        assert_each_turn_once(recording, turns)


@pytest.mark.parametrize("name", mixing.SINGLE_CHANNEL_MIXES)
def test_duplicate_channels_are_reduced_to_one(name, call):
    with open_recording(mixing.add_white_noise(mixing.SINGLE_CHANNEL_MIXES[name](call))) as recording:
        assert (len(recording.channels), recording.source_channel_count) == (1, 2)
        assert sum(window.end - window.start for window in recording.windows()) > 27


@pytest.mark.parametrize("name", ["-6 dB", "-6 dB, 20 ms, filtered", "-6 dB, then one side 25 dB down"])
def test_crosstalk_is_cancelled_during_double_talk(name, call):
    sides = np.stack([call[0], np.roll(call[1], -2 * SAMPLE_RATE)])
    with open_recording(mixing.SEPARABLE_MIXES[name](sides)) as recording:
        for side in (0, 1):
            assert np.corrcoef(recording.read(side, 0, 99), sides[side])[0, 1] > 0.995


@pytest.mark.parametrize("name", ["-6 dB, 20 ms, filtered", "-6 dB, reverberant"])
def test_crosstalk_adds_no_errors_to_real_speech(name, corpora, recognize):
    sides, reference_turns = mixing.simulate_conversation(list_sessions("librispeech-test", "tune")[2:4], turn_count=4)
    with open_recording(mixing.add_white_noise(mixing.SEPARABLE_MIXES[name](sides))) as recording:
        assert recording.channels == (0, 1)
        hypotheses = [recognize(window for window in recording.windows() if window.channel == side) for side in (0, 1)]
    references = [" ".join(turn.text for turn in reference_turns if turn.speaker_index == side) for side in (0, 1)]
    assert sum(counts.errors for counts in map(word_errors, references, hypotheses, strict=True)) <= 1


def test_real_line_echo_produces_no_window(corpora):
    entries = load_entries("spokenwoz")["MUL1423"]
    with open_recording(corpora / "spokenwoz" / "MUL1423.flac") as recording:
        windows = list(recording.windows())
    overlaps = np.array(
        [
            [
                entry["speaker"] == ("left", "right")[window.channel]
                and min(entry["end_time"], window.end) - max(entry["start_time"], window.start) > 0.3
                for window in windows
            ]
            for entry in entries
        ]
    )
    assert overlaps.any(axis=0).all()
    assert overlaps.any(axis=1).all()


def test_continuous_double_talk_is_unchanged(call):
    sides = np.stack([call.sum(axis=0), np.roll(call.sum(axis=0), 7 * SAMPLE_RATE)])
    with open_recording(sides) as recording:
        assert recording.channels == (0, 1)
        for side in (0, 1):
            assert np.corrcoef(recording.read(side, 0, 99), sides[side])[0, 1] > 0.999


def test_a_silent_channel_is_dropped_and_the_other_keeps_its_index(utterance):
    with open_recording(np.stack([0 * utterance, utterance])) as recording:
        assert recording.channels == (1,)


def test_windows_are_invariant_to_channel_gain(call, get_spans):
    assert np.allclose(get_spans(call * [[1], [0.056]]), get_spans(call), atol=0.02)


def test_a_word_that_only_one_of_two_copies_has_is_kept(call, get_spans):
    copy = np.stack([call[0], call[0]])
    copy[1, 7 * SAMPLE_RATE : round(7.5 * SAMPLE_RATE)] = call[1, 6 * SAMPLE_RATE : round(6.5 * SAMPLE_RATE)]
    assert [start for _, start, _ in get_spans(copy)] == pytest.approx([0.3, 6.7, 10.5, 18.3], abs=0.3)


def test_an_announcement_on_both_channels_is_kept_once(call, utterance, turns):
    both = np.concatenate([call, [utterance, 0.8 * utterance]], axis=1)
    start = call.shape[1] / SAMPLE_RATE
    with open_recording(both) as recording:
        assert recording.channels == (0, 1)
        assert measure_energy(recording, 1, start, 99) < 1e-3 * measure_energy(recording, 0, start, 99)


def test_audio_tracks_count_as_channels(call, turns):
    tracks = [np.stack([call[0], call[0]]), call[1]]
    with open_recording(io.BytesIO(mixing.encode_audio(tracks, "mp4", "aac"))) as recording:
        assert recording.source_channel_count == 3
        assert_each_turn_once(recording, turns, channels=(0, 2))


@pytest.mark.parametrize("codec", ["flac", "aac"])
def test_a_track_that_mixes_the_others_is_dropped(codec, call, turns):
    tracks = [0.5 * call.sum(axis=0), call[0], call[1]]
    with open_recording(io.BytesIO(mixing.encode_audio(tracks, "matroska", codec))) as recording:
        assert_each_turn_once(recording, turns, channels=(1, 2))


def test_four_channels_with_mutual_crosstalk_are_unmixed(corpora):
    sides, _ = mixing.simulate_conversation(list_sessions("librispeech-test", "tune")[:4], turn_count=8)
    microphones = [side + 0.2 * mixing.apply_delay(sides.sum(axis=0) - side, 0.004) for side in sides]
    with open_recording(mixing.add_white_noise(np.stack(microphones))) as recording:
        assert recording.channels == (0, 1, 2, 3)
        for index, side in enumerate(sides):
            assert np.corrcoef(recording.read(index, 0, 999), side)[0, 1] > 0.99


def test_a_speakers_channel_is_found_from_their_turns(call, turns):
    with open_recording(mixing.add_crosstalk(call)) as recording:
        assert [recording.find_dominant_channel([(start, end)]) for _, start, end, _ in turns] == [
            turn[0] for turn in turns
        ]


def test_two_speakers_on_one_channel_keep_that_channel(call, turns):
    sides = np.stack([call.sum(axis=0), np.zeros_like(call[0])])
    sides[:, 14 * SAMPLE_RATE + 8_000 :] = call[:, 14 * SAMPLE_RATE + 8_000 :]
    with open_recording(mixing.add_crosstalk(sides)) as recording:
        assert [recording.find_dominant_channel([(start, end)]) for _, start, end, _ in turns] == [0, 0, 0, 1, 0, 1]
        assert measure_energy(recording, 1, 0, 14) == 0
