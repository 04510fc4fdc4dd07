"""The written form of numbers, in the shapes that the recogniser gives them."""

import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rolecall.errors import UsageError
from rolecall.language.numerals import spell_numerals
from rolecall.presentation import format_text, format_transcript
from rolecall.scoring.words import normalize_words
from rolecall.transcript import Transcript, Turn, Word

FORMATTED = {
    "My phone number is eight eight zero five seven six seven one nine six.": "My phone number is 880-576-7196.",
    "Eight eight oh, five seven six. Seven one nine six.": "880-576-7196.",
    "It's 880 576 7196.": "It's 880-576-7196.",
    "Call me on (880) 576-7196 or 880.576.7197.": "Call me on 880-576-7196 or 880-576-7197.",
    "My cell is 8805767196": "My cell is 880-576-7196",
    "The phone is five five five, double one nine two": "The phone is 555-1192",
    "Phone one eight hundred five five five zero one nine nine.": "Phone 1-800-555-0199.",
    "My phone is eight eight zero five seven six seventy one ninety six.": "My phone is 880-576-7196.",
    "My account number is eight eight zero five seven six seven one nine six.": "My account number is 8805767196.",
    "Card number 4111 1111 1111 1111.": "Card number 4111-1111-1111-1111.",
    "Oregon, five two, two, three six.": "Oregon, 52236.",
    "Oregon, 522 36.": "Oregon, 52236.",
    "The zip code is zero two two one six.": "The zip code is 02216.",
    "eight two four two zero, eight two four two zero": "82420, 82420",
    "It's one two three Main Street.": "It's 123 Main Street.",
    "It's three sixty one Main Street.": "It's 361 Main Street.",
    "It's eight one five First Street.": "It's 815 First Street.",
    "The postal code is K one A, zero B one.": "The postal code is K1A 0B1.",
    "The postcode is S W one A one A A.": "The postcode is SW1A 1AA.",
    "Eighty two dollars.": "$82.",
    "a hundred and sixty-four dollars,": "$164,",
    "1500 dollars": "$1,500",
    "twelve thousand and five dollars and five cents": "$12,005.05",
    "twelve dollars fifty.": "12 dollars 50.",
    "a fifty dollar fee": "a $50 fee",
    "two point five million euros": "€2.5 million",
    "twelve point five euros": "12.5 euros",
    "fifty million euro": "€50 million",
    "one hundred and fifty pounds": "150 pounds",
    "five percent of twenty five people": "5% of 25 people",
    "thirty eight point five degrees": "38.5 degrees",
    "five milligrams": "5 milligrams",
    "at nine: thirty a.m. Thanks.": "at 9:30 a.m. Thanks.",
    "9.30 AM to five o'clock PM.": "9:30 a.m. to 5:00 p.m.",
    "Is 3 30 pm or 4pm fine?": "Is 3:30 p.m. or 4:00 p.m. fine?",
    "345 pm or 1015 AM": "3:45 p.m. or 10:15 a.m.",
    "The address ends in two, five, seven, nine, one.": "The address ends in 25791.",
    "Nine oh five A.M.?": "9:05 a.m.?",
    "On Tuesday at two forty five.": "On Tuesday at 2:45.",
    "at five o'clock": "at 5 o'clock",
    "March third, nineteen eighty five.": "March 3rd, 1985.",
    "the twenty-second of May twenty oh five": "the 22nd of May 2005",
    "July four, two thousand and one": "July 4, 2001",
    "since twenty twenty one": "since 2021",
    "That's S M I T H I think.": "That's S-M-I-T-H I think.",
    "Jon, J, O, N.": "Jon, J-O-N.",
}
DOUBTFUL = [
    "Can you send me a new one?",
    "Which one am I?",
    "It costs twelve fifty euros.",
    "We sell it on Friday at twelve fifty.",
    "two or three hundred dollars",
    "five to ten dollars",
    "half a million dollars",
    "one hundred and, uh, fifty dollars",
    "a couple hundred dollars",
    "Testing, one two three four.",
    "one one one of them",
    "in two three four days",
    "in twenty thirty minutes",
    "around ten, eleven AM",
    "seven out of ten",
    "the nineteen nineties",
    "California eleven twenty three eight four",
    "The scores were 10, 20, 35, 40, 50.",
    "They rated it five, seven, three, nine, two.",
    "apartment 12, 345 Main Street",
    "At one point two people left.",
    "a twenty five-year-old",
    "the twenty first century",
    "You may first wait a second.",
    "a hundred times",
    "We saw Ocean's Eleven.",
    "Options A, B, C.",
    "I I I think",
    "Oh, one more thing.",
    "version 2.10 of B12 in 1985-1990",
    "It is [PHONE], and [redacted].",
]


