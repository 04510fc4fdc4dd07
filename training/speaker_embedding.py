"""Rebuild the packaged speaker embedding model, src/rolecall/diarization/voices.npz.

    python -m training.speaker_embedding

It reads the "train" speakers of the read corpora and the "tune" speakers of the real conversations.
`mean`, `projection` and `portable` define the space in which libraries store voices, and are carried over unchanged.
"""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import linalg, sparse
from sklearn.linear_model import LogisticRegression

from corpora import loaders
from rolecall.asr import ParakeetModel
from rolecall.asr.dimensions import ENCODER_DIM, FRAME_SECONDS
from rolecall.audio import SAMPLE_RATE, open_recording
from rolecall.diarization import analyze_recording
from rolecall.diarization.embedding import (
    WEIGHTS_PATH,
    compute_frame_features,
    compute_speech_weights,
    normalize_rows,
)
from rolecall.diarization.frames import to_mask
from rolecall.diarization.identification import MIN_SPEECH_SECONDS, compute_trial_features
from rolecall.diarization.spectrum import BAND_COUNT, FEATURE_COUNT
from rolecall.utils.spill import SpillFile
from training.voice_simulation import AcousticScene, SimulatedSpeaker, load_speech, simulate_window

SPEED_FACTORS = (0.88, 1.0, 1.13)
TURNS_PER_SESSION = 5
UNIT_FRAMES = 25
CLUSTERING_DIMENSIONS = 80
RIDGE = 0.1 / np.repeat([1, 2.5, 1.25], [ENCODER_DIM, BAND_COUNT, FEATURE_COUNT - BAND_COUNT]) ** 2
"""For the encoder's features, the bands, and pitch and loudness."""
CHANNEL_WEIGHT, REAL_SPEECH_WEIGHT = 0.5, 0.3
VARIANCE_KNEE = 16
"""Directions that separate speakers more than this are flattened, so that pitch does not dominate the cosine."""
PITCH_FEATURES = slice(ENCODER_DIM + BAND_COUNT, -2)
WHITENING_RIDGE = 2.0
SIMULATED_COHORT_SIZE, COHORT_SIDES_PER_CALLER = 600, 8
FOLD_COUNT = 3


def simulate_turns(recognizer):
    """Return each simulated turn's mean features, seconds, voice and session. Every voice is in two sessions."""
    names = ("librispeech-train", "speechocean", "common-voice")
    speech = [
        load_speech(name, speaker_id)[: 60 * SAMPLE_RATE]
        for name in names
        for speaker_id in loaders.list_sessions(name, "train")
    ]
    voices = [
        SimulatedSpeaker(clip, factor) for clip in speech if len(clip) >= 5.5 * SAMPLE_RATE for factor in SPEED_FACTORS
    ]
    rng, groups = np.random.default_rng(0), []
    for _ in range(2):
        order = rng.permutation(len(voices))
        boundaries = np.cumsum(rng.choice([1, 2, 2, 3, 3, 4, 5], len(voices)))
        groups += np.split(order, boundaries[boundaries < len(voices)])

    def simulate_session(session):
        group, rng = groups[session], np.random.default_rng(session)
        scene, sequence = AcousticScene(len(group), rng), np.repeat(np.arange(len(group)), TURNS_PER_SESSION)
        sequence = sequence[np.argsort(sequence * rng.uniform(0, 0.8) + rng.normal(size=len(sequence)))]
        rows = []
        for speaker_indices in np.array_split(sequence, 2):
            samples, turns = simulate_window([voices[index] for index in group], speaker_indices, scene, rng)
            samples *= 0.02 / samples.std()
            features = compute_frame_features(recognizer.lower(samples), samples)
            weights = FRAME_SECONDS * compute_speech_weights(samples, len(features))
            for start, end, index in turns:
                frames = slice(round(start / FRAME_SECONDS), round(end / FRAME_SECONDS))
                rows.append((*average_frames(features, weights, frames), group[index], session))
        return rows

    with ThreadPoolExecutor(2) as pool:
        return to_columns(row for rows in pool.map(simulate_session, range(len(groups))) for row in rows)


