"""Names of organisations, which stay even where they contain a person's name or part of an address."""

from collections.abc import Iterator
from itertools import takewhile

from rolecall.redaction.answers import find_answers
from rolecall.redaction.spelling import find_spellings
from rolecall.redaction.tokens import Token, TokenizedTranscript
from rolecall.redaction.wordlists import ORGANIZATION_SUFFIXES, to_word_set

_BRANDS = to_word_set(
    "adidas aetna airbnb aldi allianz allstate amazon amex apple argos asda aviva barclays boots bupa cigna citi "
    "citibank comcast costco deliveroo dell disney doordash easyjet ebay equifax expedia experian facebook fedex geico "
    "google halifax hertz hilton honda hsbc hulu humana ikea instagram klarna kroger lidl lloyds lufthansa lyft "
    "marriott mastercard mcdonald's medicaid medicare microsoft monzo morrisons natwest netflix nike nissan paypal "
    "revolut ryanair sainsbury's samsung santander sony spotify starbucks t-mobile tesco tesla toyota uber venmo "
    "verizon visa vodafone waitrose walgreens walmart whatsapp xfinity zelle zoom"
)
"""Model-written. The named-entity model takes many of these for people."""
_TWO_WORD_BRANDS = (
    r"american express|best buy|blue (?:cross|shield)|charles schwab|goldman sachs|home depot|j\.?p\.? morgan"
    r"|kaiser permanente|merrill lynch|morgan stanley|state farm|virgin (?:media|atlantic)|wells fargo|western union"
)
_COMPANY = r"(?:company|business|employer|insurer|provider|supplier)(?:'s)?(?: name)?"
_STATEMENT = rf"{_COMPANY} (?:is called|is|called)|insured (?:with|by)"
_QUESTION = r"(?:company|business)(?:'s)? name|name of (?:the|your) (?:company|business)|(?:which|what) company"
_MAX_NAME_WORDS = 4


def find_organization_indices(transcript: TokenizedTranscript) -> set[int]:
    """Return the word indices of well-known brands, of names with a suffix such as "Bank", and of named companies."""
    tokens = [
        token for token in transcript.tokens if not _BRANDS.isdisjoint((token.text, token.text.removesuffix("'s")))
    ]
    tokens += _find_suffixed_names(transcript)
    for last in transcript.find_phrases(_TWO_WORD_BRANDS):
        tokens += transcript.tokens[last - 1 : last + 1]
    for cue in transcript.find_phrases(_STATEMENT):
        tokens += _read_name(transcript.list_following(cue))
    questions = [cue for cue in transcript.find_phrases(_QUESTION) if transcript.tokens[cue].word.text.endswith("?")]
    for cue in questions:
        if not {"and", "or"} & {
            token.text for token in transcript.get_sentence(cue)[1:]
        }:  # "your name and company name"
            answers = find_answers(transcript, [cue], _read_name, to_word_set("company name"), max_sentences=1)
            tokens += answers
    words = {token.text for token in tokens}
    tokens += (
        token for spelling in find_spellings(transcript) if spelling.letters in words for token in spelling.tokens
    )
    return {token.index for token in tokens}


def _find_suffixed_names(transcript: TokenizedTranscript) -> Iterator[Token]:
    for suffix in transcript.tokens:
        if suffix.text not in ORGANIZATION_SUFFIXES or not (suffix.is_proper or suffix.text == "bank"):
            continue
        for token in transcript.list_preceding(suffix.index)[:_MAX_NAME_WORDS]:
            if token.ends_clause or not (token.is_proper or (token.is_uncommon and not suffix.is_proper)):
                break
            yield from (token, suffix)


def _read_name(tokens: list[Token]) -> list[Token]:
    name = list(takewhile(lambda token: token.is_proper or token.is_uncommon, tokens[:_MAX_NAME_WORDS]))
    return name[: next((offset + 1 for offset, token in enumerate(name) if token.ends_clause), len(name))]
