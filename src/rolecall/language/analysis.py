"""Diagnostics for speaker-adapted language models (Wallace et al., section 4.2)."""

from collections.abc import Sequence
from itertools import chain, zip_longest

import numpy as np

from rolecall.language.mixture import Mixture, mix
from rolecall.language.model import NgramModel
from rolecall.language.vocabulary import Sentences, Vocabulary
from rolecall.utils.arrays import Floats


def compute_oov_rate(vocabulary: Vocabulary, sentences: Sentences) -> float:
    """Return the fraction of running words that are out of `vocabulary`."""
    return float(np.mean(vocabulary.get_labels(chain.from_iterable(sentences)) == vocabulary.unknown))


def compute_in_vocabulary_perplexity(model: NgramModel | Mixture, sentences: Sentences) -> float:
    """Return the perplexity over in-vocabulary words and `</s>`; comparable between models with one vocabulary."""
    in_vocabulary = model.vocabulary.encode(sentences)[0] != model.vocabulary.unknown
    return float(np.exp(-model.log_probabilities(sentences)[in_vocabulary].mean()))


def compare_speaker_perplexities(
    models: Sequence[NgramModel | Mixture], texts: Sequence[Sentences]
) -> tuple[Floats, Floats]:
    """Return, each (speakers,), the perplexity of `texts[i]` under `models[i]` and its minimum under the others."""
    perplexities = np.array([[compute_in_vocabulary_perplexity(model, text) for model in models] for text in texts])
    matched = perplexities.diagonal().copy()
    np.fill_diagonal(perplexities, np.inf)
    return matched, perplexities.min(axis=1)


def count_promoted_ngrams(background: NgramModel, added: NgramModel) -> list[int]:
    """Count, per order, the n-grams that are explicit in the mixture of both models but not in `background`."""
    mixed = mix([background, added], [1, 1])
    return [after - before for after, before in zip_longest(mixed.counts, background.counts, fillvalue=0)]
