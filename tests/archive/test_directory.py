import os
from datetime import datetime

import pytest

from rolecall.archive import DirectoryArchive, Filters, Rule, directory, read_archived_transcripts
from rolecall.archive.directory import INDEX_PATH, purge_index
from rolecall.errors import FormatError, UsageError
from tests.archive.helpers import write_transcript

TURNS = (2, "agent", "Hello, which card?"), (10, "customer", "My zanzibar card.")


def find_keys(path, query):
    return sorted(hit.key for hit in DirectoryArchive(path).search(query).hits)


@pytest.mark.parametrize("is_large", [False, True])
def test_the_index_follows_the_files(tmp_path, monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr(directory, "MAX_ALWAYS_SCANNED_FILES", 0)
        monkeypatch.setattr(directory, "_FINE_MTIME_NS", -(10**9))
    write_transcript(tmp_path / "a.json", *TURNS)
    write_transcript(tmp_path / "week/b.json", *TURNS)
    assert find_keys(tmp_path, "zanzibar") == find_keys(tmp_path, "zanzibar") == ["a.json", "week/b.json"]
    assert (DirectoryArchive(tmp_path).index.get_checkpoint() is not None) == is_large

    status = (path := tmp_path / "a.json").stat()
    path.write_text(path.read_text().replace("zanzibar", "timbuktu"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert find_keys(tmp_path, "zanzibar") == ["week/b.json"]
    assert find_keys(tmp_path, "timbuktu") == ["a.json"]

    write_transcript(tmp_path / "week/c.json", (0, "agent", "Madagascar"))
    assert find_keys(tmp_path, "madagascar") == ["week/c.json"]
    (tmp_path / "week/b.json").unlink()
    assert find_keys(tmp_path, "hello") == ["a.json"]
    assert b"zanzibar" not in (tmp_path / INDEX_PATH).read_bytes()


def test_a_corrected_turn_text_replaces_its_words(tmp_path):
    write_transcript(path := tmp_path / "a.json", *TURNS)
    assert find_keys(tmp_path, "zanzibar")
    path.write_text(path.read_text().replace("My zanzibar card", "My debit card"))
    assert [hit.start for hit in DirectoryArchive(tmp_path).search("debit card").hits] == [10.5]
    assert b"zanzibar" not in (tmp_path / INDEX_PATH).read_bytes()


def test_unchanged_files_are_not_read_again(tmp_path, monkeypatch):
    write_transcript(tmp_path / "a.json", *TURNS)
    (tmp_path / "all.csv").write_text("session,speaker,text\na,agent,hello\nb,agent,hello\nc,agent,hello\n")
    assert find_keys(tmp_path, "hello") == ["a.json", "all.csv//b", "all.csv//c"]
    monkeypatch.delattr(directory, "read_archived_transcripts")
    assert len(find_keys(tmp_path, "hello")) == 3


def test_purging_erases_replaced_text_from_a_parent_directorys_index(tmp_path):
    write_transcript(tmp_path / "week/a.json", *TURNS)
    purge_index(tmp_path / "week")
    assert not (tmp_path / INDEX_PATH).exists()
    assert find_keys(tmp_path, "zanzibar")
    write_transcript(tmp_path / "week/a.json", (0, "customer", "My [redacted] card."))
    purge_index(tmp_path / "week")
    assert b"zanzibar" not in (tmp_path / INDEX_PATH).read_bytes()


@pytest.mark.parametrize(
    "format", ["json", "html", "txt", "csv", "srt", "vtt", "seglst", "stm", "textgrid", "docx", "xlsx", "eaf"]
)
def test_every_output_format_is_searched(tmp_path, format):
    from rolecall.formats import EXTENSIONS

    write_transcript(tmp_path / f"a{EXTENSIONS[format]}", *TURNS, format=format)
    (hit,) = DirectoryArchive(tmp_path).search("zanzibar card", Filters(role="customer")).hits
    assert (hit.recording, hit.start) == ("a", pytest.approx(10.5, abs=0.4))


def test_each_recording_counts_once_and_other_files_not_at_all(tmp_path, caplog):
    for name, format in (
        ("a.json", "json"),
        ("a.txt", "txt"),
        ("a.seglst.json", "seglst"),
        ("a.new.json", "json"),
        (".b.json", "json"),
    ):
        write_transcript(tmp_path / name, *TURNS, format=format)
    (tmp_path / "notes.txt").write_text("Ask about the zanzibar card\n")
    for name in ("page.html", "book.xlsx", "table.csv"):
        DirectoryArchive(tmp_path).write_report(tmp_path / name, [Rule("rule", never_says="zanzibar")])
    assert find_keys(tmp_path, "zanzibar") == ["a.json"]
    assert not caplog.records


def test_a_damaged_transcript_is_reported_and_a_damaged_index_rebuilt(tmp_path, caplog):
    write_transcript(tmp_path / "a.json", *TURNS)
    write_transcript(tmp_path / "b.json", *TURNS)
    assert find_keys(tmp_path, "zanzibar") == ["a.json", "b.json"]
    (tmp_path / "b.json").write_text((tmp_path / "b.json").read_text()[:200])
    assert find_keys(tmp_path, "zanzibar") == ["a.json"]
    assert "b.json, line" in caplog.text
    (tmp_path / INDEX_PATH).write_bytes(b"not a database" * 100)
    assert find_keys(tmp_path, "zanzibar") == ["a.json"]


def test_a_read_only_directory_gets_a_temporary_index(tmp_path, monkeypatch):
    write_transcript(tmp_path / "a.json", *TURNS)
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    assert find_keys(tmp_path, "zanzibar") == ["a.json"]
    assert list(tmp_path.iterdir()) == [tmp_path / "a.json"]


def test_a_transcript_without_times_has_its_files_date_and_no_timed_verdicts(tmp_path):
    (path := tmp_path / "visit.txt").write_text(
        "Doctor: Any pain?\nPatient: Yes.\nDoctor: Where is it?\nPatient: Here.\n"
    )
    os.utime(path, (0, datetime(2024, 5, 6).timestamp()))
    archive = DirectoryArchive(tmp_path)
    (hit,) = archive.search("pain", Filters(role="doctor")).hits
    assert (hit.start, hit.recorded_at) == (None, datetime(2024, 5, 6))
    rules = Rule("timed", says="pain", within_first=5), Rule("ordered", says="where", after="yes")
    (recording,) = archive.write_report(tmp_path / "report.html", rules).recordings
    assert [verdict.outcome for verdict in recording.verdicts] == ["not applicable", "passed"]
    assert read_archived_transcripts(path)[0].duration == 0


def test_a_directory_without_transcripts_is_an_error_and_gets_no_index(tmp_path):
    with pytest.raises(FormatError, match="no transcripts"):
        find_keys(tmp_path, "hello")
    assert not any(tmp_path.iterdir())
    with pytest.raises(UsageError, match="not a directory"):
        DirectoryArchive(tmp_path / "absent")
