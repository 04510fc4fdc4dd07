"""Other programs' exports: Zoom, Teams, Word, Excel, speech services, CHAT and ELAN."""

import json
from datetime import time, timedelta

import docx
import openpyxl
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from rolecall.errors import FormatError
from rolecall.formats import read_segments
from rolecall.formats.directories import read_transcript_files
from rolecall.formats.terms import read_terms
from rolecall.formats.text import read_text

TURNS = [("Ann Lee", "How are you?", 3, 9), ("Bo Chen", "Better, thanks.", 9, 65), ("Ann Lee", "Good.", 65, None)]


def list_turns(path):
    return [(segment.speaker, segment.text, segment.start, segment.end) for segment in read_segments(path)]


@pytest.fixture
def write_file(tmp_path):
    def write(name, content):
        (path := tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return path

    return write


def format_vtt(payloads):
    return "WEBVTT\n" + "".join(f"\n00:{n:02}.000 --> 00:{n:02}.900\n{text}\n" for n, text in enumerate(payloads))


@pytest.mark.parametrize(
    "name",
    ["bo's iPhone", "+44 20 7946 0958", "15550100123", "jsmith", "[Acme] Kim Park", "🌻 Kim", "parent", "Room 4 panel",
     "Dr. Maria del Carmen Ruiz, PhD | Example Clinic"],
)  # fmt: skip
@pytest.mark.parametrize("extension", ["vtt", "txt"])
def test_speaker_who_occurs_once(write_file, name, extension):
    lines = ["Ann: Hello.", "Bo: Hi.", f"{name}: Good morning.", "Ann: So.", "The thing is: I forgot.", "Bo: Yes."]
    path = write_file(f"a.{extension}", format_vtt(lines) if extension == "vtt" else "\n".join(lines))
    segments = read_segments(path)
    assert [segment.speaker for segment in segments if segment.text[0] != "T"] == ["Ann", "Bo", name, "Ann", "Bo"]
    assert segments[-2].text.endswith("The thing is: I forgot.")


@pytest.mark.parametrize(
    "note", ["(she/her)", "(They/Them)", "(Guest)", "(External)", "(Unverified)", "(Gast) (er/ihm)"]
)
def test_account_notes_are_not_roles(write_file, note):
    path = write_file("a.vtt", format_vtt([f"<v Lee, Ann {note}>Hi.</v>", f"<v Bo {note} (nurse)>Hello.</v>"]))
    assert [(segment.speaker, segment.role) for segment in read_segments(path)] == [("Lee, Ann", None), ("Bo", "nurse")]


def test_guest_is_a_role_beside_a_host(write_file):
    segments = read_segments(write_file("a.txt", "Ann (Host): Welcome.\nBo (Guest): Thanks."))
    assert [segment.role for segment in segments] == ["Host", "Guest"]


@pytest.mark.parametrize(
    "text",
    [
        "Visit-20240301_100000-Meeting Recording\n1 March 2024, 10:00\n5m 3s\n\nAnn Lee started transcription\n\n"
        "Ann Lee   0:03\nHow are you?\n\nBo Chen joined the meeting\n\nBo Chen (Guest)   0:09\nBetter,\nthanks.\n\n"
        "Ann Lee   1:05\nGood.\n\nAnn Lee stopped transcription\n",
        "[Ann Lee] 00:00:03\nHow are you?\n\n[Bo Chen] 00:00:09\nBetter, thanks.\n\n[Ann Lee] 00:01:05\nGood.\n",
        "[0:03] Ann Lee - How are you?\n[0:09] Bo Chen - Better, thanks.\n[1:05] Ann Lee - Good.\n",
        "0:03 Ann Lee — How are you?\n0:09 Bo Chen — Better,\nthanks.\n1:05 Ann Lee — Good.\n",
    ],
    ids=["teams", "zoom", "hyphen", "dash"],
)
def test_meeting_layouts(write_file, text):
    assert list_turns(write_file("a.txt", text)) == TURNS


def test_zoom_times_of_day_count_from_the_first_caption(write_file):
    path = write_file("a.txt", "[bo's iPad] 23:59:58\nNote: it is late.\n\n[Ann] 00:00:03\nYes.\n")
    assert list_turns(path) == [("bo's iPad", "Note: it is late.", 0, 5), ("Ann", "Yes.", 5, None)]


def test_teams_cues_with_name_rows_and_unpadded_milliseconds(write_file):
    text = "Title\n0:0:0.0 --> 0:0:2.340\nAnn Lee\nHello.\n0:0:7.90 --> 0:0:7.500\nBo Chen\nYes.\n"
    assert list_turns(write_file("a.txt", text)) == [("Ann Lee", "Hello.", 0, 2.34), ("Bo Chen", "Yes.", 7.09, 7.5)]


def test_dashes_in_prose_and_two_line_cues_are_not_labels(write_file):
    assert {segment.speaker for segment in read_segments(write_file("a.txt", "Well - no.\nIt rained all day."))} == {""}
    path = write_file("a.vtt", format_vtt(["Thanks\nfor calling.", "New York\nis far."]))
    assert [turn[:2] for turn in list_turns(path)] == [("", "Thanks for calling."), ("", "New York is far.")]


def test_cue_that_starts_with_note_is_text(write_file):
    path = write_file("a.vtt", format_vtt(["Ann: Take a", "NOTE OF IT\n\nNOTE a comment"]))
    assert [segment.text for segment in read_segments(path)] == ["Take a", "NOTE OF IT"]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", "Lekarz: Dzień dobry, co się stało?\nPacjent: Boli mnie głowa."),
        ("cp1250", "Lékař: Dobrý den, co vás trápí?\nPacient: Včera mě začala bolet hlava."),
        ("cp1251", "Врач: Здравствуйте, что случилось?"),
        ("cp1253", "Γιατρός: Καλημέρα, πώς είστε σήμερα;"),
        ("cp1257", "Gydytojas: Laba diena, kuo skundžiatės?\nPacientė: Skauda galvą."),
        ("cp1252", "Médecin : Où avez-vous mal ?\nPatiente : À la tête, depuis Noël."),
    ],
)
def test_windows_code_pages(tmp_path, encoding, text):
    (path := tmp_path / "a.txt").write_bytes(text.encode(encoding))
    assert read_text(path) == text


