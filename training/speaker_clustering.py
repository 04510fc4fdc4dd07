"""Fit the two weight vectors of `ClusteringConfig` on the tuning speakers, and print them.

    python -m training.speaker_clustering

The examples are the pairs of clusters that the hierarchy merges near the true speaker count. Since the weights decide
which pairs those are, the fit is repeated.
"""

import pickle
from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from corpora import loaders
from rolecall.asr import FRAME_SECONDS, ParakeetModel
from rolecall.audio import SAMPLE_RATE, open_recording
from rolecall.diarization import NeuralDiarizer, analyze_recording, load_embedding_model
from rolecall.diarization.assignment import compute_segment_embeddings
from rolecall.diarization.clustering import ClusteringConfig, SegmentEmbeddings, build_hierarchy, compute_pair_features
from rolecall.diarization.frames import to_mask
from rolecall.diarization.ward import sum_by_label
from rolecall.utils.spill import SpillFile

SAMPLE_WEIGHTS = {"meeting": 12, "excerpt": 1.5, "call": 1, "side": 0.25, "panel": 2}
EXCERPT_SECONDS = (60, 150, 400)
PANELS = [("librispeech-test", 8, 2)] * 14 + [("librispeech-test", count, 3) for count in (1, 1, 2, 3, 5, 6, 7, 8)]
PANELS += [("speechocean", count, round_count) for count in (1, 6, 8, 10, 12) for round_count in (3, 4)]
PANELS += [("bank-calls", count, round_count) for count in (3, 6, 8, 10, 12) for round_count in (2, 2, 3)]
"""The corpus, the number of speakers and the number of turns of each, for discussions spliced from single speakers."""
MIN_PURITY = 0.6


@dataclass(frozen=True)
class ClusteringExample:
    kind: str
    segments: SegmentEmbeddings
    reference_seconds: np.ndarray
    """(segments, speakers)"""


def load_turns(corpus, speaker, round_count, rng):
    """Return `round_count` turns of a few seconds, from one recording session of `speaker`."""
    if corpus == "bank-calls":
        sides = [side for side in loaders.list_call_sides("tune") if side[2] == speaker]
        call, channel, _ = max(sides, key=lambda side: rng.random() - side[1])
        samples = loaders.load_audio(loaders.get_audio_path(corpus, call["session_id"]), "stereo")[channel]
        intervals = loaders.list_intervals(loaders.load_entries(corpus)[call["session_id"]], speaker)
        speech = np.concatenate(
            [samples[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)] for start, end in intervals]
        )
        return np.array_split(speech[: 5 * round_count * SAMPLE_RATE], round_count)
    recorded = loaders.load_utterance_samples(corpus, speaker)
    chapter = recorded[rng.integers(len(recorded))][0].get("chapter")
    clips = [samples for entry, samples in recorded if entry.get("chapter") == chapter]
    indices = rng.permutation(max(len(clips), round_count))[:round_count] % len(clips)
    return [clips[index][: round(SAMPLE_RATE * rng.uniform(3, 6.5))] for index in indices]


