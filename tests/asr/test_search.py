"""The beam search against brute force, on a toy transducer small enough to enumerate."""

import math
from collections import defaultdict

import numpy as np
import pytest
from scipy.special import log_softmax

from rolecall.asr import SearchOptions
from rolecall.asr.decoding.search import SCORE_NORMALIZATION, beam_search
from rolecall.asr.dimensions import DURATION_COUNT, JOINT_DIM
from rolecall.asr.tokenizer import Tokenizer
from rolecall.language.automaton import Automaton
from rolecall.lattice import best_path, get_path_words, nbest, posteriors

PIECES = ["▁a", "▁b", "c"]
BLANK = len(PIECES)


class ToyTransducer:
    """The encoder output is the frame index, and the predictor state is the last token."""

    def __init__(self, seed, frames):
        self.tokenizer = Tokenizer(PIECES, None)
        rng = np.random.default_rng(seed)
        tokens = rng.normal(0, 1, (frames, BLANK + 1, BLANK + 1))
        tokens[:, BLANK, 2] = -1e4  # no sentence starts in mid-word
        for frame in range(frames):  # two choices a step keep every hypothesis inside the beam's width
            tokens[frame, :, [token for token in range(BLANK) if token != frame % BLANK]] = -1e4
        durations = rng.normal(0, 1, (frames, BLANK + 1, DURATION_COUNT))
        durations[..., 0] = -1e4
        self.tokens, self.durations = (
            log_softmax(logits, axis=-1).astype(np.float32) for logits in (tokens, durations)
        )
        self.encoded = np.zeros((frames, JOINT_DIM), np.float32)
        self.encoded[:, 0] = np.arange(frames)

    def predict(self, tokens, states):
        next_states = np.zeros_like(states)
        next_states[:, 1] = tokens
        return next_states

    def join(self, sums, mask):
        frame, last = sums[:, 0].astype(int), sums[:, 1].astype(int)
        return self.tokens[frame, last], self.durations[frame, last]

    def enumerate_sentences(self, token_scores):
        """Every word sequence's probability, summed over every alignment."""
        totals = defaultdict(float)

        def walk(frame, history, score):
            if frame >= len(self.encoded):
                totals[tuple(self.tokenizer.decode(history).split())] += math.exp(score)
                return
            last = history[-1] if history else BLANK
            for token in np.flatnonzero(self.tokens[frame, last] > -100):
                for duration in range(1, DURATION_COUNT):
                    step = (
                        self.tokens[frame, last, token]
                        + self.durations[frame, last, duration]
                        + token_scores.get(token, 0)
                    )
                    step -= SCORE_NORMALIZATION * self.tokens[frame, last].max()
                    walk(frame + duration, history if token == BLANK else [*history, token], score + step)

        walk(0, [], 0.0)
        return {words: total / sum(totals.values()) for words, total in totals.items()}


def sum_lattice_paths(lattice):
    totals = defaultdict(float)

    def walk(node, arcs):
        if node == lattice.node_count - 1:
            totals[get_path_words(lattice, np.array(arcs))] += math.exp(
                (lattice.acoustic + lattice.language)[arcs].sum()
            )
        for arc in np.flatnonzero(lattice.source == node):
            walk(lattice.target[arc], [*arcs, arc])

    walk(0, [])
    return totals


def build_unigram_scorer(token_scores):
    return Automaton(
        first=np.int32([0, len(token_scores)]),
        label=np.int32(list(token_scores)),
        score=np.float32(list(token_scores.values())),
        target=np.zeros(len(token_scores), np.int32),
        backoff=np.zeros(1, np.int32),
        backoff_score=np.zeros(1, np.float32),
        start=0,
    )


@pytest.mark.parametrize("token_scores", [{}, {1: 1.5}])
@pytest.mark.parametrize("seed", range(8))
def test_wide_beam_gives_exact_sentence_probabilities(seed, token_scores):
    toy = ToyTransducer(seed, frames=3)
    (lattice,) = beam_search(
        toy, [toy.encoded], SearchOptions(beam_threshold=40, scorer=build_unigram_scorer(token_scores))
    )
    assert sum_lattice_paths(lattice) == pytest.approx(toy.enumerate_sentences(token_scores), abs=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_recombination_preserves_expected_word_counts(seed):
    toy = ToyTransducer(seed, frames=5)
    (lattice,) = beam_search(toy, [toy.encoded], SearchOptions(beam_threshold=40))
    arc_posteriors = posteriors(lattice)
    for index, word in enumerate(lattice.words):
        expected = sum(words.count(word) * probability for words, probability in toy.enumerate_sentences({}).items())
        assert arc_posteriors[lattice.word == index].sum() == pytest.approx(expected, abs=0.02)


def test_scorer_scores_are_stored_as_language_scores():
    toy = ToyTransducer(0, frames=6)
    (lattice,) = beam_search(toy, [toy.encoded], SearchOptions(scorer=build_unigram_scorer({1: 1.5})))
    for arc in range(len(lattice.word)):
        tokens = lattice.tokens[lattice.offsets[arc] : lattice.offsets[arc + 1]]
        assert lattice.language[arc] == pytest.approx(1.5 * (tokens == 1).sum())


def test_lattice_has_more_paths_than_arcs():
    toy = ToyTransducer(1, frames=90)
    (lattice,) = beam_search(toy, [toy.encoded], SearchOptions())
    assert (lattice.source < lattice.target).all()
    assert len(nbest(lattice, 3 * len(lattice.word))) == 3 * len(lattice.word)
    assert (np.diff(lattice.start[best_path(lattice)]) > 0).all()


def test_search_terminates_when_duration_zero_dominates():
    toy = ToyTransducer(2, frames=20)
    toy.durations[...] = np.float32([-0.01, -5, -9, -9, -9])
    toy.tokens[...] = np.float32([-0.7, -0.7, -9, -9])
    (lattice,) = beam_search(toy, [toy.encoded], SearchOptions())
    assert lattice.end[best_path(lattice)].max() >= 19 * 0.08
