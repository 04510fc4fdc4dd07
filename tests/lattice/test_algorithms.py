"""Lattice algorithms against brute-force path enumeration on small random lattices."""

from dataclasses import replace
from itertools import chain, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from rapidfuzz.distance import Levenshtein

from rolecall.errors import FormatError
from rolecall.formats.lattices import LatticeFiles
from rolecall.language import Mixture, train
from rolecall.language.words import normalize
from rolecall.lattice import (
    EPSILON,
    Arc,
    best_path,
    best_words,
    concatenate,
    cut,
    expansion,
    from_arcs,
    from_words,
    get_best_path_words,
    get_path_words,
    nbest,
    oracle,
    posteriors,
    prune,
    rescore,
    rescored_paths,
)
from rolecall.lattice.stored import StoredLattice
from rolecall.transcript import Word

WRITTEN_WORDS = [
    "go",
    "Go,",
    "to",
    "two",
    "22",
    "-",
    "zebra",
    None,
]  # zero, one or two words each; one that no model knows
hypothesis_settings = settings(max_examples=60, deadline=None)


@st.composite
def lattices(draw, max_node_count=7):
    """Node n is at time n // 2 + 1, so that paths can meet a time at different nodes. Tokens identify their arc."""
    node_count = draw(st.integers(1, max_node_count))
    pairs = [(node, node + 1) for node in range(node_count - 1)]
    ends = st.integers(0, node_count - 1)
    pairs += [sorted(pair) for pair in draw(st.lists(st.tuples(ends, ends), max_size=9)) if pair[0] != pair[1]]
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    arcs = [
        Arc(
            source,
            target,
            draw(st.sampled_from(WRITTEN_WORDS)),
            source // 2 + 1,
            target // 2 + 1,
            *rng.normal(-1, 2, 2),
        )
        for source, target in pairs
    ]
    lattice = from_arcs(arcs, 0, node_count - 1)
    lengths = rng.integers(0, 3, len(arcs))
    tokens = np.arange(len(arcs)).repeat(lengths)
    return replace(lattice, offsets=np.append(0, lengths.cumsum()), tokens=tokens, frames=tokens + 100)


def enumerate_paths(lattice, node=0):
    if node == lattice.node_count - 1:
        return [[]]
    arcs = np.flatnonzero(lattice.source == node).tolist()
    return [[arc, *rest] for arc in arcs for rest in enumerate_paths(lattice, lattice.target[arc])]


def compute_score(lattice, path):
    return sum(lattice.acoustic[arc] + lattice.language[arc] for arc in path)


def get_normalized_words(lattice, path):
    return normalize(" ".join(get_path_words(lattice, list(path))))


def get_path_content(lattice, path):
    """Return what copying arcs must preserve: words, times, tokens and frames."""
    spans = [slice(lattice.offsets[arc], lattice.offsets[arc + 1]) for arc in path]
    words = [(lattice.words[lattice.word[a]], lattice.start[a], lattice.end[a]) for a in path if lattice.word[a] >= 0]
    return words, [pair for span in spans for pair in zip(lattice.tokens[span], lattice.frames[span], strict=True)]


def assert_valid(lattice):
    assert (lattice.source < lattice.target).all()
    assert (np.diff(lattice.source) >= 0).all()
    assert set(chain(*enumerate_paths(lattice))) == set(range(len(lattice.source)))
    assert {0, *lattice.target.tolist()} == set(range(lattice.node_count))
    assert lattice.offsets[-1] == len(lattice.tokens) == len(lattice.frames)
    assert len(set(lattice.words)) == len(lattice.words)


def assert_paths(lattice, expected):
    """`expected` holds a (score, content) for every path."""
    assert_valid(lattice)
    actual = sorted(
        (compute_score(lattice, path), get_path_content(lattice, path)) for path in enumerate_paths(lattice)
    )
    assert [path[0] for path in actual] == approx(sorted(path[0] for path in expected))
    assert sorted(path[1] for path in actual) == sorted(path[1] for path in expected)


