"""TF-IDF against dictionaries of counts, and the analyses of speakers' models."""

import math
from collections import Counter
from itertools import chain

from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from rolecall.language import Vocabulary, train
from rolecall.language.analysis import (
    compare_speaker_perplexities,
    compute_in_vocabulary_perplexity,
    compute_oov_rate,
    count_promoted_ngrams,
)
from rolecall.language.tfidf import TfidfIndex


def draw_utterances(words):
    return st.lists(st.lists(st.sampled_from(words), max_size=5), max_size=5)


def count_ngrams(text, order):
    return Counter(
        tuple(item[i : i + n]) for item in text for n in range(1, order + 1) for i in range(len(item) - n + 1)
    )


@settings(max_examples=80, deadline=None)
@given(
    st.lists(draw_utterances("abc"), max_size=3),
    draw_utterances("abcz"),
    st.integers(1, 3),
    st.sampled_from([None, 1, 3, 5]),
)
def test_similarity_is_the_cosine_of_pooled_vectors(conversations, text, order, width):
    documents = pools = conversations
    if width:
        documents = [[item] for item in chain(*conversations)]
        pools = [item[max(0, i - width // 2) : i + width // 2 + 1] for item in conversations for i in range(len(item))]
    document_frequency = Counter(gram for document in documents for gram in count_ngrams(document, order))

    def compute_unit_vector(text):
        counts = count_ngrams(text, order)
        vector = [
            counts[gram] * math.log((len(documents) + 1) / document_frequency[gram]) for gram in document_frequency
        ]
        return [value / (math.hypot(*vector) or 1) for value in vector]

    expected = [
        sum(a * b for a, b in zip(compute_unit_vector(text), compute_unit_vector(pool), strict=True)) for pool in pools
    ]
    assert TfidfIndex(conversations, order, width).similarity(text) == approx(expected)


def test_expansion_selects_the_most_similar_text_within_the_budget():
    loan, card, lost = ["a", "loan"], ["my", "card", "please"], ["lost", "my", "card"]
    conversations, text = [[loan, card], [lost, ["thanks"]]], [["i", "lost", "my", "card"]]
    assert TfidfIndex(conversations, width=1).expand(text, 5) == [lost]
    assert TfidfIndex(conversations, width=1).expand(text, 99) == [lost, card]
    assert TfidfIndex(conversations).expand(text, 4) == [lost, ["thanks"]]


def test_speaker_model_diagnostics():
    item, other = [["a", "b"]] * 2, [["a", "c"]] * 2
    assert compute_oov_rate(Vocabulary.from_sentences(item), other) == 0.5
    assert count_promoted_ngrams(train(item, 2), train(other, 3)) == [1, 2, 2]
    scores = train(item).log_probabilities(other[:1])
    assert compute_in_vocabulary_perplexity(train(item), other) == approx(math.exp(-(scores[0] + scores[2]) / 2))
    models = [train(text, vocabulary=Vocabulary("abc")) for text in (item, other)]
    matched, best_other = compare_speaker_perplexities(models, [item, other])
    assert matched == approx([models[0].perplexity(item), models[1].perplexity(other)])
    assert best_other == approx([models[1].perplexity(item), models[0].perplexity(other)])
