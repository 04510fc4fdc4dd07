"""People's names, from the dialogue's cues and the named-entity model."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile

from rolecall.redaction.answers import find_answers, skip_lead_ins
from rolecall.redaction.entities import EntityScores
from rolecall.redaction.languages import NAME_CUE_PATTERN
from rolecall.redaction.medical_terms import find_medicine_names, is_medical_term
from rolecall.redaction.organizations import find_organization_indices
from rolecall.redaction.repeats import find_repeats
from rolecall.redaction.spelling import find_spellings
from rolecall.redaction.tokens import MASK_TEXT, Token, TokenizedTranscript, count_words_since, count_words_until
from rolecall.redaction.wordlists import FUNCTION_WORDS, HESITATIONS, MONTHS, TITLES, WEEKDAYS, to_word_set

_NAME = (
    r"(?:(?:my|his|her|your|first|last|full|second|middle|family|given|legal|patient's|customer's|holder's"
    r"|wife's|husband's|son's|daughter's|partner's|child's|mother's|father's) name|surname|forename)"
)
_STATEMENT = rf"{_NAME}(?:'s|s| is| was| it's)|(?:under|in|by) the name(?: of)?|name on the \S+ is|name's"
"""What follows is a name, whatever its case."""
_QUESTION = (
    rf"(?<!\bmy )(?!my ){_NAME}(?! is)|(?:what|whose|which) name|name on the \S+"
    r"|(?:and|take|get|have) (?:the|a) name(?! of)"
    r"|who(?: am i| are we|'s| is) (?:speaking|talking|calling|this)|spell (?:that|it)"
)
_ADDRESSEE = (
    r"hi|hello|hey|hiya|dear|thanks|thank you(?: so much| very much)?|bye|goodbye|morning|afternoon|evening|cheers"
    r"|call me|name|named|goes? by|(?:meet|see|help|hear from) you|you're welcome|take care"
    r"|(?:my|your|his|her|our) (?:wife|husband|partner|son|daughter|mother|mum|mom|father|dad|brother|sister|friend"
    r"|colleague|manager|supervisor|boss|neighbou?r|aunt|uncle|cousin|grandson|granddaughter|gp)(?: is)?(?: called)?"
)
"""A proper noun that follows is a name."""
_INTRODUCTION = (
    r"this is|i'm|i am|is (?:this|that)|ask for|you're through to|ask|asked|tell|told|met|remind"
    r"|(?:speak|speaking|spoke|talk|talking|talked) (?:to|with)"
)
"""A proper noun that follows is a name, unless the model is confident of another type."""
_CUE_WORDS = to_word_set("name name's first last full surname family")
_PREDICATES = to_word_set("on not in spelled spelt misspelled wrong correct already there still under different same")
_PARTICLES = to_word_set("van von der den de del della di da dos du la le al el bin ibn bint ben abu mac ter")
_ORDINARY_NAMES = to_word_set(
    "best bill black brown case cash chase cook day grant green hope king long love low mark may page park price read "
    "rich short small street white will young"
)
_EPONYM_HEADS = to_word_set("disease syndrome palsy lymphoma sign test reflex tendon cyst thyroiditis esophagus law")
_NON_NAMES = to_word_set("christmas easter jesus christ ciao")
_ACRONYMS = to_word_set("ok id pin atm nhs gp uk us usa dob iban sms er md rn tv it hr mri ct ecg ekg")

_MIN_PERSON_PROBABILITY = 0.5
_MIN_RARE_PERSON_PROBABILITY = 0.15
"""For a capitalised word outside the model's vocabulary: it often takes an unfamiliar name for a place or a company."""
_MIN_CERTAIN_PROBABILITY = 0.9
_MIN_OTHER_PROBABILITY = 0.8
_MAX_NAME_WORDS = 6
_MAX_SPELLING_DISTANCE = 30


def find_names(
    transcript: TokenizedTranscript, scores: Mapping[int, EntityScores], known_names: Iterable[str] = ()
) -> list[Token]:
    """`scores` is keyed by word index; without it only the cues are used. `known_names` are names of the speakers."""
    organizations = find_organization_indices(transcript)
    found = [token for token in _find_tagged_names(transcript, scores) if token.index not in organizations]
    found += (token for token in _find_cued_names(transcript, scores) if token.index not in organizations)
    for cue in transcript.find_phrases(_STATEMENT):
        if not transcript.tokens[cue].word.text.endswith("?"):
            found += _read_stated_name(transcript.list_following(cue))
    answers = find_answers(transcript, transcript.find_phrases(_QUESTION), _read_answered_name, _CUE_WORDS)
    found += (token for token in answers if token.index not in organizations)
    found += [token for token in _find_spelled_names(transcript, found) if token.index not in organizations]
    known_words = [word.strip(".,").lower() for name in known_names for word in name.split()]
    repeats = find_repeats(transcript, found, [word for word in known_words if word not in TITLES])
    found += [token for token in repeats if token.index not in organizations and not _is_date(token, transcript)]
    return found + [token for token in _find_adjacent_parts(transcript, found) if token.index not in organizations]


