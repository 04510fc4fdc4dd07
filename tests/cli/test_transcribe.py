import base64
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import wave
from dataclasses import fields
from inspect import signature
from pathlib import Path

import pytest

from corpora.loaders import load_audio
from rolecall.batch import backend
from rolecall.cli.app import main
from rolecall.cli.transcribe import transcribe
from rolecall.library import Library
from rolecall.pipeline.options import Options
from tests.cli.helpers import EXAMPLE_CALL, TRANSCRIBE_COMMAND, list_imported_packages, load_agent_samples, write_wav


@pytest.fixture(scope="module")
def greeting_wav():
    """The example call's first 5 s, as WAV bytes."""
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes((load_audio(EXAMPLE_CALL)[: 5 * 16000] * 32767).astype("<i2").tobytes())
    return buffer.getvalue()


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, greeting_wav):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ROLECALL_LIBRARY", raising=False)
    Path("a.wav").write_bytes(greeting_wav)


@pytest.fixture
def run_transcribe(monkeypatch, capsys, recognizer):
    """Run the command in this process, with the default model already loaded."""
    from rolecall.pipeline import transcriber

    model_class = transcriber.ParakeetModel
    monkeypatch.setattr(
        transcriber, "ParakeetModel", lambda model, threads: model_class(model) if model else recognizer
    )

    def run_transcribe(*arguments):
        monkeypatch.setattr(sys, "argv", ["rolecall", "transcribe", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run_transcribe


def list_outputs(directory="out"):
    return sorted(path.name for path in Path(directory).glob("[!.]*"))


def test_every_option_has_flag():
    assert {field.name for field in fields(Options)} <= signature(transcribe).parameters.keys()


def test_single_recording_is_printed(run_transcribe):
    status, stdout, stderr = run_transcribe(EXAMPLE_CALL)
    assert (status, stderr) == (0, "")
    assert "travel desk" in stdout.splitlines()[0].lower()
    assert "Saturday" in stdout


def test_format_list_and_special_file_names(run_transcribe):
    for name in ("-foo.wav", "Zoë's call.wav"):
        shutil.copy("a.wav", name)
    status, stdout, _ = run_transcribe("-foo.wav", "Zoë's call.wav", "-o", "out/new", "-f", "TXT, SegLST", "-f", "txt")
    assert (status, stdout) == (0, "")
    assert list_outputs("out/new") == ["-foo.seglst.json", "-foo.txt", "Zoë's call.seglst.json", "Zoë's call.txt"]
    assert json.loads(Path("out/new/Zoë's call.seglst.json").read_bytes())[0]["session_id"] == "Zoë's call"


def test_html_embeds_audio_from_stdin(run_transcribe, greeting_wav, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(greeting_wav)))
    assert run_transcribe("-", "-o", "out", "-f", "html")[0] == 0
    assert base64.b64encode(b"\x1a\x45\xdf").decode() in Path("out/stdin.html").read_text()  # the WebM magic number


def test_renamed_voice_appears_in_next_transcript(run_transcribe, monkeypatch):
    monkeypatch.setenv("ROLECALL_LIBRARY", "voices")
    write_wav("agent.wav", load_agent_samples())
    library = Library("voices")
    assert run_transcribe("agent.wav", "--remember-strangers", "--no-learn")[0] == 0
    assert library.voices() == []
    assert run_transcribe("agent.wav", "--remember-strangers", "-o", "out")[0] == 0
    library.rename(library.voices()[0].name, "Maria")
    assert library.entries("Maria")[0].path == str(Path("agent.wav").resolve())
    assert run_transcribe("agent.wav", "--remember-strangers", "-o", "out")[0] == 0
    assert "Maria" in Path("out/agent.txt").read_text()


def test_missing_roles_and_empty_library_log_hints(run_transcribe):
    Path("turns.rttm").write_text("SPEAKER a 1 0 1.5 <NA> <NA> A <NA> <NA>\nSPEAKER a 1 1.5 3 <NA> <NA> B <NA> <NA>\n")
    stderr = run_transcribe("a.wav", "--segments", "turns.rttm", "--library", "voices")[2]
    assert "no built-in roles fit 1 conversation;" in stderr
    assert "voices has no voices" in stderr
    assert run_transcribe("a.wav", "--segments", "turns.rttm", "--roles", "none")[2] == ""


def test_notes_go_to_stderr(run_transcribe, greeting_wav):
    Path("a.wav").write_bytes(greeting_wav[:100_000])
    status, stdout, stderr = run_transcribe("a.wav")
    assert (status, stderr) == (0, "rolecall: a.wav: cut short\n")
    assert "morning" in stdout


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("gone.wav", 1, "gone.wav: cannot read (No such file"),
        ("empty.wav", 1, "empty.wav: empty"),
        ("text.wav -o out", 1, "text.wav: not a recording"),
        ("a.wav -f txt,doc", 2, "no format 'doc'"),
        ("a.wav -f txt,json", 2, "add -o DIR"),
        ("a.wav text.wav", 2, "add -o DIR"),
        (".", 2, "add -o DIR"),
        ("a.wav -o text.wav", 2, "text.wav: cannot write in this directory"),
        ("a.wav --speakers 0", 2, "--speakers"),
        ("a.wav --min-speakers 3 --max-speakers 2", 2, "--max-speakers"),
        ("a.wav --language klingon", 2, "--language"),
        ("a.wav --remember-strangers", 2, "--library"),
        ("a.wav b.wav -o out --roles surgery", 2, "no such role pack"),
        ("a.wav b.wav -o out --library text.wav", 1, "not a voice library"),
        ("a.wav b.wav -o out --segments gone.rttm", 1, "gone.rttm"),
        ("a.wav b.wav -o out --model nowhere", 1, "nowhere: no model.safetensors"),
    ],
)
def test_invalid_input_prints_one_error_line(run_transcribe, arguments, status, cause):
    shutil.copy("a.wav", "b.wav")
    Path("empty.wav").touch()
    Path("text.wav").write_text("not audio\n" * 50)
    actual_status, stdout, stderr = run_transcribe(*arguments.split())
    assert (actual_status, stdout, stderr.count("\n"), list_outputs()) == (status, "", 1, [])
    assert cause in stderr