@pytest.mark.parametrize(
    ("text", "readings"),
    [("Zoë: “€5” — naïve", "'Zoë:' or 'Zoė:'"), ("Smith\nOkonkwo\nNiccolò", "'Niccolò' or 'Niccolň'")],
)
def test_ambiguous_code_page_is_rejected(tmp_path, text, readings):
    (path := tmp_path / "a.txt").write_bytes(text.encode("cp1252"))
    with pytest.raises(FormatError, match=f"ambiguous .{readings}"):
        read_text(path)


def test_word_paragraphs_with_tracked_changes(tmp_path):
    document = docx.Document()
    document.add_paragraph("\nAnn Lee   0:03\nHow are you?")
    paragraph = document.add_paragraph("\nBo Chen   0:09\nBetter, ")
    for change in (
        "<w:del {}><w:r><w:delText>no</w:delText></w:r></w:del>",
        "<w:ins {}><w:r><w:t>thanks.</w:t></w:r></w:ins>",
    ):
        paragraph._p.append(parse_xml(change.format(nsdecls("w"))))
    document.add_paragraph("\nAnn Lee   1:05\nGood.")
    document.save(tmp_path / "a.docx")
    assert list_turns(tmp_path / "a.docx") == TURNS


@pytest.mark.parametrize("header", [[], [("Time", "Speaker", "Text")]])
def test_word_table(tmp_path, header):
    document = docx.Document()
    document.add_heading("Interview")
    table = document.add_table(0, 3)
    for values in [*header, *((f"{start // 60}:{start % 60:02}", name, text) for name, text, start, _ in TURNS)]:
        for cell, value in zip(table.add_row().cells, values, strict=True):
            cell.text = value
    document.save(tmp_path / "a.docx")
    assert list_turns(tmp_path / "a.docx") == TURNS


@pytest.mark.parametrize(
    ("convert_time", "number_format"),
    [
        (float, "General"),
        (lambda seconds: timedelta(seconds=seconds), "[h]:mm:ss"),
        (lambda seconds: time(0, *divmod(seconds, 60)), "mm:ss.0"),
        (lambda seconds: time(*divmod(seconds, 60)), "h:mm"),  # a typed 1:05
    ],
)
def test_workbook_times_are_read_as_displayed(tmp_path, convert_time, number_format):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Prepared by", "Kim"])
    sheet = workbook.create_sheet("Visit")
    for row in (["Visit of 1 March"], [], ["Start", "Speaker", "Text"]):
        sheet.append(row)
    for name, text, start, _ in TURNS:
        sheet.append([convert_time(start), name, text])
        sheet.cell(sheet.max_row, 1).number_format = number_format
    workbook.save(tmp_path / "a.xlsx")
    assert list_turns(tmp_path / "a.xlsx") == TURNS


