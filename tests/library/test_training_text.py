from itertools import count

import pytest

from rolecall.language.corpus_lm import SpeakerText, build_corpus_lm, train_gapped_lm
from rolecall.personalization.training_text import TrainingTextFilter
from rolecall.redaction import redact
from rolecall.transcript import Transcript, Turn, Word


def make_transcript(*lines):
    """Speakers A and B take turns. A word that starts with ~ has low confidence."""
    clock, turns = count(), []
    for number, line in enumerate(lines):
        words = [
            Word(text.lstrip("~"), t := next(clock) / 3, t + 0.3, 0.4 if "~" in text else 1) for text in line.split()
        ]
        turns.append(Turn("AB"[number % 2], words[0].start, words[-1].end, tuple(words)))
    return Transcript("call", 60, tuple(turns), (), "en")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I took the ~wrong amoxicillin for two weeks.", "i took the <gap> amoxicillin for two weeks"),
        ("It is 417 in the room with five ~nine beds.", "it is <gap> in the room with <gap> beds"),
        ("Thank you, Mr. Brown. Brown is a nice name.", "thank you mister <gap> is a nice name"),
        ("Ask John Smith's wife. Quaife knows.", "ask <gap> wife <gap> knows"),
        ("hi my name is mary smith i lost my card", "hi my name is <gap> i lost my card"),
        ("PLEASE CALL BRZEZINSKI TODAY", "please call <gap> today"),
        ("Hello, this is Harper Valley National Bank.", "hello this is harper valley national bank"),
        ("hello this is harper valley national bank", "hello this is harper valley national bank"),
        ("This is Quaife, Zorvex Insurance.", "this is <gap> zorvex insurance"),
        ("My name is Zorvex Bank.", "my name is <gap>"),
        ("Your FlexSaver renews on Monday, not your Quaife's.", "your flexsaver renews on monday not your <gap>"),
        ("Send it to 12 Elm Street, Harper Valley, Oregon.", "send it to <gap>"),
        ("Call 880-576-7196 and pay $82 to [NAME] today.", "call <gap> and pay <gap> dollars to <gap> today"),
        ("My email is rose dot hill at gmail dot com okay", "my email is <gap> okay"),
    ],
)
def test_names_numbers_and_low_confidence_words_become_gaps(text, expected):
    assert TrainingTextFilter(make_transcript(text)).build_text(["A"]) == expected


def test_a_mask_leaves_a_gap():
    masked = redact(make_transcript("My card is 4111 1111 1111 1111 thanks."))
    assert TrainingTextFilter(masked).build_text(["A"]) == "my card is <gap> thanks"


def test_terms_are_unrecognised_rare_words_except_other_peoples_names():
    call = make_transcript(
        "My name is Oyelaran. Take Zorvex's advice, not ~flumax or ibuprofen, Mrs. Quaife. Code 4417x.",
        "Is it Xarelto?",
    )
    assert TrainingTextFilter(call).find_terms(["A"], {"ibuprofen"}) == ("Oyelaran", "Zorvex")


def test_names_and_numbers_are_excluded_from_every_model():
    call = make_transcript(
        "Hello, I am Nadia Brook and my debit card ends in 417.",
        "Thanks, Nadia. Your debit card ends in four one seven, Mrs. Brook.",
    )
    texts = [
        SpeakerText(ord(voice) + 2 * day, str(day), TrainingTextFilter(call).build_text([voice]))
        for day in range(3)
        for voice in "AB"
    ]
    for model in (build_corpus_lm(texts).model, *(train_gapped_lm(source.text) for source in texts)):
        assert "debit" in model.vocabulary
        assert not {"nadia", "brook", "four", "seventeen", "seven"} & set(model.vocabulary.words)
