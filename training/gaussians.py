"""Rebuild the packaged speaker-independent token Gaussians from the training speakers.

python -m training.gaussians
"""

import hashlib
import heapq

import numpy as np
from safetensors import safe_open
from scipy import linalg, sparse
from sklearn.cluster import KMeans

from corpora.calls import get_recognizer, list_all_calls
from rolecall.adaptation.accumulation import get_labelled_frames
from rolecall.adaptation.gaussians import BASELINE_PATH, FEATURE_DIM, sum_context_frames
from rolecall.asr.alignment.viterbi import align_transcript
from rolecall.asr.parakeet.checkpoint import WEIGHTS_FILE, fetch_checkpoint

CLASS_COUNT = 256
BACKOFF_FRAMES = 3.0
"""A token with this many frames is halfway between their mean and the one that the joint's weights predict."""
MAX_WORD_ERROR_RATE = 0.6
"""Calls above this align poorly."""
MIN_COMMON_FRAMES = 5


def collect_aligned_frames(calls):
    """Return force-aligned tokens (n,), final outputs (n, JOINT_DIM) and intermediate outputs (n, ENCODER_DIM)."""
    tokens, frames, intermediate = [], [], []
    for call in calls:
        if call.count_errors(call.load_utterances()).rate > MAX_WORD_ERROR_RATE:
            continue
        for window in align_transcript(get_recognizer(), call.load_utterances(), call.segments):
            every_word = np.ones(len(window.lattice.word), bool)
            labels, positions = get_labelled_frames(window.lattice, every_word, get_recognizer().tokenizer.blank)
            tokens.append(labels)
            frames.append(window.encoder_output.final.read()[positions])
            intermediate.append(sum_context_frames(window.encoder_output, positions))
    return np.concatenate(tokens), np.concatenate(frames).astype(np.float32), np.concatenate(intermediate)


def tie_case_variants(pieces):
    """Map each token, and the blank, to the first token with the same lowercase piece."""
    representatives = {piece.lower(): token for token, piece in reversed(list(enumerate(pieces)))}
    return np.array([*(representatives[piece.lower()] for piece in pieces), len(pieces)], np.int16)


def compute_token_means(tokens, frames, counts):
    membership = sparse.csr_matrix((np.ones(len(tokens)), (tokens, np.arange(len(tokens)))), (len(counts), len(tokens)))
    return membership @ frames / np.maximum(counts, 1)[:, None]


def fit_lda(tokens, frames, means):
    """Return a (width, FEATURE_DIM) projection, scaled to unit within-token variance."""
    residuals = frames - means[tokens]
    within = residuals.T @ residuals / (len(tokens) - len(np.unique(tokens)))
    within += 1e-3 * within.diagonal().mean() * np.eye(len(within))
    _, directions = linalg.eigh(frames.T @ frames / len(frames), within)
    return directions[:, ::-1][:, :FEATURE_DIM]


def smooth_means(means, counts):
    """Shrink rare tokens' means towards a regression on the joint's output weights. The blank is unchanged."""
    with safe_open(fetch_checkpoint() / WEIGHTS_FILE, "numpy") as file:
        rows = np.column_stack(
            [file.get_tensor(f"joint.head.{part}")[: len(counts) - 1] for part in ("weight", "bias")]
        )
    rows = rows - np.average(rows, axis=0, weights=counts[:-1])
    rows = np.column_stack([rows / rows[counts[:-1] > 0].std(), np.full(len(rows), 10.0)])
    data_weights = (counts / (counts + BACKOFF_FRAMES))[:-1, None]
    solution = np.linalg.solve(
        (data_weights * rows).T @ rows + 100 * np.eye(rows.shape[1]), (data_weights * rows).T @ means[:-1]
    )
    return np.vstack([data_weights * means[:-1] + (1 - data_weights) * (rows @ solution), means[-1]])


def build_regression_tree(means, weights):
    """Split the heaviest class of speech tokens in two by k-means, until there are CLASS_COUNT with the blank's."""
    parents, leaves = [-1, -1], np.append(np.ones(len(means) - 1, np.int16), np.int16(0))
    directions = means / np.linalg.norm(means, axis=1, keepdims=True)
    queue = [(0.0, 1)]
    for _ in range(CLASS_COUNT - 2):
        _, node = heapq.heappop(queue)
        members = np.flatnonzero(leaves == node)
        sides = KMeans(2, n_init=1, random_state=0).fit_predict(directions[members], sample_weight=weights[members])
        for side in (members[sides == 0], members[sides == 1]):
            leaves[side] = len(parents)
            heapq.heappush(queue, (-(weights[side].sum() - weights[side].max()), len(parents)))
            parents.append(node)
    return np.array(parents, np.int16), leaves


def train_baseline(tokens, frames, intermediate):
    """Return the arrays that `rolecall.adaptation.gaussians.load_baseline` reads."""
    tokenizer = get_recognizer().tokenizer
    blank, tied = tokenizer.blank, tie_case_variants(tokenizer.pieces)
    tokens = tied[tokens]
    counts, is_speech = np.bincount(tokens, minlength=blank + 1), tokens != blank
    centre, intermediate_centre = frames[is_speech].mean(axis=0), intermediate[is_speech].mean(axis=0)
    frames, intermediate = frames - centre, intermediate - intermediate_centre
    intermediate_projection = fit_lda(
        tokens[is_speech], intermediate[is_speech], compute_token_means(tokens, intermediate, counts)
    )
    means = compute_token_means(tokens, frames, counts)
    projection = fit_lda(tokens[is_speech], frames[is_speech], means)
    means = smooth_means(means, counts) @ projection
    weights = (counts + 0.3) / (counts + 0.3).sum()
    parents, leaves = build_regression_tree(means, np.sqrt(weights))
    return {
        "recognizer": get_recognizer().identity,
        "identity": hashlib.sha256(projection.tobytes() + intermediate_projection.tobytes()).hexdigest(),
        "tied": tied,
        "spoken": np.array([*tokenizer.is_spoken, False]),
        "centre": centre,
        "projection": projection.astype(np.float32),
        "early_centre": intermediate_centre,
        "early_projection": intermediate_projection.astype(np.float32),
        "means": means.astype(np.float16),
        "variances": np.ones(len(means), np.float32),
        "weights": weights.astype(np.float32),
        "common": np.flatnonzero(counts >= MIN_COMMON_FRAMES),
        "parents": parents,
        "leaves": leaves,
    }


if __name__ == "__main__":
    np.savez(BASELINE_PATH, **train_baseline(*collect_aligned_frames(list_all_calls("train"))))
