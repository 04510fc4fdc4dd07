"""Irregular transcript files parse like clean ones, or are rejected with the file name and line number."""

import gzip
import json

import pytest
from praatio import textgrid

from rolecall.errors import FormatError
from rolecall.formats import read_segments
from rolecall.formats.directories import read_file_or_directory
from rolecall.formats.text import read_text
from rolecall.transcript import Segment

UTTERANCES = [("Doctor", "How are you, Zoë?"), ("Patient", "The thing is: not well."), ("Doctor", "Come at 10:30.")]
TIMES = [(1.5, 3.0), (3.0, 62.5), (62.5, 64.0)]


@pytest.fixture
def parse_file(tmp_path):
    def parse(name, text):
        (path := tmp_path / name).write_text(text, encoding="utf-8")
        return read_segments(path)

    return parse


def list_utterances(segments):
    return [(segment.speaker, segment.text) for segment in segments]


def list_times(segments):
    return [(segment.start, segment.end) for segment in segments]


def format_turns(layout):
    """The three turns in one layout, with times in seconds (s, e), as m:ss.f (S, E) and as hh:mm:ss,fff (H, I)."""
    rows = []
    for number, ((speaker, text), (start, end)) in enumerate(zip(UTTERANCES, TIMES, strict=True), 1):
        short = [f"{int(time // 60)}:{time % 60:04.1f}" for time in (start, end)]
        long = [f"00:{int(time // 60):02d}:{time % 60:06.3f}".replace(".", ",") for time in (start, end)]
        values = dict(zip("SEHI", short + long, strict=True))
        rows.append(layout.format(n=number, speaker=speaker, text=text, s=start, e=end, ms=int(start * 1000), **values))
    return "\n".join(rows) + "\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("text", ["é", "Zoë: “That is €5” — or so I\N{RIGHT SINGLE QUOTATION MARK}m told.\n#$%^&*\n"])
def test_encodings_and_gzip(tmp_path, encoding, compress, text):
    (path := tmp_path / "a").write_bytes(compress(text.replace("\n", "\r\n").encode(encoding)))
    assert read_text(path) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("text", ["", '{"name": "拣傅步枫", "other": "Zoë"}', "€", "aÉbÉcÉ", "charset=cp1252 é"])
def test_unicode_encodings_are_never_misdetected(tmp_path, text, encoding):
    (path := tmp_path / "a").write_bytes(text.encode(encoding))
    assert read_text(path) == text


@pytest.mark.parametrize("text", ["José Quiñones", "Agent: That is £25.", "crème brûlée", "Søren", "João: Não."])
def test_short_cp1252_is_not_decoded_as_another_code_page(tmp_path, text):
    (path := tmp_path / "a").write_bytes(text.encode("cp1252"))
    assert read_text(path) == text


@pytest.mark.parametrize(
    ("data", "cause"),
    [(None, "cannot read"), (b"PK\x03\x04\0\0\0", "not a text file"), (gzip.compress(b"A: hi")[:-5], "truncated")],
)
def test_unreadable_files(tmp_path, data, cause):
    if data:
        (tmp_path / "a.txt").write_bytes(data)
    with pytest.raises(FormatError, match=rf"a\.txt: .*{cause}"):
        read_segments(tmp_path / "a.txt")


@pytest.mark.parametrize(
    "text",
    [
        format_turns("{speaker}: {text}"),
        format_turns("  {speaker} :\t{text}  \n"),
        format_turns("{speaker}:{text}"),
        format_turns("{speaker}:\n{text}\n"),
        format_turns("{speaker}\t{text}"),
        format_turns("**{speaker}:** {text}"),
        format_turns("{n}. {speaker}: {text}"),
        format_turns("- {speaker}: {text}"),
        format_turns("\x1b[32m{speaker}\x1b[0m: {text}").replace("ë", "e\u0308"),
        "Visit notes\n===========\n\n" + format_turns("{speaker}: {text}") + "\nPage 1 of 1\n",
        "Follow-up visit\nDate: 2024-03-01 10:15\nClinic: North\n\n" + format_turns("{speaker}: {text}"),
        "# Visit 12\nParticipants: Doctor, Patient\n" + format_turns("{speaker}: {text}"),
        "Doctor: How are\nyou, Zoë?\nPatient:\nThe thing is: not well.\nDOCTOR (laughing): Come at\n10:30.",
    ],
)
def test_free_form_dialogue(parse_file, text):
    assert parse_file("visit.txt", text) == [Segment("visit", speaker, text) for speaker, text in UTTERANCES]


