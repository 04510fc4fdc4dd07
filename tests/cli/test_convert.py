import csv

import pytest
from python_calamine import CalamineWorkbook
from typer.testing import CliRunner

from rolecall.cli.app import app
from rolecall.errors import UsageError
from rolecall.formats import EXTENSIONS, render, render_bytes
from rolecall.transcript import Speaker, Transcript, Turn, Word


def save_transcript(path, text, format="json"):
    words = tuple(Word(word, index / 2, (index + 1) / 2) for index, word in enumerate(text.split()))
    turn = Turn("Speaker 1", 0.0, words[-1].end, words, "agent")
    transcript = Transcript(path.stem, 9.0, (turn,), (Speaker("Speaker 1", "agent"),), "en")
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_text(render(transcript, format), "utf-8")
    return transcript


def run_convert(*arguments):
    return CliRunner().invoke(app, ["convert", *map(str, arguments)], catch_exceptions=False)


def test_every_format_equals_its_rendering(tmp_path):
    transcript = save_transcript(tmp_path / "in/may/a.json", "Um, eighty two dollars.")
    assert run_convert(tmp_path / "in", "-f", ",".join(EXTENSIONS), "-o", tmp_path / "out").exit_code == 0
    for format, extension in EXTENSIONS.items():
        assert (tmp_path / f"out/may/a{extension}").read_bytes() == render_bytes(transcript, format)


def test_text_options_and_standard_output(tmp_path):
    save_transcript(path := tmp_path / "a.json", "Um, eighty two dollars.")
    assert run_convert(path, "--numbers", "digits", "--style", "clean").stdout == "[00:00.5 - 00:02.0] agent: $82.\n"


def test_a_correction_of_a_turns_text_is_converted(tmp_path):
    save_transcript(path := tmp_path / "a.json", "Um, Harbor Valley Bank")
    path.write_text(path.read_text().replace("Um, Harbor Valley Bank", "Harper Valley National Bank"))
    rows = [line.split() for line in run_convert(path, "-f", "ctm").stdout.splitlines()]
    assert [(row[4].title(), float(row[2])) for row in rows] == [
        ("Harper", 0),
        ("Valley", 1),
        ("National", 1.5),
        ("Bank", 1.5),
    ]


def test_other_formats_are_read_with_their_language(tmp_path):
    save_transcript(path := tmp_path / "a.vtt", "Er kommt morgen um neun Uhr.", "vtt")
    assert run_convert(path, "--style", "clean").stdout == "[00:00.0 - 00:03.0] agent: Er kommt morgen um neun Uhr.\n"
    (path := tmp_path / "typed.txt").write_text("Doctor: Hello.\nPatient: Hi.\n")
    result = run_convert(path)
    assert (result.exit_code, "its turns have no times" in result.stderr) == (1, True)


def test_combined_sheet_can_be_rewritten_in_its_own_input_directory(tmp_path):
    save_transcript(tmp_path / "june/a.json", "=1+1")
    save_transcript(tmp_path / "may/a.json", "Hello.")
    for name in ("all.xlsx", "all.csv", "all.xlsx", "all.csv"):
        assert run_convert(tmp_path, "--sheet", tmp_path / name).exit_code == 0
    rows = CalamineWorkbook.from_path(tmp_path / "all.xlsx").get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert [(row[0], row[5]) for row in rows[1:]] == [("june/a", "=1+1"), ("may/a", "Hello.")]
    assert [row["text"] for row in csv.DictReader((tmp_path / "all.csv").read_text().splitlines())] == [
        "'=1+1",
        "Hello.",
    ]


def test_edited_outputs_and_inputs_are_kept(tmp_path):
    save_transcript(source := tmp_path / "a.json", "Um, hello.")
    assert run_convert(source, "-o", tmp_path).exit_code == 0
    assert run_convert(source, "-o", tmp_path, "--style", "clean").exit_code == 0
    output = tmp_path / "a.txt"
    assert output.read_text().endswith("agent: Hello.\n")
    output.write_text("my notes")
    result = run_convert(source, "-o", tmp_path)
    assert (result.exit_code, output.read_text()) == (1, "my notes")
    assert "--overwrite replaces it" in result.stderr
    assert run_convert(source, "-o", tmp_path, "--overwrite", "-f", "txt,json", "--style", "clean").exit_code == 1
    assert output.read_text().endswith("agent: Hello.\n")
    assert "Um," in source.read_text()


def test_a_bad_file_or_a_shared_name_loses_no_other_transcript(tmp_path):
    save_transcript(tmp_path / "x/a.json", "First.")
    save_transcript(tmp_path / "y/a.json", "Second.")
    (tmp_path / "x/broken.json").write_text('{"format": "rolecall-transcript", ')
    (tmp_path / "x/empty.json").touch()
    result = run_convert(tmp_path / "x", tmp_path / "y", "-o", tmp_path / "out")
    assert "empty.json: the file is empty" in result.stderr
    assert (result.exit_code, "broken.json, line 1" in result.stderr) == (1, True)
    texts = {path.name: path.read_text().split()[-1] for path in (tmp_path / "out").iterdir()}
    assert texts == {"a.txt": "First.", "a-2.txt": "Second."}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-f", "pdf"], "there is no format 'pdf'"),
        (["-f", "txt,srt"], "cannot share standard output"),
        (["--numbers", "roman"], "`numbers` 'roman'"),
        (["--sheet", "all.ods"], "must end in .xlsx or .csv"),
        (["--sheet", "budget.csv"], "exists and is not an unedited sheet"),
        (["-o", "all.xlsx"], "for one table"),
    ],
)
def test_usage_errors(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    save_transcript(tmp_path / "a.json", "Hello.")
    (tmp_path / "budget.csv").write_text("item,cost\n")
    with pytest.raises(UsageError, match=message):
        run_convert("a.json", *arguments)
