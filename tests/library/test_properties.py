"""Random sequences of store, merge, withdraw and forget, compared with a dictionary model."""

import tempfile
from functools import reduce
from operator import add

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from rolecall.adaptation import Statistics
from rolecall.library import Library, Supervision
from tests.library.factories import make_embedding, make_statistics, store_contribution

NAMES = st.sampled_from(["Ada", "Ben", "Cyd"])
RECORDINGS = st.sampled_from(["one", "two", "three"])


def make_unique_word(person, recording, supervision):
    """Return a word that occurs in only this lesson."""
    return f"{person}x{recording}x{supervision.name}".lower()


class LibraryStateMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.directory = tempfile.TemporaryDirectory()
        self.library = Library(self.directory.name)
        self.expected = {}  # (voice, recording) -> the retained (original voice, recording, supervision)

    def teardown(self):
        self.directory.cleanup()

    def get_voice_names(self):
        return sorted({name for name, _ in self.expected})

    def get_lessons(self, name):
        return [lesson for (voice, _), lesson in self.expected.items() if voice == name]

    def assert_erased(self, lessons):
        data = b"".join(path.read_bytes() for path in self.library.directory.rglob("*") if path.is_file())
        assert not any(
            make_unique_word(*lesson).encode() in data for lesson in set(lessons) - set(self.expected.values())
        )

    @rule(name=NAMES, recording=RECORDINGS, supervision=st.sampled_from([Supervision.NAMED, Supervision.CORRECTED]))
    def store(self, name, recording, supervision):
        word = make_unique_word(name, recording, supervision)
        store_contribution(self.library, name, recording, f"good day {word}", supervision, terms=(word,))
        if (name, recording) not in self.expected or supervision >= self.expected[name, recording][2]:
            self.expected[name, recording] = (name, recording, supervision)

    @precondition(lambda self: self.expected)
    @rule(data=st.data())
    def forget(self, data):
        name = data.draw(st.sampled_from(self.get_voice_names()))
        lessons = self.get_lessons(name)
        self.library.forget(name.upper())
        self.expected = {key: lesson for key, lesson in self.expected.items() if key[0] != name}
        self.assert_erased(lessons)

    @precondition(lambda self: self.expected)
    @rule(data=st.data())
    def withdraw(self, data):
        name, recording = data.draw(st.sampled_from(sorted(self.expected)))
        assert self.library.withdraw(recording, name) == [name]
        self.assert_erased([self.expected.pop((name, recording))])

    @precondition(lambda self: len(self.get_voice_names()) > 2)
    @rule(data=st.data())
    def merge(self, data):
        name, into, *_ = data.draw(st.permutations(self.get_voice_names()))
        self.library.merge([name], into)
        for lesson in self.get_lessons(name):
            _, recording, supervision = self.expected.pop((name, lesson[1]))
            if (into, recording) not in self.expected or supervision > self.expected[into, recording][2]:
                self.expected[into, recording] = lesson

    @invariant()
    def each_voice_is_the_sum_of_its_lessons(self):
        assert [voice.name for voice in self.library.voices()] == self.get_voice_names()
        embeddings = dict(zip(*self.library.load_embeddings(), strict=True))
        for name in self.get_voice_names():
            voice, lessons = self.library.find_voice_id(name), self.get_lessons(name)
            profile, words = self.library.load_profile(voice), {make_unique_word(*lesson) for lesson in lessons}
            assert set(profile.text.split()) - {"good", "day"} == set(profile.terms) == words
            total = reduce(
                add,
                (make_statistics(person, recording, int(supervision)) for person, recording, supervision in lessons),
            )
            assert Statistics.from_bytes(profile.adaptation_statistics).to_bytes() == total.to_bytes()
            assert np.allclose(embeddings[voice], sum(make_embedding(person) for person, _, _ in lessons), atol=1e-2)

    @invariant()
    def only_words_of_three_voices_are_shared(self):
        assert self.library.load_shared_terms() == []
        if corpus_lm := self.library.load_corpus_lm():
            assert len(self.get_voice_names()) > 2
            assert {word for word in corpus_lm.model.vocabulary.words if word.isalpha()} == {"good", "day"}


TestLibraryStateMachine = LibraryStateMachine.TestCase
TestLibraryStateMachine.settings = settings(max_examples=12, stateful_step_count=12, deadline=None, derandomize=True)
