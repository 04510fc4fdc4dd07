"""A Word document with a paragraph per turn.

NVivo and MAXQDA code a paragraph by the label at its very start, so the timestamp follows the label. MAXQDA takes
any text before an early colon for a label, so the heading has none.
"""

import io
from itertools import cycle

from docx import Document
from docx.enum.style import WD_STYLE_TYPE
from docx.shared import Cm, Pt, RGBColor

from rolecall.formats.labels import format_timestamp, format_turn_labels
from rolecall.formats.xml_packages import FIXED_TIMESTAMP, reset_zip_timestamps, sanitize_xml_text
from rolecall.transcript import Transcript

_LABEL_COLORS = ("1F4E79", "9C4A00", "2E6B34", "7A2E73", "8A1C1C", "00666B")
_TIMESTAMP_COLOR = "666666"
_MAX_PROPERTY_LENGTH = 255


def render(transcript: Transcript) -> bytes:
    document, title = Document(), sanitize_xml_text(transcript.name)
    properties = document.core_properties
    properties.title, properties.language = title[:_MAX_PROPERTY_LENGTH], sanitize_xml_text(transcript.language or "")
    properties.author = properties.last_modified_by = "Rolecall"
    properties.comments = ""
    properties.created = properties.modified = FIXED_TIMESTAMP
    document.styles["Normal"].font.name = "Calibri"
    for section in document.sections:
        section.left_margin = section.right_margin = Cm(2.5)
    turn_style = document.styles.add_style("Turn", WD_STYLE_TYPE.PARAGRAPH)
    turn_style.base_style = document.styles["Normal"]
    layout = turn_style.paragraph_format
    layout.left_indent, layout.first_line_indent, layout.space_after = Cm(1), Cm(-1), Pt(6)

    labels = [sanitize_xml_text(label) for label in format_turn_labels(transcript)]
    colors = dict(zip(dict.fromkeys(labels), cycle(_LABEL_COLORS), strict=False))
    document.add_heading(title.replace(":", "\N{RATIO}"), level=0)
    document.add_paragraph(_describe_recording(transcript), style="Subtitle")
    end_marker = document.add_paragraph()  # inserting before it takes constant time, which appending does not
    for turn, label in zip(transcript.turns, labels, strict=True):
        if turn.words:
            paragraph = end_marker.insert_paragraph_before()
            paragraph.paragraph_format.element.style = turn_style.style_id
            label_font = paragraph.add_run(f"{label}: ").font
            label_font.bold, label_font.color.rgb = True, RGBColor.from_string(colors[label])
            timestamp_font = paragraph.add_run(f"[{format_timestamp(turn.start, 1)}] ").font
            timestamp_font.size, timestamp_font.color.rgb = Pt(9), RGBColor.from_string(_TIMESTAMP_COLOR)
            paragraph.add_run(sanitize_xml_text(turn.text))
    document.save(package := io.BytesIO())
    return reset_zip_timestamps(package)


def _describe_recording(transcript: Transcript) -> str:
    minutes, seconds = divmod(round(transcript.duration), 60)
    speaker_count = len({turn.speaker for turn in transcript.turns})
    facts = [
        (transcript.recorded_at or "")[:10],
        f"{minutes} min {seconds} s",
        f"{speaker_count} speaker{'' if speaker_count == 1 else 's'}",
        "redacted" if transcript.is_redacted else "",
    ]
    return sanitize_xml_text(" \N{MIDDLE DOT} ".join(filter(None, facts)))
