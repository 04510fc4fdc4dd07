import pytest

from rolecall.transcript import Word
from rolecall.vocabulary import TermList, respell_terms


def make_words(text):
    return [Word(word, float(index), index + 1.0, 0.9) for index, word in enumerate(text.split())]


def respell_text(terms, hypothesis):
    return " ".join(word.text for word in respell_terms(make_words(hypothesis), TermList(terms.split("|"))))


@pytest.mark.parametrize(
    ("terms", "hypothesis", "expected"),
    [
        ("Xarelto", "Is xarelto's dose, or XARELTO?", "Is Xarelto's dose, or Xarelto?"),
        ("Xarelto|PagerDuty", "a xarelto-pager-duty plan", "a Xarelto-PagerDuty plan"),
        ("apixaban", "Apixaban works. Take Apixaban.", "Apixaban works. Take apixaban."),
        ("iPhone", "Iphone sales.", "iPhone sales."),
        ("José Quiñones", "Ask jose Quinones, or Mr. Quinones.", "Ask José Quiñones, or Mr. Quiñones."),
        ("Sørensen|O\u2019Neil", "Sorensen and o'neil's", "Sørensen and O\u2019Neil's"),
        ("COVID-19", "Covid 19, covid19 or covid nineteen.", "COVID-19, COVID-19 or COVID-19."),
        ("HbA1c|SSRI", "Her HbA1 c and an S S R I.", "Her HbA1c and an SSRI."),
        ("AT&T|C++", "Call AT and T on C plus plus or C.", "Call AT&T on C++ or C."),
        ("Zendesk|CrowdStrike", "Use Zen desk or crowd strike.", "Use Zendesk or CrowdStrike."),
        ("Nova Link", "Try Novalink.", "Try Nova Link."),
        ("Acme Inc.|St. Jude", "From St Jude to acme inc.", "From St. Jude to Acme Inc."),
        ("WeWork", "She is at We Work.", "She is at WeWork."),
        ("Kyiv|Київ", "у київ", "у Київ"),  # noqa: RUF001
    ],
)
def test_terms_use_the_listed_spelling(terms, hypothesis, expected):
    assert respell_text(terms, hypothesis) == expected


@pytest.mark.parametrize(
    ("terms", "hypothesis"),
    [
        ("Will|IT|Apple|Amber|US|UM", "It will, um, give us an amber apple. Will it? Ask Will in IT."),
        ("WeWork|Best Buy|Justin|iPhone", "We work for the best buy, just in case I phone."),
        ("MS|ED", "Ask Ms. Smith and Ed."),
        ("LL|Didn", "We'll say he didn't."),
        ("Wells Fargo", "We dug wells. Fargo is dry."),
        ("Rene|René", "Rene met René."),
        ("Okta", "Oktay has oktas."),
    ],
)
def test_common_words_similar_to_a_term_are_unchanged(terms, hypothesis):
    assert respell_text(terms, hypothesis) == hypothesis


def test_merged_and_split_words_keep_their_times():
    result = respell_terms(make_words("a Zen desk Novalink b"), TermList(["Zendesk", "Nova Link"]))
    assert [(word.text, word.start, word.end) for word in result] == [
        ("a", 0, 1),
        ("Zendesk", 1, 3),
        ("Nova", 3, 3.5),
        ("Link", 3.5, 4),
        ("b", 4, 5),
    ]


def test_lowercase_word_does_not_match_a_name_in_other_languages():
    result = respell_terms(make_words("una rosa para Rosa Nunez"), TermList(["Rosa", "Núñez"]), english=False)
    assert [word.text for word in result] == ["una", "rosa", "para", "Rosa", "Núñez"]
