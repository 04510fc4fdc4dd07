from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import log_softmax

from rolecall.asr.alignment.viterbi import align_transcript, force_align
from rolecall.asr.dimensions import DURATION_COUNT, JOINT_DIM
from rolecall.errors import FormatError
from rolecall.language.words import normalize
from rolecall.lattice import best_words, from_words

BLANK = 3


class RandomTransducer:
    """Random scores for window frame and number of tokens emitted, which travel in the first two dimensions."""

    tokenizer = SimpleNamespace(blank=BLANK, get_logit_mask=lambda script: None)

    def __init__(self, seed, frames, tokens):
        rng = np.random.default_rng(seed)
        self.tokens = log_softmax(2 * rng.normal(size=(frames, tokens, BLANK + 1)), axis=2)
        self.durations = log_softmax(2 * rng.normal(size=(frames, tokens, DURATION_COUNT)), axis=2)

    def predict(self, tokens, states):
        return states + (np.arange(states.shape[1]) == 1)

    def join(self, sums, mask):
        index = sums[:, 0].astype(int), sums[:, 1].astype(int) - 1
        return self.tokens[index], self.durations[index]


def enumerate_alignments(transducer, tokens, first, last, frame=0, emitted_count=0):
    if emitted_count == len(tokens):
        yield 0.0, ()
    elif frame <= last[emitted_count]:
        for duration in range(DURATION_COUNT):
            scores = transducer.tokens[frame, emitted_count] + transducer.durations[frame, emitted_count, duration]
            if duration:
                for rest, frames in enumerate_alignments(
                    transducer, tokens, first, last, frame + duration, emitted_count
                ):
                    yield scores[BLANK] + rest, frames
            if frame >= first[emitted_count]:
                for rest, frames in enumerate_alignments(
                    transducer, tokens, first, last, frame + duration, emitted_count + 1
                ):
                    yield scores[tokens[emitted_count]] + rest, (frame, *frames)


@pytest.mark.parametrize("seed", range(12))
def test_viterbi_matches_brute_force(seed):
    transducer, tokens, first, last = RandomTransducer(seed, 8, 3), [2, 0, 1], [0, 2, 5], [4, 6, 7]
    encoded = np.zeros((8, JOINT_DIM))
    encoded[:, 0] = range(8)
    frames, scores = force_align(transducer, encoded, *map(np.array, (tokens, first, last)))
    assert tuple(frames) == max(enumerate_alignments(transducer, tokens, first, last))[1]
    np.testing.assert_allclose(scores, transducer.tokens[frames, range(3), tokens])


def get_words(windows):
    return sorted((word for window in windows for word in best_words(window.lattice)), key=lambda word: word.start)


def get_normalized_words(windows):
    return normalize(" ".join(word.text for word in get_words(windows)))


def join_text(segments):
    return " ".join(segment.text for segment in segments)


@pytest.mark.parametrize(
    "style", [str, str.upper, lambda text: "\n".join(normalize(text)), lambda text: f"[ring] {text}"]
)
def test_alignment_ignores_case_punctuation_and_times(recognizer, clean_speech, segments, style):
    untimed = align_transcript(recognizer, clean_speech, style(join_text(segments)))
    assert get_normalized_words(untimed) == normalize(join_text(segments))
    assert get_words(untimed) == get_words(align_transcript(recognizer, clean_speech, segments))


def test_misrecognized_words_are_aligned_at_their_times(recognizer, clean_speech, segments):
    def corrupt_words(window):
        words = tuple("zebra" if index % 3 == 2 else word for index, word in enumerate(window.lattice.words))
        return replace(window, lattice=replace(window.lattice, words=words))

    expected = get_words(align_transcript(recognizer, clean_speech, segments))
    aligned = align_transcript(recognizer, [corrupt_words(window) for window in clean_speech], segments)
    assert get_normalized_words(aligned) == normalize(join_text(segments))
    starts = np.array([word.start for word in get_words(aligned)])
    assert np.mean([np.abs(starts - word.start).min() < 0.1 for word in expected]) > 0.95


def test_window_with_an_empty_lattice_is_aligned(recognizer, clean_speech, segments):
    first = segments[0]
    empty_windows = [replace(window, lattice=from_words(())) for window in clean_speech]
    assert get_normalized_words(align_transcript(recognizer, empty_windows, [first])) == normalize(first.text)


def test_speech_outside_the_segments_is_excluded(recognizer, clean_speech, segments):
    customer_segments = [segment for segment in segments if segment.role == "customer"]
    aligned = align_transcript(recognizer, clean_speech, customer_segments)
    assert get_normalized_words(aligned) == normalize(join_text(customer_segments))
    assert all(any(s.start - 0.5 < word.start < s.end for s in customer_segments) for word in get_words(aligned))


def test_text_beyond_the_recording_is_excluded(recognizer, clean_speech, segments):
    aligned = align_transcript(recognizer, clean_speech, join_text(segments) + " and so on" * 500)
    assert get_normalized_words(aligned) == normalize(join_text(segments))


def test_unrelated_transcript_is_rejected(recognizer, clean_speech):
    with pytest.raises(FormatError, match="does not match"):
        align_transcript(
            recognizer, clean_speech, "the pain in my knee began a week ago and it is worse when I climb stairs " * 4
        )


def test_empty_input_gives_an_empty_alignment(recognizer, clean_speech):
    assert get_normalized_words(align_transcript(recognizer, clean_speech, "")) == []
    assert align_transcript(recognizer, [], "hello") == []
