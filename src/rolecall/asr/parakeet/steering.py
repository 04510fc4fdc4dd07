"""Activation steering against dropped speech.

Parakeet, in any implementation, emits no words for about half of all clean clips that are cut in mid-sentence, and
skips whole sentences where speakers overlap. The cause is a shift of every frame in one direction in three late
blocks. A constant opposite shift, added to those blocks' last biases, cancels it at no run-time cost. Where that is
not enough, a retry doubles the shift. `training/steering.py` estimates the direction.
"""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

import numpy as np

from rolecall.utils.arrays import Floats

WeightReader = Callable[[str], Floats]
"""Maps a tensor's name in transformers to its value."""

SHIFTS_PATH = Path(__file__).with_name("steering.npz")
"""For each bias, by name: its published value, and the shift."""
_MIN_COSINE = 0.99
"""A fine-tuned model's bias has at least this cosine with the published one. Other models are not steered."""


def apply_steering(read_weight: WeightReader) -> WeightReader:
    """Wrap `read_weight` so that the steered biases include their shift."""
    shifts = _load_shifts()

    def read_steered(name: str) -> Floats:
        value = read_weight(name)
        if name not in shifts:
            return value
        published, shift = shifts[name]
        is_related = value @ published >= _MIN_COSINE * np.linalg.norm(value) * np.linalg.norm(published)
        return np.asarray(value + shift) if is_related else value

    return read_steered


def add_extra_steering(adapter: Mapping[str, Floats]) -> dict[str, Floats]:
    """Return `adapter`, which may be empty, with the shift added again. This costs accuracy, so it is for retries."""
    biases = {name: adapter.get(name, published + shift) + shift for name, (published, shift) in _load_shifts().items()}
    return {**adapter, **biases}


@cache
def _load_shifts() -> dict[str, Floats]:
    with np.load(SHIFTS_PATH) as file:
        return dict(file)