@pytest.mark.parametrize(
    "layout",
    [
        "[{S} - {E}] {speaker}: {text}",
        "[{s}s -> {e}s] {speaker}: {text}",
        "({S}) {speaker}: {text}",
        "{H} {speaker}: {text}",
        "{S} - {speaker}: {text}",
        "{speaker} ({S}): {text}",
        "{speaker} [{S}] {text}",
        "{speaker}: [{S}] {text}",
        "{speaker}  {S}\n{text}\n",
        "{S}\n{speaker}: {text}",
        "[{S}] [{speaker}]: {text}",
    ],
)
def test_free_form_dialogue_with_timestamps(parse_file, layout):
    segments = parse_file("visit.txt", "A title\n\n" + format_turns(layout))
    assert list_utterances(segments) == UTTERANCES
    assert list_times(segments)[:2] == TIMES[:2]


def test_wrapped_lines_that_look_like_labels_or_times(parse_file):
    text = (
        "Agent: I can book you in at the end of this week or else on\nMonday: which is better?\n"
        "Caller: Well,\n10:30 suits me, and\nthe reason: work.\nAgent: Fine.\nAround 10:30\nNurse: Hello.\nCaller: Hi."
    )
    assert [speaker for speaker, _ in list_utterances(parse_file("a.txt", text))] == [
        "Agent",
        "Caller",
        "Agent",
        "Nurse",
        "Caller",
    ]
    assert parse_file("a.txt", text)[1].text == "Well, 10:30 suits me, and the reason: work."


def test_roles_in_labels(parse_file):
    segments = parse_file("a.txt", "Maria (agent): Hello.\nCustomer (John): Hi.\nMaria: Yes?")
    assert [(segment.speaker, segment.role) for segment in segments] == [
        ("Maria", "agent"),
        ("John", "Customer"),
        ("Maria", "agent"),
    ]


@pytest.mark.parametrize("heading", ["Conversation {}", "=== call {} ===", "## Visit {}", "Call ID: A{}"])
def test_headings_separate_sessions(parse_file, heading):
    segments = parse_file(
        "a.txt", "".join(f"{heading.format(n)}\n{format_turns('{speaker}: {text}')}\n" for n in (7, 8))
    )
    assert list_utterances(segments) == UTTERANCES * 2
    assert [segment.session for segment in segments] == ["a-1"] * 3 + ["a-2"] * 3


@pytest.mark.parametrize(
    "text",
    [
        "Thanks for calling.\nThe thing is: we close at 10:30.\nCall 911\n",
        "He said: come in.\nAnd I did.",
        "Bring it along with you.\nReason: it is needed.",
        "12 monkeys, text, speaker",
    ],
)
def test_unlabelled_text_is_preserved(parse_file, text):
    assert list_utterances(parse_file("a.txt", text)) == [("", line) for line in text.splitlines()]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "speaker,text,start,end\n" + format_turns('{speaker},"{text}",{s},{e}')),
        ("a.csv", "start,end,speaker,text\n" + format_turns("{s}, {e}, {speaker}, {text}")),
        ("a.csv", "sep=;\nVisit;;\n\nSPEAKER;Transcript;Start Time;End (s)\n"
         + format_turns("{speaker};{text};{H};{I}\n;;;")),
        ("a.csv", "Who|Begin|Stop|Utterance\n" + format_turns("{speaker}|{S}|{E}|{text}") + "Total|67|129.5|\n"),
        ("a.txt", "line\tfrom\tto\tname\tdialogue\n" + format_turns("{n}\t{s}\t{e}\t{speaker}\t{text}")),
        ("a.tsv", "start_ms\tspeaker\ttext\tend_ms\n" + format_turns("{ms}\t{speaker}\t{text}\t") [:-1] + "64000"),
        ("a.json", "["
         + format_turns('{{"speaker":"{speaker}","words":"{text}","start_time":"{s}","end":{e}}},')[:-2] + "]"),
        ("a.jsonl", format_turns('{{"Speaker": "{speaker}", "text": "{text}", "start": {s}, "end": {e}}}')),
        ("a.stm", ";; comment\n"
         + format_turns("a 1 {speaker} {s} {e} <o,f0,male> {text}") + "a 1 inter_segment_gap 70 80\n"),
        ("a.txt", format_turns("a A {speaker} {s} {e} {text}")),
        ("a.srt", format_turns("{n}\n{H} --> {I}\n<i>{speaker}: {text}</i>\n")),
        ("a.srt", format_turns("{n}\n{H} --> {I}\n[{speaker}]: {text}")),
        ("a.srt", format_turns("{n}\n\n{H} --> {I}\n\n{speaker}: {text}\n\n")),
        ("a.vtt", "WEBVTT\n\n"
         + format_turns("NOTE a\nb\n\ncue-{n}\n{S} --> {E} line:0\n<v.loud {speaker}>{text}</v>\n")),
    ],
)  # fmt: skip
def test_timed_formats(parse_file, name, text):
    assert parse_file(name, text) == [
        Segment("a", *words, *interval) for words, interval in zip(UTTERANCES, TIMES, strict=True)
    ]


