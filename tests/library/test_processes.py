import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from rolecall.adaptation import Statistics
from rolecall.library import Library
from rolecall.library.database import DATABASE_FILENAME
from tests.library.factories import make_statistics


def start_writers(directory, prefixes, count):
    """Start processes that each store `count` lessons about Ada and Ben once they are sent a line."""
    command = [sys.executable, Path(__file__).with_name("factories.py"), directory]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([*command, prefix, str(count)], **pipes) for prefix in prefixes]
    assert all(process.stdout.readline() == "ready\n" for process in processes)
    return processes


def verify_recordings(library):
    """Assert that no recording is partially stored, and return their names."""
    recordings = [entry.name for entry in library.entries("Ada")]
    assert [entry.name for entry in library.entries("Ben")] == recordings
    for person in ("Ada", "Ben"):
        first, *rest = (make_statistics(person, recording, 1) for recording in recordings)
        assert Statistics.from_bytes(library.load_profile(library.find_voice_id(person)).adaptation_statistics) == sum(
            rest, first
        )
    with closing(sqlite3.connect(library.directory / DATABASE_FILENAME)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    return set(recordings)


def test_processes_create_and_write_one_library_concurrently(tmp_path):
    processes = start_writers(tmp_path / "new", "ab", 25)
    for process in processes:
        print(file=process.stdin, flush=True)
    library = Library(tmp_path / "new")
    while any(process.poll() is None for process in processes):
        assert len({voice.recordings for voice in library.voices()}) <= 1
        time.sleep(0.02)
    reported = {name for process in processes for name in process.communicate()[0].split()}
    assert len(reported) == 50
    assert verify_recordings(library) == reported


def test_a_kill_in_mid_transaction_loses_nothing_committed(tmp_path):
    journal, committed, interrupted = tmp_path / f"{DATABASE_FILENAME}-journal", set(), 0
    for number, process in enumerate(start_writers(tmp_path, "abcde", 10_000)):
        print(file=process.stdin, flush=True)
        committed.add(process.stdout.readline().strip())
        while not journal.exists() and process.poll() is None:
            pass
        time.sleep(0.001 * number)
        process.kill()
        committed.update(process.communicate()[0].split())
        interrupted += journal.exists()
        assert committed <= verify_recordings(Library(tmp_path))
    assert interrupted
