"""The Word, Excel, ELAN and CHAT writers against independent readers, and the marks for pauses and overlaps."""

import io
import zipfile
from dataclasses import replace

import mammoth
import pylangacq
import pytest
from pympi.Elan import Eaf
from python_calamine import CalamineWorkbook

from rolecall.errors import UsageError
from rolecall.formats import EXTENSIONS, read_segments, render, render_bytes
from rolecall.transcript import Transcript, Turn, Word


def make_transcript(*turns):
    """Each turn is (speaker, start, text). A word lasts 0.5 s, and so does a "_", which is silence."""
    records = []
    for speaker, start, text in turns:
        words = [Word(word, start + index / 2, start + (index + 1) / 2) for index, word in enumerate(text.split())]
        records.append(Turn(speaker, start, words[-1].end, tuple(word for word in words if word.text != "_")))
    return Transcript("call", 30.0, tuple(records), (), "en")


def write_file(directory, transcript, format, **options):
    path = directory / f"{transcript.name}{EXTENSIONS[format]}"
    path.write_bytes(render_bytes(transcript, format, **options))
    return path


def test_docx_paragraphs_start_with_the_label(call):
    text = mammoth.extract_raw_text(io.BytesIO(render_bytes(call, "docx"))).value
    title, description, *paragraphs = text.strip().split("\n\n")
    assert (title, description) == ("my call", "0 min 22 s · 2 speakers")
    assert paragraphs[:2] == [
        "agent: [00:00:00.5] Hello, AT&T help desk. How can I help?",
        'Zoë Ng (customer): [00:00:02.0] It says "error <b> 5", here: on my bill.',
    ]
    assert len(paragraphs) == 4


def test_xlsx_text_is_never_a_formula(call):
    content = render_bytes(call, "xlsx")
    header, *rows = (
        CalamineWorkbook.from_filelike(io.BytesIO(content)).get_sheet_by_index(0, load_merged_cells=False).to_python()
    )
    assert header == ["session", "start", "end", "speaker", "role", "text"]
    assert rows == [["my call", turn.start, turn.end, turn.speaker, turn.role, turn.text] for turn in call.turns]
    assert b"<f>" not in zipfile.ZipFile(io.BytesIO(content)).read("xl/worksheets/sheet1.xml")


def test_eaf_words_lie_within_their_turns(call, tmp_path):
    early_word = Turn("Zoë Ng", 10.0, 11.0, (Word("Early.", 9.9, 10.5),), "customer")
    document = Eaf(str(write_file(tmp_path, replace(call, turns=(*call.turns, early_word)), "eaf")))
    label = "Zoë Ng (customer)"
    assert list(document.get_tier_names()) == ["agent", "agent - words", label, f"{label} - words"]
    assert document.get_child_tiers_for(label) == [f"{label} - words"]
    expected_turns = [(2000, 4250, call.turns[1].text), (9900, 11000, "Early."), (21000, 21250, "=1+1")]
    assert document.get_annotation_data_for_tier(label) == expected_turns
    assert document.get_annotation_data_for_tier("agent - words")[1] == (750, 1000, "AT&T")


def test_cha_passes_strict_validation(call, tmp_path):
    chat = pylangacq.read_chat(str(write_file(tmp_path, call, "cha", show_pauses=True)), strict=True)
    assert [participant.name for participant in chat.participants()] == ["Speaker_1", "Zoë_Ng"]
    assert [(utterance.participant, utterance.time_marks) for utterance in chat.utterances()[:3]] == [
        ("SP1", (500, 1500)),
        ("SP1", (1500, 2500)),
        ("SP2", (2000, 4250)),
    ]


def test_cha_uses_chat_conventions(tmp_path):
    transcript = make_transcript(("Ann", 0, "Um, Dr. Lee, J-O-N, paid $82 at 9:30 a.m. Is it [PHONE]?"))
    path = write_file(tmp_path, transcript, "cha")
    assert path.read_text("utf-8").splitlines()[-3:-1] == [
        "*SP1:\t&-um , Dr Lee , j@l o@l n@l , paid eighty two dollars at nine thirty a_m . \x150_4500\x15",
        "*SP1:\tIs it xxx [% PHONE] ? \x154500_6000\x15",
    ]
    assert len(pylangacq.read_chat(str(path), strict=True).utterances()) == 2


@pytest.mark.parametrize("format", ["docx", "xlsx", "eaf", "cha"])
def test_control_characters_and_empty_transcripts(format, tmp_path):
    transcript = make_transcript(("A\x00\n@End", 0, "one\x01 \x15 two"))
    [segment] = read_segments(write_file(tmp_path, transcript, format))
    assert segment.text.replace("\N{REPLACEMENT CHARACTER}", "").strip(".").split() == ["one", "two"]
    assert render_bytes(make_transcript(), format)


@pytest.mark.parametrize("format", ["docx", "xlsx"])
def test_binary_formats_have_no_time_of_writing(call, format):
    package = zipfile.ZipFile(io.BytesIO(render_bytes(call, format)))
    assert {member.date_time[0] for member in package.infolist()} == {1980}
    assert package.read("docProps/core.xml").count(b"1980-01-01") == 2
    with pytest.raises(UsageError, match="call `render_bytes`"):
        render(call, format)


def test_pauses_and_overlaps(tmp_path):
    transcript = make_transcript(("A", 1, "It hurts _ _ when I walk _ far."), ("B", 3.5, "I see."), ("B", 7, "Where?"))
    assert [line.partition("] ")[2] for line in render(transcript, "txt", show_pauses=True).splitlines()] == [
        "A: It hurts (1.0) when ⌈I walk⌉ (0.5) far.",
        "B: ⌊I see.⌋",
        "B: (1.5) Where?",
    ]
    assert render(transcript, "json", show_pauses=True) == render(transcript, "json")
    segments = read_segments(write_file(tmp_path, transcript, "docx", show_pauses=True))
    assert [segment.text for segment in segments] == [turn.text for turn in transcript.turns]
