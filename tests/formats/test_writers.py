"""Each writer against an independent reader, and against Rolecall's."""

import csv
import html
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import webvtt
from praatio import textgrid
from pyannote.database.util import load_rttm

from rolecall.errors import FormatError, UsageError
from rolecall.formats import read_segments, read_transcript, render
from rolecall.scoring.speaker_statistics import SpeakerStatistics, compute_speaker_statistics
from rolecall.transcript import Speaker, Transcript, Turn, Word

VERSION_1 = Path(__file__).with_name("version-1.json")
needs_sctk = pytest.mark.skipif(not shutil.which("sctk"), reason="Debian's sctk is not installed")


def make_turn(speaker, start, end, text="word", role=None):
    return Turn(speaker, start, end, tuple(Word(word, start, end) for word in text.split()), role)


def make_transcript(*turns):
    speakers = tuple(Speaker(name) for name in dict.fromkeys(turn.speaker for turn in turns))
    return Transcript("call", max((turn.end for turn in turns), default=0.0), turns, speakers)


def run_sctk(*arguments):
    return subprocess.run(["sctk", *map(str, arguments)], capture_output=True, text=True, check=True).stdout


def test_txt_labels_include_the_name_only_if_custom_or_the_role_is_shared():
    text = render(
        make_transcript(
            make_turn("Speaker 1", 0, 1, role="doctor"),
            make_turn("Speaker 2", 1, 2, role="patient"),
            make_turn("Speaker 3", 2, 3, role="patient"),
            make_turn("Maria", 3, 4, role="nurse"),
            make_turn("Speaker 4", 59.96, 61.2),
        ),
        "txt",
    )
    assert text.splitlines() == [
        "[00:00.0 - 00:01.0] doctor: word",
        "[00:01.0 - 00:02.0] Speaker 2 (patient): word",
        "[00:02.0 - 00:03.0] Speaker 3 (patient): word",
        "[00:03.0 - 00:04.0] Maria (nurse): word",
        "[01:00.0 - 01:01.2] Speaker 4: word",
    ]


@pytest.mark.parametrize("format", ["txt", "json", "seglst", "vtt", "stm", "textgrid", "csv"])
def test_words_and_roles_round_trip(call, write_transcript, format):
    segments = sorted(read_segments(write_transcript(call, format)), key=lambda segment: segment.start)
    labelled_words = [(word, segment.role or segment.speaker) for segment in segments for word in segment.text.split()]
    assert labelled_words == [(word.text, turn.role) for turn in call.turns for word in turn.words]
    assert (segments[0].start, segments[-1].start) == (0.5, 21.0)


@pytest.mark.parametrize("format", ["json", "seglst", "csv"])
def test_segments_round_trip(call, write_transcript, format):
    assert read_segments(write_transcript(call, format)) == call.segments()


@pytest.mark.parametrize("format", ["txt", "srt", "vtt", "textgrid", "csv"])
@pytest.mark.parametrize("name", ["Speaker 1", "Date", "Dr. O'Neil, Jr.", "the lady from the third floor flat"])
def test_single_turn_round_trips(write_transcript, format, name):
    [segment] = read_segments(write_transcript(make_transcript(make_turn(name, 3700, 3701, "Note: at 10:30")), format))
    assert (segment.speaker, segment.text, segment.start) == (name, "Note: at 10:30", 3700)


@pytest.mark.parametrize("format", ["txt", "json", "seglst", "srt", "vtt", "rttm", "ctm", "stm", "textgrid", "csv"])
def test_empty_transcript_round_trips(write_transcript, format):
    assert read_segments(write_transcript(make_transcript(), format)) == []


def test_third_party_readers_accept_empty_files(write_transcript):
    assert textgrid.openTextgrid(str(write_transcript(make_transcript(), "textgrid")), False).tiers[0].entries == ()
    assert len(webvtt.read(str(write_transcript(make_transcript(), "vtt")))) == 0
    assert read_transcript(write_transcript(make_transcript(), "json")) == make_transcript()


def test_json_round_trip_is_equal(call, write_transcript):
    assert read_transcript(write_transcript(call, "json")) == call


