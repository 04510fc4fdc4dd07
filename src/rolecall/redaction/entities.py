"""The named-entity scores of a transcript's words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched, groupby
from typing import TYPE_CHECKING

from rolecall.redaction.tokens import MASK_TEXT, Token, TokenizedTranscript, normalize_text
from rolecall.redaction.wordlists import COMMON_WORDS, FUNCTION_WORDS

if TYPE_CHECKING:
    from rolecall.redaction.entity_model import EntityModel

_MAX_CHUNK_WORDS = 80
_MIN_RESCORED_PROBABILITY = 0.8
"""The person probability at which a second reading of a word replaces its score."""


@dataclass(frozen=True, slots=True)
class EntityScores:
    person: float
    """The probability that the word is part of a person's name."""
    other: float
    """The probability that it is part of an organisation, a product or a nationality. Many places are also names."""
    is_in_vocabulary: bool
    """Whether the word is one token of the model's vocabulary, in its own case or in lower case."""
    is_alternative: bool = False
    """Whether these are the scores of one of the word's alternatives, which is a name."""


def score_entities(transcript: TokenizedTranscript) -> dict[int, EntityScores]:
    """Return the scores by word index. Turns with only common words are skipped."""
    from rolecall.redaction.entity_model import load_entity_model  # imports ONNX Runtime

    model = load_entity_model()
    has_case = any(token.written[:1].isupper() for token in transcript.tokens)
    scores: dict[int, EntityScores] = {}
    for _, turn in groupby(transcript.tokens, key=lambda token: token.turn_index):
        for chunk in batched(turn, _MAX_CHUNK_WORDS, strict=False):
            words = ["someone" if token.text == MASK_TEXT else token.word.text for token in chunk]
            for offset, token in enumerate(chunk):
                if token.is_uncommon and transcript.is_english:
                    words[offset] = model.restore_case(words[offset], has_case)
            if any(
                word[:1].isupper() and token.text not in FUNCTION_WORDS
                for word, token in zip(words, chunk, strict=True)
            ):
                scores |= zip((token.index for token in chunk), model.score_words(tuple(words)), strict=True)
            if transcript.is_english:
                scores |= _score_alternatives(model, chunk, words)
    for run in _find_full_name_candidates(transcript):
        if any(token.index in scores and scores[token.index].person < _MIN_RESCORED_PROBABILITY for token in run):
            # After "send it to", the model expects a place or a company.
            framed = model.score_words(("I", "asked", *(token.written for token in run), "."))[2:-1]
            if min(score.person for score in framed) >= _MIN_RESCORED_PROBABILITY:
                scores |= zip((token.index for token in run), framed, strict=True)
    return scores


def _score_alternatives(model: EntityModel, chunk: Sequence[Token], words: list[str]) -> dict[int, EntityScores]:
    """Score `words` with each uncertain ordinary word replaced by its first capitalised alternative, if it has one."""
    replacements = {}
    for offset, token in enumerate(chunk):
        names = [
            text for text in token.word.alternatives if text.istitle() and normalize_text(text) not in COMMON_WORDS
        ]
        if names and token.is_uncertain and not (token.is_proper or token.is_number or token.starts_sentence):
            replacements[offset] = names[0]
    if not replacements:
        return {}
    scores = model.score_words(tuple(replacements.get(offset, word) for offset, word in enumerate(words)))
    return {
        chunk[offset].index: replace(scores[offset], is_alternative=True)
        for offset in replacements
        if scores[offset].person >= _MIN_RESCORED_PROBABILITY
    }


def _find_full_name_candidates(transcript: TokenizedTranscript) -> Iterator[list[Token]]:
    """Yield the runs of two or three proper nouns within a clause."""
    run: list[Token] = []
    for token in transcript.tokens if transcript.is_english else ():
        if token.is_proper:
            run.append(token)
        if token.ends_clause or not token.is_proper:
            if len(run) in (2, 3):
                yield run
            run = []
