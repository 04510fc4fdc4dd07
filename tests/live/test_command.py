"""`rolecall live` and its sources."""

import io
import json
import os
import signal
import subprocess
import sys
import threading
import wave
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from rich.console import Console
from rich.live import Live

from rolecall import Turn, Word
from rolecall.audio import SAMPLE_RATE
from rolecall.cli.live_session import TranscriptFiles
from rolecall.cli.live_view import LineView, TerminalView
from rolecall.errors import AudioError
from rolecall.formats import read_transcript
from rolecall.live import Final, Partial, Revision
from rolecall.live.sources import RawFormat, open_byte_source, open_microphone
from tests.cli.helpers import ROLECALL_COMMAND

PCM = np.random.default_rng(0).integers(-9_000, 9_000, (48_000, 2), np.int16)


def read_all_audio(source):
    return np.concatenate(list(source.read_audio(threading.Event())))


def test_ctrl_c_saves_the_transcript_of_standard_input(example_call, tmp_path):
    arguments = ["live", "-", "--raw", "s16le", "--rate", "16000", "--json", "-f", "json,txt"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*ROLECALL_COMMAND, *arguments], cwd=tmp_path, **pipes) as process:
        speech = example_call[round(3.3 * SAMPLE_RATE) : 7 * SAMPLE_RATE, 0]
        process.stdin.write((32767 * speech).astype("<i2").tobytes())
        process.stdin.flush()
        final = next(event for event in map(json.loads, process.stdout) if event["type"] == "final")
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0, process.stderr.read()
    (path,) = tmp_path.glob("live-*.json")
    assert final["text"] == read_transcript(path).text == "How can I help you?"
    assert "How can I help you?" in path.with_suffix(".txt").read_text()


def test_existing_output_is_not_overwritten(tmp_path):
    (tmp_path / "call.srt").touch()
    assert TranscriptFiles(tmp_path, "call", ["txt", "srt"]).paths["txt"] == tmp_path / "call-2.txt"


def test_growing_wav_is_read_past_the_length_in_its_header(tmp_path):
    path = tmp_path / "call.wav"
    with path.open("wb", buffering=0) as file, wave.open(file, "wb") as writer:
        writer.setparams((2, 2, 8_000, 0, "NONE", ""))
        writer.writeframes(PCM[:30_000].tobytes())
        source = open_byte_source(path, None, idle_timeout_seconds=3_600)
        pieces = source.read_audio(is_stopped := threading.Event())
        received = [next(pieces)]
        writer.writeframes(PCM[30_000:].tobytes() + bytes(4_096))
        while sum(map(len, received)) < len(PCM):
            received.append(next(pieces))
        is_stopped.set()
        list(pieces)
    assert (source.sample_rate, source.channel_count) == (8_000, 2)
    np.testing.assert_array_equal(np.concatenate(received)[: len(PCM)] * 32768, PCM)


@pytest.mark.parametrize(("name", "raw_format"), [("call.flac", None), ("call.raw", RawFormat("s16le", 8_000, 2))])
def test_file_that_stopped_growing_long_ago_ends_at_once(tmp_path, name, raw_format):
    soundfile.write(path := tmp_path / name, PCM, 8_000, "PCM_16")
    os.utime(path, (0, 0))
    np.testing.assert_array_equal(read_all_audio(open_byte_source(path, raw_format, 3_600)) * 32768, PCM)


@pytest.mark.parametrize(("content", "message"), [(None, "cannot read"), (b"", "no audio"), (b"text" * 99, "no audio")])
def test_unreadable_source_is_named(tmp_path, content, message):
    path = tmp_path / "call.wav"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(AudioError, match=f"call.wav: {message}"):
        open_byte_source(path, None, 0)


def test_microphone_audio_is_queued_while_the_decoder_is_busy(monkeypatch):
    class InputStream(SimpleNamespace):
        def __enter__(self):
            buffer = np.zeros((self.blocksize, self.channels), np.float32)
            for index in range(500):
                buffer[:] = index  # PortAudio reuses its buffer
                self.callback(buffer, len(buffer), None, SimpleNamespace(input_overflow=False))
            self.finished_callback()

        def __exit__(self, *_):
            pass

    module = SimpleNamespace(InputStream=InputStream, query_devices=lambda *_: {"default_samplerate": 8_000.0})
    monkeypatch.setitem(sys.modules, "sounddevice", module)
    with open_microphone(None, 1) as source:
        np.testing.assert_array_equal(read_all_audio(source)[:, 0], np.arange(500).repeat(320))


def build_event(event_type, index, role=None):
    return event_type(index, Turn("Speaker 1", index, index + 1, (Word(f"[bold]word{index}", index, index + 1),), role))


def test_terminal_view_redraws_recent_turns_and_notes_older_revisions():
    console = Console(file=io.StringIO(), width=80, height=24)
    with Live(console=console, auto_refresh=False, redirect_stdout=False) as display:
        view = TerminalView(display)
        view.show_events([build_event(Final, index) for index in range(8)])
        view.show_events([*(build_event(Revision, index, "agent") for index in range(8)), Partial(0, 9, "and then")])
    lines = [" ".join(line.split()) for line in console.file.getvalue().splitlines()]
    assert lines[1:4] == [
        "00:01.0 Speaker 1 [bold]word1",
        "(Speaker 1 at 00:00.0 and 1 more is now Speaker 1 (agent))",
        "00:02.0 Speaker 1 (agent) [bold]word2",
    ]
    assert lines[-1] == "00:09.0 … and then"


def test_line_view_prints_finals_and_revisions(capsys):
    LineView().show_events([Partial(0, 0, "wor"), build_event(Final, 0), build_event(Revision, 0, "agent")])
    assert (
        capsys.readouterr().out == "[00:00.0] Speaker 1: [bold]word0\n(Speaker 1 at 00:00.0 is now Speaker 1 (agent))\n"
    )
