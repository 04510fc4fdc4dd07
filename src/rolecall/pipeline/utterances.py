"""From each speaker's recognised windows to utterances, grouped into turns as a person would write them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rolecall.asr import DecodedWindow
from rolecall.asr.utterance import Utterance
from rolecall.language.words import normalize_word
from rolecall.lattice import best_words, cut
from rolecall.pipeline.turns import TurnSpan
from rolecall.transcript import BACKGROUND, MIN_PAUSE_SECONDS, Word
from rolecall.utils.arrays import Bools, Floats, Ints

_LONG_SECONDS, _MIN_SPLIT_PAUSE_SECONDS = 20.0, 0.3
"""An utterance this long ends at its next short pause, so that the library can keep it as one clip."""


@dataclass(frozen=True, slots=True)
class TurnConfig:
    min_yield_seconds: float = 0.3
    """In a shorter pause, a speaker has not yielded to the words that another says during it."""
    min_reply_words: int = 3
    """Fewer words from another speaker are a backchannel, which does not end an unfinished sentence."""
    sentence_pause_seconds: float = 5.0
    """A silence this long after a sentence ends a turn, even if nobody else speaks."""
    max_pause_seconds: float = 10.0
    """A silence this long always does."""
    paragraph_seconds: float = 30.0
    """A longer turn ends with its next sentence, so that a monologue comes in paragraphs."""
    max_turn_seconds: float = 90.0
    duplicate_tolerance_seconds: float = 0.25
    """The same word from two speakers of one channel, with midpoints this close, was said only once."""
    context_seconds: float = 1.5
    """Such a word stays with the speaker who has more words of their own within this time of it."""


@dataclass(frozen=True, slots=True)
class _WordStream:
    """The best-path words of one speaker on one channel, in time order."""

    speaker: str
    windows: Sequence[DecodedWindow]
    words: Sequence[Word]
    window_boundaries: Sequence[int]
    """The index of each window's first word, and then the number of words."""
    start: Floats
    end: Floats

    @property
    def channel(self) -> int:
        return self.windows[0].encoder_output.channel

    @property
    def midpoint(self) -> Floats:
        return np.maximum.accumulate((self.start + self.end) / 2)

    @property
    def pause(self) -> Floats:
        """The silence before each word; infinite before the first."""
        pause: Floats = self.start - np.append(-np.inf, self.end[:-1])
        return pause


def build_utterances(
    speakers: Sequence[str],
    windows: Sequence[DecodedWindow],
    config: TurnConfig = TurnConfig(),
) -> tuple[list[Utterance], list[TurnSpan]]:
    """Cut `windows`, whose speakers are `speakers`, at pauses and turn ends. The spans come in order of start."""
    streams = list(_build_streams(speakers, windows))
    is_kept = _find_unduplicated(streams, config)
    utterances: list[Utterance] = []
    spans: list[TurnSpan] = []
    for stream, stream_kept in zip(streams, is_kept, strict=True):
        others = [
            (other, kept)
            for other, kept in zip(streams, is_kept, strict=True)
            if other is not stream and other.speaker != BACKGROUND
        ]
        turn_indices = np.cumsum(_find_turn_starts(stream, others, config))
        previous_turn = -1
        for first_word, utterance in _cut_windows(stream, turn_indices, stream_kept):
            if turn_indices[first_word] != previous_turn:
                spans.append(TurnSpan(stream.speaker, stream.channel, utterance.start, utterance.end, []))
            previous_turn = turn_indices[first_word]
            spans[-1].end = utterance.end
            spans[-1].utterance_indices.append(len(utterances))
            utterances.append(utterance)
    return utterances, sorted(spans, key=lambda span: (span.start, span.channel))


def _build_streams(speakers: Sequence[str], windows: Sequence[DecodedWindow]) -> Iterator[_WordStream]:
    grouped = defaultdict(list)
    for speaker, window in zip(speakers, windows, strict=True):
        if window_words := best_words(window.lattice):
            grouped[speaker, window.encoder_output.channel].append((window, window_words))
    for (speaker, _), decoded in grouped.items():
        words = [word for _, window_words in decoded for word in window_words]
        boundaries = np.cumsum([0, *(len(window_words) for _, window_words in decoded)]).tolist()
        start, end = np.array([(word.start, word.end) for word in words]).T
        yield _WordStream(speaker, [window for window, _ in decoded], words, boundaries, start, end)


