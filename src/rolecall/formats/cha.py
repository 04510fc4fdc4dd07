"""TalkBank's CHAT format, which CLAN reads: a timed utterance per sentence, with numbers as words."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from rolecall.formats.timing_marks import add_timing_marks
from rolecall.presentation import format_transcript
from rolecall.presentation.disfluency import is_filler
from rolecall.redaction import MASK_PATTERN
from rolecall.transcript import Transcript, Word

_ISO_639_3 = dict(
    pair.split(":")
    for pair in "bg:bul cs:ces da:dan de:deu el:ell en:eng es:spa et:est fi:fin fr:fra hr:hrv hu:hun it:ita lt:lit "  # noqa: SIM905
    "lv:lav mt:mlt nl:nld pl:pol pt:por ro:ron ru:rus sk:slk sl:slv sv:swe uk:ukr".split()
)
_STANDARD_ROLES = frozenset(
    (
        "Child",
        "Clinician",
        "Doctor",
        "Father",
        "Host",
        "Investigator",
        "Mother",
        "Nurse",
        "Student",
        "Teacher",
        "Therapist",
    )
)
"""CHAT has a closed list of roles. Any other is "Participant", and appears in the custom field of @ID."""
_PAUSE = re.compile(r"\(\d+\.\d\)")
_MARKED_WORD = re.compile(r"(?P<opening>[⌈⌊]?)(?P<text>.*?)(?P<punctuation>[.,?!;:\"”»]*)(?P<closing>[⌉⌋]?)", re.DOTALL)
_ABBREVIATION = re.compile(r"(?:\w\.){2,}|(?:Mrs?|Ms|Dr|St|Prof)\.")
_BULLET = "\x15"


def render(transcript: Transcript, show_pauses: bool = False) -> str:
    transcript = format_transcript(transcript, numbers="spoken")
    transcript = add_timing_marks(transcript) if show_pauses else transcript
    language = _ISO_639_3.get((transcript.language or "")[:2], "und")
    roles = {turn.speaker: turn.role for turn in reversed(transcript.turns)}
    roles |= {speaker.name: speaker.role for speaker in transcript.speakers if speaker.role}
    speakers = list(dict.fromkeys(turn.speaker for turn in transcript.turns)) or ["Speaker"]
    codes = {speaker: f"SP{number}" for number, speaker in enumerate(speakers, 1)}
    participants, identities = [], []
    for speaker, code in codes.items():
        role = " ".join(_split_word(roles.get(speaker) or ""))
        standard_role = role.title() if role.title() in _STANDARD_ROLES else "Participant"
        participants.append(f"{code} {'_'.join(_split_word(speaker)) or code} {standard_role}")
        identities.append(f"@ID:\t{language}|rolecall|{code}|||||{standard_role}||{role}|")
    lines = ["@UTF8", "@Begin", f"@Languages:\t{language}", f"@Participants:\t{', '.join(participants)}", *identities]
    lines.append(f"@Media:\t{re.sub(r'[,\x00-\x1f]', '_', transcript.name).strip() or 'recording'}, audio")
    utterances = [(words, turn.speaker) for turn in transcript.turns for words in _split_sentences(turn.words)]
    for words, speaker in sorted(utterances, key=lambda utterance: utterance[0][0].start):
        start = max(round(1000 * words[0].start), 0)
        end = max(round(1000 * words[-1].end), start + 1)
        text = _format_utterance(words, is_english=language in ("eng", "und"))
        lines.append(f"*{codes[speaker]}:\t{text} {_BULLET}{start}_{end}{_BULLET}")
    return "\n".join([*lines, "@End", ""])


def _split_sentences(words: Sequence[Word]) -> Iterator[Sequence[Word]]:
    """Split after each sentence, except inside overlap brackets, which must close in their utterance."""
    first, is_overlapped = 0, False
    for index, word in enumerate(words):
        is_overlapped = (is_overlapped or word.text.startswith(("⌈", "⌊"))) and not word.text.endswith(("⌉", "⌋"))
        text = word.text.strip("⌈⌉⌊⌋")
        is_last = index + 1 == len(words)
        continues = (
            not is_last and _ABBREVIATION.fullmatch(text) and not (".m." in text and words[index + 1].text.istitle())
        )
        if is_last or (text.endswith((".", "?", "!")) and not continues and not is_overlapped):
            yield words[first : index + 1]
            first = index + 1


def _format_utterance(words: Sequence[Word], is_english: bool) -> str:
    tokens: list[str] = []
    terminator = "."
    for word in words:
        parts = _MARKED_WORD.fullmatch(word.text)
        assert parts
        text = parts["text"]
        if _PAUSE.fullmatch(word.text):
            items = [word.text]
        elif mask := MASK_PATTERN.match(text):
            items = [f"xxx [% {mask[0].strip('[]')}]"]
        elif is_english and is_filler(text) and len(words) > 1:
            items = [f"&-{text.lower().strip('-')}"]
        elif re.fullmatch(r"[A-Z](?:-[A-Z]){2,}", text):
            items = [f"{letter.lower()}@l" for letter in text.split("-")]
        else:
            items = _split_word(re.sub(r"(?<=\w)[.&@](?=\w)", "_", text))
        has_comma = items and "," in parts["punctuation"] and word is not words[-1]
        tokens += filter(None, [parts["opening"], *items, parts["closing"], "," if has_comma else ""])
        terminator = next((mark for mark in "?!" if mark in parts["punctuation"]), ".")
    return " ".join([*(tokens or ["xxx"]), terminator])


def _split_word(text: str) -> list[str]:
    """Split `text` at every character that CHAT would read as a code."""
    text = text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    characters = (char if unicodedata.category(char)[0] in "LMN" or char in "'-_" else " " for char in text)
    return [word for part in "".join(characters).split() if (word := part.strip("-_")).strip("'")]
