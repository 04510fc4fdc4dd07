"""Contextual biasing with a character trie, which matches every tokenization and casing of a spelling.

A boost is added at the word boundary after its spelling. A partial match has only a lookahead score, which protects
the hypothesis from pruning but is not part of its score. So a failed match needs no correction, and does not raise
the pruning threshold for other hypotheses.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rolecall.utils.arrays import Floats, Ints, compiled

_NO_NODE, _ROOT = 0, 1
_SPACE = ord(" ")
_NODE_BITS = 32
_UNSCORED_PREFIX_LENGTH = 1
"""A prefix of this length has no lookahead score, because too many words share it."""
_NODE_DTYPE = np.dtype([("letter", "i4"), ("children", "i4"), ("boost", "f4"), ("lookahead_score", "f4")])
_WORD_DTYPE = np.dtype("U24")
_ACCENTS = re.compile("[\u0300-\u036f]")
_SEPARATORS = re.compile(r"[\W_]+")
_LETTER_FOLDS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe", "þ": "th"}
)


class BiasingTrie(NamedTuple):
    """A match state packs two nodes: the current word's in the low bits, a phrase's in the high bits. 0 is no match."""

    nodes: NDArray[Any]
    """Breadth-first. A node's children, sorted by letter, run from its `children` to the next node's `children`."""
    letters: Ints
    """int32 (tokens + 1, longest): each token's folded letters, padded with 0. The blank's is a space."""
    frequent: NDArray[np.str_]
    """Frequent folded words. A spelling that replaces them is penalized."""


EMPTY_TRIE = BiasingTrie(np.zeros(0, _NODE_DTYPE), np.zeros((0, 0), np.int32), np.zeros(0, _WORD_DTYPE))


def fold_text(text: str) -> str:
    """Lowercase `text`, strip its accents, and replace each run of non-alphanumeric characters with one space."""
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold())).translate(_LETTER_FOLDS)
    return text.lower() if text.isalnum() else _SEPARATORS.sub(" ", text.lower())


def build_biasing_trie(boosts: Mapping[str, float], pieces: Sequence[str], frequent: Sequence[str] = ()) -> BiasingTrie:
    """Build a trie for a tokenizer's `pieces`. `frequent` becomes `BiasingTrie.frequent`.

    `boosts` maps folded spellings to nats. A spelling's lookahead score grows linearly, by letter, up to its boost.
    """
    spellings = sorted(spelling for spelling, boost in boosts.items() if boost > 0)
    if not spellings:
        return EMPTY_TRIE
    letters = _to_code_points(spellings).T
    is_letter = letters > 0
    is_new_node = is_letter & np.logical_or.accumulate(np.diff(letters, prepend=0) != 0)
    node = _ROOT + np.cumsum(is_new_node, dtype=np.int32).reshape(is_new_node.shape)
    parent = np.vstack([np.full(len(spellings), _ROOT, np.int32), node[:-1]])

    nodes = np.zeros(node[-1, -1] + 2, _NODE_DTYPE)
    nodes["letter"][node[is_new_node]] = letters[is_new_node]
    nodes["children"] = _ROOT + 1 + np.searchsorted(parent[is_new_node], np.arange(len(nodes)))
    boost, length = np.array([boosts[spelling] for spelling in spellings]), is_letter.sum(axis=0)
    nodes["boost"][node[length - 1, np.arange(len(spellings))]] = boost
    depth, spelling_index = np.nonzero(is_letter)
    fraction = (depth + 1 - _UNSCORED_PREFIX_LENGTH) / np.maximum(length - _UNSCORED_PREFIX_LENGTH, 1)[spelling_index]
    np.maximum.at(nodes["lookahead_score"], node[is_letter], (boost[spelling_index] * fraction).astype(np.float32))
    return BiasingTrie(nodes, _get_token_letters(tuple(pieces)), np.array(frequent, _WORD_DTYPE))


@lru_cache(maxsize=1)
def _get_token_letters(pieces: tuple[str, ...]) -> Ints:
    return _to_code_points([*(" " if piece.startswith("<") else fold_text(piece) for piece in pieces), " "])


def _to_code_points(texts: Sequence[str]) -> Ints:
    return np.array(texts).view(np.int32).reshape(len(texts), -1)


@compiled
def advance_match(trie: BiasingTrie, match: int, token: int) -> tuple[int, float]:
    """Return the match state after `token`, and the boost of any spelling that `token` terminates."""
    nodes, letters = trie.nodes, trie.letters
    if not len(nodes):
        return 0, 0.0
    phrase, word, boost = match >> _NODE_BITS, match & (1 << _NODE_BITS) - 1, 0.0
    for letter_index in range(letters.shape[1]):
        letter = letters[token, letter_index]
        if letter == 0:
            break
        if letter != _SPACE:
            phrase, word = _find_child(nodes, phrase, letter), _find_child(nodes, word, letter)
        elif word != _ROOT:
            boost += max(nodes[word].boost, nodes[phrase].boost)
            phrase, word = _find_child(nodes, phrase, letter) or _find_child(nodes, word, letter), _ROOT
    return phrase << _NODE_BITS | word, boost


@compiled
def compute_word_boosts(trie: BiasingTrie, tokens: Ints, offsets: Ints) -> Floats:
    """Return the boost of each `tokens[offsets[i]:offsets[i + 1]]` as an isolated word."""
    boosts = np.zeros(len(offsets) - 1)
    for run in range(len(boosts)):
        match: Any = np.int64(_ROOT)
        for position in range(offsets[run], offsets[run + 1]):
            token: Any = np.int64(tokens[position])
            match, boost = advance_match(trie, match, token)
            boosts[run] += boost
        boosts[run] += advance_match(trie, match, len(trie.letters) - 1)[1]
    return boosts


@compiled
def reset_on_zero_duration(match: int) -> int:
    """Drop a partial match after a token of duration 0. Otherwise a whole term could be inserted into a pause."""
    return match if match & (1 << _NODE_BITS) - 1 == _ROOT else 0


@compiled
def get_lookahead_score(trie: BiasingTrie, match: int) -> float:
    """Return the nats that `match` adds to a hypothesis for pruning only."""
    if not match:
        return 0.0
    phrase, word = trie.nodes[match >> _NODE_BITS], trie.nodes[match & (1 << _NODE_BITS) - 1]
    return float(max(phrase.lookahead_score, word.lookahead_score))


@compiled
def _find_child(nodes: NDArray[Any], node: int, letter: int) -> int:
    for child in range(nodes[node].children, nodes[node + 1].children):
        if nodes[child].letter == letter:
            return child
    return _NO_NODE
