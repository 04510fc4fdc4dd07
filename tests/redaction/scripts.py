"""Scripts of conversations: a bar starts the other speaker's turn, and braces enclose private words."""

from rolecall.transcript import Transcript, Turn, Word


def parse_script(script):
    """Return the transcript of `script`, and the indices of the words in braces."""
    turns, sensitive = [], set()
    index, in_braces = 0, False
    for turn_index, text in enumerate(script.split("|")):
        words = []
        for word in text.split():
            in_braces = in_braces or "{" in word
            if in_braces:
                sensitive.add(index)
            in_braces = in_braces and "}" not in word
            words.append(Word(word.replace("{", "").replace("}", ""), 0.4 * index, 0.4 * (index + 1)))
            index += 1
        turns.append(Turn(f"Speaker {1 + turn_index % 2}", words[0].start, words[-1].end, tuple(words)))
    return Transcript("call", turns[-1].end, tuple(turns), ()), sensitive
