"""Passwords and answers to security questions. They may be any words, so only the dialogue identifies them."""

from collections.abc import Iterator

from rolecall.redaction.answers import find_answers, skip_lead_ins
from rolecall.redaction.repeats import find_repeats
from rolecall.redaction.spelling import is_letter_example, parse_letters
from rolecall.redaction.tokens import MASK_TEXT, Token, TokenizedTranscript
from rolecall.redaction.wordlists import FUNCTION_WORDS, HESITATIONS, to_word_set

_SECRET = (
    r"pass ?word|pass ?phrase|pass ?code|code ?word|(?:secret|security|memorable) (?:word|answer|phrase|name|place)"
    r"|answer to (?:\S+ ){0,2}question|maiden name|(?:first|childhood) (?:pet|dog|cat|school|car|teacher)(?:'s name)?"
    r"|pet's name|childhood (?:nickname|(?:best )?friend)|(?:place|city|town) of birth"
)
_SECURITY_CONTEXT = r"security (?:question|check)|for security|secret question|(?:verify|confirm) your identity"
_CONTEXT_QUESTION = (
    r"favou?rite \S+|(?:were|was) (?:you|your \S+) born|grow up|grew up|your (?:\S+ )?(?:pet|school)|security question"
)
"""Asks for a secret only after _SECURITY_CONTEXT."""
_STATEMENT = (
    rf"(?:{_SECRET})(?: (?:for|on|to|i|we|that) (?:\S+ ){{0,2}}\S+?)?"
    r"(?:'s| is| was| will be| would be| should be| to be)"
    r"|(?:set|change|changed|reset) (?:\S+ ){1,2}password to|password (?:has been|is now) (?:re)?set to"
)
_CUE_WORDS = to_word_set(
    "password passphrase passcode answer maiden name mother's called named new now in make let's use"
)
_PROCEDURE_WORDS = to_word_set("reset resetting change changing forgot forgotten forget link expired lost help sent")
"""A question with one of these is about the password, and does not ask for it."""
_PREDICATES = to_word_set(
    "not no wrong incorrect invalid expired expiring locked blocked reset changed updated working being going required "
    "sensitive needed case too very valid correct saved stored sent fine weak strong different same only at on in "
    "something don't can't cannot do forgot forgotten forget have haven't never hold hang let wait give sorry what "
    "which why how can could you we thank thanks please good great perfect one alright all there here's set ready "
    "successfully been"
)
"""After "the password is" or a request, these words start something other than the value."""
_SYMBOLS = to_word_set(
    "capital uppercase lowercase upper lower case exclamation question mark point hash hashtag pound dollar sign "
    "symbol star asterisk underscore dash hyphen dot percent ampersand double number"
)
_JOINERS = HESITATIONS | to_word_set("with a an and then all followed by at the end in that's word no spaces")
_MAX_VALUE_WORDS = 12
_MAX_CONTEXT_DISTANCE = 80


def find_passwords(transcript: TokenizedTranscript) -> list[Token]:
    found = []
    statements = transcript.find_phrases(_STATEMENT)
    for cue in statements:
        if not transcript.tokens[cue].ends_sentence:
            found += _read_password(skip_lead_ins(transcript.list_following(cue), frozenset({"now", "called"})))
    found += find_answers(transcript, list(_find_questions(transcript, found)), _read_password, _CUE_WORDS)
    return [*found, *find_repeats(transcript, [token for token in found if token.text not in _SYMBOLS])]


def _find_questions(transcript: TokenizedTranscript, stated: list[Token]) -> Iterator[int]:
    contexts = transcript.find_phrases(_SECURITY_CONTEXT)
    cues = transcript.find_phrases(_SECRET) + [
        cue
        for cue in transcript.find_phrases(_CONTEXT_QUESTION)
        if any(0 <= cue - context <= _MAX_CONTEXT_DISTANCE for context in contexts)
    ]
    for cue in cues:
        sentence = transcript.get_sentence(cue)
        texts = [token.text for token in sentence]
        is_procedure = (
            not _PROCEDURE_WORDS.isdisjoint(texts) and not {"to", "be"} & {texts[-1]} and "first" not in texts
        )
        is_answered = MASK_TEXT in texts or any(token in stated for token in sentence)
        if not (is_procedure or is_answered or "my" in texts):
            yield cue


def _read_password(tokens: list[Token]) -> list[Token]:
    """Return the first clause of `tokens`, and the letters, digits and symbols that continue it."""
    if not tokens or tokens[0].text == MASK_TEXT or _starts_with_predicate(tokens):
        return []
    value: list[Token] = []
    for token in tokens[:_MAX_VALUE_WORDS]:
        is_new_clause = token.text in ("and", "but", "so", "i", "please", "if", "which") and len(token.written) > 1
        if token.text == MASK_TEXT or (value and is_new_clause):
            break
        value.append(token)
        if token.ends_clause:
            break
    pending: list[Token] = []
    for token in tokens[len(value) :]:
        previous = (pending or value)[-1]
        is_symbol = token.text in _SYMBOLS or token.is_number or is_letter_example([*value, *pending, token])
        is_word = not previous.ends_sentence and not pending and (token.is_uncommon or token.is_proper)
        if is_symbol or is_word or (parse_letters(token) and token.text not in FUNCTION_WORDS):
            value, pending = [*value, *pending, token], []
        elif token.text in _JOINERS:
            pending.append(token)
        else:
            break
    return value


def _starts_with_predicate(tokens: list[Token]) -> bool:
    """Whether `tokens` start like "wrong again", unlike the value "correct horse"."""
    first = tokens[0]
    is_phrase = not first.ends_clause and any(
        (token.is_uncommon or token.is_number) and token.text not in _PREDICATES for token in tokens[1:2]
    )
    is_modifier = is_phrase and first.text not in FUNCTION_WORDS
    return first.text in _PREDICATES and not first.is_proper and not is_modifier
