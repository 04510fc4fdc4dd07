"""Postal addresses: a street found by its form or by the dialogue, with the town, region and postal code after it."""

import re
from collections.abc import Iterator
from itertools import pairwise, takewhile

from rolecall.redaction.answers import find_answers, skip_lead_ins
from rolecall.redaction.organizations import find_organization_indices
from rolecall.redaction.quantities import find_quantity_indices
from rolecall.redaction.repeats import find_repeats
from rolecall.redaction.spelling import parse_letters
from rolecall.redaction.tokens import MASK_TEXT, Token, TokenizedTranscript, count_words_since
from rolecall.redaction.wordlists import FILLERS, FUNCTION_WORDS, HESITATIONS, MONTHS, SPELLING_ALPHABET, to_word_set

_STREET_TYPES = to_word_set("street streets avenue ave boulevard blvd road rd lane crescent terrace parkway mews")
_AMBIGUOUS_STREET_TYPES = to_word_set(
    "st dr drive way close court place square circle gardens grove hill park row walk highway trail plaza loop alley "
    "parade quay rise view green heights broadway"
)
"""These end a street's name only if they are capitalised and follow a house number."""
_STREET_PREFIXES = to_word_set("rue calle avenida carrer rua viale piazza ulica strada")
_COMPOUND_STREET = re.compile(r"\w{3,}(?:straße|strasse|straat|weg|gatan|vägen|vej|gade|laan|platz|gasse|katu|gracht)")
_UNIT_WORDS = to_word_set("apartment apt flat suite unit floor building block box po p.o north south east west")
_POSTCODE_PATTERN = r"[a-z]{1,2}\d[a-z\d]? ?\d(?![ap]m|mg|ml|kg|st|nd|rd|th)[a-z]{2}|[a-z]\d[a-z] ?\d[a-z]\d"
_ADDRESS = (
    r"(?<!mail )(?<!\bip )(?<!web )(?<!\bto )address|zip(?: ?code)?|post(?:al)? ?code|(?:house|flat|apartment) number"
)
_STATEMENT = (
    rf"(?:{_ADDRESS})(?: (?:\S+ ){{0,4}}?(?:is|was|as|be|to))?|(?:live|lives|living|reside|staying|located) (?:at|on)"
    r"|p\.? ?o box|(?:the|my) (?:city|town|street|state|county)(?: name)? is"
)
_QUESTION = (
    rf"{_ADDRESS}|where (?:do|does) \S+ live|(?:your|repeat the|spell the|and the) (?:city|town|street|state|county)"
    r"|where (?:\S+ ){1,4}(?:send|mail|ship|deliver|post)"
)
_CUE_WORDS = to_word_set(
    "address home company new zip code postcode postal post city town state live at on in to number"
)
_CONNECTORS = (
    FILLERS | _CUE_WORDS - {"at", "to", "company"} | to_word_set("that's it's and the is which of my no i mean")
)
_MAX_STREET_NAME_WORDS = 4
_MAX_PENDING_WORDS = 6
_MAX_PART_DISTANCE = 20
_MAX_CONTEXT_DISTANCE = 30
"""In words. A town this soon after an address belongs to it."""


