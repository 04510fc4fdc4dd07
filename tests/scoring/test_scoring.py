import json
from dataclasses import astuple, replace

import pytest
import typer
from hypothesis import given, settings
from hypothesis import strategies as st
from pyannote.core import Annotation, Timeline
from pyannote.core import Segment as Span
from pyannote.metrics.diarization import DiarizationErrorRate
from pyannote.metrics.identification import IdentificationErrorRate
from typer.testing import CliRunner

from rolecall.cli import score as command
from rolecall.errors import FormatError
from rolecall.formats.seglst import render_segments
from rolecall.scoring import WordErrors, normalize_words, word_errors
from rolecall.scoring.normalization import normalize_english
from rolecall.scoring.report import score
from rolecall.scoring.roles import RoleErrors
from rolecall.scoring.speakers import DiarizationErrors, count_diarization_errors
from rolecall.transcript import Segment

NORMALIZER_WORDS = """it's he'd been got someone's car here colour, Main St. Dr Smith twenty five, one oh o
hundred a and or half point dollars cents per cent um mm 7 3:30 $5 p m p.m.
o'clock second can't well-known so... café 's"""
CALL = [
    Segment("call", "A", "how can I help", 0, 4, "agent"),
    Segment("call", "B", "my card is lost", 4, 10, "customer"),
    Segment("call", "A", "right", 5, 6, "agent"),
]


@st.composite
def conversations(draw):
    """Turns that do not overlap, on a grid of whole seconds."""
    segments, time = [], 0
    for _ in range(draw(st.integers(1, 6))):
        start = time + draw(st.integers(0, 2))
        time = start + draw(st.integers(1, 4))
        words = " ".join(draw(st.lists(st.sampled_from(["red", "green", "blue"]), min_size=1, max_size=5)))
        segments.append(Segment("s", draw(st.sampled_from("ABC")), words, start, time, draw(st.sampled_from("xy"))))
    return segments


@pytest.mark.parametrize(
    "forms",
    [
        ["0351", "0 3 5 1", "zero three five one", "Oh, three, five, one.", "0,3,5,1"],
        ["five o'clock PM", "5:00 p.m."],
        ["a hundred and eleven dollars", "$111"],
        ["5", "five", "Five."],
        ["(555) 010-4477", "five five five zero one zero four four seven seven"],
        ["$135.50", "one hundred thirty five dollars and fifty cents"],
        ["It\N{RIGHT SINGLE QUOTATION MARK}s the colour", "um it is the color [noise]"],
    ],
)
def test_equivalent_spellings_normalize_identically(forms):
    assert len({tuple(normalize_words(form)) for form in forms}) == 1


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(NORMALIZER_WORDS.split()), max_size=12))
def test_cached_spans_normalize_like_the_whole_text(words):
    text = " ".join(["well", *words, "then"])
    assert normalize_words(text) == list(normalize_english(text))


def test_one_wrong_digit_is_one_error():
    assert word_errors("zero three five one", "0361") == WordErrors(substitutions=1, length=4)


def test_other_languages():
    assert word_errors("Привет, как дела?", "привет как тела") == WordErrors(substitutions=1, length=3)
    assert normalize_words("Um zehn, schön!", "de") == ["um", "zehn", "schön"]


@settings(max_examples=60, deadline=None)
@given(conversations(), conversations())
def test_metrics_match_meeteval_and_pyannote(reference, hypothesis):
    meeteval = pytest.importorskip("meeteval", reason="needs the `compiled` dependency group")
    report = score(reference, hypothesis)
    texts = [" ".join(segment.text for segment in side) for side in (reference, hypothesis)]
    expected_wer = meeteval.wer.siso_word_error_rate(*texts)
    expected_cpwer = meeteval.wer.cp_word_error_rate(*(json.loads(render_segments(s)) for s in (reference, hypothesis)))
    assert (report.wer.errors, report.wer.length) == (expected_wer.errors, expected_wer.length)
    assert (report.cpwer.errors, report.cpwer.length) == (expected_cpwer.errors, expected_cpwer.length)

    roles = [
        Annotation.from_records((Span(s.start, s.end), 0, s.role) for s in side) for side in (reference, hypothesis)
    ]
    components = IdentificationErrorRate()(*roles, uem=Timeline([Span(0, 99)]), detailed=True)
    assert (report.mr or RoleErrors()) == RoleErrors(
        components["confusion"], components["confusion"] + components["correct"]
    )


overlapping_segments = st.lists(
    st.builds(
        lambda speaker, start, length: Segment("s", speaker, "", start / 10, (start + length) / 10),
        st.sampled_from("ABCD"),
        st.integers(0, 60),
        st.integers(0, 30),
    ),
    max_size=8,
)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(overlapping_segments, overlapping_segments, st.sampled_from([0, 0.25]))
def test_der_matches_pyannote(reference, hypothesis, collar):
    reference_annotation, hypothesis_annotation = (
        Annotation.from_records((Span(s.start, s.end), n, s.speaker) for n, s in enumerate(side) if s.end > s.start)
        for side in (reference, hypothesis)
    )
    metric = DiarizationErrorRate(collar=2 * collar)
    components = metric(
        reference_annotation.support(), hypothesis_annotation.support(), uem=Timeline([Span(0, 99)]), detailed=True
    )
    expected = [components[key] for key in ("missed detection", "false alarm", "confusion", "total")]
    assert astuple(count_diarization_errors(reference, hypothesis, collar)) == pytest.approx(expected, abs=1e-6)


