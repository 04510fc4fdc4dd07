import pytest

from corpora.radio import generate_radio_turns
from rolecall.roles import load_pack
from rolecall.roles.training import train_pack
from rolecall.transcript import Segment

# Model-written for these tests, and in no pack's training text.
CALL = """\
a: Hillside Garden Centre, you're speaking to Noor. How can I help you?
c: Hi, I bought a lawn mower from you last week and it won't start.
a: I'm sorry to hear that. Do you have your order number?
c: I can't find it, but I paid with my card. I'd like to get it replaced.
a: No problem, I'll look it up for you. Can I take your surname, please?
c: It's Hall. Do I need to bring it in myself?
a: We can collect it on Monday. Is there anything else I can help you with?
c: No, that's great, thank you."""


@pytest.fixture(scope="session")
def parse_turns():
    def parse(script, session="session"):
        return [Segment(session, *line.strip().split(": ", 1)) for line in script.strip().splitlines()]

    return parse


@pytest.fixture
def call(parse_turns):
    return parse_turns(CALL)


@pytest.fixture(scope="session")
def service():
    return load_pack("service")


@pytest.fixture(scope="session")
def radio_pack():
    return train_pack("radio", [generate_radio_turns(str(seed), 400) for seed in range(6)])