def find_addresses(transcript: TokenizedTranscript) -> list[Token]:
    organizations = find_organization_indices(transcript)
    reader = _AddressReader(transcript, organizations)
    found = []
    for token in transcript.tokens:
        if street := reader.read_street(token) or reader.read_locality(token):
            found += street
            found += reader.read_parts(transcript.list_following(token.index), token)
            # Diarization may have given the rest of the address to another speaker.
            found += reader.read_parts(transcript.tokens[token.index + 1 : token.index + 30], token)
    for cue in transcript.find_phrases(_STATEMENT):
        if not transcript.tokens[cue].ends_sentence:
            found += reader.read_stated(skip_lead_ins(transcript.list_following(cue)))
    found += find_answers(transcript, transcript.find_phrases(_QUESTION), reader.read_stated, _CUE_WORDS)
    for last in transcript.find_phrases(_POSTCODE_PATTERN):
        found += transcript.tokens[last - (len(transcript.get_text(last)) <= 3) : last + 1]
    found += list(_find_later_parts(transcript, reader, sorted({token.index for token in found})))
    found += list(_find_enclosed_names(transcript, found, organizations))
    for token in list(find_repeats(transcript, found)):
        if token.index not in organizations:  # the rest of a repeated town may be misrecognised: "Forest Range"
            following = [] if token.ends_clause else transcript.list_following(token.index)[:1]
            found += [token, *(other for other in following if other.is_proper and other.index not in organizations)]
    return found


def _find_later_parts(transcript: TokenizedTranscript, reader: _AddressReader, indices: list[int]) -> Iterator[Token]:
    """Yield a town that is requested or given soon after the parts of an address at `indices`."""

    def is_near(index: int) -> bool:
        return count_words_since(indices, index) <= _MAX_CONTEXT_DISTANCE

    cues = [cue for cue in transcript.find_phrases(r"city|town|state|county|street|zip") if is_near(cue)]
    yield from find_answers(transcript, cues, reader.read_stated, _CUE_WORDS)
    for token in transcript.tokens:
        if token.is_proper and token.text not in MONTHS and is_near(token.index):
            parts = reader.read_stated([token, *transcript.list_following(token.index)])
            is_list = sum(part.ends_clause for part in parts) >= 2 and not any(
                part.ends_sentence for part in parts[:-1]
            )
            if is_list or transcript.get_text(token.index - 1) == "in" or any(part.is_number for part in parts):
                yield from parts


def _find_enclosed_names(
    transcript: TokenizedTranscript, found: list[Token], organizations: set[int]
) -> Iterator[Token]:
    """Yield the proper nouns between two near parts of an address: "Salem, that's one word, Oregon, and the zip is"."""
    for first, last in pairwise(sorted({token.index for token in found})):
        if last - first <= _MAX_PART_DISTANCE:
            between = transcript.tokens[first + 1 : last]
            yield from (
                token
                for token in between
                if token.is_proper and not token.starts_sentence and token.index not in organizations
            )


