"""The state that the stages of one fine-tuning run share."""

import time
from dataclasses import dataclass, field

from rolecall.library import Library
from rolecall.library.refinements import TrainingSources
from rolecall.refinement.rescoring import PseudoLabelRescorer


class RefinementObserver:
    """Receives progress and messages. This base class ignores them."""

    def on_progress(self, stage: str, fraction: float) -> None:
        pass

    def on_message(self, message: str) -> None:
        pass


@dataclass(slots=True)
class RefinementContext:
    library: Library
    voice: int | None
    """The voice id, or None for the shared adapter."""
    rescorer: PseudoLabelRescorer
    observer: RefinementObserver
    budget_seconds: float
    reserved_seconds: float = 0.0
    """Reserved for the last validation and for re-estimating statistics."""
    start_time: float = field(default_factory=time.monotonic)
    sources: TrainingSources = field(default_factory=set)

    def has_time(self, budget_fraction: float = 1.0) -> bool:
        return time.monotonic() - self.start_time < budget_fraction * self.budget_seconds - self.reserved_seconds
