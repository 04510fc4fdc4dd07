import pytest
from hypothesis import given
from hypothesis import strategies as st

from rolecall.archive.matching import find_matches, parse_phrase
from rolecall.archive.passages import build_passages
from rolecall.archive.tokens import tokenize
from rolecall.errors import UsageError
from rolecall.language.words import normalize
from tests.archive.helpers import create_transcript


def find_all(query, *turns):
    turns = [(0, "agent", turn) if isinstance(turn, str) else turn for turn in turns]
    passages = build_passages(create_transcript(*turns))
    return [match for passage in passages for match in find_matches(passage, parse_phrase(query))]


@pytest.mark.parametrize(
    "forms",
    [
        (
            *("880-576-7196", "8805767196", "(880) 576-7196", "880.576.7196", "880 576 7196"),
            *("eight eight zero, five seven six, seven one nine six", "double eight oh five seven six 7196"),
            "eight eighty, five seventy-six, seventy one ninety six",
        ),
        ("800-555-0100", "eight hundred five five five oh one oh oh", "eight zero zero triple five zero one hundred"),
        ("$82", "eighty two dollars", "eighty-two dollars", "82 dollars", "$82.00", "$ 82", "82$"),
        ("$121", "one hundred and twenty one dollars", "a hundred twenty-one dollars"),
        ("$82.50", "eighty two dollars and fifty cents", "82 dollars 50 cents"),
        ("$2,000,000", "$2 million", "two million dollars"),
        ("9:30 a.m.", "nine thirty am", "9.30 AM", "9 30 A. M.", "nine: thirty a.m.", "9:30am", "09:30 am"),
        ("9:05 p.m.", "nine oh five p m"),
        ("5 p.m.", "five o'clock PM", "5:00 pm", "5pm"),
        ("March 21", "March 21st", "march twenty first"),
        ("2020", "twenty twenty", "two thousand and twenty"),
        ("1,500", "fifteen hundred", "one thousand five hundred"),
        ("2.5%", "two point five percent"),
        ("01234", "oh one two three four", "zero one two three four"),
        ("I'm gonna", "i am going to", "I\u2019m going to"),
        ("can't", "cannot", "can not"),
        ("checkbook", "check book", "check-book"),
        ("Café Zoë", "cafe zoe", "CAFE\u0301 ZOE"),
        ("Привет", "привет!"),
        ("J-O-N", "j o n"),
    ],
    ids=lambda forms: forms[0],
)
def test_every_form_finds_every_other(forms):
    missed = [(query, said) for query in forms for said in forms if not find_all(query, f"It was {said} indeed.")]
    assert missed == []


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("82", "$182"),
        ("82", "880-582-7196"),
        ("$21", "one hundred and twenty one dollars"),
        ("100", "1000"),
        ("1000", "21,000"),
        ("one", "five one two"),
        ("25", "2.5"),
        ("you can", "you can't"),
        ("bill", "billing"),
        ("is thanks", "is [PHONE] thanks"),
        ("880-576-7196", "880-576-7197"),
        ("Harper", "Harbor"),
        ("pill", "bill<0.97:pill>"),
        ("fifty", "fifteen<0.9>"),
    ],
)
def test_other_values_and_words_are_not_found(query, said):
    assert find_all(query, said) == []


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("7196", "8805767196"),
        ("7196", "five seven six seven one nine six"),
        ("my debit card", "my, uh, debit card"),
        ("um", "Well, um, yes"),
        ("Maria", "Maria's account"),
        ("[PHONE]", "It is [PHONE]."),
        ("one more thing", "Oh one more thing"),
        ("银行", "我去银行了"),
    ],
)
def test_parts_are_found_exactly(query, said):
    assert [match.is_exact for match in find_all(query, said)] == [True]


@given(st.integers(0, 10**12 - 1))
def test_a_spoken_quantity_has_the_tokens_of_its_numeral(value):
    assert "".join(token.text for token in tokenize(normalize(f"{value:,}"))) == str(value)


@given(
    st.lists(st.text(max_size=8) | st.sampled_from(["$", "oh", "hundred", "a", "m", "and", "double", "²", "٣", "1"]))
)
def test_any_text_is_tokenized(words):
    assert all(token.text and token.first_word <= token.last_word < len(words) for token in tokenize(words))


def test_an_alternative_scores_its_posterior():
    (match,) = find_all("Harper Valley", "This is Harbor<0.6:Harper> Valley<0.5>")
    assert (match.score, match.is_exact) == (pytest.approx(0.2), False)
    first, second = (find_all(query, "dinner<0.4:debit|vendor> card")[0] for query in ("debit card", "vendor card"))
    assert first.score > second.score


def test_an_uncertain_word_matches_by_sound():
    assert [match.is_exact for match in find_all("Harper", "Harbor<0.9> Valley")] == [False]


def test_a_number_continues_across_an_acknowledgement():
    assert find_all("880-576-7196", (0, "customer", "880 576"), (2, "agent", "Okay."), (4, "customer", "7196"))
    assert not find_all("no thanks", (0, "customer", "No."), (2, "agent", "Goodbye."), (4, "customer", "Thanks."))


@pytest.mark.parametrize("query", ["", " ?! ", '"*"', "word " * 201])
def test_a_query_needs_a_bounded_number_of_words(query):
    with pytest.raises(UsageError, match="`query` has"):
        parse_phrase(query)
