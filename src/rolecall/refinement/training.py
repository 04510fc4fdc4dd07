"""The training loop, with periodic checkpoints."""

import hashlib
import struct
import time
from collections.abc import Iterator, Sequence

import numpy as np

from rolecall.asr import Adapter, ParakeetModel
from rolecall.personalization.clips import FEATURE_RATE
from rolecall.refinement.batches import TrainingSample, generate_batches
from rolecall.refinement.context import RefinementContext
from rolecall.refinement.decoding import ClipDecoder
from rolecall.refinement.student import Student
from rolecall.refinement.teacher import LabeledClip, sum_example_seconds, update_pseudo_labels

_MIN_EPOCHS = 2
_MAX_UNSUPERVISED_EPOCHS, _MAX_SUPERVISED_EPOCHS = 3, 6
_UNSUPERVISED_SCALE, _SUPERVISED_SCALE = 0.6, 0.8
"""The fraction of the learned update that is exported. The full update overfits."""
_RELABEL_CHUNK_SIZE = 24
_CHECKPOINT_INTERVAL_SECONDS = 20.0
_EPOCH_HEADER = struct.Struct("<d")


class Trainer:
    """Starts from the pretrained model or a checkpoint, so an adapter retains nothing of erased speech."""

    def __init__(
        self, context: RefinementContext, recognizer: ParakeetModel, student: Student, examples: Sequence[LabeledClip]
    ) -> None:
        self._context, self._recognizer, self._student, self._examples = context, recognizer, student, examples
        supervised = [example for example in examples if example.reference_target]
        is_supervised = sum_example_seconds(supervised) > sum_example_seconds(examples) / 2
        self._max_epochs = _MAX_SUPERVISED_EPOCHS if is_supervised else _MAX_UNSUPERVISED_EPOCHS
        self._scale = _SUPERVISED_SCALE if is_supervised else _UNSUPERVISED_SCALE
        self._checkpoint_key, self._last_save_time = _compute_checkpoint_key(context), time.monotonic()
        checkpoint, context.sources = context.library.refinements.load_checkpoint(context.voice, self._checkpoint_key)
        context.sources |= {(example.clip.reference.voice, example.clip.reference.recording) for example in examples}
        student.reset(checkpoint and checkpoint[_EPOCH_HEADER.size :])
        self._completed_epochs: float = _EPOCH_HEADER.unpack_from(checkpoint)[0] if checkpoint else 0.0
        if checkpoint:
            context.observer.on_message(f"resuming an interrupted run after {self._completed_epochs:.1f} epochs")

    def generate_candidates(self) -> Iterator[Adapter]:
        """Yield the adapter after each epoch from `_MIN_EPOCHS` on, and when the time budget runs out."""
        while True:
            self._relabel()
            self._finish_epoch()
            is_last = self._completed_epochs >= self._max_epochs or not self._context.has_time()
            if self._student.step_count and (is_last or self._completed_epochs >= _MIN_EPOCHS):
                yield self._student.export_parameters(self._scale)
            if is_last or not self._context.has_time():
                return

    def _relabel(self) -> None:
        decoder = ClipDecoder(self._recognizer, self._student.export_parameters(self._scale))
        for start in range(0, len(self._examples), _RELABEL_CHUNK_SIZE):
            if self._completed_epochs >= 1 and self._context.has_time():
                self._context.observer.on_progress("Labelling", start / len(self._examples))
                update_pseudo_labels(
                    decoder, self._context.rescorer, self._examples[start : start + _RELABEL_CHUNK_SIZE]
                )

    def _finish_epoch(self) -> None:
        samples = [
            TrainingSample(example.clip.features, target) for example in self._examples if (target := example.target)
        ]
        epoch, seconds = int(self._completed_epochs) + 1, sum_example_seconds(self._examples)
        rng = np.random.default_rng(self._student.step_count)
        for batch in generate_batches(samples, self._recognizer.tokenizer, rng):
            if self._completed_epochs >= epoch or not self._context.has_time():
                break
            intermediates = [self._recognizer.encode_features(sample.features) for sample in batch]
            self._student.train_step(intermediates, [sample.target for sample in batch])
            batch_seconds = sum(len(sample.features) for sample in batch) / FEATURE_RATE
            self._completed_epochs = min(self._completed_epochs + batch_seconds / seconds, epoch)
            if time.monotonic() - self._last_save_time >= _CHECKPOINT_INTERVAL_SECONDS:
                self._save_checkpoint()
            self._context.observer.on_progress(f"Epoch {epoch}", self._completed_epochs - epoch + 1)
        self._completed_epochs = epoch

    def _save_checkpoint(self) -> None:
        state = _EPOCH_HEADER.pack(self._completed_epochs) + self._student.serialize_state()
        self._context.library.refinements.save_checkpoint(
            self._context.voice, self._checkpoint_key, state, self._context.sources
        )
        self._last_save_time = time.monotonic()


def _compute_checkpoint_key(context: RefinementContext) -> str:
    """A checkpoint is valid while the voice's corrections are unchanged, even if recordings have been added."""
    references = context.library.refinements.list_references(context.voice)
    corrections = sorted(
        (reference.recording, reference.excerpt.encrypted_text or b"")
        for reference in references
        if reference.is_corrected
    )
    return hashlib.sha256(repr(corrections).encode()).hexdigest()