def test_table_with_sessions_merged_cells_and_decimal_commas(parse_file):
    text = 'Call ID;Role;Text;Start;Duration\n7;agent;"Hi,\nthere";1,5;0,25\n;;Yes?;2;1\n8;AGENT;So.;1.234,5;1\n'
    assert parse_file("a.csv", text) == [
        Segment("7", "agent", "Hi, there", 1.5, 1.75, "agent"),
        Segment("7", "agent", "Yes?", 2, 3, "agent"),
        Segment("8", "agent", "So.", 1234.5, 1235.5, "agent"),
    ]


def test_whisper_tsv_times_are_milliseconds(parse_file):
    assert parse_file("a.tsv", "start\tend\ttext\n0\t1500\tHello there\n") == [Segment("a", "", "Hello there", 0, 1.5)]


def test_whisperx_with_absent_fields(parse_file):
    words = [{"word": "Hi", "start": 0, "end": 1, "score": 0.9, "speaker": "SPEAKER_01"}, {"word": "2024"}]
    document = {"segments": [{"start": 0, "end": 2, "text": " Hi 2024", "words": words}, {"words": words[1:]}]}
    assert parse_file("a.json", json.dumps(document)) == [
        Segment("a", "SPEAKER_01", "Hi 2024", 0, 2),
        Segment("a", "", "2024"),
    ]


def test_rttm_with_nine_fields(parse_file):
    text = "SPKR-INFO m 1 <NA> <NA> <NA> unknown A <NA>\n\nSPEAKER m 1 0.1 0.2 <NA> <NA> A <NA>\n"
    assert parse_file("a.rttm", text) == [Segment("m", "A", "", 0.1, 0.3)]


def test_ctm_words_are_joined_up_to_pauses(parse_file):
    segments = parse_file("a.ctm", "m A 0 1 twenty 0.9\nm A 1 1 five\nm A 5 1 bye\nm B 3 1 yes\n")
    assert list_utterances(segments) == [("Channel A", "twenty five"), ("Channel B", "yes"), ("Channel A", "bye")]


def test_unlabelled_cue_keeps_the_speaker_and_numeric_text(parse_file):
    text = (
        "1\n0:00:01,0 --> 0:00:02,0\nAnn: My code is\n\n2\n0:00:02,0 --> 0:00:03,0\n42\n\n3\n0:00:03,0 --> 0:00:04,0\n"
    )
    segments = parse_file("a.srt", text + "- Bob: Yes.\n- Ann: Or\n43\n")
    assert list_utterances(segments) == [("Ann", "My code is"), ("Ann", "42"), ("Bob", "Yes."), ("Ann", "Or 43")]


@pytest.mark.parametrize("form", ["short_textgrid", "long_textgrid"])
def test_utf16_textgrid_from_praatio(tmp_path, form):
    grid = textgrid.Textgrid()
    grid.addTier(textgrid.IntervalTier("Zoë - words", [(2, 3, 'a "b" 5 ! c')], 0, 4))
    grid.addTier(textgrid.IntervalTier("Zoë - phones", [(2, 3, "AH")], 0, 4))
    grid.addTier(textgrid.PointTier("bell", [(1, "ding")], 0, 4))
    grid.addTier(textgrid.IntervalTier("Bob", [(0, 1, "hi")], 0, 4))
    grid.save(str(path := tmp_path / "a.TextGrid"), form, includeBlankSpaces=True)
    path.write_text(path.read_text(encoding="utf-8"), encoding="utf-16")
    assert read_segments(path) == [Segment("a", "Bob", "hi", 0, 1), Segment("a", "Zoë", 'a "b" 5 ! c', 2, 3)]


