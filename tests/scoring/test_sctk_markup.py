"""SCTK's markup in STM and CTM, against sclite and brute force."""

import re
import shutil
import subprocess
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein

from rolecall.errors import FormatError
from rolecall.formats import read_segments
from rolecall.scoring import WordErrors
from rolecall.scoring.report import score
from rolecall.scoring.resolution import choose_alternatives
from rolecall.transcript import Segment

IGNORE = "IGNORE_TIME_SEGMENT_IN_SCORING"
ALTERNATION = "* <ALT_BEGIN>,1 sky,* <ALT>,1 blue,* <ALT_END>"
CASES = [
    (["A s 0 9 red (blue) green"], "0 red,2 green", WordErrors(0, 0, 0, 3)),
    (["A s 0 9 red (blue) green"], "0 red,1 blue,2 green", WordErrors(0, 0, 0, 3)),
    (["A s 0 9 red (blue) green"], "0 red,1 sky,2 green", WordErrors(1, 0, 0, 3)),
    (["A s 0 9 red { blue / @ } green"], "0 red,2 green", WordErrors(0, 0, 0, 2)),
    (["A s 0 9 red { blue / @ } green"], "0 red,1 sky,2 green", WordErrors(0, 0, 1, 2)),
    (["A s 0 9 red { blue sea / pink } green"], "0 red,1 blue,2 green", WordErrors(0, 1, 0, 4)),
    (["A s 0 9 red { pink / { sea / sky } } green"], "0 red,1 sky,2 green", WordErrors(0, 0, 0, 3)),
    (["A s 0 9 red blue green"], f"0 red,{ALTERNATION},2 green,3 (well)", WordErrors(0, 0, 0, 4)),
    (["A s 0 1 red", f"A s 2 4 {IGNORE}", "A s 5 6 green"], "0 red,1.5 a,3 b,3.95 c,5 green", WordErrors(0, 0, 1, 2)),
    (["A s 0 1 red", "A inter_segment_gap 1 5", "A s 5 6 green"], "0 red,3 sky,5 green", WordErrors(0, 0, 1, 2)),
    (["A s 0 1 red", f"A s 1 4 {IGNORE}", "B t 0 9 green sea"], "0 red,2 a,7 b,B 2 green", WordErrors(0, 1, 0, 3)),
]


def write_files(directory, stm_lines, ctm_words):
    lines = []
    for word in ctm_words.split(","):
        channel, start, text = ["A", *word.split()][-3:]
        lines.append(f"f {channel} {start} {'*' if start == '*' else 0.2} {text}\n")
    (directory / "r.stm").write_text("".join(f"f {line}\n" for line in stm_lines))
    (directory / "h.ctm").write_text("".join(lines))
    return directory / "r.stm", directory / "h.ctm"


@pytest.mark.parametrize(("stm_lines", "ctm_words", "expected"), CASES)
def test_markup_is_scored(tmp_path, stm_lines, ctm_words, expected):
    assert score(*map(read_segments, write_files(tmp_path, stm_lines, ctm_words))).wer == expected


@pytest.mark.skipif(not shutil.which("sctk"), reason="needs Debian's sctk")
@pytest.mark.parametrize(("stm_lines", "ctm_words", "expected"), CASES)
def test_expected_counts_are_those_of_sclite(tmp_path, stm_lines, ctm_words, expected):
    reference, hypothesis = write_files(tmp_path, stm_lines, ctm_words)
    command = ["sctk", "sclite", "-r", reference, "stm", "-h", hypothesis, "ctm", "-D", "-o", "pralign", "stdout"]
    rows = re.findall(r"#I\) (\d+) (\d+) (\d+) (\d+)", subprocess.check_output(command, text=True))
    correct, substitutions, deletions, insertions = (sum(map(int, column)) for column in zip(*rows, strict=True))
    assert WordErrors(substitutions, deletions, insertions, correct + substitutions + deletions) == expected


def test_ignored_region_applies_to_turns_and_to_der(tmp_path):
    reference, _ = write_files(tmp_path, ["A s 0 2 red sky", f"A s 2 4 {IGNORE}", "A s 4 5 green"], "0 red")
    report = score(read_segments(reference), [Segment("f", "x", "red sky an advert green", 0, 5)])
    assert (report.wer, report.der.rate) == (WordErrors(length=3), 0)


def test_other_commands_read_the_first_alternative(tmp_path):
    paths = write_files(tmp_path, ["A s 0 9 {it's/it is} { @ / so } 1/2"], f"0.6 red,{ALTERNATION}")
    assert [read_segments(path)[0].text for path in paths] == ["it's 1/2", "red sky"]


@pytest.mark.parametrize(("stm_text", "ctm_words"), [("{ a / b", "0 a"), ("a", "* <ALT_BEGIN>,0 a"), ("a", "* <ALT>")])
def test_unbalanced_alternation_is_rejected(tmp_path, stm_text, ctm_words):
    with pytest.raises(FormatError, match=r"line \d: .*alternation"):
        list(map(read_segments, write_files(tmp_path, [f"A s 0 9 {stm_text}"], ctm_words)))


@settings(deadline=None)
@given(
    st.lists(st.lists(st.tuples(st.text("abc", max_size=3), st.integers(0, 1)), min_size=1, max_size=3), max_size=4),
    st.text("abc", max_size=7),
)
def test_chosen_alternatives_are_optimal(slots, target):
    def compute_cost(options):
        distance = Levenshtein.distance("".join(text for text, _ in options), target, weights=(3, 3, 4))
        return distance + 2 * sum(omitted_count for _, omitted_count in options)

    chosen = [slot[index] for slot, index in zip(slots, choose_alternatives(slots, target), strict=True)]
    assert compute_cost(chosen) == min(map(compute_cost, product(*slots)))
