"""The reader of ELAN's annotation format, EAF."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree

from rolecall.formats.fields import ParseError, collapse_whitespace, parse_interval, parse_time
from rolecall.formats.speaker_labels import split_label
from rolecall.transcript import Segment

_NON_SPEECH_TIER = re.compile(
    r"(?i)(?<![^\W_])(?:gestures?|gaze|hands?|head|comments?|notes?|codes?|coding|events?|noises?|translation|gloss(?:es)?"
    r"|phones?|phonemes?|syllables?|topics?)(?![^\W_])"
)
_REFERENCE_TIER = re.compile(r"(?i)(?:^|[_ -])(?:ref|id|segnum)(?![^\W_])")
_TRANSCRIPTION_TIER = re.compile(r"(?i)(?<![^\W_])(?:tx|txt|text|orth|transcription|utterances?)(?![^\W_])")


def read(text: str, session: str) -> list[Segment]:
    """Return the annotations of the independent speech tiers, sorted by time."""
    try:
        document = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise ParseError(error.position[0], "not valid XML; save the file again from ELAN") from None
    if document.tag != "ANNOTATION_DOCUMENT":
        raise ParseError(1, "not an ELAN document; save it again from ELAN")
    times = {slot.get("TIME_SLOT_ID"): parse_time(slot.get("TIME_VALUE"), 0) for slot in document.iter("TIME_SLOT")}
    segments = []
    for tier in document.iterfind("TIER"):
        name = tier.get("TIER_ID", "")
        participant = tier.get("PARTICIPANT", "").strip()
        if tier.get("PARENT_REF") or (name != participant and _NON_SPEECH_TIER.search(name)):
            continue
        speaker, role = split_label(participant or name.rpartition("@")[2])
        for annotation, words in _iter_annotations(document, tier):
            interval_ms = [times.get(annotation.get(f"TIME_SLOT_REF{number}")) for number in (1, 2)]
            start, end = (time and time / 1000 for time in interval_ms)
            segments.append(Segment(session, speaker, words, *parse_interval(start, end, 0), role))
    return sorted(segments, key=lambda segment: segment.start or 0.0)


def _iter_annotations(
    document: ElementTree.Element, tier: ElementTree.Element
) -> Iterator[tuple[ElementTree.Element, str]]:
    """Yield the non-empty annotations of `tier` and their words, which a tier of ids has in a dependent tier."""
    name = tier.get("TIER_ID", "")
    children = [
        child
        for child in document.iterfind("TIER")
        if child.get("PARENT_REF") == name and _TRANSCRIPTION_TIER.search(child.get("TIER_ID", ""))
    ]
    transcriptions: dict[str | None, list[str]] = {}
    for reference in children[0].iter("REF_ANNOTATION") if children else ():
        transcriptions.setdefault(reference.get("ANNOTATION_REF"), []).append(_get_value(reference))
    for annotation in tier.iter("ALIGNABLE_ANNOTATION"):
        words = "" if transcriptions and _REFERENCE_TIER.search(name) else _get_value(annotation)
        if words := words or " ".join(transcriptions.get(annotation.get("ANNOTATION_ID"), ())):
            yield annotation, words


def _get_value(annotation: ElementTree.Element) -> str:
    return collapse_whitespace(annotation.findtext("ANNOTATION_VALUE", ""))