class FeatureExtractor:
    """An embedding model that returns the frame features themselves."""

    is_calibrated = True

    def embed_frames(self, intermediate, samples, boundaries):
        return compute_frame_features(intermediate, samples), intermediate[:, :1]


def extract_real_units(recognizer):
    """Return the mean features, seconds, speaker and session of 2 s units of the tuning meetings and mono calls."""
    rows = []
    for corpus in ("ami-meetings", "bank-calls"):
        for session in loaders.list_sessions(corpus, "tune"):
            samples = loaders.load_audio(loaders.get_audio_path(corpus, session))
            for speaker, features, weights in extract_speaker_frames(recognizer, samples, corpus, session):
                for first in range(0, len(features) - UNIT_FRAMES + 1, UNIT_FRAMES):
                    rows.append(
                        (*average_frames(features, weights, slice(first, first + UNIT_FRAMES)), speaker, session)
                    )
    return to_columns(rows)


def extract_call_sides(recognizer):
    """Return the mean features, seconds, speaker and session of each side of a tuning caller."""
    rows = []
    for call, channel, _ in loaders.list_call_sides("tune"):
        session = call["session_id"]
        samples = loaders.load_audio(loaders.get_audio_path("bank-calls", session), "stereo")[channel]
        for speaker, features, weights in extract_speaker_frames(recognizer, samples, "bank-calls", session, channel):
            if weights.sum() >= MIN_SPEECH_SECONDS:
                rows.append((*average_frames(features, weights, slice(None)), speaker, session))
    return to_columns(rows)


def extract_speaker_frames(recognizer, samples, corpus, session, channel=None):
    """Yield each reference speaker, with the features and the seconds of the frames in which only they speak."""
    entries = [entry for entry in loaders.load_entries(corpus)[session] if channel in (None, entry.get("channel"))]
    with open_recording(samples) as recording, SpillFile() as spill:
        analyses = analyze_recording(recognizer, recording, FeatureExtractor(), spill)
    for analysis in analyses:
        masks = {
            speaker: to_mask(loaders.list_intervals(entries, speaker), len(analysis.power))
            for speaker in sorted({entry["speaker"] for entry in entries})
        }
        is_single = (sum(masks.values()) == 1) & (np.abs(analysis.segmentation.count_speakers() - 1) < 0.4)
        for speaker, mask in masks.items():
            rows = (mask & is_single)[analysis.frames]
            yield speaker, analysis.embeddings[rows].astype(np.float32), FRAME_SECONDS * analysis.speech_weights[rows]


def average_frames(features, weights, frames):
    return np.average(features[frames], axis=0, weights=weights[frames]), weights[frames].sum()


def to_columns(rows):
    return tuple(map(np.array, zip(*rows, strict=True)))


def compute_class_means(rows, weights, *labels):
    """Return the weighted mean of each row's class, row for row. A class is a combination of `labels`."""
    classes = np.unique(np.column_stack(labels), axis=0, return_inverse=True)[1]
    members = sparse.csr_array((weights, (classes, np.arange(len(rows)))))
    return (members @ rows / members.sum(axis=1)[:, None])[classes]


def compute_covariance(rows, weights):
    return (rows.T * (weights / weights.sum())) @ rows


def estimate_clustering_projection(simulated, real):
    """Linear discriminant analysis: the directions that separate the speakers of one session."""
    features, seconds, voices, sessions = simulated
    mean, deviation = features.mean(axis=0), features.std(axis=0)
    deviation[PITCH_FEATURES] = deviation[PITCH_FEATURES].max()  # or a rare pitch would count for too much
    rows, real_rows = (features - mean) / deviation, (real[0] - mean) / deviation
    voice_means = compute_class_means(rows, seconds, voices)
    session_means = compute_class_means(rows, seconds, voices, sessions)
    within = compute_covariance(rows - session_means, seconds)
    within += CHANNEL_WEIGHT * compute_covariance(session_means - voice_means, seconds)
    real_within = compute_covariance(real_rows - compute_class_means(real_rows, *real[1:]), real[1])
    within += REAL_SPEECH_WEIGHT * (real_within - within) + np.diag(RIDGE)
    between = (compute_covariance(session_means, seconds) + compute_covariance(voice_means, seconds)) / 2
    variances, directions = linalg.eigh(between, within)
    projection = (directions / np.sqrt(1 + variances / VARIANCE_KNEE))[:, ::-1][:, :CLUSTERING_DIMENSIONS]
    return {"clustering_mean": mean, "clustering_projection": projection / deviation[:, None]}


