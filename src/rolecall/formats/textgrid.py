"""Praat's TextGrid, with a tier of turns and a tier of words for each speaker."""

import re
from collections.abc import Iterator

from rolecall.formats.fields import ParseError, collapse_whitespace, parse_interval
from rolecall.formats.speaker_labels import split_label
from rolecall.formats.tiers import WORD_TIER_SUFFIX, TierInterval, build_tiers
from rolecall.transcript import Segment, Transcript

# As Praat does, read only free-standing strings and numbers. Then the long and the short form are the same.
_TOKEN = re.compile(r'"(?:[^"]|"")*"|(?<![^\s=])-?[\d.][\d.,eE+-]*(?!\S)|!.*')
_NON_WORD_TIER = re.compile(r"(?i)(?:.* - )?(?:phones?|phonemes?|syllables?|comments?|notes?)")
_WORD_TIER_SUFFIX = re.compile(r"(?i)(?:^| - )(?:words?|utterances?|sentences?|transcript(?:ion)?|text)$")


def render(transcript: Transcript) -> str:
    speakers = build_tiers(transcript)
    tiers = [(speaker.label, speaker.turns) for speaker in speakers]
    tiers += [(speaker.label + WORD_TIER_SUFFIX, speaker.words) for speaker in speakers]
    tiers = tiers or [("speech", [])]  # Praat cannot open a TextGrid that has no tier or no duration
    duration_ms = max(round(1000 * transcript.duration), 1, *(speech[-1][1] for _, speech in tiers if speech))
    extent = ["xmin = 0", f"xmax = {duration_ms / 1000}"]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *extent, "tiers? <exists>"]
    lines += [f"size = {len(tiers)}", "item []:"]
    for number, (name, speech) in enumerate(tiers, 1):
        intervals = list(_fill_gaps(speech, duration_ms))
        tier = ['class = "IntervalTier"', f"name = {_quote_text(name)}", *extent, f"intervals: size = {len(intervals)}"]
        for index, (start, end, text) in enumerate(intervals, 1):
            tier += [f"intervals [{index}]:", f"    xmin = {start / 1000}", f"    xmax = {end / 1000}"]
            tier.append(f"    text = {_quote_text(text)}")
        lines += [f"    item [{number}]:", *(f"        {line}" for line in tier)]
    return "".join(f"{line} \n" if " = " in line else f"{line}\n" for line in lines)


def _fill_gaps(speech: list[TierInterval], duration_ms: int) -> Iterator[TierInterval]:
    previous_end = 0
    for start, end, text in speech:
        if start > previous_end:
            yield previous_end, start, ""
        yield start, end, text
        previous_end = end
    if previous_end < duration_ms:
        yield previous_end, duration_ms, ""


def _quote_text(text: str) -> str:
    return '"' + collapse_whitespace(text).replace('"', '""') + '"'


class _Tokenizer:
    """Reads a file's strings and numbers in order, and tracks the current line number."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._matches = (match for match in _TOKEN.finditer(text) if not match[0].startswith("!"))
        self._offset = 0
        self.line = 1

    def read_string(self) -> str:
        return collapse_whitespace(self._read_token(quoted=True)[1:-1].replace('""', '"'))

    def read_number(self) -> str:
        return self._read_token(quoted=False)

    def read_count(self) -> int:
        value = self.read_number()
        if not value.isdecimal() or len(value) > 9:
            raise ParseError(self.line, f"expected a size but found {value[:40]}; save the file again from Praat")
        return int(value)

    def expect_end(self) -> None:
        if self._advance():
            raise ParseError(self.line, "there are more values than the sizes declare; correct the sizes")

    def _advance(self) -> str:
        match = next(self._matches, None)
        if match is None:
            return ""
        self.line += self._text.count("\n", self._offset, match.start())
        self._offset = match.start()
        return match[0]

    def _read_token(self, quoted: bool) -> str:
        value = self._advance()
        if not value:
            raise ParseError(self.line, "the TextGrid ends too early; save it again from Praat")
        if value.startswith('"') != quoted:
            expected = "text in quotes" if quoted else "a number"
            raise ParseError(self.line, f"expected {expected}; check the sizes, and double any quote inside a text")
        return value


def read(text: str, session: str) -> list[Segment]:
    """Return the non-empty intervals of all tiers, sorted by time.

    Point tiers, phone tiers, and the word tier of a speaker who has a tier of turns are skipped.
    """
    tokens = _Tokenizer(text)
    if not tokens.read_string().startswith("ooTextFile") or tokens.read_string() != "TextGrid":
        raise ParseError(tokens.line, 'not a TextGrid; in Praat, choose "Save as text file"')
    tokens.read_number(), tokens.read_number()
    tier_count = 0 if "<absent>" in text[:200] else tokens.read_count()
    tiers = [_read_tier(tokens, session) for _ in range(tier_count)]
    tokens.expect_end()
    redundant_names = {name + WORD_TIER_SUFFIX for name, segments in tiers if segments}
    segments = [segment for name, segments in tiers if name not in redundant_names for segment in segments]
    return sorted(segments, key=lambda segment: segment.start or 0.0)


def _read_tier(tokens: _Tokenizer, session: str) -> tuple[str, list[Segment]]:
    tier_class, name = tokens.read_string(), tokens.read_string()
    speaker, role = split_label(_WORD_TIER_SUFFIX.sub("", name))
    tokens.read_number(), tokens.read_number()
    segments = []
    for _ in range(tokens.read_count()):
        if tier_class != "IntervalTier":
            tokens.read_number(), tokens.read_string()
            continue
        start, end = parse_interval(tokens.read_number(), tokens.read_number(), tokens.line)
        if (utterance := tokens.read_string()) and not _NON_WORD_TIER.fullmatch(name):
            segments.append(Segment(session, speaker, utterance, start, end, role))
    return name, segments