def make_transcript(*texts, language="en"):
    turns = []
    for text in texts:
        words = tuple(Word(word, index, index + 0.5) for index, word in enumerate(text.split()))
        turns.append(Turn("A", 0.0, len(words), words))
    return Transcript("call", 60.0, tuple(turns), (), language)


@pytest.mark.parametrize(("text", "expected"), FORMATTED.items())
def test_conventional_form_is_stable_and_keeps_the_scored_words(text, expected):
    assert format_text(text) == expected
    assert format_text(expected) == expected
    if not re.search("postcode|hundred five five", text):  # the scorer reads "SW" as one word, and these as 805
        assert normalize_words(expected) == normalize_words(text)


@pytest.mark.parametrize("text", DOUBTFUL)
def test_doubtful_values_are_unchanged(text):
    assert format_text(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It's $164.", "It's one hundred sixty four dollars."),
        ("9.30 AM to 5:00 p.m.", "Nine thirty AM to five p.m."),
        ("call 555-0100", "call five five five zero one zero zero"),
        ("up 5% to $2 million", "up five percent to two million dollars"),
        ("on March 3rd, 1985", "on March third, nineteen eighty five"),
        ("eighty two dollars of B12, version 1.2.3", "eighty two dollars of B12, version 1.2.3"),
    ],
)
def test_spoken_form(text, expected):
    assert format_text(text, numbers="spoken") == expected


@given(st.integers(1, 999_999))
def test_every_amount_keeps_its_value(value):
    assert format_text(spell_numerals(f"${value:,}")) == f"${value:,}"


@given(st.text("0123456789", min_size=10, max_size=10), st.lists(st.sampled_from([" ", " ", ", "]), min_size=10))
def test_dictated_phone_numbers_keep_their_digits(digits, separators):
    words = "".join(
        separator + spell_numerals(digit).strip() for separator, digit in zip(separators, digits, strict=False)
    )
    formatted = format_text(f"My phone number is{words}")
    assert re.sub(r"\D", "", "".join(normalize_words(formatted))) == digits


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from(sorted({word for text in [*FORMATTED, *DOUBTFUL] for word in text.split()})), max_size=12)
)
def test_formatting_is_idempotent_and_keeps_times_in_order(words):
    transcript = make_transcript(" ".join(words))
    for options in ({}, {"numbers": "spoken"}, {"style": "clean"}):
        formatted = format_transcript(transcript, **options)
        assert format_transcript(formatted, **options) == formatted
        times = [time for word in formatted.words for time in (word.start, word.end)]
        assert times == sorted(times)


def test_a_value_spans_its_words_and_has_whole_alternatives():
    words = (
        Word("Pay", 0.0, 0.4, 0.9, ("Play",)),
        Word("fifteen", 1.0, 1.5, 0.6, ("fifty", "fitting")),
        Word("dollars.", 1.5, 2.0, 0.99),
    )
    transcript = Transcript("call", 2.0, (Turn("A", 0.0, 2.0, words),), ())
    assert format_transcript(transcript).words == (words[0], Word("$15.", 1.0, 2.0, 0.6, ("$50.",)))


def test_the_question_in_the_previous_turn_selects_the_form():
    digits = "eight eight zero five seven six seven one nine six"
    for question, expected in [("Your account number?", "8805767196"), ("Your phone number?", "880-576-7196")]:
        assert format_transcript(make_transcript(question, digits)).turns[1].text == expected


def test_other_languages_and_fields_are_unchanged():
    german = make_transcript("Er kommt um 9.30 am Montag", language="de")
    assert format_transcript(german, style="clean") == format_transcript(german, numbers="spoken") == german
    redacted = replace(make_transcript("[PHONE] two dollars"), is_redacted=True, masked_intervals=((0.0, 0.8),))
    assert replace(format_transcript(redacted), turns=redacted.turns) == redacted


def test_a_long_malformed_numeral_does_not_backtrack_exponentially():
    text = "1-" * 500 + "x"
    assert format_text(text, numbers="spoken") == text


def test_unknown_options_are_rejected():
    with pytest.raises(UsageError, match="`numbers` 'roman' is not one of digits, spoken"):
        format_text("one", numbers="roman")
    with pytest.raises(UsageError, match="`style` 'tidy'"):
        format_text("one", style="tidy")
