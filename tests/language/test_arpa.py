"""ARPA files against KenLM, and `rolecall lm`."""

import json
import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from typer.testing import CliRunner

from rolecall.cli.lm import app
from rolecall.errors import FormatError, UsageError
from rolecall.formats import arpa
from rolecall.formats.arpa import read_arpa, write_arpa
from rolecall.language import mix, prune, train

# Unsorted, with a back-off weight on a bigram that no trigram extends, and a trigram whose last two words are unlisted.
TINY = """\\data\\
ngram 1=5
ngram 2=3
ngram 3=2

\\1-grams:
-0.7\tb\t-0.2
-99\t<s>\t-0.5
-0.6\t</s>
-0.4\ta\t-0.3
-1.5\t<unk>

\\2-grams:
-0.2\t<s> a\t-0.1
-0.3\ta b\t-0.25
-0.5\tb </s>

\\3-grams:
-0.1\t<s> a b
-0.9\t<s> a a

\\end\\
"""
SENTENCES = [["a", "b"], ["a", "a", "b", "b"], ["z", "a", "b", "a"], []]


@pytest.fixture(scope="module")
def kenlm_scores():
    kenlm = pytest.importorskip("kenlm")

    def scores(path, sentences):
        model = kenlm.Model(str(path))
        return [math.log(10) * score for item in sentences for score, _, _ in model.full_scores(" ".join(item))]

    return scores


def write_file(path, text, **options):
    path.write_text(text, **options)
    return path


def test_tiny_model_matches_manually_computed_scores(tmp_path):
    scores = read_arpa(write_file(tmp_path / "tiny.arpa", TINY)).log_probabilities([["a", "b"], ["z"]]) / math.log(10)
    assert scores == approx([-0.2, -0.1, -0.25 - 0.5, -0.5 - 1.5, -0.6])


@pytest.mark.parametrize("text", [TINY, TINY.replace("-1.5\t<unk>\n", "").replace("1=5", "1=4")])
def test_another_tools_model_scores_as_in_kenlm(tmp_path, kenlm_scores, text):
    # KenLM's hash table fits an implicit bigram only if there are enough explicit ones.
    extra_bigrams = "b </s>\n-0.8\tb a\n-0.9\tb b\n-1\ta </s>"
    path = write_file(tmp_path / "tiny.arpa", text.replace("2=3", "2=6").replace("b </s>", extra_bigrams))
    assert read_arpa(path).log_probabilities(SENTENCES) == approx(kenlm_scores(path, SENTENCES), abs=1e-4)


@pytest.mark.parametrize(("order", "smoothing"), [(2, "katz"), (3, "kneser-ney"), (5, "kneser-ney")])
def test_written_models_score_the_same_in_kenlm_and_after_a_round_trip(tmp_path, kenlm_scores, order, smoothing):
    rng = np.random.default_rng(0)
    text = [[f"é{n % 300}" for n in rng.zipf(1.6, rng.integers(12))] for _ in range(900)]
    model = train(text[:400], order, smoothing=smoothing)
    mixed = mix([model, train(text[400:800])], [0.6, 0.4])
    for item in (
        model,
        mixed,
        prune([mixed], 2500)[0],
        prune([mixed], 60)[0],
        prune([mixed], 0)[0],
        train(text[:2], order),
    ):
        write_arpa(item, path := tmp_path / "model.arpa")
        expected = item.log_probabilities(text[700:])
        assert kenlm_scores(path, text[700:]) == approx(expected, abs=1e-4)
        assert read_arpa(path).log_probabilities(text[700:]) == approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "text",
    [
        "Made by a tool\n\n" + TINY,
        TINY.replace("\t", "  "),
        TINY.replace("\n", " \r\n\n"),
        TINY.replace("unk", "UNK"),
    ],
)
def test_other_layouts_read_the_same(tmp_path, text):
    clean, other = (
        read_arpa(write_file(tmp_path / "a", TINY)),
        read_arpa(write_file(tmp_path / "b", text, encoding="utf-16")),
    )
    assert other.log_probabilities(SENTENCES).tolist() == clean.log_probabilities(SENTENCES).tolist()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\data\\", "data", "1: there is no"),
        ("ngram 2=3", "ngram 2=4", "3: 4 2-grams are declared but 3"),
        ("\\2-grams:", "\\3-grams:", "13: expected \\2-grams:"),
        ("-0.3\ta b", "x\ta b", "15: 'x' is not"),
        ("-0.3\ta b", "nan\ta b", "15: 'nan' is not"),
        ("-0.3\ta b", "0.3\ta b", "15: the log probability 0.3 is above 0"),
        ("b </s>", "b", "16: a 2-gram needs"),
        ("b </s>", "b c", "16: 'b c' has a word that is not"),
        ("b </s>", "a b", "16: 'a b' is listed twice"),
        ("-0.6\t</s>", "-0.6\tc", "7: the 1-grams lack </s>"),
        ("-1.5\t<unk>", "-1.5\tb", "11: 'b' is listed twice"),
        ("<s> a a", "b a a", "20: 'b a a' has no 2-gram"),
        ("\n\\end\\\n", "", "20: the file ends before"),
    ],
)
def test_a_parse_error_reports_its_line_number(tmp_path, old, new, message):
    with pytest.raises(FormatError, match=re.escape(f"bad.arpa, line {message}")):
        read_arpa(write_file(tmp_path / "bad.arpa", TINY.replace(old, new)))