@hypothesis_settings
@given(lattices(), st.floats(0.1, 2))
def test_best_path_and_posteriors(lattice, scale):
    paths = enumerate_paths(lattice)
    scores = np.array([compute_score(lattice, path) for path in paths])
    assert best_path(lattice).tolist() == paths[scores.argmax()]
    expected = np.zeros(len(lattice.source))
    for path, weight in zip(paths, np.exp(scale * scores) / np.exp(scale * scores).sum(), strict=True):
        expected[path] += weight
    assert posteriors(lattice, scale) == approx(expected)


@hypothesis_settings
@given(lattices(), st.integers(1, 12))
def test_nbest_lists_distinct_sentences_in_order(lattice, count):
    best = {}
    for path in sorted(enumerate_paths(lattice), key=lambda path: -compute_score(lattice, path)):
        best.setdefault(get_path_words(lattice, path), path)
    actual = nbest(lattice, count)
    assert [(hypothesis.words, hypothesis.arcs.tolist()) for hypothesis in actual] == list(best.items())[:count]
    assert [hypothesis.score for hypothesis in actual] == approx(
        [compute_score(lattice, hypothesis.arcs) for hypothesis in actual]
    )


def test_nbest_terminates_with_many_ties():
    lattice = from_arcs([Arc(node, node + 1, word, acoustic=-0.1) for node in range(200) for word in "ab"], 0, 200)
    assert len({hypothesis.words for hypothesis in nbest(lattice, 5)}) == 5


@hypothesis_settings
@given(lattices(), st.lists(st.sampled_from(["go", "to", "two", "twenty", "other"]), max_size=6))
def test_oracle(lattice, reference):
    errors, arcs = oracle(lattice, reference)
    assert errors == min(
        Levenshtein.distance(get_normalized_words(lattice, path), reference) for path in enumerate_paths(lattice)
    )
    assert arcs.tolist() in enumerate_paths(lattice)
    assert Levenshtein.distance(get_normalized_words(lattice, arcs), reference) == errors


@hypothesis_settings
@given(lattices(), st.floats(0, 6))
def test_prune_keeps_just_the_arcs_of_paths_in_the_beam(lattice, beam):
    paths = enumerate_paths(lattice)
    floor = max(compute_score(lattice, path) for path in paths) - beam
    kept = set(chain(*(path for path in paths if compute_score(lattice, path) >= floor)))
    assert_paths(
        prune(lattice, beam),
        [(compute_score(lattice, p), get_path_content(lattice, p)) for p in paths if kept >= set(p)],
    )


@hypothesis_settings
@given(st.lists(lattices(max_node_count=3), max_size=3))
def test_concatenate(parts):
    expected = []
    for paths in product(*map(enumerate_paths, parts)):
        contents = list(map(get_path_content, parts, paths, strict=True))
        joined = tuple([item for content in contents for item in content[field]] for field in (0, 1))
        expected.append((sum(map(compute_score, parts, paths, strict=True)), joined))
    assert_paths(concatenate(parts), expected)


@hypothesis_settings
@given(lattices(), st.lists(st.sampled_from([0, 1, 2, 2.5, 3, 9]), max_size=3).map(sorted))
def test_cut_preserves_the_best_path_and_adds_no_paths(lattice, times):
    pieces = cut(lattice, times)
    assert len(pieces) == len(times) + 1
    whole, best = concatenate(pieces), best_path(lattice)
    assert get_path_content(whole, best_path(whole)) == get_path_content(lattice, best)
    assert compute_score(whole, best_path(whole)) == approx(compute_score(lattice, best))
    for piece, low, high in zip(pieces, [-np.inf, *times], [*times, np.inf], strict=True):
        assert_valid(piece)
        inside = (lattice.start + lattice.end >= 2 * low) & (lattice.start + lattice.end < 2 * high)
        subpaths = [
            get_path_content(lattice, [arc for arc in path if inside[arc]]) for path in enumerate_paths(lattice)
        ]
        assert all(get_path_content(piece, path) in subpaths for path in enumerate_paths(piece))


