"""Selecting the speech that is safe to learn from: not overlapped, and not masked."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from rolecall.asr.utterance import Utterance
from rolecall.audio import Recording
from rolecall.audio.timeline import Interval
from rolecall.diarization import EmbeddingModel, SpeakerEmbedding, embed_speaker
from rolecall.lattice import EPSILON, best_path, cut
from rolecall.redaction import is_masked, masked_spans
from rolecall.transcript import BACKGROUND, Transcript, Turn
from rolecall.utils.intervals import merge_intervals

_OVERLAP_MARGIN_SECONDS = 0.2
"""Added around other speech, since word times are inexact and speakers overlap at turn changes."""


def list_overlap_intervals(other_speech: Iterable[Utterance | Turn]) -> list[Interval]:
    """Return the padded intervals of `other_speech` on all channels. Overlap and crosstalk occur only there."""
    intervals = (part.intervals if isinstance(part, Turn) else [(part.start, part.end)] for part in other_speech)
    return merge_intervals(
        (start - _OVERLAP_MARGIN_SECONDS, end + _OVERLAP_MARGIN_SECONDS)
        for part_intervals in intervals
        for start, end in part_intervals
    )


def embed_utterances(utterances: Iterable[Utterance], recording: Recording, model: EmbeddingModel) -> SpeakerEmbedding:
    """Embed the speech of `utterances`, reading each window once."""
    windows = groupby(utterances, key=lambda utterance: utterance.encoder_output)
    speech = ((window, merge_intervals((part.start, part.end) for part in group)) for window, group in windows)
    return embed_speaker(speech, recording, model)


def list_masked_intervals(transcript: Transcript) -> list[Interval]:
    """Return the intervals that redaction masked."""
    return masked_spans(transcript) if any(map(is_masked, transcript.words)) else []


def exclude_intervals(utterances: Iterable[Utterance], intervals: Sequence[Interval]) -> list[Utterance]:
    """Return the parts of `utterances` outside `intervals`. A word is assigned by its midpoint."""
    edges = np.array(merge_intervals(intervals)).ravel()
    parts = []
    for utterance in utterances:
        path = best_path(lattice := utterance.lattice)
        path = path[lattice.word[path] != EPSILON]
        region = np.searchsorted(
            edges, (lattice.start[path] + lattice.end[path]) / 2, side="right"
        )  # odd inside an interval
        region = np.maximum.accumulate(region)
        if (region % 2).all():
            continue
        cuts = edges[region[0] : region[-1]].tolist()
        times = [utterance.start, *cuts, utterance.end]
        for offset, part in enumerate(cut(lattice, cuts)):
            if (region[0] + offset) % 2 == 0 and region[0] + offset in region:
                parts.append(replace(utterance, start=times[offset], end=times[offset + 1], lattice=part))
    return parts


def select_solo_speech(utterances: Sequence[Utterance], speakers: Sequence[str]) -> list[Utterance]:
    """Return the speech of `speakers` that no other speaker overlaps."""
    other_speech = [utterance for utterance in utterances if utterance.speaker not in (*speakers, BACKGROUND)]
    speech = [utterance for utterance in utterances if utterance.speaker in speakers]
    return exclude_intervals(speech, list_overlap_intervals(other_speech))
