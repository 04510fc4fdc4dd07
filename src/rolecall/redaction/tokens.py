"""A transcript as normalised tokens, and the searches over them that the detectors share."""

import math
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

from rolecall.redaction.languages import get_digit_words
from rolecall.redaction.masks import is_masked
from rolecall.redaction.numerals import split_number_parts
from rolecall.redaction.wordlists import COMMON_WORDS, FILLERS, FUNCTION_WORDS, TITLES, to_word_set
from rolecall.transcript import Transcript, Word

MASK_TEXT = "[]"
"""The text of the token of an existing mask."""

_MAX_PAUSE_SECONDS = 10.0  # within one number or address
_MAX_CONNECTOR_WORDS = 6
_MAX_TOKEN_LENGTH = 254  # the longest e-mail address; some patterns take minutes on thousands of characters
_MAX_LOOKAHEAD_WORDS = 60
_MAX_UNCERTAIN_CONFIDENCE = 0.9
_PUNCTUATION = ".,?!;:\"'()[]…“”-"
_CUE_WORDS = to_word_set("name name's surname address password passcode street avenue postcode zip birth iban")
"""An uncertain word with one of these among its alternatives is read as that word."""
_ABBREVIATION = re.compile(r"(?:Mrs?|Ms|Mx|Dr|Prof|Rev|St|Apt|[B-HJ-Z])\.")
_BACKCHANNELS = FILLERS | to_word_set(
    "and then go on ahead carry continue next got it that's thanks thank you good great perfect sure alright all i see"
)


@dataclass(frozen=True, slots=True)
class Token:
    index: int
    """Into `Transcript.words`."""
    turn_index: int
    speaker: str
    word: Word
    text: str
    """In lower case, without surrounding punctuation. Digit words of languages other than English are numerals."""
    starts_sentence: bool
    ends_sentence: bool
    ends_clause: bool
    """Also true at the end of a sentence or turn."""

    @property
    def written(self) -> str:
        """In the original case, without surrounding punctuation."""
        return self.word.text.strip(_PUNCTUATION)

    @property
    def alternatives(self) -> list[str]:
        return [normalize_text(text) for text in self.word.alternatives]

    @property
    def is_uncertain(self) -> bool:
        return self.word.confidence <= _MAX_UNCERTAIN_CONFIDENCE

    @property
    def is_number(self) -> bool:
        return bool(split_number_parts(self.text))

    @property
    def is_uncommon(self) -> bool:
        """Whether this is a word outside `COMMON_WORDS`, and no number, title or mask."""
        return self.text[:1].isalpha() and not (self.text in COMMON_WORDS or self.text in TITLES or self.is_number)

    @property
    def is_proper(self) -> bool:
        """Whether its capital letter may mark a proper noun."""
        if not self.written[:1].isupper() or self.text in FUNCTION_WORDS or self.text in TITLES:
            return False
        return self.is_uncommon or not (self.starts_sentence or self.is_number or self.text == MASK_TEXT)


TokenPredicate = Callable[[Token], bool]


