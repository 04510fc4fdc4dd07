"""Model-written cases for each kind of value, with the named-entity model."""

import re
from dataclasses import replace

import pytest

from rolecall.errors import ModelError, UsageError
from rolecall.redaction import Kind, RedactionConfig, find_private_words, parse_kinds, redact, redact_words
from rolecall.redaction.entity_model import DIRECTORY_VARIABLE
from rolecall.transcript import BACKGROUND, Speaker, Turn, Word
from tests.redaction.scripts import parse_script

SCRIPTS = {
    Kind.NAME: [
        "This is Harper Valley National Bank. My name is {Michael.} | Hi, I'm {Bill Brown.} I must pay a bill.",
        "My name is also {Michael,} but last name is {Smith.}",
        "hi my name is {oluwaseun adeyemi} i would like to check my balance",
        "My name is {all a femi.} I lost my card.",
        "Can I take your name? | Sure. It's {Nguyen Thi Huong.} | Thanks, {Huong.}",
        "And your surname? | {Przybylski.} | Can you spell that? | {P R Z Y, B as in boy, Y L S K I.}",
        "It's {Siobhan, S-I-O-B-H-A-N.} | Thank you.",
        "Last name? | {Shah.} | How do you spell that? | {SHAH.}",
        "Good morning, Mrs. {Okonkwo-Hale.} Dr. {van der Merwe} will see you. | Is {Okonkwo} on the list?",
        "I spoke to {Priya Raghunathan} yesterday, and {Priya's} manager called back.",
        "My wife {Xiomara} has Parkinson's disease and uses Sinemet.",
        "This is {Wanjiru} from Barclays. | Hello, {Wanjiru.}",
        "My name is {April Day.} | Your visit is on April 9th, have a good day.",
        "My name is {Will Jonson.} | Thank you, Mr. {Johnson.} We will write. {Will,} are you there?",
        "Who am I speaking with? | {Mehmet Öztürk.}",
        "Please send fifty dollars to {Samwel Moraa} and ten to Verizon.",
        "Your name and company name? | {Ann Lee,} Acme Ltd.",
        "What is your last name? | {Day.}",
        "so i told {patricia} about the refund",
        "Please transfer it to {Ludwig van Buren} today.",
        "Could you confirm your full name and age? | Yes, {Tanaka Yuki} and I'm 34.",
    ],
    Kind.ADDRESS: [
        "My address is {six four seven First Street, Harbor Valley, Oregon, six one seven, six, six.} | Thanks.",
        "This is Harper Valley National Bank. | Send it to {12 Main Street, Harper Valley.} | "
        "Can you repeat the city? | {Harper Valley.}",
        "The address is {338 Main Street.} That's in {forest ranch, California, 38052.} | The amount? | $99.",
        "Where do you live? | {Flat 3B, 27 Abbey Gardens, Leeds, LS6 2QT.}",
        "What's your postcode? | It's {S W one A, two A A.}",
        "We moved to {1600 West 5th Avenue, apartment 12} last year.",
        "I live on {Maple Drive.} | Is that {Maple?}",
        "my address is {seven seven one main street harper valley oregon nine nine four} thank you",
        "Your address? | {Hauptstraße 12, Berlin.}",
        "It's {221B Baker Street.} | So {221,} right?",
        "The address is {four two Main Street,} | Okay. | {Forest Ranch,} | Mm. | {Oregon.} | How much? | Fifty.",
        "It is {776 Main Street.} The city is {forest ranch,} that's two words, {California,} and the zip is {40253.}",
        "It is {386 Fast Street.} | Okay. And what is the city? | {Hapa Valley, California.}",
        "It is {212 First Street.} You can spell that out, and it's {Forest Ranch, Oregon, 02394.}",
        "It is {663 Main Street, Forest Ranch.} | I did not catch all of that. | {Forest Range.}",
        "Ship it to {1234 Elm, Springfield, Illinois 62704.}",
        "Please write to PO Box {482, Springfield.}",
    ],
    Kind.PASSWORD: [
        "What is your password? | It's {blue sky forty two.} | Thank you.",
        "My password is {Tr0ub4dor,} | Okay. | {capital T, with an exclamation mark.}",
        "What's your mother's maiden name? | {Kowalczyk.} | {Kowalczyk,} thank you.",
        "A security question: what was the name of your first pet? | Hang on. Oh, {Biscuit.}",
        "For security, what city were you born in? | {San Diego.}",
        "And your memorable word? | {Sunflower.} | Sorry, was that {sunflower?}",
        "The password is {correct horse battery staple} and it does not work.",
        "The password I set was {hunter two.}",
        "My PIN is {4471.}",
    ],
    Kind.ACCOUNT: [
        "The IBAN is {GB82 WEST 1234 5698 7654 32.} Thanks.",
        "Pay {NL91 ABNA 0417 1643 00} today.",
        "Your IBAN? | {D E eight nine, three seven oh four, zero zero four four, zero five three two.}",
        "The IBAN is {Golf Bravo 29, November Whiskey Bravo Kilo, 6016 1331 9268 19.}",
        "My IBAN is {GB 82 West 1234 5698 7654 32.}",
        "It's {FR14 2004 1010 0505 0001 3M02 606.}",
        "The IBAN is {I E 29 A I B K 9311 5212 3456 78.} I think.",
    ],
    Kind.PHONE: [
        "It's {880-576-7196,} after 9:30 a.m. and it costs $82.",
        "Your phone number? | {Five five five, oh one nine nine.}",
    ],
    Kind.CARD: ["It's {4111-1111-1111-1111.}", "The card ending in {4471.}"],
    Kind.BIRTHDATE: ["I was born on {March 3, 1985.}"],
    None: [
        "The company is Smart Electric. | We will send your payment to Fossil Gas on Tuesday.",
        "What is the company name? | Wells Fargo. | Thanks a million. Bye.",
        "What is the company name? | John Deere. | Is that Morgan Stanley?",
        "What is the company name? | It's fossil gas. | Can you spell it? | F O S S I L.",
        "I would like to reset my password. | Your password reset link has been sent to your phone. | Great.",
        "My password is not working. | Do you want to reset your password? | Yes please. Friday is fine.",
        "What is your password? | I don't remember.",
        "A checkbook has been sent to your home address. Anything else? | Nope. Lovely.",
        "We should address that on Monday. It is a 5 minute drive down the road.",
        "What's the name of the medication? | Ventolin. | Any history of Crohn's disease? | No, I'm Irish.",
        "What is your favourite colour? | Yellow. | I had an M R I at St. Mary's Hospital.",
        "Which inhaler is it? | Clenil. | Clenil, and Sertraline too? | Codeine.",
        "Hi, this is Barclays. | My name is not on the account.",
    ],
}


