"""The FTS5 terms of passages and phrases.

FTS5 cannot hold a confusion network, so it indexes each passage's unigrams and bigrams, and only selects candidates for
`matching`. Terms are hashed: no text reaches the FTS5 query parser or its b-tree, and a collision costs one candidate.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, pairwise

from rolecall.archive.matching import Phrase, get_sound_key
from rolecall.archive.passages import Passage
from rolecall.archive.tokens import FILLERS, Bond
from rolecall.transcript import normalize_role

_TERM_BYTES = 4
_NUMBER_MARK = "#"
"""Begins the n-gram of a short whole number, without which every telephone number would be a candidate for "82"."""


def pack_passage_terms(passage: Passage) -> bytes:
    """Return the terms to index, at `_TERM_BYTES` each."""
    tokens = passage.tokens
    ngrams: set[tuple[str, ...]] = {(token,) for token in tokens}
    ngrams.update(pairwise(token for token in tokens if token not in FILLERS))
    ngrams.update(_list_short_numbers(passage))
    near_ngrams = _list_near_ngrams(passage)
    near_ngrams |= {(_NUMBER_MARK, *ngram) for ngram in near_ngrams if all(map(str.isdigit, ngram))}
    terms = {*map(_hash_exact_ngram, ngrams), *map(_hash_near_ngram, near_ngrams)}
    return bytes.fromhex("".join(sorted(terms.union(list_speaker_terms(passage.speaker, passage.role)))))


def unpack_terms(packed_terms: bytes) -> str:
    """Return the FTS5 document for the result of `pack_passage_terms`."""
    return packed_terms.hex(" ", _TERM_BYTES)


def list_speaker_terms(speaker: str | None, role: str | None) -> list[str]:
    labels = (("speaker", speaker), ("role", role))
    return [_hash_term(f"{kind}:{normalize_role(label)}") for kind, label in labels if label]


def build_expressions(phrase: Phrase, required_terms: Iterable[str]) -> tuple[str, str]:
    """Return the FTS5 expressions for the candidates of an exact match, and for the other candidates."""
    ngrams = _list_phrase_ngrams(phrase.tokens)
    if len(phrase.tokens) <= 2 and all(map(str.isdigit, phrase.tokens)) and phrase.start_bond == Bond.NONE:
        ngrams = [(_NUMBER_MARK, *phrase.tokens)]
    exact = " AND ".join(map(_hash_exact_ngram, ngrams))
    near = " AND ".join(f"({_hash_exact_ngram(ngram)} OR {_hash_near_ngram(ngram)})" for ngram in ngrams)
    variants = (
        " AND ".join(map(_hash_exact_ngram, _list_phrase_ngrams(tokens))) for tokens in phrase.compound_variants
    )
    inexact = " OR ".join(f"({expression})" for expression in (near, *variants))
    required = "".join(f" AND {term}" for term in required_terms)
    return f"({exact}){required}", f"(({inexact}) NOT ({exact})){required}"


def _list_phrase_ngrams(tokens: Sequence[str]) -> list[tuple[str, ...]]:
    content_tokens = [token for token in tokens if token not in FILLERS]
    ngrams: list[tuple[str, ...]] = list(pairwise(content_tokens)) or [(token,) for token in content_tokens]
    return ngrams + [(token,) for token in tokens if token in FILLERS]


def _list_short_numbers(passage: Passage) -> Iterator[tuple[str, ...]]:
    """Yield the marked n-grams of one or two digits that are not part of a longer number."""
    tokens, bonds = passage.tokens, [*passage.bonds, Bond.NONE]
    indices = [index for index, token in enumerate(tokens) if token not in FILLERS]
    for span in chain(zip(indices), pairwise(indices)):
        if tokens[span[0]].isdigit() and tokens[span[-1]].isdigit() and not (bonds[span[0]] or bonds[span[-1] + 1]):
            yield _NUMBER_MARK, *(tokens[index] for index in span)


def _list_near_ngrams(passage: Passage) -> set[tuple[str, ...]]:
    """Return the n-grams that include an alternative, or an uncertain word that is long enough to match by sound."""
    tokens = passage.tokens
    near_arcs = [(start, end, alternative_tokens) for start, end, alternative_tokens, _ in passage.alternatives]
    near_arcs += [
        (index, index + 1, (token,))
        for index, token in enumerate(tokens)
        if passage.get_confidence(index) < 1 and get_sound_key(token) != token
    ]
    first_tokens = defaultdict(list)
    for start, _, arc_tokens in near_arcs:
        first_tokens[start].append(arc_tokens[0])
    ngrams: set[tuple[str, ...]] = set()
    for start, end, arc_tokens in near_arcs:
        ngrams.update(((token,) for token in arc_tokens), pairwise(arc_tokens))
        previous = (tokens[index] for index in range(start - 1, -1, -1) if tokens[index] not in FILLERS)
        if previous_token := next(previous, None):
            ngrams.add((previous_token, arc_tokens[0]))
        for index in range(end, len(tokens)):
            ngrams.update((arc_tokens[-1], token) for token in (tokens[index], *first_tokens[index]))
            if tokens[index] not in FILLERS:
                break
    return ngrams


def _hash_exact_ngram(ngram: tuple[str, ...]) -> str:
    return _hash_term(" ".join(ngram))


def _hash_near_ngram(ngram: tuple[str, ...]) -> str:
    return _hash_term("~" + " ".join(map(get_sound_key, ngram)))


@lru_cache(maxsize=1 << 16)
def _hash_term(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"
