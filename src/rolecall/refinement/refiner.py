"""Fine-tuning a voice from end to end: label, train, validate, install."""

import importlib.util
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import safetensors.numpy

from rolecall.adaptation import get_model_id
from rolecall.asr import Adapter, ParakeetModel
from rolecall.asr.parakeet.checkpoint import fetch_checkpoint
from rolecall.errors import LibraryError, ModelError, UsageError
from rolecall.library import Library
from rolecall.library.records import RefinementSummary
from rolecall.personalization.adapters import load_adapter
from rolecall.pipeline.options import FilePath
from rolecall.refinement import dataset, reestimation
from rolecall.refinement.context import RefinementContext, RefinementObserver
from rolecall.refinement.decoding import ClipDecoder
from rolecall.refinement.rescoring import PseudoLabelRescorer
from rolecall.refinement.teacher import LabeledClip, is_already_accurate, label_clips, sum_example_seconds
from rolecall.refinement.validation import DECODES_PER_CLIP, ValidationMetrics, evaluate_decoder, format_comparison

if TYPE_CHECKING:
    from rolecall.refinement.student import Student

_MIN_SPEECH_SECONDS = 30.0
_SAMPLE_SECONDS = 200.0
"""Enough speech to decide that recognition is already accurate."""
_LABELING_BUDGET_FRACTION = 0.25
"""The maximum fraction of the time budget for loading and labelling clips."""


@dataclass(frozen=True, slots=True)
class RefinementResult:
    kept: bool
    """Whether a new adapter was installed."""
    reason: str
    parameters: Adapter | None = None
    """The best trained adapter, even if it was rejected."""


