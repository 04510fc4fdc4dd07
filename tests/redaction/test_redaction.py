"""Model-written cases. What is in braces must be masked, and nothing else; a bar starts the other speaker's turn."""

from dataclasses import replace

import pytest

from rolecall.formats import BINARY_MEDIA_TYPES, EXTENSIONS, render
from rolecall.pipeline.options import SCRIPTS
from rolecall.redaction import find_sensitive_word_indices, is_masked, masked_spans, redact
from rolecall.redaction.languages import get_digit_words
from rolecall.redaction.numerals import to_digits
from rolecall.transcript import Speaker, Transcript, Turn, Word
from tests.redaction.scripts import parse_script

SENSITIVE = [
    "My card is {4111 1111 1111 1111.} Thanks.",
    "It's {4111-1111-1111-1111} and I owe $250.",
    "{four one one one, um, double five, oh oh, triple two nine}",
    "{Forty-one eleven, twenty-two thirty, fifteen sixteen.}",
    "Call me on {(555) 010-4477} at 10:30.",
    "Try {+44 20 7946 0958} or {555.010.4477} tomorrow.",
    "It is {one eight hundred five five five one two one two}",
    "{Four one one} | Mm-hm. | {two two} | Okay, go on. | {nine three.}",
    "Your card number? | {4111} | {4111.} | {2290} | Yes. | And the rest is {17.} | Thank you.",
    "{55304} | Thanks. Let me look into that for you right away, it will not take long. So, {five three oh four?}",
    "The card ending in {4471} was charged 250 dollars on March 3rd.",
    "And the security code on the back? | Hang on, let me find my glasses. It's {three eight two.}",
    "{4471} is my PIN.",
    "account {4471,} please",
    "{five five to for nine one}",
    "It's {555 0142.} No wait, the last is {three.}",
    "The IBAN is {G B 29 N W B K 6016 1331 9268 19.}",
    "My account number is {4,471,902.}",
    "{Five five three zero four.} One moment please.",
    "{five five three zero four} and fifty dollars",
    "It's {555 123 4567} day or night. I'd like 2 tickets.",
    "It's {4000 1000 2000 3000.}",
    "Card number? | {$41.11, 22.90, 3:15.}",
    "It's {ann at acme dot solutions}",
    "Hello, I need help. | Your email? | {Ann. Lee at the rate Gmail. Com.}",
    "I was born on {May 5, 1990.} I need 2 tickets at 5.",
    "It's the debit card that ends {6284.} | I see a payment of $85.",
    "It was on {three two five four sedentary double fire,} I think.",
    "It is {3 1 8 0 4 8 2} | Thanks. | Oh, I think that's all.",
    "Say your P I N. | I think it's {3669.}",
    "Please do, to {ann.leetexample.org.}",
    "Date of birth? | {March 3rd, 1985.} | Your appointment is on April 9th at 2:15.",
    "I was born on the {twenty-first of May nineteen eighty five} in Leeds.",
    "Your name and date of birth? | {Ann Lee,} and I am 34 years old, {oh three, oh four, ninety two.}",
    "Her birthday? | {June ninth.} | And the year? | {Twenty twenty.}",
    "Can you confirm your details? | Ann Lee, {03/04/1985.}",
    "Please confirm your details. | Ann Lee, {May second, twenty twenty four.}",
    "It's the {fourth of July, 1976.}",
    "{June 9th} is my birthday.",
    "DOB? | {June 9th 2020.} | Thanks, I will just put that into the system here for you now. So, the {ninth of June.}",
    "Write to {ann.lee@example.com.} Thanks.",
    "It's {ann dot lee at example dot co dot uk} I think.",
    "Your e-mail? | It is {A N N, underscore, L double E, eighty five} | Mm-hm. | {at gmail dot com.}",
    "Sure, {Ann Lee 85 at hotmail.com.} | So that's {A-N-N} then?",
    "My email is {B as in bravo, O, B at acme corp dot org.}",
    "Which email? | {Annleeatexample.com.} | Is that {ann dot lee?}",
    "It's {ann dot lee@example.com.}",
    "What is your account number? | {55667788.} | And your date of birth? | {March 4th, 1982.}",
    "Your details? | {55667788, March 4th, 1982.}",
    "Date of birth? | {March 4th, 1982.} | Phone? | {555 0199.} | How many tickets would you like? | 2.",
]
NOT_SENSITIVE = [
    "Your balance is $12,345.67 and the fee is 15%.",
    "That is twelve thousand three hundred and forty five dollars and sixty cents.",
    "Move 1500 from my account to the card, or 25000 if you can.",
    "We open from 9:30 to 17:00, or 10:15, 10:45 and 11:15.",
    "See you at ten thirty or eleven fifteen on March 3rd.",
    "Between 1999 and 2005 we sold 1,250,000 of them, 250 to 350 a day.",
    "Take two tablets, 500 mg, three times a day for 14 days.",
    "Oh, oh, one second. Which one? The first one.",
    "What is your account number? | I don't have it. | The balance is 450.",
    "Room number 214, table for four at seven.",
    "Have a look at example.com or visit us at example dot org.",
    "I will email you at 5 p.m. with a link.",
    "I work at Yahoo, so call me at ten thirty, or at 3.",
    "It rose 5 per cent to 2,500,000 dollars at that point in time.",
    "See you Friday @ 11 am.",
    "The visit is on 03/04/2099.",
    "Your number is updated. | Thanks a million.",
]


