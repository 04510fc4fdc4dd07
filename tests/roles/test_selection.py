from dataclasses import replace

import pytest

from corpora.loaders import load_conversations
from rolecall.formats import read_segments
from rolecall.roles import assign_roles, choose_pack

# Model-written for these tests.
VISIT = """d: What brings you in today?
p: I've had a pain in my stomach for three days and I've been throwing up.
d: Any fever or diarrhea? Are you taking any medication?
p: No, but it hurts more after I eat."""
CHAT = """x: We finally painted the kitchen over the weekend.
y: Oh nice, what colour did you go with in the end?
x: Green. The kids hate it, but I think it looks great.
y: Ha, mine hate everything. We should come round and see it sometime."""
INTERVIEW = """x: Welcome to the podcast. You've spent ten years studying whales. What drew you to them?
y: I saw one as a child, and I suppose I never got over it.
x: And what do most people get wrong about them?
y: They think of the ocean as silent, when really it's full of song."""
GERMAN = """x: Guten Tag, Kundenservice, wie kann ich Ihnen helfen?
y: Hallo, ich habe ein Problem mit meiner Rechnung und möchte mein Geld zurück."""


def test_a_pack_is_chosen_with_or_without_speakers(call, parse_turns):
    assert choose_pack(call).name == "service"
    assert choose_pack([replace(turn, speaker="") for turn in call]).name == "service"
    assert choose_pack(parse_turns(VISIT)).name == "clinical"


@pytest.mark.parametrize("script", [CHAT, INTERVIEW, GERMAN])
def test_out_of_domain_conversations_get_no_pack(parse_turns, script):
    assert choose_pack(parse_turns(script)) is None


def test_a_monologue_gets_no_pack(call):
    assert choose_pack([turn for turn in call if turn.speaker == "a"]) is None


def test_real_calls_and_held_out_conversations_get_their_pack(corpora):
    cases = [
        ("service", turns)
        for turns in [*load_conversations("spokenwoz"), read_segments(corpora / "harper-valley/call.seglst.json")]
    ]
    cases += [("clinical", turns) for turns in load_conversations("text/primock57/test")]
    for name, turns in cases:
        pack = choose_pack(turns)
        assert pack.name == name
        assert list(assign_roles(turns, pack).roles) == [turn.role for turn in turns]
    assert {choose_pack(turns).name for turns in load_conversations("text/ami/test")[:4]} == {"meeting"}


def test_audiobooks_with_two_speaker_labels_get_no_pack(corpora):
    for turns in load_conversations("librispeech-test"):
        assert choose_pack([replace(turn, speaker="xy"[index % 2]) for index, turn in enumerate(turns)]) is None
