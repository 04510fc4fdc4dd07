"""Building the student's target from a reference transcript or a pseudo-label."""

from collections.abc import Sequence

import numpy as np

from rolecall.asr import FRAME_SECONDS, DecodedWindow, ParakeetModel
from rolecall.asr.alignment.anchors import AlignedWord, anchor_words
from rolecall.asr.alignment.viterbi import force_align
from rolecall.errors import FormatError
from rolecall.refinement.targets import Target
from rolecall.refinement.voting import TokenizedWord, extract_tokenized_words
from rolecall.transcript import Segment

_MIN_CONFIDENCE = 0.4
_PSEUDO_LABEL_BLANK_WEIGHT, _REFERENCE_BLANK_WEIGHT = 0.2, 0.5
"""With a blank weight of 1, the student learns to delete words."""
_WEIGHT_RAMP = (-14.0, -8.0)
"""Between these log probabilities a reference token's weight rises from 0 to 1. Below them it was not spoken."""
_CASE_MISMATCH_SCORE = -3.0
"""A correctly recognised word with a lower log probability, given the reference history, differs only in case."""
_MAX_MATCH_DISTANCE_FRAMES = 4
"""A recognised token further from every reference token belongs to speech that the transcript omits."""


def build_pseudo_label_target(words: Sequence[TokenizedWord]) -> Target | None:
    """Low-confidence words give the predictor its context, but they and their adjacent blanks have weight 0."""
    if not any(word.confidence >= _MIN_CONFIDENCE for word in words):
        return None
    token_weights = np.array([word.confidence >= _MIN_CONFIDENCE for word in words for _ in word.tokens], np.float32)
    frames = np.maximum.accumulate(np.concatenate([word.frames for word in words]))
    blank_weights = _PSEUDO_LABEL_BLANK_WEIGHT * np.minimum(np.append(1, token_weights), np.append(token_weights, 1))
    return Target(np.concatenate([word.tokens for word in words]), frames, token_weights, blank_weights)


def build_reference_target(recognizer: ParakeetModel, window: DecodedWindow, text: str) -> Target | None:
    """Align `text`, in the recogniser's style, with a `window` that starts at time 0. Return None if that fails."""
    try:
        (reference,) = anchor_words([window], [Segment("", "", text)], recognizer.tokenizer)
    except FormatError:
        return None
    if not reference:
        return None
    hypothesis = extract_tokenized_words(window.lattice)
    match_indices = [_find_matching_word(hypothesis, word) for word in reference]
    reference = _copy_punctuation(recognizer, reference, match_indices, hypothesis)
    encoder_frames = window.encoder_output.final.read().astype(np.float32)
    tokens = np.concatenate([word.tokens for word in reference])
    times = np.concatenate([word.bounds for word in reference])
    bounds = np.rint(times / FRAME_SECONDS).clip(0, len(encoder_frames) - 1).astype(int)
    earliest = np.maximum.accumulate(bounds[:, 0])
    latest = np.maximum.accumulate(np.maximum(bounds[:, 1], earliest))
    frames, scores = force_align(recognizer, encoder_frames, tokens, earliest, latest)

    is_correct = np.repeat([index is not None for index in match_indices], [len(word.tokens) for word in reference])
    token_weights = np.where(is_correct, scores > _CASE_MISMATCH_SCORE, np.interp(scores, _WEIGHT_RAMP, (0, 1)))
    blank_weights = _REFERENCE_BLANK_WEIGHT * np.minimum(np.append(1, token_weights), np.append(token_weights, 1))
    for word in hypothesis:
        if np.abs(frames - word.frames[0]).min() > _MAX_MATCH_DISTANCE_FRAMES:
            blank_weights[np.searchsorted(frames, word.frames[0])] = 0
    return Target(tokens, frames, token_weights, blank_weights)


def _find_matching_word(hypothesis: Sequence[TokenizedWord], word: AlignedWord) -> int | None:
    """Return the index in `hypothesis` of the reference `word`, or None if it was misrecognised."""
    frame = round(float(word.bounds[0].mean()) / FRAME_SECONDS)
    matches = (
        candidate.frames[0] == frame and np.array_equal(candidate.tokens, word.tokens) for candidate in hypothesis
    )
    return next((index for index, is_match in enumerate(matches) if is_match), None)


def _copy_punctuation(
    recognizer: ParakeetModel,
    reference: list[AlignedWord],
    match_indices: list[int | None],
    hypothesis: Sequence[TokenizedWord],
) -> list[AlignedWord]:
    """Give a misrecognised word the punctuation decoded there, or the student would unlearn punctuation."""
    words = list(reference)
    for index, next_match in enumerate([*match_indices[1:], len(hypothesis)]):
        if next_match and recognizer.tokenizer.is_spoken[reference[index].tokens[-1]]:
            punctuation = hypothesis[next_match - 1].tokens[-1]
            if not recognizer.tokenizer.is_spoken[punctuation]:
                word = reference[index]
                latest_time = float(reference[index + 1].bounds[0, 0]) if index + 1 < len(reference) else 1e3
                bounds = np.vstack([word.bounds, [word.bounds[-1, 0], latest_time]])
                words[index] = word._replace(tokens=np.append(word.tokens, punctuation), bounds=bounds)
    return words
