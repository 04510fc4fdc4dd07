"""The loss, voting, augmentation and acceptance rule, without the recogniser."""

from types import SimpleNamespace

import numpy as np
import pytest

from rolecall.asr.dimensions import DURATION_COUNT
from rolecall.asr.parakeet.features import compute_log_mel
from rolecall.refinement import dataset, labels, teacher
from rolecall.refinement.augmentation import SUBSAMPLING_FACTOR, Augmentation
from rolecall.refinement.batches import TrainingSample, generate_batches
from rolecall.refinement.targets import AlignmentBand, Target, compute_occupancies
from rolecall.refinement.validation import ValidationMetrics, score_hypotheses
from rolecall.refinement.voting import TokenizedWord, combine_hypotheses


def enumerate_alignments(cells, tokens, length, emitted=0, frame=0):
    """Yield every alignment within the band, as its (cell, is a token, duration) steps."""
    if frame >= length and emitted == tokens:
        yield []
    elif (emitted, frame) in cells:
        for token, duration in np.ndindex(2, DURATION_COUNT):
            if token or duration:
                for rest in enumerate_alignments(cells, tokens, length, emitted + token, frame + duration):
                    yield [(cells[emitted, frame], token, duration), *rest]


@pytest.mark.parametrize(("frames", "length"), [([0], 1), ([1, 1], 4), ([0, 6], 7), ([5], 9)])
def test_posteriors_against_every_alignment(frames, length):
    band = AlignmentBand.from_frames(np.array(frames), length)
    steps = np.random.default_rng(length).normal(-2, 1, (len(band.frame_index), 2, DURATION_COUNT))
    cells = {cell: index for index, cell in enumerate(zip(*band, strict=True))}
    expected, total = np.zeros_like(steps), 0.0
    for path in enumerate_alignments(cells, len(frames), length):
        probability = np.exp(sum(steps[step] for step in path))
        total += probability
        for step in path:
            expected[step] += probability
    posteriors, log_total = compute_occupancies(band, steps)
    assert log_total == pytest.approx(np.log(total))
    np.testing.assert_allclose(posteriors, expected / total, atol=1e-6)


def make_hypothesis(text, confidence=0.9):
    return [
        TokenizedWord((word,), np.array([ord(word[0])]), np.array([4 * index]), confidence)
        for index, word in enumerate(text.split())
    ]


def test_voting_corrects_a_substitution_and_a_deleted_sentence():
    voted = combine_hypotheses(
        [
            make_hypothesis("we fed a cat"),
            make_hypothesis("we fed the cat it slept"),
            make_hypothesis("we fed the cat it slept"),
        ]
    )
    assert [word.form[0] for word in voted] == ["we", "fed", "the", "cat", "it", "slept"]
    assert [word.confidence > 0.85 for word in voted] == [True, True, False, True, False, False]
    assert (
        len(combine_hypotheses([make_hypothesis("yes", 1.0), *[make_hypothesis("yes we fed the cat", 0.8)] * 2])) == 5
    )
    assert len(combine_hypotheses([make_hypothesis("yes", 0.4), [], []])) == 0


def test_a_much_more_confident_hypothesis_outvotes_two_others():
    def get_winner(confidence):
        return combine_hypotheses(
            [
                make_hypothesis("the fat cat", 0.8),
                make_hypothesis("the fat cat", 0.8),
                make_hypothesis("the flat cat", confidence),
            ]
        )[1].form

    assert (get_winner(0.81), get_winner(0.95)) == (("fat",), ("flat",))


def test_a_number_with_two_written_forms_is_not_duplicated():
    level, three, four = make_hypothesis("level three four")
    joined = [level, three._replace(form=("three", "four"))]
    for hypotheses in ([joined, joined, [level, three, four]], [joined, [level, three, four], [level, three, four]]):
        assert [part for word in combine_hypotheses(hypotheses) for part in word.form] == ["level", "three", "four"]


def test_relabelling_uses_the_best_augmentation_and_replaces_the_least_confident_hypothesis(monkeypatch):
    confidences = dict(zip(teacher.TEACHER_AUGMENTATIONS, (0.8, 0.9, 0.7), strict=True))

    def decode_hypotheses(decoder, rescorer, examples, augmentations, use_stored_statistics):
        return [
            make_hypothesis("first" if use_stored_statistics else "updated", confidences[augmentation])
            for augmentation in augmentations
        ]

    monkeypatch.setattr(teacher, "_decode_hypotheses", decode_hypotheses)
    decoder = SimpleNamespace(decode_clips=lambda *_: [])
    (example,) = teacher.label_clips(decoder, None, [SimpleNamespace(text="")])
    teacher.update_pseudo_labels(decoder, None, [example])
    actual = [(word.form[0], word.confidence) for (word,) in example.hypotheses]
    assert actual == [("updated", 0.9), ("first", 0.8), ("first", 0.9)]


