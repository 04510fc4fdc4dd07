"""A lattice as SLF and Kaldi files store it: named, with unscaled language scores and node times."""

from dataclasses import dataclass, replace

import numpy as np

from rolecall.language import NgramModel
from rolecall.language.words import normalize_word
from rolecall.lattice.graph import EPSILON, Lattice
from rolecall.lattice.paths import Tokenizer
from rolecall.lattice.rescoring import rescore
from rolecall.utils.arrays import Floats

EPSILON_WORDS = frozenset(
    {"!null", "!sent_start", "!sent_end", "!enter", "!exit", "!sil", "<eps>", "<s>", "</s>", "<sil>"}
)
"""The lower-cased labels that other recognisers use for arcs with no output."""


@dataclass(frozen=True, slots=True)
class StoredLattice:
    name: str
    lattice: Lattice
    """Its `language` scores are not yet scaled."""
    scale: float = 1.0
    bonus: float = 0.0
    """Added for each word."""

    def apply_weights(self) -> Lattice:
        """Return the lattice for decoding, with `language` set to scale * language + bonus."""
        language = self.scale * self.lattice.language + self.bonus * (self.lattice.word != EPSILON)
        return replace(self.lattice, language=language)

    def replace_lm_scores(self, model: NgramModel, old: NgramModel | None = None) -> StoredLattice:
        """Substitute `model`'s scores for `old`'s or, if `old` is None, for the whole `language` score."""
        if old is None:
            lattice = replace(self.lattice, language=np.zeros_like(self.lattice.language))
        else:
            lattice = rescore(self.lattice, old, scale=-1, tokenize=_create_tokenizer(old))
        return replace(self, lattice=rescore(lattice, model, tokenize=_create_tokenizer(model)))

    def compute_node_times(self) -> Floats:
        """Return (nodes,) times in seconds: the latest end of any arc on a path to the node."""
        lattice = self.lattice
        times = [0.0] * lattice.node_count
        arcs = zip(lattice.source.tolist(), lattice.target.tolist(), lattice.end.tolist(), strict=True)
        for source, target, end in arcs:
            times[target] = max(times[target], times[source], end)
        return np.array(times)


def _create_tokenizer(model: NgramModel) -> Tokenizer:
    """Keep in-vocabulary words unchanged. Normalise the others, and upper-case those still out of vocabulary."""
    vocabulary = model.vocabulary

    def tokenize(written: str) -> list[str]:
        if written in vocabulary:
            return [written]
        return [word if word in vocabulary else word.upper() for word in normalize_word(written)]

    return tokenize