def test_batch_loads_model_once_and_continues_after_invalid_file(run_transcribe, monkeypatch):
    constructor_calls = []
    transcriber = backend.Transcriber
    monkeypatch.setattr(
        backend,
        "Transcriber",
        lambda model, threads: constructor_calls.append(1) or transcriber(model, threads=threads),
    )
    shutil.copy("a.wav", "c.wav")
    Path("b.wav").touch()
    status, _, stderr = run_transcribe(".", "-o", "out")
    assert (status, len(constructor_calls), list_outputs()) == (1, 1, ["a.txt", "c.txt", "talk-figures.csv"])
    assert stderr.endswith("1 failed: ./b.wav\n")


def test_stdin_to_utf8_stdout_in_ascii_locale(greeting_wav, recognizer):
    Path("turns.rttm").write_text("SPEAKER call 1 0.0 5.0 <NA> <NA> Zoë <NA> <NA>\n", encoding="utf-8")
    environment = os.environ | {"PYTHONIOENCODING": "ascii", "PYTHONPROFILEIMPORTTIME": "1"}
    result = subprocess.run(
        [*TRANSCRIBE_COMMAND, "-", "--segments", "turns.rttm"],
        input=greeting_wav,
        capture_output=True,
        env=environment,
        check=True,
    )
    assert "Zoë" in result.stdout.decode()
    imported = list_imported_packages(result.stderr.decode())
    assert "numpy" in imported
    assert not imported & {"rich", "ray", "sklearn", "pandas", "torch"}


def test_closed_stdout_prints_one_error_line(recognizer):
    with subprocess.Popen(
        [*TRANSCRIBE_COMMAND, "a.wav"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        process.stdout.close()
        lines = process.stderr.readlines()
    assert (process.returncode, len(lines)) == (1, 1)
    assert "standard output" in lines[0]


def test_interrupt_on_terminal_then_resume(run_transcribe):
    pty = pytest.importorskip("pty")
    Path("in").mkdir()
    for number in range(12):
        shutil.copy("a.wav", f"in/{number}.wav")
    master_fd, slave_fd = pty.openpty()
    process = subprocess.Popen(
        [*TRANSCRIBE_COMMAND, "in", "-o", "out"],
        stderr=slave_fd,
        env=os.environ | {"TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not list_outputs() and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    os.write(slave_fd, b"\0")
    terminal_output = b""
    while not terminal_output.endswith(b"\0"):
        terminal_output += os.read(master_fd, 1 << 16)
    os.close(master_fd)
    os.close(slave_fd)
    assert b"of 12" in terminal_output and b"interrupted" in terminal_output and b"Traceback" not in terminal_output
    assert len(list_outputs()) < 12
    assert run_transcribe("in", "-o", "out")[0] == 0
    assert len(list_outputs()) == 13
    assert len({path.read_text() for path in Path("out").glob("*.txt")}) == 1
