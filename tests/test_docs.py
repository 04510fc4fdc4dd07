"""The manual's examples run as printed, and its commands, Python names and links exist."""

import ast
import pkgutil
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import typer

from rolecall import Transcriber
from rolecall.cli.app import app, main
from rolecall.scoring import word_errors

ROOT = Path(__file__).parents[1]
PAGES = [str(path.relative_to(ROOT)) for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])]
EXPECTED_OUTPUT = {
    "README.md": "agent.*customer",
    "docs/reference/python.md": "agent.*customer.*WEBVTT",
    "docs/reference/roles.md": "agent.*customer",
    "docs/reference/toolkit.md": r"0\.25\n0\.0\n.*'card\.'.*Good morning",
}
for_every_page = pytest.mark.parametrize("page", PAGES)


def read_page(page):
    return (ROOT / page).read_text("utf-8")


def find_code_blocks(page, language_pattern):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", read_page(page), re.DOTALL | re.MULTILINE)
    return [code for language, code in blocks if re.fullmatch(language_pattern, language)]


def find_python_examples(page):
    """Omit the OpenAI client's example, which tests/server/test_openai.py runs against a server."""
    return [code for code in find_code_blocks(page, "python") if "from openai import OpenAI" not in code]


@pytest.fixture
def checkout(tmp_path, monkeypatch, recognizer):
    """Change to a directory that holds examples/, and share the loaded model with every new `Transcriber`."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ROLECALL_LIBRARY", raising=False)
    monkeypatch.setattr(Transcriber, "recognizer", recognizer)


@pytest.mark.parametrize("page", [page for page in PAGES if find_python_examples(page)])
def test_python_examples_run(checkout, capsys, page):
    for code in find_python_examples(page):
        exec(code, {})
    assert re.search(EXPECTED_OUTPUT.get(page, ""), capsys.readouterr().out, re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if find_code_blocks(page, "console")])
def test_console_examples_print_the_documented_output(checkout, monkeypatch, capsys, page):
    """Times and punctuation may differ a little on another processor."""
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(find_code_blocks(page, "console")), re.MULTILINE)
    assert steps
    for command, expected_output in steps:
        monkeypatch.setattr(sys, "argv", shlex.split(command))
        with pytest.raises(SystemExit) as exit_info:
            main()
        assert not exit_info.value.code, command
        output_lines = "".join(capsys.readouterr()).splitlines()
        expected_lines = expected_output.removesuffix("...\n").splitlines()
        assert (
            len(output_lines) > len(expected_lines)
            if expected_output.endswith("...\n")
            else len(output_lines) == len(expected_lines)
        ), command
        assert word_errors(" ".join(expected_lines), " ".join(output_lines[: len(expected_lines)])).errors == 0, command


@for_every_page
def test_commands_and_their_options_exist(page):
    spans = re.findall(r"`(rolecall [^`]+)`", re.sub(r"```.*?```", "", read_page(page), flags=re.DOTALL))
    lines = re.findall(
        r"(?:^|\$ |&& |\| )(rolecall [^#>|\n]+)", "".join(find_code_blocks(page, "(?!python).*")), re.MULTILINE
    )
    for line in spans + lines:
        command, words = typer.main.get_command(app), re.findall(r"[^\s\[\]]+", line)[1:]
        while words and hasattr(command, "commands") and not words[0].startswith("-"):
            command = command.commands[words.pop(0)]
        options = {name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)}
        assert {word for word in words if re.fullmatch(r"--?[a-z-]+", word)} <= {*options, "--help"}, line


@for_every_page
def test_python_names_and_benchmarks_exist(page):
    names = re.findall(r"`(rolecall(?:\.\w+)+)", read_page(page))
    for code in find_code_blocks(page, "python"):
        imports = (node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.ImportFrom))
        names += [f"{node.module}.{alias.name}" for node in imports for alias in node.names]
    for name in names:
        assert pkgutil.resolve_name(name) is not None
    for name in re.findall(r"python -m benchmarks ([a-z][a-z-]*)", read_page(page)):
        assert (ROOT / "benchmarks" / f"{name.replace('-', '_')}.py").exists(), name
    for module in re.findall(r"python -m ((?:training|tests)[.\w]*\w)", read_page(page)):
        path = ROOT / module.replace(".", "/")
        assert path.with_suffix(".py").exists() or (path / "__main__.py").exists(), module


@for_every_page
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_page(page)):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], target


def test_the_readme_lists_every_page():
    assert [page for page in PAGES if page != "README.md" and f"({page})" not in read_page("README.md")] == []