class Refiner:
    """Keeps the networks loaded between voices. `model` is the directory that `recognizer` was loaded from, if any."""

    def __init__(self, recognizer: ParakeetModel, model: Path | None = None) -> None:
        self._recognizer, self._model = recognizer, model

    def refine(
        self,
        library: Library,
        name: str | None,
        minutes: float = 30.0,
        observer: RefinementObserver | None = None,
        *,
        roles: FilePath = "auto",
        vocabulary: FilePath | Sequence[str] | None = None,
    ) -> RefinementResult:
        """Train an adapter, and install it if it improves on validation clips. An interrupted run is resumed.

        Args:
            library: Holds the voice's recordings, and receives the adapter.
            name: The voice, or None for the adapter that all voices share.
            minutes: The wall-clock budget.
            observer: Receives progress and messages.
            roles: As for transcription; its language models rescore the pseudo-labels.
            vocabulary: As for transcription; its terms bias the pseudo-labels.
        """
        validate_request(minutes)
        voice_id, rescorer = self._resolve_voice_id(library, name), PseudoLabelRescorer(library, roles, vocabulary)
        context = RefinementContext(library, voice_id, rescorer, observer or RefinementObserver(), 60 * minutes)
        result = self._refine_voice(context, name)
        if voice_id is not None:
            library.refinements.record_attempt(voice_id, result.reason)
        return result

    def _refine_voice(self, context: RefinementContext, name: str | None) -> RefinementResult:
        library = context.library
        decoder = ClipDecoder(self._recognizer, load_adapter(library, context.voice).parameters)
        examples = _label_examples(context, decoder)
        if not examples:
            subject = name or "its voices"
            raise LibraryError(
                f"{library.directory}: no speech of {subject} is available; add recordings with `voices add`"
            )
        if is_already_accurate(examples):
            return RefinementResult(False, "its error rate is already too low to gain from fine-tuning")
        validation_clips = dataset.select_validation_clips([example.clip for example in examples])
        validation_set = [example for example in examples if example.clip in validation_clips]
        training_set = [example for example in examples if example.clip not in validation_clips and example.target]
        seconds = sum_example_seconds(examples)
        if not validation_set or not training_set or seconds < _MIN_SPEECH_SECONDS:
            return RefinementResult(False, f"{seconds:.0f} s of speech is too little for training and validation")

        result = self._train_adapter(context, decoder, training_set, validation_set)
        if result.kept and result.parameters:
            summary = RefinementSummary(
                f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}", round(sum_example_seconds(training_set), 1), result.reason
            )
            library.refinements.install(
                context.voice, summary, safetensors.numpy.save(dict(result.parameters)), context.sources
            )
            context.observer.on_progress("Re-estimating statistics", 0.0)
            context.reserved_seconds = 0.0
            reestimation.reestimate_statistics(self._recognizer, library, context.voice, context.has_time)
        else:
            library.refinements.delete_checkpoint(context.voice)
        return result

    def restore(self, library: Library, name: str | None) -> RefinementSummary | None:
        """Revert to the previous adapter, or to none, and return its summary. This does not import PyTorch."""
        voice_id = self._resolve_voice_id(library, name)
        library.refinements.restore(voice_id)
        reestimation.reestimate_statistics(self._recognizer, library, voice_id, lambda: True)
        return library.refinements.get_summary(voice_id)

    def _resolve_voice_id(self, library: Library, name: str | None) -> int | None:
        library.check_recognizer(get_model_id(self._recognizer))
        return None if name is None else library.voice(name).id

    @cached_property
    def _student(self) -> Student:
        from rolecall.refinement.student import Student

        return Student(self._model or fetch_checkpoint(), self._recognizer.tokenizer.get_logit_mask(None))

    def _train_adapter(
        self,
        context: RefinementContext,
        decoder: ClipDecoder,
        training_set: Sequence[LabeledClip],
        validation_set: Sequence[LabeledClip],
    ) -> RefinementResult:
        """Stop early once an epoch does not improve on the best one so far."""
        on_progress = partial(context.observer.on_progress, "Validating")
        start_time = time.monotonic()
        baseline = evaluate_decoder(decoder, validation_set, on_progress)
        validation_seconds = time.monotonic() - start_time
        real_time_factor = validation_seconds / (DECODES_PER_CLIP * sum_example_seconds(validation_set))
        speech_seconds = min(sum_example_seconds(training_set), reestimation.MAX_SECONDS_PER_VOICE)
        reestimation_seconds = real_time_factor * speech_seconds
        context.reserved_seconds = validation_seconds + min(reestimation_seconds, context.budget_seconds / 10)

        context.observer.on_progress("Loading", 0.0)
        from rolecall.refinement.training import Trainer

        best: tuple[ValidationMetrics, Adapter] | None = None
        for parameters in Trainer(context, self._recognizer, self._student, training_set).generate_candidates():
            metrics = evaluate_decoder(ClipDecoder(self._recognizer, parameters), validation_set, on_progress)
            if best and not metrics.improves_on(best[0]):
                break
            if best is None or metrics.improves_on(baseline) or not best[0].improves_on(baseline):
                best = metrics, parameters
        if best is None:
            return RefinementResult(False, "the time budget ran out before training started; allow more minutes")
        return RefinementResult(
            best[0].improves_on(baseline), format_comparison(validation_set, baseline, best[0]), best[1]
        )


def validate_request(minutes: float) -> None:
    """Raise for a `minutes` that is not positive or a missing dependency, before any model is loaded."""
    if not minutes > 0:
        raise UsageError(f"`minutes` must be more than 0, not {minutes:g}")
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        raise ModelError("refining needs PyTorch and transformers; in the checkout, run: pip install '.[refine]'")


def _label_examples(context: RefinementContext, decoder: ClipDecoder) -> list[LabeledClip]:
    """Label as much speech as the budget allows, or only a sample if recognition is already accurate."""
    references = context.library.refinements.list_references(context.voice)
    total_seconds = min(sum(reference.excerpt.seconds for reference in references), dataset.MAX_TRAINING_SECONDS)
    examples: list[LabeledClip] = []
    context.observer.on_progress("Labelling", 0.0)
    for clips in dataset.load_clip_chunks(references, context.library.refinements, context.observer.on_message):
        was_sampled = sum_example_seconds(examples) >= _SAMPLE_SECONDS
        examples += label_clips(decoder, context.rescorer, clips)
        context.observer.on_progress("Labelling", min(sum_example_seconds(examples) / total_seconds, 1.0))
        completes_sample = not was_sampled and sum_example_seconds(examples) >= _SAMPLE_SECONDS
        if not context.has_time(_LABELING_BUDGET_FRACTION) or (completes_sample and is_already_accurate(examples)):
            break
    return examples
