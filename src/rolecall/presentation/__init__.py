"""The written form of a transcript: numbers, spelled letters and disfluencies."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from rolecall.errors import UsageError
from rolecall.presentation.rewriting import Rule, apply_rules
from rolecall.transcript import Transcript, Turn, Word

NUMBER_FORMS = ("digits", "spoken")
STYLES = ("verbatim", "clean")


def check_text_options(numbers: str, style: str) -> None:
    """Raise `UsageError` unless `numbers` is one of NUMBER_FORMS and `style` is one of STYLES."""
    for name, value, choices in (("numbers", numbers, NUMBER_FORMS), ("style", style, STYLES)):
        if value not in choices:
            raise UsageError(f"`{name}` {value!r} is not one of {', '.join(choices)}")


def format_transcript(transcript: Transcript, *, numbers: str | None = "digits", style: str = "verbatim") -> Transcript:
    """Return `transcript` with its numbers in one form. A transcript in a language other than English is unchanged.

    Args:
        numbers: "digits" writes "$82" and "9:30 a.m.", each value as one word that spans the words it replaces.
            "spoken" spells out numerals. None leaves them as they are.
        style: "clean" drops fillers and repeats, and the turns that have nothing else.
    """
    check_text_options("digits" if numbers is None else numbers, style)
    rules = _load_rules(numbers) if numbers else ()
    if not (transcript.language or "en").startswith("en"):
        return transcript
    turns: list[Turn] = []
    for turn in transcript.turns:
        if style == "clean" and turn.words and not (turn := _clean_turn(turn)).words:
            continue
        previous_turn = turns[-1].text if turns else ""
        turns.append(replace(turn, words=apply_rules(turn.words, rules, previous_turn)))
    return replace(transcript, turns=tuple(turns))


def format_text(text: str, *, numbers: str = "digits", style: str = "verbatim") -> str:
    """Like `format_transcript`, for one turn of English `text`."""
    turn = Turn("", 0.0, 0.0, tuple(Word(word, 0.0, 0.0) for word in text.split()))
    return format_transcript(Transcript("", 0.0, (turn,), ()), numbers=numbers, style=style).text


def _clean_turn(turn: Turn) -> Turn:
    """Remove disfluencies. A bound of `turn` that was a word's follows the words; a user's own bound stays."""
    from rolecall.presentation.disfluency import remove_disfluencies

    words = remove_disfluencies(turn.words)
    start = words[0].start if words and turn.start == turn.words[0].start else turn.start
    end = words[-1].end if words and turn.end == turn.words[-1].end else turn.end
    return replace(turn, start=start, end=end, words=words)


@cache
def _load_rules(numbers: str) -> Sequence[Rule]:
    """Return the rules in order of precedence. They are compiled on first use, which takes about 0.1 s."""
    from rolecall.presentation import dates, identifiers, quantities, verbalization

    if numbers == "spoken":
        return verbalization.spell_time, verbalization.spell_numeral
    return (
        dates.format_time,
        dates.format_meridiem,
        dates.format_full_hour,
        dates.format_ordinal_day,
        dates.format_cardinal_day,
        dates.format_year,
        dates.format_time_without_meridiem,
        identifiers.format_postcode,
        identifiers.format_dotted_phone_number,
        identifiers.format_conventional_number,
        identifiers.format_digit_string,
        identifiers.format_spelling,
        quantities.format_money,
        quantities.format_percentage,
        quantities.format_cardinal,
    )
