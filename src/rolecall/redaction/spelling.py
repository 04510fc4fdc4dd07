"""Words that are spelled letter by letter: "S M I T H", "S-M-I-T-H", "S as in sugar", "Sierra Mike"."""

import re
from dataclasses import dataclass

from rolecall.redaction.tokens import Token, TokenizedTranscript
from rolecall.redaction.wordlists import FILLERS, SPELLING_ALPHABET, to_word_set

_LETTERS = re.compile(r"[^\W\d_](?:[-.,][^\W\d_])*")
_CONNECTORS = FILLERS | to_word_set("double capital lowercase uppercase hyphen dash apostrophe space and then")
_EXAMPLE = re.compile(r"(?:^| )[^\W\d_] (?:as(?: in(?: \S+)?)?|(?:for|like)(?: \S+)?)$")


@dataclass(frozen=True, slots=True)
class Spelling:
    tokens: list[Token]
    """With the connectors between the letters."""
    letters: str


def parse_letters(token: Token) -> str:
    """Return the letters that `token` spells, or "" for an ordinary word."""
    if token.text in SPELLING_ALPHABET:
        return token.text[0]
    is_spelled = _LETTERS.fullmatch(token.text) and token.text not in ("a.m", "p.m")
    return re.sub(r"\W", "", token.text) if is_spelled else ""


def is_letter_example(tokens: list[Token]) -> bool:
    """Whether the last of `tokens` is a word other than the letter in "B as in bravo" or "B for bravo"."""
    return _EXAMPLE.search(" ".join(token.text for token in tokens[-4:])) is not None


def is_spelling_connector(token: Token, transcript: TokenizedTranscript) -> bool:
    return token.text in _CONNECTORS or is_letter_example(transcript.tokens[max(token.index - 3, 0) : token.index + 1])


def find_spellings(transcript: TokenizedTranscript) -> list[Spelling]:
    """Return the runs of letters, except those that could be stuttered or ordinary words such as "I" and "a"."""

    def is_connector(token: Token) -> bool:
        return is_spelling_connector(token, transcript)

    spellings = []
    for run in transcript.find_runs(lambda token: bool(parse_letters(token)) and not is_connector(token), is_connector):
        if len(run) > 1 and run[-1].text in ("i", "a") and run[-2].word.text[-1:] in ".?!" and not run[-1].ends_clause:
            run.pop()  # starts the next sentence
        letters = "".join(map(parse_letters, run))
        if len(set(letters)) >= 2 and set(letters) - {"a", "i"}:
            tokens = list(transcript.fill_gaps(run))
            for token in transcript.list_following(run[-1].index)[:3]:
                if is_letter_example([*tokens, token]) and token.text != "like":
                    tokens.append(token)
            spellings.append(Spelling(tokens, letters))
    return spellings