def test_a_word_with_a_space_is_not_written(tmp_path):
    with pytest.raises(FormatError, match="two words"):
        write_arpa(train([["two words"]]), tmp_path / "model.arpa")
    assert not list(tmp_path.iterdir())


def run_command(command):
    result = CliRunner().invoke(app, command, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_train_mix_and_perplexity(tmp_path, monkeypatch, kenlm_scores):
    monkeypatch.chdir(tmp_path)
    turns = [("agent", "How can I help?"), ("customer", "I lost my card."), ("agent", "OK, I can help.")]
    call = [{"session_id": "call", "speaker": role[0], "role": role, "words": words} for role, words in turns]
    write_file(tmp_path / "call.json", json.dumps(call))
    write_file(tmp_path / "dev.txt", "I can help!\n\nOkay, 2 cards\n")
    run_command("train call.json --role Agent -o agent.arpa.gz")
    run_command("train call.json --role customer --smoothing katz --order 2 --prune 2 -o customer.arpa")
    assert "lost" not in read_arpa(tmp_path / "agent.arpa.gz").vocabulary
    assert read_arpa(tmp_path / "customer.arpa").counts == (7, 2)
    assert run_command("mix agent.arpa.gz customer.arpa --weights 1,3 -o both.arpa").split()[::2] == [
        "0.2500",
        "0.7500",
    ]
    assert float(run_command("mix agent.arpa.gz customer.arpa --dev dev.txt -o both.arpa").split()[0]) > 0.8

    expected = np.array(kenlm_scores("both.arpa", [["i", "can", "help"], ["okay", "two", "cards"]]))
    lines = run_command("perplexity both.arpa dev.txt --per-word").splitlines()
    assert [float(line.split()[1]) for line in lines[:8]] == approx(expected / math.log(10), abs=1e-4)
    report = dict(line.split(": ") for line in lines[8:])
    assert report["unknown words"] == "2"
    assert float(report["perplexity"]) == approx(np.exp(-expected.mean()), abs=1e-3)

    run_command("train dev.txt --raw --vocabulary dev.txt -o raw.arpa")
    assert "Okay," in read_arpa(tmp_path / "raw.arpa").vocabulary
    with pytest.raises(FormatError, match="no words by 'doctor'"):
        run_command("train call.json --role doctor -o none.arpa")
    with pytest.raises(UsageError, match="not numbers"):
        run_command("mix both.arpa raw.arpa --weights half -o none.arpa")


TEXTS = st.lists(st.lists(st.sampled_from(["a", "b", "\\end\\", "é\u00a0x", "-1.5", "<UNK>"]), max_size=6), max_size=6)


@settings(max_examples=60, deadline=None)
@given(TEXTS, TEXTS, st.integers(1, 4), st.sampled_from(["kneser-ney", "katz"]), st.sampled_from([1, 30, 1000]))
def test_any_model_reads_back_in_blocks_of_any_size(tmp_path_factory, text, held_out, order, smoothing, block):
    model, path = train(text, order, smoothing=smoothing), tmp_path_factory.getbasetemp() / "model.arpa.gz"
    write_arpa(model, path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arpa, "_BLOCK_CHARACTERS", block)
        read = read_arpa(path)
    assert read.counts == model.counts
    assert read.log_probabilities(held_out) == approx(model.log_probabilities(held_out), abs=1e-4)
