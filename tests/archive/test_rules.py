import pytest

from rolecall.archive import EXAMPLE_RULES, Rule, check_rules, parse_rules, read_rules
from rolecall.errors import FormatError
from tests.archive.helpers import create_transcript

CALL = create_transcript(
    (2, "agent", "Hello, this is Harbor Valley National Bank."),
    (10, "customer", "I want to cancel my account."),
    (20, "agent", "I'm sorry to hear that. I guarantee $50."),
    (50, "agent", "Thank you for calling."),
)


@pytest.mark.parametrize(
    ("arguments", "outcome", "time"),
    [
        ({"says": "Harper Valley", "within_first": 5}, "passed", 3.5),
        ({"says": "thank you for calling", "within_first": 5}, "failed", 50),
        ({"says": ["goodbye", "thank you for calling"], "within_last": 10}, "passed", 50),
        ({"says": "hello", "within_last": 10}, "failed", 2),
        ({"says": "good morning", "within_first": 5}, "failed", 2),
        ({"says": "goodbye", "within_last": 10}, "failed", 50),
        ({"says": "cancel"}, "failed", 2),
        ({"says": "cancel", "role": None}, "passed", 11.5),
        ({"says": "hello", "role": "doctor"}, "not applicable", None),
        ({"says": "I am sorry", "after": "cancel", "within": 10}, "passed", 20),
        ({"says": "I am sorry", "after": "cancel", "within": 5}, "failed", 20),
        ({"says": "are you sure", "after": "cancel"}, "failed", 20),
        ({"says": "hello", "after": "cancel"}, "failed", 2),
        ({"says": "sorry", "after": "cancel", "after_role": "agent"}, "not applicable", None),
        ({"never_says": "guarantee fifty dollars"}, "failed", 23),
        ({"never_says": "I guarantee", "within_first": 10}, "passed", None),
        ({"never_says": "cancel"}, "passed", None),
    ],
)
def test_verdicts(arguments, outcome, time):
    (verdict,) = check_rules(CALL, [Rule("rule", **{"role": "Agent"} | arguments)])
    assert (verdict.outcome, verdict.time) == (outcome, time)


@pytest.mark.parametrize(
    ("phrase", "said", "outcome"),
    [
        ("Harper Valley National Bank", "Happy<0.4> Valley National Bank", "passed"),
        ("Harper Valley National Bank", "Papovali<0.5> National Bank", "passed"),
        ("Harper Valley National Bank", "First<0.5> National Bank", "failed"),
        ("Harper Valley National Bank", "Hidden Valley National Bank", "failed"),
        ("how can I help you", "how could<0.97:can> help you", "passed"),
        ("have a great day", "have a a great day", "passed"),
        ("anything else I can help you with", "anything else that I can, um, help you with", "passed"),
        ("thank you for calling", "thank you for for calling", "passed"),
        ("thank you for calling", "thank you for waiting", "failed"),
        ("thank you for calling", "thank you for holding", "failed"),
        ("thank you for calling", "thank you", "failed"),
        ("this call is being recorded", "this call is not<0.4> being recorded", "failed"),
        ("this call is being recorded", "this call isn't being recorded", "failed"),
        ("the fee is $15 a month", "the fee is $16<0.4> a month", "failed"),
    ],
)
def test_recognition_errors_are_tolerated_and_other_words_are_not(phrase, said, outcome):
    assert check_rules(create_transcript((0, "agent", said)), [Rule("rule", says=phrase)])[0].outcome == outcome


@pytest.mark.parametrize(("confidence", "outcome"), [(0.6, "failed"), (0.95, "passed")])
def test_only_a_probable_alternative_is_a_violation(confidence, outcome):
    transcript = create_transcript((0, "agent", f"You get a refill<{confidence}:refund>"))
    assert check_rules(transcript, [Rule("rule", never_says="refund")])[0].outcome == outcome


@pytest.mark.parametrize(
    "content",
    [
        b'[[rule]]\nname = "A"\nnever_says = ["can\'t"]\nwithin_first = 120\n',
        b'\xef\xbb\xbf[[Rules]]\r\nName = "A"\r\nnever-says = "can\'t"\r\nwithin_first = "2 min"',
        "[[rule]]\nname = \u201cA\u201d\nnever_says = [\u201ccan\u2019t\u201d]\nwithin_first = 120".encode("cp1252"),
        '[[rule]]\nname = "A"\nnever_says = ["can\'t"]\nwithin_first = 120.0\n'.encode("utf-16"),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    (path := tmp_path / "rules.toml").write_bytes(content)
    assert read_rules(path) == (Rule("A", never_says=("can't",), within_first=120),)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("says = [hello]", 5, "not valid TOML"),
        ('says = "hello\nrole = "agent"', 5, "a quotation mark is not closed"),
        ('says = "a"\nsays = "b"\n', 6, "a key is repeated"),
        ('says = "a"\nwithin_frist = 5', 6, 'did you mean "within_first"'),
        ('name = "B"', 4, "the rule has no phrase"),
        ("says = []", 5, "one or more phrases"),
        ("says = [1]", 5, "one or more phrases"),
        ('says = ["a", "?"]', 5, "has no word"),
        ('says = "a"\nnever_says = "b"', 6, "not both"),
        ('says = "a"\nwithin = 5', 6, 'needs "after"'),
        ('says = "a"\nwithin_last = -5', 6, "positive number"),
        ('says = "a"\nwithin_last = 0', 6, "positive number"),
        ('says = "a"\nwithin_last = true', 6, "positive number"),
        ('says = "a"\nrole = ["agent"]', 6, "one name"),
        ('says = "a"\nname = "A"', 6, "another rule is named"),
        ('says = "a"\n[greeting]\nsays = "b"', 6, "begin each rule with"),
        ('says = "a"\n[rule]\nsays = "b"', 6, "two brackets"),
    ],
)
def test_a_malformed_file_gets_its_line_and_cause(text, line, cause):
    with pytest.raises(FormatError, match=f"^rules.toml, line {line}: .*{cause}"):
        parse_rules(f'[[rule]]\nname = "A"\nsays = "hello"\n[[rule]]\n{text}', "rules.toml")


def test_a_file_needs_a_rule():
    with pytest.raises(FormatError, match="line 1: no rules"):
        parse_rules("# nothing yet")
    assert len(parse_rules(EXAMPLE_RULES)) == 2
