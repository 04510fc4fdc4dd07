import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from corpora.radio import generate_radio_turns
from rolecall.cli.roles import app
from rolecall.errors import FormatError
from rolecall.formats.seglst import render_segments
from rolecall.roles import load_pack


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def run_assign(path, *options):
    return json.loads(run_command("assign", path, *options).stdout)


def test_train_takes_roles_from_speaker_names_and_assign_uses_them(tmp_path):
    spellings = {"controller": ("Tower", "TOWER", "Tower"), "pilot": ("Pilot 1", "Pilot 2", "pilot")}
    for index in range(3):
        lines = [f"{spellings[turn.role][index]}: {turn.text}" for turn in generate_radio_turns(str(index), 200)]
        (tmp_path / f"{index}.txt").write_text("\n".join(lines))
    (tmp_path / "silent call.txt").touch()
    result = run_command("train", *tmp_path.glob("*.txt"), "-o", tmp_path / "radio")
    assert load_pack(tmp_path / "radio").roles == ("Pilot", "Tower")
    assert "Tower:" in result.stderr

    reference = generate_radio_turns("one", 60) + generate_radio_turns("two", 60)[1:]
    (tmp_path / "test.json").write_text(render_segments(reference))
    for options in ((), ("--level", "turn"), ("--method", "paper")):
        entries = run_assign(tmp_path / "test.json", "--roles", tmp_path / "radio", *options)
        assert [(entry["session_id"], entry["words"]) for entry in entries] == [(t.session, t.text) for t in reference]
        assert [entry["role"] for entry in entries] == [spellings[turn.role][0].split()[0] for turn in reference]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Speaker 1: hello there\nSpeaker 2: good morning", "no turn has both words and a role"),
        ("Nurse: hello there\nNurse: good morning", "at least two"),
    ],
)
def test_transcripts_without_two_roles_are_rejected(tmp_path, text, message):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(FormatError, match=message):
        run_command("train", tmp_path / "a.txt", "-o", tmp_path / "a.pack")
    assert not (tmp_path / "a.pack").exists()


def test_skipped_conversations_are_counted(tmp_path):
    (tmp_path / "a.json").write_text(render_segments(generate_radio_turns("a", 50)))
    (tmp_path / "b.txt").write_text("Speaker 1: hello there\nSpeaker 2: good morning")
    assert "1 conversation(s) have no roles" in run_command("train", tmp_path, "-o", tmp_path / "a.pack").stderr


def test_whisperx_with_a_missing_speaker_needs_no_recogniser(call, tmp_path):
    segments = [{"start": n, "end": n + 0.8, "text": turn.text, "speaker": turn.speaker} for n, turn in enumerate(call)]
    del segments[2]["speaker"]
    (tmp_path / "call.json").write_text(json.dumps({"segments": segments}))
    command = [sys.executable, "-X", "importtime", "-c", "from rolecall.cli.app import main; main()", "roles", "assign"]
    result = subprocess.run([*command, tmp_path / "call.json"], capture_output=True, text=True, check=True)
    assert [entry["role"] for entry in json.loads(result.stdout)] == ["agent", "customer"] * 4
    assert "onnxruntime" not in result.stderr
    assert "sklearn" not in result.stderr


def test_only_auto_abstains(tmp_path):
    (tmp_path / "a.txt").write_text(
        "Ann: The tide came in early last night.\nBob: So the boats were all afloat by six."
    )
    assert [entry["role"] for entry in run_assign(tmp_path / "a.txt")] == [None, None]
    assert {entry["role"] for entry in run_assign(tmp_path / "a.txt", "--roles", "Clinical")} == {"doctor", "patient"}


def test_list_names_packs_and_roles():
    assert "service: agent, customer" in run_command("list").stdout


def test_train_reports_each_copy_and_skipped_file_and_writes_a_private_pack(tmp_path):
    (tmp_path / "a.json").write_text(render_segments(generate_radio_turns("a", 50)))
    for name in ("a.txt", "b.txt", "a.wav"):
        (tmp_path / name).write_text("pilot: ready\nKim (controller): go ahead\nSpeaker 3: hello")
    log = run_command("train", tmp_path, "-o", tmp_path / "a.pack").stderr
    assert "a.json: used instead of a.txt" in log
    assert "b.txt: 1 turn(s) have no role" in log
    assert "skipped 1 .wav file(s), not read as transcripts: a.wav" in log
    assert sys.platform == "win32" or (tmp_path / "a.pack").stat().st_mode & 0o777 == 0o600
