import os
import pickle
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from rolecall.adaptation import Statistics
from rolecall.errors import LibraryError, UsageError
from rolecall.library import Library, ModelIdentities, Supervision, contributions
from rolecall.library.database import DATABASE_FILENAME, SCHEMA
from rolecall.library.records import Excerpt, Masking, RefinementSummary, Trial
from rolecall.personalization.gain import describe_gain
from rolecall.personalization.speaker_models import SpeakerModels
from rolecall.vocabulary import TermList
from tests.library.factories import (
    make_contribution,
    make_embedding,
    make_lesson,
    make_statistics,
    store_contribution,
)


@pytest.fixture
def library(tmp_path):
    return Library(tmp_path / "my voices #1?")


def load_statistics(library, name, recording=""):
    return Statistics.from_bytes(library.load_profile(library.find_voice_id(name), recording).adaptation_statistics)


def read_library_bytes(library):
    return b"".join(path.read_bytes() for path in library.directory.iterdir())


def test_reading_creates_nothing(library):
    assert library.voices() == []
    assert library.load_corpus_lm() is None
    library.store(make_lesson("silence", complete=True))
    with pytest.raises(LibraryError, match="no voice is called 'Ada'"):
        library.forget("Ada")
    assert not library.directory.exists()


@pytest.mark.skipif(os.name != "posix", reason="file modes")
def test_files_are_private(library):
    store_contribution(library, "Ada", "one")
    assert [path.stat().st_mode & 0o077 for path in (library.directory, *library.directory.iterdir())] == [0, 0]


def test_a_recording_counts_once_and_is_never_replaced_with_less_supervision(library):
    store_contribution(library, "Ada", "one")
    for supervision in (
        Supervision.HEARD,
        Supervision.HEARD,
        Supervision.CORRECTED,
        Supervision.CORRECTED,
        Supervision.NAMED,
        Supervision.HEARD,
    ):
        library.store(
            pickle.loads(
                pickle.dumps(make_lesson("two", make_contribution("Ada", "two", supervision.name, supervision)))
            )
        )
    voice = library.voice("ada")
    assert (voice.recordings, voice.corrected, voice.seconds) == (2, 1, 120)
    assert load_statistics(library, "Ada") == make_statistics("Ada", "one", 1) + make_statistics("Ada", "two", 2)
    assert library.load_profile(voice.id).text == "CORRECTED"


def test_a_profile_excludes_the_recordings_own_hypotheses(library):
    store_contribution(library, "Ada", "one", "first")
    store_contribution(library, "Ada", "two", "second")
    digest = make_lesson("two").recording
    assert load_statistics(library, "Ada", digest) == make_statistics("Ada", "one", 1)
    assert library.load_profile(library.find_voice_id("Ada"), digest).text == "first"


def test_withdraw_restores_the_previous_totals(library):
    store_contribution(library, "Ada", "one", "kept")
    library.store(
        make_lesson(
            "two",
            make_contribution("Ada", "two", "zeugma", embedding=make_embedding("x")),
            make_contribution("Ben", "two"),
        )
    )
    assert sorted(library.withdraw("two")) == ["Ada", "Ben"]
    assert [voice.name for voice in library.voices()] == ["Ada"]
    assert load_statistics(library, "Ada") == make_statistics("Ada", "one", 1)
    assert np.array_equal(library.load_embeddings()[1], [make_embedding("Ada")])
    assert b"zeugma" not in read_library_bytes(library)
    with pytest.raises(LibraryError, match="no stored recording matches"):
        library.withdraw("two")


def test_a_complete_lesson_moves_a_recording_to_the_right_voice(library):
    store_contribution(library, "Ada", "one")
    store_contribution(library, "Ada", "two", "not hers", Supervision.HEARD)
    library.store(make_lesson("two", make_contribution("Ben", "two", supervision=Supervision.CORRECTED), complete=True))
    assert [(voice.name, voice.recordings) for voice in library.voices()] == [("Ada", 1), ("Ben", 1)]
    assert load_statistics(library, "Ada") == make_statistics("Ada", "one", 1)