def splice_panel(corpus, speaker_count, round_count, seed):
    """Return the samples of a discussion, and each speaker's intervals."""
    rng = np.random.default_rng(seed)
    pool = sorted(loaders.TUNING_CALLERS) if corpus == "bank-calls" else loaders.list_sessions(corpus, "tune")
    turns = [load_turns(corpus, speaker, round_count, rng) for speaker in rng.permutation(pool)[:speaker_count]]
    clips, intervals, time = [], [[] for _ in turns], 0.0
    for round_index in range(round_count):
        for speaker in rng.permutation(speaker_count):
            samples = turns[speaker][round_index]
            clips.append(np.pad(samples * 0.05 / samples.std(), (0, SAMPLE_RATE // 2)))
            intervals[speaker].append((time, time + len(samples) / SAMPLE_RATE))
            time += len(clips[-1]) / SAMPLE_RATE
    return np.concatenate(clips), intervals


def list_recordings():
    """Yield the kind, the samples and each speaker's intervals."""
    for seed, panel in enumerate(PANELS):
        yield "panel", *splice_panel(*panel, seed)
    for kind, corpus in (("meeting", "ami-meetings"), ("call", "bank-calls")):
        for session in loaders.list_sessions(corpus, "tune"):
            entries = loaders.load_entries(corpus)[session]
            intervals = [
                loaders.list_intervals(entries, name) for name in sorted({entry["speaker"] for entry in entries})
            ]
            yield kind, loaders.load_audio(loaders.get_audio_path(corpus, session)), intervals
    for call, channel, speaker in loaders.list_call_sides("tune"):
        samples = loaders.load_audio(loaders.get_audio_path("bank-calls", call["session_id"]), "stereo")[channel]
        yield "side", samples, [loaders.list_intervals(loaders.load_entries("bank-calls")[call["session_id"]], speaker)]


def build_examples(kind, analysis, intervals):
    """Yield the example of one recording, and for a meeting also those of its excerpts."""
    segments = compute_segment_embeddings(analysis)
    masks = np.array([to_mask(speaker_intervals, len(analysis.power)) for speaker_intervals in intervals])
    seconds = FRAME_SECONDS * np.array([masks[:, frames].sum(axis=1) for frames in analysis.segments])
    starts = FRAME_SECONDS * np.array([frames[0] for frames in analysis.segments])
    spans = [(kind, 0, np.inf)]
    for length in EXCERPT_SECONDS if kind == "meeting" else ():
        spans += [
            ("excerpt", start, start + length) for start in np.arange(0, starts[-1] - length, max(0.6 * length, 90))
        ]
    is_usable = np.isin(np.arange(len(starts)), NeuralDiarizer().find_usable_segments(segments))
    for label, start, end in spans:
        if len(indices := np.flatnonzero(is_usable & (start <= starts) & (starts < end))) > 1:
            yield ClusteringExample(label, segments.select(indices), seconds[indices])


def extract_examples(recordings):
    recognizer = ParakeetModel()
    for kind, samples, intervals in recordings:
        with open_recording(samples) as recording, SpillFile() as spill:
            for analysis in analyze_recording(recognizer, recording, load_embedding_model(), spill):
                yield from build_examples(kind, analysis, intervals)
                if not (separate := NeuralDiarizer().separate_crowded_turns(analysis)).is_contextual:
                    yield from build_examples(kind, separate, intervals)


def list_merges(example, config):
    """Yield the features of each merge near the true count, and whether it joins two speakers."""
    weights = config.feature_weights if example.segments.is_contextual else config.context_free_weights
    speaker_count = np.count_nonzero(example.reference_seconds.sum(axis=0))
    for partition in build_hierarchy(example.segments, config)[1 : speaker_count + 3]:
        features = compute_pair_features(example.segments, partition.labels, config)
        log_odds = features @ weights + np.diag(np.full(len(features), np.inf))
        pair = np.unravel_index(log_odds.argmin(), log_odds.shape)
        seconds = sum_by_label(example.reference_seconds, partition.labels)[list(pair)]
        speech_seconds = np.bincount(partition.labels, example.segments.statistics[:, -1])[list(pair)]
        if (seconds.max(axis=1) >= MIN_PURITY * np.maximum(seconds.sum(axis=1), speech_seconds)).all():
            yield features[pair][:-1], np.ptp(seconds.argmax(axis=1)) > 0, SAMPLE_WEIGHTS[example.kind]


def fit_weights(examples, field_name):
    config = ClusteringConfig()
    for _ in range(3):
        merges = [merge for example in examples for merge in list_merges(example, config)]
        regression = LogisticRegression(alpha=0.3, max_iter=2_000).fit(*map(np.array, zip(*merges, strict=True)))
        config = replace(config, **{field_name: tuple(np.append(regression.coef_, regression.intercept_).round(2))})
    return getattr(config, field_name)


def main():
    path = loaders.WORK_DIRECTORY / "speaker-clustering-examples.pickle"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(list(extract_examples(list_recordings()))))
    examples = pickle.loads(path.read_bytes())
    for field_name, is_contextual in (("feature_weights", True), ("context_free_weights", False)):
        subset = [example for example in examples if example.segments.is_contextual == is_contextual]
        print(field_name, *fit_weights(subset, field_name))


if __name__ == "__main__":
    main()
