"""The storage and deletion of adapters, checkpoints and retained features."""

import time
from dataclasses import replace

import pytest

from rolecall.errors import LibraryError
from rolecall.library import Library, ModelIdentities, database, excerpts
from rolecall.library.records import Excerpt, RefinementSummary
from rolecall.utils.sqlite import write_transaction
from tests.library.factories import MODELS, make_contribution, make_lesson, store_contribution

SUMMARY = RefinementSummary("2027-01-01T00:00:00Z", 60.0, "better")


@pytest.fixture
def library(tmp_path):
    library = Library(tmp_path)
    for person in ("Ada", "Ben", "Cy"):
        store_contribution(library, person, f"{person} call", excerpt=Excerpt(((0, 0.0, 9.0),)))
    return library


def install_adapter(library, name, parameters, sources=None):
    voice = name and library.find_voice_id(name)
    references = [
        reference
        for source in sources or [name]
        for reference in library.refinements.list_references(library.find_voice_id(source))
    ]
    library.refinements.install(
        voice, SUMMARY, parameters, {(reference.voice, reference.recording) for reference in references}
    )


def load_active_parameters(library, name):
    adapter_id = library.refinements.get_active_ids().get(name and library.find_voice_id(name))
    return adapter_id and library.refinements.load_parameters(adapter_id)


def read_library_bytes(library):
    return b"".join(path.read_bytes() for path in library.directory.iterdir())


def test_a_voice_is_due_once_its_speech_has_grown_since_the_last_attempt(library):
    voice_id, due_counts = library.find_voice_id("Ada"), []
    for minute in range(2, 14):
        store_contribution(library, "Ada", f"call {minute}")
        if library.refinements.list_due_voices() == [(voice_id, "Ada")]:
            due_counts.append(minute)
            library.refinements.record_attempt(voice_id, f"rejected at {minute}")
    assert due_counts == [5, 8, 12]
    assert library.refinements.get_last_attempt(voice_id) == "rejected at 12"


def test_restore_toggles_between_the_current_and_previous_adapter(library):
    voice = library.find_voice_id("Ada")
    with pytest.raises(LibraryError, match="no refinement"):
        library.refinements.restore(voice)
    install_adapter(library, "Ada", b"first")
    history = []
    for _ in range(2):
        library.refinements.restore(voice)
        history.append(load_active_parameters(library, "Ada"))
    install_adapter(library, "Ada", b"second")
    for _ in range(2):
        library.refinements.restore(voice)
        history.append(load_active_parameters(library, "Ada"))
    assert history == [None, b"first", b"first", b"second"]


@pytest.mark.parametrize("erase", [lambda target: target.forget("Adele"), lambda target: target.withdraw("Ada call")])
def test_adapters_trained_on_erased_speech_are_erased(library, erase):
    for marker in (b"old own", b"new own"):
        install_adapter(library, "Ada", marker * 999)
    install_adapter(library, None, b"clean shared", ["Ben"])
    install_adapter(library, None, b"tainted shared" * 999, ["Ada", "Ben"])
    install_adapter(library, "Ben", b"his own")
    sources = {(reference.voice, reference.recording) for reference in library.refinements.list_references(None)}
    library.refinements.save_checkpoint(None, "key", b"checkpoint data" * 999, sources)
    library.rename("Ada", "Adele")
    erase(library)
    assert not any(
        marker in read_library_bytes(library) for marker in (b"old own", b"new own", b"tainted", b"checkpoint data")
    )
    assert (load_active_parameters(library, None), load_active_parameters(library, "Ben")) == (None, b"his own")
    library.refinements.restore(None)
    assert load_active_parameters(library, None) == b"clean shared"
    with pytest.raises(LibraryError, match="forgotten"):  # a run that started before the erasure
        library.refinements.install(None, SUMMARY, b"late", sources)


