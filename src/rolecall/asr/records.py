"""The model-independent inputs and outputs of an `AsrModel`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rolecall.asr.decoding.biasing import EMPTY_TRIE, BiasingTrie
from rolecall.audio.timeline import Timeline
from rolecall.language.automaton import Automaton
from rolecall.lattice.graph import Lattice
from rolecall.utils.arrays import Floats
from rolecall.utils.spill import SpilledArray

Adapter = Mapping[str, Floats]
"""A speaker's layer norms and low-rank residuals for the upper encoder blocks, by tensor name."""


@dataclass(frozen=True, slots=True)
class SearchOptions:
    beam_threshold: float = 7.0
    """Hypotheses more than this many nats below the best are pruned."""
    scorer: Automaton | None = None
    """Shallow fusion: adds its unscaled score to each token. Its labels are token ids."""
    scorer_threshold_offset: float = 0.0
    """`scorer` sees tokens with a log probability of at least -(beam_threshold + scorer_threshold_offset)."""
    biasing_trie: BiasingTrie = EMPTY_TRIE
    """Spellings to boost. Boosts add to the scores of `scorer`."""
    script: str | None = None
    """Restricts the output to "ASCII" or "LATIN", or to "CYRILLIC" or "GREEK" plus Latin."""


@dataclass(frozen=True, slots=True, eq=False)
class Conditioning:
    """A window's speaker-specific inputs. Only windows that share one instance are batched."""

    adapter: Adapter = field(default_factory=dict)
    biasing_trie: BiasingTrie | None = None
    """Overrides `SearchOptions.biasing_trie`."""


UNCONDITIONED = Conditioning()


@dataclass(frozen=True, slots=True)
class LowerOutput:
    """One window after the lower encoder blocks. Frame `i` starts at offset `i * FRAME_SECONDS` of `timeline`."""

    channel: int
    timeline: Timeline
    intermediate: SpilledArray
    """float16 (frames, ENCODER_DIM): the output of the last lower block."""
    conditioning: Conditioning = field(default=UNCONDITIONED, kw_only=True)


@dataclass(frozen=True, slots=True)
class EncoderOutput(LowerOutput):
    """One window after the whole encoder."""

    final: SpilledArray
    """float16 (frames, JOINT_DIM): the input of the joint network."""
    has_extra_steering: bool = False
    """Whether `final` comes from `AsrModel.reencode_with_steering`."""


@dataclass(frozen=True, slots=True)
class DecodedWindow:
    """One window and its word lattice. All times are seconds from the start of the recording."""

    encoder_output: EncoderOutput
    lattice: Lattice

    @property
    def start(self) -> float:
        return self.encoder_output.timeline.start

    @property
    def end(self) -> float:
        return self.encoder_output.timeline.end
