"""Model-written training dialogues for the built-in packs, and augmentation of typed text to resemble speech."""

import random
import re
from dataclasses import replace
from pathlib import Path

from rolecall.transcript import Segment

_WRITTEN_ROLES = {"service": {"A": "agent", "C": "customer"}, "clinical": {"D": "doctor", "P": "patient"}, "other": {}}
_OPENERS = ("Okay,", "Okay, so", "So,", "Um,", "Uh,", "Yeah,", "Yes,", "Well,", "All right,", "Right,", "Oh,", "And")
_FILLERS = ("uh,", "um,", "uh,", "um,", "like,", "you know,", "just", "actually", "I mean,")
_BACKCHANNELS = (
    "Okay.",
    "Mm-hmm.",
    "Yeah.",
    "Yes.",
    "Right.",
    "Uh-huh.",
    "All right.",
    "Sure.",
    "Thank you.",
    "Sorry?",
)
_CONTRACTIONS = {
    "I am": "I'm",
    "I would": "I'd",
    "I will": "I'll",
    "I have": "I've",
    "do not": "don't",
    "cannot": "can't",
    "It is": "It's",
    "That is": "That's",
    "What is": "What's",
    "There is": "There's",
    "going to": "gonna",
    "want to": "wanna",
}


def load_written_dialogues(domain):
    """Load the model-written conversations of `domain`: "service", "clinical" or "other"."""
    _, *blocks = (Path(__file__).with_name("written") / f"{domain}.txt").read_text().strip().split("\n\n")
    return [
        [
            Segment(f"{domain}{index}", line[0], line[3:], role=_WRITTEN_ROLES[domain].get(line[0]))
            for line in block.splitlines()
        ]
        for index, block in enumerate(blocks)
    ]


def add_disfluencies(turns, seed=0):
    """Insert fillers, repetitions and backchannels, and delete words, at the same rate for every role."""
    rng = random.Random(f"{turns[0].session} {seed}")
    disfluency_rate = rng.uniform(0, 0.1)
    result = []
    for turn in turns:
        listener = next((other for other in turns if other.speaker != turn.speaker), None)
        sentences = re.split(r"(?<=[.?!]) ", turn.text) if rng.random() < 0.35 else [turn.text]
        for sentence in sentences:
            result.append(replace(turn, text=_perturb_text(sentence, disfluency_rate, rng)))
            if listener and rng.random() < disfluency_rate * 2:
                result.append(replace(listener, text=rng.choice(_BACKCHANNELS)))
    return result


def _perturb_text(text, disfluency_rate, rng):
    for full, short in _CONTRACTIONS.items():
        if rng.random() < 0.5:
            text = text.replace(full, short) if full in text else text.replace(short, full)
    words = [rng.choice(_OPENERS)] if rng.random() < disfluency_rate * 5 else []
    for word in text.split():
        if rng.random() < disfluency_rate:
            words.append(rng.choice((*_FILLERS, word, word, word)))
        if rng.random() > disfluency_rate / 2:
            words.append(word)
    return " ".join(words)