def _find_tagged_names(transcript: TokenizedTranscript, scores: Mapping[int, EntityScores]) -> Iterator[Token]:
    is_person = _is_english_name if transcript.is_english else _is_foreign_name
    medicines = find_medicine_names(transcript, scores)
    for index, score in scores.items():
        token = transcript.tokens[index]
        if token.text not in medicines and is_person(token, score, transcript) and _can_be_name(token, transcript):
            yield token


def _is_english_name(token: Token, score: EntityScores, transcript: TokenizedTranscript) -> bool:
    if score.is_alternative:
        return True
    if token.text in FUNCTION_WORDS or token.text in TITLES or len(token.text) < 2:
        return False
    if token.is_proper and not score.is_in_vocabulary and not token.starts_sentence:
        is_unfamiliar = token.is_uncertain and score.other < _MIN_OTHER_PROBABILITY  # the recogniser knows most places
        return is_unfamiliar or score.person >= _MIN_RARE_PERSON_PROBABILITY
    if token.is_proper or token.is_uncommon:
        return score.person >= _MIN_PERSON_PROBABILITY
    return token.written.istitle() and score.person >= _MIN_CERTAIN_PROBABILITY  # "Will" at the start of a sentence


def _is_foreign_name(token: Token, score: EntityScores, transcript: TokenizedTranscript) -> bool:
    """The model takes ordinary words of other languages for entities, so capitals in mid-sentence decide."""
    if not token.is_proper or token.starts_sentence:
        return False
    if transcript.language == "de":  # every noun is capitalised, but two in a row are seldom anything but a name
        return not token.ends_clause and any(other.is_proper for other in transcript.list_following(token.index)[:1])
    return score.person >= _MIN_RARE_PERSON_PROBABILITY or not token.text.isascii()


def _find_cued_names(transcript: TokenizedTranscript, scores: Mapping[int, EntityScores]) -> Iterator[Token]:
    def read_proper_nouns(cue: int) -> list[Token]:
        if transcript.tokens[cue].ends_sentence:
            return []
        tokens = [token for token in transcript.list_following(cue) if token.text not in HESITATIONS]
        name = _take_clause(takewhile(lambda token: token.is_proper and _can_be_name(token, transcript), tokens))
        return name if name and name[0].turn_index == transcript.tokens[cue].turn_index else []

    for cue in transcript.find_phrases(_ADDRESSEE if transcript.is_english else NAME_CUE_PATTERN):
        if transcript.get_text(cue - 1) not in ("company", "business", "brand", "product", "street"):
            yield from read_proper_nouns(cue)
    for title in transcript.tokens:
        if title.text in TITLES and not title.ends_clause:
            following = transcript.list_following(title.index)[:1]
            is_abbreviation = title.text in ("mr", "mrs", "mister", "missus", "dr")
            yield from read_proper_nouns(title.index) or (
                token for token in following if is_abbreviation and token.is_uncommon
            )
    for cue in transcript.find_phrases(_INTRODUCTION):
        name = read_proper_nouns(cue)
        is_other = all(
            (score := scores.get(token.index)) and score.other >= _MIN_OTHER_PROBABILITY and score.is_in_vocabulary
            for token in name
        )
        if name and (not is_other or transcript.get_text(name[-1].index + 1) in ("from", "speaking")):
            yield from name
    for token in transcript.tokens:
        if token.is_proper and token.is_uncommon and transcript.get_text(token.index + 1) == "speaking":
            yield from [] if token.text.endswith("ly") or token.text == "english" else [token]


def _read_stated_name(following: list[Token]) -> list[Token]:
    """Return the name after "my name is". A short clause is taken whole, since the name may be misrecognised."""
    tokens = list(takewhile(lambda token: token.text != MASK_TEXT, following))
    while tokens and (tokens[0].text in HESITATIONS | TITLES or tokens[0].text in ("also", "actually", "is", "sorry")):
        tokens.pop(0)
    clause = _take_clause(tokens)
    if (
        not clause
        or clause[0].text in ("my", "what", "how")
        or (clause[0].text in _PREDICATES and not clause[0].is_proper)
    ):
        return []
    last_offsets = [offset for offset, token in enumerate(clause) if token.is_proper or token.is_uncommon]
    name = clause[: last_offsets[0] + 1] if last_offsets and last_offsets[0] <= 2 else []
    if not name:
        return (
            clause
            if len(clause) <= 3 and clause[-1].ends_clause
            else [token for token in clause[:1] if token.text not in FUNCTION_WORDS]
        )
    rest = clause[len(name) :]
    is_short = 0 < len(rest) <= 3 and rest[-1].ends_clause and rest[-1].text not in FUNCTION_WORDS
    if is_short and rest[0].text not in ("and", "from", "at", "with", "i", "i'm", "calling", "how"):
        return clause
    return name + list(takewhile(lambda token: token.is_proper or token.is_uncommon or token.text in HESITATIONS, rest))


