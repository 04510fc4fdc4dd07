"""One epoch's batches: clips are split at random sentence boundaries, grouped by length and augmented."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rolecall.asr.tokenizer import Tokenizer
from rolecall.refinement.augmentation import SUBSAMPLING_FACTOR, augment_features, sample_speed_factor
from rolecall.refinement.targets import Target
from rolecall.utils.arrays import Floats, Ints

_MAX_BATCH_ROWS = 1200
"""Feature rows, including padding: 12 s. A longer sample is a batch of its own."""
_MIN_PAUSE_FRAMES = 6
"""Encoder frames between the words on either side of a split."""
_MAX_PREROLL_FRAMES = 5
_MIN_SENTENCE_FRAMES = 12


class TrainingSample(NamedTuple):
    features: Floats
    target: Target


def generate_batches(
    samples: Sequence[TrainingSample], tokenizer: Tokenizer, rng: np.random.Generator
) -> Iterator[list[TrainingSample]]:
    """The teacher decoded each sentence in context, so the student gains most from training on it in isolation."""
    segments = []
    for sample in samples:
        starts = find_sentence_starts(sample.target, tokenizer)
        segments += split_sample(sample, starts[rng.random(len(starts)) < rng.random() ** 0.5])
    batches: list[list[TrainingSample]] = []
    for segment in sorted(segments, key=lambda segment: len(segment.features)):
        if not batches or (len(batches[-1]) + 1) * len(segment.features) > _MAX_BATCH_ROWS:
            batches.append([])
        batches[-1].append(segment)
    for index in rng.permutation(len(batches)):
        speed_factor = sample_speed_factor(batches[index][-1].features, rng)
        yield [
            TrainingSample(augment_features(features, speed_factor, rng), target.rescale_frames(speed_factor))
            for features, target in batches[index]
        ]


def find_sentence_starts(target: Target, tokenizer: Tokenizer) -> Ints:
    """Return the indices of the tokens, other than the first, that start a sentence after a pause."""
    starts, previous_frame = [], 0
    for index in range(2, len(target.tokens)):
        follows_punctuation = tokenizer.pieces[target.tokens[index - 1]] in (".", "?", "!")
        follows_pause = target.frames[index] - target.frames[index - 2] >= _MIN_PAUSE_FRAMES
        if follows_punctuation and follows_pause and target.frames[index] - previous_frame >= _MIN_SENTENCE_FRAMES:
            starts.append(index)
            previous_frame = target.frames[index]
    return np.array(starts, np.int64)


def split_sample(sample: TrainingSample, starts: Ints) -> list[TrainingSample]:
    """Split shortly before the token indices `starts`. Each segment is renormalised, like a separate window."""
    features, target = sample
    preroll = np.minimum((target.frames[starts] - target.frames[starts - 2]) // 2, _MAX_PREROLL_FRAMES)
    edges = [0, *(target.frames[starts] - preroll).tolist(), -(-len(features) // SUBSAMPLING_FACTOR)]
    segments = []
    for (first_token, end_token), (start, end) in zip(
        pairwise([0, *starts.tolist(), len(target.tokens)]), pairwise(edges), strict=True
    ):
        rows = features[start * SUBSAMPLING_FACTOR : end * SUBSAMPLING_FACTOR].astype(np.float32)
        token_range = slice(first_token, end_token)
        segment_target = Target(
            target.tokens[token_range],
            target.frames[token_range] - start,
            target.token_weights[token_range],
            target.blank_weights[first_token : end_token + 1],
        )
        segments.append(TrainingSample((rows - rows.mean(axis=0)) / (rows.std(axis=0) + 1e-5), segment_target))
    return segments
