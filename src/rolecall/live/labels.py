"""Carrying the live speaker labels over to the closed transcript."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import numpy as np
import scipy

from rolecall.transcript import Transcript, Turn

_NUMBERED_LABEL = re.compile(r"Speaker \d+")


def align_speaker_labels(transcript: Transcript, live_turns: Sequence[Turn]) -> Transcript:
    """Give each numbered speaker the live label with which they share the most time, or else an unused number."""
    labels = [speaker.name for speaker in transcript.speakers if _NUMBERED_LABEL.fullmatch(speaker.name)]
    live_labels = list(dict.fromkeys(turn.speaker for turn in live_turns))
    if not labels or not live_labels:
        return transcript
    rows = [(turn.start, turn.end, turn.channel, live_labels.index(turn.speaker)) for turn in live_turns]
    starts, ends, channels, columns = np.array(rows).T
    overlaps = np.zeros((len(labels), len(live_labels)))
    for turn in transcript.turns:
        if turn.speaker in labels:
            seconds = (np.minimum(ends, turn.end) - np.maximum(starts, turn.start)).clip(0) * (channels == turn.channel)
            np.add.at(overlaps[labels.index(turn.speaker)], columns.astype(np.intp), seconds)
    pairs = zip(*scipy.optimize.linear_sum_assignment(overlaps, maximize=True), strict=True)
    names = {labels[row]: live_labels[column] for row, column in pairs if overlaps[row, column]}
    unused = (label for number in count(1) if (label := f"Speaker {number}") not in live_labels)
    names = {label: names.get(label) or next(unused) for label in labels}
    return replace(
        transcript,
        turns=tuple(replace(turn, speaker=names.get(turn.speaker, turn.speaker)) for turn in transcript.turns),
        speakers=tuple(replace(speaker, name=names.get(speaker.name, speaker.name)) for speaker in transcript.speakers),
    )
