"""Smoothing, mixing and pruning against their textbook definitions."""

import io
from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from rolecall.errors import UsageError
from rolecall.language import Mixture, NgramModel, Vocabulary, from_arrays, mix, prune, to_arrays, train, tune_weights
from rolecall.language.automaton import follow_label
from rolecall.language.model import select_ngrams

texts = st.lists(st.lists(st.sampled_from("abc"), max_size=6), max_size=8)
hypothesis_settings = settings(max_examples=40, deadline=None)


def sample_zipf_text(sentences, seed=0, prefix="w"):
    rng = np.random.default_rng(seed)
    return [[f"{prefix}{n % 900}" for n in rng.zipf(1.5, rng.integers(1, 9))] for _ in range(sentences)]


def compute_probability(model, history, word):
    state = model.automaton.start
    for label in model.vocabulary.get_labels([*history, word]):
        score, state = follow_label(model.automaton, state, label)
    return np.exp(score)


def assert_normalised(model, words="abz", longest=3):
    for history in (item for length in range(longest + 1) for item in product(words, repeat=length)):
        assert sum(compute_probability(model, history, word) for word in model.vocabulary.words) == approx(1, abs=1e-4)


def count_raw_ngrams(text, order):
    padded = [("<s>", *sentence, "</s>") for sentence in text]
    counts = Counter(item[i : i + n] for item in padded for n in range(1, order + 1) for i in range(len(item) - n + 1))
    del counts[("<s>",)]
    return counts


def build_reference_kneser_ney(text, order, size):
    raw = count_raw_ngrams(text, order)
    predecessor_counts = Counter(gram[1:] for gram in raw)
    counts = {gram: raw[gram] if len(gram) == order or gram[0] == "<s>" else predecessor_counts[gram] for gram in raw}
    discounts = {}
    for length in range(1, order + 1):
        n = Counter(count for gram, count in counts.items() if len(gram) == length)
        y = n[1] / (n[1] + 2 * n[2])
        discounts[length] = [0, 1 - 2 * y * n[2] / n[1], 2 - 3 * y * n[3] / n[2], 3 - 4 * y * n[4] / n[3]]

    def p(gram):
        if not gram:
            return 1 / size
        followers = [count for other, count in counts.items() if other[:-1] == gram[:-1]]
        if not followers:
            return p(gram[1:])
        d, count = discounts[len(gram)], counts.get(gram, 0)
        return (count - d[min(count, 3)] + sum(d[min(c, 3)] for c in followers) * p(gram[1:])) / sum(followers)

    return p


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_kneser_ney_follows_chen_and_goodman(order):
    text = sample_zipf_text(800)
    model = train(text, order)
    p = build_reference_kneser_ney(text, order, len(model.vocabulary) - 1)
    held_out = [*sample_zipf_text(6, seed=1), ["unseen"], []]
    padded = [("<s>", *sentence, "</s>") for sentence in held_out]
    expected = [p(item[max(0, end - order) : end]) for item in padded for end in range(2, len(item) + 1)]
    assert np.exp(model.log_probabilities(held_out)) == approx(expected, rel=1e-5)
    assert model.perplexity(held_out) == approx(np.exp(-np.log(expected).mean()))
    assert model.log_probabilities(held_out) == approx(
        np.hstack([model.log_probabilities([item]) for item in held_out])
    )


def test_katz_discounts_only_rare_bigrams_by_the_good_turing_mass():
    text = sample_zipf_text(8000)
    model, counts = train(text, 2, smoothing="katz"), count_raw_ngrams(text, 2)
    counts[("<s>",)] = len(text)
    bigrams = {gram: count for gram, count in counts.items() if len(gram) == 2}
    kept = {g: compute_probability(model, g[:1] if g[0] != "<s>" else (), g[1]) * counts[g[:1]] for g in bigrams}
    assert sum(bigrams.values()) - sum(kept.values()) == approx(list(bigrams.values()).count(1), rel=1e-3)
    assert all(kept[gram] == approx(count, rel=1e-5) for gram, count in bigrams.items() if count > 7)
    unseen = [word for word in model.vocabulary.words[:-3] if ("w9", word) not in bigrams]
    assert (
        np.ptp([compute_probability(model, ["w9"], word) / compute_probability(model, ["z"], word) for word in unseen])
        < 1e-5
    )


@hypothesis_settings
@given(
    texts,
    st.integers(1, 4),
    st.sampled_from(["kneser-ney", "katz"]),
    st.sampled_from([None, "a", "abcd"]),
    st.booleans(),
)
def test_tiny_texts_give_normalised_models(text, order, smoothing, words, cut_off):
    model = train(text, order, words and Vocabulary(words), smoothing, (1, 2) if cut_off else ())
    assert_normalised(model)
    assert model.log_probabilities([["c", "z", "a", "a"]]).min() > -15


