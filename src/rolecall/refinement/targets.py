"""The student's target, and the transducer loss over the alignments near the teacher's."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rolecall.utils.arrays import Floats, Ints, compiled

_BAND_RADIUS_FRAMES = 3
"""The maximum distance of a token from the teacher's frame."""


@dataclass(frozen=True, slots=True)
class Target:
    tokens: Ints
    frames: Ints
    """The encoder frame that emitted each token."""
    token_weights: Floats
    """(tokens,): loss weights in [0, 1]."""
    blank_weights: Floats
    """(tokens + 1,): loss weights of the blanks before each token, and after the last."""

    def rescale_frames(self, speed_factor: float) -> Target:
        return replace(self, frames=np.rint(self.frames / speed_factor).astype(np.int64))


class AlignmentBand(NamedTuple):
    """The cells of the transducer's grid that an alignment may visit, sorted by tokens emitted and then by frame."""

    token_index: Ints
    frame_index: Ints

    @classmethod
    def from_frames(cls, frames: Ints, frame_count: int) -> AlignmentBand:
        """Allow each token near its entry in `frames`, in a clip of `frame_count` encoder frames."""
        first = np.clip(np.append(0, frames - _BAND_RADIUS_FRAMES), 0, frame_count - 1)
        last = np.clip(np.append(frames + _BAND_RADIUS_FRAMES, frame_count), 0, frame_count - 1)
        rows = [np.arange(low, high + 1) for low, high in zip(first, last, strict=True)]
        return cls(np.repeat(np.arange(len(rows)), [len(row) for row in rows]), np.concatenate(rows))


def compute_occupancies(band: AlignmentBand, steps: Floats) -> tuple[Floats, float]:
    """Forward-backward: the posterior of every step, and the log probability of the tokens.

    `steps` is (cells, 2, DURATION_COUNT): the log probability of a blank, and of the next token, by duration. The
    posteriors have that shape, and are the gradient of the log probability (Xu et al. 2023, token-and-duration
    transducer). A path ends with any step that leaves the clip after the last token.
    """
    cell_count, token_count, frame_count = (
        len(band.frame_index),
        int(band.token_index[-1]),
        int(band.frame_index[-1]) + 1,
    )
    end, invalid = cell_count, cell_count + 1
    index = np.full((token_count + 2, frame_count + steps.shape[2]), invalid)
    index[band.token_index, band.frame_index] = np.arange(cell_count)
    index[token_count, frame_count:] = end
    successors = index[
        band.token_index[:, None, None] + np.arange(2)[:, None],
        band.frame_index[:, None, None] + np.arange(steps.shape[2]),
    ]
    successors[:, 0, 0] = invalid  # a blank must advance at least one frame
    forward, backward = _run_forward_backward(
        successors.reshape(cell_count, -1), steps.reshape(cell_count, -1).astype(np.float64)
    )
    log_likelihood = float(forward[end])
    posteriors: Floats = np.exp(
        forward[:cell_count, None, None] + steps + backward[successors] - log_likelihood
    ).astype(np.float32)
    return posteriors, log_likelihood


@compiled
def _run_forward_backward(successors: Ints, steps: Floats) -> tuple[Floats, Floats]:
    """Return the log probability of reaching each cell, and of reaching the end from it."""
    cell_count, arc_count = steps.shape
    forward, backward = np.full(cell_count + 2, -np.inf), np.full(cell_count + 2, -np.inf)
    forward[0] = backward[cell_count] = 0.0
    for cell in range(cell_count):
        for arc in range(arc_count):
            forward[successors[cell, arc]] = np.logaddexp(
                forward[successors[cell, arc]], forward[cell] + steps[cell, arc]
            )
    for cell in range(cell_count - 1, -1, -1):
        for arc in range(arc_count):
            backward[cell] = np.logaddexp(backward[cell], steps[cell, arc] + backward[successors[cell, arc]])
    return forward, backward
