"""Output naming, skipping, edits and failures, with a fake backend whose transcript is the input file's text."""

import csv
import errno
import logging
import os
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest

from rolecall import Segment, Speaker, Transcript, Turn, Word
from rolecall.batch import runner
from rolecall.batch.inputs import find_inputs
from rolecall.batch.job import Job
from rolecall.batch.metrics import build_metrics_rows
from rolecall.batch.task import TaskResult
from rolecall.cli.summary import log_summary
from rolecall.errors import AudioError, FormatError, ModelError, StorageError, UsageError
from rolecall.library import Lesson, Library
from rolecall.pipeline.options import Options

FAILURES = {
    "noise": AudioError("noise: not a recording"),
    "bug": IndexError("off by one"),
    "no model": ModelError("the model cannot be downloaded"),
    "disk full": StorageError("/tmp: cannot write"),
}


class FakeBackend:
    concurrency = 3
    redacts = False

    def __init__(self):
        self.transcribed_texts = []

    def sync_library(self):
        pass

    def run_task(self, task, audio, on_progress):
        text = audio.read().decode()
        self.transcribed_texts.append(text)
        on_progress(0.5)
        if text in FAILURES:
            raise FAILURES[text]
        turn = Turn(text, 0.0, 2.0, (Word(text, 0.0, 2.0),), "agent")
        metrics = build_metrics_rows(Transcript(task.name, 3.0, (turn,), (Speaker(text, "agent"),), "en"))
        content = text + "".join(f" {segment.speaker}" for segment in task.segments or ())
        content = "[NAME]" if self.redacts else content
        lesson = Lesson(text, task.name, None, None, ())
        return TaskResult(dict.fromkeys(task.formats, content.encode()), 3.0, (), metrics, lesson)


@pytest.fixture
def run_batch(tmp_path, monkeypatch, caplog):
    """Transcribe into the directory `out`, and return the texts that were not skipped."""
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "rolecall")
    backend = FakeBackend()
    monkeypatch.setattr(runner, "create_backend", lambda job, cluster: backend)

    def run_batch(*paths, formats=("txt",), redo=False, succeeds=True, on_progress=None, **options):
        backend.transcribed_texts.clear()
        backend.redacts = options.get("redact", False)
        job, listing = Job(Options(**options), formats), find_inputs(paths)
        summary = runner.transcribe_batch(job, listing, Path("out"), redo=redo, on_progress=on_progress)
        log_summary(job, listing, summary)
        assert bool(summary.failed_labels or summary.unmasked_paths or listing.errors) != succeeds
        return sorted(backend.transcribed_texts)

    return run_batch


