"""ELAN's annotation format 3.0: a tier of turns for each speaker, with a dependent tier of words."""

from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rolecall.formats.tiers import WORD_TIER_SUFFIX, SpeakerTiers, TierInterval, build_tiers
from rolecall.formats.xml_packages import FIXED_TIMESTAMP, sanitize_xml_text
from rolecall.transcript import Transcript
from rolecall.utils.intervals import merge_intervals

_SCHEMA_ATTRIBUTES = {
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}
_WORD_CONSTRAINT = "Included_In"


def render(transcript: Transcript) -> str:
    date = f"{FIXED_TIMESTAMP.isoformat()}Z"
    root = Element("ANNOTATION_DOCUMENT", _SCHEMA_ATTRIBUTES, AUTHOR="Rolecall", DATE=date, FORMAT="3.0", VERSION="3.0")
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    media = quote(f"{transcript.name}.wav", errors="replace")
    urls = {"MEDIA_URL": f"file:///{media}", "RELATIVE_MEDIA_URL": f"./{media}"}
    SubElement(header, "MEDIA_DESCRIPTOR", urls, MIME_TYPE="audio/x-wav")
    time_order = SubElement(root, "TIME_ORDER")
    times: list[int] = []

    def add_tier(intervals: list[TierInterval], **attributes: str) -> None:
        tier = SubElement(root, "TIER", {name: sanitize_xml_text(value) for name, value in attributes.items()})
        for start, end, text in intervals:
            times.extend((start, end))
            slots = {"TIME_SLOT_REF1": f"ts{len(times) - 1}", "TIME_SLOT_REF2": f"ts{len(times)}"}
            annotation = SubElement(tier, "ANNOTATION")
            aligned = SubElement(annotation, "ALIGNABLE_ANNOTATION", slots, ANNOTATION_ID=f"a{len(times) // 2}")
            SubElement(aligned, "ANNOTATION_VALUE").text = sanitize_xml_text(text)

    for tiers in build_tiers(transcript):
        label = tiers.label or "speech"
        add_tier(_extend_turns(tiers), TIER_ID=label, PARTICIPANT=label, LINGUISTIC_TYPE_REF="turn")
        word_tier = label + WORD_TIER_SUFFIX
        add_tier(tiers.words, TIER_ID=word_tier, PARTICIPANT=label, LINGUISTIC_TYPE_REF="word", PARENT_REF=label)
    for number, time in sorted(enumerate(times, 1), key=lambda slot: slot[1]):
        SubElement(time_order, "TIME_SLOT", TIME_SLOT_ID=f"ts{number}", TIME_VALUE=str(time))
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(len(times) // 2)
    SubElement(root, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID="turn", TIME_ALIGNABLE="true")
    SubElement(root, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID="word", TIME_ALIGNABLE="true", CONSTRAINTS=_WORD_CONSTRAINT)
    SubElement(root, "CONSTRAINT", STEREOTYPE=_WORD_CONSTRAINT, DESCRIPTION="Inside the parent annotation, with gaps")
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _extend_turns(tiers: SpeakerTiers) -> list[TierInterval]:
    """Return turns that contain every word, as _WORD_CONSTRAINT requires. A word can exceed a user's own segment."""
    bounds = merge_intervals((start, end) for start, end, _ in (*tiers.turns, *tiers.words))
    pending, turns = tiers.turns[::-1], []
    for start, end in bounds:
        texts = []
        while pending and pending[-1][0] < end:
            texts.append(pending.pop()[2])
        turns.append((int(start), int(end), " ".join(texts)))
    return turns