def test_compaction_bounds_the_size_and_preserves_the_total(library, monkeypatch):
    for limit, value in {
        "MAX_UNCOMPACTED_RECORDINGS": 3,
        "MAX_EMBEDDINGS": 5,
        "MAX_VOICE_WORDS": 900,
        "MAX_TERMS": 4,
        "MAX_RECORDINGS": 30,
    }.items():
        monkeypatch.setattr(contributions, limit, value)
    sizes = []
    for number in range(80):
        store_contribution(library, "Ada", f"call{number}", "word " * 300, terms=(f"term{number}",))
        sizes.append(len(read_library_bytes(library)))
    store_contribution(library, "Ada", "call60")
    assert max(sizes[60:]) <= max(sizes[:40]) * 1.05
    statistics = [make_statistics("Ada", f"call{number}", 1) for number in range(80)]
    assert load_statistics(library, "Ada") == sum(statistics[1:], statistics[0])
    assert sorted(library.load_profile(1).terms) == ["term76", "term77", "term78", "term79"]

    with pytest.raises(LibraryError, match="`force`"):
        library.withdraw("call70")
    library.withdraw("call70", force=True)
    assert load_statistics(library, "Ada") == statistics[77] + statistics[78] + statistics[79]


def test_forget_erases_every_byte(library):
    for number in range(30):
        for person in ("Ada", "Wilhelmina", "Ben", "Cy"):
            text = f"good day {person.lower()}ish " * 200 + "xylophone " * (person != "Ben")
            store_contribution(library, person, f"{person}-call{number}", text, terms=(f"{person}ium",))
    library.rename("Wilhelmina", "Wilhelmina Quaife")
    assert "xylophone" in library.load_corpus_lm().model.vocabulary
    secrets = [b"wilhelmina", b"quaife", make_embedding("Wilhelmina").tobytes()[:32].lower()]
    secrets.append(
        library.load_profile(library.find_voice_id("Wilhelmina Quaife")).adaptation_statistics[4200:4260].lower()
    )
    assert all(secret in read_library_bytes(library).lower() for secret in secrets)

    library.forget("wilhelmina_quaife")
    assert not any(secret in read_library_bytes(library).lower() for secret in secrets)
    assert [path.name for path in library.directory.iterdir()] == [DATABASE_FILENAME]
    assert "xylophone" not in library.load_corpus_lm().model.vocabulary
    assert library.voice("Ada").recordings == 30


def test_a_stale_lesson_does_not_recreate_a_deleted_voice(library):
    store_contribution(library, "Ada", "one")
    stale_lesson = make_lesson("two", make_contribution("Ada", "two", "secret", voice=library.find_voice_id("Ada")))
    library.forget("Ada")
    store_contribution(library, "Ben", "three")
    library.store(stale_lesson)
    assert [(voice.name, voice.recordings) for voice in library.voices()] == [("Ben", 1)]


def test_rename_and_merge(library):
    for person, recording in [("Ada", "one"), ("Ada", "both"), ("Adah", "both"), ("Adah", "two")]:
        store_contribution(library, person, recording)
    with pytest.raises(UsageError, match="already"):
        library.rename("Adah", "ADA")
    library.merge(["Adah"], "Ada")
    library.rename("Ada", " Zoe\u0308  O'Neil; DROP TABLE voices ")
    (voice,) = library.voices()
    assert (voice.name, voice.recordings) == ("Zoë O'Neil; DROP TABLE voices", 3)
    assert load_statistics(library, voice.name) == make_statistics("Ada", "one", 1) + make_statistics(
        "Ada", "both", 1
    ) + make_statistics("Adah", "two", 1)
    assert {entry.speaker for entry in library.entries(voice.name)} == {voice.name}


@pytest.mark.parametrize("name", ["", " _ ", "Speaker 2", "voice 7", "a\0b", "x" * 200])
def test_invalid_names_are_rejected(library, name):
    store_contribution(library, "Ada", "one")
    with pytest.raises(UsageError):
        library.rename("Ada", name)


def test_an_unknown_speaker_is_one_voice_until_named(library):
    for recording, person in [("one", "x"), ("one", "x"), ("two", "x"), ("three", "y")]:
        store_contribution(library, person, recording, supervision=Supervision.HEARD, voice=None, speaker="Speaker 1")
    assert [(voice.name, voice.named, voice.recordings) for voice in library.voices()] == [
        ("Voice 1", False, 2),
        ("Voice 2", False, 1),
    ]
    store_contribution(library, "Xena", "four", embedding=make_embedding("x"))
    assert [(voice.name, voice.recordings) for voice in library.voices()] == [("Xena", 3), ("Voice 2", 1)]


