"""The progress and messages of `rolecall voices refine`."""

import logging
from collections.abc import Callable

from rolecall.cli.reporting import reporter
from rolecall.refinement.context import RefinementObserver

logger = logging.getLogger(__name__)


class ReportingObserver(RefinementObserver):
    def __init__(self, update_progress: Callable[[str, float], None]) -> None:
        self._update_progress = update_progress
        self._logged_quarter = ("", 0)

    def on_progress(self, stage: str, fraction: float) -> None:
        """Without a terminal, log a line at each quarter of a stage."""
        self._update_progress(stage, fraction)
        if not reporter.is_terminal and self._logged_quarter != (quarter := (stage, int(4 * fraction))):
            self._logged_quarter = quarter
            self.on_message(f"{stage}: {fraction:.0%}")

    def on_message(self, message: str) -> None:
        logger.info(message)
