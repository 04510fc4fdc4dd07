"""No command replaces an input, or a file of another kind."""

import gzip

import pytest
from typer.testing import CliRunner

from rolecall.cli import lattice, lm, roles
from rolecall.errors import UsageError
from rolecall.formats.arpa import read_arpa

TRANSCRIPT = "[00:01] Nurse: hello there\n[00:03] Patient: good\nmorning\n"
SLF = "VERSION=1.0\nN=2 L=1\nI=0 t=0\nI=1 t=1\nJ=0 S=0 E=1 W=hello a=-1 l=-1\n"
COMMANDS = [
    (lm, "train a.txt", "out.arpa.gz"),
    (lm, "mix a.arpa a.arpa", "out.arpa"),
    (lattice, "convert a.slf", "out.ark"),
    (lattice, "rescore a.slf --lm a.arpa", "out.slf"),
    (roles, "train a.txt", "out.pack"),
]


def run_command(module, arguments):
    return CliRunner().invoke(module.app, arguments.split(), catch_exceptions=False)


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text(TRANSCRIPT)
    (tmp_path / "a.slf").write_text(SLF)
    run_command(lm, "train a.txt -o a.arpa")


@pytest.mark.parametrize(("module", "arguments", "output"), COMMANDS)
def test_only_an_earlier_output_is_replaced(tmp_path, module, arguments, output):
    (tmp_path / "link").hardlink_to(tmp_path / arguments.split()[1])
    (tmp_path / "notes.gz").write_bytes(gzip.compress(b"notes"))
    contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for path, cause in ((arguments.split()[1], "is an input"), ("link", "is an input"), ("notes.gz", "is not a")):
        with pytest.raises(UsageError, match=f"{path}: .*{cause}"):
            run_command(module, f"{arguments} -o {path}")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == contents
    (tmp_path / output).touch()
    assert [run_command(module, f"{arguments} -o {output}").exit_code for _ in range(2)] == [0, 0]
    assert (tmp_path / output).stat().st_size


def test_word_table_beside_an_archive_is_protected(tmp_path):
    (tmp_path / "out.ark.words.txt").write_text(TRANSCRIPT)
    with pytest.raises(UsageError, match="is not a Kaldi word table"):
        run_command(lattice, "convert a.slf -o out.ark")
    assert not (tmp_path / "out.ark").exists()


def test_labels_and_times_are_not_learned_as_words(tmp_path):
    words = set(read_arpa(tmp_path / "a.arpa").vocabulary.words)
    assert words == {"<s>", "</s>", "<unk>", "hello", "there", "good", "morning"}


def test_prose_with_colons_keeps_every_word_and_line(tmp_path):
    (tmp_path / "b.txt").write_text(("it rained\n" * 30 + "Warning: mind the step\n") * 3)
    assert "sentences: 93\nwords: 192\n" in run_command(lm, "perplexity a.arpa b.txt").stdout
