"""Air-traffic radio text from a model-written grammar, which is more predictable than real radio."""

import random

from rolecall.transcript import Segment

_DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "niner"]
_LETTERS = (
    *("alfa", "bravo", "charlie", "delta", "echo", "foxtrot", "golf", "hotel"),
    *("india", "juliett", "kilo", "lima", "mike", "papa", "romeo", "tango"),
)
_AIRLINES = (
    *("speedbird", "lufthansa", "ryanair", "shamrock", "easy", "finnair", "swiss", "austrian"),
    *("wizz", "skytravel", "transavia", "iberia"),
)
_FIXES = (
    *("balko", "nerdu", "lomki", "rapet", "gosek", "tusin", "vemut", "odlev"),
    *("artup", "pepik", "benek", "lanux", "dobil", "sogna"),
)
_UNITS = ("tower", "ground", "praha radar", "vienna approach", "munich control", "departure")
TERMS = (*_AIRLINES, *_FIXES, "alfa", "juliett", "niner", "praha", "QNH", "ILS", "wilco", "squawk", "squawking")
"""The words that a user would list as a vocabulary."""
# What the controller says, and what the pilot reads back.
_EXCHANGES = (
    ("climb flight level {three}", "climbing flight level {three}"),
    ("descend flight level {three}", "descending level {three}"),
    ("descend altitude {one} thousand feet QNH one zero {two}", "down to {one} thousand QNH one zero {two}"),
    ("turn {side} heading {three}", "{side} heading {three}"),
    ("proceed direct {fix}", "direct to {fix}"),
    ("contact {unit} one {two} decimal {one}", "{unit} one {two} decimal {one} good bye"),
    ("squawk {two} {two}", "squawking {two} {two}"),
    ("reduce speed {three} knots", "speed {three}"),
    ("runway {two} line up and wait", "lining up runway {two}"),
    ("wind {three} degrees {one} knots runway {two} cleared to land", "cleared to land runway {two}"),
    ("runway {two} cleared for takeoff", "cleared for takeoff {two}"),
    ("taxi to holding point {letter} via {letter2}", "holding point {letter} via {letter2}"),
    ("cleared ILS approach runway {two} report established", "cleared ILS {two} wilco"),
    ("vacate {side} via {letter}", "vacating via {letter}"),
    ("radar contact expect vectors after {fix}", "roger vectors after {fix}"),
    ("caution wake turbulence traffic {one} miles ahead", "traffic in sight"),
    ("push back and start up approved", "push and start approved"),
    ("say again your request", "request higher due to weather"),
)


def generate_radio_turns(seed, word_count):
    """Return alternating controller and pilot turns that total at least `word_count` words."""
    rng = random.Random(seed)
    turns = []
    while sum(len(turn.text.split()) for turn in turns) < word_count:
        flight = f"{rng.choice(_AIRLINES)} {_choose_words(rng, _DIGITS, rng.randint(1, 3))} "
        flight += _choose_words(rng, _LETTERS, rng.randint(0, 2))
        slots = {name: _choose_words(rng, _DIGITS, count) for count, name in enumerate(("one", "two", "three"), 1)}
        slots |= {"letter": rng.choice(_LETTERS), "letter2": rng.choice(_LETTERS), "fix": rng.choice(_FIXES)}
        slots |= {"side": rng.choice(("left", "right")), "unit": rng.choice(_UNITS)}
        instructions, readbacks = zip(*rng.sample(_EXCHANGES, rng.randint(1, 2)), strict=True)
        for role, parts in (("controller", (flight, *instructions)), ("pilot", (*readbacks, flight))):
            turns.append(Segment(seed, role, " ".join(" ".join(parts).format(**slots).split()), role=role))
    return turns


def _choose_words(rng, choices, count):
    return " ".join(rng.choices(choices, k=count))
