"""SubRip subtitles. They have no field for the speaker, so each cue starts with its label."""

from rolecall.formats.labels import format_timestamp
from rolecall.formats.subtitles import build_cues, wrap_lines
from rolecall.transcript import Transcript

# Players parse <...> as markup, and SubRip has no escapes.
_MARKUP_REPLACEMENTS = str.maketrans(
    "<>", "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}"
)


def render(transcript: Transcript) -> str:
    blocks = []
    for number, cue in enumerate(build_cues(transcript, label_shown=True), 1):
        timing = f"{format_timestamp(cue.start, 3)} --> {format_timestamp(cue.end, 3)}".replace(".", ",")
        text = "\n".join(wrap_lines(f"{cue.label}: {cue.text}")).translate(_MARKUP_REPLACEMENTS)
        blocks.append(f"{number}\n{timing}\n{text}\n\n")
    return "".join(blocks)
