"""SLF and Kaldi lattices, and `rolecall lattice`, against PocketSphinx and Kaldi."""

import math
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from rapidfuzz.distance import Levenshtein
from typer.testing import CliRunner

from corpora.loaders import get_audio_path, load_audio, load_entries
from rolecall.cli.lattice import app
from rolecall.errors import FormatError
from rolecall.formats.arpa import write_arpa
from rolecall.formats.lattices import LatticeFiles
from rolecall.formats.slf import read_slf, write_slf
from rolecall.language import train
from rolecall.lattice import best_words, from_words, nbest, oracle
from rolecall.lattice.stored import StoredLattice
from rolecall.transcript import Word

HTK = """VERSION=1.0
UTTERANCE=one
base=10 lmscale=2.0 wdpenalty=-1
N=5 L=5
I=0 t=0.00 W=!NULL
I=4 t=0.50 W=caf\\303\\251
I=2 t=0.60 W=\\'em
I=3 time=1.00 WORD="open"
I=1 t=1.20 W=</s>
J=0 S=0 E=4 a=-3 l=-1
J=1 S=0 E=2 a=-2 l=-2
J=2 S=4 E=3 a=-1 l=-1
J=3 START=2 END=3 acoustic=-1 language=-1
J=4 S=3 E=1
"""
KALDI = """one
7 1 1 1,3,4_4_5
7 2 2 2,2.5,6_6
1 3 3 1,1,8
2 3 3 1,1,8_9
3 0.5,0,

failed

plain
0 1 4 2 1,2
1 2 5 0
2
"""
WORDS = "<eps> 0\ngo 1\nno 2\nhome 3\n"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"one.slf": HTK, "lat.txt": KALDI, "words.txt": WORDS}.items():
        Path(name).write_text(text)


def run_command(command, exit_code=0):
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return result.stdout


def read_lattices(name):
    return LatticeFiles().read(Path(name))


def get_sentence_scores(stored, count=9):
    return {" ".join(item.words): item.score for item in nbest(stored.apply_weights(), count)}


def get_timed_words(stored):
    return [(word.text, round(word.start, 3), round(word.end, 3)) for word in best_words(stored.apply_weights())]


def test_htk_words_on_nodes_bases_and_scales():
    (stored,) = read_lattices("one.slf")
    assert get_sentence_scores(stored) == approx({"café open": -10 * math.log(10), "'em open": -11 * math.log(10)})
    assert get_timed_words(stored) == [("café", 0, 0.5), ("open", 0.5, 1)]
    assert run_command("best one.slf --lm-scale 0") == "one 'em open\n"
    assert run_command("nbest one.slf -n 1 --word-bonus 0") == "one\t1\t-18.421\tcafé open\n"


def test_kaldi_costs_times_and_both_layouts():
    compact, failed, plain = read_lattices("lat.txt")
    assert get_sentence_scores(compact) == approx({"go home": -6.5, "no home": -7})
    assert get_timed_words(compact) == [("go", 0, 0.03), ("home", 0.03, 0.04)]
    assert (get_sentence_scores(failed), get_sentence_scores(plain)) == ({"": 0}, {"no": -3})


def test_conversion_keeps_sentences_times_and_transition_ids():
    run_command("convert one.slf -o out/one.ark")
    run_command("convert out/one.ark -o back.slf")
    (before,), (after,) = read_lattices("one.slf"), read_lattices("back.slf")
    assert {text: 2 * score for text, score in get_sentence_scores(after).items()} == approx(
        get_sentence_scores(before)
    )
    assert get_timed_words(after) == get_timed_words(before)
    run_command("convert lat.txt -o many")
    assert run_command("best many/one.slf many/failed.slf many/plain.slf") == run_command("best lat.txt")
    run_command("convert lat.txt -o copy.ark")
    assert "\t1\t1,3,4_4_5\n" in Path("copy.ark").read_text()


def test_slf_preserves_pauses_and_escaped_words():
    words = [Word('"Well,', 1, 1.5), Word("'a'", 1.5, 2), Word("New York\\", 3, 3.25), Word("x=é", 4, 4.5)]
    write_slf(StoredLattice("my call", from_words(words)), Path("call.slf"))
    assert best_words(read_slf(Path("call.slf")).lattice) == words