def test_each_worksheet_is_a_session_or_a_term_list(tmp_path):
    workbook = openpyxl.Workbook()
    for name, term in (("May", "Xarelto"), ("June", "Okonkwo")):
        sheet = workbook.create_sheet(name)
        sheet.append(["Name", "Text"])
        sheet.append([term, "Hello there."])
    workbook.save(path := tmp_path / "a.xlsx")
    assert [segment.session for segment in read_segments(path)] == ["a-May", "a-June"]
    assert read_terms(path) == ["Xarelto", "Okonkwo"]


def test_directory_skips_a_workbook_that_is_no_transcript(tmp_path, write_file, caplog):
    workbook = openpyxl.Workbook()
    workbook.active.append(["minutes", "score"])
    workbook.save(tmp_path / "report.xlsx")
    for name in ("a.txt", "a.vtt", "a.wav", "~$a.docx"):
        write_file(name, format_vtt(["Ann: Hello."]))
    files = read_transcript_files(tmp_path)
    assert (files.unused_copies, files.skipped) == ({tmp_path / "a.vtt": [tmp_path / "a.txt"]}, [tmp_path / "a.wav"])
    assert "report.xlsx, sheet Sheet, line 1: found no header" in caplog.text


WORDS = [(0, "Hi", ",", 1.0, 1.5), (0, "Ann", ".", 1.5, 2.0), (1, "Yes", "?", 2.25, 3.0)]


def build_amazon_items(words, *, labelled):
    items = []
    for speaker, word, mark, start, end in words:
        item = {"type": "pronunciation", "start_time": str(start), "end_time": str(end)}
        items.append(
            item | {"alternatives": [{"content": word}]} | ({"speaker_label": f"spk_{speaker}"} if labelled else {})
        )
        items.append({"type": "punctuation", "alternatives": [{"content": mark}]})
    return items


def build_deepgram_channel(words):
    entries = [
        {"word": w.lower(), "punctuated_word": w + m, "start": s, "end": e, "speaker": n} for n, w, m, s, e in words
    ]
    return {"alternatives": [{"transcript": "", "words": entries}]}


ASSEMBLYAI_WORDS = [{"text": w + m, "start": 1000 * s, "end": 1000 * e, "speaker": "AB"[n]} for n, w, m, s, e in WORDS]
ASSEMBLYAI_UTTERANCES = [ASSEMBLYAI_WORDS[0] | {"text": "Hi, Ann.", "end": 2000}, ASSEMBLYAI_WORDS[2]]
AMAZON_LABELS = {"segments": [{"items": [{"start_time": str(w[3]), "speaker_label": f"spk_{w[0]}"}]} for w in WORDS]}
AMAZON_CHANNELS = [
    {"channel_label": f"ch_{channel}", "items": build_amazon_items(words, labelled=False)}
    for channel, words in enumerate((WORDS[:2], WORDS[2:]))
]
ANALYTICS_TURNS = [
    {"ParticipantRole": role, "Content": u["text"], "BeginOffsetMillis": u["start"], "EndOffsetMillis": u["end"]}
    for role, u in zip(("AGENT", "CUSTOMER"), ASSEMBLYAI_UTTERANCES, strict=True)
]


