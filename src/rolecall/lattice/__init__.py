"""Word lattices and their algorithms."""

from rolecall.lattice.building import Arc, arcs_of, concatenate, from_arcs, from_words
from rolecall.lattice.confidence import best_words
from rolecall.lattice.cutting import cut
from rolecall.lattice.graph import EPSILON, Lattice
from rolecall.lattice.paths import best_path, get_best_path_words, get_path_words, nbest, oracle, posteriors, prune
from rolecall.lattice.rescoring import RescoredPath, rescore, rescored_paths

__all__ = [
    "EPSILON",
    "Arc",
    "Lattice",
    "RescoredPath",
    "arcs_of",
    "best_path",
    "best_words",
    "concatenate",
    "cut",
    "from_arcs",
    "from_words",
    "get_best_path_words",
    "get_path_words",
    "nbest",
    "oracle",
    "posteriors",
    "prune",
    "rescore",
    "rescored_paths",
]
