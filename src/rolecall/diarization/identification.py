"""A speaker's embedding over a whole recording, and its comparison with the enrolled voices."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from rolecall.asr import FRAME_SECONDS, LowerOutput
from rolecall.audio import Recording
from rolecall.audio.timeline import Interval
from rolecall.diarization.embedding import EmbeddingModel, compute_speech_weights, load_packaged_model, normalize_rows
from rolecall.utils.arrays import Floats

CONFIDENT_PROBABILITY = 0.9
"""From this match probability a voice's name is printed, and the voice learns from the speech."""
MAX_UNKNOWN_PROBABILITY = 0.1
"""A speaker with a higher match probability may be a stored voice, and is not remembered as a new one."""
MIN_SPEECH_SECONDS = 1.5
"""A speaker with less is not compared."""
COHORT_NEIGHBORS = 20
_SHORTLIST_SIZE = 16
_MAX_ENROLLED_ODDS, _HALF_ODDS_VOICES = 2.5, 10
"""The prior odds that a speaker is enrolled approach the first as the library grows, and are half at the second."""
_UNCALIBRATED_SLOPE, _UNCALIBRATED_OFFSET = 40.0, 0.74
"""The log likelihood ratio of another model is slope * (cosine - offset), which is cautious for most."""


@dataclass(frozen=True, slots=True)
class SpeakerEmbedding:
    """A sum over all of a speaker's speech, so it retains neither temporal order nor content."""

    model: str
    """The embedding model's identity."""
    statistics: Floats
    """float32 (size + 1,): the embedding summed over time, and then the seconds. They are additive."""

    @property
    def seconds(self) -> float:
        return float(self.statistics[-1])

    def __add__(self, other: SpeakerEmbedding) -> SpeakerEmbedding:
        if other.model != self.model:
            raise ValueError(f"speaker embeddings of {self.model} and {other.model} cannot be added")
        return SpeakerEmbedding(self.model, self.statistics + other.statistics)


@dataclass(frozen=True, slots=True)
class SpeakerMatch:
    index: int
    """The row of the most similar enrolled voice."""
    probability: float
    """The posterior of that voice, against the other voices and an unknown speaker."""

    @property
    def is_confident(self) -> bool:
        return self.probability >= CONFIDENT_PROBABILITY


def embed_speaker(
    speech: Iterable[tuple[LowerOutput, Sequence[Interval]]], recording: Recording, model: EmbeddingModel
) -> SpeakerEmbedding:
    """Sum the embedding over `speech`: windows, each with the sorted, disjoint intervals that belong to the speaker."""
    total = np.zeros(model.size + 1, np.float32)
    for window, intervals in speech:
        intermediate = window.intermediate.read()
        times = window.timeline.to_times(FRAME_SECONDS * (np.arange(len(intermediate)) + 0.5))
        is_selected = np.searchsorted(np.ravel(intervals), times, side="right") % 2 == 1
        if is_selected.any():
            samples = recording.read_window(window.channel, window.timeline).samples
            total += model.accumulate(
                intermediate, samples, is_selected * compute_speech_weights(samples, len(intermediate))
            )
    return SpeakerEmbedding(model.identity, total)


def match_speakers(speakers: Sequence[SpeakerEmbedding], enrolled: Floats) -> list[SpeakerMatch | None]:
    """Find the likeliest of the (voices, size + 1) `enrolled` statistics for each speaker of one recording.

    The result is None where there are no voices or too little speech. The speakers are different people, so those
    who match the same voice compete for it.
    """
    indices = [
        index for index, speaker in enumerate(speakers) if len(enrolled) and speaker.seconds >= MIN_SPEECH_SECONDS
    ]
    matches: list[SpeakerMatch | None] = [None] * len(speakers)
    if not indices:
        return matches
    log_ratios = np.array([compute_log_likelihood_ratios(speakers[index], enrolled) for index in indices])
    odds = np.exp(log_ratios) * _MAX_ENROLLED_ODDS / (len(enrolled) + _HALF_ODDS_VOICES)
    for row, index in enumerate(indices):
        rival_odds = np.delete(odds, row, axis=0).sum(axis=0)
        posterior_odds = odds[row] / (1 + rival_odds)
        matches[index] = SpeakerMatch(
            int(posterior_odds.argmax()), float(posterior_odds.max() / (1 + posterior_odds.sum()))
        )
    return matches


def compute_log_likelihood_ratios(
    speaker: SpeakerEmbedding, enrolled: Floats, shortlist_size: int = _SHORTLIST_SIZE
) -> Floats:
    """Return (voices,): the log likelihood ratio of the same person against two people; -inf outside a shortlist."""
    model = load_packaged_model()
    cosines = normalize_rows(enrolled[:, :-1]) @ normalize_rows(speaker.statistics[:-1])
    if speaker.model != model.identity:
        return _UNCALIBRATED_SLOPE * (cosines.astype(np.float64) - _UNCALIBRATED_OFFSET)
    shortlist = np.argsort(-cosines)[:shortlist_size]
    whitening, cohort = model.weights["whitening"], model.weights["cohort"]
    features = compute_trial_features(speaker.statistics, enrolled[shortlist], whitening, cohort)
    log_ratios = np.full(len(enrolled), -np.inf)
    log_ratios[shortlist] = features @ model.weights["calibration"]
    return log_ratios


def compute_trial_features(speaker: Floats, voices: Floats, whitening: Floats, cohort: Floats) -> Floats:
    """Return (voices, 4), in which the log likelihood ratio is linear.

    The columns are the cosine after `whitening` the variation within a speaker; the mean cosine of both sides with
    their nearest neighbours in the `cohort`, which is high for common voices; the noise of short speech; and 1.
    """
    statistics = np.vstack([speaker, voices])
    directions = normalize_rows(statistics[:, :-1] @ whitening)
    cohort_similarity = np.sort(directions @ cohort.T, axis=1)[:, -COHORT_NEIGHBORS:].mean(axis=1)
    noise = np.maximum(statistics[:, -1], MIN_SPEECH_SECONDS) ** -0.5
    columns = directions[1:] @ directions[0], (cohort_similarity[1:] + cohort_similarity[0]) / 2, noise[1:] + noise[0]
    return np.column_stack([*columns, np.ones(len(voices))])