def write_files(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    return list(files)


def read_outputs():
    files = (path for path in Path("out").rglob("*") if path.is_file())
    bookkeeping_names = (".rolecall.sqlite", "talk-figures.csv")
    return {
        path.relative_to("out").as_posix(): path.read_text() for path in files if path.name not in bookkeeping_names
    }


def read_metrics_table():
    with Path("out/talk-figures.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_directory_layout_is_mirrored_and_ignored_files_are_reported(run_batch, caplog):
    write_files({"in/a.WAV": "a", "in/may/Zoë 1.2.mp3": "z", "in/._a.wav": "x", "in/.git/b.wav": "x", "in/c.xyz": "x"})
    Path("in/may/loop").symlink_to("..")
    run_batch("in", "in/a.WAV")
    assert read_outputs() == {"a.txt": "a", "may/Zoë 1.2.txt": "z"}
    assert "1 .xyz" in caplog.text


def test_directory_without_recordings_fails(run_batch, caplog):
    write_files({"in/notes.txt": "x"})
    run_batch("in", succeeds=False)
    assert caplog.messages[0].startswith("in: no recordings")


def test_colliding_stems_get_stable_unique_names(run_batch):
    files = write_files({"x/a.wav": "1", "y/a.wav": "2", "x/A.mp3": "3", "x/a-2.wav": "4"})
    expected = {"a.txt": "1", "a-3.txt": "2", "A-4.txt": "3", "a-2.txt": "4"}
    run_batch(*files)
    assert read_outputs() == expected
    run_batch(*reversed(files), redo=True)
    run_batch(*write_files({"z/a.wav": "5"}))
    assert read_outputs() == expected | {"a-5.txt": "5"}


def test_concurrent_runs_share_output_directory(run_batch):
    files = write_files({f"{number}/a.wav": str(number) for number in range(6)})
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(run_batch, files))
    assert sorted(read_outputs().values()) == list("012345")


def test_only_missing_or_changed_outputs_are_recomputed(run_batch):
    write_files({"in/a.wav": "a", "in/b.wav": "b", "in/c.wav": "c", "in/d.wav": "d"})
    assert run_batch("in") == list("abcd")
    assert run_batch("in") == []
    write_files({"in/a.wav": "A", "in/e.wav": "e"})
    Path("out/b.txt").unlink()
    os.utime("in/c.wav", (0, 0))
    assert run_batch("in") == ["A", "b", "e"]
    assert (read_outputs()["a.txt"], read_outputs()["a-2.txt"]) == ("a", "A")
    for changes in (
        {"redo": True},
        {"formats": ("txt", "srt")},
        {"style": "clean"},
        {"diarizer": "bic"},
        {},
    ):
        assert len(run_batch("in", **changes)) == 5


def test_restored_audio_gets_its_earlier_outputs_back(run_batch):
    for text in ("a", "changed", "a"):
        run_batch(*write_files({"a.wav": text}))
    assert read_outputs() == {"a.txt": "a", "a-2.txt": "changed"}


def test_redaction_also_replaces_the_formats_of_earlier_runs(run_batch):
    run_batch(*write_files({"a.wav": "Ann"}), formats=("json", "srt", "html"))
    run_batch("a.wav", redact=True)
    assert read_outputs() == dict.fromkeys(["a.json", "a.srt", "a.html", "a.txt"], "[NAME]")
    assert run_batch("a.wav", redact=True) == []


@pytest.mark.parametrize("formats", [("txt",), ("html",)])
def test_a_run_without_redaction_does_not_unmask(run_batch, formats):
    run_batch(*write_files({"in/a.wav": "Ann"}), formats=formats, redact=True)
    before = read_outputs()
    with pytest.raises(UsageError, match="would unmask"):
        run_batch("in", *write_files({"b.wav": "Bob"}), formats=("srt",), redo=True)
    Path("in").rename("moved")
    with pytest.raises(UsageError, match="would unmask"):
        run_batch("moved")
    assert read_outputs() == before


def test_redaction_fails_while_unmasked_files_remain(run_batch, caplog):
    run_batch(*write_files({"a.wav": "Ann", "b.wav": "Bob"}))
    write_files({"out/a.txt": "Ann, edited"})
    run_batch("a.wav", redact=True, succeeds=False)
    assert read_outputs() == {"a.txt": "Ann, edited", "a.new.txt": "[NAME]", "b.txt": "Bob"}
    assert ["a.txt: NOT redacted" in caplog.text, "b.txt: NOT redacted" in caplog.text] == [True, True]


def test_written_audio_is_not_transcribed_in_turn(run_batch):
    write_files({"a.wav": "a"})
    assert run_batch(".", formats=("wav",)) == ["a"]
    assert run_batch(".", formats=("wav",)) == []


def test_headerless_audio_is_found_in_a_directory(run_batch):
    write_files({"in/a.ULAW": "a", "in/b.sln16": "b", "in/c.vox": "c", "in/d.gsm": "d"})
    assert run_batch("in") == list("abcd")


def test_vocabulary_is_compared_by_content(run_batch):
    write_files({"a.wav": "a", "terms.txt": "Xarelto", "copy.txt": "Xarelto"})
    assert run_batch("a.wav", vocabulary="terms.txt") == ["a"]
    assert run_batch("a.wav", vocabulary="copy.txt") == []
    write_files({"terms.txt": "Eliquis"})
    assert run_batch("a.wav", vocabulary="terms.txt") == ["a"]


def test_moved_inputs_stay_up_to_date(run_batch):
    write_files({"in/a.wav": "a", "in/b.wav": "b"})
    run_batch("in")
    Path("in").rename("archive")
    assert run_batch("archive") == []
    assert [row["source"] for row in read_metrics_table()] == ["../archive/a.wav", "../archive/b.wav"]


def test_edited_output_is_never_replaced(run_batch, caplog):
    write_files({"a.wav": "first"})
    run_batch("a.wav", formats=("txt", "srt"))
    write_files({"out/a.txt": "edited"})
    assert run_batch("a.wav") == []
    run_batch("a.wav", redo=True)
    assert read_outputs() == {"a.txt": "edited", "a.srt": "first"}
    run_batch("a.wav", formats=("txt", "srt"), segments=[Segment("a", "Ann", "", 0, 1)])
    assert read_outputs() == {"a.txt": "edited", "a.new.txt": "first Ann", "a.srt": "first Ann"}
    assert "a.new.txt" in caplog.text
    write_files({"out/a.new.txt": "edited too"})
    segments = [Segment("a", "Bob", "", 0, 1)]
    run_batch("a.wav", segments=segments)
    expected = {"a.txt": "edited", "a.new.txt": "edited too", "a.new-2.txt": "first Bob", "a.srt": "first Ann"}
    assert read_outputs() == expected
    assert run_batch("a.wav", segments=segments) == []


def test_preexisting_files_are_never_replaced(run_batch):
    write_files({"out/a.txt": "my notes", "a.wav": "a"})
    run_batch("a.wav")
    assert read_outputs() == {"a.txt": "my notes", "a.new.txt": "a"}


def test_output_used_as_segments_file_is_not_replaced(run_batch):
    rttm = "SPEAKER a 1 0.0 1.0 <NA> <NA> Ann <NA> <NA>\n"
    write_files({"a.wav": rttm})
    run_batch("a.wav", formats=("rttm",))
    run_batch("a.wav", formats=("rttm",), segments="out/a.rttm")
    assert read_outputs() == {"a.rttm": rttm, "a.new.rttm": f"{rttm} Ann"}


def test_segments_are_selected_by_recording_name(run_batch, caplog):
    write_files(
        {"in/my call.wav": "1", "in/b.wav": "2", "turns.rttm": "SPEAKER my_call 1 0 1 <NA> <NA> Ann <NA> <NA>\n"}
    )
    run_batch("in", segments="turns.rttm", succeeds=False)
    assert read_outputs() == {"my call.txt": "1 Ann"}
    assert "turns.rttm: no segments for 'b'" in caplog.text
    write_files({"turns.rttm": Path("turns.rttm").read_text() + "SPEAKER b 1 0 1 <NA> <NA> Bo <NA> <NA>\n"})
    assert run_batch("in", segments="turns.rttm") == ["2"]
    with pytest.raises(UsageError, match="2 recordings named b"):
        run_batch("in", *write_files({"other/b.wav": "3"}), segments="turns.rttm")


def test_failed_recordings_are_isolated_and_retried(run_batch, caplog):
    write_files({"in/a.wav": "noise", "in/b.wav": "bug", "in/c.wav": "disk full", "in/d.wav": "d"})
    run_batch("in", "gone.wav", succeeds=False)
    assert read_outputs() == {"d.txt": "d"}
    assert caplog.messages[-1].endswith("4 failed: gone.wav, in/a.wav, in/b.wav, in/c.wav")
    assert run_batch("in", succeeds=False) == ["bug", "disk full", "noise"]


@pytest.mark.parametrize(("text", "error"), [("no model", ModelError), ("disk full", StorageError)])
def test_error_common_to_all_recordings_aborts_run(run_batch, caplog, text, error):
    write_files({f"in/{number}.wav": text for number in range(30)})
    with pytest.raises(error):
        run_batch("in")
    assert caplog.messages == []
    assert not list(Path("out").iterdir())


def test_full_disk_leaves_no_partial_outputs(run_batch, monkeypatch):
    synced_descriptors = []

    def fail_second_fsync(descriptor):
        synced_descriptors.append(descriptor)
        if len(synced_descriptors) > 1:
            raise OSError(errno.ENOSPC, "No space left on device")

    write_files({"a.wav": "a"})
    with monkeypatch.context() as patches, pytest.raises(StorageError, match=r"a\.srt.*No space"):
        patches.setattr(os, "fsync", fail_second_fsync)
        run_batch("a.wav", formats=("txt", "srt"))
    assert read_outputs() == {}
    assert run_batch("a.wav", formats=("txt", "srt")) == ["a"]


def test_library_is_updated_in_input_order_between_rounds(run_batch, monkeypatch):
    stored_paths, lesson_counts = [], {}
    run_task = FakeBackend.run_task

    def run_slowly(backend, task, audio, on_progress):
        time.sleep(0.01 * (int(task.name) % 3))  # so that they finish out of order
        lesson_counts[int(task.name)] = len(stored_paths)
        return run_task(backend, task, audio, on_progress)

    monkeypatch.setattr(FakeBackend, "run_task", run_slowly)
    monkeypatch.setattr(Library, "store", lambda library, lesson: stored_paths.append(lesson.path))
    files = write_files({f"in/{number:02}.wav": str(number) for number in range(50)})
    run_batch("in", library="voices")
    assert stored_paths == [str(Path(file).resolve()) for file in files]
    assert [lesson_counts[number] for number in range(50)] == [
        0,
        1,
        2,
        2,
        *[4] * 4,
        *[8] * 8,
        *[16] * 16,
        *[32] * 16,
        48,
        48,
    ]


def test_library_write_error_keeps_transcript(run_batch, monkeypatch):
    write_files({"a.wav": "a", "voices/.keep": ""})
    with monkeypatch.context() as patches, pytest.raises(StorageError):
        patches.setattr(Library, "store", mock.Mock(side_effect=FAILURES["disk full"]))
        run_batch("a.wav", library="voices")
    assert read_outputs() == {"a.txt": "a"}
    assert run_batch("a.wav", library="voices") == ["a"]


def test_read_only_library_gives_every_transcript_with_a_note(run_batch, monkeypatch, caplog):
    monkeypatch.setattr(Library, "store", mock.Mock(side_effect=StorageError("voices: cannot write")))
    monkeypatch.setattr(os, "access", lambda *_: False)  # file modes do not restrict the root user
    assert run_batch(*write_files({"a.wav": "a", "b.wav": "b"}), library="voices") == ["a", "b"]
    assert caplog.text.count("learned nothing") == 2
    assert run_batch("a.wav", "b.wav", library="voices") == []


KILL_DURING_WRITE_SCRIPT = """
import hashlib, os, pathlib, signal
from rolecall.batch.inputs import create_input
from rolecall.batch.output_directory import OutputDirectory
replace = pathlib.Path.replace
pathlib.Path.replace = lambda source, target: (replace(source, target), os.kill(os.getpid(), signal.SIGKILL))
output = OutputDirectory(pathlib.Path("out"))
digest = hashlib.sha256(b"a").hexdigest()
output.write_outputs(create_input("a.wav"), digest, "settings", {"txt": b"1", "srt": b"1"}, [])
"""


def test_next_run_recovers_from_kill_between_two_files(run_batch):
    write_files({"a.wav": "a"})
    assert subprocess.run([sys.executable, "-c", KILL_DURING_WRITE_SCRIPT]).returncode == -9
    assert len(read_outputs()) == 2  # one output and one temporary file
    run_batch("a.wav", formats=("txt", "srt"))
    assert read_outputs() == {"a.txt": "a", "a.srt": "a"}


def test_metrics_table_covers_all_runs_and_escapes_cells(run_batch):
    write_files({"in/0012.wav": "=1+1", "in/talk-figures.wav": "Zoë"})
    run_batch("in", formats=("csv",))
    write_files({"more/b.wav": "Bo"})
    run_batch("more")
    assert [(row["recording"], row["speaker"], row["role"], row["talk_time"]) for row in read_metrics_table()] == [
        ("'0012", "'=1+1", "agent", "2.0"),
        ("b", "Bo", "agent", "2.0"),
        ("talk-figures-2", "Zoë", "agent", "2.0"),
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_undecodable_and_overlong_file_names(run_batch):
    undecodable_name = os.fsdecode(b"caf\xe9")
    write_files({f"in/{undecodable_name}.wav": "1", f"in/{'a' * 250}.wav": "2"})
    run_batch("in", formats=("seglst",), succeeds=False)
    assert read_outputs() == {f"{undecodable_name}.seglst.json": "1"}
    assert [row["recording"] for row in read_metrics_table()] == ["caf\ufffd"]


def test_newer_or_corrupt_manifest_is_rejected(run_batch):
    run_batch(*write_files({"a.wav": "a"}))
    connection = sqlite3.connect("out/.rolecall.sqlite")
    connection.execute("PRAGMA user_version = 99")
    connection.close()
    with pytest.raises(FormatError, match="newer Rolecall"):
        run_batch("a.wav")
    Path("out/.rolecall.sqlite").write_text("not a database" * 100)
    with pytest.raises(FormatError, match="damaged"):
        run_batch("a.wav")
    Path("out/.rolecall.sqlite").unlink()
    run_batch("a.wav")
    assert read_outputs() == {"a.txt": "a"}


def test_vocabulary_accepts_list(run_batch):
    files = write_files({"a.wav": "one"})
    assert run_batch(*files, vocabulary=["Zyntra"]) == ["one"]
    assert run_batch(*files, vocabulary=["Zyntra"]) == []
    assert run_batch(*files, vocabulary=["Zyntra", "Quillon"]) == ["one"]


def test_progress_is_monotonic_and_weighted_by_file_size(run_batch, monkeypatch):
    monkeypatch.setattr(FakeBackend, "concurrency", 1)
    updates = []
    run_batch(*write_files({"a.wav": "a", "b.wav": "bbb"}), on_progress=lambda *update: updates.append(update))
    assert (updates[0], updates[-1]) == (("0 of 2", 0.125), ("2 of 2", 1.0))
    assert updates == sorted(updates)