@pytest.mark.parametrize("script", SENSITIVE + NOT_SENSITIVE)
def test_exactly_the_sensitive_words_are_masked(script):
    transcript, expected = parse_script(script)
    actual = find_sensitive_word_indices(transcript)
    assert [transcript.words[index].text for index in sorted(actual)] == [
        transcript.words[index].text for index in sorted(expected)
    ]


@pytest.mark.parametrize(
    ("spoken", "written"),
    [("double five twenty one", "5521"), ("two thousand five", "2005"), ("forty oh nine", "4009"), ("oh 12", "012")],
)
def test_spoken_digits(spoken, written):
    assert to_digits(spoken.split()) == written


def test_no_sensitive_value_is_in_any_output():
    words = (
        Word("Well,", 0, 1, 0.5, ("Will,", "4111")),
        *(Word(text, 1, 2) for text in ["my", "own", "card"]),
        Word("is", 2, 3, 0.5, ("sicks",)),
        Word("4111", 3, 4, 0.5, ("4112",)),
        Word("2290.", 5, 6),
        Word("Quill@example.com", 8, 9),
    )
    speaker = Speaker("Speaker 1", "customer", 0.9, ("my own card", "is four one", "quill at", "card 2290"))
    turns = (Turn(speaker.name, 0, 6, words[:-1], "customer"), Turn(speaker.name, 8, 9, words[-1:], "customer"))
    redacted = redact(Transcript("call", 10, turns, (speaker,), "en"))
    assert redacted.text == "Well, my own card is [CARD]. [EMAIL]"
    assert [word.alternatives for word in redacted.words if word.alternatives] == [("Will,",)]
    assert redacted.speakers[0].evidence == ("my own card",)
    assert [(word.start, word.end) for word in redacted.words if is_masked(word)] == [(3, 6), (8, 9)]
    assert masked_spans(redacted) == [(2.7, 10)]
    assert masked_spans(replace(redacted, turns=redacted.turns[:1], duration=6, masked_intervals=())) == [(2.7, 6.3)]
    assert redact(redacted) == redacted
    for format in EXTENSIONS.keys() - BINARY_MEDIA_TYPES.keys():
        text = render(redacted, format).lower()
        assert not any(secret in text for secret in ("4111", "4112", "2290", "quill"))


def test_another_language_gets_a_note():
    transcript, _ = parse_script("Meine Nummer ist 030 1234567.")
    redacted = redact(replace(transcript, language="de"))
    assert redacted.text == "Meine Nummer ist [PHONE]."
    assert "English" in redacted.notes[0]


def test_an_empty_transcript():
    assert redact(Transcript("call", 0, (), ())) == Transcript("call", 0, (), (), is_redacted=True)


@pytest.mark.parametrize(
    ("language", "script"),
    [
        ("de", "Wie lautet die Nummer? | {Vier sieben eins eins, null acht.} | In drei Tagen kommen zwei Karten."),
        ("fr", "Un instant. | C'est le {zéro six un deux 34.} | Il reste un ou deux jours."),
        ("uk", "Номер {п'ять шість дев'ять нуль три} дякую."),
    ],
)
def test_digits_spoken_in_other_languages(language, script):
    transcript, expected = parse_script(script)
    assert find_sensitive_word_indices(replace(transcript, language=language)) == expected


def test_every_language_has_its_ten_digits():
    for language in SCRIPTS.keys() - {"en"}:
        assert set(get_digit_words(language).values()) == set("0123456789")
