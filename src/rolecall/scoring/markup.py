"""SCTK's scoring markup in STM and CTM: ignored regions, alternations and optionally deletable words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

from rolecall.transcript import Segment


class Alternative(NamedTuple):
    text: str
    omitted: str = ""
    """The optional words that this alternative leaves out. They count as correct, as with `sclite -D`."""


class Token(NamedTuple):
    """A word, an optional word or an alternation."""

    alternatives: tuple[Alternative, ...]
    time: float | None = None
    """The midpoint in seconds, if the file has word times."""


class IgnoredRegion(NamedTuple):
    channel: str
    start: float
    end: float


@dataclass(frozen=True, slots=True, eq=False)
class MarkedSegment(Segment):
    """A segment of an STM or CTM file, with the first alternatives in `text`. It compares as a plain `Segment`."""

    channel: str = ""
    tokens: tuple[Token, ...] = ()
    ignored_regions: tuple[IgnoredRegion, ...] = ()
    """Those of the whole session."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Segment) and all(
            getattr(self, field.name) == getattr(other, field.name) for field in fields(Segment)
        )

    __hash__ = Segment.__hash__


def iter_channel_pairs(
    reference: Sequence[Segment], hypothesis: Sequence[Segment]
) -> Iterator[tuple[list[Segment], list[Segment]]]:
    """Yield the segments of each channel if both sides name the same channels, and otherwise all segments once."""
    channels = [{get_channel(segment) for segment in side} for side in (reference, hypothesis)]
    if channels[0] != channels[1]:
        yield list(reference), list(hypothesis)
        return
    for channel in sorted(channels[0]):
        yield (
            [segment for segment in reference if get_channel(segment) == channel],
            [segment for segment in hypothesis if get_channel(segment) == channel],
        )


def get_channel(segment: Segment) -> str:
    """Return "" unless `segment` is from an STM or CTM file."""
    return segment.channel if isinstance(segment, MarkedSegment) else ""
