"""The Python examples and names that the manual documented at commit 84a6ace keep working."""

import inspect
import pkgutil
import re
from annotationlib import Format
from dataclasses import fields
from pathlib import Path

import pytest

from rolecall import Transcriber
from rolecall.asr import SearchOptions, Utterance
from rolecall.audio import open_recording
from rolecall.formats import read_segments
from rolecall.utils.spill import SpillFile

ROOT = Path(__file__).parents[1]
_, *SECTIONS = re.split(r"^## (.*)$", (ROOT / "tests/released_examples.txt").read_text("utf-8"), flags=re.MULTILINE)
EXAMPLES = {
    page: "".join(re.findall(r"^```python\n(.*?)^```", section, re.DOTALL | re.MULTILINE))
    for page, section in zip(SECTIONS[::2], SECTIONS[1::2], strict=True)
}
NAMES = {
    "rolecall": "RolecallError Segment Speaker Transcriber Transcript Turn Word transcribe",
    "rolecall.errors": "UsageError AudioError FormatError ModelError StorageError LibraryError",
    "rolecall.adaptation": "Statistics",
    "rolecall.language": "mix Mixture prune to_arrays from_arrays analysis",
    "rolecall.language.tfidf": "TfidfIndex.similarity TfidfIndex.expand",
    "rolecall.lattice": "best_path nbest posteriors best_words oracle prune cut concatenate from_words from_arcs "
    "arcs_of rescore rescored_paths",
    "rolecall.library": "Lesson Library.voices Library.voice",
    "rolecall.roles": "paper.paper_roles training.train_pack",
}
PARAMETERS = {
    "rolecall.transcribe": "audio model",
    "rolecall.Transcriber": "model threads",
    "rolecall.Transcriber.transcribe": "audio sample_rate name progress",
    "rolecall.Transcriber.study": "audio sample_rate name progress",
    "rolecall.adaptation.methods.GlobalMllr": "ridge",
    "rolecall.adaptation.methods.TreeMllr": "ridge occupancy",
    "rolecall.adaptation.methods.Map": "prior",
    "rolecall.formats.html.render": "transcript",
    "rolecall.formats.read_segments": "path",
    "rolecall.formats.read_transcript": "path",
    "rolecall.formats.render": "transcript",
    "rolecall.library.Library.store": "lesson",
    "rolecall.library.Library.rename": "old new",
    "rolecall.library.Library.merge": "sources into",
    "rolecall.library.Library.forget": "",
    "rolecall.library.Library.withdraw": "recording voice force",
    "rolecall.redaction.redact": "transcript",
    "rolecall.redaction.masked_spans": "transcript",
    "rolecall.refinement.refiner.Refiner.refine": "library name minutes roles vocabulary",
    "rolecall.teaching.add": "transcriber library name audio segments keep_features",
    "rolecall.teaching.correct": "transcriber library audio transcript",
}
ATTRIBUTES = {
    "Transcript": "name duration turns speakers language pack notes words text segments",
    "Turn": "speaker role start end words channel text",
    "Word": "text start end confidence alternatives",
    "Speaker": "name role confidence evidence",
}


@pytest.mark.parametrize("name", [f"{module}.{name}" for module, names in NAMES.items() for name in names.split()])
def test_name_resolves(name):
    assert pkgutil.resolve_name(name) is not None


@pytest.mark.parametrize("name", PARAMETERS)
def test_keyword_arguments_are_accepted(name):
    if ".refinement." in name:
        pytest.importorskip("torch")
    signature = inspect.signature(pkgutil.resolve_name(name), annotation_format=Format.STRING)
    signature.bind_partial(**dict.fromkeys(PARAMETERS[name].split()))


@pytest.mark.parametrize("name", ATTRIBUTES)
def test_result_attributes_exist(name):
    result_type = pkgutil.resolve_name(f"rolecall.{name}")
    assert set(ATTRIBUTES[name].split()) <= {*dir(result_type), *(field.name for field in fields(result_type))}


def test_options_are_accepted():
    flags = {"remember_strangers": False, "keep_features": False, "similar_calls": False, "redact": False}
    unset = dict.fromkeys(["speakers", "channel_roles", "segments", "language", "voice_model", "library"])
    Transcriber(roles="auto", vocabulary=["apixaban"], adapt=True, learn=True, **flags, **unset)


@pytest.mark.parametrize(
    ("page", "expected_output"),
    [
        ("language-models.md", r"\d"),
        ("lattices.md", r"'card\.'.*'cart\.'"),
        ("roles.md", "agent.*customer"),
        ("scoring.md", r"0\.25\n0\.0\n"),
        ("audio.md", r"\d"),
        ("README.md", "agent.*customer"),
        ("api.md", "agent.*customer.*WEBVTT"),
    ],
)
def test_example_runs(request, monkeypatch, capsys, page, expected_output):
    monkeypatch.chdir(ROOT)
    if "transcribe(" in EXAMPLES[page]:
        monkeypatch.setattr(Transcriber, "recognizer", request.getfixturevalue("recognizer"))
    exec(EXAMPLES[page], {})
    assert re.search(expected_output, capsys.readouterr().out, re.DOTALL)


def test_adaptation_example_runs(recognizer):
    """The example leaves its inputs undefined, and has a placeholder for the reference text."""
    from rolecall.adaptation import accumulate

    reference = read_segments(ROOT / "examples/synthetic-call.seglst.json")
    agent_text = " ".join(segment.text for segment in reference if segment.role == "agent")
    with open_recording(ROOT / "examples/synthetic-call.opus") as recording, SpillFile() as spill:
        windows = (window for window in recording.windows() if window.channel == 0)
        utterances = [
            Utterance("agent", window.start, window.end, window.encoder_output, window.lattice)
            for window in recognizer.decode(recognizer.encode(windows, spill), SearchOptions())
        ]
        variables = dict.fromkeys(["utterances", "earlier", "later"], utterances)
        variables |= {"recognizer": recognizer, "stored": accumulate(recognizer, utterances)}
        exec(EXAMPLES["adaptation.md"].replace("what was really said", agent_text), variables)
    assert variables["data"]
    assert len(variables["rescored"]) == len(utterances)
