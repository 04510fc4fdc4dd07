"""The biasing trie and its effect on the search, against brute force."""

import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rolecall.asr import SearchOptions
from rolecall.asr.decoding.biasing import advance_match, build_biasing_trie
from rolecall.asr.decoding.boost_discounting import discount_boosts
from rolecall.asr.decoding.search import beam_search
from rolecall.asr.dimensions import DURATION_COUNT, JOINT_DIM
from rolecall.asr.tokenizer import Tokenizer
from rolecall.language.automaton import Automaton
from rolecall.lattice import best_path, get_path_words, nbest
from rolecall.vocabulary import TermList, get_term_list

PIECES = ["▁a", "▁A", "▁b", "▁ab", "a", "b", "á", "ba", "-", "▁"]
WORD = st.text("ab", min_size=1, max_size=3)


def sum_boosts(trie, tokens, pieces=PIECES):
    match, total = 0, 0.0
    for token in [*tokens, len(pieces)]:
        match, boost = advance_match(trie, match, token)
        total += boost
    return total


@settings(deadline=None)
@given(
    st.dictionaries(WORD, st.integers(1, 9), min_size=1),
    st.lists(st.integers(0, len(PIECES) - 1), max_size=12),
)
def test_whole_words_are_boosted_in_any_tokenization_and_case(boosts, tokens):
    tokens = [0, *tokens]
    words = re.split("[▁-]", "".join(PIECES[token] for token in tokens).lower().replace("á", "a"))
    assert sum_boosts(build_biasing_trie(boosts, PIECES), tokens) == sum(boosts.get(word, 0) for word in words)


def test_failed_phrase_match_keeps_a_term_that_starts_inside_it():
    trie = build_biasing_trie({"a ba": 5, "bb": 3, "b a": 2}, PIECES)
    assert sum_boosts(trie, [0, 2, 4]) == 5
    assert sum_boosts(trie, [0, 2, 5]) == 3
    assert sum_boosts(trie, [0, 2, 8, 0]) == 2
    assert sum_boosts(trie, [0, 2]) == 0


def test_common_words_and_long_lists_get_smaller_boosts():
    pieces = list("▁abcdefghijklmnopqrstuvwxyz")

    def get_boost(word, terms):
        trie = TermList(terms).get_biasing_trie(pieces)
        return sum_boosts(trie, [0, *map(pieces.index, word)], pieces)

    terms = ["Will", "IT", "Apple", "Xarelto"]
    assert get_boost("will", terms) == get_boost("it", terms) == 0
    assert get_boost("apple", terms) < 3 < get_boost("xarelto", [*terms, *(f"x{n}" for n in range(2000))])
    assert get_boost("xarelto", [*terms, *(f"x{n}" for n in range(2000))]) < get_boost("xarelto", terms) - 2


class ScriptedTransducer:
    """A transducer that emits one token a frame, with the given log probabilities."""

    def __init__(self, *frames):
        self.pieces = list(dict.fromkeys(piece for frame in frames for piece in frame))
        self.tokenizer = Tokenizer(self.pieces, None)
        self.tokens = np.float32([[frame.get(piece, -99) for piece in [*self.pieces, None]] for frame in frames])

    def predict(self, tokens, states):
        return np.zeros_like(states)

    def join(self, sums, mask):
        durations = np.full((len(sums), DURATION_COUNT), -99, np.float32)
        durations[:, 1] = 0
        return self.tokens[sums[:, 0].astype(int)], durations

    def decode_lattice(self, boosts, **options):
        encoded = np.zeros((len(self.tokens), JOINT_DIM), np.float32)
        encoded[:, 0] = np.arange(len(encoded))
        options = SearchOptions(biasing_trie=build_biasing_trie(boosts, self.pieces), **options)
        return beam_search(self, [encoded], options)[0]

    def decode_text(self, boosts):
        lattice = self.decode_lattice(boosts)
        return " ".join(get_path_words(lattice, best_path(lattice)))


@pytest.mark.parametrize("suffix", [(), ({"▁now": 0},), ({"'": 0}, {"s": 0})])
def test_term_outside_the_beam_wins_only_if_its_boost_exceeds_the_gap(suffix):
    transducer = ScriptedTransducer({"▁Zar": 0, "▁Xar": -9}, {"el": 0}, {"ta": 0, "to": -3}, *suffix)
    assert transducer.decode_text({"xarelto": 20}).startswith("Xarelto")
    assert transducer.decode_text({"xarelto": 11}).startswith("Zarelta")


def test_partial_match_gets_no_boost_at_the_window_end():
    transducer = ScriptedTransducer({"▁Zar": 0, "▁Xar": -1}, {"el": 0})
    assert transducer.decode_text({"xarelto": 30}) == "Zarel"
    assert transducer.decode_text({"xar": 30}) == "Zarel"


def test_partial_matches_do_not_prune_the_best_path():
    starts, middles = [f"▁x{letter}" for letter in "abcdefghijkl"], list("mnopqrstu")
    transducer = ScriptedTransducer(
        {"▁tr": 0} | dict.fromkeys(starts, -1), {"u": 0} | dict.fromkeys(middles[:-1], -1), {"e": 0}
    )
    assert transducer.decode_text({f"{start[1:]}{middle}zz": 60 for start in starts for middle in middles}) == "true"


def test_boost_is_kept_only_against_phonetically_similar_words():
    def decode_discounted(competitor, frequent=()):
        transducer = ScriptedTransducer({"▁ask": 0}, {f"▁{competitor}": 0, "▁Casey": -5}, {"▁now": 0})
        assert transducer.decode_text({"casey": 7}) == "ask Casey now"
        lattice = discount_boosts(
            transducer.decode_lattice({"casey": 7}), build_biasing_trie({"casey": 7}, transducer.pieces, frequent)
        )
        return get_path_words(lattice, best_path(lattice))[1]

    assert decode_discounted("kissy") == "Casey"
    assert decode_discounted("them") == "them"
    assert decode_discounted("case") == "Casey"
    assert decode_discounted("case", frequent=["the", "case"]) == "case"


def test_boosts_and_scorer_scores_add():
    transducer = ScriptedTransducer({"▁a": 0, "▁b": -1}, {"c": 0, "d": -2})
    one = np.zeros(1, np.int32)
    scorer = Automaton(np.int32([0, 1]), np.int32([3]), np.float32([0.5]), one, one, np.zeros(1, np.float32), 0)
    scores = {
        " ".join(words): score for words, score, _ in nbest(transducer.decode_lattice({"bd": 4}, scorer=scorer), 4)
    }
    expected = {"ac": 0, "ad": -1.5, "bc": -1, "bd": 1.5}
    total = math.log(sum(map(math.exp, expected.values())))
    assert scores == pytest.approx({text: score - total for text, score in expected.items()}, abs=1e-4)


def test_equal_term_sequences_share_one_term_list():
    assert get_term_list(["Xarelto"]) is get_term_list(("Xarelto",))
    assert get_term_list(["Xarelto"]) is not get_term_list(["Farxiga"])
