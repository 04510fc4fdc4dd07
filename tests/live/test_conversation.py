import json

import pytest

from rolecall import Word
from rolecall.live import Final, Revision, serialize_event
from rolecall.live.clustering import SpeakerVote
from rolecall.live.conversation import LiveConversation
from rolecall.live.speakers import SpeakerRun
from rolecall.pipeline.config import PipelineConfig
from rolecall.pipeline.options import Options

GREETING = "Thank you for calling the bank. How can I help you today?"
REQUEST = "Hi, I lost my debit card, and I would like to get a new one."


class Dialogue:
    """Adds turns of text to a conversation, one second for each word."""

    def __init__(self, **options):
        self.conversation = LiveConversation(PipelineConfig.load(Options(**options), ""))
        self.votes, self.seconds = [], 0

    def add_turn(self, speaker, text, channel=0):
        words = tuple(Word(word, start, start + 0.9) for start, word in enumerate(text.split(), self.seconds))
        self.seconds += len(words)
        self.votes.append(SpeakerVote(1.0, speaker))
        return self.conversation.add_turns(channel, [(SpeakerRun([self.votes[-1]], None), words)], "en")


def describe_events(events):
    return [(type(event), event.index, event.label) for event in events]


def test_roles_are_revised_when_the_second_speaker_shows_the_domain():
    dialogue = Dialogue()
    assert describe_events(dialogue.add_turn(1, GREETING)) == [(Final, 0, "Speaker 1")]
    revision, final = dialogue.add_turn(2, REQUEST)
    assert describe_events([revision, final]) == [
        (Revision, 0, "Speaker 1 (agent)"),
        (Final, 1, "Speaker 2 (customer)"),
    ]
    assert revision.turn.text == GREETING
    assert describe_events(dialogue.add_turn(1, "Okay.")) == [(Final, 2, "Speaker 1 (agent)")]


def test_a_turn_follows_its_reclustered_segments():
    dialogue = Dialogue(roles="none")
    dialogue.add_turn(1, GREETING)
    dialogue.add_turn(1, "Hi.")
    dialogue.votes[1].speaker = 2
    assert describe_events(dialogue.add_turn(2, REQUEST)) == [(Revision, 1, "Speaker 2"), (Final, 2, "Speaker 2")]
    transcript = dialogue.conversation.build_transcript("call", 30, "en")
    assert [turn.speaker for turn in transcript.turns] == ["Speaker 1", "Speaker 2", "Speaker 2"]


def test_channel_roles_apply_from_the_first_turn():
    assert Dialogue(channel_roles="host,guest").add_turn(1, "Hello.", channel=1)[0].turn.role == "guest"


def test_clean_style_skips_a_turn_of_fillers():
    dialogue = Dialogue(style="clean", roles="none")
    assert dialogue.add_turn(1, "Um, uh.") == []
    (final,) = dialogue.add_turn(1, "it costs um twenty five dollars.")
    assert (final.index, final.turn.text) == (0, "It costs $25.")


@pytest.mark.parametrize(
    ("question", "parts", "private_words"),
    [
        ("What is your card number?", ["It is four", "nine two", "seven seven one."], "four nine two seven 4 9 2 7"),
        ("And your date of birth?", ["March", "the fourth,", "1982."], "march fourth 1982"),
        ("What is your e-mail address?", ["It is blue sky", "runner at gmail dot com."], "blue sky runner gmail"),
        ("May I have your name?", ["It is Patricia", "Okonkwo."], "patricia okonkwo"),
    ],
)
def test_no_event_has_any_part_of_a_private_value(question, parts, private_words):
    dialogue = Dialogue(redact=True)
    events = dialogue.add_turn(1, GREETING) + dialogue.add_turn(2, REQUEST) + dialogue.add_turn(1, question)
    events += [event for part in parts for event in dialogue.add_turn(2, part)]
    assert events[0].turn.text == GREETING
    sent = json.dumps([serialize_event(event)["text"] for event in events]).lower()
    assert [word for word in private_words.split() if word in sent] == []
    assert dialogue.conversation.build_transcript("call", 60, "en").is_redacted
