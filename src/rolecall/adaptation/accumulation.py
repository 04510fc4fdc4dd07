"""Accumulating adaptation statistics, with or without a reference transcript."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rolecall.adaptation.candidates import TokenCandidates
from rolecall.adaptation.gaussians import load_baseline
from rolecall.adaptation.statistics import Statistics
from rolecall.asr import AsrModel, DecodedWindow
from rolecall.asr.utterance import Utterance
from rolecall.lattice import EPSILON, Lattice, best_path, best_words
from rolecall.lattice.building import concatenate_ranges
from rolecall.transcript import Segment
from rolecall.utils.arrays import Bools, Floats, Ints

RHO = 0.5
Speech = Sequence[Utterance | DecodedWindow]
_MIN_TOKEN_LOG_PROBABILITY = -15.0
"""A reference word with a lower mean token log probability is treated as not spoken."""
_MIN_BLANK_GAP_FRAMES = 3
"""If two tokens are further apart, the frame midway between them is labelled blank."""
_POSTERIOR_SCALE = 0.5
"""Flattens the posteriors for the expected counts, so that a confident word's competitors count too."""
_LABEL_RADIUS_FRAMES = 12
_CHUNK_WINDOWS = 64
"""Limits how many windows' features are in memory at once."""


def get_model_id(recognizer: AsrModel) -> str:
    """Return the `Statistics.model_id` that is valid for `recognizer`."""
    return f"{recognizer.identity[:16]}-{load_baseline().identity[:16]}"


def accumulate(recognizer: AsrModel, speech: Speech, rho: float = RHO) -> Statistics:
    """Accumulate unsupervised statistics from the best paths of `speech`, excluding words with posterior < `rho`."""
    return accumulate_labelled(get_model_id(recognizer), speech, compute_word_posteriors(speech), rho, speech)


def accumulate_corrected(recognizer: AsrModel, speech: Speech, transcript: str | Sequence[Segment]) -> Statistics:
    """Accumulate supervised statistics from a forced alignment of `transcript` to one recording's `speech`.

    Raises FormatError if `transcript` does not match the speech.
    """
    from rolecall.asr.alignment.viterbi import align_transcript

    aligned = align_transcript(recognizer, speech, transcript)
    lattices = [window.lattice for window in aligned]
    is_spoken = [1.0 * (path.acoustic > _MIN_TOKEN_LOG_PROBABILITY * np.diff(path.offsets)) for path in lattices]
    statistics = accumulate_labelled(get_model_id(recognizer), aligned, is_spoken, RHO, speech)
    # Aligned words have posterior 1, so the uncertainty comes from the original lattices.
    posteriors = np.concatenate([np.zeros(0), *compute_word_posteriors(speech)])
    uncertainty = 1 - posteriors.mean() if len(posteriors) else 0
    totals = np.append(statistics.totals[:2], round(1000 * uncertainty * statistics.word_count))
    return replace(statistics, totals=totals)


def compute_word_posteriors(speech: Speech) -> list[Floats]:
    """Return, for each lattice, the posteriors of the words on its best path."""
    return [np.array([word.confidence for word in best_words(window.lattice)]) for window in speech]


def accumulate_labelled(
    model_id: str, labelled: Speech, posteriors: Sequence[Floats], rho: float, decoded: Speech
) -> Statistics:
    """Accumulate the best-path words of `labelled` whose `posteriors` are at least `rho`.

    The expected counts come from `decoded`, which holds the same windows with their original lattices.
    """
    baseline, total = load_baseline(), Statistics.empty(model_id)
    windows = list(zip(labelled, posteriors, decoded, strict=True))
    for first in range(0, len(windows), _CHUNK_WINDOWS):
        rows, totals = [], np.zeros(3, np.int64)
        for window, word_posteriors, original in windows[first : first + _CHUNK_WINDOWS]:
            labels, frames = get_labelled_frames(window.lattice, word_posteriors >= rho, baseline.blank)
            final = baseline.project_final(window.encoder_output, frames)
            intermediate = baseline.project_intermediate(window.encoder_output, frames)
            candidates = _get_nearby_candidates(original.lattice, frames)
            rows.append((baseline.tied_tokens[labels], final, intermediate, *candidates))
            seconds = _measure_duration(window) if len(word_posteriors) else 0
            totals += round(1000 * seconds), len(word_posteriors), round(1000 * (1 - word_posteriors).sum())
        tokens, final, intermediate, near_tokens, near_posteriors = map(np.concatenate, zip(*rows, strict=True))
        total += Statistics.from_frames(model_id, tokens, final, totals, intermediate, (near_tokens, near_posteriors))
    return total


def _measure_duration(speech: Utterance | DecodedWindow) -> float:
    """Return the seconds from the lattice's first arc to its last, without the pauses that were cut from the window."""
    span = np.array([speech.lattice.start.min(), speech.lattice.end.max()])
    return float(np.diff(speech.encoder_output.timeline.to_offsets(span))[0])


def _get_nearby_candidates(lattice: Lattice, labelled_frames: Ints) -> tuple[Ints, Floats]:
    """Return the tokens near `labelled_frames` and their posteriors. Elsewhere the reference is unknown."""
    candidates = TokenCandidates.from_lattice(lattice, _POSTERIOR_SCALE)
    bounds = candidates.frames + np.array([[-_LABEL_RADIUS_FRAMES], [_LABEL_RADIUS_FRAMES]])
    first, stop = np.searchsorted(np.sort(labelled_frames), bounds)
    is_near = stop > first
    return candidates.tokens[is_near], candidates.posteriors[is_near]


def get_labelled_frames(lattice: Lattice, is_selected: Bools, blank: int) -> tuple[Ints, Ints]:
    """Return (tokens, frames) for the best-path words where `is_selected`, then `blank` for gaps between them."""
    path = best_path(lattice)
    path = path[lattice.word[path] != EPSILON]
    lengths = np.diff(lattice.offsets)[path]
    positions = concatenate_ranges(lattice.offsets[path], lengths)
    tokens, frames, is_selected = lattice.tokens[positions], lattice.frames[positions], is_selected.repeat(lengths)
    is_gap = (np.diff(frames) > _MIN_BLANK_GAP_FRAMES) & is_selected[1:] & is_selected[:-1]
    midpoints = ((frames[1:] + frames[:-1]) // 2)[is_gap]
    return np.append(tokens[is_selected], np.full(len(midpoints), blank)), np.append(frames[is_selected], midpoints)
