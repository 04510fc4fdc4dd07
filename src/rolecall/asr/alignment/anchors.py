"""Matching a reference transcript to the recognized words, to bound the time of each reference word."""

from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple, Protocol

import numpy as np
from rapidfuzz.distance import Levenshtein

from rolecall.asr.dimensions import FRAME_SECONDS
from rolecall.asr.records import EncoderOutput
from rolecall.asr.tokenizer import Tokenizer
from rolecall.errors import FormatError
from rolecall.language.words import normalize, normalize_word
from rolecall.lattice.graph import EPSILON, Lattice
from rolecall.lattice.paths import best_path
from rolecall.transcript import Segment
from rolecall.utils.arrays import Floats, Ints

_ANCHOR_TOLERANCE_SECONDS = 2 * FRAME_SECONDS
_SEGMENT_TOLERANCE_SECONDS = 0.3
_MIN_AGREEMENT = 0.06
"""The fraction of words that must match in runs of two or more. An unrelated text reaches about 0.01."""
_MIN_WORDS_TO_CHECK = 30
"""A shorter reference can be misrecognized entirely by chance."""


class DecodedSpan(Protocol):
    """A decoded window, or its part from `start` to `end` seconds of the recording."""

    @property
    def start(self) -> float: ...
    @property
    def end(self) -> float: ...
    @property
    def encoder_output(self) -> EncoderOutput: ...
    @property
    def lattice(self) -> Lattice: ...


class AlignedWord(NamedTuple):
    """A word in the model's casing and tokenization, with bounds on its tokens' times."""

    text: str
    window_index: int
    tokens: Ints
    bounds: Floats
    """(tokens, 2): each token's earliest and latest time, in seconds of the recording."""


class _Region(NamedTuple):
    """The normalized reference words and the hypothesis words of one time interval."""

    reference: list[str]
    hypothesis: list[AlignedWord]
    start: float
    end: float


def anchor_words(
    windows: Sequence[DecodedSpan], segments: Sequence[Segment], tokenizer: Tokenizer
) -> list[list[AlignedWord]]:
    """Return the words of `segments` for each of `windows`, omitting those that do not fit between their anchors.

    Raises FormatError if too few words match the windows' best paths.
    """
    hypothesis = [word for index, window in enumerate(windows) for word in _get_hypothesis_words(window, index)]
    regions = _split_regions(segments, hypothesis)
    anchors = [_find_anchors(region) for region in regions]
    _check_agreement(regions, anchors)
    spans = np.array([(window.start, window.end) for window in windows]).reshape(-1, 2)
    tokenize_word = _WordTokenizer(segments, windows, tokenizer)
    words_by_window: list[list[AlignedWord]] = [[] for _ in windows]
    for region, region_anchors in zip(regions, anchors, strict=True):
        for word in _fill_region(region, region_anchors, spans, tokenize_word):
            words_by_window[word.window_index].append(word)
    return words_by_window


def _get_hypothesis_words(decoded: DecodedSpan, window_index: int) -> Iterator[AlignedWord]:
    lattice = decoded.lattice
    for arc in best_path(lattice):
        if lattice.word[arc] != EPSILON and normalize_word(text := lattice.words[lattice.word[arc]]):
            span = slice(lattice.offsets[arc], lattice.offsets[arc + 1])
            times = decoded.encoder_output.timeline.to_times(FRAME_SECONDS * lattice.frames[span])
            bounds = times[:, None] + [-_ANCHOR_TOLERANCE_SECONDS, _ANCHOR_TOLERANCE_SECONDS]
            yield AlignedWord(text, window_index, lattice.tokens[span], bounds)


def _get_start_time(word: AlignedWord) -> float:
    return float(word.bounds[0].mean())


def _split_regions(segments: Sequence[Segment], hypothesis: list[AlignedWord]) -> list[_Region]:
    """Merge adjacent timed segments, so that a word can cross their boundary. Untimed segments form one region."""
    hypothesis = sorted(hypothesis, key=_get_start_time)
    if any(segment.start is None for segment in segments):
        reference = [word for segment in segments for word in normalize(segment.text)]
        return [_Region(reference, hypothesis, -np.inf, np.inf)]
    regions: list[_Region] = []
    for segment in sorted(segments, key=lambda segment: segment.start or 0):
        start = (segment.start or 0) - _SEGMENT_TOLERANCE_SECONDS
        end = np.inf if segment.end is None else segment.end + _SEGMENT_TOLERANCE_SECONDS
        if not regions or start > regions[-1].end:
            regions.append(_Region([], [], start, end))
        regions[-1].reference.extend(normalize(segment.text))
        regions[-1] = regions[-1]._replace(end=max(end, regions[-1].end))
    times = np.array([_get_start_time(word) for word in hypothesis])
    for region in regions:
        region.hypothesis.extend(hypothesis[slice(*np.searchsorted(times, (region.start, region.end)))])
    return regions