@pytest.mark.parametrize(
    ("kind", "script"), [(kind, script) for kind, scripts in SCRIPTS.items() for script in scripts]
)
def test_exactly_the_private_words_are_masked_with_their_kind(kind, script):
    transcript, expected = parse_script(script)
    actual = find_private_words(transcript, RedactionConfig())
    words = transcript.words
    assert [(words[index].text, actual[index]) for index in sorted(actual)] == [
        (words[index].text, kind) for index in sorted(expected)
    ]
    assert redact(redacted := redact(transcript)) == redacted


@pytest.mark.parametrize(
    ("language", "script"),
    [
        ("de", "Gestern hat {Jürgen Schmitt} die Rechnung bezahlt. | Danke, Frau {Weber.}"),
        ("da", "Jeg hedder {Søren Nielsen} og vil gerne have et kort."),
        ("fr", "Bonjour, je voudrais parler à {Camille Dubois.}"),
    ],
)
def test_names_in_other_languages(language, script):
    transcript, expected = parse_script(script)
    assert set(find_private_words(replace(transcript, language=language), RedactionConfig())) == expected


CALL = (
    "Your name? | Ann Lee. | Phone number? | 555 0199. | Card number? | 4111 1111 1111 1111. | Your address? | "
    "12 Main Street, Salem, 97301. | Your file has the reference 883421."
)


@pytest.mark.parametrize(
    ("kinds", "expected"),
    [
        (None, "[NAME] [PHONE] [CARD] [ADDRESS] [NUMBER]"),
        ("Names", "[NAME]"),
        ("phone, addresses", "[PHONE] [ADDRESS] [NUMBER]"),
        (["card"], "[CARD] [NUMBER]"),
    ],
)
def test_only_the_selected_kinds_and_unclassified_numbers_are_masked(kinds, expected):
    redacted = redact(parse_script(CALL)[0], RedactionConfig(parse_kinds(kinds)))
    assert " ".join(re.findall(r"\[\w+\]", redacted.text)) == expected