def test_low_confidence_words_and_adjacent_blanks_have_zero_weight():
    words = make_hypothesis("one two three")
    target = labels.build_pseudo_label_target([words[0], words[1]._replace(confidence=0.1), words[2]])
    assert target.token_weights.tolist() == [1, 0, 1]
    assert (target.blank_weights > 0).tolist() == [True, False, False, True]
    assert labels.build_pseudo_label_target(make_hypothesis("one two", 0.1)) is None


@pytest.mark.parametrize("hertz", [600, 3000])
def test_a_vtlp_factor_above_1_lowers_every_frequency(hertz):
    def make_tone(frequency):
        time = np.arange(16_000) / 16_000
        noise = np.random.default_rng(0).normal(0, 0.1, len(time))
        return compute_log_mel(noise + np.sin(2 * np.pi * frequency * time) * (time > 0.5))

    def find_peak_band(features):
        return np.argmax(features[len(features) // 2 :].mean(axis=0))

    augmented = Augmentation(speed_factor=1.25, vtlp_factor=1.2).apply(make_tone(hertz))
    assert len(augmented) == 80
    assert (
        abs(find_peak_band(augmented) - find_peak_band(make_tone(hertz / 1.2)))
        <= 2
        < abs(find_peak_band(augmented) - find_peak_band(make_tone(hertz)))
    )


def test_short_samples_are_batched_and_tokens_stay_aligned():
    tokenizer, rng = SimpleNamespace(pieces=["word", "."]), np.random.default_rng(0)
    frames = (25 * np.arange(12)[:, None] + [8, 12, 13]).ravel()
    features = np.zeros((300, SUBSAMPLING_FACTOR, 128), np.float16)
    features[frames] = 1
    target = Target(np.tile([0, 0, 1], 12), frames, np.ones(36), np.ones(37))
    batches = list(generate_batches([TrainingSample(features.reshape(-1, 128), target)] * 3, tokenizer, rng))
    samples = [sample for batch in batches for sample in batch]
    assert sum(len(sample.target.tokens) for sample in samples) == 3 * 36
    assert max(map(len, batches)) > 2
    for rows, sample_target in samples:
        assert all(
            rows[SUBSAMPLING_FACTOR * (frame - 1) : SUBSAMPLING_FACTOR * (frame + 2)].max() > 1
            for frame in sample_target.frames
        )


def test_acceptance_requires_fewer_errors_without_more_deletions():
    baseline = ValidationMetrics(error_count=100, deletion_count=10, word_count=1000)
    assert ValidationMetrics(90, 10, 1000).improves_on(baseline)
    assert not ValidationMetrics(99, 10, 1000).improves_on(baseline)
    assert not ValidationMetrics(50, 40, 1000).improves_on(baseline)
    assert not ValidationMetrics(0, 0, 30).improves_on(ValidationMetrics(1, 0, 30))


def test_a_low_error_rate_requires_a_larger_error_reduction():
    assert not ValidationMetrics(0, 0, 240).improves_on(ValidationMetrics(3, 0, 240))
    assert ValidationMetrics(47, 0, 240).improves_on(ValidationMetrics(50, 0, 240))
    assert ValidationMetrics(20, 0, 1500).improves_on(ValidationMetrics(40, 0, 1500))


def test_self_consistency_is_not_enough_without_a_reference():
    example = teacher.LabeledClip(None, hypotheses=[make_hypothesis("we fed the cat today")] * 3)
    tokenizer = SimpleNamespace(decode=lambda _: "we fed the cat today")

    def score_texts(*texts):
        return score_hypotheses(example, [text.split() for text in texts], tokenizer)

    baseline = score_texts("we fed the cat today", "we fed a cat today", "he fed the cat today")
    assert score_texts(*["we fed the cat today"] * 3).improves_on(baseline)
    assert not score_texts(*["we led the bat today"] * 3).improves_on(baseline)
    assert not score_texts("", "", "").improves_on(baseline)


def test_the_validation_set_is_stable_as_clips_are_added():
    class Clip(SimpleNamespace):
        __hash__ = object.__hash__

    clips = [Clip(reference=SimpleNamespace(recording=str(number)), start=0, seconds=10) for number in range(100)]
    earlier, later = dataset.select_validation_clips(clips[:80]), dataset.select_validation_clips(clips)
    assert (len(earlier), len(later)) == (12, 15)
    assert len(earlier & later) >= 10
    assert not dataset.select_validation_clips(clips[:1])
