"""The record that the stages after decoding exchange."""

from dataclasses import dataclass

from rolecall.asr.records import EncoderOutput
from rolecall.lattice.graph import Lattice


@dataclass(frozen=True, slots=True)
class Utterance:
    """One speaker's part of one window, in seconds of the recording. Rescoring returns a copy with a new lattice."""

    speaker: str
    start: float
    end: float
    encoder_output: EncoderOutput
    """The whole window, which `lattice.frames` indexes."""
    lattice: Lattice
