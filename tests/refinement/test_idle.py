"""The scheduling of background fine-tuning, with the training itself replaced."""

from concurrent.futures import CancelledError
from threading import Event

import pytest

from rolecall.errors import LibraryError
from rolecall.library import Library
from rolecall.pipeline.options import Options
from rolecall.refinement import idle
from rolecall.refinement.refiner import RefinementResult, Refiner
from tests.library.factories import make_embedding, store_contribution

TIMEOUT_SECONDS = 60


@pytest.fixture
def library(tmp_path, monkeypatch):
    monkeypatch.setattr(idle, "validate_request", lambda _: None)
    monkeypatch.setattr(idle, "_POLL_INTERVAL_SECONDS", 0.001)
    monkeypatch.setattr(Refiner, "_resolve_voice_id", lambda _, library, name: library.voice(name).id)
    library = Library(tmp_path)
    for person, seconds in (("Ada", 400), ("Ben", 900), ("Cy", 60)):
        store_contribution(library, person, person, embedding=make_embedding(person, seconds))
    return library


def test_each_due_voice_is_tried_once_even_if_another_fails(library, monkeypatch):
    names = []

    def refine_voice(_, context, name):
        names.append(name)
        if name == "Ben":
            raise LibraryError("no speech")
        return RefinementResult(False, "no gain")

    monkeypatch.setattr(Refiner, "_refine_voice", refine_voice)
    refiner = idle.IdleRefiner(None, library, Options(), lambda: True)
    refiner.refine_due_voices()
    refiner.refine_due_voices()
    assert names == ["Ben", "Ada"]
    assert library.refinements.get_last_attempt(library.find_voice_id("Ada")) == "no gain"


def test_a_run_pauses_while_the_server_is_busy_and_stays_due_after_a_stop(library, monkeypatch):
    is_busy, was_polled_busy, events = Event(), Event(), []

    def is_idle():
        if is_busy.is_set():
            was_polled_busy.set()
        return not is_busy.is_set()

    def refine_voice(_, context, name):
        is_busy.set()
        try:
            context.observer.on_progress("Epoch 1", 0.5)
        except CancelledError:
            events.append("cancelled")
            raise
        events.append("trained while busy")

    monkeypatch.setattr(Refiner, "_refine_voice", refine_voice)
    refiner = idle.IdleRefiner(None, library, Options(), is_idle)
    refiner.start()
    assert was_polled_busy.wait(TIMEOUT_SECONDS)
    refiner.stop()
    assert events == ["cancelled"]
    assert [name for _, name in library.refinements.list_due_voices()] == ["Ben", "Ada"]
