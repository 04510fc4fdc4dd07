"""The background model: general conversational English."""

from functools import cache
from pathlib import Path

import numpy as np

from rolecall.language.model import NgramModel

BACKGROUND_MODEL_PATH = Path(__file__).with_name("data") / "background.npz"


@cache
def load_background_model() -> NgramModel:
    """Load the bundled trigram model, once per process. All role packs share it."""
    with np.load(BACKGROUND_MODEL_PATH, allow_pickle=False) as archive:
        return NgramModel.from_arrays(dict(archive))
