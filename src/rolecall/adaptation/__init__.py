"""Speaker adaptation without redecoding: accumulate statistics, estimate token Gaussians, rescore lattices."""

from rolecall.adaptation.accumulation import accumulate, accumulate_corrected, get_model_id
from rolecall.adaptation.policy import adapt
from rolecall.adaptation.statistics import Statistics

__all__ = ["Statistics", "accumulate", "accumulate_corrected", "adapt", "get_model_id"]
