"""Deciding whether an adapter improves recognition, on clips that it was not trained on.

Each clip is decoded unperturbed and in two copies that the teacher never decoded: one faster and higher, and one
slower, sentence by sentence. With a reference, word errors are counted. Without one, each copy is compared with two
proxies of opposite bias. The model's own unperturbed hypothesis favours the adapter, since training makes a model
self-consistent whether or not it is right. The pseudo-label favours the model that produced it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

from rapidfuzz.distance import Levenshtein

from rolecall.asr.tokenizer import Tokenizer
from rolecall.language.words import normalize
from rolecall.lattice import get_best_path_words
from rolecall.refinement.augmentation import Augmentation, compute_min_speed_factor
from rolecall.refinement.batches import TrainingSample, find_sentence_starts, split_sample
from rolecall.refinement.decoding import ClipDecoder
from rolecall.refinement.teacher import LabeledClip, sum_example_seconds
from rolecall.scoring.counts import AdditiveCounts
from rolecall.utils.arrays import Floats
from rolecall.utils.spill import SpillFile

DECODES_PER_CLIP = 3
_FAST_AUGMENTATION = Augmentation(speed_factor=1.1, vtlp_factor=0.92)
_SLOW_SPEED_FACTOR = 0.92
_MIN_RELATIVE_GAIN = 0.03
_MIN_ERROR_REDUCTION = 2
_LOW_ERROR_RATE, _MIN_ERROR_REDUCTION_AT_LOW_RATE = 0.05, 3 * DECODES_PER_CLIP
"""Below this error rate an adapter is as likely to harm as to help, so a gain of one or two words is not enough."""
_MAX_DELETION_RATE_INCREASE = 0.005


@dataclass(frozen=True, slots=True)
class ValidationMetrics(AdditiveCounts):
    """Sums over all hypotheses of the validation clips."""

    error_count: int = 0
    """Word errors, or disagreements where there is no reference."""
    deletion_count: int = 0
    """Of label words."""
    word_count: int = 0
    """Label words, once per comparison."""

    @property
    def error_rate(self) -> float:
        return self.error_count / max(self.word_count, 1)

    def has_fewer_errors_than(self, baseline: ValidationMetrics) -> bool:
        min_reduction = (
            _MIN_ERROR_REDUCTION_AT_LOW_RATE if baseline.error_rate < _LOW_ERROR_RATE else _MIN_ERROR_REDUCTION
        )
        return baseline.error_count - self.error_count >= max(_MIN_RELATIVE_GAIN * baseline.error_count, min_reduction)

    def improves_on(self, baseline: ValidationMetrics) -> bool:
        """Require fewer errors than `baseline` without substantially more deletions."""
        return (
            self.has_fewer_errors_than(baseline)
            and self.deletion_count - baseline.deletion_count <= _MAX_DELETION_RATE_INCREASE * self.word_count
        )


def evaluate_decoder(
    decoder: ClipDecoder, validation_set: Sequence[LabeledClip], on_progress: Callable[[float], None] = lambda _: None
) -> ValidationMetrics:
    metrics = ValidationMetrics()
    for index, example in enumerate(validation_set):
        on_progress(index / len(validation_set))
        metrics += score_hypotheses(example, decode_perturbed_copies(decoder, example), decoder.recognizer.tokenizer)
    return metrics


def score_hypotheses(example: LabeledClip, hypotheses: Sequence[list[str]], tokenizer: Tokenizer) -> ValidationMetrics:
    """`hypotheses` are normalised words, the unperturbed clip's first."""
    label = _get_label_words(example, tokenizer)
    unperturbed, *perturbed = hypotheses
    pairs = list(product([label], hypotheses) if example.reference_target else product([label, unperturbed], perturbed))
    deletion_count = sum(
        edit.tag == "delete" for hypothesis in hypotheses for edit in Levenshtein.editops(label, hypothesis)
    )
    return ValidationMetrics(
        sum(Levenshtein.distance(*pair) for pair in pairs), deletion_count, len(pairs) * len(label)
    )


def format_comparison(
    validation_set: Sequence[LabeledClip], baseline: ValidationMetrics, candidate: ValidationMetrics
) -> str:
    has_reference = {example.reference_target is not None for example in validation_set}
    metric = (
        "errors and disagreements"
        if len(has_reference) > 1
        else "word errors"
        if has_reference.pop()
        else "disagreements"
    )
    change = f"{metric} went from {baseline.error_rate:.1%} to {candidate.error_rate:.1%}"
    if candidate.has_fewer_errors_than(baseline) and not candidate.improves_on(baseline):
        change += ", but deletions increased"
    return f"on {sum_example_seconds(validation_set):.0f} s of validation speech, {change}"


def _get_label_words(example: LabeledClip, tokenizer: Tokenizer) -> list[str]:
    target = example.target
    return normalize(tokenizer.decode(target.tokens.tolist())) if target else []


def _slow_down(features: Floats) -> Floats:
    return Augmentation(speed_factor=max(_SLOW_SPEED_FACTOR, compute_min_speed_factor(features))).apply(features)


def decode_perturbed_copies(decoder: ClipDecoder, example: LabeledClip) -> list[list[str]]:
    features, target = example.clip.features, example.target
    sentences = [features]
    if target:
        starts = find_sentence_starts(target, decoder.recognizer.tokenizer)
        sentences = [segment.features for segment in split_sample(TrainingSample(features, target), starts)]
    copies = [features, _FAST_AUGMENTATION.apply(features), *map(_slow_down, sentences)]
    with SpillFile() as spill:
        windows = decoder.decode_clips([example.clip] * len(copies), spill, copies)
    unperturbed_text, fast_text, *slow_texts = (" ".join(get_best_path_words(window.lattice)) for window in windows)
    return [normalize(text) for text in (unperturbed_text, fast_text, " ".join(slow_texts))]
