"""Loading what the first endpoint needs, so that it is not late and a missing model fails before the call."""

import numpy as np
import scipy.optimize  # noqa: F401 (SciPy imports its subpackages lazily)

from rolecall.asr import AsrModel, SearchOptions
from rolecall.audio import Window
from rolecall.audio.timeline import Timeline
from rolecall.diarization.segmentation import load_segmentation_model
from rolecall.language.identification import identify_language
from rolecall.lattice import best_words
from rolecall.live.clips import FRAME_SAMPLES, to_seconds
from rolecall.pipeline.config import PipelineConfig
from rolecall.pipeline.options import SCRIPTS
from rolecall.presentation import format_transcript
from rolecall.redaction import redact
from rolecall.roles import assign_roles
from rolecall.transcript import Segment, Transcript, Turn, Word
from rolecall.utils.spill import SpillFile

_DIALOGUE = (
    Segment("", "A", "Thank you for calling. How can I help you today?"),
    Segment("", "B", "Hi, I would like to move twenty five dollars to my account."),
)
_GERMAN_GREETING = "Guten Morgen, wie geht es Ihnen?"
"""English text would not load the language classifier."""
_warm_model_identities: set[str] = set()


def warm_up_models(model: AsrModel, config: PipelineConfig) -> None:
    load_segmentation_model()
    assign_roles(_DIALOGUE, config.role_config.select_pack(_DIALOGUE))
    words = tuple(Word(text, 0.0, 1.0) for text in _DIALOGUE[1].text.split())
    transcript = Transcript("", 1.0, (Turn("A", 0.0, 1.0, words),), (), "en")
    if config.redaction is not None:
        redact(transcript, config.redaction, is_ongoing=True)
    format_transcript(transcript, numbers=config.options.numbers, style=config.options.style)
    identify_language(_GERMAN_GREETING.split(), SCRIPTS)
    if model.identity not in _warm_model_identities:
        silence = Window(0, Timeline(((0.0, to_seconds(2)),)), np.zeros(2 * FRAME_SAMPLES, np.float32))
        with SpillFile() as spill:
            for decoded in model.decode(model.encode([silence], spill), SearchOptions()):
                best_words(decoded.lattice)
        _warm_model_identities.add(model.identity)
