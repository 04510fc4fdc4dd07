"""Fine-tuning a library's voices in the background, while a server has nothing else to do."""

import logging
import math
from collections.abc import Callable
from concurrent.futures import CancelledError
from pathlib import Path
from threading import Event, Thread

from rolecall.asr import ParakeetModel
from rolecall.errors import RolecallError
from rolecall.library import Library
from rolecall.pipeline.options import Options
from rolecall.refinement.context import RefinementObserver
from rolecall.refinement.refiner import Refiner, validate_request

_logger = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 1.0
_SCAN_INTERVAL_SECONDS = 60.0
_STOP_TIMEOUT_SECONDS = 10.0


class IdleRefiner(RefinementObserver):
    """Refines each voice that is due, on its own thread. A result is kept only if it passes validation.

    A run pauses within one training step once `is_idle` returns False, and resumes from a checkpoint after a restart.
    The constructor raises ModelError if PyTorch is missing.

    Args:
        recognizer: The model that transcribes, loaded from `model_directory` if that is not None.
        options: Their `roles` and `vocabulary` rescore the pseudo-labels.
    """

    def __init__(
        self,
        recognizer: ParakeetModel,
        library: Library,
        options: Options,
        is_idle: Callable[[], bool],
        model_directory: Path | None = None,
    ) -> None:
        validate_request(math.inf)
        self._recognizer, self._model_directory = recognizer, model_directory
        self._library, self._options, self._is_idle = library, options, is_idle
        self._failed_ids: set[int] = set()
        self._stop_event = Event()
        self._thread = Thread(target=self._run_loop, name="refinement", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stop_event.set()
        self._thread.join(_STOP_TIMEOUT_SECONDS)

    def on_progress(self, stage: str, fraction: float) -> None:
        """Block while the server is busy. Raises CancelledError after `stop`."""
        while not self._stop_event.is_set():
            if self._is_idle():
                return
            self._stop_event.wait(_POLL_INTERVAL_SECONDS)
        raise CancelledError

    def refine_due_voices(self) -> None:
        """A voice whose run fails is not tried again until the next start. The student's memory is freed on return."""
        refiner = Refiner(self._recognizer, self._model_directory)
        for voice_id, name in self._library.refinements.list_due_voices():
            if voice_id in self._failed_ids:
                continue
            self.on_progress("Waiting", 0.0)
            roles, vocabulary = self._options.roles, self._options.vocabulary
            try:
                result = refiner.refine(self._library, name, math.inf, self, roles=roles, vocabulary=vocabulary)
            except CancelledError:
                raise
            except Exception as error:
                self._failed_ids.add(voice_id)
                _logger.warning(
                    "voice %d: not refined: %s", voice_id, error, exc_info=not isinstance(error, RolecallError)
                )
            else:
                _logger.info("voice %d %s: %s", voice_id, "refined" if result.kept else "unchanged", result.reason)

    def _run_loop(self) -> None:
        while not self._stop_event.is_set():
            try:
                self.refine_due_voices()
            except CancelledError:
                return
            except RolecallError as error:
                _logger.warning("no voice was refined: %s", error)
            self._stop_event.wait(_SCAN_INTERVAL_SECONDS)