class TokenizedTranscript:
    """`tokens` is in turn order.

    Each of `streams` is one speaker's tokens across others' backchannels, up to a long pause or another's question.
    """

    def __init__(self, transcript: Transcript) -> None:
        self.language = (transcript.language or "en")[:2]
        self.is_english = self.language == "en"
        self.tokens = list(_tokenize(transcript))
        by_speaker = defaultdict(list)
        for token in self.tokens:
            by_speaker[token.speaker].append(token)
        self._by_speaker = list(by_speaker.values())
        self.streams = [stream for tokens in by_speaker.values() for stream in self._split_streams(tokens)]
        self._stream_offsets = {
            token.index: (stream, offset) for stream in self.streams for offset, token in enumerate(stream)
        }
        self._text = " ".join(token.text for token in self.tokens)
        self._end_offsets = list(accumulate(len(token.text) + 1 for token in self.tokens))

    def find_phrases(self, pattern: str) -> list[int]:
        """Return the sorted index of the last token of each whole-word match of `pattern`, or of its plural."""
        matches = re.finditer(rf"(?<!\S)(?:{pattern})(?:'?s)?(?!\S)", self._text)
        return [bisect_right(self._end_offsets, match.end()) for match in matches]

    def get_text(self, index: int) -> str:
        """Return a token's text, or "" if `index` is out of range."""
        return self.tokens[index].text if 0 <= index < len(self.tokens) else ""

    def list_following(self, index: int) -> list[Token]:
        """Return the next tokens of the stream that contains `index`."""
        stream, offset = self._stream_offsets[index]
        return stream[offset + 1 : offset + 1 + _MAX_LOOKAHEAD_WORDS]

    def list_preceding(self, index: int) -> list[Token]:
        """Return the previous tokens of the stream that contains `index`, nearest first."""
        stream, offset = self._stream_offsets[index]
        return stream[max(offset - _MAX_LOOKAHEAD_WORDS, 0) : offset][::-1]

    def list_last_tokens(self, count: int) -> list[Token]:
        """Return the last `count` tokens of each speaker: those that later speech could continue."""
        return [token for tokens in self._by_speaker for token in tokens[-count:]]

    def get_sentence(self, index: int) -> list[Token]:
        """Return the tokens of the sentence that contains `index`, within its turn and _MAX_LOOKAHEAD_WORDS."""
        first, stop = index, index + 1
        while not self.tokens[first].starts_sentence and index - first < _MAX_LOOKAHEAD_WORDS:
            first -= 1
        while stop < min(len(self.tokens), index + _MAX_LOOKAHEAD_WORDS) and not self.tokens[stop].starts_sentence:
            stop += 1
        return self.tokens[first:stop]

    def find_runs(self, is_member: TokenPredicate, is_connector: TokenPredicate) -> list[list[Token]]:
        """Return, in order, each stream's runs of member tokens. A few connectors between members are skipped."""
        runs = [run for stream in self.streams for run in _find_stream_runs(stream, is_member, is_connector)]
        return sorted(runs, key=lambda run: run[0].index)

    def fill_gaps(self, run: Sequence[Token]) -> Iterator[Token]:
        """Yield `run` with the tokens between its members in each turn."""
        for _, group in groupby(run, key=lambda token: token.turn_index):
            members = list(group)
            yield from self.tokens[members[0].index : members[-1].index + 1]

    def _split_streams(self, tokens: list[Token]) -> Iterator[list[Token]]:
        first = 0
        for offset in range(1, len(tokens)):
            if self._is_stream_boundary(tokens[offset - 1], tokens[offset]):
                yield tokens[first:offset]
                first = offset
        yield tokens[first:]

    def _is_stream_boundary(self, before: Token, after: Token) -> bool:
        """Whether the pause between a speaker's two tokens is long, or has another speaker's question or statement."""
        start, end = before.word.end, after.word.start
        if end - start > _MAX_PAUSE_SECONDS:
            return True
        content = [
            token
            for token in self.tokens[before.index + 1 : after.index]
            if start <= (token.word.start + token.word.end) / 2 <= end
            and not (token.text in _BACKCHANNELS or token.is_number or len(token.text) == 1)
        ]
        return len(content) >= 2 or any(token.word.text.endswith("?") for token in content)


def count_words_since(indices: list[int], index: int) -> float:
    """Return the distance to the nearest of the sorted `indices` before `index`; infinite if there is none."""
    rank = bisect_left(indices, index)
    return index - indices[rank - 1] if rank else math.inf


def count_words_until(indices: list[int], index: int) -> float:
    """Return the distance to the nearest of the sorted `indices` after `index`; infinite if there is none."""
    rank = bisect_right(indices, index)
    return indices[rank] - index if rank < len(indices) else math.inf


def normalize_text(word: str) -> str:
    text = word.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").strip(_PUNCTUATION)
    return "at" if text == "@" else text[-_MAX_TOKEN_LENGTH:]


def _tokenize(transcript: Transcript) -> Iterator[Token]:
    digit_words, index = get_digit_words(transcript.language), 0
    for turn_index, turn in enumerate(transcript.turns):
        starts_sentence = True
        for word in turn.words:
            ends_sentence = word.text.endswith((".", "?", "!")) and not _ABBREVIATION.fullmatch(word.text)
            ends_clause = ends_sentence or word.text.endswith((",", ";", ":")) or word is turn.words[-1]
            text = MASK_TEXT if is_masked(word) else normalize_text(word.text)
            if word.confidence <= _MAX_UNCERTAIN_CONFIDENCE and text not in _CUE_WORDS and not split_number_parts(text):
                text = next((cue for cue in map(normalize_text, word.alternatives) if cue in _CUE_WORDS), text)
            text = digit_words.get(text, text)
            yield Token(index, turn_index, turn.speaker, word, text, starts_sentence, ends_sentence, ends_clause)
            index, starts_sentence = index + 1, ends_sentence


def _find_stream_runs(
    stream: list[Token], is_member: TokenPredicate, is_connector: TokenPredicate
) -> Iterator[list[Token]]:
    run: list[Token] = []
    connector_count = 0
    for token in stream:
        if is_member(token):
            run.append(token)
            connector_count = 0
        elif run and connector_count < _MAX_CONNECTOR_WORDS and is_connector(token):
            connector_count += 1
        elif run:
            yield run
            run = []
    if run:
        yield run
