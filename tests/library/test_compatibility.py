"""Libraries that earlier releases wrote from the example call.

format-1.sqlite.gz has schema version 1, with the agent enrolled as Ada. In library-84a6ace.sqlite.gz, both speakers are
enrolled from a transcript, and Tom has an identity adapter, a checkpoint, retained features and a tracking token.
library-84a6ace.json is what commit 84a6ace read back from it.
"""

import gzip
import hashlib
import json
import sqlite3
import time
from dataclasses import asdict, replace
from pathlib import Path, PurePosixPath, PureWindowsPath

import pytest
import safetensors.numpy

from corpora.loaders import load_audio
from rolecall.library import Library
from rolecall.library.database import DATABASE_FILENAME
from rolecall.library.tracking import resolve_tracking_tokens
from rolecall.personalization.clips import load_clips
from rolecall.utils import sqlite

DATA_DIRECTORY = Path(__file__).with_name("data")
CALL_PATH = Path(__file__).parents[2] / "examples" / "synthetic-call.opus"


def extract_library(name, directory):
    (directory / DATABASE_FILENAME).write_bytes(gzip.decompress((DATA_DIRECTORY / f"{name}.sqlite.gz").read_bytes()))
    return Library(directory)


def hash_bytes(data):
    return data and hashlib.sha256(data).hexdigest()[:16]


def describe_voice(library, voice):
    profile, summary = library.load_profile(voice.id), library.refinements.get_summary(voice.id)
    embeddings = dict(zip(*library.load_embeddings(), strict=True))
    references = [
        replace(reference, path=reference.path and str(CALL_PATH))
        for reference in library.refinements.list_references(voice.id)
    ]
    entries = [asdict(entry) for entry in library.entries(voice.name)]
    assert sum(entry.pop("word_count") for entry in entries) == len(profile.text.split())
    return {
        "voice": asdict(voice),
        "entries": entries,
        "text": profile.text,
        "terms": list(profile.terms),
        "statistics_sha256": hash_bytes(profile.adaptation_statistics),
        "embedding_sha256": hash_bytes(embeddings[voice.id].tobytes()),
        "refinement": summary and asdict(summary),
        "clip_texts": [clip.text for reference in references for clip in load_clips(reference, library.refinements)],
    }


def test_every_kind_of_data_from_84a6ace_is_read_back(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 0.0)  # before the retained features expire
    library = extract_library("library-84a6ace", tmp_path)
    expected = json.loads((DATA_DIRECTORY / "library-84a6ace.json").read_text())
    assert [describe_voice(library, voice) for voice in library.voices()] == expected["voices"]
    assert library.load_corpus_lm() is None  # the stored cache had the words of only two voices
    assert resolve_tracking_tokens(library) == expected["tracking_tokens"]

    ((voice_id, adapter_id),) = library.refinements.get_active_ids().items()
    assert safetensors.numpy.load(library.refinements.load_parameters(adapter_id)).keys() == {
        "encoder.layers.23.adapter.up"
    }
    sources = {(voice_id, library.entries("Tom")[0].recording)}
    assert library.refinements.load_checkpoint(voice_id, "plan") == (b"checkpoint", sources)
    library.refinements.restore(voice_id)
    assert library.refinements.get_active_ids() == {}


@pytest.mark.parametrize(
    ("name", "agent", "customer"), [("format-1", "Ada", "Speaker 2"), ("library-84a6ace", "Maria", "Tom")]
)
def test_stored_voices_are_identified_and_updated(transcriber, tmp_path, name, agent, customer):
    library = extract_library(name, tmp_path)
    samples = load_audio(CALL_PATH)  # the downmix has a new digest
    transcript = transcriber.transcribe(samples, library=tmp_path)
    assert {(turn.speaker, turn.role) for turn in transcript.turns} == {(agent, "agent"), (customer, "customer")}
    assert library.voice(agent).recordings == 2


@pytest.mark.parametrize(("name", "agent"), [("format-1", "Ada"), ("library-84a6ace", "Maria")])
def test_a_read_only_library_identifies_voices_and_adds_a_note(transcriber, tmp_path, monkeypatch, name, agent):
    extract_library(name, tmp_path)
    original = (tmp_path / DATABASE_FILENAME).read_bytes()
    connect = sqlite3.connect  # file modes do not restrict root
    monkeypatch.setattr(sqlite3, "connect", lambda name, **options: connect(name.replace("=rw", "=ro"), **options))
    transcript = transcriber.transcribe(load_audio(CALL_PATH, "stereo")[0, :160_000], library=tmp_path)
    assert transcript.speakers[0].name == agent
    assert "the voice library learned nothing" in transcript.notes[-1]
    assert (tmp_path / DATABASE_FILENAME).read_bytes() == original


def test_a_unc_path_has_no_uri_authority(tmp_path):
    assert sqlite.build_file_uri(PureWindowsPath(r"\\nas\share\my voices")) == "file:////nas/share/my%20voices"
    assert sqlite.build_file_uri(PureWindowsPath(r"C:\voices")) == "file:///C:/voices"
    assert sqlite.build_file_uri(PurePosixPath("/voices #1?")) == "file:///voices%20%231%3F"
    extract_library("format-1", tmp_path)
    assert [voice.name for voice in Library(f"/{tmp_path}").voices()] == ["Ada"]