@pytest.mark.parametrize("kinds", ["nmae", "", []])
def test_an_unknown_or_missing_kind_is_refused(kinds):
    with pytest.raises(UsageError, match=r"`redact_only`.*choose from account, address"):
        parse_kinds(kinds)


@pytest.mark.parametrize(
    ("term", "script"),
    [
        ("project blue falcon", "It is {Project Blue-Falcon's} budget, not a blue one."),
        ("Café Zürich", "Meet at {cafe, um, Zurich.}"),
        ("Unit 47", "In {unit forty seven} today."),
        ("HIV", "An {H I V} test, not a hive."),
        ("Zentrova", "We use {Zentrava} and {Zen Trova.}"),
    ],
)
def test_terms_match_in_any_written_form(term, script):
    transcript, expected = parse_script(script)
    assert find_private_words(transcript, RedactionConfig(frozenset(), (term,))) == dict.fromkeys(expected)


def set_alternatives(transcript, text, alternatives, confidence=0.5):
    def update_word(word):
        return replace(word, confidence=confidence, alternatives=alternatives) if word.text == text else word

    return replace(
        transcript, turns=tuple(replace(turn, words=tuple(map(update_word, turn.words))) for turn in transcript.turns)
    )


@pytest.mark.parametrize(
    ("script", "text", "alternatives"),
    [
        ("My name is {Mary.} | I will note that, {merry.}", "merry.", ("Mary.",)),
        ("I told {you} that the parcel was late.", "you", ("Lee",)),
        ("My game is {rose bush.}", "game", ("name",)),
        ("It is {five five three zero nine fine.}", "fine.", ("five.",)),
    ],
)
def test_a_misrecognized_value_or_cue_is_found_in_the_alternatives(script, text, alternatives):
    transcript, expected = parse_script(script)
    assert set(find_private_words(set_alternatives(transcript, text, alternatives), RedactionConfig())) == expected


def test_an_alternative_that_could_be_a_name_is_removed():
    transcript = set_alternatives(parse_script("I said so to marry.")[0], "marry.", ("Murray.", "carry."), 0.95)
    assert redact(transcript).words[-1].alternatives == ("carry.",)


def test_named_speakers_become_numbers_and_their_names_are_masked():
    transcript, _ = parse_script("The file of sunny is here. | Good. | Yes.")
    labels = ["Sunny Okafor", "Speaker 1", "agent"]
    turns = tuple(replace(turn, speaker=label) for turn, label in zip(transcript.turns, labels, strict=True))
    named = replace(transcript, turns=turns, speakers=tuple(Speaker(label, "agent") for label in labels))
    redacted = redact(named)
    assert [turn.speaker for turn in redacted.turns] == ["Speaker 2", "Speaker 1", "agent"]
    assert [speaker.name for speaker in redacted.speakers] == ["Speaker 2", "Speaker 1", "agent"]
    assert (
        redacted.text
        == redact_words(transcript, known_names=labels[:1]).text
        == "The file of [NAME] is here. Good. Yes."
    )
    assert redact(named, RedactionConfig(frozenset({Kind.PHONE}))).speakers == named.speakers


def test_background_speech_does_not_separate_a_question_from_its_answer():
    transcript, _ = parse_script("What is your password? | Blue sky.")
    background = Turn(BACKGROUND, 1.5, 1.6, (Word("Lunch", 1.5, 1.55), Word("time.", 1.55, 1.6)))
    transcript = replace(transcript, turns=(transcript.turns[0], background, transcript.turns[1]))
    assert redact(transcript).text == "What is your password? Lunch time. [PASSWORD]."


@pytest.mark.parametrize(
    "script", ["It is {five five}", "It was {March 4th}", "My email is {blue sky}", "It costs $40"]
)
def test_an_ongoing_conversation_masks_what_may_become_private(script):
    transcript, expected = parse_script(script)
    assert set(find_private_words(transcript, RedactionConfig(), is_ongoing=True)) == expected
    assert not find_private_words(transcript, RedactionConfig())


def test_a_missing_model_is_an_error_only_when_names_are_masked(monkeypatch, tmp_path):
    monkeypatch.setenv(DIRECTORY_VARIABLE, str(tmp_path))
    transcript, _ = parse_script(CALL)
    assert "[CARD]" in redact(transcript, RedactionConfig(frozenset(Kind) - {Kind.NAME})).text
    with pytest.raises(ModelError, match=DIRECTORY_VARIABLE):
        redact(transcript)