def estimate_backend(simulated_voices, sides, seconds, speakers):
    """Return the whitening of a caller's variation between calls, and a cohort of simulated and real voices."""
    weights = seconds / np.sqrt([(speakers == speaker).sum() for speaker in speakers])
    variances, directions = linalg.eigh(
        compute_covariance(sides - compute_class_means(sides, weights, speakers), weights)
    )
    whitening = directions / np.sqrt(variances / variances.mean() + WHITENING_RIDGE)
    rng = np.random.default_rng(0)
    real = [rng.permutation(sides[speakers == speaker])[:COHORT_SIDES_PER_CALLER] for speaker in np.unique(speakers)]
    cohort = np.vstack([rng.permutation(simulated_voices)[:SIMULATED_COHORT_SIZE], *real])
    return whitening, normalize_rows(cohort @ whitening)


def estimate_identification(simulated, call_sides, stored_space):
    """The calibration is fitted on callers whom the whitening and the cohort of their fold have not seen."""
    to_stored = stored_space["projection"].astype(np.float32) @ stored_space["portable"].astype(np.float32)
    session_means = np.unique(compute_class_means(*simulated), axis=0)
    simulated_voices = (session_means - stored_space["mean"]) @ to_stored
    features, seconds, speakers, _ = call_sides
    sides = (features - stored_space["mean"]) @ to_stored
    statistics = np.column_stack([sides * seconds[:, None], seconds])
    by_frequency = sorted(np.unique(speakers), key=lambda speaker: -(speakers == speaker).sum())
    folds = np.array([by_frequency.index(speaker) % FOLD_COUNT for speaker in speakers])
    rng, trials, is_target = np.random.default_rng(0), [], []
    for fold in range(FOLD_COUNT):
        backend = estimate_backend(simulated_voices, *(column[folds != fold] for column in (sides, seconds, speakers)))
        for speaker in np.unique(speakers[folds == fold]):
            speaker_sides = np.flatnonzero(speakers == speaker)
            for call_count in (count for count in (1, 1, 2, 2, 2, 4, 12) if count < len(speaker_sides)):
                enrollment = speaker_sides[rng.integers(len(speaker_sides) - call_count + 1) :][:call_count]
                tests = np.setdiff1d(np.flatnonzero(folds == fold), enrollment)
                trials.append(compute_trial_features(statistics[enrollment].sum(axis=0), statistics[tests], *backend))
                is_target.append(speakers[tests] == speaker)
    regression = LogisticRegression(alpha=1e-7, class_weight="balanced", max_iter=10_000, tol=1e-7)
    regression.fit(np.vstack(trials)[:, :-1], np.concatenate(is_target))
    whitening, cohort = estimate_backend(simulated_voices, sides, seconds, speakers)
    return {"whitening": whitening, "cohort": cohort, "calibration": np.append(regression.coef_, regression.intercept_)}


def load_or_extract(extract):
    path = loaders.WORK_DIRECTORY / "speaker-embedding" / f"{extract.__name__}.pickle"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(extract(ParakeetModel())))
    return pickle.loads(path.read_bytes())


def main():
    simulated, real_units, call_sides = map(load_or_extract, (simulate_turns, extract_real_units, extract_call_sides))
    with np.load(WEIGHTS_PATH) as arrays:
        stored_space = {name: arrays[name] for name in ("mean", "projection", "portable")}
    model = stored_space | estimate_clustering_projection(simulated, real_units)
    model |= estimate_identification(simulated, call_sides, stored_space)
    print("calibration:", model["calibration"])
    np.savez(WEIGHTS_PATH, **{name: array.astype(np.float16) for name, array in model.items()})


if __name__ == "__main__":
    main()