def test_merge_transfers_adapters_and_their_training_sources(library):
    install_adapter(library, "Ada", b"hers")
    install_adapter(library, "Cy", b"theirs")
    install_adapter(library, None, b"shared", ["Ada"])
    library.merge(["Ada"], "Ben")
    assert load_active_parameters(library, "Ben") == b"hers"
    library.merge(["Ben"], "Cy")
    assert (load_active_parameters(library, "Cy"), load_active_parameters(library, None)) == (b"theirs", b"shared")
    library.forget("Cy")
    assert library.refinements.get_active_ids() == {}


def test_reassigning_a_recording_deletes_the_adapter_trained_on_it(library):
    store_contribution(library, "Ada", "another call")
    install_adapter(library, "Ada", b"hers")
    library.store(make_lesson("Ada call", make_contribution("Ben", "Ada call"), complete=True))
    assert load_active_parameters(library, "Ada") is None


def test_statistics_are_valid_only_for_the_adapter_that_produced_them(library):
    def has_statistics():
        return [
            library.load_profile(library.find_voice_id(name)).adaptation_statistics is not None
            for name in ("Ada", "Ben")
        ]

    embeddings = library.load_embeddings()[1]
    install_adapter(library, "Ada", b"hers")
    assert has_statistics() == [False, True]
    assert (library.load_embeddings()[1] == embeddings).all()
    store_contribution(library, "Ada", "decoded without the adapter")
    assert has_statistics() == [False, True]
    store_contribution(
        library,
        "Ada",
        "decoded with the adapter",
        adapter_id=library.refinements.get_active_ids()[library.find_voice_id("Ada")],
    )
    install_adapter(library, None, b"shared", ["Cy"])
    assert has_statistics() == [True, False]


def test_new_gaussians_invalidate_only_the_statistics(library):
    lesson = replace(
        make_lesson("later", make_contribution("Ada", "later")), models=ModelIdentities("embedder", "recognizer-new")
    )
    library.check_models(lesson.models)
    library.store(lesson)
    assert (
        library.load_profile(library.find_voice_id("Ada")).adaptation_statistics
        == lesson.contributions[0].adaptation_statistics
    )
    assert library.load_profile(library.find_voice_id("Ben")).adaptation_statistics is None


def test_retained_features_are_capped_excluded_from_snapshots_and_expire(library, monkeypatch):
    markers = [f"features {number}".encode() for number in range(3)]
    for marker in markers:
        store_contribution(
            library,
            "Ada",
            marker.hex(),
            excerpt=Excerpt(((0, 0.0, excerpts.MAX_FEATURE_SECONDS / 2),), features=marker),
        )
    references = library.refinements.list_references(library.find_voice_id("Ada"))
    assert [library.refinements.load_features(reference) for reference in references] == [
        markers[2],
        markers[1],
        None,
        None,
    ]
    assert markers[2] not in library.create_snapshot()
    later = time.time() + (excerpts.FEATURE_RETENTION_DAYS + 1) * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    assert library.refinements.load_features(references[0]) is None
    library.check_models(MODELS)
    assert not any(marker in read_library_bytes(library) for marker in markers)


def test_schema_version_1_is_migrated(tmp_path):
    version_1 = replace(database.SCHEMA, migrations=database.SCHEMA.migrations[:1])
    with write_transaction(tmp_path / database.DATABASE_FILENAME, version_1) as connection:
        connection.execute("INSERT INTO voices (name, key, named) VALUES ('Ada', 'ada', 1)")
        columns = "voice, recording, name, speaker, seconds, source"
        connection.execute(f"INSERT INTO contributions ({columns}) VALUES (1, 'a', 'a', 'Ada', 5, 1)")
    library = Library(tmp_path)
    assert library.voice("Ada").seconds == 5
    store_contribution(library, "Ada", "new call", excerpt=Excerpt(((0, 0.0, 9.0),)))
    install_adapter(library, "Ada", b"hers")
    assert (library.voice("Ada").recordings, load_active_parameters(library, "Ada")) == (2, b"hers")