@pytest.mark.parametrize(
    ("document", "speakers"),
    [
        ({"id": "x", "status": "completed", "words": ASSEMBLYAI_WORDS, "utterances": ASSEMBLYAI_UTTERANCES}, "AB"),
        ({"id": "x", "audio_url": "a.wav", "words": ASSEMBLYAI_WORDS, "utterances": None}, "AB"),
        (ASSEMBLYAI_UTTERANCES, "AB"),
        ({"results": {"channels": [build_deepgram_channel(WORDS)]}}, ("Speaker 0", "Speaker 1")),
        ({"results": {"channels": [*map(build_deepgram_channel, (WORDS[:2], WORDS[2:]))]}}, ("Channel 0", "Channel 1")),
        ({"results": {"transcripts": [], "items": build_amazon_items(WORDS, labelled=True)}}, ("spk_0", "spk_1")),
        ({"results": {"transcripts": [], "items": build_amazon_items(WORDS, labelled=False),
                      "speaker_labels": AMAZON_LABELS}}, ("spk_0", "spk_1")),
        ({"results": {"transcripts": [], "channel_labels": {"channels": AMAZON_CHANNELS}}}, ("ch_0", "ch_1")),
        ({"JobName": "x", "Transcript": ANALYTICS_TURNS}, ("agent", "customer")),
    ],
)  # fmt: skip
def test_service_responses(write_file, document, speakers):
    assert list_turns(write_file("a.json", document)) == [
        (speakers[0], "Hi, Ann.", 1, 2),
        (speakers[1], "Yes?", 2.25, 3),
    ]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", {"id": "x", "status": "error", "words": None}, "status 'error'"),
        ("a.json", {"results": {"channels": [{"alternatives": []}]}}, "Deepgram response is incomplete"),
        ("a.cha", "@UTF8\n*PAR:\tone\ntwo\n", "line 3: a CHAT line starts with"),
        ("a.eaf", "<ANNOTATION_DOCUMENT>\n<TIER>", "line 2: not valid XML"),
    ],
)
def test_incomplete_export_names_the_cause(write_file, name, content, cause):
    with pytest.raises(FormatError, match=cause):
        read_segments(write_file(name, content))


def test_chat_codes_are_removed(write_file):
    path = write_file(
        "a.cha",
        "@UTF8\n@Begin\n@Participants:\tCHI Ann_Lee Target_Child,\n\tMOT Mother\n"
        "@ID:\teng|c|CHI|2;6.||||Target_Child|||\n"
        "*CHI:\t&-um <I want> [/] I wa:nt (.) &+ic ice+cream [= vanilla] xxx\n"
        "\t(be)cause 0it b@l +... \x151000_2500\x15\n"
        "%mor:\tpro|I v|want\n*MOT:\t+< &=laughs no , dear ! \x152500_3000\x15\n*CHI:\t0 .\n@End\n",
    )
    assert list_turns(path) == [
        ("Ann Lee", "um I want I want ice cream because b.", 1, 2.5),
        ("MOT", "no, dear!", 2.5, 3),
    ]
    assert [segment.role for segment in read_segments(path)] == ["Target Child", "Mother"]


def test_elan_speech_tiers(write_file):
    def format_tier(attributes, text, slots=None, reference=None):
        tag = "REF_ANNOTATION" if reference else "ALIGNABLE_ANNOTATION"
        link = (
            f'ANNOTATION_REF="{reference}"' if reference else 'TIME_SLOT_REF1="t{}" TIME_SLOT_REF2="t{}"'.format(*slots)
        )
        annotation = f'<{tag} ANNOTATION_ID="{text}" {link}><ANNOTATION_VALUE>{text}</ANNOTATION_VALUE></{tag}>'
        return f"<TIER {attributes}><ANNOTATION>{annotation}</ANNOTATION></TIER>"

    slots = "".join(f'<TIME_SLOT TIME_SLOT_ID="t{n}" TIME_VALUE="{500 * n}"/>' for n in range(4))
    tiers = [
        format_tier('TIER_ID="ref@Bo"', "001", (2, 3)),
        format_tier('TIER_ID="ft@Bo" PARENT_REF="ref@Bo"', "Yes.", reference="001"),
        format_tier('TIER_ID="tx@Bo" PARENT_REF="ref@Bo"', "Oui.", reference="001"),
        format_tier('TIER_ID="A" PARTICIPANT="Zoë"', "R&amp;D?", (0, 1)),
        format_tier('TIER_ID="A_gesture" PARTICIPANT="Zoë"', "nods", (0, 1)),
    ]
    text = f'<?xml version="1.0" encoding="UTF-8"?>\n<ANNOTATION_DOCUMENT><TIME_ORDER>{slots}</TIME_ORDER>'
    path = write_file("a.eaf", text + "".join(tiers) + "</ANNOTATION_DOCUMENT>")
    assert list_turns(path) == [("Zoë", "R&D?", 0, 0.5), ("Bo", "Oui.", 1, 1.5)]
