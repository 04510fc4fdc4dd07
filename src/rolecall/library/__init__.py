"""SQLite storage for the voice library: one private file with each recording's contribution to each voice.

Speaker matching, LM training and the arithmetic of adaptation statistics are pure functions of lower layers, which
this package calls inside its transactions.
"""

from rolecall.library.records import Contribution, Lesson, ModelIdentities, RecordingEntry, Supervision, Voice
from rolecall.library.store import Library

__all__ = ["Contribution", "Lesson", "Library", "ModelIdentities", "RecordingEntry", "Supervision", "Voice"]
