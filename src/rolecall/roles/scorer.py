"""A pack's generic model as a token-level scorer for shallow fusion, so that beam search keeps the domain's words.

Word models are converted to token models by sampling sentences, tokenizing them and counting token n-grams.
"""

import random
from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Protocol

import numpy as np

from rolecall.language import NgramModel, Vocabulary, mix, train
from rolecall.language.automaton import Automaton, follow_label
from rolecall.lattice import Lattice
from rolecall.roles.mixtures import RoleLanguageModels
from rolecall.utils.arrays import Ints

SCORER_BEAM_EXTENSION = 4.0
"""Nats beyond the beam threshold within which the scorer may still promote a token."""
_RATIO_SCALE = 0.7
_ORDER = 4
_TOKEN_PENALTY = 0.7
_MAX_TOKEN_SCORE = 1.5  # nats; without a cap, stock phrases are hallucinated in silence
_CAPITALIZATION_RATE = 0.3
_DOMAIN_WEIGHT = 0.7
_SAMPLED_WORD_COUNT = 20_000
_UNSCORED_PIECES = frozenset(".,?!0123456789▁")


class Tokenizer(Protocol):
    pieces: Sequence[str]

    def encode(self, text: str) -> list[int]: ...


@lru_cache(maxsize=2)
def build_token_scorer(models: RoleLanguageModels, tokenizer: Tokenizer) -> Automaton:
    """Score each token by log(P(token | history) / P_background(token)). Punctuation and digits score 0."""
    rng = random.Random(0)
    labels = Vocabulary(map(str, range(len(tokenizer.pieces))))
    encode_word = cache(lambda word: [str(token) for token in tokenizer.encode(word)])
    background, *roles = models.components
    words = [word for model in roles for word in _sample_words(model, _SAMPLED_WORD_COUNT // len(roles), rng)]
    words += roles[0].vocabulary.words[: roles[0].vocabulary.unknown]  # so that no rare word is missed
    domain = train(
        [
            _tokenize_words(words, encode_word, capitalization_rate, rng)
            for capitalization_rate in (0, _CAPITALIZATION_RATE)
        ],
        _ORDER,
        labels,
    )
    frequencies = np.exp(background.automaton.score[: background.vocabulary.unknown])
    common = rng.choices(background.vocabulary.words[: len(frequencies)], frequencies.tolist(), k=_SAMPLED_WORD_COUNT)
    general = train([_tokenize_words(common, encode_word, _CAPITALIZATION_RATE / 2, rng)], 1, labels)
    mixed = mix([domain, general], [_DOMAIN_WEIGHT, 1 - _DOMAIN_WEIGHT]).automaton
    ratio = mixed._replace(
        score=np.minimum(
            _RATIO_SCALE * (mixed.score - general.automaton.score[mixed.label]) - _TOKEN_PENALTY, _MAX_TOKEN_SCORE
        ),
        backoff_score=_RATIO_SCALE * mixed.backoff_score,
        start=0,
    )
    return _add_self_loops(ratio, np.flatnonzero([piece in _UNSCORED_PIECES for piece in tokenizer.pieces]))


def _sample_words(model: NgramModel, step_count: int, rng: random.Random) -> list[str]:
    """Sample concatenated sentences by a random walk over the model's explicit n-grams."""
    automaton, vocabulary = model.automaton, model.vocabulary
    cumulative = np.append(0, np.cumsum(np.exp(automaton.score, dtype=np.float64))).tolist()
    words, state = [], automaton.start
    for _ in range(step_count):
        low, high = automaton.first[state], automaton.first[state + 1]
        if low == high:
            state = automaton.backoff[state]
            continue
        arc = bisect(cumulative, rng.uniform(cumulative[low], cumulative[high]), low + 1, high) - 1
        label, state = automaton.label[arc], automaton.target[arc]
        if label == vocabulary.end:
            state = automaton.start
        elif label != vocabulary.unknown:
            words.append(vocabulary.words[label])
    return words


def _tokenize_words(
    words: Sequence[str], encode_word: Callable[[str], list[str]], capitalization_rate: float, rng: random.Random
) -> list[str]:
    """Tokenize `words`, capitalising each with probability `capitalization_rate`."""
    return [
        token
        for word in words
        for token in encode_word(
            word.capitalize() if rng.random() < capitalization_rate or word.split("'")[0] == "i" else word
        )
    ]


def _add_self_loops(automaton: Automaton, loop_labels: Ints) -> Automaton:
    """Give every state a zero-score self-loop for each of `loop_labels`."""
    states = np.arange(len(automaton.backoff))
    kept = ~np.isin(automaton.label, loop_labels)
    loop_states = np.repeat(states, len(loop_labels))
    source = np.append(np.repeat(states, np.diff(automaton.first))[kept], loop_states)
    label = np.append(automaton.label[kept], np.tile(loop_labels, len(states)))
    order = np.lexsort((label, source))
    return automaton._replace(
        first=np.searchsorted(source[order], np.arange(len(states) + 1)).astype(np.int32),
        label=label[order].astype(np.int32),
        score=np.append(automaton.score[kept], np.zeros(len(loop_states)))[order].astype(np.float32),
        target=np.append(automaton.target[kept], loop_states)[order].astype(np.int32),
    )


def subtract_scorer(lattice: Lattice, scorer: Automaton) -> Lattice:
    """Subtract `scorer`'s scores from a window's lattice, whose nodes each have one scorer state. Other boosts stay."""
    states = {0: scorer.start}
    language = lattice.language.copy()
    for arc, (source, target) in enumerate(zip(lattice.source.tolist(), lattice.target.tolist(), strict=True)):
        state = states[source]
        for token in lattice.tokens[lattice.offsets[arc] : lattice.offsets[arc + 1]].tolist():
            score, state = follow_label(scorer, state, token)
            language[arc] -= score
        states[target] = state
    return replace(lattice, language=language)