def test_incompatible_models_and_files_are_rejected_unmodified(library):
    store_contribution(library, "Ada", "one")
    with pytest.raises(LibraryError, match="another model for speaker embeddings"):
        library.store(
            replace(make_lesson("two", make_contribution("Ada", "two")), models=ModelIdentities("other", "recognizer"))
        )
    for pragma, message in [
        (f"user_version = {SCHEMA.version + 1}", "upgrade"),
        ("application_id = 5", "another program"),
    ]:
        with closing(sqlite3.connect(library.directory / DATABASE_FILENAME)) as connection:
            connection.execute(f"PRAGMA {pragma}")
        original_bytes = read_library_bytes(library)
        for action in (library.voices, lambda: store_contribution(library, "Ben", "two")):
            with pytest.raises(LibraryError, match=message):
                action()
        assert read_library_bytes(library) == original_bytes
    (library.directory / DATABASE_FILENAME).write_text("not a database at all" * 50)
    with pytest.raises(LibraryError, match="damaged"):
        library.voices()
    with pytest.raises(LibraryError, match="not a voice library"):
        Library(library.directory / DATABASE_FILENAME).voices()


def test_terms_are_shared_only_by_three_voices_in_three_recordings(library):
    people = ("Ada", "Ben", "Cy")
    library.store(make_lesson("one", *(make_contribution(person, "one", terms=("Quaife",)) for person in people)))
    for recording in ("two", "three", "four"):
        store_contribution(library, "Ada", recording, terms=("zorvex", "Adaism"))
    store_contribution(library, "Ben", "five", terms=("zorvex", "Adaism"))
    store_contribution(library, "Cy", "six", terms=("Zorvex",))
    assert library.load_shared_terms() == ["Zorvex"]
    library.forget("Ben")
    assert library.load_shared_terms() == []


def test_masking_erases_the_stored_features_text_terms_and_adapters(library):
    excerpt = Excerpt(((0, 1.0, 9.0),), features=b"unmasked features")
    text = "good day project bluebird is late"
    store_contribution(library, "Ada", "call", text, Supervision.CORRECTED, terms=("Bluebird",), excerpt=excerpt)
    voice_id, digest = library.find_voice_id("Ada"), make_lesson("call").recording
    library.refinements.install(voice_id, RefinementSummary("", 1, ""), b"adapter weights", {(voice_id, digest)})
    masked_excerpt = Excerpt(((0, 1.0, 4.0), (0, 6.0, 9.0)), features=b"other features")
    new = make_contribution("Ada", "call", "", Supervision.HEARD, voice=voice_id, excerpt=masked_excerpt)
    lesson = replace(make_lesson("call", new), masking=Masking(((4.3, 5.7),), frozenset({"good", "day", "is", "late"})))
    library.store(lesson)

    for secret in (b"bluebird", b"project", b"unmasked features", b"adapter weights"):
        assert secret not in read_library_bytes(library).lower()
    assert library.load_profile(voice_id).text == "good day <gap> is late"
    (reference,) = library.refinements.list_references(voice_id)
    assert library.refinements.load_features(reference) == b"other features"

    library.refinements.install(voice_id, RefinementSummary("", 1, ""), b"adapter weights", {(voice_id, digest)})
    library.store(lesson)
    assert voice_id in library.refinements.get_active_ids()


def test_trials_disable_a_harmful_kind_until_their_recording_is_withdrawn(library):
    harmful = Trial(reference_word_count=400, baseline_errors=20, language_errors=12, acoustic_errors=24)
    store_contribution(library, "Ada", "one", trial=harmful)
    store_contribution(library, "Ada", "two", trial=Trial(word_count=500, changed_count=8))
    store_contribution(library, "Ben", "three", trial=replace(harmful, language_errors=23, acoustic_errors=17))
    store_contribution(library, "Cy", "four")

    def get_policy(name):
        models = SpeakerModels(TermList()).with_evidence(library, library.find_voice_id(name))
        return models.uses_language, models.uses_acoustics, models.min_acoustic_weight

    assert list(map(get_policy, ("Ada", "Ben", "Cy"))) == [(True, False, 0), (False, True, 0.5), (True, True, 0)]
    measured, estimated, disabled = describe_gain(library, library.find_voice_id("Ada"))
    assert "20 errors unadapted, 12 with language adaptation, 24 with acoustic" in measured
    assert "about 4 fewer errors in 500" in estimated
    assert disabled.startswith("Acoustic adaptation is disabled")
    library.withdraw("one")
    assert get_policy("Ada") == get_policy("Cy") == (False, True, 0)
