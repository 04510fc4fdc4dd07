import csv
import json
from urllib.parse import unquote

import openpyxl
import pytest
from bs4 import BeautifulSoup
from typer.testing import CliRunner

from rolecall.archive import ArchiveIndex, DirectoryArchive, Rule, build_report, render_report
from rolecall.cli.app import app
from rolecall.errors import UsageError
from tests.archive.helpers import write_transcript

HOSTILE_TEXT = "=HYPERLINK(1)<script>alert(1)</script>"
RULES = (Rule("Greeting", "agent", says="hello", within_first=5),)


@pytest.fixture
def archive(tmp_path):
    """Maria talks for 2 + 1 s and 1 s, her customers for 0.5 + 0.5 s and 3 s."""
    turns = (
        (0, "agent", "Hello. Is that all?"),
        (3, "customer", "Yes."),
        (10, "agent", "Good then."),
        (11, "customer", "Okay."),
    )
    write_transcript(tmp_path / "out/a.json", *turns, agent="Maria", recorded_at="2026-03-01T10:00:00")
    turns = (1, "customer", "I would like to pay now"), (3.5, "agent", "What bill?")
    write_transcript(tmp_path / "out/b #1.json", *turns, agent="Maria", recorded_at="2026-03-02T10:00:00")
    write_transcript(tmp_path / "out/b #1.html", *turns, format="html")
    write_transcript(
        tmp_path / "out/c.json", (0, "agent", HOSTILE_TEXT), agent=HOSTILE_TEXT, recorded_at="2026-03-02T11:00:00"
    )
    return DirectoryArchive(tmp_path / "out")


def read_table(page, table_id):
    return {
        cells[0]: cells[1:]
        for row in page.select(f"#{table_id} tr")
        if (cells := [cell.text.strip() for cell in row("td")])
    }


def test_the_page_has_the_metrics_links_and_no_active_content(archive, tmp_path):
    archive.write_report(tmp_path / "report.html", RULES)
    page = BeautifulSoup((tmp_path / "report.html").read_text(), "html.parser")
    assert read_table(page, "speakers")["Maria (agent)"] == ["2", "50%", "120", "0.50", "1.0", "0.00", "6.5", "50%"]
    assert read_table(page, "roles")["customer"] == ["2", "50%", "120", "0.00", "0.0", "0.50", "6.5", ""]
    assert read_table(page, "rules")["Greeting"][1:] == ["1", "2", "0", "33.3%"]
    assert f"{HOSTILE_TEXT} (agent)" in read_table(page, "speakers")
    assert "out/b%20%231.html#t=3.5" in [link["href"] for link in page.select("#failures a")]
    assert all((tmp_path / unquote(link["href"].partition("#")[0])).is_file() for link in page("a"))
    assert "Maria (agent), 2026-03-02: 25%" in [title.text for title in page.select("circle title")]
    assert not page.select("script, [src], [style]")


def test_the_workbook_has_numbers_links_and_no_formulas(archive, tmp_path):
    archive.write_report(tmp_path / "report.xlsx", RULES)
    workbook = openpyxl.load_workbook(tmp_path / "report.xlsx")
    assert ("Maria", "agent", 2, 0.5, 120, 0.5, 1, 0, 6.5, 0.5) in list(workbook["Summary"].values)
    assert workbook["Failed checks"]["E3"].hyperlink.target == "out/b%20%231.html#t=3.5"
    cells = [cell for sheet in workbook for row in sheet for cell in row]
    assert {cell.data_type for cell in cells if cell.value == HOSTILE_TEXT} == {"s"}


def test_the_csv_has_a_row_per_recording_and_speaker(archive, tmp_path):
    archive.write_report(tmp_path / "report.csv", RULES)
    rows = list(csv.DictReader((tmp_path / "report.csv").read_text().splitlines()))
    assert [(row["recording"], row["speaker"], row["talk_share"], row["Greeting"]) for row in rows] == [
        ("c", f"'{HOSTILE_TEXT}", "1.0", "failed"),
        ("b #1", "Speaker 2", "0.75", ""),
        ("b #1", "Maria", "0.25", "failed"),
        ("a", "Maria", "0.75", "passed"),
        ("a", "Speaker 2", "0.25", ""),
    ]


@pytest.mark.parametrize("format", ["html", "xlsx", "csv"])
def test_only_a_report_is_overwritten(archive, tmp_path, format):
    path = tmp_path / f"report.{format}"
    archive.write_report(path)
    archive.write_report(path, RULES)
    path.write_text("my own notes")
    with pytest.raises(UsageError, match="not overwritten"):
        archive.write_report(path)
    assert render_report(build_report(ArchiveIndex(tmp_path / "absent.sqlite", RULES)), format)


def test_the_commands(archive, tmp_path):
    def run_command(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        return result.stdout, result.stderr

    assert run_command("search", "bill", archive.directory) == (
        "2026-03-02 b #1 [00:04.0] Maria (agent): What bill?\n",
        "",
    )
    (hit,) = json.loads(run_command("search", "pay", archive.directory, "--json", "--since", "2026-03-02")[0])
    assert (
        hit
        | {
            "recording": "b #1",
            "time": 3,
            "speaker": "Speaker 2",
            "role": "customer",
            "text": "I would like to pay now",
        }
        == hit
    )
    stdout, stderr = run_command("search", "pay", archive.directory, "--role", "caller", "--json")
    assert stdout == "[]\n" and "no transcript has the role 'caller'; they have: agent, customer" in stderr
    (rules := tmp_path / "rules.toml").write_text('[[rule]]\nname = "Greeting"\nsays = "hello"')
    _, stderr = run_command(
        "report", archive.directory, "--rules", rules, "--until", "2026-03-01", "-o", tmp_path / "r.html"
    )
    assert "Greeting: passed in 100.0% of 1" in stderr
