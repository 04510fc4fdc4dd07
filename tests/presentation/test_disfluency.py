import pytest

from rolecall.presentation import format_text, format_transcript
from rolecall.presentation.disfluency import is_backchannel
from rolecall.transcript import Transcript, Turn, Word


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Um, I I lost my, uh, card.", "I lost my card."),
        ("Uh no, that's it.", "No, that's it."),
        ("Well, um, the the th- thing broke, uh.", "Well, the thing broke."),
        ("Can you can you repeat that?", "Can you repeat that?"),
        ("It it hurts.", "It hurts."),
        ("My phone is eight eight zero, uh, five seven six seven one nine six.", "My phone is 880-576-7196."),
    ],
)
def test_clean_style_drops_fillers_and_repeats(text, expected):
    assert format_text(text, style="clean") == expected
    assert format_text(text, numbers="spoken") == text


@pytest.mark.parametrize(
    "text",
    [
        "Mm-hmm.",
        "Mm.",
        "Uh huh, uh-uh.",
        "I went to the ER with a 5 mm stone.",
        "Thank you, you too. Bye bye.",
        "I had had a very very bad day in Walla Walla.",
        "I know. I know.",
        "It is two two, then B B.",
        "It is [NAME] [NAME].",
    ],
)
def test_clean_style_keeps_what_has_meaning(text):
    assert format_text(text, style="clean") == text


def test_clean_style_updates_the_turns():
    hello = Word("Hello.", 2.5, 3.0)
    turns = (
        Turn("A", 0.0, 1.0, (Word("Um.", 0.0, 1.0),)),
        Turn("B", 2.0, 3.0, (Word("Uh,", 2.0, 2.5), hello)),
        Turn("A", 4.0, 5.0, ()),
    )
    cleaned = format_transcript(Transcript("call", 5.0, turns, ()), style="clean")
    assert cleaned.turns == (Turn("B", 2.5, 3.0, (hello,)), turns[2])


def test_backchannels():
    assert all(is_backchannel(text.split()) for text in ["Mm-hmm.", "Uh huh.", "Oh, okay.", "All right.", "I see."])
    assert not any(is_backchannel(text.split()) for text in ["", "Um", "No.", "Yes, I do.", "Bright."])
