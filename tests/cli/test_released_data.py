"""Data written by commit 84a6ace opens unchanged.

`output-directory.tar.gz` is from `rolecall transcribe calls -o output -f txt,srt`, with the example call in `calls`.
`tower.pack` is from `rolecall roles train` on eight invented lines of air traffic control.
"""

import json
import shutil
import tarfile
from pathlib import Path
from unittest import mock

import pytest
from typer.testing import CliRunner

from rolecall.batch import job, runner
from rolecall.batch.task import TaskResult
from rolecall.cli.app import app
from tests.cli.helpers import EXAMPLE_CALL

RELEASED_DIRECTORY = Path(__file__).with_name("released")
TRANSCRIBE_ARGUMENTS = ["transcribe", "calls", "-o", "output", "-f", "txt,srt"]


@pytest.fixture
def backend(tmp_path, monkeypatch):
    """Extract the released output directory, and return a mock backend whose outputs are all b"new"."""
    monkeypatch.chdir(tmp_path)
    with tarfile.open(RELEASED_DIRECTORY / "output-directory.tar.gz") as archive:
        archive.extractall()
    Path("calls").mkdir()
    shutil.copy(EXAMPLE_CALL, "calls")
    backend = mock.Mock(concurrency=1)
    backend.run_task.return_value = TaskResult({"txt": b"new", "srt": b"new"}, 1.0, (), [{"duration": 1.0}])
    monkeypatch.setattr(runner, "create_backend", lambda *_: backend)
    monkeypatch.setattr(job, "version", lambda _: "0.1.0")  # another version transcribes again, by design
    return backend


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), env={"ROLECALL_LIBRARY": None}, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


def read_outputs():
    return {path.name: path.read_bytes() for path in Path("output").glob("[!.]*")}


def test_released_outputs_are_up_to_date_and_their_metrics_are_rebuilt(backend):
    expected = read_outputs()
    assert len(expected) == 3
    Path("output/talk-figures.csv").unlink()
    assert "1 already done" in run_command(*TRANSCRIBE_ARGUMENTS).stderr
    backend.run_task.assert_not_called()
    assert read_outputs() == expected


def test_released_manifest_distinguishes_outputs_from_edits(backend):
    Path("output/synthetic-call.txt").write_text("edited")
    run_command(*TRANSCRIBE_ARGUMENTS, "--redo")
    outputs = read_outputs()
    del outputs["talk-figures.csv"]
    assert outputs == {"synthetic-call.txt": b"edited", "synthetic-call.new.txt": b"new", "synthetic-call.srt": b"new"}


@pytest.mark.parametrize("level", ["speaker", "turn"])
def test_released_pack_assigns_roles(tmp_path, level):
    pack = RELEASED_DIRECTORY / "tower.pack"
    expected_listing = "tower: controller, pilot\n  Trained on 63 words in 2 conversations.\n"
    assert run_command("roles", "list", pack).stdout == expected_listing
    transcript = tmp_path / "flight.stm"
    transcript.write_text(
        "c 1 A 0 3 tower this is delta six request departure please\n"
        "c 1 B 3 6 delta six cleared for takeoff runway two seven contact departure\n"
    )
    segments = json.loads(run_command("roles", "assign", transcript, "--roles", pack, "--level", level).stdout)
    assert [segment["role"] for segment in segments] == ["pilot", "controller"]
