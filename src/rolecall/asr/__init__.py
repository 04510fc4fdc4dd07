"""Speech recognition: audio windows in, encoder outputs and word lattices out."""

from rolecall.asr.dimensions import FRAME_SECONDS
from rolecall.asr.parakeet.model import ParakeetModel
from rolecall.asr.protocols import AsrModel
from rolecall.asr.records import Adapter, Conditioning, DecodedWindow, EncoderOutput, LowerOutput, SearchOptions
from rolecall.asr.utterance import Utterance

__all__ = [
    "FRAME_SECONDS",
    "Adapter",
    "AsrModel",
    "Conditioning",
    "DecodedWindow",
    "EncoderOutput",
    "LowerOutput",
    "ParakeetModel",
    "SearchOptions",
    "Utterance",
]
