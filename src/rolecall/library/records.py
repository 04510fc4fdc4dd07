"""The immutable records that a library stores and returns.

The field names of `ModelIdentities`, `Voice`, `RecordingEntry`, `Trial` and `RefinementSummary`, and the member names
of `Supervision`, are serialised: in the database, or in the output of `voices list --json` and `voices show --json`.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from rolecall.utils.arrays import Floats


class Supervision(IntEnum):
    """Which labels the user supplied. A contribution is never replaced by one with less supervision."""

    HEARD = 0
    """None: both the speaker and the words were recognised."""
    NAMED = 1
    """The speaker."""
    CORRECTED = 2
    """The speaker and the words."""


class ModelIdentities(NamedTuple):
    """The models that stored embeddings and statistics depend on."""

    voiceprints: str
    """The speaker embedding model."""
    adaptation: str
    """The recogniser, a hyphen, and the packaged Gaussians."""

    def is_compatible(self, kind: str, stored: str) -> bool:
        """Compare the field `kind` with `stored`. New Gaussians only invalidate statistics, which are relearned."""
        current: str = getattr(self, kind)
        return stored == current or (kind == "adaptation" and stored.partition("-")[0] == current.partition("-")[0])


@dataclass(frozen=True, slots=True)
class Excerpt:
    """One voice's clips in a recording, which fine-tuning decodes again."""

    intervals: tuple[tuple[int, float, float], ...]
    """Each clip's channel, and its start and end in seconds."""
    language: str | None = None
    encrypted_text: bytes | None = None
    """Each clip's reference text, encrypted with a key derived from the recording's file."""
    features: bytes | None = None
    """The clips' acoustic features, with `keep_features`."""

    @property
    def seconds(self) -> float:
        return sum(end - start for _, start, end in self.intervals)


@dataclass(frozen=True, slots=True)
class Trial:
    """The effect of adaptation on speech that had not been learned yet. The fields are columns, and add up."""

    word_count: int = 0
    changed_count: int = 0
    """The uncorrected words, and how many of them the learned language models changed."""
    reference_word_count: int = 0
    """The corrected words. The remaining fields count errors in them: with no adaptation, and with each kind alone."""
    baseline_errors: int = 0
    language_errors: int = 0
    acoustic_errors: int = 0


@dataclass(frozen=True, slots=True, eq=False)
class Contribution:
    """One recording's update to one voice."""

    voice: int | str | None
    """A stored voice's id; a name, which is created if it is new; or None to store an unknown speaker."""
    speaker: str
    """The label in the transcript."""
    supervision: Supervision
    embedding: Floats
    """`SpeakerEmbedding.statistics`, whose last element is the seconds of speech."""
    adaptation_statistics: bytes | None = None
    """`adaptation.Statistics.to_bytes()`"""
    text: str = ""
    """Normalised words, one turn per line, with `corpus_lm.GAP` for low-confidence or private words."""
    terms: tuple[str, ...] = ()
    """Rare words that a correction supplied, in their written form."""
    role: str | None = None
    excerpt: Excerpt | None = None
    adapter_id: int | None = None
    """The adapter with which `adaptation_statistics` were accumulated."""
    trial: Trial | None = None


@dataclass(frozen=True, slots=True)
class Masking:
    """What redaction masked in a recording."""

    intervals: tuple[tuple[float, float], ...]
    """The start and end of each mask, in seconds."""
    visible_words: frozenset[str]
    """The normalised words that remain in the transcript."""


@dataclass(frozen=True, slots=True, eq=False)
class Lesson:
    """One recording's update to a library. It can be pickled, and stored by another process."""

    recording: str
    """The digest of its audio."""
    name: str
    path: str | None
    models: ModelIdentities
    contributions: tuple[Contribution, ...]
    complete: bool = False
    """Whether to withdraw the recording's stored contributions to the voices that are not listed."""
    masking: Masking | None = None
    """Erased from the recording's stored contributions."""


@dataclass(frozen=True, slots=True)
class Voice:
    id: int
    """Never reused, even after the voice is deleted."""
    name: str
    named: bool
    """False for a stored unknown speaker, whose name is like "Voice 12"."""
    seconds: float
    recordings: int
    corrected: int
    """The number of recordings with a corrected transcript."""
    last_heard: str
    """The time of the latest contribution, in ISO 8601 and UTC."""


@dataclass(frozen=True, slots=True)
class RecordingEntry:
    """The metadata of one stored contribution."""

    recording: str
    name: str
    path: str | None
    speaker: str
    role: str | None
    seconds: float
    source: Supervision
    learned: str
    """When it was stored, in ISO 8601 and UTC."""
    folded: bool
    """Whether it is compacted: its adaptation statistics remain only in the voice's total."""
    word_count: int = 0
    """The length of its stored training text."""


@dataclass(frozen=True, slots=True)
class SpeakerProfile:
    """The sum of one voice's contributions."""

    name: str
    is_named: bool
    adaptation_statistics: bytes | None
    text: str
    terms: tuple[str, ...]
    role_counts: dict[str, int]
    """The number of recent recordings with each role."""


@dataclass(frozen=True, slots=True)
class SpeechReference:
    """Locates one voice's speech in one recording."""

    voice: int
    recording: str
    name: str
    path: str | None
    is_corrected: bool
    excerpt: Excerpt
    """Without `features`."""


@dataclass(frozen=True, slots=True)
class RefinementSummary:
    made: str
    """The creation time, in ISO 8601 and UTC."""
    seconds: float
    """The duration of the training set."""
    check: str
    """The validation result, as a sentence."""
