"""Text normalisation: one spoken form for recogniser output, typed text and corpus markup."""

import re
import unicodedata
from functools import lru_cache
from itertools import chain

from rolecall.language.numerals import spell_numerals

_APOSTROPHES = re.compile("[\u2018\u2019\u02bc\u00b4`]")
_MARKUP = re.compile(r"<[^\s<>][^<>]{0,60}>|\[[^\[\]]{0,60}\]|\{[^{}]{0,60}\}")
_SPLIT_CONTRACTION = re.compile(r" (?:(?<=\w )(?=(?:n't|'(?:s|re|ve|ll|d|m))\b)|(?<=\b[gw][oa]n )(?=na\b))")
_SPLIT_INITIALS = re.compile(r" (?<=[a-z]\. )(?<![\w'.][a-z]\. )(?=[a-z]\.(?!\w))")
_INITIALS = re.compile(r"(?<![\w'])(?:(?:[^\W\d_]_)+[^\W\d_]{0,2}|(?:[^\W\d_]\.)+[^\W\d_](?:\.(?='s))?)(?![^\W_])")
_DOTTED_TIME = re.compile(r"(?<![\d.])(\d\d?)\.([0-5]\d)(?= ?[ap]\.? ?m\b)")
_SYMBOLS = {"%": " percent ", "&": " and ", "@": " at ", "+": " plus ", "°": " degrees ", "'": "'"}
_BRITISH = (
    (re.compile(r"(behavi|col|fav|flav|harb|hon|hum|lab|neighb|rum|tum)our"), r"\1or"),
    (re.compile(r"(cent|fib|lit|met|theat)re(s?)$"), r"\1er\2"),
    (
        re.compile(r"(apolog|custom|emphas|final|[mx]im|normal|organ|real|recogn|special|summar)is(?=e|ing|ation)"),
        r"\1iz",
    ),
)
_SPELLINGS = {
    "okay": ("ok", "kay", "okey"),
    "all right": ("alright",),
    "mm hmm": ("mhm", "mmhmm", "mmhm", "mhmm"),
    "uh huh": ("uhuh", "uhhuh"),
    "um": ("umm", "uhm", "erm"),
    "uh": ("uhh",),
    "mm": ("mmm",),
    "hmm": ("hm", "hmmm"),
    "cause": ("cuz", "coz"),
    "mister": ("mr",),
    "missus": ("mrs",),
    "doctor": ("dr",),
    "et cetera": ("etc", "etcetera"),
    "versus": ("vs",),
    "milligrams": ("mg",),
    "kilograms": ("kg",),
    "pounds": ("lbs",),
    "ounce": ("oz",),
    "program": ("programme",),
    "gray": ("grey",),
    "mom": ("mum",),
    "diarrhea": ("diarrhoea",),
}
_CANONICAL_SPELLING = {variant: canonical for canonical, variants in _SPELLINGS.items() for variant in variants}


def normalize(text: str) -> list[str]:
    """Return lower-case spoken-form words, without punctuation or markup: "OK, $25." -> okay twenty five dollars.

    Numbers are verbalised in English. Letters of every script are kept, with their accents.
    """
    text = _MARKUP.sub(" ", _APOSTROPHES.sub("'", text)).lower()
    text = _SPLIT_INITIALS.sub("", _SPLIT_CONTRACTION.sub("", _DOTTED_TIME.sub(r"\1:\2", text)))
    return list(chain.from_iterable(map(_normalize_token, text.split())))


@lru_cache(maxsize=1 << 16)
def normalize_word(written: str) -> tuple[str, ...]:
    """Apply `normalize` to one lattice word, with caching."""
    return tuple(normalize(written))


@lru_cache(maxsize=1 << 16)
def _normalize_token(written: str) -> tuple[str, ...]:
    text = unicodedata.normalize("NFKC", written).casefold().replace("\u2044", "/")
    text = _INITIALS.sub(lambda match: re.sub("[._]", "", match[0]), text)
    text = "".join(map(_normalize_character, spell_numerals(text)))
    words = [_normalize_spelling(word.strip("'")) for word in text.split()]
    return tuple(" ".join(words).split())


def _normalize_character(character: str) -> str:
    category = unicodedata.category(character)
    if category == "Cf" or character == "\ufe0f":  # soft hyphens, joiners and the like are invisible
        return ""
    return character if category[0] in "LM" else _SYMBOLS.get(character, " ")


def _normalize_spelling(word: str) -> str:
    for pattern, american in _BRITISH:
        word = pattern.sub(american, word)
    return _CANONICAL_SPELLING.get(word, word)
