import pytest
from hypothesis import given
from hypothesis import strategies as st

from rolecall.language.words import normalize, normalize_word


@pytest.mark.parametrize(
    ("spoken", "written"),
    [
        ("okay", ["OK,", "Okay.", "o.k.", "'Kay"]),
        ("i don't", ["I do n't", "I don\u2019t", "[noise] I <UNIN/> DON'T"]),
        ("it's gonna", ["it 's gon na", "'It's gonna'"]),
        ("the tv", ["the T_V_", "The TV.", "the t. v.", "the T.V."]),
        ("lcd's dvds", ["L_C_D_'s D_V_D_s", "l. c. d.'s DVDs"]),
        ("mm hmm", ["Mm-hmm.", "mhm"]),
        ("twenty five dollars", ["$25", "$25.00", "twenty-five dollars", "25 dollars"]),
        ("one pound fifty pence", ["£1.50"]),
        ("third twentieth twenty first", ["3rd, 20th 21st"]),
        ("seven thirty pm", ["7:30 p.m.", "7:30PM", "7.30 p.m.", "7.30pm"]),
        ("nine oh five nine", ["9:05 9:00"]),
        ("nineteen eighty two two thousand five twenty twenty", ["1982 2005 2020"]),
        ("sixties nineteen nineties", ["60s 1990's"]),
        ("one million two hundred thousand fifteen", ["1,200,015"]),
        ("three point zero five percent", ["3.05%", "3.05 %"]),
        ("five five five one two three four", ["555-1234", "5551234", "5-5-5-1-2-3-4"]),
        ("zero zero seven", ["007"]),
        ("five hundred milligrams", ["500mg", "500 mg"]),
        ("half", ["1/2", "½"]),
        ("favorite color center realized", ["favourite colour centre realised"]),
        ("your four hour promise", ["your four-hour promise"]),
        ("x five and y three", ["x < 5 & y > 3"]),
        ("josé", ["José", "Jose\u0301", "Jo\u00adsé"]),
        ("हिन्दी привет 你好", ["हिन्दी, Привет! 你好。"]),
        ("", ["", " -- ... ", "<unk>", "🙂"]),
    ],
)
def test_written_variants_normalise_to_one_spoken_form(spoken, written):
    assert [" ".join(normalize(text)) for text in written] == [spoken] * len(written)


@given(st.text() | st.text("0123456789$:.,-/'_ sth٣"))
def test_any_text_gives_plain_words(text):
    for word in normalize(text):
        assert word.split() == [word]
        assert not any(character.isdecimal() or character in "<>" for character in word)


def test_a_very_long_number_is_read_digit_by_digit():
    assert normalize("$" + "9" * 5000) == ["nine"] * 5000 + ["dollars"]


def test_per_word_normalisation_matches_sentence_normalisation():
    text = "OK, Dr. O'Neil, I'll pay $25.50 at 7:30 p.m. on the 3rd."
    assert [word for written in text.split() for word in normalize_word(written)] == normalize(text)