def get_sentence_scores(lattice):
    return {" ".join(hypothesis.words): hypothesis.score for hypothesis in nbest(lattice, 99)}


def test_cut_keeps_competing_paths_that_cross_at_other_nodes():
    arcs = [Arc(0, 1, "hello", 0, 1, -1), Arc(1, 3, "there", 1, 2, -1)]
    arcs += [Arc(0, 2, "yellow", 0, 1.1, -2), Arc(2, 3, "hair", 1.1, 2, -3)]
    first, second = map(get_sentence_scores, cut(from_arcs(arcs, 0, 3), [1]))
    assert first == approx({"hello": -1, "yellow": -4}, abs=1e-4)
    assert second == approx({"there": -1, "hair": -4}, abs=1e-4)


@pytest.mark.parametrize(
    "competitor", [[Arc(0, 3, "apart", 0, 2, -3)], [Arc(0, 2, "A", 1, 1.1, -2), Arc(2, 3, "part", 1.1, 2, -1)]]
)
def test_cut_removes_arcs_that_would_duplicate_or_delete_a_word(competitor):
    lattice = from_arcs([Arc(0, 1, "a", 0.9, 1, -1), Arc(1, 3, "part", 1, 2, -1), *competitor], 0, 3)
    assert [list(get_sentence_scores(piece)) for piece in cut(lattice, [1])] == [["a"], ["part"]]


@hypothesis_settings
@given(st.lists(st.lists(st.sampled_from(WRITTEN_WORDS[:-1]), min_size=1, max_size=5), max_size=4), st.integers(0, 99))
def test_confidence_is_the_posterior_of_the_normalised_word(slots, seed):
    rng = np.random.default_rng(seed)
    arcs = [Arc(n, n + 1, word, n, n + 1, rng.normal()) for n, words in enumerate(slots) for word in words]
    lattice = from_arcs(arcs, 0, len(slots))
    paths = enumerate_paths(lattice)
    weights = np.exp([compute_score(lattice, path) for path in paths])
    words = best_words(lattice)
    assert tuple(word.text for word in words) == get_best_path_words(lattice)
    for n, word in enumerate(words):
        probabilities = {}
        for path, weight in zip(paths, weights / weights.sum(), strict=True):
            normalized = tuple(get_normalized_words(lattice, [path[n]]))
            probabilities[normalized] = probabilities.get(normalized, 0) + weight
        assert word.confidence == approx(probabilities.pop(tuple(normalize(word.text))))
        alternatives = [
            list(normalized)
            for normalized in sorted(probabilities, key=probabilities.get, reverse=True)
            if probabilities[normalized] >= 0.01
        ]
        assert [normalize(competitor) for competitor in word.alternatives] == alternatives[:3]


def test_a_repeated_word_does_not_raise_its_neighbours_confidence():
    half = np.log(0.5)
    arcs = [Arc(0, 1, "no", 0, 1), Arc(1, 3, "no", 1, 2, half + 1e-9)]
    arcs += [Arc(0, 2, "No,", 0, 1.2), Arc(2, 3, "go", 1.2, 2, half)]
    assert best_words(from_arcs(arcs, 0, 3)) == [Word("no", 0, 1, approx(1)), Word("no", 1, 2, approx(0.5), ("go",))]


@pytest.mark.parametrize("times", [[], [(0, 1), (1, 1), (0.5, 3)], [(0, 0)] * 3])
def test_words_round_trip_through_a_lattice(times):
    words = [Word(text, *span) for text, span in zip(["Yes,", "yes", "-"], times, strict=False)]
    assert best_words(from_words(words)) == words


