"""Token Gaussians: the distribution of the encoder output at the frames that emit each token."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from rolecall.asr import EncoderOutput
from rolecall.utils.arrays import Bools, Floats, Ints

FEATURE_DIM = 128
BASELINE_PATH = Path(__file__).with_name("gaussians.npz")
_CONTEXT_OFFSETS = np.array([[-1], [0], [1]])


@dataclass(frozen=True, slots=True)
class Gaussians:
    """A mixture with one spherical Gaussian per token in `tokens`, over whitened features."""

    tokens: Ints
    """Token ids, ascending."""
    means: Floats
    """(tokens, dimensions)"""
    variances: Floats
    weights: Floats
    """Each token's prior probability."""

    def get_rows(self, tokens: Ints) -> Ints:
        """Return the row index of each of `tokens`, all of which must be present."""
        return np.searchsorted(self.tokens, tokens)

    def compute_log_densities(self, features: Floats) -> Floats:
        """Map `features` (frames, dimensions) to (frames, tokens): log N(feature; mean, variance), up to a constant."""
        distances = features @ (-2 * self.means.T)
        distances += np.square(features).sum(axis=1)[:, None]
        distances += np.square(self.means).sum(axis=1)
        distances *= -0.5 / self.variances
        distances -= 0.5 * features.shape[1] * np.log(self.variances)
        return distances

    def select_tokens(self, tokens: Ints) -> Gaussians:
        rows = self.get_rows(tokens)
        means = self.means[rows].astype(np.float32)
        return Gaussians(tokens, means, self.variances[rows], self.weights[rows])


@dataclass(frozen=True, slots=True)
class RegressionTree:
    """The MLLR regression class tree. It has two roots: node 0 for the blank, and node 1 for all other tokens."""

    parents: Ints
    """(nodes,): -1, or a smaller node index."""
    leaves: Ints
    """The leaf node of each token id."""

    def compute_ancestry(self) -> Bools:
        """Return (nodes, nodes): whether the column's node is the row's node or one of its ancestors."""
        is_ancestor = np.eye(len(self.parents), dtype=np.bool_)
        for node in np.flatnonzero(self.parents >= 0):
            is_ancestor[node] |= is_ancestor[self.parents[node]]
        return is_ancestor


@dataclass(frozen=True, slots=True)
class Baseline:
    """The speaker-independent model, which training/gaussians.py rebuilds."""

    recognizer_identity: str
    """The `AsrModel.identity` that it was trained for."""
    identity: str
    tied_tokens: Ints
    """By token id, the token whose Gaussian it shares: "The" is tied to "the"."""
    is_spoken: Bools
    """By token id; false for punctuation and the blank."""
    centre: Floats
    projection: Floats
    """(JOINT_DIM, FEATURE_DIM): LDA over tokens, scaled to unit within-token variance."""
    intermediate_centre: Floats
    intermediate_projection: Floats
    """(ENCODER_DIM, FEATURE_DIM): the same for `sum_context_frames`."""
    gaussians: Gaussians
    """One per token, with the blank last."""
    common_tokens: Ints
    """Tokens frequent enough to compete in every posterior."""
    tree: RegressionTree

    @property
    def blank(self) -> int:
        return len(self.gaussians.tokens) - 1

    def project_final(self, encoder_output: EncoderOutput, frames: Ints) -> Floats:
        """Return the final layer's features at `frames`, as (frames, FEATURE_DIM)."""
        return (encoder_output.final.read()[frames].astype(np.float32) - self.centre) @ self.projection

    def project_intermediate(self, encoder_output: EncoderOutput, frames: Ints) -> Floats:
        """Return the same for the intermediate layer, which is acoustic and not yet committed to a word."""
        return (sum_context_frames(encoder_output, frames) - self.intermediate_centre) @ self.intermediate_projection


def sum_context_frames(encoder_output: EncoderOutput, frames: Ints) -> Floats:
    """Return (frames, ENCODER_DIM): the intermediate layer summed over each of `frames` and its two neighbours."""
    context = encoder_output.intermediate.read().take(frames + _CONTEXT_OFFSETS, axis=0, mode="clip")
    sums: Floats = context.sum(axis=0, dtype=np.float32)
    return sums


@cache
def load_baseline() -> Baseline:
    with np.load(BASELINE_PATH) as arrays:
        tied_tokens = arrays["tied"].astype(np.int64)
        return Baseline(
            recognizer_identity=str(arrays["recognizer"]),
            identity=str(arrays["identity"]),
            tied_tokens=tied_tokens,
            is_spoken=arrays["spoken"],
            centre=arrays["centre"],
            projection=arrays["projection"],
            intermediate_centre=arrays["early_centre"],
            intermediate_projection=arrays["early_projection"],
            gaussians=Gaussians(np.arange(len(tied_tokens)), arrays["means"], arrays["variances"], arrays["weights"]),
            common_tokens=arrays["common"],
            tree=RegressionTree(arrays["parents"], arrays["leaves"]),
        )