class _AddressReader:
    def __init__(self, transcript: TokenizedTranscript, organizations: set[int]) -> None:
        self._transcript = transcript
        self._organizations = organizations
        self._quantities = {
            index
            for index in find_quantity_indices(transcript)
            if not transcript.get_text(index).endswith(("st", "nd", "rd", "th"))
        }

    def read_street(self, last: Token) -> list[Token]:
        """Return the house number and the street whose type, such as "Road", is `last`; or none."""
        preceding = self._transcript.list_preceding(last.index) if self._is_street_type(last) else None
        if preceding is None:
            return []
        if last.text in _STREET_PREFIXES or _COMPOUND_STREET.fullmatch(last.text):
            return [*self._read_house_number(preceding), last]
        name = list(takewhile(self._is_street_name, preceding[:_MAX_STREET_NAME_WORDS]))
        while name and not self._read_house_number(preceding[len(name) :]) and not name[-1].is_proper:
            name.pop()
        number = self._read_house_number(preceding[len(name) :])
        is_numbered = (bool(name) or len(number) > 1) and bool(number)
        if last.text in _STREET_TYPES:
            is_named = (
                bool(name) and last.is_proper and name[0].text != "wall" and last.index not in self._organizations
            )
            is_street = is_numbered or is_named
        else:
            is_street = is_numbered and last.written[:1].isupper() and all(token.is_proper for token in name)
        return [*number, *name, last] if is_street else []

    def read_locality(self, last: Token) -> list[Token]:
        """Return a list such as "12 Elm, Salem, Oregon" if `last` is a five-digit postal code after one; or none."""
        if not re.fullmatch(r"\d{5}(?:-\d{4})?", last.text):
            return []
        preceding = self._transcript.list_preceding(last.index)
        names = list(takewhile(lambda token: token.is_proper and not token.ends_sentence, preceding))
        if not any(token.ends_clause for token in names[1:]):
            return []
        return [*self._read_house_number(preceding[len(names) :]), *names, last]

    def read_stated(self, tokens: list[Token]) -> list[Token]:
        """Return the address that starts `tokens`, which follow a cue."""
        starts_with_part = bool(tokens) and (self._is_part(tokens[0], None) or tokens[0].is_uncommon)
        return self.read_parts(tokens, None) if starts_with_part else []

    def read_parts(self, tokens: list[Token], previous: Token | None) -> list[Token]:
        """Return the numbers, proper nouns and misrecognised words that continue an address after `previous`."""
        parts: list[Token] = []
        pending: list[Token] = []
        for token in tokens:
            if self._is_part(token, previous):
                parts += [other for other in pending if other.is_uncommon and other.text not in _CONNECTORS]
                if all(other.text in HESITATIONS | {"and", "the", "of"} for other in pending):
                    parts += pending if previous and previous.turn_index == token.turn_index else []
                parts.append(token)
                pending = []
            elif len(pending) < _MAX_PENDING_WORDS and (token.text in _CONNECTORS or token.text == MASK_TEXT):
                pending.append(token)
            elif len(pending) < 3 and token.is_uncommon and not token.starts_sentence:
                pending.append(token)
                if token.ends_clause and all(other.is_uncommon for other in pending):
                    parts, pending = parts + pending, []
            else:
                break
            previous = token
        return parts

    def _is_part(self, token: Token, previous: Token | None) -> bool:
        if token.index in self._quantities or token.index in self._organizations:
            return False
        following = self._transcript.list_following(token.index)[:1]
        continues = any(other.is_proper or other.is_number or other.text in _STREET_TYPES for other in following)
        if token.text == "oh":
            return (
                any(other.is_number for other in (*following, previous) if other and not token.starts_sentence)
                or continues
            )
        if token.is_number or token.text in _UNIT_WORDS or token.text in _STREET_TYPES:
            return True
        if token.text in ("a", "i"):
            is_spelled = token.ends_clause or continues or any(map(parse_letters, following))
            return is_spelled and previous is not None and not previous.ends_sentence
        if parse_letters(token) and token.text not in SPELLING_ALPHABET:
            return True
        if token.starts_sentence and previous is not None:
            return token.is_proper and (token.ends_clause or continues)
        return token.is_proper or (continues and token.text not in FUNCTION_WORDS and token.text not in _CONNECTORS)

    def _is_street_type(self, token: Token) -> bool:
        if token.text in _STREET_PREFIXES or _COMPOUND_STREET.fullmatch(token.text):
            return token.is_proper or token.text == "rue"
        return token.text in _STREET_TYPES or token.text in _AMBIGUOUS_STREET_TYPES

    def _is_street_name(self, token: Token) -> bool:
        is_ordinal = bool(re.fullmatch(r"\d+(?:st|nd|rd|th)", token.text))
        is_word = token.text[:1].isalpha() and token.text not in FUNCTION_WORDS and not token.is_number
        return (is_ordinal or is_word) and not token.ends_clause

    def _read_house_number(self, preceding: list[Token]) -> list[Token]:
        """Return the number, with any flat or apartment before it, that starts `preceding` (nearest first)."""
        number: list[Token] = []
        pending: list[Token] = []
        for token in preceding:
            is_number = token.is_number and token.index not in self._quantities
            if is_number or (number and token.text in _UNIT_WORDS):
                number, pending = [*number, *pending, token], []
            elif len(pending) < 2 and (
                token.text in HESITATIONS or len(token.text) == 1 or (number and token.text == "and")
            ):
                pending.append(token)
            else:
                break
        return number