@pytest.mark.parametrize(
    ("name", "text", "line", "cause"),
    [
        ("a.json", '[\n{"words": "a"}\n{"words": "b"}]', 3, "not valid JSON"),
        ("a.json", '[\n{"words": "a"},\n\n{"words": "b", "start_time": "soon"}]', 4, "'soon' is not a time"),
        ("a.json", '{"segments": [\n{"text": "a"},\n{"speaker": "b"}]}', 3, "neither words nor times"),
        ("a.json", '{"name": "package"}', 1, "no list of segments"),
        ("a.csv", "speaker,text,start,end\nA,hi,1,2\nB,ho,5,4", 3, "before the start"),
        ("a.csv", 'speaker,text\nA,hi\nB,"ho\nA,hm', 3, "cannot read this row"),
        ("a.csv", "start,end,speaker,text\n1,5,2,5,A,hi", 2, "more cells"),
        ("a.csv", "wer,was\nA,hi\nB,ho\nA,hm", 1, "no header"),
        ("a.rttm", "SPEAKER a 1 0 1 <NA> <NA> A <NA>\nSPEAKER a 1 0 -1 <NA> <NA> A <NA>", 2, "not a time"),
        ("a.stm", "a 1 A 0 1 hi\na 1 A 2", 2, "too few fields"),
        ("a.ctm", "a 1 0 nan hi", 1, "time is missing"),
        ("a.vtt", "WEBVTT\n\n00:01.000 --> later\nhi", 3, "not a time"),
        ("a.srt", "1\n00:00:01,000 --> 00:00:02,000\nhi\n\n2\n00:00:03,000 00:00:04,000\nho", 6, "need -->"),
        ("a.TextGrid", 'File type = "ooTextFile"\nObject class = "TextGrid"\nxmin = 0', 3, "ends too early"),
        ("a.txt", "[0:01 - 0:02] A: hi\n[0:09 - 0:03] B: ho", 2, "before the start"),
    ],
)
def test_malformed_input_names_the_file_and_the_line(parse_file, name, text, line, cause):
    with pytest.raises(FormatError, match=rf"{name}, line {line}: .*{cause}"):
        parse_file(name, text)


@pytest.mark.parametrize("header", ["Visit;Who;What they said", "Date;Role;Verbatim"])
def test_single_phrase_column_is_inferred_as_text(parse_file, header):
    segments = parse_file("a.csv", f"{header}\n1;Ann;How are you today?\n1;Tom;Better\n")
    assert [(segment.speaker, segment.text) for segment in segments] == [
        ("Ann", "How are you today?"),
        ("Tom", "Better"),
    ]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"PK\3\4\0\0", "save it as CSV"),
        (b"\xff\xfeA\0\0\xd8", "supported encoding"),
        (b"Ann: hello\nTom: hi\0", "line 2 has a NUL"),
        (gzip.compress(b"a" * 40_000_000), "100 times its size"),
        (b'[{"words": "a"}, {"words": "b", "start": 2, "end": 1}]', "line 1: in segment 2, the end"),
        (b'[{"words": "\\ud83d"}]', "unpaired surrogate"),
    ],
    ids=["workbook", "encoding", "nul", "gzip ratio", "one line", "surrogate"],
)
def test_error_message_names_the_cause(tmp_path, data, cause):
    (tmp_path / "a.txt").write_bytes(data)
    with pytest.raises(FormatError, match=cause):
        read_segments(tmp_path / "a.txt")


def test_directory_is_read_recursively(tmp_path):
    for name in ("a.txt", "may/b.txt", "may/b.srt.bak", "may/c.txt", "june/c.txt", ".hidden/d.txt", "june/.e.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("Ann: Hello")
    assert [segment.session for segment in read_file_or_directory(tmp_path)] == ["a", "june/c", "b", "may/c"]


def test_corpus_file_is_read_completely(corpora):
    path = min((corpora / "text" / "primock57").glob("*.gz"))
    entries = json.loads(gzip.decompress(path.read_bytes()))
    assert [(segment.session, segment.role, segment.start) for segment in read_segments(path)] == [
        (entry["session_id"], entry["role"], entry["start_time"]) for entry in entries
    ]
