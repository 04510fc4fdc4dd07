"""The options of a transcription. The command line, the server and the Python API all build this record."""

import reprlib
from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from numbers import Integral
from os import PathLike
from typing import Any

from rolecall.errors import UsageError
from rolecall.presentation import check_text_options
from rolecall.transcript import Segment

FilePath = str | PathLike[str]

DIARIZERS = ("neural", "bic")
"""The default, and the role paper's baseline."""
SCRIPTS = {
    **dict.fromkeys("cs da de en es et fi fr hr hu it lt lv mt nl pl pt ro sk sl sv".split(), "LATIN"),  # noqa: SIM905
    **dict.fromkeys(("bg", "ru", "uk"), "CYRILLIC"),
    "el": "GREEK",
}
"""The recogniser's languages, and the script of each."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    roles: FilePath = "auto"
    """A built-in pack's name, a pack's path, "none", or "auto", which picks a built-in pack or abstains."""
    speakers: int | None = None
    """How many people speak, when that is known."""
    min_speakers: int | None = None
    max_speakers: int | None = None
    """Bounds on that number, when only they are known."""
    diarizer: str = "neural"
    """One of DIARIZERS."""
    keep_background: bool = False
    """Whether background talk is printed, under the speaker "Background"."""
    channel_roles: str | Sequence[str] | None = None
    """The role on each channel, as a list or separated by commas."""
    segments: FilePath | Sequence[Segment] | None = None
    """Turns and speakers to use as they are."""
    vocabulary: FilePath | Sequence[str] | None = None
    """Terms to boost and to print as given: a file with one on each line, or a list."""
    language: str | None = None
    """A two-letter code. By default it is detected."""
    voice_model: FilePath | None = None
    """A WeSpeaker-style ONNX model, in place of the packaged speaker embeddings."""
    library: FilePath | None = None
    """The directory of a voice library, which identifies and adapts to speakers. Without one, nothing is stored."""
    remember_strangers: bool = False
    """Whether the library also stores unnamed voices."""
    keep_features: bool = False
    """Whether the library temporarily stores its voices' speech as features, for fine-tuning without the files."""
    similar_calls: bool = False
    """Whether the library's most similar conversations get a language model of their own."""
    adapt: bool = True
    learn: bool = True
    redact: bool = False
    redact_only: str | Sequence[str] | None = None
    """The kinds of value to mask, as a list or separated by commas. It implies `redact`."""
    redact_terms: FilePath | Sequence[str] | None = None
    """Further terms to mask, given as `vocabulary` is. It implies `redact`."""
    numbers: str = "digits"
    """Either "digits", for conventional forms such as $82, or "spoken" for words."""
    style: str = "verbatim"
    """Either "verbatim", or "clean" to drop fillers and repeats."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if type(value) is not type(field.default):
                object.__setattr__(self, field.name, _validate_type(field.name, field.type, value))
        self._check_speaker_options()
        check_text_options(self.numbers, self.style)
        if self.redact_only is not None or self.redact_terms is not None:
            object.__setattr__(self, "redact", True)
        for name in ("remember_strangers", "keep_features"):
            if getattr(self, name) and not self.library:
                raise UsageError(f"`{name}` stores data in a voice library; give `library` as well")
        if self.channel_roles is not None:
            given = self.channel_roles.split(",") if isinstance(self.channel_roles, str) else self.channel_roles
            roles = tuple(role.strip() for role in given)
            if not roles or not all(roles):
                raise UsageError("`channel_roles` needs a role for each channel, such as agent,customer")
            object.__setattr__(self, "channel_roles", roles)
        if self.language is not None:
            code = self.language.lower().replace("_", "-").partition("-")[0]
            if code not in SCRIPTS:
                raise UsageError(f"`language` {self.language} is not one of {', '.join(sorted(SCRIPTS))}")
            object.__setattr__(self, "language", code)

    def _check_speaker_options(self) -> None:
        counts = {"min_speakers": self.min_speakers, "speakers": self.speakers, "max_speakers": self.max_speakers}
        given = [(name, count) for name, count in counts.items() if count is not None]
        for name, count in given:
            if count < 1:
                raise UsageError(f"`{name}` must be 1 or more, not {count}")
        for (lower_name, lower), (upper_name, upper) in pairwise(given):
            if lower > upper:
                raise UsageError(f"`{lower_name}` {lower} is more than `{upper_name}` {upper}; change one of them")
        if self.diarizer not in DIARIZERS:
            raise UsageError(f"`diarizer` {self.diarizer} is not one of {', '.join(DIARIZERS)}")


def _validate_type(name: str, annotation: Any, value: object) -> object:
    """Return `value`, with a NumPy integer converted. Raises UsageError unless it has the type `annotation`."""
    from pydantic import TypeAdapter, ValidationError  # default options do not pay for this import

    if isinstance(value, Integral) and not isinstance(value, int):
        value = int(value)
    try:
        TypeAdapter(annotation).validate_python(value, strict=True)
    except ValidationError as error:
        raise UsageError(f"`{name}` cannot be {reprlib.repr(value)}: {error.errors()[0]['msg'].lower()}") from None
    return value
