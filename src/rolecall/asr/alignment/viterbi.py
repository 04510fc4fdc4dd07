"""Forced alignment of a reference transcript, with or without times, case or punctuation.

Correctly recognized words are anchors: they keep their tokens and stay near their frames. The other words are
tokenized in the model's style and aligned between the anchors by Viterbi search, so the cost is linear in the length.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rolecall.asr.alignment.anchors import AlignedWord, DecodedSpan, anchor_words
from rolecall.asr.dimensions import DURATION_COUNT, FRAME_SECONDS, JOINT_DIM, STATE_DIM
from rolecall.asr.protocols import Transducer
from rolecall.asr.records import DecodedWindow, EncoderOutput
from rolecall.lattice.building import compute_offsets, from_words
from rolecall.lattice.graph import Lattice
from rolecall.transcript import Segment, Word
from rolecall.utils.arrays import Floats, Ints

_MIN_STEP_SCORE = -30.0
"""Limits a step's cost, so that speech missing from the transcript does not displace the adjacent words."""


def align_transcript(
    transducer: Transducer, windows: Sequence[DecodedSpan], transcript: str | Sequence[Segment]
) -> list[DecodedWindow]:
    """Return each of one recording's `windows` with a one-path lattice of its words from `transcript`.

    If every segment has a start time, speech outside the segments is excluded. An arc's `acoustic` is the log
    probability of its tokens. Raises FormatError if `transcript` does not match the speech.
    """
    segments = [Segment("", "", transcript)] if isinstance(transcript, str) else transcript
    anchored_words = anchor_words(windows, segments, transducer.tokenizer)
    return [
        DecodedWindow(window.encoder_output, _align_window(transducer, window.encoder_output, words))
        for window, words in zip(windows, anchored_words, strict=True)
    ]


def force_align(
    transducer: Transducer, encoder_frames: Floats, tokens: Ints, first: Ints, last: Ints
) -> tuple[Ints, Floats]:
    """Return the frame and log probability of each of `tokens` on the Viterbi path.

    `encoder_frames` is (frames, JOINT_DIM). Token `i` is emitted in frames `first[i]` to `last[i]` inclusive.
    Both bounds must be non-decreasing.
    """
    frame_count, mask = len(encoder_frames), transducer.tokenizer.get_logit_mask(None)
    state = np.zeros((1, STATE_DIM), np.float32)
    viterbi_scores = np.full(frame_count + DURATION_COUNT, -np.inf)  # by frame, for the tokens so far
    viterbi_scores[max(first[0] - DURATION_COUNT, 0) : first[0] + 1] = 0
    emission_frames = np.zeros((len(tokens), len(viterbi_scores)), np.int64)  # by token and next frame
    scores = np.zeros((len(tokens), frame_count))
    for index, token in enumerate(tokens):
        previous_token = tokens[index - 1] if index else transducer.tokenizer.blank
        state = transducer.predict(np.array([previous_token], np.int64), state)
        start_frame, end_frame = int(np.argmax(viterbi_scores > -np.inf)), int(last[index]) + 1
        token_scores, durations = transducer.join(encoder_frames[start_frame:end_frame] + state[:, :JOINT_DIM], mask)
        scores[index, start_frame:end_frame] = token_scores[:, token]
        step_scores = np.maximum(token_scores[:, [-1, token], None] + durations[:, None], _MIN_STEP_SCORE)
        origins = _apply_blanks(viterbi_scores, step_scores[:, 0], start_frame)
        if index:
            emission_frames[index - 1] = emission_frames[index - 1, origins]
        min_frame = max(int(first[index]), start_frame)
        viterbi_scores, emission_frames[index] = _apply_token(viterbi_scores, step_scores[:, 1], start_frame, min_frame)
    frames = np.zeros(len(tokens), np.int64)
    frame = int(np.argmax(viterbi_scores))
    for index in reversed(range(len(tokens))):
        frames[index] = frame = emission_frames[index, frame]
    return frames, scores[np.arange(len(tokens)), frames]


def _apply_blanks(viterbi_scores: Floats, blank_scores: Floats, start_frame: int) -> Ints:
    """Propagate `viterbi_scores` through blanks, in place. Return the first frame of each frame's blank run."""
    origins = np.arange(len(viterbi_scores))
    for frame, duration_scores in enumerate(blank_scores.tolist(), start_frame):
        for duration in range(1, DURATION_COUNT):
            if (score := viterbi_scores[frame] + duration_scores[duration]) > viterbi_scores[frame + duration]:
                viterbi_scores[frame + duration], origins[frame + duration] = score, origins[frame]
    return origins


def _apply_token(viterbi_scores: Floats, step_scores: Floats, start_frame: int, first: int) -> tuple[Floats, Ints]:
    """Return, by next frame, the best score after one token and its frame. `step_scores` starts at `start_frame`."""
    frames = np.arange(first, start_frame + len(step_scores))
    next_scores = np.full((DURATION_COUNT, len(viterbi_scores)), -np.inf)
    for duration in range(DURATION_COUNT):
        next_scores[duration, frames + duration] = viterbi_scores[frames] + step_scores[frames - start_frame, duration]
    return next_scores.max(axis=0), np.arange(len(viterbi_scores)) - next_scores.argmax(axis=0)


def _align_window(transducer: Transducer, window: EncoderOutput, words: list[AlignedWord]) -> Lattice:
    if not words:
        return from_words(())
    final = window.final.read().astype(np.float32)
    tokens = np.concatenate([word.tokens for word in words])
    bounds = np.concatenate([word.bounds for word in words])
    bounds = np.rint(window.timeline.to_offsets(bounds) / FRAME_SECONDS).clip(0, len(final) - 1).astype(np.int64)
    first = np.maximum.accumulate(bounds[:, 0])
    last = np.maximum.accumulate(np.maximum(bounds[:, 1], first))
    frames, scores = force_align(transducer, final, tokens, first, last)
    offsets = compute_offsets(np.array([len(word.tokens) for word in words]))
    start_frames, end_frames = frames[offsets[:-1]], frames[offsets[1:] - 1] + 1
    starts, ends = window.timeline.to_spans(FRAME_SECONDS * start_frames, FRAME_SECONDS * end_frames)
    path = from_words([Word(word.text, *times) for word, *times in zip(words, starts, ends, strict=True)])
    return replace(
        path,
        acoustic=np.add.reduceat(scores, offsets[:-1]),
        offsets=offsets,
        tokens=tokens.astype(np.int32),
        frames=frames.astype(np.int32),
    )
