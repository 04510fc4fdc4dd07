"""A token scorer that keeps a collection's characteristic words in the beam.

Its scores are subtracted from the lattice after the search, so it only adds candidates: the language models that fit
the speaker then decide. It has few states because each state splits the beam: a full token n-gram model prunes more
correct paths than it saves.
"""

from functools import lru_cache

import numpy as np

from rolecall.asr.tokenizer import Tokenizer
from rolecall.language.automaton import Automaton

MAX_BOOST_NATS = 4.0
"""Below the beam threshold, so that the unbiased best path is not pruned."""


@lru_cache(maxsize=2)
def build_keyword_scorer(keywords: tuple[str, ...], tokenizer: Tokenizer) -> Automaton:
    """Score each keyword, in lower case or capitalised, with MAX_BOOST_NATS. A failed prefix scores 0 in total."""
    spellings = {tuple(tokenizer.encode(form)) for word in keywords for form in (word, word.capitalize())}
    potentials: dict[tuple[int, ...], float] = {(): 0.0}
    for tokens in spellings:
        for length in range(1, len(tokens) + 1):
            prefix = tokens[:length]
            potentials[prefix] = max(potentials.get(prefix, 0.0), MAX_BOOST_NATS * length / len(tokens))
    prefixes = sorted(potentials, key=lambda prefix: (len(prefix), prefix))
    states = {prefix: state for state, prefix in enumerate(prefixes)}
    arcs = prefixes[1:]
    return Automaton(
        first=np.searchsorted([states[arc[:-1]] for arc in arcs], np.arange(len(prefixes) + 1)).astype(np.int32),
        label=np.array([arc[-1] for arc in arcs], np.int32),
        score=np.array([potentials[arc] - potentials[arc[:-1]] for arc in arcs], np.float32),
        target=np.arange(1, len(prefixes), dtype=np.int32),
        backoff=np.zeros(len(prefixes), np.int32),
        backoff_score=np.array([0 if prefix in spellings else -potentials[prefix] for prefix in prefixes], np.float32),
        start=0,
    )