def _find_anchors(region: _Region) -> list[tuple[int, int, int]]:
    """Return (hypothesis index, reference start, reference stop) for each correctly recognized word."""
    forms = [normalize_word(word.text) for word in region.hypothesis]
    flat_words = [word for form in forms for word in form]
    reference_index = np.full(len(flat_words), -1)
    for block in Levenshtein.opcodes(flat_words, region.reference).as_matching_blocks():
        reference_index[block.a : block.a + block.size] = range(block.b, block.b + block.size)
    anchors, position = [], 0
    for index, form in enumerate(forms):
        indices = reference_index[position : position + len(form)].tolist()
        if indices[0] >= 0 and indices == list(range(indices[0], indices[0] + len(form))):
            anchors.append((index, indices[0], indices[-1] + 1))
        position += len(form)
    return anchors


def _check_agreement(regions: list[_Region], anchors: list[list[tuple[int, int, int]]]) -> None:
    reference_count = sum(len(region.reference) for region in regions)
    comparable_count = min(reference_count, sum(len(region.hypothesis) for region in regions))
    match_count = sum(
        following[2] - following[1] + (len(region_anchors) == len(region.reference) == 1)
        for region, region_anchors in zip(regions, anchors, strict=True)
        for previous, following in pairwise([(-1, 0, 0), *region_anchors])
        if following[:2] == (previous[0] + 1, previous[2])
    )
    if reference_count >= _MIN_WORDS_TO_CHECK and match_count <= _MIN_AGREEMENT * comparable_count:
        raise FormatError("the transcript does not match the speech; check that it and its times belong to the audio")


class _WordTokenizer:
    """Cases and tokenizes a normalized word as the model would. A name keeps its mid-sentence capital."""

    def __init__(self, segments: Sequence[Segment], windows: Sequence[DecodedSpan], tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        reference_words = [word.strip('.,?!:;"') for segment in segments for word in segment.text.split()]
        lattice_words = [word.strip(".,?!") for window in windows for word in window.lattice.words]
        self._cased_forms = {"i": "I", "i'm": "I'm", "i'll": "I'll", "i've": "I've", "i'd": "I'd"}
        lowercase_words = {word for word in lattice_words if word.islower()}
        mid_sentence_words = (
            word for previous, word in pairwise([".", *reference_words]) if not previous.endswith(".")
        )
        for word in (*lattice_words, *mid_sentence_words):
            if word.istitle() and word.lower() not in lowercase_words:
                self._cased_forms[word.lower()] = word

    def __call__(self, word: str, previous: str) -> tuple[str, Ints]:
        text = self._cased_forms.get(word, word)
        if not previous or previous[-1] in ".?!":
            text = text[0].upper() + text[1:]
        return text, np.array(self._tokenizer.encode(text), np.int32)


def _fill_region(
    region: _Region, anchors: list[tuple[int, int, int]], spans: Floats, tokenize_word: _WordTokenizer
) -> Iterator[AlignedWord]:
    """Yield the anchors, and between them the reference words that were misrecognized."""
    ends = [(-1, 0, 0), *anchors, (len(region.hypothesis), len(region.reference), 0)]
    for (left, _, first), (right, stop, _) in pairwise(ends):
        previous = region.hypothesis[left] if left >= 0 else None
        following = region.hypothesis[right] if right < len(region.hypothesis) else None
        if first < stop:
            start = _get_start_time(previous) if previous else region.start
            end = _get_start_time(following) if following else region.end
            reference, substituted = region.reference[first:stop], region.hypothesis[left + 1 : right]
            yield from _fill_gap(reference, substituted, spans.clip(start, end), previous, tokenize_word)
        if following:
            yield following


def _fill_gap(
    reference: list[str],
    substituted: list[AlignedWord],
    gap_bounds: Floats,
    previous: AlignedWord | None,
    tokenize_word: _WordTokenizer,
) -> Iterator[AlignedWord]:
    """Distribute `reference` over the windows like `substituted`. `gap_bounds` is (windows, 2), in seconds."""
    if not len(gap_bounds):
        return
    durations = gap_bounds[:, 1] - gap_bounds[:, 0]
    targets = [word.window_index for word in substituted] or [int(np.argmax(durations))]
    for window_index, indices in groupby(range(len(reference)), lambda i: targets[i * len(targets) // len(reference)]):
        text, words = previous.text if previous and previous.window_index == window_index else "", []
        for index in indices:
            text, tokens = tokenize_word(reference[index], text)
            words.append(AlignedWord(text, window_index, tokens, np.tile(gap_bounds[window_index], (len(tokens), 1))))
        if sum(len(word.tokens) for word in words) * FRAME_SECONDS <= durations[window_index]:
            yield from words
