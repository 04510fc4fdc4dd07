import itertools
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpora import mixing
from corpora.loaders import get_audio_path, list_sessions, load_audio, load_entries, simulate_telephone_line
from corpora.splices import make_silence
from rolecall.audio import SAMPLE_RATE, open_recording, windowing
from rolecall.audio.levels import HOP, smooth_frames, spans_to_mask
from rolecall.scoring import word_errors

MUSIC = Path("/usr/share/asterisk/moh")
NON_SPEECH_SIGNALS = {
    "zeros": np.zeros_like,
    "white noise": lambda times: np.random.default_rng(0).normal(0, 0.05, len(times)),
    "American ring": lambda times: make_tones(times, 440, 480) * (times % 6 < 2),
    "British ring": lambda times: make_tones(times, 400, 450) * (times % 3 < 1) * (abs(times % 3 - 0.5) > 0.1),
    "busy tone": lambda times: make_tones(times, 480, 620) * (times % 1 < 0.5),
}


def make_tones(times, *frequencies):
    return sum(0.2 * np.sin(2 * np.pi * frequency * times) for frequency in frequencies)


def load_continuous_speech(speaker, seconds):
    """Return the samples and text of a LibriSpeech reader, with every pause shortened to about 0.15 s."""
    entries = [entry for entry in load_entries("librispeech-test")[speaker] if entry["end_time"] <= 1.25 * seconds]
    samples = load_audio(get_audio_path("librispeech-test", speaker))[: round(entries[-1]["end_time"] * SAMPLE_RATE)]
    power = smooth_frames(np.square(samples[: len(samples) // HOP * HOP]).reshape(-1, HOP).mean(axis=1), 5)
    is_kept = smooth_frames((power > 3e-4 * np.quantile(power, 0.95)).astype(float), 15) > 0
    return samples[: len(is_kept) * HOP][is_kept.repeat(HOP)], " ".join(entry["words"] for entry in entries)


@pytest.fixture(scope="module")
def music():
    if not MUSIC.is_dir():
        pytest.skip("needs Debian's asterisk-moh-opsound-wav")
    return load_audio(MUSIC / "macroform-cold_day.wav")[: 60 * SAMPLE_RATE]


def is_covered(windows, start, end):
    covered = spans_to_mask([(round(100 * first), round(100 * last)) for _, first, last in windows], round(100 * end))
    return covered[round(100 * start) :].all()


def test_windows_cover_each_turn_and_skip_silence(call, turns, get_spans):
    assert np.allclose(get_spans(call), [(side, start - 0.2, end + 0.2) for side, start, end, _ in turns], atol=0.3)


@pytest.mark.parametrize("peak", [0.02, 1e-4, 30_000])
def test_windows_are_invariant_to_gain(peak, call):
    with open_recording(call) as plain, open_recording(call * (peak / np.abs(call).max())) as scaled:
        for expected, window in zip(plain.windows(), scaled.windows(), strict=True):
            assert (window.start, window.end) == pytest.approx((expected.start, expected.end), abs=0.1)
            assert window.samples.max() == pytest.approx(expected.samples.max(), rel=0.02)


@pytest.mark.parametrize("kind", NON_SPEECH_SIGNALS)
def test_non_speech_has_no_channel(kind):
    with open_recording(NON_SPEECH_SIGNALS[kind](np.arange(60 * SAMPLE_RATE) / SAMPLE_RATE)) as recording:
        assert (recording.channels, list(recording.windows())) == ((), [])


def test_a_minute_of_music_has_no_words_and_no_speaker(music, transcriber):
    transcript = transcriber.transcribe(music)
    assert (len(transcript.turns), len(transcript.speakers)) == (0, 0)


def test_speech_over_music_is_kept(music, utterance, get_spans):
    mixed = music * (utterance.std() / music.std())
    mixed[30 * SAMPLE_RATE : 35 * SAMPLE_RATE] += utterance
    assert is_covered(get_spans(mixed), 30.6, 34.6)


@pytest.mark.parametrize(
    "degrade",
    [
        lambda samples: simulate_telephone_line(samples, snr=0),
        lambda samples: simulate_telephone_line(mixing.add_reverberation(samples, 1, direct_db=-10), snr=15),
        lambda samples: simulate_telephone_line(np.clip(30 * samples, -1, 1)),
        lambda samples: mixing.apply_opus_codec(mixing.apply_bandpass(samples)),
        lambda samples: samples + 0.3 + 0.3 * np.sin(np.arange(len(samples)) * (2 * np.pi * 50 / SAMPLE_RATE)),
    ],
    ids=["noisy", "distant", "clipped", "coded", "hum and offset"],
)
def test_degraded_speech_is_kept(degrade, call, turns, get_spans):
    windows = get_spans(degrade(call[1]))
    assert all(is_covered(windows, start + 0.1, end - 0.2) for side, start, end, _ in turns if side == 1)


def test_an_isolated_short_word_is_kept(utterance, get_spans):
    word = utterance[round(0.65 * SAMPLE_RATE) : round(0.95 * SAMPLE_RATE)]
    assert is_covered(get_spans(np.concatenate([make_silence(9), word, make_silence(9)])), 9, 9.3)


def test_timestamps_do_not_drift_over_an_hour(utterance, get_spans, transcriber):
    minute = np.concatenate([make_silence(40), utterance[: round(1.4 * SAMPLE_RATE)], make_silence(18.6)])
    hour = np.tile((minute * 32_767).astype(np.int16), 60)
    (isolated_turn,) = transcriber.transcribe(utterance[: round(1.4 * SAMPLE_RATE)], roles="none").turns
    words = [word for turn in transcriber.transcribe(hour, roles="none").turns for word in turn.words]
    starts = [word.start for word in words if word.text.lower() == "good"]
    assert starts == pytest.approx(40 + isolated_turn.words[0].start + 60 * np.arange(60), abs=0.2)


@pytest.mark.parametrize("offset", [0, 3.37, 11.013])
def test_continuous_speech_has_no_deletions_or_insertions(offset, corpora, recognize):
    samples, text = load_continuous_speech(list_sessions("librispeech-test", "tune")[2], 95)
    with open_recording(np.concatenate([make_silence(offset), samples])) as recording:
        windows = list(recording.windows())
    hypothesis = recognize(windows).replace("sun beams", "sunbeams")
    errors = word_errors(text.replace("wood cutters", "woodcutters"), hypothesis)
    assert max(window.end - window.start for window in windows) <= 30.001
    assert (errors.deletions, errors.insertions) == (0, 0)


def test_a_long_interval_is_split_and_one_out_of_range_is_empty(utterance):
    with open_recording(np.tile(utterance, 16)) as recording:
        windows = list(recording.read_interval_windows(0, 1.1, 500))
        assert list(recording.read_interval_windows(0, 81, 90)) == list(recording.read_interval_windows(0, 2, 2)) == []
    assert [window.start for window in windows] + [80] == pytest.approx([1.1] + [w.end for w in windows], abs=0.02)
    assert all((window.start + 0.4) % 5 < 1 for window in windows[1:])  # between the utterances


def test_an_interval_is_padded_with_silence_but_not_adjacent_speech(utterance):
    speech = utterance[SAMPLE_RATE // 2 + 3_000 : 2 * SAMPLE_RATE + 3_000]
    with open_recording(np.concatenate([make_silence(1), speech, make_silence(0.1), speech])) as recording:
        (window,) = recording.read_interval_windows(0, 1, 2.5)
    assert (window.start, window.end) == pytest.approx((0.75, 2.6), abs=0.02)


@settings(max_examples=50, deadline=None)
@given(st.lists(st.integers(1, 9_000), min_size=1, max_size=8), st.integers(0, 99))
def test_spans_cover_all_speech_once(lengths, seed):
    speech = np.repeat(np.arange(len(lengths)) % 2 == seed % 2, lengths)
    spans = windowing.find_speech_spans(speech, np.random.default_rng(seed).random(len(speech)) + 1e-9)
    assert spans_to_mask(spans, len(speech))[speech].all()
    assert all(0 < end - start <= windowing.MAX_WINDOW_FRAMES for start, end in spans)
    assert all(earlier[1] <= later[0] for earlier, later in itertools.pairwise(spans))
