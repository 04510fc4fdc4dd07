"""WebVTT subtitles, with each cue's label in a voice span."""

from html import escape

from rolecall.formats.labels import format_timestamp
from rolecall.formats.subtitles import build_cues, wrap_lines
from rolecall.transcript import Transcript


def render(transcript: Transcript) -> str:
    blocks = ["WEBVTT\n"]
    for cue in build_cues(transcript, label_shown=False):
        text = escape("\n".join(wrap_lines(cue.text)), quote=False)
        timing = f"{format_timestamp(cue.start, 3)} --> {format_timestamp(cue.end, 3)}"
        blocks.append(f"{timing}\n<v {escape(cue.label, quote=False)}>{text}\n")
    return "\n".join(blocks)