def _find_unduplicated(streams: Sequence[_WordStream], config: TurnConfig) -> list[Bools]:
    """Overlapped speech is decoded once for each speaker, and both decodings may give the louder one's words."""
    occurrences = defaultdict(list)
    for stream_index, stream in enumerate(streams):
        for word_index, (word, time) in enumerate(zip(stream.words, stream.midpoint.tolist(), strict=True)):
            occurrences[stream.channel, normalize_word(word.text)].append((time, stream_index, word_index))
    duplicates = [
        (earlier[1:], later[1:])
        for group in map(sorted, occurrences.values())
        for earlier, later in pairwise(group)
        if earlier[1] != later[1] and later[0] - earlier[0] < config.duplicate_tolerance_seconds
    ]
    is_unique = [np.ones(len(stream.words), np.bool_) for stream in streams]
    for stream_index, word_index in (occurrence for pair in duplicates for occurrence in pair):
        is_unique[stream_index][word_index] = False
    unique_times = [stream.midpoint[unique] for stream, unique in zip(streams, is_unique, strict=True)]

    def measure_support(occurrence: tuple[int, int]) -> float:
        word = streams[occurrence[0]].words[occurrence[1]]
        bounds = word.start - config.context_seconds, word.end + config.context_seconds
        return float(np.diff(np.searchsorted(unique_times[occurrence[0]], bounds))[0]) + word.confidence

    is_kept = [np.ones(len(stream.words), np.bool_) for stream in streams]
    for stream_index, word_index in (min(pair, key=measure_support) for pair in duplicates):
        is_kept[stream_index][word_index] = False
    return is_kept


def _find_turn_starts(stream: _WordStream, others: Sequence[tuple[_WordStream, Bools]], config: TurnConfig) -> Bools:
    """Return (words,): whether each word opens a turn. `others` are the other speakers, with the words that count."""
    other_times = np.sort(np.concatenate([np.zeros(0), *(other.midpoint[kept] for other, kept in others)]))
    words_before = np.searchsorted(other_times, stream.start)
    words_in_pause = words_before - np.searchsorted(other_times, np.append(-np.inf, stream.end[:-1]))
    starts = np.zeros(len(stream.words), np.bool_)
    first_word, follows_sentence = 0, True
    for index, (word, pause) in enumerate(zip(stream.words, stream.pause.tolist(), strict=True)):
        turn_seconds = word.start - stream.words[first_word].start
        reply_words = words_in_pause[index] if pause >= config.min_yield_seconds else 0
        if follows_sentence:
            is_answered = reply_words or words_before[index] - words_before[first_word] >= config.min_reply_words
            is_complete = pause >= config.sentence_pause_seconds or turn_seconds >= config.paragraph_seconds
        else:
            is_answered = reply_words >= config.min_reply_words
            is_complete = pause >= config.max_pause_seconds or turn_seconds >= config.max_turn_seconds
        if is_answered or is_complete:
            starts[index], first_word = True, index
        follows_sentence = word.text.rstrip("\"'»)").endswith((".", "?", "!"))
    return starts


def _cut_windows(stream: _WordStream, turn_indices: Ints, is_kept: Bools) -> Iterator[tuple[int, Utterance]]:
    """Yield each utterance that is kept, with the index of its first word."""
    midpoint = stream.midpoint
    is_boundary = stream.pause >= MIN_PAUSE_SECONDS
    is_boundary[1:] |= (np.diff(turn_indices) != 0) | np.diff(is_kept)
    start_time = -np.inf
    for index, pause in enumerate(stream.pause.tolist()):
        is_boundary[index] |= pause >= _MIN_SPLIT_PAUSE_SECONDS and stream.start[index] - start_time >= _LONG_SECONDS
        start_time = stream.start[index] if is_boundary[index] else start_time
    is_boundary[1:] &= np.diff(midpoint) > 1e-4  # a cut cannot separate two words with the same midpoint
    boundaries = stream.window_boundaries
    for window, first, last in zip(stream.windows, boundaries, boundaries[1:], strict=False):
        cuts = first + 1 + np.flatnonzero(is_boundary[first + 1 : last])
        times = (stream.end[cuts - 1] + stream.start[cuts]) / 2
        lattices = cut(window.lattice, np.clip(times, midpoint[cuts - 1] + 1e-5, midpoint[cuts] - 1e-5))
        for lattice, begin, stop in zip(lattices, [first, *cuts], [*cuts, last], strict=True):
            if is_kept[begin]:
                start, end = float(stream.start[begin]), float(stream.end[begin:stop].max())
                yield begin, Utterance(stream.speaker, start, end, window.encoder_output, lattice)
