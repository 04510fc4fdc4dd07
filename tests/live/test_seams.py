import pytest

from rolecall import Word
from rolecall.live.decoding import select_new_words


@pytest.mark.parametrize(
    ("starts", "expected"),
    [
        ({"the": 2.5, "desk": 2.75, "How": 3.25}, ["How"]),
        ({"the": 2.5, "Desk.": 3.0, "How": 3.25}, ["How"]),
        ({"desk": 2.5, "How": 2.75, "can": 3.25}, ["How", "can"]),
        ({"the": 2.5, "disk": 2.75, "How": 3.25}, ["How"]),
        ({"desk": 2.75, "Desk": 3.0, "How": 3.25}, ["Desk", "How"]),
        ({"disk": 2.75, "Desk": 5.0}, ["Desk"]),
    ],
    ids=["same times", "late", "early", "other word", "said twice", "said again later"],
)
def test_word_at_the_seam_is_neither_doubled_nor_lost(starts, expected):
    words = [Word(text, start, start + 0.25) for text, start in starts.items()]
    selected = select_new_words(words, 3.0, 9.0, Word("desk.", 2.7, 3.0))
    assert [word.text for word in selected] == expected
    assert all(3.0 <= word.start < word.end for word in selected)
