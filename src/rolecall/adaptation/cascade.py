"""Sequences of adaptation methods."""

from collections.abc import Sequence

from rolecall.adaptation.accumulation import RHO, accumulate
from rolecall.adaptation.gaussians import Gaussians, load_baseline
from rolecall.adaptation.methods import Method
from rolecall.adaptation.rescoring import apply
from rolecall.adaptation.statistics import Statistics
from rolecall.asr import AsrModel
from rolecall.asr.utterance import Utterance


def estimate(gaussians: Gaussians, statistics: Statistics, methods: Sequence[Method]) -> Gaussians:
    """Apply `methods` in order, starting from the prior `gaussians`, all with the same `statistics`."""
    for method in methods:
        gaussians = method(gaussians, statistics, load_baseline().tree)
    return gaussians


def cascade(
    recognizer: AsrModel,
    gaussians: Gaussians,
    utterances: Sequence[Utterance],
    methods: Sequence[Method],
    rho: float = RHO,
) -> Gaussians:
    """Apply `methods` in order, accumulating each stage's statistics from `utterances` rescored by the previous stage.

    `gaussians` is the prior. Words with a posterior below `rho` are excluded.
    """
    for stage, method in enumerate(methods):
        realigned = apply(gaussians, utterances) if stage else utterances
        gaussians = estimate(gaussians, accumulate(recognizer, realigned, rho), [method])
    return gaussians
