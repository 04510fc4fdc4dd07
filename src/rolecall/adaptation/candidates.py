"""A lattice as (token, frame) pairs, each of which can occur on many arcs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rolecall.adaptation.gaussians import load_baseline
from rolecall.lattice import Lattice, posteriors
from rolecall.utils.arrays import Floats, Ints


@dataclass(frozen=True, slots=True)
class TokenCandidates:
    """The distinct pairs of a spoken token, ignoring case, and a frame that emits it."""

    tokens: Ints
    frames: Ints
    posteriors: Floats
    arcs: Ints
    """The arc index of each occurrence."""
    occurrences: Ints
    """The candidate index of each occurrence."""

    @classmethod
    def from_lattice(cls, lattice: Lattice, scale: float = 1.0) -> Self:
        """`scale` multiplies the arc scores before the posteriors are computed."""
        baseline = load_baseline()
        is_spoken, token_count = baseline.is_spoken[lattice.tokens], len(baseline.tied_tokens)
        arcs = np.arange(len(lattice.word)).repeat(np.diff(lattice.offsets))[is_spoken]
        keys = token_count * lattice.frames.astype(np.int64) + baseline.tied_tokens[lattice.tokens]
        pairs, occurrences = np.unique(keys[is_spoken], return_inverse=True)
        pair_posteriors = np.bincount(occurrences, posteriors(lattice, scale)[arcs], len(pairs)).astype(np.float64)
        return cls(pairs % token_count, pairs // token_count, pair_posteriors, arcs, occurrences)

    def sum_by_arc(self, values: Floats, arc_count: int) -> Floats:
        """Sum `values` (candidates, columns) over each arc's tokens, giving (arc_count, columns)."""
        return np.column_stack([np.bincount(self.arcs, column[self.occurrences], arc_count) for column in values.T])
