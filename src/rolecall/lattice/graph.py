"""The word lattice type."""

from dataclasses import dataclass

from rolecall.utils.arrays import Floats, Ints

EPSILON = -1
"""The `word` of an arc with no output."""


@dataclass(frozen=True, slots=True)
class Lattice:
    """An acyclic word graph, as one array per field of an arc.

    Nodes are numbered in topological order, from the start, 0, to the single end, `node_count - 1`. Every arc lies on a
    path between them, and arcs are sorted by source. Scores are natural logs, higher is better, and a path's score is
    the sum of `acoustic + language` over its arcs.
    """

    node_count: int
    words: tuple[str, ...]
    """The distinct words in written form, with case, digits and punctuation."""
    source: Ints
    target: Ints
    word: Ints
    """An index into `words`, or EPSILON."""
    start: Floats
    """Seconds from the start of the recording."""
    end: Floats
    acoustic: Floats
    """For the transducer, the arc's total decoder score, including the internal language model."""
    language: Floats
    """The scaled score added by an external language model or a beam search scorer."""
    offsets: Ints
    """(arcs + 1,): an arc's tokens and frames are those in `offsets[arc]:offsets[arc + 1]`."""
    tokens: Ints
    """The recogniser's token ids; the transition ids in a Kaldi lattice, and none in an SLF one."""
    frames: Ints
    """The encoder frame that emitted each token, counted from the start of its window."""
