"""Rolecall: who said what, in which role."""

import os
from typing import TYPE_CHECKING, Any

from rolecall.errors import RolecallError
from rolecall.transcript import Segment, Speaker, Transcript, Turn, Word

if TYPE_CHECKING:
    from rolecall.pipeline.transcriber import Transcriber, transcribe

__all__ = ["RolecallError", "Segment", "Speaker", "Transcriber", "Transcript", "Turn", "Word", "transcribe"]

# Importing ONNX Runtime starts a telemetry uploader unless this is set first.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> Any:
    """The recogniser's libraries are imported on first use, so that the command's help is quick."""
    if name in ("Transcriber", "transcribe"):
        from rolecall.pipeline import transcriber

        return getattr(transcriber, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
