"""Resolving SCTK's markup into plain segments, before errors are counted."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from rolecall.scoring.markup import Alternative, MarkedSegment, Token, get_channel, iter_channel_pairs
from rolecall.scoring.normalization import normalize_words
from rolecall.transcript import Segment

logger = logging.getLogger(__name__)
# sclite's alignment weights, so that it and this module choose the same alternatives.
_SUBSTITUTION_COST, _GAP_COST, _OMISSION_COST = 4, 3, 2
_Costs = NDArray[np.int32]


def remove_ignored_regions(reference: Sequence[Segment], hypothesis: Sequence[Segment]) -> list[Segment]:
    """Return `hypothesis` without the time and the words (by midpoint) in the ignored regions of `reference`."""
    first = reference[0] if reference else None
    if not (regions := first.ignored_regions if isinstance(first, MarkedSegment) else ()):
        return list(hypothesis)
    if any(segment.start is None or segment.end is None for segment in hypothesis):
        logger.warning("%s: the hypothesis lacks times, so its words in ignored regions count", hypothesis[0].session)
        return list(hypothesis)
    channels = {region.channel for region in regions} | set(map(get_channel, reference))
    # A hypothesis that has none of these channels is ignored only where no other channel has scored speech.
    speech = [(segment.start or 0.0, segment.end or 0.0) for segment in reference]
    ignored = {channel: [region[1:] for region in regions if region.channel == channel] for channel in channels}
    unmatched = [part for region in regions for part in _subtract_intervals(region[1:], speech)]
    return [
        part for segment in hypothesis for part in _cut_segment(segment, ignored.get(get_channel(segment), unmatched))
    ]


def _subtract_intervals(
    interval: tuple[float, float], removed: Sequence[tuple[float, float]]
) -> Iterator[tuple[float, float]]:
    start, end = interval
    for removed_start, removed_end in sorted(other for other in removed if other[0] < end and other[1] > start):
        if removed_start > start:
            yield start, removed_start
        start = max(start, removed_end)
    if start < end:
        yield start, end


def _cut_segment(segment: Segment, removed: Sequence[tuple[float, float]]) -> Iterator[Segment]:
    """Yield the parts of `segment` outside `removed`. Words without times are spread evenly over the segment."""
    start, end = segment.start or 0.0, segment.end or 0.0
    if not any(other_start < end and other_end > start for other_start, other_end in removed):
        yield segment
        return
    tokens = _get_tokens(segment)
    step = (end - start) / max(len(tokens), 1)
    times = [start + (index + 0.5) * step if token.time is None else token.time for index, token in enumerate(tokens)]
    for part_start, part_end in _subtract_intervals((start, end), removed):
        kept = tuple(token for token, time in zip(tokens, times, strict=True) if part_start <= time <= part_end)
        text = " ".join(token.alternatives[0].text for token in kept)
        yield MarkedSegment(
            segment.session, segment.speaker, text, part_start, part_end, segment.role, get_channel(segment), kept
        )


def _get_tokens(segment: Segment) -> tuple[Token, ...]:
    if isinstance(segment, MarkedSegment) and segment.tokens:
        return segment.tokens
    return tuple(Token((Alternative(word),)) for word in segment.text.split())


def resolve_alternations(
    reference: list[Segment], hypothesis: list[Segment], language: str
) -> tuple[list[Segment], list[Segment], int]:
    """Give each side the alternatives that align best with the other, the reference first.

    Also return the number of optional words that were omitted.
    """
    if not any(map(_has_alternatives, (*reference, *hypothesis))):
        return reference, hypothesis, 0
    resolved: dict[int, Segment] = {}
    omitted_count = 0
    for pair in iter_channel_pairs(reference, hypothesis):
        for side, other_side in (pair, pair[::-1]):
            if any(map(_has_alternatives, side)):
                other_text = " ".join(resolved.get(id(segment), segment).text for segment in other_side)
                segments, count = _resolve_side(side, normalize_words(other_text, language), language)
                resolved.update(zip(map(id, side), segments, strict=True))
                omitted_count += count
    reference, hypothesis = ([resolved.get(id(item), item) for item in side] for side in (reference, hypothesis))
    return reference, hypothesis, omitted_count


def _has_alternatives(segment: Segment) -> bool:
    return isinstance(segment, MarkedSegment) and any(len(token.alternatives) > 1 for token in segment.tokens)


def _resolve_side(segments: list[Segment], target: list[str], language: str) -> tuple[list[Segment], int]:
    slots = [(index, slot) for index, segment in enumerate(segments) for slot in _iter_slots(segment)]
    options = [
        [(normalize_words(text, language), len(normalize_words(omitted, language))) for text, omitted in slot]
        for _, slot in slots
    ]
    texts: list[list[str]] = [[] for _ in segments]
    omitted_count = 0
    for (index, slot), slot_options, choice in zip(slots, options, choose_alternatives(options, target), strict=True):
        texts[index] += slot[choice].text.split()
        omitted_count += slot_options[choice][1]
    return [replace(item, text=" ".join(text)) for item, text in zip(segments, texts, strict=True)], omitted_count


def _iter_slots(segment: Segment) -> Iterator[tuple[Alternative, ...]]:
    """Yield each token's alternatives. Adjacent plain words are joined, since numbers are normalized in context."""
    for is_plain, tokens in groupby(_get_tokens(segment), key=lambda token: len(token.alternatives) == 1):
        if is_plain:
            yield (Alternative(" ".join(token.alternatives[0].text for token in tokens)),)
        else:
            yield from (token.alternatives for token in tokens)


def choose_alternatives(slots: Sequence[Sequence[tuple[Sequence[str], int]]], target: Sequence[str]) -> list[int]:
    """Return the index of one (words, omitted word count) option per slot, for the cheapest alignment with `target`.

    A forward pass stores the costs of aligning with each prefix of `target` before every slot that has a choice. A
    backward pass then fixes each choice against the suffix that it has already fixed.
    """
    word_ids = {word: index for index, word in enumerate(target)}
    target_ids = np.array([word_ids[word] for word in target], np.int32)
    gap_costs = _GAP_COST * np.arange(len(target) + 1, dtype=np.int32)

    def extend_costs(costs: _Costs, option: tuple[Sequence[str], int], direction: int) -> _Costs:
        for word in option[0][::direction]:
            substituted = costs[:-1] + np.int32(_SUBSTITUTION_COST) * (
                target_ids[::direction] != word_ids.get(word, -1)
            )
            costs = costs + _GAP_COST
            np.minimum(costs[1:], substituted, out=costs[1:])
            costs = np.minimum.accumulate(costs - gap_costs) + gap_costs
        return costs + _OMISSION_COST * option[1]

    prefix_costs, costs = {}, gap_costs
    for index, options in enumerate(slots):
        if len(options) > 1:
            prefix_costs[index] = costs
        costs = np.minimum.reduce([extend_costs(costs, option, 1) for option in options])
    choices, costs = [0] * len(slots), gap_costs
    for index in reversed(range(len(slots))):
        candidates = [extend_costs(costs, option, -1) for option in slots[index]]
        if index in prefix_costs:
            choices[index] = int(np.argmin([(prefix_costs[index] + suffix[::-1]).min() for suffix in candidates]))
        costs = candidates[choices[index]]
    return choices