def test_cut_offs_drop_rare_ngrams():
    text = sample_zipf_text(200)
    frequent = Counter(
        len(gram) for gram, count in count_raw_ngrams(text, 4).items() if count >= (2 if len(gram) > 2 else 1)
    )
    assert train(text, 4, min_counts=(1, 1, 2)).counts[1:] == (frequent[2], frequent[3], frequent[4])


def test_labels_can_be_token_ids():
    assert Vocabulary(map(str, range(12))).get_labels(["0", "11", "2"]).tolist() == [0, 11, 2]


@hypothesis_settings
@given(texts, texts, st.integers(1, 4), st.floats(0, 1))
def test_a_static_mixture_is_exact_on_seen_text_and_normalised(first_text, second_text, order, weight):
    vocabulary = Vocabulary("abc")
    models = [train(first_text, 4, vocabulary), train(second_text, order, vocabulary, "katz")]
    mixed = mix(models, [weight, 1 - weight])
    first, second = (np.exp(model.log_probabilities(first_text)) for model in models)
    assert np.exp(mixed.log_probabilities(first_text)) == approx(weight * first + (1 - weight) * second, rel=1e-5)
    assert_normalised(mixed)


def test_models_with_different_words_mix_into_one_distribution():
    first_text, second_text = [["a", "b", "a"]], [["c", "d", "a"], ["e"]]
    models = [train(first_text), train(second_text)]
    mixed = mix(models, [1, 3])
    assert_normalised(mixed, "acz")
    assert mixed.log_probabilities(second_text) == approx(
        Mixture(models, [1, 3]).log_probabilities(second_text), rel=1e-5
    )


def test_tuned_weights_beat_every_weight_on_a_grid():
    models = [train(sample_zipf_text(200)), train(sample_zipf_text(200, prefix="x"))]
    held_out = sample_zipf_text(60, seed=1) + sample_zipf_text(20, seed=2, prefix="x")
    grid = [Mixture(models, [w, 1 - w]).log_probabilities(held_out).sum() for w in np.linspace(0, 1, 51)]
    assert Mixture(models, tune_weights(models, held_out)).log_probabilities(held_out).sum() > max(grid) - 1e-3
    assert tune_weights(models, []).tolist() == [0.5, 0.5]


@pytest.mark.parametrize("weights", [[1], [0, 0], [2, -1], [1, np.nan], [1, np.inf]])
def test_invalid_weights_are_rejected(weights):
    with pytest.raises(UsageError, match="`weights` must be 2 finite"):
        Mixture([train([]), train([])], weights)


def test_pruning_drops_the_bigram_that_changes_the_model_least():
    model = train(sample_zipf_text(12), 2)
    words = model.vocabulary.words
    unigrams, bigrams = model.to_tables()

    def compute_divergence(row):
        smaller = select_ngrams([unigrams, bigrams], [np.ones(len(words), bool), np.arange(len(bigrams.word)) != row])
        smaller, context = NgramModel.from_tables(model.vocabulary, smaller), words[bigrams.context[row]]
        p, q = (np.array([compute_probability(item, [context], word) for word in words]) for item in (model, smaller))
        return compute_probability(model, ["z"], "</s>" if context == "<s>" else context) * p @ np.log(p / q)

    divergences = np.array([compute_divergence(row) for row in range(len(bigrams.word))])
    kept = prune([model], 20)[0].to_tables()[1]
    is_kept = np.isin(bigrams.context * len(words) + bigrams.word, kept.context * len(words) + kept.word)
    assert is_kept.sum() == 20
    assert divergences[is_kept].min() > divergences[~is_kept].max() - 1e-7


def test_mixtures_are_pruned_and_stored_together():
    parts = [train(sample_zipf_text(300, seed)) for seed in (0, 1)]
    models = prune([mix(parts, [1, 4]), mix(parts, [4, 1])], 300)
    assert sum(models[1].counts[1:]) == 300
    assert_normalised(models[1], ["w1", "w2"], 2)
    assert [name for name in to_arrays(models) if name.startswith("1.")] == ["1.score", "1.backoff_score"]
    with pytest.raises(UsageError, match="one by one"):
        prune(parts, 300)

    models.append(train([["two words", "é\n"]], 2))
    file = io.BytesIO()
    np.savez(file, **to_arrays(models))
    file.seek(0)
    text = [*sample_zipf_text(20, seed=2), ["two words", "é\n"]]
    for model, loaded in zip(models, from_arrays(np.load(file)), strict=True):
        assert loaded.counts == model.counts
        assert loaded.log_probabilities(text).tolist() == model.log_probabilities(text).tolist()


@pytest.mark.parametrize("name", ["0.first", "0.target", "0.backoff"])
def test_corrupt_arrays_are_rejected(name):
    arrays = train(sample_zipf_text(20)).to_arrays()
    arrays[name][3] = 10**6
    with pytest.raises(ValueError, match="inconsistent"):
        NgramModel.from_arrays(arrays)