def test_version_1_stays_readable():
    loaded = read_transcript(VERSION_1)
    assert loaded.turns == (
        Turn("Zoë", 0.5, 1.0, (Word("Hello.", 0.5, 1.0, 0.75, ("Hollow.",)),), "agent", 1),
        Turn("Zoë", 1.0, 2.0, ()),
    )
    assert loaded.speakers == (Speaker("Zoë", "agent", 0.9, ("hello",)),)
    assert (loaded.name, loaded.duration, loaded.language, loaded.pack) == ("call", 2.0, "en", "service")


@pytest.mark.parametrize("reader", [read_transcript, read_segments])
def test_newer_version_is_rejected(tmp_path, reader):
    (path := tmp_path / "new.json").write_text('{"format": "rolecall-transcript", "version": 2}')
    with pytest.raises(FormatError, match=r"new\.json: a newer Rolecall.*upgrade"):
        reader(path)


def test_json_preserves_match_score_and_intervals(call, write_transcript):
    speakers = tuple(replace(speaker, match_score=0.8, intervals=((0.5, 1.0),)) for speaker in call.speakers)
    transcript = replace(call, speakers=speakers)
    assert read_transcript(write_transcript(transcript, "json")) == transcript


def test_null_arrays_and_unknown_keys_are_accepted(tmp_path):
    document = json.loads(VERSION_1.read_bytes()) | {"notes": None, "reviewer": "Ann"}
    (path := tmp_path / "edited.json").write_text(json.dumps(document))
    assert read_transcript(path) == replace(read_transcript(VERSION_1), notes=())


@pytest.mark.parametrize(
    ("old", "new", "location"),
    [
        (b'"start": 0.5', b'"start": "0.5"', "turns.0.start"),
        (b'"duration": 2.0', b'"duration": NaN', "duration"),
        (b'"duration": 2.0', b'"duration": 1e308', "duration"),
        (b'"confidence": 0.75,', b"", "turns.0.words.0.confidence"),
        (b'"speakers": [', b'"speakers": [1,', "speakers.0"),
    ],
)
def test_invalid_json_value_is_reported_with_its_location(tmp_path, old, new, location):
    (path := tmp_path / "bad.json").write_bytes(VERSION_1.read_bytes().replace(old, new))
    with pytest.raises(FormatError, match=rf'bad\.json: "{location}" is invalid'):
        read_transcript(path)


def test_speaker_statistics():
    transcript = make_transcript(
        make_turn("A", 1, 11, "one two three four five"),
        make_turn("B", 3, 3.5, "mm-hm"),
        make_turn("B", 10, 14.5, "but wait"),
        make_turn("A", 14.4, 15.4, "yes"),
        make_turn("A", 16, 17, ""),
        make_turn("B", 17.4, 18.4, "so"),
    )
    assert compute_speaker_statistics(transcript) == {
        "A": SpeakerStatistics(11, 6, 32.7, 10, 0, 0),
        "B": SpeakerStatistics(6, 4, 40, 4.5, 1, 2),
    }
    loaded = json.loads(render(transcript, "json"))["speakers"][1]
    assert (loaded["talk_time"], loaded["interruptions"], loaded["silence"]) == (6, 1, 2)


@pytest.mark.parametrize("format", ["seglst", "stm"])
def test_meeteval_reads_every_turn(call, write_transcript, format):
    meeteval = pytest.importorskip("meeteval", reason="needs the `compiled` dependency group")
    entries = meeteval.io.load(write_transcript(call, format)).to_seglst().sorted("start_time")
    assert [(entry["words"], entry["start_time"], entry["end_time"]) for entry in entries] == [
        (turn.text, turn.start, turn.end) for turn in call.turns
    ]


def test_pyannote_reads_rttm_with_no_overlap_within_a_speaker(write_transcript):
    transcript = make_transcript(
        make_turn("Zoë Ng", 0, 2), make_turn("B", 1, 4), make_turn("Zoë Ng", 1.5, 3), make_turn("B", 5, 5)
    )
    tracks = load_rttm(write_transcript(transcript, "rttm"))["call"].itertracks(yield_label=True)
    assert [(interval.start, interval.end, name) for interval, _, name in tracks] == [(0, 3, "Zoë_Ng"), (1, 4, "B")]


