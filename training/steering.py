"""Estimate the steering shifts that prevent dropped speech: `python -m training.steering`.

Clips are cut from the middle of the training readers' utterances, and encoded with the published weights both in
isolation and in context. The direction is the mean difference between the two for clips that decode to no words,
minus the same difference for the other clips.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from corpora import loaders
from rolecall.asr import FRAME_SECONDS, ParakeetModel, SearchOptions
from rolecall.asr.decoding.search import beam_search
from rolecall.asr.parakeet import convert, graphs, steering
from rolecall.asr.parakeet.checkpoint import WEIGHTS_FILE, fetch_checkpoint
from rolecall.asr.sessions import load_session
from rolecall.audio import SAMPLE_RATE
from rolecall.lattice import best_words

STRENGTHS = {18: 2.0, 19: 1.5, 20: 1.0}
"""By zero-based block, the multiple of its direction to subtract. Tuned on the tuning speakers."""
READER_COUNT, UTTERANCES_PER_READER, CLIPS_PER_UTTERANCE = 20, 2, 2
EDGE_FRAMES = 5
"""Frames at each end of a clip that are left out of the mean."""
FRAME_SAMPLES = round(FRAME_SECONDS * SAMPLE_RATE)


def load_utterances():
    for reader in loaders.list_sessions("librispeech-train", "train")[:READER_COUNT]:
        samples = loaders.load_audio(loaders.get_audio_path("librispeech-train", reader))
        times = [
            (entry["start_time"], entry["end_time"]) for entry in loaders.load_entries("librispeech-train")[reader]
        ]
        for start, end in [(start, end) for start, end in times if 9 < end - start < 15][:UTTERANCES_PER_READER]:
            yield samples[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)]


def estimate_directions(recognizer, upper):
    """Return (blocks, ENCODER_DIM). `upper` is the unsteered upper graph."""

    def encode_and_decode(samples):
        intermediate = recognizer.encode_samples(samples * (0.02 / samples.std()))
        final, *blocks = upper.run(None, {"hidden": intermediate, "window": np.zeros(len(intermediate), np.int64)})
        return np.stack(blocks), best_words(beam_search(recognizer, [final], SearchOptions())[0])

    rng = np.random.default_rng(0)
    differences = {True: [], False: []}
    for samples in load_utterances():
        in_context, words = encode_and_decode(samples)
        for _ in range(CLIPS_PER_UTTERANCE):
            frames = rng.integers(30, 70)
            first = rng.integers(8, in_context.shape[1] - frames - 8)
            isolated, clip_words = encode_and_decode(samples[first * FRAME_SAMPLES : (first + frames) * FRAME_SAMPLES])
            expected_count = sum(
                first <= (word.start + word.end) / 2 / FRAME_SECONDS < first + frames for word in words
            )
            difference = (isolated - in_context[:, first : first + frames])[:, EDGE_FRAMES:-EDGE_FRAMES].mean(axis=1)
            differences[bool(len(clip_words) < 0.3 * expected_count)].append(difference)
    print(f"{len(differences[True])} clips were dropped, and {len(differences[False])} were recognized")
    return np.mean(differences[True], axis=0) - np.mean(differences[False], axis=0)


def main():
    weights = partial(convert.read_tensor, fetch_checkpoint() / WEIGHTS_FILE)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "upper.onnx"
        graphs.build_upper(weights, path, int8=True, output_blocks=STRENGTHS)
        directions = estimate_directions(ParakeetModel(threads=1), load_session(path, threads=1))
    shifts = {}
    for (block, strength), direction in zip(STRENGTHS.items(), directions, strict=True):
        name = f"encoder.layers.{block}.norm_out.bias"
        shifts[name] = np.stack([weights(name), -strength * direction])
    np.savez(steering.SHIFTS_PATH, **shifts)


if __name__ == "__main__":
    main()
