"""CTM: one timed word per line, without speakers."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from rolecall.formats import nist
from rolecall.formats.fields import ParseError, split_at_pauses
from rolecall.scoring.markup import Alternative, MarkedSegment, Token
from rolecall.transcript import Segment, Transcript

_LAYOUT = "file channel start duration word"
_ALTERNATION_MARKERS = {"<ALT_BEGIN>": "{", "<ALT>": "/", "<ALT_END>": "}"}
_MIN_PAUSE_SECONDS = 0.5
"""A pause of this length starts a new segment."""


def render(transcript: Transcript) -> str:
    words = [(turn.channel + 1, word) for turn in transcript.turns for word in turn.words]
    words.sort(key=lambda entry: (entry[0], entry[1].start))
    return "".join(
        f"{nist.escape_field(transcript.name)} {channel} {word.start:.3f} {word.end - word.start:.3f} "
        f"{'_'.join(word.text.split()) or '_'} {min(word.confidence, 1.0):.3f}\n"
        for channel, word in words
    )


def read(text: str, session: str) -> list[Segment]:
    """Join words into segments at pauses, sorted by time. With several channels, each channel is a speaker."""
    sessions: dict[str, dict[str, list[MarkedSegment]]] = defaultdict(lambda: defaultdict(list))
    for word in _iter_words(text):
        sessions[word.session][word.channel].append(word)
    segments: list[Segment] = []
    for channels in sessions.values():
        timelines = (sorted(words, key=lambda word: word.start or 0.0) for words in channels.values())
        for group in split_at_pauses(timelines, _MIN_PAUSE_SECONDS):
            segments.append(
                replace(
                    group[0],
                    speaker=f"Channel {group[0].channel}" if len(channels) > 1 else "",
                    text=" ".join(word.text for word in group if word.text),
                    end=group[-1].end,
                    tokens=tuple(token for word in group for token in word.tokens),
                )
            )
    return segments


def _iter_words(text: str) -> Iterator[MarkedSegment]:
    """Yield each word, or each alternation from <ALT_BEGIN> to <ALT_END> as one word."""
    depth, line = 0, 0
    parts: list[str] = []
    times: list[float] = []
    for line, (name, channel, start, duration, word, *_) in nist.iter_records(text, _LAYOUT, min_field_count=5):
        marker = _ALTERNATION_MARKERS.get(word.upper())
        if marker and marker != "{" and not depth:
            raise ParseError(line, f"{word} is outside an alternation; add <ALT_BEGIN> above it")
        depth += (marker == "{") - (marker == "}")
        parts.append(marker or word)
        if not marker and (word, start) != ("@", "*"):
            times += nist.parse_required_interval(line, start, duration=duration)
        if not depth:
            if times:
                words, tokens = nist.parse_markup(" ".join(parts), line)
                alternatives = tokens[0].alternatives if tokens else (Alternative(words),)
                token = Token(alternatives, (min(times) + max(times)) / 2)
                yield MarkedSegment(name, "", words, min(times), max(times), None, channel, (token,))
            parts, times = [], []
    if depth:
        raise ParseError(line, "an alternation has no end; add <ALT_END>")
