"""RTTM: who spoke when, with no words."""

from collections import defaultdict

from rolecall.formats import nist
from rolecall.formats.fields import ParseError
from rolecall.transcript import Segment, Transcript
from rolecall.utils.intervals import merge_intervals

_LAYOUT = "SPEAKER file channel onset duration <NA> <NA> speaker <NA> <NA>"
_OTHER_TYPES = "SPKR-INFO SEGMENT NOSCORE NO_RT_METADATA LEXEME NON-LEX NON-SPEECH FILLER EDIT IP SU CB A/P"


def render(transcript: Transcript) -> str:
    by_speaker = defaultdict(list)
    for segment in transcript.list_speaker_intervals():
        by_speaker[nist.escape_field(segment.speaker)].append(
            (round(segment.start or 0.0, 3), round(segment.end or 0.0, 3))
        )
    rows = sorted(
        (start, end, speaker)
        for speaker, intervals in by_speaker.items()
        for start, end in merge_intervals(intervals)
        if end > start
    )
    return "".join(
        f"SPEAKER {nist.escape_field(transcript.name)} 1 {start:.3f} {end - start:.3f} <NA> <NA> {speaker} <NA> <NA>\n"
        for start, end, speaker in rows
    )


def read(text: str, session: str) -> list[Segment]:
    segments = []
    for line, fields in nist.iter_records(text, _LAYOUT, min_field_count=8):
        record_type = fields[0].upper()
        if record_type == "SPEAKER":
            if len(fields) > 10:
                raise ParseError(line, "more than ten fields; write names without spaces")
            segments.append(
                Segment(fields[1], fields[7], "", *nist.parse_required_interval(line, fields[3], duration=fields[4]))
            )
        elif record_type not in _OTHER_TYPES.split():
            raise ParseError(line, f"{fields[0]!r} is not a type of RTTM line; write {_LAYOUT}")
    return segments