def test_rescoring_replaces_the_language_score_or_only_the_old_model():
    old, new = train([["go", "home"]]), train([["NO", "HOME"]] * 3)
    write_arpa(old, Path("old.arpa"))
    write_arpa(new, Path("new.arpa"))
    gain = new.log_probabilities([["GO", "HOME"], ["NO", "HOME"]]).reshape(2, 3).sum(axis=1)
    run_command("rescore lat.txt --lm new.arpa -o replaced.txt")
    assert get_sentence_scores(read_lattices("replaced.txt")[0]) == approx(
        {"go home": gain[0] - 4, "no home": gain[1] - 3.5}
    )
    gain -= old.log_probabilities([["go", "home"], ["no", "home"]]).reshape(2, 3).sum(axis=1)
    run_command("rescore lat.txt --lm new.arpa --old-lm old.arpa -o swapped.txt")
    assert get_sentence_scores(read_lattices("swapped.txt")[0]) == approx(
        {"go home": gain[0] - 6.5, "no home": gain[1] - 7}
    )


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        (HTK, "a=-3", "a=big", "10: 'big' is not"),
        (HTK, "S=0 E=4", "S=0 E=9", "10: node 9 is not defined"),
        (HTK, "S=0 E=4", "S=0", "10: a link needs"),
        (HTK, "I=2", "I=4", "7: node 4 is defined twice"),
        (HTK, "t=0.60", "0.60", "7: expected NAME=VALUE"),
        (HTK, "J=4 S=3 E=1\n", "", "4: 5 links are declared but 4"),
        (HTK, "N=5 L=5", "start=0 end=1 N=5 L=6\nJ=5 S=3 E=2", "4: its arcs form a cycle"),
        (HTK, "S=4 E=3", "S=2 E=3", "4: 2 nodes could be the end"),
        (KALDI, "2,2.5", "2;2.5", "3: '2;2.5,6_6' is not|3: '2;2.5' is not"),
        (KALDI, "7 2 2", "7 2 9", "3: no word has the id 9"),
        (KALDI, "3 0.5,0,\n", "", "1: in one, no path"),
        (KALDI, "one\n", "", "1: expected a lattice's name"),
        (KALDI, KALDI, "", "1: there is no lattice"),
    ],
)
def test_a_parse_error_reports_its_line_number(text, old, new, message):
    Path("bad.lat").write_text(text.replace(old, new))
    with pytest.raises(FormatError, match=rf"bad\.lat, line ({message})"):
        read_lattices("bad.lat")


def test_word_ids_require_a_symbol_table_and_a_failed_file_is_skipped():
    Path("words.txt").rename("elsewhere.txt")
    with pytest.raises(FormatError, match="`words`"):
        read_lattices("lat.txt")
    assert run_command("best lat.txt missing.slf one.slf", exit_code=1) == "one café open\n"
    assert run_command("best lat.txt --words elsewhere.txt").startswith("one go home\n")


def test_lattices_of_one_name_do_not_overwrite_each_other():
    with pytest.raises(FormatError, match="2 lattices would be written"):
        run_command("convert one.slf lat.txt --to slf -o many")


@pytest.fixture(scope="module")
def sphinx(corpora, tmp_path_factory):
    """PocketSphinx's lattice and timed words for a sentence of read speech, that sentence, and the reader's others."""
    pocketsphinx = pytest.importorskip("pocketsphinx")
    entries = load_entries("librispeech-test")["61"]
    samples = load_audio(get_audio_path("librispeech-test", "61"))[: int(entries[0]["end_time"] * 16000)]
    decoder = pocketsphinx.Decoder(loglevel="FATAL")
    decoder.start_utt()
    decoder.process_raw((samples.clip(-1, 1) * 32767).astype(np.int16).tobytes(), full_utt=True)
    decoder.end_utt()
    words = [
        (re.sub(r"\(\d\)", "", item.word), item.start_frame / 100) for item in decoder.seg() if item.word[0].isalpha()
    ]
    path = tmp_path_factory.mktemp("sphinx") / "read.lat"
    decoder.get_lattice().write_htk(str(path))
    return path, words, [entry["words"].split() for entry in entries]


def test_a_pocketsphinx_lattice_contains_its_best_words_and_times(sphinx):
    path, words, _ = sphinx
    text = [word for word, _ in words]
    assert oracle(read_slf(path).lattice, text, lambda word: [word]).errors == 0
    found = get_timed_words(read_slf(path).replace_lm_scores(train([text] * 100)))
    assert [word for word, _, _ in found] == text
    assert [start for _, start, _ in found] == approx([start for _, start in words], abs=0.05)


def test_rescoring_a_pocketsphinx_lattice_with_the_speakers_text_reduces_errors(sphinx):
    path, words, texts = sphinx
    write_arpa(train(texts), Path("speaker.arpa"))
    run_command(f"rescore '{path}' --lm speaker.arpa -o rescored.slf")
    run_command("convert rescored.slf -o rescored.ark")
    assert run_command("best rescored.ark") == run_command("best rescored.slf")
    before = Levenshtein.distance([word for word, _ in words], texts[0])
    assert Levenshtein.distance(run_command("best rescored.slf").split()[1:], texts[0]) < before


@pytest.mark.skipif(not shutil.which("lattice-best-path"), reason="Kaldi's programs are not on PATH")
def test_archives_round_trip_through_kaldi(sphinx):
    path, _, texts = sphinx
    write_arpa(train(texts[:3], 2), Path("speaker.arpa"))
    run_command(f"rescore '{path}' one.slf --lm speaker.arpa -o ours.ark")
    table = dict(line.split()[::-1] for line in Path("ours.ark.words.txt").read_text().splitlines())
    decoded = subprocess.check_output(["lattice-best-path", "ark:ours.ark", "ark,t:-"], text=True).splitlines()
    theirs = [[name, *map(table.get, ids)] for name, *ids in map(str.split, decoded)]
    assert theirs == [line.split() for line in run_command("best ours.ark").splitlines()]
    shutil.copy("ours.ark.words.txt", "words.txt")
    for compact in ("true", "false"):
        subprocess.run(["lattice-copy", f"--write-compact={compact}", "ark:ours.ark", "ark,t:copy.ark"], check=True)
        for ours, copy in zip(read_lattices("ours.ark"), read_lattices("copy.ark"), strict=True):
            assert get_sentence_scores(copy, 3) == approx(get_sentence_scores(ours, 3), abs=0.01)
