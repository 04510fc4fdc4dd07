"""Masked intervals, silenced audio, and `rolecall redact`."""

import io
import json
import subprocess
import wave
from dataclasses import replace

import numpy as np
import pytest

from rolecall.errors import AudioError, UsageError
from rolecall.formats import json as json_format
from rolecall.formats.playback import write_wav
from rolecall.language.identification import identify_language
from rolecall.pipeline.options import SCRIPTS
from rolecall.redaction import Kind, mask_words, masked_spans, redact, unmask_word
from rolecall.transcript import Speaker, Transcript, Turn, Word
from tests.cli.helpers import ROLECALL_COMMAND
from tests.redaction.scripts import parse_script

SAMPLE_RATE = 8000
QUESTION = tuple(Word(text, index, index + 1) for index, text in enumerate(["Your", "name,", "please?"]))
ANSWER = tuple(Word(text, index, index + 1) for index, text in enumerate(["It's", "Ann", "Lee,", "thanks."], 3))
CALL = Transcript(
    "call",
    7,
    (Turn("Maria Lopez", 0, 3, QUESTION, "agent", 0), Turn("Speaker 2", 3, 7, ANSWER, "customer", 1)),
    (Speaker("Maria Lopez", "agent"), Speaker("Speaker 2", "customer")),
    "en",
    recorded_at="2026-03-04T10:00:00",
)


def create_wav(samples):
    with wave.open(buffer := io.BytesIO(), "wb") as file:
        file.setparams((samples.shape[1], 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes(samples.astype("<i2").tobytes())
    return buffer.getvalue()


def read_wav(content):
    with wave.open(io.BytesIO(content)) as file:
        assert file.getframerate() == SAMPLE_RATE
        return np.frombuffer(file.readframes(file.getnframes()), "<i2").reshape(-1, file.getnchannels())


def silence_audio(transcript, samples):
    write_wav(transcript, io.BytesIO(create_wav(samples)), target := io.BytesIO())
    return read_wav(target.getvalue())


def keep_intervals(samples, intervals_by_channel):
    kept = np.zeros_like(samples)
    for channel, intervals in enumerate(intervals_by_channel):
        for start, end in intervals:
            span = slice(round(start * SAMPLE_RATE), round(end * SAMPLE_RATE))
            kept[span, channel] = samples[span, channel]
    return kept


@pytest.fixture
def samples():
    return np.random.default_rng(0).integers(-20000, 20000, (7 * SAMPLE_RATE, 2))


def test_only_an_unmask_shrinks_the_masked_intervals():
    masked = mask_words(CALL, 4, 6, Kind.NAME)
    assert masked.text == "Your name, please? It's [NAME], thanks."
    assert masked.masked_intervals == ((3.7, 6.3),)
    assert masked_spans(replace(masked, turns=CALL.turns)) == [(3.7, 6.3)]
    unmasked = unmask_word(masked, 4, ANSWER[1:3])
    assert (unmasked.turns, masked_spans(unmasked)) == (CALL.turns, [])
    with pytest.raises(UsageError, match="not a mask"):
        unmask_word(masked, 3, ())


def test_json_keeps_the_masked_intervals_and_derives_those_of_a_released_file():
    masked = mask_words(CALL, 4, 6)
    assert json_format.read(json_format.render(masked)) == masked
    document = json.loads(json_format.render(masked))
    del document["is_redacted"], document["masked_intervals"]
    assert json_format.read(json.dumps(document)) == masked


def test_wav_silences_masks_on_every_channel_and_unrecognized_audio_on_its_own(samples):
    assert np.array_equal(silence_audio(CALL, samples), samples)
    expected = keep_intervals(samples, [[(0, 3.15)], [(2.85, 3.7), (6.3, 7)]])
    assert np.array_equal(silence_audio(mask_words(CALL, 4, 6), samples), expected)


def test_an_untranscribed_channel_is_silenced_unless_it_duplicates_another(samples):
    transcript = mask_words(replace(CALL, turns=tuple(replace(turn, channel=0) for turn in CALL.turns)), 4, 6)
    kept = [(0, 3.7), (6.3, 7)]
    samples = np.column_stack([samples, samples[:, 0] // 2])
    assert np.array_equal(silence_audio(transcript, samples), keep_intervals(samples, [kept, [], kept]))


def test_audio_of_another_length_is_refused(samples):
    with pytest.raises(AudioError, match=r"lasts 14\.0 s and the transcript 7\.0 s"):
        silence_audio(mask_words(CALL, 4, 6), np.tile(samples, (2, 1)))


def test_the_command_redacts_saved_transcripts_and_overwrites_no_original(tmp_path, samples):
    def run_command(*arguments):
        command = [*ROLECALL_COMMAND, "redact", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    originals = {"saved/day/call.json": json_format.render(CALL).encode(), "audio/day/call.wav": create_wav(samples)}
    for name, content in (originals | {"saved/other.json": b"[]", "terms.txt": b"thanks\r\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    output = tmp_path / "out" / "day"

    assert (
        run_command(
            "saved", "-o", "out", "-f", "srt", "--redact-only", "phone", "--redact-terms", "terms.txt"
        ).returncode
        == 0
    )
    assert "Ann Lee, [redacted]." in (output / "call.srt").read_text()
    assert run_command("saved", "--audio", "audio", "-o", "out").returncode == 0
    assert sorted(path.name for path in output.iterdir()) == ["call.json", "call.srt", "call.txt", "call.wav"]
    for name in ("call.json", "call.srt", "call.txt"):
        text = (output / name).read_text()
        assert "[NAME]" in text and "Ann" not in text and "Maria" not in text
    assert not read_wav((output / "call.wav").read_bytes())[4 * SAMPLE_RATE : 6 * SAMPLE_RATE].any()

    for directory in ("saved", "audio"):
        result = run_command("saved", "--audio", "audio", "-o", directory)
        assert result.returncode != 0 and "is an input" in result.stderr
    assert {name: (tmp_path / name).read_bytes() for name in originals} == originals


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("da", "Jeg vil gerne have et nyt kort."),
        ("da", "Tak for hjælpen, hav en god dag."),
        ("ro", "Cardul meu are o problemă."),
        ("nl", "Sorry, mijn been doet erg pijn."),
    ],
)
def test_a_short_sentence_with_an_english_homograph_gets_the_note(language, text):
    identified = identify_language(text.split(), SCRIPTS)
    assert identified == language
    assert "English" in redact(replace(parse_script(text)[0], language=identified)).notes[0]
