"""Running the detectors, and choosing each word's mask."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from rolecall.redaction.addresses import find_addresses
from rolecall.redaction.birth_dates import find_birth_dates
from rolecall.redaction.config import Kind, RedactionConfig
from rolecall.redaction.emails import find_email_addresses
from rolecall.redaction.entities import EntityScores, score_entities
from rolecall.redaction.names import find_names
from rolecall.redaction.number_kinds import classify_numbers, find_codes
from rolecall.redaction.numbers import find_sensitive_numbers
from rolecall.redaction.passwords import find_passwords
from rolecall.redaction.terms import find_terms
from rolecall.redaction.tokens import MASK_TEXT, Token, TokenizedTranscript
from rolecall.transcript import BACKGROUND, Transcript

_NUMBER_KINDS = frozenset({Kind.CARD, Kind.ACCOUNT, Kind.PHONE})


def find_private_words(
    transcript: Transcript,
    config: RedactionConfig,
    known_names: Iterable[str] = (),
    *,
    is_ongoing: bool = False,
    use_model: bool = True,
) -> dict[int, Kind | None]:
    """Return the kind of each word to mask, by index into `transcript.words`. A listed term has the kind None."""
    # Background turns go last, so that none separates a question from its answer.
    turns = sorted(transcript.turns, key=lambda turn: turn.speaker == BACKGROUND)
    is_background = [turn.speaker == BACKGROUND for turn in transcript.turns for _ in turn.words]
    word_indices = sorted(range(len(is_background)), key=is_background.__getitem__)
    tokenized = TokenizedTranscript(replace(transcript, turns=tuple(turns)))
    scores = score_entities(tokenized) if use_model and Kind.NAME in config.kinds else {}
    detected = defaultdict(list)
    for token, kind in _run_detectors(tokenized, scores, known_names, is_ongoing):
        detected[token.index].append(kind)
    selected: dict[int, Kind | None] = {token.index: None for token in find_terms(tokenized, config.terms)}
    for index, kinds in detected.items():
        if matches := [kind for kind in kinds if kind in config.kinds]:
            selected[index] = next((kind for kind in matches if kind != Kind.NUMBER), Kind.NUMBER)
        elif set(kinds) == {Kind.NUMBER} and config.kinds & _NUMBER_KINDS:  # it could be of the selected kind
            selected[index] = Kind.NUMBER
    return {word_indices[index]: kind for index, kind in selected.items() if tokenized.get_text(index) != MASK_TEXT}


def _run_detectors(
    transcript: TokenizedTranscript, scores: Mapping[int, EntityScores], known_names: Iterable[str], is_ongoing: bool
) -> Iterator[tuple[Token, Kind]]:
    """Where detections overlap, the first one names the mask."""
    numbers = find_sensitive_numbers(transcript, is_ongoing=is_ongoing)
    yield from ((token, Kind.EMAIL) for token in find_email_addresses(transcript, is_ongoing=is_ongoing))
    yield from ((token, Kind.PASSWORD) for token in find_passwords(transcript))
    yield from ((token, Kind.ADDRESS) for token in find_addresses(transcript))
    yield from ((token, Kind.BIRTHDATE) for token in find_birth_dates(transcript, is_ongoing=is_ongoing))
    yield from find_codes(transcript, numbers)
    yield from classify_numbers(transcript, numbers)
    yield from ((token, Kind.NAME) for token in find_names(transcript, scores, known_names))
