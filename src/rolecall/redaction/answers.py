"""The answers to a request such as "What is your address?"."""

from collections.abc import Callable, Iterator
from itertools import dropwhile

from rolecall.redaction.tokens import MASK_TEXT, Token, TokenizedTranscript
from rolecall.redaction.wordlists import FILLERS, TITLES, to_word_set

ValueReader = Callable[[list[Token]], list[Token]]
"""Returns the tokens of the value that starts the given tokens, or none."""

_REQUEST_WORDS = to_word_set(
    "what what's which who who's where how confirm verify give tell need take get repeat spell provide state say please"
)
_LEAD_INS = (
    FILLERS
    | TITLES
    | to_word_set(
        "oh sure certainly of course no it it's its that that's that'd that'll is was be would will should my the his "
        "her our i think believe actually also just this i'm am and"
    )
)
_MAX_FRAGMENT_WORDS = 5
"""A sentence this short is a request without a question mark or a verb: "And your address."."""
_MAX_ANSWER_SENTENCES = 4
"""Counted in the other speaker's speech, which may begin "Sure. Hold on."."""
_MAX_ANSWER_DISTANCE = 60


def skip_lead_ins(tokens: list[Token], extra_words: frozenset[str] = frozenset()) -> list[Token]:
    """Return `tokens` without initial words such as "Sure, it's" and `extra_words`."""
    return list(
        dropwhile(lambda token: (token.text in _LEAD_INS or token.text in extra_words) and not token.is_proper, tokens)
    )


def is_request(transcript: TokenizedTranscript, cue: int) -> bool:
    """Whether the sentence with the word at index `cue` asks for something."""
    sentence = transcript.get_sentence(cue)
    if sentence[-1].word.text.endswith("?") or len(sentence) <= _MAX_FRAGMENT_WORDS:
        return True
    return any(token.text in _REQUEST_WORDS for token in sentence if token.index < cue)


def find_answers(
    transcript: TokenizedTranscript,
    cues: list[int],
    read_value: ValueReader,
    cue_words: frozenset[str],
    max_sentences: int = _MAX_ANSWER_SENTENCES,
) -> Iterator[Token]:
    """Yield the first value after each of `cues` that is in a request. An answer may repeat `cue_words` first.

    The asker's own next sentence is read too, since diarization may have given the answer to the wrong speaker.
    """
    for cue in cues:
        if not is_request(transcript, cue):
            continue
        asker, end = transcript.tokens[cue].speaker, transcript.get_sentence(cue)[-1].index
        starts = [token for token in transcript.tokens[end + 1 : end + _MAX_ANSWER_DISTANCE] if token.starts_sentence]
        own_starts = [token for token in starts[:1] if token.speaker == asker]
        for start in own_starts + [token for token in starts if token.speaker != asker][:max_sentences]:
            tokens = skip_lead_ins([start, *transcript.list_following(start.index)], cue_words)
            value = read_value(tokens)
            yield from value
            if (value and start.speaker != asker) or (tokens and tokens[0].text == MASK_TEXT):
                break