def _read_answered_name(tokens: list[Token]) -> list[Token]:
    """Return the name that starts an answer: proper nouns, or a whole short clause of uncommon words."""
    clause = [token for token in _take_clause(skip_lead_ins(tokens)) if token.text]
    if clause and all(token.text in _ORDINARY_NAMES for token in clause):
        return clause
    name = list(takewhile(lambda token: token.is_proper or token.is_uncommon or token.text in _PARTICLES, clause))
    if not name or (name[0].text in MONTHS and len(clause) > 1 and clause[1].is_number):
        return []
    is_whole = len(name) == len(clause) or not name[0].starts_sentence or len(name) > 1
    return name if is_whole or clause[len(name)].text == "and" else []


def _find_spelled_names(transcript: TokenizedTranscript, found: list[Token]) -> Iterator[Token]:
    cues = transcript.find_phrases(r"spell|spelled|spelt|spelling")
    names = sorted({token.index for token in found})
    contexts = sorted([*cues, *names, *transcript.find_phrases(_NAME)])
    for spelling in find_spellings(transcript):
        first = spelling.tokens[0].index
        distance = min(count_words_since(contexts, first + 1), 3 * count_words_until(contexts, first))
        min_letters = 2 if distance <= 4 else 3 if distance <= _MAX_SPELLING_DISTANCE else 5
        if len(spelling.letters) >= min_letters and spelling.letters not in _ACRONYMS:
            yield from spelling.tokens
    for token in transcript.tokens:  # the recogniser also writes spelled letters as one word in capitals
        is_cued = count_words_since(cues, token.index) <= _MAX_SPELLING_DISTANCE / 2
        is_capitals = token.written.isupper() and token.is_uncommon and token.text not in _ACRONYMS
        if is_capitals and (is_cued or count_words_since(names, token.index) <= 2):
            yield token


def _find_adjacent_parts(transcript: TokenizedTranscript, found: list[Token]) -> Iterator[Token]:
    """Yield the proper nouns that adjoin a name within its clause, with particles such as "van" between them."""
    for name in {token.index: token for token in found}.values():
        for step, neighbors in (
            (1, transcript.list_following(name.index)),
            (-1, transcript.list_preceding(name.index)),
        ):
            edge, pending = name, list[Token]()
            for token in neighbors[:_MAX_NAME_WORDS]:
                left = edge if step == 1 else token
                if left.ends_clause or left.text.endswith("'s"):
                    break
                if token.is_proper and _can_be_name(token, transcript):
                    yield from (*pending, token)
                    pending = []
                elif token.text in _PARTICLES or token.text in HESITATIONS or _is_name_fragment(token):
                    pending.append(token)
                else:
                    yield from [token] if step == 1 and token.is_uncommon and token.is_uncertain else []
                    break
                edge = token


def _is_name_fragment(token: Token) -> bool:
    """Whether `token` is an uncertain short word inside a misrecognised name: "Denek of Angovar"."""
    return token.is_uncertain and len(token.text) <= 3


def _take_clause(tokens: Iterable[Token]) -> list[Token]:
    clause = []
    for token in tokens:
        clause.append(token)
        if (token.ends_clause and token.text not in HESITATIONS) or len(clause) == _MAX_NAME_WORDS:
            break
    return clause


def _is_date(token: Token, transcript: TokenizedTranscript) -> bool:
    """Whether `token` is a month in a date, unlike the names April and June."""
    neighbors = transcript.tokens[max(token.index - 1, 0) : token.index + 2]
    is_dated = any(other.is_number for other in neighbors) or transcript.get_text(token.index - 1) in (
        "in",
        "of",
        "since",
    )
    return token.text in WEEKDAYS or (token.text in MONTHS and is_dated)


def _can_be_name(token: Token, transcript: TokenizedTranscript) -> bool:
    is_eponym = transcript.get_text(token.index + 1) in _EPONYM_HEADS and not token.ends_clause
    is_listed = token.text in _NON_NAMES or token.text in _ACRONYMS or is_medical_term(token.text)
    return not (is_listed or is_eponym or _is_date(token, transcript))