def test_der_with_and_without_collar():
    hypothesis = [Segment("call", "1", "", 0, 4.25), Segment("call", "2", "", 4.25, 12), Segment("call", "2", "", 6, 8)]
    report = score(CALL, hypothesis)
    assert report.der == DiarizationErrors(missed=1, false_alarm=2, confusion=0.25, length=11)
    assert (report.wer, report.cpwer, report.mr) == (None, None, None)
    assert score(CALL, hypothesis, collar=0.25).der.confusion == 0


def test_mr_matches_the_paper_on_identical_overlapping_turns():
    swapped = [CALL[0], replace(CALL[1], role="agent"), replace(CALL[2], role="customer")]
    assert score(CALL, swapped).mr == RoleErrors(wrong=7, length=11)
    assert score(CALL, [*CALL[:2], swapped[2]]).mr == RoleErrors(wrong=1, length=11)


def test_resegmented_overlapping_turns_have_no_errors():
    hypothesis = [
        Segment("call", "1", "how can I help", 0, 4, "Agent"),
        Segment("call", "2", "my card", 4, 5.5, "Customer"),
        Segment("call", "1", "right", 4.9, 6.1, "Agent"),
        Segment("call", "2", "is lost", 5.5, 10, "Customer"),
    ]
    report = score(CALL, hypothesis)
    assert (report.wer.errors, report.cpwer.errors, report.mr.wrong) == (0, 0, 0)


def test_mr_by_words_with_labels_as_roles():
    untimed = [Segment("other name", "Agent", "How can I help? My car"), Segment("other name", "Customer", "is lost.")]
    report = score(CALL, untimed)
    assert (report.mr, report.mr_unit, report.der) == (RoleErrors(wrong=2, length=8), "words", None)


def test_no_mr_where_labels_are_not_roles():
    without_roles = [replace(segment, role=None) for segment in CALL]
    assert score(without_roles, without_roles).mr is None
    assert score(CALL, without_roles).mr is None


def test_counts_sum_over_sessions_and_missing_sessions_are_silence():
    reference = [*CALL, Segment("second call.wav", "A", "hello", 0, 1), Segment("third", "A", "good bye", 0, 1)]
    hypothesis = [Segment("second_call", "A", "yellow", 0, 1), *CALL, Segment("extra", "A", "more", 0, 1)]
    report = score(reference, hypothesis)
    assert (report.wer, report.missing, report.unscored) == (WordErrors(1, 2, 0, 12), ("third",), ("extra",))
    assert score(reference, hypothesis, skip_missing=True).wer == WordErrors(1, 0, 0, 10)
    assert (score(CALL, []).wer.rate, score(CALL, []).der.rate) == (1, 1)
    with pytest.raises(FormatError, match="no session is in both"):
        score(reference, hypothesis[-1:])


def run_score_command(*arguments):
    app = typer.Typer()
    app.command()(command.score)
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_command_reads_one_format_per_recording_in_a_directory(tmp_path):
    (reference := tmp_path / "reference.json").write_text(render_segments(CALL))
    (output_directory := tmp_path / "out").mkdir()
    (output_directory / "call.seglst.json").write_text(
        render_segments([replace(CALL[0], text="how can you help"), *CALL[1:]])
    )
    (output_directory / "call.txt").write_text("agent: something else")
    (output_directory / "call.new.seglst.json").write_text(render_segments(CALL))
    (output_directory / "talk-figures.csv").write_text("recording,minutes\ncall,1")
    assert run_score_command(reference, output_directory).stdout.splitlines() == [
        "WER    11.11%  1 substituted, 0 deleted, 0 inserted in 9 words",
        "cpWER  11.11%  1 substituted, 0 deleted, 0 inserted in 9 words",
        "DER     0.00%  0.0 s missed, 0.0 s false alarm, 0.0 s confused in 11.0 s",
        "MR      0.00%  0.0 of 11.0 s under the wrong role",
    ]
    assert json.loads(run_score_command(reference, output_directory, "--json").stdout)["wer"]["rate"] == pytest.approx(
        1 / 9
    )


def test_command_rejects_files_without_a_common_metric(tmp_path):
    (tmp_path / "a.txt").write_text("just words")
    (tmp_path / "a.rttm").write_text("SPEAKER a 1 0 1 <NA> <NA> A <NA> <NA>")
    assert "nothing to compare" in str(run_score_command(tmp_path / "a.txt", tmp_path / "a.rttm").exception)
