"""Fuzz targets: each parser with its valid samples, followed by the code that consumes its result."""

import math
from pathlib import Path

import numpy as np
import soundfile

from rolecall.audio import open_recording
from rolecall.formats import EXTENSIONS, read_segments, read_transcript, render, render_bytes
from rolecall.formats.arpa import read_arpa, write_arpa
from rolecall.formats.lattices import LatticeFiles
from rolecall.formats.seglst import render_segments
from rolecall.formats.terms import load_terms
from rolecall.formats.text import read_text
from rolecall.language import mix, prune, train
from rolecall.language.words import normalize
from rolecall.lattice import best_words, nbest
from rolecall.personalization.training_text import TrainingTextFilter
from rolecall.redaction import redact
from rolecall.roles import assign_roles, load_pack
from rolecall.roles.pack import save_pack
from rolecall.roles.training import train_pack
from rolecall.transcript import Transcript, Turn, Word
from rolecall.vocabulary import get_term_list, respell_terms
from tests.formats.conftest import make_edge_case_call
from tests.language.test_arpa import SENTENCES, TINY
from tests.lattice.test_files import HTK, KALDI, WORDS

DIALOGUE = """Follow-up visit
Date: 2024-03-01

Doctor: How have you been
since 10:30?
[00:12] Patient: Better.
Ann Lee (nurse) [00:15]: Her pulse is fine.
## Second visit
Doctor 0:12
Come in.
"""
SHEET = 'Calls;;\nFrom;Start (ms);Length;Message\nAnn;1 200,5;300;"Hello; ""you"""\n;2000;1m 2s;Again\nTotal;;3;\n'
WHISPERX = '{"segments": [{"start": 0.5, "end": 1, "words": [{"word": "Hi", "start": 0.5, "speaker": "A"}]}]}'
JSON_LINES = '{"speaker": "A", "text": "Hi", "start": "0:01"}\n{"speaker": "B", "words": ["Yes"], "duration": 2}\n'
AMAZON = (
    '{"results": {"transcripts": [], "speaker_labels": {"segments": []}, "items": [{"start_time": "1", "end_time": "2",'
    ' "speaker_label": "spk_0", "alternatives": [{"content": "Hi"}]}]}}'
)
STM_MARKUP = "f A s 0 2 (uh) { a / { b c / @ } }\nf A s 2 4 IGNORE_TIME_SEGMENT_IN_SCORING\n"
CTM_MARKUP = "f A * * <ALT_BEGIN>\nf A 0 1 (a)\nf A * * <ALT>\nf A * * @\nf A * * <ALT_END>\n"
TERMS = "Drugs:\n- Xarelto (20 mg)\n1. COVID-19; AT&T, José Quiñones # a name\n"
TERM_TABLE = 'Id,Drug name,Notes\n1,Xarelto,"thinner, new"\n2,CrowdStrike,\n'
SPEECH = (
    "Hi, Mr. Quinones. My card is 4111 1111 1111 1111, double five, oh 7. I was born on the 3rd of May 1982."
    " It's ann dot lee at example dot com or a@b.org, for $25.50 at 7:30 p.m. on T.V. [noise] covid nineteen"
)


def check_segments(path):
    segments = read_segments(path)
    render_segments(segments).encode()
    for segment in segments:
        times = [time for time in (segment.start, segment.end) if time is not None]
        assert times == sorted(times)
        assert all(0 <= time < math.inf for time in times)


def check_json_transcript(path):
    stored = read_transcript(path)
    for format in EXTENSIONS:
        render_bytes(stored, format)


def check_terms(path):
    term_list = get_term_list(load_terms(path))
    term_list.get_biasing_trie(list("▁abc"))
    respell_terms(_make_words(SPEECH), term_list)


def check_text_rules(path):
    """Run the rules that extract numbers, dates, addresses and names from words."""
    text = read_text(path)
    assert all(word.split() == [word] for word in normalize(text))
    transcript = Transcript("", 0, (Turn("Ann", 0, 0, _make_words(text)),), ())
    TrainingTextFilter(redact(transcript)).build_text(["Ann"])
    respell_terms(transcript.words, get_term_list(["COVID-19", "José Quiñones", "TV"]))


def check_arpa(path):
    model = read_arpa(path)
    assert np.isfinite(model.log_probabilities(SENTENCES)).all()
    model.perplexity(SENTENCES)
    write_arpa(prune([mix([model, model], [1, 1])], 2)[0], path)
    read_arpa(path)


def check_lattices(path):
    files, model = LatticeFiles(), train([["go", "home"]])
    lattices = files.read(path)
    for stored in lattices:
        assert math.isfinite(nbest(stored.replace_lm_scores(model).apply_weights(), 3)[0].score)
        best_words(stored.apply_weights())
    for format in ("slf", "kaldi"):
        (output := path.with_name("written")).unlink(missing_ok=True)
        files.write(lattices[:1], output, format)


def check_word_table(path):
    path.with_name("archive").write_text(KALDI)
    LatticeFiles(path).read(path.with_name("archive"))


def check_role_pack(path):
    assign_roles(make_edge_case_call().segments(), load_pack(path))


def check_audio(path):
    with open_recording(path) as recording:
        assert all(np.isfinite(window.samples).all() for window in recording.windows())


def _make_words(text):
    return tuple(Word(word, index, index + 1) for index, word in enumerate(text.split()))


def build_samples(directory):
    """Return the valid content and the fuzz target of each sample, by file name."""
    call = make_edge_case_call()
    texts = {
        f"call{extension}": (render_bytes(call, name), check_segments)
        for name, extension in EXTENSIONS.items()
        if name != "html"
    }
    texts |= {
        "typed.txt": (DIALOGUE, check_segments),
        "sheet.csv": (SHEET, check_segments),
        "whisperx.json": (WHISPERX, check_segments),
        "lines.jsonl": (JSON_LINES, check_segments),
        "amazon.json": (AMAZON, check_segments),
        "markup.stm": (STM_MARKUP, check_segments),
        "markup.ctm": (CTM_MARKUP, check_segments),
        "stored.json": (render(call, "json"), check_json_transcript),
        "terms.txt": (TERMS, check_terms),
        "terms.csv": (TERM_TABLE, check_terms),
        "speech.txt": (SPEECH, check_text_rules),
        "model.arpa": (TINY, check_arpa),
        "lattice.slf": (HTK, check_lattices),
        "lattice.ark": (KALDI, check_lattices),
        "table.txt": (WORDS, check_word_table),
    }
    samples = {
        name: (text.encode() if isinstance(text, str) else text, parser) for name, (text, parser) in texts.items()
    }
    (directory / "words.txt").write_text(WORDS)
    save_pack(train_pack("small", [call.segments()] * 4), directory / "roles.pack")
    samples["roles.pack"] = (directory / "roles.pack").read_bytes(), check_role_pack
    clip, rate = soundfile.read(Path(__file__).parents[1] / "vocabulary" / "synthetic-terms.opus", 8000)
    for name in ("clip.wav", "clip.ogg"):
        soundfile.write(directory / name, clip, rate)
        samples[name] = (directory / name).read_bytes(), check_audio
    return samples