def test_from_arcs_sorts_and_trims():
    arcs = [Arc(5, 2, "b"), Arc(9, 5, "a"), Arc(5, 7, "dead-end"), Arc(1, 5, "unreached"), Arc(2, 3, "beyond")]
    lattice = from_arcs(arcs, 9, 2)
    assert_valid(lattice)
    assert list(get_sentence_scores(lattice)) == ["a b"]
    with pytest.raises(ValueError, match="cycle"):
        from_arcs([*arcs, Arc(7, 5, "back")], 9, 2)
    with pytest.raises(ValueError, match="no path"):
        from_arcs(arcs, 9, 1)


def train_random_model(words, order, seed):
    rng = np.random.default_rng(seed)
    return train([rng.choice(words, rng.integers(6)).tolist() for _ in range(15)], order)


FOURGRAM_MODEL, BIGRAM_MODEL = (
    train_random_model(["go", "to", "two", "twenty"], 4, 0),
    train_random_model(["two", "go", "home"], 2, 1),
)
MODELS = [
    FOURGRAM_MODEL,
    BIGRAM_MODEL,
    train_random_model(["go"], 1, 2),
    Mixture([FOURGRAM_MODEL, BIGRAM_MODEL], [0.3, 0.7]),
]


@hypothesis_settings
@given(lattices(), st.floats(0, 3), st.floats(-2, 2), st.sampled_from([None, *MODELS]), st.sampled_from([None, 0.2]))
def test_rescoring_is_exact(lattice, scale, bonus, subtract, subtract_scale):
    options = {"scale": scale, "bonus": bonus, "subtract": subtract, "subtract_scale": subtract_scale}
    paths = enumerate_paths(lattice)
    texts = [get_normalized_words(lattice, path) for path in paths]
    base = np.array([compute_score(lattice, path) + bonus * len(text) for path, text in zip(paths, texts, strict=True)])
    if subtract:
        base -= (subtract_scale or scale) * np.array([subtract.log_probabilities([text]).sum() for text in texts])
    for model, actual in zip(MODELS, rescored_paths(lattice, MODELS, **options), strict=True):
        language = np.array([model.log_probabilities([text]).sum() for text in texts])
        scores = base + scale * language
        assert actual.arcs.tolist() == paths[scores.argmax()]
        assert actual[1:] == approx((scores.max(), -language[scores.argmax()], np.logaddexp.reduce(scores)))
        expected = [(total, get_path_content(lattice, path)) for total, path in zip(scores, paths, strict=True)]
        assert_paths(rescore(lattice, model, **options), expected)


def test_rescoring_enforces_the_arc_limit(monkeypatch):
    lattice = from_arcs([Arc(n, n + 1, word) for n in range(9) for word in ("go", "to", "two")], 0, 9)
    assert (rescore(lattice, FOURGRAM_MODEL).word != EPSILON).sum() > 50
    monkeypatch.setattr(expansion, "MAX_ARCS", 50)
    with pytest.raises(FormatError, match="prune it first"):
        rescore(lattice, FOURGRAM_MODEL)


@hypothesis_settings
@given(lattices().filter(lambda lattice: lattice.node_count > 1), st.floats(0.5, 12), st.floats(-2, 2))
def test_files_keep_every_sentence_and_its_score(tmp_path_factory, lattice, scale, bonus):
    def get_sentence_scores(stored, factor=1.0):
        return {each.words: factor * each.score for each in nbest(stored.apply_weights(), 10_000)}

    stored = StoredLattice("one", lattice, scale, bonus)
    for format, factor in (("slf", 1.0), ("kaldi", scale)):
        path = tmp_path_factory.mktemp(format) / "lattice"
        LatticeFiles().write([stored], path, format)
        assert get_sentence_scores(*LatticeFiles().read(path), factor) == approx(get_sentence_scores(stored), abs=1e-3)