@needs_sctk
def test_sctk_accepts_rttm(call, write_transcript):
    assert "ERROR" not in run_sctk(
        "rttmValidator", "-p", "-f", "-i", write_transcript(replace(call, name="call"), "rttm")
    )


@needs_sctk
def test_sclite_aligns_every_ctm_word_to_the_stm(call, write_transcript):
    call = replace(call, turns=(*call.turns, make_turn("Speaker 1", 22, 22.5, "<unk>")))
    report = run_sctk(
        "sclite",
        "-r",
        write_transcript(call, "stm"),
        "stm",
        "-h",
        write_transcript(call, "ctm"),
        "ctm",
        "-o",
        "rsum",
        "stdout",
    )
    total = next(line for line in report.splitlines() if "| Sum" in line).replace("|", " ").split()
    assert [int(count) for count in total[2:7]] == [len(call.words), len(call.words), 0, 0, 0]


def test_webvtt_reads_short_cues_with_voices(call, write_transcript):
    cues = webvtt.read(str(write_transcript(call, "vtt")))
    assert html.unescape(" ".join(cue.text for cue in cues)).split() == call.text.split()
    assert {cue.voice for cue in cues} == {"agent", "Zoë Ng (customer)"}
    for cue in cues:
        lines = html.unescape(cue.text).splitlines()
        assert len(lines) <= 2 and max(map(len, lines)) <= 42 and cue.start < cue.end


def test_webvtt_reads_srt(call, write_transcript):
    path = write_transcript(call, "srt")
    cues = webvtt.from_srt(str(path))
    assert (cues[0].start, cues[0].text) == ("00:00:00.500", "agent: Hello, AT&T help desk.")
    assert sum(len(cue.text.split(":", 1)[1].split()) for cue in cues) == len(call.words)
    assert [segment.text for segment in read_segments(path)] == [
        " ".join(cue.text.split(":", 1)[1].split()) for cue in cues
    ]


def test_praatio_reads_gapless_tiers(call, write_transcript):
    call = replace(call, turns=(*call.turns, make_turn("Zoë Ng", 4, 4.5, "too", "customer"), make_turn("C", 30, 30)))
    grid = textgrid.openTextgrid(
        str(write_transcript(call, "textgrid")), includeEmptyIntervals=True, reportingMode="error"
    )
    labels = ("agent", "Zoë Ng (customer)", "C")
    assert grid.tierNames == (*labels, *(f"{label} - words" for label in labels))
    assert tuple(grid.getTier("agent - words").entries[2]) == (0.75, 1.0, "AT&T")
    assert tuple(grid.tiers[1].entries[1]) == (2, 4.5, f"{call.turns[1].text} too")
    for tier in grid.tiers:
        starts, ends, _ = zip(*tier.entries, strict=True)
        assert (*starts, grid.maxTimestamp) == (0, *ends)


@pytest.mark.parametrize("text", ["=1+1", "+44 20", "-5", "@SUM(A1)", "0351", "3/4", "10:30", "TRUE", "'=x", "1e5"])
def test_csv_escapes_formulas_and_numbers(write_transcript, text):
    path = write_transcript(make_transcript(make_turn(text, 0, 1, text)), "csv")
    [row] = csv.DictReader(path.read_text().splitlines())
    assert row["text"] == row["speaker"] == f"'{text}"
    assert read_segments(path)[0].text == text


def test_unknown_format_raises_usage_error(call):
    with pytest.raises(UsageError, match="choose from txt"):
        render(call, "pdf")


def test_rendering_imports_no_slow_dependency():
    script = (
        "import sys; from rolecall.formats import render; from rolecall.transcript import Transcript\n"
        "for format in 'txt json seglst srt vtt rttm ctm stm textgrid csv'.split():\n"
        "    render(Transcript('a', 0, (), ()), format)\n"
        "print(*sys.modules)"
    )
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"charset_normalizer", "pandas", "pydantic", "scipy", "rapidfuzz", "whisper_normalizer"} & set(modules)
