"""N-gram language models over arbitrary string tokens. Scores are natural logs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rolecall.language.mixture import Mixture, estimate_weights, interpolate, mix, tune_weights
    from rolecall.language.model import NgramModel, from_arrays, to_arrays
    from rolecall.language.pruning import prune
    from rolecall.language.smoothing import train
    from rolecall.language.vocabulary import Sentences, Vocabulary

__all__ = [
    "Mixture",
    "NgramModel",
    "Sentences",
    "Vocabulary",
    "estimate_weights",
    "from_arrays",
    "interpolate",
    "mix",
    "prune",
    "to_arrays",
    "train",
    "tune_weights",
]


def __getattr__(name: str) -> Any:
    """Import the models on first use, so that `language.words` loads without Numba."""
    for module_name in ("vocabulary", "model", "mixture", "pruning", "smoothing") if name in __all__ else ():
        if hasattr(module := import_module(f"{__name__}.{module_name}"), name):
            return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
