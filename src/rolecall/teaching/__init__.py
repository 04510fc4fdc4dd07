"""Supervised updates of the voice library: enrolling a recording under a name, and correcting a transcript."""

from rolecall.teaching.correction import correct
from rolecall.teaching.enrollment import RECOMMENDED_ENROLLMENT_SECONDS, add, build_untimed_turns

__all__ = ["RECOMMENDED_ENROLLMENT_SECONDS", "add", "build_untimed_turns", "correct"]
